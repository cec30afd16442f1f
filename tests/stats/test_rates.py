"""A quick part of the table of error rates. Each bound is widened by its sampling error."""

import pytest

from tests.rates import RATES

DRAWS = 80
CASES = [
    (rate, kind)
    for rate in RATES
    for kind in rate.bounds
    if kind in ("t5", "AR0.9") or len(rate.bounds) == 1
]


@pytest.mark.parametrize(("rate", "kind"), CASES, ids=lambda each: getattr(each, "name", each))
def test_rate(rate, kind):
    low, high = rate.bounds[kind]
    # A draw of the outlier rates has hundreds of rows, so it is far less noisy than one test.
    margin = 1 if "false alarms" in rate.name else 2 * (10 * 90 / DRAWS) ** 0.5
    assert low - margin <= rate.measure(kind, DRAWS) <= high + margin
