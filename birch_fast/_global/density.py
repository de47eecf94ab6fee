"""shape="any": a cut through the hierarchy of dense regions."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from .. import _tuning as tuning
from .._input import Indices
from .._labelling import Dendrogram, NearestTarget, Partition
from .._runtime import core
from .._tree import Snapshot
from .hierarchy import Hierarchy
from .leaves import Leaves, choose_leaves
from .observations import observations_in
from .step import GlobalStep

MAX_COUNT = tuning.FINEST_TREE // tuning.SUBCLUSTERS_PER_GROUP


class AnyShape(GlobalStep):
    def cluster(
        self, tree: Snapshot, pool: core.ThreadPool, start: Partition | None = None
    ) -> Partition:
        count = self.parameters.count
        leaves, hierarchy = self._hierarchy(tree, pool, is_whole=count is not None)
        labels = hierarchy.groups if count is None else self._cut(hierarchy, leaves, count, pool)
        if self.parameters.outliers is not True:
            partition = self.partition_of(tree, leaves, labels)
            if labels.any():
                return partition
            # One cluster needs no search among its subclusters.
            return replace(partition, rule=NearestTarget(partition.centers, labels[:1]))
        factor = max(tuning.THIN_RADII * self.parameters.outlier_factor, 1)  # some stay dense
        reaches = factor * hierarchy.usual_radii(labels)
        partition = self.partition_of(
            tree, leaves, np.where(hierarchy.radii > reaches[labels], -1, labels)
        )
        # A thin subcluster may lie right over a dense one, and must not take that one's rows.
        is_dense = partition.subcluster_labels >= 0
        dense, labels = tree.subclusters.subset(is_dense), partition.subcluster_labels[is_dense]
        limits = np.maximum(reaches[labels] / 2, 3 * dense.radii) ** 2
        return replace(partition, rule=NearestTarget(dense.centers, labels, limits))

    def dendrogram(self, tree: Snapshot, pool: core.ThreadPool) -> Dendrogram:
        leaves, hierarchy = self._hierarchy(tree, pool, is_whole=True)
        return Dendrogram(hierarchy.linkage(pool), leaves.members)

    def _cut(
        self, hierarchy: Hierarchy, leaves: Leaves, count: int, pool: core.ThreadPool
    ) -> Indices:
        """Into fewer than `count`, where so many would break min_cluster_size."""
        least = self.parameters.min_cluster_size
        if least is not None:

            def is_too_many(n: int) -> bool:
                return bool(np.bincount(hierarchy.cut(n, pool), leaves.cfs.weights).min() < least)

            count = 1 + bisect_left(range(2, count + 1), True, key=is_too_many)
        return hierarchy.cut(count, pool)

    def _hierarchy(
        self, tree: Snapshot, pool: core.ThreadPool, is_whole: bool
    ) -> tuple[Leaves, Hierarchy]:
        parameters = self.parameters
        if (parameters.count or 0) > MAX_COUNT:
            raise ValueError(
                f"shape='any' finds at most {MAX_COUNT} clusters, not {parameters.count}"
            )
        leaves = choose_leaves(tree, replace(parameters, outliers=False), tuning.FINEST_TREE, pool)
        sample = observations_in(leaves.cfs, tree, pool)
        return leaves, Hierarchy.over(sample, parameters.min_cluster_size, pool, is_whole)
