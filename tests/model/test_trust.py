"""Inputs on which a result could be silently wrong, or a call could run out of hand."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import PEAK_MEGABYTES, blobs, measures_memory, needs_linux, run_python
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from birch_fast import Birch, CFTree, cluster, compat
from birch_fast._runtime import threads
from birch_fast.dask import Birch as DaskBirch


def draws_of_300_rows(rng, n_features=5):
    return rng.normal(size=(300, n_features))[rng.integers(300, size=100000)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_features", [2, 20])
@pytest.mark.parametrize(
    "more",
    [{"max_subclusters": 400}, {"max_subclusters": 300}, {"distance": "intracluster"},
     {"max_subclusters": 300, "compute_labels": False}],
    ids=str,
)  # fmt: skip
def test_as_many_clusters_as_distinct_rows_leave_no_error(rng, n_features, more):
    X = draws_of_300_rows(rng, n_features)
    model = cluster(X, 300, **more)
    assert len(set(model.predict(X))) == 300 and model.score(X) > -1e-15


def test_a_stream_merges_equal_subclusters_before_any_others(rng):
    X = draws_of_300_rows(rng)
    assert Birch(300, max_subclusters=400).partial_fit(X).score(X) > -1e-15


@pytest.mark.parametrize("more", [{}, {"threshold": 0.05}, {"distance": "intracluster"}], ids=str)
def test_no_subcluster_comes_back_as_an_empty_cluster(rng, more):
    model = cluster(draws_of_300_rows(rng), None, **more)
    assert_array_equal(np.bincount(model.labels), model.cluster_weights)
    assert model.cluster_weights.all() and model.subcluster_labels.max() == model.n_clusters - 1


@measures_memory
@pytest.mark.parametrize("more", ["", "order='given', distance='manhattan'"])
def test_data_full_of_ties_stays_within_the_memory_budget(more):
    code = f"""{PEAK_MEGABYTES}
        import birch_fast, numpy
        X = numpy.eye(4000, dtype="u1")[numpy.random.default_rng(0).integers(4000, size=10000)]
        before = peak_megabytes()
        birch_fast.cluster(X, 3, {more})
        print(peak_megabytes() - before)
    """
    assert float(run_python(code)) < 256


def test_ties_fill_the_leaves_under_a_numeric_threshold_too():
    assert len(CFTree(900, 0.1).insert(np.eye(900)).leaves()) < 900 / 5


@pytest.mark.parametrize("columns", [["z", "a"], [7, 3]])
def test_named_divisors_are_matched_by_name(columns):
    frame = pd.DataFrame(blobs(2000)[0] * [1, 1000], columns=columns)
    expected = Birch(4, feature_scale=frame.std().to_numpy()).fit_predict(frame)
    for scale in (frame.std().sort_index(), frame.std().sort_index().to_dict()):
        assert_array_equal(Birch(4, feature_scale=scale).fit_predict(frame), expected)
    with pytest.raises(ValueError, match=f"no divisor for the column '{columns[1]}'"):
        cluster(frame, 4, feature_scale={columns[0]: 1, "other": 2})
    with pytest.raises(ValueError, match="but feature_scale"):
        CFTree(2, feature_scale=frame.std().sort_index()).insert(frame)


@pytest.mark.parametrize("container", [pa.table, pa.record_batch])
def test_an_arrow_table_has_names_as_a_frame_does(container):
    frame = pd.DataFrame(blobs(500)[0], columns=["a", "b"])
    for model in (Birch(4).fit(frame), compat.Birch().fit(container(frame)), cluster(frame, 4)):
        assert_array_equal(model.predict(container(frame)), model.predict(frame))
        with pytest.raises(ValueError, match=r"order|columns"):
            model.predict(container(frame[["b", "a"]]))


@pytest.mark.parametrize(
    "rewrite",
    [lambda f: f.dropna(), lambda f: f.astype("f4"), lambda f: f[f.a > 1], lambda f: f],
    ids=["dropna", "astype", "filter", "plain"],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_dask_frame_that_the_optimiser_rewrites(rng, tmp_path, rewrite, weighted):
    frame = pd.DataFrame(np.c_[blobs(1200)[0], rng.random((1200, 8))], columns=list("abcdefghij"))
    for at in range(12):
        frame[100 * at :][:100].to_parquet(tmp_path / f"{at:02}.parquet")
    lazy = rewrite(dd.read_parquet(tmp_path)[["a", "b", "c"]])
    rows, local = lazy[["a", "b"]], lazy.compute()
    model = DaskBirch(4).fit(rows, sample_weight=lazy["c"] if weighted else None)
    assert model.labels_.npartitions == rows.npartitions
    assert_array_equal(model.labels_.compute(), model.predict(local[["a", "b"]]))
    assert model.cluster_weights_.sum() == pytest.approx(local.c.sum() if weighted else len(local))


def test_limits_on_threads_are_obeyed(monkeypatch):
    X, sizes, hire = blobs(100)[0], [], threads.core.acquire_pool
    monkeypatch.setattr(threads.core, "acquire_pool", lambda n: sizes.append(n) or hire(n))
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)  # which knows of a container's quota
    monkeypatch.setattr(threads, "count_cores", threads.count_cores.__wrapped__)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    model = Birch().fit(X)
    with threadpool_limits(1):
        model.predict(X)
    model.predict(X)
    model.set_params(n_jobs=2).predict(X)
    model.tree_.nearest(X)
    assert sizes == [6, 1, 6, 2, 2]


def test_the_drop_in_predicts_while_another_thread_inserts(rng):
    model, done = compat.Birch(threshold=0.05, n_clusters=None).fit(blobs(50)[0]), threading.Event()

    def predict():
        while not done.is_set():
            assert model.predict(blobs(300, seed=1)[0]).min() >= 0

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(predict) for _ in range(2)]
        for seed in range(300):
            model.partial_fit(blobs(20, seed=seed)[0])
        done.set()
    assert [reader.exception() for reader in readers] == [None, None]


@needs_linux
@pytest.mark.parametrize(
    "more", [{"threshold": 0.0, "branching_factor": 3000}, {"branching_factor": 10000, "max_subclusters": 3000}],
    ids=["a split", "a rebuild"],
)  # fmt: skip
def test_ctrl_c_gets_through_the_pairs_of_a_huge_node(rng, more):
    X = rng.normal(size=(3001, 1000))
    tree = CFTree(1000, **more, order="given", n_jobs=1).insert(X[:3000])
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        with pytest.raises(KeyboardInterrupt) as caught:
            tree.insert(X[3000:])
            time.sleep(1)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert any(os.path.splitext(entry.path)[1] == ".pxi" for entry in caught.traceback)
    tree.check()
    assert tree.weights.sum() == 3001


def test_a_merged_tree_counts_rows_not_subclusters():
    X, _ = blobs(30000)
    merged = CFTree(2).merge(CFTree(2).insert(X)).merge(CFTree(2).insert(X[:77]))
    assert merged._summary.core.facts()["n_rows"] == 30077
