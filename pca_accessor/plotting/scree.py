"""The scree plot: eigenvalues as bars, and their running share on an axis of its own."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pca_accessor.arrays import Array
from pca_accessor.plotting import canvas

#: More bars than this would crowd the elbow into the corner.
_MOST_BARS = 30


@dataclass
class Scree:
    """What a scree plot shows. `values` go on with the discarded ones, if those are known."""

    values: Array
    total: float
    names: pd.Index
    #: How many components there are.
    most: int
    bounds: Array | None = None
    #: Lines to compare the eigenvalues with, by name: a level, or a value for each.
    references: dict[str, Any] = field(default_factory=dict)

    def draw(self, ax: Axes, log: bool) -> None:
        """Draw from position 1, on a logarithmic axis if asked."""
        most = (
            _MOST_BARS
            if len(self.values) <= _MOST_BARS or len(self.names) > 60
            else max(len(self.names), 20)
        )
        values = self.values[:most]
        at, kept = np.arange(1, len(values) + 1), min(len(self.names), len(values))
        few = len(at) <= 15
        shown: dict[str, Any] = {}
        for name, part, ink in (
            ("kept", np.s_[:kept], canvas.colour(0)),
            ("discarded", np.s_[kept:], canvas.GREY),
        ):
            if len(at[part]):
                shown[name] = ax.bar(at[part], values[part], 0.75, color=ink, linewidth=0)
        if self.bounds is not None:
            errors = np.abs(self.bounds[:, :kept] - values[:kept])
            style: dict[str, Any] = {"fmt": "none", "elinewidth": 1, "capsize": 3 * few}
            shown["95% interval"] = ax.errorbar(
                at[:kept], values[:kept], errors, color=canvas.ink(), **style
            )
        for name, level in self.references.items():
            if np.ndim(level):
                (shown[name],) = ax.plot(
                    at[: len(level)], level[: len(at)], "--", color=canvas.colour(2)
                )
            else:
                shown[name] = ax.axhline(level, color=canvas.ink(0.8), linestyle=":", linewidth=1.1)
        if log:
            ax.set_yscale("log")
            if (values <= 0).any():
                canvas.footnote(ax, "eigenvalues of zero or less do not show")
        right = ax.twinx()
        (shown["cumulative"],) = right.plot(
            at,
            values.cumsum() / self.total,
            "o-",
            color=canvas.colour(1),
            markersize=4 if few else 2.5,
        )
        right.set(ylim=(0, 1.04), ylabel="Cumulative share of the variance")
        right.yaxis.set_major_formatter(PercentFormatter(1))
        right.spines["top"].set_visible(ax.spines["top"].get_visible())
        self._label(ax, at, few)
        ax.legend(
            shown.values(), shown.keys(), loc="upper center", bbox_to_anchor=(0.5, 0),
            borderaxespad=4.2, ncols=3, frameon=False, fontsize="small",
        )  # fmt: skip

    def _label(self, ax: Axes, at: Array, few: bool) -> None:
        ax.set_xlim(0.4, len(at) + 0.6)
        if few and not all(str(name).endswith(f"C{i}") for i, name in enumerate(self.names, 1)):
            canvas.name_ticks(ax, [*self.names, *at[len(self.names) :]], first=1, most=15)
        else:
            rounded = np.array(MaxNLocator(6, integer=True).tick_values(1, len(at)))
            ax.set_xticks(at if few else [1, *rounded[(rounded > 2) & (rounded <= at[-1])]])
        canvas.label_axes(ax, "Component", "Eigenvalue")
        if len(at) < self.most:
            canvas.footnote(ax, f"first {len(at)} of {self.most:,} components")
