"""half_life: the clock by which a tree's weights fade."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from .._runtime import core
from .._tuning import SHORTEST_EPOCH

FORGOTTEN = 64  # half-lives, after which a row is lost in the rounding of any sum


@dataclass
class Decay:
    """The tree's weights are `growth` times the true ones, until they are scaled back."""

    half_life: float
    least_threshold: float  # squared
    age: int = 0  # rows since they last were

    @property
    def growth(self) -> float:
        return 2.0 ** (self.age / self.half_life)

    @property
    def epoch(self) -> int:
        """Rows between two scalings."""
        return math.ceil(min(max(SHORTEST_EPOCH, self.half_life), 8 * self.half_life, 2**62))

    @property
    def memory(self) -> int:
        """As many rows of equal weight would be as informative."""
        return math.ceil(min(2 * self.half_life / math.log(2), 2**62))

    def pieces(self, rows: core.Rows, tree: core.CoreTree) -> Iterator[core.Rows]:
        """The rows with their growing weights, to insert in turn. The tree fades between them."""
        places = rows.present()  # an absent row ages nothing
        n_rows = len(rows) if places is None else len(places)
        start = int(max(n_rows - FORGOTTEN * self.half_life - 1, 0)) // self.epoch * self.epoch
        if start and rows.given_weights is None:
            tree.fade(2.0**-FORGOTTEN, self.least_threshold, self.memory)
        else:
            start = 0
        while start < n_rows:
            if self.age >= self.epoch:
                tree.fade(1 / self.growth, self.least_threshold, self.memory)
                self.age = 0
            n = min(self.epoch - self.age, n_rows - start, 2**20)
            first, step = (self.age + 1) / self.half_life, 1 / self.half_life
            if places is None:
                piece = core.aged(rows, start, n, first, step)
            else:
                own = places[start : start + n]
                piece = core.aged(rows, own[0], own[-1] + 1 - own[0], first, step, own)
            start, self.age = start + n, self.age + n
            yield piece

    def as_of_the_last(self, rows: core.Rows) -> tuple[core.Rows, float]:
        """The rows with their true weights, and what is left of those before them."""
        places, step = rows.present(), 1 / self.half_life
        n_rows = len(rows) if places is None else len(places)
        aged = core.aged(rows, 0, len(rows), (1 - n_rows) * step, step, places)
        return aged, 2.0 ** (-n_rows * step)
