"""Many clusters of few rows each: k-means on the rows first, and the tree from its result.

A tree that is fine enough for such clusters would hold a good part of the rows, and inserting
those would take longer than clustering them.
"""

from dataclasses import replace

import numpy as np

from .. import _tuning as tuning
from .._feature import CFArray
from .._input import rows_of
from .._labelling import NearestTarget, Partition
from .._parameters import Parameters
from .._runtime import core
from .._tree import Summary

# With any other of its parameters set, the tree is built row by row as those say.
_INDIFFERENT = ("order", "normalize", "feature_scale", "missing", "n_jobs")


def suits_rows_first(rows: core.Rows | None, parameters: Parameters) -> bool:
    count, usual = parameters.count or 0, Parameters().for_tree()
    return (
        rows is not None
        and not rows.sparse
        and count >= tuning.MANY_CLUSTERS
        and len(rows) <= tuning.ROWS_PER_CLUSTER * count
        and parameters.is_k_means
        and parameters.init is None
        and parameters.refine == "auto"
        and replace(parameters.for_tree(), **usual.as_dict(_INDIFFERENT)) == usual
    )


def cluster_rows(
    rows: core.Rows, count: int, summary: Summary, pool: core.ThreadPool
) -> Partition | None:
    """Also fills the empty summary. None if the rows' copy is too large, or they have no weight."""
    d = summary.n_features
    n_pieces = min(tuning.PIECES_PER_CLUSTER * count, summary.budget.most)
    found = core.k_means(
        rows, min(count, len(rows)), pool, tolerance=tuning.MANY_CLUSTERS_GAIN,
        work=tuning.NARROW_SEARCH_STEPS * 64 * len(rows) * (d + 16) * (d < 32),
        n_pieces=min(n_pieces, len(rows)), most_bytes=tuning.MAX_COPY_BYTES,
    )  # fmt: skip
    if found is None:
        return None
    labels, pieces = found
    pooled, order = core.pool_rows(rows, pieces, pool)
    subclusters, owners = CFArray(*pooled), np.empty(len(pooled[1]), np.int32)
    if not subclusters.weights.any():
        return None
    owners[pieces] = labels
    rows.use_order(order, np.repeat(owners, np.bincount(pieces)))  # for the scan that labels them
    if not subclusters.weights.all():
        owners, subclusters = (
            owners[subclusters.weights > 0],
            subclusters.subset(subclusters.weights > 0),
        )
    summary.load(subclusters, len(rows), pool)
    points = rows_of(subclusters.centers, subclusters.weights)
    clusters = CFArray(*core.pool_rows(points, owners, pool)[0])  # the exact means
    clusters = clusters._replace(sse=clusters.sse + np.bincount(owners, subclusters.sse))
    return Partition.of(clusters, NearestTarget(clusters.centers), owners.astype(np.intp))
