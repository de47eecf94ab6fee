"""What is read out of a tree, and kept until the tree changes."""

from dataclasses import dataclass
from functools import cached_property

from .._feature import CFArray
from .._runtime import core
from .cover import Cover


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A tree at one moment, in scaled units. This is all that a global step sees of the rows."""

    subclusters: CFArray
    n_rows: int
    weight: float  # of all the rows, those set aside as outliers included
    cover: Cover | None
    version: int
    set_aside: CFArray | None = None  # the outliers that are still held, if any

    def with_outliers(self) -> CFArray:
        """Those that are still held stand for the dropped ones too."""
        missing = self.weight - self.subclusters.weights.sum()
        if self.set_aside is None or missing <= 0:
            return self.subclusters
        return self.subclusters.followed_by(
            self.set_aside.scaled(missing / self.set_aside.weights.sum())
        )

    @cached_property
    def rows_per_weight(self) -> float:
        """Weights of 1 or more are counts; smaller ones only say how the rows compare."""
        are_counts = self.subclusters.weights.min() >= 1
        return 1.0 if are_counts else max(self.n_rows / self.weight, 1.0)

    @cached_property
    def index(self) -> core.Centers:
        """It finds each row's nearest subcluster."""
        if not len(self.subclusters.weights):
            raise ValueError("the tree is empty")
        return core.Centers(self.subclusters.centers)
