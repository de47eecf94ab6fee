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
    const Polish* polish
    Panel panel
    Tile* tiles
    double* losses  # for each point, how much farther its second centre is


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


cdef void draw_centers(Polish* polish, intp n_added) noexcept nogil:
    """Start new centres at points drawn by their error, where the worst clusters gave no gain."""
    cdef intp i, point, d = polish.n_features
    cdef double mark, total = 0
    for i in range(polish.n_centers):
        total += polish.errors[i]
    for i in range(n_added):
        mark = total * ldexp(scramble(polish.steps_left * polish.n_points + i), -64)
        point = 0
        while point < polish.n_points - 1:
            mark -= polish.points[point].weight * polish.gaps[point]
            if mark <= 0:
                break
            point += 1
        copy_values(polish.centers + polish.n_centers * d, polish.points[point].values, d)
        polish.n_centers += 1


cdef void find_losses(void* argument, intp task, intp worker) noexcept nogil:
    cdef RunnersUp* job = <RunnersUp*>argument
    cdef const Panel* panel = &job.panel
    cdef vfloat* scores = <vfloat*>job.tiles[worker].scores
    cdef intp r, first = task * TILE_ROWS
    cdef const Row* points = job.polish.points + first
    if should_hurry(job.polish.crew, worker):
        return
    cdef intp n = score_rows(panel, scores, &job.tiles[worker], points, job.polish.n_points - first)
    cdef double own
    for r in range(n):
        own = (<float*>scores)[points[r].slot]
        (<float*>scores)[points[r].slot] = INFINITY
        job.losses[first + r] = (least_score(scores, panel.n_vectors) - own) / panel.scale ** 2
        scores += panel.n_vectors


cdef int rank_by_use(Polish* polish) except -1 nogil:
    """Order the centres by what the error would rise without each."""
    cdef Pool pool = Pool(NULL)
    cdef RunnersUp job
    cdef intp i, n = polish.n_points, k = polish.n_centers, d = polish.n_features
    for i in range(k):
        polish.ranking[i] = Keyed(0, i)
    try:
        job.polish, job.losses = polish, take_doubles(&pool, n)
        job.tiles = allocate_tiles(&pool, polish.crew.size, k, d, False, FLOAT_LANES)
        make_panel(&job.panel, &pool, polish.centers, k, d, False)
        run_tasks(polish.crew, find_losses, &job, ceil_div(n, TILE_ROWS), 1.0 * n * k * (d + 8))
        checkpoint(polish.crew)
        for i in range(n):
            polish.ranking[polish.points[i].slot].key += job.losses[i] * polish.points[i].weight
    finally:
        drain(&pool)
    sort_keyed(polish.ranking, k)
    polish.steps_left -= 2
    return 0


cdef int remove_centers(Polish* polish, intp n_removed) except -1 nogil:
    """Of two close centres each seems needless, so the neighbour of a removed one stays."""
    cdef intp i, j, slot, neighbour, k = polish.n_centers, d = polish.n_features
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
        checkpoint(polish.crew)
        for j in range(k):
            between = gap(polish.centers + slot * d, polish.centers + j * d, d)
            if verdicts[j] >= 0 and between < nearest:
                nearest, neighbour = between, j
        if n_spared:
            verdicts[neighbour] = 1
            n_spared -= 1
    for slot in reversed(range(k)):  # the last fills each hole, so that most keep their slots
        if verdicts[slot] < 0:
            polish.n_centers -= 1
            if slot != polish.n_centers:
                copy_values(polish.centers + slot * d, polish.centers + polish.n_centers * d, d)
    return 0


cdef bint is_worth_searching(Polish* polish) except -1 nogil:
    """Not if every centre is missed by far more than any cluster's whole error.

    By far, since the centres around a removed one close in, and make up most of the loss.
    """
    cdef intp slot
    rank_by_use(polish)
    for slot in range(polish.n_centers):
        if 4 * polish.errors[slot] > polish.ranking[0].key:
            return True
    return False


cdef int search_centers(Polish* polish, double* best, intp n_moved) except -1 nogil:
    cdef intp k = polish.n_centers, d = polish.n_features, failures = 0
    cdef double error, least = lloyd(polish, ROUGH_GAIN)
    copy_values(best, polish.centers, k * d)
    if k > 1 and is_worth_searching(polish):
        while failures < PATIENCE and polish.steps_left > 0:
            if failures:
                draw_centers(polish, n_moved)
            else:
                add_centers(polish, n_moved)
            lloyd(polish, TRIAL_GAIN)
            remove_centers(polish, n_moved)
            error = lloyd(polish, ROUGH_GAIN)
            failures += error > least - 1e-4 * (least + polish.inner_sse)
            if error < least:
                least = error
                copy_values(best, polish.centers, k * d)
            elif error > (1 + DETOUR) * least:
                copy_values(polish.centers, best, k * d)
                assign_points(polish)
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
    cdef intp n_moved = clamp(min(max(5, k // 50), k // 2), 1, n - k), room = k + n_moved
    cdef intp[::1] clusters = np.empty(n, np.intp)
    cdef Pool pool = Pool(NULL)
    cdef Polish polish
    try:
        with nogil:
            polish = Polish(
                n, d, rows_of(&pool, &points[0, 0], n, d), take_doubles(&pool, n),
                k, take_doubles(&pool, room * d), 0, take_doubles(&pool, room * d),
                take_doubles(&pool, room), take_doubles(&pool, room), take_doubles(&pool, room * d),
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
