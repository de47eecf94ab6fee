"""shape="elliptical": EM on the subclusters for a start, and then on the rows."""

from dataclasses import replace
from functools import cache

import numpy as np

from .. import _tuning as tuning
from .._feature import CFArray
from .._input import Indices, rows_of
from .._labelling import Expectation, Mixture, NearestTarget, Partition
from .._refinement import Scanner, conclude
from .._runtime import core
from .._tree import Snapshot
from .count import principal_coordinates
from .em import SIZE_MARGIN, Estimator
from .hierarchy import Hierarchy
from .k_means import k_means
from .leaves import choose_leaves
from .linkage_cut import LinkageCut
from .observations import Observations, observations_in

MAX_COVARIANCE_VALUES = 5 * 10**7  # 400 MB, of which EM holds several copies


class Elliptical(LinkageCut):
    def cluster(
        self, tree: Snapshot, pool: core.ThreadPool, start: Partition | None = None
    ) -> Partition:
        count, d = self.parameters.count, tree.subclusters.n_features
        if (count or 10) * d**2 > MAX_COVARIANCE_VALUES:
            raise ValueError(
                f"shape='elliptical' with {d} features needs {(count or 10) * d**2:,} covariances, "
                f"and the limit is {MAX_COVARIANCE_VALUES:,}. Use fewer features, or round clusters"
            )
        each, fewest = tuning.EM_SUBCLUSTERS
        leaves = choose_leaves(tree, self.parameters, max(each * (count or 0), fewest), pool)
        points = leaves.cfs
        if count is None:
            sample = observations_in(points, tree, pool)
            starts = [_labels_by_bic(sample, self.parameters.min_cluster_size, pool)]
        elif start is not None and not start.weights.any():  # given centres are only improved
            nearest = NearestTarget(start.centers).label_points(points.centers, pool)
            starts = [k_means(points, count, pool, nearest, 0)]
        else:
            hierarchy = Hierarchy.over(
                observations_in(points, tree, pool), None, pool, is_whole=True
            )
            starts = [k_means(points, count, pool), hierarchy.cut(count, pool)]
        mixture, likelihood = _best_mixture(points, tree.rows_per_weight, starts, pool)
        if start is not None and isinstance(start.rule, Mixture):
            present = replace(start.rule, limit=np.inf)
            labels = present.label_points(points.centers, pool)
            estimator = _start_estimator(points, tree.rows_per_weight, labels, len(present.means))
            improved, its_likelihood = _after_em(present, estimator, points, pool)
            margin = tuning.EM_CLEAR_GAIN * d * min(2 / len(present.means), 1)
            if its_likelihood >= likelihood - margin:  # less is no reason to relabel
                mixture = improved
        if self.parameters.outliers is True:
            mixture = replace(mixture, limit=self.parameters.outlier_factor**2 * d)
        labels = mixture.label_points(points.centers, pool)
        clusters = points.pooled(labels, len(mixture.means))._replace(centers=mixture.means)
        return Partition.of(clusters, mixture, np.append(labels, -1)[leaves.members])

    def refine(self, partition: Partition, tree: Snapshot, scanner: Scanner) -> Partition:
        mixture, rows, pool = partition.rule, scanner.resident, scanner.pool
        assert isinstance(mixture, Mixture)
        estimator = _estimator(tree.subclusters, tree.rows_per_weight)._replace(limit=mixture.limit)
        count, d = mixture.means.shape
        most, tolerance = tuning.EM_SCANS
        n = max(tuning.EM_ROWS_PER_VALUE * count * d, tuning.FEWEST_EM_ROWS)
        if self.parameters.refine != "auto":
            most, tolerance = self.parameters.refine - 1, 0
        elif rows is not None and len(rows) > 2 * n and rows.given_weights is None:
            sample = rows.sampled(n)
            on_sample = estimator._replace(rows_per_weight=1)
            mixture, _ = on_sample.descend(
                mixture, lambda m: m.expect(sample, pool), *tuning.EM_STEPS
            )
            most = 1
        elif rows is not None:
            most, tolerance = tuning.EM_STEPS
        mixture, _ = estimator.descend(
            mixture, lambda m: scanner.fold(m.expect, Expectation.joined), most, tolerance
        )
        partition = self.relabelled(
            replace(partition, centers=mixture.means, rule=mixture), tree, pool
        )
        return conclude(partition, scanner) if scanner.will_label else partition


def _estimator(points: CFArray, rows_per_weight: float) -> Estimator:
    total = points.weights.sum()
    offsets = points.centers - points.weights @ points.centers / total
    return Estimator(rows_per_weight, points.weights @ offsets**2 / total)


def _start_estimator(
    points: CFArray, rows_per_weight: float, labels: Indices, count: int
) -> Estimator:
    """Subclusters tell no more about a covariance than a few rows each would."""
    most = tuning.EM_ROWS_PER_SUBCLUSTER * len(points.weights) / points.weights.sum()
    weights, sse = (np.bincount(labels, each, count) for each in (points.weights, points.sse))
    # Its directions are unknown, so unequal values would tell along those where no row lies.
    # Only a far tighter cluster gets one of its own.
    own, shared = sse / np.maximum(weights, 1e-300), sse.sum() / weights.sum()
    inner = np.minimum(SIZE_MARGIN * own, shared) / points.n_features
    return _estimator(points, min(rows_per_weight, most))._replace(inner_variances=inner[:, None])


def _after_em(
    mixture: Mixture, estimator: Estimator, points: CFArray, pool: core.ThreadPool
) -> tuple[Mixture, float]:
    """Also its mean log-likelihood, of the rows and not only of the subclusters' centres."""
    rows = rows_of(points.centers, points.weights)
    mixture, likelihood = estimator.descend(
        mixture, lambda m: m.expect(rows, pool), *tuning.EM_START_STEPS
    )
    precisions = np.einsum("kii->k", np.linalg.inv(mixture.covariances))
    inner = precisions[mixture.label_points(points.centers, pool)] @ points.sse
    return mixture, float(likelihood - inner / (2 * points.n_features * points.weights.sum()))


def _best_mixture(
    points: CFArray, rows_per_weight: float, starts: list[Indices], pool: core.ThreadPool,
    min_share: float = 0,
) -> tuple[Mixture, float]:  # fmt: skip
    """The likelihood counts as -inf where one of several Gaussians has less than `min_share`."""
    found = []
    for labels in starts:
        estimator = _start_estimator(points, rows_per_weight, labels, int(labels.max()) + 1)
        mixture, likelihood = _after_em(
            estimator.from_labels(points, labels), estimator, points, pool
        )
        is_allowed = len(mixture.shares) == 1 or mixture.shares.min() >= min_share
        found.append((mixture, likelihood if is_allowed else -np.inf))
    return max(found, key=lambda each: each[1])


def _labels_by_bic(
    sample: Observations, min_weight: float | None, pool: core.ThreadPool
) -> Indices:
    """Climb the BIC from the number of groups that the data keeps apart."""
    points, hierarchy = sample.points, Hierarchy.over(sample, min_weight, pool, is_whole=True)
    d = min(points.n_features, tuning.BIC_AXES)
    # Equal rows need a fixed spread, or each split of the others would make them likelier.
    sse = points.sse + tuning.BIC_SPREAD * np.median(hierarchy.radii) ** 2 * points.weights
    projected = CFArray(
        principal_coordinates(points, d), points.weights, sse * d / points.n_features
    )
    d, min_share = projected.n_features, (min_weight or 0) / points.weights.sum()
    n = min(sample.n_rows, tuning.EM_ROWS_PER_SUBCLUSTER * len(points.weights))
    most = max(min(int(n) // (d + 2), len(points.weights) // 2), hierarchy.n_groups)

    @cache
    def fitted(count: int) -> tuple[float, Mixture]:
        starts = [k_means(projected, count, pool), hierarchy.cut(count, pool)]
        mixture, likelihood = _best_mixture(projected, sample.per_weight, starts, pool, min_share)
        penalty = count * (d + 1) * (d + 2) / 2 * np.log(n) / (2 * n)
        return likelihood - penalty, mixture

    count = hierarchy.n_groups
    while True:
        nearby = range(max(count - 1, 1), min(count + 2, most) + 1)
        best = max(nearby, key=lambda each: fitted(each)[0])
        if best == count:
            labels = fitted(count)[1].label_points(projected.centers, pool)
            return np.unique(labels, return_inverse=True)[1]
        count = best
