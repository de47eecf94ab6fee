"""Ids that stay with their clusters: through a stream, and from one fit to the next by init."""

import numpy as np
import pandas as pd
import pytest
from helpers import CORNERS, ari, blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_sample_image

from birch_fast import Birch, cluster

PIXELS = load_sample_image("china.jpg").reshape(-1, 3)[::3].astype(float)


@pytest.mark.parametrize(
    "more", [{}, {"n_clusters": "auto"}, {"shape": "elliptical"}, {"shape": "any"}, {"outliers": True, "outlier_factor": 4}],
    ids=str,
)  # fmt: skip
def test_moving_blobs_keep_their_ids(more):
    model, ids = Birch(**{"n_clusters": 4, "half_life": 1000} | more), None
    for step in range(150):
        X, truth = blobs(1000, 1.5 * CORNERS + [0.5 * step, 0], seed=step)
        labels = model.partial_fit(X).labels_
        ids = ids or [
            np.bincount(labels[(truth == at) & (labels >= 0)]).argmax() for at in range(4)
        ]
        assert np.mean(labels == np.take(ids, truth)) > 0.98


def test_a_blob_vanishes_and_another_appears_and_the_rest_keep_their_ids():
    model, places = Birch("auto", half_life=1000), np.r_[CORNERS, [[30, 30]]]
    first = model.partial_fit(blobs(2000)[0]).predict(CORNERS)
    gone = first.argmin()
    staying = [at for at in range(4) if at != gone]
    for present, count in ((staying, 3), ([*staying, 4], 4)):
        for step in range(25):
            X, truth = blobs(1000, places[present], seed=step)
            assert ari(truth, model.partial_fit(X).labels_) > 0.95
            assert_array_equal(model.predict(CORNERS[staying]), first[staying])
        assert model.n_clusters_ == len(model.summary()["cluster"]) == count
        assert np.isnan(model.cluster_centers_).any() == (count == 3)


def test_a_dead_centre_goes_to_the_blob_that_takes_its_place():
    model = Birch(4, half_life=1000).partial_fit(blobs(2000)[0])
    ids, places = model.predict(CORNERS), np.r_[[[-25, -25]], CORNERS[1:]]
    for step in range(15):
        model.partial_fit(blobs(1000, places, seed=step)[0]).predict(places)
    assert_array_equal(model.predict(places), ids)
    assert_allclose(model.cluster_centers_[ids], places, atol=0.3)
    assert model.score_samples(CORNERS[:1]) < 2 * model.score_samples(places).min()


@pytest.mark.parametrize(
    "more", [{}, {"shape": "elliptical"}, {"shape": "any"}, {"n_clusters": "auto"}, {"feature_scale": "standard"}],
    ids=str,
)  # fmt: skip
def test_init_gives_each_cluster_the_id_of_the_centre_that_it_grew_from(more):
    places = 2 * CORNERS[[2, 0, 3, 1]] + 1
    model = Birch(**{"n_clusters": 4, "init": places + 1.5} | more)
    X, truth = blobs(5000, places)
    assert_array_equal(model.fit(X).labels_, truth)
    if "feature_scale" not in more:
        assert_array_equal(Birch(**model.get_params()).partial_fit(X).labels_, truth)


def test_init_keeps_the_ids_of_overlapping_clusters_and_is_saved(tmp_path):
    earlier = Birch(30).fit(PIXELS[::2])
    Birch(30, init=earlier.cluster_centers_).fit(PIXELS[1::2]).save(tmp_path / "model")
    later = Birch.load(tmp_path / "model")
    assert np.mean(later.predict(PIXELS) == earlier.predict(PIXELS)) > 0.85
    assert_array_equal(later.init, earlier.cluster_centers_)
    with pytest.raises(ValueError, match="init has 2 features"):
        cluster(PIXELS, 4, init=CORNERS)


@pytest.mark.parametrize("count", [40, 300])
def test_init_keeps_the_ids_among_wide_rows_that_subclusters_describe_poorly(rng, count):
    X = rng.normal(size=(20000, 64))
    earlier = Birch(count).fit(X)
    for later in (
        Birch(count, init=earlier.cluster_centers_).fit(X),
        Birch(count, init=earlier.cluster_centers_).fit_batches(lambda: np.split(X, 4)),
    ):
        assert np.mean(later.labels_ == earlier.labels_) > 0.8
        assert later.inertia_ <= earlier.inertia_


def test_an_init_centre_without_rows_moves_no_other_id():
    X, truth = blobs(5000)
    labels = Birch(5, init=np.r_[[[900, 900]], CORNERS]).fit(X).labels_
    assert len(set(labels)) == 5
    assert_array_equal(labels[labels > 0], truth[labels > 0] + 1)


def test_init_with_its_columns_in_another_order_is_refused():
    X, init = (pd.DataFrame(rows, columns=["a", "b"]) for rows in (blobs(500)[0], CORNERS))
    assert_array_equal(Birch(4, init=init).fit(X).predict(init), range(4))
    with pytest.raises(ValueError, match=r"columns \['a', 'b'\], but init \['b', 'a'\]"):
        Birch(4, init=init[["b", "a"]]).fit(X)


@pytest.mark.parametrize("half_life", [500, 3000])
@pytest.mark.parametrize("jumper", range(4))
@pytest.mark.parametrize("place", [[-30, -30], [45, 5], [60, 60]], ids=str)
def test_a_blob_that_jumps_takes_no_id_from_those_that_stay(half_life, jumper, place):
    model = Birch(4, half_life=half_life).partial_fit(blobs(2000)[0])
    ids, places = model.predict(CORNERS), CORNERS.astype(float)
    places[jumper] = place
    for step in range(25):
        X = np.r_[blobs(500, places, seed=step)[0], blobs(1500, places[[jumper]], seed=step)[0]]
        found = model.partial_fit(X).predict(places)
    assert_array_equal(found, ids)


@pytest.mark.parametrize("jump", [15, 40])
@pytest.mark.parametrize("batch", [20, 50, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_a_blob_keeps_its_id_when_it_takes_in_the_fading_rows_of_one_that_has_jumped(
    jump, batch, seed
):
    places = np.array([[0.0, 0], [0, 30], [30, 0], [42, 0]])
    model = Birch(4, half_life=1000).partial_fit(blobs(3000, places, seed=99 + seed)[0])
    ids = model.predict(places)
    places[3] += jump
    for step in range(2000 // batch):
        model.partial_fit(blobs(batch, places, seed=1000 * seed + step)[0])
        assert_array_equal(model.predict(places[:3]), ids[:3])
    assert model.predict(places[3:]) == ids[3]


def test_a_large_blob_keeps_its_id_through_a_pause_in_which_it_takes_in_a_small_one(rng):
    places = np.array([[0.0, 0], [10, 0], [0, 50], [50, 50]])
    model = Birch(4, half_life=5000).partial_fit(blobs(9000, places[[0] * 8 + [1, *[2, 3] * 4]])[0])
    ids = model.predict(places)
    for place in ([0, 50], [50, 50], [0, 50], [200, 200]):
        model.partial_fit(place + rng.normal(size=(100, 2))).predict(places)
    assert_array_equal(model.predict(places), ids[[0, 0, 2, 3]])


@pytest.mark.parametrize("half_life", [200, 2000])
def test_clusters_that_turn_slowly_keep_their_ids_while_no_one_looks(half_life):
    def places(angle):
        angles = angle + np.arange(4) * np.pi / 2
        return np.r_[30 * np.c_[np.cos(angles), np.sin(angles)], [[200, 0]]]

    model = Birch(5, half_life=half_life).partial_fit(blobs(2000, places(0))[0])
    ids = model.predict(places(0))
    for step, angle in enumerate(np.linspace(0, np.pi / 2, 400)):
        model.partial_fit(blobs(50, places(angle), seed=step)[0])
    assert_array_equal(model.predict(places(np.pi / 2)), ids)


@pytest.mark.parametrize(
    "more", [{}, {"shape": "elliptical"}, {"n_clusters": "auto"}, {"half_life": 1e5}], ids=str
)
@pytest.mark.parametrize("start", ["one missing", "one by one", "single rows"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:Found")
def test_init_holds_for_clusters_that_arrive_late(more, start, seed):
    places = 2 * CORNERS[np.random.default_rng(seed).permutation(4)]
    batches = {
        "one missing": [blobs(600, places[1:], seed=seed)[0]],
        "one by one": [blobs(300, places[[at]], seed=seed)[0] for at in (2, 0, 3, 1)],
        "single rows": blobs(40, places, seed=seed)[0][:, None],
    }[start]
    model = Birch(**{"n_clusters": 4, "init": places} | more)
    for batch in [*batches, blobs(4000, places)[0]]:
        found = model.partial_fit(batch).predict(places)
    assert_array_equal(found, range(4))


def test_given_centres_are_normalised_like_the_rows(rng):
    angles = 1.25 * np.array([2, 4, 3, 0, 1])
    centers = 30 * np.c_[np.cos(angles), np.sin(angles)]
    model = Birch(5, shape="elliptical", normalize=True, init=centers)
    for batch in np.array_split(np.repeat(centers, 600, 0) + rng.normal(size=(3000, 2)), 7):
        model.partial_fit(batch).predict(batch)
    assert_array_equal(model.predict(centers), np.arange(5))
