"""What the pictures read from a model, whichever kind it is."""

from typing import Any

import numpy as np

from .._clustering import Clustering
from .._input import Floats, Indices, Matrix, read_table
from .._summary import ClusterSummary
from .._tree import CFTree, summary_of
from ._limits import MOST_POINTS


def unwrapped(model: Any) -> tuple[CFTree, Clustering | None]:
    """A model's tree and its `Clustering`, which a bare tree and the drop-in lack."""
    found, clustering = model, None
    if isinstance(model, Clustering):
        found, clustering = model.tree, model
    elif hasattr(model, "n_features_in_"):  # an estimator, so scikit-learn is imported already
        from .. import _estimator, compat

        if isinstance(model, compat.Birch):
            found = compat.tree_of(model)
        elif isinstance(model, _estimator.Birch):
            return unwrapped(_estimator.clustering_of(model))
    if not isinstance(found, CFTree) or not len(found):
        raise ValueError(
            f"plot needs a fitted model from birch_fast, which this {type(model).__name__} is not"
        )
    return found, clustering


class View:
    """The subclusters and clusters of any kind of model, in scaled units."""

    def __init__(self, model: Any) -> None:
        self.tree, self.clustering = unwrapped(model)
        self.model = self.clustering or model
        self.subclusters = summary_of(self.tree).snapshot().subclusters
        self.preprocessor = summary_of(self.tree).preprocessor
        if self.clustering is not None:
            self.labels, names = self.clustering.subcluster_labels, self.clustering.feature_names
            centers = self.clustering.centers / self.preprocessor.scale
            sizes = self.clustering.weights
        else:
            labels = getattr(model, "subcluster_labels_", np.zeros(len(self.tree)))
            self.labels, names = labels.astype(np.intp), getattr(model, "feature_names_in_", None)
            self._pooled = self.subclusters.pooled(self.labels, int(self.labels.max()) + 1)
            centers, sizes, _ = self._pooled
        self.names = (
            [f"x{at}" for at in range(self.tree.n_features)] if names is None else list(names)
        )
        self.ids = np.flatnonzero(~np.isnan(centers[:, 0]))  # a stream may have retired some
        self.centers, self.sizes = centers[self.ids], sizes[self.ids]

    def summary(self) -> ClusterSummary:
        if self.clustering is not None:
            return self.clustering.summary()
        self._require_clusters()
        pooled, scale = self._pooled, self.preprocessor.scale
        return ClusterSummary(
            self.names, pooled.centers * scale, scale, pooled.weights, pooled.radii
        )

    def stand_ins(self) -> tuple[Floats, Indices, Floats]:
        """Points, labels and weights: the subclusters, and each cluster that has none."""
        lacking = ~np.isin(self.ids, self.labels) & (self.sizes > 0)
        return (
            np.r_[self.subclusters.centers, self.centers[lacking]],
            np.r_[self.labels, self.ids[lacking]],
            np.r_[self.subclusters.weights, self.sizes[lacking]],
        )

    def sample(self, X: Matrix) -> tuple[Floats, Indices]:
        """Some of the rows, and their labels."""
        self._require_clusters()
        X = _sample(X)
        labels, rows = self.model.predict(X), self.preprocessor.rows(read_table(X))
        is_whole = rows.row_weights(0, len(rows)) > 0  # a skipped row has no place to be drawn at
        return rows.to_array()[is_whole], labels[is_whole]

    def _require_clusters(self) -> None:
        if isinstance(self.model, CFTree):
            raise ValueError("a CFTree has no clusters: plot the result of its cluster method")


def _sample(X: Matrix) -> Matrix:
    """The same rows on every call, in a container of the same kind."""
    table = read_table(X)
    count = min(MOST_POINTS, max(2**24 // table.n_features, 100))  # they will be made dense
    if table.n_rows <= count:
        return X
    rows = np.sort(np.random.default_rng(0).choice(table.n_rows, count, replace=False))
    if hasattr(type(X), "tocsr"):
        return X.tocsr()[rows]
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if table.is_sliced:  # it may take nothing but slices
        return np.concatenate(
            [
                block.data[np.isin(np.arange(block.n_rows) + block.first_row, rows)]
                for block in table.blocks()
            ]
        )
    if hasattr(type(X), "column_names"):  # Arrow
        return X.take(rows)
    return X[rows] if hasattr(type(X), "get_columns") else table.data[rows]
