"""Phase 3: from a tree's subclusters to clusters, after Phase 2 where they are too many."""

import copy
import inspect
import math
from dataclasses import replace
from typing import Any

import numpy as np

from ._anomaly import SCORING_SUBCLUSTERS, LowestScores, Scorer
from ._budget import Budget, automatic_budget, plant_tree
from ._contents import Contents
from ._count import choose_count
from ._cover import Cover
from ._feature import Features
from ._input import Floats, Indices, read_table
from ._linkage import count_distinct, cut_by_diameter, cut_into, link
from ._parameters import Parameters
from ._partition import Labeller, Partition
from ._sifting import find_outliers, radius_corrections
from ._simd import core

SMALLEST_SCALE = 1e-140  # below it, squared distances vanish in float64
MATRIX_SUBCLUSTERS = 4096  # for steps that may hold every pairwise distance: 134 MB
WARD_WORK = 5e9  # subclusters² x features that Ward does in about a tenth of a second


def find_partition(contents: Contents, parameters: Parameters, team: core.Team) -> Partition:
    subclusters = contents.features
    _check_scale(subclusters)
    if parameters.max_diameter is not None:
        partition = _cut_by_cover(contents, parameters.max_diameter, team)
    else:
        partition = _cut_by_linkage(contents, parameters, team)
    if parameters.outliers is True:
        count = len(partition.radii)
        corrections = radius_corrections(subclusters, partition.subcluster_labels, count)
        return replace(partition, radii=partition.radii * corrections)
    if parameters.outliers:
        scorer = scorer_for(contents, team)
        # A subcluster's rows lie farther from the others than its centre does.
        scores = -np.hypot(
            scorer.score(read_table(subclusters.centers).rows(), team), subclusters.radii
        )
        weight = parameters.outlier_share * subclusters.weights.sum()
        return replace(
            partition, min_score=LowestScores.among(scores, subclusters.weights, weight).cutoff
        )
    return partition


def scorer_for(contents: Contents, team: core.Team) -> Scorer:
    subclusters = contents.features
    if len(subclusters.weights) > SCORING_SUBCLUSTERS:
        subclusters, _ = _condensed(subclusters, Parameters(None), SCORING_SUBCLUSTERS, team)
    return Scorer.of(subclusters)


def _cut_by_cover(contents: Contents, max_diameter: float, team: core.Team) -> Partition:
    subclusters, cover = contents.features, contents.cover
    if cover is None or cover.max_diameter != max_diameter:
        empty = Cover.empty(max_diameter, subclusters.centers.shape[1])
        cover = empty.with_summary(subclusters, cover, team)
    centers, balls = cover.centers(), cover.contents
    labels = Labeller(centers).label(read_table(subclusters.centers).rows(), team)
    return Partition(centers, balls.weights, balls.radii, float(balls.sse.sum()), labels)


def _cut_by_linkage(contents: Contents, parameters: Parameters, team: core.Team) -> Partition:
    subclusters = contents.features
    if parameters.rms_diameter is not None:
        subclusters.require_diameter(parameters.rms_diameter)
    leaves, members = _choose_leaves(subclusters, contents.n_rows, parameters, team)
    linkage = None
    if parameters.has_foreign_clusterer:
        labels = _ask_foreign(parameters.n_clusters, leaves)
    elif parameters.has_global_step:
        linkage = link(leaves, parameters.linkage, team)
        labels = _cut(leaves, linkage, parameters, contents.n_rows, team)
    else:
        labels = np.arange(len(leaves.weights))
    clusters = leaves.pooled(labels, int(labels.max()) + 1)
    return Partition(
        clusters.centers,
        clusters.weights,
        clusters.radii,
        float(clusters.sse.sum()),
        np.append(labels, -1)[members],
        linkage,
        None if linkage is None else members,
    )


def _check_scale(subclusters: Features) -> None:
    if subclusters.sse.max() < SMALLEST_SCALE**2:
        largest = np.abs(subclusters.centers).max()
        if largest > 0 and largest * np.sqrt(min(subclusters.weights.max(), 1)) < SMALLEST_SCALE:
            raise ValueError(
                f"the values of X are near {largest:.0e}, where squared distances underflow. "
                "Multiply the data by a constant, or pass a small one as feature_scale"
            )


def _choose_leaves(
    leaves: Features, n_rows: int, parameters: Parameters, team: core.Team
) -> tuple[Features, Indices]:
    """What Phase 3 works on, and where in that each subcluster went: -1 for an outlier."""
    members = np.arange(len(leaves.weights))
    most = _most_leaves(parameters, leaves.centers.shape[1])
    if parameters.has_global_step and len(members) > most:
        leaves, members = _condensed(leaves, parameters, most, team)
    if parameters.outliers:
        kept = ~find_outliers(leaves, n_rows)
        if not isinstance(parameters.n_clusters, int) or kept.sum() >= parameters.n_clusters:
            leaves = leaves.subset(kept)
            members = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[members]
    return leaves, members


def _most_leaves(parameters: Parameters, n_features: int) -> int:
    most = MATRIX_SUBCLUSTERS
    if parameters.linkage == "ward" and not parameters.has_foreign_clusterer:
        most = int(math.sqrt(WARD_WORK / (n_features + 16)))
        if isinstance(parameters.max_subclusters, int):
            most = max(most, min(parameters.max_subclusters, 50000))
    return max(most, automatic_budget(parameters, n_features))


def _condensed(
    subclusters: Features, parameters: Parameters, most: int, team: core.Team
) -> tuple[Features, Indices]:
    """Phase 2, in a tree of its own that merges where the error grows least."""
    own = Parameters(None, outliers=parameters.outliers, rms_diameter=parameters.rms_diameter)
    tree = plant_tree(own, subclusters.centers.shape[1], Budget(most))
    members = tree.insert_and_track(*subclusters, team)
    return Features(*tree.leaves()[0]), members


def _cut(
    leaves: Features, linkage: Floats, parameters: Parameters, n_rows: int, team: core.Team
) -> Indices:
    if parameters.rms_diameter is not None:
        return cut_by_diameter(linkage, leaves, parameters.rms_diameter)

    def cut(count: int) -> Indices:
        labels = cut_into(linkage, count)
        if parameters.is_kmeans_like and parameters.labels_by_centers and 1 < count < len(labels):
            seeds, inner_sse = leaves.pooled(labels, count).centers, leaves.sse.sum()
            polished = core.polish_centers(leaves.centers, leaves.weights, inner_sse, seeds, team)
            if np.bincount(polished, minlength=count).all():
                return polished
        return labels

    if parameters.n_clusters == "auto":
        return cut(choose_count(leaves, linkage, n_rows, cut))
    return cut(min(parameters.n_clusters, count_distinct(linkage)))


def _ask_foreign(clusterer: Any, leaves: Features) -> Indices:
    clone = getattr(clusterer, "__sklearn_clone__", lambda: copy.deepcopy(clusterer))()
    weights = {"sample_weight": leaves.weights.copy()} if _takes_weights(clone) else {}
    labels = np.asarray(clone.fit_predict(leaves.centers.copy(), **weights))
    if labels.shape != leaves.weights.shape or labels.dtype.kind not in "iu":
        raise ValueError(
            f"{type(clusterer).__name__}.fit_predict must return an integer label for each of the "
            f"{len(leaves.weights)} subclusters, not {labels.dtype} of shape {labels.shape}"
        )
    # Numbers that it left unused are closed up; noise stays -1.
    return np.where(labels < 0, -1, np.searchsorted(np.unique(labels[labels >= 0]), labels))


def _takes_weights(clusterer: Any) -> bool:
    accepted = inspect.signature(clusterer.fit_predict).parameters
    if "sample_weight" in accepted:
        return True
    passes_on = any(each.kind is each.VAR_KEYWORD for each in accepted.values())
    fit = getattr(clusterer, "fit", None)
    return passes_on and fit is not None and "sample_weight" in inspect.signature(fit).parameters


def keep_ids(
    partition: Partition, subclusters: Features, previous: Labeller, team: core.Team
) -> Partition:
    """Renumber clusters so that each keeps the id that most of its weight had before."""
    count, new = len(partition.centers), partition.subcluster_labels
    old = previous.label(read_table(subclusters.centers).rows(), team)
    known = (new >= 0) & (old >= 0) & (old < count)
    pairs, pair_of = np.unique(new[known] * count + old[known], return_inverse=True)
    overlaps = np.bincount(pair_of, subclusters.weights[known])
    ids, taken = np.full(count, -1), np.zeros(count, bool)
    for pair in pairs[np.argsort(-overlaps, kind="stable")].tolist():
        cluster, old_id = divmod(pair, count)
        if ids[cluster] < 0 and not taken[old_id]:
            ids[cluster], taken[old_id] = old_id, True
    ids[ids < 0] = np.flatnonzero(~taken)
    order = np.argsort(ids)
    return replace(
        partition,
        centers=partition.centers[order],
        weights=partition.weights[order],
        radii=partition.radii[order],
        subcluster_labels=np.append(ids, -1)[new],
    )
