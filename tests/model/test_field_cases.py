"""Inputs on which BIRCH implementations are known to go wrong."""

import copy
import pickle

import numpy as np
import pytest
from helpers import (
    PEAK_MEGABYTES,
    ari,
    assert_same_partition,
    assert_same_tree,
    assert_summarizes,
    blobs,
    measures_memory,
    run_python,
    sse_of,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from birch_fast import Birch, compat

BOTH = pytest.mark.parametrize("estimator", [Birch, compat.Birch], ids=["Birch", "compat"])


@pytest.mark.parametrize("scale", [1e-100, 1e-25, 1e-3, 1, 1e3, 1e25, 1e100])
def test_any_scale(scale):
    X, labels = blobs(4000)
    assert ari(labels, Birch(4).fit_predict(X * scale)) == 1


def test_unit_vectors_in_many_dimensions(rng):
    X, labels = blobs(2000, rng.normal(size=(8, 128)))
    assert ari(labels, Birch(8).fit_predict(X / np.linalg.norm(X, axis=1, keepdims=True))) == 1


@BOTH
def test_an_offset_like_a_timestamp(estimator):
    X, _ = blobs(3000)
    model = estimator(n_clusters=4).fit(X + 1.7e9)
    assert_same_partition(model.predict(X + 1.7e9), estimator(n_clusters=4).fit_predict(X))


@BOTH
def test_float32_positions(estimator):
    X = (blobs(4000)[0] * 1e-3 + [40.7, -74]).astype(np.float32)
    single, double = (estimator(n_clusters=4, threshold=5e-4).fit(x) for x in (X, X.astype(float)))
    assert_array_equal(single.labels_, double.labels_)
    assert ari(blobs(4000)[1], single.labels_) == 1


@BOTH
def test_duplicates_make_one_subcluster_each(rng, estimator):
    X = rng.normal(0, 100, (20, 5)).astype(np.float32)[rng.integers(20, size=5000)]
    assert len(estimator(threshold=1e-3).fit(X).subcluster_centers_) == 20


@measures_memory
@pytest.mark.parametrize(
    ("call", "limit"),
    [
        ("birch_fast.Birch(threshold=0.5).fit(normal(size=(30000, 10)))", 300),
        ("birch_fast.compat.Birch().fit(normal(size=(30000, 10)))", 300),
        ("birch_fast.Birch(10, threshold=0.5).fit(normal(size=(1000000, 10)))", 1000),
        (
            "birch_fast.Birch(20).fit(scipy.sparse.random(2000, 100000, 2e-4, 'csr', None, rng))",
            1000,
        ),
    ],
)
def test_memory_is_linear_in_the_subclusters(call, limit):
    code = f"""{PEAK_MEGABYTES}
        import birch_fast, numpy, scipy.sparse
        rng = numpy.random.default_rng(0)
        normal = rng.normal
        {call}
        print(peak_megabytes())
    """
    assert float(run_python(code)) < limit


def test_sparse_input_that_cannot_fit_is_refused_early():
    with pytest.raises(ValueError, match="fewer features"):
        Birch(1000).fit(sparse.csr_array((5000, 10**7)))


def with_far_noise(n, distance):
    X, labels = blobs(n, spread=0.1)
    angles = np.random.default_rng(1).uniform(0, 2 * np.pi, n // 100)
    noise = np.c_[np.cos(angles), np.sin(angles)] * np.linspace(1, 2, n // 100)[:, None] * distance
    return np.r_[X, 5 + noise], labels


def test_noise_that_costs_less_than_a_merge_takes_no_cluster():
    X, labels = with_far_noise(10000, 20)
    assert ari(labels, Birch(4).fit_predict(X)[:10000]) == 1


@pytest.mark.parametrize("n", [600, 10000, 200000])
@pytest.mark.parametrize("distance", [30, 1e4, 1e9])
def test_outliers_take_no_cluster_however_far(n, distance):
    X, labels = with_far_noise(n, distance)
    found = Birch(4, outliers=True).fit_predict(X)
    kept = found[:n] >= 0
    assert kept.mean() > 0.95 and np.all(found[n:] == -1)
    assert ari(labels[kept], found[:n][kept]) == 1


def test_one_far_row_is_not_swallowed(rng):
    X = np.r_[rng.normal(0, 0.01, (10000, 2)), [[40, 0]]]
    labels = Birch(2).fit_predict(X)
    assert np.sum(labels == labels[-1]) == 1


@BOTH
@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_large_model_can_be_copied_and_carries_on(rng, estimator, duplicate):
    X = rng.normal(size=(16000, 6))
    model = estimator(threshold=0.1, n_clusters=None).partial_fit(X[:13000])
    assert len(model.subcluster_centers_) > 12000
    twin = duplicate(model)
    for each in (model, twin):
        each.partial_fit(X[12000:] + 0.01)
    assert_array_equal(twin.subcluster_centers_, model.subcluster_centers_)


@BOTH
def test_batches_from_one_reused_buffer(estimator):
    X, buffer = blobs(5000)[0], np.empty((500, 2))
    reused, fresh = estimator(), estimator()
    for batch in np.split(X, 10):
        buffer[:] = batch
        reused.partial_fit(buffer)
        fresh.partial_fit(batch.copy())
    buffer[:] = 0
    assert_array_equal(reused.subcluster_centers_, fresh.subcluster_centers_)


@pytest.mark.parametrize("n_features", [3, 500])
def test_two_sparse_entries_in_one_cell_add(n_features):
    X = sparse.csr_array(([1.0, 5, 2, 4], [2, 0, 2, 1], [0, 3, 4]), (2, n_features))
    assert_array_equal(
        Birch(None, order="given").fit(X).subcluster_centers_[:, :3], [[5, 0, 3], [0, 4, 0]]
    )
    assert X.nnz == 4


@BOTH
@pytest.mark.parametrize("change", [{"threshold": 0.2}, {"branching_factor": 9}], ids=str)
def test_tree_parameters_cannot_change_between_batches(estimator, change):
    X, _ = blobs(500)
    model = estimator().partial_fit(X).set_params(**change)
    with pytest.raises(ValueError, match=f"{next(iter(change))} changed"):
        model.partial_fit(X)
    assert (
        len(set(estimator().partial_fit(X).set_params(n_clusters=4).partial_fit(X).predict(X))) == 4
    )


@BOTH
@pytest.mark.filterwarnings("error")
def test_all_rows_equal(estimator):
    X = np.full((3000, 2), 0.1)
    assert not estimator(n_clusters=1).fit_predict(X).any()
    with pytest.warns(ConvergenceWarning):
        assert not estimator(n_clusters=2).fit_predict(X).any()


@pytest.mark.parametrize(("scale", "cause"), [(1e160, "overflow"), (1e-170, "underflow")])
def test_extreme_values_get_the_cause_and_a_remedy(scale, cause):
    X, labels = blobs(1000)
    with pytest.raises(ValueError, match=f"{cause}.*feature_scale"):
        Birch(4).fit(X * scale)
    assert ari(labels, Birch(4, feature_scale=scale).fit_predict(X * scale)) == 1


@BOTH
def test_a_refit_without_labels_leaves_none_behind(estimator):
    X, labels = blobs(1000)
    model = estimator(n_clusters=4).fit(X[:10]).set_params(compute_labels=False).fit(X)
    assert not hasattr(model, "labels_")
    assert ari(labels, model.fit_predict(X)) == 1


def test_a_stream_only_inserts_and_keeps_its_ids():
    class Counting:
        calls = 0

        def fit_predict(self, X):
            Counting.calls += 1
            return np.zeros(len(X), int)

    X, _ = blobs(40000, 8.0 * np.indices((5, 4)).reshape(2, -1).T)
    lazy, model, history = Birch(Counting()), Birch(20), []
    for batch in np.split(X, 20):
        lazy.partial_fit(batch)
        history.append(model.partial_fit(batch).predict(X[:2000]))
    assert Counting.calls == 0
    assert (lazy.n_clusters_, len(lazy.predict(X)), Counting.calls) == (1, 40000, 1)
    assert np.mean(np.array(history) == history[-1]) > 0.999


def test_integer_weights_are_repeated_rows(rng):
    X, counts = blobs(5000, seed=1)[0], rng.integers(0, 4, 5000)
    X[counts == 0] = 1e6
    model = Birch(4).fit(X, sample_weight=counts)
    assert_summarizes(model.tree_, np.repeat(X, counts, axis=0))
    assert model.subcluster_centers_.max() < 100
    assert_allclose(model.inertia_, Birch(4).fit(np.repeat(X, counts, axis=0)).inertia_, rtol=1e-3)
    with pytest.raises(ValueError, match="zero"):
        Birch().fit(X, sample_weight=np.zeros(5000))


def test_rows_ordered_cluster_by_cluster():
    steps = np.arange(100)
    X, labels = blobs(100000, np.c_[2 * np.pi * steps, 25 * np.sin(2 * np.pi * steps / 25)])
    ordered = X[np.argsort(labels)]
    assert sse_of(ordered, Birch(100).fit_predict(ordered)) < 1.002 * sse_of(X, labels)


@pytest.mark.parametrize(
    "layout",
    [np.asfortranarray, lambda X: np.c_[X, X][:, :2], lambda X: X.astype(">f8"), lambda X: X],
)
def test_any_layout_of_read_only_rows(layout):
    X, _ = blobs(5000)
    other = layout(X.copy())
    other.flags.writeable = False
    assert_same_tree(Birch(4).fit(other).tree_, Birch(4).fit(X).tree_)


@BOTH
def test_a_gaussian_mixture_as_the_global_step(estimator):
    X, labels = blobs(3000)
    assert ari(labels, estimator(n_clusters=GaussianMixture(4, random_state=0)).fit_predict(X)) == 1
