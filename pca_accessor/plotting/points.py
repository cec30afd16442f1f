"""Scatter plots of scores, and arrows for variables."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import PathCollection
from matplotlib.patches import Circle, Ellipse

from pca_accessor.arrays import Array
from pca_accessor.plotting import canvas, keys
from pca_accessor.plotting.labelling import PointLabels
from pca_accessor.scatter.row_sets import rows_by_code

_MOST_POINTS = 20_000
#: So few distinct whole numbers are taken for classes.
_MOST_CODES = 12
_MOST_NAMED = 30
#: The radius, in standard deviations, that holds 95% of a bivariate normal.
_RADIUS = float(np.sqrt(-2 * np.log(0.05)))


@dataclass
class Points:
    """How to draw rows. The Series and arrays have a value for each."""

    colour: pd.Series[Any] | None = None
    style: pd.Series[Any] | None = None
    palette: Any = None
    ellipses: bool = False
    names: pd.Index | None = None
    weights: Array | None = None
    #: The colours of the classes, where other panels share them.
    key: keys.Key | None = None
    #: For matplotlib.
    keywords: dict[str, Any] = field(default_factory=dict)

    def draw(self, ax: Axes, xy: Array, with_key: bool = True) -> None:
        """Draw the points, coloured by classes or by numbers, with a legend or colour bar."""
        complete = np.flatnonzero(~np.isnan(xy[:, 0] + xy[:, 1]))
        colour, entries = self.colour, list[tuple[Any, Hashable]]()
        numeric = colour is not None and not _is_grouping(colour, self.ellipses)
        codes, key = np.zeros(len(xy), int), keys.Key(pd.Index([0]), [canvas.colour(0)])
        if colour is not None and not numeric:
            codes, key = self._classes(ax, colour)
            entries += [] if key.is_bar else zip(key.dots(), key.labels, strict=True)
        shown = thinned(ax, xy, complete, codes)
        shapes, labels = (codes * 0, []) if self.style is None else _shapes(self.style, complete)
        for code, own in rows_by_code(codes[shown], len(key.labels)):
            ink = canvas.GREY if code < 0 else key.colours[code]
            for shape, part in rows_by_code(shapes[rows := shown[own]], len(labels)):
                marker = canvas.MARKERS[shape] if labels else key.marker(max(code, 0))
                look = self._look(len(shown), len(xy), rows[part], marker)
                if numeric:
                    self._by_number(ax, xy, rows[part], look, with_key and not shape)
                else:
                    look.setdefault("color", ink)
                    ax.scatter(xy[rows[part], 0], xy[rows[part], 1], **look)
        for code, own in rows_by_code(codes[complete], len(key.labels)) if self.ellipses else ():
            if code >= 0 and not numeric:
                weights = None if self.weights is None else self.weights[complete[own]]
                _ellipse(ax, xy[complete[own]], weights, key.colours[code], len(key.labels) <= 8)
        if labels:
            entries = [(keys.dot(handle.get_color(), "s"), name) for handle, name in entries]
            entries += [
                (keys.dot(canvas.ink(0.7), canvas.MARKERS[i]), x) for i, x in enumerate(labels)
            ]
        if (codes[shown] < 0).any():
            entries.append(
                (
                    keys.dot(canvas.GREY, "o"),
                    "other"
                    if colour is not None and colour[codes < 0].notna().any()
                    else "missing",
                )
            )
        if with_key:
            self._show_key(ax, key, entries, numeric)
        name_outermost(ax, xy, self.names)

    def _show_key(self, ax: Axes, key: keys.Key, entries: list[Any], numeric: bool) -> None:
        handles, labels = [each[0] for each in entries], [each[1] for each in entries]
        if key.is_bar:
            key.show(ax, [])
        if entries and (key.is_bar or numeric):
            canvas.legend(ax, handles, labels)
            ax.get_legend().set(bbox_to_anchor=None, loc="best")  # type: ignore[union-attr]
        elif entries:
            names = [each.name for each in (self.colour, self.style) if each is not None]
            title = ", ".join(str(name) for name in names if name is not None) or None
            canvas.legend(ax, handles, labels, title)

    def _look(self, count: int, n: int, rows: Array, marker: str) -> dict[str, Any]:
        given = {
            k: np.asarray(v)[rows] if np.shape(v) == (n,) and k in ("s", "alpha") else v
            for k, v in self.keywords.items()
        }
        own = normalize_kwargs(marker_style(count) | {"marker": marker}, PathCollection)
        given = normalize_kwargs(given, PathCollection)
        return own | ({"linewidth": 0.6} if "edgecolor" in given else {}) | given

    def _classes(self, ax: Axes, colour: pd.Series[Any]) -> tuple[Array, keys.Key]:
        """Code the classes. The rows in none, and the smallest of very many, get -1."""
        categories = pd.Categorical(colour).remove_unused_categories()
        if self.key is not None:
            return pd.Categorical(colour).codes.astype(int), self.key
        codes, labels = categories.codes.astype(int), categories.categories
        if len(labels) > canvas.MOST_COLOURS and not categories.ordered and self.palette is None:
            sizes = np.bincount(codes + 1)[1:]
            kept = np.sort(np.argsort(-sizes, kind="stable")[: canvas.MOST_COLOURS - 1])
            canvas.footnote(ax, f"the largest {len(kept)} of {len(labels):,} classes are named")
            codes, labels = pd.Index(kept).get_indexer(pd.Index(codes)), labels[kept]
        return codes, keys.Key.of(labels, colour.name, bool(categories.ordered), self.palette)

    def _by_number(self, ax: Axes, xy: Array, rows: Array, look: dict[str, Any], key: bool) -> None:
        colour = self.colour
        assert colour is not None
        if colour.dtype.kind == "M":
            values = dates.date2num(colour.dt.tz_localize(None).to_numpy())
        else:
            values = colour.to_numpy(dtype=float, na_value=np.nan)
        finite = np.isfinite(values)
        scale = {"cmap": keys.colour_scale(self.palette)}
        if "norm" not in look and finite.any():
            scale |= {"vmin": values[finite].min(), "vmax": values[finite].max()}
        if len(unknown := rows[~finite[rows]]):
            ax.scatter(*xy[unknown].T, color=canvas.GREY, **marker_style(len(rows)))
            canvas.footnote(ax, "grey rows have no value")
        look = {
            k: v[finite[rows]] if np.shape(v) == rows.shape and k in ("s", "alpha") else v
            for k, v in look.items()
        }
        rows = rows[finite[rows]]
        drawn = ax.scatter(xy[rows, 0], xy[rows, 1], c=values[rows], **scale | look)
        if key:
            bar = canvas.colour_bar(ax, drawn, colour.name)
            if colour.dtype.kind == "M":
                keys.with_dates(bar)


def thinned(ax: Axes, xy: Array, rows: Array, codes: Array | None = None) -> Array:
    """Choose few enough `rows` to draw: the outermost, any of a rare class, and a sample."""
    if len(rows) <= _MOST_POINTS:
        return rows
    chosen = _outermost(xy[rows], 50)
    if codes is not None:
        rare = np.bincount(codes[rows] + 1)[codes[rows] + 1] <= min(200, len(rows) // 2000)
        chosen = np.append(chosen, np.flatnonzero(rare)[: _MOST_POINTS // 4])
    sample = np.random.default_rng(0).choice(len(rows), _MOST_POINTS - len(chosen), replace=False)
    canvas.footnote(ax, f"a sample and the extremes of {len(rows):,} rows")
    return rows[np.union1d(chosen, sample)]


def name_outermost(ax: Axes, xy: Array, names: pd.Index | None) -> None:
    """Label the points, or the outermost of many."""
    if names is not None:
        rows = np.flatnonzero(~np.isnan(xy).any(axis=1))
        if len(rows) > _MOST_NAMED:
            canvas.footnote(ax, f"the outermost {_MOST_NAMED} rows are named")
        rows = rows[_outermost(xy[rows], _MOST_NAMED)]
        PointLabels(ax, xy[rows], list(names[rows]), canvas.ink(0.6), arrows=False)


def _outermost(points: Array, count: int) -> Array:
    reach = np.square((points - points.mean(axis=0)) / (points.std(axis=0) + 1e-300)).sum(axis=1)
    farthest = np.argpartition(-reach, min(count, len(reach) - 1))[:count]
    return np.asarray(farthest[np.argsort(-reach[farthest])])


def marker_style(count: int) -> dict[str, Any]:
    """Return a size and opacity that suit the number of points."""
    size, alpha = (
        np.clip(420 / np.sqrt(count + 1), 3, 28),
        np.clip(30 / np.sqrt(count + 1), 0.3, 0.8),
    )
    return {"s": size, "alpha": alpha, "linewidths": 0, "rasterized": count > 5000}


def arrows(
    ax: Axes, tips: Array, chosen: Array, name: Callable[[Array], list[Hashable]], **style: Any
) -> None:
    """Draw the `chosen` variables as labelled arrows, the thinner the more they are."""
    if not len(chosen):
        return
    shape: dict[str, Any] = {"headwidth": 4.5, "headlength": 6, "headaxislength": 5.2}
    shape |= {"width": 0.004 if len(chosen) <= 12 else 0.0026, "zorder": 4, **style}
    starts = np.zeros((2, len(chosen)))
    ax.quiver(*starts, *tips[chosen].T, angles="xy", scale_units="xy", scale=1, **shape)
    ax.update_datalim(1.25 * tips[chosen])
    ax.autoscale_view()
    PointLabels(ax, tips[chosen], name(chosen), canvas.ink(), arrows=True)


def longest(ax: Axes, tips: Array, most: int, what: str, fanned: bool = False) -> Array:
    """Return the `most` longest vectors (p, 2), and say if there are more.

    Neighbours along a spectrum all point one way, so those are `fanned`: one for each direction.
    """
    lengths = np.hypot(*tips.T)
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(~np.isnan(lengths))]
    if (count := len(order)) > most:
        if fanned:
            sectors = np.arctan2(*tips[order].T) // np.deg2rad(8)
            order = order[np.sort(np.unique(sectors, return_index=True)[1])]
        how = " by direction" * fanned
        canvas.footnote(
            ax, f"the {min(most, len(order))} best represented of {count:,} {what}{how}"
        )
    return order[:most]


def faint(ax: Axes, tips: Array) -> None:
    """Draw variables that get no arrow as faint dots."""
    tips = tips[:: -(-len(tips) // _MOST_POINTS) or 1]
    if len(tips):
        ax.scatter(tips[:, 0], tips[:, 1], s=6, color=canvas.colour(0), alpha=0.35, linewidths=0)


def named(ax: Axes, places: Array, names: list[Hashable]) -> None:
    """Draw levels of categories as named points."""
    style: dict[str, Any] = {"edgecolors": canvas.paper(), "linewidths": 0.7, "zorder": 4.5}
    ax.scatter(places[:, 0], places[:, 1], 46, color=canvas.ink(), marker="D", **style)
    PointLabels(ax, places, names, canvas.ink(), arrows=False)


def unit_circle(ax: Axes) -> None:
    """Draw the circle that correlations cannot leave."""
    ax.add_patch(Circle((0, 0), 1, fill=False, color=canvas.ink(0.5), linewidth=0.8))
    ticks = [-1, -0.5, 0, 0.5, 1]
    ax.set(xlim=(-1.3, 1.3), ylim=(-1.15, 1.15), xticks=ticks, yticks=ticks, aspect="equal")


def _is_grouping(colour: pd.Series[Any], ellipses: bool) -> bool:
    kind = colour.dtype.kind
    few = kind in "iu" or (ellipses and kind == "f")
    return kind not in "iufM" or (few and colour.nunique() <= _MOST_CODES)


def _shapes(style: pd.Series[Any], drawn: Array) -> tuple[Array, list[Hashable]]:
    codes = np.zeros(len(style), dtype=int)
    codes[drawn], labels = pd.factorize(style.iloc[drawn], sort=True, use_na_sentinel=False)
    if len(labels) > len(canvas.MARKERS):
        raise ValueError(
            f"style= has {len(labels):,} classes, and there are {len(canvas.MARKERS)} markers. "
            "Use color= for it."
        )
    return codes, ["missing" if pd.isna(label) else label for label in labels]


def _ellipse(ax: Axes, points: Array, weights: Array | None, ink: Any, filled: bool) -> None:
    if (len(points) if weights is None else np.count_nonzero(weights)) < 3:
        return
    variances, axes = np.linalg.eigh(np.cov(points.T, aweights=weights))
    height, width = 2 * _RADIUS * np.sqrt(np.maximum(variances, 0))
    angle = np.degrees(np.arctan2(axes[1, 1], axes[0, 1]))
    centre, thickness = tuple(np.average(points, 0, weights)), 1.1 if filled else 0.7
    outline = Ellipse(centre, width, height, angle=angle, edgecolor=ink, linewidth=thickness)
    outline.set_facecolor((ink, 0.08 * filled))
    ax.add_patch(outline)
    ax.autoscale_view()
