"""Importing this module puts `.pca` on dask DataFrames.

It is separate because it has to import dask. Datasets and DataArrays that hold dask
arrays need no such step.
"""

from typing import Any, NoReturn

from dask.dataframe.api import GroupBy, Rolling
from dask.dataframe.extensions import register_dataframe_accessor

from pca_accessor.accessors import PCAAccessor

register_dataframe_accessor("pca")(PCAAccessor)


class _NotInChunks(PCAAccessor):
    """Explains why the groups and windows of a dask DataFrame cannot be fitted."""

    def fit(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            "Groups and windows of a dask DataFrame cannot run in chunks. Call .compute() "
            "first, or group a chunked xarray Dataset."
        )

    fit_common = hierarchy = fit


for _host in (GroupBy, Rolling):
    setattr(_host, "pca", property(_NotInChunks))  # noqa: B010
