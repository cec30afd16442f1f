"""Any mix of options gives an independent answer or a clear error, and survives saving."""

import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import pca_accessor
from tests.support import close, punched, table

CHOICES = {
    "standardize": [False, True],
    "center": [True, True, True, False],
    "robust": [False, False, True],
    "categorical": [False, False, False, True],
    "ddof": [1, 0],
    "embed": [None, None, None, None, 2],
    "missing": ["listwise", "listwise", "listwise", "pairwise", "impute"],
    "variable_weights": [None, None, None, "pareto", "balance"],
    "rows": [None, None, "weights", "frequencies"],
    "form": ["frame", "frame", "sparse", "dataset", "chunks"],
    "shape": [(90, 5), (90, 5), (24, 70)],
}
CLEAR = "cannot go together|takes the place|cannot run in dask"
MEMBERS = {
    "intervals": lambda r, new: r.inference.eigenvalue_intervals(),
    "shares": lambda r, new: r.inference.proportion_intervals(serial=False),
    "errors": lambda r, new: r.inference.loading_standard_errors(),
    "north": lambda r, new: r.inference.north(),
    "sphericity": lambda r, new: r.inference.sphericity().pvalue,
    "bartlett": lambda r, new: r.inference.bartlett(),
    "suggest": lambda r, new: r.inference.suggest_components(),
    "outliers": lambda r, new: r.diagnose(new).outliers().astype(float),
    "classical": lambda r, new: r.diagnose(new).outliers(method="classical").astype(float),
    "parts": lambda r, new: r.diagnose(new).spe_contributions,
    "transform": lambda r, new: r.rotate("oblimin").transform(new),
    "residuals": lambda r, new: r.residuals(new),
    "covariance": lambda r, new: r.covariance(),
    "table": lambda r, new: r.loadings_table(),
}
#: What a member may answer in place of numbers.
REFUSALS = "full rank|covariance fit|mputed values|centred fit|needs full rank"


def flat(value):
    if hasattr(value, "data_vars"):
        return np.concatenate([np.ravel(each) for each in value.data_vars.values()])
    return np.ravel(np.asarray(value, dtype=float))


def by_definition(data, weights, inliers, chosen):
    """Return the listwise fit's two leading eigenvalues, in plain numpy."""
    numbers = data.drop(columns="kind")
    levels = pd.get_dummies(data.kind, dtype=float).iloc[:, : 3 * chosen["categorical"]]
    lags = chosen["embed"] or 1
    x = np.column_stack([numbers.shift(h) for h in range(lags)] + [levels])
    w = weights * inliers * ~np.isnan(x).any(axis=1)
    x, w = x[w > 0], w[w > 0]
    mean = w @ x / w.sum() * chosen["center"]
    lost = 1 if chosen["rows"] == "frequencies" else w @ w / w.sum()
    matrix = ((x - mean).T * w) @ (x - mean) / (w.sum() - chosen["ddof"] * lost)
    variances, p = matrix.diagonal(), numbers.shape[1]
    wanted = (
        np.ones(len(mean)) if chosen["standardize"] or chosen["categorical"] else variances.copy()
    )
    wanted[p * lags :] = 1 - mean[p * lags :]
    if chosen["variable_weights"] == "pareto":
        wanted = np.sqrt(variances)
    if chosen["variable_weights"] == "balance":
        source = np.r_[np.tile(np.arange(p), lags), [p] * levels.shape[1]].astype(int)
        wanted /= np.bincount(source, wanted)[source]
    scale = np.sqrt(wanted / variances)
    return np.linalg.eigvalsh(matrix * np.outer(scale, scale))[:-3:-1]


@pytest.mark.parametrize("seed", range(48))
def test_a_mix_of_options(seed, tmp_path):
    rng = np.random.default_rng(seed)
    chosen = {name: each[rng.integers(len(each))] for name, each in CHOICES.items()}
    (n, p), form, rows = chosen["shape"], chosen["form"], chosen["rows"]
    data = punched(rng, table(rng, n, p, noise=0.5), 0.05 / p).assign(
        kind=rng.permutation(np.arange(n) % 3).astype(str)
    )
    data = data.assign(kind="k" + data.kind).set_axis(pd.date_range("2020", periods=n, name="time"))
    weights = rng.integers(1, 4, n) if rows else np.ones(n)
    given = (
        data.astype(dict.fromkeys(data.columns[:-1], pd.SparseDtype(float, 0)))
        if form == "sparse"
        else data
    )
    if form in ("dataset", "chunks"):
        given = data.astype({"kind": object}).to_xarray()
        given = given.chunk(time=n // 2) if form == "chunks" and p < 10 else given
    options = {k: v for k, v in chosen.items() if k not in ("rows", "form", "shape")}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Under ten effective|A pairwise matrix|.* rows have gaps")
        try:
            result = given.pca.fit(2, **options, **{rows: weights} if rows else {})
        except ValueError as error:
            assert any(text in str(error) for text in CLEAR.split("|"))  # noqa: PT017
            return
        if chosen["missing"] == "listwise":
            inliers = np.asarray(result.inliers) if chosen["robust"] else 1
            close(result.eigenvalues, by_definition(data, weights, inliers, chosen))
        answers = {}
        for name, member in MEMBERS.items():
            try:
                answers[name] = flat(member(result, given))
            except ValueError as error:
                assert any(text in str(error) for text in REFUSALS.split("|")), error  # noqa: PT017
        if seed % 6 == 0:
            result.to_excel(tmp_path / "book.xlsx")
            for name in ("biplot", "loadings", "patterns", "scree", "outliers"):
                getattr(result.plot, name)()
                plt.close("all")
        fresh = given.pca.fit(2, **options, **{rows: weights} if rows else {})
        (result if form == "chunks" else fresh).save(tmp_path / "fit")
        loaded = pca_accessor.load(tmp_path / "fit")
        for name, want in answers.items():
            if not (
                form == "chunks"
                and name
                in ("north", "errors", "suggest", "sphericity", "bartlett", "outliers", "classical")
            ):
                np.testing.assert_allclose(
                    flat(MEMBERS[name](loaded, given)), want, 1e-7, 1e-9, err_msg=name
                )
