"""From an unlabelled matrix to a fitted model: the routes, groups and windows."""
