import numpy as np
import pytest
from helpers import ari, assert_same_tree, blobs, random_blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import chi2
from sklearn.metrics import roc_auc_score

from birch_fast import Birch, CFTree, cluster

CENTERS = 20.0 * np.indices((5, 4)).reshape(2, -1).T


def noisy_blobs(n):
    X, labels = blobs(n, CENTERS)
    return np.r_[X, np.random.default_rng(1).uniform(-10, 90, (n // 20, 2))], labels


@pytest.mark.parametrize("n", [2000, 100000])
@pytest.mark.parametrize(
    "more", [{}, {"order": "given"}, {"threshold": 0.5}, {"threshold": 0.01}], ids=str
)
def test_uniform_noise_around_twenty_blobs(n, more):
    X, labels = noisy_blobs(n)
    model = cluster(X, 20, outliers=True, **more)
    kept, outside = model.labels[:n] >= 0, cdist(X[n:], CENTERS).min(axis=1) > 3
    assert ari(labels[kept], model.labels[:n][kept]) >= 0.98
    assert kept.mean() >= 0.95
    assert np.mean(model.labels[n:][outside] == -1) >= 0.9
    assert model.tree.weights.sum() + model.tree.outlier_weight == len(X)


@pytest.mark.parametrize("factor", [1.5, 3.0])
def test_a_row_is_an_outlier_beyond_that_many_radii(factor):
    X, _ = noisy_blobs(10000)
    model = cluster(X, 20, outliers=True, outlier_factor=factor)
    distances = cdist(X, model.centers)
    beyond = distances.min(axis=1) > factor * model.cluster_radii[distances.argmin(axis=1)]
    assert_array_equal(model.labels, np.where(beyond, -1, distances.argmin(axis=1)))


@pytest.mark.parametrize("outliers", [False, True])
@pytest.mark.parametrize("n", [3000, 100000])
@pytest.mark.parametrize("n_features", [2, 20])
def test_far_points_score_worst(rng, outliers, n, n_features):
    X, _ = blobs(n, rng.normal(0, 5, (6, n_features)))
    far = rng.normal(size=(60, n_features))
    far *= rng.uniform(60, 200, (60, 1)) / np.linalg.norm(far, axis=1, keepdims=True)
    scores = cluster(np.r_[X, far], 6, outliers=outliers).score_samples(np.r_[X, far])
    assert np.argsort(scores)[:60].min() >= n


def test_outliers_are_set_aside_and_taken_back():
    X, _ = noisy_blobs(50000)
    trees = [CFTree(2, outliers=True, max_subclusters=most).insert(X) for most in (320, 360, 400)]
    # Any come back only if the tree has changed enough since its last rebuild.
    tree = max(trees, key=lambda tree: tree.outlier_weight - cluster(tree, 20).tree.outlier_weight)
    assert tree.outlier_weight > 0 == CFTree(2, max_subclusters=400).insert(X).outlier_weight
    taken_back = cluster(tree, 20).tree
    assert len(taken_back) == len(tree) and taken_back.outlier_weight < tree.outlier_weight
    for changed, total in (
        (taken_back, 1),
        (tree.copy().condense(50), 1),
        (tree.copy().merge(tree), 2),
    ):
        changed.check()
        assert changed.weights.sum() + changed.outlier_weight == total * len(X)


def test_a_refused_first_batch_leaves_no_outliers_behind(rng):
    X = rng.standard_t(1.5, size=(30000, 2))
    parameters = {"outliers": True, "max_subclusters": 60, "order": "given"}
    tree, fresh = CFTree(2, **parameters), CFTree(2, **parameters).insert(X)
    with pytest.raises(ValueError, match="NaN at row 30000"):
        tree.insert(np.vstack([X, [np.nan, 0]]))
    assert (len(tree), tree.outlier_weight) == (0, 0)
    assert_same_tree(tree.insert(X), fresh)
    assert tree.outlier_weight == fresh.outlier_weight > 0


def test_sorted_blobs_in_batches_lose_none(rng):
    centers = rng.normal(0, 20, (20, 20))
    X = np.repeat(centers, 5000, axis=0) + rng.normal(size=(100000, 20))
    model = cluster(lambda: np.split(X, 40), 20, outliers=True)
    assert model.tree.outlier_weight < 100
    assert ari(np.arange(100000) // 5000, model.labels) > 0.999


@pytest.mark.parametrize("n_features", [2, 5, 20])
@pytest.mark.parametrize("order", ["auto", "given"])
@pytest.mark.parametrize("place", [0, 5])
def test_a_small_clean_blob_is_treated_like_the_large_ones(rng, n_features, order, place):
    truth = np.repeat(np.arange(6), np.where(np.arange(6) == place, 2000, 40000))
    X = rng.normal(0, 30, (6, n_features))[truth] + rng.normal(size=(len(truth), n_features))
    labels = cluster(X, 6, outliers=True, order=order).labels
    assert np.mean(labels[truth == place] == -1) < np.mean(labels == -1) + 0.015 < 0.05
    assert ari(truth[labels >= 0], labels[labels >= 0]) == 1


@pytest.mark.parametrize(("offset", "count"), [(0, 4), (20, 5), (-5, 5)])
@pytest.mark.parametrize("n_zeros", [12000, 100000])
def test_a_heap_of_equal_rows_makes_no_outliers_of_the_rest(offset, count, n_zeros):
    X = blobs(8000)[0] + offset
    labels = cluster(np.r_[X, np.zeros((n_zeros, 2))], count, outliers=True).labels
    assert np.mean(labels[:8000] == -1) < np.mean(cluster(X, 4, outliers=True).labels == -1) + 0.015
    assert labels[8000:].min() >= 0


@pytest.mark.parametrize("share", [0.001, 0.01, 0.2])
@pytest.mark.parametrize("way", ["memory", "canonical", "batches", "saved"])
def test_a_share_of_the_rows_the_most_abnormal_is_left_out(tmp_path, share, way):
    X, _ = noisy_blobs(20000)
    rows = (lambda: np.split(X, 7)) if way == "batches" else X
    model = cluster(rows, 20, outliers=share, order="canonical" if way == "canonical" else "auto")
    if way == "saved":
        model.save(tmp_path / "model")
        model = type(model).load(tmp_path / "model")
    worst = np.argsort(model.score_samples(X))[: round(share * len(X))]
    assert_array_equal(np.flatnonzero(model.labels == -1), np.sort(worst))
    assert_array_equal(model.labels, model.predict(X))
    assert model.cluster_weights.sum() == len(X) - len(worst)


def test_a_share_counts_weight_and_is_estimated_in_a_stream(rng):
    X, weights = rng.normal(size=(30000, 3)), rng.integers(0, 5, 30000)
    left_out = cluster(X, 4, sample_weight=weights, outliers=0.1).labels == -1
    assert weights[left_out].sum() == pytest.approx(0.1 * weights.sum(), abs=4)
    assert 0.07 < np.mean(cluster(CFTree(3).insert(X), 4, outliers=0.1).predict(X) == -1) < 0.13


@pytest.mark.parametrize("n_features", [3, 12, 150])
def test_a_tight_group_of_anomalies_ranks_last_for_any_count(rng, n_features):
    X = np.r_[rng.normal(size=(5000, n_features)), rng.normal(6, 0.3, (150, n_features))]
    few, many = (cluster(X, count).score_samples(X) for count in (3, 8))
    assert_array_equal(few, many)
    assert roc_auc_score(np.arange(5150) >= 5000, -few) > 0.99
    assert roc_auc_score(np.arange(5150) >= 5000, -cluster(X, 300).score_samples(X)) > 0.99


def test_a_score_is_a_harmonic_mean_of_squared_distances(rng):
    X = rng.normal(size=(300, 4))
    scores = cluster(X, 3, threshold=0.0).score_samples(X + 30)  # so far that softening is lost
    assert_allclose(scores, -(np.mean(1 / cdist(X + 30, X, "sqeuclidean"), axis=1) ** -0.5), 1e-3)


@pytest.mark.parametrize("count", [10, 300])
def test_scores_find_anomalies_among_many_clusters(rng, tmp_path, count):
    centers, directions = rng.normal(0, 9, (count, 16)), rng.normal(size=(50, 16))
    X = np.repeat(centers, 200, axis=0) + rng.normal(size=(200 * count, 16))
    steps = 12 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    X = np.r_[centers[rng.integers(count, size=50)] + steps, X]
    model = cluster(X, count, outliers=50 / len(X))
    assert np.sum(np.argsort(model.score_samples(X))[:50] < 50) >= 49
    assert np.sum(model.labels[:50] == -1) >= 49
    model.save(tmp_path / "model")
    assert_array_equal(model.load(tmp_path / "model").predict(X), model.labels)


def dense_and_thin(rng):
    truth = rng.permutation(np.repeat(np.arange(4), [10_000, 10_000, 10_000, 300]))
    centers, widths = np.array([[0, 0], [30, 0], [0, 30], [100, 100]]), np.array([1, 1, 1, 4])
    return centers[truth] + rng.normal(size=(len(truth), 2)) * widths[truth, None], truth


@pytest.mark.parametrize("outliers", [True, 0.001])
@pytest.mark.parametrize("shape", ["round", "elliptical"])
def test_a_thin_cluster_is_not_sifted_out(rng, outliers, shape):
    X, truth = dense_and_thin(rng)
    labels = cluster(X, 4, outliers=outliers, shape=shape).labels
    assert np.mean(labels[truth == 3] >= 0) > 0.8
    assert ari(truth[labels >= 0], labels[labels >= 0]) > 0.99


def test_a_thin_group_is_noise_where_the_count_has_no_room_for_it(rng):
    X, truth = dense_and_thin(rng)
    labels = cluster(X, 3, outliers=True).labels
    assert np.all(labels[truth == 3] == -1)
    assert ari(truth[labels >= 0], labels[labels >= 0]) > 0.99


@pytest.mark.parametrize("n_features", [2, 20])
def test_noise_around_the_clusters_takes_no_spare_centre(rng, n_features):
    X = np.r_[random_blobs(20_000, n_features, 3)[0], rng.uniform(-60, 60, (1000, n_features))]
    labels = cluster(rng.permutation(X), 5, outliers=True).predict(X)
    assert np.mean(labels[-1000:] == -1) > 0.95


@pytest.mark.parametrize(("n_features", "rank"), [(2, 2), (10, 10), (50, 50), (60, 4)])
def test_a_share_of_outliers_is_about_right_without_a_scan(rng, n_features, rank):
    X = random_blobs(20_000, rank, 8)[0] @ np.linalg.qr(rng.normal(size=(n_features, rank)))[0].T
    stream = Birch(8, outliers=0.05)
    for batch in np.array_split(X, 10):
        stream.partial_fit(batch)
    for model in (stream, cluster(CFTree(n_features).insert(X), 8, outliers=0.05)):
        assert 0.025 < np.mean(model.predict(X) == -1) < 0.1


def test_rows_that_a_stream_has_set_aside_count_towards_its_share(rng):
    X = rng.permutation(np.r_[random_blobs(38_000, 10, 8)[0], rng.uniform(-30, 30, (2000, 10))])
    assert 0.005 < np.mean(Birch(8, outliers=0.01).partial_fit(X).labels_ == -1) < 0.02


def test_recluster_keeps_the_outliers_of_a_share():
    X, _ = random_blobs(20_000, 50, 8)
    model = Birch(8, outliers=0.02).fit(X)
    marked = model.labels_ == -1
    assert np.array_equal(model.recluster(n_clusters=4).predict(X) == -1, marked)


@pytest.mark.parametrize("outliers", [True, 0.03])
def test_noise_to_one_side_takes_no_centre_from_clusters_that_overlap(outliers):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X, truth = blobs(20_000, np.array([[0, 0], [3, 0], [0, 10]]), seed=seed)
        model = cluster(
            rng.permutation(np.r_[X, rng.uniform(100, 900, (600, 2))]), 3, outliers=outliers
        )
        assert np.abs(model.centers).max() < 11 and ari(truth, model.predict(X)) > 0.75


@pytest.mark.parametrize("seed", range(4))
def test_junk_that_takes_most_subclusters_leaves_the_scores_sharp(rng, seed):
    X, _ = random_blobs(47_000, 20, 8, seed)
    model = Birch(8).fit(np.r_[X[1000:], rng.uniform(-100, 100, (1000, 20))])
    X[:200] += 2 * rng.normal(size=(200, 20))
    assert roc_auc_score(np.arange(1000) >= 200, model.score_samples(X[:1000])) > 0.97


def test_strays_do_not_vouch_for_themselves_beside_a_mass_of_nearly_equal_rows(rng):
    mass, strays = rng.normal(0, 1e-5, (95_000, 3)), rng.normal(0, 30, (20, 3))
    X = np.r_[strays, rng.normal(size=(5000, 3)), mass]
    scores = Birch(3).fit(X).score_samples(X[:5020])
    assert roc_auc_score(np.arange(5020) >= 20, scores) > 0.99


def test_the_cutoff_of_a_share_follows_a_stream_of_small_updates(rng):
    """Half the share is soon taken by strays, which leaves less for the first rows."""
    X = rng.normal(size=(4000, 2))
    model = Birch(1, outliers=0.02).fit(X)
    for stray in rng.normal(0, 50, (50, 1, 2)):
        model.partial_fit(stray).partial_fit()
    assert 0.003 < np.mean(model.predict(X) == -1) < 0.014


@pytest.mark.parametrize("shape", ["round", "elliptical"])
@pytest.mark.parametrize(("n_features", "factor"), [(1, 2), (2, 1.25), (8, 1.1)])
def test_leaving_out_far_rows_does_not_narrow_the_clusters(shape, n_features, factor):
    X, _ = blobs(6000, 20.0 * np.arange(4)[:, None] * np.ones(n_features))
    labels = cluster(X, 4, shape=shape, outliers=True, outlier_factor=factor).labels
    expected = chi2.sf(factor**2 * n_features, n_features)
    assert np.mean(labels == -1) == pytest.approx(expected, rel=0.25)


def test_a_share_is_exact_where_rows_go_by_subclusters():
    X = blobs(8000, 30 * np.c_[np.cos(np.arange(5)), np.sin(np.arange(5))])[0]
    labels = cluster(X, None, rms_diameter=0.4, normalize=True, outliers=0.02).labels
    assert np.sum(labels == -1) == 160


def test_a_share_from_few_rows_marks_few_new_rows():
    X, _ = random_blobs(5300, 8, 4)
    assert np.mean(Birch(4, outliers=0.02).fit(X[:300]).predict(X[300:]) == -1) < 0.08


def test_travel_between_tight_stops_is_noise_though_it_is_a_fifth_of_the_rows(rng):
    stops = rng.uniform(0, 2e4, (8, 2))
    trips = [np.linspace(*stops[rng.permutation(8)[:2]], 200) for _ in range(60)]
    X = np.concatenate([stops[rng.integers(8, size=48_000)], *trips])
    labels = cluster(X + rng.normal(0, 8, X.shape), "auto", outliers=True).labels
    assert np.mean(labels[:48_000] == -1) < 0.06
    assert np.mean(labels[48_000:] == -1) > 0.95


def test_a_tiny_outlier_factor_leaves_any_shape_its_clusters():
    X, _ = blobs(3000)
    assert cluster(X, 4, shape="any", outliers=True, outlier_factor=0.01).n_clusters == 4


@pytest.mark.parametrize("n_features", [10, 300])
def test_any_shape_takes_new_rows_like_the_few_that_it_was_fitted_to(n_features):
    X, _ = random_blobs(3000, n_features, 3)
    assert np.mean(Birch("auto", outliers=True).fit(X[:1500]).predict(X[1500:]) == -1) < 0.005
