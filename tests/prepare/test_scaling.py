"""Numbers that break other PCA libraries, through every interface that they can reach."""

import numpy as np
import pandas as pd
import pytest

from tests.support import A, B, by_svd, close


def two_groups(data):
    return pd.concat([data, data], keys=[0, 1]).groupby(level=0)


INTERFACES = {
    "frame": lambda d, **o: d.pca.fit(**o).eigenvalues,
    "pairwise": lambda d, **o: d.pca.fit(missing="pairwise", **o).eigenvalues,
    "dataset": lambda d, **o: d.to_xarray().pca.fit(**o).eigenvalues,
    "dask": lambda d, **o: d.to_xarray().chunk(index=len(d) // 3 + 1).pca.fit(**o).eigenvalues,
    "dask pairwise": lambda d, **o: (
        d.to_xarray().chunk(index=len(d) // 4).pca.fit(missing="pairwise", **o).eigenvalues
    ),
    "groups": lambda d, **o: two_groups(d).pca.fit(**o).eigenvalues.iloc[1],
    "common": lambda d, **o: two_groups(d).pca.fit_common(**o).eigenvalues.iloc[1],
    "stepwise": lambda d, **o: (
        two_groups(d).pca.fit_common(method="stepwise", **o).eigenvalues.iloc[1]
    ),
    "rolling": lambda d, **o: d.rolling(len(d)).pca.fit(**o).eigenvalues.iloc[-1],
    "expanding": lambda d, **o: d.expanding().pca.fit(**o).eigenvalues.iloc[-1],
}


@pytest.fixture(params=INTERFACES)
def eigenvalues(request):
    return INTERFACES[request.param]


def test_a_large_offset(rng, eigenvalues):
    data = pd.DataFrame(rng.normal(size=(200, 3)) + 1e9)
    close(eigenvalues(data), by_svd(data - 1e9).values)


def test_float32_is_analysed_in_float64(rng, eigenvalues):
    data = pd.DataFrame(1013 + rng.normal(size=(500, 3)) / 2, dtype="float32")
    close(eigenvalues(data), by_svd(data).values)


@pytest.mark.parametrize("column", [0, 2])
def test_one_huge_column(rng, eigenvalues, column):
    data = pd.DataFrame(rng.normal(size=(100, 3)))
    others = data.drop(columns=column)
    design = np.column_stack([np.ones(100), data[column]])
    left = others - design @ np.linalg.lstsq(design, others, rcond=None)[0]
    data[column] *= 1e8
    close(eigenvalues(data)[1:], by_svd(left).values, rtol=1e-8)


def test_a_tiny_direction_at_an_angle(eigenvalues):
    data = (A * [1, 1e-8]) @ (np.array([[1, 1], [-1, 1]]) / np.sqrt(2))
    close(eigenvalues(data), [8 / 3, 2e-16 / 3], rtol=1e-5, atol=0)
    assert data.pca.fit().standardized_scores.abs().max(axis=None) < 1.2248


def test_a_constant_sits_out_when_standardizing(eigenvalues):
    close(eigenvalues(B.assign(c=0.1), n_components=2, standardize=True), [1.8, 0.2])


@pytest.mark.parametrize("factor", [1e-12, 1e-200, 1e200, [1e-200, 1e200]])
@pytest.mark.parametrize("centre", [0, 2.5])
def test_extreme_units_standardized(eigenvalues, factor, centre):
    close(eigenvalues((B - centre) * factor, standardize=True), [1.8, 0.2])


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_variances_beyond_float64(eigenvalues, factor):
    with pytest.raises(ValueError, match="'a', 'b' is beyond the range of float64"):
        eigenvalues(A * factor)


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_extreme_units_reach_every_table(factor):
    result, plain = ((B * factor).pca.fit(1, standardize=True), B.pca.fit(1, standardize=True))
    close(result.scores, plain.scores)
    close(result.reconstruct() / factor, plain.reconstruct())
    close(result.observations.mahalanobis, plain.observations.mahalanobis)
    close(result.correlate(B * factor), plain.variables.correlations)


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64", object])
def test_integers_that_float64_cannot_tell_apart(dtype):
    data = B.assign(a=(B.a.astype(int) + 2**60).astype(dtype))
    with pytest.raises(ValueError, match="integers in 'a'"):
        data.pca.fit()


@pytest.mark.parametrize("interface", sorted(set(INTERFACES) - {"common", "stepwise"}))
def test_a_repeated_column(interface):
    found = np.asarray(INTERFACES[interface](A.assign(c=A.a)))
    close(found, [16 / 3, 2 / 3, 0])
    assert found[2] == 0


def test_distances_use_only_the_real_directions():
    result = A.assign(c=A.a).pca.fit()
    assert result.rank == 2
    close((result.observations.mahalanobis**2).mean(), 2 * 3 / 4)
    assert result.standardized_scores.PC3.isna().all()


def test_a_sum_at_a_large_offset_is_null_but_a_small_real_component_is_not(rng):
    a, b, c = rng.normal(size=(3, 200))
    data = pd.DataFrame({"a": a + 1e9, "b": b + 1e9, "small": 1e-8 * c})
    result = data.assign(sum=data.a + data.b).pca.fit()
    assert result.rank == 3
    assert result.eigenvalues.iloc[3] == 0
    close(result.eigenvalues.iloc[2], 1e-16, rtol=0.3, atol=0)


def test_signs_do_not_depend_on_row_order(rng):
    for _ in range(10):
        loadings = B.iloc[rng.permutation(4)].pca.fit(standardize=True).loadings
        close(loadings, np.array([[1, 1], [1, -1]]) / np.sqrt(2))


@pytest.mark.parametrize("beside", [1.0, np.nan])
def test_infinity_is_named(eigenvalues, beside):
    data = pd.concat([A, A], ignore_index=True)
    data.loc[2] = beside, -np.inf
    with pytest.raises(ValueError, match=r"'b', in row .*2.*infinite"):
        eigenvalues(data)


def test_infinity_is_named_in_new_and_in_wide_data(rng):
    with pytest.raises(ValueError, match="'b', in row 3"):
        A.pca.fit().transform(A.replace(-1, np.inf))
    wide = pd.DataFrame(rng.normal(size=(5, 40_000)))
    wide.loc[4, 39_000] = np.inf
    with pytest.raises(ValueError, match="39000, in row 4"):
        wide.pca.fit()


@pytest.mark.parametrize(("start", "dtype"), [(2**60, "Int64"), (2**70, object), (10**400, object)])
def test_large_integers_beside_a_gap(start, dtype):
    with pytest.raises(ValueError, match="integers in 'a'"):
        B.assign(a=pd.Series([start, start + 1, start + 3, None], dtype=dtype)).pca.fit()


def test_the_check_for_totals_survives_extreme_units(rng):
    for _ in range(20):
        data = pd.DataFrame(rng.normal(size=(10, 3)))
        close(
            (data * 1e200).pca.fit(standardize=True).scores, data.pca.fit(standardize=True).scores
        )


@pytest.mark.filterwarnings("ignore:.*rows have gaps")
@pytest.mark.parametrize("interface", ["frame", "dask", "groups", "common"])
@pytest.mark.parametrize("n", [100, 10_000, 100_000])
@pytest.mark.parametrize("fill", [1e12, 9.97e36, 1e100])
def test_fill_values_before_a_variable_starts_cost_no_digits(rng, interface, n, fill):
    data = pd.DataFrame(rng.normal(size=(n, 3)))
    data.iloc[:-20, 2] = np.nan
    data.iloc[: n // 2, 0] = fill
    close(INTERFACES[interface](data), by_svd(data[-20:]).values)
