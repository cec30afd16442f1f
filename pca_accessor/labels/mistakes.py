"""What people save or pass along with their data, and what is then no table of observations."""

import re
from collections.abc import Hashable, Iterable
from functools import partial
from operator import iadd
from typing import Any

import numpy as np
import pandas as pd

from pca_accessor.arrays import Array, reciprocal, scattered
from pca_accessor.errors import warn
from pca_accessor.labels.layout import Layout
from pca_accessor.labels.matching import listing
from pca_accessor.matrix.blocks import Block, InMemory
from pca_accessor.matrix.sparse import Sparse

SAVED_INDEX = "saved index"
#: In fewer rows, a run of whole numbers or a sum is too often chance.
_FEWEST_COUNTED, _FEWEST_TOTALLED = 10, 5
#: Totals are often rounded for display, by up to this share.
_ROUNDING = 1e-4
_SMALL_TABLE = 2**12
_UNNAMED = re.compile(r"Unnamed: (\d+)(\.\d+|_level_\d+)?")
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|year|date)|.*[a-z]I[dD]")


def saved_index(frame: pd.DataFrame) -> list[int]:
    """Return the positions of the columns that `to_csv` wrote from an index without a name."""
    names = _outer_names(frame.columns.get_level_values(0))
    unnamed = [at for at, name in names.items() if is_unnamed(name)]
    # Where no column has a name, the header is blank or the first column may be data.
    return [
        at
        for rank, at in enumerate(unnamed if len(unnamed) < len(names) else [])
        if reads_as_index(frame.iloc[:, at], rank == at or names[at].startswith("Unnamed: 0"))
    ]


def _outer_names(labels: pd.Index) -> dict[int, Any]:
    """Return text labels by position: of thousands only the ends, where identifiers stand."""
    if labels.dtype.kind != "O":
        return {}
    if len(labels) <= 1000:
        return dict(enumerate(labels.tolist()))
    ends = np.r_[:500, len(labels) - 500 : len(labels)]
    return dict(zip(ends.tolist(), labels[ends].tolist(), strict=True))


def is_unnamed(name: Hashable) -> bool:
    """Tell whether pandas made up this name for a column whose header was blank."""
    return isinstance(name, str) and name[:1] == "U" and bool(_UNNAMED.fullmatch(name))


def reads_as_index(column: pd.Series, leading: bool) -> bool:
    """Tell whether numbers label rows: they are whole, or rise, and both unless `leading`."""
    if column.dtype.kind not in "iuf" or (known := column.dropna()).empty:
        return False
    whole, rising = bool((known % 1 == 0).all()), known.is_monotonic_increasing and known.is_unique
    return (whole or rising) if leading else (whole and rising)


def warn_of_identifiers(labels: pd.Index, matrix: InMemory, codes: Array | None = None) -> None:
    """Warn of columns that count the rows, or each group's, or are named like an identifier."""
    if matrix.shape[0] < _FEWEST_COUNTED:
        return
    counters = _counters(matrix, codes)
    named = [
        at
        for at, label in _outer_names(labels).items()
        if _named_as_identifier(label) and _varies(matrix.read(columns=slice(at, at + 1)))
    ]
    for at in sorted({*counters, *named}):
        label = labels[at]
        counts = "counts the rows", f"make it float, with .astype({{{label!r}: float}})"
        is_named = "has the name of an identifier or a date", "rename it"
        findings, remedies = zip(
            *[counts] * (at in counters), *[is_named] * (at in named), strict=True
        )
        warn(
            f"{label!r} {' and '.join(findings)}, yet takes part as a variable. To leave it out, "
            f"drop it or move it to the index, with .set_index({label!r}) or xarray's "
            f".set_coords({label!r}). To keep it without this warning, {', and '.join(remedies)}."
        )


def may_identify(name: Hashable, dtype: Any) -> bool:
    """Tell, from its name and type alone, whether a column could draw that warning."""
    return dtype.kind in "iu" or _named_as_identifier(name)


def _named_as_identifier(label: Hashable) -> bool:
    if isinstance(label, tuple) and len(parts := [part for part in label if part != ""]) == 1:
        label = parts[0]
    name = label.strip() if isinstance(label, str) else ""
    return name[-1:] in "dDrReE" and bool(_IDENTIFIER.fullmatch(name))


def _varies(values: Array) -> bool:
    return bool(np.fmax.reduce(values, axis=None) > np.fmin.reduce(values, axis=None))


def _counters(matrix: InMemory, codes: Array | None) -> list[int]:
    """Find the integer columns that hold consecutive numbers, overall or in every group."""
    ordered: list[int] = []
    shuffled: list[int] = []
    start = 0
    for panel in matrix.panels:
        if isinstance(panel, np.ndarray) and panel.dtype.kind in "iu":
            for at, groups in _candidates(panel, codes):
                column = pd.Series(panel[:, at].astype(np.int64))
                keys = np.zeros(len(column), dtype=int) if groups is None else groups
                column, keys = column[keys >= 0], keys[keys >= 0]
                grouped = column.groupby(keys)
                if ((column - grouped.rank(method="first")).groupby(keys).nunique() == 1).all():
                    (ordered if grouped.diff().nunique() == 1 else shuffled).append(start + at)
        start += panel.shape[1]
    # Several columns out of order are ranks.
    return ordered + shuffled * (len({*shuffled}) == 1)


def _candidates(panel: Array, codes: Array | None) -> Iterable[tuple[int, Array | None]]:
    """Rule out, from a few rows, nearly every column that is no counter."""
    views: list[tuple[Array | None, Array, int]] = [(None, panel[:256], len(panel))]
    if codes is not None and (sizes := np.bincount(codes + 1)[1:]).max(initial=0) >= 3:
        views.append(
            (codes, panel[np.flatnonzero(codes == sizes.argmax())[:256]], int(sizes.max()))
        )
    for groups, rows, length in views:
        values = np.sort(rows.astype(float), axis=0)
        possible = (np.diff(values, axis=0) > 0).all(axis=0) & (values[-1] - values[0] < length)
        yield from ((at, groups) for at in np.flatnonzero(possible).tolist())


def refuse_matrix(layout: Layout, matrix: InMemory) -> None:
    """Raise if the table is a symmetric matrix of its own variables, or a stack of them."""
    n, p = matrix.shape
    if p < 2 or not n or n % p:
        return
    corner = matrix.read(slice(3), slice(3))[:p]
    if not _is_symmetric(corner):
        return
    rows, wanted = layout.row_index, [str(label) for label in layout.variable_index]
    # A CSV file that was read without index_col has its row labels in a column.
    texts = [layout.row_values(key) for key, why in layout.left_out.items() if why == "text"]
    named: list[Any] = [rows, rows.get_level_values(-1), *map(pd.Index, texts)]
    if any([str(label) for label in (*each[:p], *each[-p:])] == 2 * wanted for each in named):
        square = matrix.read(slice(p))
        if _is_symmetric(square):
            kind = "correlation" if np.allclose(square.diagonal(), 1) else "covariance"
            raise ValueError(
                f"This table is symmetric, with the same labels on both axes, so it is a {kind} "
                "matrix or the like, and its rows are no observations. Pass n_obs=, the number "
                "of rows that it came from."
            )


def _is_symmetric(square: Array) -> bool:
    """Tell whether the two triangles agree, or one of them is left empty."""
    with np.errstate(all="ignore"):
        spread = np.fmax.reduce(square, axis=None) - np.fmin.reduce(square, axis=None)
        return not (np.abs(square - square.T) > 1e-6 * spread).any() and not np.isnan(spread)


def refuse_totals(layout: Layout, matrix: InMemory) -> None:
    """Raise if the last row sums the others in two columns, and averages them in the rest."""
    n = whole = matrix.shape[0]
    if (
        n and np.isnan(matrix.read(slice(n - 1, n), slice(0, 256))).all()
    ):  # A footer has no numbers.
        filled = ~np.isnan(matrix.read(slice(max(n - 12, 0), n), slice(0, 256))).all(axis=1)
        matrix = matrix.take_rows(slice(n := n - int(filled[::-1].argmax())))
    with np.errstate(all="ignore"):
        if n >= _FEWEST_TOTALLED and _may_end_in_totals(matrix) and _ends_in_totals(matrix):
            raise ValueError(
                f"The last row, {layout.name_row(n - 1)}, is the total of the others, and would "
                f"dominate the fit. Drop it with df.iloc[:{n - 1 - whole}]. If it is a real "
                "observation, move it from the end."
            )


def _may_end_in_totals(matrix: InMemory) -> bool:
    """Spare ordinary tables a pass: add up a small one, and sample the rows of a large one."""
    n, p = matrix.shape
    if n <= 50 or n * p <= _SMALL_TABLE:
        values = matrix.read(columns=slice(0, 256))
        misses = np.abs(np.nansum(values[:-1], axis=0) / values[-1] - 1)
        return bool(np.count_nonzero(misses <= _ROUNDING) > 1)
    sample = matrix.read(np.append(scattered(n - 1, min(n // 8, 24)), n - 1), slice(0, 256))
    if isinstance(matrix, Sparse) and 2 * np.count_nonzero(sample[-1]) < sample.shape[1]:
        return False
    sizes = np.abs(sample - sample[:1])
    return bool(np.count_nonzero(sizes[-1] > 2 * np.fmax.reduce(sizes[:-1])) > (p > 8))


def _ends_in_totals(matrix: InMemory) -> bool:
    before, last = matrix.read(slice(-2, None))
    unit = reciprocal(np.abs(last), 1.0)
    digits = last * 10 ** (4 - np.floor(np.log10(np.abs(last))))
    count, total, squares = matrix.fold(0, partial(_powers, unit), iadd)
    before, last = before * unit, last * unit
    variance = squares / count - (total / count) ** 2
    telling = (variance > 1e-12 * squares / count) & ~np.isnan(last)
    others, far = total - last, (last - total / count) ** 2 / (variance * count)
    summed = telling & (last != 0) & (np.abs(others - last) <= _ROUNDING)
    # In a series that doubles, each value is nearly the sum of all before it.
    doubling = np.abs(others - 2 * before) <= 1e-2
    summed &= ~doubling | ((np.abs(others - last) <= 1e-12) & (last != 2 * before))
    # A total stands far out, or agrees in many digits. In sparse counts, a sum is mere chance.
    precise = (np.abs(digits - digits.round()) > 1e-6) & (np.abs(others - last) <= 1e-9)
    summed &= precise | (far > (1 / 8 if summed[telling].all() else 0.7))
    # Among zeros, 1 = 1 and 1 + 1 = 2 are chance too.
    several = summed & ~np.isin(squares.round(9), (2, 1.5))
    rest_fit = (summed | (far * count < 0.25))[telling].all()
    return bool(summed.sum() > 1 and several.any() and rest_fit)


def _powers(unit: Array, block: Block) -> Array:
    values = block.peek() * unit
    return np.stack([(values == values).sum(axis=0), np.nansum(values, 0), np.nansum(values**2, 0)])


def pivot_advice(columns: pd.Index, left_out: dict[Hashable, str], index: pd.Index) -> str:
    """Suggest `pivot` for one variable whose rows are told apart by two kinds of label."""
    keys = [key for key, why in left_out.items() if why == "time"]
    keys += [name for name in index.names if name is not None]
    keys += [key for key, why in left_out.items() if why in ("text", "categorical")]
    if len(columns) > 1 or len(keys) < 2:
        return ""
    reset = ".reset_index()" * any(key in index.names for key in keys[:2])
    return (
        f"There is only one variable. If this is a long table, make it wide with df{reset}.pivot("
        f"index={keys[0]!r}, columns={keys[1]!r}, values={listing(columns)})."
    )
