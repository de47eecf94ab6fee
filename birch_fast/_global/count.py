"""n_clusters="auto" for round clusters: how many the subclusters form.

A partition is scored as a mixture of Gaussians that own their rows outright, with one shape and
each its own size, by its log-likelihood less the BIC penalty. Halving a true Gaussian gains less
in volume than it costs to say which half each row is in, so the score peaks at natural clusters.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from .._feature import CFArray
from .._input import Floats, Indices
from .._labelling import NearestTarget
from .._runtime import core
from .._tuning import FINEST_TREE, MANY_CLUSTERS, POINT_MASS, SUBCLUSTERS_PER_GROUP
from .dendrogram import count_distinct, cut_into
from .observations import Observations

SHAPE_AXES = 32  # principal axes along which the shape is measured; beyond them it is round
NO_VARIANCE = 1e-14  # of the usual squared distance: what rounding leaves of none
FARTHEST = 1e6  # times the usual distance, in finding those axes
POINT_RADIUS = 0.1  # of a wide subcluster's: a heavy one that is so tight holds nearly equal rows
PRIOR_ROWS = 10  # a cluster's variance is drawn towards the average as if by this many rows


def choose_count(sample: Observations, linkage: Floats, final_cut: Callable[[int], Indices]) -> int:
    """Survey the dendrogram's cuts, then climb among the partitions that `final_cut` makes."""
    resolved = np.clip(len(linkage), 200, FINEST_TREE) // SUBCLUSTERS_PER_GROUP
    most = min(resolved, count_distinct(linkage), max(sample.n_rows // 3, 2))
    if most == 1:
        return 1
    scorer = _Scorer(sample)

    @cache
    def rough(count: int) -> float:
        return scorer.score(cut_into(linkage, count), count)

    @cache
    def final(count: int) -> float:
        return scorer.score(final_cut(count), count)

    counts = np.unique(np.geomspace(1, most, 60).round().astype(int)).tolist()
    peak = _climb(rough, max(counts[1:], key=rough), 8, int(most))
    # Evenly spread clusters score close to one cluster, so compare at their best.
    if peak < MANY_CLUSTERS:  # among more, k-means' luck outweighs one cluster more or less
        peak = _climb(final, peak, 2, int(most))
    return max(1, peak, key=final)


def without_light_clusters(
    leaves: CFArray, labels: Indices, min_weight: float, pool: core.ThreadPool
) -> Indices:
    """Lightest first, each gives its leaves to the nearest centres that are left."""
    centers, weights, _ = leaves.pooled(labels, int(labels.max()) + 1)
    labels, left = labels.copy(), np.arange(len(weights))
    while len(left) > 1 and weights[lightest := left[weights[left].argmin()]] < min_weight:
        left, members = left[left != lightest], np.flatnonzero(labels == lightest)
        labels[members] = left[
            NearestTarget(centers[left]).label_points(leaves.centers[members], pool)
        ]
        np.add.at(weights, labels[members], leaves.weights[members])
    return np.searchsorted(left, labels)


def principal_coordinates(points: CFArray, n_axes: int) -> Floats:
    """The centres along their first principal axes, unless they have no more features."""
    if points.n_features <= n_axes:
        return points.centers
    offsets = points.centers - points.centers[points.weights.argmax()]
    # Far rows are drawn in, or rounding would leave nothing of the other axes.
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
    most = FARTHEST * np.quantile(lengths, 0.75) or np.inf
    spread = offsets / np.maximum(lengths / most, 1)
    spread -= np.average(spread, axis=0, weights=points.weights)
    spread = (spread * np.sqrt(points.weights)[:, None])[:: -(-len(offsets) // 500)]
    return offsets @ np.linalg.svd(spread, full_matrices=False)[2][:n_axes].T


def _climb(score: Callable[[int], float], count: int, stride: int, most: int) -> int:
    for _ in range(12):
        best = max(range(max(count - stride, 1), min(count + stride, most) + 1), key=score)
        if best == count:
            break
        count = best
    return count


class _Scorer:
    def __init__(self, sample: Observations) -> None:
        # A point mass takes its size from the others, so splitting those would flatter it.
        leaves, most = sample.points, POINT_MASS * sample.points.weights.sum()
        is_point = leaves.radii <= POINT_RADIUS * np.quantile(leaves.radii, 0.9)
        capped = np.where(is_point, np.minimum(leaves.weights, most), leaves.weights)
        leaves, n_rows = leaves._replace(weights=capped), sample.per_weight * capped.sum()
        whole = leaves.pooled(np.zeros(len(leaves.weights), np.intp), 1)
        self.n_rows, self.n_features = n_rows, leaves.centers.shape[1]
        shares = leaves.weights / whole.weights[0]
        # A few far rows would drag the mean away, and with it the digits of all the others.
        centers = (leaves.centers - leaves.centers[shares.argmax()]) / whole.radii[0]
        squares = np.einsum("ij,ij->i", centers, centers)
        self.no_variance = NO_VARIANCE * np.clip(np.quantile(squares, 0.75) or 1, 1e-100, 1)
        self.leaves = CFArray(centers, shares, leaves.sse / whole.sse[0])
        n_axes = min(SHAPE_AXES, max(int(n_rows) // 10, 2))
        self.projected = self.leaves._replace(centers=principal_coordinates(self.leaves, n_axes))

    def score(self, groups: Indices, count: int) -> float:
        """For each row. The data has been scaled to a total variance of 1."""
        n = self.n_rows
        _, shares, errors = self.leaves.pooled(groups, count)
        average = errors.sum() + self.no_variance
        sizes = (errors * n + PRIOR_ROWS * average) / (shares * n + PRIOR_ROWS)
        sizes /= np.exp(shares @ np.log(sizes))
        variances = self._shape(groups, sizes, errors) * n / max(n - count, 1) + self.no_variance
        dimensions = variances.sum() ** 2 / (variances**2).sum()
        penalty = count * (dimensions + 2) * np.log(n) / n
        return float(shares @ np.log(shares) - (np.log(variances).sum() + penalty) / 2)

    def _shape(self, groups: Indices, sizes: Floats, errors: Floats) -> Floats:
        """The eigenvalues of the scatter within the clusters, each brought to one size."""
        centers, shares, sse = self.projected
        inner = np.bincount(groups, sse, len(sizes))
        offsets = centers - self.projected.pooled(groups, len(sizes)).centers[groups]
        scatter = offsets.T @ (offsets * (shares / sizes[groups])[:, None])
        measured = np.maximum(np.linalg.eigvalsh(scatter), 0)
        n_others = self.n_features - len(measured)
        between = (errors - inner) @ (1 / sizes)
        others = np.full(n_others, max(between - measured.sum(), 0) / max(n_others, 1))
        # The scatter within the subclusters has unknown directions, and is spread evenly.
        return np.concatenate([measured, others]) + inner.sum() / self.n_features
