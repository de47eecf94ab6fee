"""max_diameter and rms_diameter hold on the labels, by brute force."""

import dask.array as da
import numpy as np
import pytest
from helpers import blobs
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from birch_fast import Birch, CFTree, cluster
from birch_fast.cli import main
from birch_fast.dask import Birch as DaskBirch


def groups(X, labels):
    order = np.argsort(labels, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    return [X[part] for part in parts if labels[part[0]] >= 0 and len(part) > 1]


def widest(X, labels):
    return max((pdist(rows).max() for rows in groups(X, labels)), default=0)


def widest_rms(X, labels):
    return max(
        (np.sqrt(2 * rows.var(axis=0, ddof=1).sum()) for rows in groups(X, labels)), default=0
    )


MEASURES = {"max_diameter": widest, "rms_diameter": widest_rms}


def two_stops(rng):
    return np.r_[rng.normal(0, 10, (5000, 2)), rng.normal(0, 10, (50, 2)) + np.array([600, 0])]


def towns(rng):
    regions = rng.uniform(0, 4000, (60, 2))
    chosen = rng.zipf(1.3, 6000) % 60
    return regions[chosen] + rng.normal(size=(6000, 2)) * rng.uniform(20, 300, (60, 1))[chosen]


PLANES = {
    "two stops": two_stops,
    "towns": towns,
    "dense square": lambda rng: rng.uniform(0, 800, (6000, 2)),
    "sparse square": lambda rng: rng.uniform(0, 5000, (4000, 2)),
    "track": lambda rng: rng.normal(0, 9, (5000, 2)).cumsum(axis=0),
}


@pytest.mark.parametrize("name", PLANES)
def test_no_cluster_is_wider_and_they_are_not_many_more_than_complete_linkage_gives(rng, name):
    X = PLANES[name](rng)
    model = cluster(X, None, max_diameter=100)
    assert widest(X, model.labels) <= 100
    assert set(model.labels) == set(range(model.n_clusters))
    assert (
        model.n_clusters <= 1.5 * hierarchy.fcluster(hierarchy.complete(X), 100, "distance").max()
    )


def test_the_width_holds_across_calls_of_predict(rng):
    X, others = towns(rng), rng.uniform(0, 4000, (40000, 2))
    model = cluster(X, None, max_diameter=100)
    labels = model.predict(others)
    assert 0 < np.mean(labels == -1) < 1
    assert widest(np.r_[X, others], np.r_[model.labels, labels]) <= 100


def by_command(X, name, folder):
    np.save(folder / "in.npy", X)
    flag = f"--{name.replace('_', '-')}"
    assert main(["cluster", str(folder / "in.npy"), flag, "60", "-o", str(folder / "out.npy")]) == 0
    return np.load(folder / "out.npy")


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize("interface", ["batches", "dask", "command", "saved"])
def test_every_interface_labels_every_row_within_the_diameter(rng, tmp_path, name, interface):
    X, parameters = towns(rng), {"n_clusters": None, name: 60}
    if interface == "batches":
        labels = Birch(**parameters).fit_batches(lambda: np.split(X, 6)).labels_
    elif interface == "dask":
        labels = DaskBirch(**parameters).fit(da.from_array(X, (1000, 2))).labels_.compute()
    elif interface == "command":
        labels = by_command(X, name, tmp_path)
    else:
        Birch(**parameters, compute_labels=False).fit(X).save(tmp_path / "model")
        labels = Birch.load(tmp_path / "model").predict(X)
    assert labels.min() == 0 and MEASURES[name](X, labels) <= 60
    assert labels.max() < 1.2 * cluster(X, **parameters).n_clusters


def test_streams_merged_trees_and_wider_cuts_keep_every_row(rng):
    X, stream, tree = towns(rng), Birch(None, max_diameter=60), CFTree(2, max_diameter=60)
    for batch in np.split(X, 4):
        stream.partial_fit(batch)
        tree.merge(CFTree(2, max_diameter=60).insert(batch))
    wider = cluster(tree, None, max_diameter=200)
    for model, width in ((stream, 60), (cluster(tree, None), 60), (wider, 200)):
        assert model.predict(X).min() == 0 and widest(X, model.predict(X)) <= width
    assert wider.n_clusters < stream.n_clusters_ / 2


@pytest.mark.parametrize("name", MEASURES)
def test_a_batch_is_refused_after_a_cut_that_the_tree_was_not_built_for(name):
    X, _ = blobs(5000)
    model = Birch(4).fit(X).recluster(**{name: 2})
    before = model.predict(X)
    with pytest.raises(ValueError, match=f"{name}=2.0 was set after"):
        model.partial_fit(X * 50)
    assert_array_equal(model.predict(X), before)


OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "threshold": st.sampled_from([0.0, 0.2, 5.0]),
        "branching_factor": st.sampled_from([2, 7]),
        "distance": st.sampled_from(["manhattan", "variance", "intracluster"]),
        "order": st.sampled_from(["given", "canonical"]),
        "linkage": st.sampled_from(["single", "average"]),
        "refine": st.sampled_from([0, 3]),
        "outliers": st.sampled_from([True, 0.05]),
        "feature_scale": st.just(2.0),
        "normalize": st.booleans(),
    },
)


@given(
    st.sampled_from(list(MEASURES)), OPTIONS, st.sampled_from([1, 2, 3, 9, 70]),
    st.sampled_from([1, 30, 2500]), st.sampled_from([0.1, 0.6, 3]), st.integers(0, 99),
)  # fmt: skip
def test_both_diameters_hold_under_any_options(name, options, n_features, n_rows, width, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(4, (n_rows, n_features))
    X = [X, X.round(1), X * (rng.random(X.shape) < 0.05), X + 1e7][seed % 4]
    counts = rng.integers(1, 3, n_rows) if seed % 3 == 0 else np.ones(n_rows, int)
    rows = sparse.csr_array(X) if seed % 4 == 2 else X
    model = cluster(rows, None, sample_weight=counts, **options, **{name: width})
    assert_array_equal(model.labels, model.predict(rows))
    assert model.labels.min() == 0 or "outliers" in options
    assert model.cluster_weights.all()
    X = X / options.get("feature_scale", 1)
    if options.get("normalize"):
        X /= np.linalg.norm(X, axis=1, keepdims=True) + 1e-300
    assert MEASURES[name](np.repeat(X, counts, 0), np.repeat(model.labels, counts)) <= width
