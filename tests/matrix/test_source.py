"""Noticing edits of the fitted data."""

import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("shape", [(500, 300), (20_000, 5), (5000, 50), (150_000, 5), (40, 9000)])
@pytest.mark.parametrize("mean", [1013, 9000, 1e9])
@pytest.mark.parametrize("grouped", [False, True])
def test_edits_are_told_from_rounding_at_any_offset(rng, shape, mean, grouped):
    for count in (2, 5, None):
        values = rng.normal(mean, 1, shape)
        values[:: shape[0] // 4, 1] = np.nan if count == 5 else mean
        data = pd.DataFrame(values, copy=False)
        result = (data.groupby(data.index % 2) if grouped else data).pca.fit(count)
        result = result[1] if grouped else result
        result.residuals()
        values[1, 2] += 0.01
        with pytest.raises(ValueError, match="changed in place"):
            result.residuals()


@pytest.mark.parametrize("case", ["spike", "beside a gap", "gap filled", "gap made"])
def test_edits_of_long_tables_show_beside_spikes_and_gaps(rng, case):
    values = rng.normal(size=(120_000, 6))
    values[7, 2] = 1e12 if case == "spike" else np.nan
    result = pd.DataFrame(values, copy=False).pca.fit(2, standardize=True)
    result.residuals()
    row, column = {"beside a gap": (7, 3), "gap filled": (7, 2)}.get(case, (10, 2))
    values[row, column] = np.nan if case == "gap made" else 0.0
    with pytest.raises(ValueError, match="changed in place"):
        result.residuals()
