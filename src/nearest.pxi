# The exact nearest of a fixed set of centres.
#
# A few centres are screened all at once. Many are grouped around pivots: a row searches its
# own pivot's group, and then only those groups that the triangle inequality cannot rule out.

cdef enum:
    FEWEST_TO_GROUP = 256
    MAX_GROUPS = 1024
    GLIMPSE_FEATURES = 16

cdef double ROUNDING_SLACK = 1e-9  # every bound is loosened by this share

cdef struct Group:
    Panel panel
    intp* members  # the index of each of its centres, ascending
    double radius

cdef struct Index:
    intp n_features
    intp n_groups   # 0 where `top` holds the centres themselves
    intp widest     # the most centres in any panel
    Panel top
    Group* groups
    double* spans   # the distance between each two pivots
    Panel glimpse   # wide centres, cut down to their first features
    double* clear   # for each centre, the gap within which it is surely the nearest; or NULL

# A row's search so far.
cdef struct Lead:
    intp row
    double home_gap  # to its pivot
    double best      # the distance to its best centre
    double reach     # no better centre lies farther than this from the pivot

# One thread's working space, for as many rows as it is given at a time.
cdef struct Searcher:
    Tile* tile
    Row* picked
    intp* picked_leads
    double* picked_gaps
    Lead* leads
    intp* ends
    intp glimpses_to_skip


cdef Searcher* allocate_searchers(
    Pool* pool, const Index* index, intp n_searchers, intp n_rows
) except NULL nogil:
    cdef Searcher* searchers = <Searcher*>take_zeroed(pool, n_searchers, sizeof(Searcher))
    cdef intp i
    for i in range(n_searchers):
        searchers[i].tile = allocate_tiles(
            pool, 1, index.widest, index.n_features, index.top.sparse, FLOAT_LANES
        )
        if index.n_groups or index.clear != NULL:
            searchers[i].picked = <Row*>take(pool, n_rows, sizeof(Row))
            searchers[i].picked_leads = take_indices(pool, n_rows)
            searchers[i].picked_gaps = take_doubles(pool, n_rows)
            searchers[i].leads = <Lead*>take(pool, n_rows, sizeof(Lead))
            searchers[i].ends = take_indices(pool, index.n_groups)
    return searchers


cdef void search_group(
    const Group* group, Searcher* searcher, intp n_picked, Row* rows, double* gaps
) noexcept nogil:
    cdef intp i, member
    cdef double found
    cdef Lead* lead
    match_rows(&group.panel, searcher.tile, searcher.picked, n_picked, searcher.picked_gaps)
    for i in range(n_picked):
        lead = &searcher.leads[searcher.picked_leads[i]]
        found, member = searcher.picked_gaps[i], group.members[searcher.picked[i].slot]
        if found < gaps[lead.row] or (found == gaps[lead.row] and member < rows[lead.row].slot):
            gaps[lead.row], rows[lead.row].slot = found, member
            lead.best = sqrt(found) * (1 + ROUNDING_SLACK)
            lead.reach = sqrt(lead.home_gap) * (1 + ROUNDING_SLACK) + lead.best


cdef void search_from(
    const Index* index, Searcher* searcher, intp home, intp start, intp end, Row* rows, double* gaps
) noexcept nogil:
    """Finish the search for the leads from `start` to `end`, whose pivot is `home`."""
    cdef intp i, step, other, n_picked, d = index.n_features
    cdef double span, closest, other_gap, widest_reach = INFINITY
    cdef const Group* group
    cdef Lead* lead
    for step in range(index.n_groups):
        other = home + step - (index.n_groups if home + step >= index.n_groups else 0)
        group, span = &index.groups[other], index.spans[home * index.n_groups + other]
        # No member is nearer than this to the home pivot, or it would belong there.
        closest = max(span / 2, span - group.radius)
        if closest > widest_reach or group.panel.n_centers == 0:
            continue
        n_picked = 0
        for i in range(start, end):
            lead = &searcher.leads[i]
            if closest > lead.reach:
                continue
            other_gap = gap(rows[lead.row].values, index.top.centers + other * d, d)
            if step == 0:
                lead.home_gap = other_gap
            other_gap *= 1 - ROUNDING_SLACK
            # Members lie beyond the plane halfway between the pivots, and within the radius.
            searcher.picked[n_picked], searcher.picked_leads[n_picked] = rows[lead.row], i
            n_picked += (
                (not other_gap - lead.home_gap > 2 * span * lead.best)
                & (other_gap <= (lead.best + group.radius) ** 2)
            )
        search_group(group, searcher, n_picked, rows, gaps)
        if step == 0:
            widest_reach = 0
            for i in range(start, end):
                widest_reach = max(widest_reach, searcher.leads[i].reach)


cdef void search_by_glimpse(
    const Index* index, Searcher* searcher, Row* rows, intp n, double* gaps
) noexcept nogil:
    """Guess from a few features, and search in full only where the guess cannot be proved."""
    cdef intp i, row, n_picked = 0, d = index.n_features
    screen_rows(&index.glimpse, searcher.tile, rows, n)
    for i in range(n):
        gaps[i] = gap(rows[i].values, index.top.centers + rows[i].slot * d, d)
        searcher.picked[n_picked], searcher.picked_leads[n_picked] = rows[i], i
        n_picked += not gaps[i] < index.clear[rows[i].slot]
    match_rows(&index.top, searcher.tile, searcher.picked, n_picked, searcher.picked_gaps)
    for i in range(n_picked):
        row = searcher.picked_leads[i]
        rows[row].slot, gaps[row] = searcher.picked[i].slot, searcher.picked_gaps[i]
    if 2 * n_picked > n:  # the clusters overlap, so guessing does not pay
        searcher.glimpses_to_skip = 64


cdef void search_rows(
    const Index* index, Searcher* searcher, Row* rows, intp n, double* gaps
) noexcept nogil:
    """Set each row's slot to its first nearest centre, and write the gap to it."""
    cdef intp i, home, start = 0
    cdef intp* ends = searcher.ends
    if index.clear != NULL and searcher.glimpses_to_skip == 0:
        search_by_glimpse(index, searcher, rows, n, gaps)
        return
    if index.n_groups == 0:
        searcher.glimpses_to_skip -= 1
        match_rows(&index.top, searcher.tile, rows, n, gaps)
        return
    screen_rows(&index.top, searcher.tile, rows, n)
    count_slots(rows, n, ends, index.n_groups)
    for i in range(n):
        searcher.leads[ends[rows[i].slot]] = Lead(i, INFINITY, INFINITY, INFINITY)
        ends[rows[i].slot] += 1
        gaps[i] = INFINITY
    for home in range(index.n_groups):
        if ends[home] > start:
            search_from(index, searcher, home, start, ends[home], rows, gaps)
        start = ends[home]


cdef struct Matching:
    const Index* index
    Searcher* searchers
    Row* rows
    double* gaps
    intp n_rows
    intp task_rows


cdef inline intp search_chunk_rows(const Index* index) noexcept nogil:
    """Rows to search at a time, so that each group is met by several."""
    return clamp(min(64 * index.n_groups, 2 ** 20 // index.n_features), 128, 16384)


cdef void match_task(void* job, intp task, intp worker) noexcept nogil:
    cdef Matching* matching = <Matching*>job
    cdef intp first = task * matching.task_rows
    search_rows(
        matching.index, &matching.searchers[worker], matching.rows + first,
        min(matching.task_rows, matching.n_rows - first), matching.gaps + first,
    )


cdef int match_all(const Index* index, Row* rows, intp n, double* gaps, Crew* crew) except -1 nogil:
    """`search_rows` on every thread."""
    cdef Pool pool = Pool(NULL)
    cdef Matching matching = Matching(index, NULL, rows, gaps, n, search_chunk_rows(index))
    try:
        matching.searchers = allocate_searchers(&pool, index, crew.size, min(n, matching.task_rows))
        run_tasks(
            crew, match_task, &matching, ceil_div(n, matching.task_rows), n * search_work(index)
        )
    finally:
        drain(&pool)
    return 0


cdef inline double search_work(const Index* index) noexcept nogil:
    """Roughly the multiply-adds for one row."""
    cdef intp n_scored = index.top.n_centers + 16 + (4 * index.widest if index.n_groups else 0)
    return n_scored * (100.0 if index.top.sparse else index.n_features + 8.0)


cdef Row* rows_of(Pool* pool, const double* values, intp n, intp d) except NULL nogil:
    cdef Row* rows = <Row*>take(pool, n, sizeof(Row))
    cdef intp i
    for i in range(n):
        rows[i] = Row(values + i * d, NULL, 1, d, 0)
    return rows


cdef double* choose_pivots(
    Pool* pool, const double* centers, intp n_centers, intp d, intp n_pivots
) except NULL nogil:
    """Half follow the density; half go where a sample of the centres is worst served."""
    cdef intp i, j, chosen, farthest = 0, n_sample = min(n_centers, 6 * n_pivots)
    cdef intp step = scatter_step(n_centers)
    cdef double* pivots = take_doubles(pool, n_pivots * d)
    cdef Keyed* sample = <Keyed*>take(pool, n_sample, sizeof(Keyed))
    for j in range(n_sample):
        sample[j] = Keyed(INFINITY, j * step % n_centers)
    for i in range(n_pivots):
        chosen = sample[i if 2 * i < n_pivots else farthest].index
        copy_values(pivots + i * d, centers + chosen * d, d)
        farthest = 0
        for j in range(n_sample):
            sample[j].key = min(sample[j].key, gap(centers + sample[j].index * d, pivots + i * d, d))
            if sample[j].key > sample[farthest].key:
                farthest = j
    return pivots


cdef int group_centers(
    Index* index, Pool* pool, const double* centers, intp n, Crew* crew
) except -1 nogil:
    """Hand each centre to its nearest pivot, where `index` so far is a plain one of the pivots."""
    cdef intp i, j, start = 0, d = index.n_features, n_groups = index.top.n_centers
    cdef Row* rows = rows_of(pool, centers, n, d)
    cdef double* gaps = take_doubles(pool, n)
    cdef double* grouped = take_doubles(pool, n * d)
    cdef intp* members = take_indices(pool, n)
    cdef intp* ends = take_indices(pool, n_groups)
    cdef Group* groups = <Group*>take_zeroed(pool, n_groups, sizeof(Group))
    match_all(index, rows, n, gaps, crew)
    count_slots(rows, n, ends, n_groups)
    for i in range(n):
        j = rows[i].slot
        members[ends[j]] = i
        copy_values(grouped + ends[j] * d, centers + i * d, d)
        ends[j] += 1
        groups[j].radius = max(groups[j].radius, sqrt(gaps[i]) * (1 + ROUNDING_SLACK))
    index.spans = take_doubles(pool, n_groups * n_groups)
    for i in range(n_groups):
        if ends[i] > start:
            groups[i].members = members + start
            make_panel(&groups[i].panel, pool, grouped + start * d, ends[i] - start, d, False)
            index.widest = max(index.widest, ends[i] - start)
        start = ends[i]
        for j in range(i + 1):
            index.spans[i * n_groups + j] = index.spans[j * n_groups + i] = sqrt(
                gap(index.top.centers + i * d, index.top.centers + j * d, d)
            )
    index.groups, index.n_groups = groups, n_groups
    return 0


cdef int make_panel(
    Panel* panel, Pool* pool, const double* centers, intp n, intp d, bint sparse
) except -1 nogil:
    allocate_panel(panel, pool, n, d, sparse, FLOAT_LANES)
    pack_panel(panel, <vfloat*>panel.lanes, centers, NULL, n)
    return 0


cdef int prepare_glimpse(Index* index, Pool* pool) except -1 nogil:
    cdef const double* centers = index.top.centers
    cdef intp i, j, n = index.top.n_centers, d = index.n_features
    cdef double* cut = take_doubles(pool, n * GLIMPSE_FEATURES)
    cdef double halfway
    index.clear = take_doubles(pool, n)
    for i in range(n):
        copy_values(cut + i * GLIMPSE_FEATURES, centers + i * d, GLIMPSE_FEATURES)
        index.clear[i] = INFINITY
        for j in range(i):
            halfway = gap(centers + i * d, centers + j * d, d) / 4 * (1 - ROUNDING_SLACK)
            index.clear[i], index.clear[j] = min(index.clear[i], halfway), min(index.clear[j], halfway)
    return make_panel(&index.glimpse, pool, cut, n, GLIMPSE_FEATURES, False)


cdef inline bint repays_pruning(intp n_centers, int64_t n_rows) noexcept nogil:
    if n_centers < FEWEST_TO_GROUP:
        return n_rows >= 64 * n_centers
    return n_rows >= 24 * sqrt(n_centers)


cdef int build_index(
    Index* index, Pool* pool, const double* centers, intp n, intp d, bint prune, bint sparse,
    Crew* crew,
) except -1 nogil:
    """The index lives in `pool`, and reads `centers` for as long as it is used."""
    index.n_features, index.n_groups, index.widest, index.clear = d, 0, n, NULL
    if prune and not sparse and n >= FEWEST_TO_GROUP:
        index.widest = min(<intp>(1.5 * sqrt(n)), MAX_GROUPS)
        make_panel(
            &index.top, pool, choose_pivots(pool, centers, n, d, index.widest), index.widest, d, False
        )
        return group_centers(index, pool, centers, n, crew)
    make_panel(&index.top, pool, centers, n, d, sparse)
    if prune and not sparse and d >= 3 * GLIMPSE_FEATURES:
        prepare_glimpse(index, pool)
    return 0
