"""Refitting resampled rows, with components matched to the original fit.

Blocks are circular (Politis and Romano 1992). r resamples give eigenvalues (r, k).
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
lazy from scipy import special
lazy from scipy.optimize import linear_sum_assignment

from pca_accessor.arguments import check_count
from pca_accessor.arrays import Array, slices
from pca_accessor.matrix.blocks import InMemory, Matrix
from pca_accessor.matrix.memory import require_memory
from pca_accessor.matrix.threads import with_progress
from pca_accessor.model import Model
from pca_accessor.models.batch import Batch
from pca_accessor.models.batch_fitter import BatchFitter
from pca_accessor.models.pca import TableFit
from pca_accessor.options import Options
from pca_accessor.prepare.scaling import in_safe_units
from pca_accessor.scatter.row_sets import Segments

#: Rows, or loadings, that are held for the resamples in hand.
_BUDGET = 2**21


@dataclass
class Resamples:
    """What the refits gave."""

    values: Array
    #: Cumulative proportions, in each resample's own order.
    proportions: Array
    vector_errors: Array


def bootstrap(
    fit: TableFit, n_resamples: int, block: int, steps: Array | None, rng: np.random.Generator
) -> Resamples:
    """Resample the used rows, singly or in circular blocks along their `steps` in time."""
    matrix, model, options = fit.spectra.source(), fit.model, fit.options
    if options.embed > 1:  # Lags are those of the rows as they stood, not as they are drawn.
        matrix, options = fit.spectra.data(), options.for_prepared()
    if not isinstance(matrix, InMemory):
        raise ValueError(
            "The bootstrap cannot run in dask chunks. Use method='sandwich', or load the "
            "data with .compute() and fit again."
        )
    used = np.ones(matrix.shape[0], dtype=bool)
    if options.scatter.complete_rows:
        used = ~np.isnan(fit.scores[:, 0])
    (rows,) = (used if fit.weights is None else used & (fit.weights > 0)).nonzero()
    if options.frequencies and fit.weights is not None:
        require_memory(8 * fit.weights.sum(), "Resampling so many rows", "Use method='sandwich'.")
        rows, matrix = rows.repeat(fit.weights[rows].astype(int)), matrix.with_weights(None)
    if steps is not None and block > 1:
        rows = rows[np.argsort(steps[rows], kind="stable")]
    n, k = len(rows), model.count
    check_count("n_resamples", n_resamples, 2)
    check_count("block", block, 1, max(n // 2, 1))
    if not options.fills_gaps:
        # A kept component may change places with the next few.
        spare = min(k + 2, options.dimensions(model.active), fit.spectra.max_rank)
        options = replace(options, n_components=spare)
    matrix = matrix.blanked(~model.active)
    values, proportions = [], []
    shifts = np.zeros((2, *model.vectors.shape))
    rounds = slices(n_resamples, max(_BUDGET // max(n, model.vectors.size), 2))
    for span in with_progress(rounds, len(rounds), "Bootstrap"):
        starts = rng.integers(n, size=(span.stop - span.start, -(-n // block), 1))
        drawn = ((starts + np.arange(block)) % n).reshape(len(starts), -1)[:, :n]
        refit = partial(_refit, rows[np.sort(drawn)], options)
        refits = in_safe_units(refit, matrix, options)
        proportions.append(np.nancumsum(refits.ratio[:, :k], axis=1))
        matched_values, matched = _matched(refits, model.vectors)
        values.append(matched_values)
        shifts += ((matched - model.vectors).sum(0), ((matched - model.vectors) ** 2).sum(0))
    done = sum(map(len, values))
    if done < max(n_resamples / 2, 2):
        raise ValueError(
            f"Only {done} of {n_resamples} resamples could be fitted: {n} rows are too "
            "few for the bootstrap."
        )
    variances = (shifts[1] - shifts[0] ** 2 / done) / (done - 1)
    errors = np.sqrt(np.maximum(variances, 0.0))
    return Resamples(np.concatenate(values), np.concatenate(proportions), errors)


def block_length(persistence: Array, n: float) -> int:
    """Return the block that best shows the variance of squared AR(1) scores (Carlstein 1986)."""
    square = float(np.square(persistence).max())
    best = (2 * square / (1 - square**2)) ** (2 / 3) * (1.5 * n) ** (1 / 3)
    return int(max(min(max(best, n ** (1 / 3)), n // 4), 1))


def _refit(drawn: Array, options: Options, matrix: Matrix) -> Model:
    assert isinstance(matrix, InMemory)
    members = np.arange(len(drawn))
    starts = members * drawn.shape[1]
    sets = Segments(matrix, starts, starts + drawn.shape[1], drawn.ravel())
    batch = Batch.blank(len(drawn), matrix.shape[1], options.count or 1, options)
    BatchFitter(sets, options, batch, members).fit_all()
    return batch.models[batch.fitted]


def _matched(refits: Model, reference: Array) -> tuple[Array, Array]:
    """Put each refit's components in the order, and on the side, of the reference."""
    vectors = np.nan_to_num(refits.vectors)
    cosines = reference.T @ vectors
    order = np.zeros(cosines.shape[:2], dtype=int)
    for i, each in enumerate(cosines):
        order[i] = linear_sum_assignment(-np.abs(each))[1]
    signs = np.where(np.take_along_axis(cosines, order[:, :, None], 2) < 0, -1.0, 1.0)
    vectors = np.take_along_axis(vectors, order[:, None, :], 2) * signs[:, None, :, 0]
    return np.take_along_axis(np.nan_to_num(refits.values), order, 1), vectors


def basic_interval(
    estimate: Array, draws: Array, confidence_level: float, shares: bool = False
) -> tuple[Array, Array]:
    """Return the basic bootstrap interval of variances or of cumulative `shares`.

    Leading eigenvalues are biased upward, and the resamples' by as much again. So their
    percentiles are mirrored at the estimate, on a scale where they cannot leave their range.
    """
    forth, back = (special.logit, special.expit) if shares else (np.log, np.exp)
    tail = (1 - confidence_level) / 2
    percentiles = np.quantile(draws, [tail, 1 - tail], axis=0).clip(max=1 if shares else np.inf)
    with np.errstate(all="ignore"):
        mirrored = back(2 * forth(estimate) - forth(percentiles[::-1]))
    low, high = np.where(np.isfinite(mirrored).all(axis=0), mirrored, percentiles)
    low, high = np.minimum(low, estimate), np.maximum(high, estimate)
    return (np.maximum.accumulate(low) if shares else low), high
