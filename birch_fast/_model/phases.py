"""The driver of Phases 2 to 4. Fits, streams, trees, Dask and `recluster` all come here."""

import sys
import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from .._feature import CFArray
from .._global import step_for
from .._global.ids import keep_ids
from .._global.leaves import condensed
from .._global.sifting import radius_corrections
from .._input import Preprocessor, rows_of
from .._labelling import LowestScores, NearestTarget, OutlierRule, Partition, Scorer
from .._labelling.anomaly import share_of_a_group
from .._parameters import Parameters
from .._refinement import Scanner, finish_centers
from .._runtime import core, phase
from .._tree import Snapshot
from .._tree.cover import LABEL_LIMIT
from .._tuning import CLEARLY_BETTER, SCORING_SUBCLUSTERS

SMALLEST_SCALE = 1e-140  # below it, squared distances vanish in float64


def find_clusters(
    tree: Snapshot,
    parameters: Parameters,
    pool: core.ThreadPool,
    scanner: Scanner | None = None,
    previous: Partition | None = None,
    found: Partition | None = None,
) -> Partition:
    """Phase 4 runs if there are rows to scan. The clusters start from `previous`, and keep its ids.

    `found` are clusters from k-means on the rows themselves, which need only their labels.
    """
    _check_scale(tree.subclusters)
    step = step_for(parameters)
    with phase(pool, scanner is not None and parameters.progress, "global clustering", None):
        start = previous if previous and len(previous.centers) == parameters.count else None
        partition = found or step.cluster(tree, pool, start)
        partition = _with_outlier_rule(partition, tree, parameters, pool, scanner)
    if previous is not None and (parameters.n_clusters is not None or parameters.diameter):
        has_grown = start is not None and not start.weights.any() and partition.labels_by_centers
        if not (has_grown and parameters.is_k_means):
            partition = _with_ids_of(previous, partition, tree, parameters, scanner is None, pool)
        elif scanner and scanner.will_refine and _is_near(previous, partition, tree, pool):
            partition = replace(partition, centers=previous.centers, rule=previous.rule)
            partition = step.relabelled(partition, tree, pool)
    if scanner is not None and parameters.half_life is not None:  # a scan would not age the rows
        if scanner.labels is not None:
            scanner.scan(partition, core.Detail.TOTAL)
    elif scanner is not None and found is not None:
        partition = finish_centers(partition, parameters.count or 0, scanner)
    elif scanner is not None:
        partition = step.refine(partition, tree, scanner)
    _warn_if_too_few(partition, tree, parameters)
    return partition


def _is_near(given: Partition, found: Partition, tree: Snapshot, pool: core.ThreadPool) -> bool:
    """Centres from earlier rows hold detail that the subclusters lack, so Phase 4 starts there."""
    if len(given.centers) != len(found.centers):
        return False
    rows = rows_of(tree.subclusters.centers, tree.subclusters.weights)
    error = given.labeller.scan(core.Detail.TOTAL, None, rows, pool).inertia
    inner = tree.subclusters.sse.sum()
    return bool(error + inner <= found.inertia + CLEARLY_BETTER * (found.inertia + 4 * inner))


def given_start(
    parameters: Parameters, preprocessor: Preprocessor, names: list[str] | None
) -> Partition | None:
    """The centres of `init`, as clusters without rows."""
    if parameters.init is None:
        return None
    init = np.asarray(parameters.init, np.float64)
    own_names = list(getattr(parameters.init, "columns", ()))
    preprocessor.require_width(init.shape[1], "init")
    if names and own_names != names and set(own_names) == set(names):
        raise ValueError(f"X has the columns {names}, but init {own_names}")
    ids = np.flatnonzero(~np.isnan(init[:, 0]))
    centers, nothing = init[ids] / preprocessor.scale, np.zeros(len(ids))
    if parameters.normalize:  # means of normalised rows are shorter than 1, and stay as they are
        centers /= np.maximum(np.linalg.norm(centers, axis=1, keepdims=True), 1)
    return Partition.of(
        CFArray(centers, nothing, nothing), NearestTarget(centers), ids[:0]
    ).renumbered(ids)


def _with_ids_of(
    previous: Partition, partition: Partition, tree: Snapshot, parameters: Parameters,
    is_stream: bool, pool: core.ThreadPool,
) -> Partition:  # fmt: skip
    points, labels = tree.subclusters, partition.subcluster_labels
    if parameters.max_diameter is not None:  # its clusters are finer than the subclusters
        points = CFArray(partition.centers, partition.weights, partition.radii)
        labels = np.arange(len(partition.centers))
    return keep_ids(
        partition, points, labels, previous, is_stream and parameters.n_clusters == "auto", pool
    )


def scorer_for(tree: Snapshot, pool: core.ThreadPool) -> Scorer:
    share, (each, fewest) = share_of_a_group(tree.subclusters), SCORING_SUBCLUSTERS
    most = fewest if share is None else max(int(each / share), fewest)
    return Scorer.of(
        condensed(tree.subclusters, Parameters(None), most, pool).cfs, share, tree.n_rows
    )


def distance_limits(parameters: Parameters) -> OutlierRule:
    """The part of the outlier rule that follows from the parameters alone."""
    factor = (
        parameters.outlier_factor
        if parameters.outliers is True and parameters.form == "round"
        else None
    )
    return OutlierRule(
        factor, parameters.max_diameter and LABEL_LIMIT * parameters.max_diameter / 2
    )


def _with_outlier_rule(
    partition: Partition, tree: Snapshot, parameters: Parameters, pool: core.ThreadPool,
    scanner: Scanner | None,
) -> Partition:  # fmt: skip
    rule, radii, subclusters = distance_limits(parameters), partition.radii, tree.subclusters
    if rule.factor is not None:
        radii = radii * radius_corrections(subclusters, partition.subcluster_labels, len(radii))
    if share := parameters.outlier_share:
        scorer = scorer_for(tree, pool)
        if scanner is not None and parameters.half_life is None:
            visit = partial(scorer.lowest_scores, share * tree.weight)
            lowest = scanner.fold(visit, LowestScores.joined)
        else:
            lowest = scorer.likely_lowest_scores(share, tree.with_outliers(), pool)
        rule = rule._replace(scorer=scorer, min_score=lowest.cutoff)
    return replace(partition, radii=radii, outliers=rule)


def _check_scale(subclusters: CFArray) -> None:
    if subclusters.sse.max() < SMALLEST_SCALE**2:
        largest = np.abs(subclusters.centers).max()
        heaviest = subclusters.weights.max()
        if largest * np.sqrt(min(heaviest, 1)) >= SMALLEST_SCALE or largest == 0:
            return
        if np.sqrt(heaviest) < largest:
            raise ValueError(
                f"the weights are near {heaviest:.0e}, where weighted squares underflow. "
                "Multiply sample_weight by a constant"
            )
        raise ValueError(
            f"the values of X are near {largest:.0e}, where squared distances underflow. "
            "Multiply the data by a constant, or pass a small one as feature_scale"
        )


def _warn_if_too_few(partition: Partition, tree: Snapshot, parameters: Parameters) -> None:
    wanted, found = parameters.count or 0, len(partition.centers)
    if found >= wanted:
        return
    cause = "lower the threshold"
    if parameters.form == "elliptical" and len(tree.subclusters.weights) >= wanted:
        cause = "no row is likeliest under the other Gaussians"
    elif parameters.min_cluster_size and len(tree.subclusters.weights) >= wanted:
        cause = "more would be lighter than min_cluster_size"
    elif parameters.outliers and len(tree.subclusters.weights) >= wanted:
        cause = "the outliers option has taken every row of the others"
    elif partition.inertia == 0 or not tree.subclusters.sse.any():
        cause = "X has no more distinct rows"
    elif parameters.threshold == "auto":
        cause = "X has too few distinct rows, or max_subclusters is too low"
    # scikit-learn's users expect its warning class; no one else should pay to import it.
    category = getattr(sys.modules.get("sklearn.exceptions"), "ConvergenceWarning", UserWarning)
    message = f"Found {found} clusters where {wanted} were asked for: {cause}"
    warnings.warn(message, category, stacklevel=5)
