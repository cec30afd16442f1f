"""What the plots draw."""

import itertools

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

from tests.examples import EXAMPLES, MAIN_EXAMPLES
from tests.labels.test_pandas import INDEXES
from tests.support import A, close, field, table

HOSTILE = ["<script>alert(1)</script>", r"$\oops{$", "_hidden", "=1+1"]


def draw_every_plot(result):
    names = [name for name in dir(result.plot) if not name.startswith("_")]
    for name in names:
        _, ax = plt.subplots()
        assert getattr(result.plot, name)(ax=ax) is ax
        ax.figure.draw_without_rendering()
        assert isinstance(getattr(result.plot, name)(), Axes | Figure)
        plt.close("all")
    result.plot().draw_without_rendering()


@pytest.mark.parametrize("kind", MAIN_EXAMPLES)
def test_every_plot_of_every_result_draws(kind):
    draw_every_plot(EXAMPLES[kind]())


@pytest.mark.parametrize("kind", [kind for kind in EXAMPLES if kind not in MAIN_EXAMPLES])
def test_the_overview_of_other_results_draws(kind):
    assert any(ax.has_data() for ax in EXAMPLES[kind]().plot().axes)


@pytest.mark.parametrize("shape", [(9, 1), (2, 3), (8, 100)])
def test_odd_shapes_draw(rng, shape):
    draw_every_plot(table(rng, *shape).assign(empty=np.nan).pca.fit())


@pytest.mark.parametrize("kind", INDEXES)
def test_any_index_draws(kind):
    result = A.set_axis(INDEXES[kind]).pca.fit()
    ax = result.plot.series()
    ax.figure.draw_without_rendering()
    # Distinct numbers are places on the axis. All other labels here keep their order.
    scores = result.scores.sort_index() if kind == "unsorted" else result.scores
    close(np.transpose([line.get_ydata() for line in ax.lines[:2]]), scores)
    for line in ax.lines[:2]:
        assert (np.diff(line.get_xdata()) > 0).all()
    assert [text.get_text()[:3] for text in ax.get_legend().get_texts()] == ["PC1", "PC2"]


def test_labels_stay_text(rng):
    data = (
        table(rng, 40, 4)
        .set_axis(HOSTILE, axis=1)
        .set_axis(pd.Index(HOSTILE * 10, name=HOSTILE[1]))
    )
    data.iloc[1] *= 9
    grouped = data.groupby(level=0)
    for result in (
        data.pca.fit(2),
        grouped.pca.fit(2),
        grouped.pca.fit_common(2),
        data.rolling(9).pca.fit(2),
    ):
        named = result.rename(HOSTILE[:2])
        assert "<script>" not in named._repr_html_()
        assert "&lt;script&gt;" in named._repr_html_()
        draw_every_plot(named)
    legend = data.pca.fit().plot.scores(color=HOSTILE[1:2] * 20 + HOSTILE[2:3] * 20).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == HOSTILE[1:3]


@pytest.mark.parametrize("p", [6, 20, 200])
@pytest.mark.parametrize("name", ["biplot", "correlation_circle"])
def test_labels_do_not_overlap(rng, p, name):
    data = table(rng, 100, p).add_prefix("variable ")
    data.iloc[:, 1] = data.iloc[:, 0]
    ax = getattr(data.pca.fit(2).plot, name)()
    ax.figure.canvas.draw()
    texts = [text for text in ax.texts if text.get_visible()]
    boxes = [text.get_window_extent() for text in texts]
    assert len(boxes) >= min(p, 12)
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert not any(box.contains(*ax.transData.transform(t.xy)) for box in boxes for t in texts)
    assert ax.get_aspect() == 1


def test_scores_by_group_and_by_number(penguins):
    plot = penguins.pca.fit(standardize=True).plot
    ax = plot.scores("PC3", 1, color="species", ellipses=True)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("PC3 (9.1%)", "PC1 (68.8%)")
    assert [len(points.get_offsets()) for points in ax.collections] == [151, 68, 123]
    assert len(ax.patches) == 3
    assert len(plot.scores(color=penguins.body_mass_g[::-1]).figure.axes) == 2
    with pytest.raises(ValueError, match="no column 'colour'"):
        plot.scores(color="colour")


def test_the_scree_starts_at_one(banknotes):
    result = banknotes.pca.fit()
    ax = result.plot.scree(intervals=True)
    close([bar.get_center()[0] for bar in ax.patches], range(1, 7))
    close(ax.figure.axes[1].lines[0].get_ydata(), result.summary().cumulative)


def test_maps_are_centred_at_zero(rng):
    figure = field(rng).T.pca.fit(2).plot.loadings()
    ax = figure.axes[0]
    (mesh,) = (each for each in ax.collections if isinstance(each, QuadMesh))
    assert mesh.norm.vmin == -mesh.norm.vmax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("lon", "lat")


def test_series_show_gaps_and_outliers_are_named(airquality):
    result = airquality.pca.fit(2, standardize=True)
    assert np.isnan(result.plot.series().lines[0].get_ydata()).sum() == 42
    ax = result.plot.outliers(view="mahalanobis")
    assert ax.texts[0].get_text() == "1973-08-25"
    close(ax.lines[0].get_ydata(), result.observations.mahalanobis_limit())


def test_wide_data_is_judged_by_t2_and_spe(rng):
    assert "SPE" in table(rng, 20, 50).pca.fit(2).plot.outliers().get_ylabel()


def test_many_rows_are_thinned(rng):
    plot = table(rng, 200_000, 3).pca.fit(2).plot
    assert len(plot.scores().collections[0].get_offsets()) <= 20_000
    assert len(plot.series().lines[0].get_xdata()) <= 8000


def test_the_users_colours_are_followed():
    with mpl.rc_context({"axes.prop_cycle": mpl.cycler(color=["#123456"])}):
        assert A.pca.fit().plot.series().lines[0].get_color() == "#123456"


@pytest.mark.parametrize("plot", ["scores", "biplot"])
def test_rows_can_be_named(rng, plot):
    data = table(rng, 12, 3).assign(name=list("abcdefghijkl"))
    ax = getattr(data.pca.fit().plot, plot)(np.int64(1), np.int64(2), labels="name")
    ax.figure.canvas.draw()
    assert set(data.name) <= {text.get_text() for text in ax.texts if text.get_visible()}


@pytest.mark.parametrize("as_dataset", [False, True])
def test_a_groups_rows_can_be_named_by_a_coordinate(rng, as_dataset):
    data = field(rng, 8).assign_coords(run=("time", [0, 1] * 4), tag=("time", list("abcdefgh")))
    given = data.to_dataset() if as_dataset else data
    ax = given.groupby("run").pca.fit(2)[1].plot.scores(labels="tag")
    assert {text.get_text() for text in ax.texts} == set("bdfh")
