"""The route for a few components when rows and variables are both many."""

import zlib
from functools import partial

import numpy as np

from pca_accessor.blocks.matrix import InMemory, Matrix
from pca_accessor.blocks.parallel import own_threads
from pca_accessor.fitting.centred import Centred
from pca_accessor.fitting.model import Fit
from pca_accessor.fitting.options import Options
from pca_accessor.fitting.tall import has_weightless, model_of, precision_of
from pca_accessor.fitting.wide import model_from_rows
from pca_accessor.linalg.krylov import PATIENT, block_size, leading_eigenpairs
from pca_accessor.linalg.leading import cheap_count
from pca_accessor.linalg.spectrum import trusted_above

#: A decaying spectrum takes five to twelve passes. Fewer than this are not worth trying.
_FEWEST_PASSES = 11


def pass_budget(matrix: Matrix, options: Options) -> int:
    """Return how many passes cost as much as a direct route, or 0 not to iterate."""
    short, long = sorted(matrix.shape)
    if options.count is None or options.missing == "pairwise":
        return 0
    width = block_size(options.count)
    if 8 * width > short:
        return 0
    if matrix.shape[0] < long and matrix.best_axis == 0:
        return PATIENT  # The Gram matrix would need these chunks joined.
    if short < 256:
        return 0
    # In multiplications per value. Reading a chunk costs about as much as 400.
    direct = short + (2 if options.count <= cheap_count(short) else 7) * short * short / long
    one_pass = (6.5 + 150 * width / long) * width + (0 if isinstance(matrix, InMemory) else 400)
    passes = int(direct / (one_pass + 1e7 / (short * long)))
    return min(passes, PATIENT) if passes >= _FEWEST_PASSES else 0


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
        precision = precision_of(data.moments)
        if values[-1] <= trusted_above(values[0], data.variances, precision):
            return None
        if axis:
            return Fit(model_from_rows(data, values, vectors, options)[0], data.moments)
        vectors = np.where(data.variances[:, None] > 0, vectors, 0.0)
        model = model_of(data.moments, data.active, data.multiplier, values, vectors)
        if has_weightless(options):
            raw = Centred(data.matrix, data.moments, data.active, 1.0 * data.active)
            model.slopes = raw.square_times(0, model.projection.T).T / values
        return Fit(model, data.moments)
