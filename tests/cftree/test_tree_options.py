"""Each option of Phase 1, against the textbook tree or against what it promises."""

import numpy as np
import pytest
from helpers import (
    ari,
    assert_same_set,
    assert_same_tree,
    assert_summarizes,
    blobs,
    random_blobs,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from textbook import TextbookTree

from birch_fast import Birch, CFTree, cluster

DISTANCES = ["euclidean", "manhattan", "intercluster", "intracluster", "variance"]
CRITERIA = ["radius", "diameter", *DISTANCES]


@pytest.mark.parametrize("n_features", [2, 30])
@pytest.mark.parametrize(
    "option",
    [{"distance": distance} for distance in DISTANCES[1:]]
    + [{"absorption": criterion} for criterion in CRITERIA[1:]]
    + [{"leaf_capacity": 7}, {"merge_refinement": True}, {"split_factor": 6.0}],
    ids=str,
)
def test_an_option_gives_the_textbook_tree_and_not_the_default(option, n_features):
    X = np.zeros((220, n_features))
    X[:, [0, -1]] = blobs(220)[0]
    trees = [CFTree(n_features, 0.6, branching_factor=4, **o).insert(X) for o in (option, {})]
    trees[0].check()
    found, default, expected = (
        sorted(sorted(centers[:, 0].round(8)) for centers in leaves)
        for leaves in (
            *([leaf.centers for leaf in tree.leaves()] for tree in trees),
            TextbookTree(0.6, 4, **option).insert(X).leaf_centers(),
        )
    )
    assert found == expected != default


def test_blocks_under_the_intracluster_distance_still_find_the_clusters():
    X, labels = random_blobs(50000, 8, 30)
    model = cluster(X, 30, distance="intracluster")
    assert ari(labels, model.labels) > 0.99
    assert not np.array_equal(model.subcluster_weights, cluster(X, 30).subcluster_weights)


@pytest.mark.parametrize("distance", sorted(set(DISTANCES) - {"intracluster"}))
def test_blocks_route_by_the_distance(rng, distance):
    """With a threshold that takes everything, a row joins the entry that the distance names."""
    seeds = [rng.normal(size=(size, 3)) * spread + rng.normal(0, 2, 3)
             for size, spread in [(2, 0.1), (300, 2), (5, 1), (40, 0.2)] * 2]  # fmt: skip
    state = (
        CFTree(3, distance=distance)
        .insert_features(
            [s.mean(axis=0) for s in seeds],
            [len(s) for s in seeds],
            [len(s) * s.var(axis=0).sum() for s in seeds],
        )
        ._summary.state()
    )
    state.arrays["tree_reals"][0], state.arrays["tree_integers"][0] = 1e9, 10**6
    for row in rng.normal(0, 2, (20, 3)):
        by_block, by_row = CFTree._from_state(state), CFTree._from_state(state)
        by_block.insert(np.tile(row, (100, 1)), np.arange(100) == 0)
        assert_array_equal(by_block.weights, by_row.insert(row).weights)


@pytest.mark.parametrize("criterion", ["radius", "diameter"])
def test_an_automatic_threshold_bounds_its_criterion(criterion):
    tree = CFTree(2, absorption=criterion, max_subclusters=100).insert(blobs(20000)[0])
    diameters = np.sqrt(2 * tree.sse / np.maximum(tree.weights - 1, 1))
    widest = (tree.radii if criterion == "radius" else diameters).max()
    assert 0.9 * tree.threshold < widest <= tree.threshold * (1 + 1e-12)


def test_the_page_size_sets_both_capacities():
    X, _ = blobs(3000)
    by_page = CFTree(2, 0.1, page_size=256).insert(X)
    assert_same_tree(by_page, CFTree(2, 0.1, branching_factor=6, leaf_capacity=7).insert(X))
    assert max(map(len, by_page.leaves())) == 7


@pytest.mark.parametrize("merge_refinement", [False, True])
def test_no_leaf_passes_the_split_factor(merge_refinement):
    tree = CFTree(2, 0.5, split_factor=20, branching_factor=6, merge_refinement=merge_refinement)
    tree.insert(blobs(5000)[0]).check()
    assert 19 < max(sum(leaf.entries[1:], leaf.entries[0]).sse for leaf in tree.leaves()) <= 20


@pytest.mark.parametrize("threshold", ["auto", 1e-4])
def test_the_memory_limit_holds_over_ten_million_rows(rng, threshold):
    tree = CFTree(2, threshold, memory_limit="100KB", max_subclusters=None, order="given")
    sizes = [tree.insert(rng.normal(step / 20, 1, (20000, 2))).nbytes for step in range(500)]
    tree.check()
    assert 50000 < max(sizes) <= 100000
    assert tree.weights.sum() == 10**7


def test_a_numeric_threshold_rises_only_under_a_budget():
    X, _ = blobs(20000)
    assert CFTree(2, 0.01).insert(X).threshold == 0.01
    tree = CFTree(2, 0.01, max_subclusters=200).insert(X)
    assert len(tree) <= 200 and tree.threshold > 0.1


@pytest.mark.parametrize("more", [{}, {"threshold": 0.4}, {"feature_scale": "standard"}], ids=str)
def test_the_canonical_order_ignores_the_given_one(rng, more):
    X, weights = blobs(20000)[0].round(2), rng.integers(1, 3, 20000)
    shuffle = rng.permutation(len(X))
    first = cluster(X, 7, sample_weight=weights, order="canonical", **more)
    second = cluster(X[shuffle], 7, sample_weight=weights[shuffle], order="canonical", **more)
    assert_same_tree(first.tree, second.tree)
    assert_array_equal(first.centers, second.centers)
    assert_array_equal(first.labels[shuffle], second.labels)
    assert first.inertia == second.inertia


@pytest.mark.parametrize("n", [1, 2, 3, 10, 4096, 4097, 12289])
def test_the_representative_order_reads_every_row_once(n):
    X = np.arange(n, dtype=float)[:, None]
    tree = CFTree(1, 0.1, order="representative", leaf_capacity=200).insert(X)
    assert_array_equal(np.sort(tree.centers, axis=0), X)
    assert n < 10 or not np.array_equal(
        tree.centers, CFTree(1, 0.1, leaf_capacity=200).insert(X).centers
    )


def test_normalize_is_the_same_as_unit_rows(rng):
    X = rng.normal(size=(2000, 5)) * rng.lognormal(0, 2, (2000, 1))
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    ours, plain = cluster(X, 6, threshold=0.3, normalize=True), cluster(unit, 6, threshold=0.3)
    assert_same_set(ours.subcluster_centers, plain.subcluster_centers)
    assert_array_equal(ours.predict(7 * X), plain.labels)
    assert_allclose(CFTree(2, normalize=True).insert([3e-170, 4e-170]).centers, [[0.6, 0.8]])
    assert_array_equal(CFTree(2, normalize=True).insert([0.0, 0.0]).centers, [[0, 0]])


def test_feature_scale_is_the_same_as_divided_rows():
    X, _ = blobs(3000)
    divisors = np.array([2.0**-10, 2.0**20])
    ours, plain = cluster(X * divisors, 4, feature_scale=divisors), cluster(X, 4)
    assert_array_equal(ours.centers, plain.centers * divisors)
    assert_array_equal(ours.subcluster_centers, plain.subcluster_centers * divisors)
    assert_array_equal(ours.cluster_radii, plain.cluster_radii)
    assert_array_equal(ours.transform(X * divisors), plain.transform(X))


def test_standard_scaling_uses_the_standard_deviations(rng):
    X, labels = blobs(3000)
    X, weights = np.c_[X * [1e-6, 1e6] + [5, 1e9], np.full(3000, 0.1)], rng.integers(1, 4, 3000)
    model = cluster(X, 4, feature_scale="standard", sample_weight=weights)
    expected = np.repeat(X, weights, axis=0).std(axis=0)
    assert_allclose(model.tree._summary.preprocessor.divisors, [*expected[:2], 1], rtol=1e-8)
    assert ari(labels, model.labels) == 1
    with pytest.raises(ValueError, match=r"standard.*partial_fit"):
        Birch(feature_scale="standard").partial_fit(X)


@pytest.mark.parametrize(
    "pair",
    [
        {"split_factor": 1.0, "threshold": "auto"},
        {"split_factor": 1.0, "max_subclusters": 10},
        {"split_factor": 1.0, "memory_limit": "1MB"},
        {"page_size": 4096, "branching_factor": 9},
        {"page_size": 4096, "leaf_capacity": 9},
        {"max_diameter": 1.0, "n_clusters": 2},
        {"rms_diameter": 1.0, "n_clusters": 2},
        {"n_clusters": 20, "max_subclusters": 10},
        {"n_clusters": 5000, "memory_limit": "100KB"},
        {"linkage": "single", "n_clusters": Birch()},
        {"threshold": "auto", "max_subclusters": None},
    ],
    ids=lambda pair: "-".join(pair),
)
def test_contradictions_name_both_options(pair):
    with pytest.raises(ValueError) as error:
        cluster(blobs(50)[0], **{"threshold": 0.5} | pair)
    assert all(name in str(error.value) for name in pair)


@pytest.mark.parametrize(
    "option",
    [{"absorption": "diameter"}, {"distance": "intracluster"}, {"rms_diameter": 1.0}],
    ids=str,
)
def test_the_diameter_refuses_fractions_of_a_point(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}.*0.5 at row 1"):
        CFTree(2, **option).insert(np.eye(2), [1, 0.5])


def test_rows_of_weight_zero_under_a_distance_that_divides_by_the_weight(rng):
    X, weights = rng.normal(size=(5000, 2)), np.arange(5000) % 2
    tree = CFTree(2, distance="intercluster", max_subclusters=200, branching_factor=5)
    assert_summarizes(tree.insert(X, weights), X, weights)


@st.composite
def parameter_sets(draw):
    given = draw(
        st.fixed_dictionaries(
            {"threshold": st.sampled_from(["auto", "auto", 0.0, 0.3, 2.0])},
            optional={
                "branching_factor": st.sampled_from([2, 3, 8, 70]),
                "leaf_capacity": st.sampled_from([2, 5, 70]),
                "max_subclusters": st.sampled_from([6, 40, 300]),
                "memory_limit": st.just("2MB"),
                "distance": st.sampled_from(DISTANCES),
                "absorption": st.sampled_from(CRITERIA),
                "merge_refinement": st.booleans(),
                "order": st.sampled_from(["given", "representative", "canonical"]),
                "normalize": st.booleans(),
                "feature_scale": st.sampled_from([0.5, "standard"]),
                "outliers": st.booleans(),
                "linkage": st.sampled_from(["single", "complete", "average"]),
                "refine": st.integers(0, 3),
                "n_clusters": st.sampled_from([1, 5, None, "auto"]),
            },
        )
    )
    if not given.keys() & {"max_subclusters", "memory_limit"}:
        if given["threshold"] != "auto" and draw(st.booleans()):
            given["split_factor"] = 30.0
        if given.get("n_clusters", 3) is None and draw(st.booleans()):
            given[draw(st.sampled_from(["max_diameter", "rms_diameter"]))] = 3.0
    return given


@pytest.mark.filterwarnings("ignore:Found . clusters")
@given(
    parameter_sets(),
    st.sampled_from([1, 2, 9, 70]),
    st.integers(1, 1500),
    st.booleans(),
    st.booleans(),
)
def test_every_other_combination_works(parameters, n_features, n_rows, weighted, as_sparse):
    X, _ = random_blobs(n_rows, n_features, 4)
    if as_sparse:
        X[np.random.default_rng(0).random(X.shape) < 0.9] = 0
    weights = 1.0 + np.arange(n_rows) % 3 if weighted else None
    model = cluster(sparse.csr_array(X) if as_sparse else X, sample_weight=weights, **parameters)
    tree = model.tree
    tree.check()
    assert_array_equal(model.labels, model.predict(X))
    assert tree.weights.sum() + tree.outlier_weight == (weights.sum() if weighted else n_rows)
    assert len(tree) <= parameters.get("max_subclusters", n_rows)
    if not any(parameters.get(name) for name in ("normalize", "feature_scale", "outliers")):
        assert_summarizes(tree, X, weights)
