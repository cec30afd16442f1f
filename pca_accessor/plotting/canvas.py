"""Figures, colours and text that every plot shares."""

from collections.abc import Hashable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pca_accessor.io.display import shorten

#: Keeps users' labels from being read as mathematics or TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
#: For rows in no group. It shows on light and on dark backgrounds.
GREY = "#aaaaaa"
MARKERS = "o^sDvPX<>*"
#: Okabe and Ito's colours, which readers with any common colour blindness tell apart.
_SAFE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f", "#c9bb1e"]


class _Panels(Figure):
    """A figure that a notebook shows once, also when it is the value of a cell."""

    def _repr_html_(self) -> Any:
        if "inline" in mpl.get_backend():
            plt.close(self)
        return super()._repr_html_()


def figure(width: float = 1.0, height: float = 1.0) -> Figure:
    """Open a figure, sized relative to the user's default."""
    size = np.multiply(mpl.rcParams["figure.figsize"], (width, height))
    return plt.figure(figsize=tuple(size), layout="constrained", FigureClass=_Panels)


def axes(ax: Axes | None, width: float = 1.0, height: float = 0.9) -> Axes:
    """Return the user's Axes, or a new one."""
    return tidy(figure(width, height).add_subplot()) if ax is None else ax


def panels(
    ax: Axes | None, count: int, columns: int, width: float, height: float, **shared: Any
) -> tuple[Any, list[Axes]]:
    """Return what the plot is to return, and its panels: only one if `ax` is given."""
    if ax is not None or count == 1:
        ax = axes(ax, max(width, 1.0), max(height, 0.8))
        return ax, [ax]
    columns = min(columns, count)
    rows = -(-count // columns)
    whole = figure(width * columns, height * rows)
    grid = list(whole.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in grid[count:]:
        spare.remove()
    return whole, [tidy(each) for each in grid[:count]]


def tidy(ax: Axes) -> Axes:
    """Drop the top and right frame, unless the user has a style of their own."""
    if _default_style():
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def colour(index: int) -> Any:
    """Return a colour from the user's cycle if they have set one, else a safe one."""
    cycle = mpl.rcParams["axes.prop_cycle"].by_key().get("color", _SAFE)
    colours = _SAFE if _default_style() else cycle
    return colours[index % len(colours)]


def line_style(index: int) -> dict[str, Any]:
    """Return a colour and dashes that stay distinct beyond the colour cycle."""
    return {"color": colour(index), "linestyle": ("-", "--", ":")[index // len(_SAFE) % 3]}


def ink(alpha: float = 1.0) -> Any:
    """Return the style's text colour."""
    return mpl.colors.to_rgba(mpl.rcParams["text.color"], alpha)


def paper() -> Any:
    """Return the style's background colour."""
    return mpl.rcParams["axes.facecolor"]


def zero_lines(ax: Axes, which: str = "xy") -> None:
    """Mark where the given coordinates are zero."""
    for name in which:
        (ax.axvline if name == "x" else ax.axhline)(0, color=ink(0.25), linewidth=0.7, zorder=0.5)


def label_axes(ax: Axes, x: Hashable = None, y: Hashable = None, title: Hashable = None) -> None:
    """Set whichever labels are given."""
    for setter, text in ((ax.set_xlabel, x), (ax.set_ylabel, y), (ax.set_title, title)):
        if text is not None:
            setter(str(text), fontsize="medium", **PLAIN)


def name_ticks(ax: Axes, labels: Sequence[Hashable] | Any, first: int = 0, most: int = 12) -> None:
    """Put labels under whole positions, skipping some if there are many."""
    at = range(0, len(labels), -(-len(labels) // most))
    texts = [shorten(labels[i]) for i in at]
    # A character takes about 0.6 of the font's size, and a legend some of the width.
    room = 0.85 * ax.bbox.width * 72 / ax.figure.dpi / (0.6 * mpl.rcParams["font.size"])
    crowded = (max(map(len, texts)) + 1) * len(texts) > room
    tilt: dict[str, Any] = (
        {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    )
    ax.set_xticks([first + i for i in at], texts, **tilt, **PLAIN)


def legend(
    ax: Axes, handles: Sequence[Any], labels: Sequence[Hashable], title: Hashable = None
) -> None:
    """Add a legend beside the Axes, where it hides no data."""
    box = ax.legend(
        handles,
        ["label"] * len(handles),
        title=None if title is None else shorten(title),
        loc="upper left",
        bbox_to_anchor=(1.0, 1.0),
        frameon=False,
        fontsize="small",
        alignment="left",
        handletextpad=0.4,
    )
    # Set afterwards, as a legend would drop a label that starts with an underscore.
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=shorten(label), **PLAIN)
    box.get_title().set(**PLAIN)


def footnote(ax: Axes, text: str) -> None:
    """Say, above the right corner, what the plot leaves out."""
    ax.set_title(text, loc="right", fontsize="x-small", color=ink(0.65), **PLAIN)


def _default_style() -> bool:
    return bool(mpl.rcParams["axes.prop_cycle"] == mpl.rcParamsDefault["axes.prop_cycle"])
