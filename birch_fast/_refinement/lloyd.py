"""Moving the centres to the means of their rows, scan by scan."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .. import _tuning as tuning
from .._input import Floats
from .._labelling import NearestTarget, Partition, Totals
from .._labelling.trimming import kept_variance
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
    count, rows = len(partition.centers), scanner.resident
    scan = partial(scanner.scan, detail=core.Detail.OFFSETS)
    needs_scan = parameters.compute_labels or is_tight
    most, tolerance = tuning.COSTLY_SCANS
    if parameters.refine != "auto":
        most, tolerance = parameters.refine, 0.0
    elif not (needs_scan or rows):
        return partition, None
    elif scanner.is_sparse:
        most, tolerance = tuning.SPARSE_SCANS
        if not parameters.outliers:
            partition = _settle_directions(partition, scanner)
    elif rows and not parameters.outliers and (sample := _sample_of(rows, partition)):
        is_cheap = len(rows) >= tuning.CHEAP_SAMPLE * len(sample)
        if sample is rows and not _repays_a_copy(partition):
            most, tolerance = _cheap_scans(partition)
        else:
            partition = _improved_on(sample, partition, is_cheap or not needs_scan, scanner.pool)
            if not needs_scan:
                return partition, None
            most = 1 if is_cheap and not is_tight else most
    if parameters.outliers is True and most > 1:  # the first scan measures the radii
        d = partition.centers.shape[1]
        corrections = corrections / np.sqrt(kept_variance(parameters.outlier_factor**2 * d, d))
        partition, most = _measured(partition, scan(partition), corrections), most - 1
    is_plain = parameters.refine != "auto" or bool(parameters.outliers)
    step = partial(_measured, corrections=corrections if parameters.outliers is True else 1)
    partition, totals = _descend(partition, scan, most - 1, tolerance, step if is_plain else None)
    totals = totals or scanner.scan(partition, core.Detail.SIZES)
    if parameters.is_k_means and not parameters.outliers:
        wanted = parameters.count if parameters.threshold == "auto" else None
        return fill_up(partition, totals, wanted or count, scanner)
    return partition, totals


def _descend(
    partition: Partition, scan: Callable[[Partition], Totals], most: int, tolerance: float,
    step: Callable[[Partition, Totals], Partition] | None = None, luck: float = 0,
) -> tuple[Partition, Totals | None]:  # fmt: skip
    """Lloyd's algorithm. Unless `step` says otherwise, the steps are lengthened while that pays.

    If the centres settle within `most` scans, the last one's totals come back too. The first scan
    must gain the share `luck` more than the others.
    """
    earlier, least = partition.centers, np.inf
    for number in range(most):
        totals = scan(partition)
        means = (step or _measured)(partition, totals)
        gain = totals.inertia - means.inertia
        enough = (tolerance if number else tolerance + luck) * totals.inertia
        # Overlapping clusters slide a long way, by steps that each gain little.
        progress, least = least - means.inertia, means.inertia
        is_sliding = step is None and max(enough, gain / 4) < progress < np.inf
        if gain <= enough and not is_sliding:
            return partition, totals
        if is_sliding:
            steps = tuning.OVERSHOOT * (means.centers - partition.centers)
            if number < most - 1:  # no later step would mend the last one
                steps += tuning.MOMENTUM * (partition.centers - earlier)
            means = _at(means, partition.centers + steps)
        earlier, partition = partition.centers if is_sliding else means.centers, means
    return partition, None


def _cheap_scans(partition: Partition) -> tuple[int, float]:
    count, n_features = partition.centers.shape
    is_narrow = n_features <= tuning.NARROW_FEATURES and count < tuning.MANY_CLUSTERS
    return tuning.NARROW_SCANS if is_narrow else tuning.CHEAP_SCANS


def _sample_of(rows: core.Rows, partition: Partition) -> core.Rows | None:
    """Rows that can stand for all: a sample, or all of them if they are not many more."""
    (count, n_features), (n_rows, n_values) = partition.centers.shape, tuning.FEWEST_SAMPLED
    n = max(tuning.SAMPLED_PER_CLUSTER * count, min(n_rows, n_values // n_features))
    if count >= tuning.MANY_CLUSTERS:
        n = tuning.ROWS_PER_CLUSTER * count
    if len(rows) <= (1.5 if _repays_a_copy(partition) else 2) * n:
        return rows
    return rows.sampled(n) if rows.given_weights is None else None


def _repays_a_copy(partition: Partition) -> bool:
    """Whether a step of the compiled k-means, on its own copy, costs far less than a scan."""
    count, n_features = partition.centers.shape
    return count >= tuning.MANY_CLUSTERS or n_features >= tuning.WIDE_FEATURES


def _improved_on(
    sample: core.Rows, partition: Partition, is_last: bool, pool: core.ThreadPool
) -> Partition:
    """Centres that stand clear of each other hardly move, and can wait for any later full scan."""
    are_crowded = partition.is_crowded(pool)
    if are_crowded and _repays_a_copy(partition):
        return _by_k_means(sample, partition, pool)
    return _by_scans(sample, partition, pool) if are_crowded or is_last else partition


def _by_k_means(sample: core.Rows, partition: Partition, pool: core.ThreadPool) -> Partition:
    count = len(partition.centers)
    found = core.k_means(
        sample, count, pool, centers=partition.centers, tolerance=tuning.MANY_CLUSTERS_GAIN,
        most_bytes=tuning.MAX_COPY_BYTES,
    )  # fmt: skip
    return _at(partition, found[1]) if found and len(found[1]) == count else partition


def _by_scans(sample: core.Rows, partition: Partition, pool: core.ThreadPool) -> Partition:
    def scan(clusters: Partition) -> Totals:
        """A centre with few rows in the sample takes only part of its step."""
        totals = clusters.labeller.scan(core.Detail.OFFSETS, None, sample, pool)
        totals.sums[:, 2:] *= totals.sums[:, :1] / (totals.sums[:, :1] + tuning.STEADYING_ROWS)
        return totals

    most, tolerance = _cheap_scans(partition)
    luck = len(partition.centers) / len(sample)  # any fresh sample seems to gain this much
    return _at(partition, _descend(partition, scan, most, tolerance, luck=luck)[0].centers)


def _at(partition: Partition, centers: Floats) -> Partition:
    return replace(partition, centers=centers, rule=NearestTarget(centers))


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
        moved = _measured(partition, totals)
        if moved.inertia >= ceiling or not moved.weights.all():
            break
        partition = moved
        if totals.inertia - moved.inertia <= tuning.SPARSE_SCANS[1] * totals.inertia:
            break
    return partition


def _measured(partition: Partition, totals: Totals, corrections: Floats | float = 1) -> Partition:
    """With each centre at the mean of its rows."""
    means = partition.with_clusters(totals.about_means(partition.centers))
    return replace(means, radii=means.radii * corrections)
