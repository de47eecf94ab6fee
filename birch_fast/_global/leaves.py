"""What Phase 3 works on: the subclusters, condensed where too many, and without the outliers."""

import math
from typing import NamedTuple

import numpy as np

from .. import _tuning as tuning
from .._feature import CFArray
from .._input import Indices
from .._parameters import Parameters
from .._runtime import core
from .._tree import Snapshot
from .._tree.budget import Budget, automatic_budget, new_core_tree
from .sifting import find_outliers


class Leaves(NamedTuple):
    cfs: CFArray
    members: Indices  # the leaf that each subcluster went into, or -1 for an outlier


def choose_leaves(
    tree: Snapshot, parameters: Parameters, most: int | None, pool: core.ThreadPool
) -> Leaves:
    cfs, members = tree.subclusters, np.arange(len(tree.subclusters.weights))
    if most is not None:
        own = Parameters(None, outliers=parameters.outliers, rms_diameter=parameters.rms_diameter)
        cfs, members = condensed(cfs, own, most, pool)
    if parameters.outliers:
        kept = ~find_outliers(cfs, tree, parameters, pool)
        if kept.sum() >= (parameters.count or 0):
            cfs = cfs.subset(kept)
            members = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[members]
    return Leaves(cfs, members)


def most_leaves(parameters: Parameters, n_features: int) -> int:
    """For a step whose time is quadratic in them."""
    most = tuning.MATRIX_SUBCLUSTERS
    if parameters.linkage == "ward" and not parameters.has_foreign_clusterer:
        most = int(math.sqrt(tuning.WARD_WORK / (n_features + 16)))
        if isinstance(parameters.max_subclusters, int):
            most = max(most, min(parameters.max_subclusters, tuning.MAX_WARD_SUBCLUSTERS))
    return max(most, automatic_budget(parameters, n_features))


def condensed(cfs: CFArray, parameters: Parameters, most: int, pool: core.ThreadPool) -> Leaves:
    """Phase 2, in a tree of its own that merges where the error grows least."""
    if len(cfs.weights) <= most:
        return Leaves(cfs, np.arange(len(cfs.weights)))
    tree = new_core_tree(parameters, cfs.n_features, Budget(most))
    members = tree.insert_and_track(*cfs, pool)
    return Leaves(CFArray(*tree.leaves()[0]), members)
