"""Seeded data of the kinds that users draw."""

import numpy as np
import pandas as pd
import xarray as xr


def questionnaire():
    """Return 25 items on five traits, answered in 14 classes."""
    rng = np.random.default_rng(0)
    school = rng.integers(14, size=700)
    traits = rng.normal(size=(700, 5)) + 0.6 * rng.normal(size=(14, 5))[school]
    answers = traits.repeat(5, axis=1) * rng.uniform(0.5, 1, 25) + 0.8 * rng.normal(size=(700, 25))
    names = [
        f"{trait}_{i}" for trait in ("warm", "tidy", "bold", "calm", "open") for i in range(1, 6)
    ]
    frame = pd.DataFrame((answers + 3).round().clip(1, 5), columns=names)
    return frame.assign(school=[f"School {chr(65 + i)}" for i in school])


def spectra():
    """Return 700 wavelengths, whose labels are text, as in a file."""
    rng, waves = np.random.default_rng(0), np.arange(1100, 2500, 2)
    peaks = np.exp(-(((waves - np.array([[1450], [1720], [1940], [2310]])) / 45) ** 2))
    values = rng.gamma(9, 0.05, (120, 4)) @ peaks + rng.normal(1, 0.4, (120, 1)) * waves / 2000
    frame = pd.DataFrame(values + rng.normal(0, 0.002, values.shape), columns=waves.astype(str))
    return frame.assign(batch=rng.choice(["north", "south"], 120))


def stocks():
    """Return 31 years of weekly returns of 300 stocks."""
    rng = np.random.default_rng(0)
    weeks = pd.date_range("1995", "2025-12-31", freq="W", name="date")
    betas = np.vstack([rng.uniform(0.6, 1.4, 300), 0.7 * np.eye(5).repeat(60, axis=1)])
    values = rng.standard_t(5, (len(weeks), 6)) @ betas + rng.normal(size=(len(weeks), 300))
    names = ["".join(rng.choice([*"ABCDEFGHIKLMNPRSTX"], 5)) for _ in range(300)]
    return pd.DataFrame(values / 50, weeks, names)


def pacific():
    """Return a monthly field across the date line, with longitudes from -180 to 180."""
    rng = np.random.default_rng(0)
    lat, lon = np.arange(-30.0, 31, 4), np.arange(122.0, 290, 4)
    phase = (
        np.arange(240)[:, None, None] * 2 * np.pi / 44
        + rng.normal(0, 0.2, 240).cumsum()[:, None, None]
    )
    values = np.exp(-((lat[:, None] / 12) ** 2)) * np.cos((lon - 220) / 40 - phase) * (lon / 150)
    values = values + 0.2 * rng.normal(size=values.shape)
    values[:, :4, :7] = np.nan
    coords = {
        "time": pd.date_range("2000", periods=240, freq="MS"),
        "lat": lat,
        "lon": (lon + 180) % 360 - 180,
    }
    return xr.DataArray(values, coords, name="sst", attrs={"units": "K"}).sortby("lon")


def plant():
    """Return a history with an upset, and a week in which a sensor drifts and a valve moves."""
    rng = np.random.default_rng(0)
    readings = rng.normal(size=(1168, 2)) @ [[2] * 8, [1, -1] * 4] + rng.normal(0, 0.2, (1168, 8))
    hours = pd.date_range("2026", periods=1168, freq="h")
    frame = pd.DataFrame(readings, hours).add_prefix("sensor ").assign(valve=1.0)
    frame.iloc[300:320, 1] += 25
    frame.iloc[-40:, 4] += np.linspace(0, 3, 40)
    frame.iloc[1030, 8] = 0.0
    return frame[:1000], frame[1000:]
