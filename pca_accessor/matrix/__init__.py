"""The rows-by-variables matrix, read block by block on threads or through dask."""
