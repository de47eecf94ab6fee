"""The scikit-learn estimator: a thin adapter over `cluster`."""

from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from ._cluster import Batches, MakeBatches, Whole, fit, start_stream
from ._clustering import Clustering
from ._input import Floats, Indices, Matrix, read_table
from ._parameters import Parameters, migrated
from ._sklearn import BirchBase
from ._storage import FilePath
from ._threads import Progress

PARAMETER_NAMES = tuple(field.name for field in fields(Parameters))


def _fitted(name: str) -> Any:
    """A fitted attribute. It is read when asked for, since a stream's global step is lazy."""

    def read(self: "Birch") -> Any:
        value = getattr(self._fitted_model, name)
        if value is None:
            raise AttributeError(
                f"this model has no {name}_: see the API reference for when it does"
            )
        return value

    return property(read, doc=getattr(getattr(Clustering, name, None), "__doc__", None))


class Birch(BirchBase):
    """BIRCH clustering, with nothing to tune but the number of clusters.

    Parameters
    ----------
    n_clusters : int, "auto", None or an object with fit_predict, default=3
        None keeps the subclusters as the clusters, or cuts by `max_diameter`.
    threshold : float or "auto", default="auto"
        "auto" grows from 0 under the budget. A number, in the data's units, builds the textbook
        tree row by row, and rises only if a budget is passed.
    branching_factor, leaf_capacity : int, default=50 and None
        Entries in an inner node, and in a leaf (the same if None).
    page_size : int or str, default=None
        Bytes in a node, which sets both of those.
    max_subclusters : int, "auto" or None, default="auto"
        The budget. "auto" is ten a cluster and at least 1000, or none under a numeric threshold.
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
    linkage : {"ward", "single", "complete", "average"}, default="ward"
    max_diameter : float, default=None
        With `n_clusters=None`, merge while a cluster's diameter stays within this.
    refine : int or "auto", default="auto"
        Scans that give rows to the nearest cluster centre. 0 labels by nearest subcluster.
    outliers : bool, default=False
        Set sparse subclusters aside, and label far rows -1.
    outlier_factor : float, default=2.0
        How many cluster radii from its centre a row may lie.
    compute_labels : bool, default=True
    n_jobs : int, default=None
        Threads. None is every core allowed. The result does not depend on it.
    progress : bool or callable, default=False
        True shows tqdm bars. A callable is given (phase, rows done, total rows or None).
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
        self.__dict__.update({name: given[name] for name in PARAMETER_NAMES})

    labels_ = _fitted("labels")
    n_clusters_ = _fitted("n_clusters")
    cluster_centers_ = _fitted("centers")
    cluster_weights_ = _fitted("cluster_weights")
    cluster_radii_ = _fitted("cluster_radii")
    inertia_ = _fitted("inertia")
    subcluster_centers_ = _fitted("subcluster_centers")
    subcluster_weights_ = _fitted("subcluster_weights")
    subcluster_radii_ = _fitted("subcluster_radii")
    subcluster_labels_ = _fitted("subcluster_labels")
    linkage_matrix_ = _fitted("linkage_matrix")
    linkage_leaves_ = _fitted("linkage_leaves")
    threshold_ = _fitted("threshold")
    absorption_ = _fitted("absorption")
    tree_ = _fitted("tree")

    def fit(self, X: Matrix, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X. If that fails, an earlier fit stays as it was."""
        return self._fit(X, sample_weight, self._parameters())

    def fit_predict(
        self, X: Matrix, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Indices:
        """Cluster the rows and return their labels, whatever `compute_labels` says."""
        return self._fit(X, sample_weight, replace(self._parameters(), compute_labels=True)).labels_

    def fit_batches(self, make_batches: MakeBatches) -> Self:
        """Cluster rows that do not fit in memory. Each call must give a fresh iterator."""
        return self._adopt(fit(Batches(make_batches), self._parameters()))

    def partial_fit(
        self, X: Matrix = None, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Insert one batch. The global step waits until a result is needed, or X is None."""
        parameters = self._parameters()
        if X is None:
            self._fitted_model._redo(parameters)
        elif self.__sklearn_is_fitted__():
            self._model._update(self._read_like_fitted(X, sample_weight), parameters)
        else:
            table, features = read_table(X, sample_weight), self._features_of(X)
            self._adopt(start_stream(table, parameters), features)
        return self

    def predict(self, X: Matrix) -> Indices:
        """Each row's cluster, or -1 for an outlier."""
        return self._fitted_model.predict(self._read_like_fitted(X))

    def transform(self, X: Matrix) -> NDArray[np.floating]:
        """The distance from each row to each subcluster."""
        return self._fitted_model.transform(self._read_like_fitted(X))

    def score(self, X: Matrix, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the sum of squared distances from the rows to their centres."""
        return self._fitted_model.score(self._read_like_fitted(X, sample_weight))

    def score_samples(self, X: Matrix) -> Floats:
        """How ordinary each row is among the fitted rows. Lower is more abnormal."""
        return self._fitted_model.score_samples(self._read_like_fitted(X))

    def recluster(
        self,
        n_clusters: Any = None,
        max_diameter: float | None = None,
        rms_diameter: float | None = None,
    ) -> Self:
        """Cut the same subclusters anew, without the rows. Sets these parameters; drops labels_."""
        cut = n_clusters, max_diameter, rms_diameter
        self._fitted_model._recluster(self.get_params(deep=False), *cut)
        self.n_clusters, self.max_diameter, self.rms_diameter = cut
        return self

    def save(self, path: FilePath) -> None:
        """Write the model atomically, as plain arrays."""
        self._fitted_model.save(path)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a model that any interface has saved."""
        model = Clustering.load(path)
        return cls(**model._parameters.as_dict())._adopt(model)

    @property
    def _fitted_model(self) -> Clustering:
        if "_model" not in self.__dict__:
            check_is_fitted(self)
        model = self._model
        if model._parameters.n_jobs != self.n_jobs:  # the one parameter that acts without a fit
            n_jobs = Parameters.checked(n_jobs=self.n_jobs).n_jobs
            model._parameters = replace(model._parameters, n_jobs=n_jobs)
            model.tree._parameters = replace(model.tree._parameters, n_jobs=n_jobs)
        return model

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrated(state))

    @property
    def _n_features_out(self) -> int:
        return len(self._fitted_model.tree)

    def _parameters(self) -> Parameters:
        known = self._model._parameters if "_model" in self.__dict__ else None
        if known and known.are_those_of(self, PARAMETER_NAMES):
            return known
        return Parameters.checked(**{name: getattr(self, name) for name in PARAMETER_NAMES})

    def _fit(self, X: Matrix, sample_weight: ArrayLike | None, parameters: Parameters) -> Self:
        data, features = Whole(read_table(X, sample_weight)), self._features_of(X)
        return self._adopt(fit(data, parameters), features)

    def _adopt(self, model: Clustering, features: dict[str, Any] | None = None) -> Self:
        if features is None:
            features = {"n_features_in_": model.n_features}
            if model.feature_names:
                features["feature_names_in_"] = np.array(model.feature_names, object)
        self._model = model
        self._adopt_features(features)
        return self
