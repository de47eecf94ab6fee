# The exact nearest of a fixed set of centres, by the ways that index.pxi has prepared.
#
#     grid -> k-d tree, groups or prefix -> all centres as bytes -> all centres in float32
#
# A row takes the first that exists. Each gives the same answer, so one that does not pay on the
# rows in hand is passed over for a while.


cdef int allocate_picked(RowSubset* picked, Arena* arena, intp n_rows) except -1 nogil:
    picked.rows = <Row*>allocate(arena, n_rows, sizeof(Row))
    picked.places = allocate_indices(arena, n_rows)
    picked.sq_distances = allocate_doubles(arena, n_rows)
    return 0


cdef void put_back(RowSubset picked, intp n_picked, Row* rows, double* sq_distances) noexcept nogil:
    cdef intp i
    for i in range(n_picked):
        rows[picked.places[i]].slot = picked.rows[i].slot
        sq_distances[picked.places[i]] = picked.sq_distances[i]


cdef Searcher* allocate_searchers(
    Arena* arena, const Index* index, intp n_searchers, intp n_rows, bint has_guesses
) except NULL nogil:
    cdef Searcher* searchers = <Searcher*>allocate_zeroed(arena, n_searchers, sizeof(Searcher))
    cdef Searcher* searcher
    cdef intp i
    for i in range(n_searchers):
        searcher = &searchers[i]
        searcher.space = allocate_workspaces(
            arena, 1, index.widest, index.n_features, index.all.sparse, FLOAT_LANES
        )
        if index.n_groups or index.clear != NULL:
            allocate_picked(&searcher.picked, arena, n_rows)
        if index.bytes != NULL:
            allocate_byte_searcher(&searcher.bytes, arena, index.bytes)
        if index.bytes != NULL and has_guesses:
            searcher.runs = <RunSearcher*>allocate(arena, 1, sizeof(RunSearcher))
            searcher.runs.idle_turns = 0
            allocate_byte_lanes(
                &searcher.runs.lanes, arena, MOST_AROUND, index.bytes.points.n_words
            )
        if index.kd_tree != NULL:
            searcher.homes = allocate_indices(arena, n_rows)
            searcher.order = allocate_indices(arena, n_rows)
        if index.grid != NULL:
            allocate_picked(&searcher.doubtful, arena, n_rows)
        if index.n_groups:
            searcher.scores = <vfloat*>allocate(
                arena, (n_rows + QUAD) * index.top.n_vectors, sizeof(vfloat)
            )
            searcher.norms = allocate_doubles(arena, n_rows)
            searcher.homes = allocate_indices(arena, n_rows)
            searcher.visits = <uint64_t*>allocate_zeroed(
                arena, index.n_groups * ceil_div(n_rows, 64), sizeof(uint64_t)
            )
    return searchers


cdef void measure_all(const Index* index, Row* rows, intp n, double* sq_distances) noexcept nogil:
    cdef intp r, center, d = index.n_features
    cdef double found
    note_path(UNPACKED)
    for r in range(n):
        sq_distances[r], rows[r].slot = INFINITY, 0
        for center in range(index.n_centers):
            found = sq_distance(rows[r].values, index.centers + center * d, d)
            if found < sq_distances[r]:
                sq_distances[r], rows[r].slot = found, center


cdef void search_all(
    const Index* index, Searcher* searcher, Row* rows, intp n, double* sq_distances
) noexcept nogil:
    cdef intp count, first = 0, n_rechecked = 0
    if index.bytes == NULL and index.all.n_centers == 0:
        measure_all(index, rows, n, sq_distances)
        return
    if index.bytes == NULL or searcher.byteless_turns > 0:
        searcher.byteless_turns -= 1
        match_rows(&index.all, searcher.space, rows, n, sq_distances)
        return
    while first < n:
        count = min(n - first, BYTE_CHUNK)
        round_rows(index.bytes, &searcher.bytes, rows + first, count, sq_distances + first)
        if searcher.runs != NULL:
            search_runs(
                index.bytes, &searcher.bytes, searcher.runs, rows + first, count,
                sq_distances + first,
            )
        n_rechecked += search_slices(
            index.bytes, &searcher.bytes, rows + first, count, sq_distances + first,
            searcher.runs != NULL,
        )
        first += BYTE_CHUNK
    if index.all.n_centers and 16 * n_rechecked > n * index.n_centers:
        searcher.byteless_turns = RETRY_TURNS


cdef void search_by_prefix(
    const Index* index, Searcher* searcher, Row* rows, intp n, double* sq_distances
) noexcept nogil:
    """Guess from a few features, and search in full only where the guess cannot be proved."""
    cdef RowSubset picked = searcher.picked
    cdef intp i, done = 0, n_picked = 0, d = index.n_features
    note_path(PREFIX)
    while done < n:
        screen_batch(&index.prefix, searcher.space, rows + done, n - done)
        done += batch_rows(&index.prefix, n - done)
    for i in range(n):
        sq_distances[i] = sq_distance(rows[i].values, index.centers + rows[i].slot * d, d)
        picked.rows[n_picked], picked.places[n_picked] = rows[i], i
        n_picked += not sq_distances[i] < index.clear[rows[i].slot]
    search_all(index, searcher, picked.rows, n_picked, picked.sq_distances)
    put_back(picked, n_picked, rows, sq_distances)
    if 2 * n_picked > n:  # the clusters overlap, so guessing does not pay
        searcher.plain_turns = RETRY_TURNS


cdef void search_without_grid(
    const Index* index, Searcher* searcher, Row* rows, intp n, double* sq_distances
) noexcept nogil:
    if index.kd_tree != NULL:
        note_path(KD_TREE)
        match_in_kd_tree(index.kd_tree, rows, n, sq_distances, searcher.homes, searcher.order)
    elif searcher.plain_turns == 0 and index.n_groups:
        search_groups(index, searcher, rows, n, sq_distances)
    elif searcher.plain_turns == 0 and index.clear != NULL:
        search_by_prefix(index, searcher, rows, n, sq_distances)
    else:
        searcher.plain_turns -= 1
        search_all(index, searcher, rows, n, sq_distances)


cdef intp search_by_grid(
    const Index* index, Searcher* searcher, Row* rows, intp n, double* sq_distances
) noexcept nogil:
    """Returns how many rows the grid left in doubt."""
    cdef RowSubset doubtful = searcher.doubtful
    cdef intp row, first = 0, n_doubtful = 0
    cdef uint64_t in_doubt
    note_path(GRID)
    while first < n:
        in_doubt = match_in_grid(
            index.grid, index.centers, rows + first, n - first, sq_distances + first
        )
        while in_doubt:
            row = first + lowest_bit(in_doubt)
            in_doubt &= in_doubt - 1
            doubtful.rows[n_doubtful], doubtful.places[n_doubtful] = rows[row], row
            n_doubtful += 1
        first += LANE_BATCH
    if n_doubtful:
        search_without_grid(index, searcher, doubtful.rows, n_doubtful, doubtful.sq_distances)
        put_back(doubtful, n_doubtful, rows, sq_distances)
    return n_doubtful


cdef void search_rows(
    const Index* index, Searcher* searcher, Row* rows, intp n, double* sq_distances
) noexcept nogil:
    """Set each row's slot to its first nearest centre, and write the squared distance to it."""
    if index.grid == NULL or searcher.gridless_turns > 0:
        searcher.gridless_turns -= 1
        search_without_grid(index, searcher, rows, n, sq_distances)
    elif 2 * search_by_grid(index, searcher, rows, n, sq_distances) > n:
        searcher.gridless_turns = 16


cdef struct Matching:
    const Index* index
    Searcher* searchers
    Row* rows
    double* sq_distances
    intp n_rows
    intp task_rows
    Threads* threads


cdef inline intp search_chunk_rows(const Index* index) noexcept nogil:
    """Rows to search at a time, so that each group is met by several."""
    if index.kd_tree != NULL:
        return KD_CHUNK if index.kd_tree.depth > CACHED_DEPTH else 1024
    if index.n_groups == 0 and index.n_centers > 2 * BYTE_SLICE and index.bytes != NULL:
        return clamp(2 ** 16 // index.n_features, BYTE_ROWS * 2, BYTE_CHUNK)
    if index.n_groups == 0:
        return dense_chunk_rows(index.n_features)
    return clamp(min(48 * index.n_groups, 2 ** 20 // index.n_features), 128, 4096)


cdef void match_task(void* job, intp task, intp worker) noexcept nogil:
    cdef Matching* matching = <Matching*>job
    cdef intp first = task * matching.task_rows
    if is_interrupted(matching.threads, worker):
        return
    search_rows(
        matching.index, &matching.searchers[worker], matching.rows + first,
        min(matching.task_rows, matching.n_rows - first), matching.sq_distances + first,
    )


cdef int match_all(
    const Index* index, Row* rows, intp n, double* sq_distances, Threads* threads
) except -1 nogil:
    """`search_rows` on every thread."""
    cdef Arena arena = Arena(NULL)
    cdef intp task_rows = min(search_chunk_rows(index), max(n // 16, 4096))
    cdef Matching matching = Matching(index, NULL, rows, sq_distances, n, task_rows, threads)
    try:
        matching.searchers = allocate_searchers(
            &arena, index, threads.size, min(n, matching.task_rows), False
        )
        run_tasks(
            threads, match_task, &matching, ceil_div(n, matching.task_rows), n * search_work(index)
        )
    finally:
        free_arena(&arena)
    return checkpoint(threads)


cdef inline double search_work(const Index* index) noexcept nogil:
    """Roughly the multiply-adds for one row."""
    if index.kd_tree != NULL:
        return 5000
    cdef intp n_scored = 16 + (
        8 * index.n_groups or index.n_centers // (1 if index.bytes == NULL else 3)
    )
    return n_scored * (100.0 if index.all.sparse else index.n_features + 8.0)
