"""Phase 4: scans of the rows that label them, and move the centres where that pays."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ._anomaly import LowestScores, Scorer
from ._contents import Contents
from ._cover import LABEL_LIMIT
from ._feature import Features
from ._input import Floats, read_table
from ._parameters import Parameters
from ._partition import Labeller, Partition, Tally, usable_radii
from ._repair import drop_empty, fill_up, narrow
from ._sifting import radius_corrections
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


class Scanner(NamedTuple):
    """The ways there are to read the rows again."""

    scan: Scan
    fold: Callable[[Callable[[core.Rows, core.Team], Any], Callable[[Any, Any], Any]], Any]
    sparse: bool
    rows_in_memory: int = 0  # none where each scan reads files, or crosses a cluster
    sampled: Callable[[int], Scan | None] = lambda n_rows: None  # if there are many more rows
    will_label: bool = False


def labeller_for(
    partition: Partition, subclusters: Floats, scorer: Scorer | None, parameters: Parameters
) -> Labeller:
    limits = None
    if parameters.outliers is True:
        limits = (parameters.outlier_factor * usable_radii(partition.radii, partition.weights)) ** 2
    if parameters.max_diameter is not None:
        widest = np.full(len(partition.radii), (LABEL_LIMIT * parameters.max_diameter / 2) ** 2)
        limits = widest if limits is None else np.minimum(limits, widest)
    if partition.targets is not None:
        targets, labels = partition.targets, partition.target_labels
    elif parameters.labels_by_centers and len(partition.centers):
        targets, labels = partition.centers, None
    else:
        targets, labels = subclusters, partition.subcluster_labels
    return Labeller(targets, labels, partition.centers, limits, scorer, partition.min_score)


def _lowest_scores(scorer: Scorer, weight: float, rows: core.Rows, team: core.Team) -> LowestScores:
    return LowestScores.among(scorer.score(rows, team), rows.row_weights(0, len(rows)), weight)


def refine(
    partition: Partition, contents: Contents, scorer: Scorer | None, parameters: Parameters,
    scanner: Scanner,
) -> Partition:  # fmt: skip
    """With labels to give, the last scan is by the partition that comes back, so they are final."""
    seeds, automatic = partition.centers, parameters.refine == "auto"
    subclusters = contents.features.centers
    if scorer is not None:
        lowest = partial(_lowest_scores, scorer, parameters.outlier_share * contents.weight)
        partition = replace(partition, min_score=scanner.fold(lowest, LowestScores.joined).cutoff)
    corrections = radius_corrections(contents.features, partition.subcluster_labels, len(seeds))
    refiner = _Refiner(subclusters, scorer, corrections, parameters, scanner.scan)
    if parameters.rms_diameter is not None:
        partition, tally = narrow(
            partition,
            subclusters,
            parameters.rms_diameter,
            parameters.outliers is True,
            refiner.scan,
        )
        return refiner.conclude(partition, tally, seeds)
    if parameters.max_diameter is not None or not (parameters.labels_by_centers and len(seeds)):
        if not len(seeds):  # a foreign clusterer found nothing but noise
            refiner.scan(partition, core.Detail.TOTAL)
        elif parameters.compute_labels or scanner.will_label:
            return refiner.conclude(partition, refiner.scan(partition, core.Detail.SIZES), seeds)
        return partition
    is_exact = contents.features.sse.sum() == 0
    count = parameters.n_clusters if isinstance(parameters.n_clusters, int) else 0
    # With few subclusters to a cluster, some clusters may be empty or missing.
    is_tight = len(subclusters) < 2 * count and not is_exact
    if automatic and not (parameters.compute_labels or scanner.rows_in_memory or is_tight):
        return partition
    plan, sample = (parameters.refine, 0.0), None
    if automatic and scanner.sparse:
        plan = SPARSE_SCANS
        if not parameters.outliers:
            partition = _settle_directions(partition, scanner.scan)
    elif automatic:
        if not (parameters.outliers or is_tight):
            sample = scanner.sampled(max(1000 * len(seeds), 50000))
        work = scanner.rows_in_memory * len(seeds) * (seeds.shape[1] + 3)
        cheap = not sample and 0 < work <= CHEAP_WORK
        plan = CHEAP_SCANS if cheap else COSTLY_SCANS
    # Centres that are sure to move do so before the first full scan, which may then be the last.
    if sample and (not parameters.compute_labels or _are_crowded(partition)):
        partition, sample = refiner.descend_on_sample(partition, sample), None
        if not parameters.compute_labels:
            return refiner.relabelled(partition)
    partition, tally = refiner.descend(partition, *plan, sample)
    if parameters.is_kmeans_like and not parameters.outliers:
        wanted = count if parameters.threshold == "auto" else 0
        partition, tally = fill_up(partition, tally, max(wanted, len(seeds)), refiner.scan)
    return refiner.conclude(partition, tally, seeds)


class _Refiner(NamedTuple):
    subclusters: Floats
    scorer: Scorer | None
    corrections: Floats
    parameters: Parameters
    read: Scan

    def scan(self, partition: Partition, detail: core.Detail) -> Tally:
        return self.read(self.labeller(partition), detail)

    def labeller(self, partition: Partition) -> Labeller:
        return labeller_for(partition, self.subclusters, self.scorer, self.parameters)

    def relabelled(self, partition: Partition) -> Partition:
        labeller = self.labeller(partition)
        labels = Labeller(labeller.targets, labeller.clusters).label_points(self.subclusters)
        labels[partition.subcluster_labels < 0] = -1
        return replace(partition, subcluster_labels=labels)

    def descend(
        self, partition: Partition, most: int, tolerance: float, sample: Scan | None
    ) -> tuple[Partition, Tally]:
        """Lloyd's steps within `most` scans. The tally is that of the partition returned."""
        outliers = self.parameters.outliers
        stride = OVERSHOOT if self.parameters.refine == "auto" and not outliers else 1
        for number in range(1, most):
            tally = self.scan(partition, core.Detail.OFFSETS)
            moved = _moved(partition, tally, stride)
            if outliers is True:
                moved = replace(moved, radii=moved.radii * self.corrections)
            measuring_radii = outliers is True and number == 1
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

    def conclude(self, partition: Partition, tally: Tally, seeds: Floats) -> Partition:
        """Take over the figures of the last scan, after dropping any cluster left empty."""
        has_moved = partition.centers is not seeds
        if has_moved:
            partition = self.relabelled(partition)
        partition, tally = drop_empty(partition, tally, self.scan)
        found = Features(partition.centers, tally.sums[:, 0].copy(), tally.sums[:, 1])
        # With outliers, the radii stay those that the labels were judged by.
        radii = found.radii
        if self.parameters.outliers is True:
            radii = usable_radii(partition.radii, partition.weights)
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
    found = tally.clusters_about(partition.centers)
    centers = partition.centers + stride * (found.centers - partition.centers)
    return replace(
        partition,
        centers=centers,
        weights=found.weights,
        radii=found.radii,
        inertia=found.sse.sum(),
    )
