"""The route through the rows' Gram matrix, for more variables than rows.

This is the method of snapshots (Sirovich 1987). For the centred (n, p) data A, the (n, n)
matrix AA' has the eigenvalues of A'A, and its vectors U (n, k) give the loadings as A'U.
"""

from dataclasses import dataclass, replace
from functools import partial
from operator import iadd

import numpy as np

from pca_accessor.arrays import Array, any_along, reciprocal, times
from pca_accessor.matrix.blocks import Block, InMemory, Matrix
from pca_accessor.matrix.memory import require_memory
from pca_accessor.model import Fit, Model
from pca_accessor.options import Options
from pca_accessor.prepare.scaling import scaling
from pca_accessor.scatter.centred import Centred
from pca_accessor.scatter.sums import DiagonalSums, Sums
from pca_accessor.solvers.covariance import model_of, precision_of
from pca_accessor.solvers.eigh import eigh_at_least, leading_eigh
from pca_accessor.solvers.refine import (
    TRUSTED,
    Precision,
    count_explaining,
    null_below,
    refine_tail,
    trusted_above,
)

#: Down to this share of the largest eigenvalue, a vector is mostly its own direction.
_MOSTLY_SIGNAL = 1e-16


@dataclass
class ColumnScan:
    """What a pass over blocks of columns found."""

    #: Origin, gaps, sum and sum of squares, for each block.
    columns: list[Array]
    incomplete: Array
    gram: Array | None

    def add(self, other: ColumnScan) -> ColumnScan:
        """Append the columns that follow."""
        self.columns += other.columns
        self.incomplete |= other.incomplete
        if self.gram is None or other.gram is None:
            self.gram = None
        else:
            self.gram += other.gram
        return self


def scan_columns(
    matrix: Matrix, options: Options, with_gram: bool
) -> tuple[Matrix, Sums, Array | None]:
    """Take each column's sums and, if possible in the same pass, the Gram matrix.

    The matrix comes back with weight zero on its incomplete rows.
    """
    n = matrix.shape[0]
    if with_gram:
        require_memory(
            8 * n * n,
            f"The {n:,} x {n:,} Gram matrix, with its working copies,",
            "Ask for a few components, or use fewer rows.",
        )
    step = partial(_scan_block, options, with_gram and options.balance is None)
    found = matrix.fold(1, step, ColumnScan.add, n * with_gram)
    weights = np.ones(n) if matrix.weights is None else np.asarray(matrix.weights)
    n_rows = np.array((weights > 0).sum())
    origin, gaps, first, second = np.concatenate(found.columns, axis=1)
    if found.incomplete.any():
        weights = weights * ~found.incomplete
        matrix = matrix.with_weights(weights)
        found = matrix.fold(1, step, ColumnScan.add, n * with_gram)
        origin, _, first, second = np.concatenate(found.columns, axis=1)
    count, weight, square = (np.array(w.sum()) for w in (weights > 0, weights, weights**2))
    sums = DiagonalSums(origin, n_rows, gaps, count, weight, square, first, second)
    return matrix, sums, found.gram


def _scan_block(options: Options, with_gram: bool, block: Block) -> ColumnScan:
    values, weights = block.peek(), block.weights
    n, width = values.shape
    n_rows = n if weights is None else (weights > 0).sum()
    columns = np.zeros((4, width))
    incomplete = np.zeros(n, dtype=bool)
    filled: Array | slice = slice(None)
    if np.isnan(values[np.argmax(weights) if weights is not None else 0]).any():
        # Dropping a land mask here spares all later steps its cells.
        (filled,) = (~np.isnan(np.fmax.reduce(values, axis=0))).nonzero()
        values = values[:, filled]
        columns[1] = n_rows
    elif block.matrix.view is not None:
        values = block.read()
    sums: Sums = DiagonalSums.of(
        values, weights, None if options.center else np.zeros(values.shape[1])
    )
    columns[:, filled] = sums.origin, sums.gaps, sums.first, sums.second
    if sums.count < sums.n_rows:
        incomplete = any_along(np.isnan(block.peek()[:, columns[1] < n_rows]), 1)
    elif with_gram:
        if options.rescales:
            origin, gaps, first, second = columns
            whole = replace(sums, origin=origin, gaps=gaps, first=first, second=second)
            own = options.scatter.moments(whole)
            _, multiplier = scaling(own.variance, own.present, options, block.columns, own.mean)
            values *= multiplier[filled]
        return ColumnScan([columns], incomplete, values @ values.T)
    return ColumnScan([columns], incomplete, None)


def solve_gram(
    data: Centred, count: int, gram: Array | None, options: Options, vectors: bool
) -> Fit:
    """Decompose the Gram matrix, and read the loadings off the data."""
    values, left = _spectrum(data, gram, count, options)
    if options.share is not None:
        count = int(count_explaining(options.share, values, data.variances.sum()))
    values, left = values[:count], left[:, : count if vectors else 0]
    model, signs = model_from_rows(data, values, left, options)
    fit = Fit(model, data.moments)
    # At a large offset, scores have to share the rounding of the mean with `transform`.
    if (
        isinstance(data.matrix, InMemory)
        and data.matrix.weights is None
        and data.centres_afterwards
    ):
        fit.scores = left * (signs * np.sqrt(values[: left.shape[1]] * data.moments.divisor))
    return fit


def model_from_rows(
    data: Centred, values: Array, left: Array, options: Options
) -> tuple[Model, Array]:
    """Build the model whose scores follow the columns of `left`, times the signs."""
    with_scores = data.transposed_times(left)
    vectors = with_scores * data.multiplier[:, None]
    deviations = np.sqrt(values[: left.shape[1]])
    vectors *= reciprocal(deviations, 1.0)
    # Small components pick up traces of large ones, and null ones are only noise.
    if left.shape[1] and values[-1] <= _MOSTLY_SIGNAL * values[0]:
        varying = data.variances > 0
        rows = np.r_[np.flatnonzero(varying), np.flatnonzero(data.active & ~varying)]
        vectors[rows] = np.linalg.qr(vectors[rows])[0]
    elif left.shape[1] and values[-1] <= TRUSTED * values[0]:
        # Vectors that are nearly orthonormal already allow the much faster Cholesky QR.
        head, tail = np.hsplit(vectors, [np.count_nonzero(values > TRUSTED * values[0])])
        tail -= times(head, head.T @ tail)
        tail[:] = times(tail, np.linalg.inv(np.linalg.cholesky(tail.T @ tail)).T)
    model = model_of(data.moments, data.active, data.multiplier, values, vectors)
    signs = np.sign(np.einsum("ij,ij,i->j", with_scores, model.vectors, data.multiplier))
    if options.has_zero_variable_weights:
        model.slopes = with_scores * (signs * reciprocal(deviations))
    return model, signs


def _spectrum(
    data: Centred, gram: Array | None, count: int, options: Options
) -> tuple[Array, Array]:
    """Return accurate eigenvalues, null ones as zero, and the left vectors."""
    gram = data.gram(gram)
    precision, share = precision_of(data.moments, options), options.share
    values, left = eigh_at_least(gram[None], count)
    needed = count
    if share is not None:
        needed = int(count_explaining(share, values[0, :count], data.variances.sum()))
    if values[0, needed - 1] <= trusted_above(values[0, 0], data.variances, precision):
        if values.shape[1] < len(gram):
            values, left = leading_eigh(gram[None], len(gram))
        values, left, leak = _refined(data, precision, values, left)
        if values[0, needed - 1] <= max(leak, null_below(data.variances, precision)):
            values[0, _rank(data, precision) :] = 0.0
    return np.maximum(values[0, :count], 0.0), left[0, :, :count]


def _refined(
    data: Centred, precision: Precision, values: Array, left: Array
) -> tuple[Array, Array, float]:
    """Correct the small end of a whole spectrum, given as a batch of one."""
    level = trusted_above(values[0, 0], data.variances, precision)

    def measure(basis: Array) -> Array:
        step = partial(_products, data, data.row_factors(basis[0]))
        products: Array = data.matrix.fold(1, step, iadd, len(basis[0]))
        return products[None]

    values, left, leak = refine_tail(values, left, level, precision.max_rank[None], measure)
    return values, left, leak.item()


def _products(data: Centred, factors: Array, block: Block) -> Array:
    turned = factors.T @ data.read(block) * data.multiplier[block.columns]
    return np.asarray(turned @ turned.T)


def _rank(data: Centred, precision: Precision) -> int:
    """Count the directions, on unit-variance columns, that exceed their rounding."""
    moments = data.moments
    inverse = reciprocal(np.sqrt(moments.variance)) * (data.multiplier > 0)
    unit = replace(data, multiplier=inverse)
    gram = unit.gram(None)
    (values,), (left,), leak = _refined(unit, precision, *leading_eigh(gram[None], len(gram)))
    most = min(int(precision.max_rank), np.count_nonzero(inverse))
    real = values[:most] > leak
    doubtful = real & (values[:most] <= null_below(unit.variances, precision))
    if doubtful.any():
        directions = unit.transposed_times(left[:, :most][:, doubtful]) * inverse[:, None]
        directions *= reciprocal(np.linalg.norm(directions, axis=0))
        real[doubtful] = values[:most][doubtful] > (moments.rounding @ abs(directions)) ** 2
    return int(real.sum())
