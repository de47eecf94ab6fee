import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import CORNERS, blobs, random_blobs
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster.hierarchy import fcluster
from sklearn.metrics import adjusted_rand_score

from birch_fast import Birch, CFTree, cluster, compat, plot

PICTURES = [getattr(plot, name) for name in plot.__all__]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def marked_ids(ax):
    return {int(text.get_text()): text for text in ax.texts}


def legend_of(ax):
    legend = ax.get_legend()
    return {
        text.get_text(): patch.get_facecolor()[:3]
        for text, patch in zip(legend.texts, legend.get_patches(), strict=True)
    }


@pytest.mark.parametrize("draw", PICTURES)
@pytest.mark.parametrize("n_features", [1, 2, 9])
def test_each_picture_is_drawn_on_the_axes_given(draw, n_features):
    X, _ = random_blobs(600, n_features, 3)
    for model in (Birch(outliers=True).fit(X), cluster(X)):
        ax = pyplot.subplots()[1]
        assert draw(model, ax=ax) is ax and ax.has_data()
        ax.figure.canvas.draw()


def test_rows_are_sampled_and_coloured_by_cluster():
    X, _ = blobs(50000)
    dots = plot.clusters(compat.Birch(n_clusters=4).fit(X), X).collections[0]
    assert len(dots.get_offsets()) == plot._limits.MOST_POINTS
    assert len(np.unique(dots.get_facecolors(), axis=0)) == 4


def test_circles_stand_at_the_subclusters_in_the_inputs_units():
    model = Birch(threshold=1.0, feature_scale=[2, 5]).fit(blobs(500)[0])
    circles, order = (
        plot.subclusters(model).collections[0],
        np.argsort(-model.subcluster_weights_, kind="stable"),
    )
    assert_allclose(circles.get_offsets(), model.subcluster_centers_[order])
    assert_allclose(circles.get_heights(), 10 * model.subcluster_radii_[order])


def test_names_are_not_read_as_formulas():
    frame = pd.DataFrame(blobs(100)[0], columns=["$\\nonsense{$", "cost $ in $"])
    ax = plot.clusters(Birch().fit(frame), frame)
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == "$\\nonsense{$"


@pytest.mark.parametrize("n_features", [2, 3])
@pytest.mark.parametrize("draw", [plot.clusters, plot.subclusters, plot.profile])
@pytest.mark.parametrize(
    ("name", "shown"), [("$\\x{$ <b>&", "$\\x{$ <b>&"), ("\x1b[1m\0", r"'\x1b[1m\x00'")]
)
def test_names_stay_text_in_svg(name, shown, draw, n_features):
    X = blobs(200, np.eye(2, n_features) * [[40], [0]])[0]
    model, file = Birch(2).fit(pd.DataFrame(X, columns=[name, "b", "c"][:n_features])), io.BytesIO()
    with pyplot.rc_context({"svg.fonttype": "none"}):
        draw(model).figure.savefig(file, format="svg")
    assert shown in "".join(ElementTree.fromstring(file.getvalue()).itertext())


def test_a_cluster_has_one_colour_in_every_picture():
    X = blobs(2000)[0]
    model = Birch(4, outliers=0.02).fit(X)
    ax = plot.clusters(model, X)
    dots = ax.collections[0]
    labels, drawn = model.predict(np.asarray(dots.get_offsets())), dots.get_facecolors()[:, :3]
    colours = np.array([drawn[labels == label][0] for label in (0, 1, 2, 3, -1)])
    assert_array_equal(drawn, colours[labels])
    assert list(np.ptp(colours, axis=1) == 0) == [False] * 4 + [True]  # only outliers are grey
    assert_allclose(
        [marked_ids(ax)[at].get_bbox_patch().get_edgecolor()[:3] for at in range(4)], colours[:4]
    )
    order = np.argsort(-model.subcluster_weights_, kind="stable")
    circles = plot.subclusters(model).collections[0]
    assert_allclose(circles.get_edgecolors()[:, :3], colours[model.subcluster_labels_[order]])
    assert_allclose([bar.get_facecolor()[:3] for bar in plot.profile(model).patches], colours[:4])
    assert_allclose(list(legend_of(plot.dendrogram(model)).values()), colours[:4])


def test_the_profile_holds_the_summary():
    X = blobs(900, np.array([[40.7, 0, 0], [40.7, 9000, 0], [40.7, 0, 9]]))[0] * (1e-3, 1, 1) + (
        40,
        0,
        0,
    )
    frame = pd.DataFrame(X, columns=["latitude", "size", "age"])
    model = Birch(3, feature_scale=[1, 100, 1]).fit(frame)
    ax, table = plot.profile(model), model.summary()
    assert ticks(ax.xaxis) == ["size_2 (99%)", "age (1%)", "latitude (0%)"]
    assert ticks(ax.yaxis) == ["all (900)", *(f"{at} ({table['size'][at]})" for at in range(3))]
    values = np.r_[[X.mean(axis=0)], model.cluster_centers_][:, [1, 2, 0]]
    assert_allclose(ax.images[0].get_array(), (values - values[0]) / (100, 1, 1), atol=1e-9)
    written = np.reshape([float(text.get_text().replace(",", "")) for text in ax.texts], (4, 3))
    assert np.all(np.abs(written - values) <= 0.01 * np.ptp(values, axis=0))


def test_the_drop_in_has_a_profile():
    X, truth = blobs(400)
    rows = ticks(plot.profile(compat.Birch(n_clusters=4).fit(X)).yaxis)[1:]
    assert sorted(int(row[3:-1]) for row in rows) == sorted(np.bincount(truth))


def test_nested_rings_are_marked_on_themselves_and_have_a_pale_profile():
    rng = np.random.default_rng(0)
    angles, radii = (
        rng.uniform(0, 2 * np.pi, 3000),
        np.tile([2, 10], 1500) + rng.normal(0, 0.1, 3000),
    )
    X = np.c_[np.cos(angles), np.sin(angles)] * radii[:, None]
    model = Birch(2, shape="any").fit(X)
    marks = marked_ids(plot.clusters(model, X))
    assert list(model.predict([marks[0].get_position(), marks[1].get_position()])) == [0, 1]
    image = plot.profile(model).images[0]
    assert np.abs(image.get_array()).max() < 0.1 * image.get_clim()[1]


def test_the_dendrogram_shows_a_true_cut_with_ids_and_sizes():
    model = Birch(4).fit(blobs(800)[0])
    ax, sizes = plot.dendrogram(model, n_branches=12), model.summary()["size"]
    cut = fcluster(model.linkage_matrix_, ax.lines[0].get_ydata()[0], "distance")
    assert adjusted_rand_score(cut[model.linkage_leaves_], model.subcluster_labels_) == 1
    assert list(legend_of(ax)) == [f"{at} ({size})" for at, size in enumerate(sizes)]
    ids, weights = np.array([text[:-1].split(" (") for text in ticks(ax.xaxis)], int).T
    assert len(ids) == 12 and np.count_nonzero(np.diff(ids)) == 3
    assert_array_equal(np.bincount(ids, weights), sizes)


def test_the_dendrogram_claims_no_cut_that_refinement_changed():
    model = Birch(7).fit(np.random.default_rng(0).random((3000, 2)))
    cut = fcluster(model.linkage_matrix_, 7, "maxclust")[model.linkage_leaves_]
    assert adjusted_rand_score(cut, model.subcluster_labels_) < 1
    ax = plot.dendrogram(model)
    assert not ax.lines and "no single cut" in ax.get_title()


def test_principal_axes_name_their_leading_features():
    X = np.random.default_rng(0).normal(size=(2000, 4)) * (0.01, 100, 0.01, 10)
    X[:, 2] -= 0.75 * X[:, 1]
    ax = plot.clusters(Birch().fit(pd.DataFrame(X, columns=list("abcd"))))
    assert ax.get_xlabel() == "first principal axis\n0.80 b - 0.60 c"
    assert ax.get_ylabel() == "second principal axis\n1.00 d"


def test_principal_axes_of_more_features_than_subclusters():
    X = np.zeros((4, 50))
    X[:, 7], X[:, 30] = (9, 9, -9, -9), (2, -2, 2, -2)
    ax = plot.clusters(Birch(4).fit(X), X)
    assert ax.get_xlabel().endswith("\n1.00 x7") and ax.get_ylabel().endswith("\n1.00 x30")
    assert_allclose(ax.collections[0].get_offsets(), X[:, [7, 30]])


def test_a_retired_id_is_in_no_picture():
    model = Birch("auto", half_life=300).partial_fit(blobs(400)[0])
    kept = CORNERS[model.predict(CORNERS) != 1]
    for seed in range(30):
        assert model.partial_fit(blobs(400, kept, seed=seed)[0]).n_clusters_
    assert np.isnan(model.cluster_centers_[1]).all()
    for draw in (plot.clusters, plot.subclusters):
        assert list(marked_ids(draw(model))) == [0, 2, 3]
    assert plot.clusters(model).get_title().startswith("3 clusters")
    assert [row.split()[0] for row in ticks(plot.profile(model).yaxis)] == ["all", "0", "2", "3"]
    assert [row.split()[0] for row in legend_of(plot.dendrogram(model))] == ["0", "2", "3"]


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_clusters": 4, "shape": "any"},
        {"n_clusters": 4, "shape": "elliptical"},
        {"n_clusters": "auto", "outliers": True},
        {"n_clusters": None, "max_diameter": 3.0},
        {"n_clusters": 1},
    ],
    ids=str,
)
def test_a_loaded_model_draws_the_same_pictures(parameters, tmp_path):
    model = Birch(**parameters).fit(blobs(300)[0])
    model.save(tmp_path / "model")
    for draw in PICTURES:
        figures = [draw(each).figure for each in (model, Birch.load(tmp_path / "model"))]
        for figure in figures:
            figure.set_layout_engine("none")
            figure.canvas.draw()
        assert_array_equal(*(figure.canvas.buffer_rgba() for figure in figures))


def test_thousands_of_clusters():
    model = Birch(2000).fit(np.random.default_rng(0).random((10000, 2)))
    ax = plot.clusters(model)
    assert not ax.texts and len(np.unique(ax.collections[0].get_facecolors(), axis=0)) == 2000
    ax = plot.profile(model)
    assert ax.get_title() == "30 of 2,000 clusters, by 2 features"
    sizes = [int(row.split("(")[1][:-1]) for row in ticks(ax.yaxis)[1:]]
    assert sorted(sizes) == sorted(model.cluster_weights_)[-30:]
    assert len(legend_of(plot.dendrogram(model))) == plot._limits.MOST_LISTED


@pytest.mark.parametrize("draw", [plot.clusters, plot.subclusters, plot.profile, plot.tree])
def test_equal_rows(draw):
    ax = draw(Birch(1).fit(np.zeros((5, 3))))
    ax.figure.canvas.draw()
    assert ax.has_data() and np.isfinite(ax.axis()).all()


def test_skipped_rows_are_not_drawn():
    X = blobs(200)[0]
    X[::4, 1] = np.nan
    dots = plot.clusters(Birch(4, missing="skip").fit(X), X).collections[0]
    assert_allclose(dots.get_offsets(), X[~np.isnan(X[:, 1])])


class OnDisk:
    def __init__(self, X):
        self.shape, self.dtype, self._rows = X.shape, X.dtype, X

    def __getitem__(self, rows):
        assert isinstance(rows, slice)
        return self._rows[rows]


@pytest.mark.parametrize(
    "contain",
    [
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
        sparse.coo_array,
        OnDisk,
        lambda X: pa.table(list(X.T), ["a", "b"]),
    ],
)
def test_every_container_gives_the_same_sample(contain, monkeypatch):
    monkeypatch.setattr("birch_fast.plot._view.MOST_POINTS", 50)
    X = blobs(300)[0]
    model = cluster(X, 4)
    first, second = (plot.clusters(model, rows).collections[0] for rows in (X, contain(X)))
    assert len(first.get_offsets()) == 50
    assert_array_equal(first.get_offsets(), second.get_offsets())


def test_a_bare_tree_has_subclusters_and_no_clusters():
    X, tree = blobs(100)[0], CFTree(2)
    tree.insert(X)
    ax = plot.subclusters(tree)
    assert len(ax.collections[0].get_offsets()) == len(tree) and not ax.texts
    for draw in (plot.profile, plot.clusters):
        with pytest.raises(ValueError, match="no clusters"):
            draw(tree, X if draw is plot.clusters else None)


def test_what_cannot_be_drawn():
    X = blobs(50)[0]
    for draw in PICTURES:
        for unfit in (Birch(), compat.Birch(), CFTree(2), X):
            with pytest.raises(ValueError, match="fitted"):
                draw(unfit)
    for model in (Birch(None), compat.Birch()):
        with pytest.raises(ValueError, match="no dendrogram"):
            plot.dendrogram(model.fit(X))
    assert not pyplot.get_fignums()
