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
