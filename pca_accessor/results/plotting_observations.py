"""The plots of rows against their limits."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from pca_accessor.arguments import check_count
from pca_accessor.io.display import shorten
from pca_accessor.labels.matching import locate_label
from pca_accessor.results.plotting_variables import VariableView
from pca_accessor.results.properties import Namespace
from pca_accessor.stats.limits import shared_alpha
lazy from pca_accessor import plotting


class ObservationPlots(Namespace):
    """Monitoring plots, from ``result.diagnose(new).plot`` or ``result.observations.plot``.

    Each returns its Figure, or its Axes if it has one panel. With ``ax=``, the panel drawn is
    the one that is furthest beyond its limit.

    Examples
    --------
    >>> notes = datasets.banknotes()
    >>> rows = notes.loc[:100].pca.fit(3).diagnose(notes.loc[95:105])
    >>> [ax.get_ylabel() for ax in rows.plot().axes]
    ['T²', 'SPE']
    >>> figure = rows.plot.contributions(104)
    """

    def __init__(self, rows: Any) -> None:
        self._rows, self._layout = rows, rows._layout

    def __call__(self, alpha: float = 0.05, *, serial: bool | None = None, ax: Any = None) -> Any:
        """Draw T2 and SPE over the rows, with their limits and the alarms marked.

        Parameters
        ----------
        alpha, serial
            As in `Observations.outliers`.
        """
        table, level = self._judged(alpha, serial)
        names = _measures(table, ax)
        whole, panels = plotting.canvas.panels(ax, len(names), 1, 1.3, 0.5, sharex=True)
        for panel, name in zip(panels, names, strict=True):
            plotting.monitoring.chart(panel, table, name, level)
            panel.set_xlabel(panel.get_xlabel() * (panel is panels[-1]))
        return whole

    def contributions(
        self, row: Hashable, alpha: float = 0.05, *, top: int = 15, ax: Any = None
    ) -> Any:
        """Draw the variables' parts in whichever of one row's T2 and SPE are beyond their limits.

        Parameters
        ----------
        row : label
        alpha : float
            As in `Observations.outliers`.
        top : int
            How many of the largest parts to draw.
        """
        check_count("top", top, 1)
        at = locate_label(self._layout.row_index, row, "rows")
        table, canvas = self._judged(alpha)[0].iloc[[at]], plotting.canvas
        if table.t2.isna().all():
            raise ValueError(f"Row {self._layout.name_row(at)} has gaps, and so no distances.")
        names, view = _measures(table, ax), VariableView(self._layout, "", top=top)
        beyond = [
            name for name in names if table[name].gt(table[f"{name}_limit"].fillna(1e300)).all()
        ]
        names, count = beyond or names, min(top, len(self._rows._fit.model.mean))
        whole, panels = canvas.panels(ax, len(names), 2, 0.8, 0.3 + 0.04 * count)
        for panel, name in zip(panels, names, strict=True):
            parts = np.asarray(self._rows._parts(name, np.array([at]))).T
            rows = view.rows(parts)
            rows = rows[np.argsort(-np.abs(parts[rows, 0]), kind="stable")]
            value, limit = table[[name, f"{name}_limit"]].iloc[0]
            measure = plotting.monitoring.NAMES[name]
            title = f"{shorten(table.index[0])}: {measure} = {value:.3g}, limit {limit:.3g}"
            canvas.label_axes(panel, f"Contribution to {measure}", title=title)
            plotting.monitoring.contributions(panel, parts[rows, 0], view.names(rows), bool(beyond))
            view.note_variables(panel, rows, parts)
        return whole

    def _judged(self, alpha: float, serial: bool | None = None) -> tuple[pd.DataFrame, float]:
        """Return the outliers in memory, and the share of clean rows beyond each limit."""
        table = self._rows.outliers(alpha, serial=serial)
        table = table if isinstance(table, pd.DataFrame) else table.compute()
        return table, alpha if self._rows._fit.inlying().discards_nothing else shared_alpha(alpha)


def _measures(table: pd.DataFrame, ax: Any) -> list[str]:
    """Return the distances that say something, or for one Axes the one that says most."""
    has_spe = table.spe_limit.notna().any() or np.isinf(table.spe).any()
    names = ["t2", "spe"][: 1 + bool(has_spe)]
    excess = {name: (table[name] / table[f"{name}_limit"].fillna(1e300)).max() for name in names}
    return names if ax is None else [max(names, key=excess.__getitem__)]
