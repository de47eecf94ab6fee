"""A hierarchy of the dense regions that the subclusters form."""

from typing import NamedTuple

import numpy as np

from .. import _tuning as tuning
from .._dendrogram import number_merges
from .._feature import CFArray
from .._input import Floats, Indices, rows_of
from .._runtime import core
from .dendrogram import count_distinct, cut_into
from .observations import Observations


class Hierarchy(NamedTuple):
    """Subclusters form basins, each around a peak of the density, and basins form groups."""

    points: CFArray
    basins: Indices
    groups: Indices  # that the data keeps apart
    radii: Floats  # of each subcluster's neighbourhood
    merges: Floats  # of the basins, in order, if it is whole

    @classmethod
    def over(
        cls, sample: Observations, min_weight: float | None, pool: core.ThreadPool, is_whole: bool
    ) -> "Hierarchy":
        points, per_weight = sample
        if min_weight is None:
            min_weight = min(tuning.MIN_CLUSTER_ROWS / per_weight, points.weights.sum() / 4)
        # The distances are kept in float32, so the usual one is brought near 1.
        offsets = points.centers - points.centers[points.weights.argmax()]
        if (varies := offsets.any(axis=0)).any():  # a constant feature is no dimension
            offsets = offsets.compress(varies, axis=1)
        sizes = np.abs(offsets).max(axis=1)
        unit = float(np.median(sizes) or sizes.max() or 1)
        scaled = np.clip(offsets / unit, -1e12, 1e12)
        distances = core.all_distances(rows_of(scaled), scaled, np.float32, pool)
        basins, groups, radii, merges = core.density_hierarchy(
            scaled, points.weights, np.minimum(points.sse / unit**2, 1e24 * points.weights),
            distances, per_weight, min_weight * (1 - 1e-9), is_whole, pool,
        )  # fmt: skip
        return cls(points, basins, np.unique(groups, return_inverse=True)[1], radii * unit, merges)

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    def cut(self, count: int, pool: core.ThreadPool) -> Indices:
        if count > len(self.merges) + 1:
            linkage = self.linkage(pool)
            return cut_into(linkage, min(count, count_distinct(linkage)))
        merges = self.merges.copy()
        merges[:, :2], merges[:, 2] = (
            self.basins[merges[:, :2].astype(np.intp)],
            np.arange(len(merges)),
        )
        return cut_into(number_merges(merges), count)[self.basins]

    def usual_radii(self, labels: Indices) -> Floats:
        """The neighbourhood that half of each cluster's weight is within, less the noise around it.

        Equal rows count once.
        """
        weights, order = self.points.weights, np.lexsort((self.radii, labels))
        weights = np.where(
            self.points.sse > 0, weights, np.minimum(weights, np.quantile(weights, 0.98))
        )

        def quantiles(weights: Floats, share: float) -> Floats:
            totals = np.bincount(labels, weights)
            places = np.cumsum(totals) - (1 - share) * totals
            return self.radii[order[np.searchsorted(np.cumsum(weights[order]), places)]]

        cores = quantiles(weights, tuning.CORE_SHARE)
        return quantiles(weights * (self.radii <= tuning.NOISE_RADII * cores[labels]), 0.5)

    def linkage(self, pool: core.ThreadPool) -> Floats:
        """Heights up to 1 are within basins, by Ward; up to 2 within groups; the rest between."""
        parts = []
        for basin in range(len(self.merges) + 1):
            members = np.flatnonzero(self.basins == basin)
            parts.append(
                core.ward_merges(self.points.centers[members], self.points.weights[members], pool)
            )
            parts[-1][:, :2] = members[parts[-1][:, :2].astype(np.intp)]
        inner, outer = np.concatenate(parts), self.merges.copy()
        inner[:, 2] /= inner[:, 2].max(initial=1e-300)
        n_within = len(outer) + 1 - self.n_groups
        outer[:, 2] = np.r_[
            np.linspace(1, 2, n_within + 1)[1:], np.linspace(3, 4, self.n_groups - 1)
        ]
        return number_merges(np.r_[inner, outer])
