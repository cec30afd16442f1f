"""Components of some rows, and all rows' distances from them, from the Gram matrix (n, n) alone.

That makes each further fit of wide data cheap, where many are needed and few digits.
"""

from operator import iadd

import numpy as np

from pca_accessor.arrays import Array, reciprocal
from pca_accessor.matrix.blocks import Block, Matrix
from pca_accessor.solvers.eigh import leading_eigh


def gram_of(matrix: Matrix) -> Array:
    """Return the products of the rows with each other."""
    return np.asarray(matrix.fold(1, _products, iadd, matrix.shape[0]))


def kernel_scores(gram: Array, weights: Array, count: int) -> tuple[Array, Array, Array]:
    """Fit the rows with `weights` (n). Return every row's scores and SPE, and the mean squares."""
    (inside,) = weights.nonzero()
    shares = weights[inside] / weights.sum()
    columns = gram[:, inside]
    means = columns @ shares
    middle = shares @ means[inside]
    columns -= means[:, None] - middle
    columns -= means[inside]
    columns *= np.sqrt(shares)
    rooted = columns[inside] * np.sqrt(shares)[:, None]
    values, vectors = (each[0] for each in leading_eigh(rooted[None], min(count, len(inside) - 1)))
    real = values > 1e-12 * values[0]
    scores = columns @ (vectors[:, real] * reciprocal(np.sqrt(values[real])))
    spe = gram.diagonal() - 2 * means + middle - np.einsum("ij,ij->i", scores, scores)
    return scores, np.maximum(spe, 0.0), values[real]


def _products(block: Block) -> Array:
    values = block.read()
    return np.asarray(values @ values.T)
