# Rows that come with a guess at their nearest centre, and in runs that share one.
#
# By the triangle inequality, a centre can beat the guess only if it is nearer to the guess than
# twice the row is. So a run meets the few centres around its guess, and the slices not at all.

cdef enum:
    RUN_BATCH = 16      # runs whose guesses are scored together

cdef struct Run:
    intp start
    intp count
    float reach    # from its guess, in the frame
    intp n_around  # above MOST_AROUND once there are too many
    int32_t around[MOST_AROUND + BYTE_SLICE]  # their lanes

cdef struct RunSearcher:
    Run runs[RUN_BATCH]
    ByteLanes lanes
    float errors[MOST_AROUND]
    Keyed members[MOST_AROUND]
    intp idle_turns  # chunks for which the runs are not tried


cdef void find_centers_around(
    const ByteIndex* index, ByteSearcher* searcher, Run* runs, intp n_runs, const Row* rows
) noexcept nogil:
    cdef intp i, v, number, first, n_vectors, n_open, most = min(MOST_AROUND, index.n_centers // 4)
    cdef int32_t lanes[RUN_BATCH]
    cdef Run* open_runs[RUN_BATCH]
    cdef Run* run
    cdef uint64_t bits
    cdef float limit
    for number in range(index.n_slices):
        first, n_open = number * BYTE_SLICE, 0
        n_vectors = slice_vectors(index, number)
        for i in range(n_runs):
            open_runs[n_open], lanes[n_open] = &runs[i], index.lane_of[rows[runs[i].start].slot]
            n_open += runs[i].n_around <= most
        score_bytes(
            &index.lanes, first // FLOAT_LANES, n_vectors, index.points, lanes, n_open,
            searcher.scores,
        )
        for i in range(n_open):
            run = open_runs[i]
            limit = min(
                (run.reach + index.errors[lanes[i]] + index.slices[number].error) ** 2 * (1 + 1e-5),
                FLT_MAX,  # which leaves out the spare lanes
            )
            for v in range(0, n_vectors * FLOAT_LANES, 64):
                bits = scores_within(searcher.scores + i * n_vectors, n_vectors, v, limit)
                while bits:
                    run.around[run.n_around] = first + v + lowest_bit(bits)
                    run.n_around, bits = run.n_around + 1, bits & (bits - 1)
            if run.n_around > most:
                run.n_around = MOST_AROUND + 1


cdef void search_around(
    const ByteIndex* index, ByteSearcher* searcher, RunSearcher* own, const Run* run, Row* rows,
    double* sq_distances,
) noexcept nogil:
    cdef intp i
    cdef Screen screen = Screen(&own.lanes, 0, 0, run.n_around, &own.errors[0], &own.members[0], 0)
    pack_bytes(&own.lanes, index.points, run.around, run.n_around)
    screen.n_vectors = own.lanes.n_vectors
    memset(own.errors, 0, screen.n_vectors * sizeof(vfloat))
    for i in range(run.n_around):
        own.errors[i], own.members[i] = index.errors[run.around[i]], index.members[run.around[i]]
        screen.error = max(screen.error, own.errors[i])
    for i in range(run.count):
        searcher.visitors[i], searcher.homes[run.start + i] = run.start + i, SETTLED
    visit_screen(index, searcher, &screen, run.count, rows, sq_distances)


cdef void search_runs(
    const ByteIndex* index, ByteSearcher* searcher, RunSearcher* own, Row* rows, intp n,
    double* sq_distances,
) noexcept nogil:
    """Start each row from its guess, and settle those whose guess has few centres around it."""
    cdef intp i, r, n_runs, n_settled = 0, d = index.n_features
    cdef Run* run
    for r in range(n):
        rows[r].slot = min(rows[r].slot, index.n_centers - 1)
        sq_distances[r] = sq_distance(rows[r].values, index.centers + rows[r].slot * d, d)
        searcher.reaches[r] = sqrt(sq_distances[r]) * index.frame.scale + searcher.row_errors[r]
    own.idle_turns, r = own.idle_turns - 1, 0
    if own.idle_turns >= 0:
        return
    while r < n:
        n_runs = 0
        while r < n and n_runs < RUN_BATCH:
            run, n_runs = &own.runs[n_runs], n_runs + 1
            run.start, run.reach, run.n_around = r, 0, 0
            while r < n and rows[r].slot == rows[run.start].slot:
                run.reach, r = max(run.reach, 2 * searcher.reaches[r]), r + 1
            run.count = r - run.start
        find_centers_around(index, searcher, own.runs, n_runs, rows)
        for i in range(n_runs):
            if 0 < own.runs[i].n_around <= MOST_AROUND:
                note_path(RUNS)
                search_around(index, searcher, own, &own.runs[i], rows, sq_distances)
                n_settled += own.runs[i].count
    if 4 * n_settled < n:
        own.idle_turns = 8
