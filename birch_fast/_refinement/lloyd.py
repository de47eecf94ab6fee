"""Moving the centres to the means of their rows, scan by scan."""

from dataclasses import replace

import numpy as np

from .. import _tuning as tuning
from .._input import Floats, rows_of
from .._labelling import NearestTarget, Partition, Totals
from .._parameters import Parameters
from .._runtime import core
from .repair import fill_up
from .scanner import Scanner


def refine_centers(
    partition: Partition, parameters: Parameters, scanner: Scanner, is_tight: bool,
    corrections: Floats,
) -> tuple[Partition, Totals | None]:  # fmt: skip
    """Also returns the totals of a last scan by the partition returned, if there was one.

    `is_tight` says that clusters may be empty or missing. `corrections` multiply measured radii.
    """
    seeds, automatic, rows = partition.centers, parameters.refine == "auto", scanner.resident
    if automatic and not (parameters.compute_labels or rows or is_tight):
        return partition, None
    most, tolerance, sample = parameters.refine, 0.0, None
    if automatic and scanner.is_sparse:
        most, tolerance = tuning.SPARSE_SCANS
        if not parameters.outliers:
            partition = _settle_directions(partition, scanner)
    elif automatic:
        if rows is not None and not parameters.outliers:
            sample = _sample_of(rows, *seeds.shape)
        most, tolerance = tuning.CHEAP_SCANS if rows and sample is rows else tuning.COSTLY_SCANS
        if sample is rows and len(seeds) < tuning.MANY_CLUSTERS:
            sample = None
    # Centres that are sure to move do so before the first full scan, which may then be the last.
    is_cheap = bool(sample and rows and len(rows) >= tuning.CHEAP_SAMPLE * len(sample))
    if is_cheap and not is_tight:
        most = 1
    if sample and (
        is_cheap or not parameters.compute_labels or _are_crowded(partition, scanner.pool)
    ):
        partition, sample = _improved_on(sample, partition, scanner.pool), None
        if not (parameters.compute_labels or is_tight):
            return partition, None
    stride = tuning.OVERSHOOT if automatic and not parameters.outliers else 1
    for number in range(1, most):
        totals = scanner.scan(partition, core.Detail.OFFSETS)
        moved = _moved(partition, totals, stride)
        if parameters.outliers is True:
            moved = replace(moved, radii=moved.radii * corrections)
        measuring_radii = parameters.outliers is True and number == 1
        if totals.inertia - moved.inertia <= tolerance * totals.inertia and not measuring_radii:
            break
        partition, sample = _improved_on(sample, moved, scanner.pool) if sample else moved, None
    else:
        totals = scanner.scan(partition, core.Detail.SIZES)
    if parameters.is_k_means and not parameters.outliers:
        wanted = parameters.count if parameters.threshold == "auto" else None
        return fill_up(partition, totals, wanted or len(seeds), scanner)
    return partition, totals


def _sample_of(rows: core.Rows, count: int, n_features: int) -> core.Rows | None:
    """Rows that can stand for all: a sample, or all of them if they are not many more."""
    n_rows, n_values = tuning.FEWEST_SAMPLED
    n = max(tuning.SAMPLED_PER_CLUSTER * count, min(n_rows, n_values // n_features))
    if count >= tuning.MANY_CLUSTERS:
        n = tuning.ROWS_PER_CLUSTER * count
    if len(rows) <= 2 * n:
        return rows
    return rows.sampled(n) if rows.given_weights is None else None


def _improved_on(sample: core.Rows, partition: Partition, pool: core.ThreadPool) -> Partition:
    count = len(partition.centers)
    if count >= tuning.MANY_CLUSTERS:  # where a scan of every centre costs far more than a step
        found = core.k_means(
            sample, count, pool, start=partition.rule.label(sample, pool),
            tolerance=tuning.MANY_CLUSTERS_GAIN, most_bytes=tuning.MAX_COPY_BYTES,
        )  # fmt: skip
        is_whole = found is not None and len(found[1]) == count
        return _at(partition, found[1]) if is_whole else partition
    most, tolerance = tuning.CHEAP_SCANS
    for number in range(most):
        totals = partition.labeller.scan(core.Detail.OFFSETS, None, sample, pool)
        counts = totals.sums[:, :1]
        moved = _moved(
            partition, totals, tuning.OVERSHOOT * counts / (counts + tuning.STEADYING_ROWS)
        )
        luck = 0 if number else count / totals.n_rows  # any fresh sample seems to gain this much
        if totals.inertia - moved.inertia <= (tolerance + luck) * totals.inertia:
            break
        partition = _at(partition, moved.centers)
    return partition


def _at(partition: Partition, centers: Floats) -> Partition:
    return replace(partition, centers=centers, rule=NearestTarget(centers))


def _are_crowded(partition: Partition, pool: core.ThreadPool) -> bool:
    """Whether the usual cluster has another's centre within two of its radii."""
    some = slice(None, None, -(-len(partition.centers) // 100))
    distances = core.all_distances(rows_of(partition.centers[some]), partition.centers, "f8", pool)
    n_within = np.sum(distances < 2 * partition.radii[some, None], axis=1)
    return bool(np.mean(n_within > 1) > 0.5)


def _settle_directions(partition: Partition, scanner: Scanner) -> Partition:
    """Scans that give rows to centres by angle, for as long as the error stays below the seeds'.

    The mean of unrelated sparse rows is short, and so it is near every row. Lloyd's steps then
    swell one cluster at the others' cost; centres of one length leave it no such advantage.
    """
    ceiling = partition.inertia
    for _ in range(tuning.DIRECTION_SCANS):
        lengths = np.linalg.norm(partition.centers, axis=1, keepdims=True)
        if not lengths.all():
            break
        targets = partition.centers * (lengths.mean() / lengths)
        by_angle = replace(partition, rule=NearestTarget(targets, np.arange(len(targets))))
        totals = scanner.scan(by_angle, core.Detail.OFFSETS)
        moved = _moved(partition, totals, 1)
        if moved.inertia >= ceiling or not moved.weights.all():
            break
        partition = moved
        if totals.inertia - moved.inertia <= tuning.SPARSE_SCANS[1] * totals.inertia:
            break
    return partition


def _moved(partition: Partition, totals: Totals, stride: float | Floats) -> Partition:
    """Each centre moved towards the mean of its rows, with the error about those means."""
    found = totals.about_means(partition.centers)
    centers = partition.centers + stride * (found.centers - partition.centers)
    return partition.with_clusters(found._replace(centers=centers))
