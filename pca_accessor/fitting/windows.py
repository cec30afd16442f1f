"""A fit for each moving window, with signs that follow the window before."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pca_accessor.blocks.arrays import Array, as_slice, slices, take_rows
from pca_accessor.blocks.errors import InfiniteValueError, TooLittleDataError
from pca_accessor.blocks.matrix import BLOCK_SIZE, Block, InMemory, Matrix
from pca_accessor.blocks.parallel import for_each
from pca_accessor.fitting.batch import Batch
from pca_accessor.fitting.batch_fitter import BatchFitter
from pca_accessor.fitting.model import Model
from pca_accessor.fitting.options import Options
from pca_accessor.fitting.scaling import in_safe_units
from pca_accessor.fitting.segments import Segments
from pca_accessor.fitting.sliding import fit_sliding, sliding_batches
from pca_accessor.fitting.windowing import Windows, count_within, stretches
from pca_accessor.linalg.directions import agreeing_signs


@dataclass
class WindowData:
    """The rows in the windows' own order, and which of their values exist."""

    matrix: InMemory
    seen: Array
    windows: Windows
    options: Options

    @classmethod
    def of(cls, matrix: Matrix, windows: Windows, options: Options) -> "WindowData":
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
                raise InfiniteValueError
            seen[block.rows] = values == values
            if block.weights is not None:
                seen[block.rows][block.weights == 0] = False

        matrix.fold(0, look, lambda *_: None)
        return cls(matrix, seen, windows, options)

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
            if self.options.standardize and self.options.missing == "listwise" and seen.any():
                values = self.matrix.read(columns=slice(column, column + 1))[seen, 0]
                changes = np.cumsum(np.diff(values, prepend=values[0]) != 0)
                first = count_within(seen, 0 * starts, starts).clip(max=len(values) - 1)
                varies = changes[first + counts - 1] > changes[first]
                present[:, column] &= varies | (counts == stops - starts)
        return present

    def segments(self, members: Array, active: Array) -> tuple[Segments, Array]:
        """Return some windows as sets of usable rows, and the count of those rows."""
        windows = self.windows
        span = slice(windows.starts[members[0]], windows.stops[members[-1]])
        starts, stops = (edge[members] - span.start for edge in windows.bounds)
        seen = self.seen[span] if active.all() else self.seen[span][:, active]
        listwise = self.options.missing == "listwise"
        usable = np.asarray(seen.all(axis=1) if listwise else seen.any(axis=1))
        matrix = self.matrix
        if span.stop - span.start < matrix.shape[0]:
            matrix = matrix.take_rows(span)
        if not usable.all():
            own = 1.0 if matrix.weights is None else matrix.weights
            matrix = matrix.with_weights(usable * own)
        counts = count_within(usable, starts, stops)
        clock = None
        if windows.decay is not None:
            clock = windows.decay.clock(usable, span)
            starts = windows.decay.oldest(clock, stops)
        return Segments(matrix.blanked(~active), starts, stops, clock=clock), counts


def fit_windows(matrix: Matrix, windows: Windows, options: Options) -> Batch:
    """Fit every window. One with too few usable rows gets NaN."""
    if options.share is not None:
        raise ValueError(
            f"n_components={options.share} would change from window to window. Give a "
            f"count from 1 to {matrix.shape[1]}."
        )
    with np.errstate(all="ignore"):
        fit = partial(_fit_windows, windows=windows, options=options)
        batch, unit = in_safe_units(fit, matrix, options)
        return batch if unit is None else batch.changed(lambda m: m.in_units(unit))


def _fit_windows(matrix: Matrix, windows: Windows, options: Options) -> Batch:
    data = WindowData.of(matrix, windows, options)
    count = options.count_within(max(int(data.seen.any(axis=0).sum()), 1))
    options = replace(options, n_components=count)
    needed = max(windows.min_periods, count + 1)
    batch = Batch.blank(len(windows.starts), matrix.shape[1], count, options)
    tasks, n_obs = [], batch.models.n_obs.copy()
    parts = stretches(data.seen, data.present(), windows, needed, options.missing)
    for members, active in parts:
        sets, counts = data.segments(members, active)
        batch.models.n_obs[members] = n_obs[members] = counts
        (enough,) = (counts >= needed).nonzero()
        fitter = BatchFitter(sets, options, batch, members)
        if fitter.one_by_one:
            tasks += [partial(fitter.fit_singly, enough[[i]]) for i in range(len(enough))]
        else:
            fit = partial(fit_sliding, fitter, sets, needed)
            tasks += [partial(fit, runs) for runs in sliding_batches(sets, enough)]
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
    signs = np.ones((len(series), 1, models.count))
    for component in range(models.count):
        vectors = models.vectors[:, :, component : component + 1]
        # A component with a negative eigenvalue has no direction to follow.
        (fitted,) = (models.values[:, component] >= 0).nonzero()
        leads = is_reported[fitted]
        latest = np.maximum.accumulate(np.where(leads, np.arange(len(fitted)), -1))
        before = np.concatenate([[-1], latest])[:-1]
        first = (before < 0) | (series[fitted] != series[fitted[before]])
        against = np.zeros(len(fitted), dtype=bool)
        for span in slices(len(fitted), BLOCK_SIZE // vectors.shape[1]):
            pair = (take_rows(vectors, as_slice(at)) for at in (fitted[span], fitted[before[span]]))
            against[span] = agreeing_signs(*pair)[:, 0] < 0
        against &= ~first
        turns = np.cumsum(against & leads, dtype=np.int64)
        turns -= np.maximum.accumulate(turns * first)
        signs[fitted, 0, component] = 1 - 2 * ((turns + (against & ~leads)) & 1)
    models.vectors *= signs
    if models.slopes is not None:
        models.slopes *= signs
