"""The route through the covariance matrix, for one table or a batch of them.

A batch of matrices (b, p, p) gives eigenvalues (b, k) and vectors (b, p, k). One table is a
batch of one. `refine.py` restores the digits that squaring the data has cost.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pca_accessor.arrays import Array, outer, reciprocal
from pca_accessor.matrix.blocks import Matrix
from pca_accessor.model import Fit, Model
from pca_accessor.options import Options
from pca_accessor.prepare.screening import Screening
from pca_accessor.scatter.moments import Moments
from pca_accessor.scatter.passes import sum_rows
from pca_accessor.scatter.sums import Sums
from pca_accessor.solvers.directions import with_conventional_signs
from pca_accessor.solvers.eigh import cheap_count
from pca_accessor.solvers.refine import Precision, Rescan, count_explaining, decompose


def precision_of(moments: Moments, options: Options) -> Precision:
    """Collect what limits the accuracy of a fit."""
    max_rank = options.scatter.max_rank(moments.n_obs)
    return Precision(moments.rounding, moments.cancellation, max_rank, moments.pairwise)


def solve_covariance(moments: Moments, options: Options, data: Callable[[], Matrix]) -> Fit:
    """Fit one table from its covariance matrix. `data` is called only for a second pass."""
    screened = Screening.of(moments, options, data)
    count = screened.count(moments, options)

    def rescan(members: Array, basis: Array) -> Array:
        return options.scatter.in_basis(sum_rows(data(), Sums, moments.centre, basis[0]))[None]

    solve = partial(solve_batch, moments[None], screened.active[None], screened.multiplier[None])
    if (share := options.share) is None:
        return Fit(solve(count, options, rescan)[0], moments)
    # A few components often explain enough, and are much cheaper to find than all.
    few = min(cheap_count(int(screened.active.sum())) // 2, count)
    for tried in (
        [few, count] if _may_explain(moments, screened.multiplier, few, share) else [count]
    ):
        model = solve(tried, options, rescan)[0]
        if model.ratio.sum() >= share:
            break
    return Fit(model.keep(int(count_explaining(share, model.values, model.total))), moments)


def _may_explain(moments: Moments, multiplier: Array, count: int, share: float) -> bool:
    """Bound the sum of `count` eigenvalues by way of the sum of all their squares."""
    if not count or moments.covariance is None:
        return False
    analysed = moments.covariance * outer(multiplier, multiplier)
    return bool(np.linalg.norm(analysed / np.trace(analysed)) ** 2 * count > 2 * share**2)


def model_of(
    moments: Moments, active: Array, multiplier: Array, values: Array, vectors: Array
) -> Model:
    """Assemble a model, under the sign rule."""
    deviation = np.sqrt(moments.variance)
    return Model(
        mean=np.where(moments.present, moments.mean, np.nan),
        deviation=deviation,
        multiplier=multiplier,
        active=active,
        values=values,
        vectors=with_conventional_signs(vectors),
        total=np.square(multiplier * deviation).sum(axis=-1),
        n_obs=moments.n_obs.astype(np.int64),
        n_effective=moments.n_effective,
    )


def solve_batch(
    moments: Moments, active: Array, multiplier: Array, count: int, options: Options, rescan: Rescan
) -> Model:
    """Decompose a batch of covariance matrices, each with some variation in it."""
    assert moments.covariance is not None
    matrices = moments.covariance
    if options.rescales:
        matrices = matrices * outer(multiplier, multiplier)
    precision = precision_of(moments, options)
    varying = (multiplier > 0) & (moments.variance > 0)

    def analysed_rescan(members: Array, basis: Array) -> Array:
        return rescan(members, basis * multiplier[members, :, None])

    if varying.all():
        values, vectors = decompose(matrices, count, options.share, precision, analysed_rescan)
    else:
        values, vectors = _decompose_by_pattern(
            matrices, varying, active, count, options.share, precision, analysed_rescan
        )
    if moments.pairwise.any():  # A negative eigenvalue has no direction.
        vectors = np.where(values[:, None, :] < 0, 0.0, vectors)
    model = model_of(moments, active, multiplier, values, vectors)
    if options.has_zero_variable_weights:
        with_scores = moments.covariance @ model.projection
        model.slopes = with_scores * reciprocal(values)[:, None, :]
    return model


def _decompose_by_pattern(
    matrices: Array,
    varying: Array,
    active: Array,
    count: int,
    share: float | None,
    precision: Precision,
    rescan: Rescan,
) -> tuple[Array, Array]:
    """Decompose the varying variables; each flat one adds a null component."""
    p = matrices.shape[-1]
    values = np.full((len(matrices), count), np.nan)
    vectors = np.zeros((len(matrices), p, count))
    for members in _alike(np.hstack([varying, active])):
        inner = np.flatnonzero(varying[members[0]])
        flat = np.flatnonzero(active[members[0]] & ~varying[members[0]])[:count]
        found = min(count, len(inner))
        part = np.zeros((len(members), found + len(flat)))
        turned = np.zeros((len(members), p, found + len(flat)))
        part[:, :found], turned[:, inner, :found] = decompose(
            matrices[np.ix_(members, inner, inner)],
            found,
            share,
            precision[members].of_variables(inner),
            partial(_rescan_part, rescan, members, inner, p),
        )
        turned[:, flat, found + np.arange(len(flat))] = 1.0
        order = np.argsort(-part, axis=1, kind="stable")[:, :count]
        kept = slice(order.shape[1])
        values[members, kept] = np.take_along_axis(part, order, 1)
        vectors[members, :, kept] = np.take_along_axis(turned, order[:, None], 2)
    return values, np.where(np.isnan(values)[:, None], np.nan, vectors)


def _alike(patterns: Array) -> Iterator[Array]:
    """Yield the positions of each distinct row of a boolean table."""
    packed = np.ascontiguousarray(np.packbits(patterns, axis=1))
    distinct, codes = np.unique(packed.view(f"V{packed.shape[1]}"), return_inverse=True)
    return (np.flatnonzero(codes.ravel() == code) for code in range(len(distinct)))


def _rescan_part(
    rescan: Rescan, members: Array, inner: Array, p: int, chosen: Array, basis: Array
) -> Array:
    full = np.zeros((len(basis), p, basis.shape[-1]))
    full[:, inner] = basis
    return rescan(members[chosen], full)
