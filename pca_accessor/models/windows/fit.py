"""A fitted series of windows: which model belongs to, and which one scores, each row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pca_accessor.arguments import check_count
from pca_accessor.arrays import Array, slices, take_rows
from pca_accessor.matrix.blocks import BLOCK_SIZE, Matrix
from pca_accessor.matrix.source import Source
from pca_accessor.models.batch import Batch
from pca_accessor.models.pca import TableFit
from pca_accessor.models.windows.bounds import Windows
from pca_accessor.models.windows.each import WindowData, fit_windows, steady_signs
from pca_accessor.options import Options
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
        batch = fit_windows(matrix, windows, options)
        steady_signs(batch.models, windows.series, members[reported])
        own, scoring = np.full((2, -(-matrix.shape[0] // step)), -1)
        rows = slice(None) if every.order is None else every.order
        own[rows], scoring[rows] = (members[reported], np.where(scored, members[earlier], -1))
        scores = batch.scores(_stepped(matrix, step), scoring)
        source = Source.holding(matrix)
        return cls(batch, windows, options, step, lag, own, scoring, scores, source)

    def by_row(self, per_window: Array, otherwise: float = np.nan) -> Array:
        """Copy values of the windows to the rows that they end on."""
        values = take_rows(per_window, self.own)
        values[self.own < 0] = otherwise
        return values

    def rows_of(self, series: int) -> Array:
        """Mark the rows of one group of a panel."""
        return np.asarray(self.by_row(self.windows.series, -1) == series)

    def residuals(self) -> Array:
        """Return what its scoring model leaves of each reported row."""
        matrix = _stepped(self.source(), self.step)
        return np.asarray(self.batch.residuals(matrix, self.scoring))

    def drift(self) -> Array:
        """Return each reported window's largest angle to the one before, in degrees."""
        vectors, series = self.batch.models.vectors, self.windows.series
        members = np.sort(self.own[self.own >= 0])
        angles = np.full(len(vectors), np.nan)
        for span in slices(len(members) - 1, BLOCK_SIZE // vectors[0].size):
            before, after = members[span], members[1:][span]
            found = largest_angle(vectors[before], vectors[after])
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
        return TableFit.member(self.batch, member, self.options, source), rows


def _stepped(matrix: Matrix, step: int) -> Matrix:
    return matrix if step == 1 else matrix.take_rows(slice(None, None, step))
