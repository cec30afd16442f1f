"""A fit for each moving window: who takes part, filling their gaps, and solving."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby

import numpy as np

from pca_accessor.arrays import Array, as_slice
from pca_accessor.errors import TooLittleDataError, UnusableValueError
from pca_accessor.matrix.blocks import Block, InMemory, Matrix
from pca_accessor.matrix.memory import require_memory
from pca_accessor.matrix.threads import for_each
from pca_accessor.matrix.values import zero_gaps
from pca_accessor.models.batch import Batch
from pca_accessor.models.windows.bounds import Windows, count_within
from pca_accessor.models.windows.filling import Filling
from pca_accessor.models.windows.fitter import WindowFitter
from pca_accessor.models.windows.members import stretches, taking_part
from pca_accessor.models.windows.running_sums import fit_sliding, sliding_batches
from pca_accessor.options import Options
from pca_accessor.prepare.scaling import check_range, in_safe_units
from pca_accessor.scatter.passes import sum_rows
from pca_accessor.scatter.row_sets import Segments
from pca_accessor.scatter.sums import DiagonalSums
from pca_accessor.solvers.choose import overlaps


@dataclass
class WindowData:
    """The rows in the windows' own order, and which of their values exist."""

    matrix: InMemory
    seen: Array
    windows: Windows
    options: Options

    @classmethod
    def of(cls, matrix: Matrix, windows: Windows, options: Options) -> WindowData:
        """Put the rows in order and look for gaps."""
        if not isinstance(matrix, InMemory):
            raise ValueError(
                "Windows cannot run in dask chunks. Load the data with .compute() first."
            )
        if windows.order is not None:
            matrix = matrix.take_rows(windows.order)
        # By columns, as numpy is slow to reduce along short rows.
        seen = np.empty(matrix.shape, dtype=bool, order="F")

        def look(block: Block) -> None:
            values = block.peek()
            if np.isinf(values).any():
                raise UnusableValueError
            seen[block.rows] = values == values
            if block.weights is not None:
                seen[block.rows][block.weights == 0] = False

        matrix.fold(0, look, lambda *_: None)
        return cls(matrix, seen, windows, options)

    @cached_property
    def _log_range(self) -> float:
        """The log of the largest ratio of two weighted squares of one variable, zeros aside."""
        extremes = self.matrix.fold(0, _log_extremes, lambda a, b: np.fmax(a, b))
        return float(extremes.sum(axis=0).max(initial=0.0))

    def present(self) -> Array:
        """Mark, for each window, the variables that take part.

        A constant that will sit out counts as absent, so that its gaps cost no rows and get no
        variance from filling.
        """
        starts, stops = self.windows.bounds
        present = taking_part(self.seen, self.windows, self.options.max_gap)
        if not (self.options.standardize and self.options.scatter.complete_rows):
            return present
        for column in np.flatnonzero(~self.seen.all(axis=0) & self.seen.any(axis=0)):
            seen = self.seen[:, column]
            counts = count_within(seen, starts, stops)
            values = self.matrix.read(columns=slice(column, column + 1))[seen, 0]
            changes = np.cumsum(np.diff(values, prepend=values[0]) != 0)
            first = count_within(seen, 0 * starts, starts).clip(max=len(values) - 1)
            varies = changes[first + counts - 1] > changes[first]
            present[:, column] &= varies | (counts == stops - starts)
        return present

    def segments(self, members: Array, active: Array) -> tuple[Segments, Array]:
        """Return some windows as sets of usable rows, and the count of those rows."""
        windows, at = self.windows, as_slice(members)
        span = slice(windows.starts[members[0]], windows.stops[members[-1]])
        starts, stops = (edge[at] - span.start for edge in windows.bounds)
        seen = self.seen[span]
        if not (active.all() or self.options.fills_gaps):
            seen = seen[:, active]
        listwise = self.options.drops_rows
        usable = np.asarray(seen.all(axis=1) if listwise else seen.any(axis=1))
        matrix = self.matrix
        if span.stop - span.start < matrix.shape[0]:
            matrix = matrix.take_rows(span)
        if not usable.all():
            own = 1.0 if matrix.weights is None else matrix.weights
            matrix = matrix.with_weights(usable * own)
        counts = count_within(usable, starts, stops)
        log_weights = None
        if windows.decay is not None:
            log_weights = windows.decay.log_weights(usable, span)
            starts = windows.decay.oldest(log_weights, stops, self._log_range)
        return Segments(matrix.blanked(~active), starts, stops, log_weights=log_weights), counts

    def filled(self, present: Array, count: int) -> Filling | None:
        """Fill the gaps of the `present` variables, if there are any to fill."""
        counted, used = np.asarray(self.seen.any(axis=1)), present.any(axis=0)
        if not self.options.fills_gaps or (self.seen[:, used] == counted[:, None]).all():
            return None
        n, p = self.matrix.shape
        require_memory(3.5 * n * p, "Filling the gaps", "Pass missing='listwise' or 'pairwise'.")
        check_range(
            self.options.scatter.moments(sum_rows(self.matrix.changed(zero_gaps), DiagonalSums)),
            lambda: self.matrix,
        )
        filling = Filling(np.ascontiguousarray(self.matrix.read()), counted, self.windows, count)
        filling.run(present)
        return filling


def _log_extremes(block: Block) -> Array:
    """Return, for each column, the largest log of a weighted square and less the smallest."""
    logs = 2 * np.log(np.abs(block.peek()))
    if block.weights is not None:
        logs += np.log(block.weights)[:, None]
    known = np.isfinite(logs)
    return np.stack([each.max(axis=0, where=known, initial=-np.inf) for each in (logs, -logs)])


@dataclass
class WindowFits:
    """The windows' models and, if gaps were filled, each row as it was known in its time."""

    batch: Batch
    timely: Array | None = None
    #: The share of the values in use that were filled.
    filled: float = 0.0

    def in_units(self, unit: Array) -> WindowFits:
        """Return the fits for data that is `unit` times as large."""
        timely = None if self.timely is None else self.timely * unit
        return WindowFits(self.batch.in_units(unit), timely, self.filled)


def fit_windows(matrix: Matrix, every: Windows, wanted: Array, options: Options) -> WindowFits:
    """Fit the `wanted` ones of all windows. One with too few usable rows gets NaN."""
    if options.share is not None:
        raise ValueError(
            f"n_components={options.share} would change from window to window. Give a "
            f"count from 1 to {matrix.shape[1]}."
        )
    return in_safe_units(partial(_fill_and_fit, every, wanted, options), matrix, options)


def _fill_and_fit(every: Windows, wanted: Array, options: Options, matrix: Matrix) -> WindowFits:
    data = WindowData.of(matrix, every, options)
    count = options.count_within(max(int(data.seen.any(axis=0).sum()), 1))
    present = data.present()
    filling = data.filled(present, count)
    data = replace(data, windows=every.select(wanted), options=options)
    present = present if wanted.all() else present[wanted]
    if filling is None:
        return WindowFits(_fit_windows(data, present, count, None))
    data.matrix = InMemory([filling.values], data.matrix.weights)
    batch = _fit_windows(data, present, count, InMemory([filling.left_out]))
    in_use = ~np.isnan(filling.values[data.seen.any(axis=1)])
    filling.values[filling.hindsight] = np.nan
    return WindowFits(batch, filling.values, 1 - data.seen.sum() / in_use.sum())


def _fit_windows(data: WindowData, present: Array, count: int, left_out: InMemory | None) -> Batch:
    windows, options = data.windows, data.options
    # Filled windows are judged series by series, so a blank row does not count against them.
    fewest = 0 if options.fills_gaps else windows.min_periods
    needed = max(fewest, (options.count or 1) + 1)
    batch = Batch.blank(len(windows.starts), data.matrix.shape[1], count, options)
    # A window in which no variable takes part still reports its rows.
    usable = data.seen[:, data.seen.any(axis=0)].all(axis=1) if options.drops_rows else True
    n_obs = count_within(data.seen.any(axis=1) & usable, *windows.bounds).astype(np.int64)
    together, apart = [], []
    for members, active in stretches(data.seen, present, windows, needed, options):
        sets, n_obs[as_slice(members)] = data.segments(members, active)
        # "All components" are those of the window's own variables, not of any that come later.
        wanted = options.count or int(active.sum())
        needed = max(fewest, wanted + 1)
        (enough,) = (n_obs[as_slice(members)] >= needed).nonzero()
        span = slice(windows.starts[members[0]], windows.stops[members[-1]])
        own = left_out and left_out.take_rows(span)
        fitter = WindowFitter(
            sets, options.for_prepared(n_components=wanted), batch, members, active, own
        )
        if overlaps(sets, options, count):
            together += [(fitter, run) for run in fitter.neighbours(enough)]
        else:
            apart.append((fitter, enough))
    rest = for_each(lambda task: task[0].fit_overlapping(task[1]), together, "Windows")
    for fitter, tasks in groupby(zip(together, rest, strict=True), lambda pair: pair[0][0]):
        apart.append((fitter, np.concatenate([members for _, members in tasks])))
    direct = []
    for fitter, members in apart:
        if fitter.one_by_one:
            direct += [partial(fitter.fit_singly, members[[i]]) for i in range(len(members))]
        else:
            fit = partial(fit_sliding, fitter, max(fewest, (fitter.options.count or 1) + 1))
            direct += [partial(fit, each) for each in sliding_batches(fitter.sets, members)]
    for_each(lambda task: task(), direct, "Windows")
    if not batch.fitted.any():
        lack = f"The most in any is {n_obs.max(initial=0)}"
        if not options.scatter.complete_rows:
            lack = "Every pair of series must share that many"
        if not present.any():
            lack = (
                f"No series has enough values in any window, with min_periods={windows.min_periods}"
            )
        raise TooLittleDataError(
            f"No window can be fitted: each needs {max(needed, windows.min_periods)} usable rows "
            f"that vary, and more than ddof={options.ddof}. {lack}. Lower min_periods or "
            "n_components, widen the window, or drop the variables with the most gaps."
        )
    # Under decay, the oldest rows weigh nothing in float64 and were skipped, but they count.
    batch.models.n_obs = (
        n_obs if windows.decay else np.where(batch.fitted, batch.models.n_obs, n_obs)
    )
    return batch
