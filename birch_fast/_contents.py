"""What is read out of a tree, kept until the tree changes."""

from functools import cached_property

from ._cover import Cover
from ._feature import Features, read_only
from ._input import Floats
from ._nodes import Snapshot
from ._partition import Labeller
from ._simd import core


class Contents:
    """A tree's subclusters at one moment, in scaled units."""

    def __init__(self, tree: core.CoreTree, divisors: Floats | None, cover: Cover | None) -> None:
        self._tree, self._divisors, self.cover = tree, divisors, cover
        self.version = tree.version  # read first, so that a change meanwhile makes it stale
        self.features = Features(*map(read_only, tree.leaves()[0]))
        facts = tree.facts()
        self.n_rows: int = facts["n_rows"]
        self.weight: float = facts["weight"] + facts["outlier_weight"]

    @property
    def is_current(self) -> bool:
        return self.version == self._tree.version

    @cached_property
    def labeller(self) -> Labeller:
        """It gives each row its nearest subcluster."""
        if not len(self.features.weights):
            raise ValueError("the tree is empty")
        return Labeller(self.features.centers)

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot(self._tree.state(), self._divisors)
