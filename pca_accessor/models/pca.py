"""A fitted table: its model, its scores, and the way back to its data."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import iadd
from typing import Self

import numpy as np

from pca_accessor.arrays import Array, MaybeLazy, reciprocal
from pca_accessor.errors import TooLittleDataError
from pca_accessor.matrix.blocks import Block, InMemory, Matrix
from pca_accessor.matrix.source import Source
from pca_accessor.matrix.wrap import matrix_of
from pca_accessor.model import Fit, Model
from pca_accessor.models.batch import Batch
from pca_accessor.models.distances import block_residuals, reconstruct, score_powers, t2_and_spe
from pca_accessor.models.estimator import estimate_prepared
from pca_accessor.models.scores import project
from pca_accessor.models.spectra import Spectra
from pca_accessor.options import Options
from pca_accessor.prepare.gaps import Imputer
from pca_accessor.prepare.steps import Step, prepared, undone

#: Cross-validation stops once it has held out this many rows.
_ENOUGH_HELD_OUT = 50_000


@dataclass
class TableFit:
    """Everything that a result knows about one table, without labels."""

    model: Model
    scores: MaybeLazy
    spectra: Spectra
    weights: MaybeLazy | None
    #: The moments of the relative SPE, for "fitted" and "new" rows, once known.
    spe_moments: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, matrix: Matrix, options: Options, steps: Sequence[Step], fit: Fit) -> Self:
        """Score the rows that were fitted, and hold them."""
        scores, ready = fit.scores, prepared(steps, matrix)
        in_one_pass = scores is None and ready is matrix and isinstance(matrix, InMemory)
        source = Source(matrix) if in_one_pass else Source.holding(matrix)
        if scores is None:
            scores = project(fit.model, ready, source if in_one_pass else None)
        spectra = Spectra(fit.model, options, source, steps, fit.moments)
        return cls(fit.model, scores, spectra, matrix.weights)

    @classmethod
    def member(
        cls, batch: Batch, member: int, options: Options, source: Source, scores: MaybeLazy = None
    ) -> Self:
        """Return one model of a batch, with the `source` of its own rows."""
        model = batch.models[member]
        model = model.keep(int(np.count_nonzero(~np.isnan(model.values))))
        spectra = Spectra(model, options, source, batch.steps.get(member, ()))
        if scores is None:
            scores = project(model, spectra.data())
        return cls(model, scores[:, : model.count], spectra, source.weights)

    @property
    def options(self) -> Options:
        """The options of the fit."""
        return self.spectra.options

    @property
    def steps(self) -> Sequence[Step]:
        """What rows go through before they are scored."""
        return self.spectra.steps

    @property
    def imputed(self) -> bool:
        """Whether any gap in the fitted rows was filled."""
        return any(isinstance(step, Imputer) and step.filled for step in self.steps)

    def project(self, matrix: Matrix) -> MaybeLazy:
        """Score new rows."""
        return project(self.model, prepared(self.steps, matrix))

    def rebuild(self, scores: Matrix) -> MaybeLazy:
        """Return the rows that some scores stand for."""
        factors = np.column_stack([self.model.regression, self.model.mean])
        values = scores.map_rows(_with_ones, factors.shape[1])
        if self.steps:
            values, factors = self.steps[-1].undo_product(values, factors)
        rows = matrix_of(values).fill_rows(partial(reconstruct, factors), len(factors))
        return undone(self.steps, rows)

    @property
    def needed(self) -> Array:
        """Which of the input's variables new rows must have."""
        return reduce(lambda mask, step: step.needed(mask), reversed(self.steps), self.model.active)

    def residuals(self, matrix: Matrix) -> MaybeLazy:
        """Return rows less their reconstruction."""
        if not self.steps:
            return matrix.map_rows(partial(block_residuals, self.model), matrix.shape[1])
        left = self.rebuild(matrix_of(self.project(matrix)))
        left *= -1
        left += matrix.map_rows(Block.read, matrix.shape[1])
        return left

    def keep(self, count: int) -> Self:
        """Return the fit with only its leading components."""
        model, scores = self.model.keep(count), self.scores[:, :count] * 1.0
        return replace(self, model=model, scores=scores, spe_moments={})

    def flipped(self, signs: Array) -> Self:
        """Return the fit with each component multiplied by its sign."""
        return replace(self, model=self.model.flipped(signs), scores=self.scores * signs)

    @cached_property
    def score_powers(self) -> Array:
        """The weighted sums of the powers 0, 2 and 4 of the standardized scores."""
        scores = matrix_of(self.scores).with_weights(self.weights)
        return np.asarray(scores.fold(0, partial(score_powers, self.model), iadd))

    @property
    def discards_nothing(self) -> bool:
        """Whether the kept components hold all the variance."""
        left = 1 - self.model.ratio.sum()
        return bool(left < 1e-9 and self.spectra.rank <= self.model.count)

    def has_spe_limit(self, new: bool) -> bool:
        """Tell whether rows lie off the components by more than rounding.

        All components of wide data hold the fitted rows exactly, but not new ones.
        """
        model = self.model
        saturated = np.count_nonzero(model.values > 0) == self.spectra.max_rank < model.active.sum()
        return (new and bool(saturated)) or not self.discards_nothing

    def spe_distribution(self, new: bool) -> Array:
        """Return the first three moments of SPE over the total variance.

        The fitted rows lie closer to the components than others will, so new rows
        are judged by rows that were held out of a fit.
        """
        kind = "new" if new else "fitted"
        if kind not in self.spe_moments:
            data = self.spectra.data()
            if new:
                sums = self._held_out_sums(data.counted())
            else:
                step = partial(_spe_sums, self.model, self.model.total, None, 1, 0)
                sums = data.fold(0, step, iadd)
            with np.errstate(all="ignore"):
                self.spe_moments[kind] = sums[1:] / sums[0]
        return self.spe_moments[kind]

    def _held_out_sums(self, data: Matrix) -> Array:
        n = int(self.model.n_obs)
        folds = min(data.shape[0], 10 if n * data.shape[1] > 10**6 else 25)
        options = replace(self.options, n_components=self.model.count, at_most=True)
        sums, observed = np.zeros(4), None
        if self.imputed:
            observed = self.spectra.source().map_rows(partial(_observed, self.model), 1)[:, 0]
        for fold in range(min(folds, 1 + _ENOUGH_HELD_OUT * folds // n)):
            weights = data.map_rows(partial(_training_weights, folds, fold), 1)[:, 0]
            with suppress(TooLittleDataError):
                model = estimate_prepared(data.with_weights(weights), options).model
                step = partial(_spe_sums, model, self.model.total, observed, folds, fold)
                sums += data.fold(0, step, iadd)
        return sums

    def self_contained(self) -> Self:
        """Return the fit with what else can be known of the model once the data is gone."""
        spectra = self.spectra
        wide = len(self.model.mean) > min(int(self.model.n_obs), 1000)
        if isinstance(spectra.source.matrix, InMemory):
            with suppress(ValueError):
                spectra.analysed()
                spectra.correlations()
                quick = not wide or len(self.model.mean) * self.model.n_obs < 10**7
                for new in (False, True):
                    if quick and self.has_spe_limit(new):
                        self.spe_distribution(new)
        # All vectors of wide data would be as large as the data itself.
        known = [
            replace(each, vectors=each.vectors[:, :0], slopes=None) if each and wide else each
            for each in (spectra.known_analysed, spectra.known_correlations)
        ]
        kept = replace(spectra, known_analysed=known[0], known_correlations=known[1])
        return replace(self, spectra=kept)


def _with_ones(block: Block) -> Array:
    """Append to a block of scores the column that multiplies the mean: NaN where they are."""
    scores = block.peek()
    return np.column_stack([scores, 1 + 0 * scores[:, 0]])


def _in_fold(folds: int, fold: int, block: Block) -> Array:
    return np.asarray(np.arange(block.rows.start, block.rows.stop) % folds == fold)


def _training_weights(folds: int, fold: int, block: Block) -> Array:
    weights = 1.0 if block.weights is None else block.weights
    return np.asarray(weights * ~_in_fold(folds, fold, block))[:, None]


def _observed(model: Model, block: Block) -> Array:
    """Return the share of a complete row's residual that each row has: filled cells have none."""
    gaps = np.isnan(block.peek()).sum(axis=1, keepdims=True, where=model.active)
    return np.asarray(1 - gaps / (model.active.sum() - model.count))


def _spe_sums(
    model: Model, total: Array, observed: Array | None, folds: int, fold: int, block: Block
) -> Array:
    spe = t2_and_spe(model, block)[:, 1] / total
    weights = np.ones(len(spe)) if block.weights is None else block.weights
    if observed is not None:
        spe *= reciprocal(observed[block.rows], np.nan)
        weights = weights * observed[block.rows]
    counted = _in_fold(folds, fold, block) & ~np.isnan(spe)
    return np.asarray(weights[counted] @ np.vander(spe[counted], 4, increasing=True))
