"""Many sets of rows from one matrix: groups, windows or bootstrap resamples."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from pca_accessor.arrays import Array, Rows, as_slice, runs, slices
from pca_accessor.matrix.blocks import BLOCK_SIZE, InMemory, Matrix
from pca_accessor.scatter.passes import sum_rows
from pca_accessor.scatter.sums import Sums

_BATCH_SIZE = BLOCK_SIZE // 2


class RowSets(ABC):
    """Numbered sets of rows, the members of a batch."""

    matrix: Matrix

    @property
    @abstractmethod
    def sizes(self) -> Array:
        """The number of rows in each set."""

    @abstractmethod
    def batches(self, members: Array) -> list[Array]:
        """Split `members` into batches that are worth summing together."""

    @abstractmethod
    def sums(
        self,
        kind: type[Sums],
        members: Array,
        origin: Array | None = None,
        basis: Array | None = None,
    ) -> Sums:
        """Sum each member's rows."""

    @abstractmethod
    def matrix_of(self, member: int) -> Matrix:
        """Return one member's rows."""


@dataclass
class Segments(RowSets):
    """The sets ``order[starts[i]:stops[i]]`` of in-memory rows."""

    matrix: InMemory
    starts: Array
    stops: Array
    order: Array | None = None
    #: Log weights, which count relative to the last row of each set.
    log_weights: Array | None = None

    @classmethod
    def of_codes(cls, matrix: InMemory, codes: Array, n_groups: int) -> Segments:
        """Return one set for each group. Code -1 belongs to none."""
        edges = np.bincount(codes + 1, minlength=n_groups + 1).cumsum()
        return cls(matrix, edges[:-1], edges[1:], order_by_code(codes, n_groups))

    @cached_property
    def sizes(self) -> Array:
        """The number of rows in each set."""
        return np.asarray(self.stops - self.starts)

    def batches(self, members: Array) -> list[Array]:
        """Split `members` into batches of similar sizes."""
        p = self.matrix.shape[1]
        costs = (self.sizes[members] + 2 * min(p, 256)) * p
        return [members[batch] for batch in similar_batches(costs, _BATCH_SIZE)]

    def sums(
        self,
        kind: type[Sums],
        members: Array,
        origin: Array | None = None,
        basis: Array | None = None,
    ) -> Sums:
        """Sum each member's rows: long sets block by block, short ones side by side."""
        p = self.matrix.shape[1]
        batches = similar_batches(self.sizes[members] * p, 2 * _BATCH_SIZE)
        parts = []
        for batch in batches:
            chosen = members[batch]
            given = [None if each is None else each[batch] for each in (origin, basis)]
            if self.sizes[chosen[0]] * p > _BATCH_SIZE and len(batch) == 1:
                own = [None if each is None else each[0] for each in given]
                parts.append(sum_rows(self.matrix_of(chosen[0]), kind, *own)[None])
                continue
            steps = np.arange(max(self.sizes[chosen].max(), 1))
            places, stops = self.starts[chosen, None] + steps, self.stops[chosen, None]
            block, weights = self.gather(chosen, np.minimum(places, np.maximum(stops - 1, 0)))
            if (padding := places >= stops).any():
                weights = ~padding * (1.0 if weights is None else weights)
            if given[0] is not None:
                block -= given[0][:, None, :]
            parts.append(kind.of(block, weights, *given))
        if len(parts) == 1:
            return parts[0]
        return kind.zip(np.concatenate, parts)[np.argsort(np.concatenate(batches))]

    def gather(self, members: Array, places: Array) -> tuple[Array, Array | None]:
        """Read members x places x variables, and the weights if there are any."""
        rows = places if self.order is None else self.order[places]
        block = self.matrix.read(as_slice(rows.ravel())).reshape(*rows.shape, -1)
        weights = None if self.matrix.weights is None else self.matrix.weights[rows]
        if self.log_weights is not None:
            decay = np.exp(
                self.log_weights[places] - self.log_weights[self.stops[members, None] - 1]
            )
            weights = decay if weights is None else weights * decay
        return block, weights

    def matrix_of(self, member: int) -> InMemory:
        """Return one member's rows."""
        span = slice(self.starts[member], self.stops[member])
        matrix = self.matrix.take_rows(span if self.order is None else as_slice(self.order[span]))
        if self.log_weights is None:
            return matrix
        decay = np.exp(self.log_weights[span] - self.log_weights[span.stop - 1])
        return matrix.with_weights(decay * (1 if matrix.weights is None else matrix.weights))


@dataclass
class ChunkedGroups(RowSets):
    """Groups of chunked rows. Each chunk sums its part of every group."""

    matrix: Matrix
    codes: Array
    n_groups: int

    @cached_property
    def sizes(self) -> Array:
        """The number of rows in each group."""
        return group_sizes(self.codes, self.n_groups)

    def batches(self, members: Array) -> list[Array]:
        """Keep all members together, so that the data is read once."""
        return [members]

    def sums(
        self,
        kind: type[Sums],
        members: Array,
        origin: Array | None = None,
        basis: Array | None = None,
    ) -> Sums:
        """Sum each member's rows in one pass."""
        step = partial(_sum_groups, self.codes, self.n_groups, kind, members, origin, basis)
        return self.matrix.fold_chunks(0, step, kind.merge if basis is None else kind.add)

    def matrix_of(self, member: int) -> Matrix:
        """Return one group's rows."""
        return self.matrix.take_rows(np.flatnonzero(self.codes == member))


def groups_of(matrix: Matrix, codes: Array, n_groups: int) -> RowSets:
    """Return the groups of rows that share a code."""
    if isinstance(matrix, InMemory):
        return Segments.of_codes(matrix, codes, n_groups)
    return ChunkedGroups(matrix, codes, n_groups)


def group_sizes(codes: Array, n_groups: int) -> Array:
    """Count the rows of each group. Code -1 belongs to none."""
    return np.asarray(np.bincount(codes + 1, minlength=n_groups + 1)[1:])


def order_by_code(codes: Array, n_groups: int) -> Array:
    """Return the stable order of group codes."""
    # numpy sorts 16-bit keys in linear time, so larger codes go in two digits.
    shifted = codes + 1
    order = np.argsort(shifted.astype(np.uint8 if n_groups < 2**8 else np.uint16), kind="stable")
    if n_groups < 2**16:
        return order
    return np.asarray(order[np.argsort((shifted >> 16).astype(np.uint16)[order], kind="stable")])


def rows_by_code(codes: Array, n_groups: int) -> list[tuple[int, Rows]]:
    """Pair the rising codes with their rows, which are slices if each code comes in one run."""
    if not len(codes):
        return []
    changes = codes[1:] != codes[:-1]
    if np.count_nonzero(changes) <= n_groups:
        found = {codes.item(run.start): run for run in runs(changes)}
        if len(found) > np.count_nonzero(changes):
            return sorted(found.items())
    order = order_by_code(codes, n_groups)
    return [(codes.item(order[run.start]), order[run]) for run in runs(np.diff(codes[order]))]


def similar_batches(costs: Array, budget: int) -> list[Array]:
    """Batch items so that padding each to its batch's largest wastes little."""
    if len(costs) * costs.max(initial=0) <= budget:
        return [np.arange(len(costs))] if len(costs) else []
    order = np.argsort(costs, kind="stable")
    classes = np.log2(np.maximum(costs[order], 1)) * 3 // 1
    return [
        np.sort(order[alike][span])
        for alike in runs(np.diff(classes))
        for span in slices(
            alike.stop - alike.start, budget // max(int(costs[order[alike.stop - 1]]), 1)
        )
    ]


def _sum_groups(
    codes: Array,
    n_groups: int,
    kind: type[Sums],
    members: Array,
    origin: Array | None,
    basis: Array | None,
    chunk: InMemory,
) -> Sums:
    own = codes[chunk.corner[0] :][: chunk.shape[0]]
    if not len(own):
        own, chunk = np.array([-1]), InMemory([np.zeros((1, chunk.shape[1]))])
    return Segments.of_codes(chunk, own, n_groups).sums(kind, members, origin, basis)
