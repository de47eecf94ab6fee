"""Which subclusters are outliers: the sifting before Phase 3."""

import numpy as np
from numpy.typing import NDArray

from .._feature import CFArray
from .._input import Floats, Indices
from .._runtime import core
from .._tuning import HEAP_FACTOR


def find_outliers(cfs: CFArray, n_rows: int) -> NDArray[np.bool_]:
    """Those with too little weight around them."""
    n_rows = max(n_rows, len(cfs.weights))
    isolated = core.find_isolated(*cfs, cfs.weights.sum() / n_rows, n_rows)
    return isolated & ~isolated.all()


def radius_corrections(subclusters: CFArray, labels: Indices, count: int) -> Floats:
    """What each cluster's radius would be multiplied by without its heaps of equal rows."""
    weights, labels = subclusters.weights[labels >= 0], labels[labels >= 0]
    if not len(labels):
        return np.ones(count)
    capped = np.minimum(weights, HEAP_FACTOR * np.quantile(weights, 0.98, method="lower"))
    whole, rest = (np.bincount(labels, each, count) for each in (weights, capped))
    return np.sqrt(np.divide(whole, rest, out=np.ones(count), where=rest > 0))
