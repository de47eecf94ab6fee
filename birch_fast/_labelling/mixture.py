"""The rule of shape="elliptical": a row takes the most likely component of a Gaussian mixture."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._input import Floats, Indices
from .._runtime import core
from .rules import Rule


class Expectation(NamedTuple):
    """What an E-step adds up."""

    likelihood: float  # its log
    sums: Floats  # for each component: weight, offsets from its mean, and their products

    def joined(self, other: "Expectation") -> "Expectation":
        return Expectation(self.likelihood + other.likelihood, self.sums + other.sums)


@dataclass(frozen=True, eq=False)
class Mixture(Rule):
    means: Floats
    covariances: Floats
    shares: Floats
    limit: float = np.inf  # the squared Mahalanobis distance at which outliers begin

    @cached_property
    def _arguments(self) -> tuple[Floats, Floats, Floats, float]:
        d = self.means.shape[1]
        # Factored as correlations, so that the features' units cost no digits.
        scales = np.sqrt(np.einsum("kii->ki", self.covariances))[:, None, :]
        factors = np.linalg.cholesky(self.covariances / scales / scales.transpose(0, 2, 1))
        whiteners = np.zeros((len(self.means), -(-d // 4) * 4, d))
        whiteners[:, :d] = np.tril(np.linalg.inv(factors)) / scales
        constants = np.log(np.einsum("kii->ki", whiteners[:, :d]) / np.sqrt(2 * np.pi)).sum(axis=1)
        with np.errstate(divide="ignore"):
            return self.means, whiteners, constants + np.log(self.shares), self.limit

    def scan(self, rows: core.Rows, pool: core.ThreadPool, **wanted: Any) -> tuple[Floats, float]:
        if wanted.get("labels") is None:
            wanted["labels"] = np.empty(len(rows), np.intp)
        core.e_step(rows, *self._arguments, pool, labels=wanted["labels"])
        identity = np.arange(len(self.means))
        return core.Centers(self.means).scan(
            rows, pool, clusters=identity, is_labelled=True, **wanted
        )

    def probabilities(self, rows: core.Rows, pool: core.ThreadPool) -> Floats:
        probabilities = np.empty((len(rows), len(self.means)))
        core.e_step(rows, *self._arguments, pool, probabilities=probabilities)
        return probabilities

    def expect(self, rows: core.Rows, pool: core.ThreadPool) -> Expectation:
        return Expectation(*core.e_step(rows, *self._arguments, pool, adds_up=True))

    def renumbered(self, ids: Indices, count: int) -> "Mixture":
        """Of components that get one id, the largest stays."""
        order, chosen = np.argsort(self.shares)[::-1], np.full(count, -1)
        taken, first = np.unique(ids[order], return_index=True)
        chosen[taken] = order[first]
        shares = np.where(chosen >= 0, self.shares[chosen], 0)
        return replace(
            self, means=self.means[chosen], covariances=self.covariances[chosen],
            shares=shares / shares.sum(),
        )  # fmt: skip
