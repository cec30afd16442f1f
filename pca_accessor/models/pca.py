"""A fitted table: its model, its scores, and the way back to its data."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import iadd
from typing import Self

import numpy as np

from pca_accessor.arrays import Array, MaybeLazy, Rows
from pca_accessor.errors import TooLittleDataError
from pca_accessor.matrix.blocks import Block, Computed, InMemory, Matrix
from pca_accessor.matrix.source import Source
from pca_accessor.matrix.wrap import matrix_of
from pca_accessor.model import Fit, Model
from pca_accessor.models.batch import Batch
from pca_accessor.models.distances import block_residuals, reconstruct, score_powers
from pca_accessor.models.estimator import estimate
from pca_accessor.models.inliers import inlying
from pca_accessor.models.scores import project
from pca_accessor.models.spectra import Spectra
from pca_accessor.options import Options
from pca_accessor.prepare.gaps import Imputer
from pca_accessor.prepare.steps import Step, prepared, undone


@dataclass
class TableFit:
    """Everything that a result knows about one table, without labels."""

    model: Model
    scores: MaybeLazy
    spectra: Spectra
    weights: MaybeLazy | None
    #: What the outlier limits rest on, for each kind of row, once known.
    spe_moments: dict[str, Array] = field(default_factory=dict)
    #: What the search for inlying rows gave, once it has run. That fit has no scores.
    known_inlying: TableFit | None = None
    all_inlying: bool = False

    @classmethod
    def of(cls, matrix: Matrix, options: Options, steps: Sequence[Step], fit: Fit) -> Self:
        """Score the rows that were fitted, and hold them."""
        scores, ready = fit.scores, prepared(steps, matrix)
        in_one_pass = scores is None and ready is matrix and type(matrix) is InMemory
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
    def scores_hold_rows(self) -> bool:
        """Whether the fitted rows follow from their scores, as with all components."""
        everything = self.model.count == min(
            self.options.dimensions(self.model.active), self.spectra.max_rank
        )
        return bool(everything and self.options.drops_rows and isinstance(self.scores, np.ndarray))

    def rows_from_scores(self) -> Matrix:
        """Return the prepared rows as the scores give them, each made when it is read."""
        fetch = partial(_rebuilt, self.scores, self.model.regression, self.model.mean)
        shape = len(self.scores), len(self.model.mean)
        return InMemory([Computed(shape, fetch)], self.weights)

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
        return type(self)(model, scores, self.spectra, self.weights)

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

    def inlying(self) -> TableFit:
        """Return the fit of the inlying rows: this one, if it has no others or too few rows."""
        if self.options.robust or self.options.textbook or self.all_inlying:
            return self
        if self.known_inlying is None:
            with suppress(TooLittleDataError):
                self.known_inlying = self._without_outliers()
            self.all_inlying = self.known_inlying is None
        return self.known_inlying or self

    def _without_outliers(self) -> TableFit | None:
        model, source = self.model, self.spectra.source
        matrix = source().counted()
        unfilled = [step for step in self.steps if not isinstance(step, Imputer)]
        inside = inlying(model, prepared(unfilled, matrix), self.options, model.count)
        if inside.all():
            return None
        weights = inside * (1.0 if matrix.weights is None else matrix.weights)
        options = replace(self.options, n_components=model.count, at_most=True, robust=True)
        steps, solved = estimate(matrix.with_weights(weights), options)
        source = replace(source, weights=weights)
        if not isinstance(matrix, InMemory) and source.rows is None:
            source.matrix = matrix
        spectra = Spectra(solved.model, options, source, steps, solved.moments)
        return TableFit(solved.model, np.empty((0, solved.model.count)), spectra, weights)

    def self_contained(self) -> Self:
        """Return the fit with what else can be known of the model once the data is gone."""
        spectra = self.spectra
        wide = len(self.model.mean) > min(int(self.model.n_obs), 1000)
        if isinstance(spectra.source.matrix, InMemory):
            with suppress(ValueError):
                spectra.analysed()
                spectra.correlations()
        if spectra.model.count > self.model.count and spectra.known_analysed is None:
            with suppress(ValueError):  # After `keep`, the first fit may have had all components.
                spectra = replace(spectra, known_analysed=spectra.analysed())
        # All vectors of wide data would be as large as the data itself.
        known = [
            replace(each, vectors=each.vectors[:, :0], slopes=None) if each and wide else each
            for each in (spectra.known_analysed, spectra.known_correlations)
        ]
        kept = replace(spectra, known_analysed=known[0], known_correlations=known[1])
        return replace(self, spectra=kept)


def _rebuilt(scores: Array, factors: Array, mean: Array, rows: Rows, columns: slice) -> Array:
    return np.asarray(scores[rows] @ factors[columns].T + mean[columns])


def _with_ones(block: Block) -> Array:
    """Append to a block of scores the column that multiplies the mean: NaN where they are."""
    scores = block.peek()
    return np.column_stack([scores, 1 + 0 * scores[:, 0]])
