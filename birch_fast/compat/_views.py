"""Read-only views of the tree under the names that scikit-learn's nodes have."""

from functools import cached_property
from itertools import zip_longest
from typing import NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._feature import ClusteringFeature
from .._tree import CFTree, summary_of
from .._tree.nodes import Node


class ReadOnly:
    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{name} cannot be set: this is a read-only view of the tree")


class NodeViews:
    """One view for each node, so that views can be compared by identity."""

    def __init__(self, tree: CFTree, dtype: DTypeLike) -> None:
        self.dtype, self.n_features = dtype, tree.n_features
        self.threshold = summary_of(tree).parameters.threshold
        self.branching_factor = summary_of(tree).parameters.branching_factor
        self.first_leaf = tree.leaves()[0]
        self.dummy_leaf = CFNode(self, None)
        self._made: dict[Node, CFNode] = {}

    def of(self, node: Node) -> "CFNode":
        return self._made.get(node) or self._made.setdefault(node, CFNode(self, node))

    def array(self, values: NDArray[np.float64]) -> NDArray[np.floating]:
        array = values.astype(self.dtype)
        array.flags.writeable = False
        return array


class CFSubcluster(ReadOnly):
    n_samples_: int
    centroid_: NDArray[np.floating]
    linear_sum_: NDArray[np.floating]
    squared_sum_: float
    sq_norm_: float
    radius: float
    child_: "CFNode | None"

    def __init__(self, views: NodeViews, entry: ClusteringFeature, child: Node | None) -> None:
        vars(self).update(
            n_samples_=round(entry.n),
            centroid_=views.array(entry.centroid),
            linear_sum_=views.array(entry.linear_sum),
            squared_sum_=entry.squared_sum,
            sq_norm_=float(entry.centroid @ entry.centroid),
            radius=entry.radius,
            child_=child and views.of(child),
        )


class CFNode(ReadOnly):
    """A node, or the empty leaf that stands before the first."""

    is_leaf: bool
    threshold: float
    branching_factor: int
    n_features: int
    _views: NodeViews
    _node: Node | None

    def __init__(self, views: NodeViews, node: Node | None) -> None:
        vars(self).update(
            is_leaf=node is None or node.is_leaf,
            threshold=views.threshold,
            branching_factor=views.branching_factor,
            n_features=views.n_features,
            _views=views,
            _node=node,
        )

    @cached_property
    def subclusters_(self) -> list[CFSubcluster]:
        if self._node is None:
            return []
        pairs = zip_longest(self._node.entries, self._node.children)
        return [CFSubcluster(self._views, entry, child) for entry, child in pairs]

    @cached_property
    def centroids_(self) -> NDArray[np.floating]:
        return self._views.array(
            self._node.centers if self._node else np.empty((0, self.n_features))
        )

    @property
    def squared_norm_(self) -> NDArray[np.floating]:
        return (self.centroids_**2).sum(axis=1)

    @property
    def next_leaf_(self) -> "CFNode | None":
        following = self._node.next_leaf if self._node else self._views.first_leaf
        return None if following is None else self._views.of(following)

    @property
    def prev_leaf_(self) -> "CFNode | None":
        if self._node is None or not self.is_leaf:
            return None
        previous = self._node.prev_leaf
        return self._views.dummy_leaf if previous is None else self._views.of(previous)
