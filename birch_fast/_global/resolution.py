"""Whether a tree is fine enough for n_clusters="auto" to count its clusters.

Counting needs several subclusters for each. With fewer, light clusters share a subcluster, and
those that have one to themselves look like the even spacing of any summary.
"""

from enum import IntEnum

import numpy as np

from .. import _tuning as tuning
from .._input import rows_of
from .._runtime import core
from .._tree import Snapshot
from .observations import observations_in

NEAR, FAR = 4, 32  # the ranks of the two neighbours whose distances give the dimension


class Resolution(IntEnum):
    """How many clusters the tree may have lost."""

    ENOUGH = 0
    MARGINAL = 1  # some light ones
    TOO_COARSE = 2  # many


def resolution_of(
    tree: Snapshot, n_found: int, min_weight: float | None, pool: core.ThreadPool
) -> Resolution:
    n = len(tree.subclusters.weights)
    if n < tuning.RESOLUTION_SAMPLE or not tree.subclusters.sse.any():
        return Resolution.ENOUGH
    lone = _lone_share(tree, min_weight or 0, pool)
    return Resolution(
        sum(n_found > a * n or lone > b for a, b in (tuning.MARGINAL, tuning.TOO_COARSE))
    )


def _lone_share(tree: Snapshot, min_weight: float, pool: core.ThreadPool) -> float:
    """Of subclusters that are heavy enough for a cluster, and far from all others."""
    points = tree.subclusters
    some = points.subset(np.arange(0, len(points.sse), len(points.sse) // tuning.RESOLUTION_SAMPLE))
    is_heavy = (some.weights >= min_weight) & (some.sse > 0)
    if not is_heavy.any():
        return 0.0
    distances = core.all_distances(rows_of(some.centers[is_heavy]), points.centers, "f8", pool)
    ranked = np.sort(distances[:: -(-len(distances) // 24)], axis=1)
    growth = np.median(ranked[:, FAR] / np.maximum(ranked[:, NEAR], 1e-300))
    dimension = np.clip(np.log(FAR / NEAR) / np.log(max(growth, 1.01)), 1, 8)
    # Evenly spread rows give this spacing, in radii: exactly on a line, and roughly beyond.
    spacing = np.sqrt(12) / dimension ** (2 / 3)
    # One heavy row, or its copies, can make a subcluster far tighter than the others.
    radii, weights = some.radii[is_heavy], some.weights[is_heavy]
    is_suspect = (weights > np.median(weights)) | (tree.weight != tree.n_rows)
    radii = np.maximum(radii, is_suspect * np.quantile(radii, tuning.TIGHTEST_LONE))
    n_within = np.count_nonzero(distances < tuning.LONE_SPACING * spacing * radii[:, None], axis=1)
    weights = weights[n_within <= 1]
    if len(weights) <= tuning.MARGINAL[1] * len(is_heavy):  # too few to matter, whatever they weigh
        return 0.0
    weights = weights * observations_in(points, tree, pool).per_weight
    return np.count_nonzero(weights >= tuning.MIN_CLUSTER_ROWS) / len(is_heavy)
