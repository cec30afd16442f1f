"""Figures, colours and text that every plot shares."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import takewhile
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
#: Okabe and Ito's colours, which readers with any common colour blindness tell apart, and then
#: darker and paler ones. Beyond the first eight, markers and dashes help.
_SAFE = [
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#666666", "#c9bb1e"),
    *("#332288", "#882255", "#6fd6c4", "#6b6b14", "#aa44cc", "#0b5a2a", "#661100", "#9a9af0"),
    *("#ff9c9c", "#1c1c1c", "#a5d65a", "#b5835a"),
]
MOST_COLOURS = len(_SAFE)


class _Panels(Figure):
    """A figure that a notebook shows once, also when it is the value of a cell."""

    def _repr_html_(self) -> Any:
        if "inline" in mpl.get_backend():
            plt.close(self)
        return super()._repr_html_()


def figure(width: float = 1.0, height: float = 1.0) -> Figure:
    """Open a figure, sized relative to the user's default."""
    size = np.multiply(mpl.rcParams["figure.figsize"], (width, height))
    return plt.figure(figsize=tuple(size), layout="compressed", FigureClass=_Panels)


def axes(ax: Axes | None, width: float = 1.0, height: float = 0.9) -> Axes:
    """Return the user's Axes, or a new one."""
    return tidy(figure(width, height).add_subplot()) if ax is None else ax


def panels(
    ax: Axes | None, count: int, columns: int, width: float, height: float, **settings: Any
) -> tuple[Any, list[Axes]]:
    """Return what the plot is to return, and its panels: only one if `ax` is given."""
    if ax is not None:
        return ax, [ax]
    columns = min(columns, count)
    rows = -(-count // columns)
    alone = max(1.0, 1 / width, 0.7 / height if width < 1 else 1.0) if count == 1 else 1.0
    whole = figure(min(width * columns * alone, 3.0), max(height * rows * alone, 0.55))
    grid = list(whole.subplots(rows, columns, squeeze=False, **settings).flat)
    for spare in grid[count:]:
        spare.remove()
    return whole if count > 1 else grid[0], [tidy(each) for each in grid[:count]]


def tidy(ax: Axes) -> Axes:
    """Drop the top and right frame, unless the user has a style of their own."""
    if _default_style() and not hasattr(ax, "projection"):
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def colour(index: int, count: int = 1) -> Any:
    """Return one of `count` colours: from the user's cycle if that is long enough, else safe."""
    cycle = mpl.rcParams["axes.prop_cycle"].by_key().get("color", _SAFE)
    colours = _SAFE if _default_style() or len(cycle) < count else cycle
    return colours[index % len(colours)]


def line_style(index: int) -> dict[str, Any]:
    """Return a colour and dashes that stay distinct beyond the colour cycle."""
    return {"color": colour(index), "linestyle": ("-", "--", ":")[index // 8 % 3]}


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
    """Put labels under whole positions, skipping some if there are over `most`."""
    at = range(0, len(labels), -(-len(labels) // most))
    texts = _told_apart([labels[i] for i in at])
    # A character takes about 0.6 of the font's size, and a legend some of the width.
    size = mpl.rcParams["font.size"]
    each = 0.85 * ax.bbox.width * 72 / ax.figure.dpi / len(texts)
    style: dict[str, Any] = {}
    if each < 2.2 * size:
        style = {"rotation": 90, "fontsize": min(size, 0.9 * each)}
    elif each < 0.6 * size * (max(map(len, texts)) + 1):
        style = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks([first + i for i in at], texts, **style, **PLAIN)


def _told_apart(labels: Sequence[Hashable]) -> list[str]:
    """Shorten labels. Those that would then be alike lose their shared start instead."""
    texts = [*map(shorten, labels)]
    for short, count in Counter(texts).items():
        alike = (
            {i: str(labels[i]) for i, text in enumerate(texts) if text == short}
            if count > 1
            else {}
        )
        if len({*alike.values()}) > 1:
            words = zip(*(text.split() for text in alike.values()), strict=False)
            shared = len([*takewhile(lambda each: len({*each}) == 1, words)])
            for i, text in alike.items():
                texts[i] = shorten("\u2026" + " ".join(text.split()[max(shared - 1, 0) :]))
    return texts


def name_rows(ax: Axes, labels: Sequence[Hashable]) -> None:
    """Put every label beside its whole position, from the top down, as small as they must be."""
    each = ax.bbox.height * 72 / ax.figure.dpi / len(labels)
    size = min(mpl.rcParams["font.size"], 0.85 * each)
    ax.set_yticks(range(len(labels)), _told_apart(labels), fontsize=size, **PLAIN)
    ax.set_ylim(len(labels) - 0.5, -0.5)


def legend(
    ax: Axes, handles: Sequence[Any], labels: Sequence[Hashable], title: Hashable = None
) -> None:
    """Add a legend beside the Axes, where it hides no data, in as many columns as it needs."""
    fitting = max(int(ax.bbox.height * 72 / ax.figure.dpi / (1.2 * mpl.rcParams["font.size"])), 4)
    box = ax.legend(
        handles,
        ["label"] * len(handles),
        title=None if title is None else shorten(title),
        loc="upper left",
        bbox_to_anchor=(1.0, 1.0),
        ncols=-(-len(handles) // fitting),
        frameon=False,
        fontsize="small",
        alignment="left",
        handletextpad=0.4,
        labelspacing=0.3,
        columnspacing=1.0,
    )
    # Set afterwards, as a legend would drop a label that starts with an underscore.
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=shorten(label), **PLAIN)
    box.get_title().set(**PLAIN)


def colour_bar(ax: Axes, shown: Any, label: Hashable) -> Any:
    """Add a colour bar beside the Axes."""
    size = np.multiply(ax.get_position().size, ax.figure.bbox.size)
    tall = min(size[1] / (ax.get_position(original=True).height * ax.figure.bbox.height), 1.0)
    shrink = 0.95 if isinstance(ax.figure, _Panels) else max(0.9 * tall, 0.3)
    bar = ax.figure.colorbar(
        shown, ax=ax, pad=0.02, shrink=shrink, aspect=max(size[1] / ax.figure.dpi * 7, 10)
    )
    bar.set_label("" if label is None else shorten(label), **PLAIN)
    if bar.solids is not None:
        bar.solids.set_alpha(1)
    return bar


def footnote(ax: Axes, text: str) -> None:
    """Say what the plot leaves out: above the right corner, or under a figure of titled panels."""
    style: dict[str, Any] = {"fontsize": "x-small", "color": ink(0.7), **PLAIN}
    if not ax.get_title():
        ax.set_title(_joined(ax.get_title("right"), text, "\n"), loc="right", **style)
    elif isinstance(whole := ax.figure, _Panels):
        whole.supxlabel(_joined(whole.get_supxlabel(), text, "; "), x=0.99, ha="right", **style)
    else:
        ax.annotate(text, (1, 0), (-3, 3), "axes fraction", "offset points", ha="right", **style)


def _joined(notes: str, text: str, between: str) -> str:
    return between.join(dict.fromkeys(filter(None, [*notes.split(between), text])))


def _default_style() -> bool:
    return bool(mpl.rcParams["axes.prop_cycle"] == mpl.rcParamsDefault["axes.prop_cycle"])
