"""Finding labels among others, and naming them in errors."""

from collections.abc import Iterable
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor.arrays import Array

MOST_NAMED = 8


class UnknownLabelError(ValueError, KeyError):
    """A label that picks out nothing, or more than one thing."""

    def __str__(self) -> str:
        return str(self.args[0])


def listing(labels: Iterable[Any], total: int | None = None) -> str:
    """Quote the first few labels for a message."""
    labels = list(labels)
    shown = [repr(x) if type(x) in (str, tuple) else str(x) for x in labels[:MOST_NAMED]]
    more = (len(labels) if total is None else total) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def is_dated(index: pd.Index) -> bool:
    """Tell whether flat labels are dates, times or periods."""
    return (
        index.dtype.kind == "M"
        or isinstance(index, pd.PeriodIndex | xr.CFTimeIndex)
        or (index.dtype == object and index.inferred_type in ("date", "datetime"))
    )


def positions_of(index: pd.Index, label: Any) -> Array:
    """Return the positions that a label picks out: none, one, or all under a first level."""
    if type(label) is date and isinstance(index, pd.DatetimeIndex):
        label = pd.Timestamp(label, tz=index.tz)
    try:
        return np.arange(len(index))[index.get_loc(label)].reshape(-1)
    except KeyError, TypeError, pd.errors.InvalidIndexError:
        return np.arange(0)


def locate_label(index: pd.Index, label: Any, what: str) -> int:
    """Return the position of a label that occurs once."""
    found = positions_of(index, label)
    if not len(found) and isinstance(label, float | np.floating) and index.is_unique:
        (found,) = (find_labels(index, pd.Index([label]), what) == 0).nonzero()
    if len(found) != 1:
        problem = "matches several" if len(found) else "is not one"
        known = listing(index[:MOST_NAMED], len(index))
        if len(index) > MOST_NAMED:
            known = f"{listing(index[:2])}, ..., {listing(index[-2:])}"
        raise UnknownLabelError(f"{label!r} {problem} of the {what}: {known}.")
    return int(found[0])


def find_labels(wanted: pd.Index, given: pd.Index, what: str) -> Array:
    """Return the position in `given` of each wanted label, or -1."""
    # pandas warns if it has to compare dates with timestamps.
    if given.names == wanted.names and _kinds(given) == _kinds(wanted) and given.equals(wanted):
        return np.arange(len(wanted))
    wanted, given = _comparable(wanted, given)
    if given.equals(wanted):
        return np.arange(len(wanted))
    if not given.is_unique:
        raise ValueError(
            f"{what} cannot be matched by label, because "
            f"{listing(given[given.duplicated()].unique())} occurs more than once. Use "
            "unique labels, or the same labels in the same order."
        )
    if given.nlevels != wanted.nlevels:
        given, wanted = given.to_flat_index(), wanted.to_flat_index()
    if isinstance(given, pd.IntervalIndex) or (given.dtype.kind == "M") != (
        wanted.dtype.kind == "M"
    ):
        # pandas would match these loosely: by containment, or by parsing text.
        given, wanted = given.astype(object), wanted.astype(object)
    return given.get_indexer(wanted)


def require_labels(wanted: pd.Index, given: pd.Index, what: str) -> Array:
    """Return the position in `given` of each wanted label, or raise."""
    found = find_labels(wanted, given, what)
    if (found < 0).any():
        lacking = wanted[found < 0]
        raise ValueError(
            f"{what} has no entry for {listing(lacking[:MOST_NAMED], len(lacking))}. "
            + (
                _cause(wanted, given)
                or "Entries are matched by label, so add these or correct the labels."
            )
        )
    return found


def require_overlap(ours: pd.Index, theirs: pd.Index, found: Array) -> None:
    """Raise if under half of the shorter side's rows match, within the time that both cover.

    `found` is the position among `ours` of each of `theirs`, or -1.
    """
    sides = _comparable(ours, theirs)
    within = [np.ones(len(side), dtype=bool) for side in sides]
    for left, right in zip(*map(_levels, sides), strict=False):
        if is_dated(left) and left.dtype.kind == right.dtype.kind and (found >= 0).any():
            first, last = max(left.min(), right.min()), min(left.max(), right.max())
            within = [(each >= first) & (each <= last) for each in (left, right)]
    shorter, matched = min(each.sum() for each in within), np.count_nonzero(found >= 0)
    if 2 * matched < shorter:
        lonely = (
            ours[within[0] & ~np.isin(np.arange(len(ours)), found)],
            theirs[within[1] & (found < 0)],
        )
        share = f"only {matched:,} of {shorter:,}" if matched > 1 else "no two"
        raise ValueError(
            f"The two sides share {share} row labels. The fit has labels such as "
            f"{listing(lonely[0][:1])}, and the other data such as {listing(lonely[1][:1])}. "
            + (
                _cause(ours, theirs)
                or "Give both the same labels, or select the rows that they share."
            )
        )


def longitude_advice(name: Any, wanted: Array, given: Array) -> str:
    """Explain longitudes that follow the other convention, or return nothing."""
    if "lon" not in str(name).lower() or {wanted.dtype.kind, given.dtype.kind} - {*"iuf"}:
        return ""
    if (east := np.nanmax(wanted) > 180) and np.nanmin(given) < 0:
        converted = f"new[{name!r}] % 360"
    elif np.nanmin(wanted) < 0 and np.nanmax(given) > 180:
        converted, east = f"(new[{name!r}] + 180) % 360 - 180", False
    else:
        return ""
    own, other = ("0 to 360", "-180 to 180")[:: 1 if east else -1]
    return (
        f"The fitted longitudes run from {own}, and these from {other}. Convert them, in "
        f"xarray with new.assign_coords({name}={converted})."
    )


def _kinds(index: pd.Index) -> list[str]:
    return [level.dtype.kind for level in getattr(index, "levels", [index])]


def _levels(index: pd.Index) -> list[pd.Index]:
    return [index.get_level_values(i) for i in range(index.nlevels)]


def _cause(wanted: pd.Index, given: pd.Index) -> str:
    """Say why labels differ, where their types or their convention tell."""
    for own, other in zip(*map(_levels, _comparable(wanted, given)), strict=False):
        if not (len(own) and len(other)):
            break
        if advice := longitude_advice(own.name, np.asarray(own), np.asarray(other)):
            return advice
        types = [{_type_name(label) for label in each[:1000]} for each in (own, other)]
        if types[0].isdisjoint(types[1]) and not types[0] | types[1] <= {"int", "float"}:
            ours, theirs = (" or ".join(sorted(each)) for each in types)
            return (
                f"The fitted labels are of type {ours}, and these of type {theirs}, as in "
                f"{listing(other[:1])}. Convert one side's labels to the other's type."
            )
    return ""


def _type_name(label: Any) -> str:
    return type(label).__name__ + (" with a time zone" if getattr(label, "tzinfo", None) else "")


def _comparable(wanted: pd.Index, given: pd.Index) -> tuple[pd.Index, pd.Index]:
    """Return both sides so that labels which mean the same are equal."""
    if (
        isinstance(wanted, pd.MultiIndex)
        and isinstance(given, pd.MultiIndex)
        and wanted.nlevels == given.nlevels
    ):
        if len({*given.names} & {*wanted.names} - {None}) == wanted.nlevels:
            given = given.reorder_levels(wanted.names)
        own, other = zip(*map(_comparable, wanted.levels, given.levels, strict=True), strict=True)
        return wanted.set_levels(own), given.set_levels(other)
    wanted, given = _without_arrow_times(wanted), _without_arrow_times(given)
    kinds = {wanted.dtype.kind, given.dtype.kind}
    if kinds == {"M", "O"}:
        return _as_times(wanted, given), _as_times(given, wanted)
    if (
        "f" in kinds
        and kinds <= {*"iuf"}
        and not (wanted.hasnans or given.hasnans or wanted.empty or given.empty)
    ):
        return _snapped(wanted, given)
    return wanted, given


def _without_arrow_times(index: pd.Index) -> pd.Index:
    if isinstance(index.dtype, pd.ArrowDtype) and index.dtype.kind == "M":
        index = pd.Index(index.tolist(), name=index.name)
    return index


def _as_times(index: pd.Index, other: pd.Index) -> pd.Index:
    """Return `datetime.date` labels as midnights, in the other side's time zone."""
    if index.dtype != object or index.inferred_type not in ("date", "datetime"):
        return index
    times = pd.DatetimeIndex(index)
    return times.tz_localize(getattr(other, "tz", None)) if index.inferred_type == "date" else times


def _snapped(wanted: pd.Index, given: pd.Index) -> tuple[pd.Index, pd.Index]:
    """Move each given number onto a wanted one from which it differs only by rounding."""
    own, other = wanted.to_numpy(dtype=float), given.to_numpy(dtype=float)
    grids = np.unique(own), np.unique(other)
    size = np.abs(grids[0]).max(where=np.isfinite(grids[0]), initial=0.0)
    spacing = min(np.diff(grid).min(initial=np.inf) for grid in grids)
    tolerance = min(1e-10 * size, spacing / 1000)
    # Labels may have been float32 once, if that can hold one side and resolve its steps.
    single = 4 * float(np.finfo(np.float32).eps) * size
    with np.errstate(all="ignore"):
        if single < spacing / 4 and any((grid.astype(np.float32) == grid).all() for grid in grids):
            tolerance = single
        nearest = grids[0][(grids[0][:-1] / 2 + grids[0][1:] / 2).searchsorted(other)]
        # Even float32 holds these whole numbers exactly.
        exact = (nearest % 1 == 0) & (other % 1 == 0) & (np.abs(other) < 2**24)
        moved = np.where((np.abs(nearest - other) <= tolerance) & ~exact, nearest, other)
    return pd.Index(own, name=wanted.name), pd.Index(moved, name=given.name)
