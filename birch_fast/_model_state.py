"""A fitted model as a header and plain arrays, and back."""

from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from ._input import Indices, in_c_layout
from ._parameters import Parameters, migrated
from ._partition import Labeller, Partition
from ._simd import core
from ._storage import State
from ._tree import CFTree


@dataclass(frozen=True)
class UnsavedClusterer:
    """Stands in a loaded model for the foreign clusterer whose result it holds."""

    name: str

    def fit_predict(self, X: object) -> NoReturn:
        raise ValueError(
            f"this model's global step was a {self.name}, which is not saved with it. "
            "Set n_clusters again, or pass it to recluster"
        )


class Saved(NamedTuple):
    tree: CFTree
    parameters: Parameters
    feature_names: list[str] | None
    partition: Partition | None  # None in a stream whose global step is pending
    labels: Indices | None
    previous: Labeller | None  # gives the ids that a pending global step keeps


def to_state(saved: Saved) -> State:
    header, arrays = saved.tree._state()
    parameters = saved.parameters.as_dict()
    parameters["progress"] = parameters["progress"] is True
    if saved.parameters.has_foreign_clusterer:
        clusterer = parameters["n_clusters"]
        unsaved = isinstance(clusterer, UnsavedClusterer)
        parameters["n_clusters"] = {
            "foreign": clusterer.name if unsaved else type(clusterer).__name__
        }
    header.update(parameters=parameters, feature_names=saved.feature_names)
    optional: dict[str, Any] = {"labels": saved.labels}
    if saved.partition is not None:
        optional |= {f"cluster_{name}": value for name, value in vars(saved.partition).items()}
    if saved.previous is not None:
        optional |= {
            "previous_targets": saved.previous.targets,
            "previous_ids": saved.previous.clusters,
        }
    arrays.update(
        {name: np.asarray(value) for name, value in optional.items() if value is not None}
    )
    return State(header, arrays)


def from_state(state: State, check: bool) -> Saved:
    """`check` is for files. The kernels index memory by these arrays, so nothing is trusted."""
    tree = CFTree._from_checked_state(state) if check else CFTree._from_state(state)
    given, names = migrated(dict(state.header["parameters"])), state.header["feature_names"]
    if isinstance(given["n_clusters"], dict):
        given["n_clusters"] = UnsavedClusterer(str(given["n_clusters"]["foreign"]))
    if not len(tree):
        raise ValueError("the tree is empty")
    if names is not None and [type(name) for name in names] != [str] * tree.n_features:
        raise ValueError("the feature names do not fit the tree")
    reader = _ArrayReader(state.arrays)
    partition = labels = previous = None
    if "cluster_centers" in state.arrays:
        partition = _read_partition(reader, tree)
        if "labels" in state.arrays:
            labels = reader.indices("labels", None, len(partition.centers))
    if "previous_targets" in state.arrays:
        targets = reader.centers("previous_targets", tree.n_features)
        has_ids = "previous_ids" in state.arrays
        ids = reader.indices("previous_ids", len(targets), 2**31) if has_ids else None
        previous = Labeller(targets, ids)
    return Saved(tree, Parameters.checked(**given), names, partition, labels, previous)


def _read_partition(reader: "_ArrayReader", tree: CFTree) -> Partition:
    centers = reader.centers("cluster_centers", tree.n_features)
    linkage = leaves = targets = target_labels = min_score = None
    if "cluster_targets" in reader.arrays:
        targets = reader.centers("cluster_targets", tree.n_features)
        target_labels = reader.indices("cluster_target_labels", len(targets), len(centers))
    if "cluster_min_score" in reader.arrays:
        min_score = float(reader._within("cluster_min_score", np.float64, (), -np.inf, 0))
    if "cluster_linkage" in reader.arrays:
        linkage = reader.floats("cluster_linkage", (None, 4))
        leaves = reader.indices("cluster_linkage_leaves", len(tree), len(linkage) + 1)
    return Partition(
        centers,
        reader.floats("cluster_weights", (len(centers),)),
        reader.floats("cluster_radii", (len(centers),)),
        float(reader.floats("cluster_inertia", ())),
        reader.indices("cluster_subcluster_labels", len(tree), len(centers)),
        linkage,
        leaves,
        targets,
        target_labels,
        min_score,
    )


class _ArrayReader(NamedTuple):
    arrays: dict[str, NDArray[Any]]

    def floats(self, name: str, shape: tuple[int | None, ...]) -> NDArray[Any]:
        return self._within(name, np.float64, shape, 0, np.finfo(np.float64).max)

    def centers(self, name: str, n_features: int) -> NDArray[Any]:
        limit = 2 * core.VALUE_LIMIT
        return self._within(name, np.float64, (None, n_features), -limit, limit)

    def indices(self, name: str, length: int | None, count: int) -> NDArray[Any]:
        return self._within(name, np.intp, (length,), -1, count - 1)

    def _within(
        self, name: str, dtype: type, shape: tuple[int | None, ...], low: float, high: float
    ) -> NDArray[Any]:
        """None in `shape` allows any length."""
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if not fits or array.dtype != dtype:
            raise ValueError(f"{name} has the wrong shape or type")
        if array.size and not (array.min() >= low and array.max() <= high):
            raise ValueError(f"{name} holds a value out of range")
        return in_c_layout(array)
