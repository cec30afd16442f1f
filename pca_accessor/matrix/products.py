"""Products of long, narrow matrices, in the form that BLAS does fastest.

Where OpenBLAS has AVX-512 kernels for small matrices, tiles make a narrow fit 1.3 times as fast.
"""

import os
from typing import Any

import numpy as np

from pca_accessor.arrays import Array, outer, slices

#: Tiles of these rows and columns, by up to `_WIDEST` columns, count as small for OpenBLAS.
_TILE_ROWS, _BAND, _WIDEST = 512, 8, 80


def _has_small_kernels() -> bool:
    """Tell whether BLAS multiplies small matrices without repacking them first."""
    build: Any = np.show_config("dicts")
    blas = build.get("Build Dependencies", {}).get("blas", {}).get("name", "")
    avx512 = {"AVX512_SKX", "X86_V4"} & {*build.get("SIMD Extensions", {}).get("found", ())}
    return bool(avx512) and "openblas" in blas and "OPENBLAS_CORETYPE" not in os.environ


_SMALL_KERNELS = _has_small_kernels()


def cross(left: Array, right: Array) -> Array:
    """Return left'right for each pair of a batch."""
    n = left.shape[-2]
    if n == 1:
        return outer(left[..., 0, :], right[..., 0, :])
    # One product would spend most of its time repacking so few columns.
    if _SMALL_KERNELS and _tiles_pay(left, right):
        return _in_tiles(left, right)
    return np.asarray(left.mT @ right)


def _tiles_pay(left: Array, right: Array) -> bool:
    n, p = left.shape[-2:]
    small_already = left is not right and n * p * right.shape[-1] <= 10**6
    return left.size > 60_000 and 1 < p <= min(_WIDEST, n // 40) and not small_already


def _in_tiles(left: Array, right: Array) -> Array:
    """Add up the products of tiles. Of a symmetric matrix, find only the lower half."""
    *batch, n, p = left.shape
    rows = min(n, _TILE_ROWS)
    whole, symmetric = n - n % rows, left is right
    lefts, rights = (
        each[..., :whole, :].reshape(*batch, -1, rows, each.shape[-1]) for each in (left, right)
    )
    out: Array = left[..., whole:, :].mT @ right[..., whole:, :]
    # numpy would send a square on the diagonal to the slow routine, so no band is one.
    for band in slices(p, min(_BAND, p - 1)):
        columns = slice(band.stop + 1 if symmetric else None)
        out[..., band, columns] += (lefts[..., band].mT @ rights[..., columns]).sum(-3)
    return np.where(np.tri(p, dtype=bool), out, out.mT) if symmetric else out
