"""Parallel analysis (Horn 1965): the eigenvalues that uncorrelated variables would reach.

Flipping signs at random removes the correlations, and keeps each row's size, which is where
heavy tails show. For serial rows the cosine transform is flipped too, which keeps each variable's
spectrum. Beyond a few hundred rows, the ordinary ones are stood in for by a Wishart matrix.
"""

from collections.abc import Callable, Iterator
from functools import partial
from operator import iadd

import numpy as np
lazy from scipy import fft, sparse, special

from pca_accessor.arrays import Array, reciprocal, slices
from pca_accessor.matrix.blocks import Block
from pca_accessor.matrix.threads import with_progress
from pca_accessor.models.rows import AnalysedRows, stretches
from pca_accessor.stats.influence import Influences

_EXPLICIT = 256


def normal_limits(variances: Array, dof: int) -> Array:
    """Return the 95th percentiles for normal variables with exactly these `variances`."""
    rng = np.random.default_rng(0)
    p, size = len(variances), min(len(variances), dof)
    repeats = int(np.clip(2e10 // (p * size * (size + 200)), 20, 200))
    simulated = []
    for _ in with_progress(range(repeats), repeats, "Parallel analysis"):
        gram = sum(band @ band.T for band in _normal_bands(variances, dof, rng))
        simulated.append(np.linalg.eigvalsh(gram)[::-1])
    return np.asarray(np.quantile(simulated, 0.95, axis=0))


def tall_limits(
    rows: AnalysedRows, moved: Influences, steps: Array | None, tails: float, inflation: float
) -> Array:
    """Return the 95th percentiles of the shares of variance, for rows as heavy and as serial.

    `tails` and `inflation` are how far those two inflate the variance of a correlation.
    """
    both = np.fmax(tails, 1.0) * inflation
    # Among few rows, those that make the tails heavy are all flipped one by one.
    factor = both if rows.counts.sum() > 8 * _EXPLICIT else inflation
    limits = _tall_nulls(_largest_rows(rows, moved), rows, moved, factor)
    if steps is not None:
        limits = np.maximum(limits, _tall_nulls(_slow_waves(rows, moved, steps), rows, moved, both))
    return limits


def _normal_bands(variances: Array, dof: int, rng: np.random.Generator) -> Iterator[Array]:
    """Yield bands of columns that stand for `dof` normal rows."""
    p = len(variances)
    for band in slices(p, p if dof >= p else 2**22 // dof):
        if dof >= p:
            # Bartlett's factor of a Wishart matrix stands for any number of rows.
            columns = np.triu(rng.standard_normal((p, p)), 1)
            columns += np.diag(np.sqrt(rng.chisquare(dof - np.arange(p))))
        else:
            columns = rng.standard_normal((dof, band.stop - band.start))
        yield columns * (np.sqrt(variances[band]) / np.linalg.norm(columns, axis=0))


def _largest_rows(rows: AnalysedRows, moved: Influences) -> Array:
    """Return the rows that add most to the matrix, scaled so that their products add up to it."""
    shares = rows.weights * reciprocal(rows.counts) / rows.weights.sum()
    sizes = shares * rows.sizes
    top = np.argpartition(-sizes, min(_EXPLICIT, len(sizes)) - 1)[:_EXPLICIT]
    top = top[np.lexsort((rows.keys[top], -sizes[top].astype(np.float32)))]
    top = top.repeat(np.minimum(rows.counts[top], _EXPLICIT).astype(int))[:_EXPLICIT]
    values = np.asarray(rows.matrix.take_rows(top).map_rows(Block.read, len(moved.variances)))
    return np.asarray((moved.filled(values.T) * moved.unit * np.sqrt(shares[top])).T)


def _slow_waves(rows: AnalysedRows, moved: Influences, steps: Array) -> Array:
    """Return the cosine transform of the sums over stretches of time, scaled likewise."""
    (used,) = rows.counts.nonzero()
    places, shares = (
        stretches(steps, _EXPLICIT, rows.counts > 0)[used],
        rows.weights[used] / rows.weights.sum(),
    )
    entries = shares / np.sqrt(np.bincount(places, shares))[places]
    summing = sparse.csc_array((entries, (places, used)), (places.max() + 1, len(steps)))
    sums = rows.matrix.fold(0, partial(_summed, summing, moved), iadd)
    return _waves(sums * moved.unit)


def _waves(rows: Array) -> Array:
    """Transform each quarter on its own. In one piece, a shared trend would survive any flip."""
    parts = np.array_split(rows, min(4, len(rows)))
    return np.concatenate([fft.dct(part, axis=0, norm="ortho") for part in parts])


def _summed(summing: sparse.csc_array, moved: Influences, block: Block) -> Array:
    return np.asarray(summing[:, block.rows] @ moved.filled(block.read().T).T)


def _tall_nulls(explicit: Array, rows: AnalysedRows, moved: Influences, factor: float) -> Array:
    rng, varying = np.random.default_rng(0), moved.variances > 0
    # Rows that make up for gaps have more variance than the matrix has.
    gain = moved.filled(np.ones((len(varying), 1)))[varying, 0]
    explicit, variances = explicit[:, varying], moved.variances[varying]
    rest = np.maximum(variances * gain - np.square(explicit).sum(axis=0), 0.0)
    p, left = len(rest), rows.n_effective * (1 - len(explicit) / rows.counts.sum()) - 1
    dof = max(round(left / factor), 1)
    repeats = int(np.clip(4e9 // (p * p * (p + 300)), 10, 200))
    simulated = []
    for span in with_progress(
        parts := slices(repeats, 2**20 // (p * (p + 256))), len(parts), "Parallel analysis"
    ):
        count = span.stop - span.start
        null = explicit * _signs(rng, (count, *explicit.shape))
        if left >= 1:
            normal = [np.hstack([*_normal_bands(rest, dof, rng)]) for _ in range(count)]
            null = np.concatenate([null, normal], axis=1)
        matrices = null.mT @ null
        matrices[:, range(p), range(p)] = variances
        simulated.append(np.linalg.eigvalsh(matrices))
    return _percentiles(np.concatenate(simulated))


def wide_limits(rows: AnalysedRows, steps: Array | None) -> Array:
    """Return `tall_limits` for wide data, from flipped Gram matrices, a few in each pass."""
    order = rows.sample(int(rows.counts.sum()))
    if steps is not None:
        order = order[np.argsort(steps[order], kind="stable")]
    root = np.sqrt(rows.weights[order] / rows.counts[order])
    mean = root / np.linalg.norm(root)
    n, p = len(order), rows.matrix.shape[1]
    scale = root / np.sqrt(root**2 @ rows.sizes[order])
    transforms: list[Callable[[Array], Array]] = [np.asarray]
    if steps is not None:
        transforms.append(_waves)
    repeats = int(np.clip(4e9 // (p * n * (n + 200)), 12, 200)) // len(transforms)
    limits = []
    for transform in transforms:
        simulated, direction = [], transform(mean)
        for span in with_progress(
            parts := slices(repeats, max(2**19, n * p // 16) // n**2),
            len(parts),
            "Parallel analysis",
        ):
            step = partial(_flipped_grams, order, scale, transform, span)
            for gram in rows.matrix.fold(1, step, iadd):
                # Flipped columns are no longer centred.
                centred = gram - np.outer(direction, direction @ gram)
                centred -= np.outer(centred @ direction, direction)
                simulated.append(np.linalg.eigvalsh(centred / np.trace(centred)))
        limits.append(_percentiles(np.array(simulated)))
    return np.asarray(np.max(limits, axis=0))


def _flipped_grams(
    order: Array, scale: Array, transform: Callable[[Array], Array], repeats: slice, block: Block
) -> Array:
    # Random draws need no more digits than float32 has.
    values = transform((block.read()[order] * scale[:, None]).astype(np.float32))
    rng = np.random.default_rng([repeats.start, block.columns.start])
    flipped = (values * _signs(rng, values.shape) for _ in range(repeats.start, repeats.stop))
    return np.array([each @ each.T for each in flipped])


def _signs(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    size = int(np.prod(shape))
    bits = np.unpackbits(np.frombuffer(rng.bytes(-(-size // 8)), np.uint8), count=size)
    return np.asarray(1 - 2 * bits.view(np.int8)).reshape(shape)


def _percentiles(rising: Array) -> Array:
    """Return the 95th percentiles, by Student's prediction limit if the draws are few."""
    draws, count = rising[:, ::-1], len(rising)
    if count >= 100:
        return np.asarray(np.quantile(draws, 0.95, axis=0))
    width = special.stdtrit(count - 1, 0.95) * np.sqrt(1 + 1 / count)
    return np.asarray(draws.mean(axis=0) + width * draws.std(axis=0, ddof=1))
