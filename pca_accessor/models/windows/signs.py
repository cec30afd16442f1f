"""Signs that follow the window before. A variable that sits out of either has no say."""

import numpy as np

from pca_accessor.arrays import Array, as_slice, runs, slices, take_rows
from pca_accessor.matrix.blocks import BLOCK_SIZE
from pca_accessor.model import Model
from pca_accessor.solvers.directions import agreeing_signs


def steady_signs(models: Model, series: Array, reported: Array) -> None:
    """Flip, in place, each component that points against the last reported one."""
    is_reported = np.zeros(len(series), dtype=bool)
    is_reported[reported] = True
    # A component with a negative eigenvalue has no direction to follow.
    directed = models.values >= 0
    signs = np.ones_like(models.values)
    for alike in runs((directed[:, 1:] != directed[:, :-1]).any(axis=0)):
        (fitted,) = directed[:, alike.start].nonzero()
        if len(fitted):
            at = as_slice(fitted)
            flips = _flips(models.vectors[:, :, alike], fitted, series[at], is_reported[at])
            signs[at, alike] -= 2 * flips
    models.vectors *= signs[:, None]
    if models.slopes is not None:
        models.slopes *= signs[:, None]


def _flips(vectors: Array, fitted: Array, series: Array, leads: Array) -> Array:
    """Mark the vectors to flip among the `fitted` windows, of which the `leads` are followed."""
    before = np.arange(-1, len(fitted) - 1)
    if not leads.all():
        before = np.maximum.accumulate(np.where(leads[before], before, -1))
    (first,) = ((before < 0) | (series != series[before])).nonzero()
    against = np.empty((len(fitted), vectors.shape[2]), dtype=bool, order="F")
    for span in slices(len(fitted), BLOCK_SIZE // (4 * vectors[0].size)):
        pair = (take_rows(vectors, as_slice(at)) for at in (fitted[span], fitted[before[span]]))
        against[span] = agreeing_signs(*pair) < 0
    against[first] = False
    turned = np.logical_xor.accumulate(against & leads[:, None])
    turned ^= turned[first].T.repeat(np.diff(first, append=len(fitted)), axis=1).T
    return np.asarray(turned ^ (against & ~leads[:, None]))
