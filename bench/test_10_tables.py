"""Explaining clusters, and reading vector columns, arrays on disk and aligned text."""

import os
from functools import partial

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import zarr
from report import Target
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin
from workloads import blobs, by_command, name_of

from birch_fast import Birch

READERS = "Other sources, against their readers' own scans"
WITHIN = Target(1.5, 1.2, True)


@pytest.mark.parametrize("shape", [(200_000, 2, 100), (20_000, 384, 50)], ids=name_of)
def test_explaining(race, compare, shape):
    X = blobs(*shape)[0]
    model = Birch(shape[2]).fit(X)
    peer = KMeans(shape[2], init=model.cluster_centers_, max_iter=1).fit(X)
    contests = {
        "`cluster_distances` against `KMeans.transform`": (model.cluster_distances, peer.transform),
        "`representatives` against `pairwise_distances_argmin`": (
            model.representatives,
            partial(pairwise_distances_argmin, model.cluster_centers_),
        ),
    }
    for table, calls in contests.items():
        own, other = race(*(partial(call, X) for call in calls))
        compare(table, name_of(shape), own.seconds, other.seconds, Target(1.2, 2.5))


def scan_twice_and_write(scan, open_writer, target):
    """What the command cannot avoid."""
    for _ in scan():
        pass
    writer = None
    for batch in scan():
        batch = batch.append_column("cluster", pa.array(np.arange(len(batch)) % 100))
        writer = writer or open_writer(target, batch.schema)
        writer.write_batch(batch)
    writer.close()
    with open(target, "rb+") as file:
        os.fsync(file.fileno())


def race_the_command(race, compare, work, source, count, scan, open_writer):
    target = source.with_name("out.parquet" if source.suffix == ".parquet" else "out.csv")

    def afresh(call, *arguments):
        call(*arguments)
        target.unlink()

    own, reader = race(
        partial(afresh, by_command, "cluster", source, "-k", count, "-o", target),
        partial(afresh, scan_twice_and_write, scan, open_writer, target),
    )
    compare(READERS, work, own.seconds, reader.seconds, WITHIN)


def test_a_list_column(race, compare, tmp_path):
    shape, source = (50_000, 128, 50), tmp_path / "in.parquet"
    X = blobs(*shape)[0].astype("f4")
    vectors = pa.ListArray.from_arrays(np.arange(0, X.size + 1, shape[1]), X.ravel())
    pq.write_table(pa.table({"embedding": vectors}), source)
    race_the_command(race, compare, f"Parquet list column, {name_of(shape)}", source, shape[2],
                     lambda: pq.ParquetFile(source).iter_batches(2**14),
                     partial(pq.ParquetWriter, use_dictionary=["cluster"]))  # fmt: skip


def test_aligned_text(race, compare, tmp_path):
    """Arrow cannot read padded cells, so the baseline reads the same cells with single spaces."""
    shape, source, plain = (300_000, 4, 100), tmp_path / "in.txt", tmp_path / "plain.txt"
    X = blobs(*shape)[0]
    for path, form in ((source, "%12.6f"), (plain, "%.6f")):
        np.savetxt(path, X, form, header="a b c d", comments="")
    spaces = pyarrow.csv.ParseOptions(delimiter=" ")
    race_the_command(race, compare, f"aligned text, {name_of(shape)}", source, shape[2],
                     partial(pyarrow.csv.open_csv, plain, parse_options=spaces),
                     pyarrow.csv.CSVWriter)  # fmt: skip


@pytest.mark.parametrize("kind", ["HDF5", "HDF5 from disk", "compressed HDF5", "Zarr"])
def test_arrays_on_disk(race, compare, tmp_path, kind):
    shape, n_rows = (500_000, 16, 100), 2**15
    X, chunks = blobs(*shape)[0], (n_rows, shape[1])
    with h5py.File(tmp_path / "in.h5", "w") as file:
        if kind == "Zarr":
            array = zarr.create_array(tmp_path / "in.zarr", data=X, chunks=chunks)
        else:
            compression = "gzip" if kind == "compressed HDF5" else None
            array = file.create_dataset("X", data=X, chunks=chunks, compression=compression)

        def scan_twice():
            for start in [*range(0, len(X), 4 * n_rows)] * 2:
                array[start : start + 4 * n_rows]

        def after_evicting(call):
            file.flush()
            os.fsync(file.id.get_vfd_handle())
            os.posix_fadvise(file.id.get_vfd_handle(), 0, 0, os.POSIX_FADV_DONTNEED)
            call()

        calls = partial(Birch(shape[2]).fit, array), scan_twice
        own, reader = race(
            *(partial(after_evicting, call) if "disk" in kind else call for call in calls)
        )
    (in_memory,) = race(partial(Birch(shape[2]).fit, X))
    compare(READERS, f"{kind}, {name_of(shape)}", own.seconds, reader.seconds, WITHIN,
            **{"÷ a fit in memory": f"{own.seconds / in_memory.seconds:.2f}×"})  # fmt: skip
