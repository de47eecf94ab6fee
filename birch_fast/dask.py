"""BIRCH on Dask: a tree for each partition, merged up a fixed tree of tasks.

Rows stay on their workers; only trees, centres and sums travel. Every task is a pure function of
its inputs, so the result depends neither on the order in which tasks finish nor on their retries.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import dask
import dask.array as da
import numpy as np
from dask import delayed
from sklearn.utils.metaestimators import available_if

from . import _estimator
from ._clustering import Clustering, model_of
from ._estimator import documented_as
from ._input import Matrix, Preprocessor, Source, Table, in_c_layout, read_table
from ._labelling import NearestMembers, Totals
from ._model import fit
from ._parameters import Parameters
from ._runtime import core, thread_pool
from ._tree import Summary

__all__ = ["Birch"]

FAN_IN = 4  # results that one task joins


class Piece(NamedTuple):
    """One partition, on the worker that holds it."""

    number: int
    rows: Matrix
    weights: Matrix


class Birch(_estimator.Birch):
    """`birch_fast.Birch` for a Dask array or DataFrame, with the same parameters.

    `labels_` and the methods that give a value for each row return lazy Dask arrays. Each task
    uses one thread unless `n_jobs` says otherwise. Other input is treated as in `birch_fast.Birch`.

    Examples
    --------
    >>> import dask.array as da
    >>> from birch_fast.dask import Birch
    >>> Birch(2).fit(da.arange(100.0, chunks=25)[:, None]).labels_.compute().shape
    (100,)
    """

    @property
    def labels_(self) -> Any:  # type: ignore[override]
        """dask.array.Array of shape (n_rows,) : The labels of the fitted rows."""
        centers, lazy = self.__dict__.get("_lazy_labels", (None, None))
        model = model_of(self._clustering)
        is_current = not model.is_pending and model.partition().centers is centers
        return lazy if is_current else super().labels_

    @documented_as(Clustering.predict)
    def predict(self, X: Matrix) -> Any:
        if not dask.is_dask_collection(X):
            return super().predict(X)
        return self._map(X, model_of(self._clustering).partition().labeller.label, np.intp)

    @available_if(_estimator.is_elliptical)
    @documented_as(Clustering.predict_proba)
    def predict_proba(self, X: Matrix) -> Any:
        if not dask.is_dask_collection(X):
            return super().predict_proba(X)
        mixture = model_of(self._clustering).mixture()
        return self._map(X, mixture.probabilities, np.float64, len(mixture.means))

    @documented_as(Clustering.transform)
    def transform(self, X: Matrix) -> Any:
        if not dask.is_dask_collection(X):
            return super().transform(X)
        return self._map_distances(
            X, model_of(self._clustering).summary.snapshot().subclusters.centers
        )

    @documented_as(Clustering.cluster_distances)
    def cluster_distances(self, X: Matrix) -> Any:
        if not dask.is_dask_collection(X):
            return super().cluster_distances(X)
        model = model_of(self._clustering)
        return self._map_distances(X, model.partition().centers, model.retired())

    @documented_as(Clustering.representatives)
    def representatives(self, X: Matrix) -> Any:
        if not dask.is_dask_collection(X):
            return super().representatives(X)
        labeller = model_of(self._clustering).partition().labeller
        return self._fold(X, None, labeller.nearest_members, NearestMembers.joined).indices

    @documented_as(Clustering.score_samples)
    def score_samples(self, X: Matrix) -> Any:
        if not dask.is_dask_collection(X):
            return super().score_samples(X)
        return self._map(X, model_of(self._clustering).scorer().score, np.float64)

    @documented_as(Clustering.score)
    def score(self, X: Matrix, y: object = None, sample_weight: Matrix = None) -> float:
        if not dask.is_dask_collection(X):
            return super().score(X, y, sample_weight)
        labeller = model_of(self._clustering).partition().labeller
        return -self._fold(
            X, sample_weight, partial(labeller.scan, core.Detail.TOTAL, None), Totals.joined
        ).inertia

    @documented_as(_estimator.Birch.partial_fit)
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
        if parameters.half_life is not None:
            raise ValueError("half_life contradicts Dask: partitions have no order of arrival")
        features = self._features_of(_stand_in(X), read_table(_stand_in(X)))
        model = fit(Partitions(X, sample_weight, parameters.n_jobs), parameters)
        self._adopt(model, features).__dict__.pop("_lazy_labels", None)
        if parameters.compute_labels:
            self._lazy_labels = model.partition().centers, self.predict(X)
        return self

    def _task(self, X: Matrix, visit: Callable[..., Any]) -> "Task":
        self._read_like_fitted(_stand_in(X))
        return Task(model_of(self._clustering).summary.preprocessor, visit, self.n_jobs)

    def _fold(
        self, X: Matrix, weights: Matrix, visit: Callable[..., Any], join: Callable[..., Any]
    ) -> Any:
        return _fold(_pieces(X, weights), self._task(X, visit), join)

    def _map(self, X: Matrix, visit: Callable[..., Any], dtype: Any, *width: int) -> Any:
        task, pieces = _shared(self._task(X, visit)), _pieces(X, None, for_each_partition=True)
        lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(pieces)
        blocks = [
            da.from_delayed(delayed(_run)(task, piece), (length, *width), dtype)
            for piece, length in zip(pieces, lengths, strict=True)
        ]
        return da.concatenate(blocks, allow_unknown_chunksizes=True)

    def _map_distances(self, X: Matrix, points: np.ndarray, retired: Any = False) -> Any:
        given = [X.dtype] if hasattr(type(X), "dtype") else list(X.dtypes)
        dtype = np.float32 if all(each == np.float32 for each in given) else np.float64
        return self._map(X, partial(_distances, points, retired, dtype), dtype, len(points))


class Task(NamedTuple):
    """What is to be done with the rows of each partition."""

    preprocessor: Preprocessor
    visit: Callable[[core.Rows, core.ThreadPool], Any]
    n_jobs: int | None


class Partitions(Source):
    name, is_local = "Dask", False

    def __init__(self, X: Matrix, sample_weight: Matrix, n_jobs: int | None) -> None:
        self._header, self._n_jobs = read_table(_stand_in(X)), n_jobs
        self._pieces = _pieces(X, sample_weight)
        self.is_sparse = hasattr(getattr(X, "_meta", None), "tocsr")

    def header(self) -> Table:
        return self._header

    def fold(self, preprocessor: Preprocessor, visit: Any, join: Any, pool: core.ThreadPool) -> Any:
        return _fold(self._pieces, Task(preprocessor, visit, self._n_jobs), join)

    def insert_into(self, summary: Summary, pool: core.ThreadPool) -> Summary:
        if summary.cover is None:
            return self.fold(summary.preprocessor, partial(_with_rows, summary), _merged, pool)
        # Covers that are made apart overlap, and would multiply the clusters.
        grow = delayed(partial(_with_piece, self._n_jobs))
        return reduce(grow, self._pieces, _shared(summary)).compute()


def _stand_in(X: Matrix) -> Matrix:
    """One row with the width and column names of X."""
    if not isinstance(X, da.Array):
        if X.ndim == 1 or any(dtype == "object" or "list" in str(dtype) for dtype in X.dtypes):
            return X.head(1, npartitions=-1)  # only the rows show how long their vectors are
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
            sample_weight = _one_for_each_row(sample_weight, X)
        if dask.is_dask_collection(sample_weight):
            weights = list(sample_weight.to_delayed(optimize_graph=False))
        if not dask.is_dask_collection(sample_weight) or len(weights) != len(blocks):
            raise ValueError("sample_weight must be a Dask collection partitioned like X")
    return [
        delayed(Piece)(number, *pair)
        for number, pair in enumerate(zip(blocks, weights, strict=True))
    ]


def _one_for_each_row(sample_weight: Matrix, X: Matrix) -> Matrix:
    """The weights as an array in the chunks of X, whose lengths are known."""
    weights = da.asarray(sample_weight)
    if np.isnan(weights.shape).any():
        weights = weights.copy().compute_chunk_sizes()
    if weights.shape != X.shape[:1]:
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {len(X)} rows")
    return weights.rechunk(X.chunks[:1])


def _shared(job: Any) -> Any:
    """One key in the graph, so that a worker fetches it once."""
    return delayed(job, traverse=False)


def _fold(pieces: list[Any], task: Task, join: Callable[..., Any]) -> Any:
    shared = _shared(task)
    level = [delayed(_run)(shared, piece) for piece in pieces]
    while len(level) > 1:
        groups = (level[start : start + FAN_IN] for start in range(0, len(level), FAN_IN))
        level = [delayed(reduce)(join, group) for group in groups]
    return level[0].compute()


# The tasks


def _run(task: Task, piece: Piece) -> Any:
    try:
        with thread_pool(task.n_jobs or 1) as pool:
            return task.visit(task.preprocessor.rows(read_table(piece.rows, piece.weights)), pool)
    except ValueError as error:
        raise ValueError(f"in partition {piece.number}: {error}") from error


def _with_rows(summary: Summary, rows: core.Rows, pool: core.ThreadPool) -> Summary:
    grown = summary.copy()
    grown.insert(rows, pool, in_stream=False)
    return grown


def _with_piece(n_jobs: int | None, summary: Summary, piece: Piece) -> Summary:
    return _run(Task(summary.preprocessor, partial(_with_rows, summary), n_jobs), piece)


def _merged(first: Summary, second: Summary) -> Summary:
    merged = first.copy()
    merged.merge(second, core.ThreadPool(1))
    return merged


def _distances(
    points: np.ndarray, retired: Any, dtype: Any, rows: core.Rows, pool: core.ThreadPool
) -> Any:
    distances = core.all_distances(rows, in_c_layout(points), dtype, pool)
    distances[:, retired] = np.inf
    return distances
