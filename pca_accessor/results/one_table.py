"""What results with a single model have in common."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import xarray as xr

from pca_accessor.arrays import MaybeLazy
from pca_accessor.labels.layout import Table
from pca_accessor.model import Model
from pca_accessor.models.pca import TableFit
from pca_accessor.results.base import Result


@dataclass(frozen=True, eq=False, repr=False)
class OneTable[Data: (pd.DataFrame, xr.Dataset, xr.DataArray)](Result[Data]):
    """The components of one table, rotated or not."""

    _fit: TableFit

    @property
    def _model(self) -> Model:
        return self._fit.model

    @property
    def _scores(self) -> MaybeLazy:
        return self._fit.scores

    def _match(self, new: Any) -> Table:
        return self._layout.match(new, self._model.active)
