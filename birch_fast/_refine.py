"""Phase 4: scans of the rows that label them, and move the centres where that pays."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ._feature import Features
from ._input import Floats, read_table
from ._parameters import Parameters
from ._partition import Labeller, Partition, Tally
from ._simd import core

Scan = Callable[[Labeller, core.Detail], Tally]

# refine="auto": the most scans, and the share of the error that another must promise to gain.
CHEAP_SCANS = 8, 6e-4  # of a sample, or of rows that are few and in memory
COSTLY_SCANS = 3, 5e-3
CHEAP_WORK = 1.5e9  # rows x clusters x (features + 3)
SPARSE_SCANS = 20, 3e-5  # a few hundred subclusters say little about sparse rows
DIRECTION_SCANS = 10
OVERSHOOT = 1.8  # below 2 a longer step still lowers the error, and it saves scans
STEADYING_ROWS = 200  # a centre with this few rows in a sample takes half its step
MOST_REVIVALS = 10  # extra scans to refill clusters that lost all their rows


class Scanner(NamedTuple):
    """The ways there are to read the rows again."""

    scan: Scan
    sparse: bool
    rows_in_memory: int = 0  # none where each scan reads files, or crosses a cluster
    sampled: Callable[[int], Scan | None] = lambda n_rows: None  # if there are many more rows


def labeller_for(partition: Partition, subclusters: Floats, parameters: Parameters) -> Labeller:
    by_centers = parameters.labels_by_centers and len(partition.centers) > 0
    factor = parameters.outlier_factor if parameters.outliers else None
    return partition.labeller(None if by_centers else subclusters, factor)


def refine(
    partition: Partition, subclusters: Floats, parameters: Parameters, scanner: Scanner
) -> Partition:
    """With labels to give, the last scan is by the partition that comes back, so they are final."""
    seeds, automatic = partition.centers, parameters.refine == "auto"
    refiner = _Refiner(subclusters, parameters, scanner.scan)
    if not (parameters.labels_by_centers and len(seeds)):
        if parameters.compute_labels:
            return replace(partition, inertia=refiner.scan(partition, core.Detail.TOTAL).inertia)
        return partition
    if automatic and not (parameters.compute_labels or scanner.rows_in_memory):
        return partition
    plan, sample = (parameters.refine, 0.0), None
    if automatic and scanner.sparse:
        plan = SPARSE_SCANS
        if not parameters.outliers:
            partition = _settle_directions(partition, scanner.scan)
    elif automatic:
        if not parameters.outliers:
            sample = scanner.sampled(max(1000 * len(seeds), 50000))
        work = scanner.rows_in_memory * len(seeds) * (seeds.shape[1] + 3)
        cheap = not sample and 0 < work <= CHEAP_WORK
        plan = CHEAP_SCANS if cheap else COSTLY_SCANS
    # Centres that are sure to move do so before the first full scan, which may then be the last.
    if sample and (not parameters.compute_labels or _are_crowded(partition)):
        partition, sample = refiner.descend_on_sample(partition, sample), None
        if not parameters.compute_labels:
            return _relabelled(partition, subclusters)
    partition = refiner.conclude(*refiner.descend(partition, *plan, sample))
    return partition if partition.centers is seeds else _relabelled(partition, subclusters)


class _Refiner(NamedTuple):
    subclusters: Floats
    parameters: Parameters
    read: Scan

    def scan(self, partition: Partition, detail: core.Detail) -> Tally:
        return self.read(labeller_for(partition, self.subclusters, self.parameters), detail)

    def descend(
        self, partition: Partition, most: int, tolerance: float, sample: Scan | None
    ) -> tuple[Partition, Tally]:
        """Lloyd's steps within `most` scans. The tally is that of the partition returned."""
        outliers = self.parameters.outliers
        stride = OVERSHOOT if self.parameters.refine == "auto" and not outliers else 1
        for number in range(1, most):
            tally = self.scan(partition, core.Detail.OFFSETS)
            moved = _moved(partition, tally, stride)
            measuring_radii = outliers and number == 1
            if tally.inertia - moved.inertia <= tolerance * tally.inertia and not measuring_radii:
                return partition, tally
            partition = self.descend_on_sample(moved, sample) if sample and number == 1 else moved
        return partition, self.scan(partition, core.Detail.SIZES)

    def descend_on_sample(self, partition: Partition, sample: Scan) -> Partition:
        (most, tolerance), on_sample = CHEAP_SCANS, self._replace(read=sample)
        for number in range(most):
            tally = on_sample.scan(partition, core.Detail.OFFSETS)
            counts = tally.sums[:, :1]
            moved = _moved(partition, tally, OVERSHOOT * counts / (counts + STEADYING_ROWS))
            # Any fresh sample seems to gain this much.
            luck = 0 if number else len(counts) / tally.n_rows
            if tally.inertia - moved.inertia <= (tolerance + luck) * tally.inertia:
                break
            partition = replace(partition, centers=moved.centers)
        return partition

    def conclude(self, partition: Partition, tally: Tally) -> Partition:
        """Take over the figures of the last scan, after refilling any cluster left empty."""
        outliers = self.parameters.outliers
        for _ in range(MOST_REVIVALS if self.parameters.is_kmeans_like and not outliers else 0):
            if tally.sums[:, 0].all() or tally.worst_row is None:
                break
            centers = partition.centers.copy()
            centers[np.argmin(tally.sums[:, 0])] = tally.worst_row
            partition = replace(partition, centers=centers)
            tally = self.scan(partition, core.Detail.SIZES)
        found = Features(partition.centers, tally.sums[:, 0].copy(), tally.sums[:, 1])
        # With outliers, the radii stay those that the labels were judged by.
        radii = partition.radii if outliers else found.radii
        return replace(partition, weights=found.weights, radii=radii, inertia=tally.inertia)


def _are_crowded(partition: Partition) -> bool:
    """Whether the usual cluster has another's centre within two of its radii."""
    some = slice(None, None, -(-len(partition.centers) // 100))
    rows = read_table(partition.centers[some]).rows()
    distances = core.all_distances(rows, partition.centers, np.float64, core.Team(1))
    n_within = np.sum(distances < 2 * partition.radii[some, None], axis=1)
    return bool(np.mean(n_within > 1) > 0.5)


def _settle_directions(partition: Partition, scan: Scan) -> Partition:
    """Scans that give rows to centres by angle, for as long as the error stays below the seeds'.

    The mean of unrelated sparse rows is short, and so it is near every row. Lloyd's steps then
    swell one cluster at the others' cost; centres of one length leave it no such advantage.
    """
    ceiling = partition.inertia
    for _ in range(DIRECTION_SCANS):
        lengths = np.linalg.norm(partition.centers, axis=1, keepdims=True)
        if not lengths.all():
            break
        targets = partition.centers * (lengths.mean() / lengths)
        tally = scan(
            Labeller(targets, np.arange(len(targets)), partition.centers), core.Detail.OFFSETS
        )
        moved = _moved(partition, tally, 1)
        if moved.inertia >= ceiling or not moved.weights.all():
            break
        partition = moved
        if tally.inertia - moved.inertia <= SPARSE_SCANS[1] * tally.inertia:
            break
    return partition


def _moved(partition: Partition, tally: Tally, stride: float | Floats) -> Partition:
    """Each centre moved towards the mean of its rows, with the error about those means."""
    weights, offsets = tally.sums[:, 0], tally.sums[:, 2:]
    steps = offsets / np.where(weights > 0, weights, 1)[:, None]
    sse = np.maximum(tally.sums[:, 1] - np.einsum("ij,ij->i", steps, offsets), 0)
    moved = Features(partition.centers + stride * steps, weights, sse)
    return replace(
        partition, centers=moved.centers, weights=weights, radii=moved.radii, inertia=sse.sum()
    )


def _relabelled(partition: Partition, subclusters: Floats) -> Partition:
    labels = Labeller(partition.centers).label(read_table(subclusters).rows(), core.Team(1))
    labels[partition.subcluster_labels < 0] = -1
    return replace(partition, subcluster_labels=labels)
