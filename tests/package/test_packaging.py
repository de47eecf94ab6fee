"""What other packages build on: the Cython interface, the stubs and the version."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from helpers import build_extension, needs_linux, run_python

import birch_fast

CONSUMER = """
# cython: language_level=3, boundscheck=False
from birch_fast cimport cython_api as bf

cdef extern from "Python.h":
    int PyGILState_Check() nogil

import numpy as np


def summarize(const double[:, ::1] rows, double threshold):
    cdef Py_ssize_t count, n = rows.shape[0], d = rows.shape[1]
    cdef double[:, ::1] centers = np.empty((n, d))
    cdef double[::1] weights = np.empty(n), sse = np.empty(n), distances = np.empty(n)
    cdef Py_ssize_t[::1] nearest = np.empty(n, np.intp)
    cdef bf.Tree first = NULL, second = NULL
    cdef bint had_the_gil = True
    try:
        with nogil:
            had_the_gil = PyGILState_Check()
            first, second = bf.tree_create(d, threshold, 50, 0), bf.tree_create(d, threshold, 50, 0)
            bf.tree_insert(first, &rows[0, 0], n // 2, NULL)
            bf.tree_insert(second, &rows[n // 2, 0], n - n // 2, NULL)
            bf.tree_merge(first, second)
            bf.tree_nearest(first, &rows[0, 0], n, &nearest[0], &distances[0])
            count = bf.tree_export(first, 0, NULL, NULL, NULL)
            bf.tree_export(first, count, &centers[0, 0], &weights[0], &sse[0])
    finally:
        bf.tree_free(first)
        bf.tree_free(second)
    assert not had_the_gil
    return centers.base[:count], weights.base[:count], nearest.base, distances.base
"""


@needs_linux
def test_another_package_can_cimport_the_tree(tmp_path):
    build_extension(tmp_path, "consumer", CONSUMER)
    code = f"""
        import sys
        sys.path.append({str(tmp_path)!r})
        import consumer, numpy as np, pytest, birch_fast
        from scipy.spatial.distance import cdist

        X = np.random.default_rng(0).normal(size=(20000, 3))
        for given, threshold in ((0.4, 0.4), (-1, "auto")):
            centers, weights, nearest, distances = consumer.summarize(X, given)
            assert weights.sum() == len(X) and len(centers) <= 2000
            assert np.array_equal(nearest, cdist(X, centers).argmin(axis=1))
            assert np.allclose(distances, cdist(X, centers).min(axis=1))
            halves = [birch_fast.CFTree(3, threshold, order="given").insert(x) for x in np.split(X, 2)]
            assert np.array_equal(centers, halves[0].merge(halves[1]).centers)
        X[7, 2] = np.nan
        with pytest.raises(ValueError, match="NaN at row 7, column 2"):
            consumer.summarize(X, 0.4)
        print("done")
    """
    assert run_python(code) == "done"


def test_the_stubs_match_the_compiled_modules(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nignore_errors = true\nignore_missing_imports = true\n"
    )
    modules = ["birch_fast._core_baseline", "birch_fast._cpu", "birch_fast._dendrogram"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy.stubtest", "--mypy-config-file", "mypy.ini", "--concise", *modules],
        cwd=tmp_path, capture_output=True, text=True,
    )  # fmt: skip
    assert done.returncode == 0, done.stdout + done.stderr
    assert (Path(birch_fast.__file__).parent / "py.typed").exists()


def test_the_version_is_the_distributions():
    assert birch_fast.__version__ == version("birch-fast")


def test_the_package_imports_from_the_root_of_a_checkout():
    code = "import birch_fast; print(birch_fast.cluster([[0], [1], [9]], 2).n_clusters)"
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).strip()
        == b"2"
    )
