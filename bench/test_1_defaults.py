"""The defaults against the fastest peers."""

import os

import betulars
import numpy as np
import pytest
import sklearn.cluster
from report import Target, duration, ratios
from sklearn.metrics import adjusted_rand_score
from workloads import SHAPES, betula, blobs, by_command, load_set, name_of, quality, sse

from birch_fast import Birch, CFTree, cluster

FIT_TARGETS = {2: Target(8, 16), 16: Target(7, 12), 128: Target(5.5, 10), 768: Target(3.5, 7)}
OTHER_TARGETS = {2: Target(4, 8), 16: Target(4, 8), 128: Target(3, 6), 768: Target(2, 5)}
INSERT_TARGETS = {2: Target(10, 20), 16: Target(6, 10), 128: Target(5.5, 10), 768: Target(3.5, 7)}
OTHER_SHAPES = [
    *((shape, "shuffled") for shape in [
        (1_000_000, 3, 50), (1_000_000, 7, 50), (500_000, 38, 50), (200_000, 384, 50),
        (10_000, 2, 10), (10_000, 16, 10), (10_000, 128, 10), (1_000, 16, 10),
        (1_000_000, 16, 2), (200_000, 16, 5000), (2_000_000, 1, 10), (500_000, 5, 500),
        (500_000, 25, 20), (300_000, 49, 30), (50_000, 1537, 20),
    ]),
    *(((1_000_000, 16, 100), kind) for kind in ["sorted", "duplicates", "skewed sizes", "no clusters"]),
    ((200_000, 128, 100), "no clusters"),
]  # fmt: skip


def fit_target(n_features):
    return OTHER_TARGETS[min(OTHER_TARGETS, key=lambda listed: abs(listed - n_features))]


@pytest.fixture
def against_betula(race, compare):
    def run(table, work, X, truth, count, target):
        own, peer, one_read = race(
            lambda: Birch(count).fit_predict(X), lambda: betula(X, count), X.max
        )
        more = {"Reads of X": f"{own.seconds / one_read.seconds:.0f}"}
        more |= quality(X, truth, own.result, peer.result)
        compare(table, work, own.seconds, peer.seconds, target, **more)

    return run


@pytest.mark.parametrize("shape", SHAPES, ids=name_of)
def test_fit_predict(against_betula, shape):
    against_betula("Defaults against betula-cluster", name_of(shape), *blobs(*shape), shape[2],
                   FIT_TARGETS[shape[1]])  # fmt: skip


@pytest.mark.parametrize("shape", SHAPES, ids=name_of)
def test_other_interfaces(race, record, tmp_path, shape):
    (X, _), count, path = blobs(*shape), shape[2], tmp_path / "rows.npy"
    with open(path, "wb") as file:
        np.save(file, X)
        os.fsync(file.fileno())

    def by_tree():
        tree = CFTree(shape[1], max_subclusters=1000).insert(X)
        return cluster(tree, count).predict(X)

    ways = {
        "`cluster`": lambda: cluster(X, count),
        "`CFTree`, `cluster`, `predict`": by_tree,
        "The command's `main`": lambda: by_command("cluster", path, "-k", count),
    }
    *own, peer = race(*ways.values(), lambda: betula(X, count))
    path.unlink()
    gains = {name: peer.seconds / each.seconds for name, each in zip(ways, own, strict=True)}
    record("The same work through the other interfaces", *ratios(name_of(shape), gains, min),
           fit_target(shape[1]))  # fmt: skip


@pytest.mark.parametrize("shape", SHAPES, ids=name_of)
def test_insert(race, compare, shape):
    X, _ = blobs(*shape)
    own, peer, one_read = race(
        lambda: CFTree(shape[1], max_subclusters=2000).insert(X),
        lambda: betulars.Betula(X, maxleaves=2000),
        X.max,
    )
    error = own.result.sse.sum() / sum(leaf.ssd for leaf in peer.result.leaf_clusters)
    more = {
        "Reads of X": f"{own.seconds / one_read.seconds:.0f}",
        "SSE ÷ peer's": f"{error:.3f}",
        "Subclusters (peer's)": f"{len(own.result)} ({peer.result.num_clusters})",
    }
    compare("`CFTree.insert` against betulars", name_of(shape), own.seconds, peer.seconds,
            INSERT_TARGETS[shape[1]], **more)  # fmt: skip


def test_public_data(against_betula, dense_set):
    X, truth, count = load_set(dense_set)
    against_betula("Public data against betula-cluster", dense_set.stem, X, truth, count,
                   Target(2, 5) if len(X) >= 50000 else Target(1.5))  # fmt: skip


@pytest.mark.parametrize(("shape", "kind"), OTHER_SHAPES, ids=str)
def test_other_shapes(against_betula, shape, kind):
    work = name_of(shape) + ("" if kind == "shuffled" else f", {kind}")
    against_betula("Other shapes against betula-cluster", work, *blobs(*shape, kind), shape[2],
                   fit_target(shape[1]) if shape[0] >= 50000 else Target(1.5))  # fmt: skip


def test_everyone_on_one_problem(race, record):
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

    calls = {
        "birch_fast": lambda: Birch(100).fit_predict(X),
        "betula-cluster": lambda: betula(X, 100),
        "betulars, then `KMeans`": by_betulars,
        "scikit-learn `Birch`, threshold 3.7": lambda: sklearn.cluster.Birch(
            threshold=3.7, n_clusters=100
        ).fit_predict(X),
        "scikit-learn `KMeans`": lambda: sklearn.cluster.KMeans(100, random_state=0).fit_predict(X),
    }
    runners = race(*calls.values())
    for name, each in zip(calls, runners, strict=True):
        columns = {
            "Library": name,
            "Time": duration(each.seconds),
            "÷ ours": f"{each.seconds / runners[0].seconds:.1f}×",
            "SSE": f"{sse(X, each.result):.4g}",
            "ARI": f"{adjusted_rand_score(truth, each.result):.3f}",
        }
        record("Side by side, on 100k × 16, k=100", columns)
