"""What other inputs, options, batch sizes, thread counts and SIMD levels cost."""

import sys
from functools import partial

import betulars
import numpy as np
import pandas as pd
import pytest
from report import Target, ratios
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score
from workloads import SHAPES, betula, blobs, in_new_process, name_of

from birch_fast import Birch, CFTree
from birch_fast._cpu import supported_levels

FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "uint8": lambda X: X.astype(np.uint8),
    "Fortran order": np.asfortranarray,
    "DataFrame": pd.DataFrame,
}
OPTIONS = [
    *({"distance": name} for name in ("manhattan", "intercluster", "intracluster", "variance")),
    {"absorption": "radius"}, {"sample_weight": 2.5}, {"outliers": True}, {"normalize": True},
    {"feature_scale": "standard"}, {"order": "canonical"}, {"merge_refinement": True},
]  # fmt: skip


@pytest.mark.parametrize("shape", SHAPES, ids=name_of)
def test_input_forms(race, record, shape):
    X = np.clip(
        blobs(*shape)[0] * (3.5 if shape[1] == 2 else 8) + (20 if shape[1] == 2 else 128), 0, 255
    ).round()
    forms = X, *(convert(X) for convert in FORMS.values())
    base, *others = race(*(partial(Birch(shape[2]).fit_predict, rows) for rows in forms))
    costs = {name: each.seconds / base.seconds for name, each in zip(FORMS, others, strict=True)}
    record("Cost of other inputs, against C-ordered float64", *ratios(name_of(shape), costs, max),
           Target(1.3, 1, True))  # fmt: skip


@pytest.mark.parametrize("option", OPTIONS, ids=str)
def test_options(race, record, option):
    parameters, costs = dict(option), {}
    weight = parameters.pop("sample_weight", None)
    for shape in [(1_000_000, 2, 100), (500_000, 16, 100), (200_000, 128, 100)]:
        (X, _), count = blobs(*shape), shape[2]
        weights = weight and np.random.default_rng(0).uniform(0, weight, len(X))
        varied, plain = race(
            partial(Birch(count, **parameters).fit, X, None, weights), partial(Birch(count).fit, X)
        )
        costs[name_of(shape)] = varied.seconds / plain.seconds
    name = "`sample_weight`" if weight else "`{}={!r}`".format(*next(iter(option.items())))
    record("Cost of one option, against the defaults", *ratios(name, costs, max),
           Target(3, 1.5, True))  # fmt: skip


@pytest.mark.parametrize("shape", [*SHAPES, (20_000_000, 2, 100)], ids=name_of)
def test_batches(race, compare, shape):
    X, _ = blobs(*shape)

    def stream():
        model = Birch(shape[2])
        for start in range(0, len(X), 10000):
            model.partial_fit(X[start : start + 10000])
        return model.cluster_centers_

    own, whole = race(stream, lambda: Birch(shape[2], compute_labels=False).fit(X))
    compare("`partial_fit` by 10,000 rows, against one `fit` without labels", name_of(shape),
            own.seconds, whole.seconds, Target(1.5, 1.1, True))  # fmt: skip


@pytest.mark.parametrize("n_features", [2, 16, 128])
def test_insert_of_one_row(race, compare, n_features):
    rows = list(blobs(50_000, n_features, 100)[0])

    def fill(tree):
        for row in rows:
            tree.insert(row)

    own, peer = race(
        lambda: fill(CFTree(n_features, max_subclusters=2000)),
        lambda: fill(betulars.CFTree(n_features, maxleaves=2000)),
    )
    compare("`CFTree.insert` of one row, against betulars", f"{n_features} features",
            own.seconds / len(rows), peer.seconds / len(rows), Target(1.5, 1, True))  # fmt: skip


def test_text(race, compare, sparse_set):
    X = TfidfTransformer().fit_transform(sparse.load_npz(sparse_set))
    truth = np.load(str(sparse_set).replace("_counts", "_labels"))["y"]
    count = len(set(truth))
    own, peer = race(lambda: Birch(count).fit(X), lambda: KMeans(count, random_state=0).fit(X))
    scores = (adjusted_rand_score(truth, each.result.labels_) for each in (own, peer))
    more = {
        "SSE ÷ peer's": f"{own.result.inertia_ / peer.result.inertia_:.4f}",
        "ARI (peer's)": "{:.3f} ({:.3f})".format(*scores),
    }
    compare("Sparse TF-IDF against `KMeans`", sparse_set.stem, own.seconds, peer.seconds,
            Target(3.5, 1, True), **more)  # fmt: skip


@pytest.mark.parametrize("shape", SHAPES, ids=name_of)
def test_simd_levels(race, compare, shape):
    X, _ = blobs(*shape)
    theirs = race(lambda: betula(X, shape[2]))[0].seconds
    code = f"X = blobs(*{shape})[0]; print(min(timeit.repeat(lambda: birch_fast.cluster(X, {shape[2]}), number=1)))"
    for level in supported_levels():
        compare("Each SIMD level against betula-cluster", f"{level}, {name_of(shape)}",
                in_new_process(code, BIRCH_FAST_SIMD=level), theirs, Target(2, 4) if level == "avx2" else None)  # fmt: skip


@pytest.mark.parametrize(("n_features", "n"), [(2, 200_000), (16, 100_000), (128, 20_000)])
def test_growth(race, record, n_features, n):
    X, _ = blobs(100 * n, n_features, 100)
    runners = race(*(partial(Birch(100).fit_predict, X[: n * scale]) for scale in (1, 10, 100)))
    times = [each.seconds for each in runners]
    steps = times[1] / times[0], times[2] / times[1]
    columns = {"From": name_of((n, n_features, 100)), "10× the rows": f"{steps[0]:.1f}×",
               "10× again": f"{steps[1]:.1f}×", "100× in all": f"{times[2] / times[0]:.0f}×"}  # fmt: skip
    record("Growth of the time", columns, max(steps), Target(11, None, True))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "shape", [(20_000_000, 2, 100), (20_000_000, 4, 100), *SHAPES], ids=name_of
)
def test_memory(record, shape, dtype):
    code = f"""
X = blobs(*{shape})[0].astype({dtype!r})
megabytes, labels = peak_megabytes(lambda: birch_fast.cluster(X, {shape[2]}).labels)
print(megabytes - labels.nbytes / 1e6)
"""
    megabytes = in_new_process(code)
    columns = {"Work": f"{name_of(shape)}, {dtype}", "MB": f"{megabytes:.1f}"}
    record(
        "Peak memory beyond X and the labels",
        columns,
        megabytes,
        Target(64, 16, True) if shape[1] <= 128 else None,
    )
