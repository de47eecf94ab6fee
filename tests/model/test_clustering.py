"""The main job, and what `cluster` and `Birch` promise of it."""

import threading
import time

import numpy as np
import pytest
from helpers import ari, assert_same_tree, blobs, nearest, random_blobs, run_python, sse_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_sample_image

import birch_fast
from birch_fast import Birch, CFTree, cluster
from birch_fast._runtime import count_threads


@pytest.mark.parametrize(
    ("X", "count"),
    [
        (load_digits().data, 10),
        (random_blobs(20000, 3, 60)[0], 60),
        (np.random.default_rng(0).lognormal(size=(20000, 4)), 20),
        (np.random.default_rng(0).random((20000, 2)), 30),
    ],
)
def test_the_defaults_give_k_means_quality(X, count):
    theirs = KMeans(count, n_init=10, random_state=0).fit(X).inertia_
    assert sse_of(X, Birch(count).fit_predict(X)) < 1.025 * theirs


def test_the_fitted_values_describe_the_labels(rng):
    X, weights = random_blobs(20000, 5, 12)[0], rng.random(20000)
    model = Birch(20).fit(X, sample_weight=weights)
    labels, centers = model.labels_, model.cluster_centers_
    errors = weights * ((X - centers[labels]) ** 2).sum(axis=1)
    assert_array_equal(labels, nearest(X, centers))
    assert_array_equal(labels, model.predict(X))
    assert_allclose(model.cluster_weights_, np.bincount(labels, weights))
    assert_allclose(model.cluster_radii_**2, np.bincount(labels, errors) / model.cluster_weights_)
    assert_allclose([model.inertia_, -model.score(X, sample_weight=weights)], errors.sum())
    assert (model.n_clusters_, model.absorption_) == (20, "variance")
    assert model.transform(X[:3]).shape == (3, len(model.tree_))


def test_without_refinement_a_row_follows_its_nearest_subcluster(rng):
    X = rng.normal(size=(5000, 3))
    model = cluster(X, 8, refine=0)
    assert_array_equal(model.labels, model.subcluster_labels[nearest(X, model.subcluster_centers)])
    assert not np.array_equal(model.labels, nearest(X, model.centers))


@pytest.mark.parametrize("scans", [2, 5])
def test_each_further_scan_is_a_step_of_lloyds(rng, scans):
    X = rng.normal(size=(20000, 3))
    centers = cluster(X, 8, refine=1).centers
    for _ in range(scans - 1):
        labels = nearest(X, centers)
        centers = np.array([X[labels == label].mean(axis=0) for label in range(8)])
    assert_allclose(cluster(X, 8, refine=scans).centers, centers, atol=1e-12)


@pytest.mark.parametrize(("n_distinct", "count"), [(7, 7), (1200, 1200), (3000, 400), (1500, 50)])
def test_as_many_clusters_come_back_as_were_asked_for(rng, n_distinct, count):
    distinct = rng.lognormal(0, 3, (n_distinct, 2))
    X = distinct[np.r_[np.arange(n_distinct), rng.zipf(1.5, 20000) % n_distinct]]
    assert len(set(cluster(X, count).labels)) == count


@pytest.mark.parametrize(
    "more", [{}, {"distance": "manhattan"}, {"outliers": True}, {"threshold": 0.9}], ids=str
)
@pytest.mark.parametrize("n_features", [2, 16, 70])
def test_the_result_does_not_depend_on_the_threads(n_features, more):
    X, _ = random_blobs(40000 if "threshold" not in more else 4000, n_features, 30)
    first, *others = (cluster(X, 40, n_jobs=n_jobs, **more) for n_jobs in (1, 2, 7, -1))
    for other in others:
        assert_same_tree(first.tree, other.tree)
        assert_array_equal(first.centers, other.centers)
        assert_array_equal(first.labels, other.labels)
        assert first.inertia == other.inertia


def test_another_thread_runs_during_a_fit():
    """Between two reports of progress the fit is in compiled code, so the ticks came from there."""
    ticks, seen, stop = [], [], threading.Event()

    def tick():
        while not stop.wait(0.001):
            ticks.append(time.monotonic())

    thread = threading.Thread(target=tick)
    thread.start()
    try:
        X = np.random.default_rng(0).normal(size=(300000, 8))
        cluster(X, 5, threshold=0.5, n_jobs=1, progress=lambda *_: seen.append(len(ticks)))
    finally:
        stop.set()
        thread.join()
    assert np.diff(seen[:3]).max() >= 5


def test_progress_counts_the_rows_of_each_phase(capsys):
    calls = []
    cluster(blobs(5000)[0], 4, feature_scale="standard", progress=lambda *call: calls.append(call))
    assert {name: done for name, done, _ in calls} == {
        "measuring the features": 5000,
        "building the tree": 5000,
        "global clustering": 0,
        "labelling": 5000,
    }
    pytest.importorskip("tqdm")
    cluster(blobs(5000)[0], 4, progress=True)
    assert "building the tree" in capsys.readouterr().err


def test_a_tree_can_be_clustered_and_stays_as_it_is():
    X, labels = blobs(5000)
    tree = CFTree(2).insert(X)
    model = cluster(tree, 4)
    assert model.labels is None and model.tree is not tree
    assert ari(labels, model.predict(X)) == 1
    with pytest.raises(ValueError, match="threshold cannot change"):
        cluster(tree, 4, threshold=0.5)


def test_sparse_rows_give_the_dense_tree_under_a_numeric_threshold(rng):
    X = rng.normal(size=(1500, 200)) * (rng.random((1500, 200)) < 0.04)
    for distance in ("euclidean", "manhattan", "variance"):
        trees = [
            CFTree(200, 2.0, distance=distance).insert(rows) for rows in (X, sparse.csr_array(X))
        ]
        assert_same_tree(*trees)


def test_sparse_topics_are_found(rng):
    topics = rng.integers(8, size=6000)
    words = np.c_[topics[:, None] * 100 + rng.integers(100, size=(6000, 15)),
                  rng.integers(5000, size=(6000, 15))]  # fmt: skip
    X = sparse.csr_array((np.ones(words.size), words.ravel(), np.arange(6001) * 30), (6000, 5000))
    model = cluster(X, 8, normalize=True)
    model.tree.check()
    assert ari(topics, model.labels) > 0.99


def test_threads_follow_the_environment(monkeypatch, capsys):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (count_threads(None), count_threads(3), count_threads(-(10**4))) == (1, 3, 1)
    birch_fast.show_config()
    assert "threads       1" in capsys.readouterr().out


def test_cluster_imports_neither_scikit_learn_nor_scipy():
    code = """
        import sys, numpy, birch_fast
        model = birch_fast.cluster(numpy.random.rand(3000, 3), "auto", outliers=True)
        model.save("model")
        birch_fast.Clustering.load("model").score_samples([[1, 2, 3]])
        print({"sklearn", "scipy"} & sys.modules.keys())
    """
    assert run_python(code) == "set()"


@pytest.mark.parametrize("budget", [100, 110, 130])
def test_a_tight_budget_still_gives_every_cluster(rng, budget):
    assert cluster(rng.normal(size=(5000, 3)), 100, max_subclusters=budget).n_clusters == 100


def test_an_empty_batch_changes_nothing(rng, tmp_path):
    X = rng.normal(size=(5000, 3))
    Birch(3).fit(X).set_params(refine=0).partial_fit(X[:0]).save(tmp_path / "model")
    model = Birch.load(tmp_path / "model")
    assert_array_equal(model.labels_, model.predict(X))


@pytest.mark.parametrize("photo", ["china.jpg", "flower.jpg"])
@pytest.mark.parametrize("count", [5, 8])
def test_a_few_clusters_are_not_left_in_a_poor_optimum(photo, count):
    X = load_sample_image(photo).reshape(-1, 3)[::10].astype(float)
    best = KMeans(count, n_init=10, random_state=0).fit(X).inertia_
    assert max(cluster(X[start:], count).inertia for start in range(4)) < 1.02 * best


def test_among_many_clusters_each_subcluster_ends_in_the_nearest(rng):
    model = cluster(CFTree(3, max_subclusters=3000).insert(rng.normal(size=(20000, 3))), 300)
    assert_array_equal(model.subcluster_labels, nearest(model.subcluster_centers, model.centers))
