"""Dendrograms over clustering features, and cuts through them."""

import numpy as np

from .._dendrogram import cut_dendrogram, number_merges
from .._feature import CFArray
from .._input import Floats, Indices, rows_of
from .._runtime import core

MAX_MATRIX_SIDE = 20000  # 3.2 GB of distances


def link(leaves: CFArray, method: str, pool: core.ThreadPool) -> Floats:
    """SciPy's linkage matrix. Weights count as repeated centres, in Ward and average linkage."""
    if method == "ward":
        return number_merges(core.ward_merges(leaves.centers, leaves.weights, pool))
    if len(leaves.weights) > MAX_MATRIX_SIDE:
        raise ValueError(
            f"linkage={method!r} needs a matrix over {len(leaves.weights)} subclusters, and the "
            f"limit is {MAX_MATRIX_SIDE}. Use Ward, or a larger rms_diameter or fewer clusters"
        )
    rows = rows_of(leaves.centers)
    distances = core.all_distances(rows, leaves.centers, np.float64, pool)
    return number_merges(
        core.matrix_merges(core.Linkage[method.upper()], distances, leaves.weights, pool)
    )


def count_distinct(linkage: Floats) -> int:
    """The most clusters that a cut can give without parting equal centres."""
    return 1 + int(np.count_nonzero(linkage[:, 2]))


def tops_of_cut(linkage: Floats, count: int) -> Indices:
    """For each leaf, the node of the dendrogram that is its cluster, out of `count`."""
    return cut_dendrogram(linkage, (np.arange(len(linkage)) <= len(linkage) - count).view("u1"))


def cut_into(linkage: Floats, count: int) -> Indices:
    return _numbered(tops_of_cut(linkage, count))


def cut_by_diameter(linkage: Floats, leaves: CFArray, diameter: float) -> Indices:
    widest = core.widest_diameters(linkage, *leaves)[len(leaves.weights) :]
    return _numbered(cut_dendrogram(linkage, (widest <= diameter).view("u1")))


def _numbered(tops: Indices) -> Indices:
    return np.unique(tops, return_inverse=True)[1]
