"""Measured error rates of the default inference and outlier limits, beside the required ones.

``python -m tests.rates`` prints the whole table. The tests run a few hundred draws of it.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

import pca_accessor  # noqa: F401
from tests.rates.populations import (
    FLAT,
    HALVING,
    TIED,
    cluster,
    draw,
    rng_for,
    rotation,
    two_groups,
)

N = 250


@dataclass
class Rate:
    """The share of draws in which something happens, with its bounds in percent for each kind."""

    name: str
    event: Callable
    bounds: dict

    def measure(self, kind, draws):
        rng = rng_for(self.name, kind)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Under ten effective rows")
            return 100 * np.mean([self.event(kind, rng) for _ in range(draws)])


def inference(kind, values, rng, count=3, **options):
    return draw(kind, values, N, rng).pca.fit(count, **options).inference


def covered(table, truth):
    return ((table.low <= truth) & (truth <= table.high)).mean()


def eigenvalues_covered(kind, rng):
    return covered(inference(kind, HALVING, rng).eigenvalue_intervals(), HALVING[:3])


def proportions_covered(kind, rng):
    truth = HALVING.cumsum()[:3] / HALVING.sum()
    return covered(inference(kind, HALVING, rng).proportion_intervals(), truth)


def loadings_covered(kind, rng):
    result, truth = draw(kind, HALVING, N, rng).pca.fit(2), rotation(6)[:, :2]
    found = result.loadings.to_numpy()
    missed = np.abs(found * np.sign((found * truth).sum(axis=0)) - truth)
    return (missed <= 1.96 * result.inference.loading_standard_errors().to_numpy()).mean()


def relative_width(kind, rng):
    found = inference(kind, HALVING, rng)
    ours, normal = (found.eigenvalue_intervals(method=each) for each in ("sandwich", "normal"))
    return ((ours.high - ours.low) / (normal.high - normal.low)).mean()


def bartlett_rejects(kind, rng):
    return inference(kind, TIED, rng).bartlett().pvalue[2] < 0.05


def sphericity_rejects(kind, rng):
    return inference(kind, FLAT, rng).sphericity().pvalue < 0.05


def north_separates(kind, rng):
    return inference(kind, TIED, rng).north().separated.iloc[0]


def parallel_finds(kind, rng):
    found = inference(kind, FLAT, rng, standardize=True)
    return found.suggest_components()["parallel_analysis"] > 0


CROSSING = HALVING * [2, 0.4, 2, 0.5, 0.4, 2]


def equal_rejected(kind, rng):
    return two_groups(kind, HALVING, N, rng).pca.hierarchy().pvalue["equal"] < 0.05


def common_rejected(kind, rng):
    return two_groups(kind, CROSSING, N, rng).pca.fit_common().test().pvalue < 0.05


def aic_picks_common(kind, rng):
    return two_groups(kind, CROSSING, N, rng).pca.hierarchy().aic.idxmin() == "CPC"


def halves_differ(kind, rng):
    frame = draw("normal", HALVING, 2 * N, rng)
    frame[0] = np.exp(0.8 * frame[0] / frame[0].std())
    return frame.groupby(np.arange(2 * N) % 2).pca.hierarchy().pvalue["equal"] < 0.05


def regress_rejects(kind, rng):
    result = draw(kind, HALVING, N, rng).pca.fit(2)
    return (result.regress(draw(kind, FLAT, N, rng)).pvalues < 0.05).mean(axis=None)


def sphericity_power(kind, rng):
    basis = np.linalg.eigh(1 + np.eye(6))[1]
    frame = draw(kind, np.r_[np.full(5, 0.85), 1.75], N, rng, basis)
    return frame.pca.fit().inference.sphericity().pvalue < 0.05


def unrelated_rejected(kind, rng):
    grouped = two_groups(kind, HALVING, N, rng, rotation(6, seed=2))
    return grouped.pca.fit_common().test().pvalue < 0.05


def fitted_alarms(kind, rng):
    return draw(kind, HALVING, N, rng).pca.fit(2).observations.outliers().is_outlier.mean()


def new_alarms(kind, rng):
    result = draw(kind, HALVING, N, rng).pca.fit(2)
    return result.diagnose(draw(kind, HALVING, 4 * N, rng)).outliers().is_outlier.mean()


def contaminated(kind, rng):
    frame = draw(kind, HALVING, N, rng)
    frame.iloc[: N // 10] = cluster(N // 10, rng)
    return frame.pca.fit(2)


def fitted_cluster_found(kind, rng):
    return contaminated(kind, rng).observations.outliers().is_outlier[: N // 10].mean()


def new_cluster_found(kind, rng):
    new = pd.DataFrame(cluster(100, rng))
    return contaminated(kind, rng).diagnose(new).outliers().is_outlier.mean()


KINDS = ["normal", "t5", "lognormal", "AR0.5", "AR0.9", "GARCH"]


def at_most(bound):
    return dict.fromkeys(KINDS, (0, bound))


RATES = [
    Rate(
        "95% eigenvalue intervals cover",
        eigenvalues_covered,
        dict(
            zip(
                KINDS, [(93, 97), (90, 100), (90, 100), (92, 100), (86, 100), (0, 100)], strict=True
            )
        ),
    ),
    Rate("95% proportion intervals cover", proportions_covered, dict.fromkeys(KINDS, (92, 98))),
    Rate("Loadings ± 1.96 errors cover", loadings_covered, dict.fromkeys(KINDS, (88, 98))),
    Rate("Interval width, of normal theory's", relative_width, {"normal": (90, 110)}),
    Rate("Bartlett's test rejects wrongly", bartlett_rejects, at_most(10)),
    Rate("Sphericity rejected wrongly", sphericity_rejects, at_most(10)),
    Rate("North separates a tied pair", north_separates, at_most(8)),
    Rate("Parallel analysis finds a component in noise", parallel_finds, at_most(10)),
    Rate("Equal groups rejected", equal_rejected, at_most(10)),
    Rate("The same, with one column of kurtosis 34", halves_differ, {"lognormal": (0, 12)}),
    Rate("True common components rejected", common_rejected, at_most(10)),
    Rate("AIC picks true common components", aic_picks_common, {"normal": (80, 100)}),
    Rate("`regress` relates independent series", regress_rejects, at_most(10)),
    Rate(
        "Power: correlations of 0.15 found",
        sphericity_power,
        {"normal": (95, 100), "t5": (60, 100), "AR0.5": (80, 100)},
    ),
    Rate(
        "Power: unrelated components rejected",
        unrelated_rejected,
        {"normal": (95, 100), "t5": (90, 100), "AR0.5": (95, 100)},
    ),
    Rate(
        "Outliers: false alarms, fitted rows",
        fitted_alarms,
        {"normal": (4, 6), "AR0.5": (3, 7), "AR0.9": (3, 7)},
    ),
    Rate(
        "Outliers: false alarms, new rows",
        new_alarms,
        {"normal": (4, 6), "AR0.5": (3, 7), "AR0.9": (3, 7)},
    ),
    Rate("Outliers: a 10% cluster found, fitted rows", fitted_cluster_found, {"normal": (85, 100)}),
    Rate("Outliers: the cluster found in new rows", new_cluster_found, {"normal": (85, 100)}),
]
