"""Which rows, weights and variables each moving window has."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pca_accessor.arrays import Array, as_slice, runs, take_rows
from pca_accessor.options import Options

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


def stretches(
    seen: Array, present: Array, windows: Windows, needed: int, options: Options
) -> Iterator[tuple[Array, Array]]:
    """Yield consecutive windows that use the same variables, with those variables.

    A variable sits out of windows in which it is not `present`. When it starts, or comes
    back, it waits until a window has `needed` usable rows with it.
    """
    (filled,) = (windows.stops > windows.starts).nonzero()
    if not len(filled):
        return
    kept = as_slice(filled)
    starts, stops, series = (each[kept] for each in (*windows.bounds, windows.series))
    present, new_series = take_rows(present, kept), series[1:] != series[:-1]
    if windows.decay is None and seen.all():
        new_series[:] = False
    active = np.zeros(seen.shape[1], dtype=bool)
    for run in runs(new_series | (present[1:] != present[:-1]).any(axis=1)):
        here, at = present[run.start], run.start
        active = active & here & (at > 0 and not new_series[at - 1])
        if not here.any():
            continue
        if not active.any():
            rows = seen[starts[at] : stops[at]] & here
            active = rows[rows.any(axis=1).argmax()]
        while at < run.stop:
            span = slice(at, run.stop)
            wait, entrants = _next_entrants(
                seen, starts[span], stops[span], active, here & ~active, needed, options
            )
            if wait:
                yield filled[at : at + wait], active
            at, active = at + wait, active | entrants


def _next_entrants(
    seen: Array,
    starts: Array,
    stops: Array,
    active: Array,
    waiting: Array,
    needed: int,
    options: Options,
) -> tuple[int, Array]:
    """Return how many windows pass before a waiting variable may enter, and which."""
    entrants = np.zeros_like(waiting)
    if not waiting.any():
        return len(starts), entrants
    rows = seen[starts[0] : stops[-1]]
    skipped = rows[:, waiting].any(axis=1).argmax()
    rows = rows[skipped:]
    starts, stops = (np.maximum(e - starts[0] - skipped, 0) for e in (starts, stops))
    own = rows[:, waiting]
    if options.drops_rows:
        own = own & rows[:, active].all(axis=1, keepdims=True)
    enough = count_within(own, starts, stops) >= needed
    if not options.scatter.complete_rows:
        for i in np.flatnonzero(enough.any(axis=0)):
            pairs = count_within(rows[:, active] & own[:, [i]], starts, stops)
            enough[:, i] &= pairs.min(axis=1) >= needed
    if not enough.any():
        return len(starts), entrants
    wait = int(enough.any(axis=1).argmax())
    ready = np.flatnonzero(waiting)[enough[wait]]
    # Several enter at once only if they have enough rows with each other too.
    together = rows[starts[wait] : stops[wait]][:, [*np.flatnonzero(active), *ready]]
    entrants[ready if together.all(axis=1).sum() >= needed else ready[:1]] = True
    return wait, entrants


def count_within(mask: Array, starts: Array, stops: Array) -> Array:
    """Count the true rows of `mask` in each window."""
    running = np.zeros((len(mask) + 1, *mask.shape[1:]), dtype=np.int32)
    np.cumsum(mask, axis=0, out=running[1:])
    return np.asarray(running.take(stops, axis=0) - running.take(starts, axis=0))
