"""Components rotated toward simple structure."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pca_accessor.arguments import check_choice
from pca_accessor.arrays import Array, MaybeLazy, times
from pca_accessor.io import describe
from pca_accessor.io.display import Excerpt, Report
from pca_accessor.labels.layout import ROWS, Layout
from pca_accessor.matrix.blocks import Block, Matrix
from pca_accessor.matrix.wrap import matrix_of
from pca_accessor.model import Model
from pca_accessor.models.pca import TableFit
from pca_accessor.models.rotation import CRITERIA
from pca_accessor.results.base import component_names
from pca_accessor.results.one_table import OneTable
from pca_accessor.results.plotting import ComponentPlots
from pca_accessor.results.properties import Input, column, like_input, table
from pca_accessor.results.variables import RotatedVariables
from pca_accessor.solvers.directions import conventional_signs

type Rotation = Literal["varimax", "quartimax", "oblimin", "promax"]

_OBLIQUE = ("oblimin", "promax")
#: With a rotation this ill-conditioned, two components correlate beyond 0.9999.
_DEGENERATE = 150


@dataclass(frozen=True, eq=False, repr=False)
class RotatedPCAResult[Data: Input](OneTable[Data]):
    """Rotated components "RC1", "RC2", ..., from `PCAResult.rotate`.

    Examples
    --------
    >>> result = datasets.penguins().pca.fit(2, standardize=True).rotate("varimax")
    >>> result.scaled_loadings.RC1.round(2).tolist()
    [0.92, -0.15, 0.79, 0.79]
    """

    #: `_fit` has the unrotated model, and the rotated scores.
    _method: str
    #: Takes the unrotated scaled loadings to the rotated ones.
    _rotation: Array

    _kind = "rotated"
    _namespaces = frozendict(variables=RotatedVariables)
    _exported = (
        "scaled_loadings",
        "structure",
        "score_coefficients",
        "standardized_scores",
        "component_correlations",
    )
    _scores_name = "standardized_scores"

    @like_input
    def scaled_loadings(self) -> Any:
        """The rotated scaled loadings; after an oblique rotation, the pattern matrix."""
        return self._by_variable(self._directions, "scaled_loadings")

    @like_input
    def structure(self) -> Any:
        """The analysed variables' covariances with the scores: correlations, if standardized."""
        return self._by_variable(self._directions @ _correlations(self._rotation), "structure")

    @like_input
    def score_coefficients(self) -> Any:
        """What the centred, scaled variables are multiplied by to give the standardized scores."""
        weights = _score_weights(self._model, self._rotation)
        return self._by_variable(self._model.vectors @ weights, "score_coefficients")

    @property
    def variables(self) -> RotatedVariables[Data]:
        """How the variables relate to the components."""
        return RotatedVariables(self)

    @table
    def standardized_scores(self) -> Any:
        """The rotated scores, each of variance 1."""
        return self._scores_to_hand_out()

    @column
    def explained_variance_ratio(self) -> Any:
        """Each component's share of the total variance. Rotation keeps their sum."""
        return self._layout.label(self._ratio, [self._names], "explained_variance_ratio")

    @table
    def component_correlations(self) -> Any:
        """The correlations among the rotated scores: the identity unless it is oblique."""
        correlations = _correlations(self._rotation)
        return self._layout.label(correlations, [self._names] * 2, "component_correlations")

    @property
    def plot(self) -> ComponentPlots:
        """The plots. Call it for an overview, or one of its methods for a single plot."""
        return ComponentPlots(self, self._ratio, "Scaled loading")

    def summary(self) -> pd.DataFrame:
        """Return each component's variance (`eigenvalue`), `proportion` and `cumulative`."""
        return describe.variance_table(self._ratio * self._model.total, self._ratio, self._names)

    def transform(self, new: Data) -> Any:
        """Return the standardized, rotated scores of new rows.

        Parameters
        ----------
        new : DataFrame, Dataset or DataArray
            Matched by label, as in `PCAResult.transform`.

        Examples
        --------
        >>> notes = datasets.banknotes()
        >>> list(notes.pca.fit(2).rotate().transform(notes.tail()))
        ['RC1', 'RC2']
        """
        table = self._match(new)
        with table.computing() as matrix:
            scores = _rotated(self._fit.project(matrix), self._model, self._rotation)
        return table.layout.label(scores, [ROWS, self._names], self._scores_name)

    @property
    def _score_unit(self) -> Array:
        return np.ones(self._model.count)

    @property
    def _ratio(self) -> Array:
        return np.asarray(_variances(self._rotation, self._model.values) / self._model.total)

    @property
    def _directions(self) -> Array:
        return np.asarray((self._model.vectors * self._model.score_deviations) @ self._rotation)

    @property
    def _scaled_loadings(self) -> Array:
        return self._directions

    @property
    def _patterns(self) -> Array:
        return np.asarray(self._model.patterns @ self._rotation)

    @property
    def _correlations(self) -> Array:
        return np.asarray(self._model.correlations @ np.linalg.inv(self._rotation).T)

    def _unrotated(self, scores: Matrix) -> Matrix:
        weights = self._rotation.T * self._model.score_deviations
        return matrix_of(scores.map_rows(partial(_times, weights), len(weights)))

    def _tables(self) -> dict[str, pd.DataFrame]:
        return super()._tables() | {"loadings_table": self.loadings_table()}

    def _flipped(self, signs: Array) -> Self:
        fit = replace(self._fit, scores=self._scores * signs)
        return replace(self, _fit=fit, _rotation=self._rotation * signs)

    def _report(self) -> Report:
        model, options, layout, names = (self._model, self._fit.options, self._layout, self._names)
        rows = describe.rows_fact(int(model.n_obs), self._fit.scores.shape[0], options)
        excerpts = [
            describe.variance_excerpt(self.summary()),
            describe.loadings_excerpt(
                layout, model.shown(self._directions), names, "Scaled loadings"
            ),
        ]
        if self._method in _OBLIQUE:
            head, labels = _correlations(self._rotation)[:8, :8], list(names[:8])
            excerpts.append(
                Excerpt("Component correlations", labels, labels, head, ["loading"] * 8)
            )
        return Report(
            f"{self._method.title()} rotation of {describe.components(model.count)} of the "
            f"{describe.matrix_name(options)} matrix",
            {"Rows": rows, **describe.variable_facts(layout, model, self.excluded)},
            excerpts,
        )


def rotate(layout: Layout, fit: TableFit, method: str, normalize: bool) -> RotatedPCAResult[Any]:
    """Rotate the components of a fit."""
    check_choice("method", method, tuple(CRITERIA))
    if normalize not in (True, False):
        raise TypeError(f"normalize={normalize!r} must be True or False.")
    model = fit.model
    if (model.values <= 0).any():
        raise ValueError(
            "A component without variance cannot be rotated. Call "
            f"keep({np.count_nonzero(model.values > 0)}) first."
        )
    scaled = model.vectors * np.sqrt(model.values / model.values[0])
    rotation = CRITERIA[method](scaled, normalize)
    if not np.linalg.cond(rotation) < _DEGENERATE:
        raise ValueError(
            f"{method.title()} makes these components all but identical, as it does when one "
            "variable dominates. Fit with standardize=True, keep fewer, or use varimax."
        )
    shares = _variances(rotation, model.ratio)
    # Equal shares go in the order of their leading variables.
    order = np.lexsort((np.abs(scaled @ rotation).round(9).argmax(axis=0), -shares.round(10)))
    rotation = rotation[:, order] * conventional_signs(scaled @ rotation[:, order])
    own = replace(fit, scores=_rotated(fit.scores, model, rotation))
    return RotatedPCAResult(layout, component_names("RC", model.count), own, method, rotation)


def _rotated(scores: MaybeLazy, model: Model, rotation: Array) -> MaybeLazy:
    return matrix_of(scores).map_rows(partial(_times, _score_weights(model, rotation)), model.count)


def _score_weights(model: Model, rotation: Array) -> Array:
    return np.asarray(np.linalg.inv(rotation).T / model.score_deviations[:, None])


def _times(weights: Array, block: Block) -> Array:
    return times(block.peek(), weights)


def _correlations(rotation: Array) -> Array:
    return np.asarray(np.linalg.inv(rotation.T @ rotation))


def _variances(rotation: Array, values: Array) -> Array:
    """Share out the kept variance, as R's psych does for oblique components."""
    return np.asarray((_correlations(rotation) * ((rotation.T * values) @ rotation)).sum(axis=1))
