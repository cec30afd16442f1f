"""What every kind of labelled input has to offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import Any, Self

import numpy as np
import pandas as pd

from pca_accessor.arrays import Array, MaybeLazy
from pca_accessor.errors import CountError, DataError, UnusableValueError
from pca_accessor.labels.expressions import evaluated
from pca_accessor.labels.matching import MOST_NAMED, listing
from pca_accessor.labels.times import time_steps
from pca_accessor.matrix.blocks import Matrix
from pca_accessor.matrix.threads import threads_for
from pca_accessor.matrix.values import first_unusable


class Along(Enum):
    """An axis whose labels are the input's own."""

    ROWS = "rows"
    VARIABLES = "variables"


ROWS, VARIABLES = Along.ROWS, Along.VARIABLES
type Axis = Along | pd.Index
type Labelled = Any


class Layout(ABC):
    """The labels of an input's rows and variables, which go back on by position."""

    #: Why each column or data variable that is not in the matrix was left out.
    left_out: dict[Hashable, str]
    #: After `lagged`: the input's own layout, and how many lags each of its variables has.
    given: Layout | None
    lags: int
    #: The levels of each categorical column or data variable that takes part.
    levels: dict[Hashable, pd.Index]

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

    @property
    def as_given(self) -> Layout:
        """The layout of the input itself, before any step relabelled its variables."""
        return self.given or self

    @abstractmethod
    def lagged(self, lags: int) -> Layout:
        """Return the layout in which each variable has a level or dimension `lag`."""

    @abstractmethod
    def times(self) -> pd.Index:
        """Return the labels that tell whether rows are evenly spaced and in order."""

    def time_steps(self) -> Array | None:
        """Return the rank of each row's time, and any series of a panel, if rows have times."""
        return time_steps(self.times(), self.row_index)

    def category_numbers(self) -> Array | None:
        """Return the number of each variable's category, or -1, if categories were asked for."""
        return None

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

    def row_values(self, key: Any) -> pd.Series[Any]:
        """Return a value for each row, from a name, a `pd.col` expression or a labelled array."""
        if isinstance(key, pd.api.typing.Expression):
            return evaluated(key, self._row_values)
        return self._row_values(key)

    @abstractmethod
    def _row_values(self, key: Any) -> pd.Series[Any]:
        """Return a value for each row, from a name in the input or a labelled array."""

    def pivot_advice(self) -> str:
        """Suggest a wide table, if this seems to be a long one."""
        return ""

    def name_variables(self, positions: Array) -> str:
        """List some variables for a message."""
        return listing(self.variable_labels(positions[:MOST_NAMED]), len(positions))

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
        except CountError as error:
            raise ValueError(f"{error} {layout.pivot_advice()}".strip()) from None
        except UnusableValueError:
            if not (at := first_unusable(self.matrix)):
                raise
            variable = layout.name_variables(np.array(at[1:2]))
            place = f"Variable {variable}, in row {layout.name_row(at[0])},"
            raise ValueError(str(UnusableValueError(place, at[2]))) from None
