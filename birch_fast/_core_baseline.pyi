from collections.abc import Callable
from enum import IntEnum
from typing import Any, Self, final

import numpy as np
from numpy.typing import DTypeLike, NDArray

_Floats = NDArray[np.float64]
_Indices = NDArray[np.intp]
_CFs = tuple[_Floats, _Floats, _Floats]

MAX_FEATURES: int
MAX_NODE_CAPACITY: int
MAX_SUBCLUSTERS: int
DEFAULT_BUDGET: int
VALUE_LIMIT: float
WEIGHT_LIMIT: float
api_capsule: object

class Measure(IntEnum):
    EUCLIDEAN = 0
    MANHATTAN = 1
    INTERCLUSTER = 2
    INTRACLUSTER = 3
    VARIANCE = 4
    RADIUS = 5

class Linkage(IntEnum):
    SINGLE = 0
    COMPLETE = 1
    AVERAGE = 2

class Path(IntEnum):
    PLAIN_ROW = 0
    BLOCKS = 1
    REROUTED = 2
    SPARSE_BLOCKS = 3
    NODE_COLUMNS = 4
    LANES = 5
    BYTES = 6
    RUNS = 7
    PREFIX = 8
    GROUPS = 9
    GRID = 10
    KD_TREE = 11
    WARD_BOUNDS = 12
    UNPACKED = 13
    N_PATHS = 14

class Missing(IntEnum):
    REFUSE = 0
    SKIP = 1
    FILL = 2
    KEEP = 3

class Detail(IntEnum):
    TOTAL = 0
    SIZES = 1
    OFFSETS = 2

@final
class ThreadPool:
    on_rows: Callable[[int], object] | None
    def __new__(cls, n_threads: int) -> Self: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...
    def report(self) -> None: ...

def acquire_pool(n_threads: int) -> ThreadPool: ...
def stop_idle_pool(in_child: bool = ...) -> None: ...

@final
class Rows:
    scored: tuple[object, _Floats] | None
    def __new__(
        cls,
        data: Any,
        n_rows: int,
        n_features: int,
        weights: _Floats | None = None,
        divisors: _Floats | None = None,
        normalize: bool = False,
        first_row: int = 0,
        missing: Missing = ...,
        fill: _Floats | None = None,
        names: list[Any] | None = None,
    ) -> Self: ...
    def __len__(self) -> int: ...
    @property
    def first_row(self) -> int: ...
    @property
    def given_weights(self) -> _Floats | None: ...
    @property
    def sparse(self) -> bool: ...
    def present(self) -> _Indices | None: ...
    def require_good(self, pool: ThreadPool) -> None: ...
    def are_good(self) -> bool: ...
    def sampled(self, n_rows: int) -> Rows: ...
    def use_order(self, order: _Indices, guesses: NDArray[np.int32]) -> None: ...
    def use_canonical_order(self, pool: ThreadPool) -> None: ...
    def to_array(self, start: int = 0, n_rows: int | None = None) -> _Floats: ...
    def row_weights(self, start: int, n_rows: int) -> _Floats: ...
    def moments(self, pool: ThreadPool) -> tuple[float, _Floats, _Floats, _Floats]: ...

@final
class CoreTree:
    def __new__(
        cls,
        *,
        n_features: int,
        branching_factor: int,
        leaf_capacity: int,
        distance: Measure,
        absorption: Measure,
        threshold: float,
        auto_threshold: bool,
        min_entries: int,
        max_entries: int,
        budget_may_grow: bool,
        memory_limit: int,
        max_diameter: float,
        split_factor: float,
        merge_refinement: bool,
        outlier_capacity: int,
    ) -> Self: ...
    @property
    def version(self) -> int: ...
    def raise_budget(self, max_entries: int) -> None: ...
    def allow_thin_leaves(self) -> None: ...
    def facts(self) -> dict[str, Any]: ...
    def assured_entries(self) -> int: ...
    def insert(self, rows: Rows, scattered: bool, pool: ThreadPool) -> None: ...
    def insert_plain_row(self, row: object) -> bool: ...
    def insert_cfs(
        self, centers: _Floats, weights: _Floats, sse: _Floats, n_rows: int, pool: ThreadPool
    ) -> None: ...
    def insert_and_track(
        self, centers: _Floats, weights: _Floats, sse: _Floats, pool: ThreadPool
    ) -> _Indices: ...
    def take_outliers(
        self, centers: _Floats, weights: _Floats, sse: _Floats, dropped_weight: float
    ) -> None: ...
    def fade(self, factor: float, least_threshold: float, most_rows: int) -> None: ...
    def reabsorb_outliers(self) -> None: ...
    def condense(self, most: int, pool: ThreadPool) -> bool: ...
    def leaves(self) -> tuple[_CFs, _CFs, float]: ...
    def state(self) -> dict[str, NDArray[Any]]: ...
    def load(
        self, centers: _Floats, weights: _Floats, sse: _Floats, threshold: float, n_rows: int,
        pool: ThreadPool,
    ) -> None: ...  # fmt: skip
    def restore(self, state: dict[str, NDArray[Any]]) -> None: ...
    def fault(self) -> str | None: ...

@final
class Centers:
    def __new__(cls, points: _Floats) -> Self: ...
    def scan(
        self,
        rows: Rows,
        pool: ThreadPool,
        *,
        labels: _Indices | None = None,
        sq_distances: _Floats | None = None,
        clusters: _Indices | None = None,
        centers: _Floats | None = None,
        limits: _Floats | None = None,
        reaches: _Floats | None = None,
        is_labelled: bool = False,
        left_out: NDArray[np.uint8] | None = None,
        detail: Detail = ...,
    ) -> tuple[_Floats, float]: ...

def cf_distance(
    kind: Measure,
    center_a: _Floats,
    weight_a: float,
    sse_a: float,
    center_b: _Floats,
    weight_b: float,
    sse_b: float,
) -> float: ...
def cf_diameters(weights: _Floats, sse: _Floats) -> _Floats: ...
def pool_cfs(
    centers: _Floats, weights: _Floats, sse: _Floats, groups: _Indices, n_groups: int
) -> _CFs: ...
def node_size(capacity: int, n_features: int) -> int: ...
def all_distances(
    rows: Rows, centers: _Floats, dtype: DTypeLike, pool: ThreadPool
) -> NDArray[Any]: ...
def inverse_sums(
    rows: Rows, centers: _Floats, shares: _Floats, softening: _Floats, is_squared: bool,
    pool: ThreadPool,
) -> _Floats: ...  # fmt: skip
def extend_cover(
    balls: tuple[_Floats, ...],
    n_balls: int,
    items: tuple[_Floats, ...],
    max_radius: float,
    pool: ThreadPool,
) -> int: ...
def find_isolated(
    centers: _Floats, weights: _Floats, sse: _Floats, row_weight: float, n_rows: int
) -> tuple[NDArray[np.bool_], float]: ...
def usual_reaches(centers: _Floats, weights: _Floats, sse: _Floats, wanted: _Floats) -> _Floats: ...
def ward_merges(centers: _Floats, weights: _Floats, pool: ThreadPool) -> _Floats: ...
def matrix_merges(
    kind: Linkage, distances: _Floats, leaf_weights: _Floats, pool: ThreadPool
) -> _Floats: ...
def time_tasks(call: Callable[[], object]) -> list[tuple[float, float, int]]: ...
def paths_taken() -> set[str]: ...
def widest_diameters(
    linkage: _Floats, leaf_centers: _Floats, leaf_weights: _Floats, leaf_sse: _Floats
) -> _Floats: ...
def k_means(
    rows: Rows,
    count: int,
    pool: ThreadPool,
    *,
    labels: _Indices | None = None,
    centers: _Floats | None = None,
    inner_sse: float = 0,
    tolerance: float = 1e-4,
    work: float = 0,
    n_pieces: int = 0,
    most_bytes: int = ...,
) -> Any: ...
def density_hierarchy(
    centers: _Floats,
    weights: _Floats,
    sse: _Floats,
    distances: NDArray[np.float32],
    rows_per_weight: float,
    min_weight: float,
    is_whole: bool,
    pool: ThreadPool,
) -> tuple[_Indices, _Indices, _Floats, _Floats]: ...
def e_step(
    rows: Rows,
    means: _Floats,
    whiteners: _Floats,
    constants: _Floats,
    limit: float,
    pool: ThreadPool,
    *,
    labels: _Indices | None = None,
    probabilities: _Floats | None = None,
    adds_up: bool = False,
) -> Any: ...
def pool_rows(rows: Rows, groups: NDArray[np.int32], pool: ThreadPool) -> tuple[_CFs, _Indices]: ...
def copy_array(target: NDArray[Any], source: NDArray[Any], pool: ThreadPool) -> None: ...
def match_ids(
    points: _Floats, weights: _Floats, labels: _Indices, count: int, old_labels: _Indices,
    old_centers: _Floats, old_radii: _Floats, n_ids: int,
) -> _Indices: ...  # fmt: skip
def aged(
    rows: Rows, start: int, n_rows: int, first: float, step: float, places: _Indices | None = None
) -> Rows: ...
def add_to_clusters(
    centers: _Floats, weights: _Floats, radii: _Floats, kept: float, sums: _Floats
) -> tuple[_Floats, _Floats, _Floats, float, float, float]: ...
