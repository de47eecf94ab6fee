"""Keeping a cluster's id from one global step to the next."""

from .._feature import CFArray
from .._input import Indices, in_c_layout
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
    centers, radii = in_c_layout(previous.centers), in_c_layout(previous.radii)
    ids = core.match_ids(points.centers, points.weights, labels, count, old, centers, radii, n_ids)
    return partition.renumbered(ids)
