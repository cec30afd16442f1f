"""Keeping what is measured on the rows, and deciding whether they are serial."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pca_accessor.arrays import Array
from pca_accessor.matrix.source import Source
from pca_accessor.matrix.threads import threads_for
from pca_accessor.models.rows import AnalysedRows
from pca_accessor.options import Options
from pca_accessor.stats.serial import NO_ROWS, NORMAL, Assumption, check_method
from pca_accessor.stats.spread import Sampler


@dataclass
class Measuring(ABC):
    """Keeps findings by name, and orders rows in time."""

    measured: dict[str, Array]
    time_steps: Callable[[], Array | None]
    #: The size of the data, which says whether threads repay.
    shape: tuple[int, int]

    @cached_property
    def timing(self) -> Array | None:
        """Each row's step in time and, in a panel, its series. None unless rows have times."""
        if (saved := self.measured.get("timing")) is None:
            return self.time_steps()
        return saved if len(saved) else None

    @property
    def steps(self) -> Array | None:
        """Each row's step in time, if rows are labelled by it."""
        return None if self.timing is None else self.timing[0]

    @property
    @abstractmethod
    def options(self) -> Options:
        """The options of the fit."""

    @abstractmethod
    def looks_serial(self) -> bool:
        """Test the rows for dependence: in the order of time, or else as they were given."""

    def assumption(self, serial: bool | None) -> Assumption:
        """Decide whether the rows are serial, unless the caller has."""
        if serial and self.options.frequencies:
            raise ValueError("Rows with frequencies= have no order, so they cannot be serial.")
        if serial is not None or self.options.frequencies:
            return Assumption(bool(serial))
        timed, found = self.finding("serial", lambda: [self.steps is not None, self.looks_serial()])
        return Assumption(bool(timed and found), suspect=bool(found and not timed))

    def assumed(self, method: str, serial: bool | None) -> Assumption | None:
        """Return what the sandwich is to assume, or None for normal theory."""
        check_method(method, serial)
        return None if method == "normal" or self.options.textbook else self.assumption(serial)

    def said(self, assumed: Assumption | None, errors: ArrayLike = 0.0) -> str:
        """Say what was assumed, and why any of the `errors` is NaN."""
        return assumed.said(errors) if assumed else NORMAL + NO_ROWS * self.options.textbook

    def finding(self, name: str, measure: Callable[[], object], count: int = 0) -> Array:
        """Return a finding, or its first `count` columns, and measure it if it is not known."""
        if name not in self.measured or self.measured[name].shape[-1] < count:
            with np.errstate(all="ignore"), threads_for(self.shape, busy=True):
                self.measured[name] = np.asarray(measure())
        return self.measured[name][..., : count or None]


def sampler_of(rows: AnalysedRows, serial: bool, timing: Array | None) -> Sampler:
    """Return a sampler of the rows. Serial ones without a `timing` are in their given order."""
    if serial and timing is None:
        timing = np.arange(len(rows.weights))[None]
    return Sampler(
        rows.matrix, rows.weights, rows.counts, *(timing if serial and timing is not None else ())
    )


def require_rows(source: Source) -> None:
    """Raise if the rows were not saved, and name the method that needs none."""
    if source.matrix is None:
        raise ValueError(
            "This needs the fitted data, which a saved result does not hold. Fit again, or pass "
            "method='normal'."
        )
