"""Phase 4: scans of the rows that label them, and move the centres where that pays."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ._feature import Features
from ._input import Floats, read_table
from ._parameters import Parameters
from ._partition import Labeller, Partition, Tally
from ._simd import core

Scan = Callable[[Labeller, core.Detail], Tally]

# refine="auto": the most scans, and the share of the error that another must promise to gain.
# A few hundred subclusters say little about sparse rows, and scanning those is cheap.
DENSE_SCANS = 4, 1.5e-3
SPARSE_SCANS = 20, 3e-5
DIRECTION_SCANS = 10
OVERSHOOT = 1.8  # below 2 a longer step still lowers the error, and it saves scans
MOST_REVIVALS = 10  # extra scans to refill clusters that lost all their rows


def labeller_for(partition: Partition, subclusters: Floats, parameters: Parameters) -> Labeller:
    by_centers = parameters.labels_by_centers and len(partition.centers) > 0
    factor = parameters.outlier_factor if parameters.outliers else None
    return partition.labeller(None if by_centers else subclusters, factor)


def wants_scans(parameters: Parameters) -> bool:
    """Without labels to give, the rows are read again only if `refine` says so by a number."""
    return parameters.compute_labels or parameters.refine not in ("auto", 0)


def refine(
    partition: Partition, subclusters: Floats, parameters: Parameters, scan: Scan, sparse: bool
) -> Partition:
    """The last scan is always by the partition that comes back, so its labels are final."""

    def scan_by(partition: Partition, detail: core.Detail) -> Tally:
        return scan(labeller_for(partition, subclusters, parameters), detail)

    if not (parameters.labels_by_centers and len(partition.centers)):
        return replace(partition, inertia=scan_by(partition, core.Detail.TOTAL).inertia)
    seeds = partition.centers
    automatic = parameters.refine == "auto"
    if automatic and sparse and not parameters.outliers:
        partition = _settle_directions(partition, scan)
    most, tolerance = (
        (SPARSE_SCANS if sparse else DENSE_SCANS) if automatic else (parameters.refine, 0)
    )
    for number in range(1, most):
        tally = scan_by(partition, core.Detail.OFFSETS)
        moved = _moved(partition, tally, OVERSHOOT if automatic and not parameters.outliers else 1)
        measuring_radii = parameters.outliers and number == 1
        if tally.inertia - moved.inertia <= tolerance * tally.inertia and not measuring_radii:
            break
        partition = moved
    else:
        tally = scan_by(partition, core.Detail.SIZES)
    for _ in range(MOST_REVIVALS if parameters.is_kmeans_like and not parameters.outliers else 0):
        if tally.sums[:, 0].all() or tally.worst_row is None:
            break
        centers = partition.centers.copy()
        centers[np.argmin(tally.sums[:, 0])] = tally.worst_row
        partition = replace(partition, centers=centers)
        tally = scan_by(partition, core.Detail.SIZES)
    found = Features(partition.centers, tally.sums[:, 0].copy(), tally.sums[:, 1])
    # With outliers, the radii stay those that the labels were judged by.
    radii = partition.radii if parameters.outliers else found.radii
    partition = replace(partition, weights=found.weights, radii=radii, inertia=tally.inertia)
    return partition if partition.centers is seeds else _relabelled(partition, subclusters)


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


def _moved(partition: Partition, tally: Tally, overshoot: float) -> Partition:
    """Each centre moved towards the mean of its rows, with the error about those means."""
    weights, offsets = tally.sums[:, 0], tally.sums[:, 2:]
    steps = offsets / np.where(weights > 0, weights, 1)[:, None]
    sse = np.maximum(tally.sums[:, 1] - np.einsum("ij,ij->i", steps, offsets), 0)
    moved = Features(partition.centers + overshoot * steps, weights, sse)
    return replace(
        partition, centers=moved.centers, weights=weights, radii=moved.radii, inertia=sse.sum()
    )


def _relabelled(partition: Partition, subclusters: Floats) -> Partition:
    labels = Labeller(partition.centers).label(read_table(subclusters).rows(), core.Team(1))
    labels[partition.subcluster_labels < 0] = -1
    return replace(partition, subcluster_labels=labels)
