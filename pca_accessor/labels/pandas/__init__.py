"""The layouts of pandas and dask DataFrames."""
