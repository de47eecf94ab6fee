"""Which subclusters are outliers: the sifting before Phase 3."""

import numpy as np
from numpy.typing import NDArray

from ._feature import Features
from ._input import Floats, Indices
from ._simd import core

HEAP = 4  # a subcluster this many times as heavy as nearly any other is a heap of equal rows


def find_outliers(features: Features, n_rows: int) -> NDArray[np.bool_]:
    """Those with too little weight around them."""
    n_rows = max(n_rows, len(features.weights))
    isolated = core.find_isolated(*features, features.weights.sum() / n_rows, n_rows)
    return isolated & ~isolated.all()


def radius_corrections(subclusters: Features, labels: Indices, count: int) -> Floats:
    """What each cluster's radius would be multiplied by without its heaps of equal rows."""
    weights, labels = subclusters.weights[labels >= 0], labels[labels >= 0]
    if not len(labels):
        return np.ones(count)
    capped = np.minimum(weights, HEAP * np.quantile(weights, 0.98, method="lower"))
    whole, rest = (np.bincount(labels, each, count) for each in (weights, capped))
    return np.sqrt(np.divide(whole, rest, out=np.ones(count), where=rest > 0))
