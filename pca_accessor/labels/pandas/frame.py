"""The layout of a pandas DataFrame."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from pca_accessor.arrays import Array, MaybeLazy, as_slice, runs
from pca_accessor.labels import mistakes
from pca_accessor.labels.columns import read_column
from pca_accessor.labels.layout import ROWS, VARIABLES, Axis, Labelled, Layout, Table
from pca_accessor.labels.matching import (
    find_labels,
    is_dated,
    listing,
    locate_label,
    positions_of,
    require_labels,
    require_overlap,
)
from pca_accessor.labels.times import is_time
from pca_accessor.matrix.blocks import InMemory, Panel
from pca_accessor.matrix.sparse import Sparse
from pca_accessor.matrix.values import check_digits
lazy from pca_accessor.labels.pandas.partitions import match_partitions

#: Short columns of up to this many values in all are quicker to copy than to view one by one.
_SMALL_COPY, _LONG_COLUMN = 5 * 2**20, 20_000


@dataclass
class FrameLayout(Layout):
    """Rows are the index, and variables are the numeric columns."""

    index: pd.Index
    columns: pd.Index
    left_out: dict[Hashable, str] = field(default_factory=dict)
    #: The input, for looking up a column by name.
    context: Any = None
    attrs: dict[Hashable, Any] = field(default_factory=dict)
    #: Where the input was a Series, a tuple of its name.
    series: tuple[Hashable] | None = None
    given: Layout | None = None
    lags: int = 1
    levels: dict[Hashable, pd.Index] = field(default_factory=dict)

    def label(
        self, values: MaybeLazy, axes: Sequence[Axis], name: str, units: bool = False
    ) -> Labelled:
        """Return a Series, or a DataFrame whose columns are the last axis."""
        own = {ROWS: self.index, VARIABLES: self.columns}
        indexes = [(a if isinstance(a, pd.Index) else own[a]).view() for a in axes]
        if len(indexes) == 1:
            return pd.Series(values, indexes[0], name=name, copy=False)
        if len(indexes) > 2:
            values = values.reshape(-1, values.shape[-1])
        return pd.DataFrame(values, reduce(product_index, indexes[:-1]), indexes[-1], copy=False)

    def label_data(self, values: MaybeLazy, differences: bool = False) -> Labelled:
        """Return a DataFrame with the input's labels and attrs."""
        frame = self.label(values, [ROWS, VARIABLES], "")
        if self.series:
            frame = frame.iloc[:, 0]
            frame.name = self.series[0]
        frame.attrs = deepcopy(self.attrs)
        return frame

    def lagged(self, lags: int) -> Self:
        """Return the layout whose variables are (column, lag)."""
        columns = product_index(self.columns, pd.RangeIndex(lags, name="lag"))
        if self.columns.names == [None]:
            columns = columns.set_names("variable", level=0)
        return replace(self, columns=columns, given=self, lags=lags)

    def times(self) -> pd.Index:
        """Return a level of the index that holds times, else the only time column, else a count."""
        levels = [self.index.get_level_values(i) for i in range(self.index.nlevels)]
        columns = [key for key, why in self.left_out.items() if why == "time"]
        if len(columns) == 1 and self.context is not None:
            levels += filter(is_dated, [pd.Index(self.row_values(columns[0]))])
        return next(filter(is_time, levels), pd.RangeIndex(len(self.index)))

    def hand_out(self, kept: Labelled) -> Labelled:
        """Let pandas put off the copy until somebody writes to it."""
        return kept.copy(deep=False)

    @property
    def row_index(self) -> pd.Index:
        """The input's index."""
        return self.index.view()

    @property
    def variable_index(self) -> pd.Index:
        """The labels of the numeric columns."""
        return self.columns.view()

    def variable_labels(self, positions: Array) -> list[Hashable]:
        """Return the labels of some columns."""
        return list(self.columns[positions])

    def whole_variables(self, mask: Array) -> list[Hashable]:
        """Return the labels of the masked columns."""
        return list(self.columns[mask])

    def locate(self, label: Any) -> int:
        """Return the position of a column."""
        return locate_label(self.columns, label, "variables")

    def take_rows(self, positions: Array) -> Self:
        """Return the layout of some rows."""
        index = self.index[as_slice(positions)]  # A slice keeps the frequency.
        context = None if self.context is None else _Rows(self.context, positions)
        given = self.given and self.given.take_rows(positions)
        return replace(self, index=index, context=context, given=given)

    def match(self, new: Any, needed: Array) -> Table:
        """Read the same columns from another frame."""
        if is_dask_frame(new):
            return match_partitions(self, new, needed)
        if self.series and isinstance(new, pd.Series):
            new = new.to_frame().set_axis(self.columns, axis=1)
        new = require_frame(new)
        matrix = read_matching(new, self.columns, needed, "The new data")
        kept = new.copy(deep=False)
        layout = FrameLayout(new.index.view(), self.columns, {}, kept, kept.attrs, self.series)
        return Table(layout, matrix)

    def match_scores(self, scores: Any, components: pd.Index) -> Table:
        """Read the components' columns from a frame of scores."""
        as_data = FrameLayout(self.index, components)
        table = as_data.match(scores, np.ones(len(components), dtype=bool))
        assert isinstance(table.layout, FrameLayout)
        layout = replace(table.layout, columns=self.columns, attrs=self.attrs, series=self.series)
        return Table(layout, table.matrix)

    def match_rows(self, other: Any) -> tuple[Table, Array]:
        """Read a Series or another frame, whose rows are matched by label."""
        other = other.to_frame() if isinstance(other, pd.Series) else require_frame(other)
        index = self.row_index
        found = find_labels(other.index, index, "The fitted index")
        require_overlap(index, other.index, found)
        return read_frame(other), found

    def pivot_advice(self) -> str:
        """Suggest a wide table, if this seems to be a long one."""
        return mistakes.pivot_advice(self.columns, self.left_out, self.index)

    def _row_values(self, key: Any) -> pd.Series[Any]:
        """Return a column, an index level, or an array matched to the rows."""
        index = self.row_index
        if isinstance(key, pd.Series):
            found = require_labels(index, key.index, "The Series")
            return key.iloc[found].set_axis(index)
        if isinstance(key, np.ndarray | list | pd.Index | pd.Categorical):
            if np.shape(key) != (len(index),):
                raise ValueError(f"Give one value for each of the {len(index):,} rows.")
            return pd.Series(key, index)
        if not isinstance(key, Hashable):
            raise TypeError(f"Give a column name or a Series, not {type(key).__name__}.")
        if self.context is not None and key in (columns := self.context.columns):
            column: pd.Series[Any] = self.context[columns[locate_label(columns, key, "columns")]]
            return column
        if key in index.names:
            return index.get_level_values(index.names.index(key)).to_series(index)
        hint = "A saved result holds no data, so pass" if self.context is None else "Or pass"
        raise ValueError(f"There is no column {key!r} in the data. {hint} a Series.")


@dataclass
class _Rows:
    """Some rows of a frame, which are taken only when a column is asked for."""

    frame: Any
    positions: Array

    @property
    def columns(self) -> Any:
        return self.frame.columns

    def __getitem__(self, key: Hashable) -> Any:
        return self.frame[key].iloc[self.positions]


def is_dask_frame(data: object) -> bool:
    """Recognise a dask DataFrame without importing dask."""
    return hasattr(type(data), "map_partitions") and hasattr(type(data), "iloc")


def read_frame(
    frame: pd.DataFrame, columns: Array | None = None, reserved: dict[Hashable, str] | None = None
) -> Table:
    """Read the numeric columns at some positions, except those `reserved` for something else."""
    labels = frame.columns
    positions = np.arange(len(labels)) if columns is None else columns
    reasons = dict.fromkeys(mistakes.saved_index(frame), mistakes.SAVED_INDEX)
    for label, why in (reserved or {}).items():
        reasons |= dict.fromkeys(positions_of(labels, label).tolist(), why)
    wanted = _without(positions, reasons)
    sparse, others = _sparse(frame, wanted)
    panels, others = (sparse.panels, others) if sparse else panels_of(frame, wanted)
    reasons = others | reasons
    left_out: dict[Hashable, str] = {labels[at]: why for at, why in reasons.items()}
    if not panels:
        raise ValueError(no_variables(left_out))
    kept = (
        labels.view() if columns is None and not reasons else labels[_without(positions, reasons)]
    )
    require_unique(kept)
    # The shallow copy also shields the data from the user's edits.
    context = frame.copy(deep=False)
    layout = FrameLayout(frame.index.view(), kept, left_out, context, context.attrs)
    return Table(layout, sparse or InMemory(panels))


def _without(positions: Array, reasons: dict[int, str]) -> Array:
    return positions[~np.isin(positions, list(reasons))] if reasons else positions


def read_matching(frame: pd.DataFrame, wanted: pd.Index, needed: Array, what: str) -> InMemory:
    """Read the `wanted` columns. One that is not `needed` and not there reads as gaps."""
    if not frame.columns.is_unique:
        frame = frame.loc[:, frame.columns.isin(wanted)]
        require_unique(frame.columns)
    positions = find_labels(wanted, frame.columns, what)
    if (positions < 0).any():
        require_labels(wanted[needed], frame.columns, what)
    elif (found_sparse := _sparse(frame, positions))[0] and not found_sparse[1]:
        return found_sparse[0]
    panels: list[Panel] = []
    for run in runs(np.diff(positions >= 0)):
        if positions[run.start] < 0:
            panels.append(np.broadcast_to(np.nan, (len(frame), run.stop - run.start)))
            continue
        found, reasons = panels_of(frame, positions[run])
        if reasons:
            names = listing(frame.columns[list(reasons)])
            raise ValueError(f"{what} has no numbers in {names}. Convert with pd.to_numeric.")
        panels += found
    return InMemory(panels)


def no_variables(left_out: dict[Hashable, str]) -> str:
    """Word the error for an input without variables."""
    if not left_out:
        return "There are no columns or data variables to analyse. Check the file's separator."
    return (
        f"There is no numeric column or data variable to analyse: {listing(left_out)} "
        f"cannot take part ({'; '.join(dict.fromkeys(left_out.values()))}). Convert numbers "
        "with pd.to_numeric, or check the separator and header that the file was read with. "
        "To analyse categories, pass categorical=True."
    )


def _sparse(frame: pd.DataFrame, positions: Array) -> tuple[Sparse | None, dict[int, str]]:
    """Read numeric columns, if many are sparse and none leaves its gaps unstored."""
    dtypes = frame.dtypes.to_numpy()[positions]
    if pd.SparseDtype not in set(map(type, dtypes)):
        return None, {}
    fills = [
        each.fill_value for each in dtypes if type(each) is pd.SparseDtype and each.kind in "fiub"
    ]
    if 4 * len(fills) < len(dtypes) or pd.isna(fills).any():
        return None, {}
    n, columns, reasons = len(frame), [], {}
    arrays = [column.array for _, column in frame.items()]
    for at, label in zip(positions.tolist(), frame.columns[positions], strict=True):
        values: Any = arrays[at]
        if type(values.dtype) is pd.SparseDtype and values.dtype.kind in "fiub":
            stored = check_digits(values.sp_values[:, None], lambda _, name=label: name)  # type: ignore[misc]
            columns.append(
                (values.sp_index.to_int_index().indices, np.ravel(stored), values.fill_value)
            )
        elif isinstance(found := read_column(values, label), str):
            reasons[at] = found
        else:
            columns.append((np.arange(n), InMemory([found]).read()[:, 0], 0.0))
    return Sparse.of(n, columns), reasons


def panels_of(frame: pd.DataFrame, positions: Array) -> tuple[list[Panel], dict[int, str]]:
    """Return views of the numeric columns among `positions`, and why others are not."""
    panels: list[Panel] = []
    reasons: dict[int, str] = {}
    if not len(positions):
        return panels, reasons
    dtypes = frame.dtypes.to_numpy()[positions]

    def name(first: int, column: int) -> Hashable:
        return cast("Hashable", frame.columns[first + column])

    for run in runs((dtypes[1:] != dtypes[:-1]) | (positions[1:] != positions[:-1] + 1)):
        first, count, dtype = int(positions[run.start]), run.stop - run.start, dtypes[run.start]
        part = frame if count == frame.shape[1] else frame.iloc[:, first : first + count]
        found: Iterable[Panel | str]
        if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
            found = _views(part)
        else:
            found = (read_column(column.array, label) for label, column in part.items())
        for at, each in enumerate(found, first):
            if isinstance(each, str):
                reasons[at] = each
            else:
                panels.append(check_digits(each, partial(name, at)))
    return panels, reasons


def _views(part: pd.DataFrame) -> list[Array]:
    """Return columns of one numpy type as one view if pandas holds them so, else one each."""
    if part.size <= _SMALL_COPY and len(part) < _LONG_COLUMN:
        return [part.to_numpy()]
    with suppress(ValueError):
        return [np.asarray(part, copy=False)]
    return [column.to_numpy()[:, None] for _, column in part.items()]


def require_frame(data: Any) -> pd.DataFrame:
    """Return new data, if it is a frame in memory."""
    if is_dask_frame(data):
        raise ValueError("This cannot run on a dask DataFrame. Call .compute() on it first.")
    if not isinstance(data, pd.DataFrame):
        raise TypeError(
            f"This result was fitted on a DataFrame, so it needs one, not "
            f"{type(data).__name__}. For a single row, use df.loc[[label]]."
        )
    return data


def require_unique(columns: pd.Index) -> None:
    """Raise if a label occurs twice."""
    if not columns.is_unique:
        raise ValueError(
            f"The column label {listing(columns[columns.duplicated()].unique())} is a "
            "duplicate. Rename or drop columns so that each label occurs once."
        )


def product_index(outer: pd.Index, inner: pd.Index) -> pd.Index:
    """Pair every outer label with every inner one, keeping all their levels."""
    left, right = _with_levels(outer), _with_levels(inner)
    levels: Any = [*left.levels, *right.levels]
    codes: Any = [np.repeat(each, len(right)) for each in left.codes]
    codes += [np.tile(each, len(left)) for each in right.codes]
    return pd.MultiIndex(levels, codes, names=[*left.names, *right.names], verify_integrity=False)


def _with_levels(index: pd.Index) -> pd.MultiIndex:
    if isinstance(index, pd.MultiIndex):
        return index
    # Rising times or numbers are a level as they stand, so they need no hashing.
    if index.dtype.kind in "iM" and index.is_monotonic_increasing and index.is_unique:
        levels: Any = [index]
        codes: Any = [np.arange(len(index))]
        return pd.MultiIndex(levels, codes, names=[index.name], verify_integrity=False)
    return pd.MultiIndex.from_arrays([index])
