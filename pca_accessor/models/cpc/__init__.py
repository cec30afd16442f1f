"""Common principal components: Flury's models of several covariance matrices."""
