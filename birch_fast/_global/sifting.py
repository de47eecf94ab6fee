"""Which subclusters are outliers: the sifting before Phase 3."""

import numpy as np
from numpy.typing import NDArray

from .. import _tuning as tuning
from .._feature import CFArray
from .._input import Floats, Indices, rows_of
from .._parameters import Parameters
from .._runtime import core
from .._tree import Snapshot
from .hierarchy import Hierarchy
from .observations import observations_in


def find_outliers(
    cfs: CFArray, tree: Snapshot, parameters: Parameters, pool: core.ThreadPool
) -> NDArray[np.bool_]:
    """Those with too little weight around them, unless they form one of the clusters."""
    n_rows = max(tree.n_rows, len(cfs.weights))
    row_weight = cfs.weights.sum() / n_rows
    isolated, least = core.find_isolated(*cfs, row_weight, n_rows)
    if isolated.all():
        return ~isolated
    if cfs.weights[isolated].sum() >= least and len(isolated) <= tuning.FINEST_TREE:
        hierarchy = Hierarchy.over(observations_in(cfs, tree, pool), None, pool, is_whole=False)
        isolated &= ~_in_thin_clusters(cfs, hierarchy, isolated, least, parameters, pool)
    return isolated


def _in_thin_clusters(
    cfs: CFArray, hierarchy: Hierarchy, isolated: NDArray[np.bool_], min_weight: float,
    parameters: Parameters, pool: core.ThreadPool,
) -> NDArray[np.bool_]:  # fmt: skip
    """A thin group that lies apart is a cluster, if the dense ones leave room for it in the count.

    Noise may be a group too, but it sprawls, or lies around the others.
    """
    groups, n_groups = hierarchy.groups, hierarchy.n_groups
    is_inner = hierarchy.radii <= tuning.INNER_RADII * hierarchy.usual_radii(groups)[groups]
    inner = cfs.pooled(np.where(is_inner, groups, -1), n_groups)
    is_thin = 2 * np.bincount(groups, cfs.weights * (isolated & is_inner)) > inner.weights
    dense = cfs.centers[~isolated & ~is_thin[groups]]
    widest = tuning.WIDEST_THIN * inner.radii[~is_thin].max(initial=0)
    kept = np.flatnonzero(is_thin & (inner.weights >= min_weight) & (inner.radii <= widest))
    if len(kept) and len(dense):
        gaps = core.all_distances(rows_of(inner.centers[kept]), dense, "f8", pool).min(axis=1)
        kept = kept[gaps > tuning.APART_RADII * inner.radii[kept]]
    room = max((parameters.count or n_groups) - np.count_nonzero(~is_thin), 0)
    kept = kept[np.argsort(-inner.weights[kept], kind="stable")[:room]]
    if inner.weights[kept].sum() <= (parameters.outlier_share or 0) * cfs.weights.sum():
        kept = kept[:0]  # the share would take all their rows
    return is_inner & np.isin(groups, kept)


def radius_corrections(subclusters: CFArray, labels: Indices, count: int) -> Floats:
    """What each cluster's radius would be multiplied by without its heaps of equal rows."""
    weights, labels = subclusters.weights[labels >= 0], labels[labels >= 0]
    if not len(labels):
        return np.ones(count)
    capped = np.minimum(weights, tuning.HEAP_FACTOR * np.quantile(weights, 0.98, method="lower"))
    whole, rest = (np.bincount(labels, each, count) for each in (weights, capped))
    return np.sqrt(np.divide(whole, rest, out=np.ones(count), where=rest > 0))
