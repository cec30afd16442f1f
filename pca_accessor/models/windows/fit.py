"""A fitted series of windows: which model belongs to, and which one scores, each row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pca_accessor.arguments import check_count
from pca_accessor.arrays import Array, slices, take_rows
from pca_accessor.matrix.blocks import BLOCK_SIZE, Block, InMemory, Matrix
from pca_accessor.matrix.memory import require_memory
from pca_accessor.matrix.source import Source
from pca_accessor.models.batch import Batch
from pca_accessor.models.pca import TableFit
from pca_accessor.models.scores import Projector, explained
from pca_accessor.models.windows.bounds import Windows
from pca_accessor.models.windows.each import WindowData, WindowFits, fit_windows
from pca_accessor.models.windows.signs import steady_signs
from pca_accessor.options import Options
from pca_accessor.prepare.gaps import imputer_of
from pca_accessor.solvers.directions import largest_angle


@dataclass
class RollingFit:
    """The models of the windows, and the scores of every `step`-th row."""

    batch: Batch
    windows: Windows
    options: Options
    step: int
    lag: int
    #: For each reported row, its own model and the one that scores it, or -1.
    own: Array
    scoring: Array
    scores: Array
    source: Source
    #: The share of the values in use that were filled.
    filled: float = 0.0

    @classmethod
    def of(cls, matrix: Matrix, every: Windows, options: Options, step: int, lag: int) -> Self:
        """Fit the windows that are reported or that score a reported row."""
        check_count("lag", lag, 0)
        n = len(every.starts)
        reported = np.arange(0, n, step)
        earlier = np.maximum(reported - lag, 0)
        scored = (reported >= lag) & (every.series[earlier] == every.series[reported])
        needed = np.zeros(n, dtype=bool)
        needed[reported] = needed[earlier[scored]] = True
        members = needed.cumsum() - 1
        windows = every.select(needed)
        fits = fit_windows(matrix, every, needed, options)
        batch = fits.batch
        steady_signs(batch.models, windows.series, members[reported])
        own, scoring = np.full((2, -(-matrix.shape[0] // step)), -1)
        rows = slice(None) if every.order is None else every.order
        own[rows], scoring[rows] = (members[reported], np.where(scored, members[earlier], -1))
        scores = batch.scores(_stepped(matrix, step), scoring)
        if options.fills_gaps and isinstance(matrix, InMemory):
            _score_gappy_rows(scores, matrix, fits, every.order, step, scoring)
        source = Source.holding(matrix)
        return cls(
            batch, windows, options, step, lag, own, scoring, scores, source, float(fits.filled)
        )

    def by_row(self, per_window: Array, otherwise: float = np.nan) -> Array:
        """Copy values of the windows to the rows that they end on."""
        values = take_rows(per_window, self.own)
        values[self.own < 0] = otherwise
        return values

    def rows_of(self, series: int) -> Array:
        """Mark the rows of one group of a panel."""
        return np.asarray(self.by_row(self.windows.series, -1) == series)

    def reconstruct(self) -> Array:
        """Return what its scoring model makes of each reported row's scores."""
        models = self.batch.models
        require_memory(
            len(self.own) * models.mean.shape[1], "The reconstruction", "Pass step= to rolling."
        )
        out = np.empty((len(self.own), models.mean.shape[1]))
        for span in slices(len(out), BLOCK_SIZE // (4 * models.vectors[0].size)):
            own = models[self.scoring[span]]
            out[span] = own.mean + explained(own, self.scores[span, None])[:, 0]
        return out

    def residuals(self) -> Array:
        """Return what its scoring model leaves of each reported row."""
        matrix = _stepped(self.source(), self.step)
        return np.asarray(matrix.map_rows(Block.read, matrix.shape[1]) - self.reconstruct())

    def drift(self) -> Array:
        """Return each reported window's largest angle to the one before, in degrees.

        Two windows are compared on the variables that they share.
        """
        vectors, series = self.batch.models.vectors, self.windows.series
        active = self.batch.models.active
        members = np.sort(self.own[self.own >= 0])
        angles = np.full(len(vectors), np.nan)
        for span in slices(len(members) - 1, BLOCK_SIZE // vectors[0].size):
            before, after = members[span], members[1:][span]
            pair = np.stack([vectors[before], vectors[after]])
            shared = active[before] & active[after]
            changed = (active[before] != active[after]).any(axis=1) & ~np.isnan(pair).any(
                axis=(0, 2, 3)
            )
            pair[:, changed] = np.linalg.qr(pair[:, changed] * shared[changed, :, None])[0]
            found = largest_angle(pair[0], pair[1])
            angles[after] = np.where(series[before] == series[after], found, np.nan)
        return self.by_row(angles)

    def flipped(self, signs: Array) -> Self:
        """Return the fit with each window's components multiplied by their signs."""
        batch = self.batch.flipped(signs)
        return replace(self, batch=batch, scores=self.scores * signs[self.scoring])

    def window(self, member: int) -> tuple[TableFit, Array]:
        """Return one window as a table of its own, and its rows in the input."""
        matrix, model = self.source(), self.batch.models[member]
        data = WindowData.of(matrix, self.windows, self.options)
        sets, _ = data.segments(np.array([member]), model.active)
        own = replace(sets, starts=0 * sets.starts).matrix_of(0)
        rows = np.arange(self.windows.starts[member], self.windows.stops[member])
        rows = rows if self.windows.order is None else self.windows.order[rows]
        source = replace(self.source, rows=rows, weights=own.weights)
        seen = data.seen[self.windows.starts[member] : self.windows.stops[member]]
        batch, options = self.batch, self.options
        if options.fills_gaps and member not in batch.steps:
            if seen[seen.any(axis=1)][:, model.active].all():
                options = options.for_prepared()
            else:
                kept = int(np.count_nonzero(~np.isnan(model.values)))
                batch = replace(
                    batch, steps={member: [imputer_of(model.keep(kept), kept, filled=True)]}
                )
        return TableFit.member(batch, member, options, source), rows


def _score_gappy_rows(
    scores: Array,
    matrix: InMemory,
    fits: WindowFits,
    order: Array | None,
    step: int,
    scoring: Array,
) -> None:
    """Score, in place, the rows with gaps: from their filled values, if they have enough."""
    models = fits.batch.models
    (at,) = (np.isnan(scores[:, 0]) & (scoring >= 0) & fits.batch.fitted[scoring]).nonzero()
    places = np.arange(matrix.shape[0])
    if order is not None:
        places[order] = np.arange(len(order))
    for span in slices(len(at), BLOCK_SIZE // (4 * models.vectors[0].size)):
        rows, own = at[span] * step, models[scoring[at[span]]]
        given = matrix.read(rows)
        filled = given if fits.timely is None else fits.timely[places[rows]]
        found = Projector.of(own).scores(filled[:, None])[:, 0]
        known = (~np.isnan(given) & own.active).sum(axis=1)
        enough = (known >= models.count) | (2 * known >= own.active.sum(axis=1))
        # A series that had ended by this row, but not by its model's, was never filled in time.
        for i in np.flatnonzero(np.isnan(found[:, 0]) & enough):
            model = own[i]
            has, kept = ~np.isnan(filled[i]) & model.active, ~np.isnan(model.values)
            analysed = (filled[i] - model.mean) * model.multiplier
            found[i, kept] = np.linalg.lstsq(model.vectors[has][:, kept], analysed[has])[0]
        scores[at[span]] = np.where(enough[:, None], found, np.nan)


def _stepped(matrix: Matrix, step: int) -> Matrix:
    return matrix if step == 1 else matrix.take_rows(slice(None, None, step))
