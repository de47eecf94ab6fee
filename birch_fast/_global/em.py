"""Expectation-maximisation for a Gaussian mixture, with covariances that cannot become singular."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._feature import CFArray
from .._input import Floats, Indices
from .._labelling import Expectation, Mixture
from .._labelling.trimming import kept_variance

VARIANCE_FLOOR = 1e-6  # of a feature's variance within the clusters
SIZE_PRIOR_ROWS = 20  # with about so many, a cluster that seems tight begins to be believed
SIZE_MARGIN = 10  # times its own variance, at least: only far tighter clusters get a smaller prior


class Estimator(NamedTuple):
    """The M-step. A covariance is drawn towards the clusters' pooled one, if it has few rows."""

    rows_per_weight: float  # how many rows a unit of weight stands for
    total_variances: Floats  # of each feature
    inner_variances: Floats | float = 0.0  # of a feature within the subclusters, for each cluster
    limit: float = np.inf

    def from_labels(self, points: CFArray, labels: Indices) -> Mixture:
        clusters = points.pooled(labels, int(labels.max()) + 1)
        offsets = (points.centers - clusters.centers[labels]) * np.sqrt(points.weights)[:, None]
        own = [offsets[labels == label] for label in range(len(clusters.weights))]
        scatters = np.array([each.T @ each for each in own])
        return self._mixture(
            clusters.centers, scatters / clusters.weights[:, None, None], clusters.weights
        )

    def improved(self, mixture: Mixture, sums: Floats) -> Mixture:
        count, d = mixture.means.shape
        weights = np.maximum(sums[:, 0], 1e-300)
        steps = sums[:, 1 : 1 + d] / weights[:, None]
        lower = np.tril(sums[:, 1 + d :].reshape(count, d, d)) / weights[:, None, None]
        scatters = (
            lower + np.tril(lower, -1).transpose(0, 2, 1) - steps[:, :, None] * steps[:, None]
        )
        # After a very long step, rounding leaves errors that could make a variance negative.
        np.einsum("kii->ki", scatters)[:] += 1e-10 * steps**2
        if mixture.limit < np.inf:
            scatters /= kept_variance(mixture.limit, d)
        # A cluster that has next to no rows, as in a sample, stays as it is and does not die.
        starved = weights * self.rows_per_weight < 0.5
        steps[starved], scatters[starved] = 0, mixture.covariances[starved]
        weights[starved] = mixture.shares[starved] * weights.sum()
        return self._mixture(mixture.means + steps, scatters, weights)

    def descend(
        self,
        mixture: Mixture,
        expect: Callable[[Mixture], Expectation],
        most: int,
        tolerance: float,
    ) -> tuple[Mixture, float]:
        """Steps until the mean log-likelihood, which is returned too, gains too little."""
        best = -np.inf
        for _ in range(most):
            likelihood, sums = expect(mixture)
            if not sums[:, 0].any():  # every row is an outlier
                break
            before, best = best, likelihood / sums[:, 0].sum()
            mixture = self.improved(mixture, sums)
            if best - before < tolerance:
                break
        return mixture, best

    def _mixture(self, means: Floats, scatters: Floats, weights: Floats) -> Mixture:
        d, shares = means.shape[1], weights / weights.sum()
        variances = np.maximum(np.einsum("kii->ki", scatters), 0) + self.inner_variances
        # Only where no cluster varies does the total set the scale: one far row can swell it.
        is_flat = np.all(variances <= 1e-24 * means**2, axis=0)
        floors = np.where(is_flat, 1e-12, 1e-100) * self.total_variances
        within = np.maximum(shares @ variances, floors)
        # A constant feature says nothing, whatever variance it is given.
        within = np.where(within > 1e-290, within, within.mean() if within.mean() > 1e-290 else 1)
        n_rows = np.maximum(weights * self.rows_per_weight, 1e-100)
        # Drawn towards their diagonals, small clusters of correlated features would grow wide in
        # directions where no row lies, and lose all their rows to the large ones.
        pooled = (1 - _pull(n_rows.sum(), d)) * np.tensordot(shares, scatters, 1)
        np.fill_diagonal(pooled, within)
        pull, sizes = _pull(n_rows, d), _sizes(np.mean(variances / within, axis=1), n_rows)
        covariances = (1 - pull)[:, None, None] * scatters + (pull * sizes)[:, None, None] * pooled
        diagonal = (1 - pull)[:, None] * variances + np.outer(pull * sizes + VARIANCE_FLOOR, within)
        np.einsum("kii->ki", covariances)[:] = diagonal * (1 + 1e-9)
        return Mixture(means, covariances, shares, self.limit)


def _pull(n_rows: Floats, n_features: int) -> Floats:
    """The share of an estimate that its prior takes."""
    prior_rows = n_features * np.minimum(n_features / n_rows, 1)
    return prior_rows / (prior_rows + n_rows)


def _sizes(ratios: Floats, n_rows: Floats) -> Floats:
    """Of the priors, given each cluster's variance over the pooled one.

    They lie halfway, but many rows can show that a cluster is far tighter than the others.
    """
    trust = n_rows / (n_rows + SIZE_PRIOR_ROWS)
    return np.minimum((ratios + 1) / 2, SIZE_MARGIN * np.maximum(ratios, VARIANCE_FLOOR) ** trust)
