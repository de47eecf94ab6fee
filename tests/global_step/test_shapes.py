"""shape="any", shape="elliptical" and n_clusters="auto"."""

import dask.array as da
import numpy as np
import pytest
from helpers import CORNERS, ari, assert_same_partition, blobs, random_blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.stats import multivariate_normal
from sklearn.datasets import make_moons
from sklearn.mixture import GaussianMixture

from birch_fast import Birch, cluster
from birch_fast.dask import Birch as DaskBirch


def around(angles):
    return np.c_[np.cos(angles), np.sin(angles)]


# The count, and the rows given their groups, uniform numbers and Gaussian noise
FORMS = {
    "ellipses": (
        2,
        lambda g, t, e: e * np.where(g[:, None], [5, 0.5], [0.5, 5]) + 100 * g[:, None],
    ),
    "moons": (2, lambda g, t, e: around(np.pi * (t + g)) + g[:, None] * [1, 0.5] + 0.06 * e),
    "rings": (3, lambda g, t, e: around(2 * np.pi * t) * (1 + g[:, None]) + 0.07 * e),
    "spirals": (2, lambda g, t, e: around(9 * t + np.pi * g) * (1 + 3 * t[:, None]) + 0.06 * e),
    "bands": (4, lambda g, t, e: np.c_[20 * t, 2 * g + 0.2 * e[:, 0]]),
    "sheared": (3, lambda g, t, e: (e + 8 * around(2.1 * g)) @ [[0.6, -0.6], [-0.4, 0.8]]),
    "heavy tails": (4, lambda g, t, e: e * (t[:, None] + 1e-9) ** -0.4 + 40 * around(1.57 * g)),
}


def draw(name, n, rng):
    count, make = FORMS[name]
    groups = rng.integers(count, size=n)
    return make(groups, rng.random(n), rng.normal(size=(n, 2))), groups, count


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("n", [2000, 2_000_000])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_auto_counts_groups_of_any_form_at_any_size(rng, name, n, is_sorted):
    X, groups, count = draw(name, n, rng)
    order = np.lexsort((X[:, 0], groups)) if is_sorted else np.arange(n)
    model = cluster(X[order], "auto")
    assert model.n_clusters == count
    assert ari(groups[:20000], model.predict(X[:20000])) > 0.98


@pytest.mark.parametrize("name", ["ellipses", "moons"])
def test_a_thousand_rows_are_enough(rng, name):
    assert cluster(draw(name, 1000, rng)[0], "auto").n_clusters == 2


@pytest.mark.parametrize("n", [300, 5000, 500000])
@pytest.mark.parametrize("n_features", [1, 2, 10])
@pytest.mark.parametrize("kind", ["normal", "uniform", "lognormal"])
def test_one_cloud_is_one_cluster(rng, kind, n_features, n):
    assert cluster(getattr(rng, kind)(size=(n, n_features)), "auto").n_clusters == 1


@pytest.mark.parametrize("shape", ["any", "round", "elliptical"])
@pytest.mark.parametrize("n", [2000, 100000])
@pytest.mark.parametrize("steps", [(0.25, 0.25), (1, 1), (1, 1e-9), (2, 0.5)], ids=str)
def test_rounding_makes_no_clusters(shape, n, steps):
    X, truth = blobs(n, 1.5 * CORNERS)
    model = cluster((X / steps).round() * steps, "auto", shape=shape)
    assert model.n_clusters == 4 and ari(truth, model.labels) > 0.99


@pytest.mark.parametrize("n_features", [1, 2, 3])
def test_one_cloud_of_whole_numbers_is_one_cluster(rng, n_features):
    assert cluster(rng.normal(50, 4, (30000, n_features)).round(), "auto").n_clusters == 1


@pytest.mark.parametrize("shape", ["any", "round", "elliptical"])
@pytest.mark.parametrize("kind", ["copies", "uneven copies", "weights", "uneven weights"])
def test_copies_and_weights_make_no_clusters(rng, shape, kind):
    X = blobs(1000, 1.5 * CORNERS)[0]
    counts = rng.geometric(0.1, 1000) if "uneven" in kind else np.full(1000, 10)
    if "copies" in kind:
        X, counts = rng.permutation(np.repeat(X, counts, axis=0)), None
    assert cluster(X, "auto", shape=shape, sample_weight=counts).n_clusters == 4


@pytest.mark.parametrize("shape", ["any", "round", "elliptical"])
def test_a_row_that_is_a_good_part_of_all_is_a_cluster(rng, shape):
    for rows in (np.arange(5.0)[:, None], rng.normal(size=(25, 3))):
        assert cluster(np.tile(rows, (200, 1)), "auto", shape=shape).n_clusters == len(rows)
    for n in 300, 2000:
        X = np.r_[blobs(n, 1.5 * CORNERS)[0], np.full((n, 2), 7.5)]
        assert cluster(X, "auto", shape=shape).n_clusters == 5


@pytest.mark.parametrize(("shape", "at", "n"), [("elliptical", 7.5, 2000), ("round", 1, 20000)])
def test_a_mass_of_nearly_equal_rows_splits_no_other_cluster(rng, shape, at, n):
    X = np.r_[blobs(n, 1.5 * CORNERS)[0], rng.normal(at, 1e-6, (2000, 2))]
    assert cluster(X, "auto", shape=shape).n_clusters in (4, 5)


@pytest.mark.parametrize("shape", ["any", "round", "elliptical"])
def test_categories_and_a_far_code_are_still_clusters(rng, shape):
    doses = np.c_[10 * rng.integers(6, size=3000), rng.normal(size=3000)]
    assert cluster(doses, "auto", shape=shape).n_clusters == 6
    profiles = rng.normal(size=(45, 8))[rng.integers(45, size=10000)]
    assert cluster(profiles, "auto", shape=shape).n_clusters == 45
    coded = np.r_[blobs(20000)[0], np.full((300, 2), -999)]
    assert cluster(coded, "auto", shape=shape, min_cluster_size=100).n_clusters == 5


def test_a_table_of_counts_has_the_clusters_of_its_rows():
    rows, counts = np.unique(
        (2 * blobs(100000, CORNERS / 2)[0]).round(), axis=0, return_counts=True
    )
    assert cluster(rows, "auto", sample_weight=counts).n_clusters == 4


@pytest.mark.parametrize("seed", range(4))
def test_noise_that_is_far_from_every_blob_joins_none_to_another(seed):
    rng = np.random.default_rng(seed)
    centers = rng.normal(0, 8, (50, 16))
    X = centers[rng.integers(50, size=25000)] + rng.normal(size=(25000, 16))
    labels = cluster(np.r_[X, rng.uniform(-25, 25, (1250, 16))], "auto").predict(centers)
    assert len(set(labels)) == 50


def test_a_count_joins_near_groups_before_far_ones(rng):
    grid = np.stack(divmod(np.arange(9), 3), axis=1)
    X, truth = blobs(18000, (10000 * grid[:4, None] + 15 * grid).reshape(-1, 2))
    assert ari(truth // 9, cluster(X, 4, shape="any").labels) == 1


def test_constant_features_change_no_count(rng):
    X = blobs(50000, 17 * np.stack(divmod(rng.permutation(225)[:100], 15), axis=1))[0]
    assert cluster(np.c_[X, np.zeros((50000, 20))], "auto").n_clusters == 100


@pytest.mark.parametrize("n_rows", [1000, 20000])
def test_small_ellipses_survive_among_strongly_correlated_features(rng, n_rows):
    truth = rng.choice(8, n_rows, p=np.arange(1, 9) / 36)
    latent = rng.normal(0, 6, (8, 5))[truth] + rng.normal(size=(n_rows, 5))
    X = latent @ rng.normal(size=(5, 60)) + rng.normal(0, 0.05, (n_rows, 60))
    model = cluster(X, 8, shape="elliptical")
    assert model.n_clusters == 8 and ari(truth, model.labels) > 0.95


def test_blobs_of_very_uneven_sizes_and_the_least_size(rng):
    sizes = np.geomspace(60000, 40, 10).astype(int)
    X = np.repeat(rng.normal(0, 3, (10, 30)), sizes, axis=0) + rng.normal(size=(sizes.sum(), 30))
    assert cluster(X, "auto").n_clusters == 10
    for shape in ("any", "round"):
        assert cluster(X, "auto", shape=shape, min_cluster_size=300).cluster_weights.min() >= 300


@pytest.mark.parametrize("shape", ["any", "round", "elliptical"])
def test_a_far_stray_below_the_least_size_leaves_the_count_alone(rng, shape):
    truth = rng.integers(5, size=5000)
    X = 12 * np.eye(5, 4)[truth] + rng.normal(size=(5000, 4))
    X[0] = 300
    model = cluster(X, "auto", shape=shape, min_cluster_size=50)
    assert model.n_clusters == 5 and ari(truth, model.labels) > 0.98


def test_a_count_gives_way_to_the_least_size(rng):
    truth = np.repeat(np.arange(5), [3000, 3000, 3000, 100, 100])
    X = 12 * np.eye(5, 4)[truth] + rng.normal(size=(len(truth), 4))
    with pytest.warns(UserWarning, match="lighter than min_cluster_size"):
        model = cluster(X, 5, shape="any", min_cluster_size=2000)
    assert model.n_clusters == 3 and ari(truth[:9000], model.labels[:9000]) > 0.99


@pytest.mark.parametrize("n", [3000, 300000])
def test_strays_do_not_become_clusters_and_can_be_left_out(rng, n):
    X, labels = make_moons(n, noise=0.05, random_state=0)
    strays = rng.uniform(-8, 8, (n // 100, 2))
    assert ari(labels, cluster(np.r_[X, strays], 2, shape="any").labels[:n]) > 0.99
    model = cluster(np.r_[X, strays], 2, shape="any", outliers=True)
    assert np.mean(model.labels[:n] == -1) < 0.01 and np.mean(model.labels[n:] == -1) > 0.9
    assert model.predict([[500, 500]]) == -1


@pytest.mark.parametrize("count", ["auto", 1, 2, 7, 60, 900])
def test_any_count_is_a_cut_of_the_dendrogram(rng, count):
    model = cluster(draw("rings", 2400, rng)[0], count, shape="any")
    assert model.n_clusters == (3 if count == "auto" else count)
    assert hierarchy.is_valid_linkage(model.linkage_matrix)
    cut = hierarchy.fcluster(model.linkage_matrix, model.n_clusters, "maxclust")
    assert_same_partition(cut[model.linkage_leaves], model.subcluster_labels)


def stretched_blobs(rng, n, n_features, count=4):
    X, labels = random_blobs(n, n_features, count)
    return np.einsum(
        "ij,ijk->ik", X, rng.normal(size=(count, n_features, n_features))[labels]
    ), labels


def log_densities(model, X):
    parts = zip(model.centers, model.cluster_covariances, strict=True)
    return np.column_stack([multivariate_normal(*part).logpdf(X) for part in parts])


@pytest.mark.parametrize(("n", "n_features"), [(3000, 1), (20000, 2), (100000, 3), (20000, 11)])
def test_from_the_same_start_the_likelihood_is_that_of_scikit_learn(rng, n, n_features):
    X, labels = stretched_blobs(rng, n, n_features)
    start = np.array([X[labels == label].mean(axis=0) for label in range(4)])
    model = cluster(X, 4, shape="elliptical", init=start)
    probabilities = model.predict_proba(X)
    joint = np.exp(log_densities(model, X)) * probabilities.mean(axis=0)
    theirs = (
        GaussianMixture(4, means_init=start, tol=1e-5, max_iter=500, random_state=0).fit(X).score(X)
    )
    assert np.log(joint.sum(axis=1)).mean() > theirs - 1e-3 * abs(theirs)
    assert_allclose(probabilities, joint / joint.sum(axis=1, keepdims=True), atol=0.01)
    assert_array_equal(model.labels, probabilities.argmax(axis=1))


@pytest.mark.parametrize("far", [1e6, 1e12, 9.97e36])
def test_one_far_value_widens_no_ellipse(far):
    X, truth = blobs(20000)
    X[0, 0] = far
    model = cluster(X, 5, shape="elliptical")
    assert ari(truth[1:], model.labels[1:]) > 0.999
    assert_allclose(model.cluster_covariances[model.labels[1]], np.eye(2), atol=0.1)


def test_weights_count_and_covariances_are_in_the_inputs_units(rng):
    X, counts = stretched_blobs(rng, 4000, 3, 1)[0], rng.integers(0, 4, 4000)
    model = cluster(X, 1, shape="elliptical", sample_weight=counts, feature_scale=[1, 10, 1e3])
    assert_allclose(model.cluster_covariances[0], np.cov(X.T, fweights=counts, ddof=0), rtol=1e-3)


@pytest.mark.parametrize(
    "kind", ["constant", "duplicates", "few rows", "wide", "in a plane", "sparse"]
)
def test_no_covariance_is_singular(rng, kind):
    X, labels = random_blobs(*{"few rows": (24, 40), "wide": (1500, 300)}.get(kind, (900, 6)), 3)
    if kind == "constant":
        X = np.c_[X, np.full(900, 0.1), np.zeros(900)]
    elif kind == "duplicates":
        X = np.eye(3)[labels]
    elif kind == "in a plane":
        X = np.c_[X, X @ rng.normal(size=(6, 5))]
    model = cluster(sparse.csr_array(X) if kind == "sparse" else X, 3, shape="elliptical")
    assert np.linalg.eigvalsh(model.cluster_covariances).min() > 0
    assert ari(labels, model.labels) > 0.99


@pytest.mark.parametrize(("n", "n_features"), [(2000, 2), (200000, 2), (20000, 20)])
@pytest.mark.parametrize("count", [1, 4])
def test_the_mixture_counts_its_own_components(rng, n, n_features, count):
    X = stretched_blobs(rng, n, n_features, count)[0]
    assert cluster(X, "auto", shape="elliptical").n_clusters == count


@pytest.mark.parametrize("shape", ["any", "elliptical"])
@pytest.mark.parametrize("outliers", [False, True, 0.02])
def test_every_way_in_and_a_saved_model(rng, tmp_path, shape, outliers):
    X, groups, _ = draw("ellipses", 12000, rng)
    parameters = {"n_clusters": 2, "shape": shape, "outliers": outliers}
    stream = Birch(**parameters)
    for batch in np.split(X, 4):
        stream.partial_fit(batch).predict(batch)
    whole = Birch(**parameters, n_jobs=1).fit(X)
    assert_array_equal(
        whole.cluster_centers_, Birch(**parameters, n_jobs=5).fit(X).cluster_centers_
    )
    assert_array_equal(whole.labels_, whole.predict(X))
    batches = Birch(**parameters).fit_batches(lambda: np.split(X, 4))
    for model in (whole, stream, batches, DaskBirch(**parameters).fit(da.from_array(X, (4000, 2)))):
        model.save(tmp_path / "model")
        labels = Birch.load(tmp_path / "model").predict(X)
        assert_array_equal(labels, model.predict(X))
        assert np.mean(labels < 0) < 0.06 and ari(groups[labels >= 0], labels[labels >= 0]) == 1


@pytest.mark.parametrize(
    "pair",
    [{"shape": "any", "linkage": "single"}, {"shape": "any", "refine": 3}, {"shape": "elliptical", "n_clusters": None},
     {"min_cluster_size": 5, "n_clusters": 3}, {"half_life": 9, "order": "canonical"}, {"init": np.eye(2), "n_clusters": 3}],
    ids="-".join,
)  # fmt: skip
def test_contradictions_name_both_options(pair):
    with pytest.raises(ValueError) as error:
        cluster(blobs(50)[0], **pair)
    assert all(name in str(error.value) for name in pair)


def test_only_a_mixture_has_probabilities():
    assert not hasattr(Birch(), "predict_proba") and not hasattr(
        Birch().fit(np.eye(4)), "cluster_covariances_"
    )
    with pytest.raises(ValueError, match="elliptical"):
        cluster(np.eye(4)).predict_proba(np.eye(4))


@pytest.mark.parametrize("seed", range(3))
def test_columns_that_are_multiples_of_one_are_counted_like_that_one(seed):
    X, _ = blobs(13_000, 20.0 * np.arange(5)[:, None], seed=seed)
    assert cluster(X * [1, 2, 0.5], "auto").n_clusters == 5


@pytest.mark.parametrize("shape", ["round", "elliptical"])
@pytest.mark.parametrize("n_features", [3, 40])
def test_a_huge_code_for_no_data_is_one_more_cluster(shape, n_features):
    X, truth = blobs(3000, 12.0 * np.eye(4, n_features))
    X[:5], truth[:5] = -3.4e38, 4
    assert ari(truth, cluster(X, "auto", shape=shape).labels) > 0.99


def test_one_very_long_cluster_is_seldom_split():
    """Some six rows for each subcluster are the hardest case: chance and unevenness add up."""
    counts = []
    for seed in range(8):
        X = np.random.default_rng(seed).normal(size=(13_000, 5)) * [100, 1, 1, 1, 1]
        counts.append(cluster(X, "auto").n_clusters)
    assert counts.count(1) >= 7


@pytest.mark.parametrize("count", [3, "auto"])
@pytest.mark.parametrize("n", [300, 8000])
def test_a_wide_ellipse_does_not_swamp_two_tight_ones(rng, count, n):
    truth, centers = rng.integers(3, size=n), np.zeros((3, 10))
    centers[1:, 0], centers[2, 1] = 1500, 30
    X = centers[truth] + rng.normal(size=(n, 10)) * np.array([100, 1, 1])[truth, None]
    assert ari(truth, cluster(X, count, shape="elliptical").labels) == 1


@pytest.mark.parametrize(("seed", "count"), [(4, 12), (1, "auto")])
def test_uneven_ellipses_near_a_subspace(seed, count):
    rng = np.random.default_rng([seed, 60])
    centers, axes = rng.normal(0, 4, (12, 5)), np.linalg.qr(rng.normal(size=(60, 5)))[0]
    truth = rng.choice(12, 30000, p=rng.dirichlet(np.full(12, 2)))
    X = (centers[truth] + rng.standard_t(6, (30000, 5))) @ axes.T
    X += rng.normal(0, 0.05, X.shape)
    assert ari(truth, cluster(X, count, shape="elliptical").labels) > 0.95
