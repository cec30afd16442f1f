"""Correlations with other variables."""

import numpy as np
import pytest

from tests.support import close, field


def test_supplementary_variables_are_matched_by_label(rng, airquality):
    result = airquality[["wind", "temperature", "solar_radiation"]].pca.fit(2)
    other = airquality.ozone[:20:-1] + 1e9
    close(result.correlate(other).loc["ozone"], result.scores.corrwith(other - 1e9))
    with pytest.raises(ValueError, match="no two row labels"):
        result.correlate(other.reset_index(drop=True))
    data, second = field(rng), field(rng, lat=(1.0, 2))
    result = data.pca.fit(2)
    maps = result.correlate(second[::-1][:20])
    close(maps[0, 1, 2], np.corrcoef(result.scores[10:, 0], second[10:, 1, 2])[0, 1])
