"""The end of Phase 4: scans that keep the promises about the labels.

As many clusters as were asked for, none of them empty, and none past `rms_diameter`.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ._feature import Features
from ._input import Floats, Indices
from ._partition import Labeller, Partition, Tally
from ._simd import core

Scan = Callable[[Partition, core.Detail], Tally]

SPLIT_OFFSET = 1e-3  # of a cluster's radius: the two halves then take few rows from other clusters
MOST_FUTILE_SPLITS = 3


def fill_up(partition: Partition, tally: Tally, count: int, scan: Scan) -> tuple[Partition, Tally]:
    """Split the clusters of most error until `count` have rows, or none can be split."""
    n_futile, n_filled = 0, np.count_nonzero(tally.sums[:, 0])
    if n_filled >= count or tally.inertia == 0:
        return partition, tally
    while True:
        found = scan(partition, core.Detail.OFFSETS).clusters_about(partition.centers)
        found = found.subset(found.weights > 0)
        n_futile += len(found.weights) <= n_filled
        n_filled = len(found.weights)
        # Of equal rows, rounding leaves a little error.
        mixed = np.flatnonzero(found.radii > 1e-12 * np.abs(found.centers).max(axis=1))
        worst = mixed[np.argsort(-found.sse[mixed], kind="stable")][: count - n_filled]
        if n_futile > MOST_FUTILE_SPLITS:
            worst = worst[:0]
        partition = _with_centers(partition, *_halved(found, worst, n_filled + n_futile))
        if not len(worst):
            return partition, scan(partition, core.Detail.SIZES)


def narrow(
    partition: Partition, targets: Floats, diameter: float, keeps_centers: bool, scan: Scan
) -> tuple[Partition, Tally]:
    """Halve the clusters whose rows pass the paper's diameter, until none does."""
    tally, number = scan(partition, core.Detail.OFFSETS), 0
    while True:
        found = tally.clusters_about(partition.centers)
        wide = np.flatnonzero(found.diameters > diameter * (1 - 1e-9))
        if not len(wide):
            if not keeps_centers:  # the targets give the labels, so the centres can be the means
                tally = Tally(tally.n_rows, float(found.sse.sum()), np.c_[found.weights, found.sse])
                partition = replace(partition, centers=found.centers)
            return partition, tally
        number += 1
        centers, radii = _halved(found, wide, number)
        if partition.targets is not None:
            targets = partition.targets
        labels = partition.subcluster_labels
        labels = labels if partition.target_labels is None else partition.target_labels
        targets, labels = _halved_targets(targets, labels, wide, centers)
        partition = replace(
            _with_centers(partition, centers, radii), targets=targets, target_labels=labels
        )
        tally = scan(partition, core.Detail.OFFSETS)


def drop_empty(partition: Partition, tally: Tally, scan: Scan) -> tuple[Partition, Tally]:
    """What led to an empty cluster leads from now on to the nearest other."""
    while 0 < np.count_nonzero(kept := tally.sums[:, 0] > 0) < len(kept):
        ids = np.append(np.cumsum(kept) - 1, -1)
        ids[:-1][~kept] = Labeller(partition.centers[kept]).label_points(partition.centers[~kept])
        target_labels = partition.target_labels
        partition = replace(
            _with_centers(partition, partition.centers[kept], partition.radii[kept]),
            subcluster_labels=ids[partition.subcluster_labels],
            target_labels=None if target_labels is None else ids[target_labels],
        )
        tally = scan(partition, core.Detail.SIZES)
    return partition, tally


def _with_centers(partition: Partition, centers: Floats, radii: Floats) -> Partition:
    return replace(partition, centers=centers, radii=radii, weights=np.ones(len(radii)))


def _halved(clusters: Features, chosen: Indices, seed: int) -> tuple[Floats, Floats]:
    """Centres and radii. A plane through a mean has rows on both sides, in any direction."""
    steps = np.random.default_rng(seed).normal(size=(len(chosen), clusters.centers.shape[1]))
    steps *= (SPLIT_OFFSET * clusters.radii[chosen] / np.linalg.norm(steps, axis=1))[:, None]
    centers = np.r_[clusters.centers, clusters.centers[chosen] + steps]
    centers[chosen] -= steps
    return centers, np.r_[clusters.radii, clusters.radii[chosen]]


def _halved_targets(
    targets: Floats, labels: Indices, chosen: Indices, centers: Floats
) -> tuple[Floats, Indices]:
    """The halves share out their cluster's targets, or are the targets if one would get none."""
    halves = np.append(np.arange(len(centers)), -1)
    halves[chosen] = added = np.arange(len(centers) - len(chosen), len(centers))
    own, other = (np.sum((targets - centers[at]) ** 2, axis=1) for at in (labels, halves[labels]))
    shared = np.where(other < own, halves[labels], labels)
    counts = np.bincount(shared[shared >= 0], minlength=len(centers))
    lone = chosen[(counts[chosen] == 0) | (counts[added] == 0)]
    kept, lone = ~np.isin(labels, lone), np.r_[lone, halves[lone]]
    return np.r_[targets[kept], centers[lone]], np.r_[shared[kept], lone]
