"""The route through the covariance matrix, for one table or a batch of them."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pca_accessor.blocks.arrays import Array, outer, reciprocal
from pca_accessor.blocks.matrix import Matrix
from pca_accessor.blocks.memory import require_memory
from pca_accessor.fitting.model import Model
from pca_accessor.fitting.options import Options
from pca_accessor.fitting.summing import kind_of_sums, recorrelate, sum_rows
from pca_accessor.linalg.directions import with_conventional_signs
from pca_accessor.linalg.moments import Moments
from pca_accessor.linalg.pairwise import CorrelationSums
from pca_accessor.linalg.spectrum import Precision, Rescan, decompose
from pca_accessor.linalg.sums import Sums


def measure(matrix: Matrix, options: Options) -> Moments:
    """Take the means and the covariance matrix in one pass."""
    p = matrix.shape[1]
    pairwise = options.missing == "pairwise"
    require_memory(
        (24 if pairwise else 8) * p * p,
        f"The {p:,} x {p:,} covariance matrix, with its working copies,",
        "Use missing='listwise' or 'impute', which need no such matrix."
        if pairwise
        else "Ask for a few components, or use fewer variables.",
    )
    sums = sum_rows(matrix, kind_of_sums(options))
    moments = sums.moments(options.ddof)
    if isinstance(sums, CorrelationSums):
        recorrelate(matrix, sums, moments)
    return moments


def rescan_of(data: Callable[[], Matrix], moments: Moments, options: Options) -> Rescan:
    """Return the second pass over a single table, as a batch of one."""

    def rescan(members: Array, basis: Array) -> Array:
        origin = moments.centre
        return sum_rows(data(), Sums, origin, basis[0]).covariance(options.ddof)[None]

    return rescan


def precision_of(moments: Moments) -> Precision:
    """Collect what limits the accuracy of a fit."""
    max_rank = moments.n_obs.astype(int) - 1
    return Precision(moments.rounding, moments.drift, max_rank, moments.patchy)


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


def has_weightless(options: Options) -> bool:
    """Tell whether some variable has the weight zero."""
    weights = options.variable_weights
    return weights is not None and bool((weights == 0).any())


def solve_batch(
    moments: Moments, active: Array, multiplier: Array, count: int, options: Options, rescan: Rescan
) -> Model:
    """Decompose a batch of covariance matrices, each with some variation in it."""
    assert moments.covariance is not None
    matrices = moments.covariance
    if options.rescales:
        matrices = matrices * outer(multiplier, multiplier)
    precision = precision_of(moments)
    varying = (multiplier > 0) & (moments.variance > 0)

    def analysed_rescan(members: Array, basis: Array) -> Array:
        return rescan(members, basis * multiplier[members, :, None])

    if varying.all():
        values, vectors = decompose(matrices, count, options.share, precision, analysed_rescan)
    else:
        values, vectors = _decompose_by_pattern(
            matrices, varying, active, count, options.share, precision, analysed_rescan
        )
    if options.missing == "pairwise":
        vectors = np.where(values[:, None, :] < 0, 0.0, vectors)
    model = model_of(moments, active, multiplier, values, vectors)
    if has_weightless(options):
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
