"""Products with the centred data, which is never formed whole.

They let the Gram and Krylov routes use the (p, p) scatter of (n, p) data as an operator.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from operator import iadd

import numpy as np

from pca_accessor.arrays import Array, keep_only
from pca_accessor.matrix.blocks import Block, Matrix
from pca_accessor.matrix.memory import require_memory
from pca_accessor.scatter.moments import SMALL_OFFSET, Moments


@dataclass
class Centred:
    """A with A'A the analysed covariance: centred, weighted rows, over the divisor."""

    matrix: Matrix
    moments: Moments
    active: Array
    multiplier: Array
    #: Variances (p) that the rows do not show. Only products by A'A include them.
    added: Array | None = None
    #: False for an uncentred fit, whose `moments` have the mean zero.
    center: bool = True

    @cached_property
    def variances(self) -> Array:
        """The variances of the analysed variables."""
        return np.asarray(np.square(self.multiplier * np.sqrt(self.moments.variance)))

    @cached_property
    def _centre(self) -> Array:
        return self.moments.centre

    @cached_property
    def centres_afterwards(self) -> bool:
        """Whether products can use the rows as they are, and be centred afterwards."""
        offset = np.abs(self._centre * self.multiplier).max()
        small = offset <= 0.1 * SMALL_OFFSET * np.sqrt(self.variances.mean())
        return bool(
            small and not (self._uncounted_gaps or self.moments.gaps[self.moments.present].any())
        )

    @cached_property
    def _uncounted_gaps(self) -> bool:
        """Whether rows of weight zero may hold gaps, which `moments` does not count."""
        weights = self.matrix.weights
        return weights is not None and not (isinstance(weights, np.ndarray) and weights.all())

    @cached_property
    def _plain(self) -> bool:
        """Whether, besides, no variable is empty."""
        return bool(self.centres_afterwards and self.moments.present.all())

    @cached_property
    def _root_weights(self) -> Array:
        """The unit vector that centred, weighted columns are orthogonal to."""
        weights = self.matrix.weights
        roots = np.ones(self.matrix.shape[0]) if weights is None else np.sqrt(weights)
        return np.asarray(roots)

    def read(self, block: Block) -> Array:
        """Return a block, centred, with zeros for its gaps."""
        values = block.read(minus=self._centre[block.columns])
        if self._uncounted_gaps or self.moments.gaps[block.columns].any():
            keep_only(values, ~np.isnan(values))
        return values

    def _project_out_mean(self, vectors: Array) -> Array:
        if not self.center:
            return vectors
        roots = self._root_weights
        return np.asarray(vectors - np.outer(roots, roots @ vectors / (roots @ roots)))

    def row_factors(self, left: Array) -> Array:
        """Return F such that A'left is F' times the data, whatever its offset."""
        scale = self._root_weights / np.sqrt(self.moments.divisor)
        return np.asarray(self._project_out_mean(left) * scale[:, None])

    def gram(self, products: Array | None) -> Array:
        """Return AA', from the rows' weighted products if they are known."""
        if products is None:
            products = self.matrix.fold(1, self._row_products, iadd, self.matrix.shape[0])
        centred = self._project_out_mean(self._project_out_mean(products).T)
        return np.asarray(centred / self.moments.divisor)

    def _row_products(self, block: Block) -> Array:
        values = self.read(block)
        values *= self.multiplier[block.columns]
        values *= self._root_weights[:, None]
        return np.asarray(values @ values.T)

    def transposed_times(self, left: Array) -> Array:
        """Return A'left (p, k), before the variables' multipliers."""
        p, count = self.matrix.shape[1], left.shape[1]
        require_memory(
            4 * p * count,
            f"The loadings of {count:,} components on {p:,} variables",
            "Ask for fewer components.",
        )
        if not count:
            return np.zeros((p, 0))
        step = partial(self._column_products, self.row_factors(left).T.copy())
        products = np.concatenate(self.matrix.fold(1, step, iadd, count), axis=1)
        keep_only(products, self.moments.present)
        return products.T

    def _column_products(self, factors: Array, block: Block) -> list[Array]:
        return [factors @ (block.peek() if self.centres_afterwards else self.read(block))]

    def square_times(self, axis: int, vectors: Array) -> Array:
        """Multiply row vectors by A'A (axis 0) or by AA' (axis 1), in one pass."""
        if axis:
            factors = self.row_factors(vectors.T).T.copy()
            image = self.matrix.fold(1, partial(self._through_columns, factors), iadd)
            scale = self._root_weights / np.sqrt(self.moments.divisor)
            return self._project_out_mean((image * scale).T).T
        step = partial(self._through_rows, vectors * self.multiplier)
        image = self.matrix.fold(0, step, iadd) / self.moments.divisor
        if self.added is not None:
            image += vectors * self.multiplier * self.added
        return np.asarray(image * self.multiplier)

    def _through_columns(self, factors: Array, block: Block) -> Array:
        values = block.peek() if self._plain else self.read(block)
        multiplier = self.multiplier[block.columns]
        return np.asarray((factors @ values * multiplier * multiplier) @ values.T)

    def _through_rows(self, vectors: Array, block: Block) -> Array:
        if self._plain:
            values, centre = block.peek(), self._centre
        else:
            values, centre = block.read(minus=self._centre), 0 * self._centre
            values[:, ~self.moments.present] = 0.0
            values[np.isnan(values @ np.ones(values.shape[1]))] = 0.0
        scores = vectors @ values.T - (vectors @ centre)[:, None]
        if block.weights is not None:
            scores *= block.weights
        return np.asarray(scores @ values - np.outer(scores.sum(axis=1), centre))
