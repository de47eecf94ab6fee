"""Read-only views for walking a tree, over a snapshot that later changes do not touch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._feature import ClusteringFeature, Features, read_only
from ._input import Floats


class Snapshot:
    """A tree's nodes, numbered level by level from the root."""

    def __init__(self, state: dict[str, NDArray[Any]], divisors: Floats | None) -> None:
        centers = state["centers"] if divisors is None else state["centers"] * divisors
        self.entries = Features(*map(read_only, (centers, state["weights"], state["sse"])))
        self.starts = np.concatenate([[0], np.cumsum(state["counts"])]).tolist()
        self.nodes = [Node(self, index) for index in range(len(state["counts"]))]
        self.leaves = [self.nodes[index] for index in state["chain"]]
        self.chain_places = {index: place for place, index in enumerate(state["chain"].tolist())}


class Node:
    """One node of a CF-tree. Its arrays have a row for each entry."""

    __slots__ = ("_index", "_snapshot")

    def __init__(self, snapshot: Snapshot, index: int) -> None:
        self._snapshot, self._index = snapshot, index

    @property
    def is_leaf(self) -> bool:
        return self._index in self._snapshot.chain_places

    @property
    def centers(self) -> Floats:
        return self._features().centers

    @property
    def weights(self) -> Floats:
        return self._features().weights

    @property
    def sse(self) -> Floats:
        return self._features().sse

    @property
    def entries(self) -> list[ClusteringFeature]:
        return [
            ClusteringFeature(float(weight), center, float(sse))
            for center, weight, sse in zip(*self._features(), strict=True)
        ]

    @property
    def children(self) -> list["Node"]:
        """The node below each entry; empty in a leaf."""
        start, end = self._snapshot.starts[self._index : self._index + 2]
        return [] if self.is_leaf else self._snapshot.nodes[start + 1 : end + 1]

    @property
    def next_leaf(self) -> "Node | None":
        return self._along_chain(1)

    @property
    def prev_leaf(self) -> "Node | None":
        return self._along_chain(-1)

    def __len__(self) -> int:
        return len(self.weights)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<{'leaf' if self.is_leaf else 'inner node'} of {len(self)} entries>"

    def _features(self) -> Features:
        start, end = self._snapshot.starts[self._index : self._index + 2]
        return self._snapshot.entries.subset(slice(start, end))

    def _along_chain(self, step: int) -> "Node | None":
        if not self.is_leaf:
            return None
        place = self._snapshot.chain_places[self._index] + step
        return self._snapshot.leaves[place] if 0 <= place < len(self._snapshot.leaves) else None
