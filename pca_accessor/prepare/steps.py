"""Preparation steps: what is done to the rows before a fit, and to new rows after it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from pca_accessor.arrays import Array, MaybeLazy
from pca_accessor.matrix.blocks import Matrix
from pca_accessor.model import Fit
from pca_accessor.options import Options

#: Fits a matrix that needs no further steps.
type Solve = Callable[[Matrix, Options], Fit]


class Step(ABC):
    """Is fitted once, applies to new rows, can be undone, and maps labels."""

    @classmethod
    @abstractmethod
    def fit(cls, matrix: Matrix, options: Options, solve: Solve) -> Step:
        """Learn the step from the rows to be fitted."""

    @abstractmethod
    def apply(self, matrix: Matrix) -> Matrix:
        """Return the rows as they read after the step."""

    def undo(self, values: MaybeLazy) -> MaybeLazy:
        """Take reconstructed rows back to the form that they had before the step."""
        return values

    def undo_product(self, scores: MaybeLazy, factors: Array) -> tuple[MaybeLazy, Array]:
        """Undo a linear last step on the parts of ``scores @ factors.T``, which are far smaller."""
        return scores, factors

    def needed(self, active: Array) -> Array:
        """Mark the variables before the step that the `active` ones after it come from."""
        return active

    def relabel(self, layout: Any) -> Any:
        """Return the `Layout` of the variables after the step."""
        return layout


def prepared(steps: Sequence[Step], matrix: Matrix) -> Matrix:
    """Apply each step in turn."""
    for step in steps:
        matrix = step.apply(matrix)
    return matrix


def undone(steps: Sequence[Step], values: MaybeLazy) -> MaybeLazy:
    """Undo each step, the last first."""
    for step in reversed(steps):
        values = step.undo(values)
    return values


def relabelled(steps: Sequence[Step], layout: Any) -> Any:
    """Return the `Layout` of the variables that come out of the steps."""
    for step in steps:
        layout = step.relabel(layout)
    return layout
