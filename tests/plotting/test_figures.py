"""What figures say, against the numbers: positions, extents, titles, legends and notes."""

import itertools
import sys

import cartopy.crs as ccrs
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot as plt
from matplotlib.collections import QuadMesh
from matplotlib.colors import to_hex
from matplotlib.text import Text

from pca_accessor import datasets
from tests import scenes
from tests.support import close, table


def said(drawn):
    return " | ".join(text.get_text() for text in drawn.figure.findobj(Text))


def meshes(drawn):
    panels = [ax for ax in drawn.figure.axes if ax.get_title()]
    return {ax.get_title(): ax.findobj(QuadMesh)[0] for ax in panels}


def ticks(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize(
    "projection", [ccrs.Robinson(180), ccrs.PlateCarree(200), ccrs.Mercator(180)]
)
def test_a_projected_map_lies_where_its_data_does(projection):
    result = scenes.pacific().pca.fit(1)
    ax = result.plot.loadings(ax=plt.figure().add_subplot(projection=projection))
    (mesh,) = meshes(ax).values()
    corners = mesh.get_transform().transform(np.asarray(mesh.get_coordinates()).reshape(-1, 2))
    close([corners.min(axis=0), corners.max(axis=0)], ax.bbox.get_points(), atol=3)
    want = ax.transData.transform(projection.transform_point(120, -32, ccrs.PlateCarree()))
    close(corners[0], want, atol=0.5)


def test_a_plain_map_is_in_one_piece_across_the_date_line():
    data = scenes.pacific()
    result = data.pca.fit(1)
    ax = result.plot.patterns(contours=True, cmap="PuOr")
    (mesh,) = meshes(ax).values()
    close(ax.get_xlim(), [120, 288])
    close(mesh.get_array().filled(np.nan), result.variables.patterns[0].sortby(data.lon % 360))
    assert "K per SD" in said(ax)


def test_maps_name_their_own_group_or_slice():
    data = scenes.pacific()
    seasons = data.groupby("time.season").pca.fit(1)
    shares = seasons.explained_variance_ratio[:, 0].to_series()
    assert [*meshes(seasons.plot.loadings())] == [f"PC1 ({x:.1%}), {k}" for k, x in shares.items()]
    figure = data.pca.fit(2, embed=12).plot.loadings()
    assert [title.split(", ")[1] for title in meshes(figure)] == [
        f"lag={h}" for h in (0, 4, 7, 11)
    ] * 2
    assert "4 of 12 steps of lag" in said(figure)
    overview = data.pca.fit(2).plot(projection="Robinson")
    assert len(meshes(overview)) == sum(ax.get_ylabel() == "Score" for ax in overview.axes) == 2


def test_projections_say_what_they_need(monkeypatch):
    plot = scenes.pacific().pca.fit(1).plot
    with pytest.raises(ValueError, match="longitudes and latitudes"):
        scenes.pacific().rename(lon="x", lat="y").pca.fit(1).plot.loadings(projection="Robinson")
    monkeypatch.setitem(sys.modules, "cartopy", None)
    plot.loadings()
    with pytest.raises(ImportError, match="pip install cartopy"):
        plot.loadings(coastlines=True)


def test_the_scree_shows_what_it_names():
    result = scenes.questionnaire().pca.fit(5, standardize=True)
    ax = result.plot.scree(log=True, intervals="bootstrap", parallel=True)
    every = scenes.questionnaire().pca.fit(standardize=True).eigenvalues
    close([bar.get_height() for bar in ax.patches], every)
    want = result.inference.eigenvalue_intervals(method="bootstrap", rng=0)
    close(np.array(ax.collections[0].get_segments())[:, :, 1], want[["low", "high"]])
    close(ax.lines[0].get_ydata(), 1)
    assert (every > ax.lines[1].get_ydata()).cumprod().sum() == 5
    assert ax.get_yscale() == "log"


@pytest.mark.parametrize(
    ("labels", "places"),
    [
        ([1, 2, 5, 10, 30], [1, 2, 5, 10, 30]),
        (["400", "402", "404", "410", "500"], [400, 402, 404, 410, 500]),
        (["3 Mo", "6 Mo", "1 Yr", "2 Yr", "10 Yr"], [0.25, 0.5, 1, 2, 10]),
        (["Q1", "Q2", "Q3", "Q4", "Q5"], None),
        ([10107, 14593, 11850, 22111, 12490], None),
    ],
)
def test_lines_run_only_along_an_ordered_axis(rng, labels, places):
    ax = table(rng, 40, 5).set_axis(labels, axis=1).assign(name="a").pca.fit().plot.loadings()
    assert len(ax.get_legend().get_texts()) == 5
    if places:
        close(ax.lines[0].get_xdata(), places)
    else:
        assert (len(ax.patches), ticks(ax.get_xticklabels())) == (25, [*map(str, labels)])


def test_a_heatmap_names_every_item_in_order():
    result = scenes.questionnaire().pca.fit(5, standardize=True).rotate()
    ax, order = result.plot.loadings(), result.loadings_table().index
    assert ticks(ax.get_yticklabels()) == [*order]
    close(ax.images[0].get_array(), result.scaled_loadings.loc[order])
    assert len(result.plot.correlation_circle().texts) == 25


def test_many_variables_show_the_strongest_and_say_so():
    result = scenes.stocks().pca.fit(2)
    ax = result.plot.loadings(2, top=10)
    assert ticks(ax.get_xticklabels()) == [*result.loadings.PC2.abs().nlargest(10).index]
    assert "10 of 300" in said(ax)
    longest = (result.loadings**2).sum(axis=1).nlargest(6).index
    assert ticks(result.plot.biplot(top=6).texts) == [*longest]
    assert "of 300 variables" in said(result.plot.correlation_circle())
    assert "different scales" in said(scenes.spectra().pca.fit(2).plot.biplot())


@pytest.mark.parametrize("count", [14, 20, 40])
def test_classes_are_told_apart_and_named(rng, count):
    data = table(rng, 800, 3).assign(kind=[f"k{i % count:02}" for i in range(800)])
    ax = data.pca.fit().plot.scores(color="kind")
    colours = {to_hex(each.get_facecolor()[0]) for each in ax.collections}
    assert len(colours) == len(ax.get_legend().get_texts()) == min(count, 20)
    assert ("of 40 classes" in said(ax)) == (count == 40)


def test_styling_keywords(penguins):
    plot, palette = penguins.pca.fit(2).plot, {"Adelie": "red", "Chinstrap": "blue", "Gentoo": "k"}
    ax = plot.biplot(color="species", style="sex", palette=palette, alpha=0.3, s=9, zorder=7)
    first = ax.collections[0]
    assert (*first.get_facecolor()[0], *first.get_sizes(), first.get_zorder()) == (
        1,
        0,
        0,
        0.3,
        9,
        7,
    )
    assert ticks(ax.get_legend().get_texts()) == [*palette, "female", "male", "missing"]
    sized = plot.scores(color=pd.col("body_mass_g") > 4000, s="bill_depth_mm")
    close(sized.collections[1].get_sizes(), penguins.query("body_mass_g > 4000").bill_depth_mm)
    with pytest.raises(TypeError, match="color="):
        plot.scores(hue="species")


def test_every_year_has_one_colour_in_all_panels():
    data = scenes.stocks().iloc[:, :6]
    loadings, eigenvalues, scores = data.groupby(data.index.year).pca.fit(2).plot().axes[:3]
    want = [to_hex(each.get_facecolor()[0]) for each in scores.collections]
    assert len(set(want)) == 31
    for ax in (loadings, eigenvalues):
        assert [to_hex(line.get_color()) for line in ax.lines[:31]] == want


def test_members_lags_and_stacked_series(rng):
    runs = xr.DataArray(
        rng.normal(size=(3, 20, 4)), {"time": np.arange(20)}, ("member", "time", "x")
    )
    result = runs.pca.fit(2, dim=["member", "time"])
    for j, ax in enumerate(result.plot.series(stacked=True).axes):
        close([line.get_ydata() for line in ax.lines[:3]], result.scores[..., j])
    lagged = table(rng, 80, 2).pca.fit(1, embed=6)
    close(lagged.plot.loadings().lines[1].get_ydata(), lagged.loadings.PC1["x1"])


@pytest.mark.parametrize("rotated", [False, True])
def test_levels_stand_at_their_rows_mean(rotated):
    data = datasets.penguins()
    result = data.pca.fit(2, categorical=True)
    scores = result.rotate().standardized_scores if rotated else result.scores
    ax = (result.rotate() if rotated else result).plot.scores()
    places = {text.get_text(): text.xy for text in ax.texts}
    close(places["Gentoo"], scores[data.species == "Gentoo"].mean())


def test_monitoring_plots_mark_the_alarms_and_their_cause():
    history, week = scenes.plant()
    result = history.pca.fit(2, standardize=True)
    rows = result.diagnose(week)
    figure, found = rows.plot(), rows.outliers()
    for ax, name in zip(figure.axes, ("t2", "spe"), strict=True):
        close(ax.lines[1].get_ydata(), found[f"{name}_limit"].iloc[0])
        assert len(ax.collections[0].get_offsets()) == (found[name] > found[f"{name}_limit"]).sum()
        assert "97.5% limit" in ticks(ax.get_legend().get_texts())
    assert "a constant moved" in said(figure)
    for at, cause in ((-1, "sensor 4"), (30, "valve")):
        assert ticks(rows.plot.contributions(week.index[at]).get_yticklabels())[0] == cause
    assert "sensor 1" in said(result.observations.plot.contributions(history.index[310], top=1))
    assert "97.5% limits" in said(result.plot.outliers(view="t2_spe"))


def test_nothing_is_clipped_and_no_ticks_collide():
    items, sst = scenes.questionnaire().pca.fit(5).plot, scenes.pacific().pca.fit(3).plot
    for drawn in (
        items.loadings(),
        items.scores(color="school"),
        items.scree(),
        sst(),
        sst.loadings(),
    ):
        (figure := drawn.figure).draw_without_rendering()
        box = figure.get_tightbbox()
        assert min(box.x0, box.y0, *(figure.get_size_inches() - box.p1)) > -0.02
        for ax in figure.axes:
            low, high = sorted(ax.get_xlim())
            shown = [t for t in ax.get_xticklabels() if low <= t.get_position()[0] <= high]
            boxes = [text.get_window_extent() for text in shown]
            assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))


def test_maps_leave_gaps_open_and_stand_sections_up():
    data = scenes.pacific()
    parted = data.sel(lon=(data.lon % 360 < 150) | (data.lon % 360 > 230))
    (mesh,) = meshes(parted.pca.fit(1).plot.loadings()).values()
    widths = np.diff(mesh.get_coordinates()[0, :, 0])
    close(widths[~mesh.get_array().mask.all(axis=0)], 4)
    section = (
        data.rename(lon="level")
        .assign_coords(level=np.arange(42) * 20.0)
        .transpose("time", "level", ...)
    )
    ax = section.pca.fit(1).plot.loadings()
    assert (ax.get_ylabel(), ax.yaxis_inverted()) == ("level", True)
    assert len(data.isel(lat=[8]).pca.fit(1).plot.loadings().lines[0].get_xdata()) == 42


def test_long_names_stay_distinct_and_ellipses_count_rows(rng):
    names = [
        f"How strongly do you agree with the statement that item {i} holds?" for i in range(14)
    ]
    ax = table(rng, 50, 14).set_axis(names, axis=1).pca.fit(2).plot.loadings()
    assert len(set(ticks(ax.get_yticklabels()))) == 14
    data = table(rng, 30, 2).assign(n=[200] * 20 + [1] * 10)
    (ellipse,) = data.pca.fit(frequencies="n").plot.scores(ellipses=True, alpha=None).patches
    close(ellipse.center, 0)
