"""What the groups' rows say about the sampling error of their common components.

Each group is measured in its own basis, on q scores of unit variance. Their matrix has three
parts: its size, its diagonal's shape, and the rest. Flury's steps test one part each.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from pca_accessor.arrays import Array, Rows, outer, reciprocal, slices
from pca_accessor.models.cpc.fit import CommonFit
from pca_accessor.models.rows import AnalysedRows
from pca_accessor.options import Options
from pca_accessor.scatter.row_sets import rows_by_code
from pca_accessor.stats.factors import mean_floor, some_pairs
from pca_accessor.stats.measuring import Measuring, require_rows, sampler_of
from pca_accessor.stats.sampling import common_vector_root
from pca_accessor.stats.serial import dependence
from pca_accessor.stats.spread import Sampler, has_enough, product_inflation
from pca_accessor.stats.tests import log_determinant_moments


@dataclass
class _Group:
    rows: AnalysedRows
    timing: Array | None
    #: Takes rows to scores whose mean squares are 1.
    whitener: Array
    n: float

    @cached_property
    def dependence(self) -> tuple[bool, Array]:
        return dependence(sampler_of(self.rows, True, self.timing), self.whitener)


@dataclass
class CommonEvidence(Measuring):
    """Findings on a maximum-likelihood fit of common components."""

    fit: CommonFit
    codes: Array

    @property
    def options(self) -> Options:
        """The options of the fit."""
        return self.fit.options

    def looks_serial(self) -> bool:
        """Test the groups' rows for dependence. Among many groups, one is not enough."""
        return sum(group.dependence[0] for group in self._groups) > len(self._groups) // 8

    def factors(self, serial: bool) -> tuple[Array, Array]:
        """Return the factors of the three parts, and the shares of their degrees of freedom.

        The shares are Satterthwaite's, for all parts, the last two, the last, and the second.
        """
        found = self.finding(f"factors {serial}", partial(self._factors, serial))
        return found[:3], found[3:]

    def eigenvalue_errors(self, serial: bool) -> Array:
        """Return the relative standard errors (g, k) of the eigenvalues."""

        def measure() -> Iterator[Array]:
            count = self.fit.batch.models.count
            for group, sampler, persistence in self._samplers(serial):
                spread = sampler.spread(partial(_squares, group.whitener[:count]), count)
                floors = product_inflation(persistence, persistence)[:count]
                yield spread.widened(floors, group.n)

        return self.finding(f"eigenvalues {serial}", lambda: list(measure()))

    def loading_errors(self, serial: bool) -> Array:
        """Return the standard errors (p, k) of the common vectors."""
        return self.finding(f"loadings {serial}", partial(self._loading_errors, serial))

    def measure_all(self) -> None:
        """Measure what a saved result needs in order to answer without its rows."""
        self.assumption(None)
        for serial in (False, True):
            self.factors(serial)
            self.eigenvalue_errors(serial)
            self.loading_errors(serial)

    @cached_property
    def _groups(self) -> list[_Group]:
        fit, models = self.fit, self.fit.batch.models
        assert fit.bases is not None
        assert fit.variances is not None
        require_rows(fit.source)
        data, groups = fit.source(), []
        for code, rows in rows_by_code(self.codes, len(models.mean)):
            if code >= 0:
                n = float(models.n_effective[code])
                deviations = np.sqrt(fit.variances[code] * (n - fit.options.ddof) / n)
                own = AnalysedRows.under(models[code], data.take_rows(rows), fit.options)
                timing = None if self.timing is None else self.timing[:, rows]
                groups.append(_Group(own, timing, (fit.bases[code] / deviations).T, n))
        return groups

    def _samplers(self, serial: bool) -> Iterator[tuple[_Group, Sampler, Array]]:
        for group in self._groups:
            persistence = group.dependence[1] if serial else np.zeros(len(group.whitener))
            yield group, sampler_of(group.rows, serial, group.timing), persistence

    def _factors(self, serial: bool) -> Array:
        m = self.fit.batch.models.n_effective - 1
        q, others = len(self._groups[0].whitener), len(m) - 1
        left, right = some_pairs(q, 150)
        part = np.repeat([0, 1, 2], [1, q, len(left)])
        pooling = 1.0 * (part == np.arange(3)[:, None])
        factors, covariance, effective = np.zeros(3), np.zeros((len(part),) * 2), 0.0
        shares = (1 - m / m.sum()) / others
        for share, (group, sampler, persistence) in zip(
            shares, self._samplers(serial), strict=True
        ):
            influence = partial(_parts, group.whitener, left, right)
            spread, n = sampler.spread(influence, q + len(part), cross=True), group.n
            assert spread.covariance is not None
            inverse = reciprocal(np.sqrt(spread.variance[:q]))
            squares = (spread.covariance[:q, :q] * outer(inverse, inverse)) ** 2
            size = (q * q + 2 * squares.sum()) * (n - 1) / (n + 1)
            normal = [
                (size - q * q) / (2 * q),
                (3 * q * (n - 1) / (n + 1) - size / q) / 2,
                (1 + 2 * squares[left, right]).sum() * (n - 1) / (n + 1),
            ]
            own = product_inflation(persistence, persistence).mean()
            pooled = spread[q:].pooled(pooling)
            inflation, least, _ = pooled.inflation(np.array([own, own, mean_floor(persistence)]))
            factors += share * inflation * pooled.variance * (n - 1) * reciprocal(np.array(normal))
            covariance += share * n * spread.covariance[q:, q:]
            effective += share * least[2] / n
        # Even normal rows give more than the degrees of freedom, if the groups are small.
        sizes = np.append(m, m.sum())
        means = sizes * log_determinant_moments(sizes, np.full(len(sizes), q), equal=False)[0]
        off = (means[:-1].sum() - means[-1]) / max(others * q * (q - 1) / 2, 1)
        diagonal = 1 + ((1 / m).sum() - 1 / m.sum()) / (3 * others)
        factors *= [diagonal, diagonal, off]
        factors = np.where(factors > 0, factors, 1.0)
        # One heavy-tailed variable gives a few directions all the variance.
        dimensions = np.array([1, q - 1, len(left)])
        scale = np.sqrt(dimensions * reciprocal(pooling @ covariance.diagonal()))[part]
        squares = pooling @ (covariance * outer(scale, scale)) ** 2 @ pooling.T
        noise = (q + 4) * (q + 6) / (q * (q + 2)) * (shares**2 @ (1 / m))
        sets = np.array([[1, 1, 1], [0, 1, 1], [0, 0, 1], [0, 1, 0]])
        sizes = sets @ dimensions
        kept = sizes / np.maximum(np.vecdot(sets @ squares, sets) - noise * sizes**2, sizes)
        n = 1 / (shares @ (1 / (m + 1)))
        return np.append(np.where(has_enough(n, n * effective), factors, np.nan), kept)

    def _loading_errors(self, serial: bool) -> Array:
        fit, models = self.fit, self.fit.batch.models
        assert fit.bases is not None
        assert fit.variances is not None
        assert fit.n_common is not None
        (_, p, count), m = models.vectors.shape, models.n_effective - 1
        roots = [
            common_vector_root(fit.bases, fit.variances, m, fit.n_common, j) for j in range(count)
        ]
        squares = np.zeros((count, p))
        for i, (group, sampler, persistence) in enumerate(self._samplers(serial)):
            ratios = np.sqrt(fit.variances[i, :count, None] / fit.variances[i])
            pulls = m[i] * fit.bases[i] * (ratios - 1 / ratios)[:, None]
            for span in slices(count, 1024 // p):
                turns = np.array(
                    [f @ (f.T @ each) for f, each in zip(roots[span], pulls[span], strict=True)]
                )
                spread = sampler.spread(
                    partial(_turns, group.whitener, span, turns), len(turns) * p
                )
                floors = product_inflation(persistence[span, None], persistence)[:, None]
                mixed = np.vecdot(turns**2, floors) * reciprocal((turns**2).sum(axis=2))
                squares[span] += spread.widened(mixed.ravel(), group.n).reshape(-1, p) ** 2
        return np.asarray(np.sqrt(squares).T)


def _squares(whitener: Array, z: Array, rows: Rows) -> Array:
    return np.asarray(np.square(whitener @ z) - 1)


def _parts(whitener: Array, left: Array, right: Array, z: Array, rows: Rows) -> Array:
    """Return the scores, and the three parts, scaled as normal rows would give variance 1."""
    y = whitener @ z
    squares, q = y * y, len(y)
    mean = squares.mean(axis=0)
    return np.vstack(
        [y, (mean - 1) * np.sqrt(q / 2), (squares - mean) / np.sqrt(2), y[left] * y[right]]
    )


def _turns(whitener: Array, span: slice, turns: Array, z: Array, rows: Rows) -> Array:
    y = whitener @ z
    return np.asarray((turns @ y) * y[span][: len(turns), None]).reshape(-1, z.shape[1])
