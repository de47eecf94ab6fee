import numpy as np
import pytest
from helpers import measure
from numpy.testing import assert_allclose
from scipy import sparse

from birch_fast import ClusteringFeature

KINDS = ["euclidean", "manhattan", "intercluster", "intracluster", "variance", "radius", "diameter"]


def test_the_classic_sums():
    feature = ClusteringFeature.from_points([(3, 4), (2, 6), (4, 5), (4, 7), (3, 8)])
    assert feature.n == 5
    assert_allclose(feature.linear_sum, [16, 30])
    assert feature.squared_sum == pytest.approx(244)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_features", [1, 3, 17, 70])
def test_distances_match_their_definitions(rng, kind, n_features):
    a, b = rng.normal(size=(7, n_features)), rng.normal(1, 2, (4, n_features))
    found = ClusteringFeature.from_points(a).distance(ClusteringFeature.from_points(b), kind)
    assert found == pytest.approx(measure(kind, a, b), rel=1e-12)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_sum_is_the_feature_of_the_union(rng, offset):
    a, b = rng.normal(size=(30, 3)), rng.normal(2, 1, (5, 3))
    union = ClusteringFeature.from_points(a + offset) + ClusteringFeature.from_points(b + offset)
    assert union.n == 35
    assert_allclose(union.centroid - offset, np.r_[a, b].mean(axis=0), atol=1e-6)
    assert union.radius == pytest.approx(measure("radius", a, b), rel=1e-6)
    assert union.diameter == pytest.approx(measure("diameter", a, b), rel=1e-6)


def test_weights_are_repeats(rng):
    X, counts = rng.normal(size=(6, 2)), [1, 0, 3, 2, 1, 4]
    weighted = ClusteringFeature.from_points(X, counts)
    repeated = ClusteringFeature.from_points(np.repeat(X, counts, axis=0))
    assert_allclose([weighted.n, weighted.sse], [repeated.n, repeated.sse])


def test_it_is_a_value():
    point = ClusteringFeature.from_points([1.0, 2.0])
    assert (point.radius, point.diameter) == (0, 0)
    assert {point} == {ClusteringFeature(1, [1, 2])}
    with pytest.raises(ValueError, match="read-only"):
        point.centroid[0] = 5
    with pytest.raises(ValueError, match="differ in width"):
        point + ClusteringFeature(1, [1])
    with pytest.raises(ValueError, match="kind"):
        point.distance(point, "cosine")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(9001, 3), (9001, 100)])
def test_the_feature_of_many_points(rng, container, shape):
    X = sparse.random_array(shape, density=0.01, random_state=rng).toarray()
    weights = rng.integers(3, size=len(X))
    weights[:1000] = 0
    mean = weights @ X / weights.sum()
    feature = ClusteringFeature.from_points(container(X), weights)
    assert feature.n == weights.sum()
    assert_allclose(feature.centroid, mean, rtol=1e-10)
    assert_allclose(feature.sse, weights @ np.einsum("ij,ij->i", X, X) - feature.n * mean @ mean)
