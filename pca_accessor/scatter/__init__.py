"""Means and covariance matrices, estimated from the rows of a matrix."""
