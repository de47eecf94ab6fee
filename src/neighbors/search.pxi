# The exact nearest of a fixed set of centres.
#
# A few centres are screened all at once. Many are grouped around pivots: a row searches its
# own pivot's group, and then only those groups that the triangle inequality cannot rule out.
# Where that rules out too little, the next rows are screened against all the centres again.
# Many narrow rows try a grid first.

cdef struct Group:
    PackedCenters packed
    intp* members  # the index of each of its centres, ascending

cdef struct Index:
    intp n_features
    intp n_groups   # or 0
    intp widest     # the most centres packed together
    PackedCenters all       # every centre, unless they are too many
    PackedCenters top       # the pivots
    Group* groups
    float* radii    # of the groups about their pivots, in the scale of `top`
    float* spans    # likewise, twice the distance between each two pivots
    PackedCenters prefix   # wide centres, cut down to their first features
    double* clear   # for each centre, the squared radius in which it is surely the nearest
    Grid* grid      # or NULL
    KdTree* kd_tree  # or NULL
    const double* centers

# Copies of some of the rows in hand.
cdef struct RowSubset:
    Row* rows
    intp* places
    double* sq_distances

# One thread's working space, for as many rows as it is given at a time.
cdef struct Searcher:
    Workspace* space
    RowSubset picked
    RowSubset doubtful    # that the grid could not settle
    vfloat* scores     # of every row against every pivot
    double* norms      # of the rows, in the scale of those scores
    intp* homes        # each row's own pivot
    uint64_t* visits   # for each group, one bit for each row that must search it
    double work        # of the latest search by groups, in the units of `screening_work`
    intp plain_turns   # searches for which neither groups nor a prefix are tried
    intp gridless_turns  # likewise, for the grid


cdef inline double screening_work(intp n_centers, intp d) noexcept nogil:
    """Roughly the multiply-adds that one row's screening is worth."""
    return (n_centers + 50.0) * (d + 3)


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
    Arena* arena, const Index* index, intp n_searchers, intp n_rows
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


cdef inline void plan_visit(
    Searcher* searcher, intp group, size_t row, intp n_words
) noexcept nogil:
    searcher.visits[group * n_words + row // 64] |= <uint64_t>1 << (row % 64)


cdef void make_visits(
    const Index* index, Searcher* searcher, Row* rows, intp n_words, double* sq_distances
) noexcept nogil:
    """Search each group for the rows that are to visit it, and clear the plan."""
    cdef uint64_t* word = searcher.visits
    cdef RowSubset picked = searcher.picked
    cdef const Group* group
    cdef intp g, i, row, member, n_picked
    cdef double found
    cdef bint better
    for g in range(index.n_groups):
        group, n_picked = &index.groups[g], 0
        for i in range(n_words):
            while word[0]:
                row = 64 * i + lowest_bit(word[0])
                word[0] &= word[0] - 1
                picked.rows[n_picked], picked.places[n_picked] = rows[row], row
                n_picked += group.members != NULL
            word += 1
        searcher.work += n_picked * (
            VISIT_WORK + screening_work(group.packed.n_centers, index.n_features)
        )
        match_rows(&group.packed, searcher.space, picked.rows, n_picked, picked.sq_distances)
        for i in range(n_picked):
            row, found = picked.places[i], picked.sq_distances[i]
            member = group.members[picked.rows[i].slot]
            better = (found < sq_distances[row]) | (
                (found == sq_distances[row]) & (member < rows[row].slot)
            )
            rows[row].slot += better * (member - rows[row].slot)
            sq_distances[row] = min(sq_distances[row], found)


cdef inline void plan_other_visits(
    const Index* index, Searcher* searcher, intp row, double best_so_far, intp n_words
) noexcept nogil:
    """A group's members lie within its radius, and on its side of the plane between two pivots."""
    cdef intp v, home = searcher.homes[row], n_vectors = index.top.n_vectors
    cdef const vfloat* scores = searcher.scores + row * n_vectors
    cdef const vfloat* spans = <const vfloat*>index.spans + home * n_vectors
    cdef const vfloat* radii = <const vfloat*>index.radii
    cdef double norm = searcher.norms[row], error = 2 * score_error(index.n_features)
    cdef double to_home = (<const float*>scores)[home] + norm
    # From a score, |x - c|² is off by at most error * (5|x|² + 4|x - c|²), either way.
    cdef double blur = 5 * error * norm + FLOAT_UNDERFLOW
    cdef vfloat shift = splat_f(norm - blur), shrink = splat_f(1 - 4 * error)
    cdef vfloat to_homes = splat_f((to_home + blur) * (1 + 8 * error))
    cdef vfloat best = splat_f(sqrt(best_so_far) * index.top.scale * (1 + error))
    cdef vfloat low, reach
    cdef unsigned bits
    cdef intp group
    for v in range(n_vectors):
        low, reach = (scores[v] + shift) * shrink, best + radii[v]
        bits = at_most_f(low, min_f(to_homes + spans[v] * best, reach * reach))
        if not (norm < FLOAT_SAFE_NORM and best_so_far < INFINITY):
            bits = (1 << FLOAT_LANES) - 1
        while bits:
            group = v * FLOAT_LANES + lowest_bit(bits)
            bits &= bits - 1
            if group != home and group < index.n_groups:
                plan_visit(searcher, group, row, n_words)


cdef void search_groups(
    const Index* index, Searcher* searcher, Row* rows, intp n, double* sq_distances
) noexcept nogil:
    cdef intp i, n_words = ceil_div(n, 64), n_vectors = index.top.n_vectors
    searcher.work = n * (VISIT_WORK + screening_work(index.n_groups, index.n_features))
    for i in range(n):
        if i % TILE_ROWS == 0:
            score_rows(&index.top, searcher.scores + i * n_vectors, searcher.space, rows + i, n - i)
        searcher.homes[i] = likely_nearest(&index.top, searcher.scores + i * n_vectors)
        searcher.norms[i], sq_distances[i] = searcher.space.norms[i % TILE_ROWS], INFINITY
        plan_visit(searcher, searcher.homes[i], i, n_words)
    make_visits(index, searcher, rows, n_words, sq_distances)
    for i in range(n):
        plan_other_visits(index, searcher, i, sq_distances[i], n_words)
    make_visits(index, searcher, rows, n_words, sq_distances)
    cdef intp n_centers = index.all.n_centers
    if n_centers and searcher.work > n * screening_work(n_centers, index.n_features):
        searcher.plain_turns = 64


cdef void search_by_prefix(
    const Index* index, Searcher* searcher, Row* rows, intp n, double* sq_distances
) noexcept nogil:
    """Guess from a few features, and search in full only where the guess cannot be proved."""
    cdef RowSubset picked = searcher.picked
    cdef intp i, done = 0, n_picked = 0, d = index.n_features
    while done < n:
        screen_batch(&index.prefix, searcher.space, rows + done, n - done)
        done += batch_rows(&index.prefix, n - done)
    for i in range(n):
        sq_distances[i] = sq_distance(rows[i].values, index.all.centers + rows[i].slot * d, d)
        picked.rows[n_picked], picked.places[n_picked] = rows[i], i
        n_picked += not sq_distances[i] < index.clear[rows[i].slot]
    match_rows(&index.all, searcher.space, picked.rows, n_picked, picked.sq_distances)
    put_back(picked, n_picked, rows, sq_distances)
    if 2 * n_picked > n:  # the clusters overlap, so guessing does not pay
        searcher.plain_turns = 64


cdef void search_without_grid(
    const Index* index, Searcher* searcher, Row* rows, intp n, double* sq_distances
) noexcept nogil:
    if index.kd_tree != NULL:
        match_in_kd_tree(index.kd_tree, rows, n, sq_distances)
    elif searcher.plain_turns == 0 and index.n_groups:
        search_groups(index, searcher, rows, n, sq_distances)
    elif searcher.plain_turns == 0 and index.clear != NULL:
        search_by_prefix(index, searcher, rows, n, sq_distances)
    else:
        searcher.plain_turns -= 1
        match_rows(&index.all, searcher.space, rows, n, sq_distances)


cdef intp search_by_grid(
    const Index* index, Searcher* searcher, Row* rows, intp n, double* sq_distances
) noexcept nogil:
    """Returns how many rows the grid left in doubt."""
    cdef RowSubset doubtful = searcher.doubtful
    cdef intp row, first = 0, n_doubtful = 0
    cdef uint64_t in_doubt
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
        return 1024
    if index.n_groups == 0:
        return TILE_ROWS * clamp(2048 // index.n_features, 1, 8)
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
    cdef Matching matching = Matching(
        index, NULL, rows, sq_distances, n, search_chunk_rows(index), threads
    )
    try:
        matching.searchers = allocate_searchers(
            &arena, index, threads.size, min(n, matching.task_rows)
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
    cdef intp n_scored = 16 + (8 * index.n_groups or index.all.n_centers)
    return n_scored * (100.0 if index.all.sparse else index.n_features + 8.0)
