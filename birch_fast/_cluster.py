"""The four phases in order, over rows in memory or in batches."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._clustering import Clustering, Result
from ._global_step import find_partition, scorer_for
from ._input import Floats, Indices, Matrix, Table, read_table
from ._parameters import TREE_PARAMETERS, Parameters
from ._partition import Labeller, Tally
from ._refine import Scan, Scanner, refine
from ._simd import core
from ._threads import phase, start_team
from ._tree import CFTree

MakeBatches = Callable[[], Iterable[Matrix]]
Moments = tuple[float, Floats, Floats]  # weight; each feature's mean and sum of squared deviations


def cluster(
    X: Matrix | CFTree | MakeBatches,
    n_clusters: Any = 3,
    *,
    sample_weight: ArrayLike | None = None,
    **parameters: Any,
) -> Clustering:
    """Cluster rows by BIRCH. The parameters are those of `Birch`.

    `X` is a matrix; a `CFTree`, which is left as it is; or a callable that returns a fresh
    iterator over batches of rows for each scan.
    """
    if sample_weight is not None and (isinstance(X, CFTree) or callable(X)):
        raise ValueError("sample_weight needs X to be a matrix, not a tree or batches")
    if isinstance(X, CFTree):
        return cluster_tree(X, n_clusters, parameters)
    checked = Parameters.checked(n_clusters=n_clusters, **parameters)
    return fit(Batches(X) if callable(X) else Whole(read_table(X, sample_weight)), checked)


def cluster_tree(tree: CFTree, n_clusters: Any, given: dict[str, Any]) -> Clustering:
    own = {name: getattr(tree._parameters, name) for name in (*TREE_PARAMETERS, "n_jobs")}
    # A diameter capped the subclusters, and need not cut the clusters.
    if n_clusters is not None or given.keys() & {"max_diameter", "rms_diameter"}:
        own["max_diameter"] = own["rms_diameter"] = None
    parameters = Parameters.checked(n_clusters=n_clusters, **own | given)
    for name in set(TREE_PARAMETERS) - {"max_diameter", "rms_diameter", "outliers"}:
        if getattr(parameters, name) != own[name]:
            raise ValueError(f"{name} cannot change: the tree was built with {own[name]!r}")
    if not len(tree):
        raise ValueError("the tree is empty")
    model = Clustering(tree.copy(), parameters)
    model.tree._core.reabsorb_outliers()
    model._result  # noqa: B018 - any error belongs to this call
    return model


def start_stream(table: Table, parameters: Parameters) -> Clustering:
    table.require_rows()
    tree = CFTree._for(table.n_features, parameters.for_columns(table.labels))
    model = Clustering(tree, parameters, table.names)
    return model.update(table)


class Whole:
    """Rows that are all at hand."""

    in_stream = False

    def __init__(self, table: Table) -> None:
        table.require_rows()
        self.n_rows: int | None = table.n_rows
        self.is_weighted = table.weights is not None
        self._table = table
        self._rows: core.Rows | None = None

    def tables(self) -> Iterator[Table]:
        yield self._table

    def rows_of(self, table: Table, tree: CFTree, team: core.Team) -> core.Rows:
        """The same on every scan, so that the values are checked and ordered only once."""
        if self._rows is None:
            self._rows = tree._rows_to_insert(table, team)
        return self._rows


class Batches:
    """Rows that come a batch at a time, afresh for each scan."""

    in_stream, is_weighted = True, False

    def __init__(self, make_batches: MakeBatches, n_rows: int | None = None) -> None:
        if not callable(make_batches):
            raise TypeError(
                "make_batches must be a callable that returns a fresh iterator over the batches, "
                f"since the rows are scanned more than once; got {type(make_batches).__name__}"
            )
        self.n_rows = n_rows
        self._make_batches = make_batches

    def tables(self) -> Iterator[Table]:
        n_rows, first = 0, None
        for batch in self._make_batches():
            table = read_table(batch)
            first = first or (table.n_features, table.names)
            if table.n_features != first[0] or (
                table.names and table.names != (first[1] or table.names)
            ):
                raise ValueError(
                    f"the batch at row {n_rows} differs from the first in its features"
                )
            table.first_row = n_rows
            n_rows += table.n_rows
            if self.n_rows is not None and n_rows > self.n_rows:
                break
            if table.n_rows:
                yield table
        if self.n_rows not in (None, n_rows):
            raise ValueError(
                f"make_batches gave {self.n_rows} rows on one scan and "
                f"{n_rows if n_rows < self.n_rows else 'more'} on the next; "
                "it must return a fresh iterator over the same rows each time"
            )
        if n_rows == 0:
            raise ValueError("there are no rows to cluster")
        self.n_rows = n_rows

    def rows_of(self, table: Table, tree: CFTree, team: core.Team) -> core.Rows:
        return tree._rows_to_insert(table, team)


def fit(data: Whole | Batches, parameters: Parameters, will_label: bool = False) -> Clustering:
    """With `will_label`, the caller labels the rows later, and no cluster may then be empty."""
    if data.in_stream:
        parameters.require_streamable("batches")
    with start_team(parameters.n_jobs) as team:
        model, rows = _build(data, parameters, team)
        labels = None
        if parameters.compute_labels and data.n_rows:
            labels = np.empty(data.n_rows, np.intp)

        def scan(labeller: Labeller, detail: core.Detail) -> Tally:
            with phase(team, parameters.progress, "labelling", data.n_rows):
                return reduce(
                    Tally.joined, _tallies(data, model.tree, labeller, detail, labels, team)
                )

        def sampled(n_rows: int) -> Scan | None:
            if data.in_stream or data.is_weighted or len(rows) < 5 * n_rows:
                return None
            return lambda labeller, detail: labeller.scan(rows.sampled(n_rows), team, detail)

        def fold(function: Callable[..., Any], join: Callable[..., Any]) -> Any:
            batches = (data.rows_of(table, model.tree, team) for table in data.tables())
            return reduce(join, (function(rows, team) for rows in batches))

        scanner = Scanner(
            scan, fold, rows.sparse, 0 if data.in_stream else len(rows), sampled, will_label
        )
        conclude(model, scanner, team).labels = labels
    return model


def conclude(model: Clustering, scanner: Scanner, team: core.Team) -> Result:
    """Phases 2 to 4, for a model whose tree has just taken all its rows."""
    parameters, tree = model._parameters, model.tree
    tree._core.reabsorb_outliers()
    with phase(team, parameters.progress, "global clustering", None):
        partition = find_partition(tree._contents, parameters, team)
    scorer = scorer_for(tree._contents, team) if parameters.outlier_share else None
    partition = refine(partition, tree._contents, scorer, parameters, scanner)
    return model._settle(tree._contents, partition)


def _build(
    data: Whole | Batches, parameters: Parameters, team: core.Team
) -> tuple[Clustering, core.Rows]:
    """Phase 1. Also returns the last batch, which in memory is all the rows."""
    tree_parameters = parameters
    if parameters.feature_scale == "standard":
        with phase(team, parameters.progress, "measuring the features", data.n_rows):
            moments = (_measure(table, parameters, team) for table in data.tables())
            tree_parameters = parameters.with_scale(deviations(reduce(join_moments, moments)))
    model = None
    with phase(team, parameters.progress, "building the tree", data.n_rows):
        for table in data.tables():
            if model is None:
                tree = CFTree._for(table.n_features, tree_parameters.for_columns(table.labels))
                model = Clustering(tree, parameters, table.names)
            rows = data.rows_of(table, tree, team)
            tree._insert(rows, team, data.in_stream)
    assert model is not None
    return model, rows


def _tallies(
    data: Whole | Batches,
    tree: CFTree,
    labeller: Labeller,
    detail: core.Detail,
    labels: Indices | None,
    team: core.Team,
) -> Iterator[Tally]:
    for table in data.tables():
        own = None if labels is None else labels[table.first_row :][: table.n_rows]
        yield labeller.scan(data.rows_of(table, tree, team), team, detail, own)


def _measure(table: Table, parameters: Parameters, team: core.Team) -> Moments:
    rows = table.rows()
    if parameters.order == "canonical":
        rows.use_canonical_order(team)
    return rows.moments(team)


def join_moments(first: Moments, second: Moments) -> Moments:
    total, shift = first[0] + second[0], second[1] - first[1]
    share = second[0] / total if total else 0.0
    return total, first[1] + share * shift, first[2] + second[2] + shift**2 * first[0] * share


def deviations(moments: Moments) -> Floats:
    """Each feature's standard deviation, or 1 where it is constant but for rounding."""
    weight, means, sse = moments
    spread = np.sqrt(sse / (weight or 1))
    return np.where(spread > 1e-15 * np.abs(means), spread, 1.0)
