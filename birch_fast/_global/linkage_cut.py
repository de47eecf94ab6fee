"""Global steps that cut a dendrogram: by a count, or by the paper's diameter."""

from dataclasses import replace
from functools import cache

from .._feature import CFArray
from .._input import Floats, Indices
from .._labelling import Dendrogram, Partition
from .._refinement import Scanner, conclude, narrow
from .._runtime import core
from .._tree import Snapshot
from .count import choose_count, without_light_clusters
from .dendrogram import count_distinct, cut_by_diameter, cut_into, link
from .leaves import Leaves, choose_leaves, most_leaves
from .observations import observations_in
from .step import GlobalStep


class LinkageCut(GlobalStep):
    def cluster(
        self, tree: Snapshot, pool: core.ThreadPool, start: Partition | None = None
    ) -> Partition:
        leaves, linkage = self.link(tree, pool)
        partition = self.partition_of(tree, leaves, self.cut(tree, leaves.cfs, linkage, pool))
        return replace(partition, dendrogram=Dendrogram(linkage, leaves.members))

    def dendrogram(self, tree: Snapshot, pool: core.ThreadPool) -> Dendrogram:
        leaves, linkage = self.link(tree, pool)
        return Dendrogram(linkage, leaves.members)

    def link(self, tree: Snapshot, pool: core.ThreadPool) -> tuple[Leaves, Floats]:
        most = most_leaves(self.parameters, tree.subclusters.n_features)
        leaves = choose_leaves(tree, self.parameters, most, pool)
        return leaves, link(leaves.cfs, self.parameters.linkage, pool)

    def cut(
        self, tree: Snapshot, leaves: CFArray, linkage: Floats, pool: core.ThreadPool
    ) -> Indices:
        @cache
        def cut_at(count: int) -> Indices:
            return self.improved(leaves, cut_into(linkage, count), count, pool)

        if self.parameters.count is None:
            count = choose_count(observations_in(leaves, tree, pool), linkage, cut_at)
            labels, least = cut_at(count), self.parameters.min_cluster_size
            return labels if least is None else without_light_clusters(leaves, labels, least, pool)
        return cut_at(min(self.parameters.count, count_distinct(linkage)))

    def improved(
        self, leaves: CFArray, labels: Indices, count: int, pool: core.ThreadPool
    ) -> Indices:
        return labels


class DiameterCut(LinkageCut):
    """rms_diameter."""

    def cut(
        self, tree: Snapshot, leaves: CFArray, linkage: Floats, pool: core.ThreadPool
    ) -> Indices:
        tree.subclusters.require_diameter(self._diameter)
        return cut_by_diameter(linkage, leaves, self._diameter)

    def refine(self, partition: Partition, tree: Snapshot, scanner: Scanner) -> Partition:
        partition, totals = narrow(partition, self._diameter, scanner)
        return conclude(self.relabelled(partition, tree, scanner.pool), scanner, totals)

    @property
    def _diameter(self) -> float:
        return self.parameters.rms_diameter or 0.0
