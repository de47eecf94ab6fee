"""Many clusters of few rows each: k-means on the rows first, and the tree from its result.

A tree that is fine enough for such clusters would hold a good part of the rows, and inserting
those would take longer than clustering them.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .. import _tuning as tuning
from .._feature import CFArray
from .._global.dendrogram import cut_into, link
from .._global.k_means import k_means
from .._input import Indices, rows_of
from .._labelling import NearestTarget, Partition
from .._parameters import Parameters
from .._runtime import core
from .._tree import Summary

# With any other of its parameters set, the tree is built row by row as those say.
_INDIFFERENT = ("order", "normalize", "feature_scale", "missing", "n_jobs")


def suits_rows_first(rows: core.Rows | None, parameters: Parameters) -> bool:
    count = parameters.count or 0
    return (
        rows is not None
        and count >= tuning.MANY_CLUSTERS
        and parameters.is_k_means
        and parameters.init is None
        and parameters.refine == "auto"
        and may_load_pieces(rows, count, parameters)
    )


def may_load_pieces(rows: core.Rows, count: int, parameters: Parameters) -> bool:
    """Whether the pieces of so many clusters can stand for the tree that the parameters ask for."""
    usual = Parameters().for_tree()
    return (
        not rows.sparse
        and len(rows) <= tuning.ROWS_PER_CLUSTER * count
        and replace(parameters.for_tree(), **usual.as_dict(_INDIFFERENT)) == usual
    )


def load_pieces(rows: core.Rows, summary: Summary, pool: core.ThreadPool) -> bool:
    """Fill an empty summary to its budget. False where `cluster_rows` would give None."""
    found = _k_means(rows, summary.budget.most // tuning.PIECES_PER_CLUSTER, 0, summary, pool)
    if found is None:
        return False
    pieces = CFArray(*core.pool_rows(rows, found[1], pool)[0])
    if pieces.weights.any():
        summary.load(pieces.subset(pieces.weights > 0), len(rows), pool)
    return bool(len(summary))


def cluster_rows(
    rows: core.Rows, count: int, summary: Summary, pool: core.ThreadPool
) -> Partition | None:
    """Also fills the empty summary. None if the rows' copy is too large, or they have no weight."""
    d = summary.n_features
    steps = tuning.NARROW_SEARCH_STEPS if d < tuning.SEARCHED_FEATURES else 0
    found = _k_means(rows, count, steps, summary, pool)
    if found is None:
        return None
    labels, pieces = found
    pooled, order = core.pool_rows(rows, pieces, pool)
    subclusters, owners = CFArray(*pooled), np.empty(len(pooled[1]), np.int32)
    if not subclusters.weights.any():
        return None
    owners[pieces] = labels
    sizes, has_weight = np.bincount(pieces), subclusters.weights > 0
    kept = slice(None) if has_weight.all() else has_weight
    subclusters = subclusters.subset(kept)
    clusters = _pooled(subclusters, owners[kept], pool)
    if d > tuning.CLUMPED_FEATURES and (
        _are_few_and_apart(clusters, subclusters, pool)
        or _are_clumped(clusters, subclusters, owners[kept], sizes[kept])
    ):
        regrouped = _regrouped(subclusters, min(count, len(subclusters.weights)), pool)
        if (better := _pooled(subclusters, regrouped, pool)).sse.sum() < clusters.sse.sum():
            clusters, owners[kept] = better, regrouped
    guesses = np.minimum(owners, len(clusters.weights) - 1)
    rows.use_order(order, np.repeat(guesses, sizes))  # for the scan that labels them
    summary.load(subclusters, len(rows), pool)
    return Partition.of(clusters, NearestTarget(clusters.centers), owners[kept].astype(np.intp))


def _k_means(
    rows: core.Rows, count: int, search_steps: int, summary: Summary, pool: core.ThreadPool
) -> tuple[NDArray[np.int32], NDArray[np.int32]] | None:
    """Each row's cluster, and its piece."""
    n_pieces = min(tuning.PIECES_PER_CLUSTER * count, summary.budget.most, len(rows))
    return core.k_means(
        rows, min(count, len(rows)), pool, tolerance=tuning.MANY_CLUSTERS_GAIN,
        work=search_steps * 64 * len(rows) * (summary.n_features + 16),
        n_pieces=n_pieces, most_bytes=tuning.MAX_COPY_BYTES,
    )  # fmt: skip


def _pooled(subclusters: CFArray, owners: NDArray[np.int32], pool: core.ThreadPool) -> CFArray:
    """The clusters, with their exact means."""
    points = rows_of(subclusters.centers, subclusters.weights)
    clusters = CFArray(*core.pool_rows(points, owners, pool)[0])
    return clusters._replace(sse=clusters.sse + np.bincount(owners, subclusters.sse))


def _are_few_and_apart(clusters: CFArray, subclusters: CFArray, pool: core.ThreadPool) -> bool:
    if len(subclusters.weights) > tuning.FEW_PIECES:
        return False
    found = Partition.of(clusters, NearestTarget(clusters.centers), np.empty(0, np.intp))
    return not found.is_crowded(pool, tuning.REGROUPED_RADII)


def _are_clumped(
    clusters: CFArray, subclusters: CFArray, owners: NDArray[np.int32], sizes: Indices
) -> bool:
    """Whether much error is in clusters whose pieces are far tighter than a cloud's would be."""
    n_rows, n_pieces = np.bincount(owners, sizes), np.bincount(owners)
    expected = clusters.sse * (n_rows - n_pieces) / np.maximum(n_rows - 1, 1)
    inner = np.bincount(owners, subclusters.sse)
    drops = np.divide(expected - inner, expected, out=np.zeros(len(inner)), where=expected > inner)
    return bool(clusters.sse @ drops**2 > tuning.CLUMPED**2 * clusters.sse.sum())


def _regrouped(subclusters: CFArray, count: int, pool: core.ThreadPool) -> NDArray[np.int32]:
    """Cluster the pieces. A tight clump holds each of its rows back, and can only move whole."""
    start = cut_into(link(subclusters, "ward", pool), count)
    return k_means(subclusters, count, pool, start).astype(np.int32)
