"""Telling whether rows are labelled by time, and follow each other at even steps."""

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor.arrays import Array
from pca_accessor.labels.matching import is_dated

#: Markets close for up to this many weekdays in a row.
_LONGEST_HOLIDAY = 4
_FEWEST_TIMES = 8


def names_time(name: object) -> bool:
    """Tell whether an index or dimension of this name holds times, whatever their type."""
    return str(name).lower() in ("time", "date", "year")


def is_time(labels: pd.Index) -> bool:
    """Tell whether flat labels are dates or durations, or numbers under such a name."""
    named = labels.dtype.kind in "iuf" and names_time(labels.name)
    return named or is_dated(labels) or labels.dtype.kind == "m"


def time_steps(times: pd.Index, labels: pd.Index) -> Array | None:
    """Return the rank of each row's time (1, n), and in a panel its series too (2, n), or None.

    Where times repeat, the other levels of the rows' `labels` tell the series apart.
    """
    if not is_time(times):
        texts = [
            labels.get_level_values(i) for i, name in enumerate(labels.names) if names_time(name)
        ]
        if not texts:
            return None
        # Dates as text are ordered if they are in ISO form, and else taken as they come.
        parsed = pd.to_datetime(texts[0].astype(str), format="ISO8601", errors="coerce", utc=True)
        times = pd.Index(texts[0].factorize()[0], name=texts[0].name) if parsed.hasnans else parsed
    if times.is_monotonic_increasing and times.is_unique:
        return np.arange(len(times))[None]
    steps, distinct = pd.factorize(times, sort=True, use_na_sentinel=False)
    # A few dates, such as the waves of a survey, are groups and not a series.
    if len(distinct) < min(_FEWEST_TIMES, len(times)):
        return None
    others = [i for i, name in enumerate(labels.names) if name != times.name or name is None]
    others = [i for i in others if not is_dated(labels.get_level_values(i))]
    if len(distinct) == len(times) or not others:
        return np.asarray(steps[None])
    series = pd.MultiIndex.from_arrays([labels.get_level_values(i) for i in others]).factorize()[0]
    return (
        np.stack([steps, series])
        if _FEWEST_TIMES <= series.max() + 1 < len(times)
        else np.asarray(steps[None])
    )


def require_steps_like(fitted: pd.Index, times: pd.Index) -> None:
    """Raise unless new times are even, and as far apart as the `fitted` ones."""
    step = require_even_steps(times)
    if (
        is_dated(fitted)
        and is_dated(times)
        and abs(np.log(ratio := step / require_even_steps(fitted))) > np.log(1.5)
    ):
        raise ValueError(
            f"The new rows' steps in time are {ratio:.3g} times the fitted ones, so their lags "
            "would mean something else. Resample them to the fitted step."
        )


def require_even_steps(times: pd.Index) -> float:
    """Return the median step, if times rise by at most 1.5 of it, weekends and holidays aside."""
    if len(times) < 2:
        return np.nan
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    elif times.dtype == object and not isinstance(times, xr.CFTimeIndex):
        times = pd.DatetimeIndex(times)
    if (backward := ~np.asarray(times[1:] > times[:-1], dtype=bool)).any():
        at = int(backward.argmax())
        raise ValueError(
            f"embed= needs times in order, and {times[at + 1]} follows {times[at]}. Sort the "
            "rows, and keep one for each time."
        )
    steps = np.asarray(times[1:] - times[:-1])
    steps = pd.to_timedelta(steps).total_seconds().to_numpy() if steps.dtype.kind in "mO" else steps
    long = steps > 1.5 * np.median(steps)
    if long.any() and isinstance(times, pd.DatetimeIndex):
        long &= ~_closed(times)
    if long.any():
        at = int(long.argmax())
        raise ValueError(
            f"embed= needs even steps in time, and the one from {times[at]} to {times[at + 1]} is "
            f"{steps[at] / np.median(steps):.3g} times the median. Add the missing rows, as with "
            "asfreq() or resample(), or fit each stretch on its own."
        )
    return float(np.median(steps))


def _closed(times: pd.DatetimeIndex) -> Array:
    """Mark the steps of daily data, without weekend rows, that skip only days off."""
    days = times.tz_localize(None).to_numpy().astype("datetime64[D]")
    weekdays = np.busday_count(days[:-1], days[1:])
    is_business = np.is_busday(days).all() and np.median(weekdays) == 1
    return np.asarray(is_business & (weekdays <= 1 + _LONGEST_HOLIDAY))
