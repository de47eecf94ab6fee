"""How ordinary a row is among the fitted rows, judged from the subclusters alone."""

from typing import NamedTuple

import numpy as np

from .._feature import CFArray
from .._input import Floats, in_c_layout, rows_of
from .._runtime import core
from .._tuning import (
    HEAP_FACTOR,
    MOST_JUNK,
    SCORE_NEIGHBOURHOOD,
    SCORE_SOFTENING,
    SELF_SOFTENING,
    SEPARATE_LEAP,
    SEPARATE_SHARES,
    SIMULATED_ROWS,
)


def share_of_a_group(subclusters: CFArray) -> float | None:
    """Where the rows form many separate groups, about the share of the weight that one holds.

    The distance within which a row finds a given weight leaps once its own group is used up.
    """
    shares = np.geomspace(*SEPARATE_SHARES)
    reaches = core.usual_reaches(*subclusters, shares * subclusters.weights.sum())
    leaps = np.flatnonzero(reaches[1:] > SEPARATE_LEAP**2 * reaches[:-1])
    return float(shares[leaps[0]]) if len(leaps) else None


def _reaches(subclusters: CFArray, weight: float) -> Floats:
    """For each subcluster, the squared distance within which most rows find so much weight.

    Far junk can take nearly all the subclusters. The few others are then measured by themselves.
    """
    weights, wanted = subclusters.weights, np.array([weight])
    reaches = np.repeat(core.usual_reaches(*subclusters, wanted), len(weights))
    is_heavy = (weights > HEAP_FACTOR * np.quantile(weights, 0.9)) & (subclusters.sse > 0)
    if weights[is_heavy].sum() > (1 - MOST_JUNK) * weights.sum():
        reaches[is_heavy] = core.usual_reaches(*subclusters.subset(is_heavy), wanted)
    return reaches


class Scorer(NamedTuple):
    """A score is minus the root of a power mean of squared distances to the fitted rows.

    Near rows count most in such a mean, so it follows every mode of the data. The softening keeps
    an anomaly from vouching for itself.
    """

    centers: Floats
    shares: Floats
    softening: Floats  # added to the squared distance from each centre
    power: float  # of their inverses: 1, or 2 where the many far groups would drown a row's own

    @classmethod
    def of(cls, subclusters: CFArray, group_share: float | None, n_rows: int) -> "Scorer":
        """`group_share` is the result of `share_of_a_group`."""
        total = subclusters.weights.sum()
        share, soft, power = SCORE_NEIGHBOURHOOD, SCORE_SOFTENING[0], 1.0
        if group_share is not None:
            share, soft, power = group_share / 2, SCORE_SOFTENING[1], 2.0
        soft = max(soft, SELF_SOFTENING / max(share * n_rows, 1))
        reaches = _reaches(subclusters, share * total)
        softening = subclusters.radii**2 + np.maximum(soft * reaches, 1e-300)
        return cls(subclusters.centers, subclusters.weights / total, softening, power)

    def score(self, rows: core.Rows, pool: core.ThreadPool) -> Floats:
        if rows.scored is None or rows.scored[0] is not self:
            is_squared = self.power == 2
            unit = max(self.softening.min(), 1e-150) if is_squared else 1  # or squares overflow
            factors, centers = self.shares ** (1 / self.power) * unit, in_c_layout(self.centers)
            sums = core.inverse_sums(rows, centers, factors, self.softening, is_squared, pool)
            np.power(np.maximum(sums, 1e-305, out=sums), -0.5 / self.power, out=sums)
            rows.scored = self, np.multiply(sums, -np.sqrt(unit), out=sums)
        return rows.scored[1]

    def lowest_scores(
        self, weight: float, rows: core.Rows, pool: core.ThreadPool
    ) -> "LowestScores":
        return LowestScores.among(self.score(rows, pool), rows.row_weights(0, len(rows)), weight)

    def likely_lowest_scores(
        self, share: float, subclusters: CFArray, pool: core.ThreadPool
    ) -> "LowestScores":
        """Without the rows: those of a Gaussian in the place of each subcluster."""
        centers, weights, _ = subclusters
        n, rng = len(weights), np.random.default_rng(0)
        # Neighbours in a leaf differ in the directions in which the rows themselves vary.
        directions = rng.permutation(centers - np.roll(centers, 1, 0)) * rng.choice([-1, 1], (n, 1))
        directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-300)
        cosines = np.einsum("ij,ij->i", directions, np.roll(directions, 1, 0))
        dimension = 1 / max(np.mean(cosines**2), 1 / subclusters.n_features)
        # Distances are drawn evenly, far ones too, and weighted by how likely they are.
        n_draws = int(np.clip(SIMULATED_ROWS // n, 2, 16))
        normals = -2.5 + 7 * (np.arange(n_draws)[:, None] + rng.random(n)) / n_draws
        chances = np.exp(-(normals**2) / 2) * weights
        variance = 2 / (9 * dimension)  # of the cube root of a chi-square, by Wilson and Hilferty
        lengths = np.maximum(1 - variance + normals * np.sqrt(variance), 0) ** 1.5
        scores = [
            self.score(rows_of(centers + np.roll(directions, i, 0) * each[:, None]), pool)
            for i, each in enumerate(lengths * subclusters.radii)
        ]
        return LowestScores.among(np.concatenate(scores), chances.ravel(), share * chances.sum())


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
