"""Streams that forget, and clusters that follow them from batch to batch."""

import pickle
import tracemalloc

import numpy as np
import pytest
from helpers import CORNERS, ari, assert_same_tree, assert_summarizes, blobs, random_blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_sample_image

from birch_fast import Birch, CFTree, cluster
from birch_fast._model import model as model_module

PIXELS = load_sample_image("china.jpg").reshape(-1, 3)[::3].astype(float)


@pytest.mark.parametrize("count", [4, "auto"])
def test_a_steady_stream_is_seldom_searched_again_but_a_new_blob_at_once(monkeypatch, count):
    searches, search = [], model_module.find_clusters
    monkeypatch.setattr(
        model_module, "find_clusters", lambda *given: searches.append(1) or search(*given)
    )
    model = Birch(count, half_life=2000)
    for step in range(60):
        X, truth = blobs(2000, seed=step)
        assert ari(truth, model.partial_fit(X).labels_) > 0.99
        assert_array_equal(model.labels_, model.predict(X))
    assert len(searches) < 20
    searches.clear()
    model.partial_fit(blobs(2000, np.r_[CORNERS, [[40, 40]]])[0]).predict(X)
    assert searches


@pytest.mark.parametrize("half_life", [0.5, 30, 5000, 1e30])
@pytest.mark.parametrize("n_batches", [1, 7, 400])
def test_weights_halve_however_the_rows_are_cut(rng, half_life, n_batches):
    X, tree = (
        rng.normal(size=(20000, 3)) + np.linspace(0, 9, 20000)[:, None],
        CFTree(3, half_life=half_life),
    )
    for batch in np.array_split(X, n_batches):
        tree.insert(batch)
    tree.check()
    weights = 0.5 ** (np.arange(20000)[::-1] / half_life)
    assert tree.weights.sum() == pytest.approx(weights.sum(), rel=0.01)
    assert_allclose(np.average(tree.centers, 0, tree.weights), np.average(X, 0, weights), atol=0.02)
    if half_life > 1000:
        assert_summarizes(tree, X, weights)


def test_faded_subclusters_leave_and_the_threshold_comes_down(rng):
    tree = CFTree(2, half_life=2000, max_subclusters=300).insert(rng.normal(0, 100, (20000, 2)))
    wide = tree.threshold
    for _ in range(60):
        tree.insert(rng.normal(size=(2000, 2)))
    assert tree.threshold < wide / 30 and len(tree) > 100 and np.abs(tree.centers).max() < 10


@pytest.mark.parametrize(
    "more", [{}, {"half_life": 700}, {"half_life": 700, "shape": "elliptical"}], ids=str
)
def test_a_saved_stream_resumes_bit_for_bit_and_a_bad_batch_does_not_age_it(tmp_path, more):
    unbroken, broken = Birch(6, **more), Birch(6, **more)
    for step, size in enumerate([900, 1, 1, 300, 2000, 5, 800, 800, 1, 3000] * 2):
        X = blobs(size, CORNERS + 0.1 * step, seed=step)[0]
        for model in (unbroken, broken):
            model.partial_fit(X)
            if step % 3 == 0:
                model.predict(X)
        with pytest.raises(ValueError, match="NaN"):
            broken.partial_fit(np.r_[np.ones((3000, 2)), [[np.nan, 0]]])
        broken.save(tmp_path / "model")
        broken = pickle.loads(pickle.dumps(Birch.load(tmp_path / "model")))
    assert_same_tree(broken.tree_, unbroken.tree_)
    assert_array_equal(broken.cluster_centers_, unbroken.cluster_centers_)


@pytest.mark.parametrize("X", [PIXELS, blobs(50000, CORNERS, 4)[0]], ids=["colours", "overlapping"])
@pytest.mark.parametrize("more", [{}, {"shape": "elliptical"}, {"outliers": True}], ids=str)
def test_a_few_more_rows_relabel_next_to_none(monkeypatch, X, more):
    model = Birch(16, **more).fit(X)
    before = model.labels_
    monkeypatch.setattr(model_module, "find_clusters", None)  # nor is there a global step
    for row in X[:3]:
        model.partial_fit(row[None])
    assert np.mean(model.predict(X) != before) < 0.001


@pytest.mark.parametrize("X", [PIXELS, random_blobs(60000, 5, 30)[0]], ids=["colours", "blobs"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_long_stream_ends_near_the_error_of_one_fit(rng, X, shuffled):
    X, model = rng.permutation(X) if shuffled else X, Birch(20)
    for batch in np.array_split(X, 300):
        model.partial_fit(batch).predict(batch)
    assert -model.score(X) < 1.01 * cluster(X, 20).inertia


def test_labels_are_those_of_the_last_batch_as_it_was():
    (X, _), model = blobs(3000), Birch(4)
    buffer = X[:1000].copy()
    model.partial_fit(X).partial_fit(buffer)
    buffer[:] = 0
    assert_array_equal(model.labels_, model.predict(X[:1000]))
    assert not hasattr(Birch(4, compute_labels=False).partial_fit(X), "labels_")


def test_a_large_batch_is_not_copied():
    X = random_blobs(100000, 50, 5)[0]
    tracemalloc.start()
    model = Birch(5).partial_fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 10
    assert_array_equal(model.labels_, model.predict(X))


def test_the_calls_that_online_topic_modelling_makes():
    model = Birch(5)
    for seed in range(4):
        embeddings, _ = random_blobs(200, 5, 5)
        model.partial_fit(embeddings[seed * 50 :][:50].astype(np.float32))
        topics = model.labels_
        assert topics.shape == (50,) and set(topics) <= set(range(5))
    assert ari(random_blobs(200, 5, 5)[1], model.predict(embeddings)) > 0.95


def test_ellipses_that_arrive_one_after_another_are_all_found(rng):
    places = np.r_[[[0, 0], [30, 0], [60, 0]], 100 + 0.9 * CORNERS, [[104.5, 104.5]]]
    truth = np.repeat(np.arange(8), [2000] * 3 + [100] * 5)
    X, model = places[truth] + rng.normal(size=(6500, 2)), Birch(8, shape="elliptical")
    for batch in np.split(X, 65):
        model.partial_fit(batch).predict(batch)
    assert len(set(model.predict(places))) == 8


def test_reading_labels_alone_spares_a_steady_stream_the_global_step(monkeypatch):
    searches, search = [], model_module.find_clusters
    monkeypatch.setattr(
        model_module, "find_clusters", lambda *given: searches.append(1) or search(*given)
    )
    model = Birch("auto", half_life=2000)
    for step in range(60):
        X, truth = blobs(2000, seed=step)
        assert ari(truth, model.partial_fit(X).labels_) > 0.99
    assert len(searches) < 20


def test_only_touching_clusters_get_a_finer_tree_and_keep_it_when_saved(tmp_path):
    apart, touching, saved = Birch(20), Birch(20), Birch(20)
    for batch in np.array_split(random_blobs(30000, 16, 20)[0], 30):
        apart.partial_fit(batch)
    for batch in np.array_split(PIXELS, 30):
        touching.partial_fit(batch)
        saved.partial_fit(batch).save(tmp_path / "model")
        saved = Birch.load(tmp_path / "model")
    assert len(apart.tree_) <= 1000 < 2000 < len(touching.tree_) <= 4000
    assert_same_tree(saved.tree_, touching.tree_)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_batch_that_threads_copy_is_kept_whole(order, dtype):
    batches = [
        np.array(each, dtype, order=order) for each in np.split(random_blobs(30003, 41, 9)[0], 3)
    ]
    model, last = Birch(9), batches[-1].copy()
    for batch in batches:
        model.partial_fit(batch)
        batch[:] = 0
    assert_array_equal(model.labels_, model.predict(last))


@pytest.mark.parametrize("weight", [None, 1e-100, 1e-280])
@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
@pytest.mark.parametrize("half_life", [None, 0.1, 3, 1000])
def test_the_scan_that_follows_a_batch_lets_no_bad_value_into_the_tree(half_life, bad, weight):
    X, model = blobs(5000)[0], Birch(2, half_life=half_life)
    model.partial_fit(X).predict(X)
    before = model.tree_.copy()
    X[17, 1] = bad
    with pytest.raises(ValueError, match="at row 17, column 1"):
        model.partial_fit(X, sample_weight=weight)
    assert_same_tree(model.tree_, before)


def test_rows_that_the_clusters_have_missed_still_count_once_the_stream_is_saved():
    model = Birch(5).partial_fit(blobs(20000)[0])
    model.predict(CORNERS)
    model.tree_.insert(blobs(5000, np.array([[90, 90]]))[0])
    saved = pickle.loads(pickle.dumps(model))
    for each in (model, saved):
        each.partial_fit(CORNERS)
    assert_array_equal(saved.cluster_centers_, model.cluster_centers_)
    assert np.abs(saved.cluster_centers_ - 90).max(axis=1).min() < 0.1


@pytest.mark.parametrize("half_life", [3, 100])
@pytest.mark.parametrize("absent", ["skipped", "weightless"])
def test_absent_rows_age_nothing(rng, tmp_path, half_life, absent):
    X, options = blobs(1500)[0], {"half_life": half_life, "missing": "skip"}
    mixed, weights = np.full((200000, 2), np.nan if absent == "skipped" else 5.0), np.zeros(200000)
    places = np.sort(rng.choice(9000, 500, replace=False))
    mixed[places], weights[places] = X[1000:], 1
    plain, gappy = (Birch(2, **options).partial_fit(X[:1000]).partial_fit() for _ in range(2))
    plain.partial_fit(X[1000:])
    gappy.partial_fit(mixed, sample_weight=None if absent == "skipped" else weights)
    gappy.tree_.check()
    assert gappy.tree_.weights.sum() == pytest.approx(plain.tree_.weights.sum(), rel=0.01)
    assert_allclose(
        *(np.average(m.cluster_centers_, 0, m.cluster_weights_) for m in (gappy, plain)), atol=0.1
    )
    gappy.save(tmp_path / "model")
    assert_array_equal(Birch.load(tmp_path / "model").predict(X), gappy.predict(X))


def test_a_tree_never_fades_to_nothing():
    X, model = blobs(5000)[0], Birch(1, half_life=1)
    model.partial_fit(X[:100]).partial_fit(X, sample_weight=5e-324).tree_.check()
    assert np.isfinite(model.cluster_centers_).all()


@pytest.mark.parametrize("half_life", [None, 500])
@pytest.mark.parametrize("seed", range(4))
def test_ellipses_make_room_for_a_cluster_that_appears(half_life, seed):
    model = Birch(4, shape="elliptical", half_life=half_life)
    for step in range(20):
        X, truth = blobs(400, 2 * CORNERS[: 3 if step < 10 else 4], seed=100 * seed + step)
        labels = model.partial_fit(X).labels_
    assert ari(truth, labels) > 0.99


@pytest.mark.parametrize("shape", ["round", "elliptical"])
def test_what_phase_4_refined_outlasts_unread_batches_and_an_idle_global_step(shape):
    model = Birch(10, shape=shape).fit(PIXELS)
    before = model.labels_
    assert_array_equal(model.partial_fit().labels_, before)
    model.partial_fit(PIXELS[:1]).partial_fit(PIXELS[::1000])
    assert np.mean(model.predict(PIXELS) != before) < 0.002


def test_a_gap_in_a_row_without_weight_is_filled_for_its_label():
    X, weights = blobs(500)[0], np.ones(500)
    X[:3, 0], weights[:3] = np.nan, 0
    model = Birch(4, missing="mean").fit(X, sample_weight=weights)
    assert_array_equal(model.labels_, model.predict(X))


def test_weights_too_small_to_square_are_named_as_the_cause():
    with pytest.raises(ValueError, match="the weights are near"):
        Birch(4).fit(blobs(100)[0], sample_weight=1e-300)


def test_a_new_count_takes_effect_with_a_batch_of_absent_rows():
    model = Birch(4, half_life=500).partial_fit(blobs(500)[0]).partial_fit()
    assert model.set_params(n_clusters=2).partial_fit(CORNERS, sample_weight=0).n_clusters_ == 2


@pytest.mark.filterwarnings("ignore:Found . clusters")
def test_a_stream_recovers_from_far_junk_soon_after_that_has_left_the_tree(rng):
    X, truth = random_blobs(38_000, 20, 8)
    batches, model = np.split(X, 19), Birch(8, half_life=2000)
    for batch in [*batches[:3], rng.uniform(-1e4, 1e4, (1000, 20)), *batches[3:]]:
        labels = model.partial_fit(batch).labels_
    assert ari(truth[-2000:], labels) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_ellipses_outlast_a_sentinel_row(seed):
    X, truth = blobs(12_000, 10 * np.eye(4, 20), seed=seed)
    X[2500], model = 999_999_999, Birch(5, shape="elliptical", half_life=2000)
    for batch, own in zip(np.split(X, 12), np.split(truth, 12), strict=True):
        assert ari(own, model.partial_fit(batch).labels_) > 0.8
