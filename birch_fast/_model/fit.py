"""The three ways in which a model begins: from rows, from a tree, or from a first batch."""

from dataclasses import replace
from typing import Any

from .._input import InMemory, Source, Table
from .._parameters import TREE_PARAMETERS, Parameters
from .._refinement import Scanner
from .._runtime import phase, thread_pool
from .._tree import Summary
from .._tree.budget import Budget, entry_budget, finest_budget
from .._tree.moments import measure
from .._tuning import HASHED_BUDGET
from .many_clusters import cluster_rows, load_pieces, suits_rows_first
from .model import CUTS, Model
from .phases import find_clusters, given_start
from .recount import TreePlan, finer_tree
from .sparse_count import affordable_count, hashed, suits_hashed_count
from .unused_columns import narrowed, used_columns, widened


def fit(source: Source, parameters: Parameters, will_label: bool = False) -> Model:
    """All four phases. With `will_label`, the caller labels the rows later."""
    if not isinstance(source, InMemory):
        parameters.require_streamable(source.name)
    elif suits_hashed_count(table := source.header(), parameters):
        return _fit_by_hashed_count(table, parameters, will_label)
    elif (used := used_columns(table, parameters)) is not None:
        model = _fit_finely_enough(
            InMemory(narrowed(table, used)), parameters, will_label, table.n_features
        )
        return widened(model, used, table.n_features)
    return _fit_finely_enough(source, parameters, will_label, source.header().n_features)


def _fit_by_hashed_count(table: Table, parameters: Parameters, will_label: bool) -> Model:
    """As many round clusters as are counted, or as the memory and min_cluster_size allow."""
    narrow, unlabelled = hashed(table), replace(parameters, compute_labels=False)
    model = _fit_finely_enough(
        InMemory(narrow), unlabelled, False, narrow.n_features, Budget(HASHED_BUDGET)
    )
    count = affordable_count(len(model.partition().centers), table.n_features)
    while True:
        counted = replace(parameters, n_clusters=count, min_cluster_size=None)
        model = fit(InMemory(table), counted, will_label)
        found = model.partition()
        n_heavy = int((found.weights >= (parameters.min_cluster_size or 0)).sum())
        if n_heavy == len(found.weights) or count == 1:
            return Model(model.summary, parameters, model.feature_names, found, model.take_labels())
        count = max(n_heavy, 1)


def _fit_finely_enough(
    source: Source,
    parameters: Parameters,
    will_label: bool,
    width: int,
    first: Budget | None = None,
) -> Model:
    """n_clusters="auto" starts again if it meets many clusters. The kept tree has this `width`."""
    model = _fit(source, parameters, will_label, TreePlan(first or entry_budget(parameters, width)))
    resolution = model.resolution()
    if plan := finer_tree(model, resolution, source, finest_budget(parameters, width)):
        del model  # with its labels, before the next are made
        model = _fit(source, parameters, will_label, plan)
        resolution = model.resolution()
    model.warn_if_too_coarse(resolution)
    return model


def _fit(source: Source, parameters: Parameters, will_label: bool, plan: TreePlan) -> Model:
    with thread_pool(parameters.n_jobs) as pool:
        header = source.header()
        for_tree = parameters.for_columns(header.labels)
        if parameters.feature_scale == "standard" or parameters.missing == "mean":
            moments = measure(source, parameters, pool)
        if parameters.feature_scale == "standard":
            for_tree = replace(for_tree, feature_scale=moments.deviations().tolist())
        summary, partition = Summary(header.n_features, for_tree, plan.budget), None
        if parameters.missing == "mean":
            summary.use_means(moments.means(header.names))
        start = given_start(parameters, summary.preprocessor, header.names)
        rows = source.resident(summary.preprocessor, pool)
        with phase(pool, parameters.progress, "building the tree", source.n_rows):
            if rows is not None and suits_rows_first(rows, parameters):
                partition = cluster_rows(rows, parameters.n_clusters, summary, pool)
            elif rows is not None and plan.is_from_pieces:
                load_pieces(rows, summary, pool)
            if not len(summary):
                summary = source.insert_into(summary, pool)
        if not len(summary):
            raise ValueError("there are no rows to cluster: each has a missing value, or no weight")
        summary.core.reabsorb_outliers()
        scanner = Scanner(source, summary.preprocessor, parameters, pool, will_label)
        partition = find_clusters(summary.snapshot(), parameters, pool, scanner, start, partition)
    return Model(summary, parameters, header.names, partition, scanner.labels)


def fit_tree(summary: Summary, n_clusters: Any, given: dict[str, Any]) -> Model:
    """Phases 2 and 3, on a copy."""
    own = summary.parameters.as_dict((*TREE_PARAMETERS, "n_jobs"))
    if n_clusters is not None or given.keys() & set(CUTS):
        own |= dict.fromkeys(CUTS)  # a diameter shaped the tree, and need not cut the clusters
    parameters = Parameters.checked(n_clusters=n_clusters, **own | given)
    for name in set(TREE_PARAMETERS) - {*CUTS, "outliers"}:
        if getattr(parameters, name) != own[name]:
            raise ValueError(f"{name} cannot change: the tree was built with {own[name]!r}")
    if not len(summary):
        raise ValueError("the tree is empty")
    model = Model(summary.copy(), parameters)
    model.summary.core.reabsorb_outliers()
    model.run_global_step(parameters)
    return model


def start_stream(table: Table, parameters: Parameters) -> Model:
    table.require_rows()
    model = Model(
        Summary(table.n_features, parameters.for_columns(table.labels)), parameters, table.names
    )
    # Any error in `init` belongs to this call.
    given_start(parameters, model.summary.preprocessor, table.names)
    model.update(table, parameters)
    return model
