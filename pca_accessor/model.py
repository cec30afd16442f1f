"""The fitted numbers, for one table or for a batch of groups or windows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from pca_accessor.arrays import Array, Record, any_along, batch_order, reciprocal
from pca_accessor.scatter.moments import Moments


@dataclass
class Model(Record):
    """Components of the analysed data, ``(x - mean) * multiplier``.

    For p variables and k components, `values` is (k), `vectors` and `slopes` are (p, k), the
    totals and counts are scalars, and the others (p). A batch has one more axis in front.
    In a batch, a component that a member lacks has NaN values and vectors.
    """

    mean: Array
    deviation: Array
    multiplier: Array
    #: Which variables take part. The others have zero multipliers and vectors.
    active: Array
    values: Array
    vectors: Array
    total: Array
    n_obs: Array
    n_effective: Array
    #: Each variable's regression on the scores, kept only if some weights are zero.
    slopes: Array | None = None

    @classmethod
    def blank(cls, members: int, p: int, count: int, with_slopes: bool) -> Self:
        """Return a batch in which nothing is fitted yet."""
        full = partial(np.full, order=batch_order(p))
        return cls(
            mean=full((members, p), np.nan),
            deviation=full((members, p), 0.0),
            multiplier=full((members, p), 0.0),
            active=full((members, p), False),
            values=full((members, count), np.nan),
            vectors=full((members, p, count), np.nan),
            total=full(members, np.nan),
            n_obs=np.zeros(members, dtype=np.int64),
            n_effective=np.zeros(members),
            slopes=full((members, p, count), np.nan) if with_slopes else None,
        )

    @property
    def count(self) -> int:
        """The number of components."""
        return int(self.values.shape[-1])

    @property
    def ever_active(self) -> Array:
        """Which variables take part in any member."""
        return any_along(self.active.reshape(-1, self.active.shape[-1]), 0)

    @property
    def variances(self) -> Array:
        """The variances of the analysed variables."""
        return np.asarray(np.square(self.multiplier * self.deviation))

    @property
    def ratio(self) -> Array:
        """Each component's share of the total variance."""
        return np.asarray(self.values / self.total[..., None])

    @property
    def pooled_ratio(self) -> Array:
        """Each component's share of the variance, pooled over a batch."""
        sizes = self.n_obs[:, None] * ~np.isnan(self.values)
        explained = np.nansum(sizes * self.values, axis=0)
        return np.asarray(explained * reciprocal(np.nansum(sizes * self.total[:, None], axis=0)))

    @property
    def score_deviations(self) -> Array:
        """The square roots of the eigenvalues, zero for negative ones."""
        return np.asarray(np.sqrt(np.maximum(self.values, 0.0)))

    @property
    def centre(self) -> Array:
        """The mean, with zeros in place of NaN."""
        return np.where(self.active, self.mean, 0.0)

    @property
    def projection(self) -> Array:
        """The matrix that takes centred data to scores."""
        return np.asarray(self.vectors * self.multiplier[..., None])

    @property
    def regression(self) -> Array:
        """The coefficients that take scores back to centred data."""
        inverse = self.vectors * reciprocal(self.multiplier)[..., None]
        if self.slopes is None:
            return np.asarray(inverse)
        weightless = self.active & (self.multiplier == 0)
        return np.where(weightless[..., None], self.slopes, inverse)

    @property
    def patterns(self) -> Array:
        """The regression on the standardized scores."""
        return np.asarray(self.regression * self.score_deviations[..., None, :])

    @property
    def correlations(self) -> Array:
        """The correlations of the variables with the scores. NaN for a constant."""
        return np.asarray(self.patterns * reciprocal(self.deviation, np.nan)[..., None])

    @property
    def communalities(self) -> Array:
        """The share of each variable's variance that the components explain."""
        return np.where(self.active, np.square(self.correlations).sum(axis=-1), np.nan)

    @property
    def covariance(self) -> Array:
        """The components' covariance matrix in the data's units, with the whole variances."""
        patterns = np.nan_to_num(self.patterns)
        matrix: Array = patterns @ patterns.mT
        own = np.arange(matrix.shape[-1])
        matrix[..., own, own] = np.maximum(matrix[..., own, own], self.deviation**2)
        known = ~np.isnan(self.mean + self.values[..., :1])
        np.copyto(matrix, np.nan, where=~(known[..., None] & known[..., None, :]))
        return matrix

    def scale(self, standardized: bool) -> Array:
        """Return what each variable is divided by, with NaN for what sits out."""
        return np.where(self.active, self.deviation if standardized else 1.0, np.nan)

    def shown(self, per_variable: Array) -> Array:
        """Copy a variables-by-components array, with NaN for what sits out."""
        return np.where(self.active[..., None], per_variable, np.nan)

    def keep(self, count: int) -> Self:
        """Return the model with exactly `count` components."""
        if count == self.count:
            return self

        def resized(field: Array) -> Array:
            extra = [(0, 0)] * (field.ndim - 1) + [(0, max(count - self.count, 0))]
            return np.pad(field[..., :count], extra, constant_values=np.nan)

        slopes = None if self.slopes is None else resized(self.slopes)
        values, vectors = resized(self.values), resized(self.vectors)
        return replace(self, values=values, vectors=vectors, slopes=slopes)

    def flipped(self, signs: Array) -> Self:
        """Return the model with each component multiplied by its sign."""
        signs = signs[..., None, :]
        slopes = None if self.slopes is None else self.slopes * signs
        return replace(self, vectors=self.vectors * signs, slopes=slopes)

    def in_units(self, unit: Array) -> Self:
        """Return the model for data that is `unit` times as large."""
        return replace(
            self,
            mean=self.mean * unit,
            deviation=self.deviation * unit,
            multiplier=self.multiplier / unit,
            slopes=None if self.slopes is None else self.slopes * unit[:, None],
        )


@dataclass
class Fit:
    """A model, and what was measured on the way to it."""

    model: Model
    moments: Moments
    #: The route through the Gram matrix has the scores (n, k) already.
    scores: Array | None = None

    def in_units(self, unit: Array) -> Fit:
        """Return the fit for data that is `unit` times as large, whose squares would overflow."""
        return Fit(self.model.in_units(unit), replace(self.moments, covariance=None))
