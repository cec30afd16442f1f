"""Relating variables that took no part in a fit to its scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pca_accessor.arrays import Array, as_slice, take_rows
from pca_accessor.labels.categories import with_codes
from pca_accessor.labels.layout import VARIABLES, Axis, Layout, Table
from pca_accessor.models.pca import TableFit
from pca_accessor.results.properties import assuming
from pca_accessor.stats.serial import NORMAL, Assumption, check_method, scores_dependence
from pca_accessor.stats.supplementary import Joint, correlation_ratios


@dataclass(frozen=True, repr=False)
class Regression:
    """Other variables, regressed on one standardized score at a time, from `PCAResult.regress`.

    Attributes
    ----------
    coefficients : DataFrame, Dataset or DataArray
        The variables by components, in the variables' units.
    pvalues : DataFrame, Dataset or DataArray
        Two-sided, for a coefficient of zero.
    n_obs : Series, Dataset or DataArray
        The number of rows that each variable shares with the scores.
    """

    coefficients: Any
    pvalues: Any
    n_obs: Any

    def __repr__(self) -> str:
        return (
            f"Regression: coefficients, pvalues, n_obs\n{self.coefficients!r}\n"
            f"{self.pvalues.attrs['assumes']}"
        )


@dataclass
class Scored:
    """A fit's scores with their labels, and what takes them to unit variance."""

    layout: Layout
    names: pd.Index
    fit: TableFit
    unit: Array

    def named(self, other: Any) -> Any:
        """Look up a column of the input, if `other` is its name or an expression."""
        return (
            self.layout.row_values(other)
            if isinstance(other, str | pd.api.typing.Expression)
            else other
        )

    def beside(self, other: Any) -> tuple[Table, Array, Array, Array]:
        """Read other variables. Give their rows' places here, standardized scores and weights."""
        table, rows = self.layout.match_rows(other)
        scores = np.asarray(self.fit.scores)
        weights = np.ones(len(scores)) if self.fit.weights is None else self.fit.weights
        weights = (np.asarray(weights) * ~np.isnan(scores[:, 0]))[rows] * (rows >= 0)
        if np.count_nonzero(weights) < 2:
            raise ValueError(
                "The other data shares no two row labels with the scored rows. Its first is "
                f"{table.layout.name_row(0)}, and theirs {self.layout.name_row(0)}. Give both "
                "the same labels."
            )
        return table, rows, take_rows(scores, as_slice(rows % len(scores))), weights


def correlate(scored: Scored, other: Any) -> Any:
    """Return each variable's correlations, or a categorical one's correlation ratios."""
    other, categorical = with_codes(scored.named(other))
    table, _, scores, weights = scored.beside(other)
    with table.computing() as matrix:
        found = Joint.of(matrix, scores, scored.unit, weights).correlations
        for name in categorical:
            at = table.layout.locate(name) if matrix.shape[1] > 1 else 0
            found[at] = correlation_ratios(matrix, at, scores * scored.unit, weights)
    return table.layout.label(found, [VARIABLES, scored.names], "correlations")


def regress(scored: Scored, other: Any, method: str, serial: bool | None) -> Regression:
    """Return each variable's slopes, with their p-values."""
    check_method(method, serial)
    table, rows, scores, weights = scored.beside(scored.named(other))
    counts = weights if scored.fit.options.frequencies else 1.0 * (weights > 0)
    with table.computing(busy=True) as matrix:
        joint = Joint.of(matrix, scores, scored.unit, weights)
        n_obs, n_effective = joint.sizes(counts)
        pvalues, said = joint.normal_pvalues(n_effective), NORMAL
        if method != "normal":
            timing, suspect = scored.layout.time_steps(), False
            if serial is None:
                serial = timing is not None and not scored.fit.options.frequencies
                if timing is None and not scored.fit.options.frequencies:
                    leading = scores[:, :3] * scored.unit[:3]
                    suspect = scores_dependence(leading, weights, counts, rows.clip(0))[0]
            timing = rows.clip(0)[None] if timing is None else timing[:, rows]
            found = joint.pvalues(counts, n_effective, timing if serial else ())
            # A cell that cannot be tested is common in a field, and no cause for a warning.
            known = found[~np.isnan(pvalues)]
            said = Assumption(serial, suspect).said(known if np.isnan(known).all() else 0.0)
            pvalues = found
    layout = table.layout
    axes: list[Axis] = [VARIABLES, scored.names]
    return Regression(
        layout.label(joint.slopes, axes, "coefficients", units=True),
        assuming(layout.label(pvalues, axes, "pvalues"), said),
        layout.label(n_obs, [VARIABLES], "n_obs"),
    )
