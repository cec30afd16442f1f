"""The route for a few components when rows and variables are both many.

Each pass multiplies a block of vectors by A'A or AA', whichever is smaller, for the centred
(n, p) data A. `krylov.py` finds the eigenvectors from these products alone.
"""

import zlib
from functools import partial

import numpy as np

from pca_accessor.matrix.threads import own_threads
from pca_accessor.model import Fit
from pca_accessor.options import Options
from pca_accessor.scatter.centred import Centred
from pca_accessor.solvers.covariance import model_of, precision_of
from pca_accessor.solvers.gram import model_from_rows
from pca_accessor.solvers.krylov import block_size, leading_eigenpairs
from pca_accessor.solvers.refine import trusted_above


def solve_iteratively(data: Centred, count: int, options: Options, passes: int) -> Fit | None:
    """Return the exact leading components, or None if a direct route is needed."""
    n, p = data.matrix.shape
    axis = data.matrix.best_axis
    size = n if axis else p
    max_basis = min(size // 2, min(max(n * p // 24, 2**18), 2**25) // size, 24 * block_size(count))
    # A direction can be orthogonal to a fixed start, but hardly to one that it has a part in.
    seed = zlib.crc32(np.frexp(data.moments.variance)[0].astype(np.float32).tobytes())
    with own_threads():
        found = leading_eigenpairs(
            partial(data.square_times, axis), size, count, passes, max_basis, seed
        )
        if found is None:
            return None
        values, vectors = found[0], found[1].T
        precision = precision_of(data.moments, options)
        if values[-1] <= trusted_above(values[0], data.variances, precision):
            return None
        if axis:
            return Fit(model_from_rows(data, values, vectors, options)[0], data.moments)
        vectors = np.where(data.variances[:, None] > 0, vectors, 0.0)
        model = model_of(data.moments, data.active, data.multiplier, values, vectors)
        if options.has_weightless:
            raw = Centred(data.matrix, data.moments, data.active, 1.0 * data.active)
            model.slopes = raw.square_times(0, model.projection.T).T / values
        return Fit(model, data.moments)
