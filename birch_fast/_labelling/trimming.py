"""What leaving out the outliers does to a cluster's measured spread."""


def kept_variance(limit: float, n_features: int) -> float:
    """The share of a Gaussian's variance that its rows within a squared distance show.

    `limit` is in standard deviations. Without this correction, each scan would measure a
    narrower cluster than the last, and leave out more rows.
    """
    from scipy.special import hyp1f1  # slow to import, and seldom needed

    if limit > 4 * n_features + 100:
        return 1.0
    # The ratio of the chi-square distribution functions with n + 2 and n degrees of freedom.
    return max(float(1 - 1 / hyp1f1(1, n_features / 2 + 1, limit / 2)), 1e-6)
