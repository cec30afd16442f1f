"""Flury's hierarchy of models for several covariance matrices."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from scipy import special

from pca_accessor.arrays import Array
from pca_accessor.matrix.threads import with_progress
from pca_accessor.models.cpc.descent import Minimum
from pca_accessor.models.cpc.likelihood import Covariances
from pca_accessor.stats.tests import chi_square_pvalue


@np.errstate(all="ignore")
def hierarchy_table(
    matrices: Covariances, full: Minimum, factors: tuple[Array, Array] | None
) -> pd.DataFrame:
    """Fit every model, and test each against the unrelated one and against the next.

    `factors` are those of `CommonEvidence`, or None for normal theory.
    """
    p = matrices.size
    partials = with_progress(matrices.partials(full), p - 2, "Hierarchy")
    values = [matrices.equal(), matrices.proportional(), full.value]
    values += [each.value for each in partials]
    counts = pd.Series(hierarchy_parameters(p, len(matrices.dof))).rename_axis("model")
    statistic = pd.Series([*map(matrices.statistic, values), 0.0], counts.index)
    df, extra = counts["unrelated"] - counts, counts - counts["equal"]
    step, step_df = statistic.diff(-1).clip(lower=0), df.diff(-1)
    scaled, scale, charge = statistic, pd.Series(1.0, counts.index), np.zeros(len(counts))
    pvalue, step_pvalue = chi_square_pvalue(statistic, df), chi_square_pvalue(step, step_df)
    if factors is not None:
        part = np.minimum(np.arange(len(counts)), 2)
        scaled_step: pd.Series[float] = step / factors[0][part]
        scaled = (step.fillna(0) / factors[0][part])[::-1].cumsum()[::-1]
        scale = (statistic / scaled).fillna(pd.Series(factors[0][part], counts.index))
        pvalue = scaled_pvalue(scaled, df, factors[1][part])
        step_pvalue = scaled_pvalue(scaled_step, step_df, np.array([1, factors[1][3], 1])[part])
        # The common vectors are picked by their fit, so count the choices that each model had.
        common = np.arange(p - 2, 0, -1)
        charge[3:-1] = 2 * np.log(special.comb(p, common))
        choices = np.r_[1, 1, max(p * (p - 1) / 2, 1), common, 1]
        step_pvalue = -np.expm1(choices * np.log1p(-step_pvalue))
    return pd.DataFrame(
        {
            "statistic": statistic,
            "df": df,
            "pvalue": pvalue,
            "aic": scaled + 2 * extra + charge,
            "bic": scaled + np.log(matrices.dof.sum()) * extra + charge,
            "step_statistic": step,
            "step_df": step_df,
            "step_pvalue": step_pvalue,
            "scale": scale,
        }
    )


def scaled_pvalue(scaled: ArrayLike, df: ArrayLike, share: ArrayLike) -> Array:
    """Refer a scaled statistic to a chi-square with only a `share` of its degrees of freedom."""
    share = np.maximum(share, 1 / np.maximum(df, 1))
    return chi_square_pvalue(share * np.asarray(scaled), share * np.asarray(df))


def hierarchy_parameters(p: int, n_groups: int) -> dict[str, int]:
    """Count the parameters of each of Flury's models, most restrictive first."""
    equal, others = p * (p + 1) // 2, n_groups - 1
    partial = {f"CPC({q})": common_parameters(p, n_groups, q) for q in range(p - 2, 0, -1)}
    return {
        "equal": equal,
        "proportional": equal + others,
        "CPC": common_parameters(p, n_groups, p),
        **partial,
        "unrelated": n_groups * equal,
    }


def common_parameters(p: int, n_groups: int, n_common: int) -> int:
    """Count the parameters of the model with `n_common` common vectors."""
    free = p - n_common
    return p * (p - 1) // 2 + n_groups * p + (n_groups - 1) * free * (free - 1) // 2
