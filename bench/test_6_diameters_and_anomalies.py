"""max_diameter, and the anomaly score beside IsolationForest."""

from functools import partial

import numpy as np
import pytest
from report import Target, duration
from scipy.cluster import hierarchy
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale
from workloads import CORES, blobs, places, settings

from birch_fast import Birch, cluster


@pytest.mark.parametrize("n_features", [2, 3, 4])
def test_growth_with_max_diameter(race, record, n_features):
    def rows(n):
        rng = np.random.default_rng(settings["seed"])
        return np.c_[places(n, rng), rng.normal(0, 2, (n, n_features - 2))]

    few, many = race(*(partial(cluster, rows(n), None, max_diameter=10) for n in (10**5, 10**6)))
    columns = {
        "Features": n_features,
        "100k rows": f"{duration(few.seconds)}, {few.result.n_clusters:,} clusters",
        "1M rows": f"{duration(many.seconds)}, {many.result.n_clusters:,} clusters",
        "Growth": f"{many.seconds / few.seconds:.1f}×",
    }
    record("`max_diameter` on places", columns, many.seconds / few.seconds, Target(15, 11, True))


@pytest.mark.parametrize("width", [10, 50, 200])
def test_clusters_beside_complete_linkage(record, width):
    X = places(15000, np.random.default_rng(settings["seed"]))
    ours = cluster(X, None, max_diameter=width).n_clusters
    theirs = hierarchy.fcluster(hierarchy.complete(X), width, "distance").max()
    columns = {
        "`max_diameter`": width,
        "Ours": ours,
        "Peer": theirs,
        "Ratio": f"{ours / theirs:.2f}",
    }
    record("Clusters of 15,000 places, against complete linkage", columns, ours / theirs,
           Target(1.5, None, True))  # fmt: skip


def test_anomaly_ranking(data_folder, record):
    paths = sorted(data_folder.glob("anomalies/*.npz"))
    sets = [(scale(np.load(path)["X"].astype(float)), np.load(path)["y"]) for path in paths]

    def mean_auc(model):
        return np.mean([roc_auc_score(y, -model.fit(X).score_samples(X)) for X, y in sets])

    forest = mean_auc(IsolationForest(random_state=0))
    for count in (3, 8, 50):
        ours = mean_auc(Birch(count))
        columns = {"k": count, "Ours": f"{ours:.3f}", "`IsolationForest`": f"{forest:.3f}"}
        record(f"Mean ROC AUC on {len(sets)} public sets", columns, ours, Target(0.77, 0.81))


@pytest.mark.parametrize("n_features", [3, 16, 64])
def test_anomaly_speed(race, compare, n_features):
    X, _ = blobs(500_000, n_features, 8)
    models = Birch(8), IsolationForest(random_state=0, n_jobs=CORES)
    own, peer = race(*(lambda model=model: model.fit(X).score_samples(X) for model in models))
    compare("Fit and `score_samples`, against `IsolationForest`", f"500k × {n_features}",
            own.seconds, peer.seconds, Target(4, 10))  # fmt: skip
