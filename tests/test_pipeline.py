"""The scatter and the step that docs/architecture.md shows do what it says."""

import doctest
import re

import numpy as np
import pytest

from pca_accessor.models import batch_fitter, estimator
from tests.support import ROOT, by_svd, close, close_up_to_sign, table


@pytest.fixture(scope="module")
def shown():
    text = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    code, names = "".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL)), {}
    for example in doctest.DocTestParser().get_examples(code):
        exec(example.source, names)
    return names


def test_a_new_step_reaches_new_rows_reconstructions_and_groups(rng, monkeypatch, shown):
    for module in (estimator, batch_fitter):
        monkeypatch.setattr(module, "steps_for", lambda options: [shown["Logarithm"]])
    logs = table(rng, 60, 4) / 5
    data = np.exp(logs)
    result = data.pca.fit()
    close(result.transform(data[:5]), by_svd(logs).scores[:5])
    close(result.reconstruct(), data)
    close(result.keep(2).residuals(), data - result.keep(2).reconstruct())
    close_up_to_sign(data.groupby(data.index % 2).pca.fit().scores[1::2], by_svd(logs[1::2]).scores)
