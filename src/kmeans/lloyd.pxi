# Lloyd's steps on weighted points: k-means on the subclusters.

cdef enum:
    MAX_LLOYD_STEPS = 50  # in a row

cdef struct KMeans:
    intp n_points
    intp n_features
    Row* points       # the subclusters; a slot is a cluster
    double* sq_distances      # from each to its cluster's centre
    intp n_centers
    double* centers
    intp n_previous
    double* previous  # the centres that the points were last given to
    double* weights   # of the clusters
    double* errors    # their sums of weighted squared distances
    double* offsets   # their sums of weighted offsets
    Keyed* ranking
    double inner_sse  # within the points, where no clustering of them can change it
    intp steps_left
    Threads* threads


cdef int match_points(
    const double* centers, intp k, Row* points, intp n, double* sq_distances, Threads* threads
) except -1 nogil:
    cdef Arena arena = Arena(NULL)
    cdef Index index
    if k == 0 or n == 0:
        return 0
    cdef intp d = points.n_values
    try:
        build_index(&index, &arena, centers, k, d, effort_repaid(k, d, n // 4), False, threads)
        match_all(&index, points, n, sq_distances, threads)
    finally:
        free_arena(&arena)
    return 0


cdef double assign_points(KMeans* kmeans) except -1 nogil:
    """Give each point to its nearest centre, and return the error."""
    cdef intp i, slot, k = kmeans.n_centers, d = kmeans.n_features
    cdef double error = 0
    cdef const Row* point
    match_points(
        kmeans.centers, k, kmeans.points, kmeans.n_points, kmeans.sq_distances, kmeans.threads
    )
    memset(kmeans.weights, 0, k * sizeof(double))
    memset(kmeans.errors, 0, k * sizeof(double))
    memset(kmeans.offsets, 0, k * d * sizeof(double))
    for i in range(kmeans.n_points):
        point, slot = &kmeans.points[i], kmeans.points[i].slot
        kmeans.weights[slot] += point.weight
        kmeans.errors[slot] += point.weight * kmeans.sq_distances[i]
        error += point.weight * kmeans.sq_distances[i]
        add_difference(
            kmeans.offsets + slot * d, point.weight, point.values, kmeans.centers + slot * d, d
        )
    kmeans.steps_left -= 1
    checkpoint(kmeans.threads)
    return error


cdef intp costliest_point(const KMeans* kmeans, intp cluster) noexcept nogil:
    """The point that adds most to a cluster's error; to any cluster's, for -1."""
    cdef intp i, costliest = 0
    cdef double cost, most = -1
    for i in range(kmeans.n_points):
        cost = kmeans.points[i].weight * kmeans.sq_distances[i]
        if cluster in (-1, kmeans.points[i].slot) and cost > most:
            costliest, most = i, cost
    return costliest


cdef double move_centers(KMeans* kmeans) noexcept nogil:
    """Move each centre to its points' mean, and return what that gains."""
    cdef intp slot, feature, point, d = kmeans.n_features
    cdef double own_gain, gain = 0
    cdef double* offset
    for slot in range(kmeans.n_centers):
        offset = kmeans.offsets + slot * d
        if kmeans.weights[slot] == 0:
            point = costliest_point(kmeans, -1)
            copy_values(kmeans.centers + slot * d, kmeans.points[point].values, d)
            gain += kmeans.points[point].weight * kmeans.sq_distances[point]
            kmeans.sq_distances[point], kmeans.n_previous = 0, 0
            continue
        multiply(offset, 1 / kmeans.weights[slot], d)
        own_gain = kmeans.weights[slot] * squared_norm(offset, d)
        gain += own_gain
        for feature in range(d if own_gain > 1e-12 * kmeans.errors[slot] else 0):  # not rounding
            kmeans.centers[slot * d + feature] += offset[feature]
    return gain


cdef double lloyd(KMeans* kmeans, double tolerance) except -1 nogil:
    """Step until the gain is below a share of the whole error, and return the points' error."""
    cdef double error = 0, gain
    cdef intp _step
    for _step in range(MAX_LLOYD_STEPS):
        error = assign_points(kmeans)
        gain = move_centers(kmeans)
        error = max(error - gain, 0)
        if gain <= tolerance * (error + kmeans.inner_sse):
            break
    return error
