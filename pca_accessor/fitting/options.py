"""The options of a fit, checked."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pca_accessor.blocks.arrays import Array
from pca_accessor.blocks.errors import CountError

type Missing = Literal["listwise", "pairwise", "impute"]

_INTEGERS = (int, np.integer)
_NUMBERS = (*_INTEGERS, float, np.floating)


@dataclass(frozen=True)
class Options:
    """What to fit."""

    n_components: int | float | None = None
    standardize: bool = False
    missing: Missing = "listwise"
    ddof: float = 1
    variable_weights: Array | None = None
    #: The data variable of each column, where all are to have the same total variance.
    balance: Array | None = None
    #: Whether data with fewer than `n_components` components gives those that it has.
    at_most: bool = False

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, ("listwise", "pairwise", "impute"))
        if self.standardize not in (True, False):
            raise TypeError(f"standardize={self.standardize!r} must be True or False.")
        if not is_number(self.ddof) or not self.ddof >= 0:
            raise ValueError(f"ddof={self.ddof!r} must be a number, 0 or more.")
        if self.missing == "impute" and self.count is None:
            raise ValueError(
                "missing='impute' fills gaps from a fixed number of components, so "
                f"n_components={self.n_components!r} must be a count, such as 2."
            )

    @property
    def count(self) -> int | None:
        """The number of components, if a valid one was asked for."""
        wanted = self.n_components
        return int(wanted) if is_count(wanted) and wanted else None

    @property
    def share(self) -> float | None:
        """The share of variance to explain, if a valid one was asked for."""
        wanted = self.n_components
        return float(wanted) if wanted and is_number(wanted) and 0 < wanted < 1 else None

    @property
    def rescales(self) -> bool:
        """Whether the analysed variables differ in scale from the data's."""
        return self.standardize or not (self.variable_weights is self.balance is None)

    def count_within(self, most: int) -> int:
        """Return how many components to compute when the data has `most`."""
        count = self.count
        if self.n_components is None or self.share is not None:
            return most
        if count is None or (count > most and not self.at_most):
            raise CountError(
                f"n_components={self.n_components!r} must be a count from 1 to {most}, "
                "a fraction between 0 and 1, or None for all. There are no more "
                "components than variables, or than usable rows less one."
            )
        return min(count, most)


def is_number(value: object) -> bool:
    """Tell whether `value` is a real number and not a boolean."""
    return isinstance(value, _NUMBERS) and not isinstance(value, bool)


def is_count(value: object, least: int = 1) -> bool:
    """Tell whether `value` is a whole number of at least `least`."""
    return isinstance(value, _INTEGERS) and is_number(value) and int(value) >= least


def check_count(name: str, value: object, least: int, most: int | None = None) -> None:
    """Raise unless `value` is a whole number in the range."""
    if not is_count(value, least) or (most is not None and is_count(value, most + 1)):
        allowed = f"{least} or more" if most is None else f"from {least} to {most}"
        raise ValueError(f"{name}={value!r} must be a whole number, {allowed}.")


def check_fraction(name: str, value: float) -> None:
    """Raise unless `value` is strictly between 0 and 1."""
    if not is_number(value) or not 0 < value < 1:
        raise ValueError(f"{name}={value!r} must be between 0 and 1.")


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Raise unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name}={value!r} must be one of {listed}.")
