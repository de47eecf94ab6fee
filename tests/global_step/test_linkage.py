"""Phases 2 and 3, against SciPy and brute force."""

import numpy as np
import pytest
from helpers import ari, assert_same_partition, blobs, random_blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import DBSCAN, AgglomerativeClustering, KMeans
from sklearn.datasets import make_moons

from birch_fast import Birch, cluster
from birch_fast._feature import CFArray
from birch_fast._global.dendrogram import link
from birch_fast._runtime import core

LINKAGES = ["ward", "single", "complete", "average"]


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("n_features", [1, 2, 11, 90])
def test_the_dendrogram_is_scipys(linkage, n_features):
    X, _ = random_blobs(700, n_features, 5)
    model = cluster(X, 9, threshold=0.0, linkage=linkage, refine=0)
    expected = hierarchy.linkage(model.subcluster_centers, linkage)
    assert hierarchy.is_valid_linkage(model.linkage_matrix)
    assert_allclose(model.linkage_matrix, expected, rtol=1e-8)
    assert_same_partition(model.subcluster_labels, hierarchy.fcluster(expected, 9, "maxclust"))


@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_weights_count_as_repeated_centres(rng, linkage):
    X, counts = rng.normal(size=(150, 3)), rng.integers(1, 9, 150)
    model = cluster(X, 5, sample_weight=counts, threshold=0.0, linkage=linkage)
    expected = hierarchy.linkage(np.repeat(X, counts, axis=0), linkage)
    assert_allclose(model.linkage_matrix[:, 2], expected[-149:, 2], rtol=1e-8)


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.normal(size=(400, 3)) + 1e7 * rng.integers(3, size=(400, 1)),
        lambda rng: rng.normal(size=(400, 3)) * 1e-30,
        lambda rng: 1.2 ** np.arange(400.0)[:, None],
        lambda rng: np.diag(1 + rng.random(300)),  # every row's nearest is the same row
    ],
)
def test_ward_is_exact_on_hard_shapes(rng, make):
    model = cluster(make(rng), 2, threshold=0.0)
    expected = hierarchy.linkage(model.subcluster_centers, "ward")
    assert_allclose(model.linkage_matrix[:, 2], expected[:, 2], rtol=1e-6)


@pytest.mark.parametrize("n_features", [2, 40])
@pytest.mark.parametrize("heaviest", [1, 40])
@pytest.mark.parametrize("spacing", [0.3, 3, 1e7])
def test_ward_is_exact_where_it_rules_out_far_subclusters(rng, n_features, heaviest, spacing):
    groups = np.sort(rng.integers(30, size=1100))
    X = rng.normal(size=(1100, n_features)) + rng.normal(0, spacing, (30, n_features))[groups]
    counts = np.where(rng.random(30) < 0.9, 1, heaviest)[groups]
    counts[::9] = 1
    model = cluster(X, 5, sample_weight=counts, threshold=0.0)
    expected = hierarchy.linkage(np.repeat(X, counts, axis=0), "ward")
    assert_allclose(model.linkage_matrix[:, 2], expected[-1099:, 2], rtol=1e-6)


def greedy_ward_heights(centers, weights):
    centers, weights, heights = centers.copy(), weights.copy(), []
    costs = cdist(centers, centers, "sqeuclidean") / (1 / weights + 1 / weights[:, None])
    np.fill_diagonal(costs, np.inf)
    for _ in range(len(centers) - 1):
        a, b = sorted(divmod(costs.argmin(), len(costs)), key=lambda at: -weights[at])
        heights.append(np.sqrt(2 * costs[a, b]))
        weights[a] += weights[b]
        centers[a] += (centers[b] - centers[a]) * (weights[b] / weights[a])
        costs[b] = costs[:, b] = np.inf
        own = ((centers - centers[a]) ** 2).sum(axis=1) / (1 / weights + 1 / weights[a])
        costs[a] = costs[:, a] = np.where(np.isfinite(costs[a]), own, np.inf)
    return heights


@pytest.mark.parametrize("n_features", [1, 2, 40])
@pytest.mark.parametrize("decades", [0, 3, 100])
@pytest.mark.parametrize("in_order", [True, False])
def test_ward_against_brute_force_in_any_order_and_at_any_weights(
    rng, n_features, decades, in_order
):
    n = 1030 if decades else 600
    centers = np.zeros((n, n_features))
    centers[:, :2] = rng.standard_t(1, (n, min(n_features, 2))).cumsum(axis=0)
    centers = centers if in_order else centers[np.argsort(np.arange(n) + rng.normal(0, 6, n))]
    weights = 10 ** rng.uniform(-decades, 0, n)
    linkage = link(CFArray(centers, weights, np.zeros(n)), "ward", core.ThreadPool(2))
    assert_allclose(linkage[:, 2], greedy_ward_heights(centers, weights), rtol=1e-6)


def test_ward_looks_beyond_a_tight_group_once_it_has_merged(rng):
    places = np.pad(rng.random((400, 2)), ((0, 0), (0, 38)))
    centers = np.repeat(places, 4, axis=0) + rng.normal(0, 1e-5, (1600, 40))
    linkage = link(CFArray(centers, np.ones(1600), np.zeros(1600)), "ward", core.ThreadPool(1))
    assert_allclose(linkage, hierarchy.linkage(centers, "ward"), rtol=1e-8)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_ties_everywhere(linkage):
    X = np.indices((20, 20)).reshape(2, -1).T
    model = cluster(X, 7, threshold=0.0, linkage=linkage)
    assert hierarchy.is_valid_linkage(model.linkage_matrix)
    assert model.n_clusters == 7


def test_single_linkage_separates_two_moons():
    X, labels = make_moons(200000, noise=0.05, random_state=0)
    assert ari(labels, cluster(X, 2, linkage="single").labels) >= 0.99
    assert ari(labels, cluster(X, 2).labels) < 0.5


@pytest.mark.parametrize("linkage", LINKAGES)
def test_the_cut_by_diameter_against_brute_force(linkage):
    X, _ = blobs(400)
    model = cluster(X, None, threshold=0.0, rms_diameter=1.2, linkage=linkage)
    diameters = [np.sqrt(np.mean(pdist(X[model.labels == label]) ** 2))
                 for label in np.flatnonzero(model.cluster_weights > 1)]  # fmt: skip
    assert 1.1 < max(diameters) <= 1.2


@pytest.mark.parametrize("more", [{}, {"threshold": 0.001}, {"threshold": 5.0}], ids=str)
def test_rms_diameter_overrides_the_threshold_and_the_automatic_budget(more):
    model = cluster(blobs(50000)[0], None, rms_diameter=0.08, **more)
    weights = model.cluster_weights
    assert model.n_clusters > 2000
    assert np.max(2 * weights * model.cluster_radii**2 / np.maximum(weights - 1, 1)) <= 0.08**2


def test_a_budget_or_a_new_cut_that_cannot_honour_rms_diameter():
    X, _ = blobs(5000)
    stream = Birch(None, rms_diameter=0.1, max_subclusters=100).partial_fit(X[:50])
    with pytest.raises(ValueError, match=r"rms_diameter.*max_subclusters"):
        stream.partial_fit(X)
    assert stream.subcluster_weights_.sum() == 50
    model = Birch(4).fit(X)
    with pytest.raises(ValueError, match="rms_diameter"):
        model.recluster(rms_diameter=0.01)
    assert (model.n_clusters, model.n_clusters_, len(model.labels_)) == (4, 4, 5000)


def test_recluster_needs_no_rows():
    X, labels = blobs(5000)
    model = Birch(9).fit(X)
    assert ari(labels, model.recluster(4).predict(X)) == 1
    assert not hasattr(model, "labels_")
    assert model.recluster(rms_diameter=3.0).n_clusters_ == 4
    with pytest.raises(ValueError, match="more than the"):
        model.recluster(5000)


@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_too_many_subclusters_are_condensed_on_a_copy(linkage):
    X, labels = blobs(30000)
    model = cluster(X, 4, threshold=1e-6, linkage=linkage)
    assert (len(model.tree), model.threshold) == (30000, 1e-6)
    assert len(model.linkage_matrix) + 1 == len(set(model.linkage_leaves)) < 20000
    assert ari(labels, model.labels) == 1
    assert_array_equal(model.subcluster_labels[model.tree.nearest(X)[0]], model.labels)


@pytest.mark.parametrize(
    ("n", "n_features", "count"), [(300, 3, 3), (20000, 7, 12), (50000, 16, 60), (10000, 128, 30)]
)
def test_auto_counts_blobs(n, n_features, count):
    assert cluster(random_blobs(n, n_features, count)[0], "auto").n_clusters == count


def test_auto_counts_touching_and_uneven_blobs():
    grid = 4.5 * np.indices((7, 7)).reshape(2, -1).T
    assert cluster(blobs(50000, grid)[0], "auto").n_clusters == 49
    uneven = np.r_[blobs(6000, spread=0.3)[0], blobs(300, 40 + 20 * np.eye(3, 2), 2)[0]]
    assert cluster(uneven, "auto").n_clusters == 7


@pytest.mark.parametrize("spreads", [[1], [1, 1], [1, 10], [1, 1, 0, 0, 0], [1] * 60], ids=len)
@pytest.mark.parametrize("n", [40, 30000])
def test_auto_finds_one_gaussian(rng, n, spreads):
    assert cluster(rng.normal(size=(n, len(spreads))) * spreads, "auto").n_clusters == 1


def test_a_foreign_clusterer_is_cloned_and_given_the_weights():
    given = KMeans(6, n_init=1, random_state=0)
    model = cluster(blobs(5000)[0], given)
    expected = KMeans(6, n_init=1, random_state=0).fit_predict(
        model.subcluster_centers, sample_weight=model.subcluster_weights
    )
    assert not hasattr(given, "labels_")
    assert_array_equal(model.subcluster_labels, expected)
    assert cluster(blobs(500)[0], AgglomerativeClustering(4)).n_clusters == 4


def test_a_foreign_clusterers_noise_stays_noise():
    X = np.r_[blobs(2000)[0], [[50, 50]]]
    model = cluster(X, DBSCAN(eps=1.5))
    assert (model.n_clusters, model.labels[-1]) == (4, -1)
    nothing = cluster(X, DBSCAN(eps=1e-9, min_samples=500))
    assert nothing.n_clusters == 0 and np.all(nothing.labels == -1)
    assert np.isfinite(nothing.score_samples(X)).all()


def test_a_foreign_clusterer_that_misbehaves():
    class TooFew:
        def fit_predict(self, X):
            return [0, 1]

    with pytest.raises(ValueError, match=r"TooFew\.fit_predict must return"):
        cluster(blobs(100)[0], TooFew())


def test_recluster_follows_the_estimators_parameters():
    X, labels = make_moons(5000, noise=0.04, random_state=0)
    assert ari(labels, Birch(20).fit(X).set_params(linkage="single").recluster(2).predict(X)) == 1
    with pytest.raises(ValueError, match="count points"):
        cluster(X[:50], 3, sample_weight=0.001).recluster(rms_diameter=0.01)
