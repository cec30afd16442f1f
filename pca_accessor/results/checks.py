"""What a finished fit shows to be wrong with its data."""

import numpy as np

from pca_accessor.blocks.arrays import Array
from pca_accessor.blocks.checks import ends_in_totals
from pca_accessor.blocks.errors import warn
from pca_accessor.blocks.matrix import InMemory
from pca_accessor.fitting.model import Model
from pca_accessor.fitting.options import Options
from pca_accessor.fitting.summing import gappiest, sum_rows
from pca_accessor.fitting.table import TableFit
from pca_accessor.labels import inputs
from pca_accessor.labels.layout import Layout, Table
from pca_accessor.linalg.sums import DiagonalSums


def refuse_totals(table: Table, fit: TableFit) -> None:
    """Raise if a spreadsheet's totals row was fitted, which shows as a dominant last score."""
    matrix, model = table.matrix, fit.model
    if (
        not isinstance(matrix, InMemory)
        or matrix.weights is not None
        or (n := int(model.n_obs)) < 5
    ):
        return
    last = zip(fit.scores[-1, :2].tolist(), model.values[:2].tolist(), strict=True)
    dominant = any(8 * score * score > n * value for score, value in last)
    if dominant and ends_in_totals(matrix, model.centre, model.deviation):
        raise ValueError(
            f"The last row, {table.layout.name_row(matrix.shape[0] - 1)}, is the total of the "
            "others, and would dominate the fit. Drop it with df.iloc[:-1]. If it is a real "
            "observation, move it from the end."
        )


def warn_of_lost_rows(layout: Layout, n_obs: Array, n_rows: Array, gaps: Array) -> None:
    """Warn if gaps have cost more than half the rows."""
    if 2 * n_obs < n_rows:
        warn(
            f"{n_rows - n_obs:,.0f} of {n_rows:,.0f} rows have gaps and were left out. The most "
            f"gaps are in {layout.name_variables(gappiest(gaps, n_rows))}. Drop those, or pass "
            "missing='pairwise' or missing='impute'."
        )


def warn_of_groups(table: Table, groups: inputs.Groups, models: Model, options: Options) -> None:
    """Give the warnings of a single table for all groups together."""
    warn_of_negative(models, options)
    grouped = groups.codes >= 0
    if options.missing == "listwise" and 2 * models.n_obs.sum() < np.count_nonzero(grouped):
        matrix = table.matrix.take_rows(np.flatnonzero(grouped))
        sums = sum_rows(matrix, DiagonalSums)
        warn_of_lost_rows(table.layout, models.n_obs.sum(), sums.n_rows, sums.gaps)


def warn_of_negative(model: Model, options: Options) -> None:
    """Warn of a negative eigenvalue."""
    if options.missing == "pairwise" and (model.values < 0).any():
        warn(
            f"A pairwise matrix has a negative eigenvalue, {np.nanmin(model.values):.3g}, because "
            "its entries come from different rows. That component's loadings and scores are set "
            "to zero. Keep fewer components, or pass missing='impute'."
        )
