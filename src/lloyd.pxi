# Lloyd's steps on weighted points: k-means on the subclusters.

cdef enum:
    MAX_LLOYD_STEPS = 50  # in a row

cdef struct Polish:
    intp n_points
    intp n_features
    Row* points       # the subclusters; a slot is a cluster
    double* gaps      # from each to its cluster's centre
    intp n_centers
    double* centers
    intp n_previous
    double* previous  # the centres that the points were last given to
    double* weights   # of the clusters
    double* errors    # their sums of weighted gaps
    double* offsets   # their sums of weighted offsets
    Keyed* ranking
    double inner_sse  # within the points, where no clustering of them can change it
    intp steps_left
    Crew* crew


cdef int match_points(
    const double* centers, intp k, Row* points, intp n, double* gaps, Crew* crew
) except -1 nogil:
    cdef Pool pool = Pool(NULL)
    cdef Index index
    if k == 0 or n == 0:
        return 0
    cdef intp d = points.n_values
    try:
        build_index(&index, &pool, centers, k, d, effort_repaid(k, d, n // 4), False, crew)
        match_all(&index, points, n, gaps, crew)
    finally:
        drain(&pool)
    return 0


cdef inline bint has_moved(const Polish* polish, intp slot) noexcept nogil:
    cdef intp d = polish.n_features
    return slot >= min(polish.n_centers, polish.n_previous) or memcmp(
        polish.centers + slot * d, polish.previous + slot * d, d * sizeof(double)
    ) != 0


cdef int rematch_points(Polish* polish, intp n_moved, Pool* pool) except -1 nogil:
    """A point whose centre has stayed can be won only by one that has moved."""
    cdef intp i, at, n = polish.n_points, d = polish.n_features, n_loose = 0, n_held = 0
    cdef double* moved = take_doubles(pool, n_moved * d)
    cdef intp* moved_slots = take_indices(pool, n_moved)
    cdef Row* rows = <Row*>take(pool, n, sizeof(Row))
    cdef intp* places = take_indices(pool, n)
    cdef double* gaps = take_doubles(pool, n)
    at = 0
    for i in range(polish.n_centers):
        if has_moved(polish, i):
            copy_values(moved + at * d, polish.centers + i * d, d)
            moved_slots[at] = i
            at += 1
    for i in range(n):
        if has_moved(polish, polish.points[i].slot):
            at, n_loose = n_loose, n_loose + 1
        else:
            at, n_held = n - 1 - n_held, n_held + 1
        rows[at], places[at], gaps[at] = polish.points[i], i, INFINITY
    match_points(polish.centers, polish.n_centers, rows, n_loose, gaps, polish.crew)
    match_points(moved, n_moved, rows + n_loose, n_held, gaps + n_loose, polish.crew)
    for at in range(n):
        i = places[at]
        if at < n_loose or gaps[at] < polish.gaps[i]:
            polish.points[i].slot = rows[at].slot if at < n_loose else moved_slots[rows[at].slot]
            polish.gaps[i] = gaps[at]
    return 0


cdef double assign_points(Polish* polish) except -1 nogil:
    """Give each point to its nearest centre, and return the error."""
    cdef Pool pool = Pool(NULL)
    cdef intp i, slot, n_moved = 0, k = polish.n_centers, d = polish.n_features
    cdef double error = 0
    cdef const Row* point
    for slot in range(k):
        n_moved += has_moved(polish, slot)
    try:
        if 3 * n_moved + 64 < k:
            rematch_points(polish, n_moved, &pool)
        else:
            match_points(
                polish.centers, k, polish.points, polish.n_points, polish.gaps, polish.crew
            )
    finally:
        drain(&pool)
    copy_values(polish.previous, polish.centers, k * d)
    polish.n_previous = k
    memset(polish.weights, 0, k * sizeof(double))
    memset(polish.errors, 0, k * sizeof(double))
    memset(polish.offsets, 0, k * d * sizeof(double))
    for i in range(polish.n_points):
        point, slot = &polish.points[i], polish.points[i].slot
        polish.weights[slot] += point.weight
        polish.errors[slot] += point.weight * polish.gaps[i]
        error += point.weight * polish.gaps[i]
        add_difference(
            polish.offsets + slot * d, point.weight, point.values, polish.centers + slot * d, d
        )
    polish.steps_left -= 1
    checkpoint(polish.crew)
    return error


cdef intp costliest_point(const Polish* polish, intp cluster) noexcept nogil:
    """The point that adds most to a cluster's error; to any cluster's, for -1."""
    cdef intp i, costliest = 0
    cdef double cost, most = -1
    for i in range(polish.n_points):
        cost = polish.points[i].weight * polish.gaps[i]
        if cluster in (-1, polish.points[i].slot) and cost > most:
            costliest, most = i, cost
    return costliest


cdef double move_centers(Polish* polish) noexcept nogil:
    """Move each centre to its points' mean, and return what that gains."""
    cdef intp slot, feature, point, d = polish.n_features
    cdef double own_gain, gain = 0
    cdef double* offset
    for slot in range(polish.n_centers):
        offset = polish.offsets + slot * d
        if polish.weights[slot] == 0:
            point = costliest_point(polish, -1)
            copy_values(polish.centers + slot * d, polish.points[point].values, d)
            gain += polish.points[point].weight * polish.gaps[point]
            polish.gaps[point], polish.n_previous = 0, 0
            continue
        multiply(offset, 1 / polish.weights[slot], d)
        own_gain = polish.weights[slot] * squared_norm(offset, d)
        gain += own_gain
        for feature in range(d if own_gain > 1e-12 * polish.errors[slot] else 0):  # not rounding
            polish.centers[slot * d + feature] += offset[feature]
    return gain


cdef double lloyd(Polish* polish, double tolerance) except -1 nogil:
    """Step until the gain is below a share of the whole error, and return the points' error."""
    cdef double error = 0, gain
    cdef intp _step
    for _step in range(MAX_LLOYD_STEPS):
        error = assign_points(polish)
        gain = move_centers(polish)
        error = max(error - gain, 0)
        if gain <= tolerance * (error + polish.inner_sse):
            break
    return error
