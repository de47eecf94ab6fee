# The paper's diameter at every node of a dendrogram.


def widest_diameters(
    const double[:, ::1] linkage, const double[:, ::1] leaf_centers, leaf_weights, leaf_sse
):
    """For every node, leaves first: the widest diameter at or below it."""
    cdef intp i, a = 0, b = 0, n = leaf_centers.shape[0], d = leaf_centers.shape[1]
    cdef double[:, ::1] centers = np.array(leaf_centers)
    cdef double[::1] weights = np.resize(leaf_weights, 2 * n - 1)
    cdef double[::1] sse = np.resize(leaf_sse, 2 * n - 1), widest = np.empty(2 * n - 1)
    cdef intp[::1] homes = np.arange(2 * n - 1)  # the row of `centers` that each node uses
    cdef double* center
    cdef double* other
    with nogil:
        for i in range(2 * n - 1):
            if i >= n:
                a, b = <intp>linkage[i - n, 0], <intp>linkage[i - n, 1]
                homes[i], weights[i], sse[i] = homes[a], weights[a], sse[a]
                center, other = &centers[homes[a], 0], &centers[homes[b], 0]
                add_cf(
                    center, &weights[i], &sse[i], CF(other, weights[b], sse[b]),
                    sq_distance(center, other, d), d,
                )
            widest[i] = sqrt(measure(INTRACLUSTER, 0, weights[i], sse[i], 0, 0))
            if i >= n:
                widest[i] = max(widest[i], widest[a], widest[b])
    return widest.base
