"""What every kind of labelled input has to offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import Any, Self

import numpy as np
import pandas as pd

from pca_accessor.blocks.arrays import Array, MaybeLazy
from pca_accessor.blocks.checks import first_infinite
from pca_accessor.blocks.errors import DataError, InfiniteValueError
from pca_accessor.blocks.matrix import Matrix
from pca_accessor.blocks.parallel import threads_for


class Along(Enum):
    """An axis whose labels are the input's own."""

    ROWS = "rows"
    VARIABLES = "variables"


ROWS, VARIABLES = Along.ROWS, Along.VARIABLES
type Axis = Along | pd.Index
type Labelled = Any

_MOST_NAMED = 8


class Layout(ABC):
    """The labels of an input's rows and variables, which go back on by position."""

    #: Why each column or data variable that is not in the matrix was left out.
    left_out: dict[Hashable, str]

    @abstractmethod
    def label(
        self, values: MaybeLazy, axes: Sequence[Axis], name: str, units: bool = False
    ) -> Labelled:
        """Wrap `values` without copying. With `units`, they are in the data's own."""

    @abstractmethod
    def label_data(self, values: MaybeLazy, differences: bool = False) -> Labelled:
        """Wrap rows-by-variables values like the input. `differences` lie outside its range."""

    def hand_out(self, kept: Labelled) -> Labelled:
        """Copy a table that a result keeps, so that the user's edits never reach it."""
        return kept.copy()

    def row_report(
        self, values: MaybeLazy, columns: pd.Index, finish: Callable[[Any], pd.DataFrame]
    ) -> pd.DataFrame:
        """Return a table with a line for each row, after `finish`."""
        return finish(pd.DataFrame(np.asarray(values), self.row_index, columns))

    def in_memory(self) -> Layout:
        """Return the layout with its row labels computed, if they were lazy."""
        return self

    @property
    @abstractmethod
    def row_index(self) -> pd.Index:
        """A flat label for each row."""

    @property
    @abstractmethod
    def variable_index(self) -> pd.Index:
        """A flat label for each variable."""

    @abstractmethod
    def variable_labels(self, positions: Array) -> list[Hashable]:
        """Return the labels of some variables."""

    @abstractmethod
    def whole_variables(self, mask: Array) -> list[Hashable]:
        """Return the columns or data variables that lie wholly within `mask`."""

    @abstractmethod
    def locate(self, label: Any) -> int:
        """Return the position of one variable."""

    @abstractmethod
    def take_rows(self, positions: Array) -> Self:
        """Return the layout of some rows."""

    @abstractmethod
    def match(self, new: Any, needed: Array) -> Table:
        """Read new rows of the same variables. Only the `needed` ones must be there."""

    @abstractmethod
    def match_scores(self, scores: Any, components: pd.Index) -> Table:
        """Read scores, with the layout of the data that they stand for."""

    @abstractmethod
    def match_rows(self, other: Any) -> tuple[Table, Array]:
        """Read other variables; return each of their rows' position here, or -1."""

    @abstractmethod
    def row_values(self, key: Any) -> pd.Series[Any]:
        """Return a value for each row, from a name in the input or a labelled array."""

    def name_variables(self, positions: Array) -> str:
        """List some variables for a message."""
        return listing(self.variable_labels(positions[:_MOST_NAMED]), len(positions))

    def name_row(self, position: int) -> str:
        """Name a row for a message."""
        return listing(self.row_index[position : position + 1])


@dataclass
class Table:
    """A labelled input, taken apart."""

    layout: Layout
    matrix: Matrix

    @contextmanager
    def computing(self, busy: bool = False) -> Iterator[Matrix]:
        """Set up threads for work on the matrix, and put labels into the errors it raises."""
        layout = self.layout
        try:
            with threads_for(self.matrix.shape, busy):
                yield self.matrix
        except DataError as error:
            raise ValueError(error.named(layout.name_variables(error.variables))) from None
        except InfiniteValueError:
            if not (at := first_infinite(self.matrix)):
                raise
            variable = layout.name_variables(np.array(at[1:]))
            place = f"Variable {variable}, in row {layout.name_row(at[0])},"
            raise ValueError(str(InfiniteValueError(place))) from None


def listing(labels: Iterable[Any], total: int | None = None) -> str:
    """Quote the first few labels for a message."""
    labels = list(labels)
    shown = [repr(x) if type(x) in (str, tuple) else str(x) for x in labels[:_MOST_NAMED]]
    more = (len(labels) if total is None else total) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def find_labels(wanted: pd.Index, given: pd.Index, what: str) -> Array:
    """Return the position in `given` of each wanted label, or -1."""
    if (
        given.nlevels > 1
        and len({*given.names} & {*wanted.names} - {None}) == wanted.nlevels == given.nlevels
    ):
        given = given.reorder_levels(wanted.names)  # type: ignore[attr-defined]
    if given.equals(wanted):
        return np.arange(len(wanted))
    if not given.is_unique:
        raise ValueError(
            f"{what} cannot be matched by label, because "
            f"{listing(given[given.duplicated()].unique())} occurs more than once. Use "
            "unique labels, or the same labels in the same order."
        )
    if given.nlevels != wanted.nlevels:
        given, wanted = given.to_flat_index(), wanted.to_flat_index()
    if isinstance(given, pd.IntervalIndex) or given.dtype.kind == "M" != wanted.dtype.kind:
        # pandas would match these loosely: by containment, or by parsing text.
        given, wanted = given.astype(object), wanted.astype(object)
    found = given.get_indexer(wanted)
    if (found < 0).any() and given.dtype.kind == wanted.dtype.kind == "f":
        # One file may hold as float32 what another holds as float64.
        single = given.astype(np.float32)
        if np.dtype(np.float32) in (given.dtype, wanted.dtype) and single.is_unique:
            return single.get_indexer(wanted.astype(np.float32))
    return found


def require_labels(wanted: pd.Index, given: pd.Index, what: str) -> Array:
    """Return the position in `given` of each wanted label, or raise."""
    found = find_labels(wanted, given, what)
    if (found < 0).any():
        lacking = wanted[found < 0]
        raise ValueError(
            f"{what} has no entry for {listing(lacking[:_MOST_NAMED], len(lacking))}. "
            "Entries are matched by label, so add these or correct the labels."
        )
    return found


def locate_label(index: pd.Index, label: Any, what: str) -> int:
    """Return the position of a label that occurs once."""
    try:
        found = np.arange(len(index))[index.get_loc(label)].reshape(-1)
    except KeyError, TypeError, pd.errors.InvalidIndexError:
        found = np.arange(0)
    if len(found) != 1:
        problem = "matches several" if len(found) else "is not one"
        known = listing(index[:_MOST_NAMED], len(index))
        if len(index) > _MOST_NAMED:
            known = f"{listing(index[:2])}, ..., {listing(index[-2:])}"
        raise UnknownLabelError(f"{label!r} {problem} of the {what}: {known}.")
    return int(found[0])


class UnknownLabelError(ValueError, KeyError):
    """A label that picks out nothing, or more than one thing."""

    def __str__(self) -> str:
        return str(self.args[0])
