# Clusters that follow a stream between two global steps, as in MacQueen's k-means (1967).


def add_to_clusters(
    const double[:, ::1] centers, const double[::1] weights, const double[::1] radii, double kept,
    const double[:, ::1] sums,
):
    """Add a scan's sums to clusters that keep the share `kept` of their weight.

    Returns the centres, weights and radii, the error, the earlier weight and the added one.
    Only with offsets in the sums do the centres, the radii and the error change.
    """
    cdef intp i, k = centers.shape[0], d = centers.shape[1]
    cdef bint moves = sums.shape[1] == d + 2
    if not k == weights.shape[0] == radii.shape[0] == sums.shape[0] or (k and sums.shape[1] < 2):
        raise ValueError("the sums do not fit the clusters")
    cdef double[:, ::1] means = np.empty((k, d)) if moves else None
    cdef double[::1] totals = np.empty(k), spreads = np.empty(k)
    cdef double sse, factor, inertia = 0, before = 0, added = 0
    cdef intp feature
    for i in range(k):
        totals[i], spreads[i] = weights[i] * kept + sums[i, 0], radii[i]
        before, added = before + weights[i], added + sums[i, 0]
        if not moves:
            continue
        # The earlier rows have no offset from their centre, so the sums can simply grow.
        factor = 1 / totals[i] if totals[i] > DBL_MIN else 0
        for feature in range(d):
            means[i, feature] = centers[i, feature] + factor * sums[i, 2 + feature]
        sse = weights[i] * kept * radii[i] ** 2 + sums[i, 1]
        sse = max(sse - totals[i] * sq_distance(&means[i, 0], &centers[i, 0], d), 0)
        spreads[i], inertia = sqrt(sse * factor), inertia + sse
    return means.base if moves else centers.base, totals.base, spreads.base, inertia, before, added
