"""Choosing how to draw values for each variable: as maps, curves, bars or a heatmap."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from pca_accessor.arguments import check_choice, check_count
from pca_accessor.arrays import Array
from pca_accessor.labels.layout import VARIABLES, Layout
from pca_accessor.labels.ordering import as_axis
lazy from pca_accessor import plotting

type Kind = Literal["bar", "line", "heatmap"] | None

_MOST_BARS, _MOST_NAMED, _TOP = 12, 60, 30
#: How many components each kind of plot shows, unless it is told.
_COMPONENTS = frozendict(map=4, lag=4, line=6, bar=6, heatmap=12)


@dataclass
class VariableView:
    """A way to draw vectors over the variables of a layout."""

    layout: Layout
    quantity: str
    kind: str | None = None
    top: int | None = None
    #: The keywords of `plotting.maps.Look`.
    look: dict[str, Any] = field(default_factory=dict)
    #: Whether the values are in the data's own units.
    units: bool = False

    def __post_init__(self) -> None:
        if self.kind is not None:
            check_choice("kind", self.kind, ("bar", "line", "heatmap"))
        if self.top is not None:
            check_count("top", self.top, 1)

    def shape(self, vector: Array) -> str:
        """Return the kind of plot that suits the variables that `vector` has."""
        layout, count = self.layout, np.count_nonzero(~np.isnan(vector))
        if self.kind is None and self.top is None:
            if self.maps(vector)[0]:
                return "map"
            if layout.lags > 1:
                return "lag"
            if self.axis is not None:
                return "line"
        return self.kind or ("bar" if min(count, self.top or count) <= _MOST_BARS else "heatmap")

    def default_count(self, vector: Array) -> int:
        """Return how many components to draw, unless some were chosen."""
        return _COMPONENTS[self.shape(vector)]

    @property
    def axis(self) -> pd.Index | None:
        """The variables' places, if they are ordered."""
        return as_axis(self.layout.variable_index)

    def maps(self, vector: Array) -> tuple[list[Any], list[str]]:
        """Return the maps of one vector, and what they leave out."""
        labelled = self.layout.label(vector, [VARIABLES], "", units=self.units)
        return plotting.maps.maps_of(labelled, self.layout.lags > 1)

    def draw(
        self, ax: Any, values: Array, titles: list[str], errors: Array | None = None
    ) -> tuple[Any, list[Any]]:
        """Draw vectors (p, m). Return what the plot is to return, and its panels."""
        shape, canvas = self.shape(values[:, 0]), plotting.canvas
        if shape == "map":
            return self.draw_maps(ax, values, titles)
        if {key for key, value in self.look.items() if value} - {"cmap"}:
            raise ValueError("projection=, coastlines= and contours= are for maps of a field.")
        if shape == "lag":
            return self._along_lags(ax, values, titles)
        if shape == "heatmap":
            rows = self.rows(values)
            sizes = np.abs(values[rows])
            rows = rows[np.lexsort((-sizes.max(axis=1), sizes.argmax(axis=1)))]
            ax = canvas.axes(ax, 0.55 + 0.1 * len(titles), max(0.2 + 0.036 * len(rows), 0.6))
            plotting.profiles.heatmap(
                ax, self.names(rows), values[rows], titles, self.label, self.look.get("cmap")
            )
            self.note_variables(ax, rows, values)
            return ax, [ax]
        # Lines over many variables are told apart only in panels of their own.
        apart = shape == "line" and len(values) > 40 and ax is None
        parts = [np.s_[j : j + 1] for j in range(len(titles))] if apart else [np.s_[:]]
        whole, panels = canvas.panels(
            ax, len(parts), 1, 1.2, 0.34 if len(parts) > 1 else 0.8, sharex=True
        )
        key = plotting.keys.Key.of(pd.Index(titles))
        for panel, part in zip(panels, parts, strict=True):
            own = plotting.keys.Key(key.labels[part], key.colours[part])
            own.show(
                panel,
                self.profile(
                    panel, values[:, part], own, None if errors is None else errors[:, part]
                ),
            )
            x = None if panel is panels[-1] else ""
            canvas.label_axes(panel, x, self.label + " \u00b1 SE" * (errors is not None))
        return whole, panels

    def profile(self, ax: Any, values: Array, key: Any, errors: Array | None = None) -> list[Any]:
        """Draw vectors on one Axes: as lines if the variables are ordered, else as bars or dots."""
        axis = self.axis if self.top is None else None
        if self.kind == "line" or (self.kind is None and axis is not None):
            axis = self.layout.variable_index if axis is None else axis
            return plotting.profiles.curves(ax, axis, values, key, errors)
        rows = self.rows(values)
        self.note_variables(ax, rows, values)
        errors = None if errors is None else errors[rows]
        return plotting.profiles.bars(
            ax, self.names(rows), values[rows], key, errors, self.kind == "bar"
        )

    @property
    def label(self) -> str:
        """The name of what is drawn, with the units if all variables share them."""
        units = {each.attrs.get("units") for each in getattr(self.layout, "fields", ())}
        return self._with_units(units.pop() if len(units) == 1 else None)

    def names(self, rows: Array) -> list[Hashable]:
        """Name some variables. A number among categories has no level to show."""
        labels = self.layout.variable_labels(rows)
        return [
            each[0] if isinstance(each, tuple) and each[1:] == ("",) else each for each in labels
        ]

    def rows(self, values: Array) -> Array:
        """Return the variables that have values, or those that matter most to each vector."""
        (known,) = (~np.isnan(values).all(axis=1)).nonzero()
        most = self.top or (len(known) if len(known) <= _MOST_NAMED else _TOP)
        if len(known) <= most:
            return known
        ranked = np.argsort(-np.nan_to_num(np.abs(values[known])), axis=0, kind="stable")
        return np.asarray(known[pd.unique(ranked[:most].ravel())[:most]])

    def note_variables(self, ax: Any, rows: Array, values: Array) -> None:
        """Say if the `rows` are not all variables."""
        if len(rows) < (known := np.count_nonzero(~np.isnan(values).all(axis=1))):
            plotting.canvas.footnote(ax, f"the strongest {len(rows)} of {known:,} variables")
        elif known < len(values):
            plotting.canvas.footnote(
                ax, f"{len(values) - known:,} of {len(values):,} variables sat out"
            )

    def draw_maps(
        self, ax: Any, values: Array, titles: Sequence[str], scales: Sequence[int] | None = None
    ) -> tuple[Any, list[Any]]:
        """Draw each vector's maps. Those with the same number in `scales` share their colours."""
        canvas, look = plotting.canvas, plotting.maps.Look(**self.look)
        every, notes = zip(*map(self.maps, values.T), strict=True)
        drawn = [(j, each) for j, own in enumerate(every) for each in own]
        scales, first, count = scales or range(len(titles)), drawn[0][1], len(drawn)
        columns = (
            len(every[0]) if len(every[0]) > 1 else 2 if count <= 6 else 4 if count <= 20 else 6
        )
        width = 0.78 if columns <= 2 else 0.5
        height = width * first.shape * (0.95 if columns <= 2 else 1.05) + 0.2
        settings = {} if ax is not None else look.settings(first)
        whole, panels = canvas.panels(ax, count, columns, width, height, subplot_kw=settings)
        limits: dict[Hashable, float] = {}
        for j, each in drawn:
            largest = np.fmax.reduce(np.abs(each.values), axis=None, initial=1e-300)
            limits[scales[j], each.field] = max(limits.get((scales[j], each.field), 0), largest)
        keys = [(scales[j], each.field) for j, each in drawn]
        for i, (panel, (j, each)) in enumerate(zip(panels, drawn, strict=False)):
            title = ", ".join(filter(None, [titles[j], each.name]))
            mesh = look.draw(panel, each, limits[keys[i]], title)
            if (i + 1) % columns == 0 or i + 1 == len(panels) or keys[i + 1] != keys[i]:
                canvas.colour_bar(panel, mesh, self._with_units(each.units))
            if len({each.field for each in every[0]}) == 1 and len(panels) > 1:
                panel.tick_params(labelleft=not i % columns, labelbottom=i + columns >= count)
                canvas.label_axes(
                    panel, "" if i + columns < count else None, "" if i % columns else None
                )
        for note in [*notes[0], *[f"first of {count} maps"] * (len(panels) < count)]:
            canvas.footnote(panels[0], note)
        return whole, panels

    def _with_units(self, units: str | None) -> str:
        return f"{units} per SD" if units and self.units else self.quantity

    def _along_lags(self, ax: Any, values: Array, titles: list[str]) -> tuple[Any, list[Any]]:
        """Draw a line for each component of one series, or else for each variable of each."""
        canvas, lags = plotting.canvas, pd.RangeIndex(self.layout.lags, name="lag")
        by_lag, given = values.reshape(-1, len(lags), len(titles)), self.layout.as_given
        count = 1 if len(by_lag) == 1 else len(titles)
        whole, panels = canvas.panels(ax, count, 1, 1.2, 0.8 if count == 1 else 0.4, sharex=True)
        strengths = np.linalg.norm(by_lag, axis=1)
        rows = np.sort(VariableView(given, "", top=8).rows(strengths))
        key = plotting.keys.Key.of(
            pd.Index(
                titles if len(by_lag) == 1 else given.variable_labels(rows), tupleize_cols=False
            )
        )
        for j, panel in enumerate(panels):
            own = by_lag[0] if len(by_lag) == 1 else by_lag[rows, :, j].T
            handles = plotting.profiles.curves(panel, lags, own, key, None)
            y = self.label if len(by_lag) == 1 else f"{self.label} on\n{titles[j]}"
            canvas.label_axes(panel, None if panel is panels[-1] else "", y)
            if not j:
                key.show(panel, handles)
                self.note_variables(panel, rows, strengths)
        if len(panels) < count:
            canvas.footnote(panels[0], f"first of {count} components")
        return whole, panels
