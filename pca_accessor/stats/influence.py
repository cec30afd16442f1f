"""How each row moves the analysed matrix, along its eigenvectors.

Rows z are (p, r), and a basis is (p, k). A row's influence on the matrix S is z z' - S, less
its part in the deviations that the variables were divided by.
"""

from dataclasses import dataclass
from functools import partial
from operator import iadd
from typing import Self

import numpy as np

from pca_accessor.arrays import Array, keep_only, reciprocal
from pca_accessor.matrix.blocks import Block
from pca_accessor.model import Model
from pca_accessor.models.rows import AnalysedRows
from pca_accessor.options import Options
from pca_accessor.stats.serial import without_gaps


@dataclass
class Influences:
    """Influences on the products g' S h of a basis, for complete rows."""

    #: Variances are shares of the total, and `unit` scales rows to match.
    values: Array
    vectors: Array
    variances: Array
    unit: float
    options: Options
    #: The means, which for levels are their shares of the rows.
    shares: Array

    @classmethod
    def of(cls, basis: Model, rows: AnalysedRows, options: Options) -> Influences:
        """Choose the formulas for complete rows, or for a pairwise matrix."""
        n, total = rows.n_effective, float(basis.total)
        unit = np.sqrt(n / (n - options.ddof) / total)
        parts = basis.ratio, basis.vectors, basis.variances / total, unit, options, basis.centre
        return PairwiseInfluences.measure(rows, *parts) if rows.has_gaps else cls(*parts)

    def filled(self, z: Array) -> Array:
        """Return rows whose products, off the diagonal, have the matrix as their mean."""
        return z

    def scores(self, z: Array, count: int | None = None) -> Array:
        """Return the scores (k, r) on the leading `count` vectors."""
        return np.asarray((self.vectors[:, :count].T * self.unit) @ self.filled(z))

    def entries(self, z: Array, left: Array, right: Array) -> Array:
        """Return the influences on g' S h, for the pairs of vectors at `left` and `right`."""
        scores = self.scores(z, max(left.max(), right.max()) + 1)
        products = scores[left] * scores[right]
        means = (self.values[left] + self.values[right])[:, None] / 2
        if (relative := self._relative(z)) is None:
            products -= means * (left == right)[:, None]
        else:
            products -= (means * (self.vectors[:, left] * self.vectors[:, right]).T) @ relative
        return products

    def total(self, z: Array) -> Array:
        """Return the influence (r) on the trace."""
        relative, sizes = self._relative(z), np.einsum("ij,ij->j", z, z) * self.unit**2
        return np.asarray(sizes - (1 if relative is None else self.variances @ relative))

    def pull(self, z: Array, j: int) -> Array:
        """Return the influence (p, r) on S g for vector j, give or take a multiple of g."""
        vector = self.vectors[:, j]
        pull: Array = z * (self.unit**2 * vector @ z)
        if (relative := self._relative(z)) is not None:
            relative *= vector[:, None] / 2
            pull -= (self.vectors * self.values) @ (self.vectors.T @ relative)
            pull -= self.values[j] * relative
        return pull

    def _relative(self, z: Array) -> Array | None:
        """Return 1 plus the relative influence on the variance that divides each variable."""
        balance, scale = self.options.balance, self.unit**2
        if self.options.standardize or self.options.pareto:
            relative: Array = z * z * (scale * reciprocal(self.variances))[:, None]
            if self.options.levels is not None:
                # A level is divided by the root of its share f, which a row moves by (x - f) / f.
                at = self.options.levels >= 0
                slopes = np.sqrt(
                    reciprocal(self.variances) * scale * np.abs(reciprocal(self.shares) - 1)
                )
                relative[at] = 1 + z[at] * slopes[at, None]
            return (1 + relative) / 2 if self.options.pareto else relative
        if balance is None:
            return None
        (starts,) = np.diff(balance, prepend=-1).nonzero()
        fields = np.add.reduceat(z * z, starts) * scale
        fields *= reciprocal(np.add.reduceat(self.variances, starts))[:, None]
        return np.asarray(fields.repeat(np.diff(starts, append=len(z)), axis=0))


@dataclass
class PairwiseInfluences(Influences):
    """A row moves only the entries whose two variables it has, and those by more."""

    #: One over the share of the rows that each pair has, and S times that.
    rarity: Array
    matrix: Array

    @classmethod
    def measure(
        cls,
        rows: AnalysedRows,
        values: Array,
        vectors: Array,
        variances: Array,
        unit: float,
        options: Options,
        means: Array,
    ) -> Self:
        """Count the pairs, in one pass."""
        shares = rows.weights / rows.weights.sum()
        seen, products = rows.matrix.fold(0, partial(_pair_sums, shares), iadd)
        rarity = reciprocal(seen)
        return cls(
            values,
            vectors,
            variances,
            unit,
            options,
            means,
            rarity,
            products * (rarity * unit) ** 2,
        )

    def filled(self, z: Array) -> Array:
        """Set gaps to zero, and make up for them."""
        return np.asarray(without_gaps(z) * self.rarity.diagonal()[:, None])

    def entries(self, z: Array, left: Array, right: Array) -> Array:
        """Return the influences on g' S h."""
        out = np.empty((len(left), z.shape[1]))
        for j in np.unique(left).tolist():
            out[left == j] = self.vectors[:, right[left == j]].T @ self.pull(z, j)
        return out

    def total(self, z: Array) -> Array:
        """Return the influence on the trace."""
        z, relative, _ = self._parts(z)
        squares = self.rarity.diagonal() @ (z * z) * self.unit**2
        return np.asarray(squares - self.matrix.diagonal() @ relative)

    def pull(self, z: Array, j: int) -> Array:
        """Return the influence on S g for vector j."""
        z, relative, seen = self._parts(z)
        turned = self.matrix * self.vectors[:, j] / 2
        products = z * ((self.rarity * self.vectors[:, j] * self.unit**2) @ z)
        return np.asarray(products - relative * (turned @ seen) - seen * (turned @ relative))

    def _parts(self, z: Array) -> tuple[Array, Array, Array]:
        seen, z = 1.0 * (z == z), without_gaps(z)
        relative = self._relative(z)
        return z, seen if relative is None else relative * seen, seen


def _pair_sums(shares: Array, block: Block) -> Array:
    values = block.read()
    seen = ~np.isnan(values)
    keep_only(values, seen)
    return np.stack([(each.T * shares[block.rows]) @ each for each in (1.0 * seen, values)])
