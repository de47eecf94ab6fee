"""Keeping a cluster's id from one global step to the next."""

import numpy as np

from .._feature import CFArray
from .._input import Floats, Indices, in_c_layout
from .._labelling import NearestTarget, Partition
from .._runtime import core
from .._tuning import LEAST_LIVENESS


def keep_ids(
    partition: Partition, points: CFArray, labels: Indices, previous: Partition, may_retire: bool,
    pool: core.ThreadPool,
) -> Partition:  # fmt: skip
    """Renumber clusters so that each has the id that most of its points' weight had before.

    With `may_retire`, the id of a cluster that is gone stays unused, so that no other changes.
    """
    count = len(partition.centers)
    n_ids = max(count, len(previous.centers)) if may_retire else count
    old = previous.rule.label_points(points.centers, pool)
    centers, radii = in_c_layout(previous.centers), in_c_layout(previous.radii)
    weights = points.weights
    if previous.recent is not None:
        weights = weights * _liveness(previous.recent, previous.weights)[old]
    ids = core.match_ids(points.centers, weights, labels, count, old, centers, radii, n_ids)
    return partition.renumbered(ids)


def _liveness(recent: Floats, weights: Floats) -> Floats:
    """The share of its usual rows that each cluster has lately had.

    Where one that has stopped joins one that goes on, the union then takes the id of the second.
    """
    expected = weights * (recent.sum() / (weights.sum() or 1))
    shares = np.divide(recent, expected, out=np.ones(len(recent)), where=recent < expected)
    return np.maximum(shares, LEAST_LIVENESS)


def restore_given_ids(
    partition: Partition, given: Partition, may_retire: bool, pool: core.ThreadPool
) -> Partition:
    """A cluster that clearly lies at one of the given centres takes its id.

    Before a stream has brought rows for every cluster, the spare ids go to parts of others.
    """
    count, n_ids = len(partition.centers), len(given.centers)
    if n_ids > count and not may_retire:
        return partition
    assert isinstance(given.rule, NearestTarget)
    at = np.full(n_ids, -1)  # the cluster at each given centre; an id out of use has none
    used = slice(None) if given.rule.target_labels is None else given.rule.target_labels
    at[used] = partition.rule.label_points(given.centers[used], pool)
    nearest = given.rule.label_points(partition.centers, pool)
    is_alone = np.bincount(at[at >= 0], minlength=count) == 1
    is_clear = is_alone & (at[nearest] == np.arange(count)) & (partition.weights > 0)
    ids = np.where(is_clear, nearest, np.arange(count))
    displaced = ~is_clear & np.isin(ids, nearest[is_clear])
    ids[displaced] = np.setdiff1d(np.arange(count), ids)[: np.count_nonzero(displaced)]
    return partition.renumbered(ids)
