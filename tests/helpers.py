"""Data to test on, and slow, plain references to test against."""

import os
import subprocess
import sys
import tempfile
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score as ari

CORNERS = np.array([[0.0, 0], [0, 10], [10, 0], [10, 10]])

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals or /proc")
# AddressSanitizer reserves terabytes of address space, and keeps freed memory.
measures_memory = pytest.mark.skipif(
    sys.platform != "linux" or "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="needs Linux's own accounts of memory",
)


def blobs(n, centers=CORNERS, spread=1.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(len(centers), size=n)
    return centers[labels] + spread * rng.normal(size=(n, centers.shape[1])), labels


def random_blobs(n, n_features, n_clusters, seed=0):
    centers = np.random.default_rng(seed + 1000).normal(0, 4, (n_clusters, n_features))
    return blobs(n, centers, seed=seed)


def sse_of(X, labels):
    return sum(
        X[labels == label].var(axis=0).sum() * np.sum(labels == label) for label in set(labels)
    )


def nearest(X, centers):
    return cdist(X, centers, "sqeuclidean").argmin(axis=1)


def assert_same_partition(first, second):
    assert ari(first, second) == 1


def assert_same_set(first, second, atol=1e-9):
    assert first.shape == second.shape
    distances = cdist(first, second, "chebyshev")
    assert distances.min(axis=0).max() <= atol
    assert distances.min(axis=1).max() <= atol


def assert_same_tree(first, second):
    for name in ("centers", "weights", "sse", "threshold", "height", "outlier_weight"):
        assert_array_equal(getattr(first, name), getattr(second, name), err_msg=name)


def assert_summarizes(tree, X, weights=None):
    """The subclusters have the weight, mean and sum of squares of the rows."""
    weights = np.ones(len(X)) if weights is None else weights
    mean = np.average(X, axis=0, weights=weights)
    total = weights @ ((X - mean) ** 2).sum(axis=1)
    assert_allclose(tree.weights.sum(), weights.sum(), rtol=1e-9)
    assert_allclose(
        np.average(tree.centers, axis=0, weights=tree.weights), mean, atol=1e-9 * np.abs(X).max()
    )
    between = tree.weights @ ((tree.centers - mean) ** 2).sum(axis=1)
    assert_allclose(between + tree.sse.sum(), total, rtol=1e-7, atol=1e-20)


def measure(kind, a, b):
    """A measure between two sets of points, from its definition."""
    union = np.r_[a, b]
    n, squares = len(union), cdist(union, union, "sqeuclidean")
    if kind == "euclidean":
        return np.linalg.norm(a.mean(axis=0) - b.mean(axis=0))
    if kind == "manhattan":
        return np.abs(a.mean(axis=0) - b.mean(axis=0)).sum()
    if kind == "intercluster":
        return np.sqrt(squares[: len(a), len(a) :].mean())
    if kind in ("intracluster", "diameter"):
        return np.sqrt(squares.sum() / (n * (n - 1)))
    if kind == "radius":
        return np.sqrt(union.var(axis=0).sum())
    assert kind == "variance"
    whole, first, second = (len(part) * part.var(axis=0).sum() for part in (union, a, b))
    return np.sqrt(max(whole - first - second, 0))


def build_extension(folder, name, source):
    """Compile Cython source against the installed package."""
    (folder / f"{name}.pyx").write_text(source)
    command = [sys.executable, "-m", "Cython.Build.Cythonize", "-3", "-i", f"{name}.pyx"]
    subprocess.run(command, cwd=folder, check=True, env=os.environ | {"CFLAGS": "-O0"})


def python_command(code):
    return [sys.executable, "-c", textwrap.dedent(code)]


def run_python(code, **environment):
    """Run code in a new process, away from the checkout, and return what it prints."""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            python_command(code), capture_output=True, text=True, cwd=folder,
            env=os.environ | environment, timeout=600,
        )  # fmt: skip
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


PEAK_MEGABYTES = """
        def peak_megabytes():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1000
"""
