"""The end of Phase 4: scans that keep the promises about the labels.

As many clusters as were asked for, none of them empty, and none past `rms_diameter`.
"""

from dataclasses import replace

import numpy as np

from .._feature import CFArray
from .._input import Floats, Indices
from .._labelling import NearestTarget, Partition, Totals, usable_radii
from .._runtime import core
from .._tuning import SPLIT_OFFSET
from .scanner import Scanner

MOST_FUTILE_SPLITS = 3  # after which the rows are taken to hold no more distinct ones


def conclude(partition: Partition, scanner: Scanner, totals: Totals | None = None) -> Partition:
    """Take over the figures of the last scan, after dropping any cluster left empty."""
    if not len(partition.centers):  # a foreign clusterer found nothing but noise
        scanner.scan(partition, core.Detail.TOTAL)
        return partition
    totals = totals or scanner.scan(partition, core.Detail.SIZES)
    while 0 < np.count_nonzero(totals.weights) < len(totals.sums):
        partition, totals = _without_empty(partition, totals, scanner)
    radii = totals.about(partition.centers).radii
    if partition.outliers.factor is not None:  # they stay those that the labels were judged by
        radii = usable_radii(partition.radii, partition.weights)
    return replace(partition, weights=totals.weights, radii=radii, inertia=totals.inertia)


def finish_centers(partition: Partition, count: int, scanner: Scanner) -> Partition:
    """Label the rows by centres that need no more refining."""
    if not scanner.will_label:
        return partition
    totals = scanner.scan(partition, core.Detail.SIZES)
    filled, totals = fill_up(partition, totals, count, scanner, are_means=True)
    if filled is not partition:
        labels = filled.rule.label_points(partition.centers, scanner.pool)
        filled = replace(filled, subcluster_labels=labels[partition.subcluster_labels])
    return conclude(filled, scanner, totals)


def _without_empty(
    partition: Partition, totals: Totals, scanner: Scanner
) -> tuple[Partition, Totals]:
    """What led to an empty cluster leads from now on to the nearest other."""
    kept = totals.weights > 0
    nearest = NearestTarget(partition.centers[kept])
    ids = np.cumsum(kept) - 1
    ids[~kept] = nearest.label_points(partition.centers[~kept], scanner.pool)
    by_centers = partition.labels_by_centers
    partition = replace(
        partition, centers=nearest.targets, weights=partition.weights[kept],
        radii=partition.radii[kept],
        rule=nearest if by_centers else partition.rule.renumbered(ids, len(nearest.targets)),
        subcluster_labels=np.append(ids, -1)[partition.subcluster_labels],
    )  # fmt: skip
    if scanner.labels is None or np.all(kept[scanner.labels] & (scanner.labels >= 0)):
        if scanner.labels is not None:  # no row had such a label, even one without weight
            scanner.labels = ids[scanner.labels]
        if scanner.labels is not None or partition.outliers.factor is None:
            return partition, totals._replace(sums=totals.sums[kept])
    return partition, scanner.scan(partition, core.Detail.SIZES)


def fill_up(
    partition: Partition, totals: Totals, count: int, scanner: Scanner, are_means: bool = False
) -> tuple[Partition, Totals]:
    """Split the clusters of most error until `count` have rows, or none can be split.

    Where the centres are already means, the first split needs no scan to find those.
    """
    n_futile, n_filled = 0, int(np.count_nonzero(totals.weights))
    if n_filled >= count or totals.inertia == 0:
        return partition, totals
    while True:
        if are_means:
            found = totals.about(partition.centers)
        else:
            found = scanner.scan(partition, core.Detail.OFFSETS).about_means(partition.centers)
        is_filled = found.weights > 0
        found = found.subset(is_filled)
        n_futile += len(found.weights) <= n_filled
        n_filled = len(found.weights)
        # Of equal rows, rounding leaves a little error.
        mixed = np.flatnonzero(found.radii > 1e-12 * np.abs(found.centers).max(axis=1))
        worst = mixed[np.argsort(-found.sse[mixed], kind="stable")][: count - n_filled]
        if n_futile > MOST_FUTILE_SPLITS:
            worst = worst[:0]
        clusters = _halved(found, worst, n_filled + n_futile)
        if len(clusters.weights) == len(is_filled):  # the others keep their ids
            clusters = clusters.subset(np.argsort(np.argsort(~is_filled, kind="stable")))
        partition = partition.with_clusters(clusters)
        if not len(worst) or are_means:
            totals = scanner.scan(partition, core.Detail.SIZES)
            if not len(worst) or np.count_nonzero(totals.weights) == count:
                return partition, totals
        are_means = False


def narrow(partition: Partition, diameter: float, scanner: Scanner) -> tuple[Partition, Totals]:
    """Halve the clusters whose rows pass the paper's diameter, until none does."""
    number = 0
    while True:
        totals = scanner.scan(partition, core.Detail.OFFSETS)
        found = totals.about_means(partition.centers)
        wide = np.flatnonzero(found.diameters > diameter * (1 - 1e-9))
        if not len(wide):
            break
        number += 1
        clusters = _halved(found, wide, number)
        assert isinstance(partition.rule, NearestTarget)
        rule = _halved_targets(partition.rule, wide, clusters.centers)
        partition = partition.with_clusters(clusters, rule)
    if partition.outliers.factor is not None:  # the limits are measured from the centres
        return partition, totals
    about_means = Totals(totals.n_rows, float(found.sse.sum()), np.c_[found.weights, found.sse])
    return partition.with_clusters(found), about_means


def _halved(clusters: CFArray, chosen: Indices, seed: int) -> CFArray:
    """A plane through a mean has rows on both sides, whatever its direction."""
    steps = np.random.default_rng(seed).normal(size=(len(chosen), clusters.centers.shape[1]))
    steps *= (SPLIT_OFFSET * clusters.radii[chosen] / np.linalg.norm(steps, axis=1))[:, None]
    halves = clusters.subset(np.r_[np.arange(len(clusters.weights)), chosen])
    halves.centers[chosen] -= steps
    halves.centers[len(clusters.weights) :] += steps
    return halves


def _halved_targets(rule: NearestTarget, chosen: Indices, centers: Floats) -> NearestTarget:
    """The halves share out their cluster's targets, or are the targets if one would get none."""
    targets, labels = rule.targets, rule.target_labels
    assert labels is not None
    halves = np.append(np.arange(len(centers)), -1)
    halves[chosen] = added = np.arange(len(centers) - len(chosen), len(centers))
    own, other = (np.sum((targets - centers[at]) ** 2, axis=1) for at in (labels, halves[labels]))
    shared = np.where(other < own, halves[labels], labels)
    counts = np.bincount(shared[shared >= 0], minlength=len(centers))
    lone = chosen[(counts[chosen] == 0) | (counts[added] == 0)]
    kept, lone = ~np.isin(labels, lone), np.r_[lone, halves[lone]]
    return NearestTarget(np.r_[targets[kept], centers[lone]], np.r_[shared[kept], lone])
