"""The estimator for windows: with the variance that filling left out, and for wide ones."""

from dataclasses import replace

import numpy as np

from pca_accessor.arrays import Array, keep_only, reciprocal
from pca_accessor.matrix.blocks import InMemory, Matrix
from pca_accessor.model import Fit
from pca_accessor.models.batch import Batch
from pca_accessor.models.batch_fitter import BatchFitter
from pca_accessor.options import Options
from pca_accessor.prepare.screening import Screening
from pca_accessor.prepare.steps import Step
from pca_accessor.scatter.passes import sum_rows
from pca_accessor.scatter.row_sets import Segments
from pca_accessor.scatter.sums import DiagonalSums
from pca_accessor.solvers.choose import overlap_budget, solve_with_diagonal
from pca_accessor.solvers.covariance import model_of, precision_of
from pca_accessor.solvers.overlapping import Overlapping, solve_overlapping
from pca_accessor.solvers.refine import trusted_above

#: Windows are solved together while they differ in at most this share of their weight.
_TURNOVER, _MOST_TOGETHER = 1 / 6, 64


class WindowFitter(BatchFitter):
    """Fits windows that have the same `active` variables."""

    sets: Segments

    def __init__(
        self,
        sets: Segments,
        options: Options,
        out: Batch,
        slots: Array,
        active: Array,
        left_out: InMemory | None,
    ) -> None:
        super().__init__(sets, options, out, slots)
        self.active = active
        #: The same windows, of the variance that each filled value lacks.
        self.left_out = left_out and replace(
            sets, matrix=left_out.with_weights(sets.matrix.weights)
        )

    def _estimate(self, member: int, matrix: Matrix, options: Options) -> tuple[list[Step], Fit]:
        if self.left_out:
            added = sum_rows(self.left_out.matrix_of(member), DiagonalSums).centre
            if (added > 0).any():
                return [], solve_with_diagonal(matrix, added, options)
        return super()._estimate(member, matrix, options)

    def neighbours(self, members: Array) -> list[Array]:
        """Split windows into runs that share most of their rows."""
        sets, found = self.sets, []
        while len(members):
            head = members[:_MOST_TOGETHER]
            starts, stops = sets.starts[head], sets.stops[head]
            moved = np.maximum(stops - stops[0], starts - starts[0]) / (stops[0] - starts[0])
            if sets.log_weights is not None:
                moved = np.maximum(
                    sets.log_weights[stops - 1] - sets.log_weights[stops[0] - 1],
                    moved * (starts == starts[0]),
                )
            count = int(np.logical_and.accumulate(moved <= _TURNOVER).sum())
            found.append(members[:count])
            members = members[count:]
        return found

    def fit_overlapping(self, members: Array) -> Array:
        """Fit a run of wide windows together. Return those that need a direct solve."""
        options, count = self.options, self.out.models.count
        if len(members) < 3:
            return members
        sums, rows, mask, added = self._sums_of_run(members)
        moments = options.scatter.moments(sums).plus_diagonal(added)
        screened = Screening.of(moments, options, lambda: self.sets.matrix)
        if not (ready := self.is_ready(moments, screened)[0]).any():
            return members
        moments, screened, sums, added = moments[ready], screened[ready], sums[ready], added[ready]
        multiplier = screened.multiplier
        shift = sums.first * reciprocal(np.sqrt(sums.weight))[:, None]
        windows = Overlapping(
            rows,
            mask[ready],
            shift,
            multiplier / np.sqrt(moments.divisor)[:, None],
            added * multiplier**2,
        )
        if not (found := solve_overlapping(windows, count, overlap_budget(rows.shape))):
            return members
        values, vectors, exact = found
        variances = moments.variance * multiplier**2
        exact &= values[:, -1] > trusted_above(
            values[:, 0], variances, precision_of(moments, options)
        )
        vectors = np.where(variances[..., None] > 0, vectors, 0.0)
        solved = members[ready][exact]
        self._store(solved, model_of(moments, screened.active, multiplier, values, vectors)[exact])
        return np.setdiff1d(members, solved)

    def _sums_of_run(self, members: Array) -> tuple[DiagonalSums, Array, Array, Array]:
        """Return the windows' sums, the weighted rows, each window's mask, and its diagonal."""
        sets, last = self.sets, members[-1:]
        places = np.arange(sets.starts[members].min(), sets.stops[last[0]])
        (rows,), given = sets.gather(last, places[None])
        weights = np.ones(len(places)) if given is None else given[0]
        mask = places < sets.stops[members, None]
        if sets.log_weights is None:  # Under decay, a start only marks where weights vanish.
            mask &= places >= sets.starts[members, None]
        keep_only(rows, (weights > 0)[:, None] & self.active)
        each = mask * weights
        origin = each[0] @ rows / each[0].sum()
        rows -= origin
        count = (each > 0).sum(axis=1)
        sums = DiagonalSums(
            np.broadcast_to(origin, (len(members), len(origin))),
            count,
            np.outer(count, ~self.active),
            count,
            each.sum(axis=1),
            np.square(each).sum(axis=1),
            each @ rows,
            each @ np.square(rows),
        )
        added = np.zeros(sums.first.shape)
        if self.left_out:
            added = (
                each
                @ self.left_out.matrix.read(slice(places[0], places[-1] + 1))
                / sums.weight[:, None]
            )
        rows *= np.sqrt(weights)[:, None]
        return sums, rows, mask, added
