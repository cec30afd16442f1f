"""Importing this module puts `.pca` on dask DataFrames.

It is separate because it has to import dask. Datasets and DataArrays that hold dask
arrays need no such step.
"""

from dask.dataframe.api import GroupBy, Rolling
from dask.dataframe.extensions import register_dataframe_accessor

from pca_accessor.accessors import GroupsAccessor, PCAAccessor, attach

register_dataframe_accessor("pca")(PCAAccessor)
# These explain, when called, why they cannot run in chunks.
attach(GroupsAccessor, GroupBy, Rolling)
