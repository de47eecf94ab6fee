"""Which subclusters are outliers: the sifting before Phase 3."""

import numpy as np
from numpy.typing import NDArray

from ._feature import Features
from ._input import Floats, read_table
from ._simd import core

NEIGHBOURS = 5  # a few outliers side by side are outliers still
ISOLATION = 4.0  # times the usual distance to that many neighbours
MOST_LANDMARKS = 2048  # subclusters that are searched for neighbours


def find_outliers(features: Features, team: core.Team) -> NDArray[np.bool_]:
    """Those far lighter than average, and those light and isolated.

    The second rule serves where the average subcluster is itself only a row or two.
    """
    weights = features.weights
    outliers = weights < core.LIGHT_WEIGHT_SHARE * weights.mean()
    if weights[outliers].sum() > core.OUTLIER_SHARE_LIMIT * weights.sum():
        outliers[:] = False
    if len(weights) > 2 * NEIGHBOURS:
        reach = _reach(features, team)
        order = np.argsort(reach, kind="stable")
        usual = reach[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]]
        light = weights <= max(weights.mean(), 2 * weights.min())
        outliers |= light & (reach > ISOLATION * usual)
    return outliers


def _reach(features: Features, team: core.Team) -> Floats:
    """How far each subcluster must look to find its neighbours."""
    centers, weights = features.centers, features.weights
    landmarks = np.ascontiguousarray(centers[:: -(-len(centers) // MOST_LANDMARKS)])
    reach = np.empty(len(centers))
    for start in range(0, len(centers), 512):
        rows = read_table(centers[start : start + 512]).rows()
        distances = core.all_distances(rows, landmarks, np.float64, team)
        distances.partition(NEIGHBOURS, axis=1)
        reach[start : start + 512] = distances[:, NEIGHBOURS]
    # A subcluster of many rows holds their neighbours itself.
    crowded = weights > max(NEIGHBOURS * weights.min(), weights.mean())
    return np.where(crowded, np.minimum(reach, 2 * NEIGHBOURS * features.radii), reach)
