"""Principal component analysis for pandas and xarray. Importing it registers `.pca`."""

from pca_accessor import accessors, datasets
from pca_accessor.api import fit, fit_common, hierarchy, load
from pca_accessor.results.cpc import CommonPCAResult
from pca_accessor.results.grouped import GroupedPCAResult
from pca_accessor.results.pca import PCAResult
from pca_accessor.results.rolling import RollingPCAResult
from pca_accessor.results.rotated import RotatedPCAResult

__version__ = "0.1.0"
__all__ = [
    "CommonPCAResult",
    "GroupedPCAResult",
    "PCAResult",
    "RollingPCAResult",
    "RotatedPCAResult",
    "datasets",
    "fit",
    "fit_common",
    "hierarchy",
    "load",
]

accessors.register()
