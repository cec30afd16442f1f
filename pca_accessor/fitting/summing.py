"""One pass over the rows of a matrix, and what can be wrong with its outcome."""

from functools import partial
from operator import iadd

import numpy as np

from pca_accessor.blocks.arrays import Array, reciprocal, scattered
from pca_accessor.blocks.errors import TooLittleDataError
from pca_accessor.blocks.matrix import Block, InMemory, Matrix
from pca_accessor.fitting.options import Options
from pca_accessor.linalg.moments import MAX_DRIFT, ROUNDING, Moments
from pca_accessor.linalg.pairwise import CorrelationSums, PairSums, sums_with_partners
from pca_accessor.linalg.sums import DiagonalSums, Sums

_SAMPLE_ROWS = 128
#: Each retry brings an origin about 14 digits nearer, so these span all that can be squared.
_MOST_RETRIES = 22


def kind_of_sums(options: Options) -> type[Sums]:
    """Return the sums that the treatment of gaps calls for."""
    if options.missing != "pairwise":
        return Sums
    return CorrelationSums if options.standardize else PairSums


def sum_rows(
    matrix: Matrix, kind: type[Sums], origin: Array | None = None, basis: Array | None = None
) -> Sums:
    """Sum all rows, about `origin` or about one that each chunk finds for itself."""
    if origin is not None:
        square = 0 if kind is DiagonalSums else matrix.shape[1]
        return matrix.fold(0, partial(_sum_block, kind, origin, basis), kind.add, square)
    return matrix.fold_chunks(0, partial(_sum_chunk, kind), kind.merge)


def _sum_block(kind: type[Sums], origin: Array, basis: Array | None, block: Block) -> Sums:
    return kind.of(block.read(minus=origin), block.weights, origin, basis)


def _sum_chunk(kind: type[Sums], chunk: InMemory) -> Sums:
    if chunk.shape[0] < 64 * _SAMPLE_ROWS and len(chunk.spans(0)) == 1:
        return kind.of(chunk.read(), chunk.weights)
    sample = scattered(chunk.shape[0], min(chunk.shape[0] // 32 + 1, _SAMPLE_ROWS))
    weights = None if chunk.weights is None else chunk.weights[sample]
    sums = sum_rows(chunk, kind, kind.origin_of(chunk.read(sample), weights))
    for _ in range(_MOST_RETRIES):
        if not sums.lost_digits:
            break
        sums = sum_rows(chunk, kind, sums.centre)
    return sums


def recorrelate(matrix: Matrix, sums: Sums, moments: Moments) -> None:
    """Correct, in place, the pairwise correlations that lost digits to their shared origins.

    Each variable that lies far from its origin beside some partner takes passes of its own.
    """
    assert moments.covariance is not None
    means = sums.origin[:, None] + sums.first * reciprocal(sums.weight)
    deviations = np.sqrt(moments.variance)
    for column in np.flatnonzero(moments.drift > MAX_DRIFT).tolist():
        origins = np.stack([means[column], means[:, column]])
        for _ in range(_MOST_RETRIES):
            found: Array = matrix.fold(0, partial(_sum_partners, column, origins), iadd)
            shifts = found[0, 1:] * reciprocal(found[0, 0])
            scatter = found[1:, 1:] - shifts[:, None] * found[0, 1:]
            squares, origins = scatter.diagonal().T, origins + shifts
            noise = found[0, 0] * (ROUNDING * origins) ** 2
            if (shifts * found[0, 1:] <= MAX_DRIFT * np.abs(squares) + noise).all():
                break
        spreads = np.sqrt(np.where(squares > noise, squares, np.nan))
        covariances = scatter[0, 1] / spreads[0] / spreads[1] * deviations[column] * deviations
        covariances[deviations == 0] = 0.0
        moments.covariance[column] = moments.covariance[:, column] = covariances
        moments.drift[column] = 0.0


def _sum_partners(column: int, origins: Array, block: Block) -> Array:
    return sums_with_partners(block.peek(), block.weights, column, origins)


def check_rows(moments: Moments, options: Options) -> None:
    """Raise unless there are enough rows to estimate a covariance matrix."""
    n_obs = int(moments.n_obs)
    if not moments.present.any():
        raise TooLittleDataError("There are no rows with values to fit.")
    if n_obs < 2 and moments.gaps[moments.present].any():
        raise TooLittleDataError(
            f"{'Only one' if n_obs else 'No'} row is complete, and a fit needs two. "
            "The most gaps are in {variables}. Drop those, or pass missing='pairwise' "
            "or missing='impute'.",
            gappiest(moments.gaps, moments.n_rows),
        )
    if n_obs < 2:
        raise TooLittleDataError("There is only one row, and a fit needs two or more.")
    if not moments.divisor > 0:
        raise TooLittleDataError(
            f"ddof={options.ddof} is too large for {moments.n_effective:.3g} effective "
            "rows. Lower it, or spread the weights over more rows."
        )


def check_pairs(covariance: Array) -> None:
    """Raise if some entry of a pairwise matrix could not be estimated."""
    unknown = np.isnan(covariance)
    if not unknown.any():
        return
    if unknown.diagonal().any():
        raise TooLittleDataError(
            "There are too few values in {variables} for a variance. Drop them.",
            np.flatnonzero(unknown.diagonal()),
        )
    raise TooLittleDataError(
        "No pairwise estimate exists for {variables}: they are seen together in fewer "
        "than two rows, or one is constant there. Drop one, or pass missing='impute'.",
        np.argwhere(unknown)[0],
    )


def gappiest(gaps: Array, n_rows: Array) -> Array:
    """Return the few variables that cost the most rows. An empty one costs none."""
    gaps = np.where(gaps < n_rows, gaps, 0)
    worst = np.argsort(-gaps, kind="stable")[:3]
    return np.asarray(worst[gaps[worst] > 0])
