import os

import numpy as np
import pytest

import pca_accessor

os.environ["MPLBACKEND"] = "agg"


@pytest.fixture
def rng():
    return np.random.default_rng(20)


@pytest.fixture
def penguins():
    return pca_accessor.datasets.penguins()


@pytest.fixture
def banknotes():
    return pca_accessor.datasets.banknotes()


@pytest.fixture
def airquality():
    return pca_accessor.datasets.airquality()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    from matplotlib import pyplot as plt

    plt.close("all")
