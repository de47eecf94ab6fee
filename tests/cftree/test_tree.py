import numpy as np
import pytest
import sklearn.cluster
from helpers import (
    assert_same_set,
    assert_same_tree,
    assert_summarizes,
    blobs,
    random_blobs,
    sse_of,
)
from numpy.testing import assert_allclose, assert_array_equal

from birch_fast import CFTree, ClusteringFeature, cluster

POINTS = dict(
    zip(
        "ABCDEFGH",
        [(0, 1), (0.3, 1), (-0.3, 1), (0, -1), (0.3, -1), (-0.3, -1), (-0.3, -1.1), (1, 2)],
        strict=True,
    )
)


def feature(letters):
    return ClusteringFeature.from_points([POINTS[letter] for letter in letters])


def test_the_figures_of_the_worked_example():
    radii = [feature(letters).radius for letters in ("AB", "ABC", "ABD")]
    assert_allclose(radii, [0.15, 0.2449, 0.9534], atol=5e-5)
    pairs = [("D", "AB"), ("D", "C"), ("AB", "C")]
    distances = [feature(a).distance(feature(b), "intercluster") for a, b in pairs]
    assert_allclose(distances, [2.0112, 2.0224, 0.4743], atol=5e-5)


@pytest.mark.parametrize("distance", ["euclidean", "intercluster"])
def test_the_tree_of_the_worked_example(distance):
    tree = CFTree(2, 0.2, branching_factor=2, distance=distance).insert(list(POINTS.values()))
    tree.check()
    expected = {"AB": 0, "C": 0, "H": 1, "DE": 2, "FG": 2}
    assert_same_set(tree.centers, np.array([feature(name).centroid for name in expected]))
    names = {tuple(feature(name).centroid.round(6)): name for name in expected}
    leaves = [sorted(names[tuple(c.round(6))] for c in leaf.centers) for leaf in tree.leaves()]
    assert sorted(leaves) == [["AB", "C"], ["DE", "FG"], ["H"]]


@pytest.mark.parametrize("branching_factor", [2, 3, 7, 50, 500])
@pytest.mark.parametrize("n_features", [1, 2, 5, 16, 25, 131, 768])
def test_a_numeric_threshold_gives_the_subclusters_of_scikit_learn(n_features, branching_factor):
    X, _ = random_blobs({2: 200, 3: 300, 500: 1500}.get(branching_factor, 700), n_features, 6)
    threshold = {1: 0.004, 2: 0.1, 5: 0.7}.get(n_features, 0.68 * np.sqrt(n_features))
    theirs = sklearn.cluster.Birch(
        threshold=threshold,
        branching_factor=branching_factor,
        n_clusters=None,
        compute_labels=False,
    ).fit(X)
    tree = CFTree(n_features, threshold, branching_factor=branching_factor).insert(X)
    tree.check()
    assert tree.height > 1 and len(tree) < len(X)
    assert_same_set(tree.centers, theirs.subcluster_centers_)


@pytest.mark.parametrize("n_features", [1, 2, 3, 7, 38, 100])
@pytest.mark.parametrize("order", ["given", "representative"])
def test_block_insertion_keeps_the_budget_and_the_sums(rng, n_features, order):
    X, _ = random_blobs(30000, n_features, 12)
    weights = rng.integers(0, 4, len(X)).astype(float)
    tree = CFTree(n_features, max_subclusters=300, order=order).insert(X, weights)
    tree.check()
    assert 150 < len(tree) <= 300
    assert_summarizes(tree, X, weights)


def test_tight_groups_far_apart_keep_their_detail():
    X, _ = random_blobs(60000, 2, 20)
    near, far = X.copy(), X.copy()
    near[::2] += 1e3
    far[::2] += 1e9
    errors = [CFTree(2, max_subclusters=500).insert(rows).sse.sum() for rows in (near, far)]
    assert errors[1] < 1.3 * errors[0]


def test_single_rows_and_batches_give_one_tree():
    X, _ = blobs(500)
    tree = CFTree(2, 0.3, branching_factor=5)
    for number, row in enumerate(X):
        tree.insert([row, row[None], row.tolist(), np.c_[row, row][:, 0]][number % 4])
    assert_same_tree(tree, CFTree(2, 0.3, branching_factor=5).insert(X))


def test_walking_the_tree():
    tree = CFTree(2, 0.3, branching_factor=4).insert(blobs(500)[0])
    root, leaves = tree.root, tree.leaves()
    assert_array_equal(np.vstack([leaf.centers for leaf in leaves]), tree.centers)
    assert [leaf.next_leaf for leaf in leaves] == [*leaves[1:], None]
    assert [leaf.prev_leaf for leaf in leaves] == [None, *leaves[:-1]]
    for entry, child in zip(root.entries, root.children, strict=True):
        total = sum(child.entries[1:], child.entries[0])
        assert_allclose([entry.n, entry.sse], [total.n, total.sse])
    tree.insert(blobs(500, seed=1)[0])
    assert root.weights.sum() == 500  # a view does not follow the tree
    with pytest.raises(ValueError, match="read-only"):
        tree.centers[0] = 0


def test_an_empty_tree():
    tree = CFTree(3).insert(np.empty((0, 3))).condense(5).merge(CFTree(3)).copy()
    tree.check()
    assert (len(tree), tree.centers.shape, tree.height) == (0, (0, 3), 1)
    with pytest.raises(ValueError, match="empty"):
        tree.nearest([1.0, 2, 3])


@pytest.mark.parametrize("most", [1, 2, 40, 700])
@pytest.mark.parametrize("branching_factor", [2, 50])
def test_condensing(most, branching_factor):
    X, _ = blobs(5000)
    tree = CFTree(2, 0.05, branching_factor=branching_factor).insert(X).condense(most)
    tree.check()
    assert len(tree) == most
    assert tree.radii.max() <= tree.threshold
    assert_summarizes(tree, X)


def test_eight_merged_shards_cluster_as_well_as_one_tree():
    X, labels = random_blobs(80000, 5, 30)
    X = X[np.argsort(labels, kind="stable")]
    merged = CFTree(5)
    for number, shard in enumerate(np.array_split(X, 8)):
        merged.merge(CFTree(5, "auto" if number % 2 else 0.5 + 0.05 * number).insert(shard))
    merged.check()
    assert_summarizes(merged, X)
    errors = [sse_of(X, cluster(tree, 30).predict(X)) for tree in (merged, CFTree(5).insert(X))]
    assert errors[0] < 1.01 * errors[1]


def test_inserting_features_and_merging_with_itself():
    X, _ = blobs(2000)
    source = CFTree(2, 0.4).insert(X)
    assert_summarizes(CFTree(2, 1.0).insert_features(source.centers, source.weights, source.sse), X)
    assert_summarizes(source.merge(source), np.r_[X, X])


def test_unlike_trees_and_bad_features_are_refused():
    tree = CFTree(2).insert(blobs(100)[0])
    before = tree.copy()
    for message, call in {
        "3 features": lambda: tree.merge(CFTree(3)),
        "feature_scale": lambda: tree.merge(CFTree(2, feature_scale=[1, 2])),
        "sse": lambda: tree.insert_features([[0, 0]], [1], [-1]),
        "weights": lambda: tree.insert_features([[0, 0]], [-1], [0]),
        "NaN at row 1": lambda: tree.insert_features([[0, 0], [np.nan, 0]], 1, 0),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    assert_same_tree(tree, before)


def test_check_notices_a_broken_tree():
    state = CFTree(2, 0.3, branching_factor=4).insert(blobs(200)[0])._summary.state()
    state.arrays["tree_weights"][-1] += 1
    with pytest.raises(AssertionError, match="not the sum"):
        CFTree._from_state(state).check()


def test_a_far_and_nearly_weightless_row_does_not_blur_a_centre():
    assert_allclose(CFTree(1, 1.0).insert([[1e16], [1.0]], [1e-33, 1]).centers, [[1]])


def test_a_masked_row_or_weight_is_refused():
    for arguments in [
        (np.ma.array([1.0, 9], mask=[0, 1]),),
        (np.eye(2), np.ma.array([1, 9], mask=[0, 1])),
    ]:
        with pytest.raises(ValueError, match="masked"):
            CFTree(2).insert(*arguments)
