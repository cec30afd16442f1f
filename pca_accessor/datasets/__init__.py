"""Small example tables. Each call returns a new DataFrame."""

from importlib.resources import files
from typing import Any

import pandas as pd

__all__ = ["airquality", "banknotes", "penguins"]


def penguins() -> pd.DataFrame:
    """Return four measurements of 344 Antarctic penguins, two of which have none.

    From Gorman, Williams and Fraser (2014) and Palmer Station Antarctica LTER, as in the
    R package palmerpenguins by Horst, Hill and Gorman. CC0.

    Examples
    --------
    >>> datasets.penguins().shape
    (344, 8)
    """
    return _read("penguins").astype(dict.fromkeys(["species", "island", "sex", "year"], "category"))


def banknotes() -> pd.DataFrame:
    """Return six lengths, in mm, of 100 genuine and 100 counterfeit Swiss bank notes.

    From Flury and Riedwyl (1988), *Multivariate Statistics: A Practical Approach*,
    Tables 1.1 and 1.2, as in the R package mclust.

    Examples
    --------
    >>> datasets.banknotes().shape
    (200, 7)
    """
    return _read("banknotes").astype({"status": "category"})


def airquality() -> pd.DataFrame:
    """Return daily ozone and weather in New York, May to September 1973, with gaps.

    From the New York State Department of Conservation and the National Weather Service,
    in Chambers, Cleveland, Kleiner and Tukey (1983), *Graphical Methods for Data
    Analysis*, as in R's datasets package.

    Examples
    --------
    >>> datasets.airquality().shape
    (153, 4)
    """
    return _read("airquality", parse_dates=True)


def _read(name: str, **options: Any) -> pd.DataFrame:
    with files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        table: pd.DataFrame = pd.read_csv(file, index_col=0, **options)
    return table
