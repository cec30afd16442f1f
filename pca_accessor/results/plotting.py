"""The plots of one set of components."""

import math
from collections.abc import Hashable
from itertools import combinations
from typing import Any, Literal, Unpack, cast

import numpy as np
import pandas as pd

from pca_accessor.arguments import check_choice, check_count
from pca_accessor.arrays import Array
from pca_accessor.labels.ordering import as_axis
from pca_accessor.matrix.blocks import InMemory
from pca_accessor.results.base import Components
from pca_accessor.results.inference import Inference, IntervalMethod
from pca_accessor.results.observations import Observations
from pca_accessor.results.one_table import OneTable
from pca_accessor.results.plotting_base import Axes, Figure, MapOptions, Plots
from pca_accessor.results.plotting_variables import Kind, VariableView
lazy from pca_accessor import plotting


class ComponentPlots(Plots):
    """The plots of `PCAResult` and `RotatedPCAResult`.

    The methods share these arguments. Each returns its Axes, or the Figure if it has
    several panels.

    Parameters
    ----------
    x, y, components : label or int; for `components`, also a list
        Components, by name or by number from 1.
    color : label, pd.col expression or Series
        A column, or values matched to the rows. Up to 20 classes get a legend; numbers and
        ordered classes get a colour scale.
    style : label, pd.col expression or Series
        Classes to tell apart by marker.
    palette : list, dict or colormap
        The colours of `color`.
    ellipses : bool
        Draw, for each class, the ellipse that holds 95% of a normal sample.
    labels : True, label or Series
        Name the rows, or the outermost 30, by the index or by a column.
    **keywords
        For matplotlib, such as `alpha` and `s`, which may also name a column.
    kind : {"bar", "line", "heatmap"}
        By default, loadings are maps on a grid, and lines along an ordered axis or `lag`.
        Others are bars up to 12 variables, and then a heatmap.
    top : int
        Draw only the variables that matter most. That is the default beyond 60.
    projection : cartopy projection, or its name
        A name, such as "Robinson", is centred on the data.
    coastlines : bool
        Draw coastlines, which cartopy downloads once.
    cmap : colormap
        For maps and heatmaps.
    contours : bool, int or list
        Draw contour lines on maps.
    ax : Axes
        Draw the main panel there.

    Examples
    --------
    >>> result = datasets.banknotes().pca.fit(3)
    >>> result.plot.scores(1, 3, color="status", labels=True).get_ylabel()
    'PC3 (5.4%)'
    """

    def __init__(self, result: OneTable[Any], ratio: Array, loading: str = "Loading") -> None:
        super().__init__(result, ratio, loading)
        self._table, self._model = result, result._model
        self._vectors = self._model.shown(result._directions)

    def __call__(
        self, *, color: Any = None, ellipses: bool = False, **look: Unpack[MapOptions]
    ) -> Figure:
        """Draw an overview: pairs of scores and the scree, or for a field, maps beside series."""
        view, canvas = self._view(None, None, look), plotting.canvas
        if self._table._options.from_matrix:
            whole, panels = canvas.panels(None, 2, 2, 0.85, 0.9)
            self.scree(ax=panels[0])
            self.loadings(ax=panels[1])
        elif color is None and view.shape(self._vectors[:, 0]) == "map":
            whole = self._maps_and_series(view)
        else:
            pairs = list(combinations(self._chosen(None, 3), 2)) or [(0, -1)]
            whole, panels = canvas.panels(None, len(pairs) + 1, 2, 0.78, 0.8)
            points = self._points(color, None, None, ellipses, None, {})
            for i, pair in enumerate(pairs):
                self._scatter(panels[i], pair, points, key=i == min(1, len(pairs) - 1))
                self._levels(panels[i], pair, 20)
            self.scree(ax=panels[-1])
        return cast("Figure", whole)

    def scree(self, *, log: bool = False, ax: Axes | None = None) -> Axes:
        """Draw each component's variance, and the cumulative share."""
        total = float(self._model.total)
        own = plotting.canvas.axes(ax, 0.95, 0.85)
        plotting.scree.Scree(self._ratio * total, total, self._names, len(self._names)).draw(
            own, log
        )
        return own

    def scores(
        self,
        x: Hashable = None,
        y: Hashable = None,
        *,
        color: Any = None,
        style: Any = None,
        palette: Any = None,
        ellipses: bool = False,
        labels: Any = None,
        ax: Axes | None = None,
        **keywords: Any,
    ) -> Axes:
        """Draw the rows on two components. Levels of categories stand at their rows' mean."""
        pair, points = (
            self._pair(x, y),
            self._points(color, style, palette, ellipses, labels, keywords),
        )
        own = plotting.canvas.axes(ax, 1.0 if color is None else 1.1)
        self._scatter(own, pair, points)
        self._levels(own, pair, 40)
        return own

    def loadings(
        self,
        components: Components = None,
        *,
        kind: Kind = None,
        top: int | None = None,
        ax: Axes | None = None,
        **look: Unpack[MapOptions],
    ) -> Any:
        """Draw the loadings as maps, curves, bars or a heatmap, whichever suits the variables."""
        return self._vectors_plot(ax, self._view(kind, top, look), self._vectors, components)

    def patterns(
        self,
        components: Components = None,
        *,
        kind: Kind = None,
        top: int | None = None,
        ax: Axes | None = None,
        **look: Unpack[MapOptions],
    ) -> Any:
        """Draw, like `loadings`, the change in the data's units for one deviation of each score."""
        patterns = self._model.shown(self._table._patterns)
        return self._vectors_plot(ax, self._view(kind, top, look, True), patterns, components)

    def biplot(
        self,
        x: Hashable = None,
        y: Hashable = None,
        *,
        color: Any = None,
        style: Any = None,
        palette: Any = None,
        ellipses: bool = False,
        labels: Any = None,
        top: int | None = None,
        ax: Axes | None = None,
        **keywords: Any,
    ) -> Axes:
        """Draw the scores, and the loadings as arrows. Angles are true, unless a note says not."""
        pair, canvas = self._pair(x, y), plotting.canvas
        points = self._points(color, style, palette, ellipses, labels, keywords)
        own, names = canvas.axes(ax, 1.15, 1.05), points.names
        xy, tips = self._columns(self._scores, pair), self._columns(self._vectors, pair)
        points.names = None  # The arrows' labels are placed first.
        points.draw(own, xy)
        sample = xy[:: max(len(xy) // 50_000, 1)]
        spread = np.sqrt(np.nanmean(sample**2, axis=0))
        alike = spread.max() <= 4 * spread.min() or not spread.all()
        spread = np.ones(2) if alike else spread
        if (levels := self._table._options.levels) is not None:
            tips[levels >= 0] = np.nan
        lengths, reach = np.hypot(*tips.T), np.nanquantile(np.hypot(*(sample / spread).T), 0.97)
        most = self._most(top, 60, 15, lengths)
        chosen = plotting.points.longest(own, tips, most, "variables", self._fans(top))
        tips *= spread * (reach or 1.0) / np.fmax.reduce(lengths, initial=1e-300)
        # Under the points, unless those are so many that they would hide the arrows.
        depth = 0.9 if len(xy) <= 3000 and len(chosen) > 8 else 4
        name = self._view(None, None, {}).names
        plotting.points.arrows(own, tips, chosen, name, color=canvas.ink(0.8), zorder=depth)
        self._levels(own, pair, top or 40)
        plotting.points.name_outermost(own, xy, names)
        if alike:
            own.set_aspect("equal", adjustable="datalim")
        else:
            canvas.footnote(own, "the axes have different scales")
        canvas.zero_lines(own)
        canvas.label_axes(own, *map(self._title, pair))
        return own

    def correlation_circle(
        self,
        x: Hashable = None,
        y: Hashable = None,
        *,
        top: int | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw each variable's correlations with two components, inside the unit circle."""
        pair, canvas, points = self._pair(x, y), plotting.canvas, plotting.points
        own = canvas.axes(ax, 1.0, 1.15)
        tips = self._columns(self._model.shown(self._table._correlations), pair)
        lengths = np.hypot(*tips.T)
        chosen = points.longest(
            own, tips, self._most(top, 30, 20, lengths), "variables", self._fans(top)
        )
        points.faint(own, np.delete(tips, chosen, axis=0))
        points.arrows(own, tips, chosen, self._view(None, None, {}).names, color=canvas.colour(0))
        points.unit_circle(own)
        canvas.zero_lines(own)
        canvas.label_axes(own, *map(self._title, pair))
        return own

    def series(
        self,
        components: Components = None,
        *,
        stacked: bool = False,
        ax: Axes | None = None,
        **keywords: Any,
    ) -> Any:
        """Draw scores along the index, `stacked` in a panel each. Rows with gaps leave gaps."""
        return self._series(components, stacked, ax, np.s_[:], keywords)

    @staticmethod
    def _most(top: int | None, all_up_to: int, else_top: int, lengths: Array) -> int:
        if top is not None:
            check_count("top", top, 1)
        return top or (all_up_to if np.count_nonzero(lengths >= 0) <= all_up_to else else_top)

    def _fans(self, top: int | None) -> bool:
        named = self._layout.variable_index
        return top is None and not isinstance(named, pd.RangeIndex) and as_axis(named) is not None

    def _levels(self, ax: Axes, pair: tuple[int, int], most: int) -> None:
        """Draw each level of a category at the mean score of its rows."""
        model, levels = self._model, self._table._options.levels
        if levels is None or pair[1] < 0 or not (levels >= 0).any():
            return
        correlations = self._columns(model.shown(self._table._correlations), pair)
        correlations[levels < 0] = np.nan
        chosen = plotting.points.longest(ax, correlations, most, "levels")
        # An indicator's covariance with a score is its share times its rows' mean score.
        divisor = 1 - self._table._options.ddof / model.n_effective
        sizes = divisor * model.deviation[chosen] / model.mean[chosen]
        places = correlations[chosen] * sizes[:, None] / self._table._score_unit[list(pair)]
        plotting.points.named(ax, places, _level_names(self._layout.variable_labels(chosen)))

    def _maps_and_series(self, view: VariableView) -> Figure:
        chosen, canvas = self._chosen(None, 3), plotting.canvas
        first = view.maps(self._vectors[:, 0])[0][0]
        whole = canvas.figure(1.65, len(chosen) * max(0.72 * first.shape + 0.14, 0.45))
        grid, settings = (
            whole.add_gridspec(len(chosen), 2),
            plotting.maps.Look(**view.look).settings(first),
        )
        shared = None
        for row, j in enumerate(chosen):
            left = canvas.tidy(whole.add_subplot(grid[row, 0], **settings))
            view.draw_maps(left, self._vectors[:, [j]], [self._title(j)])
            shared = right = canvas.tidy(whole.add_subplot(grid[row, 1], sharex=shared))
            scores = np.asarray(self._scores[:, [j]])
            plotting.lines.series(right, self._layout.row_index, scores, [])
            canvas.zero_lines(right, "y")
            canvas.label_axes(right, y="Score")
            if j != chosen[-1]:
                left.set_xlabel("")
                right.set_xlabel("")
        self._note_unshown(left, None, chosen)
        return whole


class PCAPlots(ComponentPlots):
    """The plots of `PCAResult`: those of `ComponentPlots`, with intervals and outliers.

    Examples
    --------
    >>> result = datasets.penguins().pca.fit(standardize=True)
    >>> result.plot.biplot(color="species").get_xlabel()
    'PC1 (68.8%)'
    """

    def __init__(self, result: OneTable[Any]) -> None:
        super().__init__(result, result._model.ratio)

    def scree(
        self,
        *,
        log: bool = False,
        intervals: bool | IntervalMethod = False,
        parallel: bool = False,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the eigenvalues, the discarded ones too where known, and the cumulative share.

        `intervals` adds 95% intervals, by the method that it names, and `parallel` the limits of
        parallel analysis. A correlation fit has Kaiser's line.
        """
        model, fit, inference = self._model, self._table._fit, Inference(self._table)
        most = min(fit.options.dimensions(model.active), fit.spectra.max_rank)
        source = fit.spectra.source.matrix
        quick = (
            isinstance(source, InMemory) and math.prod(source.shape) * min(source.shape) <= 10**10
        )
        later = fit.spectra.known_values(insist=parallel or quick)[model.count : most]
        scree = plotting.scree.Scree(
            np.append(model.values, later), float(model.total), self._names, most
        )
        if intervals:
            method = "sandwich" if intervals is True else intervals
            found = inference.eigenvalue_intervals(method=method, rng=0)
            scree.bounds = found[["low", "high"]].to_numpy().T
        if fit.options.is_plain_correlation:
            scree.references["Kaiser's line"] = float(model.total) / min(
                int(np.count_nonzero(model.variances)), most
            )
        if parallel:
            assumed = inference._evidence.assumed("sandwich", None)
            scree.references["parallel analysis"] = inference._parallel_limits(assumed)
        own = plotting.canvas.axes(ax, 0.95, 0.85)
        scree.draw(own, log)
        return own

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
        rows, fit = Observations(self._table), self._table._fit
        views = [view]
        if view is None:
            views = []
            if fit.model.n_obs > fit.model.active.sum() + 1 or not np.isnan(
                rows.mahalanobis_limit(alpha)
            ):
                views += ["mahalanobis"] * (not (fit.spectra.correlations().values < 0).any())
            views += ["t2_spe"] * (not views or not fit.discards_nothing)
        check_choice("view", views[0], ("mahalanobis", "t2_spe"))
        whole, panels = plotting.canvas.panels(ax, len(views), 2, 0.85, 0.8)
        for panel, each in zip(panels, views, strict=False):
            if each == "mahalanobis":
                distance, limit = np.asarray(rows.mahalanobis), rows.mahalanobis_limit(alpha)
                plotting.monitoring.distances(panel, self._layout.row_index, distance, limit, alpha)
            else:
                plotting.monitoring.t2_against_spe(panel, *rows.plot._judged(alpha))
        return whole


def _level_names(labels: list[Any]) -> list[Hashable]:
    """Name levels by themselves, and by their variable too where that says too little."""
    bare = [str(each[1]) if isinstance(each, tuple) else each.partition("=")[2] for each in labels]
    vague = ("true", "false", "yes", "other")
    return [
        name
        if bare.count(name) == 1 and name[2:3].isalpha() and name.lower() not in vague
        else label
        for name, label in zip(bare, labels, strict=True)
    ]
