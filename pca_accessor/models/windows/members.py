"""Which variables take part in each of w windows: a mask (w, p), from each window's own rows."""

from collections.abc import Iterator

import numpy as np

from pca_accessor.arrays import Array, as_slice, runs, take_rows
from pca_accessor.models.windows.bounds import Windows, count_within
from pca_accessor.options import Options

#: A series needs this many values, or half as many as the fullest if that is fewer.
_ENOUGH = 20


def taking_part(seen: Array, windows: Windows, max_gap: int) -> Array:
    """Mark the series that have enough values in each window, and have not ended.

    `seen` (n, p) marks the values. A row without any is no observation, and is never missed.
    """
    starts, stops = windows.bounds
    is_open = np.asarray(seen.any(axis=1))
    rows = count_within(is_open, starts, stops)
    needed = 0.75 * rows if windows.must_be_full else windows.min_periods
    possible = (rows > 0) & (stops - starts >= windows.min_periods)
    part = np.empty((len(starts), seen.shape[1]), dtype=bool, order="F")
    part[:] = (possible & (rows >= needed))[:, None]
    (gappy,) = (seen != is_open[:, None]).any(axis=0).nonzero()
    if not len(gappy):
        return part
    own = seen[:, gappy]
    counts = count_within(own, starts, stops)
    fullest = counts.max(axis=1) if len(gappy) == seen.shape[1] else rows
    enough = counts >= np.maximum(needed, np.minimum(_ENOUGH, fullest / 2))[:, None]
    ends = np.append(0, is_open.cumsum())[stops]
    latest = count_within(own[is_open], ends - np.minimum(rows, max_gap + 1), ends)
    part[:, gappy] &= enough & (latest > 0)
    return part


def stretches(
    seen: Array, present: Array, windows: Windows, needed: int, options: Options
) -> Iterator[tuple[Array, Array]]:
    """Yield consecutive windows that use the same variables, with those variables.

    Those are the `present` ones. But where windows must be full and gaps are not filled, one
    that starts or comes back would blank them, so it waits until it has `needed` usable rows.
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
        if options.fills_gaps or not windows.must_be_full:
            active = here
        elif not active.any():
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
