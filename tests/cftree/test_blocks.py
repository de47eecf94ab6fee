"""Insertion by blocks, against brute force."""

import numpy as np
import pytest
from helpers import assert_same_tree, assert_summarizes, random_blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from birch_fast import CFTree, cluster


def settled_tree(centers, weights, sse, n_rows=10**6, **parameters):
    """A tree of these subclusters that takes any row, as it would after very many."""
    tree = CFTree(centers.shape[1], order="given", **parameters)
    state = tree.insert_features(centers, weights, sse)._summary.state()
    state.arrays["tree_reals"][0], state.arrays["tree_integers"][0] = 1e12, n_rows
    return CFTree._from_state(state)


def squared_measures(distance, X, weights, tree):
    gaps = cdist(X, tree.centers, "cityblock" if distance == "manhattan" else "euclidean") ** 2
    if distance == "intercluster":
        return gaps + tree.radii**2
    if distance == "variance":
        return gaps / (1 / weights[:, None] + 1 / tree.weights)
    return gaps


@pytest.mark.parametrize("n_features", [1, 2, 3, 4, 7, 24, 48, 70])
@pytest.mark.parametrize("distance", ["euclidean", "manhattan", "intercluster", "variance"])
def test_each_row_joins_the_closest_entry(rng, distance, n_features):
    sizes = rng.uniform(1, 6, 21)
    centers = rng.normal(size=(21, n_features)) + 100
    tree = settled_tree(centers, sizes, sizes * rng.uniform(0, 2, 21), distance=distance)
    X, weights = rng.normal(size=(20000, n_features)) + 100, rng.uniform(0.1, 9, 20000)
    measures = squared_measures(distance, X, weights, tree)
    best, second = np.sort(measures, axis=1)[:, :2].T
    clear = np.flatnonzero((best > 1e-3) & (second > 1.001 * best))[:1001]  # to float32
    X, weights, measures = X[clear], weights[clear], measures[clear]

    points, masses = np.r_[tree.centers, X], np.r_[tree.weights, weights]
    shares = (np.r_[np.arange(21), measures.argmin(axis=1)] == np.arange(21)[:, None]) * masses
    means = shares @ points / shares.sum(axis=1, keepdims=True)
    sse = tree.sse + (shares * cdist(means, points, "sqeuclidean")).sum(axis=1)
    tree.insert(X, weights).check()
    assert_allclose(tree.weights, shares.sum(axis=1), rtol=1e-10)
    assert_allclose(tree.centers, means, rtol=1e-10)
    assert_allclose(tree.sse, sse, rtol=1e-8)


@pytest.mark.parametrize("n_features", [2, 9])
@pytest.mark.parametrize("branching_factor", [6, 50])
def test_rows_that_a_block_refuses_get_entries_of_their_own(rng, n_features, branching_factor):
    X = rng.normal(size=(120000, n_features)) + 1e6
    X[90000::3] += 500
    weights = rng.integers(4, size=len(X))
    parameters = {"branching_factor": branching_factor, "max_subclusters": 200, "order": "given"}
    one, five = (
        CFTree(n_features, n_jobs=n_jobs, **parameters).insert(X, weights) for n_jobs in (1, 5)
    )
    one.check()
    assert_same_tree(one, five)
    assert_summarizes(one, X, weights)
    assert len(one) <= 200
    assert one.weights[one.centers[:, 0] > 1e6 + 250].sum() == weights[90000::3].sum()


def test_equal_rows_leave_an_entry_exact(rng):
    points = rng.normal(size=(9, 3))
    tree = CFTree(3).insert(points[rng.integers(9, size=60000)])
    assert_array_equal(np.sort(tree.centers, axis=0), np.sort(points, axis=0))
    assert not tree.sse.any()


@pytest.mark.parametrize("arrange", [np.ascontiguousarray, np.asfortranarray])
@pytest.mark.parametrize("n_features", [3, 20, 64])
@pytest.mark.parametrize(
    ("scale", "value", "word"),
    [(1, np.nan, "NaN"), (1, -np.inf, "infinity"), (1, 2e120, "2e"), (1e118, 2e120, "2e")],
)
def test_a_search_lets_no_bad_value_through(arrange, n_features, scale, value, word):
    X = arrange(random_blobs(40000, n_features, 4)[0] * scale)
    model = cluster(X, 4, max_subclusters=150)
    before, labels = model.tree.copy(), model.labels
    X[39500, -1] = value
    for call in (lambda X: cluster(X, 4, max_subclusters=150, order="given"), model.predict):
        with pytest.raises(ValueError, match=f"{word}.* at row 39500, column {n_features - 1}"):
            call(X)
    for start in (0, 30000, 39000):  # many blocks; a few; one
        with pytest.raises(ValueError, match=f"at row {39500 - start},"):
            model.update(X[start:])
    assert_same_tree(model.tree, before)
    assert model.labels is labels


def test_blocks_may_grow_with_a_budget_that_a_diameter_raises(rng):
    points = rng.normal(size=(2500, 520)).astype(np.float32)
    picks = np.r_[rng.integers(300, size=5000), rng.integers(2500, size=20000)]
    model = cluster(points[picks], None, rms_diameter=1.0, order="given")
    model.tree.check()
    assert (model.tree.weights.sum(), model.n_clusters) == (len(picks), len(set(picks)))
