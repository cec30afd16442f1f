"""Projecting rows onto components."""

import math
from dataclasses import dataclass
from functools import partial
from operator import iadd

import numpy as np

from pca_accessor.blocks.arrays import EPSILON, Array, MaybeLazy, keep_only, reciprocal
from pca_accessor.blocks.checks import SUSPICIOUS, refuse_unusable
from pca_accessor.blocks.errors import UnusableValueError
from pca_accessor.blocks.matrix import Block, InMemory, Matrix
from pca_accessor.fitting.model import Model
from pca_accessor.fitting.source import Source, Witness, arbitrary, checksum_units
from pca_accessor.linalg.moments import SMALL_OFFSET


@dataclass
class Projector:
    """Multiplies centred rows by some vectors, and by one arbitrary probe.

    The probe's products tell which rows have gaps. Summed with arbitrary row weights
    they are a checksum of each block, at almost no cost beyond the scores.
    """

    centre: Array
    #: A typical size of each variable's variation; zero for those to ignore.
    scale: Array
    vectors: Array
    centre_first: bool

    @classmethod
    def of(cls, model: Model) -> Projector:
        """Return the projector onto a model's components."""
        centre = model.centre
        offsets = np.abs(centre)
        smallest = model.values.min(where=model.values > 0, initial=np.inf)
        large = (offsets * model.multiplier).max() > SMALL_OFFSET * np.sqrt(smallest)
        scale = checksum_units(model.deviation, 0.0 if large else centre) * model.active
        return cls(centre, scale, model.projection, bool(large))

    def scores(self, matrix: Matrix) -> MaybeLazy:
        """Project the rows. A row with a gap gets NaN."""
        return matrix.map_chunks(self._scores, self.vectors.shape[1])

    def hold(self, matrix: Matrix) -> tuple[Source, MaybeLazy]:
        """Hold `matrix`, and project its rows in the same pass."""
        if not isinstance(matrix, InMemory):
            return Source(matrix), self.scores(matrix)
        scores, checksums = self._scores_and_checksums(matrix)
        return Source(matrix, Witness(checksums, self._checksums, self._noise)), scores

    def _by_columns(self, matrix: InMemory) -> bool:
        """Weigh a call for each panel in each block against adding up each block's scores."""
        n, p = matrix.shape
        return p > n or (matrix.is_fragmented and n * (self.vectors.shape[1] + 1) < 2000 * p)

    def _noise(self, matrix: InMemory) -> float:
        """Bound the rounding of a checksum, as BLAS may add its terms in another order."""
        n, p = matrix.shape
        offsets = 0.0 if self.centre_first else np.abs(self.centre) @ reciprocal(self.scale)
        rows = 1 if self._by_columns(matrix) else n / len(matrix.spans(0, self.vectors.shape[1]))
        return float(16 * EPSILON * (offsets + 4 * p) * math.sqrt(rows * p))

    def _checksums(self, matrix: InMemory) -> Array:
        return self._scores_and_checksums(matrix, 0)[1]

    def _scores(self, matrix: InMemory) -> Array:
        return self._scores_and_checksums(matrix)[0]

    def _scores_and_checksums(
        self, matrix: InMemory, count: int | None = None
    ) -> tuple[Array, Array]:
        probe = arbitrary(len(self.scale)) * reciprocal(self.scale)
        square = self.vectors.shape[1]
        count = square if count is None else count
        # BLAS works in tiles of four, and is faster on a whole one than on part of one.
        factors = np.zeros((count + 1 + -(count + 1) % 4 * (count > 1), len(probe)))
        factors[:count], factors[-1] = self.vectors.T[:count], probe
        out = matrix.allocate(count)
        if not self._by_columns(matrix):
            store = partial(self._store, factors, out)
            return out, np.array(matrix.fold(0, store, iadd, square))
        products = matrix.fold(1, partial(self._partial_products, factors), iadd, square)
        out[:] = products[:count].T
        return out, products[-1].copy()

    def _store(self, factors: Array, out: Array, block: Block) -> list[float]:
        products, offsets = self._products(factors, block)
        count = out.shape[1]
        np.subtract(products[:count], offsets[:count], out=out[block.own_rows].T)
        return [products[-1] @ arbitrary(products.shape[1])]

    def _partial_products(self, factors: Array, block: Block) -> Array:
        products, offsets = self._products(factors, block)
        products[:-1] -= offsets
        return products

    def _products(self, factors: Array, block: Block) -> tuple[Array, Array]:
        """Return a block's products, and what is left to subtract from all but the probe's."""
        columns = block.columns
        factors, centre = factors[:, columns], self.centre[columns]
        scale = self.scale[columns]
        masked = np.count_nonzero(scale) < len(scale)
        if self.centre_first:
            values, centre = block.read(minus=centre), 0 * centre
        else:
            values = block.read() if masked else block.peek()
        if masked:
            keep_only(values, scale > 0)
        products = factors @ values.T
        products[-1] -= factors[-1] @ centre
        if not abs(products[-1].sum()) < SUSPICIOUS:
            if (wild := np.abs(products[-1]) >= SUSPICIOUS).any():
                refuse_unusable(block.peek()[wild][:, scale > 0])
            gappy = ~np.isfinite(products[-1])
            few = 8 * np.count_nonzero(gappy) < len(gappy)
            at = gappy.nonzero()[0] if few else slice(None)
            products[:-1, at] += np.where(gappy[at], np.nan, 0.0)
            # The checksum takes in these rows, with a gap as a value that nobody would fill in.
            rows = values[at] - (centre + np.pi * scale)
            keep_only(rows, rows == rows)
            products[-1, at] = sums = rows @ factors[-1]
            if not math.isfinite(sums.sum()) and np.isinf(rows).any():
                raise UnusableValueError
        return products, (factors[:-1] @ centre)[:, None]


def holding(matrix: Matrix, batch: Model) -> Source:
    """Hold the data of a batch of models, at the cost of one quick pass."""
    if not isinstance(matrix, InMemory):
        return Source(matrix)
    sample = batch[:: max(len(batch.mean) // 1000, 1)]
    deviation = sample.deviation.max(axis=0)
    centre = (sample.centre * reciprocal(sample.active.sum(axis=0))).sum(axis=0)
    large = bool((np.abs(centre) > SMALL_OFFSET * deviation).any())
    apart = np.abs(sample.centre - centre).max(axis=0, where=sample.active, initial=0.0)
    probe = Projector(centre, checksum_units(deviation, apart), np.zeros((len(centre), 0)), large)
    return probe.hold(matrix)[0]
