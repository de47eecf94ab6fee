"""A labelling rule together with what makes a row an outlier: all that a scan needs."""

from typing import Any, NamedTuple

import numpy as np

from .._feature import CFArray
from .._input import Floats, Indices, in_c_layout
from .._runtime import core
from .anomaly import Scorer
from .rules import Rule


class Totals(NamedTuple):
    """What a scan adds up. Outliers count only as rows."""

    n_rows: int
    inertia: float
    sums: Floats  # for each cluster, as much of (weight, sse, offsets...) as was asked for

    def joined(self, other: "Totals") -> "Totals":
        return Totals(
            self.n_rows + other.n_rows, self.inertia + other.inertia, self.sums + other.sums
        )

    @property
    def weights(self) -> Floats:
        return self.sums[:, 0].copy()

    def about(self, centers: Floats) -> CFArray:
        """The clusters with the centres that the scan measured from."""
        return CFArray(centers, self.weights, self.sums[:, 1].copy())

    def about_means(self, centers: Floats) -> CFArray:
        """The clusters with their rows' means, given the centres that the offsets are from."""
        weights, offsets = self.weights, self.sums[:, 2:]
        steps = offsets / np.where(weights > 0, weights, 1)[:, None]
        sse = np.maximum(self.sums[:, 1] - np.einsum("ij,ij->i", steps, offsets), 0)
        return CFArray(centers + steps, weights, sse)


class NearestMembers(NamedTuple):
    """For each cluster, its row that is nearest to its centre, or -1."""

    n_rows: int
    indices: Indices
    squares: Floats

    def joined(self, later: "NearestMembers") -> "NearestMembers":
        indices = np.where(later.squares < self.squares, later.indices + self.n_rows, self.indices)
        return NearestMembers(
            self.n_rows + later.n_rows, indices, np.minimum(self.squares, later.squares)
        )


class OutlierRule(NamedTuple):
    """A row gets -1 if any of these says so."""

    factor: float | None = None  # it lies more than this many radii from its centre
    max_distance: float | None = None  # or farther than this
    scorer: Scorer | None = None
    min_score: float = -np.inf  # or scores less than this

    def limits(self, radii: Floats, weights: Floats) -> Floats | None:
        """For each cluster, the squared distance at which outliers begin."""
        if self.factor is None and self.max_distance is None:
            return None
        limits = np.full(len(radii), self.max_distance or np.inf)
        if self.factor is not None:
            limits = np.minimum(limits, self.factor * usable_radii(radii, weights))
        return limits**2


def usable_radii(radii: Floats, weights: Floats) -> Floats:
    """A cluster of one distinct row has no radius to measure by, so it takes the average one."""
    pooled = np.sqrt(np.average(radii**2, weights=weights)) if weights.any() else 0.0
    return np.where(radii > 0, radii, pooled)


class Labeller(NamedTuple):
    rule: Rule
    centers: Floats
    limits: Floats | None
    outliers: OutlierRule

    def label(self, rows: core.Rows, pool: core.ThreadPool) -> Indices:
        labels = np.empty(len(rows), np.intp)
        self.rule.scan(rows, pool, labels=labels, **self._options(rows, pool, False))
        return labels

    def scan(
        self, detail: core.Detail, labels: Indices | None, rows: core.Rows, pool: core.ThreadPool
    ) -> Totals:
        """Add up the clusters' rows. `labels` has room for the rows of every batch."""
        own = None if labels is None else labels[rows.first_row :][: len(rows)]
        options = self._options(rows, pool, True)
        sums, inertia = self.rule.scan(rows, pool, labels=own, detail=detail, **options)
        return Totals(len(rows), inertia, sums)

    def nearest_members(self, rows: core.Rows, pool: core.ThreadPool) -> "NearestMembers":
        labels, squares = np.empty(len(rows), np.intp), np.empty(len(rows))
        self.rule.scan(
            rows, pool, labels=labels, sq_distances=squares, **self._options(rows, pool, True)
        )
        least, indices = np.full(len(self.centers) + 1, np.inf), np.full(len(self.centers) + 1, -1)
        np.fmin.at(least, labels, squares)  # outliers go to the spare last place
        nearest = np.flatnonzero(squares == least[labels])
        found, first = np.unique(labels[nearest], return_index=True)
        indices[found] = nearest[first]
        return NearestMembers(len(rows), indices[:-1], least[:-1])

    def _options(self, rows: core.Rows, pool: core.ThreadPool, adds_up: bool) -> dict[str, Any]:
        options = {}
        if adds_up or self.limits is not None:
            options["centers"] = in_c_layout(self.centers)
        if self.limits is not None:
            options["limits"] = in_c_layout(self.limits)
        if self.outliers.scorer is not None:
            scores = self.outliers.scorer.score(rows, pool)
            options["left_out"] = (scores < self.outliers.min_score).view(np.uint8)
        return options
