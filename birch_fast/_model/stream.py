"""Keeping a stream's clusters up to date without the global step, for as long as that is safe."""

from typing import NamedTuple

import numpy as np

from .. import _tuning as tuning
from .._feature import CFArray
from .._input import rows_of
from .._labelling import NearestTarget, Partition
from .._parameters import Parameters
from .._runtime import core

NO_LABELS = np.empty(0, np.intp)


class Drift(NamedTuple):
    """What the rows since the last global step amount to."""

    weight: float = 0.0
    excess: float = 0.0  # of their error, over what the clusters led one to expect


def can_follow(parameters: Parameters) -> bool:
    """Not where each new row may make a cluster, or where the step is not ours."""
    return isinstance(parameters.n_clusters, int | str)


def centers_follow(parameters: Parameters) -> bool:
    """Whether the clusters are k-means', whose centres are running means."""
    is_plain = parameters.is_k_means and parameters.labels_by_centers and not parameters.outliers
    return is_plain and parameters.count is not None


def follow(
    partition: Partition, drift: Drift, rows: core.Rows, kept: float, parameters: Parameters,
    pool: core.ThreadPool,
) -> tuple[Partition, Drift]:  # fmt: skip
    """Add a batch to the clusters, of whose earlier weight the share `kept` is left."""
    moves = centers_follow(parameters)
    detail = core.Detail.OFFSETS if moves else core.Detail.SIZES
    totals = partition.labeller.scan(detail, None, rows, pool)
    added, before = totals.sums[:, 0], partition.weights * kept
    weights, centers, rule = before + added, partition.centers, partition.rule
    radii, inertia = partition.radii, partition.inertia * kept + totals.inertia
    if moves:  # the earlier rows have no offset from their centres, so the sums can simply grow
        totals.sums[:, 0], totals.sums[:, 1] = weights, totals.sums[:, 1] + before * radii**2
        clusters = totals.about_means(centers)
        centers, radii, inertia = clusters.centers, clusters.radii, float(clusters.sse.sum())
        rule = NearestTarget(centers)
    weight = float(weights.sum() - before.sum())
    expected = weight * partition.inertia / (partition.weights.sum() or 1)
    if not moves:  # outliers are in no sum, and may be a new cluster
        weight = max(weight, float(rows.row_weights(0, len(rows)).sum()))
    drift = Drift(
        drift.weight * kept + weight, max(drift.excess * kept + totals.inertia - expected, 0)
    )
    return Partition(
        centers, weights, radii, inertia, rule, NO_LABELS, None, partition.outliers
    ), drift


def needs_global_step(partition: Partition, drift: Drift, parameters: Parameters) -> bool:
    most = tuning.UNREVIEWED_SHARE if centers_follow(parameters) else tuning.SMALL_UPDATE
    return bool(
        drift.weight > most * partition.weights.sum()
        or drift.excess > tuning.EXCESS_ERROR * partition.inertia
        or len(partition.centers) < (parameters.count or 0)
    )


def is_as_good(
    followed: Partition, found: Partition, subclusters: CFArray, pool: core.ThreadPool
) -> bool:
    """Centres that come from the rows know more than the subclusters do, and get the benefit."""
    if len(followed.centers) != len(found.centers):
        return False
    rows = rows_of(subclusters.centers, subclusters.weights)
    totals = followed.labeller.scan(core.Detail.SIZES, None, rows, pool)
    error = totals.inertia + subclusters.sse.sum()
    return bool(totals.weights.all() and error <= (1 + tuning.BENEFIT_OF_THE_DOUBT) * found.inertia)
