"""max_diameter: each ball of the tree's cover is a cluster."""

from .._labelling import NearestTarget, Partition
from .._refinement import Scanner, conclude
from .._runtime import core
from .._tree import Snapshot
from .._tree.cover import Cover
from .linkage_cut import LinkageCut


class CoverCut(LinkageCut):
    """The linkage plays no part in the clusters. It gives a dendrogram, if one is asked for."""

    def cluster(
        self, tree: Snapshot, pool: core.ThreadPool, start: Partition | None = None
    ) -> Partition:
        cover, width = tree.cover, self.parameters.max_diameter or 0.0
        if cover is None or cover.max_diameter != width:
            empty = Cover.empty(width, tree.subclusters.n_features)
            cover = empty.with_summary(tree.subclusters, cover, pool)
        rule = NearestTarget(cover.centers())
        labels = rule.label_points(tree.subclusters.centers, pool)
        return Partition.of(cover.contents._replace(centers=rule.targets), rule, labels)

    def refine(self, partition: Partition, tree: Snapshot, scanner: Scanner) -> Partition:
        return conclude(partition, scanner) if scanner.will_label else partition
