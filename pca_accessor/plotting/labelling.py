"""Labels for points, placed whenever the figure is drawn so that none overlap."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.text import Annotation, Text
from matplotlib.transforms import IdentityTransform

from pca_accessor.arrays import Array
from pca_accessor.io.display import counted, shorten
from pca_accessor.plotting import canvas

#: How far from its point a label may go, and how far it keeps from any, in points.
_DISTANCES = np.array([7.0, 13, 21, 31, 43, 57, 73, 91, 111])
_CLEARANCE = 4.5
_TURNS = np.deg2rad(np.arange(-180, 180, 15))


class PointLabels(Artist):
    """Puts each label at the nearest free place. One that finds none is hidden."""

    def __init__(
        self, ax: Axes, points: Array, labels: Sequence[Hashable], colour: Any, arrows: bool
    ) -> None:
        super().__init__()
        self._ax, self._points, self._arrows = ax, points, arrows
        self._earlier = [
            each for each in ax.texts if isinstance(each, Annotation) and each.xycoords == "data"
        ]
        backing = {
            "boxstyle": "round,pad=0.08",
            "color": canvas.paper(),
            "alpha": 0.75,
            "linewidth": 0,
        }
        style: dict[str, Any] = {
            "fontsize": "small" if len(labels) <= 20 else "x-small",
            "ha": "center",
            "va": "center",
            "bbox": backing,
        }
        self._texts = [
            ax.annotate(
                shorten(label),
                tuple(point),
                (0, 0),
                textcoords="offset points",
                color=colour,
                zorder=6,
                in_layout=False,
                **style,
                **canvas.PLAIN,
            )
            for point, label in zip(points, labels, strict=True)
        ]
        self._leaders = LineCollection([], colors=[canvas.ink(0.45)], linewidths=0.5)
        self._leaders.set_transform(IdentityTransform())
        self.set(zorder=5, in_layout=False)
        ax.add_artist(self)

    def draw(self, renderer: Any) -> None:
        """Place the labels, which are drawn next, and draw lines to the distant ones."""
        unit = renderer.points_to_pixels(1.0)
        tips = self._ax.transData.transform(self._points)
        origin = self._ax.transData.transform((0.0, 0.0))
        frame = self._ax.bbox.get_points()
        shafts = origin + ((tips - origin) * np.linspace(0, 1, 30)[:, None, None]).reshape(-1, 2)
        centres, halves = tips, np.full(tips.shape, _CLEARANCE * unit)
        # Keep clear of the labels that were placed before these, and of their arrowheads.
        for text in self._earlier:
            box = text.get_window_extent(renderer)
            head = self._ax.transData.transform(text.xy)
            centres = np.vstack([centres, box.get_points().mean(axis=0), head])
            halves = np.vstack([halves, np.divide(box.size, 2), [2 * _CLEARANCE * unit] * 2])
        leaders = []
        for text, tip in zip(self._texts, tips, strict=True):
            text.set_visible(True)
            half = np.divide(text.get_window_extent(renderer).size, 2) + 0.5 * unit
            outward = np.arctan2(*(tip - origin)[::-1]) if self._arrows else 0.0
            rays = np.column_stack([np.cos(outward + _TURNS), np.sin(outward + _TURNS)])
            edges = (tip + unit * _DISTANCES[:, None, None] * rays).reshape(-1, 2)
            places = edges + np.tile(half * np.clip(1.6 * rays, -1, 1), (len(_DISTANCES), 1))
            cost = np.add.outer(_DISTANCES, 6 * np.abs(_TURNS)).ravel()
            if self._arrows:
                cost += 25 * _overlaps(places, half, shafts, 0 * shafts)
            outside = ((places - half < frame[0]) | (places + half > frame[1])).any(axis=1)
            cost[outside | _overlaps(places, half, centres, halves)] = np.inf
            best = int(cost.argmin())
            text.set_visible(bool(np.isfinite(cost[best])))
            if text.get_visible():
                text.xyann = tuple((places[best] - tip) / unit)
                centres, halves = (np.vstack([centres, places[best]]), np.vstack([halves, half]))
                if best >= 2 * len(_TURNS):
                    leaders.append([tip, edges[best]])
        self._leaders.set_segments(leaders)
        self._leaders.set_figure(self._ax.figure)
        self._leaders.draw(renderer)
        if hidden := sum(not text.get_visible() for text in self._texts):
            note = f"no room for {counted(hidden, 'label')}"
            place = 0.99, 0.01 + 0.04 * bool(self._earlier)
            said = Text(*place, note, ha="right", fontsize="x-small", color=canvas.ink(0.7))
            said.set(figure=self._ax.figure, transform=self._ax.transAxes)
            said.draw(renderer)


def _overlaps(places: Array, half: Array, centres: Array, halves: Array) -> Array:
    return np.asarray((np.abs(places[:, None] - centres) < half + halves).all(axis=2).any(axis=1))
