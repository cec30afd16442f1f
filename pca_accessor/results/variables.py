"""How the variables relate to the components."""

from typing import Any

from pca_accessor.labels.layout import VARIABLES
from pca_accessor.results.one_table import OneTable
from pca_accessor.results.properties import Input, Namespace, Of, like_input, per_variable


class RotatedVariables[Data: Input](Namespace, Of[Data]):
    """Tables of variables by components that keep their meaning under rotation.

    Examples
    --------
    >>> result = datasets.penguins().pca.fit(2, standardize=True).rotate()
    >>> result.variables.communalities.round(2).tolist()
    [0.85, 0.93, 0.91, 0.83]
    """

    def __init__(self, result: OneTable[Data]) -> None:
        self._result: OneTable[Data] = result
        self._model = result._model

    @like_input
    def correlations(self) -> Any:
        """The correlation of each variable with each component's scores."""
        return self._result._by_variable(self._result._correlations, "correlations")

    @per_variable
    def communalities(self) -> Any:
        """The share of each variable's variance that the kept components explain."""
        return self._result._layout.label(self._model.communalities, [VARIABLES], "communalities")

    @like_input
    def patterns(self) -> Any:
        """The regression on the standardized scores, in the data's own units."""
        return self._result._by_variable(self._result._patterns, "patterns", units=True)


class Variables[Data: Input](RotatedVariables[Data]):
    """Tables of variables by components, from `PCAResult.variables`.

    Examples
    --------
    >>> result = datasets.penguins().pca.fit(2, standardize=True)
    >>> result.variables.correlations.round(2)
    component           PC1   PC2
    bill_length_mm     0.76  0.52
    bill_depth_mm     -0.66  0.70
    flipper_length_mm  0.96  0.00
    body_mass_g        0.91  0.07
    """

    @like_input
    def covariances(self) -> Any:
        """The covariance of each analysed (scaled and weighted) variable with the scores."""
        covariances = self._model.vectors * self._model.values
        return self._result._by_variable(covariances, "covariances")

    @like_input
    def cos2(self) -> Any:
        """The share of each variable's variance that each component explains."""
        return self._result._by_variable(self._model.correlations**2, "cos2")

    @like_input
    def contributions(self) -> Any:
        """Each variable's share of each component. The shares sum to 1."""
        return self._result._by_variable(self._model.vectors**2, "contributions")
