"""The subclusters as a sample of independent, unrounded rows, which is what counting assumes.

Taken as they are, the copies of one row would pass for a peak, and the space between two rounded
values for a gap.
"""

from typing import NamedTuple

import numpy as np

from .. import _tuning as tuning
from .._feature import CFArray
from .._input import Floats, rows_of
from .._runtime import core
from .._tree import Snapshot


class Observations(NamedTuple):
    points: CFArray  # one for each subcluster
    per_weight: float  # how many observations a unit of weight stands for

    @property
    def n_rows(self) -> float:
        return float(self.per_weight * self.points.weights.sum())


def observations_in(points: CFArray, tree: Snapshot, pool: core.ThreadPool) -> Observations:
    """A heap is all the copies of one row. The usual heap counts as one observation."""
    of_heaps = np.flatnonzero(points.sse == 0)
    rows = points.centers[of_heaps].view(f"V{8 * points.n_features}").ravel()
    heap_of = np.unique(rows, return_inverse=True)[1]  # copies can reach different leaves
    heaps = np.bincount(heap_of, points.weights[of_heaps])
    is_mass = heaps >= tuning.POINT_MASS * points.weights.sum()
    are_categories = is_mass.all() and len(of_heaps) == len(points.sse)
    unrounded = None if are_categories else _unrounded(points, pool)
    unit = tree.weight / max(tree.n_rows, 1)
    if np.count_nonzero(~is_mass) >= tuning.FEWEST_HEAPS:
        unit = max(unit, _usual_weight(np.sort(heaps[~is_mass]), unrounded is not None))
    if unrounded is not None:
        return Observations(unrounded, 1 / unit)
    weights, kept = points.weights.copy(), np.minimum(tuning.MOST_IN_A_HEAP * unit / heaps, 1)
    weights[of_heaps] *= np.where(is_mass, 1, kept)[heap_of]
    return Observations(points._replace(weights=weights), 1 / unit)


def _usual_weight(heaps: Floats, are_rounded: bool) -> float:
    """Of sorted heaps. Uneven weights tell less than even ones, by Kish's formula."""
    if are_rounded:  # such rows are also equal by chance, and only rare ones show the repeats
        return float(heaps[len(heaps) // 10])
    most = heaps[len(heaps) * 9 // 10]
    shares = np.minimum(heaps / most, 1)
    return float(most * (shares**2).sum() / shares.sum())


def _unrounded(points: CFArray, pool: core.ThreadPool) -> CFArray | None:
    """With each row spread over the values that round to it. None if rounding parts nothing."""
    steps = np.zeros(points.n_features)
    for feature in np.argsort(-np.ptp(points.centers, axis=0))[: tuning.ROUNDED_FEATURES]:
        steps[feature] = _rounding_step(points.centers[:, feature], points)
    if not steps.any() or (spacing := _spacing(points, pool)) > 1.2 * steps.max():
        return None
    # Where steps are far wider than the spacing, the subclusters stand in lines with gaps between.
    widths = np.maximum(steps - spacing, 0)
    shifts = np.random.default_rng(0).uniform(-0.5, 0.5, points.centers.shape) * widths
    sse = points.sse + points.weights * (steps @ steps) * tuning.ROUNDING_VARIANCE
    return CFArray(points.centers + shifts, points.weights, sse)


def _rounding_step(values: Floats, points: CFArray) -> float:
    """The distance between one feature's recurring values if that is mostly even, or else 0."""
    levels, level_of = np.unique(values, return_inverse=True)
    is_exact = np.bincount(level_of, 1 + (points.sse == 0)) > 1  # and no mean of several values
    weights = np.bincount(level_of, points.weights) * is_exact
    gaps = np.sort(np.diff(levels[weights > 0.01 * weights.max()]))
    if len(gaps) < tuning.FEWEST_STEPS:
        return 0.0
    step = float(gaps[(len(gaps) - 1) // 2])
    n_even = np.count_nonzero(np.abs(gaps - step) <= 1e-3 * step)
    return step if n_even >= max(tuning.FEWEST_STEPS, len(gaps) / 3) else 0.0


def _spacing(points: CFArray, pool: core.ThreadPool) -> float:
    """The distance between neighbouring subclusters, for the densest quarter of the weight."""
    shares = np.cumsum(points.weights) / points.weights.sum()
    some = points.centers[np.searchsorted(shares, np.linspace(0.01, 0.99, 48))]
    distances = core.all_distances(rows_of(some), points.centers, "f8", pool)
    return float(np.sort(np.where(distances > 0, distances, np.inf).min(axis=1))[len(some) // 4])
