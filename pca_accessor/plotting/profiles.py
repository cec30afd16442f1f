"""Values (p, m) for each variable: as bars, dots, lines or a heatmap."""

from collections.abc import Hashable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pca_accessor.arrays import Array
from pca_accessor.plotting import canvas, lines
from pca_accessor.plotting.keys import Key

_MOST_BARS = 72


def curves(ax: Axes, axis: pd.Index, values: Array, key: Key, errors: Array | None) -> list[Any]:
    """Draw each column as a line along an ordered axis. Return the legend's handles."""
    order, x = lines.along(ax, axis, "Variable")
    handles = []
    for i, (y, ink) in enumerate(zip(values[order].T, key.colours, strict=True)):
        style: dict[str, Any] = {"color": ink, "linewidth": 1.4 if len(key.labels) <= 8 else 0.9}
        if key.scale is None:
            style["linestyle"] = canvas.line_style(i)["linestyle"]
            style |= {"marker": key.marker(i)} if len(x) <= 15 else {}
        handles.append(lines.line(ax, x, y, **style))
        if errors is not None:
            error = errors[order, i]
            ax.fill_between(x, y - error, y + error, color=ink, alpha=0.25, linewidth=0)
    ax.margins(x=0.02)
    canvas.zero_lines(ax, "y")
    return handles


def bars(
    ax: Axes,
    names: Sequence[Hashable],
    values: Array,
    key: Key,
    errors: Array | None,
    always: bool = False,
) -> list[Any]:
    """Draw the columns side by side as bars, or if those would be slivers, as dots."""
    (n, count), handles = values.shape, list[Any]()
    width = 0.8 / count
    for i, ink in enumerate(key.colours):
        x, error = (
            np.arange(n) + (i - (count - 1) / 2) * width,
            None if errors is None else errors[:, i],
        )
        if always or (n * count <= _MOST_BARS and count <= 12):
            whiskers = {"ecolor": canvas.ink(), "elinewidth": 1, "capsize": 2}
            handles.append(ax.bar(x, values[:, i], width, yerr=error, color=ink, error_kw=whiskers))
        else:
            drawn = ax.errorbar(
                x, values[:, i], error, fmt=key.marker(i), color=ink, markersize=3.5
            )
            handles.append(drawn.lines[0])
    canvas.name_ticks(ax, names, most=60)
    canvas.zero_lines(ax, "y")
    return handles


def heatmap(
    ax: Axes,
    names: Sequence[Hashable],
    values: Array,
    titles: Sequence[str],
    quantity: str,
    cmap: Any,
) -> None:
    """Draw variables by components, with each value written in where there is room."""
    (n, count), limit = values.shape, np.fmax.reduce(np.abs(values), axis=None, initial=1e-300)
    colours = mpl.colormaps.get_cmap(cmap or "RdBu_r")
    image = ax.imshow(values, colours, aspect="auto", vmin=-limit, vmax=limit, interpolation="none")
    canvas.name_rows(ax, names)
    ax.set_xticks(range(count), [title.replace(" (", "\n(") for title in titles], **canvas.PLAIN)
    ax.tick_params(length=0)
    ax.tick_params("x", labelsize="small")
    ax.spines[:].set_visible(False)
    canvas.colour_bar(ax, image, quantity)
    height, width = np.array([ax.bbox.height / n, ax.bbox.width / count]) * 72 / ax.figure.dpi
    if height >= 9 and width >= 28:
        digits = (
            max(2 - int(np.floor(np.log10(limit * 0.999))) - 1, 0) if 1e-3 < limit < 1e5 else None
        )
        for (i, j), value in np.ndenumerate(values):
            text = f"{value:.2g}" if digits is None else f"{value:z.{digits}f}"
            dark = np.dot(image.to_rgba(value)[:3], (0.3, 0.6, 0.1)) < 0.5
            ink = "white" if dark else "black"
            ax.text(
                j,
                i,
                text.replace("-", "\u2212"),
                ha="center",
                va="center",
                color=ink,
                fontsize="x-small",
            )
