"""Sums for overlapping windows, in a time that does not grow with their length.

Neighbouring windows form a run. They share a core of rows, which is summed once, and
each adds some rows to its left and right, taken from running sums that start at the
core. Nothing is ever subtracted, so a spike leaves no trace once it is outside.

The sums of w windows of p variables are a batch of (w, p, p) products and (w, p) totals.
"""

from dataclasses import replace

import numpy as np

from pca_accessor.arrays import (
    Array,
    Order,
    Rows,
    batch_order,
    diagonal,
    outer,
    reciprocal,
    take_rows,
)
from pca_accessor.models.windows.fitter import WindowFitter
from pca_accessor.scatter.kinds import Scatter
from pca_accessor.scatter.moments import Moments
from pca_accessor.scatter.row_sets import Segments, similar_batches
from pca_accessor.scatter.sums import DiagonalSums, Sums
from pca_accessor.solvers.refine import TRUSTED

_BATCH_SIZE, _LONGEST_RUN = 2**17, 2**13
#: How far log weights may grow in a run. Its exponential bounds the cancellation after a jump.
_MAX_DECAY = 8.0


def sliding_batches(sets: Segments, members: Array) -> list[list[Array]]:
    """Form runs from `members`, and batches from runs, as `fit_sliding` takes them."""
    if not len(members):
        return []
    starts, stops = sets.starts[members], sets.stops[members]
    lengths, roomy = stops - starts, _BATCH_SIZE // sets.matrix.shape[1] ** 2
    # Long windows get long runs, which share the cost of their cores among more.
    limit = max(min(roomy, _LONGEST_RUN), min(8 * roomy, int(lengths.max()) // 16), 16)
    if sets.log_weights is None:
        reach = _reach(starts, np.minimum(lengths // 2, limit))
    else:
        now = sets.log_weights[stops - 1]
        reach = now.searchsorted(now + _MAX_DECAY, "right")
    reach = np.minimum(reach, _reach(stops, np.minimum(lengths, limit)))
    reach = np.minimum(reach, np.arange(len(members)) + limit)
    edges = [0]
    while edges[-1] < len(members):
        edges.append(reach.item(edges[-1]))
    first, last = np.array(edges[:-1]), np.array(edges[1:]) - 1
    extent = np.maximum(stops[last] - stops[first], last - first)
    if sets.log_weights is None:
        extent = np.maximum(extent, starts[last] - starts[first])
    # Threads wait for each other at every numpy call, so they need long arrays.
    budget = max(limit, min(2 * roomy, len(members) // 2))
    return [[members, first[batch], last[batch]] for batch in similar_batches(extent + 1, budget)]


def _reach(edges: Array, room: Array) -> Array:
    """Count, for each of the rising `edges`, those that are at most `room` beyond it."""
    return np.asarray(np.bincount(edges).cumsum().take(edges + room, mode="clip"))


def fit_sliding(fitter: WindowFitter, needed: int, runs: list[Array]) -> None:
    """Fit one batch of runs."""
    sets, scatter = fitter.sets, fitter.options.scatter
    windows, sums = _sliding_sums(sets, scatter.sums, *runs)
    moments = scatter.moments(sums)
    if fitter.left_out:
        moments = moments.plus_diagonal(
            _sliding_sums(fitter.left_out, DiagonalSums, *runs)[1].centre
        )
    if (
        sets.log_weights is None
        and (enough := scatter.pairs_have(sums, moments, needed)) is not None
    ):
        windows, moments = windows[enough], moments[enough]

    def remeasure(members: Array, origin: Array, basis: Array) -> Array:
        """Measure small components again: by running sums if that is cheaper and exact."""
        if sets.sizes[members].sum() < 16 * len(windows) * len(origin[0]):
            return fitter.remeasure(members, origin, basis)
        own = moments[windows.searchsorted(members)]
        covariance, exact = _in_shared_basis(sets, runs, members, own, basis, scatter)
        if not exact.all():
            covariance[~exact] = fitter.remeasure(members[~exact], origin[~exact], basis[~exact])
        return covariance

    fitter.fit_moments(windows, moments, remeasure)


def _in_shared_basis(
    sets: Segments, runs: list[Array], members: Array, own: Moments, basis: Array, scatter: Scatter
) -> tuple[Array, Array]:
    """Return covariances in `basis` by way of the first window's eigenvectors.

    Neighbouring windows are nearly singular in nearly the same directions. Where they
    are not, terms cancel, and the covariance is marked as not exact.
    """
    assert own.covariance is not None
    present, means = own.present[0], own.centre
    inverse = reciprocal(np.sqrt(own.variance[0]), 1.0)
    vectors = np.linalg.eigh(np.nan_to_num(own.covariance[0]) * outer(inverse, inverse))[1]

    def turn(values: Array, rows: Rows, columns: slice) -> Array:
        return np.asarray(np.where(present, values - means[0], 0.0) * inverse @ vectors)

    windows, sums = _sliding_sums(replace(sets, matrix=sets.matrix.changed(turn)), Sums, *runs)
    sums = sums[windows.searchsorted(members)]
    mix = vectors.T @ (basis / inverse[:, None])
    covariance = mix.mT @ scatter.in_basis(sums) @ mix
    terms = np.sqrt(sums.squares / sums.weight[:, None])[:, None, :] @ np.abs(mix)
    near = np.abs(means - means[0]) <= 10 * np.sqrt(own.variance) + np.abs(means)
    exact = (diagonal(covariance) >= TRUSTED * terms[:, 0] ** 2).all(axis=1)
    return covariance, exact & near.all(axis=1)


def _sliding_sums(
    sets: Segments, kind: type[Sums], members: Array, first: Array, last: Array
) -> tuple[Array, Sums]:
    """Return the windows of the runs ``members[first:last + 1]``, and their sums."""
    sizes = last - first + 1
    run = np.repeat(np.arange(len(sizes)), sizes)
    windows = members[np.arange(len(run)) + (first - sizes.cumsum() + sizes)[run]]
    # Under decay a start only marks where weights vanish, so a run keeps its first.
    begin = sets.starts[members[last if sets.log_weights is None else first]]
    end = sets.stops[members[first]]
    cores = replace(sets, starts=begin, stops=end)
    core = cores.sums(kind, np.arange(len(sizes)))
    order = batch_order(sets.matrix.shape[1])
    total = core.map(lambda field: _repeated(field, sizes, order))
    sides = (
        (begin, -1, np.maximum(begin[run] - sets.starts[windows], 0)),
        (end - 1, 1, sets.stops[windows] - end[run]),
    )
    for edge, direction, extra in sides:
        longest = np.maximum.reduceat(extra, sizes.cumsum() - sizes)
        if not (length := longest.max()):
            continue
        # Shorter runs repeat their last row, in sums that no window takes.
        places = edge[:, None] + direction * np.minimum(np.arange(1, length + 1), longest[:, None])
        block, weights = cores.gather(np.arange(len(sizes)), places)
        block -= core.origin[:, None, :]
        rows = np.asarray(block.reshape(places.size, -1), order=order)
        each = kind.of_each(rows, None if weights is None else weights.ravel(), core.origin)
        ends, taken = run * (length + 1) + extra, {}
        for name, field in vars(each).items():
            if name == "origin" or field is None or (name == "gaps" and not field.any()):
                continue
            # Without weights, the counts and the weights are one array.
            if id(field) not in taken:
                taken[id(field)] = take_rows(_running(field, length, order), ends)
            getattr(total, name)[...] += taken[id(field)]
    return windows, total


def _repeated(field: Array, sizes: Array, order: Order) -> Array:
    field = field.astype(float, copy=False)
    return field.T.repeat(sizes, axis=-1).T if order == "F" else field.repeat(sizes, axis=0)


def _running(field: Array, length: int, order: Order) -> Array:
    """Sum the first 0, 1, ..., `length` entries of each run of that length."""
    given = field.reshape(-1, length, *field.shape[1:])
    sums = np.empty((len(field) + len(given), *field.shape[1:]), order=order)
    out = sums.reshape(-1, length + 1, *field.shape[1:])
    out[:, 0] = 0.0
    if order == "F" or field.ndim == 1 or given[:, 0].size < 400:
        np.cumsum(given, axis=1, out=out[:, 1:])
    else:
        # cumsum would walk down one column at a time, at a third of the speed.
        for step in range(length):
            np.add(out[:, step], given[:, step], out=out[:, step + 1])
    return sums
