"""A tree, and the clusters last found in it."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._global import step_for
from .._global.ids import restore_given_ids
from .._global.resolution import Resolution, resolution_of
from .._input import Indices, Table, rows_of
from .._labelling import Dendrogram, Mixture, Partition, Scorer
from .._parameters import Parameters
from .._runtime import core, phase, thread_pool
from .._tree import Snapshot, Summary
from .._tree.budget import automatic_budget
from .._tuning import COPIED_BYTES, FEWEST_TO_COUNT, FINEST_TREE, SMALL_BATCH
from .phases import find_clusters, given_start, scorer_for
from .stream import Drift, Followed, better_of, can_follow, centers_follow, follow
from .stream_budget import raise_budget_if_crowded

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
        self._batch: Table | None = None  # a copy of the last one, to label when that is asked for
        # Since the last global step. None once the clusters have missed some rows.
        self.drift: Drift | None = None if self._version is None else Drift.at_first(parameters)
        self._seen_version = summary.core.version  # as the last update left the tree
        self._scorer: tuple[Snapshot, Scorer] | None = None

    @property
    def is_pending(self) -> bool:
        """Whether the tree has changed since the clusters were found."""
        return self._version != self.summary.core.version

    @property
    def has_seen_every_row(self) -> bool:
        """Not if some went straight into the tree, or an update was interrupted."""
        return self._seen_version == self.summary.core.version

    @property
    def _has_new_rows(self) -> bool:
        """Since the last global step."""
        return self.is_pending or self.drift is None or self.drift.weight > 0

    def labels(self) -> Indices | None:
        """Of the rows that were fitted, or of the last batch."""
        if not self.has_seen_every_row:
            return None
        if self._labels is None and self._batch is not None:
            if not len(self.summary) and self.parameters.missing == "skip":
                return np.full(self._batch.n_rows, -1, np.intp)
            self._labels = self._labels_of(self._batch, self.partition())
        return self._labels

    def take_labels(self) -> Indices | None:
        """Those of the fit, which the model then no longer holds or saves."""
        labels, self._labels = self._labels, None
        return labels

    def known_labels(self) -> Indices | None:
        """The same, if that takes no global step. Asking leaves no trace."""
        if self.is_pending or self.latest is None:
            return None
        has_batch = self._labels is None and self._batch is not None
        return (
            self._labels_of(self._batch, self.latest) if has_batch and self._batch else self._labels
        )

    def partition(self) -> Partition:
        """The clusters of the tree as it stands. This runs a pending global step."""
        if self.is_pending or self.latest is None:
            return self.run_global_step(self.parameters)
        return self.latest

    def subcluster_labels(self, partition: Partition) -> Indices:
        if len(partition.subcluster_labels):
            return partition.subcluster_labels
        with self.pool() as pool:  # the clusters have followed the rows, without the subclusters
            return partition.labeller.label(
                rows_of(self.summary.snapshot().subclusters.centers), pool
            )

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

    def resolution(self) -> Resolution:
        """Whether n_clusters="auto" has met more clusters than the tree can tell apart."""
        if self.parameters.n_clusters != "auto" or self.parameters.half_life is not None:
            return Resolution.ENOUGH
        if self._is_too_wide():
            return Resolution.TOO_COARSE
        n_found = int(np.count_nonzero(self.partition().weights))
        with self.pool() as pool:
            return resolution_of(
                self.summary.snapshot(), n_found, self.parameters.min_cluster_size, pool
            )

    def warn_if_too_coarse(self, resolution: Resolution) -> None:
        if resolution is Resolution.TOO_COARSE:
            n, advice = len(self.summary), "Give n_clusters a number, or use max_diameter"
            if self._is_too_wide():
                advice = "Give n_clusters a number, or use fewer features"
            elif n < FINEST_TREE // 2:
                advice = f"Fit again with max_subclusters={FINEST_TREE}"
            warnings.warn(
                f"n_clusters='auto' may have missed clusters: the rows form more than {n} "
                f"subclusters can tell apart. {advice}", stacklevel=5,
            )  # fmt: skip

    def _is_too_wide(self) -> bool:
        """Whether the rows' width has cut the budget so far that it cannot show their clusters."""
        is_small = 0 < self.summary.budget.most < FEWEST_TO_COUNT
        is_cut = is_small and self.parameters.max_subclusters == "auto"
        return is_cut and bool(self.summary.snapshot().subclusters.sse.any())

    def retired(self) -> NDArray[np.bool_]:
        """In a stream that counts its own clusters, one that vanishes leaves its id unused."""
        return (self.partition().weights == 0) & (self.parameters.n_clusters == "auto")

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
        self._check_cuts(parameters)
        table.require_names(self.feature_names)
        with thread_pool(parameters.n_jobs) as pool:
            rows = self.summary.rows_to_insert(table, pool)
            if not table.n_rows:  # the present clusters, and their parameters, still stand
                return
            # This comes first, since its scan spares the tree a pass to check the values.
            followed = self._followed(rows, parameters, pool)
            with phase(pool, parameters.progress, "building the tree", table.n_rows):
                self.summary.insert(rows, pool, in_stream=True)
            self.parameters, self._labels, self._version = parameters, None, None
            self.drift, spare, self._batch = None, self._batch, None
            self._seen_version, before = self.summary.core.version, self.latest
            if followed is not None:
                self.latest, self.drift = followed.partition, followed.drift
                if followed.may_stand:
                    self._version, self._labels = self._seen_version, followed.labels
            if parameters.compute_labels and table.nbytes <= COPIED_BYTES:
                self._batch = table.copied(spare, pool)
            raise_budget_if_crowded(self.summary, len(rows), parameters, pool)
        if before is not None and followed is not None and followed.may_lose_ids:
            before = replace(before, recent=followed.partition.recent)
            self._find_clusters(parameters, before, self.drift)
        needs_labels = parameters.compute_labels and self._batch is None and self._labels is None
        if needs_labels and len(self.summary):  # the batch is too large to keep
            self._labels = self._labels_of(table, self.partition())

    def _followed(
        self, rows: core.Rows, parameters: Parameters, pool: core.ThreadPool
    ) -> Followed | None:
        """Scanning a batch pays only while the clusters are up to date, or the batch is small."""
        is_wanted = not self.is_pending or len(rows) <= SMALL_BATCH
        is_possible = can_follow(parameters) and self._are_current_by(parameters)
        if self.latest is None or self.drift is None or not (is_wanted and is_possible):
            return None
        kept = 1.0
        if self.summary.decay is not None:
            rows, kept = self.summary.decay.as_of_the_last(rows)
        return follow(self.latest, self.drift, rows, kept, parameters, pool)

    def _are_current_by(self, parameters: Parameters) -> bool:
        return self.has_seen_every_row and parameters.give_same_clusters(self.parameters)

    def _labels_of(self, table: Table, partition: Partition) -> Indices:
        with self.pool() as pool:
            return partition.labeller.label(self.summary.preprocessor.rows(table), pool)

    def run_global_step(self, parameters: Parameters) -> Partition:
        """The clusters start from those so far, and keep their ids."""
        self._check_change(parameters)
        previous = self.latest or given_start(
            parameters, self.summary.preprocessor, self.feature_names
        )
        return self._find_clusters(
            parameters, previous, self.drift if self._are_current_by(parameters) else None
        )

    def review(self, parameters: Parameters) -> None:
        """Run the global step, unless nothing has changed since the last one."""
        if self._has_new_rows or not self._are_current_by(parameters):
            self.run_global_step(parameters)

    def recluster(self, given: dict[str, Any]) -> None:
        parameters = Parameters.checked(**given | {"init": None})
        self.parameters.require_same_tree(parameters, but=CUTS)
        if (parameters.count or 0) > len(self.summary):
            raise ValueError(
                f"n_clusters={parameters.count} is more than the {len(self.summary)} subclusters. "
                "Fit again with that n_clusters, or with a larger max_subclusters"
            )
        self._find_clusters(parameters, None, None)
        self._batch = None

    def _find_clusters(
        self, parameters: Parameters, previous: Partition | None, drift: Drift | None
    ) -> Partition:
        """`previous` gives the ids. With `drift`, the latest clusters have followed every row."""
        tree = self.summary.snapshot()
        if not len(tree.subclusters.weights):
            raise ValueError("there are no rows to cluster: each has a missing value, or no weight")
        with thread_pool(parameters.n_jobs) as pool:
            partition = find_clusters(tree, parameters, pool, None, previous)
            if drift is None or self.latest is None:
                drift = Drift.at_first(parameters)
            else:
                drift = drift.after_review(self.latest, partition, parameters)
                if centers_follow(parameters):
                    partition = better_of(self.latest, partition, tree.subclusters, pool)
            if previous is not None and self.latest is not None and self._has_all_rows(tree):
                start = given_start(parameters, self.summary.preprocessor, self.feature_names)
                if start is not None and can_follow(parameters):
                    may_retire = parameters.count is None
                    partition = restore_given_ids(partition, start, may_retire, pool)
        if self.latest is not None and self._keeps_cutoff(parameters):
            outliers = partition.outliers._replace(min_score=self.latest.outliers.min_score)
            partition = replace(partition, outliers=outliers)
        recent = None if previous is None else previous.recent
        if recent is not None and len(recent) == len(partition.centers):
            partition = replace(partition, recent=recent)
        if self._seen_version != tree.version:
            self._batch = None
        self.drift, self._seen_version = drift, tree.version
        self.parameters, self.latest, self._labels = parameters, partition, None
        self._version = tree.version
        self.warn_if_too_coarse(self.resolution())
        return partition

    def _keeps_cutoff(self, parameters: Parameters) -> bool:
        """Scores do not depend on the clusters, and a fit's cutoff for a share is exact."""
        share = parameters.outlier_share
        return bool(share) and share == self.parameters.outlier_share and not self._has_new_rows

    def _has_all_rows(self, tree: Snapshot) -> bool:
        """Whether the stream has yet to forget its first rows, and so where it started."""
        return self.summary.decay is None or tree.n_rows < self.summary.decay.memory

    def _check_cuts(self, parameters: Parameters) -> None:
        for name in CUTS:
            cut, built = getattr(parameters, name), getattr(self.summary.parameters, name)
            if cut is not None and (built is None or built > cut):
                raise ValueError(
                    f"{name}={cut} was set after the tree was built, so new rows could break it. "
                    "Fit again with it, or recluster with a number of clusters"
                )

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
