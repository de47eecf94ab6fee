"""Every feature through every interface, from 1,000 rows to ten times the usual size."""

import functools
import time

import dask.array
import numpy as np
import pytest
from report import Target, duration
from workloads import by_command, settings

import birch_fast.dask
from birch_fast import Birch, cluster, plot

pytestmark = pytest.mark.filterwarnings("ignore")
COUNT = 12
SIZES = {5: (1000, 100_000, 1_000_000), 60: (1000, 30_000, 300_000)}
FEATURES = {
    "defaults": {},
    "300 clusters": {"n_clusters": 300},
    "auto": {"n_clusters": "auto"},
    "auto, round": {"n_clusters": "auto", "shape": "round"},
    "auto, elliptical": {"n_clusters": "auto", "shape": "elliptical"},
    "no count": {"n_clusters": None},
    "elliptical": {"shape": "elliptical"},
    "any shape": {"shape": "any"},
    "average linkage": {"linkage": "average"},
    "max_diameter": {"n_clusters": None, "max_diameter": 8},
    "rms_diameter": {"n_clusters": None, "rms_diameter": 4},
    "threshold": {"threshold": 2},
    "memory_limit": {"memory_limit": "2MB"},
    "outliers": {"outliers": True},
    "a share of outliers": {"outliers": 0.01},
    "standardised": {"feature_scale": "standard"},
    "normalize": {"normalize": True},
    "missing": {"missing": "mean"},
    "half_life": {"half_life": 20000},
    "refine": {"refine": 5},
}


@functools.lru_cache(3)
def skewed_rows(n, n_features):
    """Uneven groups with heavy tails, near a space of five dimensions."""
    rng = np.random.default_rng([settings["seed"], n_features])
    centers, mixing = (
        rng.normal(0, 4, (COUNT, 5)),
        np.linalg.qr(rng.normal(size=(n_features, 5)))[0],
    )
    labels = rng.choice(COUNT, n, p=rng.dirichlet(np.full(COUNT, 2)))
    X = (centers[labels] + rng.standard_t(6, (n, 5))) @ mixing.T
    return X + rng.normal(0, 0.05, X.shape)


def seconds_of(call):
    times, end = [], time.perf_counter() + 0.1
    while (len(times) < 2 and sum(times) < 1) or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def ways_in(X, options, folder):
    batches = np.array_split(X, max(len(X) // 10000, 2))

    def by_stream():
        model = Birch(**options)
        for batch in batches:
            model.partial_fit(batch)
        return model.predict(X)

    def by_dask():
        rows = dask.array.from_array(X, chunks=(max(len(X) // 4, 500), -1), name=False)
        return birch_fast.dask.Birch(**options).fit(rows).predict(rows).compute()

    flags = []
    for name, value in options.items():
        flag = "-k" if name == "n_clusters" else "--" + name.replace("_", "-")
        if value == "standard":
            flags += ["--standardize"]
        elif value is not None or len(options) == 1:
            flags += [flag] if value is True else [flag, str(value)]
    np.save(folder / "rows.npy", X)
    ways = {
        "`Birch`": lambda: Birch(**options).fit(X),
        "`cluster`": lambda: cluster(X, **options),
        "`fit_batches`": lambda: Birch(**options).fit_batches(lambda: batches),
        "`partial_fit`": by_stream,
        "Dask": by_dask,
        "The command": lambda: by_command(
            "cluster", folder / "rows.npy", "-o", folder / "labels.npy", *flags
        ),
    }
    if "feature_scale" in options:  # a stream cannot measure its features first
        del ways["`partial_fit`"]
    if "half_life" in options:  # partitions have no order
        del ways["Dask"]
    return ways


def record_times(record, table, work, times):
    """`times` has, for each size, the seconds of each way."""
    columns = {
        way: " / ".join(duration(each[way]) for each in times) for way in times[0]
    }  # fmt: skip
    growth = max(times[2][way] / times[1][way] for way in times[0])
    record(
        table, {"Work": work, **columns, "Growth": f"{growth:.1f}×"}, growth, Target(15, 11, True)
    )


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("n_features", SIZES)
def test_fitting(record, tmp_path, n_features, feature):
    options, times = {"n_clusters": COUNT} | FEATURES[feature], []
    for n in SIZES[n_features]:
        ways = ways_in(skewed_rows(n, n_features), options, tmp_path)
        times.append({way: seconds_of(call) for way, call in ways.items()})
    (tmp_path / "rows.npy").unlink()
    sizes = " / ".join(f"{n:,}" for n in SIZES[n_features])
    record_times(record, f"Fitting {sizes} rows of {n_features} features", feature, times)


USES = {
    "predict": lambda model, X, path: model.predict(X),
    "score": lambda model, X, path: model.score(X),
    "score_samples": lambda model, X, path: model.score_samples(X),
    "cluster_distances": lambda model, X, path: model.cluster_distances(X),
    "transform of a fiftieth": lambda model, X, path: model.transform(X[::50]),
    "representatives": lambda model, X, path: model.representatives(X),
    "summary": lambda model, X, path: str(model.summary()),
    "save and load": lambda model, X, path: (model.save(path), Birch.load(path)),
    "profile": lambda model, X, path: plot.profile(model),
    "recluster": lambda model, X, path: model.recluster(COUNT),
}


@pytest.mark.parametrize("n_features", SIZES)
def test_using_a_model(record, tmp_path, n_features):
    sets = [skewed_rows(n, n_features) for n in SIZES[n_features]]
    models = [
        {shape: Birch(COUNT, shape=shape).fit(X) for shape in ("round", "elliptical", "any")}
        for X in sets
    ]
    sizes = " / ".join(f"{n:,}" for n in SIZES[n_features])
    for name, use in USES.items():
        times = [
            {
                shape: seconds_of(functools.partial(use, model, X, tmp_path / "model"))
                for shape, model in by_shape.items()
            }
            for X, by_shape in zip(sets, models, strict=True)
        ]
        record_times(record, f"Using a model on {sizes} rows of {n_features} features", name, times)
