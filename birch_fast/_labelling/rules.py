"""The interface of a labelling rule, and the usual rule."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._input import Floats, Indices, in_c_layout, rows_of
from .._runtime import core


class Rule(ABC):
    """Gives each row a cluster. A rule is a frozen dataclass of arrays, in scaled units."""

    @abstractmethod
    def scan(self, rows: core.Rows, pool: core.ThreadPool, **wanted: Any) -> tuple[Floats, float]:
        """Run `core.Centers.scan`, which takes the keywords, with this rule's choices."""

    @abstractmethod
    def renumbered(self, ids: Indices, count: int) -> "Rule":
        """The rule that gives `ids[c]` where this one gives c. There are then `count` ids."""

    def label(self, rows: core.Rows, pool: core.ThreadPool) -> Indices:
        labels = np.empty(len(rows), np.intp)
        self.scan(rows, pool, labels=labels)
        return labels

    def label_points(self, points: Floats, pool: core.ThreadPool) -> Indices:
        return self.label(rows_of(points), pool)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            vars(self)[name] = in_c_layout(value) if isinstance(value, np.ndarray) else value


@dataclass(frozen=True, eq=False)
class NearestTarget(Rule):
    """A row takes the cluster of its exact nearest target."""

    targets: Floats
    target_labels: Indices | None = None  # None where the targets are the clusters' centres
    reaches: Floats | None = None  # for each target, the squared distance at which outliers begin

    @cached_property
    def _index(self) -> core.Centers:
        return core.Centers(self.targets)

    def scan(self, rows: core.Rows, pool: core.ThreadPool, **wanted: Any) -> tuple[Floats, float]:
        return self._index.scan(
            rows, pool, clusters=self.target_labels, reaches=self.reaches, **wanted
        )

    def renumbered(self, ids: Indices, count: int) -> "NearestTarget":
        if self.target_labels is not None:
            return replace(self, target_labels=np.append(ids, -1)[self.target_labels])
        if count > len(ids):
            return NearestTarget(self.targets, ids)
        return NearestTarget(self.targets[np.argsort(ids)])
