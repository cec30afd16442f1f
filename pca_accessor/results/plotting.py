"""The plots of one set of components."""

from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import Any, Literal, cast

import numpy as np
import pandas as pd
lazy import matplotlib.axes
lazy import matplotlib.figure

from pca_accessor.arguments import check_choice
from pca_accessor.arrays import Array
from pca_accessor.io.display import shorten
from pca_accessor.labels.layout import VARIABLES
from pca_accessor.results.base import Components, Result
from pca_accessor.results.inference import Inference
from pca_accessor.results.observations import Observations
from pca_accessor.results.one_table import OneTable
from pca_accessor.results.properties import Namespace
lazy from pca_accessor import plotting

# Aliases, so that help() neither imports matplotlib nor needs it.
type Axes = matplotlib.axes.Axes
type Figure = matplotlib.figure.Figure
type Kind = Literal["bar", "line"] | None


class Plots(Namespace):
    """What all plot namespaces share. matplotlib is imported on the first call."""

    def __init__(self, result: Result[Any], ratio: Array, loading: str = "Loading") -> None:
        self._result, self._ratio, self._loading = result, ratio, loading
        self._layout, self._names = result._layout, result._names

    @property
    def _draw(self) -> Any:
        return plotting

    def _title(self, j: int) -> str:
        return f"{shorten(self._names[j])} ({self._ratio[j]:.1%})" if j >= 0 else ""

    def _chosen(self, components: Components, default: int) -> list[int]:
        if components is None:
            return list(range(min(default, len(self._names))))
        return self._result._positions(components)

    def _pair(self, x: Hashable, y: Hashable) -> tuple[int, int]:
        """Return two components. The second is -1 if there is only one."""
        first = self._chosen(x, 1)[0]
        others = [j for j in self._chosen(y, 2) if j != first or y is not None]
        return first, others[0] if others else -1

    @staticmethod
    def _columns(values: Any, pair: tuple[int, int]) -> Array:
        both = np.array(values[:, list(pair)])
        both[:, 1] *= pair[1] >= 0
        return both

    def _colours(self, color: Any) -> pd.Series[Any] | None:
        return None if color is None else self._layout.row_values(color)

    def _scatter(
        self,
        ax: Axes,
        pair: tuple[int, int],
        colours: Any,
        ellipses: bool,
        key: bool = True,
        names: pd.Index | None = None,
    ) -> None:
        xy = self._columns(self._result._scores, pair)
        if pair[1] < 0:
            xy[:, 1] = np.arange(len(xy))
        self._draw.points.scatter(ax, xy, colours, ellipses and pair[1] >= 0, key)
        self._draw.points.name_outermost(ax, xy, names)
        self._draw.canvas.zero_lines(ax, "xy" if pair[1] >= 0 else "x")
        self._draw.canvas.label_axes(ax, self._title(pair[0]), self._title(pair[1]) or "Row")

    def _series(self, components: Components, ax: Axes | None, rows: Any) -> Axes:
        chosen, draw = self._chosen(components, 3), self._draw
        own: Axes = draw.canvas.axes(ax, 1.3, 0.7)
        scores = np.asarray(self._result._scores[:, chosen])[rows]
        draw.lines.series(own, self._layout.row_index[rows], scores, list(map(self._title, chosen)))
        draw.canvas.zero_lines(own, "y")
        draw.canvas.label_axes(own, y="Score")
        self._note_unshown(own, components, chosen)
        return own

    def _note_unshown(self, ax: Axes, components: Components, chosen: list[int]) -> None:
        if components is None and len(chosen) < len(self._names):
            self._draw.canvas.footnote(
                ax, f"first {len(chosen)} of {len(self._names):,} components"
            )

    def _row_names(self, labels: Any) -> pd.Index | None:
        if labels is None or labels is False:
            return None
        return (
            self._layout.row_index if labels is True else pd.Index(self._layout.row_values(labels))
        )

    def _maps(self, ax: Axes | None, vectors: Sequence[Array], titles: Sequence[str]) -> Any:
        """Draw a map of each vector in each field, or return None if there is no grid."""
        draw, maps = self._draw, []
        for vector, title in zip(vectors, titles, strict=True):
            fields = draw.profiles.mappable(self._layout.label(vector, [VARIABLES], ""))
            maps += [(f, f"{title}, {shorten(f.name)}" if f.name else title) for f in fields]
        if not maps:
            return None
        columns = 2 if len(maps) == len(vectors) else len(maps) // len(vectors)
        whole, panels = draw.canvas.panels(ax, len(maps), columns, 0.8, 0.6)
        for panel, (field, title) in zip(panels, maps, strict=False):
            draw.profiles.field_map(panel, field, title, self._loading)
        return whole

    def _loadings(
        self,
        ax: Axes | None,
        loadings: Array,
        components: Components,
        kind: Kind,
        errors: Any = None,
    ) -> Any:
        if kind is not None:
            check_choice("kind", kind, ("bar", "line"))
        chosen = self._chosen(components, 4)
        if kind is None and (
            maps := self._maps(ax, list(loadings.T[chosen]), list(map(self._title, chosen)))
        ):
            return maps
        chosen, draw = self._chosen(components, 3), self._draw
        index = self._layout.variable_index
        # Lines over many variables are told apart only in panels of their own.
        parts = [[j] for j in chosen] if len(index) > 40 and ax is None else [chosen]
        whole, panels = draw.canvas.panels(ax, len(parts), 1, 1.2, 0.4, sharex=True)
        for panel, part in zip(panels, parts, strict=True):
            bars = None if errors is None else errors[:, part]
            titles = list(map(self._title, part))
            draw.profiles.profile(panel, index, loadings[:, part], titles, kind, bars)
            x = None if panel is panels[-1] else ""
            draw.canvas.label_axes(panel, x, self._loading + " \u00b1 SE" * (errors is not None))
        self._note_unshown(panels[0], components, chosen)
        return whole


class ComponentPlots(Plots):
    """The plots of `PCAResult` and `RotatedPCAResult`.

    The methods share these arguments. Each returns its Axes, or the Figure if it has
    several panels.

    Parameters
    ----------
    x, y, components : label or int; for `components`, also a list
        Components, by name or by number from 1.
    color : label or Series
        A column, or values matched to the rows: groups get a legend, and numbers a colour bar.
    ellipses : bool
        Draw, for each group, the ellipse that holds 95% of a normal sample.
    labels : True, label or Series
        Name the rows, or the outermost 30, by the index or by a column.
    kind : {"bar", "line"}
        By default, loadings are maps on a grid, bars if they are few, and else lines.
    ax : Axes
        Draw the main panel there.

    Examples
    --------
    >>> result = datasets.banknotes().pca.fit(3)
    >>> result.plot.scores(1, 3, color="status", labels=True).get_ylabel()
    'PC3 (5.4%)'
    """

    def __init__(
        self,
        result: Result[Any],
        ratio: Array,
        loadings: Array,
        correlations: Array,
        loading: str = "Loading",
    ) -> None:
        super().__init__(result, ratio, loading)
        self._vectors, self._correlations = loadings, result._model.shown(correlations)

    def __call__(self, *, color: Any = None, ellipses: bool = False) -> Figure:
        """Draw an overview: pairs of the first three components' scores, and the scree."""
        pairs = list(combinations(self._chosen(None, 3), 2)) or [(0, -1)]
        whole, panels = self._draw.canvas.panels(None, len(pairs) + 1, 2, 0.78, 0.75)
        colours = self._colours(color)
        for i, pair in enumerate(pairs):
            self._scatter(panels[i], pair, colours, ellipses, key=i == min(1, len(pairs) - 1))
        self.scree(ax=panels[-1])
        return cast("Figure", whole)

    def scree(self, *, ax: Axes | None = None) -> Axes:
        """Draw each kept component's share of the variance, and the cumulative share."""
        return self._scree(ax, None)

    def scores(
        self,
        x: Hashable = None,
        y: Hashable = None,
        *,
        color: Any = None,
        ellipses: bool = False,
        labels: Any = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the rows on two components. Each ellipse holds 95% of a normal group."""
        pair, colours = self._pair(x, y), self._colours(color)
        names = self._row_names(labels)
        own: Axes = self._draw.canvas.axes(ax)
        self._scatter(own, pair, colours, ellipses, names=names)
        return own

    def loadings(
        self, components: Components = None, *, kind: Kind = None, ax: Axes | None = None
    ) -> Any:
        """Draw loadings as maps for a grid, else as bars or, with ``kind="line"``, as lines."""
        return self._loadings(ax, self._vectors, components, kind)

    def biplot(
        self,
        x: Hashable = None,
        y: Hashable = None,
        *,
        color: Any = None,
        ellipses: bool = False,
        labels: Any = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the scores, and the loadings as arrows of one common scale. Angles are true."""
        pair, colours, draw = self._pair(x, y), self._colours(color), self._draw
        names = self._row_names(labels)
        own: Axes = draw.canvas.axes(ax, 1.1, 1.0)
        xy, tips = (self._columns(self._result._scores, pair), self._columns(self._vectors, pair))
        draw.points.scatter(own, xy, colours, ellipses)
        lengths = np.hypot(*xy.T)
        reach = np.nanquantile(lengths, 0.95) if np.nanmax(lengths, initial=0) > 0 else 1.0
        tips *= reach / max(np.nanmax(np.hypot(*tips.T)), 1e-300)
        draw.points.arrows(own, tips, self._layout.variable_labels, draw.canvas.ink(0.85))
        draw.points.name_outermost(own, xy, names)
        own.set_aspect("equal", adjustable="datalim")
        draw.canvas.zero_lines(own)
        draw.canvas.label_axes(own, *map(self._title, pair))
        return own

    def correlation_circle(
        self, x: Hashable = None, y: Hashable = None, *, ax: Axes | None = None
    ) -> Axes:
        """Draw each variable's correlations with two components, inside the unit circle."""
        pair, draw = self._pair(x, y), self._draw
        own: Axes = draw.canvas.axes(ax, 0.95, 1.1)
        tips = self._columns(self._correlations, pair)
        draw.points.arrows(own, tips, self._layout.variable_labels, draw.canvas.colour(0))
        draw.points.unit_circle(own)
        draw.canvas.zero_lines(own)
        draw.canvas.label_axes(own, *map(self._title, pair))
        return own

    def series(self, components: Components = None, *, ax: Axes | None = None) -> Axes:
        """Draw scores along the index. Rows with gaps leave gaps."""
        return self._series(components, ax, np.s_[:])

    def _scree(self, ax: Axes | None, bounds: Array | None) -> Axes:
        own: Axes = self._draw.canvas.axes(ax, 0.9, 0.8)
        self._draw.lines.scree(
            own, self._ratio, bounds, float(self._result._model.total), self._names
        )
        return own


class PCAPlots(ComponentPlots):
    """The plots of `PCAResult`: those of `ComponentPlots`, with intervals and outliers.

    Examples
    --------
    >>> result = datasets.penguins().pca.fit(standardize=True)
    >>> result.plot.biplot(color="species").get_xlabel()
    'PC1 (68.8%)'
    """

    def __init__(self, result: OneTable[Any]) -> None:
        model = result._model
        super().__init__(result, model.ratio, model.shown(model.vectors), model.correlations)
        self._pca = result

    def scree(self, *, intervals: bool = False, ax: Axes | None = None) -> Axes:
        """Draw each kept component's share, the cumulative share, and optional 95% intervals."""
        if not intervals:
            return self._scree(ax, None)
        bounds = Inference(self._pca).eigenvalue_intervals()[["low", "high"]].to_numpy().T
        return self._scree(ax, bounds / self._pca._model.total)

    def outliers(
        self,
        alpha: float = 0.05,
        *,
        view: Literal["mahalanobis", "t2_spe"] | None = None,
        ax: Axes | None = None,
    ) -> Any:
        """Draw Mahalanobis distances by row, and T2 against SPE, naming the extremes.

        By default, each `view` that says something: distances need more rows than
        variables, and SPE needs discarded components.
        """
        rows, fit, draw = Observations(self._pca), self._pca._fit, self._draw
        views = [view]
        if view is None:
            views = []
            if fit.model.n_obs > fit.model.active.sum() + 1 or not np.isnan(
                rows.mahalanobis_limit(alpha)
            ):
                views += ["mahalanobis"] * (not (fit.spectra.correlations().values < 0).any())
            views += ["t2_spe"] * (not views or not fit.discards_nothing)
        check_choice("view", views[0], ("mahalanobis", "t2_spe"))
        whole, panels = draw.canvas.panels(ax, len(views), 2, 0.85, 0.8)
        for panel, each in zip(panels, views, strict=False):
            if each == "mahalanobis":
                distance, limit = (np.asarray(rows.mahalanobis), rows.mahalanobis_limit(alpha))
                draw.lines.distances(panel, self._layout.row_index, distance, limit, alpha)
            else:
                draw.lines.t2_against_spe(panel, Observations(self._pca._flat).outliers(alpha))
        return whole
