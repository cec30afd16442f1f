"""What results with a model for each group have in common."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pca_accessor.arrays import Array, MaybeLazy
from pca_accessor.io import describe
from pca_accessor.io.display import counted
from pca_accessor.labels.inputs import Groups, embedded, match_groups
from pca_accessor.labels.layout import ROWS, Axis
from pca_accessor.labels.matching import find_labels, listing
from pca_accessor.labels.pandas.frame import product_index
from pca_accessor.model import Model
from pca_accessor.models.groups import GroupedFit
from pca_accessor.prepare.embedding import Embedding
from pca_accessor.results.base import Result
from pca_accessor.results.properties import Input, column, table


@dataclass(frozen=True, eq=False, repr=False)
class ByGroup[Data: Input](Result[Data]):
    """Scores on the ungrouped rows, and tables by group."""

    _fit: GroupedFit
    _groups: Groups

    @table
    def scores(self) -> Any:
        """Each row's scores about its own group's mean, in the order of the ungrouped input.

        NaN for a row with gaps or without a group.
        """
        return self._scores_to_hand_out()

    @table
    def eigenvalues(self) -> Any:
        """The variance of each component in each group."""
        return self._by_group(self._model.values.copy(), "eigenvalues")

    @table
    def explained_variance_ratio(self) -> Any:
        """Each component's share of each group's total variance."""
        return self._by_group(self._model.ratio, "explained_variance_ratio")

    @column
    def n_obs(self) -> Any:
        """The number of usable rows in each group."""
        return self._layout.label(self._model.n_obs.copy(), [self._groups.labels], "n_obs")

    def summary(self) -> pd.DataFrame:
        """Return `eigenvalue`, `proportion` and `cumulative` by group and component."""
        index = product_index(self._groups.labels, self._names)
        return describe.variance_table(self._model.values, self._model.ratio, index)

    def transform(self, new: Any) -> Any:
        """Return the scores of new rows, each under its own group's model.

        Parameters
        ----------
        new : groupby
            Such as ``new.groupby("species")``. Each of its groups must have been fitted.

        Examples
        --------
        >>> notes = datasets.banknotes()
        >>> result = notes.groupby("status").pca.fit(2)
        >>> result.transform(notes.tail().groupby("status")).shape
        (5, 2)
        """
        self._options.require_rows("Scoring new rows")
        lags = self._layout.lags
        needed = Embedding(lags).needed(self._model.ever_active)
        table, groups = match_groups(self._layout.as_given, new, needed)
        table = embedded(table, groups.codes, lags)
        groups = groups.observed()
        known = find_labels(groups.labels, self._groups.labels, "The fitted groups")
        unseen = (known < 0) | (self._groups.sizes[known] == 0)
        if unseen.any():
            raise ValueError(
                f"The group {listing(groups.labels[unseen])} was not in the fitted data, so it "
                "has no mean or model. Drop its rows, or fit again with them."
            )
        with table.computing(busy=True) as matrix:
            scores = self._fit.batch.scores(matrix, np.append(known, -1)[groups.codes])
        return table.layout.label(scores, [ROWS, self._names], "scores")

    @property
    def _members(self) -> tuple[list[Axis], Model]:
        return [self._groups.labels], self._model

    def _by_group(self, values: Any, name: str) -> Any:
        return self._layout.label(values, [self._groups.labels, self._names], name)

    @property
    def _model(self) -> Model:
        return self._fit.batch.models

    @property
    def _scores(self) -> MaybeLazy:
        return self._fit.scores

    def _flipped(self, signs: Array) -> Self:
        return replace(self, _fit=self._fit.flipped(signs, self._groups.codes))

    def _facts(self) -> dict[str, str]:
        labels, used = (self._groups.labels, int(self._model.n_obs[self._fit.batch.fitted].sum()))
        keys = [name for name in labels.names if name is not None]
        why = "gaps or no fitted group"
        return {
            "Groups": counted(len(labels), "group")
            + (f" by {describe.names(keys)}" if keys else ""),
            "Rows": describe.rows_fact(used, self._scores.shape[0], self._fit.options, why),
            **describe.variable_facts(self._layout, self._model, self.excluded),
        }
