"""max_diameter: balls of half that width, which between them hold every row."""

from typing import NamedTuple

import numpy as np

from .._feature import CFArray
from .._input import Floats
from .._runtime import core
from .._tuning import COVER_CHUNK_VALUES

# Shares of max_diameter / 2. What they leave absorbs rounding, in growing and then in labelling.
GROWTH_LIMIT = 1 - 1e-9
LABEL_LIMIT = 1 - 1e-12


class Cover(NamedTuple):
    """Every row that a ball has taken lies within its radius of its middle. It never changes."""

    max_diameter: float
    middles: Floats
    radii: Floats
    contents: CFArray

    @classmethod
    def empty(cls, max_diameter: float, n_features: int) -> "Cover":
        rows, values = np.empty((0, n_features)), np.empty(0)
        return cls(max_diameter, rows, values, CFArray(rows, values, values))

    @property
    def max_radius(self) -> float:
        return self.max_diameter / 2 * GROWTH_LIMIT

    def with_rows(self, rows: core.Rows, pool: core.ThreadPool) -> "Cover":
        cover, start = self, 0
        while start < len(rows):
            # With more rows than balls, copying and indexing the balls costs little for each row.
            n = max(COVER_CHUNK_VALUES // self.middles.shape[1], 2 * len(cover.radii), 1)
            n = min(n, len(rows) - start)
            points = CFArray(rows.to_array(start, n), rows.row_weights(start, n), np.zeros(n))
            cover, start = cover._with_balls(points.centers, points.sse, points, pool), start + n
        return cover

    def with_summary(self, cfs: CFArray, cover: "Cover | None", pool: core.ThreadPool) -> "Cover":
        """Rows that are gone: by their own cover if that is narrow enough, else by their CFs.

        The rows of a CF are taken to lie within two of its radii.
        """
        if cover is not None and cover.max_diameter <= self.max_diameter:
            return self._with_balls(cover.middles, cover.radii, cover.contents, pool)
        if np.any(cfs.radii > self.max_diameter / 2):
            raise ValueError(
                f"max_diameter={self.max_diameter} cannot be honoured: a subcluster already has "
                f"radius {cfs.radii.max():.4g}, and its rows are gone. Pass it when fitting"
            )
        extents = np.minimum(2 * cfs.radii, self.max_radius)
        return self._with_balls(cfs.centers, extents, cfs, pool)

    def require_within(self, max_subclusters: int | str | None, memory_limit: int | None) -> None:
        too_many = isinstance(max_subclusters, int) and len(self.radii) > max_subclusters
        if too_many or sum(array.nbytes for array in self.arrays) > (memory_limit or np.inf):
            raise ValueError(
                "max_diameter cannot be honoured within the budget set by max_subclusters or "
                "memory_limit: raise one or the other"
            )

    def restored(self, arrays: list[Floats]) -> "Cover":
        """With saved arrays, which are not trusted."""
        for saved, own in zip(arrays, self.arrays, strict=True):
            fits = saved.dtype == own.dtype and saved.shape == (len(arrays[1]), *own.shape[1:])
            if not (fits and np.isfinite(saved).all() and (own.ndim == 2 or np.all(saved >= 0))):
                raise ValueError("the balls do not fit the tree")
        middles, radii, *cfs = arrays
        return Cover(self.max_diameter, middles, radii, CFArray(*cfs))

    def centers(self) -> Floats:
        """As near to each ball's mean as a centre can be and still reach all its rows."""
        offsets = self.contents.centers - self.middles
        slack = self.max_radius - self.radii
        steps = np.minimum(0.999 * slack / (np.linalg.norm(offsets, axis=1) + 1e-300), 1)
        centers = self.middles + steps[:, None] * offsets
        is_sound = np.linalg.norm(centers - self.middles, axis=1) <= slack  # despite rounding
        return np.where(is_sound[:, None], centers, self.middles)

    def _with_balls(
        self, middles: Floats, radii: Floats, contents: CFArray, pool: core.ThreadPool
    ) -> "Cover":
        items: tuple[Floats, ...] = (middles, radii, *contents)
        if not contents.weights.all():
            items = tuple(array[contents.weights > 0] for array in items)
        balls = tuple(
            np.empty((len(own) + len(added), *own.shape[1:]))
            for own, added in zip(self.arrays, items, strict=True)
        )
        for room, own in zip(balls, self.arrays, strict=True):
            room[: len(own)] = own
        count = core.extend_cover(balls, len(self.radii), items, self.max_radius, pool)
        middles, radii, *cfs = (array[:count].copy() for array in balls)
        return Cover(self.max_diameter, middles, radii, CFArray(*cfs))

    @property
    def arrays(self) -> tuple[Floats, ...]:
        return (self.middles, self.radii, *self.contents)
