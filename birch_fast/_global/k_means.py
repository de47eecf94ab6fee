"""Round clusters: Ward's cut, improved by k-means on the subclusters."""

import numpy as np

from .._feature import CFArray
from .._input import Indices
from .._runtime import core
from .linkage_cut import LinkageCut


class KMeans(LinkageCut):
    def improved(
        self, leaves: CFArray, labels: Indices, count: int, pool: core.ThreadPool
    ) -> Indices:
        if not 1 < count < len(labels):
            return labels
        seeds = leaves.pooled(labels, count).centers
        better = core.breathing_k_means(
            leaves.centers, leaves.weights, leaves.sse.sum(), seeds, pool
        )
        return better if np.bincount(better, minlength=count).all() else labels
