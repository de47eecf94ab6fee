"""From parameters to the sizes of a tree: node capacities and budgets."""

import math
from typing import NamedTuple

from .. import _tuning as tuning
from .._feature import MEASURES
from .._parameters import Parameters
from .._runtime import core

MAX_NODE_BYTES = 2 * 10**9
MAX_CLUSTER_BYTES = 32 * 10**9  # for two subclusters a cluster


def automatic_budget(parameters: Parameters, n_features: int) -> int:
    """Ten subclusters a cluster and at least 1000, or 500 for a few round clusters.

    Very wide data gets fewer, and so does a short half_life.
    """
    count, floor, forgetting = parameters.count or 0, int(core.DEFAULT_BUDGET), None
    if parameters.form == "any":
        forgetting = tuning.FORGETTING_DENSITY_BUDGET
    elif count and parameters.form == "round":
        each, fewest = tuning.FEW_CLUSTERS_BUDGET
        narrow, finer = tuning.NARROW_BUDGET
        floor = finer if n_features <= narrow else tuning.MIN_BUDGET
        if parameters.labels_by_centers:
            floor, forgetting = min(max(each * count, fewest), floor), tuning.FORGETTING_BUDGET
    if forgetting and parameters.half_life is not None:
        each, fewest = forgetting
        floor = int(min(max(parameters.half_life / each, fewest), floor))
    wanted, fewest = max(tuning.SUBCLUSTERS_PER_CLUSTER * count, floor), max(2 * count, 8)
    return max(min(wanted, _affordable_entries(n_features)), fewest)


class Budget(NamedTuple):
    most: int  # subclusters that the tree may hold, or 0 for any number
    fewest: int = 0  # that a rebuild must leave
    yields: bool = False  # to max_diameter, where the subclusters are what the user is after


def entry_budget(parameters: Parameters, n_features: int) -> Budget:
    return Budget(_most_entries(parameters, n_features), parameters.count or 0)


def finest_budget(parameters: Parameters, n_features: int) -> Budget:
    """For counting many clusters. It is the usual one if the user has set a limit."""
    budget = entry_budget(parameters, n_features)
    if parameters.max_subclusters != "auto" or parameters.memory_limit or not budget.most:
        return budget
    return Budget(max(min(tuning.FINEST_TREE, _affordable_entries(n_features)), budget.most))


def _affordable_entries(n_features: int) -> int:
    return tuning.AUTOMATIC_BYTES // (tuning.BYTES_PER_VALUE * n_features)


def _most_entries(parameters: Parameters, n_features: int) -> int:
    if parameters.max_subclusters != "auto":
        return parameters.max_subclusters or 0
    if parameters.threshold != "auto":
        return 0
    budget = automatic_budget(parameters, n_features)
    nbytes = budget * n_features * tuning.BYTES_PER_VALUE
    if nbytes > MAX_CLUSTER_BYTES:
        raise ValueError(
            f"n_clusters={parameters.n_clusters} with {n_features} features needs about "
            f"{nbytes / 1e9:.0f} GB, since centres are dense. "
            "Use fewer features (TruncatedSVD, for one), or set max_subclusters to allow it"
        )
    return budget


def node_capacities(parameters: Parameters, n_features: int) -> tuple[int, int]:
    """B and L."""
    if parameters.page_size is None:
        return parameters.branching_factor, parameters.leaf_capacity or parameters.branching_factor
    # An entry is a centre, a weight and a sum of squares; inner ones add a pointer.
    # A leaf also holds the two pointers of the chain.
    entry = 8 * (n_features + 2)
    capacities = parameters.page_size // (entry + 8), (parameters.page_size - 16) // entry
    if min(capacities) < 2 or max(capacities) > core.MAX_NODE_CAPACITY:
        raise ValueError(
            f"page_size={parameters.page_size} holds {capacities[0]} entries of {n_features} "
            f"features, and a node needs 2 to {int(core.MAX_NODE_CAPACITY)}"
        )
    return capacities


def new_core_tree(parameters: Parameters, n_features: int, limits: Budget) -> core.CoreTree:
    budget = limits.most
    branching_factor, leaf_capacity = node_capacities(parameters, n_features)
    capacity = max(branching_factor, leaf_capacity)
    node_size = core.node_size(capacity, n_features)
    # Room that the budget never lets a node fill is never touched, and costs no memory.
    if core.node_size(min(capacity, budget or capacity), n_features) > MAX_NODE_BYTES:
        raise ValueError(
            f"one node would take {node_size / 1e9:.0f} GB at {n_features} features, since centres "
            "are dense. Lower branching_factor, or use fewer features"
        )
    outlier_capacity = 0
    if parameters.outliers:
        outlier_capacity = max((budget or core.DEFAULT_BUDGET) // 4, 1)
        room = (parameters.memory_limit or tuning.AUTOMATIC_BYTES) // 5
        outlier_capacity = max(min(outlier_capacity, room // (16 * (n_features + 4))), 1)
    cap = parameters.diameter if limits.yields else parameters.rms_diameter
    tree = core.CoreTree(
        n_features=n_features,
        branching_factor=branching_factor,
        leaf_capacity=leaf_capacity,
        distance=MEASURES[parameters.distance],
        absorption=MEASURES[parameters.criterion],
        threshold=0 if parameters.threshold == "auto" else parameters.threshold**2,
        auto_threshold=parameters.threshold == "auto",
        min_entries=limits.fewest,
        max_entries=budget,
        budget_may_grow=parameters.max_subclusters == "auto" and budget > 0,
        memory_limit=parameters.memory_limit or 0,
        max_diameter=(cap or math.inf) ** 2,
        split_factor=parameters.split_factor or math.inf,
        merge_refinement=parameters.merge_refinement,
        outlier_capacity=outlier_capacity,
    )
    if parameters.memory_limit:
        _check_memory_limit(parameters, tree, node_size)
    return tree


def _check_memory_limit(parameters: Parameters, tree: core.CoreTree, node_size: int) -> None:
    limit, assured = parameters.memory_limit, tree.assured_entries()
    if limit < 6 * node_size or assured < 1:
        raise ValueError(
            f"memory_limit={limit} is too small for nodes of {node_size} bytes: it must hold six. "
            "Raise it, or lower branching_factor"
        )
    if isinstance(parameters.n_clusters, int) and assured < parameters.n_clusters:
        raise ValueError(
            f"memory_limit={limit} contradicts n_clusters={parameters.n_clusters}: "
            f"it is sure to hold only {assured} subclusters"
        )
