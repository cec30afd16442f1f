"""Fitting components that several groups have in common.

For g groups of p variables, the matrices and their triangular roots are (g, p, p).
`likelihood.py` and `stepwise.py` find the vectors.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from pca_accessor.arguments import check_count
from pca_accessor.arrays import Array, any_along, diagonal, outer, reciprocal
from pca_accessor.errors import GroupError, TooLittleDataError
from pca_accessor.matrix.blocks import BLOCK_SIZE, Block, InMemory, Matrix
from pca_accessor.matrix.memory import require_memory
from pca_accessor.matrix.source import Source
from pca_accessor.matrix.threads import for_each
from pca_accessor.model import Model
from pca_accessor.models.batch import Batch
from pca_accessor.models.cpc.descent import Minimum
from pca_accessor.models.cpc.likelihood import Covariances
from pca_accessor.models.cpc.stepwise import Stepwise
from pca_accessor.models.estimator import estimate_prepared, steps_for
from pca_accessor.models.groups import GroupedFit, within_groups
from pca_accessor.options import Options
from pca_accessor.prepare.scaling import check_range, in_safe_units, scaling
from pca_accessor.prepare.screening import NO_VARIATION, constants
from pca_accessor.scatter.moments import Moments
from pca_accessor.scatter.row_sets import RowSets, groups_of
from pca_accessor.scatter.sums import DiagonalSums, Sums
from pca_accessor.solvers.choose import stacks_rows
from pca_accessor.solvers.covariance import precision_of
from pca_accessor.solvers.directions import conventional_signs, with_conventional_signs
from pca_accessor.solvers.eigh import leading_eigh
from pca_accessor.solvers.refine import count_explaining, trusted_above, unit_root

#: Up to here, stepwise components can afford roots, which keep small components exact.
_FEW_VARIABLES = 200


@dataclass(kw_only=True)
class CommonFit(GroupedFit):
    """Models that all have the same vectors and multipliers, and what their tests need."""

    #: The groups' covariances of the kept scores.
    score_covariances: Array
    #: Maximum likelihood only: each group's whole basis, common vectors first.
    bases: Array | None = None
    variances: Array | None = None
    n_common: int | None = None
    statistic: float | None = None
    #: What inference has learnt from the rows, by name. A saved file keeps it.
    measured: dict[str, Array] = field(default_factory=dict)

    def flipped(self, signs: Array, codes: Array) -> Self:
        """Return the fit with each component multiplied by its sign."""
        covariances = self.score_covariances * outer(signs, signs)
        return replace(super().flipped(signs, codes), score_covariances=covariances)


class _Groups:
    """The groups' moments, on the scale that they share."""

    def __init__(self, sets: RowSets, options: Options, kind: type[Sums]) -> None:
        self.sets, self.options = sets, options
        self._unit: Array | None = None
        #: Likelihoods rest on the unbiased matrices, whatever `ddof` is.
        self._scatter = replace(options.scatter, ddof=1)
        n_groups, p = len(sets.sizes), sets.matrix.shape[1]
        if kind is not DiagonalSums:
            require_memory(
                8 * n_groups * p * p,
                f"{n_groups:,} covariance matrices of {p:,} variables",
                "Use fewer variables, or fit_common(n, method='stepwise').",
            )
        members = np.arange(n_groups)
        batches = [members] if sets.sizes.sum() * p < BLOCK_SIZE else sets.batches(members)
        parts = for_each(partial(sets.sums, kind), batches)
        order = np.argsort(np.concatenate(batches))
        sums = parts[0] if len(parts) == 1 else kind.zip(np.concatenate, parts)[order]
        self.moments: Moments = self._scatter.moments(sums)
        moments, present = self.moments, any_along(self.moments.present, 0)
        small = ~(moments.divisor > 0) | (present & ~moments.present).any(axis=1)
        if small.any():
            raise GroupError(
                "There are fewer than two complete rows in {groups}. Drop such groups, "
                "or the variables that they lack.",
                np.flatnonzero(small),
            )
        check_range(moments, lambda: sets.matrix)
        n = moments.n_effective
        self.dof = n - 1
        if (n <= options.ddof).any():
            raise GroupError(
                f"ddof={options.ddof} is too large for {{groups}}. Lower it.",
                np.flatnonzero(n <= options.ddof),
            )
        #: Takes each covariance from the divisor n - 1 to the one asked for.
        self.rescale = self.dof / (n - options.ddof)
        pooled = self.dof @ moments.variance / (n - options.ddof).sum()
        self.active, self.multiplier = scaling(pooled, present, options)
        self.varying = self.multiplier * pooled > 0
        if not self.varying.any():
            raise TooLittleDataError(NO_VARIATION)

    def in_units(self, unit: Array) -> Self:
        """Note that the models are to be for data that is `unit` times as large."""
        self._unit = unit
        return self

    def covariances(self) -> Covariances:
        """Return the varying variables' matrices, or raise if one is singular."""
        moments, p = self.moments, self.varying.sum()
        self._require_regular(
            moments.variance[:, self.varying].all(axis=1)
            & (self._scatter.max_rank(moments.n_obs) >= p)
        )
        roots, rank = self.roots()
        self._require_regular(rank == p)
        return Covariances(np.ascontiguousarray(roots), self.dof)

    def roots(self) -> tuple[Array, Array]:
        """Return accurate, triangular F with F'F = S on the varying variables, and the ranks."""
        moments, inner = self.moments, np.flatnonzero(self.varying)
        assert moments.covariance is not None
        deviations = np.sqrt(moments.variance[:, inner])
        inverse = reciprocal(deviations)
        correlations = self.among_varying(moments.covariance) * outer(inverse, inverse)
        precision = precision_of(moments, self.options).of_variables(inner)
        roots, rank = None, np.full(len(self.dof), len(inner))
        with suppress(np.linalg.LinAlgError):
            roots = np.linalg.cholesky(correlations).mT
        level = trusted_above(np.array(len(inner)), diagonal(correlations), precision)
        if roots is None or (diagonal(roots) ** 2 <= level[:, None]).any():

            def rescan(members: Array, basis: Array) -> Array:
                full = self.embed(basis * inverse[members, :, None])
                origin = moments.centre[members]
                return self._scatter.in_basis(self.sets.sums(Sums, members, origin, full))

            roots, rank = unit_root(correlations, precision, rescan)
            roots = np.asarray(np.linalg.qr(roots, mode="r"))
        return roots * (deviations * self.multiplier[inner])[:, None, :], rank

    def _require_regular(self, regular: Array) -> None:
        if not regular.all():
            raise GroupError(
                "The covariance matrix of {groups} is singular, so there is no "
                "maximum-likelihood fit: a group needs more complete rows than the "
                f"{self.varying.sum()} variables, and none of those may be constant in it "
                "or a combination of others. Use fit_common(method='stepwise').",
                np.flatnonzero(~regular),
            )

    def among_varying(self, matrices: Array) -> Array:
        """Cut matrices on all variables down to the varying ones."""
        varying = self.varying
        return matrices if varying.all() else matrices[:, varying][..., varying]

    def embed(self, vectors: Array) -> Array:
        """Give vectors on the varying variables a zero for each other variable."""
        full = np.zeros((*vectors.shape[:-2], len(self.varying), vectors.shape[-1]))
        full[..., self.varying, :] = vectors
        return full

    def result(self, vectors: Array, score_covariances: Array) -> CommonFit:
        """Keep the components asked for, from signed vectors on all variables."""
        moments, n_groups = self.moments, len(self.dof)
        score_covariances = score_covariances * self.rescale[:, None, None]
        deviation = np.sqrt(moments.variance * self.rescale[:, None])
        values = diagonal(score_covariances).copy()
        total = np.square(deviation * self.multiplier).sum(axis=1)
        count = self.options.count_within(vectors.shape[1])
        if (share := self.options.share) is not None:
            count = int(count_explaining(share, self.dof @ values, self.dof @ total))
        models = Model(
            mean=np.where(moments.present, moments.mean, np.nan),
            deviation=deviation,
            multiplier=self.multiplier[None].repeat(n_groups, axis=0),
            active=self.active[None].repeat(n_groups, axis=0),
            values=values[:, :count],
            vectors=np.broadcast_to(vectors[:, :count], (n_groups, len(vectors), count)),
            total=total,
            n_obs=moments.n_obs.astype(np.int64),
            n_effective=moments.n_effective,
        )
        models = models if self._unit is None else models.in_units(self._unit)
        return CommonFit(
            Batch(models),
            self.options,
            None,
            score_covariances=score_covariances[:, :count, :count],
        )


def _measured(
    matrix: Matrix, codes: Array, n_groups: int, options: Options, kind: type[Sums]
) -> _Groups:
    if steps_for(options):
        raise ValueError("Common components take no option that prepares the rows first.")

    def measure(data: Matrix) -> _Groups:
        groups = _Groups(groups_of(data, codes, n_groups), options, kind)
        idle = constants(data, groups.moments, groups.active, options)
        return measure(data.blanked(idle)) if idle.any() else groups

    return in_safe_units(measure, matrix, options)


@np.errstate(all="ignore")
def compare_groups(
    matrix: Matrix, codes: Array, n_groups: int, options: Options
) -> tuple[Covariances, Minimum, CommonFit]:
    """Return the groups' matrices, for testing models against each other, and the full model."""
    groups = _measured(matrix, codes, n_groups, options, options.scatter.sums)
    matrices = groups.covariances()
    best = matrices.common()
    fit = _fit_of(groups, matrices, best, matrices.size)
    return matrices, best, replace(fit, source=Source(matrix))


@np.errstate(all="ignore")
def fit_common(
    matrix: Matrix,
    codes: Array,
    n_groups: int,
    options: Options,
    stepwise: bool,
    n_common: int | None,
) -> CommonFit:
    """Fit common components by maximum likelihood, or stepwise."""
    kind = (
        DiagonalSums if stepwise and stacks_rows(matrix.shape, n_groups) else options.scatter.sums
    )
    groups = _measured(matrix, codes, n_groups, options, kind)
    fit = _stepwise(groups, codes) if stepwise else _maximum_likelihood(groups, n_common)
    source = Source() if stepwise else Source.holding(matrix)
    scores = fit.batch.scores(matrix, codes)
    return replace(fit, scores=scores, source=source, weights=matrix.weights)


def _maximum_likelihood(groups: _Groups, n_common: int | None) -> CommonFit:
    matrices = groups.covariances()
    p = matrices.size
    q = p if n_common is None else n_common
    check_count("n_common", q, 1, p)
    groups.options.count_within(q)
    best = matrices.common()
    if q < p - 1:
        best = matrices.partial(best.point, q)
    return _fit_of(groups, matrices, best, q)


def _fit_of(groups: _Groups, matrices: Covariances, best: Minimum, q: int) -> CommonFit:
    """Order and sign the vectors, and give each group its own beyond the `q` common ones."""
    p = matrices.size
    inner = matrices.in_basis(best.point)
    pooled = groups.dof @ diagonal(inner)
    order = np.argsort(-pooled[: p if q >= p - 1 else q], kind="stable")
    basis = best.point[:, [*order, *range(len(order), p)]]
    bases, variances = basis[None], diagonal(inner)[:, order[:q]]
    if q < p:
        bases = np.tile(basis, (len(inner), 1, 1))
        _, singular, turn = np.linalg.svd(matrices.roots @ basis[:, q:], full_matrices=False)
        bases[:, :, q:] = basis[:, q:] @ turn.mT
        variances = np.hstack([variances, singular**2])
    signs = conventional_signs(bases)
    covariances = inner.take(order[:q], 1).take(order[:q], 2) * np.outer(signs[0, :q], signs[0, :q])
    bases = np.broadcast_to(
        groups.embed(bases * signs[:, None]), (len(inner), len(groups.varying), p)
    )
    return replace(
        groups.result(bases[0, :, :q], covariances),
        bases=bases,
        variances=variances * groups.rescale[:, None],
        n_common=q,
        statistic=matrices.statistic(best.value),
    )


def _stepwise(groups: _Groups, codes: Array) -> CommonFit:
    options, moments, multiplier = groups.options, groups.moments, groups.multiplier
    most = min(int(groups.varying.sum()), int(options.scatter.max_rank(moments.n_obs).sum()))
    count = options.count_within(most)
    varying, rooted = groups.varying, True
    if moments.covariance is None:
        factors, starts = _rows_as_roots(groups, codes, count)
    elif varying.sum() <= _FEW_VARIABLES:
        roots = groups.roots()[0]
        factors = list(roots)
        stacked = (roots * np.sqrt(groups.dof)[:, None, None]).reshape(-1, roots.shape[-1])
        starts = np.linalg.svd(stacked, full_matrices=False)[2][:count].T
    else:
        matrices = groups.among_varying(moments.covariance * outer(multiplier, multiplier))
        factors, rooted = list(np.ascontiguousarray(matrices)), False
        starts = leading_eigh(np.tensordot(groups.dof, matrices, 1)[None], count)[1][0]
    deviations = (multiplier * np.sqrt(moments.variance))[:, varying]
    search = Stepwise(factors, rooted, groups.dof, deviations)
    vectors = with_conventional_signs(search.vectors(starts, options.share))
    return groups.result(groups.embed(vectors), search.covariances(vectors))


def _rows_as_roots(groups: _Groups, codes: Array, count: int) -> tuple[list[Array], Array]:
    """Return each group's centred rows as the root of its matrix, and pooled vectors."""
    sets, moments, varying = groups.sets, groups.moments, groups.varying
    if not isinstance(sets.matrix, InMemory):
        raise ValueError(
            "Stepwise components of more variables than rows take hundreds of passes, "
            "so they cannot run in dask chunks. Load the data with .compute() first."
        )
    means = np.where(groups.active, moments.mean, np.nan)
    centred = within_groups(sets.matrix, codes, means)
    pooled = estimate_prepared(centred, replace(groups.options, n_components=count)).model
    roots = []
    for member, divisor in enumerate(moments.divisor):
        own = sets.matrix_of(member)
        rows = own.map_rows(Block.read, len(varying)) - means[member]
        weights = np.ones(len(rows)) if own.weights is None else own.weights
        complete = ~np.isnan(rows).any(axis=1, where=groups.active)
        root = rows[np.ix_(complete, varying)]
        root *= groups.multiplier[varying]
        root *= np.sqrt(weights[complete] / divisor)[:, None]
        roots.append(root)
    return roots, pooled.vectors[varying]
