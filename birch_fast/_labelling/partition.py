"""The clusters that Phases 3 and 4 arrive at."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._feature import CFArray
from .._input import Floats, Indices, rows_of
from .._runtime import core
from .labeller import Labeller, OutlierRule
from .rules import NearestTarget, Rule


class Dendrogram(NamedTuple):
    matrix: Floats  # in SciPy's format
    leaves: Indices  # the leaf of each subcluster, or -1


@dataclass(frozen=True, eq=False)
class Partition:
    """Clusters in scaled units, and the rule that gives rows to them."""

    centers: Floats
    weights: Floats
    radii: Floats
    inertia: float
    rule: Rule
    subcluster_labels: Indices
    dendrogram: Dendrogram | None = None
    outliers: OutlierRule = field(default_factory=OutlierRule)
    recent: Floats | None = None  # with half_life, the weight of the very latest rows near each

    @classmethod
    def of(cls, clusters: CFArray, rule: Rule, subcluster_labels: Indices) -> "Partition":
        inertia = float(clusters.sse.sum())
        return cls(
            clusters.centers, clusters.weights, clusters.radii, inertia, rule, subcluster_labels
        )

    @cached_property
    def labeller(self) -> Labeller:
        limits = self.outliers.limits(self.radii, self.weights)
        return Labeller(self.rule, self.centers, limits, self.outliers)

    @property
    def labels_by_centers(self) -> bool:
        return isinstance(self.rule, NearestTarget) and self.rule.target_labels is None

    def is_crowded(self, pool: core.ThreadPool, n_radii: float = 2) -> bool:
        """Whether the usual cluster has another's centre within so many of its radii."""
        some = slice(None, None, -(-len(self.centers) // 100))
        distances = core.all_distances(rows_of(self.centers[some]), self.centers, "f8", pool)
        n_within = np.sum(distances < n_radii * self.radii[some, None], axis=1)
        return bool(np.mean(n_within > 1) > 0.5)

    def with_clusters(self, clusters: CFArray, rule: Rule | None = None) -> "Partition":
        """Where rows go to the nearest centre, the rule follows the centres."""
        if rule is None:
            has_moved = self.labels_by_centers and clusters.centers is not self.centers
            rule = NearestTarget(clusters.centers) if has_moved else self.rule
        return replace(
            self, centers=clusters.centers, weights=clusters.weights, radii=clusters.radii,
            inertia=float(clusters.sse.sum()), rule=rule,
        )  # fmt: skip

    def renumbered(self, ids: Indices) -> "Partition":
        """Cluster c becomes `ids[c]`, which are distinct. An id between them gets no weight."""
        places = np.arange(len(ids))
        if (ids == places).all():
            return self
        order = np.zeros(ids.max() + 1, np.intp)
        in_use = np.zeros(len(order))
        order[ids], in_use[ids] = places, 1
        return replace(
            self, centers=self.centers[order], weights=self.weights[order] * in_use,
            radii=self.radii[order] * in_use, rule=self.rule.renumbered(ids, len(order)),
            subcluster_labels=np.append(ids, -1)[self.subcluster_labels], recent=None,
        )  # fmt: skip
