"""How the time falls with more cores, beside peers that have the same cores."""

import time
from functools import partial

import numpy as np
import pytest
from report import Target, duration
from workloads import CORES, SHAPES, betula, blobs, name_of, real_rows, sse, super_k_means

from birch_fast import Birch, cluster
from birch_fast._runtime import core

pytestmark = pytest.mark.skipif(CORES < 2, reason="needs two cores")
THREADS = sorted({1, min(4, CORES), CORES})


@pytest.mark.parametrize("shape", SHAPES, ids=name_of)
def test_threads(race, compare, shape):
    X, _ = blobs(*shape)
    two, one = race(*(partial(Birch(shape[2], n_jobs=n_jobs).fit, X) for n_jobs in (2, 1)))
    compare("Two threads against one", name_of(shape), two.seconds, one.seconds,
            Target(1.4, 1.8) if shape[1] >= 16 else None)  # fmt: skip


@pytest.fixture
def scale(race, record):
    def run(work, X, count, peer, peer_seconds, peer_sse, target=None):
        runners = race(*(partial(Birch(count, n_jobs=n).fit_predict, X) for n in THREADS))
        assert all(np.array_equal(each.result, runners[0].result) for each in runners)
        gain = runners[0].seconds / runners[-1].seconds
        columns = {
            "Work": work,
            **{f"`n_jobs={n}`": duration(each.seconds) for n, each in zip(THREADS, runners, strict=True)},
            "Gain": f"{gain:.1f}×",
            "Peer": peer,
            "Speed-up": f"{peer_seconds / runners[-1].seconds:.1f}×",
            "SSE ÷ peer's": f"{sse(X, runners[-1].result) / peer_sse:.3f}",
        }  # fmt: skip
        record("From one core to all", columns, gain, target if CORES == 16 else None)

    return run


@pytest.mark.parametrize("shape", SHAPES, ids=name_of)
def test_all_cores_on_blobs(race, scale, shape):
    X, _ = blobs(*shape)
    (peer,) = race(partial(betula, X, shape[2]))
    scale(name_of(shape), X, shape[2], "betula-cluster", peer.seconds, sse(X, peer.result))


@pytest.mark.parametrize(("name", "count"), [("kddcup99", 23), ("wordnet", 45), ("patches", 100)])
def test_all_cores_with_few_clusters(race, scale, data_folder, name, count):
    X = real_rows(data_folder, name)
    (peer,) = race(partial(betula, X, count))
    scale(f"{name}, k={count}", X, count, "betula-cluster", peer.seconds, sse(X, peer.result))


@pytest.mark.parametrize(
    ("name", "count"),
    [("wordnet", 1024), ("wordnet", 16384), ("patches", 10000), ("places", 20000)],
)
def test_all_cores_with_many_clusters(scale, data_folder, name, count):
    peer = super_k_means(f"real_rows(Path({str(data_folder.resolve())!r}), {name!r})", count)
    X = real_rows(data_folder, name)
    scale(f"{name}, k={count:,}", X, count, "SuperKMeans", *peer, Target(9, 13))


@pytest.mark.parametrize(
    ("name", "count"), [("wordnet", 4096), ("wordnet", 16384), ("patches", 10000)]
)
def test_the_model_of_many_cores(record, data_folder, name, count):
    """A section takes its work over its threads, or its longest task. Memory is taken to keep up."""
    X, runs, gaps = real_rows(data_folder, name), [], []
    for _ in range(3):  # the sections are the same each time, and each one's best time counts
        start = time.perf_counter()
        runs.append(core.time_tasks(lambda: cluster(X, count, n_jobs=64)))
        gaps.append(time.perf_counter() - start - sum(seconds for seconds, _, _ in runs[-1]))
    sections = np.min(runs, axis=0)
    whole = min(gaps) + sections[:, 0].sum()
    serial = whole - sum(seconds for seconds, _, threads in sections if threads > 1)
    work, table = f"{name}, k={count:,}", "A model of many cores, from one thread's task times"
    record(table, {"Work": work, "Figure": "serial share", "Value": f"{100 * serial / whole:.1f}%"},
           100 * serial / whole, Target(4, 1.5, True))  # fmt: skip
    for cores, target in ((16, Target(9, 13)), (64, Target(18, 32))):
        parallel = sum(
            max(seconds / min(threads, cores), longest)
            for seconds, longest, threads in sections
            if threads > 1
        )
        gain = whole / (serial + parallel)
        record(
            table,
            {"Work": work, "Figure": f"speed-up on {cores} cores", "Value": f"{gain:.1f}×"},
            gain,
            target,
        )
