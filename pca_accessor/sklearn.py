"""A scikit-learn transformer, for pipelines and searches. It needs the `sklearn` extra."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from pca_accessor import api
from pca_accessor.arrays import Array, reciprocal
from pca_accessor.options import Missing
from pca_accessor.results.pca import PCAResult

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("This needs scikit-learn: pip install scikit-learn") from error

_NUMBERS = frozendict(
    accept_sparse="csc", dtype=[np.float64, np.float32], ensure_all_finite="allow-nan"
)


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Principal components of frames, arrays and sparse matrices, which may have gaps.

    Parameters
    ----------
    n_components, standardize, missing, ddof, weights, frequencies, variable_weights
        As in `pca_accessor.fit`. `weights` and `frequencies` name a column.
    center, categorical, robust, embed
        Likewise.
    whiten : bool
        Return the standardized scores.

    Attributes
    ----------
    components_ : ndarray
        Components by variables, with zeros for a variable that sat out. The other fitted
        attributes of scikit-learn's PCA, such as ``explained_variance_ratio_``, are there too.
    result_ : PCAResult
        The labelled result. It holds neither the rows nor their scores.

    Examples
    --------
    >>> from pca_accessor.sklearn import PCA
    >>> model = PCA(2, standardize=True, missing="impute")
    >>> model.fit_transform(datasets.airquality()).shape
    (153, 2)
    >>> model.explained_variance_ratio_.round(2)
    array([0.58, 0.24])
    """

    def __init__(
        self,
        n_components: api.Count = None,
        *,
        standardize: bool = False,
        missing: Missing | None = None,
        ddof: float = 1,
        weights: api.RowWeights = None,
        frequencies: api.RowWeights = None,
        variable_weights: api.VariableWeights = None,
        center: bool = True,
        categorical: bool = False,
        robust: bool = False,
        embed: int | None = None,
        whiten: bool = False,
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.missing = missing
        self.ddof = ddof
        self.weights = weights
        self.frequencies = frequencies
        self.variable_weights = variable_weights
        self.center = center
        self.categorical = categorical
        self.robust = robust
        self.embed = embed
        self.whiten = whiten

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the components of `X`. `y` is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit the components of `X`, and return its scores. `y` is ignored."""
        return self._whitened(self._fit(X))

    def transform(self, X: Any) -> Array:
        """Return the scores of `X`. A row with gaps gets NaN, unless ``missing="impute"``."""
        check_is_fitted(self)
        return self._whitened(self.result_.transform(self._frame(X, fitting=False)).to_numpy())

    def inverse_transform(self, X: Any) -> Array:
        """Return the data that the scores `X` stand for."""
        check_is_fitted(self)
        scores = check_array(X, ensure_all_finite="allow-nan")
        scores = scores * (self.result_._model.score_deviations if self.whiten else 1.0)
        frame = pd.DataFrame(scores, columns=self.result_._names)
        return np.array(self.result_.inverse_transform(frame))

    def _fit(self, X: Any) -> Array:
        options = self.get_params()
        del options["whiten"]
        result = api.fit(self._frame(X, fitting=True), **options)
        model = result._model
        self.result_: PCAResult[Any] = result._without_rows()
        self.components_ = model.vectors.T.copy()
        self.explained_variance_, self.explained_variance_ratio_ = model.values.copy(), model.ratio
        self.n_components_, self.n_samples_ = model.count, result.n_obs
        self.singular_values_ = model.score_deviations * np.sqrt(model.n_effective - self.ddof)
        self.mean_, self._n_features_out = model.mean.copy(), model.count
        left = min(int(model.active.sum()), result.n_obs) - model.count
        self.noise_variance_ = (
            max(float(model.total - model.values.sum()), 0.0) / left if left else 0.0
        )
        return np.asarray(result._scores)

    def _whitened(self, scores: Array) -> Array:
        return np.asarray(
            scores * (reciprocal(self.result_._model.score_deviations) if self.whiten else 1.0)
        )

    def _frame(self, X: Any, fitting: bool) -> pd.DataFrame:
        """Return any input as a frame under the fitted columns, after scikit-learn's checks."""
        if hasattr(X, "columns"):
            validate_data(self, X, reset=fitting, skip_check_array=True)
            frame = X if isinstance(X, pd.DataFrame) else X.to_pandas()
        else:
            checks = {} if self.categorical else {**_NUMBERS, "ensure_min_samples": 1 + fitting}
            X = validate_data(
                self, X, reset=fitting, **checks or {"dtype": None, "ensure_all_finite": False}
            )
            frames: Any = pd.DataFrame
            make = frames.sparse.from_spmatrix if sparse.issparse(X) else frames
            frame = make(X).add_prefix("x")
        if fitting:
            self._columns = frame.columns
        return frame.set_axis(self._columns, axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
