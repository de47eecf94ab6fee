# Weighted k-means on the subclusters, with a local search that Lloyd's steps alone lack:
# add centres where the error is greatest, then take away those that are missed least.

cdef enum:
    MAX_LLOYD_STEPS = 50    # in a row
    MAX_SEARCH_STEPS = 200  # in all, before the search gives up
    PATIENCE = 5            # tries that may fail

cdef double ROUGH_GAIN = 1e-3  # shares of the error at which Lloyd's steps stop: while searching,
cdef double FINAL_GAIN = 1e-7  # and at the end

cdef struct Polish:
    intp n_points
    intp n_features
    Row* points       # the subclusters; a slot is a cluster
    double* gaps      # from each to its cluster's centre
    intp n_centers
    double* centers
    double* weights   # of the clusters
    double* errors    # their sums of weighted gaps
    double* offsets   # their sums of weighted offsets
    Keyed* ranking
    double inner_sse  # within the points, where no clustering of them can change it
    intp steps_left
    Crew* crew


cdef double assign_points(Polish* polish) except -1 nogil:
    """Give each point to its nearest centre, and return the error."""
    cdef Pool pool = Pool(NULL)
    cdef Index index
    cdef intp i, slot, k = polish.n_centers, d = polish.n_features
    cdef double error = 0
    cdef const Row* point
    try:
        build_index(
            &index, &pool, polish.centers, k, d, repays_pruning(k, polish.n_points // 4),
            False, polish.crew,
        )
        match_all(&index, polish.points, polish.n_points, polish.gaps, polish.crew)
    finally:
        drain(&pool)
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
    cdef double gain = 0
    cdef double* offset
    for slot in range(polish.n_centers):
        offset = polish.offsets + slot * d
        if polish.weights[slot] == 0:
            point = costliest_point(polish, -1)
            copy_values(polish.centers + slot * d, polish.points[point].values, d)
            gain += polish.points[point].weight * polish.gaps[point]
            polish.gaps[point] = 0
            continue
        multiply(offset, 1 / polish.weights[slot], d)
        gain += polish.weights[slot] * squared_norm(offset, d)
        for feature in range(d):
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


cdef void add_centers(Polish* polish, intp n_added) noexcept nogil:
    """Start a new centre beside that of each of the worst clusters."""
    cdef intp i, worst, k = polish.n_centers, d = polish.n_features
    cdef double* added
    for i in range(k):
        polish.ranking[i] = Keyed(-polish.errors[i], i)
    select_nth(polish.ranking, k, n_added - 1)
    for i in range(n_added):
        worst, added = polish.ranking[i].index, polish.centers + (k + i) * d
        copy_values(added, polish.centers + worst * d, d)
        add_difference(added, 0.01, polish.points[costliest_point(polish, worst)].values, added, d)
    polish.n_centers += n_added


cdef int rank_by_use(Polish* polish) except -1 nogil:
    """Order the centres by what the error would rise without each."""
    cdef Pool pool = Pool(NULL)
    cdef Panel panel
    cdef Tile* tile
    cdef vfloat* scores
    cdef Row* point
    cdef intp i, r, n, first = 0, k = polish.n_centers, d = polish.n_features
    cdef double own
    for i in range(k):
        polish.ranking[i] = Keyed(0, i)
    try:
        make_panel(&panel, &pool, polish.centers, k, d, False)
        tile = allocate_tiles(&pool, 1, k, d, False, FLOAT_LANES)
        while first < polish.n_points:
            n = score_rows(
                &panel, <vfloat*>tile.scores, tile, polish.points + first, polish.n_points - first
            )
            for r in range(n):
                point = &polish.points[first + r]
                scores = <vfloat*>tile.scores + r * panel.n_vectors
                own = (<float*>scores)[point.slot]
                (<float*>scores)[point.slot] = INFINITY
                polish.ranking[point.slot].key += (
                    (least_score(scores, panel.n_vectors) - own) / panel.scale ** 2 * point.weight
                )
            first += n
    finally:
        drain(&pool)
    sort_keyed(polish.ranking, k)
    polish.steps_left -= 2
    return 0


cdef int remove_centers(Polish* polish, intp n_removed) except -1 nogil:
    """Of two close centres each seems needless, so the neighbour of a removed one stays."""
    cdef intp i, j, slot, neighbour, n_kept = 0, k = polish.n_centers, d = polish.n_features
    cdef intp n_spared = k - n_removed
    cdef double nearest, between
    cdef double* verdicts = polish.errors  # 0 undecided, 1 stays, -1 goes
    rank_by_use(polish)
    memset(verdicts, 0, k * sizeof(double))
    for i in range(k):
        slot = polish.ranking[i].index
        if n_removed == 0 or verdicts[slot] > 0:
            continue
        verdicts[slot], nearest, neighbour = -1, INFINITY, slot
        n_removed -= 1
        for j in range(k):
            between = gap(polish.centers + slot * d, polish.centers + j * d, d)
            if verdicts[j] >= 0 and between < nearest:
                nearest, neighbour = between, j
        if n_spared:
            verdicts[neighbour] = 1
            n_spared -= 1
    for slot in range(k):
        if verdicts[slot] >= 0:
            if n_kept != slot:
                copy_values(polish.centers + n_kept * d, polish.centers + slot * d, d)
            n_kept += 1
    polish.n_centers = n_kept
    return 0


cdef bint is_worth_searching(Polish* polish) except -1 nogil:
    """Not if every centre is missed by more than any cluster's whole error."""
    cdef intp slot
    rank_by_use(polish)
    for slot in range(polish.n_centers):
        if polish.errors[slot] > polish.ranking[0].key:
            return True
    return False


cdef int search_centers(Polish* polish, double* best, intp n_moved) except -1 nogil:
    cdef intp k = polish.n_centers, d = polish.n_features, failures = 0
    cdef double error, least = lloyd(polish, ROUGH_GAIN)
    copy_values(best, polish.centers, k * d)
    if k > 1 and is_worth_searching(polish):
        while failures < PATIENCE and polish.steps_left > 0:
            add_centers(polish, n_moved)
            lloyd(polish, ROUGH_GAIN)
            remove_centers(polish, n_moved)
            error = lloyd(polish, ROUGH_GAIN)
            if error < least:
                copy_values(best, polish.centers, k * d)
            if error > least - 1e-4 * (least + polish.inner_sse):
                n_moved = max(n_moved * 3 // 4, 1)
                failures += 1
            least = min(least, error)
    copy_values(polish.centers, best, k * d)
    lloyd(polish, FINAL_GAIN)
    return 0


def polish_centers(
    const double[:, ::1] points, const double[::1] weights, double inner_sse, seeds,
    Team team not None,
):
    """Each point's cluster, after improving on `seeds`, which are fewer than the points."""
    cdef double[:, ::1] best = np.array(seeds)
    cdef intp i, n = points.shape[0], k = best.shape[0], d = best.shape[1]
    cdef intp n_moved = clamp(min(max(5, k // 50), k // 3), 1, n - k), room = k + n_moved
    cdef intp[::1] clusters = np.empty(n, np.intp)
    cdef Pool pool = Pool(NULL)
    cdef Polish polish
    try:
        with nogil:
            polish = Polish(
                n, d, rows_of(&pool, &points[0, 0], n, d), take_doubles(&pool, n),
                k, take_doubles(&pool, room * d), take_doubles(&pool, room),
                take_doubles(&pool, room), take_doubles(&pool, room * d),
                <Keyed*>take(&pool, room, sizeof(Keyed)), inner_sse, MAX_SEARCH_STEPS, &team.crew,
            )
            for i in range(n):
                polish.points[i].weight = weights[i]
            copy_values(polish.centers, &best[0, 0], k * d)
            search_centers(&polish, &best[0, 0], n_moved)
            for i in range(n):
                clusters[i] = polish.points[i].slot
    finally:
        drain(&pool)
    return clusters.base
