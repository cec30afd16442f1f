"""The plots of results with many models: groups and windows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd

from pca_accessor.arrays import Array
from pca_accessor.io.display import counted, shorten
from pca_accessor.labels.matching import is_dated, locate_label
from pca_accessor.models.windows.fit import RollingFit
from pca_accessor.results.base import Components, Result
from pca_accessor.results.by_group import ByGroup
from pca_accessor.results.plotting_base import Axes, Figure, MapOptions, Plots
from pca_accessor.results.plotting_variables import Kind, VariableView
lazy from pca_accessor import plotting

_MOST_LINES = 8
_MOST_GROUPS, _MOST_MAPS = 200, 36


class _ByGroupPlots(Plots, ABC):
    def __init__(self, result: ByGroup[Any]) -> None:
        super().__init__(result, result._model.pooled_ratio)
        self._groups, self._models = result._groups, result._model
        (self._fitted,) = result._fit.batch.fitted.nonzero()
        self._shown = self._largest(_MOST_GROUPS)

    @abstractmethod
    def loadings(self, components: Components = None, *, ax: Axes | None = None) -> Any:
        """Draw the loadings."""

    def scores(
        self,
        x: Hashable = None,
        y: Hashable = None,
        *,
        color: Any = None,
        style: Any = None,
        palette: Any = None,
        ellipses: bool = True,
        labels: Any = None,
        ax: Axes | None = None,
        **keywords: Any,
    ) -> Axes:
        """Draw each group's scores about its own mean, with an ellipse that holds 95%."""
        pair, points = (
            self._pair(x, y),
            self._points(color, style, palette, ellipses, labels, keywords),
        )
        own = plotting.canvas.axes(ax, 1.1)
        if color is None:
            points.key = self._key(palette)
            codes = pd.Index(self._shown).get_indexer(pd.Index(self._groups.codes))
            classes = pd.Categorical.from_codes(codes, pd.RangeIndex(len(self._shown)))
            points.colour = pd.Series(classes, name=points.key.title)
            self._note_groups(own, self._shown)
        self._scatter(own, pair, points)
        return own

    def eigenvalues(self, components: Components = None, *, ax: Axes | None = None) -> Axes:
        """Draw the variance of each component in each group."""
        chosen, key = self._chosen(components, 8), self._key()
        own = plotting.canvas.axes(ax, 1.1, 0.8)
        values = self._models.values[np.ix_(self._shown, chosen)].T
        key.show(own, plotting.profiles.bars(own, [*map(self._title, chosen)], values, key, None))
        plotting.canvas.label_axes(own, "", "Eigenvalue")
        self._note_groups(own, self._shown)
        self._note_unshown(own, components, chosen)
        return own

    def _largest(self, most: int) -> Array:
        order = np.argsort(-self._models.n_obs[self._fitted], kind="stable")
        return np.asarray(self._fitted[np.sort(order[:most])])

    def _key(self, palette: Any = None) -> Any:
        """Return the groups' colours: on a scale, if they are ordered and more than a few."""
        labels = self._groups.labels
        title = ", ".join(str(name) for name in labels.names if name is not None) or None
        ranked = labels.dtype.kind in "iuf" or is_dated(labels) or labels.dtype.kind == "m"
        ordered = getattr(labels, "ordered", False) or (ranked and len(self._shown) > 8)
        labels = labels[self._shown].to_flat_index()
        labels = labels.astype(object).fillna("missing") if labels.hasnans else labels
        return plotting.keys.Key.of(labels, title, ordered, palette)

    def _note_groups(self, ax: Axes, shown: Array) -> None:
        if len(shown) < len(self._fitted):
            plotting.canvas.footnote(ax, f"largest {len(shown)} of {len(self._fitted):,} groups")
        if lost := int(np.count_nonzero(self._groups.sizes)) - len(self._fitted):
            plotting.canvas.footnote(ax, f"{counted(lost, 'group')} could not be fitted")

    def __call__(self) -> Figure:
        """Draw an overview: loadings, eigenvalues and scores. For a field, the maps."""
        canvas, view = plotting.canvas, self._view(None, None, {})
        if view.shape(np.zeros(self._models.mean.shape[1])) == "map":
            return cast("Figure", self.loadings().figure)
        has_rows = not self._result._options.from_matrix
        whole = canvas.figure(1.7, 1.45)
        panels = whole.subplot_mosaic("AA;BC" if has_rows else "A;B")
        self.loadings(ax=canvas.tidy(panels["A"]))
        self.eigenvalues(ax=canvas.tidy(panels["B"]))
        if has_rows:
            self.scores(ax=canvas.tidy(panels["C"]))
            if legend := panels["B"].get_legend():  # The scores' legend has the same colours.
                legend.remove()
        return whole


class GroupPlots(_ByGroupPlots):
    """The plots of `GroupedPCAResult`. A map has its group's percentage, and others are pooled.

    Arguments and return values are as in `ComponentPlots`.
    """

    def loadings(
        self,
        components: Components = None,
        *,
        kind: Kind = None,
        top: int | None = None,
        ax: Axes | None = None,
        **look: Unpack[MapOptions],
    ) -> Any:
        """Compare the groups' loadings: a panel for each component, or a map for each group."""
        return self._compare(ax, self._view(kind, top, look), self._models.vectors, components)

    def patterns(
        self,
        components: Components = None,
        *,
        kind: Kind = None,
        top: int | None = None,
        ax: Axes | None = None,
        **look: Unpack[MapOptions],
    ) -> Any:
        """Compare, like `loadings`, the groups' patterns in the data's units."""
        return self._compare(
            ax, self._view(kind, top, look, True), self._models.patterns, components
        )

    def _compare(
        self, ax: Axes | None, view: VariableView, vectors: Array, components: Components
    ) -> Any:
        vectors, canvas, shown = self._models.shown(vectors), plotting.canvas, self._shown
        labels, ratio = self._groups.labels, self._models.ratio
        if view.shape(vectors[shown[0], :, 0]) == "map":
            chosen, shown = self._chosen(components, 1), self._largest(_MOST_MAPS)
            pairs = [(member, j) for j in chosen for member in shown]
            titles = [f"{self._title(j, ratio[m])}, {shorten(labels[m])}" for m, j in pairs]
            values = np.column_stack([vectors[m, :, j] for m, j in pairs])
            whole, panels = view.draw_maps(ax, values, titles, [j for _, j in pairs])
        else:
            chosen, key = self._chosen(components, 2)[: None if ax is None else 1], self._key()
            whole, panels = canvas.panels(ax, len(chosen), 1, 1.3, 0.6)
            for panel, j in zip(panels, chosen, strict=True):
                title = f"{view.label} on {self._title(j)}"
                if view.kind == "heatmap":
                    replace(view, quantity=title).draw(
                        panel, vectors[shown, :, j].T, [*map(shorten, labels[shown])]
                    )
                    continue
                handles = view.profile(panel, vectors[shown, :, j].T, key)
                canvas.label_axes(panel, y=title)
                if panel is panels[0]:
                    key.show(panel, handles)
        self._note_groups(panels[0], shown)
        self._note_unshown(panels[0], components, chosen)
        return whole


class CommonPlots(_ByGroupPlots):
    """The plots of `CommonPCAResult`. Percentages are pooled over the groups.

    Arguments and return values are as in `ComponentPlots`.
    """

    def __init__(self, result: ByGroup[Any], errors: Callable[[], Array] | None) -> None:
        super().__init__(result)
        self._errors = errors

    def loadings(
        self,
        components: Components = None,
        *,
        kind: Kind = None,
        top: int | None = None,
        ax: Axes | None = None,
        **look: Unpack[MapOptions],
    ) -> Any:
        """Draw the common loadings, with any standard errors on bars and lines."""
        first, view = self._models[0], self._view(kind, top, look)
        vectors = first.shown(first.vectors)
        errors = (
            self._errors()
            if self._errors and view.shape(vectors[:, 0]) in ("bar", "line")
            else None
        )
        return self._vectors_plot(ax, view, vectors, components, errors)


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
        whole, panels = plotting.canvas.panels(None, len(chosen) + 1, 1, 1.35, 0.46, sharex=True)
        self.explained_variance(group=group, ax=panels[0])
        self._loadings_over_time(panels[1:], chosen, group)
        panels[0].set_xlabel("")
        return cast("Figure", whole)

    def explained_variance(
        self, components: Components = None, *, group: Hashable = None, ax: Axes | None = None
    ) -> Axes:
        """Draw each component's share of the variance over time."""
        chosen, rows = self._chosen(components, 6), self._rows(group)
        own: Axes = plotting.canvas.axes(ax, 1.3, 0.7)
        ratio = self._fit.by_row(self._result._model.ratio[:, chosen])[rows]
        plotting.lines.series(
            own, self._layout.row_index[rows], ratio, list(map(self._title, chosen))
        )
        plotting.lines.percent(own)
        plotting.canvas.label_axes(own, y="Explained variance")
        self._name_group(own, group)
        self._note_unshown(own, components, chosen)
        return own

    def loadings(
        self, components: Components = None, *, group: Hashable = None, ax: Axes | None = None
    ) -> Any:
        """Draw the loadings over time, in a panel for each component."""
        chosen = self._chosen(components, 3)
        whole, panels = plotting.canvas.panels(ax, len(chosen), 1, 1.35, 0.46, sharex=True)
        self._loadings_over_time(panels, chosen, group)
        self._name_group(panels[0], group)
        self._note_unshown(panels[0], components, chosen[: len(panels)])
        return whole

    def series(
        self,
        components: Components = None,
        *,
        stacked: bool = False,
        group: Hashable = None,
        ax: Axes | None = None,
        **keywords: Any,
    ) -> Any:
        """Draw the scores over time, `stacked` in a panel each."""
        whole = self._series(components, stacked, ax, self._rows(group), keywords)
        self._name_group(whole.figure.axes[0] if stacked else whole, group)
        return whole

    def _loadings_over_time(self, panels: list[Axes], chosen: list[int], group: Hashable) -> None:
        models, fit, rows = self._result._model, self._fit, self._rows(group)
        strength = np.nansum(models.vectors[:, :, chosen] ** 2, axis=0)
        most = _MOST_LINES if len(strength) > 12 else 12
        top = np.sort(VariableView(self._layout, "", top=most).rows(strength))
        for panel, j in zip(panels, chosen, strict=False):
            values = np.where(models.active[:, top], models.vectors[:, top, j], np.nan)
            labels = self._layout.variable_labels(top) if panel is panels[0] else []
            plotting.lines.series(
                panel, self._layout.row_index[rows], fit.by_row(values)[rows], labels
            )
            plotting.canvas.zero_lines(panel, "y")
            plotting.canvas.label_axes(
                panel, None if panel is panels[-1] else "", f"Loading on\n{self._title(j)}"
            )
        if len(top) < (p := models.active.shape[1]):
            plotting.canvas.footnote(panels[0], f"strongest {len(top)} of {p:,} variables")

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
            plotting.canvas.label_axes(ax, title=shorten(panel[0] if group is None else group))
