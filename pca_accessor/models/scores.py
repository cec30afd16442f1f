"""Scores and residuals of rows (..., n, p), under one model or each under its own."""

import math
from dataclasses import dataclass
from functools import partial
from operator import iadd
from typing import Self

import numpy as np

from pca_accessor.arrays import Array, MaybeLazy, Record, keep_only, times
from pca_accessor.matrix.blocks import BLOCK_SIZE, Block, InMemory, Matrix
from pca_accessor.matrix.source import Probe, Source
from pca_accessor.matrix.sparse import Sparse
from pca_accessor.matrix.threads import for_each
from pca_accessor.matrix.values import SUSPICIOUS, refuse_unusable
from pca_accessor.model import Model
from pca_accessor.scatter.moments import SMALL_OFFSET


@dataclass
class Projector(Record):
    """The parts of a model that scoring needs. One that would change nothing is None."""

    mean: Array
    multiplier: Array | None
    active: Array | None
    vectors: Array

    @classmethod
    def of(cls, model: Model) -> Self:
        """Return the projector of a model, or of a batch."""
        multiplier = model.multiplier if (model.multiplier != model.active).any() else None
        return cls(
            model.mean, multiplier, None if model.active.all() else model.active, model.vectors
        )

    def analysed(self, centred: Array) -> Array:
        """Scale centred rows in place, with zeros for the variables that sit out."""
        if self.multiplier is not None:
            centred *= self.multiplier[..., None, :]
        if self.active is not None:
            keep_only(centred, self.active if self.active.ndim == 1 else self.active[..., None, :])
        return centred

    def scores(self, rows: Array) -> Array:
        """Return the scores (..., n, k). A gap spreads to all of its row's."""
        return times(self.analysed(rows - self.mean[..., None, :]), self.vectors)


def explained(model: Model, scores: Array) -> Array:
    """Return the centred rows that scores stand for, in the data's units."""
    # In a batch, a member may lack its last components.
    lacking = np.isnan(model.values) & ~np.isnan(model.values[..., :1])
    return times(np.where(lacking[..., None, :], 0.0, scores), np.nan_to_num(model.regression).mT)


def check_scored(rows: Array, scores: Array) -> None:
    """Raise for an infinity or a fill value. They show in the scores, so others go unread."""
    if not abs(scores.sum()) < SUSPICIOUS:
        sums = scores.sum(axis=1)
        (odd,) = (~(np.abs(sums) < SUSPICIOUS)).nonzero()
        refuse_unusable(rows[odd], sums[odd])


def project(model: Model, matrix: Matrix, source: Source | None = None) -> MaybeLazy:
    """Return a matrix's scores under one model, lazily if chunked. A `source` notes each block."""
    if isinstance(matrix, Sparse) and matrix.is_ordinary:
        scores, factors = matrix.allocate(model.count, "C"), model.projection
        shift = (matrix.origin - model.centre) @ factors
        for_each(
            lambda band: np.add(band.stored @ factors, shift, out=scores[band.rows]), matrix.bands
        )
        return scores
    smallest = model.values.min(where=model.values > 0, initial=np.inf)
    offset = (np.abs(model.centre) * model.multiplier).max()
    # Where it costs no digits, the mean's scores are subtracted, so the rows need no copy.
    origin = model.centre if offset > SMALL_OFFSET * np.sqrt(smallest) else None
    factors = np.ascontiguousarray(model.projection.T)
    shift = factors @ model.centre if origin is None else np.zeros(model.count)
    plain = origin is None and model.active.all() and math.prod(matrix.shape) > BLOCK_SIZE
    if source and plain and isinstance(matrix, InMemory):
        source.probe = Probe.of(matrix, model.centre)
        factors = np.vstack([factors, source.probe.direction])
    step = partial(_products, factors, origin, model.active, source)
    return matrix.map_chunks(partial(_project_chunk, step, shift), model.count)


def _project_chunk(step: partial[Array], shift: Array, matrix: InMemory) -> Array:
    (n, p), count = matrix.shape, len(shift)
    out = matrix.allocate(count)
    # Weigh a call for each panel in each block against adding up each block's scores.
    if p > n or (matrix.is_fragmented and n * (count + 1) < 2000 * p):
        np.subtract(matrix.fold(1, step, iadd, count), shift, out=out)
    else:
        matrix.fold(
            0,
            lambda block: np.subtract(step(block), shift, out=out[block.own_rows]),
            lambda last, _: last,
            count,
        )
    return out


def _products(
    factors: Array, origin: Array | None, active: Array, source: Source | None, block: Block
) -> Array:
    columns = block.columns
    masked = not active[columns].all()
    if origin is not None or masked:
        values = block.read(minus=None if origin is None else origin[columns])
    else:
        values = block.peek()
    if masked:
        keep_only(values, active[columns])
    products: Array = (factors[:, columns] @ values.T).T
    if source and source.probe:
        source.note(block, products[:, -1])
        products = products[:, :-1]
    elif source:
        source.note(block)
    check_scored(values, products)
    return products
