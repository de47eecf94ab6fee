"""Models that version 0.1.0 saved or pickled open whole, and carry on."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from birch_fast import Birch, CFTree, Clustering

FOLDER = Path(__file__).parents[1] / "data" / "released"
EXPECTED = dict(np.load(FOLDER / "expected.npz"))
FILES = sorted(path for path in FOLDER.iterdir() if path.suffix != ".npz")


def open_model(path):
    if path.suffix == ".pickle":
        return pickle.loads(path.read_bytes())
    return (CFTree if path.stem == "tree" else Birch).load(path)


def rows_for(path):
    X = EXPECTED["X"]
    return pd.DataFrame(X, columns=["c0", "c1", "c2"]) if path.stem.startswith("frame") else X


@pytest.mark.parametrize("path", [p for p in FILES if p.stem == "tree"], ids=lambda p: p.name)
def test_a_tree(path):
    tree = open_model(path)
    assert_array_equal(tree.centers, EXPECTED["tree_subclusters"])
    tree.insert(EXPECTED["X"]).check()
    assert tree.weights.sum() == 2 * len(EXPECTED["X"])


@pytest.mark.parametrize("path", [p for p in FILES if p.stem != "tree"], ids=lambda p: p.name)
def test_a_model(path, tmp_path):
    model, X = open_model(path), rows_for(path)
    is_plain = isinstance(model, Clustering)
    subclusters = model.subcluster_centers if is_plain else model.subcluster_centers_
    assert_array_equal(subclusters, EXPECTED[f"{path.stem}_subclusters"])
    assert_array_equal(model.predict(X), EXPECTED[f"{path.stem}_labels"])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    if path.stem != "compat":
        model.save(tmp_path / "again")
        assert_array_equal(Birch.load(tmp_path / "again").predict(X), model.predict(X))
    if path.stem == "foreign":  # its clusterer was not saved
        model.set_params(n_clusters=5)
    model.update(X) if is_plain else model.partial_fit(X)
    assert len(set(model.predict(X)) - {-1}) >= 2


@pytest.mark.parametrize("name", ["diameter.birch", "diameter.pickle"])
def test_the_old_max_diameter_is_the_rms_diameter(name):
    model = open_model(FOLDER / name)
    assert (model.max_diameter, model.rms_diameter) == (None, pytest.approx(4.330127))
