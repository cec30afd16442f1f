"""Time every public member through each interface, to find the worst gaps."""

import tempfile
import warnings
from functools import partial

import numpy as np
from matplotlib import pyplot as plt

from tests.benchmarks import workloads
from tests.benchmarks.timing import (
    best_time,
    elapsed,
    milliseconds,
    print_head,
    print_row,
    working_memory,
)

TABLE = [
    *("scores", "standardized_scores", "loadings", "rank", "summary()", "_repr_html_()"),
    *(
        "transform(data)",
        "reconstruct()",
        "residuals()",
        "correlate(data)",
        "rotate().standardized_scores",
    ),
    *("variables.correlations", "observations.cos2", "observations.contributions"),
    *("observations.mahalanobis", "observations.t2_contributions", "observations.outliers()"),
    *("diagnose(data).outliers()", "inference.eigenvalue_intervals()", "inference.north()"),
    *("inference.proportion_intervals()", "inference.suggest_components()", "save(file)"),
    *("inference.loading_standard_errors()", "observations.spe_contributions", "regress(data)"),
    *("rotate('oblimin').loadings_table()", "plot.biplot().figure.draw_without_rendering()"),
]
TESTS = ["inference.bartlett()", "inference.sphericity()"]
GROUPS = ["loadings", "summary()", "_repr_html_()", "transform(data)", "save(file)"]
WINDOWS = ["loadings", "drift", "residuals()", "_repr_html_()"]

table, field, in_groups = workloads.table, workloads.field, workloads.in_groups
CASES = {
    "frame 300 x 8": (partial(table, 300, 8), "fit(3)", TABLE),
    "frame 1,000,000 x 50, all": (partial(table, 10**6, 50), "fit()", TABLE),
    "frame 1,000,000 x 50, k=5": (partial(table, 10**6, 50), "fit(5)", TABLE + TESTS),
    "serial 1,000,000 x 50, k=5": (partial(workloads.serial, 10**6, 50), "fit(5)", TABLE + TESTS),
    "field 500 x 20,000": (partial(workloads.small_field, 200), "fit(5)", TABLE),
    "Dataset of 1,000 x 200": (lambda: table(200, 1000).to_xarray(), "fit(5)", TABLE),
    "mixed 200,000 x 20": (
        partial(workloads.mixed, 200_000, "str"),
        "fit(5, categorical=True)",
        TABLE,
    ),
    "sparse 100,000 x 3,000": (
        partial(workloads.sparse_columns, 10**5, 3000),
        "fit(5)",
        ["transform(data)", "inference.north()", "save(file)"],
    ),
    "robust 1,000,000 x 50": (partial(table, 10**6, 50), "fit(5, robust=True)", []),
    "robust groups 100,000 x 6 in 500": (
        lambda: in_groups(10**5, 6, 500).groupby("g"),
        "fit(2, robust=True)",
        [],
    ),
    "Dataset of 30 x 300,000": (lambda: table(300_000, 30).to_xarray(), "fit(5)", TABLE),
    "field 500 x 200 x 250": (partial(field, "float32"), "fit(10)", TABLE),
    "dask 1,000,000 x 30": (partial(workloads.chunked, 10**6, 30), "fit(5)", TABLE),
    "imputed 100,000 x 30": (
        partial(workloads.with_gaps, 10**5, 30),
        "fit(5, missing='impute')",
        ["transform(data)"],
    ),
    "groups 500,000 x 12 in 700": (
        lambda: in_groups(500_000, 12, 700).groupby("g"),
        "fit(3)",
        [*GROUPS, "angles()"],
    ),
    "groups of a field": (lambda: field("float32").groupby("time.season"), "fit(5)", GROUPS),
    "common 200 variables": (
        lambda: workloads.sharing_components(200, 6, 2000).groupby("g"),
        "fit_common()",
        [*GROUPS, "loading_standard_errors()"],
    ),
    "stepwise 300 x 5,000": (
        lambda: in_groups(300, 5000, 4).groupby("g"),
        "fit_common(3, method='stepwise')",
        [],
    ),
    "stepwise 12,000 x 2,000": (
        lambda: in_groups(12_000, 2000, 3).groupby("g"),
        "fit_common(3, method='stepwise')",
        [],
    ),
    "hierarchy 8 variables": (lambda: in_groups(1200, 8, 4).groupby("g"), "hierarchy()", []),
    "hierarchy 50 variables": (
        lambda: workloads.sharing_components(50, 10, 500).groupby("g"),
        "hierarchy()",
        [],
    ),
    "hierarchy 50 variables, equal groups": (
        lambda: in_groups(5000, 50, 10).groupby("g"),
        "hierarchy()",
        [],
    ),
    "rolling 1,000,000 x 5, window 20": (lambda: table(10**6, 5).rolling(20), "fit(3)", WINDOWS),
    "rolling 1,000,000 x 5, window 20,000": (lambda: table(10**6, 5).rolling(20_000), "fit(3)", []),
    "expanding 1,000,000 x 5": (lambda: table(10**6, 5).expanding(), "fit(3)", []),
    "ewm 1,000,000 x 5": (lambda: table(10**6, 5).ewm(span=60), "fit(3)", []),
    "rolling 5,000 x 300, window 500": (lambda: table(5000, 300).rolling(500), "fit(3)", WINDOWS),
    "panel 200,000 x 6 in 2,000": (
        lambda: in_groups(200_000, 6, 2000).groupby("g").rolling(30),
        "fit(2)",
        WINDOWS,
    ),
}


def main(only):
    print_head("Case", "Member", "Time, ms", "Over the fit's", "Memory, MB")
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as folder:
        for name, (make, call, members) in CASES.items():
            if not only or any(part in name for part in only):
                time_case(name, {"data": make(), "file": f"{folder}/result"}, call, members)


def time_case(name, names, call, members):
    """Time each member's first use, so that nothing is served from a cache."""
    fit = partial(eval, f"data.pca.{call}", names)
    base = min(elapsed(fit), best_time(fit, budget=0.5))
    print_row(name, call, milliseconds(base), "", f"{working_memory(fit) / 1e6:,.0f}")
    for member in members:
        results = [fit(), fit()]

        def use(member=member, results=results):
            value = eval(f"result.{member}", names | {"result": results.pop()})
            plt.close("all")
            return np.asarray(value) if getattr(value, "chunks", None) else value

        seconds = min(elapsed(use), elapsed(use))
        memory = working_memory(partial(use, results=[fit()])) / 1e6
        print_row("", member, milliseconds(seconds), f"{seconds / base:.1f}", f"{memory:,.0f}")
