"""What the plots of all results share: choosing components, and looking up rows."""

from collections.abc import Hashable
from typing import Any, TypedDict

import numpy as np
import pandas as pd
lazy import matplotlib.axes
lazy import matplotlib.figure

from pca_accessor.arrays import Array
from pca_accessor.hints import PLOT_KEYWORDS, refuse_foreign
from pca_accessor.io.display import shorten
from pca_accessor.results.base import Components, Result
from pca_accessor.results.plotting_variables import Kind, VariableView
from pca_accessor.results.properties import Namespace
lazy from pca_accessor import plotting

# Aliases, so that help() neither imports matplotlib nor needs it.
type Axes = matplotlib.axes.Axes
type Figure = matplotlib.figure.Figure


class MapOptions(TypedDict, total=False):
    """The keywords of maps. `ComponentPlots` describes them."""

    projection: Any
    coastlines: bool
    cmap: Any
    contours: Any


class Plots(Namespace):
    """What all plot namespaces share. matplotlib is imported on the first call."""

    def __init__(self, result: Result[Any], ratio: Array, loading: str = "Loading") -> None:
        self._result, self._ratio, self._loading = result, ratio, loading
        self._layout, self._names = result._layout, result._names

    def _title(self, j: int, ratio: Array | None = None) -> str:
        share = (self._ratio if ratio is None else ratio)[j]
        text = "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"
        return f"{shorten(self._names[j])} ({text})" if j >= 0 else ""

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

    @property
    def _scores(self) -> Any:
        self._result._options.require_rows("A plot of scores")
        return self._result._scores

    def _points(
        self,
        color: Any,
        style: Any,
        palette: Any,
        ellipses: bool,
        labels: Any,
        keywords: dict[str, Any],
    ) -> Any:
        """Look up what a scatter plot was asked to show of each row."""
        refuse_foreign(keywords, "A plot", PLOT_KEYWORDS)
        keywords = {name: value for name, value in keywords.items() if value is not None}
        layout, names = self._layout, None
        if labels is not None and labels is not False:
            names = layout.row_index if labels is True else pd.Index(layout.row_values(labels))
        for name in keywords.keys() & {"s", "alpha"}:
            if not np.isscalar(value := keywords[name]) or isinstance(value, str):
                keywords[name] = layout.row_values(value).to_numpy(dtype=float)
        colours, styles = (
            None if each is None else layout.row_values(each) for each in (color, style)
        )
        fit: Any = getattr(self._result, "_fit")  # noqa: B009
        weights = np.asarray(fit.weights) if ellipses and fit.weights is not None else None
        return plotting.points.Points(
            colours, styles, palette, ellipses, names, weights, keywords=keywords
        )

    def _scatter(self, ax: Axes, pair: tuple[int, int], points: Any, key: bool = True) -> Array:
        xy = self._columns(self._scores, pair)
        if pair[1] < 0:
            xy[:, 1], points.ellipses = np.arange(len(xy)), False
        points.draw(ax, xy, key)
        plotting.canvas.zero_lines(ax, "xy" if pair[1] >= 0 else "x")
        plotting.canvas.label_axes(ax, self._title(pair[0]), self._title(pair[1]) or "Row")
        return xy

    def _series(
        self,
        components: Components,
        stacked: bool,
        ax: Axes | None,
        rows: Any,
        style: dict[str, Any],
    ) -> Any:
        if stacked and ax is not None:
            raise ValueError("stacked=True makes a panel for each component, so it takes no ax=.")
        refuse_foreign(style, "A plot", PLOT_KEYWORDS)
        chosen, canvas = self._chosen(components, 6 if stacked else 3), plotting.canvas
        parts = [[j] for j in chosen] if stacked else [chosen]
        whole, panels = canvas.panels(ax, len(parts), 1, 1.3, 0.3 if stacked else 0.7, sharex=True)
        for i, (panel, part) in enumerate(zip(panels, parts, strict=True)):
            scores, titles = np.asarray(self._scores[:, part])[rows], [*map(self._title, part)]
            plotting.lines.series(
                panel, self._layout.row_index[rows], scores, [] if stacked else titles, i, **style
            )
            canvas.zero_lines(panel, "y")
            y = titles[0].replace(" (", "\n(") if stacked else "Score"
            canvas.label_axes(panel, None if panel is panels[-1] else "", y)
        self._note_unshown(panels[0], components, chosen)
        return whole

    def _note_unshown(self, ax: Axes, components: Components, chosen: list[int]) -> None:
        if components is None and len(chosen) < len(self._names):
            plotting.canvas.footnote(ax, f"first {len(chosen)} of {len(self._names):,} components")

    def _view(self, kind: Kind, top: int | None, look: Any, patterns: bool = False) -> VariableView:
        if unknown := look.keys() - MapOptions.__annotations__.keys():
            refuse_foreign(look, "A plot", PLOT_KEYWORDS)
            raise TypeError(f"This plot has no keyword {unknown.pop()}=.")
        quantity = "Change per SD" if patterns else self._loading
        return VariableView(self._layout, quantity, kind, top, dict(look), patterns)

    def _vectors_plot(
        self,
        ax: Axes | None,
        view: VariableView,
        vectors: Array,
        components: Components,
        errors: Any = None,
    ) -> Any:
        chosen = self._chosen(components, view.default_count(vectors[:, 0]))
        titles = [*map(self._title, chosen)]
        whole, panels = view.draw(
            ax, vectors[:, chosen], titles, None if errors is None else errors[:, chosen]
        )
        self._note_unshown(panels[0], components, chosen)
        return whole
