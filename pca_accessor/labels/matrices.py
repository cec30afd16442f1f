"""Reading a covariance or correlation matrix, or one for each group, in place of rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor.arguments import is_number
from pca_accessor.arrays import Array
from pca_accessor.labels.inputs import Groups
from pca_accessor.labels.layout import Layout, Table
from pca_accessor.labels.matching import listing, require_labels
from pca_accessor.labels.pandas.frame import FrameLayout
from pca_accessor.matrix.blocks import Block, InMemory
from pca_accessor.matrix.values import refuse_unusable


def read_matrices(
    table: Table, groups: Groups | None, n_obs: Any, ddof: float
) -> tuple[Table, bool]:
    """Return sums of products, weighted by their counts, and whether all diagonals are 1."""
    layout, p = table.layout, table.matrix.shape[1]
    with table.computing() as matrix:
        values = np.array(matrix.map_rows(Block.read, p))
        refuse_unusable(values)
    codes = np.zeros(len(values), dtype=int) if groups is None else groups.codes
    counts, unit = _counts(n_obs, groups, ddof), True
    names, layout = _row_names(layout), layout.in_memory()
    # Journals number the columns, and name only the rows.
    numbers = [*map(str, range(1, p + 1))]
    numbered = isinstance(layout, FrameLayout) and [*map(str, layout.variable_index)] == numbers
    if numbered and names is not None and not names.isin(numbers).any() and len(names) >= p:
        layout = replace(cast("FrameLayout", layout), columns=names[:p])
    for code in np.unique(codes[codes >= 0]).tolist():
        where = (
            "The matrix" if groups is None else f"The matrix of {listing(groups.labels[[code]])}"
        )
        (rows,) = (codes == code).nonzero()
        if len(rows) != p:
            raise ValueError(
                f"n_obs= is for a square matrix, and this has {len(rows):,} rows and {p:,} numeric "
                "columns. Read a file with index_col=0. To fit rows of data, leave n_obs= out."
            )
        order = np.arange(p)
        if names is not None:
            wanted = pd.Index([str(each).strip() for each in layout.variable_index])
            order = require_labels(wanted, names[rows], f"{where}, among its rows,")
        square = _completed(values[rows[order]], layout, where)
        unit &= _is_unit(square)
        values[rows] = square * (counts[code] - ddof)
    return Table(layout, InMemory([values], counts[codes])), unit


def _counts(n_obs: Any, groups: Groups | None, ddof: float) -> Array:
    labelled = isinstance(n_obs, Mapping | pd.Series | xr.DataArray)
    counts = [n_obs] * (1 if groups is None else len(groups.labels))
    if labelled and groups is not None:
        given = n_obs.to_series() if isinstance(n_obs, xr.DataArray) else pd.Series(n_obs)
        counts = given.iloc[require_labels(groups.labels, given.index, "n_obs")].tolist()
    for each in counts:
        if not (is_number(each) and each % 1 == 0 and each > max(ddof, 1)):
            raise ValueError(
                f"n_obs={each!r:.60} must be the number of rows behind the matrix: a whole number "
                "of 2 or more, or for groups a Series of them."
            )
    return np.array(counts, dtype=float)


def _row_names(layout: Layout) -> pd.Index | None:
    """Return the variables' names down the side, as text. None if rows are only numbered."""
    names = layout.row_index
    if names.nlevels > layout.variable_index.nlevels:
        names = names.droplevel([*range(names.nlevels - layout.variable_index.nlevels)])
    wanted = {str(each).strip() for each in layout.variable_index}
    texts = [layout.row_values(key) for key, why in layout.left_out.items() if why == "text"]
    found = [pd.Index([str(name).strip() for name in each]) for each in (names, *texts)]
    named = found[names.dtype.kind in "iu" :]
    return next((each for each in found if wanted <= set(each)), named[0] if named else None)


def _is_unit(square: Array) -> bool:
    return not (np.abs(square.diagonal() - 1) > 1e-6).any()


def _completed(square: Array, layout: Layout, where: str) -> Array:
    """Mirror a triangle, and raise for what no covariance matrix can hold."""
    square = np.where(np.isnan(square), square.T, square)
    variances, known = square.diagonal(), ~np.isnan(square)
    present, scale = known.any(axis=0), np.sqrt(np.abs(np.outer(variances, variances)))
    # Pairwise covariances each have their own deviations, and so can overshoot a little.
    most = 1 + 1e-6 if _is_unit(square) else 1.25
    faults = {
        "has no diagonal entry for {}. Fill in the variance, or 1 for a correlation": np.diag(
            present & np.isnan(variances)
        ),
        "has a negative variance for {}. Check the entry": np.diag(variances < 0),
        "has no entry for {}. Fill it in, or drop one of them": ~known & np.outer(present, present),
        "is not symmetric in {}. Correct one entry, or leave one half empty": np.abs(
            square - square.T
        )
        > 1e-6 * scale,
        "has a correlation beyond 1 for {}. Check the entry": np.abs(square) > most * scale,
    }
    for fault, mask in faults.items():
        if mask.any():
            raise ValueError(
                f"{where} {fault.format(layout.name_variables(np.unique(np.argwhere(mask)[0])))}."
            )
    return np.asarray((square + square.T) / 2)
