"""Many clusters, from the rows and from the subclusters, against scikit-learn's k-means."""

import numpy as np
import pandas as pd
import pytest
from helpers import ari, assert_same_tree, assert_summarizes, nearest, random_blobs, sse_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans

from birch_fast import Birch, cluster
from birch_fast._feature import CFArray
from birch_fast._global.k_means import _within_their_span

KINDS = {
    "uniform": lambda rng: rng.random((8000, 2)),
    "heavy tails": lambda rng: rng.standard_t(2, (8000, 5)),
    "blobs": lambda rng: random_blobs(8000, 16, 250)[0],
    "no clusters": lambda rng: rng.normal(size=(4000, 70)),
    "far apart": lambda rng: rng.normal(size=(6000, 40)) + 1e5 * rng.integers(3, size=(6000, 1)),
    "one far row": lambda rng: np.r_[rng.normal(size=(6000, 12)), np.full((1, 12), 1e5)],
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("way", ["rows", "subclusters", "batches"])
def test_many_clusters_have_no_more_error_than_k_means_gives(rng, kind, way):
    X = KINDS[kind](rng)
    more = {"max_subclusters": 2500} if way == "subclusters" else {}
    model = cluster((lambda: np.array_split(X, 3)) if way == "batches" else X, 250, **more)
    assert model.n_clusters == len(set(model.labels)) == 250
    assert_array_equal(model.labels, nearest(X, model.centers))
    assert sse_of(X, model.labels) < 1.01 * sse_of(X, KMeans(250, random_state=0).fit_predict(X))


@pytest.mark.parametrize("n_features", [2, 6, 50])
def test_a_model_made_from_the_rows_is_a_whole_model(rng, tmp_path, n_features):
    X, weights = rng.normal(size=(9000, n_features)) + 1e4, rng.integers(0, 4, 9000)
    model = Birch(300).fit(X, sample_weight=weights)
    model.tree_.check()
    assert_summarizes(model.tree_, X, weights)
    assert_allclose(model.cluster_weights_, np.bincount(model.labels_, weights))
    assert hierarchy.is_valid_linkage(model.linkage_matrix_)
    assert np.mean(model.subcluster_labels_ == model.predict(model.subcluster_centers_)) > 0.9
    model.save(tmp_path / "model")
    assert_same_tree(
        Birch.load(tmp_path / "model").partial_fit(X).tree_, model.partial_fit(X).tree_
    )
    assert model.recluster(500).n_clusters_ == 500


@pytest.mark.parametrize("n_features", [2, 40])
@pytest.mark.parametrize("n_rows", [6000, 170000], ids=["all rows", "a sample"])
def test_neither_threads_nor_containers_change_many_clusters(rng, n_features, n_rows):
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    first = cluster(X, 200, n_jobs=1)
    for other in (cluster(X, 200, n_jobs=5), cluster(pd.DataFrame(X.astype(float)), 200)):
        assert_same_tree(other.tree, first.tree)
        assert_array_equal(other.centers, first.centers)


def test_the_canonical_order_gives_one_model_of_many_clusters(rng):
    X, order = rng.normal(size=(5000, 9)), rng.permutation(5000)
    first, second = (cluster(rows, 200, order="canonical") for rows in (X, X[order]))
    assert_array_equal(first.labels[order], second.labels)


def test_more_clusters_than_distinct_rows(rng):
    X = rng.normal(size=(150, 20))[rng.integers(150, size=3000)]
    with pytest.warns(UserWarning, match="Found 150 clusters where 400.*no more distinct"):
        assert cluster(X, 400).inertia < 1e-15


def test_unused_sparse_columns_change_nothing(rng):
    X, topics = sparse.random(200, 500, 0.02, "lil", random_state=0), rng.integers(3, size=200)
    X[np.arange(200), topics] = 9
    X = X.tocsr()
    padded = sparse.csr_array((X.data, X.indices * 2000, X.indptr), (200, 10**6))
    model = cluster(padded, 3)
    assert ari(topics, model.labels) == 1
    assert_array_equal(model.predict(padded), model.labels)
    assert_allclose(
        model.centers[:, ::2000],
        cluster(X, 3).centers[cluster(X, 3).predict(model.centers[:, ::2000])],
        atol=1e-9,
    )
    model.update(sparse.eye_array(3, 10**6, k=7)).tree.check()


@pytest.mark.parametrize(("n_rows", "offset"), [(34000, 1e9), (130000, 0)])
def test_skipped_rows_do_not_disturb_many_clusters(rng, n_rows, offset):
    X = rng.normal(size=(n_rows, 8)) + offset
    plain = cluster(np.delete(X, np.s_[::10], axis=0), 300)
    X[::10, 0] = np.nan
    assert cluster(X, 300, missing="skip").inertia < 1.02 * plain.inertia
    with pytest.raises(ValueError, match="no rows to cluster"):
        cluster(X[::10], 300, missing="skip")


@pytest.mark.parametrize("seed", range(4))
def test_heavy_rows_in_groups_far_apart_end_below_the_error_of_k_means(seed):
    """Here a centre that is rounded to bytes would mislead the search."""
    rng = np.random.default_rng(seed)
    X = rng.normal(0, 12, (4, 24))[rng.integers(4, size=1000)]
    X += rng.normal(size=X.shape) * np.geomspace(3, 0.03, 24)
    weights = rng.lognormal(0, 2, len(X))
    model = cluster(X, 40, sample_weight=weights)
    error = weights @ ((X - model.centers[model.labels]) ** 2).sum(axis=1)
    peer = KMeans(40, n_init=10, random_state=0).fit(X, sample_weight=weights)
    assert error < 0.99 * peer.inertia_


@pytest.mark.parametrize("count", [250, 500])
@pytest.mark.parametrize("spread", [1e-4, 0.3])
def test_many_clusters_among_tight_clumps_have_no_more_error_than_k_means(rng, count, spread):
    X = rng.normal(size=(500, 64))[rng.integers(500, size=6000)]
    X += rng.normal(0, spread, X.shape)
    model = cluster(X, count)
    assert model.n_clusters == count
    assert model.inertia <= 1.001 * KMeans(count, random_state=0, max_iter=5).fit(X).inertia_
    assert_array_equal(model.labels, model.predict(X))


def test_subclusters_keep_their_distances_within_their_span(rng):
    centers = np.r_[rng.normal(size=(30, 1100)) + 1e6, np.full((1, 1100), 1e30)]
    centers[5] = centers[3]
    spanned = _within_their_span(CFArray(centers, np.arange(1.0, 32), np.zeros(31)))
    assert spanned.shape == (31, 31)
    assert_allclose(pdist(spanned), pdist(centers), rtol=1e-6, atol=0.01)


def test_few_very_wide_rows_get_their_clusters_within_their_span(rng):
    X, truth = random_blobs(150, 1500, 30)
    assert ari(truth, cluster(X, len(set(truth))).labels) == 1


@pytest.mark.parametrize(
    ("count", "n_features", "each", "distance", "seed"),
    [(200, 32, 20, 8, 0), (300, 16, 5000, 8, 37), (2000, 8, 410, 100, 0)],
)
def test_no_two_of_many_separate_blobs_share_a_cluster(count, n_features, each, distance, seed):
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(count, n_features))
    centers *= distance / pdist(centers).min()
    truth = rng.permutation(np.repeat(np.arange(count), each))
    X = rng.standard_normal((len(truth), n_features), np.float32)
    X += centers.astype(np.float32)[truth]
    assert cluster(X, count).inertia < 1.005 * n_features * (len(X) - count)


def test_many_wide_blobs_that_barely_stand_apart_are_found(rng):
    truth = rng.integers(400, size=40000)
    X = rng.normal(size=(400, 128))[truth] + rng.normal(size=(40000, 128))
    assert ari(truth, cluster(X, 400).labels) > 0.99


@pytest.mark.parametrize("far", [1e5, 1e7])
def test_one_far_value_costs_many_clusters_only_its_own_cluster(rng, far):
    X = rng.standard_cauchy((5000, 8))
    without = cluster(X[1:], 799).inertia
    X[0, 0] = far
    assert cluster(X, 800).inertia < 1.03 * without


def test_many_uneven_wide_blobs_in_sorted_batches_keep_their_own_clusters(rng):
    centers = rng.normal(0, 4.7, (500, 64)).astype("f4")
    X = np.repeat(centers, (48 * 30 ** rng.random(500)).astype(int), axis=0)
    X += rng.standard_normal(X.shape, np.float32)
    model = Birch(500).fit_batches(lambda: np.array_split(X, 41))
    assert len(set(model.predict(centers))) >= 495
