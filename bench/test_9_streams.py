"""Drifting streams against MiniBatchKMeans, betula-cluster and river, and what their options cost."""

import itertools
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from betula_cluster import Betula
from report import Target, ratios
from river.cluster import DBSTREAM, CluStream
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import adjusted_rand_score
from workloads import blobs, load_set, name_of, peak_megabytes, settings

from birch_fast import Birch

pytestmark = pytest.mark.filterwarnings("ignore")
KINDS = ["moving", "appearing", "vanishing", "shrinking", "kddcup99"]
N_BATCHES = 40
RIVER = ("DBSTREAM", "CluStream")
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


class Run(NamedTuple):
    ari: float
    rate: float  # rows a second
    again: Callable


def replay(make, step, batches):
    model = make()
    return [step(model, X) for X, _ in batches]


def mean_ari(batches, found):
    """Over the batches that hold several classes."""
    pairs = zip(batches, found, strict=True)
    return np.mean([adjusted_rand_score(y, labels) for (_, y), labels in pairs if len(set(y)) > 1])


def follow(make, step, batches, repeats):
    """The mean ARI, and the best rows a second."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        found = replay(make, step, batches)
        seconds.append(time.perf_counter() - start)
    return mean_ari(batches, found), sum(len(truth) for _, truth in batches) / min(seconds)


def at_its_best(makers, step, batches, repeats):
    """The fastest of the settings whose ARI is within 0.005 of the best."""
    time.sleep(0.15)  # lets the idle threads of BLAS and OpenMP stop spinning
    runs = [
        Run(*follow(make, step, batches, repeats), partial(replay, make, step, batches))
        for make in makers
    ]
    best = max(run.ari for run in runs)
    return max((run for run in runs if run.ari >= best - 0.005), key=lambda run: run.rate)


def stream_of(request, kind):
    """The batches, and the most clusters that they hold."""
    if kind != "kddcup99":
        return list(drifting(kind)), 10
    X, truth, count = load_set(request.getfixturevalue("data_folder") / "kddcup99_10pct.npz")
    truth = np.unique(truth, return_inverse=True)[1]
    return list(zip(*(np.array_split(each, N_BATCHES) for each in (X, truth)), strict=True)), count


@pytest.mark.parametrize("kind", KINDS)
def test_drift(request, race, record, kind):
    batches, count = stream_of(request, kind)
    first, repeats = batches[0][0], 1 if kind == "kddcup99" else 3
    stride, spread = len(first) // RIVER_ROWS, first.var(axis=0).sum() ** 0.5
    thinned = [
        ([dict(enumerate(row)) for row in X[::stride].tolist()], y[::stride]) for X, y in batches
    ]
    ours = at_its_best([partial(Birch, count, half_life=len(first))], by_birch, batches, 1)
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
    fastest = max(peers, key=lambda name: peers[name].rate)
    own, peer = race(ours.again, peers[fastest].again)  # in turns, since their ratio is the result
    n_rows = sum(len(truth) for _, truth in batches)
    peers[fastest] = peers[fastest]._replace(rate=n_rows / peer.seconds)
    uncounted = partial(Birch, "auto", half_life=len(first))  # as DBSTREAM is
    runs = {
        "Ours": ours._replace(rate=n_rows / own.seconds),
        '`"auto"`': at_its_best([uncounted], by_birch, batches, repeats),
        '`"auto"`, 100 subclusters': at_its_best(
            [partial(uncounted, max_subclusters=100)], by_birch, batches, repeats
        ),
    }
    # river labels only some rows, among which fewer batches are mixed, so it is met on those.
    on_those = max(
        mean_ari(thinned, [labels[::stride] for labels in run.again()]) for run in runs.values()
    )
    on_all = max(run.ari for run in runs.values())
    behind = max(run.ari - (on_those if name in RIVER else on_all) for name, run in peers.items())
    runs, gain = runs | peers, peer.seconds / own.seconds
    rates = {name: f"{run.rate / 1000:,.1f}k" for name, run in runs.items()}
    record("Drifting streams against the fastest peer, in rows a second",
           {"Work": kind, **rates, "Speed-up": f"{gain:.2f}×"}, gain, Target(3), gain)  # fmt: skip
    scores = {name: f"{run.ari:.3f}" for name, run in runs.items()}
    record("Drifting streams against the best peer, in ARI on each new batch",
           {"Work": kind, **scores, "Our best on river's rows": f"{on_those:.3f}",
            "Behind by": f"{max(0, behind):.3f}"},
           behind, Target(0.02, None, True))  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
def test_drift_in_small_batches(request, race, compare, kind):
    whole, count = stream_of(request, kind)
    X, truth = map(np.concatenate, zip(*whole, strict=True))
    batches = list(zip(*(np.array_split(each, len(X) // 250) for each in (X, truth)), strict=True))
    makers = (
        partial(Birch, count, half_life=len(whole[0][0])),
        partial(MiniBatchKMeans, count, random_state=0),
    )
    own, peer = race(*(partial(replay, make, by_birch, batches) for make in makers))
    scores = (mean_ari(batches, each.result) for each in (own, peer))
    compare("The same streams in batches of 250, against `MiniBatchKMeans`", kind,
            own.seconds, peer.seconds, Target(3),
            **{"ARI (peer's)": "{:.3f} ({:.3f})".format(*scores)})  # fmt: skip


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


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_of_an_endless_stream(request, record):
    n_batches, X = 10**4 if request.config.getoption("--large") else 10**3, blobs(10**5, 2, 9)[0]
    model, steps = Birch(9, half_life=10**6), iter(range(n_batches))

    def learn(n):
        for step in itertools.islice(steps, n):
            by_birch(model, X + 0.01 * step)

    first, rest = (peak_megabytes(partial(learn, n))[0] for n in (n_batches // 10, n_batches))
    columns = {"Rows": f"{n_batches * len(X):,}", "MB, first tenth": f"{first:.1f}",
               "MB, the rest": f"{rest:.1f}"}  # fmt: skip
    record(
        "Memory that a moving stream adds at its peak", columns, rest - first, Target(1, None, True)
    )
