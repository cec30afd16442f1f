"""The colours of classes or groups, which are the same in every panel, and their key."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pca_accessor.io.display import shorten
from pca_accessor.plotting import canvas


@dataclass
class Key:
    """A colour for each label: named in a legend, or if they are many, along a colour bar."""

    labels: pd.Index
    colours: list[Any]
    title: Hashable = None
    scale: ScalarMappable | None = None

    @classmethod
    def of(
        cls, labels: pd.Index, title: Hashable = None, ordered: bool = False, palette: Any = None
    ) -> Self:
        """Choose colours from a `palette`, or a scale for `ordered` labels, or else safe ones."""
        count = len(labels)
        if isinstance(palette, Mapping):
            if lacking := [label for label in labels if label not in palette]:
                raise ValueError(f"palette= has no colour for {lacking[0]!r}.")
            return cls(labels, [palette[label] for label in labels], title)
        if isinstance(palette, list | tuple):
            if len(palette) < count:
                raise ValueError(f"palette= has {len(palette)} colours for {count} classes.")
            return cls(labels, list(palette[:count]), title)
        if palette is None and not ordered and count <= canvas.MOST_COLOURS:
            return cls(labels, [canvas.colour(i, count) for i in range(count)], title)
        colours = colour_scale(palette)
        if count <= colours.N <= canvas.MOST_COLOURS:
            return cls(labels, [*map(colours, range(count))], title)
        places = _places(labels)
        scale = ScalarMappable(mpl.colors.Normalize(places.min(), places.max()), colours)
        return cls(labels, [*map(tuple, scale.to_rgba(places))], title, scale)

    def marker(self, index: int) -> str:
        """Return a marker, which helps to tell classes apart where no scale orders them."""
        return "o" if self.scale else canvas.MARKERS[index % len(canvas.MARKERS)]

    def dots(self) -> list[Line2D]:
        """Return a legend's handle for each label."""
        return [dot(ink, self.marker(i)) for i, ink in enumerate(self.colours)]

    @property
    def is_bar(self) -> bool:
        """Whether there are too many labels to list."""
        return self.scale is not None and len(self.labels) > canvas.MOST_COLOURS

    def show(self, ax: Axes, handles: list[Any]) -> None:
        """Draw the legend with these `handles`, or the colour bar."""
        if not self.is_bar:
            canvas.legend(ax, handles, list(self.labels), self.title)
            return
        bar = canvas.colour_bar(ax, self.scale, self.title)
        if self.labels.dtype.kind == "M":
            with_dates(bar)
        elif self.labels.dtype.kind in "iuf":
            bar.locator = MaxNLocator(integer=self.labels.dtype.kind != "f")
        else:
            at = np.unique(np.linspace(0, len(self.labels) - 1, 9).round().astype(int))
            bar.set_ticks(at, labels=[*map(shorten, self.labels[at])], **canvas.PLAIN)


def colour_scale(palette: Any) -> Any:
    """Return the user's colour map, or viridis without the end that the background hides."""
    if isinstance(palette, list | tuple):
        return mpl.colors.LinearSegmentedColormap.from_list("palette", palette)
    if palette is not None:
        return mpl.colormaps.get_cmap(palette)
    ends = (0.3, 1.0) if sum(canvas.ink()[:3]) > 1.5 else (0.0, 0.92)
    return mpl.colors.ListedColormap(mpl.colormaps["viridis"](np.linspace(*ends, 256)))


def dot(ink: Any, marker: str) -> Line2D:
    """Return a legend's handle for points."""
    return Line2D([], [], color=ink, marker=marker, linestyle="", markersize=5)


def with_dates(bar: Any) -> None:
    """Let a colour bar show its numbers as dates."""
    bar.locator = dates.AutoDateLocator()
    bar.formatter = dates.ConciseDateFormatter(bar.locator)


def _places(labels: pd.Index) -> Any:
    if isinstance(labels, pd.DatetimeIndex):
        return dates.date2num(labels.tz_localize(None).to_numpy())
    return labels.to_numpy(dtype=float) if labels.dtype.kind in "iuf" else np.arange(len(labels))
