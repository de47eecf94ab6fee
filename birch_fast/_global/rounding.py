"""Finding rounded features. The space between two rounded values would pass for a gap."""

import numpy as np

from .. import _tuning as tuning
from .._feature import CFArray
from .._input import Floats, rows_of
from .._runtime import core


def unrounded(points: CFArray, pool: core.ThreadPool) -> CFArray | None:
    """With each row spread over the values that round to it. None if rounding parts nothing."""
    steps = np.zeros(points.n_features)
    for feature in np.argsort(-np.ptp(points.centers, axis=0))[: tuning.ROUNDED_FEATURES]:
        steps[feature] = _rounding_step(points.centers[:, feature], points)
    if not steps.any():
        return None
    spacing = usual_distances(points, pool)[tuning.SPACING_SAMPLE // 4]  # where they lie densest
    if spacing > 1.2 * steps.max():  # few have a neighbour one step away
        return None
    # Where steps are far wider than the spacing, the subclusters stand in lines with gaps between.
    widths = np.maximum(steps - spacing, 0)
    shifts = np.random.default_rng(0).uniform(-0.5, 0.5, points.centers.shape) * widths
    sse = points.sse + points.weights * (steps @ steps) * tuning.ROUNDING_VARIANCE
    return CFArray(points.centers + shifts, points.weights, sse)


def _rounding_step(values: Floats, points: CFArray) -> float:
    """The distance between one feature's common values if it looks like rounding, or else 0."""
    levels, level_of = np.unique(values, return_inverse=True)
    # A centre is a value of the rows themselves if it recurs, or if they are all equal.
    is_value = (np.bincount(level_of) > 1) | (np.bincount(level_of, points.sse) == 0)
    weights = np.bincount(level_of, points.weights) * is_value
    gaps = np.sort(np.diff(levels[weights > tuning.COMMON_VALUE * weights.max()]))
    if len(gaps) < tuning.FEWEST_STEPS:
        return 0.0
    step = float(gaps[(len(gaps) - 1) // 2])
    n_even = np.count_nonzero(np.abs(gaps - step) <= 1e-3 * step)
    if n_even < max(tuning.FEWEST_STEPS, tuning.EVEN_SHARE * len(gaps)):
        return 0.0
    radius = np.sqrt(points.pooled(level_of, len(levels)).sse.sum() / points.weights.sum())
    return 0.0 if 0 < tuning.WIDEST_STEP * radius < step else step


def usual_distances(points: CFArray, pool: core.ThreadPool) -> Floats:
    """From a sample of the weight to the nearest other subclusters, in ascending order."""
    shares = np.cumsum(points.weights) / points.weights.sum()
    places = np.searchsorted(shares, np.linspace(0.01, 0.99, tuning.SPACING_SAMPLE))
    return np.sort(nearest_distances(points.centers[places], points, pool))


def nearest_distances(centers: Floats, points: CFArray, pool: core.ThreadPool) -> Floats:
    """From each centre to the nearest subcluster that lies elsewhere."""
    distances = core.all_distances(rows_of(centers), points.centers, "f8", pool)
    return np.asarray(np.where(distances > 0, distances, np.inf).min(axis=1))
