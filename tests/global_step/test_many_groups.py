"""n_clusters="auto" among more groups than the usual tree can tell apart."""

import dask.array as da
import numpy as np
import pytest
from helpers import ari, random_blobs

from birch_fast import Birch, cluster
from birch_fast.dask import Birch as DaskBirch


def groups(rng, count, n_features, n_rows=100_000):
    sizes = rng.lognormal(0, 0.7, count)
    truth = rng.choice(count, n_rows, p=sizes / sizes.sum())
    centers = rng.uniform(-10, 10, (count, n_features))
    return centers[truth] + rng.normal(size=(n_rows, n_features)), truth


@pytest.mark.parametrize("shape", ["any", "round"])
def test_hundreds_of_groups_are_all_found(rng, shape):
    X, truth = groups(rng, 700, 16)
    model = cluster(X, "auto", shape=shape)
    assert abs(model.n_clusters - 700) <= 10 and ari(truth, model.labels) > 0.99


def test_batches_and_dask_start_again_too(rng):
    X, truth = groups(rng, 700, 16)
    batched = Birch("auto").fit_batches(lambda: np.array_split(X, 10))
    parted = DaskBirch("auto").fit(da.from_array(X, chunks=(50_000, -1)))
    assert ari(truth, batched.predict(X)) > 0.99 and ari(truth, np.asarray(parted.labels_)) > 0.99


def test_any_shape_with_a_count_of_hundreds(rng):
    X, truth = groups(rng, 700, 10)
    assert ari(truth, cluster(X, 700, shape="any").labels) > 0.98


@pytest.mark.parametrize("n_features", [1, 2, 3, 16])
def test_even_rows_keep_the_usual_tree(rng, n_features):
    model = Birch("auto").fit(rng.random((50_000, n_features)))
    assert model.n_clusters_ == 1 and len(model.subcluster_centers_) <= 2000


@pytest.mark.parametrize("n_features", [2, 8])
@pytest.mark.parametrize("kind", ["weights", "copies"])
def test_heavy_rows_are_not_taken_for_signs_of_many_groups(rng, kind, n_features):
    X, weights = random_blobs(100_000, n_features, 5)[0], rng.lognormal(0, 2, 100_000)
    if kind == "copies":
        X, weights = np.tile(X[:7000], (15, 1)), None
    assert len(Birch("auto").fit(X, sample_weight=weights).subcluster_centers_) <= 2000


def test_a_tree_that_cannot_start_again_says_what_would_help(rng):
    X, truth = groups(rng, 700, 16)
    with pytest.warns(UserWarning, match="max_subclusters=8000"):
        Birch("auto").partial_fit(X).predict(X[:1])
    with pytest.warns(UserWarning, match="may have missed clusters"):
        Birch(5).fit(X).recluster(n_clusters="auto")
    with pytest.warns(UserWarning, match="may have missed clusters"):
        assert len(Birch("auto", max_subclusters=1500).fit(X).subcluster_centers_) <= 1500
    assert ari(truth, Birch("auto", max_subclusters=8000).partial_fit(X).labels_) > 0.99


def test_far_too_many_groups_give_a_warning(rng):
    with pytest.warns(UserWarning, match="Give n_clusters a number"):
        cluster(groups(rng, 6000, 16)[0], "auto")


@pytest.mark.parametrize("spread", [2, 2.5])
def test_one_wrong_merge_does_not_draw_in_all_the_other_wide_groups(rng, spread):
    truth = rng.integers(200, size=60_000)
    X = rng.normal(0, spread, (200, 16))[truth] + rng.normal(size=(60_000, 16))
    assert ari(truth, cluster(X, "auto").labels) > 0.85


def test_hundreds_of_close_wide_groups_do_not_pass_for_one(rng):
    truth = rng.integers(300, size=60_000)
    X = rng.normal(0, 0.8, (300, 64))[truth] + rng.normal(size=(60_000, 64))
    assert cluster(X, "auto", max_subclusters=2000).n_clusters < 100
    model = cluster(X, "auto")
    assert ari(truth, model.labels) > 0.8
    assert np.array_equal(model.predict(X), model.labels)
    assert model.tree.weights.sum() == len(X)


def test_one_wide_cloud_keeps_its_first_tree(rng):
    model = cluster(rng.normal(size=(20_000, 16)), "auto")
    assert model.n_clusters == 1
    assert len(model.tree) <= 2000
