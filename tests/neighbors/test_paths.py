"""Each fast path is reached by the work that it is for, and a search by it is exact."""

import numpy as np
import pytest
from helpers import assert_summarizes, nearest, random_blobs
from numpy.testing import assert_array_equal
from scipy import sparse

from birch_fast import CFTree, cluster
from birch_fast._runtime import core


def paths_of(call):
    core.paths_taken()
    call()
    return core.paths_taken()


def test_the_ways_into_a_tree(rng):
    X = rng.normal(size=(20000, 3))
    assert "PLAIN_ROW" in paths_of(lambda: CFTree(3).insert(X[0]))
    assert "BLOCKS" in paths_of(lambda: CFTree(3).insert(X))
    assert paths_of(lambda: CFTree(3, 0.5).insert(X)) == {"NODE_COLUMNS"}
    rows = sparse.random(3000, 300, 0.02, "csr", random_state=0)
    assert "SPARSE_BLOCKS" in paths_of(lambda: CFTree(300, max_subclusters=100).insert(rows))
    assert "WARD_BOUNDS" in paths_of(lambda: cluster(X[:2000], 3, threshold=0.0))


@pytest.mark.parametrize(
    ("path", "n_rows", "n_features", "n_centers", "n_blobs"),
    [("LANES", 500, 7, 20, 20), ("GRID", 20000, 2, 200, 1), ("KD_TREE", 3000, 3, 2000, 5),
     ("PREFIX", 3000, 64, 5, 5), ("GROUPS", 2000, 64, 900, 20), ("BYTES", 2000, 100, 1000, 1),
     ("UNPACKED", 0, 30, 6, 2)],
)  # fmt: skip
def test_the_ways_to_search(path, n_rows, n_features, n_centers, n_blobs):
    X, _ = random_blobs(n_rows + n_centers, n_features, n_blobs)
    tree, found = CFTree(n_features, 0.0).insert(X[:n_centers]), []
    assert path in paths_of(lambda: found.append(tree.nearest(X)[0]))
    assert_array_equal(found[0], nearest(X, tree.centers))


@pytest.mark.parametrize("n_features", [12, 16, 40])
def test_rows_that_were_clustered_first_search_around_their_own_centre(rng, n_features):
    X, _ = random_blobs(33000, n_features, 4100)
    X[::1000] *= 30
    models = []
    assert "RUNS" in paths_of(lambda: models.append(cluster(X, 4100)))
    assert_array_equal(models[0].labels, nearest(X, models[0].centers))


@pytest.mark.parametrize("n_features", [32, 37, 44, 64])
@pytest.mark.parametrize("run", [1, 2, 4, 8, 16])
def test_sums_of_the_largest_bytes_do_not_overflow(rng, n_features, run):
    """Every value is about as large as any, and its sign holds for a run of features."""
    signs = np.repeat(rng.choice([-1.0, 1.0], (9000, n_features)), run, axis=1)[:, :n_features]
    X = signs * rng.uniform(0.9, 1, signs.shape)
    tree, found = CFTree(n_features, 0.0).insert(np.r_[X[:70], -X[:70]]), []
    assert "BYTES" in paths_of(lambda: found.append(tree.nearest(X)[0]))
    assert_array_equal(found[0], nearest(X, tree.centers))


@pytest.mark.parametrize("n_features", [5, 16, 60])
@pytest.mark.parametrize("rank", [1, 3, 60])
def test_slices_along_principal_axes_never_change_an_answer(rng, n_features, rank):
    X = rng.normal(size=(7000, rank)) @ rng.normal(size=(rank, n_features)) + 1e3
    X[5000:] += rng.normal(0, 0.3, (2000, n_features))
    tree = CFTree(n_features, 0.0).insert(X[:5000])
    assert_array_equal(tree.nearest(X[4000:])[0], nearest(X[4000:], tree.centers))


@pytest.mark.parametrize("n_features", [33, 100])
@pytest.mark.parametrize("kind", ["ties", "one wide column", "spikes", "far rows"])
def test_bytes_never_change_an_answer(rng, n_features, kind):
    X = rng.normal(size=(3000, n_features))
    if kind == "ties":
        X = rng.integers(2, size=X.shape).astype(float)
    elif kind == "one wide column":
        X[:, 0] *= 12
    elif kind == "spikes":
        X *= np.where(rng.random(X.shape) < 0.005, 300, 1)
    else:
        X[::97] *= np.geomspace(1e3, 1e40, 31)[:, None]
    tree = CFTree(n_features, 0.0).insert(X[:1000])
    assert_array_equal(
        tree.nearest(X)[0][X.max(axis=1) < 1e9], nearest(X, tree.centers)[X.max(axis=1) < 1e9]
    )


@pytest.mark.parametrize(("n_features", "path"), [(2, "GRID"), (8, "GROUPS"), (40, "GROUPS")])
def test_a_column_of_huge_codes_is_not_screened_in_one_frame(rng, n_features, path):
    X = rng.normal(size=(40000, n_features))
    X[:, 0] = rng.integers(10, size=len(X)) * 1e6
    model = cluster(X, 500)
    assert path in paths_of(lambda: model.predict(X))
    assert_array_equal(model.labels, nearest(X, model.centers))


@pytest.mark.parametrize("n_features", [2, 40])
def test_rows_from_a_new_region_are_routed_again_and_all_arrive(rng, n_features):
    near, far = rng.normal(size=(2, 20000, n_features))
    tree, far = CFTree(n_features, max_subclusters=500).insert(near), 100 * far + 1000
    assert "REROUTED" in paths_of(lambda: tree.insert(far))
    tree.check()
    assert_summarizes(tree, np.r_[near, far])


@pytest.mark.parametrize("n_features", [*range(1, 18), 49, 63, 64, 65, 127, 128, 129])
@pytest.mark.parametrize("n_centers", [3, 21])
def test_labels_alone_are_exact_at_every_width(rng, n_features, n_centers):
    X = rng.normal(5, 1, (301, n_features))
    model = cluster(X, n_centers)
    for rows in X, np.asfortranarray(X):
        assert_array_equal(model.predict(rows), nearest(X, model.centers))
    X[200, -1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 200"):
        model.predict(X)
