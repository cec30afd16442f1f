"""Results as text and as HTML."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.examples import EXAMPLES
from tests.support import table


def test_the_text_says_what_was_done(penguins):
    text = repr(penguins.assign(note="x").pca.fit(2, standardize=True))
    for part in (
        "correlation matrix",
        "342 of 344",
        "year (categorical)",
        "note (text)",
        "68.8%",
        "0.455",
    ):
        assert part in text
    assert "dominates" not in text
    assert "body_mass_g alone holds" in penguins.pca.fit()._repr_html_()


@pytest.mark.parametrize("kind", EXAMPLES)
def test_html_and_text_have_the_same_numbers(kind):
    result = EXAMPLES[kind]()
    visible = re.sub(r"<style>.*</style>|<[^>]*>", " ", result._repr_html_(), flags=re.DOTALL)
    assert re.findall(r"\d+\.\d+", visible) == re.findall(r"\d+\.\d+", repr(result))


def test_large_results_have_a_short_display(rng):
    result = table(rng, 60, 20_000).pca.fit()
    assert len(repr(result).splitlines()) < 40
    assert len(result._repr_html_()) < 20_000


def notes(result):
    return " ".join(repr(result).split())


def test_groups_and_windows_say_when_one_variable_dominates(penguins):
    species = penguins.groupby("species")
    for fit in (species.pca.fit, species.pca.fit_common, penguins.rolling(50).pca.fit):
        assert "body_mass_g alone holds" in notes(fit(2))
        assert "alone holds" not in notes(fit(2, standardize=True))


def test_a_tie_with_a_discarded_component_is_pointed_out():
    data = pd.DataFrame(np.vstack([np.eye(3), -np.eye(3)]) * [2, 1, 1])
    assert "PC2 are not unique" in notes(data.pca.fit(2))
    assert "not unique" not in notes(data.pca.fit(1))
