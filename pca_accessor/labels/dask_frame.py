"""The layout of a dask DataFrame. Each partition is read as a pandas frame."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from pca_accessor.blocks.arrays import Array, MaybeLazy
from pca_accessor.blocks.chunked import Chunked
from pca_accessor.blocks.errors import InfiniteValueError
from pca_accessor.labels.columns import read_column, reason_by_dtype
from pca_accessor.labels.frame import FrameLayout, no_variables, read_matching
from pca_accessor.labels.layout import (
    ROWS,
    VARIABLES,
    Axis,
    Labelled,
    Table,
    require_labels,
)
from pca_accessor.labels.weights import check_row_weights


@dataclass
class DaskFrameLayout(FrameLayout):
    """`context` is the dask DataFrame, and `index` is empty: rows stay in partitions."""

    def label(
        self, values: MaybeLazy, axes: Sequence[Axis], name: str, units: bool = False
    ) -> Labelled:
        """Return a lazy table for per-row values, and a pandas one for the rest."""
        if axes[0] is not ROWS:
            return super().label(values, axes, name, units)
        columns = None
        if len(axes) > 1:
            columns = self.columns if axes[1] is VARIABLES else axes[1]
        meta = pd.DataFrame(index=self.index, columns=columns, dtype=float)
        parts = values if len(axes) > 1 else values[:, None]
        table = dd.from_dask_array(parts, index=self.context.index)  # type: ignore[attr-defined]
        if columns is None:
            return table[0].rename(name)
        return table.map_partitions(_with_columns, columns, meta=meta)

    def row_report(
        self,
        values: MaybeLazy,
        columns: pd.Index,
        finish: Callable[[Any], pd.DataFrame],
    ) -> Any:
        """Return a lazy table, since it has a line for each row."""
        meta = finish(pd.DataFrame(index=self.index, columns=columns, dtype=float))
        return self.label(values, [ROWS, columns], "").map_partitions(finish, meta=meta)

    @property
    def row_index(self) -> pd.Index:
        """The whole index, which has to be computed."""
        index: pd.Index = self.context.index.compute()
        return index

    def in_memory(self) -> FrameLayout:
        """Return the layout with its index computed."""
        return FrameLayout(self.row_index, self.columns, self.left_out)

    def row_values(self, key: Any) -> "pd.Series[Any]":
        """Compute one column."""
        if isinstance(key, Hashable) and key in self.context.columns:
            column: pd.Series[Any] = self.context[key].compute()
            return column
        return FrameLayout(self.row_index, self.columns).row_values(key)


def read_partitions(frame: Any, weights: Any) -> Table:
    """Read a dask DataFrame lazily. `weights` can only name a column."""
    left_out: dict[Hashable, str] = {}
    for name, dtype in frame.dtypes.items():
        if reason := reason_by_dtype(dtype, name):
            left_out[name] = reason
    text = [name for name, reason in left_out.items() if reason == "text"]
    if weights is not None:
        named = isinstance(weights, str | int | tuple) and weights in frame.columns
        if not named or weights in left_out:
            raise ValueError(
                "For a dask DataFrame, weights must name a numeric column."
            )
        left_out[weights] = "row weights"
    columns = frame.columns[~frame.columns.isin(list(left_out))]
    if not len(columns):
        raise ValueError(no_variables(left_out))
    layout = DaskFrameLayout(_empty_index(frame), columns, left_out, frame)
    everything = np.ones(len(columns), dtype=bool)
    values = _array(frame, columns, everything, text, weights)
    if weights is None:
        return Table(layout, Chunked(values))
    return Table(layout, Chunked(values[:, :-1], values[:, -1]))


def match_partitions(fitted: FrameLayout, frame: Any, needed: Array) -> Table:
    """Read the fitted columns from a dask DataFrame, lazily."""
    require_labels(fitted.columns[needed], frame.columns, "The new data")
    layout = DaskFrameLayout(_empty_index(frame), fitted.columns, {}, frame)
    return Table(layout, Chunked(_array(frame, fitted.columns, needed, [], None)))


def _empty_index(frame: Any) -> pd.Index:
    index: pd.Index = dd.utils.make_meta(frame).index
    return index


def _array(
    frame: Any, columns: pd.Index, needed: Array, text: list[Hashable], weights: Any
) -> MaybeLazy:
    width = len(columns) + (weights is not None)
    meta = pd.DataFrame(np.empty((0, width)))
    reader = _Reader(columns, needed, text, weights)
    return frame.map_partitions(
        reader, meta=meta, enforce_metadata=False
    ).to_dask_array()


@dataclass
class _Reader:
    """Turns a partition into floats, with the checks that need its labels."""

    columns: pd.Index
    needed: Array
    text: list[Hashable]
    weights: Any

    def __call__(self, part: pd.DataFrame) -> pd.DataFrame:
        for name in self.text:
            column = read_column(part[name].array, name)
            if isinstance(column, np.ndarray) and not np.isnan(column).all():
                raise ValueError(
                    f"{name!r} holds numbers as objects. Use .astype(float)."
                )
        matrix = read_matching(part, self.columns, self.needed, "The data")
        values = matrix.read() if matrix.view is None else matrix.view
        with Table(FrameLayout(part.index, self.columns), matrix):
            if np.isinf(values).any():
                raise InfiniteValueError
        if self.weights is not None:
            values = np.column_stack([values, check_row_weights(part[self.weights])])
        return pd.DataFrame(values, copy=False)


def _with_columns(part: pd.DataFrame, columns: pd.Index) -> pd.DataFrame:
    return part.set_axis(columns, axis=1)
