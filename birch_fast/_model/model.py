"""A tree, and the clusters last found in it."""

from dataclasses import replace
from typing import Any

from .._global import step_for
from .._input import Indices, Table
from .._labelling import Dendrogram, Mixture, Partition, Scorer
from .._parameters import Parameters
from .._runtime import core, phase, thread_pool
from .._tree import Snapshot, Summary
from .._tree.budget import automatic_budget
from .phases import find_clusters, scorer_for

CUTS = ("max_diameter", "rms_diameter")


class Model:
    """The state behind `Clustering` and `Birch`."""

    def __init__(
        self,
        summary: Summary,
        parameters: Parameters,
        feature_names: list[str] | None = None,
        partition: Partition | None = None,
        labels: Indices | None = None,
        is_pending: bool = False,
    ) -> None:
        self.summary, self.parameters, self.feature_names = summary, parameters, feature_names
        self.latest = partition  # while the global step is pending, it gives the ids to keep
        self._version = None if is_pending or partition is None else summary.core.version
        self._labels = labels
        self._scorer: tuple[Snapshot, Scorer] | None = None

    @property
    def is_pending(self) -> bool:
        """Whether the tree has changed since the clusters were found."""
        return self._version != self.summary.core.version

    def labels(self) -> Indices | None:
        return None if self.is_pending else self._labels

    def partition(self) -> Partition:
        """The clusters of the tree as it stands. This runs a pending global step."""
        if self.is_pending or self.latest is None:
            return self.run_global_step(self.parameters)
        return self.latest

    def dendrogram(self) -> Dendrogram | None:
        partition = self.partition()
        if partition.dendrogram is None:
            with self.pool() as pool:
                dendrogram = step_for(self.parameters).dendrogram(self.summary.snapshot(), pool)
            self.latest = partition = replace(partition, dendrogram=dendrogram)
        return partition.dendrogram

    def mixture(self) -> Mixture:
        rule = self.partition().rule
        if not isinstance(rule, Mixture):
            raise ValueError("predict_proba needs a model fitted with shape='elliptical'")
        return rule

    def scorer(self) -> Scorer:
        tree = self.summary.snapshot()
        if self._scorer is None or self._scorer[0] is not tree:
            with self.pool() as pool:
                self._scorer = tree, scorer_for(tree, pool)
        return self._scorer[1]

    def pool(self) -> core.ThreadPool:
        return thread_pool(self.parameters.n_jobs)

    def rows(self, table: Table) -> core.Rows:
        table.require_names(self.feature_names)
        return self.summary.preprocessor.rows(table)

    def use_threads(self, n_jobs: int | None) -> None:
        self.parameters = replace(self.parameters, n_jobs=Parameters.checked(n_jobs=n_jobs).n_jobs)
        self.summary.use_threads(self.parameters.n_jobs)

    def update(self, table: Table, parameters: Parameters) -> None:
        parameters.require_streamable("partial_fit")
        self._check_change(parameters)
        for name in CUTS:
            cut, built = getattr(parameters, name), getattr(self.summary.parameters, name)
            if cut is not None and (built is None or built > cut):
                raise ValueError(
                    f"{name}={cut} was set after the tree was built, so new rows could break it. "
                    "Fit again with it, or recluster with a number of clusters"
                )
        rows = self.rows(table)
        with (
            thread_pool(parameters.n_jobs) as pool,
            phase(pool, parameters.progress, "building the tree", table.n_rows),
        ):
            self.summary.insert(rows, pool, in_stream=True)
        if table.n_rows:  # else the present clusters, and their parameters, still stand
            self.parameters = parameters

    def run_global_step(self, parameters: Parameters) -> Partition:
        """The clusters keep their ids."""
        self._check_change(parameters)
        return self._find_clusters(parameters, self.latest)

    def recluster(self, given: dict[str, Any]) -> None:
        parameters = Parameters.checked(**given)
        self.parameters.require_same_tree(parameters, but=CUTS)
        if (parameters.count or 0) > len(self.summary):
            raise ValueError(
                f"n_clusters={parameters.count} is more than the {len(self.summary)} subclusters. "
                "Fit again with that n_clusters, or with a larger max_subclusters"
            )
        self._find_clusters(parameters, None)

    def _find_clusters(self, parameters: Parameters, previous: Partition | None) -> Partition:
        tree = self.summary.snapshot()
        with thread_pool(parameters.n_jobs) as pool:
            partition = find_clusters(tree, parameters, pool, None, previous)
        self.parameters, self.latest, self._labels = parameters, partition, None
        self._version = tree.version
        return partition

    def _check_change(self, parameters: Parameters) -> None:
        """A stream may change its parameters only as far as the tree allows."""
        if parameters is self.parameters:
            return
        self.parameters.require_same_tree(parameters)
        count, budget = parameters.count or 0, self.summary.budget.most
        if count != self.parameters.count and 0 < budget < 2 * count:
            wanted = automatic_budget(parameters, self.summary.n_features)
            raise ValueError(
                f"n_clusters changed to {count}, but the tree's budget is {budget} subclusters. "
                f"Start again with max_subclusters={wanted}"
            )
