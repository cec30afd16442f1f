"""Scatter plots of scores, and arrows for variables."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Ellipse

from pca_accessor.arrays import Array
from pca_accessor.io.display import shorten
from pca_accessor.plotting import canvas
from pca_accessor.plotting.labelling import PointLabels

_MOST_POINTS = 20_000
_MOST_GROUPS = 12
_MOST_ARROWS = 15
_MOST_NAMED = 30
#: The radius, in standard deviations, that holds 95% of a bivariate normal.
_RADIUS = float(np.sqrt(-2 * np.log(0.05)))


def scatter(
    ax: Axes, xy: Array, colour: pd.Series[Any] | None, ellipses: bool = False, key: bool = True
) -> None:
    """Draw points, coloured by groups or by numbers, with a legend or colour bar."""
    complete = np.flatnonzero(~np.isnan(xy).any(axis=1))
    shown = thinned(ax, xy, complete)
    style = marker_style(len(shown))
    if colour is not None and not _is_grouping(colour, ellipses):
        _by_number(ax, xy[shown], colour.iloc[shown], style, key)
        return
    codes, labels = (np.zeros(len(xy), int), [None]) if colour is None else _groups(colour)
    handles = []
    for code in range(len(labels)):
        ink = canvas.GREY if isinstance(labels[code], _Rest) else canvas.colour(code)
        marker = canvas.MARKERS[code % len(canvas.MARKERS)]
        ax.scatter(*xy[shown[codes[shown] == code]].T, color=ink, marker=marker, **style)
        handles.append(Line2D([], [], color=ink, marker=marker, linestyle="", markersize=5))
        if ellipses and not isinstance(labels[code], _Rest):
            _ellipse(ax, xy[complete[codes[complete] == code]], ink)
    if colour is not None and key:
        canvas.legend(ax, handles, labels, colour.name)


def thinned(ax: Axes, xy: Array, rows: Array) -> Array:
    """Choose few enough `rows` to draw: the outermost, and a sample of the rest."""
    if len(rows) <= _MOST_POINTS:
        return rows
    outermost = _outermost(xy[rows], 50)
    sample = np.random.default_rng(0).choice(len(rows), _MOST_POINTS - 50, replace=False)
    canvas.footnote(ax, f"a sample and the extremes of {len(rows):,} rows")
    return rows[np.union1d(outermost, sample)]


def name_outermost(ax: Axes, xy: Array, names: pd.Index | None) -> None:
    """Label the points, or the outermost of many."""
    if names is not None:
        rows = np.flatnonzero(~np.isnan(xy).any(axis=1))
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


def arrows(ax: Axes, tips: Array, name: Callable[[Array], list[Hashable]], ink: Any) -> None:
    """Draw the longest variables as labelled arrows, and the others as faint dots."""
    lengths = np.hypot(*tips.T)
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(~np.isnan(lengths))]
    chosen = _spread_out(tips, order)
    if len(rest := np.setdiff1d(order, chosen)):
        rest = rest[:: -(-len(rest) // _MOST_POINTS)]
        ax.scatter(tips[rest, 0], tips[rest, 1], s=6, color=ink, alpha=0.35, linewidths=0)
        canvas.footnote(ax, f"arrows for {len(chosen)} of {len(order):,} variables")
    shape: dict[str, Any] = {
        "width": 0.004,
        "headwidth": 4.5,
        "headlength": 6,
        "headaxislength": 5.2,
    }
    starts = np.zeros((2, len(chosen)))
    ax.quiver(
        *starts,
        *tips[chosen].T,
        color=ink,
        angles="xy",
        scale_units="xy",
        scale=1,
        zorder=4,
        **shape,
    )
    ax.update_datalim(1.25 * tips[chosen])
    ax.autoscale_view()
    PointLabels(ax, tips[chosen], name(chosen), canvas.ink(), arrows=True)


def unit_circle(ax: Axes) -> None:
    """Draw the circle that correlations cannot leave."""
    ax.add_patch(Circle((0, 0), 1, fill=False, color=canvas.ink(0.5), linewidth=0.8))
    ticks = [-1, -0.5, 0, 0.5, 1]
    ax.set(xlim=(-1.3, 1.3), ylim=(-1.15, 1.15), xticks=ticks, yticks=ticks, aspect="equal")


def _spread_out(tips: Array, order: Array) -> Array:
    """Pick the longest arrows; among many, only the longest in each direction."""
    if len(order) <= _MOST_ARROWS + 5:
        return order
    sectors = np.arctan2(*tips[order].T) * _MOST_ARROWS / (2 * np.pi) % _MOST_ARROWS // 1
    return order[np.sort(np.unique(sectors, return_index=True)[1])]


class _Rest(str):
    """The legend entry of rows in none of the groups that are told apart."""

    __slots__ = ()


def _is_grouping(colour: pd.Series[Any], ellipses: bool) -> bool:
    kind = colour.dtype.kind
    few = kind in "iu" or (ellipses and kind == "f")
    return kind not in "iufM" or (few and colour.nunique() <= _MOST_GROUPS)


def _groups(colour: pd.Series[Any]) -> tuple[Array, list[Hashable]]:
    """Code the largest groups. The others, and the rows in none, share a last code."""
    categories = pd.Categorical(colour).remove_unused_categories()
    codes = categories.codes.astype(int)
    sizes = np.bincount(codes + 1, minlength=len(categories.categories) + 1)[1:]
    most = len(sizes) if len(sizes) <= _MOST_GROUPS else 6
    kept = np.sort(np.argsort(-sizes, kind="stable")[:most])
    recode = np.full(len(sizes) + 1, len(kept))
    recode[kept] = np.arange(len(kept))
    labels = list(categories.categories[kept])
    if (recode[codes] == len(kept)).any():
        labels.append(_Rest("missing" if most == len(sizes) else "other"))
    return recode[codes], labels


def _by_number(
    ax: Axes, xy: Array, colour: pd.Series[Any], style: dict[str, Any], key: bool
) -> None:
    if colour.dtype.kind == "M":
        values = dates.date2num(colour.dt.tz_localize(None).to_numpy())
    else:
        values = colour.to_numpy(dtype=float, na_value=np.nan)
    known = np.isfinite(values)
    ax.scatter(*xy[~known].T, color=canvas.GREY, **style)
    points = ax.scatter(xy[known, 0], xy[known, 1], c=values[known], **style)
    if key:
        bar = ax.figure.colorbar(points, ax=ax, shrink=0.85)
        bar.set_label("" if colour.name is None else shorten(colour.name), **canvas.PLAIN)
        if bar.solids is not None:
            bar.solids.set_alpha(1)
        if colour.dtype.kind == "M":
            bar.locator = dates.AutoDateLocator()
            bar.formatter = dates.ConciseDateFormatter(bar.locator)


def _ellipse(ax: Axes, points: Array, ink: Any) -> None:
    if len(points) < 3:
        return
    variances, axes = np.linalg.eigh(np.cov(points.T))
    height, width = 2 * _RADIUS * np.sqrt(np.maximum(variances, 0))
    angle = np.degrees(np.arctan2(axes[1, 1], axes[0, 1]))
    centre = tuple(points.mean(axis=0))
    outline = Ellipse(centre, width, height, angle=angle, edgecolor=ink, linewidth=1.1)
    outline.set_facecolor((ink, 0.08))
    ax.add_patch(outline)
    ax.autoscale_view()
