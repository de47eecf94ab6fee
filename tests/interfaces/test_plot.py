import numpy as np
import pandas as pd
import pytest
from helpers import blobs, random_blobs
from matplotlib import pyplot
from numpy.testing import assert_allclose

from birch_fast import Birch, cluster, compat, plot


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("draw", [plot.clusters, plot.subclusters, plot.dendrogram, plot.tree])
@pytest.mark.parametrize("n_features", [1, 2, 9])
def test_each_picture_is_drawn_on_the_axes_given(draw, n_features):
    X, _ = random_blobs(600, n_features, 3)
    for model in (Birch(outliers=True).fit(X), cluster(X)):
        ax = pyplot.subplots()[1]
        assert draw(model, ax=ax) is ax and ax.collections
        ax.figure.canvas.draw()


def test_rows_are_sampled_and_coloured_by_cluster():
    X, _ = blobs(50000)
    dots = plot.clusters(compat.Birch(n_clusters=4).fit(X), X).collections[0]
    assert len(dots.get_offsets()) == plot.MOST_POINTS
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


def test_what_cannot_be_drawn():
    with pytest.raises(ValueError, match="fitted"):
        plot.clusters(Birch())
    with pytest.raises(ValueError, match="no dendrogram"):
        plot.dendrogram(Birch(None).fit(blobs(50)[0]))
