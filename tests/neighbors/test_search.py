"""The nearest centre is the exact float64 nearest, however it is found."""

import numpy as np
import pytest
from helpers import nearest, random_blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from birch_fast import CFTree, cluster


def tree_of(centers):
    return CFTree(centers.shape[1], 0.0).insert(centers)


def assert_exact(tree, X, rows=None):
    indices, distances = tree.nearest(X if rows is None else rows)
    every = cdist(X, tree.centers)
    assert_allclose(every[np.arange(len(X)), indices], every.min(axis=1), rtol=1e-13)
    assert_allclose(distances, every.min(axis=1), rtol=1e-11)


@pytest.mark.parametrize("n_centers", [1, 3, 9, 65, 255, 1500])
@pytest.mark.parametrize("n_features", [1, 2, 3, 4, 7, 16, 47, 50, 131])
def test_every_shape(n_centers, n_features):
    X, _ = random_blobs(n_centers + 1501, n_features, 10)
    assert_exact(tree_of(X[:n_centers]), X)


def test_too_many_centres_to_screen_all_at_once():
    X, _ = random_blobs(10600, 3, 10)
    assert_exact(tree_of(X[:8300]), X[8300:])


@pytest.mark.parametrize("n_centers", [20, 600, 1300])
@pytest.mark.parametrize("n_features", [2, 12, 64])
@pytest.mark.parametrize(
    "distort",
    [
        lambda X: X * 1e25,
        lambda X: X * 1e-25,
        lambda X: X * 1e110,
        lambda X: X + 1e9,
        lambda X: X + 1e8 * (np.arange(len(X)) % 3)[:, None],
        lambda X: X * np.geomspace(1e-6, 1e6, X.shape[1]),
        lambda X: X * np.geomspace(1e-30, 1e40, len(X))[:, None],
        lambda X: X * np.geomspace(1e40, 1e-30, len(X))[:, None],
    ],
)
def test_where_float32_fails(n_centers, n_features, distort):
    X = distort(random_blobs(2500, n_features, 10)[0])
    assert_exact(tree_of(X[:n_centers]), X)


@pytest.mark.parametrize("n_centers", [30, 700, 1300])
@pytest.mark.parametrize("n_features", [2, 16, 100])
def test_rows_all_but_halfway_between_two_centres(rng, n_centers, n_features):
    tree = tree_of(rng.normal(size=(n_centers, n_features)))
    first = rng.integers(n_centers, size=3000)
    second = np.argsort(cdist(tree.centers, tree.centers))[first, 1]
    share = 0.5 + rng.choice([-1e-9, 1e-9], (3000, 1))
    X = share * tree.centers[first] + (1 - share) * tree.centers[second]
    assert_array_equal(tree.nearest(X)[0], nearest(X, tree.centers))


@pytest.mark.parametrize("side", [4, 30, 40])
def test_the_first_centre_wins_a_tie(rng, side):
    tree = tree_of(2.0 * np.indices((side, side)).reshape(2, -1).T)
    X = rng.integers(0, 2 * side, (5000, 2))
    assert_array_equal(tree.nearest(X)[0], nearest(X, tree.centers))


@pytest.mark.parametrize(("n_features", "n_rows"), [(1, 9000), (2, 9000), (3, 60000), (4, 270000)])
@pytest.mark.parametrize(
    "distort",
    [
        lambda X: X,
        lambda X: X * 1e-25,
        lambda X: X * 1e110,
        lambda X: X + 1e12,
        lambda X: X**5,
        lambda X: X * (np.arange(X.shape[1]) == 0),
        lambda X: X + 1e8 * (np.arange(len(X)) % 3)[:, None],
        lambda X: X * np.geomspace(1, 1e6, len(X))[:, None],
    ],
)
def test_narrow_rows_that_are_many_enough_for_a_grid(rng, n_features, n_rows, distort):
    X = distort(rng.normal(size=(n_rows, n_features)))
    tree = tree_of(X[:65])
    assert_array_equal(tree.nearest(X)[0], nearest(X, tree.centers))


@pytest.mark.parametrize(("n_features", "side"), [(1, 300), (2, 30), (3, 5), (4, 3)])
@pytest.mark.parametrize("nudge", [0, 1e-9, 1e-6, 1e-4])
def test_ties_and_near_ties_in_a_grid(rng, n_features, side, nudge):
    tree = tree_of(2.0 * np.indices((side,) * n_features).reshape(n_features, -1).T)
    places = rng.integers(0, 2 * side, (4000, n_features)) + nudge * rng.normal(size=(4000, 1))
    places[1000:] += rng.random((3000, n_features))  # clear cases, so that the grid stays in use
    chosen = rng.integers(4000, size=340000)
    assert_array_equal(tree.nearest(places[chosen])[0], nearest(places, tree.centers)[chosen])


@pytest.mark.parametrize("n_features", [2, 3, 4])
def test_every_way_of_searching_rounds_alike(rng, n_features):
    tree = tree_of(rng.random((70, n_features)))
    X = rng.random((300000, n_features))
    X[::2] = tree.centers[rng.integers(70, size=(150000, 2))].mean(axis=1)  # many are ties
    whole = tree.nearest(X)
    for length in (3, 2000):
        parts = [tree.nearest(X[start : start + length]) for start in range(0, 6000, length)]
        for expected, found in zip(whole, zip(*parts, strict=True), strict=True):
            assert_array_equal(np.concatenate(found), expected[:6000])


@pytest.mark.parametrize("far", [0, 1e10])
def test_centres_in_a_line_leave_a_grid_unfinished_but_exact(rng, far):
    X = rng.random((600000, 1)) * np.ones(3) + rng.normal(0, 1e-3, (600000, 3))
    centers = rng.random((1000, 1)) * np.ones(3)
    centers[0] += far
    tree = tree_of(centers)
    assert_allclose(tree.nearest(X)[1], KDTree(centers).query(X)[0], rtol=1e-11)


def test_a_guess_from_the_first_features_is_never_trusted(rng):
    centers = rng.normal(0, 5, (10, 80))
    X = centers[rng.integers(10, size=5000)] + rng.normal(size=(5000, 80))
    X[::5, :16] = centers[rng.integers(10, size=1000), :16]
    assert_exact(tree_of(centers), X)


@pytest.mark.parametrize("n_features", [1, 2, 4])
def test_rows_are_sorted_for_a_tree_that_is_larger_than_the_cache(rng, n_features):
    X, tree = rng.normal(size=(70000, n_features)), tree_of(rng.normal(size=(40000, n_features)))
    assert_array_equal(tree.nearest(X)[0], KDTree(tree.centers).query(X)[1])


@pytest.mark.parametrize("offset", [0, 1e9])
def test_sparse_rows(rng, offset):
    X = rng.normal(size=(600, 300)) * (rng.random((600, 300)) < 0.03)
    X[:, 5] += offset
    assert_exact(tree_of(X[:70]), X, sparse.csr_array(X))


@pytest.mark.parametrize("n_features", [1, 2, 9, 200])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_transform_gives_every_distance(rng, n_features, container):
    X = rng.normal(size=(333, n_features)) * (rng.random((333, n_features)) < 0.1)
    X[:, 0] += 1e6 + rng.normal(size=333)
    model = cluster(X[:101], None, threshold=0.0)
    assert_allclose(model.transform(container(X)), cdist(X, model.subcluster_centers), rtol=1e-9)
