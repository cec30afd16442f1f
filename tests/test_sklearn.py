"""The scikit-learn transformer."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn import decomposition
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from pca_accessor import datasets
from pca_accessor.sklearn import PCA
from tests.support import close, close_up_to_sign, table


@parametrize_with_checks([PCA(), PCA(1, standardize=True, whiten=True)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix, pl.from_pandas])
@pytest.mark.parametrize("whiten", [False, True])
def test_it_agrees_with_scikit_learn(rng, form, whiten):
    data = table(rng, 60, 5)
    model, want = (
        PCA(2, whiten=whiten).fit(form(data)),
        decomposition.PCA(2, whiten=whiten).fit(data),
    )
    close_up_to_sign(scores := model.transform(form(data)), want.transform(data))
    close(model.inverse_transform(scores), want.inverse_transform(want.transform(data)))
    close_up_to_sign(model.components_.T, want.components_.T)
    for name in ("explained_variance_", "singular_values_", "mean_", "noise_variance_"):
        close(getattr(model, name), getattr(want, name))


def test_a_search_over_mixed_data_with_gaps():
    data = datasets.penguins().sample(frac=1, random_state=0)
    pipeline = make_pipeline(PCA(categorical=True, missing="impute"), LogisticRegression())
    search = GridSearchCV(
        pipeline.set_output(transform="pandas"), {"pca__n_components": [2, 3]}, cv=3
    )
    search.fit(rows := data.drop(columns="species"), data.species)
    assert search.best_score_ > 0.9
    assert list(search.best_estimator_[0].transform(rows))[:2] == ["pca0", "pca1"]


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"robust": True}, {"embed": 2}])
def test_a_pickle_holds_no_rows(rng, options):
    data = table(rng, 20_000, 3).assign(w=rng.uniform(1, 2, 20_000)).rename(index=str)
    model = PCA(2, **options).fit(data)
    pickled = pickle.dumps(model)
    assert len(pickled) < 10_000
    close(pickle.loads(pickled).transform(data), data.pca.fit(2, **options).scores)
