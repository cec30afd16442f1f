"""What a finished fit shows to be wrong with its data."""

from functools import partial

import numpy as np
import xarray as xr

from pca_accessor.blocks.arrays import Array, Rows, scattered
from pca_accessor.blocks.errors import warn
from pca_accessor.blocks.matrix import Block, InMemory, Matrix
from pca_accessor.fitting.model import Model
from pca_accessor.fitting.options import Options
from pca_accessor.fitting.summing import gappiest, sum_rows
from pca_accessor.fitting.supplementary import column_extremes
from pca_accessor.labels import inputs, mistakes
from pca_accessor.labels.grid import GridLayout, read_grid
from pca_accessor.labels.layout import Layout, Table
from pca_accessor.linalg.sums import DiagonalSums

#: float32 kelvins round by up to this share of the deviation of a field's anomalies.
_COARSE_SHARE = 1e-3


def check_table(table: Table, codes: Array | None = None) -> None:
    """Refuse, or warn of, what people leave in tables by mistake. `codes` are the rows' groups."""
    layout, matrix = table.layout, table.matrix
    if isinstance(matrix, InMemory):
        mistakes.refuse_matrix(layout, matrix)
        mistakes.refuse_totals(layout, matrix)
    if isinstance(layout, GridLayout):
        if layout.features:
            return
        if not isinstance(matrix, InMemory) and (head := _first_rows(layout)):
            layout, matrix = head.layout, head.matrix
            codes = None if codes is None else codes[: matrix.shape[0]]
    if isinstance(matrix, InMemory):
        mistakes.warn_of_identifiers(layout.variable_index, matrix, codes)


def _first_rows(layout: GridLayout) -> Table | None:
    """Compute the start of those lazy series whose names or types could be an identifier's."""
    if layout.is_array or layout.context is None or len(layout.samples) > 1:
        return None
    variables = layout.context.variables
    names = [
        f.name for f in layout.fields if mistakes.may_identify(f.name, variables[f.name].dtype)
    ]
    if not names:
        return None
    head = xr.Dataset({name: variables[name][:1000] for name in names})
    return read_grid(head.compute(), list(layout.samples))


def without_rounding(table: Table, options: Options, model: Model | None = None) -> Matrix:
    """Return the matrix with the cells that hold only rounding made constant, if any do.

    Anomalies of a constant, as under sea ice, are its rounding, which standardizing would
    blow up to a pattern. Such cells are tiny beside their field's others, with few values.
    A `model` that is at hand saves a pass.
    """
    layout, matrix = table.layout, table.matrix
    if not (options.standardize and isinstance(layout, GridLayout) and layout.features):
        return matrix
    deviation = _ranges(matrix) / 2 if model is None else model.deviation
    share = np.ones(len(deviation))
    for _, span in layout.spans():
        if len(varying := deviation[span][deviation[span] > 0]):
            share[span] = deviation[span] / min(np.quantile(varying, 0.9), 10)
    if (tiny := (share > 0) & (share < _COARSE_SHARE)).any():
        n = matrix.shape[0]
        rows = matrix.take_rows(np.unique(scattered(n, 256))) if n > 256 else matrix
        tiny &= share < rows.fold(1, _rounding_share, lambda left, right: np.append(left, right))
    return matrix.changed(partial(_zeroed, tiny)) if tiny.any() else matrix


def _ranges(matrix: Matrix) -> Array:
    return np.asarray(column_extremes(matrix, np.ones(matrix.shape[0])).sum(axis=0))


def _rounding_share(block: Block) -> Array:
    """Return the share of its field's deviation below which each cell passes for rounding."""
    ordered = np.sort(block.peek(), axis=0)
    distinct = 1 + (np.diff(ordered, axis=0) > 0).sum(axis=0)
    few = distinct <= np.clip((ordered == ordered).sum(axis=0) // 3, 2, 24)
    # The difference of two close floats has few bits, unlike a trace of rain in a desert.
    coarse = ~(np.frexp(ordered)[0] * 2**8 % 1 > 0).any(axis=0)
    return np.asarray(few * np.where(coarse, _COARSE_SHARE, _COARSE_SHARE / 10))


def _zeroed(mask: Array, values: Array, rows: Rows, columns: slice) -> Array:
    np.copyto(values, 0.0, where=mask[columns] & (values == values))
    return values


def warn_of_lost_rows(layout: Layout, n_obs: Array, n_rows: Array, gaps: Array) -> None:
    """Warn if gaps have cost half the rows, or a few cells of a field a tenth of its steps."""
    lost = n_rows - n_obs
    if 10 * lost < n_rows:
        return
    counts = gaps[gaps < n_rows]
    # Steps that are blank everywhere are no cell's fault, and no mask brings them back.
    blank = counts.min(initial=int(lost))
    cells = np.count_nonzero(counts > blank)
    is_field = isinstance(layout, GridLayout) and (
        len(layout.features) > 1 or (layout.features and len(counts) >= 30)
    )
    lead = f"{lost:,.0f} of {n_rows:,.0f} rows have gaps and were left out."
    if (
        isinstance(layout, GridLayout)
        and is_field
        and 10 * (lost - blank) >= n_rows
        and 2 * cells <= len(counts)
    ):
        dims = next(iter(layout.samples)) if len(layout.samples) == 1 else list(layout.samples)
        kept = (
            f"data.count({dims!r}) == data.count({dims!r}).max()"
            if blank
            else f"data.notnull().all({dims!r})"
        )
        warn(
            f"{lead} The gaps are in {cells:,} of {len(counts):,} cells. Mask those with "
            f"data.where({kept}), or pass missing='impute'."
        )
    elif 2 * n_obs < n_rows:
        warn(
            f"{lead} The most gaps are in {layout.name_variables(gappiest(gaps, n_rows))}. Drop "
            "those, or pass missing='pairwise' or missing='impute'."
        )


def warn_of_groups(table: Table, groups: inputs.Groups, models: Model, options: Options) -> None:
    """Give the warnings of a single table for all groups together."""
    warn_of_negative(models, options)
    grouped, share = groups.codes >= 0, 0.9 if isinstance(table.layout, GridLayout) else 0.5
    if options.missing == "listwise" and models.n_obs.sum() <= share * np.count_nonzero(grouped):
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
