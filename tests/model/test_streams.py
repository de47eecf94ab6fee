import numpy as np
import pandas as pd
import pytest
from helpers import PEAK_MEGABYTES, ari, assert_same_tree, blobs, measures_memory, run_python
from numpy.testing import assert_allclose, assert_array_equal

from birch_fast import Birch, cluster

X, LABELS = blobs(20000)
BATCHES = [X[:7], X[7:7], X[7:9000], X[9000:]]


def test_fit_batches_builds_the_tree_of_a_stream_and_labels_every_row():
    model, stream = Birch(4).fit_batches(lambda: iter(BATCHES)), Birch(4)
    for batch in BATCHES:
        stream.partial_fit(batch)
    assert_same_tree(model.tree_, stream.tree_)
    assert_array_equal(model.labels_, model.predict(X))
    assert ari(LABELS, model.labels_) == 1
    assert_array_equal(stream.labels_, stream.predict(BATCHES[-1]))


def test_batches_can_be_standardized_and_named():
    frames = [pd.DataFrame(batch * [1, 1e5], columns=["a", "b"]) for batch in BATCHES]
    model = Birch(4, feature_scale="standard").fit_batches(lambda: frames)
    assert_allclose(model.tree_._summary.preprocessor.divisors, X.std(axis=0) * [1, 1e5])
    assert list(model.feature_names_in_) == ["a", "b"]


def test_without_labels_the_rows_are_read_once():
    once = iter(BATCHES)
    assert cluster(lambda: once, 4, compute_labels=False).n_clusters == 4


def test_bad_batches_are_named():
    once = iter(BATCHES)
    for message, make_batches in {
        "fresh iterator": lambda: once,
        "NaN at row 20001, column 0": lambda: [X, [[1, 2], [np.nan, 0]]],
        "row 20000 differs": lambda: [X, np.ones((2, 3))],
        "no rows": list,
        "must be a callable": iter(BATCHES),
    }.items():
        with pytest.raises((ValueError, TypeError), match=message):
            Birch(4).fit_batches(make_batches)


def test_reading_a_result_does_not_change_the_tree():
    watched, unwatched = Birch(4, outliers=True), Birch(4, outliers=True)
    for batch in np.split(X, 10):
        watched.partial_fit(batch).predict(batch)
        unwatched.partial_fit(batch)
    assert_same_tree(watched.tree_, unwatched.tree_)


def test_the_cut_can_change_in_a_stream_as_far_as_the_budget_allows():
    model = Birch(4).partial_fit(X)
    assert model.set_params(n_clusters=9).partial_fit().n_clusters_ == 9
    with pytest.raises(ValueError, match="max_subclusters=9000"):
        model.set_params(n_clusters=900).partial_fit(X)
    with pytest.raises(ValueError, match=r"canonical.*partial_fit"):
        Birch(order="canonical").partial_fit(X)


@measures_memory
def test_memory_does_not_grow_with_the_batches():
    code = f"""{PEAK_MEGABYTES}
        import birch_fast, numpy
        batch = numpy.random.default_rng(0).normal(size=(100000, 4))
        for count in (5, 150):
            birch_fast.cluster(lambda: (batch + i for i in range(count)), 5, compute_labels=False, refine=2)
            print(peak_megabytes())
    """
    few, many = map(float, run_python(code).split())
    assert many < few + 10
