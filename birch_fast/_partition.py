"""The clusters that Phases 3 and 4 arrive at, and the rule by which rows get their labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._anomaly import Scorer
from ._feature import Features
from ._input import Floats, Indices, in_c_layout, read_table
from ._simd import core


class Tally(NamedTuple):
    """What a scan adds up. Outliers do not count."""

    n_rows: int
    inertia: float
    sums: Floats  # for each cluster, as much of (weight, sse, offsets...) as was asked for

    def joined(self, other: "Tally") -> "Tally":
        return Tally(
            self.n_rows + other.n_rows, self.inertia + other.inertia, self.sums + other.sums
        )

    def clusters_about(self, centers: Floats) -> Features:
        """The rows of each cluster as a feature, given the centres that the offsets are from."""
        weights, offsets = self.sums[:, 0].copy(), self.sums[:, 2:]
        steps = offsets / np.where(weights > 0, weights, 1)[:, None]
        sse = np.maximum(self.sums[:, 1] - np.einsum("ij,ij->i", steps, offsets), 0)
        return Features(centers + steps, weights, sse)


@dataclass(frozen=True, eq=False)
class Labeller:
    """A row takes the cluster of its nearest target. All is in scaled units."""

    targets: Floats
    clusters: Indices | None = None  # of each target; None where the targets are the centres
    centers: Floats | None = None
    limits: Floats | None = None  # for each cluster, the squared distance at which outliers begin
    scorer: Scorer | None = None
    min_score: float | None = None  # a row that scores less is an outlier

    @cached_property
    def _searchable(self) -> core.Centers:
        return core.Centers(self.targets)

    def label(self, rows: core.Rows, team: core.Team) -> Indices:
        labels = np.empty(len(rows), np.intp)
        centers = None if self.limits is None else self.centers
        self._searchable.scan(
            rows, team, labels=labels, clusters=self.clusters, centers=centers, limits=self.limits,
            left_out=self._abnormal(rows, team),
        )  # fmt: skip
        return labels

    def label_points(self, points: Floats) -> Indices:
        return self.label(read_table(points).rows(), core.Team(1))

    def _abnormal(self, rows: core.Rows, team: core.Team) -> NDArray[np.uint8] | None:
        if self.scorer is None:
            return None
        return (self.scorer.score(rows, team) < self.min_score).view(np.uint8)

    def scan(
        self, rows: core.Rows, team: core.Team, detail: core.Detail, labels: Indices | None = None
    ) -> Tally:
        sums, inertia = self._searchable.scan(
            rows, team, labels=labels, clusters=self.clusters, centers=self.centers,
            limits=self.limits, detail=detail, left_out=self._abnormal(rows, team),
        )  # fmt: skip
        return Tally(len(rows), inertia, sums)

    def nearest(self, rows: core.Rows, team: core.Team) -> tuple[Indices, Floats]:
        """Each row's nearest target, and the squared distance to it."""
        indices, gaps = np.empty(len(rows), np.intp), np.empty(len(rows))
        self._searchable.scan(rows, team, labels=indices, gaps=gaps)
        return indices, gaps

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_searchable"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            vars(self)[name] = in_c_layout(value) if isinstance(value, np.ndarray) else value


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
    targets: Floats | None = None  # where these, and not the subclusters, give rows their labels
    target_labels: Indices | None = None
    min_score: float | None = None  # for a share of outliers


def usable_radii(radii: Floats, weights: Floats) -> Floats:
    """A cluster of one distinct row has no radius to measure by, so it takes the average one."""
    pooled = np.sqrt(np.average(radii**2, weights=weights)) if weights.any() else 0.0
    return np.where(radii > 0, radii, pooled)
