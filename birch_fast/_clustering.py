"""A fitted model: a tree, and the clusters found in it."""

import sys
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._anomaly import Scorer
from ._budget import automatic_budget
from ._contents import Contents
from ._feature import read_only
from ._global_step import find_partition, keep_ids, scorer_for
from ._input import Floats, Indices, Matrix, Table, read_table
from ._model_state import Saved, from_state, to_state
from ._parameters import Parameters
from ._partition import Labeller, Partition
from ._refine import labeller_for
from ._simd import core
from ._storage import FilePath, State, load_state, save_state
from ._threads import phase, start_team
from ._tree import CFTree


@dataclass(eq=False)
class Result:
    """The clusters of a tree in one of its states."""

    contents: Contents
    partition: Partition
    parameters: Parameters
    labels: Indices | None = None

    @cached_property
    def labeller(self) -> Labeller:
        scorer = self.scorer if self.parameters.outlier_share else None
        return labeller_for(self.partition, self.contents.features.centers, scorer, self.parameters)

    @cached_property
    def scorer(self) -> Scorer:
        return scorer_for(self.contents, core.Team(1))


class Clustering:
    """What `cluster` returns. Its attributes are those of `Birch`, without the underscore.

    Centres are in the input's units; radii, distances and errors are in scaled ones.
    """

    def __init__(
        self, tree: CFTree, parameters: Parameters, feature_names: list[str] | None = None
    ) -> None:
        self.tree = tree
        self.feature_names = feature_names
        self._parameters = parameters
        self._latest: Result | None = None  # stale once the tree has changed
        self._previous: Labeller | None = None  # the ids that the next global step keeps

    @property
    def labels(self) -> Indices | None:
        """The labels of the rows that were fitted, or None where no scan has given any."""
        latest = self._current()
        return None if latest is None else latest.labels

    @property
    def n_clusters(self) -> int:
        return len(self._result.partition.centers)

    @property
    def n_features(self) -> int:
        return self.tree.n_features

    @property
    def centers(self) -> Floats:
        return self.tree._unscaled(read_only(self._result.partition.centers))

    @property
    def cluster_weights(self) -> Floats:
        return read_only(self._result.partition.weights)

    @property
    def cluster_radii(self) -> Floats:
        return read_only(self._result.partition.radii)

    @property
    def inertia(self) -> float:
        """The sum of squared distances from the rows to their centres, outliers aside."""
        return self._result.partition.inertia

    @property
    def subcluster_centers(self) -> Floats:
        return self.tree.centers

    @property
    def subcluster_weights(self) -> Floats:
        return self.tree.weights

    @property
    def subcluster_radii(self) -> Floats:
        return self.tree.radii

    @property
    def subcluster_labels(self) -> Indices:
        return self._result.partition.subcluster_labels.copy()

    @property
    def linkage_matrix(self) -> Floats | None:
        """The dendrogram in SciPy's format, or None where no linkage ran."""
        linkage = self._result.partition.linkage
        return None if linkage is None else linkage.copy()

    @property
    def linkage_leaves(self) -> Indices | None:
        """Each subcluster's leaf in the dendrogram: itself, unless condensed or sifted (-1)."""
        leaves = self._result.partition.linkage_leaves
        return None if leaves is None else leaves.copy()

    @property
    def threshold(self) -> float:
        return self.tree.threshold

    @property
    def absorption(self) -> str:
        return self.tree.absorption

    cluster_centers, weights, radii = centers, cluster_weights, cluster_radii
    n_features_in = n_features

    @property
    def feature_names_in(self) -> list[str] | None:
        return self.feature_names

    def predict(self, X: Matrix) -> Indices:
        """Each row's cluster, or -1 for an outlier."""
        rows, labeller = self._rows(read_table(X)), self._result.labeller
        with start_team(self._parameters.n_jobs) as team:
            return labeller.label(rows, team)

    def transform(self, X: Matrix, dtype: DTypeLike | None = None) -> NDArray[np.floating]:
        """The distance from each row to each subcluster: float32 for such rows, else float64."""
        table = read_table(X)
        single = table.is_float32 if dtype is None else np.dtype(dtype) == np.float32
        centers = self.tree._contents.features.centers
        with start_team(self._parameters.n_jobs) as team:
            return core.all_distances(self._rows(table), centers, "f4" if single else "f8", team)

    def score(self, X: Matrix, sample_weight: ArrayLike | None = None) -> float:
        """Minus the sum of squared distances from the rows to their centres, outliers aside."""
        rows, labeller = self._rows(read_table(X, sample_weight)), self._result.labeller
        with start_team(self._parameters.n_jobs) as team:
            return -labeller.scan(rows, team, core.Detail.TOTAL).inertia

    def score_samples(self, X: Matrix) -> Floats:
        """How ordinary each row is among the fitted rows. Lower is more abnormal."""
        rows, contents = self._rows(read_table(X)), self.tree._contents
        with start_team(self._parameters.n_jobs) as team:
            current = self._current()
            return (current.scorer if current else scorer_for(contents, team)).score(rows, team)

    def update(self, X: Matrix, sample_weight: ArrayLike | None = None) -> "Clustering":
        """Insert one more batch. The clusters follow when next needed, and keep their ids."""
        self._update(read_table(X, sample_weight), self._parameters)
        return self

    def recluster(
        self,
        n_clusters: Any = None,
        max_diameter: float | None = None,
        rms_diameter: float | None = None,
    ) -> "Clustering":
        """Cut the same subclusters anew, without the rows. `labels` becomes None."""
        return self._recluster(self._parameters.as_dict(), n_clusters, max_diameter, rms_diameter)

    def save(self, path: FilePath) -> None:
        """Write the model atomically. Of a foreign clusterer, only the result is kept."""
        if self._parameters.has_foreign_clusterer:
            self._result  # noqa: B018 - it cannot be computed later
        save_state(path, "Clustering", self._state())

    @classmethod
    def load(cls, path: FilePath) -> "Clustering":
        return load_state(path, {"Clustering": lambda state: cls._from_state(state, None, True)})

    def __reduce__(self) -> tuple[Any, ...]:
        foreign = self._parameters.n_clusters if self._parameters.has_foreign_clusterer else None
        return self._from_state, (self._state(), foreign, False)

    def __repr__(self) -> str:
        clusters = f"{self.n_clusters} clusters of " if self._current() else ""
        return f"<Clustering: {clusters}{len(self.tree)} subclusters in {self.n_features} features>"

    def _current(self) -> Result | None:
        latest = self._latest
        return latest if latest and latest.contents.is_current else None

    def _ids_so_far(self) -> Labeller | None:
        if self._latest is None or not self._latest.parameters.has_global_step:
            return self._previous
        return Labeller(self._latest.labeller.targets, self._latest.labeller.clusters)

    @property
    def _result(self) -> Result:
        """The clusters of the tree as it stands, by the global step if they are not yet known."""
        return self._current() or self._redo(self._parameters)

    def _settle(self, contents: Contents, partition: Partition) -> Result:
        wanted, found = self._parameters.n_clusters, len(partition.centers)
        if isinstance(wanted, int) and found < wanted:
            cause = "lower the threshold"
            if self.threshold == 0 or partition.inertia == 0:
                cause = "X has no more distinct rows"
            elif self._parameters.threshold == "auto":
                cause = "X has too few distinct rows, or max_subclusters is too low"
            # scikit-learn's users expect its warning class; no one else should pay to import it.
            category = getattr(sys.modules.get("sklearn.exceptions"), "ConvergenceWarning", None)
            message = f"Found {found} clusters where {wanted} were asked for: {cause}"
            warnings.warn(message, category or UserWarning, stacklevel=4)
        self._latest = Result(contents, partition, self._parameters)
        return self._latest

    def _update(self, table: Table, parameters: Parameters) -> None:
        parameters.require_streamable("partial_fit")
        self._check_change(parameters)
        table.require_names(self.feature_names)
        for name in ("max_diameter", "rms_diameter"):
            cut, built = getattr(parameters, name), getattr(self.tree._parameters, name)
            if cut is not None and (built is None or built > cut):
                raise ValueError(
                    f"{name}={cut} was set after the tree was built, so new rows could break it. "
                    "Fit again with it, or recluster with a number of clusters"
                )
        with (
            start_team(parameters.n_jobs) as team,
            phase(team, parameters.progress, "building the tree", table.n_rows),
        ):
            self.tree._insert(self.tree._rows_to_insert(table, team), team, in_stream=True)
        if table.n_rows:  # else the present result, and its parameters, still stand
            self._parameters = parameters

    def _recluster(
        self,
        given: dict[str, Any],
        n_clusters: Any,
        max_diameter: float | None,
        rms_diameter: float | None,
    ) -> "Clustering":
        cut = {"n_clusters": n_clusters, "max_diameter": max_diameter, "rms_diameter": rms_diameter}
        parameters = Parameters.checked(**given | cut)
        self._parameters.require_same_tree(
            replace(
                parameters,
                max_diameter=self._parameters.max_diameter,
                rms_diameter=self._parameters.rms_diameter,
            )
        )
        if isinstance(parameters.n_clusters, int) and parameters.n_clusters > len(self.tree):
            raise ValueError(
                f"n_clusters={n_clusters} is more than the {len(self.tree)} subclusters. "
                "Fit again with that n_clusters, or with a larger max_subclusters"
            )
        contents = self.tree._contents
        with start_team(parameters.n_jobs) as team:
            partition = find_partition(contents, parameters, team)
        self._parameters, self._previous = parameters, None
        self._settle(contents, partition)
        return self

    def _redo(self, parameters: Parameters) -> Result:
        """Run the global step now, keeping the ids of the last one."""
        self._check_change(parameters)
        contents, previous = self.tree._contents, self._ids_so_far()
        with start_team(parameters.n_jobs) as team:
            partition = find_partition(contents, parameters, team)
            if previous is not None and parameters.has_global_step:
                partition = keep_ids(partition, contents.features, previous, team)
        self._parameters = parameters
        return self._settle(contents, partition)

    def _check_change(self, parameters: Parameters) -> None:
        """A stream may change its parameters only as far as the tree allows."""
        if parameters is self._parameters:
            return
        self._parameters.require_same_tree(parameters)
        count, budget = parameters.n_clusters, self.tree._budget.most
        if (
            count != self._parameters.n_clusters
            and isinstance(count, int)
            and 0 < budget < 2 * count
        ):
            raise ValueError(
                f"n_clusters changed to {count}, but the tree's budget is {budget} subclusters. "
                f"Start again with max_subclusters={automatic_budget(parameters, self.n_features)}"
            )

    def _rows(self, table: Table) -> core.Rows:
        table.require_names(self.feature_names)
        return self.tree._rows(table)

    def _state(self) -> State:
        current = self._current()
        if current is None:
            saved = Saved(self.tree, self._parameters, self.feature_names, None, None,
                          self._ids_so_far())  # fmt: skip
        else:
            saved = Saved(self.tree, self._parameters, self.feature_names, current.partition,
                          current.labels, None)  # fmt: skip
        return to_state(saved)

    @classmethod
    def _from_state(cls, state: State, foreign: object, check: bool) -> "Clustering":
        saved = from_state(state, check)
        parameters = saved.parameters
        if foreign is not None:
            parameters = replace(parameters, n_clusters=foreign)
        model = cls(saved.tree, parameters, saved.feature_names)
        model._previous = saved.previous
        if saved.partition is not None:
            model._latest = Result(saved.tree._contents, saved.partition, parameters, saved.labels)
        return model
