"""Quality: against k-means, and on the data sets of the BIRCH paper."""

import numpy as np
import pytest
from report import Target
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_sample_image
from workloads import blobs, load_set, settings, sse

from birch_fast import Birch

TABLE = "SSE with the defaults, divided by that of `KMeans(n_init=10)`"
RATIOS = {}
OTHER_SETS = {
    "digits": lambda rng: (load_digits().data, 10),
    "flower pixels": lambda rng: (load_sample_image("flower.jpg").reshape(-1, 3) * 1.0, 32),
    "uniform square": lambda rng: (rng.random((100_000, 2)), 50),
    "log-normal": lambda rng: (rng.lognormal(size=(100_000, 5)), 30),
    "one Gaussian, 10 features": lambda rng: (rng.normal(size=(50_000, 10)), 20),
    "skewed blobs": lambda rng: (blobs(100_000, 7, 60, "skewed sizes")[0], 60),
}


def against_k_means(record, name, X, count):
    reference = KMeans(count, n_init=10, random_state=0).fit(X).inertia_
    RATIOS[name] = ratio = sse(X, Birch(count).fit_predict(X)) / reference
    unlabelled = -Birch(count, compute_labels=False).fit(X).score(X) / reference
    columns = {
        "Set": name,
        "k": count,
        "Ratio": f"{ratio:.4f}",
        "From one scan": f"{unlabelled:.4f}",
    }
    record(TABLE, columns, ratio, Target(1.01, 1.002, True))


def test_public_data(record, dense_set):
    X, _, count = load_set(dense_set)
    against_k_means(record, dense_set.stem, X, count)


@pytest.mark.parametrize("name", OTHER_SETS)
def test_other_data(record, name):
    against_k_means(record, name, *OTHER_SETS[name](np.random.default_rng(settings["seed"])))


def test_the_mean(record):
    if not RATIOS:
        pytest.skip("no set has been run")
    mean = np.exp(np.mean(np.log(list(RATIOS.values()))))
    record(
        TABLE,
        {"Set": "**geometric mean**", "Ratio": f"{mean:.4f}"},
        mean,
        Target(0.998, 0.994, True),
    )


def paper_set(name, rng):
    """100 Gaussians of radius r, one after another."""
    steps = np.arange(100)
    sizes, radii = np.full(100, 1000), np.full(100, np.sqrt(2))
    if name == "DS1":
        centers = 4.0 * np.stack(divmod(steps, 10), axis=1)
    elif name == "DS2":
        centers = np.c_[2 * np.pi * steps, 25 * np.sin(2 * np.pi * steps / 25)]
    else:
        centers, sizes, radii = (
            rng.uniform(0, 100, (100, 2)),
            rng.integers(0, 2001, 100),
            rng.uniform(0, 4, 100),
        )
    truth = np.repeat(steps, sizes)
    return centers[truth] + rng.normal(size=(len(truth), 2)) * radii[truth, None] / np.sqrt(
        2
    ), truth


def weighted_diameter(X, labels):
    parts = [X[labels == label] for label in np.unique(labels)]
    pairs = sum(len(part) * (len(part) - 1) for part in parts)
    return np.sqrt(sum(2 * len(part) ** 2 * part.var(axis=0).sum() for part in parts) / pairs)


@pytest.mark.parametrize("order", ["random", "ordered"])
@pytest.mark.parametrize("name", ["DS1", "DS2", "DS3"])
def test_the_papers_table(record, name, order):
    rng = np.random.default_rng(settings["seed"])
    X, truth = paper_set(name, rng)
    true = weighted_diameter(X, truth)
    X = rng.permutation(X) if order == "random" else X
    found = weighted_diameter(X, Birch(100).fit_predict(X))
    limit = {"DS1": 1.885, "DS2": true + 0.002, "DS3": 0.9 * true}[name]
    columns = {"Set": f"{name}, {order}", "True labels": f"{true:.3f}", "Ours": f"{found:.3f}"}
    record(
        "The paper's sets: weighted average diameter",
        columns,
        found,
        Target(round(limit, 4), None, True),
    )
