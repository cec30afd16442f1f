"""Fitting one table: choosing the route by its shape."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pca_accessor.blocks.arrays import Array, outer
from pca_accessor.blocks.errors import TooLittleDataError
from pca_accessor.blocks.matrix import Matrix
from pca_accessor.fitting.centred import Centred
from pca_accessor.fitting.iterative import pass_budget, solve_iteratively
from pca_accessor.fitting.model import Fit
from pca_accessor.fitting.options import Options
from pca_accessor.fitting.scaling import check_range, in_safe_units, scaling
from pca_accessor.fitting.summing import check_pairs, check_rows, sum_rows
from pca_accessor.fitting.tall import measure, rescan_of, solve_batch
from pca_accessor.fitting.wide import solve_wide, survey
from pca_accessor.linalg.leading import cheap_count
from pca_accessor.linalg.moments import Moments
from pca_accessor.linalg.spectrum import count_explaining
from pca_accessor.linalg.sums import DiagonalSums

NO_VARIATION = (
    "Nothing varies: every variable is constant, to within rounding, or has the "
    "weight zero. Select variables that vary."
)


def is_wide(shape: tuple[int, int], options: Options) -> bool:
    """Tell whether the rows' Gram matrix is the smaller one to decompose."""
    return shape[1] > max(shape[0], 64) and options.missing != "pairwise"


def fit_table(matrix: Matrix, options: Options) -> Fit:
    """Fit a matrix, with listwise or pairwise gaps."""
    fit = fit_once(matrix, options)
    if not options.standardize or options.missing == "pairwise":
        return fit
    if (costly := costs_rows(fit.moments, fit.model.active)).any():
        constants = fit.model.mean[costly]
        fit = fit_table(matrix.blanked(costly), options)
        fit.model.mean[costly] = constants
    return fit


def costs_rows(moments: Moments, active: Array) -> Array:
    """Mark the constant variables that sit out, yet whose gaps have removed rows."""
    costly: Array = ~active & moments.present & (moments.gaps > 0)
    return costly


def fit_once(matrix: Matrix, options: Options, vectors: bool = True) -> Fit:
    """Fit the rows that are complete. Wide data can skip the `vectors`."""
    with np.errstate(all="ignore"):
        route = partial(_fit_by_shape, options=options, vectors=vectors)
        fit, unit = in_safe_units(route, matrix, options)
        if unit is None:
            return fit
        return Fit(fit.model.in_units(unit), replace(fit.moments, covariance=None))


def fit_moments(moments: Moments, options: Options, data: Callable[[], Matrix]) -> Fit:
    """Fit from a covariance matrix. `data` is called only for a second pass."""
    active, multiplier, count = _prepare(moments, options, data)
    rescan = rescan_of(data, moments, options)
    solve = partial(solve_batch, moments[None], active[None], multiplier[None])
    if (share := options.share) is None:
        return Fit(solve(count, options, rescan)[0], moments)
    # A few components often explain enough, and are much cheaper to find than all.
    few = min(cheap_count(int(active.sum())) // 2, count)
    for tried in [few, count] if _may_explain(moments, multiplier, few, share) else [count]:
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


def _fit_by_shape(matrix: Matrix, options: Options, vectors: bool) -> Fit:
    if passes := pass_budget(matrix, options):
        if matrix.best_axis:
            used, moments, _ = survey(matrix, options, with_gram=False)
        else:
            used, moments = matrix, sum_rows(matrix, DiagonalSums).moments(options.ddof)
        active, multiplier, count = _prepare(moments, options, lambda: matrix)
        data = Centred(used, moments, active, multiplier)
        if fit := solve_iteratively(data, count, options, passes):
            return fit
    if not is_wide(matrix.shape, options):
        return fit_moments(measure(matrix, options), options, lambda: matrix)
    used, moments, gram = survey(matrix, options, with_gram=True)
    active, multiplier, count = _prepare(moments, options, lambda: matrix)
    data = Centred(used, moments, active, multiplier)
    return solve_wide(data, gram, count, options, vectors)


def _prepare(
    moments: Moments, options: Options, data: Callable[[], Matrix]
) -> tuple[Array, Array, int]:
    """Check the moments; return active variables, multipliers and the count to fit."""
    try:
        check_rows(moments, options)
        check_range(moments, data)
        active, multiplier = scaling(moments.variance, moments.present, options)
        if moments.patchy and moments.covariance is not None:
            check_pairs(moments.covariance)
        if not (multiplier * moments.variance).any():
            raise TooLittleDataError(NO_VARIATION)
    except TooLittleDataError as error:
        error.n_obs = int(moments.n_obs)
        raise
    most = min(int(active.sum()), int(moments.n_obs) - 1)
    return active, multiplier, options.count_within(most)
