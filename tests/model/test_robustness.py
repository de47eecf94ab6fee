"""Running out of memory, interruptions, threads, processes and degenerate data."""

import multiprocessing
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from helpers import (
    ari,
    assert_summarizes,
    blobs,
    measures_memory,
    needs_linux,
    python_command,
    run_python,
)
from numpy.testing import assert_allclose, assert_array_equal

from birch_fast import Birch, CFTree, cluster


@measures_memory
@pytest.mark.parametrize("parameters", ["0.0", "0.0, branching_factor=2", "max_subclusters=10**8"])
def test_running_out_of_memory_leaves_a_usable_tree(parameters):
    code = f"""
        import resource, numpy, birch_fast
        X = numpy.random.default_rng(0).normal(size=(600000, 20))
        tree = birch_fast.CFTree(20, {parameters}).insert(X[:10])
        failures = 0
        for call in (lambda: tree.insert(X), tree.copy, lambda: tree.merge(tree), lambda: tree.condense(9)):
            used = int(open("/proc/self/statm").read().split()[0]) * 4096
            resource.setrlimit(resource.RLIMIT_AS, (used + (10**5 if failures else 6 * 10**7), -1))
            try:
                call()
            except MemoryError:
                failures += 1
            resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
            tree.check()
        before = tree.weights.sum()
        tree.insert(X[:1000]).check()
        print(failures >= 3, 10 < before, tree.weights.sum() - before)
    """
    assert run_python(code) == "True True 1000.0"


@needs_linux
@pytest.mark.parametrize("threshold", ["auto", 0.01])
def test_ctrl_c_leaves_a_usable_tree(threshold):
    rows = np.random.default_rng(0).normal(size=5 * 10**6)
    endless = np.lib.stride_tricks.sliding_window_view(rows, 40)  # far more than the timer allows
    tree = CFTree(40, threshold, distance="manhattan").insert(endless[:100])

    def interrupt_once_inserting(*_):
        if tree._summary.core.version == version:
            signal.setitimer(signal.ITIMER_REAL, 0.02)
        else:
            raise KeyboardInterrupt

    version, previous = (
        tree._summary.core.version,
        signal.signal(signal.SIGALRM, interrupt_once_inserting),
    )
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            tree.insert(endless)
    finally:
        signal.signal(signal.SIGALRM, previous)
    tree.check()
    before = tree.weights.sum()
    assert 100 < before < len(endless)
    assert tree.insert(endless[:500]).weights.sum() == before + 500


def test_a_callback_cannot_deadlock_the_tree():
    model = Birch(3, threshold=0.3).partial_fit(np.zeros((1, 8)))
    model.set_params(progress=lambda _, done, total: 0 < done < total and len(model.tree_))
    with pytest.raises(RuntimeError, match="in the middle of a call"):
        model.partial_fit(np.random.default_rng(0).normal(size=(10**6, 8)))
    model.tree_.check()


@needs_linux
def test_a_process_killed_during_save_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "tree"
    CFTree(3).save(path)
    code = f"""
        import os, signal, zipfile, numpy, birch_fast
        zipfile.ZipFile.close = lambda self: os.kill(os.getpid(), signal.SIGKILL)
        birch_fast.CFTree(2, 0.0).insert(numpy.random.rand(9000, 2)).save({str(path)!r})
    """
    assert subprocess.run(python_command(code), cwd=tmp_path).returncode == -signal.SIGKILL
    assert CFTree.load(path).n_features == 3


@pytest.mark.parametrize("threshold", ["auto", 0.1])
def test_eight_threads_on_one_tree_lose_no_weight(threshold):
    X, _ = blobs(80000)
    tree = CFTree(2, threshold)

    def work(part):
        for batch in np.split(part, 10):
            tree.insert(batch[:-20])
            for row in batch[-20:]:
                tree.insert(row)
            assert tree.nearest(batch)[1].max() < 5 and tree.leaves()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, np.split(X, 8)))
    tree.check()
    assert_summarizes(tree, X)


def test_of_two_threads_that_cannot_both_fit_one_is_refused_whole():
    rows = [np.c_[np.arange(1000.0) + offset, np.zeros(1000)] for offset in (0, 5000)]
    for _ in range(10):
        tree = CFTree(2, max_diameter=0.1, max_subclusters=1500)
        with ThreadPoolExecutor(2) as pool:
            failures = [job.exception() for job in [pool.submit(tree.insert, X) for X in rows]]
        assert failures.count(None) == 1 and len(tree) == 1000


def fit_blobs(_=None):
    return cluster(blobs(100000)[0], 4, n_jobs=2).centers


@needs_linux
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fitting_after_a_fork():
    expected = fit_blobs()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert_array_equal(pool.map_async(fit_blobs, range(2)).get(60), [expected] * 2)


@needs_linux
def test_a_fork_while_a_traceback_holds_the_threads():
    code = """
        import os, signal, numpy, birch_fast
        X = numpy.random.default_rng(0).normal(size=(100000, 8))
        model = birch_fast.cluster(X, 20, n_jobs=2)
        X[-1, 0] = numpy.nan
        try:
            model.predict(X)
        except ValueError:
            child = os.fork()
            signal.alarm(30)
        if child:
            print(os.waitpid(child, 0)[1])
    """
    assert run_python(code, PYTHONWARNINGS="ignore") == "0"


@needs_linux
def test_threads_serve_the_next_call_and_then_end():
    code = """
        import os, time, numpy, birch_fast
        X = numpy.random.default_rng(0).normal(size=(20000, 8))
        count = lambda: len(os.listdir("/proc/self/task"))
        before, expected = count(), birch_fast.cluster(X, 5, n_jobs=1).inertia
        for pause in numpy.linspace(0, 0.04, 40):  # on both sides of the time that they wait
            assert birch_fast.cluster(X, 5, n_jobs=4).inertia == expected
            time.sleep(pause)
        deadline = time.monotonic() + 30
        while count() > before and time.monotonic() < deadline:
            time.sleep(0.01)
        print(count() - before)
    """
    assert run_python(code) == "0"


def test_fitting_in_joblib_workers():
    X, _ = blobs(200000)  # large enough to arrive as a read-only memory map
    models = joblib.Parallel(2)(joblib.delayed(Birch(4).fit)(X) for _ in range(2))
    assert_array_equal(models[1].labels_, Birch(4).fit_predict(X))


@measures_memory
def test_a_thousand_fits_leak_nothing():
    code = """
        import ctypes, gc, os, sys, time, numpy, birch_fast, scipy.sparse
        X = numpy.random.default_rng(0).normal(size=(2500, 3))
        wide = scipy.sparse.random(300, 100, 0.05, "csr", random_state=0)
        bad = numpy.r_[X, [[numpy.nan] * 3]].astype("f4")
        options = [{}, {"threshold": 0.3}, {"outliers": True}, {"linkage": "single", "order": "canonical"}]

        class Usage(ctypes.Structure):
            _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped e f used g h".split()]

        def run(count):
            for i in range(count):
                rows = wide if i % 5 == 0 else X.astype("f4")
                model = birch_fast.cluster(rows, 3, max_subclusters=300, **options[i % 4])
                model.transform(rows[:9]), model.tree.copy().root
                try:
                    birch_fast.cluster(bad, 3, order="given", max_subclusters=100)
                except ValueError:
                    pass
            gc.collect()
            time.sleep(0.1)
            measure = ctypes.CDLL(None).mallinfo2
            measure.restype = Usage
            usage = measure()
            return usage.used + usage.mapped, sys.getallocatedblocks(), len(os.listdir("/proc/self/task"))

        print(*numpy.subtract(*[run(100), run(1000)][::-1]))
    """
    n_bytes, n_objects, n_threads = map(int, run_python(code).split())
    assert (n_bytes < 100000, n_objects < 900, n_threads) == (True, True, 0)


N = 20000
NOISE = np.random.default_rng(0).normal(size=(N, 2))
DEGENERATE = {
    "one row": np.ones((1, 3)),
    "one feature": NOISE[:, :1],
    "constant columns": np.c_[NOISE, np.full((N, 30), 7.0)],
    "all rows equal": np.full((N, 2), 0.3),
    "sorted": np.arange(N, dtype=float)[:, None],
    "growing": np.geomspace(1e-100, 1e100, N)[:, None],
    "shrinking": np.geomspace(1e100, 1e-100, N)[:, None],
    "columns far apart in scale": NOISE * [1e-6, 1e6],
    "all far from each other": np.eye(600),
}


@pytest.mark.filterwarnings("ignore:Found . clusters")
@pytest.mark.parametrize(
    "more", [{}, {"branching_factor": 2}, {"branching_factor": 2, "threshold": 0.0}], ids=str
)
@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_data_gives_a_sound_tree_of_bounded_size(name, more):
    X = DEGENERATE[name]
    model = cluster(X, 3, order="given", **more)
    model.tree.check()
    assert_summarizes(model.tree, X)
    assert len(set(model.labels)) == min(3, len(np.unique(X, axis=0)))
    assert len(model.tree._summary.core.state()["counts"]) <= 32 * len(model.tree) + 4096


@pytest.mark.parametrize("more", [{}, {"split_factor": 1e-3}, {"merge_refinement": True}], ids=str)
def test_nodes_of_two_entries_do_not_split_at_every_level_for_ever(rng, more):
    X = rng.normal(size=(8000, 64))
    tree = CFTree(64, 0.0, branching_factor=2, **more).insert(X[:4000])
    nbytes = tree.nbytes
    tree.insert(X[4000:]).check()
    assert_summarizes(tree, X)
    assert tree.height < 300 and tree.nbytes < 3 * nbytes


@pytest.mark.parametrize("threshold", ["auto", 0.5])
def test_weights_from_tiny_to_huge(rng, threshold):
    (X, labels), weights = blobs(N), 10 ** rng.uniform(-12, 12, N)
    model = cluster(X, 4, sample_weight=weights, threshold=threshold)
    model.tree.check()
    assert_summarizes(model.tree, X, weights)
    assert ari(labels, model.labels) > 0.999


def test_counts_beyond_two_to_the_31():
    X, _ = blobs(N)
    state = CFTree(2).insert(X, 2**17)._summary.state()
    state.arrays["tree_integers"][0] = 2**31 - 100
    tree = CFTree._from_state(state).insert(X)
    assert (tree.weights.sum(), tree._summary.core.facts()["n_rows"]) == (
        N * 2**17 + N,
        2**31 - 100 + N,
    )


@pytest.mark.skipif(not os.environ.get("BIRCH_FAST_LONG"), reason="a minute: set BIRCH_FAST_LONG=1")
def test_a_stream_of_more_than_two_to_the_31_rows():
    batch, model, started = blobs(2**22)[0], Birch(4), time.monotonic()
    for _ in range(2**9 + 1):
        model.partial_fit(batch)
    print(f"{time.monotonic() - started:.0f} s")
    model.tree_.check()
    assert model.cluster_weights_.sum() == 2**31 + 2**22
    assert_allclose(model.cluster_radii_, np.sqrt(2), rtol=0.01)
