"""The data that the benchmarks run on, and the peers at their best settings."""

import ast
import contextlib
import ctypes
import functools
import io
import os
import subprocess
import sys
import zlib
from pathlib import Path

import betula_cluster
import numpy as np
from sklearn.metrics import adjusted_rand_score

from birch_fast._runtime import count_threads
from birch_fast.cli import main

CORES = count_threads(None)
SHAPES = [(2_000_000, 2, 100), (1_000_000, 16, 100), (500_000, 128, 100), (100_000, 768, 50)]

# The cluster counts that public sets are usually run with. Others take theirs from their labels.
USUAL_COUNTS = {"birch3": 100, "china_pixels": 64, "skin": 16, "kddcup99_10pct": 23}
settings = {"seed": 0}


def name_of(shape):
    n, n_features, count = shape
    rows = f"{n // 10**6}M" if n >= 10**6 else f"{n // 1000}k"
    return f"{rows} × {n_features}, k={count}"


@functools.lru_cache(1)
def blobs(n, n_features, count, kind="shuffled"):
    """Unit Gaussians: on a grid of spacing 6 in the plane, else with centres from N(0, 3²)."""
    rng = np.random.default_rng([settings["seed"], n, n_features, zlib.crc32(kind.encode())])
    centers = rng.normal(0, 3, (count, n_features))
    if n_features == 2:
        centers = 6.0 * np.stack(divmod(np.arange(count), int(np.ceil(count**0.5))), axis=1)
    sizes = 1 / np.arange(1, count + 1) ** 1.5 if kind == "skewed sizes" else np.ones(count)
    labels = rng.choice(count, n, p=sizes / sizes.sum())
    if kind == "sorted":
        labels.sort()
    X = rng.standard_normal((n, n_features))
    if kind != "no clusters":
        X += centers[labels]
    if kind == "duplicates":
        picks = rng.integers(n // 200, size=n)
        X, labels = X[picks], labels[picks]
    return X, None if kind == "no clusters" else labels


def load_set(path):
    with np.load(path) as file:
        X, labels = np.ascontiguousarray(file["X"], np.float64), file.get("y")
    if path.stem.startswith("kddcup"):  # counts that span nine orders of magnitude
        X = np.log1p(X)
    return X, labels, USUAL_COUNTS.get(path.stem) or (16 if labels is None else len(set(labels)))


def places(n, rng):
    """Kilometres on a map: towns of very uneven sizes, in regions of uneven density."""
    n_towns = n // 50
    regions = rng.uniform(0, 4000, (n_towns // 30 + 1, 2)) * np.sqrt(n / 235_000)
    towns = regions[rng.integers(len(regions), size=n_towns)] + rng.normal(0, 120, (n_towns, 2))
    sizes = rng.lognormal(0, 1.5, n_towns)
    chosen = rng.choice(n_towns, n, p=sizes / sizes.sum())
    return towns[chosen] + rng.normal(size=(n, 2)) * 6 * sizes[chosen, None] ** 0.4


@functools.lru_cache(1)
def real_rows(folder, name):
    """float32 rows of the kinds that people cut into many clusters."""
    rng = np.random.default_rng(0)
    if name == "places":
        return places(235_000, rng).astype("f4")
    if name == "patches":
        photo = np.load(folder / "china_pixels.npz")["X"].reshape(427, 640, 3)
        windows = np.lib.stride_tricks.sliding_window_view(photo, (6, 6), (0, 1)).reshape(-1, 108)
        return windows[rng.permutation(len(windows))[:250_000]].astype("f4")
    X = np.load(next(folder.glob(f"{name}*.npz")))["X"].astype("f4")
    return (
        np.log1p(X) if name == "kddcup99" else X / np.float32(423.391) if name == "wordnet" else X
    )


def rotated_gaussians(n, n_features, count):
    rng = np.random.default_rng([settings["seed"], n, n_features])
    labels, X = rng.integers(count, size=n), rng.standard_normal((n, n_features))
    for label in range(count):
        rotation = np.linalg.qr(rng.normal(size=(n_features, n_features)))[0]
        stretched = X[labels == label] * np.geomspace(0.3, 3, n_features) @ rotation
        X[labels == label] = stretched + rng.normal(0, 20 / n_features**0.5, n_features)
    return X, labels


def betula(X, count):
    return betula_cluster.fit_predict(
        X, count, method="kmeans", feature="spherical", max_leaves=max(1000, 2 * count),
        n_shards=CORES,
    )  # fmt: skip


# SuperKMeans has a process of its own, since it can abort.
SUPER_K_MEANS = """
import superkmeans, time
X, best = {rows}, np.inf
for _ in range({repeats}):
    start = time.perf_counter()
    model = superkmeans.SuperKMeans({count}, X.shape[1])
    centers = model.train(X)
    labels = model.assign(X, centers)
    best = min(best, time.perf_counter() - start)
{more}
print((best, sse(X, labels)))
"""


def super_k_means(rows, count, repeats=3, more=""):
    return in_new_process(SUPER_K_MEANS.format(rows=rows, count=count, repeats=repeats, more=more))


def sse(X, labels):
    """About each cluster's own mean, whatever centres the clusterer holds."""
    order = np.argsort(labels, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    return float(sum(len(part) * X[part].var(axis=0, dtype=np.float64).sum() for part in parts))


def by_command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(list(map(str, arguments))) == 0


def in_new_process(code, **environment):
    """Run code that has this module's names, and return the Python value that it prints."""
    start = f"from workloads import *; import birch_fast, timeit; settings['seed'] = {settings['seed']}\n"
    command, folder = [sys.executable, "-c", start + code], Path(__file__).parent
    printed = subprocess.check_output(command, cwd=folder, env=os.environ | environment, text=True)
    return ast.literal_eval(printed.splitlines()[-1])


def peak_megabytes(call):
    """What a call adds to the process's resident memory at its peak, and its result."""

    def read(name):
        return int(Path("/proc/self/status").read_text().split(name)[1].split()[0]) * 1024

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, result = read("VmRSS:"), call()
    return (read("VmHWM:") - before) / 1e6, result


def quality(X, truth, ours, theirs):
    """Table columns that set our labels beside a peer's."""
    columns = {"SSE ÷ peer's": f"{sse(X, ours) / sse(X, theirs):.3f}", "ARI (peer's)": ""}
    if truth is not None:
        scores = (adjusted_rand_score(truth, labels) for labels in (ours, theirs))
        columns["ARI (peer's)"] = "{:.3f} ({:.3f})".format(*scores)
    return columns
