"""The facts, notes and small tables that results show about themselves."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from pca_accessor.arrays import Array
from pca_accessor.io.display import MOST_COLUMNS, MOST_ROWS, Excerpt, counted, shorten
from pca_accessor.labels.layout import Layout
from pca_accessor.labels.xarray.grid import GridLayout
from pca_accessor.model import Model
from pca_accessor.options import Options
from pca_accessor.stats.sampling import undetermined

_DOMINANT = 0.95


def variance_table(values: Array, ratio: Array, index: pd.Index) -> pd.DataFrame:
    """Return the table that `summary` gives."""
    columns = {"eigenvalue": values, "proportion": ratio, "cumulative": ratio.cumsum(-1)}
    return pd.DataFrame({name: each.ravel() for name, each in columns.items()}, index.view())


def matrix_name(options: Options) -> str:
    """Say which matrix was analysed."""
    weighted = options.variable_weights is not None or options.balance is not None
    name = "correlation" if options.standardize else "covariance"
    name = name if options.levels is None else "mixed-data"
    return "uncentred " * (not options.center) + "weighted " * (weighted or options.pareto) + name


def rows_fact(n_obs: int, n_rows: float, options: Options, why: str = "gaps") -> str:
    """Say how many rows were used, and why not the others."""
    if options.from_matrix or options.frequencies:
        return f"{n_obs:,}, by {'n_obs=' if options.from_matrix else 'their frequencies'}"
    fact = f"{n_obs:,} used"
    if n_rows > n_obs:  # False for the NaN length of a dask DataFrame.
        why = "outlying values, " * options.robust + why
        why = why if options.drops_rows else why.replace("gaps", "no values")
        fact = f"{n_obs:,} of {n_rows:,} used; {n_rows - n_obs:,} with {why} left out"
    return fact + {"pairwise": "; gaps pairwise", "impute": "; gaps imputed"}.get(
        options.missing, ""
    )


def variable_facts(layout: Layout, model: Model, excluded: pd.Series[str]) -> dict[str, str]:
    """Say how many variables took part, and which did not and why."""
    active = model.ever_active
    facts = {"Variables": f"{active.sum():,}"}
    if isinstance(layout, GridLayout) and layout.features:
        grid = " \u00d7 ".join(f"{dim} ({size})" for dim, size in layout.features.items())
        idle = "" if active.all() else f" of {len(active):,}"
        facts["Variables"] += f"{idle} cells on {grid}" + (
            idle and "; the rest have no data or do not vary"
        )
    by_reason: dict[str, list[Hashable]] = {}
    for label, reason in excluded.items():
        by_reason.setdefault(reason, []).append(label)
    if by_reason:
        facts["Left out"] = "; ".join(f"{names(x)} ({why})" for why, x in by_reason.items())
    return facts


def names(labels: Sequence[Hashable] | pd.Index) -> str:
    """List a few labels."""
    more = f" and {len(labels) - 6:,} more" if len(labels) > 6 else ""
    return ", ".join(map(shorten, labels[:6])) + more


def variable_notes(layout: Layout, model: Model, options: Options) -> list[str]:
    """Point out variables that dominate, or that stand alone, in one model or a batch."""
    notes, every = [], model.variances.reshape(-1, model.mean.shape[-1])
    variances = model.n_obs.reshape(-1) @ every
    share = variances.max() / variances.sum()
    if not options.standardize and share > _DOMINANT and np.count_nonzero(variances) > 1:
        (top,) = layout.variable_labels(np.atleast_1d(variances.argmax()))
        notes.append(
            f"{shorten(top)} alone holds {min(share, 0.999):.1%} of the variance, so it dominates "
            "the fit. If the variables' units differ, pass standardize=True."
        )
    if layout.lags == 1 and (advice := layout.pivot_advice()):
        notes.append(advice)
    return notes


def spectrum_notes(model: Model, following: float, labels: pd.Index) -> list[str]:
    """Point out vectors that mean little. `following` is the next eigenvalue, or NaN."""
    notes = []
    if (negative := model.values < 0).any():
        notes.append(f"Negative eigenvalue, with loadings set to zero: {names(labels[negative])}.")
    if (loose := undetermined(np.append(model.values, following))[:-1] & ~negative).any():
        notes.append(
            f"Tied or zero eigenvalues define only a subspace, so the loadings of "
            f"{names(labels[loose])} are not unique."
        )
    return notes


def variance_excerpt(summary: pd.DataFrame, caption: str = "Variance") -> Excerpt:
    """Show the head of a summary."""
    head = summary.iloc[:MOST_ROWS]
    caption += _part(len(head), len(summary), "first")
    formats = ["number", "share", "share"]
    return Excerpt(caption, list(head.index), list(head.columns), head.to_numpy(), formats)


def loadings_excerpt(layout: Layout, loadings: Array, labels: pd.Index, caption: str) -> Excerpt:
    """Show all loadings, or those of the variables that load most."""
    loadings = loadings[:, :MOST_COLUMNS]
    rows = np.arange(len(loadings))
    if len(rows) > MOST_ROWS:
        sizes = np.nan_to_num(np.abs(loadings))
        each = -(-MOST_ROWS // sizes.shape[1])
        top = np.argpartition(-sizes, each - 1, axis=0)[:each]
        rows = np.sort(pd.unique(top.ravel())[:MOST_ROWS])
    caption += _part(len(rows), len(loadings), "largest")
    columns = list(labels[:MOST_COLUMNS])
    return Excerpt(
        caption, layout.variable_labels(rows), columns, loadings[rows], ["loading"] * len(columns)
    )


def groups_excerpt(models: Model, groups: pd.Index, labels: pd.Index, shares: bool) -> Excerpt:
    """Show the first groups' sizes, and their eigenvalues or shares of variance."""
    head = models[:MOST_ROWS]
    values = (head.ratio if shares else head.values)[:, :MOST_COLUMNS]
    caption = "Explained variance" if shares else "Eigenvalues"
    return Excerpt(
        f"{caption} by group{_part(len(values), len(groups), 'first')}",
        list(groups[:MOST_ROWS]),
        ["rows", *labels[:MOST_COLUMNS]],
        np.column_stack([head.n_obs, values]),
        ["count", *["share" if shares else "number"] * MOST_COLUMNS],
    )


def components(count: int) -> str:
    """Return "1 component" or "2 components"."""
    return counted(count, "component")


def _part(shown: int, total: int, which: str) -> str:
    return "" if shown == total else f" ({which} {shown} of {total:,})"
