"""Reading a matrix block by block, in memory or through dask, without copying it."""
