"""Phase 4: scans of the rows that label them, and move the centres where that pays."""

import os
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ._feature import Features
from ._input import Floats, read_table
from ._parameters import Parameters
from ._partition import Labeller, Partition, Tally
from ._simd import core

Scan = Callable[[Labeller, core.Detail], Tally]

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
    if not (parameters.labels_by_centers and len(partition.centers)):
        tally = scan(labeller_for(partition, subclusters, parameters), core.Detail.TOTAL)
        return replace(partition, inertia=tally.inertia)
    fewest = most = parameters.refine
    tolerance = 0.0
    if parameters.refine == "auto":
        fewest = 2 if parameters.outliers else 1  # the first measures the radii
        most, tolerance = (30, 2e-5) if sparse else (int(os.environ.get("MS", 3)), float(os.environ.get("RT", 2e-3)))
    seeds = partition.centers
    for number in range(1, most + MOST_REVIVALS + 1):
        detail = core.Detail.OFFSETS if number < most else core.Detail.SIZES
        tally = scan(labeller_for(partition, subclusters, parameters), detail)
        weights, sse = tally.sums[:, 0], tally.sums[:, 1]
        if number < most:
            moved = _moved(partition, tally)
            gain = tally.inertia - moved.inertia
            if os.environ.get("V"): print("gain", gain / tally.inertia)
            if gain > tolerance * tally.inertia or number < fewest and parameters.refine == "auto":
                partition = moved
                continue
        if weights.all() or tally.worst_row is None or number == most + MOST_REVIVALS:
            break
        if parameters.outliers or not parameters.is_kmeans_like:
            break
        centers = partition.centers.copy()
        centers[np.argmin(weights)] = tally.worst_row
        partition = replace(partition, centers=centers)
    # With outliers, the radii stay those that the labels were judged by.
    radii = partition.radii if parameters.outliers else Features(seeds, weights, sse).radii
    partition = replace(partition, weights=weights.copy(), radii=radii, inertia=tally.inertia)
    return partition if partition.centers is seeds else _relabelled(partition, subclusters)


def _moved(partition: Partition, tally: Tally) -> Partition:
    """Each centre at the mean of the rows that it was given."""
    weights, offsets = tally.sums[:, 0], tally.sums[:, 2:]
    steps = offsets / np.where(weights > 0, weights, 1)[:, None]
    sse = np.maximum(tally.sums[:, 1] - np.einsum("ij,ij->i", steps, offsets), 0)
    moved = Features(partition.centers + steps, weights, sse)
    return replace(
        partition, centers=moved.centers, weights=weights, radii=moved.radii, inertia=sse.sum()
    )


def _relabelled(partition: Partition, subclusters: Floats) -> Partition:
    labels = Labeller(partition.centers).label(read_table(subclusters).rows(), core.Team(1))
    labels[partition.subcluster_labels < 0] = -1
    return replace(partition, subcluster_labels=labels)
