"""The command on large files, and what Dask moves between workers."""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from report import Target, duration
from workloads import blobs

from birch_fast import CFTree, cluster
from birch_fast._clustering import model_of
from birch_fast._input import rows_of
from birch_fast._runtime import core

# What the command cannot avoid: two scans by its reader, and writing the output durably.
TABLE_BASELINE = """
import os, sys, numpy as np, pyarrow as pa, pyarrow.csv as csv, pyarrow.parquet as pq
source, target = sys.argv[1:]
is_csv = source.endswith(".csv")
def scan(**types):
    if is_csv:
        return csv.open_csv(source, convert_options=csv.ConvertOptions(column_types=types))
    return pq.ParquetFile(source).iter_batches(2**18)
for batch in scan():
    pass
writer = None
for batch in scan():
    batch = batch.append_column("cluster", pa.array(np.arange(len(batch)) % 100))
    writer = writer or (csv.CSVWriter(target, batch.schema) if is_csv else
                        pq.ParquetWriter(target, batch.schema, use_dictionary=["cluster"]))
    writer.write_batch(batch)
writer.close()
os.fsync(os.open(target, os.O_RDWR))
"""
ARRAY_BASELINE = """
import os, sys, numpy as np
X = np.load(sys.argv[1], mmap_mode="r")
X.max()
with open(sys.argv[2], "wb") as file:
    for start in range(0, len(X), 2**20):
        X[start : start + 2**20].max()
        file.write(np.arange(len(X[start : start + 2**20])).data)
    os.fsync(file.fileno())
"""


def run_and_watch(*arguments):
    """Seconds, and the most megabytes that were the process's own and not mapped file pages."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            own = Path(f"/proc/{process.pid}/status").read_text().partition("RssAnon:")[2].split()
            peak = max(peak, int(own[0]) if own else 0)
            time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - start, peak * 1024 / 1e6


def write_file(path, n_millions):
    X = blobs(10**6, 4, 100)[0]
    parts = (
        (X + np.random.default_rng(part).normal(0, 0.1, X.shape)).round(6)
        for part in range(n_millions)
    )
    if path.suffix == ".npy":
        array = np.lib.format.open_memmap(path, "w+", np.float64, (n_millions * 10**6, 4))
        for at, part in enumerate(parts):
            array[at * 10**6 :][: 10**6] = part
        return array.flush()
    schema = pa.schema(dict.fromkeys("abcd", pa.float64()))
    opener = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with opener(path, schema) as writer:
        for part in parts:
            writer.write_table(pa.table(list(part.T), schema=schema))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("suffix", "n_millions", "cached"),
    [(".npy", 100, True), (".npy", 100, False), (".parquet", 20, True), (".csv", 20, True)],
)
def test_the_command(request, tmp_path, compare, suffix, n_millions, cached):
    n_millions //= 1 if request.config.getoption("--large") else 5
    source, target = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    write_file(source, n_millions)
    baseline = ARRAY_BASELINE if suffix == ".npy" else TABLE_BASELINE
    command = "-m", "birch_fast", "cluster", source, "-k", "100", "-o", target
    runs = []
    for arguments in [("-c", baseline, source, target), command] * (4 if suffix == ".npy" else 2):
        with open(source, "rb") as file:
            os.fsync(file.fileno())
            if not cached:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        runs.append(run_and_watch(*arguments))
        target.unlink()
    source.unlink()
    work = f"{n_millions}M × 4, {suffix}" + ("" if cached else ", from disk")
    compare("The command, against its reader's two scans and one write", work,
            min(runs[1::2])[0], min(runs[::2])[0], Target(1.5, 1.2, True),
            **{"Own memory": f"{max(run[1] for run in runs[1::2]):.0f} MB"})  # fmt: skip


@pytest.mark.parametrize(
    "shape", [(1_000_000, 2, 100), (1_000_000, 16, 100), (200_000, 128, 100)], ids=str
)
def test_what_a_dask_partition_costs(race, record, shape):
    X, _ = blobs(*shape)
    (building,) = race(lambda: CFTree(shape[1], max_subclusters=1000, n_jobs=1).insert(X))
    tree = building.result
    labeller = model_of(cluster(tree, shape[2])).partition().labeller
    merging, scanning = race(
        lambda: tree.copy().merge(tree),
        lambda: labeller.scan(core.Detail.OFFSETS, None, rows_of(X), core.ThreadPool(1)),
    )
    columns = {
        "Partition": f"{shape[0]:,} × {shape[1]}, {X.nbytes / 1e6:.0f} MB",
        "Its tree": f"{len(pickle.dumps(tree)) / 1000:.0f} kB",
        "Its sums, each scan": f"{len(pickle.dumps(scanning.result)) / 1000:.0f} kB",
        "Build": duration(building.seconds),
        "Merge": duration(merging.seconds),
        "Scan": duration(scanning.seconds),
    }
    record("One Dask partition on one thread, k=100", columns)
