"""The defaults against the fastest peers."""

import betulars
import numpy as np
import pytest
import sklearn.cluster
from report import Target, duration
from sklearn.metrics import adjusted_rand_score
from workloads import SHAPES, betula, blobs, load_set, name_of, quality, sse

from birch_fast import Birch, CFTree, cluster

FIT_TARGETS = {2: Target(4, 8), 16: Target(4, 8), 128: Target(3, 6), 768: Target(2, 5)}
INSERT_TARGETS = {2: Target(5, 10), 16: Target(5, 10), 128: Target(4, 8), 768: Target(2.5, 6)}
OTHER_SHAPES = [
    *((shape, "shuffled") for shape in [
        (1_000_000, 3, 50), (1_000_000, 7, 50), (500_000, 38, 50), (200_000, 384, 50),
        (10_000, 2, 10), (10_000, 16, 10), (10_000, 128, 10), (1_000, 16, 10),
        (1_000_000, 16, 2), (200_000, 16, 5000),
    ]),
    *(((1_000_000, 16, 100), kind) for kind in ["sorted", "duplicates", "skewed sizes", "no clusters"]),
    ((200_000, 128, 100), "no clusters"),
]  # fmt: skip


def fit_target(n_features):
    return FIT_TARGETS[min(FIT_TARGETS, key=lambda listed: abs(listed - n_features))]


@pytest.mark.parametrize("shape", SHAPES, ids=name_of)
def test_fit_predict(ours, timed, compare, shape):
    (X, truth), count = blobs(*shape), shape[2]
    theirs, peer_labels = timed(lambda: betula(X, count))
    own, labels = ours(lambda: Birch(count).fit_predict(X))
    by_function, one_read = timed(lambda: cluster(X, count))[0], timed(X.max)[0]
    more = {"`cluster`": f"{theirs / by_function:.2f}×", "Reads of X": f"{own / one_read:.0f}"}
    compare("Defaults against betula-cluster", name_of(shape), own, theirs, fit_target(shape[1]),
            **more, **quality(X, truth, labels, peer_labels))  # fmt: skip


@pytest.mark.parametrize("shape", SHAPES, ids=name_of)
def test_insert(ours, timed, compare, shape):
    X, _ = blobs(*shape)
    theirs, peer = timed(lambda: betulars.Betula(X, maxleaves=2000))
    own, tree = ours(lambda: CFTree(shape[1], max_subclusters=2000).insert(X))
    error = tree.sse.sum() / sum(leaf.ssd for leaf in peer.leaf_clusters)
    more = {
        "SSE ÷ peer's": f"{error:.3f}",
        "Subclusters (peer's)": f"{len(tree)} ({peer.num_clusters})",
    }
    compare(
        "`CFTree.insert` against betulars",
        name_of(shape),
        own,
        theirs,
        INSERT_TARGETS[shape[1]],
        **more,
    )


def test_public_data(ours, timed, compare, dense_set):
    X, truth, count = load_set(dense_set)
    theirs, peer_labels = timed(lambda: betula(X, count))
    own, labels = ours(lambda: Birch(count).fit_predict(X))
    compare("Public data against betula-cluster", dense_set.stem, own, theirs,
            Target(2, 5) if len(X) >= 50000 else Target(1.5), **quality(X, truth, labels, peer_labels))  # fmt: skip


@pytest.mark.parametrize(("shape", "kind"), OTHER_SHAPES, ids=str)
def test_other_shapes(ours, timed, compare, shape, kind):
    (X, truth), count = blobs(*shape, kind), shape[2]
    theirs, peer_labels = timed(lambda: betula(X, count))
    own, labels = ours(lambda: Birch(count).fit_predict(X))
    work = name_of(shape) + ("" if kind == "shuffled" else f", {kind}")
    target = fit_target(shape[1]) if len(X) >= 50000 else Target(1.5)
    compare("Other shapes against betula-cluster", work, own, theirs, target,
            **quality(X, truth, labels, peer_labels))  # fmt: skip


def test_everyone_on_one_problem(ours, timed, record):
    X, truth = blobs(100_000, 16, 100)

    def by_betulars():  # it stops at the tree, so k-means on its leaves finishes the job
        leaves = betulars.Betula(X, maxleaves=1000).leaf_clusters
        centers, sizes = (
            np.array([leaf.centroid for leaf in leaves]),
            [leaf.size for leaf in leaves],
        )
        return (
            sklearn.cluster.KMeans(100, random_state=0).fit(centers, sample_weight=sizes).predict(X)
        )

    results = {
        "birch_fast": ours(lambda: Birch(100).fit_predict(X)),
        "betula-cluster": timed(lambda: betula(X, 100)),
        "betulars, then `KMeans`": timed(by_betulars),
        "scikit-learn `Birch`, threshold 3.7": timed(
            lambda: sklearn.cluster.Birch(threshold=3.7, n_clusters=100).fit_predict(X)
        ),
        "scikit-learn `KMeans`": timed(
            lambda: sklearn.cluster.KMeans(100, random_state=0).fit_predict(X)
        ),
    }
    for name, (seconds, labels) in results.items():
        columns = {
            "Library": name,
            "Time": duration(seconds),
            "÷ ours": f"{seconds / results['birch_fast'][0]:.1f}×",
            "SSE": f"{sse(X, labels):.4g}",
            "ARI": f"{adjusted_rand_score(truth, labels):.3f}",
        }
        record("Side by side, on 100k × 16, k=100", columns)
