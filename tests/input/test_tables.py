"""Missing values, columns of vectors, arrays on disk, and the answers that explain a fit."""

import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import ari, assert_summarizes, blobs, random_blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from birch_fast import Birch, CFTree, cluster
from birch_fast.dask import Birch as DaskBirch

X, LABELS = random_blobs(6000, 11, 4)
GAPS = np.where(np.random.default_rng(0).random(X.shape) < 0.02, np.nan, X)
WHOLE = ~np.isnan(GAPS).any(axis=1)
HOLDERS = {
    "array": lambda X: X,
    "float32": lambda X: np.asfortranarray(X, "f4"),
    "nullable": lambda X: pd.DataFrame(X).astype("Float64"),
    "polars": lambda X: pl.DataFrame(X, orient="row").fill_nan(None),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    "more", [{}, {"feature_scale": "standard"}, {"shape": "elliptical"}, {"outliers": 0.01}, {"n_clusters": 200},
             {"n_clusters": None, "max_diameter": 9}, {"order": "canonical"}, {"half_life": 1e9}],
    ids=str,
)  # fmt: skip
def test_a_skipped_row_takes_no_part(holder, more):
    rows = HOLDERS[holder](GAPS)
    model = cluster(rows, **{"n_clusters": 4, "missing": "skip"} | more)
    assert np.all(model.labels[~WHOLE] == -1) and np.mean(model.labels[WHOLE] == -1) <= 0.01
    assert_array_equal(model.labels, model.predict(rows))
    assert model.tree.weights.sum() + model.tree.outlier_weight == pytest.approx(WHOLE.sum(), 1e-5)
    assert_array_equal(np.isnan(model.score_samples(rows)), ~WHOLE)
    assert_array_equal(np.isnan(model.cluster_distances(rows)).all(axis=1), ~WHOLE)
    assert WHOLE[model.representatives(rows)].all()
    if "feature_scale" in more:
        assert_allclose(model.feature_scale, X[WHOLE].std(axis=0), rtol=1e-6)


@pytest.mark.parametrize("way", ["memory", "batches", "dask", "sparse"])
def test_a_missing_value_counts_as_its_columns_mean_which_the_model_keeps(tmp_path, way):
    gaps = np.pad(GAPS, ((0, 0), (0, 200))) if way == "sparse" else GAPS
    filled = np.where(np.isnan(gaps), np.nanmean(gaps, axis=0), gaps)
    model = DaskBirch(4, missing="mean")
    if way == "batches":
        model.fit_batches(lambda: np.split(gaps, 3))
    else:
        model.fit(
            {"dask": da.from_array(gaps, (2000, 11)), "sparse": sparse.csr_array(gaps)}.get(
                way, gaps
            )
        )
    assert_summarizes(model.tree_, filled)
    model.save(tmp_path / "model")
    assert_allclose(
        Birch.load(tmp_path / "model").cluster_distances(gaps[:99]),
        model.cluster_distances(filled[:99]),
    )


def test_a_stream_keeps_the_means_of_its_first_batch():
    tree = CFTree(2, 0.0, missing="mean").insert([[1, 2], [3, np.nan]]).insert([[np.nan, 9]])
    assert sorted(tree.centers.tolist()) == [[1, 2], [2, 9], [3, 2]]


def test_what_missing_does_not_excuse():
    frame = pd.DataFrame({"a": [1.0, 2, 3], "b": np.nan})
    for rows, missing, message in [
        (frame, "error", "NaN at row 0, column 'b'"), (frame, "mean", "column 'b' has no values"),
        (frame, "skip", "no rows"), ([[np.nan, 1], [np.nan, np.inf]], "skip", "infinity at row 1, column 1"),
    ]:  # fmt: skip
        with pytest.raises(ValueError, match=message):
            cluster(rows, 1, missing=missing)


def test_nan_in_a_row_of_no_weight_is_an_absent_row():
    model = cluster(GAPS, 4, sample_weight=WHOLE)
    assert_summarizes(model.tree, X[WHOLE])
    assert_array_equal(model.labels == -1, ~WHOLE)


@pytest.mark.parametrize("missing", ["skip", "mean"])
def test_the_rows_are_neither_copied_nor_changed(missing):
    rows = np.tile(GAPS, (30, 1))
    rows.flags.writeable = False
    tracemalloc.start()
    cluster(rows, 4, missing=missing, compute_labels=False)
    assert tracemalloc.get_traced_memory()[1] < rows.nbytes / 10
    tracemalloc.stop()


VECTORS = {
    "arrow list": lambda rows: pa.array(rows),
    "arrow chunks": lambda rows: pa.chunked_array([pa.array(rows)[:70], pa.array(rows)[70:]]),
    "arrow table": lambda rows: pa.table({"v": pa.array(rows, pa.list_(pa.float64(), 11))}),
    "pandas": lambda rows: pd.Series([row and np.array(row) for row in rows]),
    "pandas on arrow": lambda rows: pa.table({"v": rows}).to_pandas(types_mapper=pd.ArrowDtype),
    "polars list": lambda rows: pl.Series(rows),
    "polars array": lambda rows: pl.DataFrame(
        {"v": pl.Series(rows, dtype=pl.Array(pl.Float64, 11))}
    ),
}


@pytest.mark.parametrize("holder", VECTORS)
def test_a_column_of_vectors_is_the_features(holder):
    column, expected = VECTORS[holder](X[:300].tolist()), Birch(4).fit_predict(X[:300])
    model = Birch(4).fit(column)
    assert model.n_features_in_ == 11
    assert_array_equal([model.labels_, model.predict(column)], [expected] * 2)
    with_null = VECTORS[holder]([None, *X[:300].tolist()])
    assert_array_equal(cluster(with_null, 4, missing="skip").labels == -1, np.arange(301) == 0)


@pytest.mark.parametrize("holder", ["arrow list", "pandas", "polars list"])
def test_vectors_of_two_lengths_or_beside_other_columns(holder):
    with pytest.raises(ValueError, match="1 values at row 2, where the others have 2"):
        cluster(VECTORS[holder]([[1.0, 2], [3.0, 4], [5.0]]), 2)
    with pytest.raises(ValueError, match=r"vectors in the column 'v'.*alone"):
        cluster(pa.table({"id": [1, 2], "v": [[1.0], [2.0]]}), 2)


class OnDisk:
    """Like an HDF5 or Zarr array, and it notes the longest read."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.longest = array, array.shape, array.dtype, 0
        self.chunks = (1000, array.shape[1])

    def __getitem__(self, rows):
        self.longest = max(self.longest, len(self.array[rows]))
        return self.array[rows].copy()


@pytest.mark.parametrize("n_copies", [1, 100])
def test_an_array_on_disk_is_read_a_block_at_a_time(n_copies):
    array = np.tile(X, (n_copies, 1))
    rows, weights = OnDisk(array), np.arange(len(array)) % 3
    model = Birch(4).fit(rows, sample_weight=weights)
    assert_summarizes(model.tree_, array, weights)
    assert_array_equal(model.predict(rows), model.labels_)
    assert_array_equal(model.representatives(rows), model.representatives(array))
    assert ari(LABELS, model.labels_[:6000]) == 1 and rows.longest <= min(len(array) / 2, 200000)


@pytest.mark.parametrize("more", [{}, {"shape": "any"}, {"outliers": True}], ids=str)
def test_distances_to_the_clusters_and_their_nearest_rows(more):
    model = DaskBirch(4, feature_scale="standard", **more).fit(X)
    distances = cdist(X / model.feature_scale_, model.cluster_centers_ / model.feature_scale_)
    nearest = np.where(model.labels_[:, None] == np.arange(4), distances, np.inf).argmin(axis=0)
    for rows in (X, da.from_array(X, (700, 11))):
        assert_allclose(model.cluster_distances(rows), distances)
        assert_array_equal(model.representatives(rows), nearest)
    assert_array_equal(model.representatives(X[nearest[2:3]]), [-1, -1, 0, -1])


def test_the_summary_is_a_table_by_feature_name():
    frame = pd.DataFrame(blobs(4000)[0] * [1, 100], columns=["size", "price"])
    model = Birch(2).fit(frame)
    table, means = pd.DataFrame(model.summary()), frame.groupby(model.labels_).mean()
    assert list(table) == ["cluster", "size", "share", "radius", "size_2", "price"]
    assert_array_equal(table["size"], np.bincount(model.labels_))
    assert_allclose(table[["size_2", "price"]], means, rtol=0.01)
    assert model.summary().feature_shares["price"] > 0.99
    assert str(model.summary()).split()[:7] == [*table, "0"]


def test_a_null_in_an_arrow_dictionary_is_missing():
    table = pa.table({"a": pa.array([1.5, None, 7.0]).dictionary_encode(), "b": [1, 2, 3]})
    assert cluster(table, 2, missing="skip").labels[1] == -1


def test_an_array_that_is_read_by_slicing_keeps_its_mask():
    masked = np.ma.masked_array(X.copy())
    masked[4000, 2] = np.ma.masked
    with pytest.raises(ValueError, match="masked value at row 4000, column 2"):
        cluster(da.from_array(masked, chunks=(1000, -1), asarray=False), 4)


def test_tensors_and_empty_batches_of_vectors():
    table = pa.table({"v": pa.FixedShapeTensorArray.from_numpy_ndarray(X)})
    assert ari(LABELS, cluster(lambda: [table, table.slice(0, 0)], 4).labels) == 1


def test_scikit_learn_is_told_when_gaps_are_allowed():
    assert Birch(missing="mean").__sklearn_tags__().input_tags.allow_nan
    assert not Birch().__sklearn_tags__().input_tags.allow_nan


def test_a_dask_frame_of_float32_gives_distances_of_float32():
    frame = da.from_array(X.astype("f4"), chunks=(3000, -1)).to_dask_dataframe()
    assert DaskBirch(4).fit(frame).cluster_distances(frame).compute().dtype == np.float32


def test_a_merge_brings_the_means_for_missing_values():
    shard = CFTree(2, missing="mean").insert([[0.0, 40], [2, 60]])
    whole = CFTree(2, missing="mean")
    whole.merge(shard)
    whole.insert([[1, np.nan], [1, 0]])
    assert np.average(whole.centers[:, 1], weights=whole.weights) == pytest.approx(150 / 4)


def test_a_first_batch_that_is_all_skipped_has_labels():
    model = Birch(2, missing="skip").partial_fit(np.full((3, 2), np.nan))
    assert_array_equal(model.labels_, [-1, -1, -1])


def test_a_repeated_true_in_a_sparse_matrix_counts_once():
    X = sparse.csr_array((np.ones(4, bool), [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    assert_allclose(cluster(X, 1).centers[0], X.toarray().mean(axis=0))
    assert X.nnz == 4
