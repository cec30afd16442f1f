"""Flury's hierarchy of models for several covariance matrices."""

import numpy as np
import pandas as pd

from pca_accessor.matrix.threads import with_progress
from pca_accessor.models.cpc.likelihood import Covariances
from pca_accessor.stats.tests import ASSUMPTION, chi_square_pvalue


def hierarchy_table(matrices: Covariances) -> pd.DataFrame:
    """Fit every model, and test each against the unrelated one and against the next."""
    p = matrices.size
    with np.errstate(all="ignore"):
        full = matrices.common()
        partials = with_progress(matrices.partials(full), p - 2, "Hierarchy")
        values = [matrices.equal(), matrices.proportional(), full.value]
        values += [each.value for each in partials]
    counts = pd.Series(hierarchy_parameters(p, len(matrices.dof))).rename_axis("model")
    statistic = pd.Series([*map(matrices.statistic, values), 0.0], counts.index)
    df, extra = counts["unrelated"] - counts, counts - counts["equal"]
    step, step_df = statistic.diff(-1).clip(lower=0), df.diff(-1)
    table = pd.DataFrame(
        {
            "statistic": statistic,
            "df": df,
            "pvalue": chi_square_pvalue(statistic, df),
            "aic": statistic + 2 * extra,
            "bic": statistic + np.log(matrices.dof.sum()) * extra,
            "step_statistic": step,
            "step_df": step_df,
            "step_pvalue": chi_square_pvalue(step, step_df),
        }
    )
    table.attrs["assumes"] = ASSUMPTION
    return table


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
