"""The CF-tree: Phases 1 and 2."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._feature import CFArray
from .._input import Floats, Indices, Matrix, as_numbers, read_table, read_weights
from .._parameters import TREE_PARAMETERS, Parameters, whole_number
from .._runtime import core, thread_pool
from .._storage import FilePath, State, load_state, save_state
from .budget import entry_budget
from .nodes import Node
from .snapshot import Snapshot
from .summary import Summary

__all__ = ["CFTree", "Snapshot", "Summary", "summary_of", "tree_over"]


class CFTree:
    """A tree of clustering features, which summarises any number of rows as subclusters.

    Any thread may use a tree. Centres are in the input's units; thresholds, radii and distances
    are in scaled ones.

    Parameters
    ----------
    n_features : int
        The width of the rows.
    threshold : float or "auto", default="auto"
        As for `Birch`. So are the keyword parameters: those that shape the tree, and `n_jobs`.

    See Also
    --------
    cluster : Finds the clusters in a tree.

    Examples
    --------
    >>> from birch_fast import CFTree
    >>> tree = CFTree(2, threshold=1.0).insert([[0, 0], [0, 1], [9, 9]])
    >>> tree.weights
    array([2., 1.])
    """

    def __init__(
        self,
        n_features: int,
        threshold: float | str = "auto",
        *,
        branching_factor: int = 50,
        leaf_capacity: int | None = None,
        page_size: int | str | None = None,
        max_subclusters: int | str | None = "auto",
        memory_limit: int | str | None = None,
        distance: str = "euclidean",
        absorption: str = "auto",
        merge_refinement: bool = False,
        split_factor: float | None = None,
        order: str = "auto",
        normalize: bool = False,
        feature_scale: ArrayLike | None = None,
        missing: str = "error",
        half_life: float | None = None,
        outliers: bool | float = False,
        max_diameter: float | None = None,
        rms_diameter: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in TREE_PARAMETERS}
        parameters = Parameters.checked(n_clusters=None, n_jobs=n_jobs, **given)
        whole_number("n_features", n_features, 1, int(core.MAX_FEATURES))
        budget = entry_budget(parameters, n_features)._replace(yields=max_diameter is not None)
        self._summary = Summary(n_features, parameters, budget)

    def insert(self, X: Matrix, sample_weight: ArrayLike | None = None) -> "CFTree":
        """Insert one row or many. If any is refused, none is inserted.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features) or (n_features,)
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        CFTree
            This tree.
        """
        summary = self._summary
        if sample_weight is None and summary.takes_plain_rows and summary.core.insert_plain_row(X):
            return self
        table = read_table(X, sample_weight, one_row=True)
        with self._pool() as pool:
            summary.insert(summary.rows_to_insert(table, pool), pool, in_stream=False)
        return self

    def insert_features(self, centers: Matrix, weights: ArrayLike, sse: ArrayLike) -> "CFTree":
        """Insert summaries of sets of rows, in the units of this tree's own arrays.

        Parameters
        ----------
        centers : array-like of shape (n_sets, n_features)
        weights : array-like of shape (n_sets,)
        sse : array-like of shape (n_sets,)
            Each set's sum of squared deviations from its centre.

        Returns
        -------
        CFTree
            This tree.
        """
        scaled = self._summary.preprocessor.scaled(read_table(centers, one_row=True))
        weights = read_weights(weights, len(scaled), "weights")
        sse = np.array(as_numbers(np.asarray(sse), "sse"), np.float64)
        if sse.shape not in ((), weights.shape) or not np.all(
            (sse >= 0) & (sse <= 1e250 * np.where(weights > 0, weights, 1))
        ):
            raise ValueError("sse must hold one finite, non-negative number for each centre")
        n_rows = int(min(np.ceil(weights).sum(), 2**53))
        with self._pool() as pool:
            cfs = CFArray(scaled, weights, np.resize(sse, len(weights)))
            self._summary.insert_cfs(cfs, n_rows, pool)
        return self

    def merge(self, other: "CFTree") -> "CFTree":
        """Insert another tree's subclusters, under this tree's criterion and budget.

        Parameters
        ----------
        other : CFTree
            It must scale rows as this tree does, and it stays as it is.

        Returns
        -------
        CFTree
            This tree.
        """
        if not isinstance(other, CFTree):
            raise TypeError(f"only a CFTree can be merged, not {type(other).__name__}")
        with self._pool() as pool:
            self._summary.merge(summary_of(other), pool)
        return self

    def condense(self, max_subclusters: int) -> "CFTree":
        """Raise the threshold until few enough subclusters remain.

        Parameters
        ----------
        max_subclusters : int

        Returns
        -------
        CFTree
            This tree.
        """
        most = whole_number("max_subclusters", max_subclusters, 1, int(core.MAX_SUBCLUSTERS))
        with self._pool() as pool:
            self._summary.condense(most, pool)
        return self

    def nearest(self, X: Matrix) -> tuple[Indices, Floats]:
        """Find each row's exact nearest subcluster.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features) or (n_features,)

        Returns
        -------
        indices : ndarray of shape (n_rows,)
        distances : ndarray of shape (n_rows,)
            Euclidean, to the subclusters' centres.
        """
        rows = self._summary.preprocessor.rows(read_table(X, one_row=True))
        indices, squares = np.empty(len(rows), np.intp), np.empty(len(rows))
        with self._pool() as pool:
            self._summary.snapshot().index.scan(rows, pool, labels=indices, sq_distances=squares)
        return indices, np.sqrt(squares, out=squares)

    def check(self) -> None:
        """Test the tree's invariants.

        Raises
        ------
        AssertionError
            If one is broken.
        """
        self._summary.check()

    def copy(self) -> "CFTree":
        """Copy the tree.

        Returns
        -------
        CFTree
            A tree that carries on exactly as this one would.
        """
        return tree_over(self._summary.copy())

    def save(self, path: FilePath) -> None:
        """Write the tree atomically. Loaded, it carries on bit for bit.

        Parameters
        ----------
        path : str or path-like
        """
        save_state(path, "CFTree", self._summary.state())

    @classmethod
    def load(cls, path: FilePath) -> "CFTree":
        """Read a saved tree, or the tree of a saved model.

        Parameters
        ----------
        path : str or path-like

        Returns
        -------
        CFTree
        """
        return cls._over(
            load_state(
                path, ("CFTree", "Clustering"), lambda state: Summary.from_state(state, True)
            )
        )

    @property
    def n_features(self) -> int:
        """int : The width of the rows."""
        return self._summary.n_features

    @property
    def centers(self) -> Floats:
        """ndarray of shape (n_subclusters, n_features) : Read-only, in leaf-chain order."""
        return self._summary.preprocessor.unscaled(self._summary.snapshot().subclusters.centers)

    @property
    def weights(self) -> Floats:
        """ndarray of shape (n_subclusters,) : The weight of each subcluster's rows."""
        return self._summary.snapshot().subclusters.weights

    @property
    def sse(self) -> Floats:
        """ndarray of shape (n_subclusters,) : The sums of squared deviations from the centres."""
        return self._summary.snapshot().subclusters.sse

    @property
    def radii(self) -> Floats:
        """ndarray of shape (n_subclusters,) : The root mean square distances from the centres."""
        return self._summary.snapshot().subclusters.radii

    @property
    def threshold(self) -> float:
        """float : The current threshold, measured in `absorption`."""
        return math.sqrt(self._summary.core.facts()["threshold"])

    @property
    def absorption(self) -> str:
        """str : The measure that is held against the threshold."""
        return self._summary.parameters.criterion

    @property
    def height(self) -> int:
        """int : The number of levels, which is 1 while the root is a leaf."""
        return self._summary.core.facts()["height"]

    @property
    def nbytes(self) -> int:
        """int : The memory in the nodes and the outlier buffer."""
        return self._summary.core.facts()["nbytes"]

    @property
    def outlier_weight(self) -> float:
        """float : The weight set aside. With `weights`, it adds up to all that was inserted."""
        return self._summary.core.facts()["outlier_weight"] / self._summary.growth

    @property
    def root(self) -> Node:
        """Node : A read-only view of the tree as it stands now."""
        return self._summary.nodes().nodes[0]

    def leaves(self) -> list[Node]:
        """List the leaves.

        Returns
        -------
        list of Node
            Read-only views, in chain order.
        """
        return list(self._summary.nodes().leaves)

    def __len__(self) -> int:
        return len(self._summary)

    def __repr__(self) -> str:
        return (
            f"<CFTree of {len(self)} subclusters in {self.n_features} features, "
            f"{self.absorption} threshold {self.threshold:.4g}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_state, (self._summary.state(),)

    def _pool(self) -> core.ThreadPool:
        return thread_pool(self._summary.parameters.n_jobs)

    @classmethod
    def _over(cls, summary: Summary) -> "CFTree":
        tree = cls.__new__(cls)
        tree._summary = summary
        return tree

    @classmethod
    def _from_state(cls, state: State) -> "CFTree":
        """Pickles name this method."""
        return cls._over(Summary.from_state(state))


def tree_over(summary: Summary) -> CFTree:
    """The users' face of a summary. It is no copy."""
    return CFTree._over(summary)


def summary_of(tree: CFTree) -> Summary:
    return tree._summary
