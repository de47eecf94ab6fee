"""Round clusters: k-means on the subclusters."""

import numpy as np

from .. import _tuning as tuning
from .._feature import CFArray
from .._input import Floats, Indices, rows_of
from .._labelling import NearestTarget, Partition
from .._runtime import core
from .._tree import Snapshot
from .leaves import choose_leaves
from .linkage_cut import LinkageCut


class KMeans(LinkageCut):
    """It starts from Ward's cut where that is cheap, and otherwise by splitting."""

    def cluster(
        self, tree: Snapshot, pool: core.ThreadPool, start: Partition | None = None
    ) -> Partition:
        count = self.parameters.count
        if count is None or (count < tuning.MANY_CLUSTERS and start is None):
            return super().cluster(tree, pool)
        leaves = choose_leaves(tree, self.parameters, None, pool)
        if start is None:
            found = self.partition_of(tree, leaves, k_means(leaves.cfs, count, pool))
            if not _ward_may_pay(tree, found, pool):
                return found
            return min(super().cluster(tree, pool), found, key=lambda each: each.inertia)
        # Centres that the user gives are only improved. A stream's have rows, and may be replaced.
        steps = tuning.review(self.parameters.half_life)[1] if start.weights.any() else 0
        labels = NearestTarget(start.centers).label_points(leaves.cfs.centers, pool)
        return self.partition_of(tree, leaves, k_means(leaves.cfs, count, pool, labels, steps))

    def improved(
        self, leaves: CFArray, labels: Indices, count: int, pool: core.ThreadPool
    ) -> Indices:
        return k_means(leaves, count, pool, labels) if 1 < count < len(labels) else labels


def _ward_may_pay(tree: Snapshot, found: Partition, pool: core.ThreadPool) -> bool:
    """Among clusters that stand apart in over a few features, steps cannot mend bad splits."""
    n, n_features = tree.subclusters.centers.shape
    scans = tree.n_rows * len(found.centers)  # Ward may cost as much as a few of them
    if n_features < tuning.SEARCHED_FEATURES:  # an index makes those several times cheaper
        scans //= 8
    return n_features > tuning.CLUMPED_FEATURES and n**2 <= scans and not found.is_crowded(pool)


def k_means(
    points: CFArray, count: int, pool: core.ThreadPool, start: Indices | None = None,
    search_steps: int = tuning.SEARCH_STEPS,
) -> Indices:  # fmt: skip
    """Each point's cluster. Without a search, cluster c is the one that grew from label c."""
    n, (widest, most) = len(points.weights), tuning.SPAN_FEATURES
    if points.n_features >= widest * max(n, 256) and n <= most * count:
        points = points._replace(centers=_within_their_span(points))
    step_work = 64 * len(points.weights) * (points.n_features + 16)
    work: float = search_steps * step_work
    # Among many narrow clusters a step skips most of them, so the search need not be cut short.
    if count < tuning.MANY_CLUSTERS or points.n_features >= tuning.SEARCHED_FEATURES:
        work = min(work, max(tuning.SEARCH_WORK, 30 * step_work))
    return core.k_means(
        rows_of(points.centers, points.weights),
        count if start is not None else min(count, len(points.weights)), pool,
        labels=start, inner_sse=points.sse.sum(), tolerance=1e-6, work=work,
    )[0].astype(np.intp)  # fmt: skip


def _within_their_span(points: CFArray) -> Floats:
    """Centres at the same distances from each other, in as many features as there are points."""
    lengths = np.einsum("ij,ij->i", points.centers, points.centers)
    # From a centre of median length, since a far origin would cost the others their digits.
    offsets = points.centers - points.centers[lengths.argsort()[len(lengths) // 2]]
    offsets /= (unit := np.abs(offsets).max() or 1)
    products = offsets @ offsets.T
    # Dependent points would leave the matrix singular.
    np.fill_diagonal(products, products.diagonal() * (1 + 1e-9) + 1e-200)
    return np.asarray(np.linalg.cholesky(products) * unit)
