"""The clusters that Phases 3 and 4 arrive at, and the rule by which rows get their labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ._input import Floats, Indices, in_c_layout
from ._simd import core


class Tally(NamedTuple):
    """What a scan adds up. Outliers do not count."""

    n_rows: int
    inertia: float
    sums: Floats  # for each cluster, as much of (weight, sse, offsets...) as was asked for
    worst_gap: float
    worst_row: Floats | None  # the row farthest from its centre

    def joined(self, other: "Tally") -> "Tally":
        worse = other if other.worst_gap > self.worst_gap else self
        totals = self.n_rows + other.n_rows, self.inertia + other.inertia, self.sums + other.sums
        return Tally(*totals, worse.worst_gap, worse.worst_row)


@dataclass(frozen=True, eq=False)
class Labeller:
    """A row takes the cluster of its nearest target. All is in scaled units."""

    targets: Floats
    clusters: Indices | None = None  # of each target; None where the targets are the centres
    centers: Floats | None = None
    limits: Floats | None = None  # for each cluster, the squared distance at which outliers begin

    @cached_property
    def _searchable(self) -> core.Centers:
        return core.Centers(self.targets)

    def label(self, rows: core.Rows, team: core.Team) -> Indices:
        labels = np.empty(len(rows), np.intp)
        centers = None if self.limits is None else self.centers
        self._searchable.scan(
            rows, team, labels=labels, clusters=self.clusters, centers=centers, limits=self.limits
        )
        return labels

    def scan(
        self, rows: core.Rows, team: core.Team, detail: core.Detail, labels: Indices | None = None
    ) -> Tally:
        sums, inertia, worst_gap, worst = self._searchable.scan(
            rows, team, labels=labels, clusters=self.clusters, centers=self.centers,
            limits=self.limits, detail=detail,
        )  # fmt: skip
        worst_row = rows.to_array(worst, 1)[0] if worst_gap > 0 else None
        return Tally(len(rows), inertia, sums, worst_gap, worst_row)

    def nearest(self, rows: core.Rows, team: core.Team) -> tuple[Indices, Floats]:
        """Each row's nearest target, and the squared distance to it."""
        indices, gaps = np.empty(len(rows), np.intp), np.empty(len(rows))
        self._searchable.scan(rows, team, labels=indices, gaps=gaps)
        return indices, gaps

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled_labeller, (self.targets, self.clusters, self.centers, self.limits)


def _unpickled_labeller(*arrays: Any) -> Labeller:
    aligned: list[Any] = [None if array is None else in_c_layout(array) for array in arrays]
    return Labeller(*aligned)


@dataclass(frozen=True, eq=False)
class Partition:
    """Clusters in scaled units, and how the subclusters relate to them."""

    centers: Floats
    weights: Floats
    radii: Floats
    inertia: float
    subcluster_labels: Indices
    linkage: Floats | None = None
    linkage_leaves: Indices | None = None  # the dendrogram's leaf for each subcluster, or -1

    def labeller(self, subclusters: Floats | None, outlier_factor: float | None) -> Labeller:
        """By the nearest of `subclusters`; without them, by the nearest centre."""
        limits = None
        if outlier_factor is not None:
            limits = (outlier_factor * usable_radii(self.radii, self.weights)) ** 2
        if subclusters is None:
            return Labeller(self.centers, None, self.centers, limits)
        return Labeller(subclusters, self.subcluster_labels, self.centers, limits)


def usable_radii(radii: Floats, weights: Floats) -> Floats:
    """A cluster of one distinct row has no radius to measure by, so it takes the average one."""
    pooled = np.sqrt(np.average(radii**2, weights=weights)) if weights.any() else 0.0
    return np.where(radii > 0, radii, pooled)
