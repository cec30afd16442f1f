"""A model for each moving window."""
