"""What users can ask of a fitted model."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._input import Floats, Indices, Matrix, Table, read_only, read_table
from ._labelling import Mixture, NearestMembers
from ._model import Model, model_from_state, state_of
from ._runtime import core
from ._storage import FilePath, State, load_state, save_state
from ._summary import ClusterSummary
from ._tree import CFTree, tree_over

T = TypeVar("T")


class Clustering:
    """A fitted model, as `cluster` returns it.

    Its attributes are those of `Birch` without the underscore, and are None where `Birch` lacks
    them. Centres are in the input's units; radii, distances and errors are in scaled ones.

    Examples
    --------
    >>> from birch_fast import cluster
    >>> model = cluster([[0, 0], [0, 2], [9, 9]], 2)
    >>> model.centers[model.predict([[1, 1]])]
    array([[0., 1.]])
    """

    def __init__(self, model: Model) -> None:
        self._model, self._tree = model, tree_over(model.summary)

    @property
    def labels(self) -> Indices | None:
        """ndarray of shape (n_rows,) : The labels of the fitted rows, or of the last batch."""
        return self._model.labels()

    @property
    def n_clusters(self) -> int:
        """int : The number of clusters."""
        return int(np.count_nonzero(~self._model.retired()))

    @property
    def centers(self) -> Floats:
        """ndarray of shape (n_clusters, n_features) : The centres; NaN for an id out of use."""
        centers, retired = self._model.partition().centers, self._model.retired()
        if retired.any():
            centers = np.where(retired[:, None], np.nan, centers)
        return self._model.summary.preprocessor.unscaled(centers)

    @property
    def cluster_weights(self) -> Floats:
        """ndarray of shape (n_clusters,) : The weight of each cluster's rows."""
        return read_only(self._model.partition().weights)

    @property
    def cluster_radii(self) -> Floats:
        """ndarray of shape (n_clusters,) : The root mean square distances from the centres."""
        return read_only(self._model.partition().radii)

    @property
    def cluster_covariances(self) -> Floats | None:
        """ndarray of shape (n_clusters, n_features, n_features) : With shape="elliptical"."""
        rule, scale = self._model.partition().rule, self._model.summary.preprocessor.scale
        return rule.covariances * np.outer(scale, scale) if isinstance(rule, Mixture) else None

    @property
    def inertia(self) -> float:
        """float : The sum of squared distances from the rows to their centres, outliers aside."""
        return self._model.partition().inertia

    @property
    def tree(self) -> CFTree:
        """CFTree : The summary of the rows."""
        return self._tree

    @property
    def subcluster_centers(self) -> Floats:
        """ndarray of shape (n_subclusters, n_features) : In leaf-chain order, like those below."""
        return self.tree.centers

    @property
    def subcluster_weights(self) -> Floats:
        """ndarray of shape (n_subclusters,) : The weight of each subcluster's rows."""
        return self.tree.weights

    @property
    def subcluster_radii(self) -> Floats:
        """ndarray of shape (n_subclusters,) : The root mean square distances from the centres."""
        return self.tree.radii

    @property
    def subcluster_labels(self) -> Indices:
        """ndarray of shape (n_subclusters,) : Each subcluster's cluster, or -1 for an outlier."""
        return self._model.subcluster_labels(self._model.partition()).copy()

    @property
    def linkage_matrix(self) -> Floats | None:
        """ndarray of shape (n_leaves - 1, 4) : The subclusters' dendrogram, in SciPy's format."""
        dendrogram = self._model.dendrogram()
        return None if dendrogram is None else dendrogram.matrix.copy()

    @property
    def linkage_leaves(self) -> Indices | None:
        """ndarray of shape (n_subclusters,) : Each one's leaf in the dendrogram, or -1."""
        dendrogram = self._model.dendrogram()
        return None if dendrogram is None else dendrogram.leaves.copy()

    @property
    def threshold(self) -> float:
        """float : The tree's final threshold."""
        return self.tree.threshold

    @property
    def absorption(self) -> str:
        """str : The measure that the threshold is in."""
        return self.tree.absorption

    @property
    def feature_scale(self) -> Floats:
        """ndarray of shape (n_features,) : The divisors in use, which are 1 without scaling."""
        return self._model.summary.preprocessor.scale

    @property
    def n_features(self) -> int:
        """int : The width of the rows."""
        return self.tree.n_features

    @property
    def feature_names(self) -> list[str] | None:
        """list of str : The columns' names, where the rows came with names."""
        return self._model.feature_names

    cluster_centers, weights, radii = centers, cluster_weights, cluster_radii
    n_features_in, feature_names_in = n_features, feature_names

    def predict(self, X: Matrix) -> Indices:
        """Label rows.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
            Each row's cluster, or -1 for an outlier.
        """
        return self._for_each_row(read_table(X), self._model.partition().labeller.label)

    def predict_proba(self, X: Matrix) -> Floats:
        """Give the probability of each cluster for each row. It needs shape="elliptical".

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
        """
        return self._for_each_row(read_table(X), self._model.mixture().probabilities)

    def transform(self, X: Matrix, dtype: DTypeLike | None = None) -> NDArray[np.floating]:
        """Measure the distance from each row to each subcluster.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        dtype : float32 or float64, optional
            Of the result.

        Returns
        -------
        ndarray of shape (n_rows, n_subclusters)
            float32 for such rows, and otherwise float64.
        """
        return self._distances(X, self._model.summary.snapshot().subclusters.centers, dtype)

    def cluster_distances(self, X: Matrix) -> NDArray[np.floating]:
        """Measure the distance from each row to each cluster's centre, in scaled units.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
            float32 for such rows, and otherwise float64. A row that `missing="skip"` leaves out
            has NaN throughout.
        """
        distances = self._distances(X, self._model.partition().centers, None)
        distances[:, self._model.retired()] = np.inf
        return distances

    def representatives(self, X: Matrix) -> Indices:
        """Pick for each cluster the one of its rows that is nearest to its centre.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_clusters,)
            Indices into `X`, or -1 for a cluster that has no row there.
        """
        blocks = self._visit(read_table(X), self._model.partition().labeller.nearest_members)
        return reduce(NearestMembers.joined, blocks).indices

    def summary(self) -> ClusterSummary:
        """Describe the clusters.

        Returns
        -------
        ClusterSummary
            Each one's size, share, radius and centre, as a table that `pandas.DataFrame` takes.
        """
        names = self.feature_names or [f"x{at}" for at in range(self.n_features)]
        return ClusterSummary(
            names, self.centers, self.feature_scale, self.cluster_weights, self.cluster_radii
        )

    def score(self, X: Matrix, sample_weight: ArrayLike | None = None) -> float:
        """Measure how well the clusters fit some rows.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        float
            Minus the sum of squared distances from the rows to their centres, outliers aside.
        """
        table, labeller = read_table(X, sample_weight), self._model.partition().labeller
        scans = self._visit(table, partial(labeller.scan, core.Detail.TOTAL, None))
        return -sum(totals.inertia for totals in scans)

    def score_samples(self, X: Matrix) -> Floats:
        """Measure how ordinary each row is among the fitted rows, whatever the clusters are.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
            Minus a typical distance to the fitted rows. Lower is more abnormal.
        """
        return self._for_each_row(read_table(X), self._model.scorer().score)

    def update(self, X: Matrix, sample_weight: ArrayLike | None = None) -> "Clustering":
        """Insert one more batch. The clusters follow, and keep their ids.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        Clustering
            This model.
        """
        self._model.update(read_table(X, sample_weight), self._model.parameters)
        return self

    def recluster(
        self, n_clusters: Any = None, max_diameter: float | None = None,
        rms_diameter: float | None = None,
    ) -> "Clustering":  # fmt: skip
        """Cluster the same subclusters anew, without the rows. The fitted labels are dropped.

        Parameters
        ----------
        n_clusters, max_diameter, rms_diameter
            They replace the parameters of those names.

        Returns
        -------
        self
        """
        cut = {"n_clusters": n_clusters, "max_diameter": max_diameter, "rms_diameter": rms_diameter}
        self._model.recluster(self._model.parameters.as_dict() | cut)
        return self

    def save(self, path: FilePath) -> None:
        """Write the model atomically. Of a foreign clusterer, only the result is kept.

        Parameters
        ----------
        path : str or path-like
        """
        if self._model.parameters.has_foreign_clusterer:
            self._model.partition()  # it cannot be computed later
        save_state(path, "Clustering", state_of(self._model))

    @classmethod
    def load(cls, path: FilePath) -> "Clustering":
        """Read a model that any interface has saved.

        Parameters
        ----------
        path : str or path-like

        Returns
        -------
        The fitted model.
        """
        return load_state(path, ("Clustering",), lambda state: cls._from_state(state, None, True))

    def __reduce__(self) -> tuple[Any, ...]:
        parameters = self._model.parameters
        foreign = parameters.n_clusters if parameters.has_foreign_clusterer else None
        return self._from_state, (state_of(self._model), foreign, False)

    def __repr__(self) -> str:
        clusters = "" if self._model.is_pending else f"{self.n_clusters} clusters of "
        return f"<Clustering: {clusters}{len(self.tree)} subclusters in {self.n_features} features>"

    def _distances(
        self, X: Matrix, points: Floats, dtype: DTypeLike | None
    ) -> NDArray[np.floating]:
        table = read_table(X)
        single = table.is_float32 if dtype is None else np.dtype(dtype) == np.float32
        dtype = np.float32 if single else np.float64
        return self._for_each_row(
            table, lambda rows, pool: core.all_distances(rows, points, dtype, pool)
        )

    def _visit(self, table: Table, visit: Callable[[core.Rows, core.ThreadPool], T]) -> list[T]:
        with self._model.pool() as pool:
            return [visit(self._model.rows(block), pool) for block in table.blocks()]

    def _for_each_row(
        self, table: Table, visit: Callable[[core.Rows, core.ThreadPool], Any]
    ) -> Any:
        blocks = self._visit(table, visit)
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    @classmethod
    def _from_state(cls, state: State, foreign: object, check: bool) -> "Clustering":
        """Pickles name this method."""
        return cls(model_from_state(state, check, foreign))


def model_of(clustering: Clustering) -> Model:
    return clustering._model
