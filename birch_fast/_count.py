"""n_clusters="auto": where to cut a dendrogram.

Each cut is scored as a mixture of round Gaussians that own their rows outright, by its
log-likelihood less the BIC penalty. Halving a true Gaussian gains less in variance than it
costs to say which half each row is in, so the score peaks at the natural clusters.
"""

import numpy as np

from ._feature import Features
from ._input import Floats
from ._linkage import cut_into
from ._simd import core

PRIOR_ROWS = 3  # a cluster's variance counts this many rows of its parent's, so it is never 0


def choose_count(leaves: Features, linkage: Floats, n_rows: int) -> int:
    weights, sse, _ = core.measure_dendrogram(linkage, *leaves)
    if not len(linkage) or sse[-1] == 0:
        return 1
    # Weights of 1 or more are counts; smaller ones only say how the rows compare.
    n_rows = max(n_rows, weights[-1]) if leaves.weights.min() >= 1 else n_rows
    counts, sse = weights * (n_rows / weights[-1]), sse * (n_rows / sse[-1])
    children = linkage[:, :2].astype(np.intp)
    parents = np.full(len(counts), len(counts) - 1)
    parents[children] = np.arange(len(leaves.weights), len(counts))[:, None]
    variances = (sse + PRIOR_ROWS * (sse / counts)[parents]) / (counts + PRIOR_ROWS)
    log_variances = np.log(np.maximum(variances, 1e-300))

    # Constant or correlated features are not dimensions to split in. Count those that the
    # rows fill around their centres; that depends on the cut, so settle the two in turn.
    count = 1
    for _ in range(4):
        dimensions = _dimensions_within(leaves, linkage, count)
        scores = counts * (np.log(counts / n_rows) - dimensions / 2 * log_variances)
        gains = scores[children].sum(axis=1) - scores[len(leaves.weights) :]
        gains -= (dimensions + 2) / 2 * np.log(max(n_rows, 2))
        gains[linkage[:, 2] == 0] = -np.inf
        previous, count = count, 1 + int(np.argmax(np.cumsum([0, *gains[::-1]])))
        if count == previous:
            break
    return count


def _dimensions_within(leaves: Features, linkage: Floats, count: int) -> float:
    """(sum of eigenvalues)² / (sum of their squares), of the scatter within the clusters."""
    groups = cut_into(linkage, count)
    clusters = leaves.pooled(groups, count)
    total, n_features = clusters.sse.sum(), leaves.centers.shape[1]
    if total == 0:
        return 1.0
    offsets = (leaves.centers - clusters.centers[groups]) * np.sqrt(leaves.weights / total)[:, None]
    gram = offsets.T @ offsets if len(offsets) > n_features else offsets @ offsets.T
    inner = leaves.sse.sum() / total  # its directions are unknown: taken as evenly spread
    return float(1 / (np.sum(gram**2) + inner * (2 - inner) / n_features))
