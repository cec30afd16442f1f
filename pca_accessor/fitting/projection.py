"""Scores, and the checksum that notices when the data has been edited since."""

from dataclasses import dataclass, field
from functools import lru_cache, partial
from operator import iadd

import numpy as np

from pca_accessor.blocks.arrays import UNSAVED, Array, MaybeLazy, reciprocal
from pca_accessor.blocks.errors import InfiniteValueError
from pca_accessor.blocks.matrix import Block, InMemory, Matrix
from pca_accessor.fitting.centred import SMALL_OFFSET
from pca_accessor.fitting.model import Model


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
    def of(cls, model: Model) -> "Projector":
        """Return the projector onto a model's components."""
        centre = model.centre
        offsets = np.abs(centre)
        smallest = model.values.min(where=model.values > 0, initial=np.inf)
        large = (offsets * model.multiplier).max() > SMALL_OFFSET * np.sqrt(smallest)
        scale = model.deviation + offsets / SMALL_OFFSET
        scale = np.where(scale > 0, scale, 1.0) * model.active
        return cls(centre, scale, model.projection, bool(large))

    def scores(self, matrix: Matrix) -> MaybeLazy:
        """Project the rows. A row with a gap gets NaN."""
        return matrix.map_chunks(self._scores, self.vectors.shape[1])

    def _scores(self, matrix: InMemory) -> Array:
        return self.scores_and_checksums(matrix)[0]

    def scores_and_checksums(self, matrix: InMemory) -> tuple[Array, Array]:
        """Project the rows, and return a checksum for each block too."""
        probe = _arbitrary(len(self.scale)) * reciprocal(self.scale)
        factors = np.concatenate([self.vectors.T, probe[None]])
        out = matrix.allocate(len(factors) - 1)
        if matrix.best_axis == 0:
            store = partial(self._store, factors, out)
            return out, np.array(matrix.fold(0, store, iadd))
        products = matrix.fold(1, partial(self._products, factors), iadd)
        out[:] = products[:-1].T
        return out, products[-1].copy()

    def _store(self, factors: Array, out: Array, block: Block) -> list[float]:
        products = self._products(factors, block)
        out[block.own_rows] = products[:-1].T
        return [products[-1] @ _arbitrary(products.shape[1])]

    def _products(self, factors: Array, block: Block) -> Array:
        columns = block.columns
        factors, centre = factors[:, columns], self.centre[columns]
        scale = self.scale[columns]
        if self.centre_first:
            values, centre = block.read(minus=centre), 0 * centre
        else:
            values = block.peek() if scale.all() else block.read()
        if not scale.all():
            np.copyto(values, 0.0, where=scale == 0)
        products: Array = factors @ values.T
        products -= (factors @ centre)[:, None]
        if not np.isfinite(products[-1].sum()):
            (gappy,) = (~np.isfinite(products[-1])).nonzero()
            rows = values[gappy] - centre
            if np.isinf(rows).any():
                raise InfiniteValueError
            products[:, gappy] = np.nan
            products[-1, gappy] = np.where(np.isnan(rows), scale, rows) @ factors[-1]
        return products


@dataclass
class Source:
    """The data as it was fitted: held, not copied, and checked before each use."""

    matrix: Matrix | None = field(default=None, metadata=UNSAVED)
    probe: Projector | None = field(default=None, metadata=UNSAVED)
    checksums: Array | None = field(default=None, metadata=UNSAVED)
    #: Set where only some rows of the matrix were fitted, with their weights.
    rows: Array | None = None
    weights: MaybeLazy | None = None

    @classmethod
    def scored(cls, matrix: Matrix, projector: Projector) -> tuple["Source", MaybeLazy]:
        """Hold `matrix`, and project its rows in the same pass."""
        if not isinstance(matrix, InMemory):
            return cls(matrix), projector.scores(matrix)
        scores, checksums = projector.scores_and_checksums(matrix)
        none = projector.vectors[:, :0]
        probe = Projector(
            projector.centre, projector.scale, none, projector.centre_first
        )
        return cls(matrix, probe, checksums), scores

    @classmethod
    def holding(cls, matrix: Matrix, batch: Model) -> "Source":
        """Hold the data of a batch of models."""
        sample = batch[:: max(len(batch.mean) // 1000, 1)]
        sizes = sample.deviation + np.abs(sample.centre) / SMALL_OFFSET
        scale = sizes.max(axis=0, initial=0.0)
        scale[scale == 0] = 1.0
        probe = Projector(0 * scale, scale, np.zeros((len(scale), 0)), False)
        return (
            cls.scored(matrix, probe)[0]
            if isinstance(matrix, InMemory)
            else cls(matrix)
        )

    def __call__(self) -> Matrix:
        """Return the data, or raise if it is gone or no longer the same."""
        if self.matrix is None:
            raise ValueError(
                "This needs the fitted data, which a saved result does not hold. Pass "
                "the data to transform, residuals or diagnose, or fit again."
            )
        if not self.is_intact():
            raise ValueError(
                "This needs the fitted data, which has been changed in place since the "
                "fit. Fit again, or fit a copy of data that you mean to edit."
            )
        if self.rows is None:
            return self.matrix
        return self.matrix.take_rows(self.rows).with_weights(self.weights)

    def is_intact(self) -> bool:
        """Tell whether the data is in memory or in chunks, and not seen to differ."""
        if not isinstance(self.matrix, InMemory) or self.probe is None:
            return self.matrix is not None
        assert self.checksums is not None
        try:
            _, now = self.probe.scores_and_checksums(self.matrix)
        except (ValueError, TypeError):
            return False
        return np.allclose(now, self.checksums, rtol=1e-11, atol=3e-8)


@lru_cache(maxsize=16)
def _arbitrary(length: int) -> Array:
    """Return fixed numbers between 1 and 2, with no pattern that an edit could follow."""
    numbers: Array = 1 + np.sqrt(np.arange(2.0, length + 2) * np.pi) * 997 % 1
    return numbers
