"""Keeping a cluster's id from one global step to the next."""

import numpy as np

from .._feature import CFArray
from .._labelling import Partition
from .._runtime import core


def keep_ids(
    partition: Partition, subclusters: CFArray, previous: Partition, pool: core.ThreadPool
) -> Partition:
    """Renumber clusters so that each keeps the id that most of its weight had before."""
    count, new = len(partition.centers), partition.subcluster_labels
    old = previous.rule.label_points(subclusters.centers, pool)
    known = (new >= 0) & (old >= 0) & (old < count)
    pairs, pair_of = np.unique(new[known] * count + old[known], return_inverse=True)
    overlaps = np.bincount(pair_of, subclusters.weights[known])
    ids, taken = np.full(count, -1), np.zeros(count, bool)
    for pair in pairs[np.argsort(-overlaps, kind="stable")].tolist():
        cluster, old_id = divmod(pair, count)
        if ids[cluster] < 0 and not taken[old_id]:
            ids[cluster], taken[old_id] = old_id, True
    ids[ids < 0] = np.flatnonzero(~taken)
    return partition.renumbered(ids)
