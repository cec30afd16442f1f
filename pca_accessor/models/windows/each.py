"""A fit for each moving window, with signs that follow the window before."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pca_accessor.arrays import Array, as_slice, runs, slices, take_rows
from pca_accessor.errors import TooLittleDataError, UnusableValueError
from pca_accessor.matrix.blocks import BLOCK_SIZE, Block, InMemory, Matrix
from pca_accessor.matrix.threads import for_each
from pca_accessor.model import Model
from pca_accessor.models.batch import Batch
from pca_accessor.models.batch_fitter import BatchFitter
from pca_accessor.models.windows.bounds import Windows, count_within, stretches
from pca_accessor.models.windows.running_sums import fit_sliding, sliding_batches
from pca_accessor.options import Options
from pca_accessor.prepare.scaling import in_safe_units
from pca_accessor.scatter.row_sets import Segments
from pca_accessor.solvers.directions import agreeing_signs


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
        """Mark, for each window, the variables that have values in it.

        A constant that will sit out counts as absent, so that its gaps cost no rows.
        """
        starts, stops = self.windows.bounds
        present = np.ones((len(starts), self.seen.shape[1]), dtype=bool, order="F")
        for column in np.flatnonzero(~self.seen.all(axis=0)):
            seen = self.seen[:, column]
            counts = count_within(seen, starts, stops)
            present[:, column] = counts > 0
            if self.options.standardize and self.options.drops_rows and seen.any():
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
        seen = self.seen[span] if active.all() else self.seen[span][:, active]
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


def _log_extremes(block: Block) -> Array:
    """Return, for each column, the largest log of a weighted square and less the smallest."""
    logs = 2 * np.log(np.abs(block.peek()))
    if block.weights is not None:
        logs += np.log(block.weights)[:, None]
    known = np.isfinite(logs)
    return np.stack([each.max(axis=0, where=known, initial=-np.inf) for each in (logs, -logs)])


def fit_windows(matrix: Matrix, windows: Windows, options: Options) -> Batch:
    """Fit every window. One with too few usable rows gets NaN."""
    if options.share is not None:
        raise ValueError(
            f"n_components={options.share} would change from window to window. Give a "
            f"count from 1 to {matrix.shape[1]}."
        )
    return in_safe_units(partial(_fit_windows, windows=windows, options=options), matrix, options)


def _fit_windows(matrix: Matrix, windows: Windows, options: Options) -> Batch:
    data = WindowData.of(matrix, windows, options)
    count = options.count_within(max(int(data.seen.any(axis=0).sum()), 1))
    options = replace(options, n_components=count)
    needed = max(windows.min_periods, count + 1)
    batch = Batch.blank(len(windows.starts), matrix.shape[1], count, options)
    tasks, n_obs = [], batch.models.n_obs.copy()
    parts = stretches(data.seen, data.present(), windows, needed, options)
    for members, active in parts:
        sets, counts = data.segments(members, active)
        at = as_slice(members)
        batch.models.n_obs[at] = n_obs[at] = counts
        (enough,) = (counts >= needed).nonzero()
        fitter = BatchFitter(sets, options, batch, members)
        if fitter.one_by_one:
            tasks += [partial(fitter.fit_singly, enough[[i]]) for i in range(len(enough))]
        else:
            fit = partial(fit_sliding, fitter, sets, needed)
            tasks += [partial(fit, each) for each in sliding_batches(sets, enough)]
    for_each(lambda task: task(), tasks, "Windows")
    if not batch.fitted.any():
        raise TooLittleDataError(
            f"No window can be fitted: each needs {needed} rows that vary and are complete (or "
            f"shared by every pair), and more than ddof={options.ddof}. The most in any is "
            f"{n_obs.max(initial=0)}. Lower min_periods or n_components, widen the window, or "
            "drop the variables with the most gaps."
        )
    if windows.decay is not None:
        # The oldest rows weigh nothing in float64 and were skipped, but they count.
        batch.models.n_obs = n_obs
    return batch


def steady_signs(models: Model, series: Array, reported: Array) -> None:
    """Flip, in place, each component that points against the last reported one."""
    is_reported = np.zeros(len(series), dtype=bool)
    is_reported[reported] = True
    # A component with a negative eigenvalue has no direction to follow.
    directed = models.values >= 0
    signs = np.ones_like(models.values)
    for alike in runs((directed[:, 1:] != directed[:, :-1]).any(axis=0)):
        (fitted,) = directed[:, alike.start].nonzero()
        if len(fitted):
            at = as_slice(fitted)
            flips = _flips(models.vectors[:, :, alike], fitted, series[at], is_reported[at])
            signs[at, alike] -= 2 * flips
    models.vectors *= signs[:, None]
    if models.slopes is not None:
        models.slopes *= signs[:, None]


def _flips(vectors: Array, fitted: Array, series: Array, leads: Array) -> Array:
    """Mark the vectors to flip among the `fitted` windows, of which the `leads` are followed."""
    before = np.arange(-1, len(fitted) - 1)
    if not leads.all():
        before = np.maximum.accumulate(np.where(leads[before], before, -1))
    (first,) = ((before < 0) | (series != series[before])).nonzero()
    against = np.empty((len(fitted), vectors.shape[2]), dtype=bool, order="F")
    for span in slices(len(fitted), BLOCK_SIZE // (4 * vectors[0].size)):
        pair = (take_rows(vectors, as_slice(at)) for at in (fitted[span], fitted[before[span]]))
        against[span] = agreeing_signs(*pair) < 0
    against[first] = False
    turned = np.logical_xor.accumulate(against & leads[:, None])
    turned ^= turned[first].T.repeat(np.diff(first, append=len(fitted)), axis=1).T
    return np.asarray(turned ^ (against & ~leads[:, None]))
