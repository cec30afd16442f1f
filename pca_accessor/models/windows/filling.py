"""Filling each gap once, from the past, so that windows can slide over complete rows.

A gap gets its conditional mean under probabilistic PCA (Tipping and Bishop 1999) of the
correlations of the rows before it. A series that joins has its earlier rows filled by
regression on the others' scores. Rows are (n, p), and factors (p, k).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pca_accessor.arrays import Array, reciprocal, runs, slices
from pca_accessor.matrix.blocks import BLOCK_SIZE
from pca_accessor.models.windows.bounds import Windows
from pca_accessor.solvers.eigh import leading_eigh

#: The model that fills keeps this many components more than the result, up to a limit.
_SPARE, _MOST_FACTORS = 2, 20
#: It is fitted on at most so many rows, and serves a 25th as many, or at least ten.
_MOST_ROWS, _REFRESH = 1000, 10
#: The first window has no past, so it is filled from itself in this many rounds.
_FIRST_ROUNDS = 20
#: From this many rows and series on, each model starts from the loadings of the last.
_WARM = 120


@dataclass
class Factors:
    """Probabilistic PCA: standardized rows are factors times `loadings`, plus noise."""

    mean: Array
    scale: Array
    loadings: Array
    noise: float

    @classmethod
    def of(cls, rows: Array, count: int, start: Array | None = None) -> Self:
        """Fit up to `count` factors to complete rows, from a `start` (p, k) if they are many."""
        n, mean = len(rows), rows.mean(axis=0)
        unit = rows - mean
        scale = np.sqrt(np.einsum("ij,ij->j", unit, unit) / max(n - 1, 1))
        scale[scale <= 1e-14 * np.abs(mean)] = 0.0
        unit *= reciprocal(scale * np.sqrt(max(n - 1, 1)))
        p = int(np.count_nonzero(scale))
        if (count := min(count, p - 1, n // 4)) < 1:
            return cls(mean, scale, np.zeros((len(mean), 0)), 1.0)
        if start is None or start.shape[1] != count or min(n, p) < _WARM:
            start = np.eye(len(mean)) if n >= p else np.linalg.qr(unit.T)[0]
        else:  # The factors have moved little, and a fill needs no more digits than these.
            for _ in range(3):
                start = np.linalg.qr(unit.T @ (unit @ start))[0]
        scores = unit @ start
        (values,), (turn,) = leading_eigh((scores.T @ scores)[None], count)
        vectors = start @ turn
        noise = max((p - values.sum()) / (p - count), 1e-12)
        return cls(mean, scale, vectors * np.sqrt(np.maximum(values - noise, 0.0)), noise)

    def fill(self, rows: Array) -> tuple[Array, Array]:
        """Return the rows with gaps at their conditional means, and the variance left out."""
        gaps, loadings = np.isnan(rows), self.loadings
        unit = np.where(gaps, 0.0, (rows - self.mean) * reciprocal(self.scale))
        guess, spread = np.zeros((2, *rows.shape))
        for span in slices(len(rows), BLOCK_SIZE // max(loadings.size, 1)):
            known = loadings * ~gaps[span, :, None]
            gain = loadings @ np.linalg.inv(known.mT @ known + self.noise * np.eye(known.shape[2]))
            guess[span] = np.matvec(gain, unit[span] @ loadings)
            spread[span] = self.noise * (1 + np.vecdot(gain, loadings))
        return np.where(gaps, self.mean + self.scale * guess, rows), gaps * self.scale**2 * spread


class Filling:
    """Fills, in place, every gap that some window needs. No cell is filled twice."""

    def __init__(self, values: Array, counted: Array, windows: Windows, count: int) -> None:
        self.values = values
        #: The variance that each filled value lacks.
        self.left_out = np.zeros(values.shape)
        #: The cells that were filled only after later rows had been seen.
        self.hindsight = np.zeros(values.shape, dtype=bool)
        self._gaps = np.isnan(values)
        self._gaps[self._gaps.all(axis=1)] = False
        self._counted, self._windows = counted, windows
        self._count = min(count + _SPARE, _MOST_FACTORS)
        self._memory = _MOST_ROWS
        self._last: Array | None = None
        if windows.decay is not None and windows.decay.times is None:
            self._memory = int(np.clip(4 / windows.decay.alpha, 4 * self._count, _MOST_ROWS))

    def run(self, part: Array) -> None:
        """Go through the stretches of windows that have the same variables, by `part` (w, p)."""
        starts, stops, series = *self._windows.bounds, self._windows.series
        new_series = series[1:] != series[:-1]
        before = np.zeros(part.shape[1], dtype=bool)
        for run in runs(new_series | (part[1:] != part[:-1]).any(axis=1)):
            first, now = run.start, part[run.start]
            before = before & (first > 0 and not new_series[first - 1])
            if not before.any():
                self._last = None
            if now.any():
                self._join(starts[first], stops[first], now & before, now & ~before)
                # The rows that the next window adds still belong to this one's variables.
                continues = run.stop < len(series) and not new_series[run.stop - 1]
                self._advance(run, stops[run.stop] if continues else run.stop, now)
            before = now

    def _rows(self, start: int, stop: int) -> Array:
        return start + np.flatnonzero(self._counted[start:stop])

    def _factors(self, rows: Array, columns: Array) -> Factors:
        factors = Factors.of(rows, self._count, None if self._last is None else self._last[columns])
        self._last = np.zeros((self.values.shape[1], factors.loadings.shape[1]))
        self._last[columns] = factors.loadings
        return factors

    def _advance(self, run: slice, end: int, active: Array) -> None:
        """Fill the rows that follow a stretch's first window, each from the window before it."""
        starts, stops = (edge[run] for edge in self._windows.bounds)
        (columns,) = active.nonzero()
        pending = stops[0] + np.flatnonzero(self._gaps[stops[0] : end].any(axis=1, where=active))
        while len(pending):
            past = stops.searchsorted(pending[0], "right") - 1
            rows = self._rows(max(starts[past], stops[past] - self._memory), stops[past])
            if len(rows) < 2:  # Only blank rows are that recent.
                rows = self._rows(starts[past], stops[past])
            served = pending.searchsorted(pending[0] + max(_REFRESH, len(rows) // 25))
            cells, pending = np.ix_(pending[:served], columns), pending[served:]
            factors = self._factors(self.values[rows][:, columns], columns)
            self.values[cells], self.left_out[cells] = factors.fill(self.values[cells])

    def _join(self, start: int, stop: int, staying: Array, joining: Array) -> None:
        """Fill what a window lacks of the series that were not in the one before."""
        rows = self._rows(start, stop)
        lacking = np.isnan(self.values[np.ix_(rows, joining)])
        if not lacking.any():
            return
        self.hindsight[np.ix_(rows, joining)] |= lacking & (rows < stop - 1)[:, None]
        (columns,) = (staying | joining).nonzero()
        if staying.sum() <= self._count - _SPARE and staying.sum() < joining.sum():
            self._bootstrap(np.ix_(rows, columns))
            return
        # Series that join without gaps are as good as those that stay.
        others = self.values[rows][:, columns]
        complete = ~np.isnan(others).any(axis=0)
        others = others[:, complete]
        factors = self._factors(others[-_MOST_ROWS:], columns[complete])
        unit = (others - factors.mean) * reciprocal(factors.scale)
        scores = unit @ factors.loadings if factors.loadings.size else unit[:, :1]
        for column in np.flatnonzero(joining)[lacking.any(axis=0)]:
            self._regress(rows, column, scores)

    def _regress(self, rows: Array, column: int, scores: Array) -> None:
        values = self.values[rows, column]
        real = ~self._gaps[rows, column]
        design = np.column_stack([np.ones(len(rows)), scores[:, : real.sum() // 4]])
        level = values[real].mean()
        guess = level + design @ np.linalg.lstsq(design[real], values[real] - level)[0]
        variance = np.square(values - guess)[real].sum() / max(real.sum() - design.shape[1], 1)
        if decay := self._windows.decay:  # The level may have moved since rows of no weight.
            guess += np.average((values - guess)[real], weights=decay.weights(rows[real]))
        lacking = np.isnan(values)
        self.values[rows[lacking], column] = guess[lacking]
        self.left_out[rows[lacking], column] = variance

    def _bootstrap(self, cells: tuple[Array, ...]) -> None:
        given = self.values[cells]
        filled = pd.DataFrame(given).interpolate(limit_direction="both").to_numpy(copy=True)
        gappy, left_out = np.isnan(given).any(axis=1), self.left_out[cells]
        for _ in range(_FIRST_ROUNDS):
            filled[gappy], more = self._factors(filled, cells[1].ravel()).fill(given[gappy])
        left_out[gappy] += more
        self.values[cells], self.left_out[cells] = filled, left_out
