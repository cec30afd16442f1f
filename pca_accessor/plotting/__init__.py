"""Drawing with matplotlib. This package is imported only when a plot is asked for."""

try:
    import matplotlib  # noqa: F401, ICN001
except ImportError:
    raise ImportError(
        "Plots need matplotlib. Install it with 'pip install matplotlib', or install "
        "pca_accessor with its 'plot' extra."
    ) from None

from pca_accessor.plotting import canvas, keys, lines, maps, monitoring, points, profiles, scree

__all__ = ["canvas", "keys", "lines", "maps", "monitoring", "points", "profiles", "scree"]
