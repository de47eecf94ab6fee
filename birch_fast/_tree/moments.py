"""The scan before the tree: each feature's mean and standard deviation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._feature import CFArray
from .._input import Floats, Preprocessor, Source
from .._parameters import Parameters
from .._runtime import core, phase


class Moments(NamedTuple):
    weight: float
    features: CFArray  # a CF for each, of the values that are not missing

    def joined(self, other: "Moments") -> "Moments":
        each = np.arange(len(self.features.weights))
        both = self.features.followed_by(other.features)
        return Moments(self.weight + other.weight, both.pooled(np.r_[each, each], len(each)))

    def means(self, names: list[str] | None) -> Floats:
        if self.weight and not self.features.weights.all():
            column = int(self.features.weights.argmin())
            raise ValueError(
                f"column {names[column] if names else column!r} has no values to take the mean of"
            )
        return self.features.centers[:, 0].copy()

    def deviations(self) -> Floats:
        """1 where a feature is constant but for rounding."""
        spread = np.sqrt(self.features.sse / (self.weight or 1))
        return np.where(spread > 1e-15 * np.abs(self.features.centers[:, 0]), spread, 1.0)


def measure(source: Source, parameters: Parameters, pool: core.ThreadPool) -> Moments:
    plain = Preprocessor.create(
        source.header().n_features, None, False, parameters.order, parameters.missing
    )
    if plain.needs_means:
        plain = replace(plain, missing=core.Missing.KEEP)
    with phase(pool, parameters.progress, "measuring the features", source.n_rows):
        return source.fold(plain, _moments_of, Moments.joined, pool)


def _moments_of(rows: core.Rows, pool: core.ThreadPool) -> Moments:
    weight, weights, means, sse = rows.moments(pool)
    return Moments(weight, CFArray(means[:, None], weights, sse))
