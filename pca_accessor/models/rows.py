"""The rows of a fit as it analysed them, for the work that reads them again.

Whatever picks among n rows goes by their values, never by their places, so that a sorted
table gives the same answer as a shuffled one.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from pca_accessor.arrays import Array, Rows, arbitrary, keep_only
from pca_accessor.matrix.blocks import Block, Matrix
from pca_accessor.model import Model
from pca_accessor.options import Options


@dataclass
class AnalysedRows:
    """Centred and scaled rows (n, p), with a weight (n) that is zero for the unused ones."""

    #: Unused rows, and variables that sit out, read as zeros. Only pairwise fits have gaps.
    matrix: Matrix
    weights: Array
    #: How many identical rows each one stands for.
    counts: Array
    #: Each row's squared length, and its projection on an arbitrary direction.
    sizes: Array
    keys: Array
    has_gaps: bool

    @classmethod
    def of(cls, data: Matrix, centre: Array, multiplier: Array, options: Options) -> Self:
        """Scale the data, and find in one pass which rows count."""
        data = data.counted()
        scaled = rescaled(data, centre, multiplier)
        sizes, keys, gaps, weights = np.asarray(scaled.map_rows(_describe, 4)).T
        used = (weights > 0) & (gaps < (1 if options.drops_rows else np.count_nonzero(multiplier)))
        weights *= used
        sizes *= used
        if not used.all():
            scaled = scaled.changed(partial(_only, used))
        has_gaps = bool(gaps.any(where=used))
        counts = weights if options.frequencies else np.multiply(used, 1.0, out=gaps)
        matrix = scaled.with_weights(None)
        return cls(matrix, weights, counts, sizes, keys, has_gaps)

    @classmethod
    def under(cls, model: Model, data: Matrix, options: Options) -> Self:
        """Return the rows in a model's analysed scale."""
        return cls.of(data, model.centre, model.multiplier, options)

    @cached_property
    def n_effective(self) -> float:
        """The number of equally weighted rows that would tell as much."""
        shares = self.weights / self.weights.sum()
        return float(1 / (shares**2 @ (1 / np.maximum(self.counts, 1))))

    def sample(self, size: int) -> Array:
        """Return at most `size` used rows, spread evenly along the arbitrary direction."""
        (used,) = self.counts.nonzero()
        order = used[np.argsort(self.keys[used])]
        ends = self.counts[order].cumsum()
        size = min(size, round(ends[-1]))
        return np.asarray(order[ends.searchsorted((np.arange(size) + 0.5) * ends[-1] / size)])

    def folds(self, count: int, steps: Array | None) -> Array:
        """Deal the used rows into folds, or cut their `steps` in time. Unused rows get -1."""
        (used,) = self.counts.nonzero()
        folds = np.full(len(self.counts), -1, dtype=np.int8)
        if steps is None:
            # Copies of a row stay together, or they would predict each other.
            keys = self.keys[used]
            order = np.argsort(keys)
            apart = np.diff(keys[order], prepend=-np.inf) > 1e-11 * np.median(np.abs(keys))
            folds[used[order]] = apart.cumsum() % count
        else:
            folds[used] = stretches(steps, count, self.counts > 0)[used]
        return folds


def rescaled[Data: Matrix](data: Data, centre: Array, multiplier: Array) -> Data:
    """Return the data less `centre`, times `multiplier`. Where that is zero, so are the gaps."""
    return data.changed(partial(_scaled, centre, multiplier))


def stretches(steps: Array, count: int, used: Array) -> Array:
    """Cut rows into at most `count` stretches, each with as many steps that have `used` rows."""
    places = np.zeros(steps.max() + 1, dtype=np.intp)
    places[steps if used.all() else steps[used]] = 1
    np.maximum(places.cumsum(out=places), 1, out=places)
    total = int(places[-1])
    places -= 1
    places *= min(count, total)
    places //= total
    return np.asarray(places.astype(np.int16)[steps])


def _scaled(centre: Array, multiplier: Array, values: Array, rows: Rows, columns: slice) -> Array:
    values -= centre[columns]
    if (multiplier[columns] != 1).any():
        values *= multiplier[columns]
        if not multiplier[columns].all():
            keep_only(values, multiplier[columns] > 0)
    return values


def _only(used: Array, values: Array, rows: Rows, columns: slice) -> Array:
    values[~used[rows]] = 0.0
    return values


def _describe(block: Block) -> Array:
    values = block.read()
    sizes, gaps = np.einsum("ij,ij->i", values, values), np.zeros(len(values), dtype=int)
    if np.isnan(sizes).any():
        missing = np.isnan(values)
        keep_only(values, ~missing)
        sizes, gaps = np.einsum("ij,ij->i", values, values), missing.sum(axis=1)
    weights = np.ones(len(values)) if block.weights is None else block.weights
    return np.column_stack([sizes, values @ arbitrary(values.shape[1]), gaps, weights])
