"""Moving the centres to the means of their rows, scan by scan."""

from dataclasses import replace

import numpy as np

from .. import _tuning as tuning
from .._input import Floats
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
    most, tolerance = parameters.refine, 0.0
    if automatic and scanner.is_sparse:
        most, tolerance = tuning.SPARSE_SCANS
        if not parameters.outliers:
            partition = _settle_directions(partition, scanner)
    elif automatic:
        work = len(rows or ()) * len(seeds) * (seeds.shape[1] + 3)
        cheap = 0 < work <= tuning.CHEAP_WORK
        most, tolerance = tuning.CHEAP_SCANS if cheap else tuning.COSTLY_SCANS
    stride = tuning.OVERSHOOT if automatic and not parameters.outliers else 1
    for number in range(1, most):
        totals = scanner.scan(partition, core.Detail.OFFSETS)
        moved = _moved(partition, totals, stride)
        if parameters.outliers is True:
            moved = replace(moved, radii=moved.radii * corrections)
        measuring_radii = parameters.outliers is True and number == 1
        if totals.inertia - moved.inertia <= tolerance * totals.inertia and not measuring_radii:
            break
        partition = moved
    else:
        totals = scanner.scan(partition, core.Detail.SIZES)
    if parameters.is_k_means and not parameters.outliers:
        wanted = parameters.count if parameters.threshold == "auto" else None
        return fill_up(partition, totals, wanted or len(seeds), scanner)
    return partition, totals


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
