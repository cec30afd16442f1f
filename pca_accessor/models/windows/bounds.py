"""Which rows, weights and variables each moving window has."""

from dataclasses import dataclass, replace

import numpy as np

from pca_accessor.arrays import Array

#: Rows whose log weight is this far below the newest cannot change a float64 sum of
#: values whose sizes lie within a factor of `_USUAL_RANGE`.
_FORGOTTEN, _USUAL_RANGE = 100.0, 1e8


@dataclass
class Decay:
    """The exponential weights of pandas' `ewm`."""

    alpha: float
    adjust: bool
    ignore_na: bool
    #: Each row's time, in units over which weights fall by 1 - alpha.
    times: Array | None

    def log_weights(self, usable: Array, span: slice) -> Array:
        """Return the log weight of the latest usable row, for each row of `span`."""
        (rows,) = usable.nonzero()
        if self.times is None:
            steps = np.ones(len(usable))
        else:
            steps = np.diff(self.times[span], prepend=self.times[span.start])
        elapsed = (steps * usable if self.ignore_na else steps).cumsum()[rows]
        fallen = np.diff(elapsed) * np.log1p(-self.alpha)
        growth = -fallen
        if not self.adjust:
            # A new row has the weight alpha, next to a past whose weights sum to 1.
            new = -np.expm1(fallen) if self.times is not None else self.alpha + 0 * fallen
            share = np.log(new) - np.logaddexp(fallen, np.log(new))
            growth += np.log(new) - np.concatenate([[0.0], share[:-1]])
        log_weights = np.concatenate([[0.0], growth.cumsum()])
        return np.asarray(log_weights[np.maximum(usable.cumsum() - 1, 0)])

    def weights(self, rows: Array) -> Array:
        """Return the weights that some rows have beside the last of them, whatever lies between."""
        times = rows if self.times is None else self.times[rows]
        return np.asarray((1 - self.alpha) ** (times[-1] - times))

    @staticmethod
    def oldest(log_weights: Array, stops: Array, log_range: float) -> Array:
        """Return the first row that still matters to each window.

        `log_range` is the log of the largest ratio of two terms in one sum of squares.
        """
        horizon = _FORGOTTEN + max(log_range - 2 * np.log(_USUAL_RANGE), 0.0)
        peak = np.maximum.accumulate(log_weights)
        return np.asarray(peak.searchsorted(peak[stops - 1] - horizon))


@dataclass
class Windows:
    """The rows ``order[starts[i]:stops[i]]``. Neither bound ever moves back."""

    starts: Array
    stops: Array
    #: The group of a panel that each window is in.
    series: Array
    min_periods: int
    order: Array | None = None
    decay: Decay | None = None
    #: Whether `min_periods` is only a count window's own length, which the user left unset.
    must_be_full: bool = False

    @property
    def bounds(self) -> tuple[Array, Array]:
        """The starts and the stops."""
        return self.starts, self.stops

    def select(self, mask: Array) -> Windows:
        """Return some of the windows."""
        if mask.all():
            return self
        starts, stops, series = self.starts[mask], self.stops[mask], self.series[mask]
        return replace(self, starts=starts, stops=stops, series=series)


def count_within(mask: Array, starts: Array, stops: Array) -> Array:
    """Count the true rows of `mask` in each window."""
    running = np.zeros((len(mask) + 1, *mask.shape[1:]), dtype=np.int32)
    np.cumsum(mask, axis=0, out=running[1:])
    return np.asarray(running.take(stops, axis=0) - running.take(starts, axis=0))
