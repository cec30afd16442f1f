"""The layout of Datasets and DataArrays."""
