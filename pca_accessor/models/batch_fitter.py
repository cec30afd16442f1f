"""The estimator for many sets of rows: groups, windows or bootstrap resamples.

Sets of few variables are summed and decomposed side by side, by the rules of `estimate`.
The others, and any that need more than that, go through `estimate` itself.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pca_accessor.arrays import Array, as_slice, slices
from pca_accessor.errors import TooLittleDataError
from pca_accessor.matrix.blocks import BLOCK_SIZE, InMemory, Matrix
from pca_accessor.matrix.threads import for_each, with_progress, worth_threads
from pca_accessor.model import Fit, Model
from pca_accessor.models.batch import Batch
from pca_accessor.models.estimator import estimate, steps_for
from pca_accessor.options import Options
from pca_accessor.prepare.screening import Screening, doubtful
from pca_accessor.prepare.steps import Step
from pca_accessor.scatter.moments import MAX_CANCELLATION, Moments
from pca_accessor.scatter.row_sets import RowSets
from pca_accessor.scatter.sums import Sums
from pca_accessor.solvers.choose import stacks_covariances
from pca_accessor.solvers.covariance import solve_batch

type Remeasure = Callable[[Array, Array, Array], Array]


class BatchFitter:
    """Fits sets of rows, and writes each model into its slot of a batch."""

    def __init__(self, sets: RowSets, options: Options, out: Batch, slots: Array) -> None:
        self.sets, self.options, self.out, self.slots = sets, options, out, slots

    @property
    def one_by_one(self) -> bool:
        """Whether the single-table routes beat stacking covariance matrices."""
        return bool(steps_for(self.options)) or not stacks_covariances(self.sets, self.options)

    def fit_all(self, title: str | None = None) -> Array | None:
        """Fit every set. Return the pooled scatter matrix, if it is a by-product."""
        (members,) = (self.sets.sizes > 0).nonzero()
        if self.one_by_one:
            self.fit_singly(members, title)
            return None
        batches = self.sets.batches(members)
        # A decomposition costs about as much as summing 200 rows.
        rows = self.sets.sizes.sum() + 200 * len(members)
        step = len(batches) // (64 if worth_threads(rows, self.sets.matrix.shape[1]) else 1)
        shares = [batches[span] for span in slices(len(batches), step)]
        return np.asarray(sum(for_each(self._fit_batches, shares, title)))

    def _fit_batches(self, batches: list[Array]) -> Array:
        pooled = np.zeros((self.sets.matrix.shape[1],) * 2)
        for members in batches:
            sums = self.sets.sums(self.options.scatter.sums, members)
            moments = self.options.scatter.moments(sums)
            self.fit_moments(members, moments)
            assert moments.covariance is not None
            dof = moments.n_effective[:, None, None] - 1
            scatter = dof * moments.covariance
            pooled += scatter.sum(axis=0, where=np.isfinite(scatter))
        return pooled

    def fit_moments(
        self, members: Array, moments: Moments, remeasure_by: Remeasure | None = None
    ) -> None:
        """Fit members from their moments. `remeasure_by` can stand in for `remeasure`."""
        options, models = self.options, self.out.models
        screened = Screening.of(moments, options, lambda: self.sets.matrix)
        active, multiplier = screened.active, screened.multiplier
        models.n_obs[self.slots[members]] = moments.n_obs
        now, again = self.is_ready(moments, screened)
        if now.any():
            chosen = members
            if not now.all():
                chosen, moments = members[now], moments[now]
                active, multiplier = active[now], multiplier[now]
            origin = moments.centre

            def rescan(poor: Array, basis: Array) -> Array:
                return (remeasure_by or self.remeasure)(chosen[poor], origin[poor], basis)

            count = min(models.count, active.shape[1])
            found = solve_batch(moments, active, multiplier, count, options, rescan)
            self._store(chosen, found.keep(models.count))
        self.fit_singly(members[again])

    def is_ready(self, moments: Moments, screened: Screening) -> tuple[Array, Array]:
        """Mark the members that can be solved from their moments, and those that need more.

        Sums that have cancelled, and variables that may have to sit out, take further passes.
        """
        options = self.options
        again = (moments.cancellation > MAX_CANCELLATION) | doubtful(
            moments, screened.active, options
        )
        again = again.any(axis=1) & screened.has_rows
        return screened.usable & (screened.max_rank >= (options.count or 1)) & ~again, again

    def remeasure(self, members: Array, origin: Array, basis: Array) -> Array:
        """Return the members' covariances in their bases, from their rows."""
        return self.options.scatter.in_basis(self.sets.sums(Sums, members, origin, basis))

    def fit_singly(self, members: Array, title: str | None = None) -> None:
        """Fit members one at a time, by the best route for each."""
        if not len(members):
            return
        sizes = self.sets.sizes[members] * self.sets.matrix.shape[1]
        if isinstance(self.sets.matrix, InMemory) and np.median(sizes) > 20_000:
            for_each(self._fit_one, members.tolist(), title)
            return
        # Small fits are mostly Python, which threads would only slow down.
        for member in with_progress(members, len(members), title) if title else members:
            self._fit_one(member)

    def _fit_one(self, member: int) -> None:
        matrix, slot = self.sets.matrix_of(member), self.slots[member]
        options, count = self.options, self.out.models.count
        # Scattered rows are gathered once, not in every pass, if the copy is modest.
        if isinstance(matrix, InMemory):
            matrix = matrix.gathered(8 * BLOCK_SIZE)
        try:
            steps, fit = self._estimate(member, matrix, replace(options, at_most=True))
        except TooLittleDataError as error:
            self.out.models.n_obs[slot] = error.n_obs
            return
        self.out.models.n_obs[slot] = fit.model.n_obs
        if options.scatter.max_rank(fit.model.n_obs) >= (options.count or 1):
            if steps:
                self.out.steps[int(slot)] = steps
            self._store(np.array([member]), fit.model.keep(count)[None])

    def _estimate(self, member: int, matrix: Matrix, options: Options) -> tuple[list[Step], Fit]:
        return estimate(matrix, options)

    def _store(self, members: Array, found: Model) -> None:
        lacking = np.arange(found.count) >= self.options.scatter.max_rank(found.n_obs)[:, None]
        if lacking.any():
            found.values[lacking] = np.nan
            found.vectors = np.where(lacking[:, None], np.nan, found.vectors)
        self.out.models[as_slice(self.slots[members])] = found
