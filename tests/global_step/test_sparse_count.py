"""n_clusters="auto" on sparse rows that are too wide for a fine tree."""

import numpy as np
import pytest
from helpers import ari
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import make_moons

from birch_fast import Birch, cluster


def documents(rng, topics, width):
    """Fifteen words each, of which most come from the topic's own thirty."""
    shape = len(topics), 15
    vocabularies = rng.choice(width, (topics.max() + 1, 30), replace=False)
    own = vocabularies[topics[:, None], rng.zipf(1.5, shape) % 30]
    words = np.where(rng.random(shape) < 0.7, own, rng.integers(width, size=shape))
    starts = 15 * np.arange(len(topics) + 1)
    return sparse.csr_array((np.ones(words.size), words.ravel(), starts), (len(topics), width))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("width", [800, 2**18])
def test_the_count_does_not_depend_on_the_width(rng, width):
    topics = rng.integers(20, size=3000)
    X = documents(rng, topics, width)
    model = Birch("auto", normalize=True).fit(X)
    assert model.n_clusters_ in (20, 21)
    assert ari(topics, model.labels_) > 0.97
    assert_array_equal(model.predict(X), model.labels_)


def test_the_model_is_saved_and_goes_on_as_one_that_counts(rng, tmp_path):
    topics = rng.integers(5, size=1500)
    X = documents(rng, topics, 5000)
    model = Birch("auto", normalize=True).fit(X)
    model.save(tmp_path / "model")
    loaded = Birch.load(tmp_path / "model")
    assert loaded.n_clusters == "auto"
    assert_array_equal(loaded.predict(X), model.labels_)
    assert ari(model.labels_, loaded.partial_fit(X).labels_) > 0.9


def test_min_cluster_size_holds(rng):
    X = documents(rng, np.repeat(np.arange(4), [600, 600, 600, 60]), 5000)
    assert cluster(X, "auto", normalize=True).n_clusters == 4
    model = cluster(X, "auto", normalize=True, min_cluster_size=100)
    assert model.n_clusters == 3
    assert np.bincount(model.labels).min() >= 100


def test_a_count_that_would_take_too_much_memory_is_cut_with_a_warning(rng, monkeypatch):
    monkeypatch.setattr("birch_fast._tuning.COUNTED_BYTES", 3 * 10**6)
    X = documents(rng, rng.integers(5, size=1500), 5000)
    with pytest.warns(UserWarning, match="counted 5 clusters, but keeps 4"):
        assert cluster(X, "auto", normalize=True).n_clusters == 4


def test_a_stream_that_is_too_wide_to_count_says_so(rng):
    X = documents(rng, rng.integers(20, size=500), 2**17)
    with pytest.warns(UserWarning, match="use fewer features"):
        Birch("auto", normalize=True).partial_fit(X).predict(X)


def test_empty_columns_leave_the_shapes_as_they_are():
    moons, truth = make_moons(3000, noise=0.05, random_state=0)
    X = sparse.hstack([sparse.csr_array(moons), sparse.csr_array((3000, 600))])
    assert ari(truth, cluster(X, "auto").labels) == 1


def test_a_memory_limit_is_not_refused_for_a_count_that_no_one_gave(rng):
    X = documents(rng, rng.integers(60, size=1500), 20000)
    assert cluster(X, "auto", normalize=True, memory_limit="60MB").n_clusters > 1
