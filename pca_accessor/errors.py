"""Errors raised on arrays. The layers that know the labels fill in the names."""

import inspect
import warnings

import numpy as np
from numpy.typing import ArrayLike

#: What netCDF gives for a float that was never written.
UNWRITTEN = 9.969209968386869e36


class DataError(ValueError):
    """A fault in some variables, whose names replace ``{variables}`` in the message."""

    def __init__(self, message: str, variables: ArrayLike = ()) -> None:
        super().__init__(message, variables)
        self.message = message
        self.variables = np.asarray(variables, dtype=int)

    def __str__(self) -> str:
        return self.named(f"the variables at positions {self.variables.tolist()}")

    def named(self, names: str) -> str:
        """Return the message with the variables' names in it."""
        return self.message.replace("{variables}", names)


class TooLittleDataError(DataError):
    """Nothing can be fitted. In a batch, only that group or window is lost."""

    #: The number of rows that could have been used.
    n_obs = 0


class GroupError(ValueError):
    """A fault in some groups, whose names replace ``{groups}`` in the message."""

    def __init__(self, message: str, groups: ArrayLike) -> None:
        super().__init__(message)
        self.groups = np.asarray(groups)


class UnusableValueError(ValueError):
    """An infinity or a fill value was met. Finding its place is left to whoever reports it."""

    def __init__(self, place: str = "The data", value: float | None = None) -> None:
        super().__init__(place, value)

    def __str__(self) -> str:
        place, value = self.args
        infinite, unwritten = (
            "an infinite value",
            f"netCDF's fill value {UNWRITTEN:g}, which marks unwritten data",
        )
        what = (
            f"{infinite} or {unwritten}"
            if value is None
            else infinite
            if np.isinf(value)
            else unwritten
        )
        bound = "!= np.inf" if what == infinite else "< 1e36"
        return (
            f"{place} holds {what}. Correct it, or make it a gap with "
            f"data.where(abs(data) {bound})."
        )


class CountError(ValueError):
    """More components were asked for than the data has."""


class NotFittedSoError(ValueError, AttributeError):
    """A member was asked of a result that was fitted without the option that it needs."""


class TooLargeError(MemoryError, ValueError):
    """The work was refused because it cannot fit in memory."""


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the library the call is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("pca_accessor.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
