"""Telling whether rows depend on their neighbours, and saying what a result assumed."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import special

from pca_accessor.arguments import check_choice
from pca_accessor.arrays import Array, Rows, reciprocal
from pca_accessor.errors import warn
from pca_accessor.matrix.blocks import InMemory
from pca_accessor.stats.spread import Sampler

type Method = Literal["sandwich", "normal"]

NO_ROWS = " The result has no rows to show otherwise."
NORMAL = "Assumes independent, normally distributed rows."
TOO_FEW = (
    "Under ten effective rows are too few to tell the sampling error, so it is NaN. If the rows "
    "trend or wander, analyse their differences. method='normal' gives the textbook's values."
)
#: The 1% point of each test for dependence.
_CRITICAL = 2.33


def check_method(method: str, serial: bool | None, *others: str) -> None:
    """Raise unless `method` is known, and goes with `serial`."""
    check_choice("method", method, ("sandwich", "normal", *others))
    if serial not in (None, True, False):
        raise TypeError(f"serial={serial!r} must be True, False or None.")
    if serial and method == "normal":
        raise ValueError("method='normal' assumes independent rows. Drop it, or serial=True.")


@dataclass(frozen=True)
class Assumption:
    """Whether rows are taken as serial, and whether they only seem so."""

    serial: bool
    suspect: bool = False

    @property
    def hint(self) -> str:
        """What to tell a user whose rows may be serial after all."""
        advice = "\nThey look dependent in their given order. If that is time, pass serial=True."
        return advice * self.suspect

    def said(self, errors: ArrayLike = 0.0) -> str:
        """Say what was assumed. If any of the `errors` is NaN, say why, and warn."""
        rows = (
            "for serial dependence between the rows" if self.serial else "assumes independent rows"
        )
        said = f"Allows for heavy tails, and {rows}.{self.hint}"
        if not np.isnan(np.asarray(errors)).any():
            return said
        warn(TOO_FEW)
        return f"{said} {TOO_FEW}"


def dependence(sampler: Sampler, whitener: Array) -> tuple[bool, Array]:
    """Test whether scores, or their sizes, depend on the rows before. Give their persistence too.

    `whitener` (k, p) takes rows to scores of unit variance.
    """
    k = len(whitener)
    spread = sampler.spread(partial(_scores_and_size, whitener), k + 1, centre=True)
    products, lengths = spread.lagged, spread.lengths
    assert products is not None
    assert lengths is not None
    b = len(lengths)
    lags = max(min(10, b // 10), 1)
    between = products[:, 1 : lags + 1] * reciprocal(products[:, :1]) + 1 / b
    levels, sizes = [between[:k, 0] * np.sqrt(b)], [between[k].sum() * np.sqrt(b / lags)]
    # Rows that share a stretch, a time or a series show their dependence in the size of its sum.
    for squares, rows in (
        (products[:, 0] * b / max(b - 1, 1), lengths),
        (spread.clustered, spread.members),
    ):
        if rows is not None and (pairs := rows @ (rows - 1) / rows.sum() ** 2):
            ratio = squares * reciprocal(spread.variance)
            within = (
                (np.cbrt(np.where(ratio > 0, ratio, 1.0)) - 1 + pairs * 2 / 9)
                * 3
                / np.sqrt(2 * pairs)
            )
            levels, sizes = [*levels, within[:k]], [*sizes, within[k]]
    any_one = np.abs(levels).max() > -special.ndtri(0.005 / k)
    together = max(*(np.sum(levels, axis=1) / np.sqrt(k)), *sizes) > _CRITICAL
    return bool(any_one or together), spread.persistence[:k]


def scores_dependence(
    scores: Array, weights: Array, counts: Array, steps: Array
) -> tuple[bool, Array]:
    """Return the `dependence` of the first few standardized scores (n, k) alone."""
    leading = scores[:, :10]
    return dependence(
        Sampler(InMemory([leading]), weights, counts, steps), np.eye(leading.shape[1])
    )


def _scores_and_size(whitener: Array, values: Array, rows: Rows) -> Array:
    out = np.empty((len(whitener) + 1, values.shape[1]))
    scores = np.matmul(whitener, without_gaps(values), out=out[:-1])
    out[-1] = np.sqrt(np.einsum("ij,ij->j", scores, scores))
    return out


def without_gaps(values: Array) -> Array:
    """Return centred values with zeros in their gaps."""
    return np.nan_to_num(values) if np.isnan(values.sum()) else values
