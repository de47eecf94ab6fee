"""Round clusters: k-means on the subclusters."""

from .. import _tuning as tuning
from .._feature import CFArray
from .._input import Indices, rows_of
from .._labelling import Partition
from .._runtime import core
from .._tree import Snapshot
from .leaves import choose_leaves
from .linkage_cut import LinkageCut


class KMeans(LinkageCut):
    """It starts from Ward's cut where that is cheap, and otherwise by splitting."""

    def cluster(self, tree: Snapshot, pool: core.ThreadPool) -> Partition:
        count = self.parameters.count
        if count is None or count < tuning.MANY_CLUSTERS:
            return super().cluster(tree, pool)
        leaves = choose_leaves(tree, self.parameters, None, pool)
        return self.partition_of(tree, leaves, self.improved(leaves.cfs, None, count, pool))

    def improved(
        self, leaves: CFArray, labels: Indices | None, count: int, pool: core.ThreadPool
    ) -> Indices:
        if labels is not None and not 1 < count < len(labels):
            return labels
        step_work = 64 * len(leaves.weights) * (leaves.n_features + 16)
        work = min(tuning.SEARCH_STEPS * step_work, max(tuning.SEARCH_WORK, 30 * step_work))
        return core.k_means(
            rows_of(leaves.centers, leaves.weights), min(count, len(leaves.weights)), pool,
            start=labels, inner_sse=leaves.sse.sum(), tolerance=1e-6, work=work,
        )[0]  # fmt: skip
