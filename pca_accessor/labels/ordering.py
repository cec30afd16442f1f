"""Telling whether variables lie along an axis, such as maturity or wavelength."""

import re

import numpy as np
import pandas as pd

from pca_accessor.arguments import is_number
from pca_accessor.labels.matching import is_dated

_MEASURE = re.compile(r"(\D*?)(-?\d+(?:\.\d+)?)[\s_]*([^\W\d_]*(?:-1)?)")
_YEARS = {
    unit: length
    for units, length in {
        "d day days": 1 / 365,
        "w wk week weeks": 7 / 365,
        "m mo month months": 1 / 12,
        "y yr yrs year years": 1.0,
    }.items()
    for unit in units.split()
}
#: Fewer labels that merely count, as 0, 1, 2 or "Q1", "Q2" do, are only names.
_FEWEST_COUNTED = 61


def as_axis(labels: pd.Index) -> pd.Index | None:
    """Return the variables' places along an ordered axis, or None if they have none."""
    if isinstance(labels, pd.MultiIndex):
        varied = [i for i in range(labels.nlevels) if labels.get_level_values(i).nunique() > 1]
        labels = labels.get_level_values(varied[0]) if len(varied) == 1 else labels
    if len(labels) < 3 or labels.nlevels > 1 or not labels.is_unique or labels.hasnans:
        return None
    if is_dated(labels):
        return labels
    places, name, prefix = list(labels), labels.name, ""
    if not all(map(is_number, places)):
        found = [_MEASURE.fullmatch(str(label).strip()) for label in labels]
        if not all(found):
            return None
        prefixes, numbers, units = zip(*(each.groups() for each in found if each), strict=True)
        places, prefix, kinds = (
            [*map(float, numbers)],
            prefixes[0],
            {unit.lower() for unit in units},
        )
        if len({*prefixes}) > 1 or (len(kinds) > 1 and not kinds <= _YEARS.keys()):
            return None
        if len(kinds) > 1:
            places = [x * _YEARS[unit.lower()] for x, unit in zip(places, units, strict=True)]
        name = name or ("Years" if len(kinds) > 1 else units[0] or None)
        prefix = "" if units[0] or any(x % 1 for x in places) else prefix
    steps = np.diff(places)
    counts = (steps == 1).all() and places[0] in (0, 1)
    if prefix and (counts or len(places) < _FEWEST_COUNTED):
        return None
    if counts and len(places) < _FEWEST_COUNTED and not _is_measure(name):
        return None
    # Numbers that identify, as of stocks or stations, come in no order or say so.
    in_order = (steps > 0).all() or (steps < 0).all()
    identifies = labels.name is not None and re.search(
        r"(?i)(id|no|code|station|item)$", str(labels.name)
    )
    return pd.Index(places, name=name) if in_order and not identifies else None


def _is_measure(name: object) -> bool:
    return name is not None and not str(name).lower().startswith(("dim_", "var", "feature"))
