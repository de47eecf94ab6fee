"""The CF-tree: Phases 1 and 2."""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._budget import Budget, entry_budget, plant_tree
from ._contents import Contents
from ._cover import Cover
from ._feature import Features, read_only
from ._input import (
    Floats,
    Indices,
    Matrix,
    Table,
    as_numbers,
    in_c_layout,
    read_table,
    read_weights,
)
from ._nodes import Node
from ._parameters import TREE_PARAMETERS, Parameters, migrated, whole_number
from ._simd import core
from ._storage import FilePath, State, load_state, save_state
from ._threads import start_team

COVER_ARRAYS = [f"cover_{name}" for name in ("middles", "radii", "centers", "weights", "sse")]


class CFTree:
    """A tree of clustering features, which summarises any number of rows as subclusters.

    The parameters are those of `Birch` that shape the tree. Any thread may use a tree.
    Centres are in the input's units; thresholds, radii and distances in scaled ones.
    """

    def __init__(
        self,
        n_features: int,
        threshold: float | str = "auto",
        *,
        branching_factor: int = 50,
        leaf_capacity: int | None = None,
        page_size: int | str | None = None,
        max_subclusters: int | str | None = "auto",
        memory_limit: int | str | None = None,
        distance: str = "euclidean",
        absorption: str = "auto",
        merge_refinement: bool = False,
        split_factor: float | None = None,
        order: str = "auto",
        normalize: bool = False,
        feature_scale: ArrayLike | None = None,
        outliers: bool | float = False,
        max_diameter: float | None = None,
        rms_diameter: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in TREE_PARAMETERS}
        parameters = Parameters.checked(n_clusters=None, n_jobs=n_jobs, **given)
        whole_number("n_features", n_features, 1, int(core.MAX_FEATURES))
        budget = entry_budget(parameters, n_features)._replace(yields=max_diameter is not None)
        self._plant(n_features, parameters, budget)

    @classmethod
    def _for(
        cls, n_features: int, parameters: Parameters, budget: Budget | None = None
    ) -> "CFTree":
        tree = cls.__new__(cls)
        tree._plant(n_features, parameters, budget)
        return tree

    def _plant(self, n_features: int, parameters: Parameters, budget: Budget | None = None) -> None:
        self._n_features = whole_number("n_features", n_features, 1, int(core.MAX_FEATURES))
        self._divisors = _divisors_for(parameters.feature_scale, n_features)
        self._budget = entry_budget(parameters, n_features) if budget is None else budget
        self._core = plant_tree(parameters, n_features, self._budget)
        self._parameters = parameters.for_tree()
        self._cache: Contents | None = None
        self._cover: Cover | None = None
        if parameters.max_diameter is not None:
            self._cover = Cover.empty(parameters.max_diameter, n_features)
        # Where an explicit budget meets a diameter, an insertion can fail halfway.
        self._may_refuse = bool(parameters.rms_diameter or self._budget.yields) and (
            isinstance(parameters.max_subclusters, int) or parameters.memory_limit is not None
        )
        self._rehearsal = threading.RLock()
        self._takes_plain_rows = not (
            parameters.diameter or parameters.normalize or self._divisors is not None
        )

    def insert(self, X: Matrix, sample_weight: ArrayLike | None = None) -> "CFTree":
        """Insert one row or many. If any is refused, none is inserted."""
        if sample_weight is None and self._takes_plain_rows and self._core.insert_plain_row(X):
            return self
        table = read_table(X, sample_weight, one_row=True)
        with start_team(self._parameters.n_jobs) as team:
            self._insert(self._rows_to_insert(table, team), team, in_stream=False)
        return self

    def insert_features(self, centers: Matrix, weights: ArrayLike, sse: ArrayLike) -> "CFTree":
        """Insert summaries of sets of rows, in the units of this tree's own arrays."""
        table = read_table(centers, one_row=True)
        self._check_width(table.n_features, "centers")
        weights = read_weights(weights, table.n_rows, "weights")
        sse = np.array(as_numbers(np.asarray(sse), "sse"), np.float64)
        if sse.shape not in ((), weights.shape) or not np.all(
            (sse >= 0) & (sse <= 1e250 * np.where(weights > 0, weights, 1))
        ):
            raise ValueError("sse must hold one finite, non-negative number for each centre")
        scaled = table.rows(self._divisors).to_array()
        n_rows = int(min(np.ceil(weights).sum(), 2**53))
        self._insert_features(Features(scaled, weights, np.resize(sse, len(weights))), n_rows)
        return self

    def merge(self, other: "CFTree") -> "CFTree":
        """Insert another tree's subclusters, under this tree's criterion and budget."""
        if not isinstance(other, CFTree):
            raise TypeError(f"only a CFTree can be merged, not {type(other).__name__}")
        self._check_width(other.n_features, "the other tree")
        if self._parameters.normalize != other._parameters.normalize or not np.array_equal(
            self._unscaled(np.ones(self.n_features)), other._unscaled(np.ones(self.n_features))
        ):
            raise ValueError("the trees differ in feature_scale or normalize")
        subclusters, outliers, dropped_weight = other._core.leaves()
        n_rows = other._core.facts()["n_rows"]
        if self._parameters.outliers:
            self._insert_features(Features(*subclusters), n_rows, other._cover)
            self._core.take_outliers(*outliers, dropped_weight)
        elif dropped_weight > 0:
            raise ValueError(
                "the other tree has dropped outliers, whose weight only a tree with "
                "outliers=True can account for"
            )
        else:
            joined = map(np.concatenate, zip(subclusters, outliers, strict=True))
            self._insert_features(Features(*joined), n_rows, other._cover)
        return self

    def condense(self, max_subclusters: int) -> "CFTree":
        """Raise the threshold until at most this many subclusters remain."""
        most = whole_number("max_subclusters", max_subclusters, 1, int(core.MAX_SUBCLUSTERS))
        if self._parameters.split_factor is not None:
            raise ValueError("condense contradicts split_factor: it would take leaves past it")

        def shrink(tree: core.CoreTree) -> None:
            with start_team(self._parameters.n_jobs) as team:
                reached = tree.condense(most, team)
            if not reached:
                raise ValueError(
                    f"max_diameter or rms_diameter cannot be honoured with max_subclusters={most}"
                )

        self._change(shrink, rehearse=self._parameters.diameter is not None)
        return self

    def nearest(self, X: Matrix) -> tuple[Indices, Floats]:
        """Each row's exact nearest subcluster, and the Euclidean distance to its centre."""
        rows = self._rows(read_table(X, one_row=True))
        with start_team(self._parameters.n_jobs) as team:
            indices, gaps = self._contents.labeller.nearest(rows, team)
        return indices, np.sqrt(gaps, out=gaps)

    def check(self) -> None:
        """Raise AssertionError if an invariant of the tree is broken."""
        if fault := self._core.fault():
            raise AssertionError(f"the tree is corrupt: {fault}")

    def copy(self) -> "CFTree":
        return self._from_state(self._state())

    def save(self, path: FilePath) -> None:
        """Write the tree atomically. Loaded, it carries on bit for bit."""
        save_state(path, "CFTree", self._state())

    @classmethod
    def load(cls, path: FilePath) -> "CFTree":
        """Read a saved tree, or the tree of a saved model."""
        return load_state(path, dict.fromkeys(("CFTree", "Clustering"), cls._from_checked_state))

    @property
    def n_features(self) -> int:
        return self._n_features

    @property
    def centers(self) -> Floats:
        """The subclusters' centres. Like the arrays below: read-only, in leaf-chain order."""
        return self._unscaled(self._contents.features.centers)

    @property
    def weights(self) -> Floats:
        return self._contents.features.weights

    @property
    def sse(self) -> Floats:
        """Each subcluster's sum of squared deviations from its centre."""
        return self._contents.features.sse

    @property
    def radii(self) -> Floats:
        return self._contents.features.radii

    @property
    def threshold(self) -> float:
        """The current threshold, measured in `absorption`."""
        return math.sqrt(self._core.facts()["threshold"])

    @property
    def absorption(self) -> str:
        return self._parameters.criterion

    @property
    def height(self) -> int:
        """The number of levels: 1 while the root is a leaf."""
        return self._core.facts()["height"]

    @property
    def nbytes(self) -> int:
        """The memory in the nodes and the outlier buffer."""
        return self._core.facts()["nbytes"]

    @property
    def outlier_weight(self) -> float:
        """The weight set aside as outliers. With `weights`, it adds up to all that was inserted."""
        return self._core.facts()["outlier_weight"]

    @property
    def root(self) -> Node:
        """A read-only view of the tree as it stands now."""
        return self._contents.snapshot.nodes[0]

    def leaves(self) -> list[Node]:
        """Read-only views of the leaves, in chain order."""
        return list(self._contents.snapshot.leaves)

    def __len__(self) -> int:
        return self._core.facts()["n_entries"]

    def __repr__(self) -> str:
        return (
            f"<CFTree of {len(self)} subclusters in {self.n_features} features, "
            f"{self.absorption} threshold {self.threshold:.4g}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_state, (self._state(),)

    # The rest serves the package's other modules as well as the methods above.

    @property
    def _contents(self) -> Contents:
        contents = self._cache
        if contents is None or not contents.is_current:
            with self._rehearsal:
                contents = self._cache = Contents(self._core, self._divisors, self._cover)
        return contents

    def _unscaled(self, centers: Floats) -> Floats:
        return centers if self._divisors is None else read_only(centers * self._divisors)

    def _check_width(self, n_features: int, name: str) -> None:
        if n_features != self._n_features:
            raise ValueError(
                f"{name} has {n_features} features, but {self._n_features} are expected"
            )

    def _check_counts(self, weights: Floats | None) -> None:
        option = self._parameters.diameter_option
        if option and weights is not None and np.any(partial := (weights > 0) & (weights < 1)):
            raise ValueError(
                f"{option} needs weights that count points, but sample_weight is "
                f"{weights[partial.argmax()]} at row {partial.argmax()}. Scale the weights up"
            )

    def _rows(self, table: Table) -> core.Rows:
        self._check_width(table.n_features, "X")
        named = self._parameters.feature_scale
        if isinstance(named, dict) and table.labels is not None:
            in_order = self._parameters.for_columns(table.labels).feature_scale
            if list(in_order) != list(named):
                raise ValueError(
                    f"X has the columns {table.labels}, but feature_scale {list(named)}"
                )
        return table.rows(self._divisors, self._parameters.normalize)

    def _rows_to_insert(self, table: Table, team: core.Team) -> core.Rows:
        rows = self._rows(table)
        self._check_counts(table.weights)
        if self._parameters.order == "canonical":
            rows.use_canonical_order(team)
        return rows

    def _insert(self, rows: core.Rows, team: core.Team, in_stream: bool) -> None:
        order = self._parameters.order
        scattered = order == "representative" or (
            order == "auto" and self._parameters.threshold == "auto" and not in_stream
        )
        self._change(
            lambda tree: tree.insert(rows, scattered, team),
            self._may_refuse,
            lambda cover: cover.with_rows(rows, team),
        )

    def _insert_features(self, features: Features, n_rows: int, balls: Cover | None = None) -> None:
        self._check_counts(features.weights)
        if self._parameters.rms_diameter is not None:
            features.require_diameter(self._parameters.rms_diameter)
        with start_team(self._parameters.n_jobs) as team:
            self._change(
                lambda tree: tree.insert_features(*features, n_rows, team),
                self._may_refuse,
                lambda cover: cover.with_summary(features, balls, team),
            )

    def _change(
        self,
        change: Callable[[core.CoreTree], object],
        rehearse: bool = False,
        extend: Callable[[Cover], Cover] = lambda cover: cover,
    ) -> None:
        """A change that may be refused halfway is first tried on a copy."""
        if self._parameters.diameter is None:
            change(self._core)
            return
        with self._rehearsal:  # so that no other change comes between the steps
            cover, version = self._cover and extend(self._cover), self._core.version
            if cover is not None:
                cover.require_within(
                    self._parameters.max_subclusters, self._parameters.memory_limit
                )
            if rehearse:
                change(self.copy()._core)
            try:
                change(self._core)
            finally:  # after Ctrl-C the tree may hold some of the rows, which need their balls
                if self._core.version != version and len(self):
                    self._cover = cover

    def _state(self) -> State:
        parameters = {name: getattr(self._parameters, name) for name in TREE_PARAMETERS}
        header = {
            "n_features": self._n_features,
            "budget": list(self._budget),
            "parameters": {**parameters, "n_jobs": self._parameters.n_jobs},
        }
        arrays = {f"tree_{name}": array for name, array in self._core.state().items()}
        if self._cover is not None:
            arrays |= dict(zip(COVER_ARRAYS, self._cover.arrays, strict=True))
        return State({"tree": header}, arrays)

    @classmethod
    def _from_state(cls, state: State) -> "CFTree":
        header = state.header["tree"]
        parameters = Parameters.checked(n_clusters=None, **migrated(header["parameters"]))
        most, fewest = (
            whole_number("budget", n, 0, int(core.MAX_SUBCLUSTERS)) for n in header["budget"][:2]
        )
        budget = Budget(most, fewest, any(header["budget"][2:]))
        tree = cls._for(header["n_features"], parameters, budget)
        tree._core.restore(
            {
                name.removeprefix("tree_"): in_c_layout(array)
                for name, array in state.arrays.items()
                if name.startswith("tree_")
            }
        )
        if tree._cover is not None:
            tree._cover = tree._cover.restored([state.arrays[name] for name in COVER_ARRAYS])
        return tree

    @classmethod
    def _from_checked_state(cls, state: State) -> "CFTree":
        tree = cls._from_state(state)
        tree.check()
        return tree


def _divisors_for(feature_scale: Any, n_features: int) -> Floats | None:
    if feature_scale is None:
        return None
    if feature_scale == "standard":
        raise ValueError(
            "feature_scale='standard' needs a scan of all the rows, which partial_fit and "
            "CFTree.insert cannot make. Pass the standard deviations, or use fit or fit_batches"
        )
    if isinstance(feature_scale, dict):
        feature_scale = list(feature_scale.values())
    divisors = np.array(feature_scale, np.float64)
    if divisors.shape not in ((), (n_features,)):
        raise ValueError(f"feature_scale has {divisors.size} divisors for {n_features} features")
    return np.resize(divisors, n_features)
