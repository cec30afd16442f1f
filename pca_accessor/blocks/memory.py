"""Reusing freed memory, and refusing work that cannot fit."""

import numpy as np

from pca_accessor.blocks.errors import TooLargeError

_ALWAYS_FITS = 2**28

# glibc keeps freed memory up to twice the largest array freed so far, and this one is never
# touched. Without it each temporary is paged in anew, which doubles the time of a mid-sized fit.
np.empty(3 * 2**20)


def require_memory(n_floats: float, what: str, way_out: str) -> None:
    """Raise unless `n_floats` more float64 values fit in the free memory."""
    size = 8.0 * n_floats
    if size < _ALWAYS_FITS:
        return
    import psutil

    free = psutil.virtual_memory().available
    if size > free:
        raise TooLargeError(
            f"{what} would need {size / 1e9:,.1f} GB of memory, and "
            f"{free / 1e9:,.1f} GB is free. {way_out}"
        )
