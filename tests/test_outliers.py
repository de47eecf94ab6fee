import numpy as np
import pytest
from helpers import ari, assert_same_tree, blobs
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from birch_fast import CFTree, cluster

CENTERS = 20.0 * np.indices((5, 4)).reshape(2, -1).T


def noisy_blobs(n):
    X, labels = blobs(n, CENTERS)
    return np.r_[X, np.random.default_rng(1).uniform(-10, 90, (n // 20, 2))], labels


@pytest.mark.parametrize("n", [2000, 100000])
@pytest.mark.parametrize(
    "more", [{}, {"order": "given"}, {"threshold": 0.5}, {"threshold": 0.01}], ids=str
)
def test_uniform_noise_around_twenty_blobs(n, more):
    X, labels = noisy_blobs(n)
    model = cluster(X, 20, outliers=True, **more)
    kept, outside = model.labels[:n] >= 0, cdist(X[n:], CENTERS).min(axis=1) > 3
    assert ari(labels[kept], model.labels[:n][kept]) >= 0.98
    assert kept.mean() >= 0.95
    assert np.mean(model.labels[n:][outside] == -1) >= 0.9
    assert model.tree.weights.sum() + model.tree.outlier_weight == len(X)


@pytest.mark.parametrize("factor", [1.5, 3.0])
def test_a_row_is_an_outlier_beyond_that_many_radii(factor):
    X, _ = noisy_blobs(10000)
    model = cluster(X, 20, outliers=True, outlier_factor=factor)
    distances = cdist(X, model.centers)
    beyond = distances.min(axis=1) > factor * model.cluster_radii[distances.argmin(axis=1)]
    assert_array_equal(model.labels, np.where(beyond, -1, distances.argmin(axis=1)))
    assert_array_equal(model.score_samples(X) < -factor, beyond)


@pytest.mark.parametrize("outliers", [False, True])
@pytest.mark.parametrize("n", [3000, 100000])
@pytest.mark.parametrize("n_features", [2, 20])
def test_far_points_score_worst(rng, outliers, n, n_features):
    X, _ = blobs(n, rng.normal(0, 5, (6, n_features)))
    far = rng.normal(size=(60, n_features))
    far *= rng.uniform(60, 200, (60, 1)) / np.linalg.norm(far, axis=1, keepdims=True)
    scores = cluster(np.r_[X, far], 6, outliers=outliers).score_samples(np.r_[X, far])
    assert np.argsort(scores)[:60].min() >= n


def test_outliers_are_set_aside_and_taken_back():
    X, _ = noisy_blobs(50000)
    tree = CFTree(2, outliers=True, max_subclusters=400).insert(X)
    assert tree.outlier_weight > 0 == CFTree(2, max_subclusters=400).insert(X).outlier_weight
    taken_back = cluster(tree, 20).tree
    assert len(taken_back) == len(tree) and taken_back.outlier_weight < tree.outlier_weight
    for changed, total in (
        (taken_back, 1),
        (tree.copy().condense(50), 1),
        (tree.copy().merge(tree), 2),
    ):
        changed.check()
        assert changed.weights.sum() + changed.outlier_weight == total * len(X)


def test_a_refused_first_batch_leaves_no_outliers_behind(rng):
    X = rng.standard_t(1.5, size=(30000, 2))
    parameters = {"outliers": True, "max_subclusters": 60, "order": "given"}
    tree, fresh = CFTree(2, **parameters), CFTree(2, **parameters).insert(X)
    with pytest.raises(ValueError, match="NaN at row 30000"):
        tree.insert(np.vstack([X, [np.nan, 0]]))
    assert (len(tree), tree.outlier_weight) == (0, 0)
    assert_same_tree(tree.insert(X), fresh)
    assert tree.outlier_weight == fresh.outlier_weight > 0
