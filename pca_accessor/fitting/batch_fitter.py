"""Fitting many sets of rows at once."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pca_accessor.blocks.arrays import (
    Array,
    as_slice,
    slices,
)
from pca_accessor.blocks.errors import TooLittleDataError
from pca_accessor.blocks.matrix import BLOCK_SIZE, InMemory
from pca_accessor.blocks.parallel import for_each, with_progress, worth_threads
from pca_accessor.fitting.batch import Batch
from pca_accessor.fitting.impute import fit_imputed
from pca_accessor.fitting.model import Model
from pca_accessor.fitting.options import Options
from pca_accessor.fitting.scaling import check_range, scaling
from pca_accessor.fitting.segments import RowSets
from pca_accessor.fitting.single import costs_rows, fit_table
from pca_accessor.fitting.summing import kind_of_sums
from pca_accessor.fitting.tall import solve_batch
from pca_accessor.linalg.moments import MAX_DRIFT, Moments
from pca_accessor.linalg.sums import Sums

type Remeasure = Callable[[Array, Array, Array], Array]


class BatchFitter:
    """Fits sets of rows, and writes each model into its slot of a batch."""

    def __init__(self, sets: RowSets, options: Options, out: Batch, slots: Array) -> None:
        self.sets, self.options, self.out, self.slots = sets, options, out, slots

    @property
    def one_by_one(self) -> bool:
        """Whether the single-table routes beat stacking covariance matrices."""
        p, options = self.sets.matrix.shape[1], self.options
        if options.missing == "impute" or p <= 64:
            return options.missing == "impute"
        typical = np.median(self.sets.sizes)
        if not isinstance(self.sets.matrix, InMemory):
            return len(self.sets.sizes) * p * p > 2**25
        if options.missing == "pairwise":
            return p > 1000
        return bool(p > 2 * typical or (p > 500 and 10 * p > typical))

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
            sums = self.sets.sums(kind_of_sums(self.options), members)
            moments = sums.moments(self.options.ddof)
            self.fit_moments(members, moments)
            assert moments.covariance is not None
            dof = moments.n_effective[:, None, None] - 1
            scatter = dof * moments.covariance
            pooled += scatter.sum(axis=0, where=np.isfinite(scatter))
        return pooled

    def fit_moments(
        self, members: Array, moments: Moments, again_in: Remeasure | None = None
    ) -> None:
        """Fit members from their moments. `again_in` can stand in for `remeasure`."""
        options, models = self.options, self.out.models
        assert moments.covariance is not None
        check_range(moments, lambda: self.sets.matrix)
        active, multiplier = scaling(moments.variance, moments.present, options)
        models.n_obs[self.slots[members]] = moments.n_obs
        usable = (moments.n_obs > (options.count or 1)) & (moments.divisor > 0)
        again = usable & (moments.drift > MAX_DRIFT).any(axis=1)
        if options.missing == "pairwise":
            usable &= ~np.isnan(moments.covariance).any(axis=(1, 2))
        elif options.standardize:
            again |= costs_rows(moments, active).any(axis=1) & (moments.n_obs > 1)
        usable &= (multiplier * moments.variance).any(axis=1)
        if (now := usable & ~again).any():
            chosen = members
            if not now.all():
                chosen, moments = members[now], moments[now]
                active, multiplier = active[now], multiplier[now]
            origin = moments.centre

            def rescan(poor: Array, basis: Array) -> Array:
                return (again_in or self.remeasure)(chosen[poor], origin[poor], basis)

            count = min(models.count, active.shape[1])
            found = solve_batch(moments, active, multiplier, count, options, rescan)
            self._store(chosen, found.keep(models.count))
        self.fit_singly(members[again])

    def remeasure(self, members: Array, origin: Array, basis: Array) -> Array:
        """Return the members' covariances in their bases, from their rows."""
        return self.sets.sums(Sums, members, origin, basis).covariance(self.options.ddof)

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
            if self.out.shrinkage is not None:
                fit, imputer, self.out.imputed[slot] = fit_imputed(matrix, options)
                self.out.shrinkage[slot] = imputer.shrinkage
            else:
                fit = fit_table(matrix, replace(options, at_most=True))
        except TooLittleDataError as error:
            self.out.models.n_obs[slot] = error.n_obs
            return
        self.out.models.n_obs[slot] = fit.model.n_obs
        if fit.model.n_obs > (options.count or 1):
            self._store(np.array([member]), fit.model.keep(count)[None])

    def _store(self, members: Array, found: Model) -> None:
        lacking = np.arange(found.count) >= found.n_obs[:, None] - 1
        if lacking.any():
            found.values[lacking] = np.nan
            found.vectors = np.where(lacking[:, None], np.nan, found.vectors)
        self.out.models[as_slice(self.slots[members])] = found
