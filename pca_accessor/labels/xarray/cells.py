"""Finding a cell of a grid by its coordinates."""

from collections.abc import Hashable, Mapping
from math import prod
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor.labels.matching import locate_label
from pca_accessor.labels.xarray.coordinates import coordinates_on


def nearest_step(index: pd.Index, value: Any) -> int:
    """Find a coordinate value; a float goes to the nearest cell within the grid."""
    if value is None:
        return 0
    if index.dtype.kind == "f" and isinstance(value, int | float | np.number):
        distances = np.abs(index.to_numpy() - value)
        if distances.min() <= np.abs(np.diff(index)).max(initial=1e-6 * abs(float(value))):
            return int(distances.argmin())
    return locate_label(index, value, f"values of {index.name!r}")


def nearest_cell(
    coords: xr.Dataset, sizes: dict[Hashable, int], place: Mapping[Hashable, Any]
) -> int | None:
    """Find the cell nearest to values of other coordinates, such as a 2-D lat and lon."""
    known = coordinates_on(coords, set(sizes)).variables
    if not place or not set(place) <= set(known):
        return None
    squares = np.zeros(prod(sizes.values()))
    for name, value in place.items():
        cells = known[name].set_dims(sizes).to_numpy().ravel()
        measured = cells.dtype.kind == "f" and isinstance(value, Real)
        if measured and np.nanmin(cells) <= value <= np.nanmax(cells):
            squares += np.nan_to_num(np.square(cells - value), nan=np.inf)
        else:
            squares += np.where(cells == value, 0.0, np.inf)
    (nearest,) = np.nonzero(np.isfinite(squares) & (squares == np.min(squares)))
    return int(nearest[0]) if len(nearest) == 1 else None
