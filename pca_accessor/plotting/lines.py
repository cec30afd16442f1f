"""Plots along the rows."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pca_accessor.arrays import Array, runs
from pca_accessor.labels.matching import is_dated
from pca_accessor.plotting import canvas

_BINS = 2000
_MOST_MEMBERS = 100


def along(ax: Axes, index: pd.Index, unnamed: str = "Row") -> tuple[Array, Array]:
    """Lay the rows along the x axis. Return their order and their positions."""
    x: Any = index
    if isinstance(index, pd.PeriodIndex):
        x = index.to_timestamp()
    elif isinstance(index, xr.CFTimeIndex):
        x = pd.Index([d.year + (d.dayofyr - 1 + d.hour / 24) / 366 for d in index])
    elif index.dtype == object and is_dated(index):
        x = pd.DatetimeIndex(index)
    if isinstance(x, pd.DatetimeIndex) and not x.hasnans:
        x = dates.date2num(x.tz_localize(None).to_numpy())
        unnamed = ""
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif x.dtype.kind in "iuf" and not x.hasnans and (x.is_unique or _is_time(index)):
        ax.xaxis.set_major_locator(
            MaxNLocator("auto", steps=[1, 2, 5, 10], integer=x.dtype.kind != "f")
        )
        x = x.to_numpy(dtype=float)
    else:
        x = np.arange(len(index))
        canvas.name_ticks(ax, index, most=8)
    canvas.label_axes(
        ax, ", ".join(str(name) for name in index.names if name is not None) or unnamed
    )
    order = np.argsort(x, kind="stable")
    return order, x[order]


def stretches(ax: Axes, index: pd.Index) -> list[tuple[Array, Array]]:
    """Lay the rows along the x axis. Return the rows and positions of each ensemble member."""
    levels = [index.get_level_values(i) for i in range(index.nlevels)]
    timed = [i for i, level in enumerate(levels) if _is_time(level)]
    if not isinstance(index, pd.MultiIndex) or index.nlevels == 1 or not timed:
        return [along(ax, index)]
    order, x = along(ax, levels[timed[0]])
    members = index.droplevel(timed[0]).factorize()[0][order]
    by_member = np.argsort(members, kind="stable")
    found = [
        (order[by_member[run]], x[by_member[run]]) for run in runs(np.diff(members[by_member]))
    ]
    if len(found) > _MOST_MEMBERS:
        canvas.footnote(ax, f"first {_MOST_MEMBERS} of {len(found):,} series")
    return found[:_MOST_MEMBERS]


def series(
    ax: Axes,
    index: pd.Index,
    values: Array,
    labels: Sequence[Hashable],
    first: int = 0,
    **style: Any,
) -> None:
    """Draw columns along the rows, in the colours from `first` on, with a line for each member."""
    members, handles = stretches(ax, index), []
    for i, column in enumerate(values.T, first):
        own = canvas.line_style(i) | ({"alpha": 0.6, "linewidth": 0.8} if len(members) > 1 else {})
        handles += [line(ax, x, column[rows], **own | style) for rows, x in members][:1]
    ax.margins(x=0.01)
    if labels:
        canvas.legend(ax, handles, labels)


def line(ax: Axes, x: Array, y: Array, **style: Any) -> Any:
    """Draw one line. Gaps stay open, and a lone value is a dot."""
    x, y = _envelope(x, y)
    known = np.pad(~np.isnan(y), 1)
    lone = known[1:-1] & ~known[:-2] & ~known[2:]
    own: dict[str, Any] = {
        "linewidth": 1.3 if len(x) < 400 else 0.7,
        "marker": ".",
        "markersize": 4,
    }
    own |= {} if "marker" in style else {"markevery": lone.tolist()}
    return ax.plot(x, y, **own | normalize_kwargs(style, Line2D))[0]


def percent(ax: Axes) -> None:
    """Show the y axis as percentages from zero."""
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(bottom=0)


def _is_time(labels: pd.Index) -> bool:
    return is_dated(labels) or (labels.dtype.kind in "iuf" and str(labels.name).lower() == "time")


def _envelope(x: Array, y: Array) -> tuple[Array, Array]:
    """Reduce a long series to the lowest and highest value in each narrow bin."""
    if len(x) <= 4 * _BINS:
        return x, y
    starts = np.linspace(0, len(x), _BINS, endpoint=False).astype(int)
    extremes = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)])
    return np.repeat(x[starts], 2), extremes.ravel()
