"""Plots along the components or along the rows."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pca_accessor.arrays import Array
from pca_accessor.plotting import canvas, points
from pca_accessor.plotting.labelling import PointLabels

_BINS = 2000
_MOST_NAMED = 6


def scree(ax: Axes, ratio: Array, bounds: Array | None, total: float, names: pd.Index) -> None:
    """Draw each component's share as a bar, from 1, and their running sum as a line."""
    at = np.arange(1, len(ratio) + 1)
    few = len(at) <= 15
    handles: list[Any] = [
        ax.bar(at, ratio, 0.7 if few else 0.9, color=canvas.colour(0), linewidth=0),
        *ax.plot(at, ratio.cumsum(), "o-" if few else "-", color=canvas.colour(1), markersize=4),
    ]
    labels = ["component", "cumulative"]
    if bounds is not None:
        errors = np.abs(bounds - ratio)
        style: dict[str, Any] = {
            "fmt": "none",
            "color": canvas.ink(),
            "elinewidth": 1,
            "capsize": 3 * few,
        }
        handles.append(ax.errorbar(at, ratio, errors, **style))
        labels.append("95% interval")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlim=(0.4, len(at) + 0.6), ylim=(min(0.0, 1.1 * ratio.min()), None))
    if few and not all(str(name).endswith(f"C{i}") for i, name in enumerate(names, 1)):
        canvas.name_ticks(ax, names, first=1, most=15)
    else:
        ax.set_xticks(
            at
            if few
            else [
                1,
                *(
                    t
                    for t in MaxNLocator(6, integer=True).tick_values(1, len(at))
                    if 2 < t <= at[-1]
                ),
            ]
        )
    canvas.label_axes(ax, "Component", "Explained variance")
    right = ax.secondary_yaxis(
        "right", functions=(partial(np.multiply, total), partial(np.multiply, 1 / total))
    )
    right.set_ylabel("Eigenvalue")
    low_end = ratio.cumsum()[len(at) // 2] < 0.62 * ratio.sum()
    ax.legend(
        handles,
        labels,
        loc="upper left" if low_end else "center right",
        frameon=False,
        fontsize="small",
    )


def along(ax: Axes, index: pd.Index, unnamed: str = "Row") -> tuple[Array, Array]:
    """Lay the rows along the x axis. Return their order and their positions."""
    x: Any = index
    if isinstance(index, pd.PeriodIndex):
        x = index.to_timestamp()
    elif isinstance(index, xr.CFTimeIndex):
        x = pd.Index([d.year + (d.dayofyr - 1 + d.hour / 24) / 366 for d in index])
    if isinstance(x, pd.DatetimeIndex) and not x.hasnans:
        x = dates.date2num(x.tz_localize(None).to_numpy())
        locator = dates.AutoDateLocator()
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif x.dtype.kind in "iuf" and x.is_unique and not x.hasnans:
        x = x.to_numpy(dtype=float)
    else:
        x = np.arange(len(index))
        canvas.name_ticks(ax, index)
    canvas.label_axes(
        ax, ", ".join(str(name) for name in index.names if name is not None) or unnamed
    )
    order = np.argsort(x, kind="stable")
    return order, x[order]


def series(
    ax: Axes, index: pd.Index, values: Array, labels: Sequence[Hashable], title: Hashable = None
) -> None:
    """Draw columns along the rows. Gaps stay open, and a lone value is a dot."""
    order, x = along(ax, index)
    handles = []
    for i, column in enumerate(values[order].T):
        at, y = _envelope(x, column)
        known = np.pad(~np.isnan(y), 1)
        lone = known[1:-1] & ~known[:-2] & ~known[2:]
        style: dict[str, Any] = canvas.line_style(i) | {"linewidth": 1.3 if len(at) < 1000 else 0.7}
        handles += ax.plot(at, y, marker=".", markersize=4, markevery=lone.tolist(), **style)
    ax.margins(x=0.01)
    if labels:
        canvas.legend(ax, handles, labels, title)


def percent(ax: Axes) -> None:
    """Show the y axis as percentages from zero."""
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(bottom=0)


def distances(ax: Axes, index: pd.Index, distance: Array, limit: float, alpha: float) -> None:
    """Draw each row's distance, the limit, and the names of the farthest beyond it."""
    order, x = along(ax, index)
    xy = np.column_stack([x, distance[order]])
    _flagged(ax, xy, xy[:, 1] / limit, index[order])
    if not np.isnan(limit):
        line = ax.axhline(limit, color=canvas.ink(0.7), linestyle="--", linewidth=1)
        above: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderpad": 0}
        ax.legend(
            [line], [f"{100 * (1 - alpha):g}% limit"], frameon=False, fontsize="small", **above
        )
    ax.set_ylim(0, 1.12 * np.fmax(np.nanmax(distance), limit))
    canvas.label_axes(ax, y="Mahalanobis distance,\nover all components")


def t2_against_spe(ax: Axes, table: pd.DataFrame) -> None:
    """Draw the two distances against each other, with their limits."""
    xy = table[["t2", "spe"]].to_numpy()
    limits = table[["t2_limit", "spe_limit"]].to_numpy()
    _flagged(ax, xy, np.fmax.reduce(xy / limits, axis=1), table.index)
    for limit, draw in zip(limits.min(axis=0), (ax.axvline, ax.axhline), strict=True):
        if not np.isnan(limit):
            draw(limit, color=canvas.ink(0.7), linestyle="--", linewidth=1)
    ax.margins(0.08)
    canvas.label_axes(ax, "T\u00b2, along the kept components", "SPE, away from them")


def _flagged(ax: Axes, xy: Array, excess: Array, labels: pd.Index) -> None:
    shown = points.thinned(ax, xy, np.flatnonzero(~np.isnan(xy[:, 1])))
    worst = np.argsort(-np.nan_to_num(excess))[:_MOST_NAMED]
    worst = worst[excess[worst] > 1]
    shown = np.union1d(shown, worst)
    beyond, style = excess[shown] > 1, points.marker_style(len(shown))
    ax.scatter(*xy[shown[~beyond]].T, color=canvas.colour(0), **style)
    ax.scatter(*xy[shown[beyond]].T, color=canvas.colour(1), marker="D", **style)
    if len(worst):
        ax.scatter(
            xy[worst, 0], xy[worst, 1], color=canvas.colour(1), marker="D", s=24, linewidths=0
        )
        PointLabels(ax, xy[worst], list(labels[worst]), canvas.ink(), arrows=False)


def _envelope(x: Array, y: Array) -> tuple[Array, Array]:
    """Reduce a long series to the lowest and highest value in each narrow bin."""
    if len(x) <= 4 * _BINS:
        return x, y
    starts = np.linspace(0, len(x), _BINS, endpoint=False).astype(int)
    extremes = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)])
    return np.repeat(x[starts], 2), extremes.ravel()
