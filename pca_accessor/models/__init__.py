"""Fitted models without labels: of one table, of groups and of windows."""
