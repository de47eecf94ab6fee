"""A drop-in for `sklearn.cluster.Birch`: the same results from this package's engine."""

import heapq
import threading
import warnings
from functools import cached_property
from numbers import Integral
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .._global.dendrogram import link, tops_of_cut
from .._input import Floats, Indices, Matrix, Table, read_table
from .._parameters import Parameters
from .._runtime import core, thread_pool
from .._sklearn import BirchBase
from .._tree import CFTree, Snapshot, Summary, summary_of, tree_over
from ._views import CFNode, NodeViews

__all__ = ["Birch"]

PARAMETER_NAMES = ("threshold", "branching_factor", "n_clusters", "compute_labels")
# Not in the estimators, which scikit-learn expects to hold nothing but parameters before a fit.
_LOCKS: "WeakKeyDictionary[Birch, threading.RLock]" = WeakKeyDictionary()


class Birch(BirchBase):
    """scikit-learn's BIRCH, with its signature, defaults, attributes and numbering.

    Parameters
    ----------
    threshold : float, default=0.5
        The radius that a subcluster may reach.
    branching_factor : int, default=50
        The most entries in a node.
    n_clusters : int, a clusterer or None, default=3
        An int cuts Ward's dendrogram of the subclusters, unweighted. None keeps them as they are.
    compute_labels : bool, default=True
        Whether each fit sets `labels_`.

    Examples
    --------
    >>> from birch_fast.compat import Birch
    >>> Birch(n_clusters=None).fit_predict([[0, 1], [0.3, 1], [0, -1]])
    array([0, 0, 1])
    """

    def __init__(
        self,
        *,
        threshold: float = 0.5,
        branching_factor: int = 50,
        n_clusters: Any = 3,
        compute_labels: bool = True,
    ) -> None:
        self.threshold = threshold
        self.branching_factor = branching_factor
        self.n_clusters = n_clusters
        self.compute_labels = compute_labels

    def fit(self, X: Matrix, y: object = None) -> Self:
        """Build a new tree from the rows of X, and cluster its subclusters.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : ignored

        Returns
        -------
        self
        """
        parameters = self._parameters()
        table = read_table(X)
        features = self._features_of(X, table)
        table.require_rows()
        tree = tree_over(Summary(table.n_features, parameters))
        self._finish(tree, self._insert(tree, table), self._cluster(tree, parameters.n_clusters))
        self._fitted_parameters = parameters
        self._dtype = np.float32 if table.is_float32 else np.float64
        self._adopt_features(features)
        return self

    def fit_predict(self, X: Matrix, y: object = None) -> NDArray[np.integer]:
        """Cluster the rows and return their labels, whatever `compute_labels` says.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : ignored

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        self.fit(X)
        return self.labels_ if self.compute_labels else self.predict(X)

    def partial_fit(self, X: Matrix = None, y: object = None) -> Self:
        """Insert one more batch. Without X, only cluster the subclusters again.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features), optional
        y : ignored

        Returns
        -------
        self
        """
        with self._lock:
            return self._partial_fit(X)

    def _partial_fit(self, X: Matrix) -> Self:
        if X is not None and not self.__sklearn_is_fitted__():
            return self.fit(X)
        check_is_fitted(self)
        parameters, tree = self._parameters(), self._tree
        if X is None:
            getattr(self, "labels_", None)  # they stay those of the last batch
            self.subcluster_labels_ = self._cluster(tree, parameters.n_clusters)
            return self
        if parameters is not self._fitted_parameters:
            summary_of(tree).parameters.require_same_tree(parameters)
        table = self._read_like_fitted(X)
        table.require_rows()
        if parameters.has_foreign_clusterer:  # it may fail, and must then leave no trace
            tree = tree.copy()
            self._finish(
                tree, self._insert(tree, table), self._cluster(tree, parameters.n_clusters)
            )
        else:
            nearest = self._insert(tree, table)
            self._pending_count = self._count_for(tree, parameters.n_clusters)
            self._finish(tree, nearest, None)
        return self

    def predict(self, X: Matrix) -> NDArray[np.integer]:
        """The label of each row's nearest subcluster.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        table = self._read_like_fitted(X)
        table.require_rows()
        with self._lock:  # the subclusters and their labels must be of one moment
            tree, labels = summary_of(self._tree).snapshot(), self.subcluster_labels_
        with thread_pool(None) as pool:
            return labels[_nearest(tree, table.rows(), pool)]

    def transform(self, X: Matrix) -> NDArray[np.floating]:
        """The distance from each row to each subcluster.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_subclusters)
        """
        table = self._read_like_fitted(X)
        table.require_rows()
        dtype = self._dtype if table.is_float32 else np.float64
        with thread_pool(None) as pool:
            return core.all_distances(table.rows(), self._tree.centers, dtype, pool)

    @cached_property
    def subcluster_centers_(self) -> NDArray[np.floating]:
        """ndarray of shape (n_subclusters, n_features) : In leaf-chain order."""
        check_is_fitted(self)
        return self._tree.centers.astype(self._dtype)

    @cached_property
    def subcluster_labels_(self) -> NDArray[np.integer]:
        """ndarray of shape (n_subclusters,) : Each subcluster's cluster."""
        # After partial_fit, Ward waits until its result is asked for.
        check_is_fitted(self)
        return _ward_labels(self._tree, self._pending_count)

    @cached_property
    def labels_(self) -> NDArray[np.integer]:
        """ndarray of shape (n_rows,) : The labels of the latest batch."""
        with self._lock:
            if "_nearest" not in self.__dict__:
                raise AttributeError("labels_ is set by a fit with compute_labels=True")
            return self.subcluster_labels_[self.__dict__.pop("_nearest")]

    @property
    def root_(self) -> CFNode:
        """CFNode : A read-only view of the tree."""
        return self._views.of(self._tree.root)

    @property
    def dummy_leaf_(self) -> CFNode:
        """CFNode : The empty leaf that stands before the first."""
        return self._views.dummy_leaf

    def _get_leaves(self) -> list[CFNode]:
        return [self._views.of(leaf) for leaf in self._tree.leaves()]

    @cached_property
    def _views(self) -> NodeViews:
        check_is_fitted(self)
        return NodeViews(self._tree, self._dtype)

    @property
    def _lock(self) -> "threading.RLock":
        return _LOCKS.setdefault(self, threading.RLock())

    @property
    def _n_features_out(self) -> int:
        return len(self._tree)

    def _parameters(self) -> Parameters:
        """The preset. scikit-learn has no "auto", and no threshold of 0."""
        known = self.__dict__.get("_fitted_parameters")
        if known and known.are_those_of(self, PARAMETER_NAMES):
            return known
        for name in ("threshold", "n_clusters"):
            if isinstance(getattr(self, name), str):
                raise ValueError(
                    f"{name} cannot be {getattr(self, name)!r} here; birch_fast.Birch takes 'auto'"
                )
        parameters = Parameters.checked(**{name: getattr(self, name) for name in PARAMETER_NAMES})
        if parameters.threshold == 0:
            raise ValueError("threshold must be above 0")
        return parameters

    def _insert(self, tree: CFTree, table: Table) -> Indices | None:
        """Returns each row's nearest subcluster, if labels are wanted."""
        summary, rows = summary_of(tree), table.rows()
        summary.core.allow_thin_leaves()
        with thread_pool(None) as pool:
            summary.insert(rows, pool, in_stream=True)
            return _nearest(summary.snapshot(), rows, pool) if self.compute_labels else None

    def _finish(
        self, tree: CFTree, nearest: Indices | None, labels: NDArray[np.integer] | None
    ) -> None:
        for name in ("subcluster_centers_", "subcluster_labels_", "labels_", "_nearest", "_views"):
            self.__dict__.pop(name, None)
        self._tree = tree
        if labels is not None:
            self.subcluster_labels_ = labels
            if nearest is not None:
                self.labels_ = labels[nearest]
        elif nearest is not None:
            self._nearest = nearest

    def _cluster(self, tree: CFTree, n_clusters: Any) -> NDArray[np.integer]:
        if n_clusters is None or isinstance(n_clusters, Integral):
            return _ward_labels(tree, self._count_for(tree, n_clusters))
        return np.asarray(n_clusters.fit_predict(tree.centers.copy()))

    def _count_for(self, tree: CFTree, n_clusters: Any) -> int | None:
        if n_clusters is None or n_clusters <= len(tree):
            return n_clusters
        warnings.warn(
            f"Number of subclusters found ({len(tree)}) by BIRCH is less than ({n_clusters}). "
            "Decrease the threshold.",
            ConvergenceWarning,
            stacklevel=3,
        )
        return None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_views"}


def _nearest(tree: Snapshot, rows: core.Rows, pool: core.ThreadPool) -> Indices:
    indices = np.empty(len(rows), np.intp)
    tree.index.scan(rows, pool, labels=indices)
    return indices


def _ward_labels(tree: CFTree, count: int | None) -> Indices:
    leaves = summary_of(tree).snapshot().subclusters
    if count is None:
        return np.arange(len(leaves.weights))
    with thread_pool(None) as pool:
        linkage = link(leaves._replace(weights=np.ones_like(leaves.weights)), "ward", pool)
    ids = np.empty(2 * len(linkage) + 1, np.intp)
    ids[_heap_order(linkage, count)] = np.arange(count)
    return ids[tops_of_cut(linkage, count)]


def _heap_order(linkage: Floats, count: int) -> list[int]:
    """scikit-learn numbers the clusters by their place in the heap that it cuts with."""
    n_leaves = len(linkage) + 1
    heap = [-(2 * n_leaves - 2)]
    while len(heap) < count:
        first, second = linkage[-heap[0] - n_leaves, :2]
        heapq.heappush(heap, -int(first))
        heapq.heappushpop(heap, -int(second))
    return [-node for node in heap]


def tree_of(estimator: Birch) -> CFTree:
    """For the plots."""
    return estimator._tree
