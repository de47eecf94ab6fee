import os
import pickle
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import ari, assert_same_tree, assert_summarizes, blobs, random_blobs, sse_of
from numpy.testing import assert_allclose, assert_array_equal

import birch_fast
from birch_fast.dask import Birch

X, LABELS = random_blobs(60000, 4, 25)


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(processes=True, **options) as cluster, Client(cluster) as connected:
        yield connected


def test_as_good_as_in_memory_and_the_same_in_any_order_of_tasks():
    ordered = X[np.argsort(LABELS)]
    rows = da.from_array(ordered, (7000, 3))
    model = Birch(25).fit(rows)
    assert isinstance(model.labels_, da.Array)
    labels = model.labels_.compute()
    assert sse_of(ordered, labels) < 1.01 * birch_fast.cluster(X, 25).inertia
    assert_summarizes(model.tree_, X)
    assert_array_equal(labels, model.predict(ordered))
    assert_array_equal(model.cluster_weights_, np.bincount(labels))
    with dask.config.set(scheduler="synchronous"):
        assert_array_equal(Birch(25).fit(rows).cluster_centers_, model.cluster_centers_)


def test_empty_partitions_and_unknown_chunk_sizes():
    rows = da.from_array(X, (10000, 4))
    kept = (np.arange(len(X)) // 10000) % 2 == 1
    model = Birch(25).fit(rows[da.from_array(kept, 10000)])
    assert_summarizes(model.tree_, X[kept])
    assert_array_equal(model.labels_.compute(), model.predict(X[kept]))
    with pytest.raises(ValueError, match="no rows"):
        Birch().fit(rows[rows[:, 0] > 1e9])


def test_a_data_frame_with_weights_and_scaling(tmp_path):
    points, labels = blobs(9000)
    frame = pd.DataFrame({"a": points[:, 0], "b": points[:, 1] * 1e6, "w": 2.0})
    lazy = dd.from_pandas(frame, npartitions=5)
    rows, local = lazy[["a", "b"]], frame[["a", "b"]]
    model = Birch(4, feature_scale="standard").fit(rows, sample_weight=lazy["w"])
    assert ari(labels, model.predict(rows).compute()) == 1
    assert model.cluster_weights_.sum() == 18000
    assert_allclose(model.transform(rows).compute(), model.transform(local))
    assert_allclose(model.score_samples(rows).compute(), model.score_samples(local))
    assert model.score(rows) == pytest.approx(model.score(local))
    model.save(tmp_path / "model")
    assert list(birch_fast.Birch.load(tmp_path / "model").feature_names_in_) == ["a", "b"]
    assert len(pickle.dumps(model)) < frame.memory_usage().sum() / 2


def test_a_bad_value_names_its_partition():
    spoiled = X.copy()
    spoiled[20005, 2] = np.nan
    with pytest.raises(ValueError, match=r"partition 2.*NaN at row 5, column 2"):
        Birch().fit(da.from_array(spoiled, (10000, 4)))


def test_a_worker_killed_in_the_middle(tmp_path):
    marker = tmp_path / "killed"

    def die_once(block, block_id=None):
        if block_id[0] == 5 and not Path(marker).exists():
            Path(marker).touch()
            os._exit(1)
        return block

    rows = da.from_array(X, (6000, 4))
    survived = Birch(25).fit(rows.map_blocks(die_once, meta=np.empty((0, 4))))
    assert marker.exists()
    assert_same_tree(survived.tree_, Birch(25).fit(rows).tree_)


def test_an_array_takes_a_series_as_weights(rng):
    rows, weights = da.from_array(X[:3000], (1000, 4)), rng.uniform(1, 2, 3000)
    series = dd.from_pandas(pd.Series(weights), npartitions=4)
    models = (Birch(25).fit(rows, sample_weight=each) for each in (series, weights))
    assert_array_equal(*(model.cluster_centers_ for model in models))
    with pytest.raises(ValueError, match=r"shape \(2999,\), but there are 3000 rows"):
        Birch(25).fit(rows, sample_weight=weights[1:])


def test_the_plain_estimator_explains_an_array_of_unknown_length():
    rows = da.from_array(X[:3000], (1000, 4))
    with pytest.raises(ValueError, match="shape of X is unknown"):
        birch_fast.Birch(25).fit(rows[rows[:, 0] > 0])


def test_an_unused_id_is_infinitely_far():
    rows, truth = blobs(3000)
    model = Birch("auto", half_life=300)
    for batch in np.array_split(np.r_[rows, np.tile(rows[truth > 1], (4, 1))], 30):
        model.partial_fit(batch).predict(batch)
    expected = model.cluster_distances(rows)
    assert np.isinf(expected).any()
    assert_array_equal(
        model.cluster_distances(da.from_array(rows, chunks=1000)).compute(), expected
    )
