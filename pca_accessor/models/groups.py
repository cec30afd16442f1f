"""A separate fit for each group, with signs that agree across groups."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from pca_accessor.arrays import Array, MaybeLazy, Rows, diagonal, outer, take_rows
from pca_accessor.errors import TooLittleDataError
from pca_accessor.matrix.blocks import Matrix
from pca_accessor.matrix.source import Source
from pca_accessor.matrix.values import zero_gaps
from pca_accessor.model import Model
from pca_accessor.models.batch import Batch
from pca_accessor.models.batch_fitter import BatchFitter
from pca_accessor.models.estimator import estimate_prepared
from pca_accessor.models.pca import TableFit
from pca_accessor.options import Options
from pca_accessor.prepare.embedding import Embedding
from pca_accessor.prepare.scaling import in_safe_units, scaling
from pca_accessor.scatter.row_sets import groups_of
from pca_accessor.solvers.directions import agreeing_signs, with_conventional_signs
from pca_accessor.solvers.eigh import leading_eigh
from pca_accessor.solvers.refine import count_explaining


@dataclass
class GroupedFit:
    """A model for each group, and each row's scores under its own group's."""

    batch: Batch
    options: Options
    scores: MaybeLazy
    source: Source = field(default_factory=Source)
    weights: MaybeLazy | None = None

    @classmethod
    def of(
        cls, matrix: Matrix, codes: Array, n_groups: int, options: Options, given: Matrix
    ) -> Self:
        """Fit each group of `matrix`: the `given` rows, with any lags. A small one gets NaN."""
        fit = partial(
            _fit_groups, codes=codes, n_groups=n_groups, options=replace(options, embed=1)
        )
        batch = in_safe_units(fit, matrix, options)
        return cls(
            batch, options, batch.scores(matrix, codes), Source.holding(given), given.weights
        )

    def flipped(self, signs: Array, codes: Array) -> Self:
        """Return the fit with each group's components multiplied by their signs."""
        return replace(self, batch=self.batch.flipped(signs), scores=self.scores * signs[codes])

    def member(self, member: int, rows: Array) -> TableFit:
        """Return one group, whose `rows` these are, as a table of its own."""
        weights = None if self.weights is None else self.weights[rows]
        source = replace(self.source, rows=rows, weights=weights)
        batch = self.batch
        if self.options.embed > 1:
            batch = replace(batch, steps={member: [Embedding(self.options.embed)]})
        return TableFit.member(batch, member, self.options, source, self.scores[rows])


def within_groups(matrix: Matrix, codes: Array, means: Array) -> Matrix:
    """Return the rows less their group's mean. Rows without a group read as gaps."""
    table = np.vstack([means, np.full(means.shape[1], np.nan)])
    return matrix.changed(partial(_less_means, table, codes))


def _fit_groups(matrix: Matrix, codes: Array, n_groups: int, options: Options) -> Batch:
    sets = groups_of(matrix, codes, n_groups)
    p = matrix.shape[1]
    counted = options.frequencies or options.from_matrix
    rank = p if counted else max(int(options.scatter.max_rank(sets.sizes).max(initial=0)), 1)
    most = min(options.dimensions(np.ones(p, dtype=bool)), rank)
    batch = Batch.blank(n_groups, p, options.count_within(most), options)
    pooled = BatchFitter(sets, options, batch, np.arange(n_groups)).fit_all("Groups")
    models = batch.models
    if not batch.fitted.any():
        raise TooLittleDataError(
            f"No group can be fitted: each needs {(options.count or 1) + 1} usable rows "
            f"that vary, and the largest has {models.n_obs.max(initial=0)}. Ask for fewer "
            "components, drop the variables with the most gaps, or use larger groups."
        )
    count = options.count_within(int((~np.isnan(models.values)).any(axis=0).sum()))
    if options.share is not None:
        fitted = models[batch.fitted]
        values = np.nan_to_num(fitted.values)
        count = min(count, count_explaining(options.share, values, fitted.total).max())
    models = models.keep(count)
    if pooled is None and options.from_matrix:
        reference = _pooled_from_vectors(models)
    elif pooled is None:
        reference = _pooled_from_data(matrix, codes, models, options)
    else:
        reference = _pooled_from_scatter(pooled, models, options)
    return replace(batch, models=models.flipped(agreeing_signs(models.vectors, reference)))


def _pooled_from_scatter(scatter: Array, models: Model, options: Options) -> Array:
    _, multiplier = scaling(diagonal(scatter), models.ever_active, options)
    analysed = scatter * outer(multiplier, multiplier)
    return with_conventional_signs(leading_eigh(analysed[None], models.count)[1][0])


def _pooled_from_vectors(models: Model) -> Array:
    sizes = np.sqrt(models.n_obs)[:, None, None] * models.score_deviations[:, None]
    stacked = np.hstack([*np.nan_to_num(models.vectors * sizes)])
    return with_conventional_signs(
        np.linalg.svd(stacked, full_matrices=False)[0][:, : models.count]
    )


def _pooled_from_data(matrix: Matrix, codes: Array, models: Model, options: Options) -> Array:
    centred = within_groups(matrix, codes, models.mean)
    if not options.drops_rows or (models.active != models.active[0]).any():
        centred = centred.changed(zero_gaps)
    plain = replace(
        options, n_components=models.count, missing="listwise", levels=None, at_most=True
    )
    return estimate_prepared(centred, plain).model.keep(models.count).vectors


def _less_means(means: Array, codes: Array, values: Array, rows: Rows, columns: slice) -> Array:
    own = means[:, columns]
    values -= take_rows(own.copy(order="F" if values.flags.fnc else "C"), codes[rows])
    return values
