"""A model for each group or window, under which its rows are scored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pca_accessor.blocks.arrays import (
    Array,
    MaybeLazy,
    keep_only,
    slices,
    take_rows,
    times,
)
from pca_accessor.blocks.checks import SUSPICIOUS, refuse_unusable
from pca_accessor.blocks.matrix import BLOCK_SIZE, Block, InMemory, Matrix
from pca_accessor.blocks.memory import require_memory
from pca_accessor.fitting.impute import Imputer
from pca_accessor.fitting.model import Model
from pca_accessor.fitting.options import Options
from pca_accessor.fitting.segments import rows_by_code
from pca_accessor.fitting.tall import has_weightless


@dataclass
class Batch:
    """A model for each member, NaN where none could be fitted."""

    models: Model
    #: What `Imputer` needs, where gaps are imputed.
    shrinkage: Array | None
    #: Which members had gaps filled.
    imputed: Array

    @classmethod
    def blank(cls, members: int, p: int, count: int, options: Options) -> Batch:
        """Make room for the models."""
        require_memory(
            members * (p * (2 * count + 4) + count),
            f"{members:,} models of {p:,} variables and {count:,} components",
            "Ask for fewer components, or for fewer groups or windows.",
        )
        models = Model.blank(members, p, count, has_weightless(options))
        shrinkage = np.zeros((members, count)) if options.missing == "impute" else None
        return cls(models, shrinkage, np.zeros(members, dtype=bool))

    @classmethod
    def of(cls, models: Model) -> Batch:
        """Wrap models that impute nothing."""
        return cls(models, None, np.zeros(len(models.mean), dtype=bool))

    @property
    def fitted(self) -> Array:
        """Which members have a model."""
        fitted: Array = ~np.isnan(self.models.values[:, 0])
        return fitted

    def changed(self, change: Callable[[Model], Model]) -> Batch:
        """Return the batch with its models changed."""
        return replace(self, models=change(self.models))

    def imputer(self, member: int) -> Imputer | None:
        """Return what fills the gaps in one member's rows."""
        if self.shrinkage is None:
            return None
        return Imputer(self.models[member], self.shrinkage[member])

    def scores(self, matrix: Matrix, codes: Array) -> MaybeLazy:
        """Score each row under the model of its code. Code -1 gives NaN."""
        return self._map(matrix, codes, self.models.count, residuals=False)

    def residuals(self, matrix: Matrix, codes: Array) -> MaybeLazy:
        """Return what the model of its code leaves of each row."""
        return self._map(matrix, codes, matrix.shape[1], residuals=True)

    def _map(self, matrix: Matrix, codes: Array, width: int, residuals: bool) -> MaybeLazy:
        rescaled = bool((self.models.multiplier != self.models.active).any())
        apply = partial(self._apply, rescaled, not self.models.active.all(), residuals)
        return matrix.map_rows(partial(self._map_block, codes, width, apply), width)

    def _map_block(
        self, codes: Array, width: int, apply: Callable[..., Array], block: Block
    ) -> Array:
        values, codes = block.peek(), codes[block.rows]
        n, p = values.shape
        out = np.empty((n, width), order="F")
        # A product for each model beats copying a model for each row if they are few.
        size, distinct = p * self.models.count, min(len(self.models.mean), n)
        if self.shrinkage is not None or n * size > 20_000 * distinct:
            for member, rows in rows_by_code(codes, len(self.models.mean)):
                filled = own = take_rows(values, rows)
                if (imputer := self.imputer(member)) and self.fitted[member]:
                    filled = imputer.fill(InMemory([own])).map_rows(Block.read, p)
                out[rows] = apply(member, own, filled)
        else:
            for span in slices(n, BLOCK_SIZE // (4 * size)):
                own = np.ascontiguousarray(values[span])[:, None]
                out[span] = apply(codes[span], own, own)[:, 0]
        # An infinity or a fill value spoils its whole row, so clean data is never searched.
        if not abs(out[:, 0].sum()) < SUSPICIOUS:
            refuse_unusable(values, out[:, 0])
        out[codes < 0] = np.nan
        return out

    def _apply(
        self,
        rescaled: bool,
        masked: bool,
        residuals: bool,
        members: Array | int,
        rows: Array,
        filled: Array,
    ) -> Array:
        """Score rows under one member's model, or each under its own."""
        models = self.models
        mean = take_rows(models.mean, members)[..., None, :]
        centred = filled - mean
        if rescaled:
            centred *= take_rows(models.multiplier, members)[..., None, :]
        if masked:
            keep_only(centred, take_rows(models.active, members)[..., None, :])
        scores = times(centred, take_rows(models.vectors, members))
        if not residuals:
            return scores
        model = models[members]
        lacking = np.isnan(model.values) & ~np.isnan(model.values[..., :1])
        regression = np.nan_to_num(model.regression).mT
        left: Array = rows - mean - np.where(lacking[..., None, :], 0, scores) @ regression
        return left
