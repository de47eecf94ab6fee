"""Keeping a cluster's id from one global step to the next."""

import numpy as np

from .._feature import CFArray
from .._input import Indices
from .._labelling import Partition
from .._runtime import core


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
    known = (labels >= 0) & (old >= 0) & (old < n_ids)
    labels, old = labels[known], old[known]
    # A new cluster falls to some old one too, but from far away.
    apart = np.sum((points.centers[known] - previous.centers[old]) ** 2, axis=1)
    usual = previous.radii[old] ** 2 + apart.min(initial=np.inf) + 1e-300
    pairs, pair_of = np.unique(labels * n_ids + old, return_inverse=True)
    overlaps = np.bincount(pair_of, points.weights[known] * (usual / (usual + apart)) ** 2)
    ids, taken = np.full(count, -1), np.zeros(n_ids, bool)
    for pair in pairs[np.argsort(-overlaps, kind="stable")].tolist():
        cluster, old_id = divmod(pair, n_ids)
        if ids[cluster] < 0 and not taken[old_id]:
            ids[cluster], taken[old_id] = old_id, True
    ids[ids < 0] = np.flatnonzero(~taken)[: np.count_nonzero(ids < 0)]
    return partition.renumbered(ids)
