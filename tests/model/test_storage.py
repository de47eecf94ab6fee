import json
import os
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from fuzz_loader import fuzz
from helpers import assert_same_tree, blobs, needs_linux
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans

from birch_fast import Birch, CFTree, Clustering, cluster
from birch_fast._storage import checksum

X, _ = blobs(30000)


@pytest.fixture
def path(tmp_path):
    cluster(X[:2000], 4).save(tmp_path / "model")
    return tmp_path / "model"


def by_file(model, path):
    model.save(path)
    return type(model).load(path)


def by_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def by_pickle(model, _):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("restore", [by_file, by_joblib, by_pickle])
@pytest.mark.parametrize(
    "more",
    [{}, {"threshold": 0.2}, {"outliers": True, "feature_scale": [1, 3]},
     {"threshold": 0.01, "memory_limit": "80KB", "merge_refinement": True}],
    ids=str,
)  # fmt: skip
def test_a_restored_stream_carries_on_bit_for_bit(tmp_path, restore, more):
    unbroken, broken = Birch(7, **more), Birch(7, **more)
    for number, batch in enumerate(np.split(X, 6)):
        for model in (unbroken, broken):
            model.partial_fit(batch)
            if number % 2:
                model.predict(batch)
        broken = restore(broken, tmp_path / str(number))
    assert_same_tree(broken.tree_, unbroken.tree_)
    assert_array_equal(broken.cluster_centers_, unbroken.cluster_centers_)


def test_everything_fitted_is_saved(tmp_path):
    frame = pd.DataFrame(X, columns=["größe", "b"])
    model = Birch(5, feature_scale="standard", outliers=True).fit(frame)
    loaded = by_file(model, tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    for name in dir(model):
        if name.endswith("_") and not name.startswith("_") and name != "tree_":
            assert_array_equal(getattr(loaded, name), getattr(model, name), err_msg=name)
    assert_array_equal(loaded.predict(frame), model.labels_)
    assert_same_tree(CFTree.load(tmp_path / "model"), model.tree_)


def test_a_million_subclusters(rng, tmp_path):
    tree = CFTree(2, 0.0).insert(rng.random((10**6, 2)))
    assert len(tree) == 10**6
    assert_same_tree(by_file(tree, tmp_path / "tree"), tree)


def test_a_foreign_clusterers_result_is_saved_but_not_the_object(tmp_path):
    model = Birch(KMeans(4, random_state=0)).partial_fit(X)
    loaded = by_file(by_file(model, tmp_path / "model"), tmp_path / "model")
    assert_array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="KMeans, which is not saved"):
        loaded.partial_fit(X).predict(X)
    assert loaded.recluster(3).n_clusters_ == 3
    assert by_pickle(model, None).partial_fit(X).n_clusters_ == 4


def test_format_1_still_opens():
    model = Birch.load(Path(__file__).parents[1] / "data" / "format-1.birch")
    assert list(model.feature_names_in_) == ["x", "y"]
    assert (len(model.labels_), model.n_clusters_, model.tree_.height) == (40, 2, 3)
    assert_allclose(np.sort(model.cluster_centers_[:, 0]), [9.5, 109.5])
    rows = pd.DataFrame({"x": [0.0, 119.0], "y": [0.0, 2.0]})
    assert_array_equal(
        model.partial_fit(rows).predict(rows),
        model.subcluster_labels_[model.tree_.nearest(rows)[0]],
    )
    assert model.subcluster_weights_.sum() == 42


def rewrite(path, change, seal=True):
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    change(arrays)
    if seal:
        del arrays["checksum"]
        arrays["checksum"] = checksum(arrays)
    with open(path, "wb") as file:
        np.savez(file, **arrays)


def test_a_truncated_file(path):
    whole = path.read_bytes()
    for length in (0, 2, 35, 500, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated"):
            Clustering.load(path)


def test_an_altered_file(path):
    whole = bytearray(path.read_bytes())
    rewrite(path, lambda arrays: arrays["cluster_centers"].fill(1), seal=False)
    with pytest.raises(ValueError, match="altered"):
        Clustering.load(path)
    whole[len(whole) // 2] ^= 1
    path.write_bytes(whole)
    with pytest.raises(ValueError, match="altered"):
        Clustering.load(path)


@pytest.mark.parametrize(
    ("name", "value"),
    [("tree_counts", 60), ("tree_counts", -1), ("tree_chain", 0), ("tree_weights", np.nan),
     ("tree_centers", np.inf), ("tree_integers", -1), ("cluster_subcluster_labels", 4), ("labels", -2)],
)  # fmt: skip
def test_nonsense_under_a_valid_checksum(path, name, value):
    rewrite(path, lambda arrays: arrays[name].put(0, value))
    with pytest.raises(ValueError, match="altered"):
        Clustering.load(path)


@pytest.mark.parametrize(
    ("name", "value"),
    [("rule_covariances", 0), ("rule_covariances", -1), ("rule_covariances", 1), ("rule_shares", 0)],
)  # fmt: skip
def test_a_mixture_that_can_label_no_row(path, name, value):
    cluster(X[:2000], 4, shape="elliptical").save(path)
    rewrite(path, lambda arrays: arrays[name].fill(value))
    with pytest.raises(ValueError, match="altered"):
        Clustering.load(path)


def test_a_rule_without_targets(path):
    def empty(arrays):
        arrays.update({name: arrays[name][:0] for name in arrays if name.startswith("rule_")})

    cluster(X[:2000], 4, shape="any").save(path)
    rewrite(path, empty)
    with pytest.raises(ValueError, match="nothing to label rows by"):
        Clustering.load(path)


@pytest.mark.parametrize("drift", [[], [1], 0, False, "", {}], ids=repr)
def test_a_drift_that_is_no_pair(path, drift):
    def change(arrays):
        header = json.loads(arrays["birch_fast"].tobytes())
        header["drift"] = drift
        arrays["birch_fast"] = np.frombuffer(json.dumps(header).encode(), np.uint8)

    rewrite(path, change)
    with pytest.raises(ValueError, match="altered"):
        Clustering.load(path)


def test_a_foreign_file(path):
    for write in (lambda file: np.savez(file, X=X), lambda file: pickle.dump(Birch(), file)):
        with open(path, "wb") as file:
            write(file)
        with pytest.raises(ValueError, match="not a birch_fast model"):
            Birch.load(path)
    CFTree(2).save(path)
    with pytest.raises(ValueError, match="holds a CFTree"):
        Birch.load(path)


def test_a_newer_file(path):
    header = np.frombuffer(json.dumps({"format": 3, "kind": "Clustering"}).encode(), np.uint8)
    rewrite(path, lambda arrays: arrays.update(birch_fast=header))
    with pytest.raises(ValueError, match="newer"):
        Clustering.load(path)


@pytest.mark.filterwarnings("ignore")
def test_a_short_fuzz(tmp_path):
    outcomes = fuzz(tmp_path, n_runs=1000)
    assert outcomes["refused"] > 300 and outcomes["loaded"] > 20


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fail(file, **_):
        file.write(b"half")
        raise OSError("disk full")

    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="disk full"):
        CFTree(2).save(path)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


@needs_linux
def test_saving_keeps_links_and_permissions(path):
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    CFTree(7).save(link)
    assert link.is_symlink() and CFTree.load(path).n_features == 7
    assert path.stat().st_mode & 0o777 == 0o600
