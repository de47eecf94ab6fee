"""Thousands of clusters, against SuperKMeans and faiss."""

from functools import partial

import faiss
import numpy as np
import pytest
from report import Target, duration
from workloads import (
    blobs,
    by_command,
    in_new_process,
    places,
    real_rows,
    settings,
    sse,
    super_k_means,
)

from birch_fast import Birch, cluster

# The rows, the count, the speed-up wanted, and the SSE that version 0.1.0 reached
WORK = [
    ("wordnet", 343, Target(1.25, 2.5), 79138.6),
    ("wordnet", 1024, Target(1, 2), 71499.1),
    ("wordnet", 4096, Target(1, 2), 60951.7),
    ("wordnet", 16384, Target(1, 2.5), 44935.0),
    ("fashion_mnist", 1024, Target(1.25, 3), 6.63116e10),
    ("patches", 2000, Target(1.5, 4), 8.81856e9),
    ("patches", 10000, Target(1.5, 4), 6.22681e9),
    ("places", 20000, Target(4, 10), 6.45381e06),
]


@pytest.mark.parametrize(
    ("name", "count", "target", "earlier_sse"), WORK, ids=[f"{w[0]}-{w[1]}" for w in WORK]
)
def test_many_clusters(
    race, compare, record, data_folder, tmp_path, name, count, target, earlier_sse
):
    X, work = real_rows(data_folder, name), f"{name}, k={count:,}"
    np.save(tmp_path / "rows.npy", X)
    command = partial(
        by_command, "cluster", tmp_path / "rows.npy", "-k", count, "-o", tmp_path / "out.npy"
    )
    own = race(lambda: Birch(count).fit_predict(X), lambda: cluster(X, count).labels, command)
    (tmp_path / "rows.npy").unlink()
    seconds, error = super_k_means(
        f"real_rows(Path({str(data_folder.resolve())!r}), {name!r})", count
    )
    ours = max(
        sse(X, labels) for labels in (own[0].result, own[1].result, np.load(tmp_path / "out.npy"))
    )
    more = {
        "`cluster`": f"{seconds / own[1].seconds:.2f}×",
        "The command": f"{seconds / own[2].seconds:.2f}×",
        "SSE ÷ peer's": f"{ours / error:.3f}",
    }
    slowest = seconds / max(each.seconds for each in own)
    compare(
        "Many clusters against SuperKMeans", work, own[0].seconds, seconds, target, slowest, **more
    )
    record("SSE of many clusters, divided by that of version 0.1.0",
           {"Work": work, "Ratio": f"{ours / earlier_sse:.4f}"}, ours / earlier_sse, Target(1.005, 0.99, True))  # fmt: skip


@pytest.mark.parametrize(
    ("name", "count"), [("kddcup99", 23), ("fashion_mnist", 10), ("wordnet", 45), ("patches", 100)]
)
def test_few_clusters(race, compare, data_folder, name, count):
    X = real_rows(data_folder, name)

    def by_faiss():
        model = faiss.Kmeans(X.shape[1], count, niter=10)
        model.train(X)
        return model.assign(X)[1]

    own, peer = race(lambda: Birch(count).fit_predict(X), by_faiss)
    more = {"SSE ÷ peer's": f"{sse(X, own.result) / sse(X, peer.result):.3f}"}
    compare("Few clusters against faiss", f"{name}, k={count}", own.seconds, peer.seconds,
            Target(0.7, 1.5), **more)  # fmt: skip


GROWING = {
    "places": lambda n, count: places(n, np.random.default_rng(settings["seed"])),
    "uniform, 4 features": lambda n, count: np.random.default_rng(settings["seed"]).random((n, 4)),
    "blobs, 16 features": lambda n, count: blobs(n, 16, count)[0],
}


@pytest.mark.parametrize("name", GROWING)
def test_ten_times_the_rows_and_the_clusters(race, record, name):
    sizes = (100_000, 2000), (1_000_000, 20000)
    few, many = race(*(partial(cluster, GROWING[name](*size), size[1]) for size in sizes))
    growth = many.seconds / few.seconds
    columns = {"Rows": name, "100k, k=2,000": duration(few.seconds),
               "1M, k=20,000": duration(many.seconds), "Growth": f"{growth:.1f}×"}  # fmt: skip
    record("Growth with the rows and the clusters together", columns, growth, Target(20, 13, True))


@pytest.mark.parametrize(
    ("n", "n_features", "count"), [(2_000_000, 2, 200_000), (1_000_000, 384, 30_000)]
)
def test_the_largest(request, record, n, n_features, count):
    if not request.config.getoption("--large"):
        pytest.skip("needs --large")
    rows = f"blobs({n}, {n_features}, {count // 10})[0].astype('f4')"
    megabytes, seconds = in_new_process(
        f"X = {rows}; blobs.cache_clear()\n"
        f"print(peak_megabytes(lambda: timeit.timeit(lambda: birch_fast.cluster(X, {count}), number=1)))"
    )
    columns = {"Work": f"{n:,} × {n_features}, k={count:,}", "Ours": duration(seconds),
               "SuperKMeans": duration(super_k_means(rows, count, 1)[0]), "MB beyond X": f"{megabytes:.0f}"}  # fmt: skip
    record("The largest fits, beside SuperKMeans", columns, megabytes, Target(2000, 1000, True))


def test_recall_of_an_inverted_file(record, data_folder, tmp_path):
    rows, count = real_rows(data_folder, "wordnet"), 1024
    X, queries = np.delete(rows, np.s_[::100], axis=0), rows[::100].copy()
    truth = faiss.knn(queries, X, 10)[1]
    np.save(tmp_path / "rows.npy", X)
    super_k_means(
        f"np.load({str(tmp_path / 'rows.npy')!r})",
        count,
        1,
        f"np.save({str(tmp_path / 'centers.npy')!r}, centers)",
    )
    by_faiss = faiss.Kmeans(X.shape[1], count, niter=10)
    by_faiss.train(X)
    trained = {"birch_fast": cluster(X, count, compute_labels=False).centers,
               "SuperKMeans": np.load(tmp_path / "centers.npy"), "faiss": by_faiss.centroids}  # fmt: skip
    for name, centers in trained.items():
        quantizer = faiss.IndexFlatL2(X.shape[1])
        quantizer.add(centers.astype("f4"))
        index = faiss.IndexIVFFlat(quantizer, X.shape[1], count)
        index.add(X)
        scanned, recalls = [], []
        for index.nprobe in (2, 4, 6, 8, 12, 16, 24, 32, 48, 64):
            faiss.cvar.indexIVF_stats.reset()
            found = index.search(queries, 10)[1]
            scanned.append(faiss.cvar.indexIVF_stats.ndis / len(queries))
            recalls.append(np.mean((found[:, :, None] == truth[:, None]).any(axis=1)))
        columns = {
            f"{n:,} scanned": f"{np.interp(n, scanned, recalls):.3f}" for n in (500, 2000, 5000)
        }
        record(
            "Recall@10 of a faiss IVF index on wordnet, by vectors scanned",
            {"Centres from": name, **columns},
        )
