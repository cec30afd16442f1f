"""Rows' distances against their limits, and the variables behind them."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pca_accessor.arrays import Array
from pca_accessor.plotting import canvas, keys, lines, points
from pca_accessor.plotting.labelling import PointLabels

_MOST_NAMED = 6
_MOST_ALARMS = 5000
NAMES = frozendict(t2="T\u00b2", spe="SPE")


def distances(ax: Axes, index: pd.Index, distance: Array, limit: float, alpha: float) -> None:
    """Draw each row's distance, the limit, and the names of the farthest beyond it."""
    order, x = lines.along(ax, index)
    xy = np.column_stack([x, distance[order]])
    _flagged(ax, xy, xy[:, 1] / limit, index[order])
    if not np.isnan(limit):
        _key(ax, {_limit_name(alpha): ax.axhline(limit, **_dashes())})
    ax.set_ylim(0, 1.12 * np.fmax(np.nanmax(distance), limit))
    canvas.label_axes(ax, y="Mahalanobis distance,\nover all components")


def t2_against_spe(ax: Axes, table: pd.DataFrame, level: float) -> None:
    """Draw the two distances against each other, with their limits, each of which has `level`."""
    xy = np.column_stack([_finite(ax, table[name].to_numpy()) for name in NAMES])
    limits = table[["t2_limit", "spe_limit"]].to_numpy()
    _flagged(ax, xy, np.fmax.reduce(xy / limits, axis=1), table.index)
    drawn = zip(limits.min(axis=0), (ax.axvline, ax.axhline), strict=True)
    if found := [draw(limit, **_dashes()) for limit, draw in drawn if not np.isnan(limit)]:
        _key(ax, {_limit_name(level) + "s" * (len(found) > 1): found[0]})
    ax.margins(0.08)
    for axis, values, limit in zip("xy", xy.T, limits.min(axis=0), strict=True):
        _logarithmic(ax, axis, values, limit)
    canvas.label_axes(ax, "T\u00b2, along the kept components", "SPE, away from them")


def chart(ax: Axes, table: pd.DataFrame, name: str, level: float) -> None:
    """Draw one distance over the rows, with its limit and the rows beyond it."""
    given, limits = table[name].to_numpy(), table[f"{name}_limit"].to_numpy()
    values, key, alarms = _finite(ax, given), {}, given > np.nan_to_num(limits, nan=1e300)
    for rows, x in lines.stretches(ax, table.index):
        lines.line(ax, x, values[rows], color=canvas.colour(0), linewidth=0.8)
        (at,) = alarms[rows].nonzero()
        if len(at) > _MOST_ALARMS:
            canvas.footnote(ax, f"the largest {_MOST_ALARMS:,} alarms are marked")
            at = at[np.argpartition(-values[rows[at]], _MOST_ALARMS)[:_MOST_ALARMS]]
        size = 16 if len(at) < 200 else 5
        ax.scatter(
            x[at],
            values[rows[at]],
            size,
            color=canvas.colour(1),
            marker="D",
            linewidths=0,
            zorder=3,
        )
    if not np.isnan(limit := limits.min()):
        key[_limit_name(level)] = ax.axhline(limit, **_dashes())
    key[f"beyond it: {alarms.sum():,}"] = keys.dot(canvas.colour(1), "D")
    _logarithmic(ax, "y", values, limit)
    ax.margins(x=0.01)
    _key(ax, key)
    canvas.label_axes(ax, y=NAMES[name])


def contributions(ax: Axes, parts: Array, labels: Sequence[Hashable], beyond: bool) -> None:
    """Draw a bar for each variable's part, from the top down."""
    ink = canvas.colour(int(beyond))
    ax.barh(np.arange(len(parts)), _finite(ax, parts), 0.75, color=ink, linewidth=0)
    canvas.name_rows(ax, labels)
    canvas.zero_lines(ax, "x")


def _limit_name(alpha: float) -> str:
    digits = max(int(np.ceil(1 - np.log10(100 * alpha))), 1)
    return f"{round(100 * (1 - alpha), digits):g}% limit"


def _dashes() -> dict[str, Any]:
    return {"color": canvas.ink(0.7), "linestyle": "--", "linewidth": 1}


def _key(ax: Axes, handles: dict[str, Any]) -> None:
    above: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderpad": 0}
    ax.legend(handles.values(), handles.keys(), ncols=2, frameon=False, fontsize="small", **above)


def _finite(ax: Axes, values: Array) -> Array:
    """Put infinite values beyond all others, and say so."""
    if not (infinite := np.isinf(values)).any():
        return values
    canvas.footnote(ax, "the largest are infinite: a constant moved")
    return np.where(infinite, 2 * (np.nanmax(values, where=~infinite, initial=0) or 1.0), values)


def _logarithmic(ax: Axes, axis: str, values: Array, limit: float) -> None:
    """Keep the limit in sight beside wild rows."""
    if np.nanmax(values, initial=0) > 20 * limit > 0:
        getattr(ax, f"set_{axis}scale")("symlog", linthresh=10 ** np.ceil(np.log10(limit) - 0.5))
        ax.set(**{f"{axis}lim": (0, 3 * np.nanmax(values))})


def _flagged(ax: Axes, xy: Array, excess: Array, labels: pd.Index) -> None:
    shown = points.thinned(ax, xy, np.flatnonzero(~np.isnan(xy[:, 1])))
    (worst,) = (excess > 1).nonzero()
    worst = worst[np.argsort(-excess[worst])[:_MOST_NAMED]]
    shown = np.union1d(shown, worst)
    beyond, style = excess[shown] > 1, points.marker_style(len(shown))
    ax.scatter(*xy[shown[~beyond]].T, color=canvas.colour(0), **style)
    ax.scatter(*xy[shown[beyond]].T, color=canvas.colour(1), marker="D", **style)
    if len(worst):
        ax.scatter(
            xy[worst, 0], xy[worst, 1], color=canvas.colour(1), marker="D", s=24, linewidths=0
        )
        PointLabels(ax, xy[worst], list(labels[worst]), canvas.ink(), arrows=False)
