"""What the rows of one table say about the sampling error of its fit.

Each finding is a small array that does not depend on a confidence level. It is measured when it
is first needed, and kept under a name, so that a saved result can answer without the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
lazy from scipy import special

from pca_accessor.arrays import Array, Rows, outer, reciprocal, slices
from pca_accessor.model import Model
from pca_accessor.models.estimator import estimate_prepared
from pca_accessor.models.pca import TableFit
from pca_accessor.models.rows import AnalysedRows
from pca_accessor.models.spectra import Spectra
from pca_accessor.options import Options
from pca_accessor.solvers.directions import conventional_signs
from pca_accessor.stats import factors
from pca_accessor.stats.cross_validation import cross_validated_count
from pca_accessor.stats.influence import Influences
from pca_accessor.stats.measuring import Measuring, require_rows, sampler_of
from pca_accessor.stats.parallel import tall_limits, wide_limits
from pca_accessor.stats.serial import dependence
from pca_accessor.stats.spread import MOST_STRETCHES, Sampler, product_inflation
from pca_accessor.stats.tests import log_determinant_pvalue

#: Of many variables, so many components beyond the kept ones are told apart.
_SPARE = 10
#: Up to so many loadings have their covariances measured together, and saved.
FEW_LOADINGS = 400


@dataclass
class Evidence(Measuring):
    """Findings on the eigenvalues and loadings of one fit."""

    fit: TableFit

    @property
    def options(self) -> Options:
        """The options of the fit."""
        return self.fit.options

    def looks_serial(self) -> bool:
        """Test the rows for dependence."""
        return self._dependence[0]

    def persistence(self, serial: bool) -> Array:
        """Return the correlation of each score with its predecessor."""
        return self._dependence[1] if serial else np.zeros(self._basis.count)

    def persistence_of_rows(self, count: int) -> Array:
        """Return the leading scores' correlations with the row before, however long the series."""
        found, rows = self.persistence(True)[:count], self._rows.counts.sum()
        return np.asarray(np.abs(found) ** min(MOST_STRETCHES / rows, 1.0))

    @property
    def can_validate(self) -> bool:
        """Whether the rows, or what cross-validation found in them, are at hand."""
        spectra = self.fit.spectra
        return bool(
            spectra.source.matrix or spectra.stand_in or "cross-validation False" in self.measured
        )

    def measure_all(self) -> None:
        """Measure what a saved result needs in order to answer without its rows."""
        fit, spectra = self.fit, self.fit.spectra
        if fit.scores_hold_rows:
            self.measured["timing"] = np.empty(0) if self.timing is None else self.timing
            return
        (p, count), n = fit.model.vectors.shape, float(fit.model.n_obs)
        default = self.assumption(None).serial
        # All of it would take a hundred times as long as the fit, so large data keeps less.
        small = n * p <= 10**7
        every = max(min(spectra.rank, count + _SPARE if p > 300 else p), count) if small else count
        for serial in (False, True) if small and not fit.options.frequencies else (default,):
            self.eigenvalues(serial, every)
            self.gap_pvalues(serial, count)
            if (
                (small or p < 300)
                and not fit.imputed
                and 1 < spectra.rank >= np.count_nonzero(fit.model.variances)
            ):
                self.correlation_factor(serial)
                if not fit.options.estimates_scale and fit.model.variances.all(
                    where=fit.model.multiplier > 0
                ):
                    self.shape_factors(serial)
            if small:
                self.loading_errors(serial)
            if small and not fit.imputed:
                self.parallel_limits(serial)
                self.cross_validated_count(serial)
        if small and p * count <= FEW_LOADINGS:
            self.loading_correlations(0, 0)

    def eigenvalues(self, serial: bool, count: int) -> tuple[Array, Array]:
        """Return the centre, error and degrees of freedom of log eigenvalues and logit shares."""
        measure = partial(self._eigenvalues, serial, count)
        values, shares = self.finding(f"eigenvalues {serial}", measure, count)
        return values, shares

    def gap_pvalues(self, serial: bool, count: int) -> Array:
        """Test that each eigenvalue equals the next."""
        return self.finding(f"gaps {serial}", partial(self._gap_pvalues, serial, count), count)

    def shape_factors(self, serial: bool) -> Array:
        """Return the factors for Bartlett's tests."""

        def measure() -> Array:
            p = int(np.count_nonzero(self.fit.model.multiplier))
            moved = self._influences_of(self._spectra.analysed(vectors=True).keep(p))
            return factors.shape_factors(self._sampler(serial), moved.scores, moved.values, self._n)

        return self.finding(f"shape {serial}", measure)

    def correlation_factor(self, serial: bool) -> Array:
        """Return the factor for the sphericity test, and its parts from tails and dependence."""

        def measure() -> Array:
            moved = self._influences
            varying = moved.variances > 0
            scale = moved.unit * reciprocal(np.sqrt(moved.variances))[varying, None]
            values = np.zeros(varying.sum())
            found = self._spectra.correlations().values[: len(values)]
            values[: len(found)] = found
            scores = partial(_unit_rows, moved, varying, scale)
            return factors.correlation_factor(self._sampler(serial), scores, values, self._n)

        return self.finding(f"correlation {serial}", measure)

    def loading_errors(self, serial: bool) -> Array:
        """Return the standard errors (p, k) of the loadings."""
        p, count = self.fit.model.vectors.shape

        def measure() -> Array:
            spans = [np.arange(count)[span] for span in slices(count, 1024 // p)]
            return np.vstack([self._loading_errors(serial, each) for each in spans]).T

        return self.finding(f"loadings {serial}", measure, count)

    def loading_correlations(self, j: int, k: int) -> Array:
        """Return the correlations (p, p) of two components' loadings, under the sign rule."""
        p, count = self.fit.model.vectors.shape
        if p * count > FEW_LOADINGS:
            return self._loading_correlations(np.array([j, k]))[:p, p:]

        def measure() -> Array:
            # Seven digits are plenty for an estimated correlation, and halve a saved file.
            return self._loading_correlations(np.arange(count))[lower].astype(np.float32)

        lower = np.tril_indices(p * count)
        every = np.empty((p * count,) * 2)
        every[lower] = every[lower[::-1]] = self.finding("loading triangle", measure, len(lower[0]))
        return every[j * p : (j + 1) * p, k * p : (k + 1) * p]

    def parallel_limits(self, serial: bool) -> Array:
        """Return the shares of variance that components of uncorrelated variables reach."""

        def measure() -> Array:
            rows, moved, steps = self._rows, self._influences, self._sampler(serial).steps
            if (
                len(moved.variances) > max(rows.counts.sum(), FEW_LOADINGS / 2)
                and not rows.has_gaps
            ):
                limits, inflation = (
                    wide_limits(rows, steps),
                    factors.mean_floor(self.persistence(serial)),
                )
            else:
                _, tails, inflation = self.correlation_factor(serial)
                limits = tall_limits(rows, moved, steps, tails, inflation)
            # Flips cannot undo the centring, which has cost one effective row.
            return limits * (1 + min(2 * inflation / self._n, 0.2))

        return self.finding(f"parallel {serial}", measure)

    def cross_validated_count(self, serial: bool) -> int:
        """Return the number of components that best predicts held-out values."""

        def measure() -> list[int]:
            steps = self._sampler(serial).steps
            return [cross_validated_count(self._rows, self._influences, steps)]

        return int(self.finding(f"cross-validation {serial}", measure)[0])

    @cached_property
    def _spectra(self) -> Spectra:
        """The fit's spectra. Filled values tell nothing, so gaps are then taken pairwise."""
        spectra = self.fit.spectra
        if not self.fit.imputed:
            return spectra
        require_rows(spectra.source)
        options = replace(spectra.options, missing="pairwise", n_components=spectra.model.count)
        solved = estimate_prepared(spectra.source(), replace(options, at_most=True))
        return Spectra(solved.model, options, spectra.source, (), solved.moments)

    @cached_property
    def _rows(self) -> AnalysedRows:
        spectra = self._spectra
        if spectra.stand_in is None:
            require_rows(spectra.source)
        data = spectra.stand_in or spectra.data()
        return AnalysedRows.under(spectra.model, data, spectra.options.for_prepared())

    @cached_property
    def _basis(self) -> Model:
        _ = self._rows
        return self._spectra.leading(self._spectra.model.count + _SPARE)

    @cached_property
    def _influences(self) -> Influences:
        return self._influences_of(self._basis)

    def _influences_of(self, basis: Model) -> Influences:
        vectors = basis.vectors * conventional_signs(basis.vectors)
        return Influences.of(replace(basis, vectors=vectors), self._rows, self._spectra.options)

    @property
    def _n(self) -> float:
        return float(self._spectra.model.n_effective)

    def _sampler(self, serial: bool) -> Sampler:
        return sampler_of(self._rows, serial, self.timing if serial else None)

    @cached_property
    def _dependence(self) -> tuple[bool, Array]:
        basis = self._basis
        (real,) = (basis.values > 1e-20 * basis.total).nonzero()
        # All components of wide data would give every row the same size.
        real = real[: max(int(self._n) // 2, 1)]
        whitener = (basis.vectors[:, real] / basis.score_deviations[real]).T
        dependent, found = dependence(self._sampler(True), whitener)
        return dependent, np.pad(found, (0, basis.count - len(found)))

    def _eigenvalues(self, serial: bool, count: int) -> Array:
        moved, persistence = self._influences, self.persistence(serial)
        if count > len(moved.values):
            moved = self._influences_of(self._spectra.leading(count + _SPARE))
            persistence = np.pad(persistence, (0, len(moved.values) - len(persistence)))
        every, values = np.maximum(moved.values, 0.0), moved.values[:count]
        head = values.cumsum()
        rest = np.maximum(1 - moved.values.sum(), 0.0)
        tail = np.append(moved.values[:0:-1].cumsum()[::-1], 0.0)[:count] + rest * (rest > 1e-12)
        spread = self._sampler(serial).spread(partial(_on_values, moved, head, tail), 3 * count)
        floors = product_inflation(persistence[:count, None], persistence)
        slopes = np.where(np.tri(count, len(every)), 1 / head[:, None], reciprocal(tail)[:, None])
        weights = (slopes * every) ** 2
        mixed = weights @ product_inflation(persistence, persistence) / weights.sum(axis=1)
        mixed /= 1 + 4 * (mixed - 1) / self._n  # A short series does not reach its long run.
        errors, dof = spread[: 2 * count].errors(np.append(floors.diagonal(), mixed), self._n)
        # A share's floor rests on several scores, so it is better known than its own lags are.
        dof[count:] *= 1 + serial

        # Lawley (1956): eigenvalues repel each other, though only so far where they are tied.
        tails = spread.variance[2 * count :] * reciprocal(values * (1 - values)) * values
        tails *= spread[2 * count :].inflation(1.0)[1]
        variances, gaps = tails[:, None] * every * floors, values[:, None] - every
        bias = np.nansum(variances * gaps / (gaps**2 + 16 * variances), axis=1)
        bias += tails * rest / np.maximum(values - every[-1] / 2, 1e-300)
        total = np.log(self._basis.total)
        logs = total + np.log(values) - np.log(np.maximum(1 + bias / values, 0.5))
        shift = np.clip(bias.cumsum() / head, -0.5, 1.0)
        logits = np.where(tail > 0, special.logit(np.minimum(head / (1 + shift), 1.0)), np.inf)
        found = np.array([np.append(logs, logits), errors, dof])
        return np.asarray(found.reshape(3, 2, count).swapaxes(0, 1))

    def _gap_pvalues(self, serial: bool, count: int) -> Array:
        moved, persistence = self._influences, self.persistence(serial)
        pvalues, pairs = np.zeros(count), min(count, int(np.count_nonzero(moved.values > 0)) - 1)
        if pairs:
            spread = self._sampler(serial).spread(partial(_on_gaps, moved, pairs), 2 * pairs)
            both = persistence[:pairs], persistence[1 : pairs + 1]
            floors = np.mean([product_inflation(a, b) for a in both for b in both], axis=0)
            errors, _ = spread.pooled(np.tile(np.eye(pairs), 2)).errors(floors, self._n)
            upper, lower = moved.values[:pairs], moved.values[1 : pairs + 1]
            factors = 2 * (self._n + 1) * (errors / (upper + lower)) ** 2
            criterion = np.log((upper + lower) ** 2 / (4 * upper * lower)) / factors
            m = np.maximum(self._n - 1 - np.arange(pairs), 2.0)
            pvalues[:pairs] = log_determinant_pvalue(criterion, m, np.full(pairs, 2), equal=True)
        return pvalues

    def _turning(self, components: Array) -> tuple[Callable[[Array, Rows], Array], Array]:
        """Return the influences on some vectors, and how far these turn toward each other one."""
        moved = self._influences
        values = moved.values
        gaps = values[components, None] - values
        slopes = np.sign(gaps) * reciprocal(np.abs(gaps))
        left = min(self._spectra.n_variables, self._spectra.max_rank) - len(values)
        typical = ((1 - values.sum()) / left + values[-1]) / 2 if left > 0 else 0.0
        beyond = reciprocal(values[components] - typical)
        return partial(_on_vectors, moved, components, slopes, beyond), slopes

    def _loading_errors(self, serial: bool, components: Array) -> Array:
        moved, persistence = self._influences, self.persistence(serial)
        influence, slopes = self._turning(components)
        spread = self._sampler(serial).spread(influence, len(components) * len(moved.vectors))
        weights = slopes**2 * np.maximum(moved.values, 0.0)
        floors = product_inflation(persistence[components, None], persistence)
        squares = moved.vectors.T**2
        mixed = (weights * floors) @ squares * reciprocal(weights @ squares)
        return spread.widened(mixed.ravel(), self._n).reshape(len(components), -1)

    def _loading_correlations(self, components: Array) -> Array:
        count = len(components) * len(self._influences.vectors)
        spread = self._sampler(False).spread(self._turning(components)[0], count, cross=True)
        scale = reciprocal(np.sqrt(spread.variance))
        return np.asarray(spread.covariance * outer(scale, scale))


def _unit_rows(moved: Influences, varying: Array, scale: Array, z: Array) -> Array:
    z = moved.filled(z)
    return np.asarray((z if varying.all() else z[varying]) * scale)


def _on_values(moved: Influences, head: Array, tail: Array, z: Array, rows: Rows) -> Array:
    """Return influences on log eigenvalues and logit shares, and scores times the other scores."""
    own = np.arange(len(head))
    values = moved.entries(z, own, own)
    heads = values.cumsum(axis=0)
    logits = heads / head[:, None] - (moved.total(z) - heads) * reciprocal(tail)[:, None]
    scores, filled = moved.scores(z, len(own)), moved.filled(z)
    others = np.einsum("ij,ij->j", filled, filled) * moved.unit**2 - scores**2
    values *= reciprocal(moved.values[own])[:, None]
    return np.vstack([values, logits * (tail > 0)[:, None], scores * np.sqrt(np.abs(others))])


def _on_gaps(moved: Influences, pairs: int, z: Array, rows: Rows) -> Array:
    own = np.arange(pairs + 1)
    found = moved.entries(z, np.append(own, own[:-1]), np.append(own, own[1:]))
    return np.vstack([np.diff(found[: pairs + 1], axis=0) / 2, found[pairs + 1 :]])


def _on_vectors(
    moved: Influences, components: Array, slopes: Array, beyond: Array, z: Array, rows: Rows
) -> Array:
    vectors = moved.vectors
    out = np.empty((len(components), *z.shape))
    for j, own, rest, into in zip(components.tolist(), slopes, beyond, out, strict=True):
        pull = moved.pull(z, j)
        if vectors.shape[0] == vectors.shape[1]:
            np.matmul((vectors * own) @ vectors.T, pull, out=into)
        else:
            np.matmul(vectors, (own - rest)[:, None] * (vectors.T @ pull), out=into)
            into += rest * pull
    return out.reshape(-1, z.shape[1])
