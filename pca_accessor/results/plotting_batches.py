"""The plots of results with many models: groups and windows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, cast

import numpy as np
import pandas as pd

from pca_accessor.arrays import Array
from pca_accessor.io.display import shorten
from pca_accessor.labels.matching import locate_label
from pca_accessor.models.windows.fit import RollingFit
from pca_accessor.results.base import Components, Result
from pca_accessor.results.by_group import ByGroup
from pca_accessor.results.plotting import Axes, Figure, Kind, Plots

_MOST_LINES = 12


class _ByGroupPlots(Plots, ABC):
    def __init__(self, result: ByGroup[Any]) -> None:
        super().__init__(result, result._model.pooled_ratio)
        self._groups, self._models = result._groups, result._model
        self._key = (
            ", ".join(str(name) for name in self._groups.labels.names if name is not None) or None
        )
        (self._fitted,) = result._fit.batch.fitted.nonzero()
        largest = np.argsort(-self._models.n_obs[self._fitted], kind="stable")[:_MOST_LINES]
        self._shown = self._fitted[np.sort(largest)]

    @abstractmethod
    def loadings(
        self, components: Components = None, *, kind: Kind = None, ax: Axes | None = None
    ) -> Any:
        """Draw the loadings."""

    def scores(
        self,
        x: Hashable = None,
        y: Hashable = None,
        *,
        color: Any = None,
        ellipses: bool = True,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw each group's scores about its own mean, with an ellipse that holds 95%."""
        pair, colours = self._pair(x, y), self._colours(color)
        if colours is None:
            codes = np.full(len(self._groups.labels) + 1, -1)
            codes[self._fitted] = np.arange(len(self._fitted))
            labels = self._groups.labels[self._fitted].to_flat_index()
            names = pd.Index(labels.astype(object).fillna("missing"), tupleize_cols=False)
            colours = pd.Series(
                pd.Categorical.from_codes(codes[self._groups.codes], names), name=self._key
            )
        own: Axes = self._draw.canvas.axes(ax)
        self._scatter(own, pair, colours, ellipses)
        return own

    def eigenvalues(self, components: Components = None, *, ax: Axes | None = None) -> Axes:
        """Draw the variance of each component in each group."""
        chosen = self._chosen(components, 8)
        own: Axes = self._draw.canvas.axes(ax, 1.1, 0.8)
        titles = pd.Index([self._title(j) for j in chosen])
        self._compare(own, titles, self._models.values[:, chosen], None, key=True)
        self._draw.canvas.label_axes(own, "", "Eigenvalue")
        return own

    def _compare(self, ax: Axes, index: pd.Index, values: Array, kind: Kind, key: bool) -> None:
        """Draw a row of `values` for each group, or for the largest of many."""
        labels = list(self._groups.labels[self._shown]) if key else []
        self._draw.profiles.profile(ax, index, values[self._shown].T, labels, kind, title=self._key)
        if len(self._shown) < len(self._fitted):
            self._draw.canvas.footnote(
                ax, f"largest {len(self._shown)} of {len(self._fitted):,} groups"
            )

    def __call__(self) -> Figure:
        """Draw an overview: loadings, eigenvalues and scores."""
        canvas = self._draw.canvas
        whole: Figure = canvas.figure(1.7, 1.45)
        panels = whole.subplot_mosaic("AA;BC")
        self.loadings(ax=canvas.tidy(panels["A"]))
        self.eigenvalues(ax=canvas.tidy(panels["B"]))
        self.scores(ax=canvas.tidy(panels["C"]))
        return whole


class GroupPlots(_ByGroupPlots):
    """The plots of `GroupedPCAResult`. Percentages are pooled over the groups.

    Arguments and return values are as in `ComponentPlots`.
    """

    def loadings(
        self, components: Components = None, *, kind: Kind = None, ax: Axes | None = None
    ) -> Any:
        """Compare the groups' loadings: a panel for each component, or a map for each group."""
        chosen, draw = self._chosen(components, 2), self._draw
        vectors = self._models.shown(self._models.vectors)
        pairs = [(member, j) for member in self._shown for j in chosen[: None if components else 1]]
        titles = [
            f"{self._title(j)}, {shorten(self._groups.labels[member])}" for member, j in pairs
        ]
        if kind is None and (maps := self._maps(ax, [vectors[m, :, j] for m, j in pairs], titles)):
            return maps
        whole, panels = draw.canvas.panels(ax, len(chosen), 2, 0.85, 0.8, sharey=True)
        for panel, j in zip(panels, chosen, strict=False):
            self._compare(
                panel, self._layout.variable_index, vectors[:, :, j], kind, panel is panels[-1]
            )
            draw.canvas.label_axes(panel, y=f"Loading on {self._title(j)}")
        return whole


class CommonPlots(_ByGroupPlots):
    """The plots of `CommonPCAResult`. Percentages are pooled over the groups.

    Arguments and return values are as in `ComponentPlots`.
    """

    def __init__(self, result: ByGroup[Any], errors: Callable[[], Array] | None) -> None:
        super().__init__(result)
        self._errors = errors

    def loadings(
        self, components: Components = None, *, kind: Kind = None, ax: Axes | None = None
    ) -> Any:
        """Draw the common loadings, with their standard errors after maximum likelihood."""
        first, errors = self._models[0], self._errors() if self._errors else None
        return self._loadings(ax, first.shown(first.vectors), components, kind, errors)


class RollingPlots(Plots):
    """The plots of `RollingPCAResult`. Percentages are pooled over the windows.

    Arguments and return values are as in `ComponentPlots`. For a panel, ``group=`` chooses
    the group to draw; the default is the first.
    """

    def __init__(self, result: Result[Any], fit: RollingFit, panel: pd.Index | None) -> None:
        super().__init__(result, result._model.pooled_ratio)
        self._fit, self._panel = fit, panel

    def __call__(self, *, group: Hashable = None) -> Figure:
        """Draw an overview: explained variance, and the leading loadings, over time."""
        chosen = self._chosen(None, 3)
        whole, panels = self._draw.canvas.panels(None, len(chosen) + 1, 1, 1.35, 0.46, sharex=True)
        self.explained_variance(group=group, ax=panels[0])
        self._loadings_over_time(panels[1:], chosen, group)
        panels[0].set_xlabel("")
        return cast("Figure", whole)

    def explained_variance(
        self, components: Components = None, *, group: Hashable = None, ax: Axes | None = None
    ) -> Axes:
        """Draw each component's share of the variance over time."""
        chosen, rows, draw = self._chosen(components, 6), self._rows(group), self._draw
        own: Axes = draw.canvas.axes(ax, 1.3, 0.7)
        ratio = self._fit.by_row(self._result._model.ratio[:, chosen])[rows]
        draw.lines.series(own, self._layout.row_index[rows], ratio, list(map(self._title, chosen)))
        draw.lines.percent(own)
        draw.canvas.label_axes(own, y="Explained variance")
        self._name_group(own, group)
        return own

    def loadings(
        self, components: Components = None, *, group: Hashable = None, ax: Axes | None = None
    ) -> Any:
        """Draw the loadings over time, in a panel for each component."""
        chosen = self._chosen(components, 3)
        whole, panels = self._draw.canvas.panels(ax, len(chosen), 1, 1.35, 0.46, sharex=True)
        self._loadings_over_time(panels, chosen, group)
        self._name_group(panels[0], group)
        return whole

    def series(
        self, components: Components = None, *, group: Hashable = None, ax: Axes | None = None
    ) -> Axes:
        """Draw the scores over time."""
        own = self._series(components, ax, self._rows(group))
        self._name_group(own, group)
        return own

    def _loadings_over_time(self, panels: list[Axes], chosen: list[int], group: Hashable) -> None:
        models, fit, rows, draw = (self._result._model, self._fit, self._rows(group), self._draw)
        strength = sum(np.nansum(models.vectors[:, :, j] ** 2, axis=0) for j in chosen)
        top = np.sort(np.argsort(-np.asarray(strength), kind="stable")[:_MOST_LINES])
        for panel, j in zip(panels, chosen, strict=False):
            values = np.where(models.active[:, top], models.vectors[:, top, j], np.nan)
            labels = self._layout.variable_labels(top) if panel is panels[0] else []
            draw.lines.series(panel, self._layout.row_index[rows], fit.by_row(values)[rows], labels)
            draw.canvas.zero_lines(panel, "y")
            draw.canvas.label_axes(
                panel, None if panel is panels[-1] else "", f"Loading on\n{self._title(j)}"
            )
        if len(top) < (p := models.active.shape[1]):
            draw.canvas.footnote(panels[0], f"strongest {len(top)} of {p:,} variables")

    def _rows(self, group: Hashable) -> Any:
        panel = self._panel
        if panel is None and group is not None:
            raise ValueError("group= is for panels, as from df.groupby(key).rolling(...).")
        return (
            np.s_[:]
            if panel is None
            else self._fit.rows_of(0 if group is None else locate_label(panel, group, "groups"))
        )

    def _name_group(self, ax: Axes, group: Hashable) -> None:
        if (panel := self._panel) is not None:
            self._draw.canvas.label_axes(ax, title=shorten(panel[0] if group is None else group))
