"""A model for each group or window, under which its rows are scored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from pca_accessor.arrays import Array, MaybeLazy, slices, take_rows
from pca_accessor.matrix.blocks import BLOCK_SIZE, Block, InMemory, Matrix
from pca_accessor.matrix.memory import require_memory
from pca_accessor.model import Model
from pca_accessor.models.scores import Projector, check_scored
from pca_accessor.options import Options
from pca_accessor.prepare.steps import Step, prepared
from pca_accessor.scatter.row_sets import rows_by_code


@dataclass
class Batch:
    """A model for each member, NaN where none could be fitted."""

    models: Model
    #: The preparation steps of the members that have any.
    steps: dict[int, Sequence[Step]] = field(default_factory=dict)

    @classmethod
    def blank(cls, members: int, p: int, count: int, options: Options) -> Batch:
        """Make room for the models."""
        require_memory(
            members * (p * (2 * count + 4) + count),
            f"{members:,} models of {p:,} variables and {count:,} components",
            "Ask for fewer components, or for fewer groups or windows.",
        )
        return cls(Model.blank(members, p, count, options.has_zero_variable_weights))

    @property
    def fitted(self) -> Array:
        """Which members have a model."""
        return np.asarray(~np.isnan(self.models.values[:, 0]))

    def flipped(self, signs: Array) -> Batch:
        """Return the batch with each member's components multiplied by their signs."""
        return replace(self, models=self.models.flipped(signs))

    def in_units(self, unit: Array) -> Batch:
        """Return the batch for data that is `unit` times as large."""
        return replace(self, models=self.models.in_units(unit))

    def scores(self, matrix: Matrix, codes: Array) -> MaybeLazy:
        """Score each row under the model of its code. Code -1 gives NaN."""
        step = partial(self._score_block, codes, Projector.of(self.models))
        return matrix.map_rows(step, self.models.count)

    def _score_block(self, codes: Array, projector: Projector, block: Block) -> Array:
        apply = partial(self._score, projector)
        values, codes = block.peek(), codes[block.rows]
        n, p = values.shape
        out = np.empty((n, self.models.count), order="F")
        # A product for each model beats copying a model for each row if they are few.
        size, distinct = p * self.models.count, min(len(self.models.mean), n)
        if self.steps or n * size > 20_000 * distinct:
            for member, rows in rows_by_code(codes, len(self.models.mean)):
                out[rows] = apply(member, take_rows(values, rows))
        else:
            for span in slices(n, BLOCK_SIZE // (4 * size)):
                out[span] = apply(codes[span], np.ascontiguousarray(values[span])[:, None])[:, 0]
        check_scored(values, out[:, :1])
        out[codes < 0] = np.nan
        return out

    def _score(self, projector: Projector, members: Array | int, rows: Array) -> Array:
        """Score rows (n, p) under one member's model, or rows (n, 1, p) each under its own."""
        if isinstance(members, int) and members in self.steps:
            matrix = prepared(self.steps[members], InMemory([rows]))
            rows = matrix.map_rows(Block.read, matrix.shape[1])
        return projector.map(lambda part: take_rows(part, members)).scores(rows)
