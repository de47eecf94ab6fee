"""The tree as the rest of the package uses it. `CFTree` is its face for users."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._feature import CFArray
from .._input import Floats, InMemory, Preprocessor, Table, in_c_layout, read_only
from .._parameters import TREE_PARAMETERS, Parameters, migrated, whole_number
from .._runtime import core
from .._storage import ArrayReader, State
from .budget import Budget, entry_budget, new_core_tree
from .cover import Cover
from .decay import Decay
from .moments import measure
from .nodes import NodeTable
from .snapshot import Snapshot

COVER_ARRAYS = [f"cover_{name}" for name in ("middles", "radii", "centers", "weights", "sse")]


class Summary:
    """The compiled tree, with its preprocessor and any cover for max_diameter."""

    def __init__(
        self, n_features: int, parameters: Parameters, budget: Budget | None = None
    ) -> None:
        self.n_features: int = whole_number("n_features", n_features, 1, int(core.MAX_FEATURES))
        self.preprocessor = Preprocessor.create(
            n_features,
            parameters.feature_scale,
            parameters.normalize,
            parameters.order,
            parameters.missing,
        )
        self.budget = entry_budget(parameters, n_features) if budget is None else budget
        self.core = new_core_tree(parameters, n_features, self.budget)
        self.parameters = parameters.for_tree()
        self.cover: Cover | None = None
        if parameters.max_diameter is not None:
            self.cover = Cover.empty(parameters.max_diameter, n_features)
        self.decay: Decay | None = None
        if parameters.half_life is not None:
            self.decay = Decay(parameters.half_life, self.core.facts()["threshold"])
        self.takes_plain_rows = not (
            parameters.diameter or self.decay or self.preprocessor.changes_rows
        )
        self._is_capped = bool(parameters.rms_diameter or self.budget.yields)
        # Where an explicit budget meets a diameter, an insertion can fail halfway.
        self._may_refuse = self._is_capped and (
            isinstance(parameters.max_subclusters, int) or parameters.memory_limit is not None
        )
        self._lock = threading.RLock()
        self._snapshot: Snapshot | None = None
        self._nodes: tuple[int, NodeTable] | None = None

    def __len__(self) -> int:
        return self.core.facts()["n_entries"]

    @property
    def growth(self) -> float:
        """The compiled tree's weights are this many times the true ones."""
        return 1.0 if self.decay is None else self.decay.growth

    def use_means(self, means: Floats) -> None:
        self.preprocessor = replace(self.preprocessor, means=means)

    def rows_to_insert(self, table: Table, pool: core.ThreadPool) -> core.Rows:
        """For missing="mean", a tree that has no means yet takes those of this first batch."""
        if self.preprocessor.needs_means and table.n_rows:
            self.preprocessor.require_width(table.n_features, "X")
            self.use_means(measure(InMemory(table), self.parameters, pool).means(table.names))
        return self.preprocessor.rows_to_fit(table, pool)

    def use_threads(self, n_jobs: int | None) -> None:
        self.parameters = replace(self.parameters, n_jobs=n_jobs)

    def raise_budget(self, most: int) -> None:
        with self._lock:
            self.core.raise_budget(most)
            self.budget = self.budget._replace(most=max(most, self.budget.most))

    def snapshot(self) -> Snapshot:
        snapshot = self._snapshot
        if snapshot is None or snapshot.version != self.core.version:
            with self._lock:
                version = self.core.version  # read first, so that a change meanwhile makes it stale
                (kept, aside, _), facts = self.core.leaves(), self.core.facts()
                subclusters = CFArray(*map(read_only, CFArray(*kept).scaled(1 / self.growth)))
                weight = (facts["weight"] + facts["outlier_weight"]) / self.growth
                set_aside = CFArray(*aside).scaled(1 / self.growth) if len(aside[1]) else None
                snapshot = Snapshot(
                    subclusters, facts["n_rows"], weight, self.cover, version, set_aside
                )
            self._snapshot = snapshot
        return snapshot

    def nodes(self) -> NodeTable:
        if self._nodes is None or self._nodes[0] != self.core.version:
            self._nodes = (
                self.core.version,
                NodeTable(self.core.state(), self.preprocessor, self.growth),
            )
        return self._nodes[1]

    def insert(self, rows: core.Rows, pool: core.ThreadPool, in_stream: bool) -> None:
        if self.parameters.diameter_option:
            self._require_counts(rows.given_weights)
        if self.decay is not None:
            rows.require_good(pool)  # a refused batch must not age the tree
            with self._lock:
                for piece in self.decay.pieces(rows, self.core):
                    self.core.insert(piece, False, pool)
            return
        order = self.parameters.order
        scattered = order == "representative" or (
            order == "auto" and self.parameters.threshold == "auto" and not in_stream
        )
        self._change(
            lambda tree: tree.insert(rows, scattered, pool),
            self._may_refuse,
            lambda cover: cover.with_rows(rows, pool),
        )

    def insert_cfs(
        self, cfs: CFArray, n_rows: int, pool: core.ThreadPool, their_cover: Cover | None = None
    ) -> None:
        if self.parameters.diameter_option:
            self._require_counts(cfs.weights)
        if self.parameters.rms_diameter is not None:
            cfs.require_diameter(self.parameters.rms_diameter)
        self._change(
            lambda tree: tree.insert_cfs(*cfs.scaled(self.growth), n_rows, pool),
            self._may_refuse,
            lambda cover: cover.with_summary(cfs, their_cover, pool),
        )

    def load(self, subclusters: CFArray, n_rows: int, pool: core.ThreadPool) -> None:
        """Fill an empty tree with subclusters that stand in order, near ones together."""
        threshold = float(np.median(subclusters.sse)) / 2  # about what merging two halves has cost
        self.core.load(*subclusters, threshold, n_rows, pool)
        leaves = CFArray(*map(read_only, subclusters))
        self._snapshot = Snapshot(leaves, n_rows, leaves.weights.sum(), None, self.core.version)

    def merge(self, other: "Summary", pool: core.ThreadPool) -> None:
        own, theirs = self.preprocessor, other.preprocessor
        own.require_width(other.n_features, "the other tree")
        if own.normalize != theirs.normalize or not np.array_equal(own.scale, theirs.scale):
            raise ValueError("the trees differ in feature_scale or normalize")
        subclusters, aside, dropped_weight = other.core.leaves()
        cfs, outliers = (CFArray(*each).scaled(1 / other.growth) for each in (subclusters, aside))
        keeps_outliers = self.parameters.outliers
        if not keeps_outliers:
            if dropped_weight > 0:
                raise ValueError(
                    "the other tree has dropped outliers, whose weight only a tree with "
                    "outliers=True can account for"
                )
            cfs = cfs.followed_by(outliers)
        self.insert_cfs(cfs, other.core.facts()["n_rows"], pool, other.cover)
        if own.needs_means and theirs.means is not None:
            self.use_means(theirs.means)
        if keeps_outliers:
            self.core.take_outliers(
                *outliers.scaled(self.growth), dropped_weight * self.growth / other.growth
            )

    def condense(self, most: int, pool: core.ThreadPool) -> None:
        def shrink(tree: core.CoreTree) -> None:
            if not tree.condense(most, pool):
                raise ValueError(
                    f"max_diameter or rms_diameter cannot be honoured with max_subclusters={most}"
                )

        if self.parameters.split_factor is not None:
            raise ValueError("condense contradicts split_factor: it would take leaves past it")
        self._change(shrink, self._is_capped, lambda cover: cover)

    def check(self) -> None:
        if fault := self.core.fault():
            raise AssertionError(f"the tree is corrupt: {fault}")

    def copy(self) -> "Summary":
        return Summary.from_state(self.state())

    def __reduce__(self) -> tuple[Any, ...]:
        return Summary.from_state, (self.state(),)

    def state(self) -> State:
        header: dict[str, Any] = {
            "n_features": self.n_features,
            "budget": list(self.budget),
            "parameters": self.parameters.as_dict((*TREE_PARAMETERS, "n_jobs")),
        }
        with self._lock:
            arrays = {f"tree_{name}": array for name, array in self.core.state().items()}
            if self.decay is not None:
                header["age"] = self.decay.age
            if self.preprocessor.means is not None:
                arrays["means"] = self.preprocessor.means[None]
            if self.cover is not None:
                arrays |= dict(zip(COVER_ARRAYS, self.cover.arrays, strict=True))
        return State({"tree": header}, arrays)

    @classmethod
    def from_state(cls, state: State, check: bool = False) -> "Summary":
        """`check` is for files, whose values are not trusted."""
        header = state.header["tree"]
        parameters = Parameters.checked(n_clusters=None, **migrated(header["parameters"]))
        most, fewest = (
            whole_number("budget", n, 0, int(core.MAX_SUBCLUSTERS)) for n in header["budget"][:2]
        )
        summary = cls(
            header["n_features"], parameters, Budget(most, fewest, any(header["budget"][2:]))
        )
        arrays = {name: in_c_layout(array) for name, array in state.arrays.items()}
        summary.core.restore({name.removeprefix("tree_"): arrays[name] for name in arrays})
        if summary.cover is not None:
            summary.cover = summary.cover.restored([arrays[name] for name in COVER_ARRAYS])
        if summary.decay is not None:
            summary.decay.age = whole_number("age", header["age"], 0, summary.decay.epoch)
        if "means" in arrays:
            summary.use_means(ArrayReader(arrays, summary.n_features).centers("means")[0])
        if check:
            summary.check()
        return summary

    def _require_counts(self, weights: Floats | None) -> None:
        if weights is not None and np.any(partial := (weights > 0) & (weights < 1)):
            raise ValueError(
                f"{self.parameters.diameter_option} needs weights that count points, but "
                f"sample_weight is {weights[partial.argmax()]} at row {partial.argmax()}. "
                "Scale the weights up"
            )

    def _change(
        self,
        change: Callable[[core.CoreTree], object],
        may_refuse: bool,
        extend: Callable[[Cover], Cover],
    ) -> None:
        """A change that may be refused halfway is first tried on a copy."""
        if self.parameters.diameter is None:
            change(self.core)
            return
        with self._lock:  # so that no other change comes between the steps
            cover, version = self.cover and extend(self.cover), self.core.version
            if cover is not None:
                cover.require_within(self.parameters.max_subclusters, self.parameters.memory_limit)
            if may_refuse:
                change(self.copy().core)
            try:
                change(self.core)
            finally:  # after Ctrl-C the tree may hold some of the rows, which need their balls
                if self.core.version != version and len(self):
                    self.cover = cover
