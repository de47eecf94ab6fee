"""Read-only views for walking a tree, over a snapshot that later changes do not touch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._feature import CFArray, ClusteringFeature
from .._input import Floats, Preprocessor, read_only


class NodeTable:
    """A tree's nodes, numbered level by level from the root."""

    def __init__(
        self, state: dict[str, NDArray[Any]], preprocessor: Preprocessor, growth: float
    ) -> None:
        centers = preprocessor.unscaled(state["centers"])
        self.entries = CFArray(
            *map(read_only, (centers, state["weights"] / growth, state["sse"] / growth))
        )
        self.starts = np.concatenate([[0], np.cumsum(state["counts"])]).tolist()
        self.nodes = [Node(self, index) for index in range(len(state["counts"]))]
        self.leaves = [self.nodes[index] for index in state["chain"]]
        self.chain_places = {index: place for place, index in enumerate(state["chain"].tolist())}


class Node:
    """One node of a CF-tree. Its arrays have a row for each entry."""

    __slots__ = ("_index", "_table")

    def __init__(self, table: NodeTable, index: int) -> None:
        self._table, self._index = table, index

    @property
    def is_leaf(self) -> bool:
        """bool : Whether its entries are subclusters."""
        return self._index in self._table.chain_places

    @property
    def centers(self) -> Floats:
        """ndarray of shape (n_entries, n_features) : The entries' centres."""
        return self._cfs().centers

    @property
    def weights(self) -> Floats:
        """ndarray of shape (n_entries,) : The weight of each entry's rows."""
        return self._cfs().weights

    @property
    def sse(self) -> Floats:
        """ndarray of shape (n_entries,) : The sums of squared deviations from the centres."""
        return self._cfs().sse

    @property
    def entries(self) -> list[ClusteringFeature]:
        """list of ClusteringFeature : The entries as values."""
        return [
            ClusteringFeature(float(weight), center, float(sse))
            for center, weight, sse in zip(*self._cfs(), strict=True)
        ]

    @property
    def children(self) -> list["Node"]:
        """list of Node : The node below each entry; empty in a leaf."""
        start, end = self._table.starts[self._index : self._index + 2]
        return [] if self.is_leaf else self._table.nodes[start + 1 : end + 1]

    @property
    def next_leaf(self) -> "Node | None":
        """Node or None : The next leaf in the chain."""
        return self._along_chain(1)

    @property
    def prev_leaf(self) -> "Node | None":
        """Node or None : The previous leaf in the chain."""
        return self._along_chain(-1)

    def __len__(self) -> int:
        return len(self.weights)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<{'leaf' if self.is_leaf else 'inner node'} of {len(self)} entries>"

    def _cfs(self) -> CFArray:
        start, end = self._table.starts[self._index : self._index + 2]
        return self._table.entries.subset(slice(start, end))

    def _along_chain(self, step: int) -> "Node | None":
        if not self.is_leaf:
            return None
        place = self._table.chain_places[self._index] + step
        return self._table.leaves[place] if 0 <= place < len(self._table.leaves) else None
