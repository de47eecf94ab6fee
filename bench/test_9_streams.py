"""Drifting streams against MiniBatchKMeans, betula-cluster and river, and what their options cost."""

import itertools
import time
from functools import partial

import numpy as np
import pytest
from betula_cluster import Betula
from report import Target, ratios
from river.cluster import DBSTREAM, CluStream
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import adjusted_rand_score
from workloads import blobs, load_set, name_of, settings

from birch_fast import Birch

pytestmark = pytest.mark.filterwarnings("ignore")
N_BATCHES = 40
RIVER_ROWS = 50  # of each batch: river is too slow for all, and this way it meets the whole drift
SHAPES = [(1_000_000, 2, 100), (100_000, 128, 100)]


def drifting(kind, n_rows=2000, n_features=8, count=10):
    """Batches of Gaussians with their labels. Each cluster's width is 1 unless it shrinks."""
    rng = np.random.default_rng([settings["seed"], *kind.encode()])
    start, end = rng.normal(0, 3, (2, count, n_features))
    for progress in np.linspace(0, 1, N_BATCHES):
        centers = start + progress * (end - start) if kind == "moving" else start
        changed = round(progress * count / 2)
        alive = {"appearing": count // 2 + changed, "vanishing": count - changed}.get(kind, count)
        labels = rng.integers(alive, size=n_rows)
        scale = 0.01**progress if kind == "shrinking" else 1  # the gaps shrink with the widths
        yield scale * (centers[labels] + rng.standard_normal((n_rows, n_features))), labels


def by_birch(model, X):
    return model.partial_fit(X).labels_


def by_betula(model, X):
    return model.partial_fit(X).partial_fit().predict(X)  # without rows, it runs its global step


def by_river(model, rows):
    for row in rows:
        model.learn_one(row)
    return [model.predict_one(row) for row in rows]


def follow(make, step, batches, repeats):
    """The mean ARI of the batches that hold several classes, and the best rows a second."""
    seconds = []
    for _ in range(repeats):
        model, start = make(), time.perf_counter()
        found = [step(model, X) for X, _ in batches]
        seconds.append(time.perf_counter() - start)
    scores = [
        adjusted_rand_score(truth, labels)
        for (_, truth), labels in zip(batches, found, strict=True)
        if len(set(truth)) > 1
    ]
    return np.mean(scores), sum(len(truth) for _, truth in batches) / min(seconds)


def at_its_best(makers, step, batches, repeats):
    """The fastest of the settings whose ARI is within 0.005 of the best."""
    time.sleep(0.15)  # lets the idle threads of BLAS and OpenMP stop spinning
    runs = [follow(make, step, batches, repeats) for make in makers]
    return max((run for run in runs if run[0] >= max(runs)[0] - 0.005), key=lambda run: run[1])


@pytest.mark.parametrize("kind", ["moving", "appearing", "vanishing", "shrinking", "kddcup99"])
def test_drift(request, record, kind):
    if kind == "kddcup99":
        X, truth, count = load_set(request.getfixturevalue("data_folder") / "kddcup99_10pct.npz")
        truth = np.unique(truth, return_inverse=True)[1]
        batches = list(zip(*(np.array_split(each, N_BATCHES) for each in (X, truth)), strict=True))
    else:
        batches, count = list(drifting(kind)), 10
    first, repeats = batches[0][0], 1 if kind == "kddcup99" else 3
    stride, spread = len(first) // RIVER_ROWS, first.var(axis=0).sum() ** 0.5
    thinned = [
        ([dict(enumerate(row)) for row in X[::stride].tolist()], y[::stride]) for X, y in batches
    ]
    ours = partial(Birch, count, half_life=len(first))
    own_ari, own_rate = at_its_best([ours], by_birch, batches, 3)
    peers = {
        "`MiniBatchKMeans`": at_its_best(
            [partial(MiniBatchKMeans, count, reassignment_ratio=ratio, random_state=0)
             for ratio in (0.01, 0.1, 0.5)], by_birch, batches, repeats),
        "betula-cluster": at_its_best(
            [partial(Betula, count, method="kmeans", feature="spherical", max_leaves=leaves, decay=decay)
             for leaves, decay in itertools.product((200, 1000), (0.1, 0.5))], by_betula, batches, 1),
        "DBSTREAM": at_its_best(
            [partial(DBSTREAM, share * spread, cleanup_interval=RIVER_ROWS, intersection_factor=factor)
             for share, factor in ((0.25, 0.3), (0.5, 0.3), (0.5, 0.9))], by_river, thinned, 1),
        "CluStream": at_its_best(
            [partial(CluStream, count, 3 * count, time_window=4 * RIVER_ROWS, time_gap=RIVER_ROWS, seed=0)],
            by_river, thinned, 1),
    }  # fmt: skip
    uncounted = at_its_best(  # as DBSTREAM is
        [partial(Birch, "auto", half_life=len(first), max_subclusters=most)
         for most in (100, 200, "auto")], by_birch, batches, 1,
    )  # fmt: skip
    runs = {"Ours": (own_ari, own_rate), 'Ours, `"auto"`': uncounted, **peers}
    best_ari, best_rate = map(max, zip(*peers.values(), strict=True))
    gain = own_rate / best_rate
    rates = {name: f"{rate / 1000:,.1f}k" for name, (_, rate) in runs.items()}
    record("Drifting streams against the fastest peer, in rows a second",
           {"Work": kind, **rates, "Speed-up": f"{gain:.2f}×"}, gain, Target(3), gain)  # fmt: skip
    scores = {name: f"{ari:.3f}" for name, (ari, _) in runs.items()}
    own_ari = max(own_ari, uncounted[0])  # the speed above is that with the count
    record("Drifting streams against the best peer, in ARI on each new batch",
           {"Work": kind, **scores, "Behind by": f"{max(0, best_ari - own_ari):.3f}"},
           best_ari - own_ari, Target(0.02, None, True))  # fmt: skip


@pytest.mark.parametrize("n_features", [2, 384])
def test_learn_a_row_and_label_it(race, compare, n_features):
    X, truth = blobs(50_000, n_features, 20)
    models = [Birch(20), MiniBatchKMeans(20, random_state=0)]
    n_rows = 200  # a run is long enough to include the work that is done only now and then

    def learn(model, rows):
        return [by_birch(model, row[None]) for row in itertools.islice(rows, n_rows)]

    for model in models:
        by_birch(model, X[:5000])
    own, peer = race(*(partial(learn, model, itertools.cycle(X[5000:])) for model in models))
    scores = (adjusted_rand_score(truth[:5000], model.predict(X[:5000])) for model in models)
    compare("Learning a row and labelling it, against `MiniBatchKMeans`", f"{n_features} features, k=20",
            own.seconds / n_rows, peer.seconds / n_rows, Target(4, 15),
            **{"ARI (peer's)": "{:.3f} ({:.3f})".format(*scores)})  # fmt: skip


@pytest.mark.parametrize("shape", SHAPES, ids=name_of)
def test_what_the_options_cost(race, record, shape):
    X, count = blobs(*shape)[0], shape[2]
    with_gaps = X.copy()
    with_gaps[::100, 0] = np.nan
    centers = Birch(count).fit(X[: len(X) // 2]).cluster_centers_
    calls = {
        "`half_life`": partial(Birch(count, half_life=len(X) // 10).fit, X),
        '`missing="mean"`': partial(Birch(count, missing="mean").fit, with_gaps),
        '`missing="skip"`': partial(Birch(count, missing="skip").fit, with_gaps),
        "`init`": partial(Birch(count, init=centers).fit, X),
    }
    plain, *others = race(partial(Birch(count).fit, X), *calls.values())
    costs = {name: run.seconds / plain.seconds for name, run in zip(calls, others, strict=True)}
    record("Cost of forgetting, gaps and given centres, against the defaults",
           *ratios(name_of(shape), costs, max), Target(1.4, 1.1, True))  # fmt: skip


@pytest.mark.parametrize(("n_rows", "n_features"), [(1, 16), (10_000, 2), (1000, 128)])
def test_what_labels_cost_a_stream(race, compare, n_features, n_rows):
    """The default keeps `labels_` on offer. Reading it is timed in the tests above."""
    X = blobs(100_000, n_features, 20)[0]
    batches = np.split(X, len(X) // n_rows)[:2000]

    def learn(**options):
        model = Birch(20, **options)
        for batch in batches:
            model.partial_fit(batch)

    own, bare = race(learn, partial(learn, compute_labels=False))
    compare("`partial_fit` with `labels_` unread, against `compute_labels=False`",
            f"batches of {n_rows:,} × {n_features}", own.seconds, bare.seconds, Target(1.25, None, True))  # fmt: skip
