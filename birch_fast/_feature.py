"""The clustering feature as a value, and the measures between two of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._input import Floats, Indices, Matrix, read_only, read_table
from ._runtime import core

DISTANCES = {
    "euclidean": core.Measure.EUCLIDEAN,
    "manhattan": core.Measure.MANHATTAN,
    "intercluster": core.Measure.INTERCLUSTER,
    "intracluster": core.Measure.INTRACLUSTER,
    "variance": core.Measure.VARIANCE,
}
MEASURES = {"radius": core.Measure.RADIUS, "diameter": core.Measure.INTRACLUSTER, **DISTANCES}


class CFArray(NamedTuple):
    """Many clustering features, side by side."""

    centers: Floats
    weights: Floats
    sse: Floats

    @property
    def n_features(self) -> int:
        return self.centers.shape[1]

    @property
    def radii(self) -> Floats:
        return np.sqrt(self.sse / np.where(self.weights > 0, self.weights, 1))

    @property
    def diameters(self) -> Floats:
        return core.cf_diameters(self.weights, self.sse)

    def pooled(self, groups: Indices, n_groups: int) -> "CFArray":
        """The union of the CFs in each group. Group -1 is left out."""
        return CFArray(*core.pool_cfs(*self, groups, n_groups))

    def require_diameter(self, diameter: float) -> None:
        if np.any((self.weights > 0) & (self.weights < 1)):
            raise ValueError("rms_diameter needs weights that count points, but some are below 1")
        if np.any(self.diameters > diameter * (1 + 1e-9)):
            raise ValueError(
                f"rms_diameter={diameter} cannot be honoured: a subcluster already has diameter "
                f"{self.diameters.max():.4g}, and its rows are gone. Pass it when fitting"
            )

    def scaled(self, factor: float) -> "CFArray":
        """With every row's weight multiplied."""
        return (
            self if factor == 1 else CFArray(self.centers, self.weights * factor, self.sse * factor)
        )

    def followed_by(self, other: "CFArray") -> "CFArray":
        return CFArray(*map(np.concatenate, zip(self, other, strict=True)))

    def subset(self, chosen: np.ndarray | slice) -> "CFArray":
        return CFArray(self.centers[chosen], self.weights[chosen], self.sse[chosen])


@dataclass(frozen=True, eq=False)
class ClusteringFeature:
    """A summary of a set of points: their weight, mean, and sum of squared deviations.

    Adding two gives the summary of both sets.

    Attributes
    ----------
    n : float
    centroid : ndarray of shape (n_features,)
    sse : float, default=0

    Examples
    --------
    >>> from birch_fast import ClusteringFeature
    >>> (ClusteringFeature(1, [0, 0]) + ClusteringFeature(1, [6, 8])).radius
    5.0
    """

    n: float
    centroid: Floats
    sse: float = 0.0

    def __post_init__(self) -> None:
        centroid = np.array(self.centroid, np.float64)
        if centroid.ndim != 1 or not centroid.size or not np.isfinite(centroid).all():
            raise ValueError("centroid must be a flat array of finite numbers")
        if not (0 < self.n < np.inf and 0 <= self.sse < np.inf):
            raise ValueError(f"n must be above 0 and sse 0 or more, not {self.n} and {self.sse}")
        object.__setattr__(self, "centroid", read_only(centroid))

    @classmethod
    def from_points(cls, X: Matrix, sample_weight: ArrayLike | None = None) -> "ClusteringFeature":
        """Summarise one point or many.

        Parameters
        ----------
        X : array-like of shape (n_points, n_features) or (n_features,)
        sample_weight : array-like of shape (n_points,), optional

        Returns
        -------
        ClusteringFeature
        """
        table = read_table(X, sample_weight, one_row=True)
        table.require_rows()
        weight, _, mean, sse = table.rows().moments(core.ThreadPool(1))
        return cls(weight, mean, float(sse.sum()))

    @property
    def linear_sum(self) -> Floats:
        """ndarray of shape (n_features,) : The sum of the points."""
        return self.n * self.centroid

    @property
    def squared_sum(self) -> float:
        """float : The sum of the points' squared norms."""
        return self.sse + self.n * float(self.centroid @ self.centroid)

    @property
    def radius(self) -> float:
        """float : The root mean square distance from the points to their centroid."""
        return float(np.sqrt(self.sse / self.n))

    @property
    def diameter(self) -> float:
        """float : The root mean square distance between two of the points."""
        own = self.centroid, self.n, self.sse
        return core.cf_distance(MEASURES["diameter"], *own, self.centroid, 0, 0)

    def distance(self, other: "ClusteringFeature", kind: str = "euclidean") -> float:
        """Measure how far apart two summaries are.

        Parameters
        ----------
        other : ClusteringFeature
        kind : str, default="euclidean"
            A `distance` of `Birch`, or the "radius" or "diameter" of the union.

        Returns
        -------
        float
        """
        if kind not in MEASURES:
            raise ValueError(f"kind must be one of {', '.join(map(repr, MEASURES))}, not {kind!r}")
        self._check_width(other)
        return core.cf_distance(
            MEASURES[kind], self.centroid, self.n, self.sse, other.centroid, other.n, other.sse
        )

    def __add__(self, other: "ClusteringFeature") -> "ClusteringFeature":
        if not isinstance(other, ClusteringFeature):
            return NotImplemented
        self._check_width(other)
        pair = CFArray(
            np.array([self.centroid, other.centroid]),
            np.array([self.n, other.n], np.float64),
            np.array([self.sse, other.sse], np.float64),
        )
        centers, weights, sse = pair.pooled(np.zeros(2, np.intp), 1)
        return ClusteringFeature(float(weights[0]), centers[0], float(sse[0]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClusteringFeature) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[float, ...]:
        return (self.n, self.sse, *self.centroid.tolist())

    def _check_width(self, other: "ClusteringFeature") -> None:
        if len(self.centroid) != len(other.centroid):
            raise ValueError(
                f"the features differ in width: {len(self.centroid)} and {len(other.centroid)}"
            )
