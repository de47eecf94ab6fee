"""How ordinary a row is among the fitted rows, judged from the subclusters alone."""

from typing import NamedTuple

import numpy as np

from .._feature import CFArray
from .._input import Floats, in_c_layout
from .._runtime import core
from .._tuning import SCORE_NEIGHBOURHOOD, SCORE_SOFTENING


class Scorer(NamedTuple):
    """A score is minus the root of a harmonic mean of squared distances to the fitted rows.

    Near rows count most in such a mean, so it follows every mode of the data. The softening keeps
    an anomaly from vouching for itself.
    """

    centers: Floats
    shares: Floats
    softening: Floats  # added to the squared distance from each centre

    @classmethod
    def of(cls, subclusters: CFArray) -> "Scorer":
        total = subclusters.weights.sum()
        reach = core.measure_reach(*subclusters, SCORE_NEIGHBOURHOOD * total)
        softening = subclusters.radii**2 + max(SCORE_SOFTENING * reach, 1e-300)
        return cls(subclusters.centers, subclusters.weights / total, softening)

    def score(self, rows: core.Rows, pool: core.ThreadPool) -> Floats:
        if rows.scored is None or rows.scored[0] is not self:
            centers = in_c_layout(self.centers)
            sums = core.inverse_square_sums(rows, centers, self.shares, self.softening, pool)
            rows.scored = self, np.negative(np.power(sums, -0.5, out=sums), out=sums)
        return rows.scored[1]

    def lowest_scores(
        self, weight: float, rows: core.Rows, pool: core.ThreadPool
    ) -> "LowestScores":
        return LowestScores.among(self.score(rows, pool), rows.row_weights(0, len(rows)), weight)


class LowestScores(NamedTuple):
    """The lowest scores so far, in order, as far as one row past a given weight."""

    scores: Floats
    weights: Floats
    weight: float

    @classmethod
    def among(cls, scores: Floats, weights: Floats, weight: float) -> "LowestScores":
        scores, weights = (
            (scores, weights) if weights.all() else (scores[weights > 0], weights[weights > 0])
        )
        enough = int(min(weight / max(weights.min(initial=1), 1e-300) + 2, len(scores)))
        if enough < len(scores):
            chosen = np.argpartition(scores, enough)[:enough]
            scores, weights = scores[chosen], weights[chosen]
        order = np.argsort(scores, kind="stable")
        order = order[
            : np.searchsorted(np.cumsum(weights[order]), weight * (1 + 1e-12), "right") + 1
        ]
        return cls(scores[order], weights[order], weight)

    def joined(self, other: "LowestScores") -> "LowestScores":
        scores, weights = np.r_[self.scores, other.scores], np.r_[self.weights, other.weights]
        return self.among(scores, weights, self.weight)

    @property
    def cutoff(self) -> float:
        """The rows that score less than this have at most the given weight."""
        return float(self.scores[-1])
