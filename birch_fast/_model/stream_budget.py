"""A finer tree for the streams that need one."""

from .. import _tuning as tuning
from .._global.k_means import k_means
from .._labelling import NearestTarget, Partition
from .._parameters import Parameters
from .._runtime import core
from .._tree import Summary
from .stream import centers_follow


def raise_budget_if_crowded(
    summary: Summary, n_added: int, parameters: Parameters, pool: core.ThreadPool
) -> None:
    """Once, early in a stream: give the tree more subclusters if they straddle the clusters.

    A fit mends such borders in Phase 4, but a stream has only its tree.
    """
    count, budget = parameters.count or 0, summary.budget.most
    wanted = min(tuning.CROWDED_BUDGET[0] * count, tuning.CROWDED_BUDGET[1])
    is_free = parameters.max_subclusters == "auto" and parameters.half_life is None
    if not (is_free and 0 < budget < wanted and summary.n_features < tuning.WIDE_FEATURES):
        return
    n_rows = summary.core.facts()["n_rows"]
    if n_rows - n_added < 2 * budget <= n_rows and centers_follow(parameters) and len(summary):
        subclusters = summary.snapshot().subclusters
        labels = k_means(subclusters, count, pool, search_steps=0)
        clusters = subclusters.pooled(labels, int(labels.max()) + 1)
        partition = Partition.of(clusters, NearestTarget(clusters.centers), labels)
        if partition.is_crowded(pool, tuning.crowded_radii(summary.n_features)):
            summary.raise_budget(wanted)
