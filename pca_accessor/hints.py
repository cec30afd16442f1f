"""What other programs call things, so that a wrong guess gets our name."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import wraps

#: Our keywords and members, and the names in scikit-learn, R, eofs, xeofs, prince and seaborn.
_KEYWORDS = {
    "standardize=True": "scale scale. scale_unit cor standardise rescale_with_std normalize",
    "center=": "centre centered with_mean rescale_with_mean",
    "the result's standardized_scores": "whiten",
    "n_components=": "n_modes neofs npcs ncp nfactors n_factors rank k",
    'variable_weights="coslat"': "use_coslat coslat",
    "the result's rotate()": "rotation rotate",
    "weights=": "sample_weight row_w",
    "missing=": "na_action na_rm dropna use",
    "n_obs=": "nobs covmat",
    "dim=": "sample_dims sample_dim",
    "fit(), since common components need centred numbers of full rank": "categorical center embed",
    "nothing: the solver is chosen for you, and is exact": "svd_solver solver random_state",
}
PLOT_KEYWORDS = {
    "color=": "hue c col_ind habillage",
    "ellipses=True": "add_ellipses addEllipses",
    "s=": "size",
}
_MEMBERS = {
    "loadings.T": "components",
    "loadings": "eigenvectors eofs rotation",
    "scaled_loadings": "loadings pattern",
    "eigenvalues": "explained_variance",
    "eigenvalues ** 0.5": "sdev",
    "scores": "pcs x row_coordinates",
    "standardized_scores": "scores",
    "transform": "predict fit_transform",
    "covariance": "get_covariance",
    "outliers()": "t2 spe is_outlier",
}
_INPUTS = {
    "polars": "Convert it with .to_pandas(), or use pca_accessor.sklearn.PCA.",
    "scipy": "Wrap it with pd.DataFrame.sparse.from_spmatrix(matrix).",
    "DataTree": 'Choose a node, as in tree["a"].to_dataset().pca.fit().',
    "DatasetWeighted": "Use data.pca.fit(variable_weights=w), or weights=w along the samples.",
}
_INPUTS["DataArrayWeighted"] = _INPUTS["DatasetWeighted"]


def refuse_foreign(
    keywords: Mapping[str, object], function: str, table: Mapping[str, str] = _KEYWORDS
) -> None:
    """Raise for a keyword that is another program's name for one of ours."""
    for ours, theirs in table.items():
        for name in keywords.keys() & theirs.split():
            raise TypeError(f"{function} has no keyword {name}=. Use {ours}.")


def helpful[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Let a function answer a foreign keyword with our own."""
    known = set(inspect.signature(function).parameters)

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        if not kwargs.keys() <= known:
            refuse_foreign(
                {k: v for k, v in kwargs.items() if k not in known}, f"{function.__name__}()"
            )
        return function(*args, **kwargs)

    return checked


def where_is(name: str, owner: type, namespaces: Mapping[str, type]) -> str:
    """Return a sentence that says where the member `name` is, or nothing."""
    bare = name.rstrip("_")
    found = [bare] if hasattr(owner, bare) else []
    found = found or [
        ours
        for ours, theirs in _MEMBERS.items()
        if bare in theirs.split() and hasattr(owner, re.split(r"\W", ours)[0])
    ]
    found += [f"{space}.{bare}" for space, kind in namespaces.items() if hasattr(kind, bare)]
    return f" Use .{' or .'.join(found)}." if found and not name.startswith("_") else ""


def way_in(data: object) -> str:
    """Say how to make something fittable of an object that is not."""
    kind = type(data)
    found = _INPUTS.get(kind.__name__) or _INPUTS.get(kind.__module__.partition(".")[0])
    return found or "Wrap an array with pd.DataFrame(array)."
