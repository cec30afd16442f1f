"""The layout of a dask DataFrame. Each partition is read as a pandas frame."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from pca_accessor.arrays import Array, MaybeLazy
from pca_accessor.errors import UnusableValueError
from pca_accessor.labels import hosts, mistakes
from pca_accessor.labels.columns import read_column, reason_by_dtype
from pca_accessor.labels.expressions import names_in
from pca_accessor.labels.layout import ROWS, Axis, Labelled, Table
from pca_accessor.labels.matching import locate_label, require_labels
from pca_accessor.labels.pandas.frame import FrameLayout, no_variables, read_matching
from pca_accessor.labels.times import is_time, names_time
from pca_accessor.labels.weights import check_row_weights, weight_unit
from pca_accessor.matrix.chunked import Chunked


@dataclass
class DaskFrameLayout(FrameLayout):
    """`context` is the dask DataFrame, and `index` is empty: rows stay in partitions."""

    #: Delayed partitions. dask's optimizer would cut the frame anew for each use, but
    #: values and their index have to come from the same ones.
    partitions: Sequence[Any] = ()

    def label(
        self, values: MaybeLazy, axes: Sequence[Axis], name: str, units: bool = False
    ) -> Labelled:
        """Return a lazy table for per-row values, and a pandas one for the rest."""
        if axes[0] is not ROWS:
            return super().label(values, axes, name, units)
        return self._lazy(values, partial(_label_part, self.columns, axes, name, None))

    def row_report(
        self, values: MaybeLazy, columns: pd.Index, finish: Callable[[Any], pd.DataFrame]
    ) -> Any:
        """Return a lazy table, since it has a line for each row."""
        return self._lazy(values, partial(_label_part, self.columns, [ROWS, columns], "", finish))

    def _lazy(self, values: MaybeLazy, label: Callable[[Array, Any], Any]) -> Any:
        chunks = values.to_delayed(optimize_graph=False).ravel()
        parts = list(map(dask.delayed(label), chunks, self.partitions, strict=False))
        meta = label(np.zeros((0, *values.shape[1:])), pd.DataFrame(index=self.index))
        divisions = self.context.divisions
        known = self.context.known_divisions and len(divisions) == len(parts) + 1
        return dd.from_delayed(parts, meta, divisions if known else None, verify_meta=False)

    @property
    def row_index(self) -> pd.Index:
        """The whole index, which has to be computed."""
        first, *others = dask.compute(*(part.index for part in self.partitions))
        index: pd.Index = first.append(others)
        return index

    def times(self) -> pd.Index:
        """Refuse: the rows of one partition do not know those of the one before."""
        raise ValueError(
            "embed= cannot run on a dask DataFrame. Call .compute() first, or use xarray."
        )

    def time_steps(self) -> Array | None:
        """Compute the times, if the index or a column holds any."""
        empty = dd.utils.make_meta(self.context)
        columns = [key for key, why in self.left_out.items() if why == "time"]
        if not (columns or is_time(empty.index) or names_time(empty.index.name)):
            return None
        labels = pd.concat(dask.compute(*(part[columns] for part in self.partitions)))
        return FrameLayout(labels.index, self.columns, self.left_out, labels).time_steps()

    def in_memory(self) -> FrameLayout:
        """Return the layout with its index computed."""
        return FrameLayout(self.row_index, self.columns, self.left_out)

    def _row_values(self, key: Any) -> pd.Series[Any]:
        """Compute one column."""
        if isinstance(key, Hashable) and key in self.context.columns:
            column: pd.Series[Any] = pd.concat(dask.compute(*(p[key] for p in self.partitions)))
            return column
        return FrameLayout(self.row_index, self.columns).row_values(key)


def read_partitions(frame: Any, weights: Any, counts: bool) -> Table:
    """Read a dask DataFrame lazily. `weights` can only name a column, or be an expression."""
    left_out: dict[Hashable, str] = {}
    for name, dtype in frame.dtypes.items():
        if reason := reason_by_dtype(dtype, name):
            left_out[name] = reason
    text = [name for name, reason in left_out.items() if reason == "text"]
    empty = dd.utils.make_meta(frame)
    if any(map(mistakes.is_unnamed, empty.columns.get_level_values(0))):
        saved = mistakes.saved_index(hosts.dask_partitions(frame)[0].compute())
        left_out |= dict.fromkeys(empty.columns[saved], mistakes.SAVED_INDEX)
    if isinstance(weights, pd.api.typing.Expression):
        left_out |= dict.fromkeys(names_in(weights), "row weights")
    elif weights is not None:
        named = isinstance(weights, str | int | tuple) and weights in frame.columns
        weights = frame.columns[locate_label(frame.columns, weights, "columns")] if named else None
        if not named or weights in left_out:
            raise ValueError("For a dask DataFrame, weights must name a numeric column.")
        left_out[weights] = "row weights"
    columns = frame.columns[~frame.columns.isin(list(left_out))]
    if not len(columns):
        raise ValueError(no_variables(left_out))
    layout = _layout_of(frame, columns, left_out)
    everything = np.ones(len(columns), dtype=bool)
    # As from corr(), or with a row named "Total".
    named_rows = len(layout.partitions) == 1 and empty.index.dtype.kind in "OU"
    if named_rows or any(map(mistakes.may_identify, columns, empty[columns].dtypes, strict=True)):
        first = layout.partitions[0].compute()
        head = read_matching(first, columns, everything, "The data")
        if named_rows:
            mistakes.refuse_matrix(whole := FrameLayout(first.index, columns), head)
            mistakes.refuse_totals(whole, head)
        mistakes.warn_of_identifiers(columns, head)
    values = _array(layout, _Reader(columns, everything, text, weights, counts))
    if weights is None:
        return Table(layout, Chunked(values))
    if counts:
        return Table(layout, Chunked(values[:, :-1], values[:, -1]))
    # The first partition shows the weights' scale, unless that is zero or extreme.
    ends = [_extremes(layout.partitions[0].compute(), weights)]
    if not 1e-50 < ends[0][1] < 1e50:
        ends = dask.compute(
            *(dask.delayed(partial(_extremes, weights=weights))(part) for part in layout.partitions)
        )
    unit = weight_unit(np.concatenate(ends))
    return Table(layout, Chunked(values[:, :-1], values[:, -1] / unit))


def _weights_in(part: pd.DataFrame, weights: Any, counts: bool = False) -> Array:
    layout = FrameLayout(part.index, part.columns, context=part)
    return check_row_weights(layout.row_values(weights), counts)


def _extremes(part: pd.DataFrame, weights: Any) -> Array:
    """Return the smallest and the largest positive weight, or zeros."""
    values = _weights_in(part, weights)
    largest = values.max(initial=0.0)
    return np.array([values.min(where=values > 0, initial=largest), largest])


def match_partitions(fitted: FrameLayout, frame: Any, needed: Array) -> Table:
    """Read the fitted columns from a dask DataFrame, lazily."""
    require_labels(fitted.columns[needed], frame.columns, "The new data")
    layout = _layout_of(frame, fitted.columns, {})
    return Table(layout, Chunked(_array(layout, _Reader(fitted.columns, needed, [], None))))


def _layout_of(frame: Any, columns: pd.Index, left_out: dict[Hashable, str]) -> DaskFrameLayout:
    index = dd.utils.make_meta(frame).index
    return DaskFrameLayout(index, columns, left_out, frame, partitions=hosts.dask_partitions(frame))


def _array(layout: DaskFrameLayout, reader: _Reader) -> MaybeLazy:
    shape = (np.nan, len(reader.columns) + (reader.weights is not None))
    read = dask.delayed(reader.read)
    chunks = [da.from_delayed(read(part), shape, float) for part in layout.partitions]
    return da.concatenate(chunks)


@dataclass
class _Reader:
    """Turns a partition into floats, with the checks that need its labels."""

    columns: pd.Index
    needed: Array
    text: list[Hashable]
    weights: Any
    counts: bool = False

    def read(self, part: pd.DataFrame) -> Array:
        for name in self.text:
            column = read_column(part[name].array, name)
            if isinstance(column, np.ndarray) and not np.isnan(column).all():
                raise ValueError(f"{name!r} holds numbers as objects. Use .astype(float).")
        matrix = read_matching(part, self.columns, self.needed, "The data")
        values = matrix.read() if matrix.view is None else matrix.view
        with Table(FrameLayout(part.index, self.columns), matrix).computing():
            if np.isinf(values).any():
                raise UnusableValueError
        if self.weights is not None:
            values = np.column_stack([values, _weights_in(part, self.weights, self.counts)])
        return values


def _label_part(
    columns: pd.Index,
    axes: Sequence[Axis],
    name: str,
    finish: Callable[[Any], Any] | None,
    values: Array,
    part: pd.DataFrame,
) -> Any:
    labelled = FrameLayout(part.index, columns).label(values, axes, name)
    return finish(labelled) if finish else labelled
