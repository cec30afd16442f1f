"""The search for the inlying rows, which robust fits and outlier limits both rest on.

It starts from spatial signs, concentrates on the closest three quarters of the rows, and takes
back all within the 99.9% prediction limit. Wide or gappy data is searched in a few components,
with the distances along and from them (Hubert, Rousseeuw and Vanden Branden 2005). A long table
is searched in a sample, whose inlying rows then judge the others.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import iadd

import numpy as np
lazy from scipy import special

from pca_accessor.arrays import Array, Rows, reciprocal
from pca_accessor.errors import GroupError, TooLittleDataError
from pca_accessor.matrix.blocks import Block, InMemory, Matrix
from pca_accessor.matrix.values import zero_gaps
from pca_accessor.model import Model
from pca_accessor.models.distances import t2_and_spe
from pca_accessor.models.estimator import estimate_prepared
from pca_accessor.models.rows import AnalysedRows, rescaled
from pca_accessor.options import Options
from pca_accessor.prepare.embedding import Embedding
from pca_accessor.prepare.gaps import imputer_of
from pca_accessor.scatter.row_sets import rows_by_code
from pca_accessor.solvers.eigh import leading_eigh
from pca_accessor.solvers.kernel import gram_of, kernel_scores

FEWEST_SEARCHED = 8
_LEVEL = 0.999
_MOST_COMPONENTS = 5
#: So many further components tell how long the tail of the SPE is.
_LATER = 4
#: Up to so many variables are searched in all their directions, given four rows for each.
_MOST_VARIABLES = 100

#: Takes the inlying rows to every row's rank in outlyingness, and whether it is within the limit.
type _Judge = Callable[[Array], tuple[Array, Array]]


def without_outliers(matrix: Matrix, options: Options) -> Matrix:
    """Return the rows of one table, with weight zero for the outlying ones."""
    matrix = matrix.counted()
    data = (
        Embedding.fit(matrix, options, estimate_prepared).apply(matrix)
        if options.embed > 1
        else matrix
    )
    return _weighted(matrix, _search(data, options))


def without_outliers_by_group(
    matrix: Matrix, codes: Array, n_groups: int, options: Options, strict: bool
) -> Matrix:
    """Search each group. One that cannot be searched loses all its rows, or if `strict` raises."""
    inside = np.zeros(len(codes), dtype=bool)
    for code, rows in rows_by_code(codes, n_groups):
        try:
            inside[rows] = code >= 0 and _search(matrix.take_rows(rows), options)
        except TooLittleDataError as error:
            if strict:
                raise GroupError(f"In {{groups}}: {error}", [code]) from None
    return _weighted(matrix, inside)


def inlying(model: Model, data: Matrix, options: Options, count: int) -> Array:
    """Mark all but the outlying rows of `data`, whose ordinary `model` keeps `count` components."""
    scale = reciprocal(model.deviation) * (model.multiplier > 0)
    gaps = "listwise" if options.drops_rows else "pairwise"
    rows = AnalysedRows.of(data, model.centre, scale, replace(options, missing=gaps))  # type: ignore[arg-type]
    n, p = round(rows.counts.sum()), np.count_nonzero(scale)
    if n < FEWEST_SEARCHED:
        raise TooLittleDataError(
            f"Finding the inlying rows takes at least {FEWEST_SEARCHED} usable rows, and there "
            f"are {n}. Fit without robust=True."
        )
    whole = p <= min(_MOST_VARIABLES, n / 4) and not rows.has_gaps
    sample = np.sort(rows.sample(3000 if whole else 600))
    # A wild value can pull the mean so far that the others, less that, have no digits left.
    data = data.counted().with_weights(None)
    median, spread, step = data.take_rows(sample).fold(1, _robust_scales, _side_by_side)
    spread *= scale > 0
    if not spread.any():
        raise TooLittleDataError(
            "Every variable has one value in over half of the rows, so there is no majority to "
            "measure outliers by. Fit without robust=True."
        )
    scaled, count = rescaled(data, median, reciprocal(spread)), min(count, _MOST_COMPONENTS)
    with np.errstate(all="ignore"):
        if whole:
            inside = _in_all_directions(scaled, sample, spread > 0, step * reciprocal(spread))
            numeric = True if options.levels is None else options.levels < 0
            if (tied := (spread == 0) & (scale > 0) & numeric).any():
                inside &= ~_glitches(data, tied, median, sample, rows.counts)
        else:
            scaled = _filled(scaled, sample, count) if rows.has_gaps else scaled
            inside = _in_components(scaled, sample, count, rows.counts)
    return np.asarray(inside | (rows.counts == 0))


def _search(data: Matrix, options: Options) -> Array:
    plain = replace(options, n_components=1, embed=1, at_most=True)
    rough = data
    if not options.drops_rows:
        # Only each variable's own level and size are wanted, which needs no pairs.
        plain, rough = replace(plain, missing="listwise"), _mean_filled(data)
    model = estimate_prepared(rough, plain).model
    return inlying(model, data, options, options.count or _MOST_COMPONENTS)


def _mean_filled(data: Matrix) -> Matrix:
    def tally(block: Block) -> Array:
        return np.stack([np.nansum(block.peek(), axis=0), (~np.isnan(block.peek())).sum(axis=0)])

    total, seen = data.fold(0, tally, iadd)
    return data.changed(partial(_with_means, total * reciprocal(seen, np.nan)))


def _with_means(means: Array, values: Array, rows: Rows, columns: slice) -> Array:
    np.copyto(values, means[columns], where=np.isnan(values))
    return values


def _weighted(matrix: Matrix, inside: Array) -> Matrix:
    return matrix.with_weights(inside * (1.0 if matrix.weights is None else matrix.weights))


def _robust_scales(block: Block) -> Array:
    """Return each column's median, quartile range and least step. Zero if half its values tie."""
    ordered = np.sort(np.ascontiguousarray(block.peek().T), axis=1)
    seen = (ordered == ordered).sum(axis=1, keepdims=True)
    places = np.maximum(seen - 1, 0) * np.array([0.25, 0.5, 0.75])
    ends = (np.take_along_axis(ordered, f(places).astype(int), 1) for f in (np.floor, np.ceil))
    low, median, high = np.nan_to_num(np.mean([*ends], axis=0)).T
    tied = 2 * (ordered == median[:, None]).sum(axis=1) > seen[:, 0]
    step = np.zeros(len(ordered))
    if len(ordered) <= len(ordered.T):
        steps = np.diff(ordered, axis=1)
        step = steps.min(axis=1, where=steps > 0, initial=np.inf)
    return np.stack([median, (high - low) * ~tied, np.where(step < np.inf, step, 0.0)])


def _glitches(data: Matrix, tied: Array, usual: Array, sample: Array, counts: Array) -> Array:
    """Mark wild values in mostly tied columns. A rare flag, or a rainy day, is none."""

    def sizes(block: Block) -> Array:
        return np.asarray(np.abs(block.peek()[:, tied] - usual[tied]))

    seen = np.asarray(data.take_rows(sample).map_rows(sizes, int(tied.sum())))
    limits = np.array(
        [30 * np.quantile(x[x > 0], 0.75) if (x > 0).sum() >= 10 else np.inf for x in seen.T]
    )
    # A set point that was misread once or twice.
    others = data.fold(0, lambda block: counts[block.rows] @ (sizes(block) > 0), iadd)
    limits[(others <= 2) & ~np.isin(usual[tied], (0, 1))] = 0.0
    wild = data.map_rows(lambda block: 1.0 * (sizes(block) > limits).any(axis=1, keepdims=True), 1)
    return np.asarray(wild)[:, 0] > 0


def _side_by_side(left: Array, right: Array) -> Array:
    return np.hstack([left, right])


def _concentrated(outlyingness: Array, judge: _Judge, steps: int) -> Array:
    """Return the closest three quarters of the rows, and all that these would predict."""
    inside = np.zeros(len(outlyingness), dtype=bool)
    for _ in range(steps):
        closest = outlyingness <= np.quantile(outlyingness, 0.75) * (1 + 1e-9)
        if (closest == inside).all():
            break
        inside = closest
        outlyingness, within = judge(inside)
    for _ in range(20):
        if not (within & ~inside).any():
            break
        inside = inside | within
        within = judge(inside)[1]
    return inside


def _prediction_limit(h: float, rank: float) -> float:
    rank = min(max(rank, 1.0), h - 1)
    return float(rank * (h * h - 1) / (h * (h - rank)) * special.fdtri(rank, h - rank, _LEVEL))


def _deviations(values: Array) -> Array:
    """Return values less their median, in robust standard deviations."""
    centred = values - np.median(values, axis=0)
    spread = 1.4826 * np.median(np.abs(centred), axis=0)
    return np.asarray(centred * reciprocal(np.maximum(spread, 1e-9 * spread.max())))


def _in_all_directions(scaled: Matrix, sample: Array, searched: Array, step: Array) -> Array:
    values = np.asarray(scaled.take_rows(sample).map_rows(Block.read, len(searched)))[:, searched]
    # Rounded values cannot be closer than their rounding, however many of them tie.
    floor = np.diag(step[searched] ** 2 / 12 + 1e-10)

    def ellipsoid(inside: Array) -> tuple[Array, Array]:
        """Return the mean, and the matrix that takes the prediction limit to length 1."""
        own = values[inside]
        own -= (mean := own.mean(axis=0))
        covariance = own.T @ own / (len(own) - 1)
        variances, vectors = np.linalg.eigh(covariance + floor)
        whitener = vectors / np.sqrt(np.maximum(variances, 1e-15 * variances[-1]))
        rank = np.vdot(whitener, covariance @ whitener)
        return mean, whitener / np.sqrt(_prediction_limit(len(own), np.ceil(rank - 1e-3)))

    # Taking rows back right up to the limit would let a nearby cluster in, one row at a time.
    caution = special.chdtri(len(floor), 0.005) / special.chdtri(len(floor), 1 - _LEVEL)

    def judge(inside: Array) -> tuple[Array, Array]:
        mean, whitener = ellipsoid(inside)
        distances = np.square((values - mean) @ whitener).sum(axis=1)
        return distances, distances < caution

    signs = values * reciprocal(np.linalg.norm(values, axis=1))[:, None]
    start = np.square(_deviations(values @ np.linalg.eigh(signs.T @ signs)[1])).sum(axis=1)
    mean, whitener = ellipsoid(_concentrated(start, judge, 5))
    spread = np.zeros((len(searched), len(mean)))
    spread[searched] = whitener
    return np.asarray(scaled.map_rows(partial(_distances, spread, mean @ whitener), 1))[:, 0] < 1


def _distances(whitener: Array, centre: Array, block: Block) -> Array:
    whitened = whitener.T @ block.read().T
    whitened -= centre[:, None]
    return np.asarray(np.einsum("ij,ij->j", whitened, whitened)[:, None])


def _in_components(scaled: Matrix, sample: Array, count: int, counts: Array) -> Array:
    gram = gram_of(scaled.take_rows(sample))
    rounding = 1e-10 * np.median(gram.diagonal())

    def verdict(t2: Array, spe: Array, h: int, values: Array) -> tuple[Array, Array]:
        # Cube roots of sums of squares are close to normal (Wilson and Hilferty 1931).
        along, off = _deviations(np.cbrt(t2)), _deviations(np.cbrt(np.maximum(spe, rounding)))
        off = np.where(np.median(spe) > rounding, off, 9.0 * (spe > 100 * rounding) - 3)
        # But a few large discarded components give a longer tail, as of a single square.
        later, z = values[count:], special.ndtri(_LEVEL)
        reach = z * np.sqrt(2 * later @ later) + 5.5 * later.max(initial=0.0)
        near = (off < z) | (spe < np.median(spe) + reach)
        within = near & (t2 < _prediction_limit(h, len(values[:count])))
        return np.exp(np.minimum(np.maximum(along, off), 99.0)), within

    def judge(inside: Array) -> tuple[Array, Array]:
        scores, spe, values = kernel_scores(gram, 1.0 * inside, count + _LATER)
        h, t2 = int(inside.sum()), scores[:, :count] ** 2 @ (1 / values[:count])
        spe += np.square(scores[:, count:]).sum(axis=1)
        # Rows that were fitted lie closer than the others, by their leverage.
        leverage = np.minimum((1 + t2) / h, np.where(inside, 0.9, 0.25))
        return verdict(t2, spe / np.where(inside, 1 - leverage, 1 + leverage), h, values)

    inverse = reciprocal(np.sqrt(gram.diagonal()))
    values, vectors = leading_eigh(
        (gram * np.outer(inverse, inverse))[None], min(count + 1, len(gram) - 1)
    )
    real = values[0] > 1e-12 * values[0, 0]
    scores = gram @ (inverse[:, None] * vectors[0][:, real] / np.sqrt(values[0, real]))
    spe = gram.diagonal() - np.square(scores).sum(axis=1)
    start = verdict(np.square(_deviations(scores)).sum(axis=1), spe, len(gram), np.ones(1))[0]
    found = _concentrated(start, judge, 3)
    inside = np.zeros(scaled.shape[0], dtype=bool)
    if len(sample) < counts.sum():
        model = estimate_prepared(
            scaled.take_rows(sample[found]), Options(count + _LATER, at_most=True)
        ).model
        t2, spe = np.asarray(
            scaled.map_rows(partial(t2_and_spe, model.keep(min(count, model.count))), 2)
        ).T
        used = counts > 0
        inside[used] = verdict(t2[used], spe[used], int(found.sum()), model.values)[1]
    inside[sample] = found
    return inside


def _filled(scaled: Matrix, sample: Array, count: int) -> Matrix:
    """Fill the gaps from a few components of the sample, in which no value counts as wild."""
    if not isinstance(scaled, InMemory):
        return scaled.changed(zero_gaps)
    clipped = scaled.take_rows(sample).changed(_clipped)
    filled: Matrix = clipped.changed(zero_gaps)
    for _ in range(4):
        model = estimate_prepared(filled, Options(count + 1, at_most=True)).model
        imputer = imputer_of(model, max(min(count, model.count - 1), 1), filled=True)
        filled = imputer.apply(clipped).changed(zero_gaps)
    return imputer.apply(scaled).changed(zero_gaps)


def _clipped(values: Array, rows: Rows, columns: slice) -> Array:
    return np.asarray(values.clip(-3, 3, out=values))
