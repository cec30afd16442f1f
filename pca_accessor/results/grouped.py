"""A separate PCA for each group."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pca_accessor.arguments import check_count
from pca_accessor.arrays import slices
from pca_accessor.io import describe
from pca_accessor.io.display import Report
from pca_accessor.labels.layout import VARIABLES, Axis
from pca_accessor.labels.matching import locate_label
from pca_accessor.matrix.blocks import BLOCK_SIZE
from pca_accessor.matrix.memory import require_memory
from pca_accessor.models.inliers import FEWEST_SEARCHED
from pca_accessor.results.by_group import ByGroup
from pca_accessor.results.pca import PCAResult
from pca_accessor.results.plotting_batches import GroupPlots
from pca_accessor.results.properties import Input, Reasons, like_input
from pca_accessor.solvers.directions import largest_angle


@dataclass(frozen=True, eq=False, repr=False)
class GroupedPCAResult[Data: Input](ByGroup[Data]):
    """One PCA for each group, with signs that agree across groups.

    ``data.groupby(...).pca.fit`` returns it. ``result[label]`` is that group's
    `PCAResult`, and iterating gives the labels of the fitted groups.

    Examples
    --------
    >>> species = datasets.penguins().groupby("species")
    >>> result = species.pca.fit(1, standardize=True)
    >>> result.explained_variance_ratio.round(2)
    component   PC1
    species
    Adelie     0.58
    Chinstrap  0.68
    Gentoo     0.76
    >>> result["Gentoo"].n_obs
    123
    """

    _kind = "groups"
    _exported = ("loadings", "eigenvalues", "scores", "n_obs", "excluded_groups")

    @like_input
    def loadings(self) -> Any:
        """Unit eigenvectors, by group and variable."""
        axes: list[Axis] = [self._groups.labels, VARIABLES, self._names]
        return self._layout.label(self._model.shown(self._model.vectors), axes, "loadings")

    @property
    def excluded_groups(self) -> Reasons:
        """The reason for each group that could not be fitted, and so has NaN."""
        lost, needed = ~self._fit.batch.fitted, (self._fit.options.count or 1) + 1
        otherwise = "nothing varies" if self._fit.options.drops_rows else "too few values that vary"
        if self._fit.options.robust:
            needed, otherwise = 0, f"no majority to find among {FEWEST_SEARCHED} or more rows"
        reasons = [
            f"too few rows ({n} usable, {needed} needed)" if n < needed else otherwise
            for n in self._model.n_obs[lost].tolist()
        ]
        return pd.Series(reasons, self._groups.labels[lost], dtype=object, name="reason")

    @property
    def plot(self) -> GroupPlots:
        """The plots. Call it for an overview, or one of its methods for a single plot."""
        return GroupPlots(self)

    def angles(self, n_components: int | None = None) -> pd.DataFrame:
        """Return the largest principal angle between each two groups' components, in degrees.

        Parameters
        ----------
        n_components : int, optional
            How many leading components span the subspaces to compare. The default is all
            that were kept, or 1 if those span every variable, where all angles are zero.

        Examples
        --------
        >>> result = datasets.banknotes().groupby("status").pca.fit(1)
        >>> float(result.angles().loc["genuine", "counterfeit"].round())
        23.0
        """
        model, labels = self._model, self._groups.labels
        if n_components is None:
            n_components = model.count if model.count < model.active.sum(axis=1).max() else 1
        check_count("n_components", n_components, 1, model.count)
        n, vectors = len(labels), model.vectors[:, :, :n_components]
        require_memory(2 * n * n, f"The angles between {n:,} groups", "Compare fewer groups.")
        angles = np.zeros((n, n))
        for span in slices(n, BLOCK_SIZE // vectors.size):
            rest = slice(span.start, None)
            angles[span, rest] = largest_angle(vectors[span, None], vectors[rest])
        angles = np.triu(angles, 1)
        angles += angles.T + np.diag(0 * vectors[:, 0, -1])
        return pd.DataFrame(angles, labels.view(), labels.view())

    def __getitem__(self, label: Hashable) -> PCAResult[Data]:
        member = locate_label(self._groups.labels, label, "groups")
        if not self._fit.batch.fitted[member]:
            raise ValueError(f"The group {label!r} was not fitted. See excluded_groups.")
        (rows,) = (self._groups.codes == member).nonzero()
        fit = self._fit.member(member, rows)
        return PCAResult(self._layout.take_rows(rows), self._names[: fit.model.count], fit)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._groups.labels[self._fit.batch.fitted])

    def __len__(self) -> int:
        return int(self._fit.batch.fitted.sum())

    def _report(self) -> Report:
        facts, labels = self._facts(), self._groups.labels
        if not self._fit.batch.fitted.all():
            facts["Not fitted"] = describe.names(labels[~self._fit.batch.fitted])
        shown = self._model[:8]
        first = shown.shown(shown.vectors[:, :, :1])[:, :, 0].T
        return Report(
            f"PCA of each group's {describe.matrix_name(self._fit.options)} matrix: "
            + describe.components(self._model.count),
            facts,
            [
                describe.groups_excerpt(self._model, labels, self._names, shares=True),
                describe.loadings_excerpt(
                    self._layout, first, labels, f"Loadings on {self._names[0]}"
                ),
            ],
            describe.variable_notes(self._layout, self._model, self._fit.options),
        )
