# Weighted Ward linkage in linear memory: many nearest-neighbour chains, advanced in rounds.
#
# Merging two clusters never brings their union closer to a third than both were. So a stale
# cost is still a lower bound, and a pair may merge as soon as neither has a cheaper neighbour.


cdef inline void weigh(Ward* ward, intp slot) noexcept nogil:
    ward.inverse_weights[slot] = max(inverse_weight(ward.weights[slot], ward.unit_weight), 1e-20)


cdef void close_ward_holes(Ward* ward) noexcept nogil:
    cdef intp slot, n = 0, d = ward.n_features
    cdef intp* moved_to = ward.queries
    for slot in range(ward.n_slots):
        moved_to[slot] = n
        if ward.clusters[slot].state != GONE:
            if n != slot:
                copy_values(ward.centers + n * d, ward.centers + slot * d, d)
            ward.weights[n], ward.clusters[n] = ward.weights[slot], ward.clusters[slot]
            weigh(ward, n)
            n += 1
    for slot in range(n):
        if ward.clusters[slot].state == CURRENT:
            ward.clusters[slot].neighbor = moved_to[ward.clusters[slot].neighbor]
    ward.n_slots = n
    pack_centers(&ward.packed, <vfloat*>ward.packed.lanes, ward.centers, ward.weights, n)
    ward.prunes &= n >= FEWEST_IN_BALLS
    if ward.prunes:
        fit_balls(&ward.balls, ward.centers, ward.inverse_weights, n)


cdef void choose_queries(Ward* ward, intp n_fresh_starts) noexcept nogil:
    """Advance every waiting chain, and start some new ones."""
    cdef Cluster* clusters = ward.clusters
    cdef intp slot, neighbor
    for slot in range(ward.n_slots):
        neighbor = clusters[slot].neighbor
        if clusters[slot].state == CURRENT and clusters[neighbor].state == STALE:
            clusters[neighbor].state = WANTED
    ward.n_queries = 0
    for slot in range(ward.n_slots):
        if clusters[slot].state == STALE and n_fresh_starts > 0:
            clusters[slot].state = WANTED
            n_fresh_starts -= 1
        if clusters[slot].state == WANTED:
            ward.queries[ward.n_queries] = slot
            ward.n_queries += 1


cdef intp merge_settled_pairs(Ward* ward, double* merges) noexcept nogil:
    """Write each merge as a row (member, member, height, _), and return how many."""
    cdef Cluster* clusters = ward.clusters
    cdef char* changed = <char*>ward.queries
    cdef intp a, b, n_merged = 0, d = ward.n_features
    cdef double sse = 0
    memset(changed, 0, ward.n_slots)
    for a in range(ward.n_slots):
        b = clusters[a].neighbor
        if clusters[a].state != CURRENT or changed[b] or clusters[a].cost > clusters[b].cost:
            continue
        merges[0], merges[1] = clusters[a].member, clusters[b].member
        merges[2] = sqrt(2 * clusters[a].cost)
        merges += 4
        n_merged += 1
        add_cf(
            ward.centers + a * d, &ward.weights[a], &sse,
            CF(ward.centers + b * d, ward.weights[b], 0), 0, d,
        )
        clusters[a].state, clusters[b].state = STALE, GONE
        changed[a] = changed[b] = True
        weigh(ward, a)
        if ward.prunes:
            enclose(&ward.balls, a, ward.centers + a * d, ward.inverse_weights[a])
        pack_center(&ward.packed, <vfloat*>ward.packed.lanes, a, True)
        pack_center(&ward.packed, <vfloat*>ward.packed.lanes, b, False)
    for a in range(ward.n_slots):
        if clusters[a].state == CURRENT and changed[clusters[a].neighbor]:
            clusters[a].state = STALE
    return n_merged


cdef bint has_pruning_paid(const Ward* ward, intp n_workers) noexcept nogil:
    cdef intp worker, saved = 0
    for worker in range(n_workers):
        saved += ward.searches[worker].saved
    return saved > 0


cdef Search* allocate_searches(Arena* arena, intp n_workers, intp n, intp d) except NULL nogil:
    cdef Search* searches = <Search*>allocate_zeroed(arena, n_workers, sizeof(Search))
    cdef intp i, n_vectors = ceil_div(n, FLOAT_LANES)
    for i in range(n_workers):
        searches[i].space = allocate_workspaces(arena, 1, n, d, False, FLOAT_LANES)
        searches[i].chosen = <int32_t*>allocate(arena, n_vectors + 1, sizeof(int32_t))
        searches[i].marks = <unsigned*>allocate(arena, n_vectors, sizeof(unsigned))
    return searches


cdef int run_ward(Ward* ward, double* merges, Threads* threads) except -1 nogil:
    cdef intp n_merged = 0, n_left = ward.n_slots, n_starts = ward.n_slots
    # A round stays short enough for Ctrl-C.
    cdef intp most_starts = max(<intp>(4e9 / n_left / (ward.n_features + 16)), 256)
    close_ward_holes(ward)
    while n_left > 1:
        if 4 * n_left < (2 if ward.prunes else 3) * ward.n_slots:  # holes slow a full search most
            close_ward_holes(ward)
        choose_queries(ward, min(n_starts, most_starts))
        run_tasks(
            threads, query_task, ward, ceil_div(ward.n_queries, TILE_ROWS),
            1.0 * ward.n_queries * ward.n_slots * (ward.n_features + 16),
        )
        ward.prunes &= has_pruning_paid(ward, threads.size)
        n_merged = merge_settled_pairs(ward, merges)
        merges += 4 * n_merged
        n_left -= n_merged
        # Where one merge spoils many searches, as around a hub, few chains are worth starting.
        n_starts = 4 * n_merged + QUAD
        checkpoint(threads)
    return 0


def ward_merges(const double[:, ::1] centers, const double[::1] weights, ThreadPool pool not None):
    """The merges, for `number_merges`, of one or more centres with positive weights."""
    cdef intp slot, n = centers.shape[0], d = centers.shape[1]
    cdef double[:, ::1] merges = np.empty((n, 4))
    cdef Arena arena = Arena(NULL)
    cdef Ward ward
    ward.unit_weight = min(np.sum(weights), 1e30 * float(np.min(weights)))
    # A light cluster makes its whole ball seem near, and among few balls that costs the gain.
    ward.prunes = n > 1024 or np.ptp(weights) == 0
    try:
        with nogil:
            ward.n_features, ward.n_slots = d, n
            ward.centers = allocate_doubles(&arena, n * d)
            ward.weights = allocate_doubles(&arena, n)
            ward.inverse_weights = <float*>allocate_zeroed(&arena, n + FLOAT_LANES, sizeof(float))
            ward.clusters = <Cluster*>allocate(&arena, n, sizeof(Cluster))
            ward.queries = allocate_indices(&arena, n)
            ward.searches = allocate_searches(&arena, pool.threads.size, n, d)
            allocate_balls(&ward.balls, &arena, n, d)
            allocate_packed(&ward.packed, &arena, n, d, False, FLOAT_LANES)
            ward.packed.norm_factor = 1 - 2 * score_error(d)
            copy_values(ward.centers, &centers[0, 0], n * d)
            for slot in range(n):
                ward.weights[slot] = weights[slot]
                ward.clusters[slot] = Cluster(0, 0, slot, STALE)
            run_ward(&ward, &merges[0, 0], &pool.threads)
    finally:
        free_arena(&arena)
    return merges.base[:n - 1]
