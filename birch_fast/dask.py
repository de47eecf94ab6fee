"""BIRCH on Dask: a tree for each partition, merged up a fixed tree of tasks.

Rows stay on their workers; only trees, centres and sums travel. Every task is a pure function of
its inputs, so the result depends neither on the order in which tasks finish nor on their retries.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, Self

import dask
import dask.array as da
import numpy as np
from dask import delayed

from . import _estimator
from ._budget import entry_budget
from ._cluster import Moments, conclude, deviations, join_moments
from ._clustering import Clustering
from ._input import Indices, Matrix, Table, read_table
from ._parameters import Parameters
from ._partition import Labeller, Tally
from ._refine import Scanner
from ._simd import core
from ._threads import start_team
from ._tree import CFTree

__all__ = ["Birch"]

FAN_IN = 4  # results that one task joins


class Piece(NamedTuple):
    """One partition, on the worker that holds it."""

    number: int
    rows: Matrix
    weights: Matrix


class Birch(_estimator.Birch):
    """`birch_fast.Birch` for a Dask array or DataFrame, with the same parameters.

    `labels_`, `predict`, `transform` and `score_samples` give lazy Dask arrays. Each task uses one
    thread unless `n_jobs` says otherwise. Other input is treated as `birch_fast.Birch` treats it.
    """

    @property
    def labels_(self) -> Any:
        result, lazy = self.__dict__.get("_lazy_labels", (None, None))
        return lazy if result is not None and result is self._model._current() else super().labels_

    def predict(self, X: Matrix) -> Any:
        if not dask.is_dask_collection(X):
            return super().predict(X)
        model = self._fitted_model
        return self._map(X, _label, (_reader(model.tree), model._result.labeller), np.intp)

    def transform(self, X: Matrix) -> Any:
        if not dask.is_dask_collection(X):
            return super().transform(X)
        dtype = np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64
        return self._map(X, _transform, (self._frozen(), dtype), dtype, self._n_features_out)

    def score_samples(self, X: Matrix) -> Any:
        if not dask.is_dask_collection(X):
            return super().score_samples(X)
        return self._map(X, _score_samples, self._frozen(), np.float64)

    def score(self, X: Matrix, y: object = None, sample_weight: Matrix = None) -> float:
        if not dask.is_dask_collection(X):
            return super().score(X, y, sample_weight)
        model = self._fitted_model
        self._read_like_fitted(_stand_in(X))
        job = _reader(model.tree), model._result.labeller, core.Detail.TOTAL
        return -_fold(_pieces(X, sample_weight), _scan, job, Tally.joined).inertia

    def partial_fit(self, X: Matrix = None, y: object = None, sample_weight: Matrix = None) -> Self:
        if dask.is_dask_collection(X):
            raise TypeError("partial_fit takes one batch in memory; pass a Dask collection to fit")
        return super().partial_fit(X, y, sample_weight)

    def __getstate__(self) -> dict[str, Any]:
        # The lazy labels hold on to the rows.
        return {
            key: value for key, value in super().__getstate__().items() if key != "_lazy_labels"
        }

    def _fit(self, X: Matrix, sample_weight: Matrix, parameters: Parameters) -> Self:
        if not dask.is_dask_collection(X):
            super()._fit(X, sample_weight, parameters).__dict__.pop("_lazy_labels", None)
            return self
        parameters.require_streamable("Dask")
        stand_in = _stand_in(X)
        features, shape = self._features_of(stand_in), read_table(stand_in)
        pieces = _pieces(X, sample_weight)
        for_tasks = replace(parameters, n_jobs=parameters.n_jobs or 1)
        if parameters.feature_scale == "standard":
            for_tasks = for_tasks.with_scale(
                deviations(_fold(pieces, _measure, None, join_moments))
            )
        budget = entry_budget(parameters, shape.n_features)
        empty = CFTree._for(shape.n_features, for_tasks.for_columns(shape.labels), budget)
        if parameters.max_diameter is None:
            tree = _fold(pieces, _build, empty, _merge)
        else:  # covers that are made apart overlap, and would multiply the clusters
            grow = delayed(lambda tree, piece: _run(_build, piece, tree))
            tree = reduce(grow, pieces, _shared(empty)).compute()
        if not len(tree):
            raise ValueError("there are no rows to cluster, or every sample_weight is zero")

        def scan(labeller: Labeller, detail: core.Detail) -> Tally:
            return _fold(pieces, _scan, (empty, labeller, detail), Tally.joined)

        def fold(function: Callable[..., Any], join: Callable[..., Any]) -> Any:
            return _fold(pieces, _apply, (empty, function), join)

        model = Clustering(tree, parameters, shape.names)
        sparse = hasattr(getattr(X, "_meta", None), "tocsr")
        with start_team(parameters.n_jobs) as team:
            conclude(model, Scanner(scan, fold, sparse), team)
        self._adopt(model, features)
        self.__dict__.pop("_lazy_labels", None)
        if parameters.compute_labels:
            self._lazy_labels = model._result, self.predict(X)
        return self

    def _frozen(self) -> Clustering:
        """A copy for a lazy result, which a later change to the model must not reach."""
        self._fitted_model._result  # noqa: B018 - once here, not on every worker
        frozen = copy.copy(self._fitted_model)
        frozen._parameters = replace(frozen._parameters, n_jobs=self.n_jobs or 1)
        return frozen

    def _map(
        self, X: Matrix, function: Callable[..., Any], job: Any, dtype: Any, *width: int
    ) -> Any:
        self._read_like_fitted(_stand_in(X))
        pieces = _pieces(X, None, for_each_partition=True)
        lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(pieces)
        shared = _shared(job)
        blocks = [
            da.from_delayed(delayed(_run)(function, piece, shared), (length, *width), dtype)
            for piece, length in zip(pieces, lengths, strict=True)
        ]
        return da.concatenate(blocks, allow_unknown_chunksizes=True)


def _stand_in(X: Matrix) -> Matrix:
    """One row with the width and column names of X."""
    if not isinstance(X, da.Array):
        return type(X._meta)(np.zeros((1, len(X.columns))), columns=X.columns)
    if X.ndim == 2 and np.isnan(X.shape[1]):
        raise ValueError("the width of X is unknown: call X.compute_chunk_sizes() first")
    return np.zeros((1, X.shape[1]) if X.ndim == 2 else (1,) * X.ndim)


def _pieces(X: Matrix, sample_weight: Matrix, for_each_partition: bool = False) -> list[Any]:
    """Dask's optimiser may fuse the partitions of a frame, and those of two frames differently."""
    is_array = isinstance(X, da.Array)
    has_weights = dask.is_dask_collection(sample_weight) or np.ndim(sample_weight) > 0
    if is_array:
        blocks = list(X.rechunk({1: -1}).to_delayed().ravel())
    else:
        blocks = X.to_delayed(optimize_graph=not (has_weights or for_each_partition))
    weights: Any = [sample_weight] * len(blocks)
    if has_weights:
        if is_array and not np.isnan(X.shape[0]):
            sample_weight = da.asarray(sample_weight).rechunk(X.chunks[:1])
        if dask.is_dask_collection(sample_weight):
            weights = list(sample_weight.to_delayed(optimize_graph=False))
        if not dask.is_dask_collection(sample_weight) or len(weights) != len(blocks):
            raise ValueError("sample_weight must be a Dask collection partitioned like X")
    return [
        delayed(Piece)(number, *pair)
        for number, pair in enumerate(zip(blocks, weights, strict=True))
    ]


def _shared(job: Any) -> Any:
    """One key in the graph, so that a worker fetches it once."""
    return delayed(job, traverse=False)


def _fold(
    pieces: list[Any], function: Callable[..., Any], job: Any, join: Callable[..., Any]
) -> Any:
    shared = _shared(job)
    level = [delayed(_run)(function, piece, shared) for piece in pieces]
    while len(level) > 1:
        groups = (level[start : start + FAN_IN] for start in range(0, len(level), FAN_IN))
        level = [delayed(reduce)(join, group) for group in groups]
    return level[0].compute()


def _reader(tree: CFTree) -> CFTree:
    """An empty tree, which still knows how to scale rows."""
    return CFTree._for(tree.n_features, tree._parameters, tree._budget)


# The tasks


def _run(function: Callable[[Table, Any], Any], piece: Piece, job: Any) -> Any:
    try:
        return function(read_table(piece.rows, piece.weights), job)
    except ValueError as error:
        raise ValueError(f"in partition {piece.number}: {error}") from error


def _measure(table: Table, _: None) -> Moments:
    return table.rows().moments(core.Team(1))


def _build(table: Table, empty: CFTree) -> CFTree:
    return empty.copy().insert(table)


def _merge(first: CFTree, second: CFTree) -> CFTree:
    return first.copy().merge(second)


def _scan(table: Table, job: tuple[CFTree, Labeller, core.Detail]) -> Tally:
    reader, labeller, detail = job
    with start_team(reader._parameters.n_jobs) as team:
        return labeller.scan(reader._rows(table), team, detail)


def _apply(table: Table, job: tuple[CFTree, Callable[..., Any]]) -> Any:
    reader, function = job
    with start_team(reader._parameters.n_jobs) as team:
        return function(reader._rows(table), team)


def _label(table: Table, job: tuple[CFTree, Labeller]) -> Indices:
    reader, labeller = job
    with start_team(reader._parameters.n_jobs) as team:
        return labeller.label(reader._rows(table), team)


def _transform(table: Table, job: tuple[Clustering, Any]) -> np.ndarray:
    return job[0].transform(table, job[1])


def _score_samples(table: Table, model: Clustering) -> np.ndarray:
    return model.score_samples(table)
