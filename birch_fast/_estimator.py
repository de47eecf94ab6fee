"""The scikit-learn estimator: a thin adapter over `cluster`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._clustering import Clustering, model_of
from ._input import Batches, Floats, Indices, MakeBatches, Matrix, read_table, source_of
from ._model import Model, fit, start_stream
from ._parameters import NAMES, Parameters, migrated
from ._runtime import Progress
from ._sklearn import BirchBase
from ._storage import FilePath
from ._summary import ClusterSummary
from ._tree import CFTree

T = TypeVar("T")


class Fitted(Generic[T]):
    """An attribute of the fitted `Clustering`. It is read late, since a stream's may be pending."""

    def __init__(self, name: str) -> None:
        self._name, self.__doc__ = name, getattr(Clustering, name).__doc__

    @overload
    def __get__(self, estimator: None, owner: type) -> Self: ...
    @overload
    def __get__(self, estimator: "Birch", owner: type) -> T: ...
    def __get__(self, estimator: "Birch | None", owner: type) -> Any:
        if estimator is None:
            return self
        value = getattr(clustering_of(estimator), self._name)
        if value is None:
            raise AttributeError(
                f"this model has no {self._name}_: see the API reference for when it does"
            )
        return value

    def __set__(self, estimator: "Birch", value: object) -> None:
        raise AttributeError(f"{self._name}_ cannot be set")


def documented_as(original: Callable[..., Any]) -> Callable[[T], T]:
    def document(method: T) -> T:
        method.__doc__ = original.__doc__
        return method

    return document


def is_elliptical(estimator: "Birch") -> bool:
    if estimator.shape != "elliptical":
        raise AttributeError("predict_proba needs shape='elliptical'")
    return True


class Birch(BirchBase):
    """BIRCH clustering, with nothing to tune but the number of clusters.

    Parameters
    ----------
    n_clusters : int, "auto", None or an object with fit_predict, default=3
        None keeps the subclusters as the clusters, or cuts by a diameter.
    threshold : float or "auto", default="auto"
        "auto" grows from 0 under the budget. A number, in the data's units, builds the textbook
        tree row by row, and rises only if a budget is passed.
    branching_factor, leaf_capacity : int, default=50 and None
        Entries in an inner node, and in a leaf (the same if None).
    page_size : int or str, default=None
        Bytes in a node, which sets both of those.
    max_subclusters : int, "auto" or None, default="auto"
        The budget. "auto" is ten a cluster, and at least 500 to 2000 by the kind of clusters.
        Under a numeric threshold it is none.
    memory_limit : int or str, default=None
        A budget for the tree in bytes, or like "256MB".
    distance : str, default="euclidean"
        For routing and splitting: "euclidean", "manhattan", "intercluster", "intracluster" or
        "variance".
    absorption : str, default="auto"
        What is held against the threshold: "radius", "diameter" or a distance.
    merge_refinement : bool, default=False
        After each split, merge the two closest nodes.
    split_factor : float, default=None
        The most that a leaf's sum of squared deviations may be.
    order : {"auto", "given", "representative", "canonical"}, default="auto"
        The order in which rows are read. "canonical" ignores the order that they come in.
    normalize : bool, default=False
        Scale each row to unit length.
    feature_scale : array-like, float or "standard", default=None
        Divisors for the features.
    missing : {"error", "skip", "mean"}, default="error"
        "skip" leaves a row with NaN out, and labels it -1. "mean" puts in the column's mean.
    half_life : float, default=None
        A row's weight halves with every so many rows that come after it.
    init : array-like of shape (n_clusters, n_features), default=None
        Earlier centres to start from. Cluster i is the one that grew from `init[i]`.
    shape : {"auto", "round", "elliptical", "any"}, default="auto"
        Round as in k-means, a Gaussian mixture, or dense regions of any form. "auto" is round
        with a count, and any with `n_clusters="auto"`.
    min_cluster_size : float, default=None
        The least weight of a cluster, for `shape="any"` and `n_clusters="auto"`. None is ten rows.
    linkage : {"ward", "single", "complete", "average"}, default="ward"
    max_diameter : float, default=None
        With `n_clusters=None`: no two rows with one label are farther apart than this.
    rms_diameter : float, default=None
        With `n_clusters=None`: the limit on the root mean square distance within a cluster.
    refine : int or "auto", default="auto"
        Scans that give rows to the nearest cluster centre. 0 labels by nearest subcluster.
    outliers : bool or float, default=False
        True labels far rows -1. A share such as 0.01 labels that share, the most abnormal.
    outlier_factor : float, default=2.0
        How many cluster radii from its centre a row may lie.
    compute_labels : bool, default=True
    n_jobs : int, default=None
        Threads. None is every core allowed. The result does not depend on it.
    progress : bool or callable, default=False
        True shows tqdm bars. A callable is given (phase, rows done, total rows or None).

    See Also
    --------
    cluster : The same work as a function, without importing scikit-learn.
    birch_fast.compat.Birch : A drop-in for scikit-learn's own `Birch`.

    Examples
    --------
    >>> from birch_fast import Birch
    >>> model = Birch(2).fit([[0, 0], [0, 2], [9, 9]])
    >>> model.cluster_centers_[model.predict([[1, 1]])]
    array([[0., 1.]])
    """

    def __init__(
        self,
        n_clusters: Any = 3,
        *,
        threshold: float | str = "auto",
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
        feature_scale: ArrayLike | str | None = None,
        missing: str = "error",
        half_life: float | None = None,
        init: ArrayLike | None = None,
        shape: str = "auto",
        min_cluster_size: float | None = None,
        linkage: str = "ward",
        max_diameter: float | None = None,
        rms_diameter: float | None = None,
        refine: int | str = "auto",
        outliers: bool | float = False,
        outlier_factor: float = 2.0,
        compute_labels: bool = True,
        n_jobs: int | None = None,
        progress: Progress = False,
    ) -> None:
        given = locals()
        self.__dict__.update({name: given[name] for name in NAMES})

    labels_ = Fitted[Indices]("labels")
    n_clusters_ = Fitted[int]("n_clusters")
    cluster_centers_ = Fitted[Floats]("centers")
    cluster_weights_ = Fitted[Floats]("cluster_weights")
    cluster_radii_ = Fitted[Floats]("cluster_radii")
    cluster_covariances_ = Fitted[Floats]("cluster_covariances")
    inertia_ = Fitted[float]("inertia")
    subcluster_centers_ = Fitted[Floats]("subcluster_centers")
    subcluster_weights_ = Fitted[Floats]("subcluster_weights")
    subcluster_radii_ = Fitted[Floats]("subcluster_radii")
    subcluster_labels_ = Fitted[Indices]("subcluster_labels")
    linkage_matrix_ = Fitted[Floats]("linkage_matrix")
    linkage_leaves_ = Fitted[Indices]("linkage_leaves")
    threshold_ = Fitted[float]("threshold")
    absorption_ = Fitted[str]("absorption")
    feature_scale_ = Fitted[Floats]("feature_scale")
    tree_ = Fitted[CFTree]("tree")

    def fit(self, X: Matrix, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster rows. If that fails, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : ignored
        sample_weight : array-like of shape (n_rows,), optional
            Weights act as counts.

        Returns
        -------
        self
        """
        return self._fit(X, sample_weight, self._parameters())

    def fit_predict(
        self, X: Matrix, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Indices:
        """Cluster rows and return their labels, whatever `compute_labels` says.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._fit(X, sample_weight, replace(self._parameters(), compute_labels=True)).labels_

    def fit_batches(self, make_batches: MakeBatches) -> Self:
        """Cluster rows that do not fit in memory.

        Parameters
        ----------
        make_batches : callable
            Each call returns a fresh iterator over the same batches of rows.

        Returns
        -------
        self
        """
        return self._adopt(fit(Batches(make_batches), self._parameters()))

    def partial_fit(
        self, X: Matrix = None, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Insert one batch. The clusters follow, and keep their ids.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. Without `X`, the global step runs now, if anything has changed.

        Returns
        -------
        self
        """
        parameters = self._parameters()
        if X is None:
            model_of(self._clustering).review(parameters)
        elif self.__sklearn_is_fitted__():
            model_of(self._model).update(self._read_like_fitted(X, sample_weight), parameters)
        else:
            table = read_table(X, sample_weight)
            features = self._features_of(X, table)
            self._adopt(start_stream(table, parameters), features)
        return self

    @documented_as(Clustering.predict)
    def predict(self, X: Matrix) -> Indices:
        return self._clustering.predict(self._read_like_fitted(X))

    @available_if(is_elliptical)
    @documented_as(Clustering.predict_proba)
    def predict_proba(self, X: Matrix) -> Floats:
        return self._clustering.predict_proba(self._read_like_fitted(X))

    @documented_as(Clustering.transform)
    def transform(self, X: Matrix) -> NDArray[np.floating]:
        return self._clustering.transform(self._read_like_fitted(X))

    @documented_as(Clustering.cluster_distances)
    def cluster_distances(self, X: Matrix) -> NDArray[np.floating]:
        return self._clustering.cluster_distances(self._read_like_fitted(X))

    @documented_as(Clustering.representatives)
    def representatives(self, X: Matrix) -> Indices:
        return self._clustering.representatives(self._read_like_fitted(X))

    @documented_as(Clustering.summary)
    def summary(self) -> ClusterSummary:
        return self._clustering.summary()

    @documented_as(Clustering.score)
    def score(self, X: Matrix, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        return self._clustering.score(self._read_like_fitted(X, sample_weight))

    @documented_as(Clustering.score_samples)
    def score_samples(self, X: Matrix) -> Floats:
        return self._clustering.score_samples(self._read_like_fitted(X))

    @documented_as(Clustering.recluster)
    def recluster(
        self, n_clusters: Any = None, max_diameter: float | None = None,
        rms_diameter: float | None = None,
    ) -> Self:  # fmt: skip
        cut = {"n_clusters": n_clusters, "max_diameter": max_diameter, "rms_diameter": rms_diameter}
        model_of(self._clustering).recluster(self.get_params(deep=False) | cut)
        return self.set_params(**cut, init=None)

    @documented_as(Clustering.save)
    def save(self, path: FilePath) -> None:
        self._clustering.save(path)

    @classmethod
    @documented_as(Clustering.load)
    def load(cls, path: FilePath) -> Self:
        model = model_of(Clustering.load(path))
        return cls(**model.parameters.as_dict())._adopt(model)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = getattr(self, "missing", "error") != "error"
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(Parameters().as_dict() | migrated(state))

    @property
    def _clustering(self) -> Clustering:
        if "_model" not in self.__dict__:
            check_is_fitted(self)
        model = model_of(self._model)
        if model.parameters.n_jobs != self.n_jobs:  # the one parameter that acts without a fit
            model.use_threads(self.n_jobs)
        return self._model

    @property
    def _n_features_out(self) -> int:
        return len(self.tree_)

    def _parameters(self) -> Parameters:
        known = model_of(self._model).parameters if "_model" in self.__dict__ else None
        if known and known.are_those_of(self, NAMES):
            return known
        return Parameters.checked(**{name: getattr(self, name) for name in NAMES})

    def _fit(self, X: Matrix, sample_weight: ArrayLike | None, parameters: Parameters) -> Self:
        table = read_table(X, sample_weight)
        features = self._features_of(X, table)
        return self._adopt(fit(source_of(table), parameters), features)

    def _adopt(self, model: Model, features: dict[str, Any] | None = None) -> Self:
        if features is None:
            features = {"n_features_in_": model.summary.n_features}
            if model.feature_names:
                features["feature_names_in_"] = np.array(model.feature_names, object)
        self._model = Clustering(model)
        self._adopt_features(features)
        return self


def clustering_of(estimator: Birch) -> Clustering:
    return estimator._clustering
