"""The one place that chooses a route, from the shape (n, p) and the k components wanted."""

import numpy as np

from pca_accessor.arrays import Array
from pca_accessor.matrix.blocks import InMemory, Matrix
from pca_accessor.matrix.sparse import Sparse
from pca_accessor.model import Fit
from pca_accessor.options import Options
from pca_accessor.prepare.screening import Screening
from pca_accessor.scatter.centred import Centred
from pca_accessor.scatter.passes import sum_rows
from pca_accessor.scatter.row_sets import RowSets
from pca_accessor.scatter.sums import DiagonalSums
from pca_accessor.solvers.covariance import solve_covariance
from pca_accessor.solvers.eigh import cheap_count
from pca_accessor.solvers.gram import scan_columns, solve_gram
from pca_accessor.solvers.krylov import PATIENT, block_size, solve_iteratively
from pca_accessor.solvers.lagged import solve_lagged
from pca_accessor.solvers.sparse import solve_sparse

#: Up to this many variables, their covariance matrix is cheap however few the rows.
_FEW_VARIABLES = 64
#: A decaying spectrum takes five to twelve passes. Fewer than this are not worth trying.
_FEWEST_PASSES = 11


def solve(matrix: Matrix, options: Options, vectors: bool = True) -> Fit:
    """Estimate the scatter and decompose it. Wide data can skip the `vectors`."""
    n, p = matrix.shape
    scatter = options.scatter
    # Sparse columns: products with the stored values alone.
    if scatter.is_product and isinstance(matrix, Sparse) and (fit := solve_sparse(matrix, options)):
        return fit
    # Counted rows have more components than the Gram matrix, if only empty ones.
    if options.frequencies and (options.count or p) >= n and options.share is None and p <= 2000:
        return solve_covariance(scatter.measure(matrix), options, lambda: matrix)
    # Embedded data of few rows: the Gram matrix follows from that of the plain data.
    if (
        scatter.is_product
        and options.center
        and isinstance(matrix, InMemory)
        and matrix.unlagged
        and max(n, _FEW_VARIABLES) < p
        and n <= 4000
        and (fit := solve_lagged(matrix, matrix.unlagged, options, vectors))
    ):
        return fit
    # A few components of a matrix that is large both ways: some passes beat any square matrix.
    if scatter.is_product and (passes := _pass_budget(matrix, options)):
        data, count, _ = _centred(matrix, options, by_columns=bool(matrix.best_axis))
        if fit := solve_iteratively(data, count, options, passes):
            return fit
    # More variables than rows: the n x n Gram matrix is the smaller one.
    if scatter.is_product and p > max(n, _FEW_VARIABLES):
        return solve_gram(
            *_centred(matrix, options, by_columns=True, with_gram=True), options, vectors
        )
    # Otherwise, the p x p covariance matrix.
    return solve_covariance(scatter.measure(matrix), options, lambda: matrix)


def solve_with_diagonal(matrix: Matrix, added: Array, options: Options) -> Fit:
    """Fit a scatter plus a diagonal (p), which rules out the Gram matrix."""
    p = matrix.shape[1]
    if p > 1000 and options.count and 8 * block_size(options.count) <= p:
        data, count, _ = _centred(matrix, options, by_columns=False, added=added)
        if fit := solve_iteratively(data, count, options, PATIENT):
            return fit
    moments = options.scatter.measure(matrix).plus_diagonal(added)
    return solve_covariance(moments, options, lambda: matrix)


def overlaps(sets: RowSets, options: Options, count: int) -> bool:
    """Tell whether neighbouring windows are wide enough to be worth solving together."""
    size = min(sets.matrix.shape[1], int(sets.sizes.max(initial=0)))
    plain = options.scatter.is_product and not options.has_zero_variable_weights
    plain = plain and options.center
    return plain and sets.matrix.shape[1] > 40 and size >= 4 * count + 12


def overlap_budget(shape: tuple[int, int]) -> float:
    """Return how many products with a vector cost as much as one window's direct solve."""
    return 60.0 + 2 * min(shape)


def stacks_covariances(sets: RowSets, options: Options) -> bool:
    """Tell whether many sets of rows are best decomposed together, or else each by `solve`."""
    p = sets.matrix.shape[1]
    if p <= _FEW_VARIABLES:
        return True
    if not isinstance(sets.matrix, InMemory):
        return len(sets.sizes) * p * p <= 2**25
    if not options.scatter.is_product:
        return p <= 1000
    typical = np.median(sets.sizes)
    return not (p > 2 * typical or (p > 500 and 10 * p > typical))


def stacks_rows(shape: tuple[int, int], n_groups: int) -> bool:
    """Tell whether the groups' covariance matrices would outweigh their rows."""
    return n_groups * shape[1] > 2 * shape[0] and shape[1] > _FEW_VARIABLES


def _centred(
    matrix: Matrix,
    options: Options,
    by_columns: bool,
    with_gram: bool = False,
    added: Array | None = None,
) -> tuple[Centred, int, Array | None]:
    """Return the centred data, the number of components, and perhaps the rows' products."""
    if by_columns:
        used, sums, gram = scan_columns(matrix, options, with_gram)
    else:
        used, sums, gram = matrix, sum_rows(matrix, DiagonalSums), None
    moments = options.scatter.moments(sums)
    if added is not None:
        moments = moments.plus_diagonal(added)
    screened = Screening.of(moments, options, lambda: matrix)
    count = screened.count(moments, options)
    return (
        Centred(used, moments, screened.active, screened.multiplier, added, options.center),
        min(count, matrix.shape[0]),
        gram,
    )


def _pass_budget(matrix: Matrix, options: Options) -> int:
    """Return how many passes cost as much as a direct route, or 0 not to iterate."""
    short, long = sorted(matrix.shape)
    if options.count is None:
        return 0
    width = block_size(options.count)
    if 8 * width > short:
        return 0
    if matrix.shape[0] < long and matrix.best_axis == 0:
        return PATIENT  # The Gram matrix would need these chunks joined.
    if short < 256:
        return 0
    # In multiplications per value, with factors fitted to timings. Reading a chunk costs 400.
    direct = short + (2 if options.count <= cheap_count(short) else 7) * short * short / long
    one_pass = (6.5 + 150 * width / long) * width + (0 if isinstance(matrix, InMemory) else 400)
    passes = int(direct / (one_pass + 1e7 / (short * long)))
    return min(passes, PATIENT) if passes >= _FEWEST_PASSES else 0
