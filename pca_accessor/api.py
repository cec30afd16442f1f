"""The public functions: options in, result out."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

import pandas as pd
import xarray as xr
from pandas.api.typing import (
    DataFrameGroupBy,
    Expanding,
    ExponentialMovingWindow,
    Expression,
    Rolling,
)
from xarray.typing import DataArrayGroupBy, DataArrayRolling, DatasetRolling

from pca_accessor.arguments import check_choice
from pca_accessor.hints import helpful
from pca_accessor.io.archive import read_archive
from pca_accessor.io.codec import State
from pca_accessor.io.files import FilePath
from pca_accessor.io.schema import parts_of
from pca_accessor.labels.inputs import GROUPS, WINDOWS
from pca_accessor.options import Missing, Options
from pca_accessor.pipeline import Request
from pca_accessor.results.base import Result
from pca_accessor.results.cpc import CommonPCAResult
from pca_accessor.results.grouped import GroupedPCAResult
from pca_accessor.results.pca import PCAResult
from pca_accessor.results.rolling import RollingPCAResult
from pca_accessor.results.rotated import RotatedPCAResult
from pca_accessor.stats.serial import Method

if TYPE_CHECKING:
    from xarray.core.groupby import DatasetGroupBy

# An alias is evaluated only on demand, so help() can show what pandas cannot subscript.
type FrameGroups = DataFrameGroupBy[Any, Any]
type FrameWindows = Rolling[Any] | Expanding[Any] | ExponentialMovingWindow[Any]
type Groups = FrameGroups | DatasetGroupBy | DataArrayGroupBy
type Series = pd.Series[Any]
type Count = int | float | None
type Counts = int | Mapping[Any, int] | pd.Series[Any] | xr.DataArray | None
type RowWeights = Hashable | Expression | pd.Series[Any] | xr.DataArray | None
type _Weights = str | Mapping[Any, Any] | pd.Series[Any] | xr.DataArray | xr.Dataset
type VariableWeights = _Weights | Sequence[_Weights] | None
type Dims = Hashable | Sequence[Hashable] | None


class FitOptions(TypedDict, total=False):
    """The keywords that every fit takes. `fit` describes them."""

    standardize: bool
    missing: Missing | None
    ddof: float
    weights: RowWeights
    variable_weights: VariableWeights
    dim: Dims
    robust: bool
    frequencies: RowWeights
    n_obs: Counts


class TableOptions(FitOptions, total=False):
    """The keywords of `fit`."""

    embed: int | None
    center: bool
    categorical: bool


class CommonOptions(FitOptions, total=False):
    """The keywords of `fit_common`."""

    method: Literal["ml", "stepwise"]
    n_common: int | None


class WindowOptions(TableOptions, total=False):
    """The keywords of `fit` on windows."""

    lag: int
    max_gap: int


@overload
def fit[Data: (pd.DataFrame, xr.Dataset, xr.DataArray)](
    data: Data, n_components: Count = None, **options: Unpack[TableOptions]
) -> PCAResult[Data]: ...
@overload
def fit(
    data: Series, n_components: Count = None, **options: Unpack[TableOptions]
) -> PCAResult[Any]: ...
@overload
def fit(
    data: FrameGroups, n_components: Count = None, **options: Unpack[TableOptions]
) -> GroupedPCAResult[pd.DataFrame]: ...
@overload
def fit(
    data: DatasetGroupBy, n_components: Count = None, **options: Unpack[TableOptions]
) -> GroupedPCAResult[xr.Dataset]: ...
@overload
def fit(
    data: DataArrayGroupBy, n_components: Count = None, **options: Unpack[TableOptions]
) -> GroupedPCAResult[xr.DataArray]: ...
@overload
def fit(
    data: FrameWindows, n_components: int | None = None, **options: Unpack[WindowOptions]
) -> RollingPCAResult[pd.DataFrame]: ...
@overload
def fit(
    data: DatasetRolling, n_components: int | None = None, **options: Unpack[WindowOptions]
) -> RollingPCAResult[xr.Dataset]: ...
@overload
def fit(
    data: DataArrayRolling, n_components: int | None = None, **options: Unpack[WindowOptions]
) -> RollingPCAResult[xr.DataArray]: ...
@helpful
def fit(
    data: Any,
    n_components: Count = None,
    *,
    standardize: bool = False,
    missing: Missing | None = None,
    ddof: float = 1,
    weights: RowWeights = None,
    variable_weights: VariableWeights = None,
    dim: Dims = None,
    robust: bool = False,
    center: bool = True,
    categorical: bool = False,
    frequencies: RowWeights = None,
    n_obs: Counts = None,
    embed: int | None = None,
    lag: int = 0,
    max_gap: int = 5,
) -> Any:
    """Fit principal components. ``data.pca.fit(...)`` is the same call.

    Numeric and boolean columns take part. Text, categorical and time columns are left
    out, and listed in the result's `excluded`.

    Parameters
    ----------
    data : DataFrame, Series, Dataset or DataArray
        Or its groupby, resample, rolling, expanding or ewm.
    n_components : int, float or None
        A count; a fraction, for the fewest components that explain that share of the
        variance (in every group); or None for all.
    standardize : bool
        Analyse the correlation matrix, not the covariance matrix. Choose it when the
        variables' units differ.
    missing : {"listwise", "pairwise", "impute"}, optional
        Leave out rows with gaps; estimate each covariance from the rows that have both
        variables; or fill the gaps from the components, which needs a count. The default
        is "listwise", but windows "impute": they fill each gap once, from the past.
    ddof : float
        Variances are divided by ``n - ddof``.
    weights : label, pd.col expression, Series or DataArray, optional
        Row weights, matched by label. A named column is then no variable.
    variable_weights : str, mapping, Series, DataArray, Dataset or list, optional
        Multiplies each variable's variance. "coslat" weights grid cells by area, "balance"
        gives each data variable the same total variance, and "pareto" is 1 over the standard
        deviation. A list multiplies several.
    dim : str or list of str, optional
        For xarray, the sample dimensions. The default is the only dimension, else "time".
    robust : bool
        Give outlying rows the weight zero. They are still scored, and the result's `inliers`
        marks the others.
    center : bool
        Subtract the means. Without it, `standardize` divides by the root mean squares.
    categorical : bool
        Let categorical, text and boolean columns take part, each level as a variable: factor
        analysis of mixed data. The numeric columns are then standardized.
    frequencies : label, pd.col expression, Series or DataArray, optional
        How many identical rows each row stands for.
    n_obs : int, or Series for groups, optional
        The data is a covariance or correlation matrix, whole or as a triangle, from this many rows.
    embed : int, optional
        Each variable enters with this many values, its own and the earlier ones: singular
        spectrum analysis of a Series, extended EOFs of a field, dynamic PCA of a table.
    lag : int
        For windows, each row is scored by the window this many rows earlier. 1 is out
        of sample.
    max_gap : int
        For windows, a series that has missed more rows than this sits out until it returns.

    Returns
    -------
    PCAResult, GroupedPCAResult or RollingPCAResult

    Examples
    --------
    >>> result = pca_accessor.fit(datasets.penguins(), 2, standardize=True)
    >>> result.loadings.round(2)
    component           PC1   PC2
    bill_length_mm     0.46  0.60
    bill_depth_mm     -0.40  0.80
    flipper_length_mm  0.58  0.00
    body_mass_g        0.55  0.08
    """
    moving = isinstance(data, WINDOWS)
    if embed is None and isinstance(data, pd.Series):
        raise ValueError(
            "A Series is one variable. Analyse it with its lags, as in fit(2, embed=12)."
        )
    options = Options(
        n_components,
        standardize,
        ("impute" if moving else "listwise") if missing is None else missing,
        ddof,
        max_gap=max_gap,
        embed=1 if embed is None else embed,
        robust=robust,
        center=center,
    )
    request = Request.of(
        options, weights, variable_weights, dim, frequencies, n_obs, categorical, moving
    )
    if moving:
        return request.windows(data, lag)
    if lag != 0 or max_gap != 5:
        name = "lag" if lag else "max_gap"
        raise TypeError(f"{name}= is for windows, as in df.rolling(60).pca.fit(2, {name}=1).")
    return request.groups(data) if isinstance(data, GROUPS) else request.table(data)


@overload
def fit_common(
    grouped: FrameGroups, n_components: Count = None, **options: Unpack[CommonOptions]
) -> CommonPCAResult[pd.DataFrame]: ...
@overload
def fit_common(
    grouped: DatasetGroupBy, n_components: Count = None, **options: Unpack[CommonOptions]
) -> CommonPCAResult[xr.Dataset]: ...
@overload
def fit_common(
    grouped: DataArrayGroupBy, n_components: Count = None, **options: Unpack[CommonOptions]
) -> CommonPCAResult[xr.DataArray]: ...
@helpful
def fit_common(
    grouped: Any,
    n_components: Count = None,
    *,
    method: Literal["ml", "stepwise"] = "ml",
    n_common: int | None = None,
    standardize: bool = False,
    missing: Missing | None = None,
    ddof: float = 1,
    weights: RowWeights = None,
    variable_weights: VariableWeights = None,
    dim: Dims = None,
    robust: bool = False,
    frequencies: RowWeights = None,
    n_obs: Counts = None,
) -> Any:
    """Fit components that all groups share. ``grouped.pca.fit_common(...)`` is the same call.

    Parameters
    ----------
    grouped : groupby of a DataFrame, Dataset or DataArray
    n_components : int, float or None
        How many common components to keep, in order of pooled variance.
    method : {"ml", "stepwise"}
        Flury's maximum likelihood, or Trendafilov's method, which finds components one at
        a time, is cheap for a few of many variables, and accepts singular groups.
    n_common : int, optional
        Fit the partial model, in which only this many components are common.
    standardize, missing, ddof, weights, variable_weights, dim, robust, frequencies, n_obs
        As in `fit`. Standardizing uses the pooled within-group deviations, and gaps can
        only be "listwise".

    Returns
    -------
    CommonPCAResult

    Examples
    --------
    >>> notes = datasets.banknotes().groupby("status")
    >>> pca_accessor.fit_common(notes).test()
    H0: the groups share all of their principal components
    chi-square(15) = 47.2293, p = 0.0009858 (scale 1.19; normal theory: p = 3.383e-05)
    Allows for heavy tails, and assumes independent rows.
    They look dependent in their given order. If that is time, pass serial=True.
    """
    check_choice("method", method, ("ml", "stepwise"))
    if method == "stepwise" and n_common is not None:
        raise ValueError("n_common needs method='ml'. For stepwise, pass n_components.")
    options = Options(n_components, standardize, _listwise(missing), ddof, robust=robust)
    request = Request.of(options, weights, variable_weights, dim, frequencies, n_obs)
    return request.common(grouped, method == "stepwise", n_common)


@helpful
def hierarchy(
    grouped: Groups,
    *,
    standardize: bool = False,
    missing: Missing | None = None,
    ddof: float = 1,
    weights: RowWeights = None,
    variable_weights: VariableWeights = None,
    dim: Dims = None,
    robust: bool = False,
    frequencies: RowWeights = None,
    n_obs: Counts = None,
    method: Method = "sandwich",
    serial: bool | None = None,
) -> pd.DataFrame:
    """Compare models of how alike the groups' covariance matrices are.

    ``grouped.pca.hierarchy(...)`` is the same call.

    Parameters
    ----------
    grouped : groupby of a DataFrame, Dataset or DataArray
    standardize, missing, ddof, weights, variable_weights, dim, robust, frequencies, n_obs
        As in `fit_common`. The tests do not depend on `ddof`.
    method : {"sandwich", "normal"}
        "sandwich" assumes neither normal nor independent rows. "normal" gives the textbook's
        p-values and criteria. The statistics are the textbook's either way.
    serial : bool, optional
        Whether rows depend on their neighbours. By default, rows that are labelled by time
        are tested for it, and others count as independent.

    Returns
    -------
    DataFrame
        A row for each model, from `equal` to `unrelated`. `statistic`, `df` and `pvalue`
        test it against `unrelated`, and the ``step_`` columns against the next row. The
        lowest `aic` or `bic` picks a model. `scale` is what tails and dependence inflate
        `statistic` by.

    Examples
    --------
    >>> notes = datasets.banknotes().groupby("status")
    >>> pca_accessor.hierarchy(notes).aic.idxmin()
    'CPC(4)'
    """
    options = Options(None, standardize, _listwise(missing), ddof, robust=robust)
    return Request.of(options, weights, variable_weights, dim, frequencies, n_obs).hierarchy(
        grouped, method, serial
    )


def load(path: FilePath) -> Any:
    """Read a result that `save` wrote. Reading never runs code.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    The saved result, without its data. A member that needs the data says so.

    Raises
    ------
    ValueError
        If the file is damaged, of another kind, or from a newer version.

    Examples
    --------
    >>> datasets.penguins().pca.fit(2).save("penguins.pca")
    >>> pca_accessor.load("penguins.pca").n_obs
    342
    """
    return read_archive(path, _result)


def _result(kind: str, state: State) -> Result[Any]:
    classes: list[Any] = [
        PCAResult,
        RotatedPCAResult,
        GroupedPCAResult,
        CommonPCAResult,
        RollingPCAResult,
    ]
    result: Result[Any] = {each._kind: each for each in classes}[kind](*parts_of(kind, state))
    return result._validated()


def _listwise(missing: Missing | None) -> Missing:
    if missing in ("pairwise", "impute"):
        raise ValueError(
            f"missing={missing!r} gives no likelihood, which common components rest on. Use "
            "missing='listwise', or fit() for separate components."
        )
    return "listwise" if missing is None else missing
