"""From a scatter to its eigenvalues and vectors. `choose.py` picks the route."""
