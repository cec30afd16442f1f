"""The ways to estimate a covariance matrix. Every fit reaches its data's sums through one."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from pca_accessor.arrays import Array, outer
from pca_accessor.matrix.blocks import Matrix
from pca_accessor.matrix.memory import require_memory
from pca_accessor.scatter.moments import Moments
from pca_accessor.scatter.pairwise import CorrelationSums, PairSums
from pca_accessor.scatter.passes import recorrelate, sum_rows
from pca_accessor.scatter.sums import GivenSums, Sums


@dataclass(frozen=True)
class Scatter:
    """Turns sums of rows into a centre (..., p), a matrix (..., p, p), a count and a rank.

    Leading axes are those of a batch of groups, windows or resamples.
    """

    ddof: float
    #: Without it, the centre is zero, and the matrix holds mean squares and products.
    center: bool = True
    #: Whether the row weights count identical rows.
    frequencies: bool = False

    #: Whether all entries of the matrix come from the same, complete rows.
    complete_rows: ClassVar[bool] = True
    #: Whether the matrix is A'A for the centred rows A, so that a route need not form it.
    is_product: ClassVar[bool] = False

    @property
    def sums(self) -> type[Sums]:
        """What to add up over the rows."""
        return Sums

    def moments(self, sums: Sums) -> Moments:
        """Return the centre, the matrix and the counts."""
        return self._counted(sums if self.center else sums.uncentred()).moments(self.ddof)

    def max_rank(self, n_obs: Array) -> Array:
        """Return how many components so many rows can have. Centring takes one away."""
        return np.asarray(n_obs, dtype=np.int64) - self.center

    def in_basis(self, sums: Sums) -> Array:
        """Return the matrix in a basis, from sums about the centre. It must agree with `moments`.

        `solvers/refine.py` calls this to measure small eigenvalues again.
        """
        sums = sums if self.center else replace(sums, first=0 * sums.first)
        return self._counted(sums).covariance(self.ddof)

    def measure(self, matrix: Matrix) -> Moments:
        """Take the moments of one table, in one pass."""
        self._require_room(matrix.shape[1])
        return self.moments(sum_rows(matrix, self.sums))

    def pairs_have(self, sums: Sums, moments: Moments, needed: int) -> Array | None:
        """Mark the matrices whose every entry has `needed` rows, if that is not `n_obs`."""
        return None

    def _counted(self, sums: Sums) -> Sums:
        return sums.as_frequencies() if self.frequencies else sums

    def _require_room(
        self,
        p: int,
        copies: int = 8,
        way_out: str = "Ask for a few components, or use fewer variables.",
    ) -> None:
        require_memory(
            copies * p * p,
            f"The {p:,} x {p:,} covariance matrix, with its working copies,",
            way_out,
        )


@dataclass(frozen=True)
class Listwise(Scatter):
    """The sample covariance matrix of the complete rows."""

    is_product = True


@dataclass(frozen=True)
class Pairwise(Scatter):
    """Each entry from the rows that have both its variables. The matrix may be indefinite."""

    #: Whether each pair also has its own deviations, as in `DataFrame.corr`.
    correlations: bool = False

    complete_rows = False

    @property
    def sums(self) -> type[Sums]:
        """Sums for each pair."""
        return CorrelationSums if self.correlations else PairSums

    def measure(self, matrix: Matrix) -> Moments:
        """Take the moments of one table, and mend the correlations that lost digits."""
        way_out = "Use missing='listwise' or 'impute', which need no such matrix."
        self._require_room(matrix.shape[1], 24, way_out)
        moments = self.moments(sums := sum_rows(matrix, self.sums))
        if self.correlations and self.center:
            recorrelate(matrix, sums, moments)
        return moments

    def pairs_have(self, sums: Sums, moments: Moments, needed: int) -> Array:
        """Mark the matrices in which every pair shares `needed` rows."""
        pairs = outer(moments.present, moments.present)
        return np.asarray(((sums.count >= needed) | ~pairs).all(axis=(-1, -2)))


@dataclass(frozen=True)
class Given(Scatter):
    """A matrix that was published or worked out elsewhere. It may be indefinite."""

    complete_rows = False

    @property
    def sums(self) -> type[Sums]:
        """The matrix itself, read as sums."""
        return GivenSums

    def moments(self, sums: Sums) -> Moments:
        """Mark the matrix as one that no pass over rows can measure again."""
        moments = super().moments(sums)
        return replace(moments, pairwise=~moments.pairwise)
