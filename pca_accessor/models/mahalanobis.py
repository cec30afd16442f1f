"""Squared Mahalanobis distances, over all components of a fit."""

from functools import partial

import numpy as np

from pca_accessor.arrays import Array, MaybeLazy, keep_only, reciprocal, slices, times
from pca_accessor.matrix.blocks import Block, InMemory, Matrix
from pca_accessor.model import Model
from pca_accessor.models.rows import AnalysedRows, rescaled
from pca_accessor.models.spectra import Spectra
from pca_accessor.solvers.kernel import gram_of


def squared_distances(spectra: Spectra, data: Matrix) -> MaybeLazy:
    """Return the distances (n) of prepared rows."""
    model, (n, p) = spectra.model, (int(spectra.model.n_obs), data.shape[1])
    in_memory = isinstance(data, InMemory) and isinstance(spectra.source.matrix, InMemory)
    # All vectors of a large, wide table would be as large as the table itself.
    if in_memory and spectra.options.scatter.is_product and p > 4 * n and n * p > 2**21:
        assert isinstance(data, InMemory)
        if (found := _through_rows(spectra, data)) is not None:
            return found
    return data.map_rows(partial(_whitened_squares, model, spectra.whitener()), 1)[:, 0]


def _through_rows(spectra: Spectra, data: InMemory) -> Array | None:
    """Use the products with the fitted rows, unless those have lost too many digits."""
    model = spectra.model
    scale = reciprocal(model.deviation) * (model.multiplier > 0)
    rows = AnalysedRows.of(spectra.data(), model.centre, scale, spectra.options.for_prepared())
    fitted, n = rows.matrix, rows.n_effective
    assert isinstance(fitted, InMemory)
    root = np.sqrt(rows.weights / rows.weights.sum() * n / (n - spectra.options.ddof))
    values, vectors = np.linalg.eigh(gram_of(fitted) * np.outer(root, root))
    values, vectors = values[-spectra.rank :], vectors[:, -spectra.rank :]
    if values[0] < 1e-7 * values[-1]:
        return None
    factors, scaled = root[:, None] * vectors / values, rescaled(data, model.centre, scale)
    found = np.empty(data.shape[0])
    for span in slices(len(found), 2 * len(root)):
        products = sum(
            scaled.read(span, band) @ fitted.read(columns=band).T for band in fitted.spans(1)
        )
        found[span] = np.square(products @ factors).sum(axis=1)
    return found


def _whitened_squares(model: Model, whitener: Array, block: Block) -> Array:
    values = block.read(minus=model.centre)
    if not model.active.all():
        keep_only(values, model.active)
    whitened = times(values, whitener)
    return np.asarray(np.einsum("ij,ij->i", whitened, whitened)[:, None])
