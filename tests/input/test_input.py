"""Input in every form gives one result; bad input gets a clear error and changes nothing."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_same_tree, blobs
from numpy.testing import assert_array_equal
from scipy import sparse

from birch_fast import Birch, CFTree, cluster

WHOLE = np.random.default_rng(0).integers(0, 100, (9000, 19)).astype(np.float64)


def unaligned(X):
    shifted = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    shifted[:] = X
    return shifted


def mixed_frame(X):
    return pd.DataFrame({f"c{at}": X[:, at].astype(["f8", "i2", "f4"][at % 3]) for at in range(19)})


FORMS = {
    **{
        code: lambda X, code=code: X.astype(code)
        for code in ["f2", "f4", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
    },
    **{code: lambda X, code=code: X.astype(code) for code in (">f8", ">f4", ">i2", "O")},
    "fortran": np.asfortranarray,
    "fortran-uint8": lambda X: np.asfortranarray(X, np.uint8),
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "list": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "pandas-mixed": mixed_frame,
    "pandas-nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model(form):
    expected, found = cluster(WHOLE, 6), cluster(FORMS[form](WHOLE), 6)
    assert_same_tree(found.tree, expected.tree)
    assert_array_equal(found.labels, expected.labels)


def test_every_half_precision_value_and_booleans():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for row in (halves[np.isfinite(halves)], np.array([True, False])):
        assert_array_equal(CFTree(len(row)).insert(row).centers[0], row)


@pytest.mark.parametrize("form", ["f4", "u1", ">f8", "fortran", "strided", "pandas-mixed", "csr"])
def test_the_input_is_not_copied(form):
    X = FORMS[form](np.tile(WHOLE, (20, 1)))
    tracemalloc.start()
    cluster(X, 3, normalize=True, compute_labels=False, refine=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < WHOLE.size * 20 / 2  # half a byte for each value


def test_a_memory_map(tmp_path):
    np.save(tmp_path / "rows.npy", WHOLE)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert_array_equal(Birch(5).fit(mapped).predict(mapped), cluster(WHOLE, 5).labels)


def spoiled(value):
    X = blobs(20000)[0]
    X[[12345, 19000], 1] = value
    return X


def corrupt_csr():
    X = sparse.csr_array(np.eye(2))
    X.indices[1] = 7
    return X


BAD_ROWS = [
    (spoiled(np.nan), "NaN at row 12345, column 1"),
    (spoiled(-np.inf), "infinity at row 12345, column 1"),
    (np.asfortranarray(spoiled(np.nan), np.float32), "NaN at row 12345, column 1"),
    (sparse.csr_array(spoiled(np.nan)), "NaN at row 12345, column 1"),
    (spoiled(1e200), "row 12345, column 1.*overflow"),
    (np.array([[1.0, np.nan]]), "NaN at row 0, column 1"),
    (np.ma.masked_equal([[1, 2], [3, 4]], 3), "masked value at row 1, column 0"),
    ([[1, 2], [3, "four"]], "'four' at row 1, column 1.*text"),
    ([["1", "2"]], "text"),
    ([[1, 2], [3, None]], "NaN at row 1, column 1"),
    (pd.DataFrame({"x": [1, 2], "y": ["a", "b"]}), "'a' at row 0, column 'y'"),
    (pd.DataFrame({"x": [1], "y": pd.to_datetime(["2020-01-01"])}), "datetime.*'y'"),
    ([[1, 2], [3]], "one length"),
    (np.ones((4, 2), complex), "Complex"),
    (np.ones(5), "two dimensions"),
    (np.ones((2, 2, 2)), "two dimensions"),
    (np.ones((4, 0)), "0 feature"),
    (corrupt_csr(), "corrupt sparse"),
]


@pytest.mark.parametrize("method", ["fit", "partial_fit", "predict", "transform", "score"])
@pytest.mark.parametrize(("X", "message"), BAD_ROWS)
def test_bad_rows_are_named_and_change_nothing(X, message, method):
    model = Birch(4).fit(blobs(500)[0])
    tree, labels = model.tree_.copy(), model.labels_.copy()
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(model, method)(X)
    assert_same_tree(model.tree_, tree)
    assert_array_equal(model.labels_, labels)


@pytest.mark.parametrize("outliers", [False, True])
def test_a_refused_first_batch_leaves_an_empty_tree(outliers):
    tree, good = CFTree(2, order="given", outliers=outliers), blobs(20000)[0]
    with pytest.raises(ValueError, match="NaN"):
        tree.insert(spoiled(np.nan))
    assert_same_tree(tree.insert(good), CFTree(2, order="given", outliers=outliers).insert(good))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], "-1.0 at row 1"),
        ([1, 1, np.nan], "nan at row 2"),
        ([1, np.inf, 1], "inf at row 1"),
        ([1, 1], "shape"),
        (["a", "b", "c"], "text"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=f"sample_weight.*{message}"):
        cluster(np.eye(3), 2, sample_weight=weights)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n_clusters", value) for value in (0, -1, 2.5, "many", True, 10**12)),
        *(("threshold", value) for value in (-1, np.nan, np.inf, "big", None)),
        *(("branching_factor", value) for value in (1, 2.0, 10**6)),
        *(("memory_limit", value) for value in ("lots", 0, 100)),
        *(("feature_scale", value) for value in ([1, 0], [1, 2, 3], "minmax")),
        ("leaf_capacity", 1), ("page_size", 40), ("max_subclusters", 2**40), ("distance", "cosine"),
        ("distance", len), ("absorption", "mass"), ("merge_refinement", "yes"), ("order", "random"),
        ("split_factor", -1), ("normalize", 1), ("linkage", "median"), ("max_diameter", 0),
        ("refine", -1), ("outliers", None), ("outlier_factor", 0), ("compute_labels", "no"),
        ("n_jobs", 0), ("progress", "bar"), ("colour", 3),
    ],
)  # fmt: skip
def test_bad_parameters_are_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        cluster(blobs(20)[0], **{name: value})


def test_the_limits_are_refused_at_once():
    with pytest.raises(ValueError, match="limit is 16777216"):
        cluster(sparse.csr_array((5, 2**24 + 1)))
    with pytest.raises(ValueError, match="Lower branching_factor"):
        CFTree(2**24, 0.5)


def test_another_width_or_other_names_are_refused():
    frame = pd.DataFrame(blobs(100)[0], columns=["a", "b"])
    for model in (Birch().fit(frame), cluster(frame)):
        with pytest.raises(ValueError, match=r"order|columns"):
            model.predict(frame[["b", "a"]])
    with pytest.raises(ValueError, match="3 features"):
        cluster(frame).predict(np.ones((1, 3)))
