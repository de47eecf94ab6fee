# A local search that Lloyd's steps alone lack: add centres where the error is great, then take
# away those that are missed least.

cdef enum:
    MAX_SEARCH_STEPS = 200  # Lloyd's, before the search gives up
    PATIENCE = 8            # tries that may fail

# Shares of the error at which Lloyd's steps stop:
cdef double TRIAL_GAIN = 1e-2  # with the added centres,
cdef double ROUGH_GAIN = 1e-3  # while searching,
cdef double FINAL_GAIN = 1e-7  # and at the end
cdef double DETOUR = 5e-3      # a try that is no worse than this is where the next one starts

cdef struct RunnersUp:
    const KMeans* kmeans
    PackedCenters packed
    Workspace* spaces
    double* losses  # for each point, how much farther its second centre is


cdef void add_centers(KMeans* kmeans, intp n_added) noexcept nogil:
    """Start a new centre beside that of each of the worst clusters."""
    cdef intp i, worst, k = kmeans.n_centers, d = kmeans.n_features
    cdef double* added
    for i in range(k):
        kmeans.ranking[i] = Keyed(-kmeans.errors[i], i)
    select_nth(kmeans.ranking, k, n_added - 1)
    for i in range(n_added):
        worst, added = kmeans.ranking[i].index, kmeans.centers + (k + i) * d
        copy_values(added, kmeans.centers + worst * d, d)
        add_difference(added, 0.01, kmeans.points[costliest_point(kmeans, worst)].values, added, d)
    kmeans.n_centers += n_added


cdef void draw_centers(KMeans* kmeans, intp n_added) noexcept nogil:
    """Start new centres at points drawn by their error, where the worst clusters gave no gain."""
    cdef intp i, point, d = kmeans.n_features
    cdef double mark, total = 0
    for i in range(kmeans.n_centers):
        total += kmeans.errors[i]
    for i in range(n_added):
        mark = total * ldexp(scramble(kmeans.steps_left * kmeans.n_points + i), -64)
        point = 0
        while point < kmeans.n_points - 1:
            mark -= kmeans.points[point].weight * kmeans.sq_distances[point]
            if mark <= 0:
                break
            point += 1
        copy_values(kmeans.centers + kmeans.n_centers * d, kmeans.points[point].values, d)
        kmeans.n_centers += 1


cdef void find_losses(void* argument, intp task, intp worker) noexcept nogil:
    cdef RunnersUp* job = <RunnersUp*>argument
    cdef const PackedCenters* packed = &job.packed
    cdef vfloat* scores = <vfloat*>job.spaces[worker].scores
    cdef intp r, first = task * TILE_ROWS
    cdef const Row* points = job.kmeans.points + first
    if is_interrupted(job.kmeans.threads, worker):
        return
    cdef intp n = score_rows(
        packed, scores, &job.spaces[worker], points, job.kmeans.n_points - first
    )
    cdef double own
    for r in range(n):
        own = (<float*>scores)[points[r].slot]
        (<float*>scores)[points[r].slot] = INFINITY
        job.losses[first + r] = (least_score(scores, packed.n_vectors) - own) / packed.scale ** 2
        scores += packed.n_vectors


cdef int rank_by_use(KMeans* kmeans) except -1 nogil:
    """Order the centres by what the error would rise without each."""
    cdef Arena arena = Arena(NULL)
    cdef RunnersUp job
    cdef intp i, n = kmeans.n_points, k = kmeans.n_centers, d = kmeans.n_features
    for i in range(k):
        kmeans.ranking[i] = Keyed(0, i)
    try:
        job.kmeans, job.losses = kmeans, allocate_doubles(&arena, n)
        job.spaces = allocate_workspaces(&arena, kmeans.threads.size, k, d, False, FLOAT_LANES)
        make_packed(&job.packed, &arena, kmeans.centers, k, d, False)
        run_tasks(kmeans.threads, find_losses, &job, ceil_div(n, TILE_ROWS), 1.0 * n * k * (d + 8))
        checkpoint(kmeans.threads)
        for i in range(n):
            kmeans.ranking[kmeans.points[i].slot].key += job.losses[i] * kmeans.points[i].weight
    finally:
        free_arena(&arena)
    sort_keyed(kmeans.ranking, k)
    kmeans.steps_left -= 2
    return 0


cdef int remove_centers(KMeans* kmeans, intp n_removed) except -1 nogil:
    """Of two close centres each seems needless, so the neighbour of a removed one stays."""
    cdef intp i, j, slot, neighbour, k = kmeans.n_centers, d = kmeans.n_features
    cdef intp n_spared = k - n_removed
    cdef double nearest, sq_apart
    cdef double* verdicts = kmeans.errors  # 0 undecided, 1 stays, -1 goes
    rank_by_use(kmeans)
    memset(verdicts, 0, k * sizeof(double))
    for i in range(k):
        slot = kmeans.ranking[i].index
        if n_removed == 0 or verdicts[slot] > 0:
            continue
        verdicts[slot], nearest, neighbour = -1, INFINITY, slot
        n_removed -= 1
        checkpoint(kmeans.threads)
        for j in range(k):
            sq_apart = sq_distance(kmeans.centers + slot * d, kmeans.centers + j * d, d)
            if verdicts[j] >= 0 and sq_apart < nearest:
                nearest, neighbour = sq_apart, j
        if n_spared:
            verdicts[neighbour] = 1
            n_spared -= 1
    for slot in reversed(range(k)):  # the last fills each hole, so that most keep their slots
        if verdicts[slot] < 0:
            kmeans.n_centers -= 1
            if slot != kmeans.n_centers:
                copy_values(kmeans.centers + slot * d, kmeans.centers + kmeans.n_centers * d, d)
    return 0


cdef bint is_worth_searching(KMeans* kmeans) except -1 nogil:
    """Not if every centre is missed by far more than any cluster's whole error.

    By far, since the centres around a removed one close in, and make up most of the loss.
    """
    cdef intp slot
    rank_by_use(kmeans)
    for slot in range(kmeans.n_centers):
        if 4 * kmeans.errors[slot] > kmeans.ranking[0].key:
            return True
    return False


cdef int search_centers(KMeans* kmeans, double* best, intp n_moved) except -1 nogil:
    cdef intp k = kmeans.n_centers, d = kmeans.n_features, failures = 0
    cdef double error, least = lloyd(kmeans, ROUGH_GAIN)
    copy_values(best, kmeans.centers, k * d)
    if k > 1 and is_worth_searching(kmeans):
        while failures < PATIENCE and kmeans.steps_left > 0:
            if failures:
                draw_centers(kmeans, n_moved)
            else:
                add_centers(kmeans, n_moved)
            lloyd(kmeans, TRIAL_GAIN)
            remove_centers(kmeans, n_moved)
            error = lloyd(kmeans, ROUGH_GAIN)
            failures += error > least - 1e-4 * (least + kmeans.inner_sse)
            if error < least:
                least = error
                copy_values(best, kmeans.centers, k * d)
            elif error > (1 + DETOUR) * least:
                copy_values(kmeans.centers, best, k * d)
                assign_points(kmeans)
    copy_values(kmeans.centers, best, k * d)
    lloyd(kmeans, FINAL_GAIN)
    return 0


def breathing_k_means(
    const double[:, ::1] points, const double[::1] weights, double inner_sse, seeds,
    ThreadPool pool not None,
):
    """Each point's cluster, after improving on `seeds`, which are fewer than the points."""
    cdef double[:, ::1] best = np.array(seeds)
    cdef intp i, n = points.shape[0], k = best.shape[0], d = best.shape[1]
    cdef intp n_moved = clamp(min(max(5, k // 50), k // 2), 1, n - k), room = k + n_moved
    cdef intp[::1] clusters = np.empty(n, np.intp)
    cdef Arena arena = Arena(NULL)
    cdef KMeans kmeans
    try:
        with nogil:
            kmeans = KMeans(
                n, d, rows_of(&arena, &points[0, 0], n, d), allocate_doubles(&arena, n),
                k, allocate_doubles(&arena, room * d), 0, allocate_doubles(&arena, room * d),
                allocate_doubles(&arena, room), allocate_doubles(&arena, room),
                allocate_doubles(&arena, room * d),
                <Keyed*>allocate(&arena, room, sizeof(Keyed)), inner_sse, MAX_SEARCH_STEPS,
                &pool.threads,
            )
            for i in range(n):
                kmeans.points[i].weight = weights[i]
            copy_values(kmeans.centers, &best[0, 0], k * d)
            search_centers(&kmeans, &best[0, 0], n_moved)
            for i in range(n):
                clusters[i] = kmeans.points[i].slot
    finally:
        free_arena(&arena)
    return clusters.base
