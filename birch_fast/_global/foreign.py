"""Another library's clusterer as the global step."""

import copy
import inspect
from typing import Any

import numpy as np

from .._labelling import Partition
from .._runtime import core
from .._tree import Snapshot
from .leaves import choose_leaves, most_leaves
from .step import GlobalStep


class ForeignClusterer(GlobalStep):
    def cluster(
        self, tree: Snapshot, pool: core.ThreadPool, start: Partition | None = None
    ) -> Partition:
        most = most_leaves(self.parameters, tree.subclusters.n_features)
        leaves, clusterer = (
            choose_leaves(tree, self.parameters, most, pool),
            self.parameters.n_clusters,
        )
        centers, weights, _ = leaves.cfs
        clone = getattr(clusterer, "__sklearn_clone__", lambda: copy.deepcopy(clusterer))()
        more = {"sample_weight": weights.copy()} if _takes_weights(clone) else {}
        labels = np.asarray(clone.fit_predict(centers.copy(), **more))
        if labels.shape != weights.shape or labels.dtype.kind not in "iu":
            raise ValueError(
                f"{type(clusterer).__name__}.fit_predict must return an integer label for each of "
                f"the {len(weights)} subclusters, not {labels.dtype} of shape {labels.shape}"
            )
        # Numbers that it left unused are closed up; noise stays -1.
        labels = np.where(labels < 0, -1, np.searchsorted(np.unique(labels[labels >= 0]), labels))
        return self.partition_of(tree, leaves, labels)


def _takes_weights(clusterer: Any) -> bool:
    accepted = inspect.signature(clusterer.fit_predict).parameters
    if "sample_weight" in accepted:
        return True
    passes_on = any(each.kind is each.VAR_KEYWORD for each in accepted.values())
    fit = getattr(clusterer, "fit", None)
    return passes_on and fit is not None and "sample_weight" in inspect.signature(fit).parameters
