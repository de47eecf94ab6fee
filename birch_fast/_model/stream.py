"""Keeping a stream's clusters up to date without the global step, for as long as that is safe."""

from typing import NamedTuple

import numpy as np

from .. import _tuning as tuning
from .._feature import CFArray
from .._input import Floats, Indices, rows_of
from .._labelling import NearestTarget, Partition
from .._parameters import Parameters
from .._runtime import core

NO_LABELS = np.empty(0, np.intp)


class Drift(NamedTuple):
    """What the rows since the last global step amount to."""

    allowance: float  # the share of the weight that may arrive before the next
    weight: float = 0.0  # which does not fade
    excess: float = 0.0  # of their error, over what the clusters led one to expect

    @classmethod
    def at_first(cls, parameters: Parameters) -> "Drift":
        return cls(tuning.UNREVIEWED_SHARE if centers_follow(parameters) else tuning.SMALL_UPDATE)

    def after_review(self, before: Partition, after: Partition, parameters: Parameters) -> "Drift":
        """A global step that has changed little lets the next one wait twice as long."""
        is_alike = np.count_nonzero(before.weights) == np.count_nonzero(after.weights) and (
            abs(after.inertia - before.inertia) <= tuning.IDLE_REVIEW * before.inertia
        )
        if parameters.outliers or not is_alike:  # outliers add no error, but may be a new cluster
            return self.at_first(parameters)
        most = tuning.UNREVIEWED_TURNOVER if parameters.half_life else tuning.UNREVIEWED_SHARE
        return Drift(min(2 * max(self.allowance, self.weight / after.weights.sum()), most))


class Followed(NamedTuple):
    """The clusters once a batch is added to them."""

    partition: Partition
    drift: Drift
    may_stand: bool  # without a global step
    may_lose_ids: bool  # unless that runs now: far rows are dragging a centre from its cluster
    labels: Indices | None  # of the batch, where the scan has given them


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
) -> Followed:  # fmt: skip
    """Add a batch to the clusters, of whose earlier weight the share `kept` is left."""
    moves = centers_follow(parameters)
    # Where the rule does not move, the scan's labels are also those after the batch.
    labels = np.empty(len(rows), np.intp) if parameters.compute_labels and not moves else None
    detail = core.Detail.OFFSETS if moves else core.Detail.SIZES
    totals = partition.labeller.scan(detail, labels, rows, pool)
    centers, weights, radii, inertia, before, added = core.add_to_clusters(
        partition.centers, partition.weights, partition.radii, kept, totals.sums
    )
    rule = NearestTarget(centers) if moves else partition.rule
    excess = drift.excess * kept + totals.inertia - added * partition.inertia / (before or 1)
    if moves:  # less error is never a reason to search
        excess, most_excess = max(excess, 0), tuning.review(parameters.half_life)[0]
    else:  # outliers are in no sum
        added = max(added, float(rows.row_weights(0, len(rows)).sum()))
        inertia, most_excess = partition.inertia * kept + totals.inertia, tuning.UNEXPECTED_ERROR
    drift = Drift(drift.allowance, drift.weight + added, excess)
    fits = abs(excess) <= most_excess * inertia
    may_stand = (
        fits
        and drift.weight <= drift.allowance * (before * kept + added)
        and len(centers) >= (parameters.count or 0)
    )
    recent = None
    if parameters.half_life is not None and len(centers):
        recent = totals.weights if fits else _weights_near(partition, rows, pool)
        if partition.recent is not None:
            fading = 0.5 ** (len(rows) / (tuning.RECENT_ROWS * len(centers)))
            recent = recent + fading * partition.recent
    followed = Partition(
        centers, weights, radii, inertia, rule, NO_LABELS, None, partition.outliers, recent
    )
    return Followed(followed, drift, may_stand, moves and not fits, labels)


def _weights_near(partition: Partition, rows: core.Rows, pool: core.ThreadPool) -> Floats:
    """Within two radii of each centre. The rows of a new cluster fall to an old one from afar."""
    labeller = partition.labeller._replace(limits=(2 * partition.radii) ** 2)
    return labeller.scan(core.Detail.SIZES, None, rows, pool).weights


def better_of(
    followed: Partition, found: Partition, subclusters: CFArray, pool: core.ThreadPool
) -> Partition:
    """Centres that come from the rows know more than the subclusters do, and get the benefit."""
    if len(followed.centers) != len(found.centers):
        return found
    enough = (1 + tuning.BENEFIT_OF_THE_DOUBT) * found.inertia
    is_coarse = subclusters.sse.sum() > tuning.COARSE_SUMMARY * found.inertia
    if is_coarse and followed.inertia <= enough and followed.weights.all():
        return followed
    rows = rows_of(subclusters.centers, subclusters.weights)
    totals = followed.labeller.scan(core.Detail.SIZES, None, rows, pool)
    error = totals.inertia + subclusters.sse.sum()
    return followed if error <= enough and totals.weights.all() else found
