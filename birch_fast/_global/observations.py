"""The subclusters as a sample of independent rows, which is what counting clusters assumes.

A heap is all the copies of one row, or one weighted row. Taken at its weight, each would pass for
a peak of the density. So the usual heap counts as one observation, and few count for much more.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _tuning as tuning
from .._feature import CFArray
from .._input import Floats
from .._runtime import core
from .._tree import Snapshot
from .rounding import nearest_distances, unrounded, usual_distances


class Observations(NamedTuple):
    points: CFArray  # one for each subcluster, but a heap may weigh less than it does in the tree
    per_weight: float  # how many observations a unit of that weight stands for

    @property
    def n_rows(self) -> float:
        return float(self.per_weight * self.points.weights.sum())


def observations_in(points: CFArray, tree: Snapshot, pool: core.ThreadPool) -> Observations:
    """Rounded rows are spread over their steps, and otherwise heavy heaps are made lighter."""
    of_heaps = np.flatnonzero(points.sse == 0)
    rows = points.centers[of_heaps].view(f"V{8 * points.n_features}").ravel()
    _, firsts, heap_of = np.unique(rows, return_index=True, return_inverse=True)
    # Copies can reach different leaves.
    heaps = np.bincount(heap_of, points.weights[of_heaps]).astype(np.float64)
    row_weight = tree.weight / max(tree.n_rows, 1)
    is_mass = heaps >= tuning.POINT_MASS * points.weights.sum()
    are_categories = is_mass.all() and len(of_heaps) == len(points.sse)
    if not are_categories and (spread := unrounded(points, pool)) is not None:
        return Observations(spread, 1 / _unit_of_rounded(heaps, tree.n_rows, row_weight))
    is_mass |= heaps >= len(points.sse) * row_weight  # more copies than there are subclusters
    unit = max(row_weight, _usual_weight(heaps[~is_mass]))
    is_heavy = ~is_mass & (heaps >= tuning.MIN_CLUSTER_ROWS * unit)
    is_mass[is_heavy] = _stand_apart(points.centers[of_heaps[firsts[is_heavy]]], points, pool)
    weights, kept = points.weights.copy(), np.minimum(tuning.MOST_IN_A_HEAP * unit / heaps, 1)
    weights[of_heaps] *= np.where(is_mass, 1, kept)[heap_of]
    return Observations(points._replace(weights=weights), 1 / unit)


def _usual_weight(heaps: Floats) -> float:
    """Uneven weights tell less than even ones, by Kish's formula. The heaviest tenth is capped."""
    if len(heaps) < tuning.FEWEST_HEAPS:
        return 0.0
    most = np.sort(heaps)[len(heaps) * 9 // 10]
    shares = np.minimum(heaps / most, 1)
    return float(most * (shares**2).sum() / shares.sum())


def _unit_of_rounded(heaps: Floats, n_rows: int, row_weight: float) -> float:
    """Rounded rows are also equal by chance, so only the rare ones show how they are repeated."""
    if len(heaps) < tuning.FEWEST_HEAPS:
        return row_weight
    rare = float(np.sort(heaps)[len(heaps) // 10])
    is_table_of_counts = len(heaps) == n_rows and np.all(heaps % 1 == 0)
    return rare if is_table_of_counts else max(rare, row_weight)


def _stand_apart(centers: Floats, points: CFArray, pool: core.ThreadPool) -> NDArray[np.bool_]:
    """Whether each is far from all the rest, as a code for a missing value is."""
    if not len(centers):
        return np.zeros(0, bool)
    usual = usual_distances(points, pool)
    return nearest_distances(centers, points, pool) > tuning.APART * usual[len(usual) * 9 // 10]
