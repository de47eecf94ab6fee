"""Whether a tree is fine enough for n_clusters="auto" to count its clusters.

Counting needs several subclusters for each. With fewer, light clusters share a subcluster, and
those that have one to themselves look like the even spacing of any summary.
"""

import numpy as np

from .. import _tuning as tuning
from .._input import rows_of
from .._runtime import core
from .._tree import Snapshot

NEAR, FAR = 4, 32  # the ranks of the two neighbours whose distances give the dimension


def is_too_coarse(
    tree: Snapshot, n_found: int, min_weight: float | None, limits: tuple[float, float],
    pool: core.ThreadPool,
) -> bool:  # fmt: skip
    """`limits` are the most clusters, and the most lone subclusters, for each subcluster."""
    n = len(tree.subclusters.weights)
    if n < tuning.RESOLUTION_SAMPLE or not tree.subclusters.sse.any():
        return False
    return n_found > limits[0] * n or _lone_share(tree, min_weight or 0, pool) > limits[1]


def _lone_share(tree: Snapshot, min_weight: float, pool: core.ThreadPool) -> float:
    """Of subclusters that are heavy enough for a cluster, and far from all others."""
    points = tree.subclusters
    some = points.subset(np.arange(0, len(points.sse), len(points.sse) // tuning.RESOLUTION_SAMPLE))
    least = max(tuning.MIN_CLUSTER_ROWS * tree.weight / tree.n_rows, min_weight)
    is_heavy = (some.weights >= least) & (some.sse > 0)
    if not is_heavy.any():
        return 0.0
    distances = core.all_distances(rows_of(some.centers[is_heavy]), points.centers, "f8", pool)
    ranked = np.sort(distances[:: -(-len(distances) // 24)], axis=1)
    growth = np.median(ranked[:, FAR] / np.maximum(ranked[:, NEAR], 1e-300))
    dimension = np.clip(np.log(FAR / NEAR) / np.log(max(growth, 1.01)), 1, 8)
    # Evenly spread rows give this spacing, in radii: exactly on a line, and roughly beyond.
    reaches = tuning.LONE_SPACING * np.sqrt(12) / dimension ** (2 / 3) * some.radii[is_heavy]
    n_within = np.count_nonzero(distances < reaches[:, None], axis=1)
    return np.count_nonzero(n_within <= 1) / len(is_heavy)
