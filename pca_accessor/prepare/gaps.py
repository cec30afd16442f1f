"""Regularised iterative PCA (Josse and Husson 2012), without a copy of the data.

Gaps in an (n, p) matrix are filled from k components, each shrunk by its share of noise, and
the components are fitted again, until neither moves.
"""

from dataclasses import dataclass, replace
from functools import partial
from operator import iadd

import numpy as np

from pca_accessor.arrays import Array, Rows, keep_only, outer, reciprocal, slices
from pca_accessor.errors import TooLittleDataError
from pca_accessor.matrix.blocks import BLOCK_SIZE, Block, InMemory, Matrix
from pca_accessor.matrix.values import refuse_unusable
from pca_accessor.model import Model
from pca_accessor.options import Options
from pca_accessor.prepare.steps import Solve, Step

MAX_ITERATIONS = 5000
#: The model may still move by this many standard deviations in an iteration.
_TOLERANCE = 1e-9


@dataclass
class Imputer(Step):
    """Fills gaps from a model whose components are shrunk toward the mean."""

    model: Model
    shrinkage: Array
    #: Whether the fitted rows had any gap.
    filled: bool

    @classmethod
    def fit(cls, matrix: Matrix, options: Options, solve: Solve) -> Imputer:
        """Find the model that its own filled values lead back to."""
        with np.errstate(all="ignore"):
            return _iterate(matrix, options, solve)

    def apply(self, matrix: Matrix) -> Matrix:
        """Return the matrix as it reads with its gaps filled. Blank rows stay blank."""
        scores = _in_memory(matrix).map_rows(self._shrunk_scores, self.model.count)
        patterns = self.model.regression.T
        return matrix.changed(partial(_fill, self.model.mean, scores, patterns))

    def _shrunk_scores(self, block: Block) -> Array:
        """Solve for the scores that each row has once it is filled from them."""
        model, k = self.model, self.model.count
        values = block.read(minus=model.centre)
        values[:, ~model.active] = 0.0
        refuse_unusable(values)
        missing = np.isnan(values)
        keep_only(values, ~missing)
        scores: Array = values @ model.projection
        counts = missing.sum(axis=1)
        blank = counts == model.active.sum()
        (gappy,) = ((counts > 0) & ~blank).nonzero()
        for span in slices(len(gappy), BLOCK_SIZE // (k * k)):
            rows, hidden = gappy[span], np.zeros((span.stop - span.start, k * k))
            for part in slices(len(model.vectors), BLOCK_SIZE // (k * k)):
                vectors = model.vectors[part]
                hidden += missing[rows, part] @ outer(vectors, vectors).reshape(-1, k * k)
            system = np.eye(k) - hidden.reshape(-1, k, k) * self.shrinkage
            scores[rows] = np.linalg.solve(system, scores[rows, :, None])[..., 0]
        scores[blank] = np.nan
        return scores * self.shrinkage


def _iterate(matrix: Matrix, options: Options, solve: Solve) -> Imputer:
    """Alternate between fitting and filling, from the columns' means."""
    if (count := options.count) is None:
        raise ValueError(
            "missing='impute' fills gaps from a fixed number of components, so "
            f"n_components={options.n_components!r} must be a count, such as 2."
        )
    plain = replace(options, at_most=False)
    means, partial_rows = _column_means(_in_memory(matrix))
    if not partial_rows.any():
        return imputer_of(solve(matrix, plain).model, count, filled=False)
    blank = np.where(matrix.map_rows(_is_blank, 1) > 0, np.nan, 0.0)
    filled = matrix.changed(partial(_fill, means, blank, np.zeros((1, len(means)))))
    start = solve(filled, replace(plain, n_components=1)).model
    most = min(_n_varying(start), int(options.scatter.max_rank(start.n_obs))) - 1
    if count > most:
        raise TooLittleDataError(
            f"n_components={count} leaves nothing to estimate the noise from, so gaps "
            f"cannot be imputed. Ask for at most {most}, or pass missing='pairwise'."
        )
    last = None
    for _ in range(MAX_ITERATIONS):
        imputer = imputer_of(
            solve(filled, replace(plain, n_components=count + 1)).model, count, filled=True
        )
        if last is not None and _distance(last, imputer) < _TOLERANCE:
            return last
        last, filled = imputer, imputer.apply(matrix)
    raise TooLittleDataError(
        f"The imputation did not converge in {MAX_ITERATIONS:,} iterations. Ask for "
        "fewer components, or drop the rows or variables with the most gaps."
    )


def imputer_of(model: Model, count: int, filled: bool) -> Imputer:
    """Shrink each component by the noise variance, as R's missMDA estimates it."""
    n, p = float(model.n_effective), _n_varying(model)
    kept = model.values[:count]
    free = (n - 1 - count) * (p - count)
    noise = 0.0
    if free > 0:
        noise = n * p / min(p, n - 1) * float(model.total - kept.sum()) / free
        noise = float(model.values[count:].min(initial=noise))
    # Some shrinkage keeps a row with fewer values than components solvable.
    shrinkage = np.clip(1 - noise * reciprocal(kept), 0.0, 1 - 1e-12) * (kept > 0)
    return Imputer(model.keep(count), shrinkage, filled)


def _n_varying(model: Model) -> int:
    return int(np.count_nonzero(model.variances))


def _distance(before: Imputer, after: Imputer) -> float:
    """Measure how far the mean and the shrunk components have moved."""
    old, new = before.model, after.model
    spread = new.score_deviations * after.shrinkage
    images = [
        (each.model.vectors * each.shrinkage) @ (each.model.vectors.T @ new.vectors)
        for each in (before, after)
    ]
    turned = np.linalg.norm((images[0] - images[1]) * spread) / np.sqrt(new.total)
    shifts = np.abs(old.centre - new.centre) + np.abs(old.deviation - new.deviation)
    shifts -= 1e-14 * np.abs(new.centre)
    return float(max(turned, (shifts * reciprocal(new.deviation)).max()))


def _in_memory(matrix: Matrix) -> InMemory:
    if not isinstance(matrix, InMemory):
        raise ValueError(
            "missing='impute' cannot run in dask chunks. Pass missing='listwise' or "
            "'pairwise', or load the data with .compute() first."
        )
    return matrix


def _column_means(matrix: InMemory) -> tuple[Array, Array]:
    """Return each column's mean, and whether it has gaps in rows that are not blank."""

    def tally(block: Block) -> Array:
        values = block.read()
        refuse_unusable(values)
        seen = ~np.isnan(values)
        weights = seen.any(axis=1) * (1.0 if block.weights is None else block.weights)
        return np.stack([weights @ np.nan_to_num(values), weights @ seen, weights @ ~seen])

    total, weight, missed = matrix.fold(0, tally, iadd)
    return total * reciprocal(weight, np.nan), (weight > 0) & (missed > 0)


def _is_blank(block: Block) -> Array:
    return np.asarray(np.isnan(block.peek()).all(axis=1, keepdims=True))


def _fill(
    mean: Array, scores: Array, patterns: Array, values: Array, rows: Rows, columns: slice
) -> Array:
    estimates = scores[rows] @ patterns[:, columns] + mean[columns]
    np.copyto(values, estimates, where=np.isnan(values))
    return values
