"""Reading columns of categories or text as the codes of their levels."""

import unicodedata
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor.arrays import ALL, Array, Rows
from pca_accessor.labels.columns import plain_array, read_column
from pca_accessor.labels.matching import listing


def levels_of(values: Any, name: Hashable) -> tuple[Array, pd.Index] | None:
    """Return each row's level, or -1, and the levels. None unless the column holds categories."""
    if values.dtype.kind in "fiumM":
        return None
    column = pd.Series(plain_array(values), copy=False)
    # A gap turns a column of booleans into objects.
    if column.dtype.kind != "b" and pd.api.types.infer_dtype(column) != "boolean":
        reason = read_column(values, name)
        if not isinstance(reason, str) or reason not in ("categorical", "text"):
            return None
    try:
        codes, levels = pd.factorize(column, sort=True)
    except TypeError:  # Lists and the like are no levels.
        return None
    if isinstance(levels, pd.CategoricalIndex) or (tidy := levels.map(_tidied)).equals(levels):
        return codes, levels
    merged, levels = pd.factorize(tidy, sort=True)
    return np.append(merged, -1)[codes], levels


def refuse_lookalikes(levels: pd.Index, name: Hashable) -> None:
    """Raise for text that differs only in case or a full stop, and so may be one level or two."""
    seen: dict[str, str] = {}
    for level in () if isinstance(levels, pd.CategoricalIndex) else levels:
        if (
            isinstance(level, str)
            and (other := seen.setdefault(level.casefold().rstrip("."), level)) != level
        ):
            raise ValueError(
                f"{name!r} has the levels {other!r} and {level!r}. If they are one, spell them "
                "alike, as with .str.lower(). If not, say so with .astype('category')."
            )


def _tidied(level: Any) -> Any:
    """Drop what nobody can see: spare spaces, and the way that letters are encoded."""
    if not isinstance(level, str):
        return level
    return " ".join(unicodedata.normalize("NFKC", level).split()) or None


def codes_among(values: Any, levels: pd.Index, name: Hashable) -> Array:
    """Return the position of each new value among the fitted levels, or -1 for a gap."""
    codes, given = pd.factorize(pd.Series(plain_array(values), copy=False))
    given = given.astype(object)
    given = given.where(given.isin(list(levels)), given.map(_tidied))
    places = levels.astype(object).get_indexer(given)
    if (unseen := (places < 0) & given.notna()).any():
        raise ValueError(
            f"{name!r} has the level {listing(given[unseen])}, which the fit has not seen. "
            "Make it a gap, or fit again with its rows."
        )
    return np.asarray(np.append(places, -1)[codes])


def indicators(codes: Array, count: int, rows: Rows = ALL, columns: slice = ALL) -> Array:
    """Return a column of 0 and 1 for each of `count` levels, and NaN for a gap."""
    codes, wanted = codes[rows], np.arange(count, dtype=codes.dtype)[columns]
    values: Array = np.equal(wanted[:, None], codes).T
    return np.where(codes[:, None] < 0, np.nan, values) if codes.min(initial=0) < 0 else values


def likeliest(shares: Array, levels: pd.Index) -> Any:
    """Return each row's level with the largest of its `shares` (n, levels), or a gap."""
    known = ~np.isnan(shares)
    codes = np.where(known, shares, -np.inf).argmax(axis=1)
    return pd.Series(levels).take(codes).reset_index(drop=True).where(known.any(axis=1)).array


def identifies_rows(codes: Array, levels: pd.Index) -> bool:
    """Tell whether a column has nearly as many levels as rows, as names and serial numbers do."""
    return bool(len(levels) > 0.8 * np.count_nonzero(codes >= 0))


def with_codes(data: Any) -> tuple[Any, list[Hashable]]:
    """Replace the categories of a table by their codes. Return it, and the names of those."""
    if isinstance(data, pd.Series):
        codes = _codes(data.array, data.name)
        return (
            (data, [])
            if codes is None
            else (pd.Series(codes, data.index, name=data.name), [data.name])
        )
    if isinstance(data, xr.DataArray):
        codes = _codes(data.data, data.name) if data.ndim == 1 else None
        return (data, []) if codes is None else (data.copy(data=codes), [data.name])
    if isinstance(data, xr.Dataset):
        coded = {
            name: with_codes(data[name]) for name, kind in data.dtypes.items() if kind.kind in "OSU"
        }
        changed = {name: each for name, (each, names) in coded.items() if names}
        return data.assign(changed) if changed else data, list(changed)
    names = []
    if isinstance(data, pd.DataFrame):
        data = data.copy(deep=False)
        for at, (name, dtype) in enumerate(data.dtypes.items()):
            if dtype.kind in "OU" and (codes := _codes(data.iloc[:, at].array, name)) is not None:
                data.isetitem(at, codes)
                names.append(name)
    return data, names


def _codes(values: Any, name: Hashable) -> Array | None:
    if values.dtype.kind not in "OSU":
        return None
    found = levels_of(pd.Series(values).array, name)
    if found is None or identifies_rows(*found):
        return None
    return np.where(found[0] < 0, np.nan, found[0])
