"""The interface of a global step."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from .._input import Indices
from .._labelling import Dendrogram, NearestTarget, Partition
from .._parameters import Parameters
from .._refinement import Scanner, conclude, refine_centers
from .._runtime import core
from .._tree import Snapshot
from .leaves import Leaves, choose_leaves
from .sifting import radius_corrections


@dataclass(frozen=True)
class GlobalStep(ABC):
    """Subclusters in; clusters and a labelling rule out. `step_for` chooses among the steps."""

    parameters: Parameters

    @abstractmethod
    def cluster(
        self, tree: Snapshot, pool: core.ThreadPool, start: Partition | None = None
    ) -> Partition:
        """Phases 2 and 3. A step that improves on clusters may begin from those of `start`."""

    def refine(self, partition: Partition, tree: Snapshot, scanner: Scanner) -> Partition:
        """Phase 4. With labels to give, the last scan is by the partition that comes back."""
        seeds, totals = partition.centers, None
        if partition.labels_by_centers:
            subclusters, labels = tree.subclusters, partition.subcluster_labels
            is_tight = len(labels) < 2 * (self.parameters.count or 0) and subclusters.sse.any()
            partition, totals = refine_centers(
                partition, self.parameters, scanner, bool(is_tight),
                radius_corrections(subclusters, labels, len(seeds)),
            )  # fmt: skip
            if partition.centers is not seeds:
                partition = self.relabelled(partition, tree, scanner.pool)
            return partition if totals is None else conclude(partition, scanner, totals)
        return conclude(partition, scanner) if scanner.will_label else partition

    def dendrogram(self, tree: Snapshot, pool: core.ThreadPool) -> Dendrogram | None:
        """For a partition that came without one."""
        return None

    def partition_of(self, tree: Snapshot, leaves: Leaves, labels: Indices) -> Partition:
        """Clusters that are unions of leaves."""
        clusters = leaves.cfs.pooled(labels, int(labels.max()) + 1)
        labels = np.append(labels, -1)[leaves.members]
        # With a share of outliers, the scores alone say which rows those are.
        targets = labels >= 0 if self.parameters.outlier_share else slice(None)
        rule = NearestTarget(tree.subclusters.centers[targets], labels[targets])
        if self.parameters.labels_by_centers and len(clusters.weights):
            rule = NearestTarget(clusters.centers)
        return Partition.of(clusters, rule, labels)

    def relabelled(self, partition: Partition, tree: Snapshot, pool: core.ThreadPool) -> Partition:
        """With the subclusters' labels brought in line with a changed rule."""
        labels = partition.rule.label_points(tree.subclusters.centers, pool)
        labels[partition.subcluster_labels < 0] = -1
        return replace(partition, subcluster_labels=labels)


class KeepSubclusters(GlobalStep):
    """n_clusters=None."""

    def cluster(
        self, tree: Snapshot, pool: core.ThreadPool, start: Partition | None = None
    ) -> Partition:
        leaves = choose_leaves(tree, self.parameters, None, pool)
        return self.partition_of(tree, leaves, np.arange(len(leaves.cfs.weights)))
