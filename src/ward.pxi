# Weighted Ward linkage in linear memory: many nearest-neighbour chains, advanced in rounds.
#
# Merging two clusters never brings their union closer to a third than both were. So a stale
# cost is still a lower bound, and a pair may merge as soon as neither has a cheaper partner.

cdef enum Standing:
    STALE    # its partner is gone; its cost is a lower bound
    WANTED   # stale, and a chain is waiting on it
    CURRENT
    GONE

cdef enum:
    SHORTLIST = 8            # runners-up that a search remembers
    SHORTLIST_FEATURES = 32  # on narrower centres, a new search is cheaper than keeping them

cdef struct Cluster:
    double cost
    intp partner
    intp member       # any one of its subclusters
    Standing standing
    double others     # no cluster costs less unless it holds a runner-up; -1 without a shortlist

cdef struct Ward:
    intp n_features
    intp n_slots      # clusters, and the holes of merged ones
    double* centers
    double* weights
    double total_weight
    float* lightness  # total weight / weight, at most 1e30
    Cluster* clusters
    intp* queries     # the clusters whose partners this round finds
    intp n_queries
    intp* shortlists  # by member: the members of its runners-up. NULL on narrow centres
    intp* owners      # by member: the member that it was merged into
    intp* slots       # by member: where its cluster stands
    Panel panel
    Tile* tiles


cdef void find_cheapest(Ward* ward, intp own, vfloat* scores, double norm) noexcept nogil:
    """Turn scores into lower bounds on the costs, and check the contenders in float64."""
    cdef const Panel* panel = &ward.panel
    cdef const vfloat* lightness = <const vfloat*>ward.lightness
    cdef vfloat norms = splat_f(norm * panel.norm_factor - FLOAT_UNDERFLOW)
    cdef vfloat own_lightness = splat_f(ward.lightness[own])
    cdef double cost, best, unit = panel.scale * panel.scale * (1 + 1e-5)
    cdef vfloat least = splat_f(INFINITY)
    cdef intp v, first, other, partner, d = ward.n_features, n_vectors = panel.n_vectors
    cdef uint64_t bits
    (<float*>scores)[own] = INFINITY
    for v in range(n_vectors):
        scores[v] = (scores[v] + norms) / (lightness[v] + own_lightness)
        least = min_f(scores[v], least)
    partner = first_within(panel, scores, least_f(least))
    best = ward_cost(ward, own, partner, d)
    cdef float limit = <float>(best / ward.total_weight * unit + 1e-36)
    for first in range(0, ward.n_slots if best > 0 else 0, 64):
        bits = scores_within(scores, panel.n_vectors, first, limit)
        while bits:
            other = first + lowest_bit(bits)
            bits &= bits - 1
            cost = ward_cost(ward, own, other, d) if other != partner else best
            if cost < best:
                best, partner = cost, other
    ward.clusters[own] = Cluster(best, partner, ward.clusters[own].member, CURRENT, -1)
    if ward.shortlists != NULL:
        keep_shortlist(ward, own, scores)


cdef void keep_shortlist(Ward* ward, intp own, vfloat* bounds) noexcept nogil:
    cdef Cluster* cluster = &ward.clusters[own]
    cdef intp i, slot
    for i in range(SHORTLIST):
        slot = likely_nearest(&ward.panel, bounds)
        (<float*>bounds)[slot] = INFINITY
        ward.shortlists[cluster.member * SHORTLIST + i] = ward.clusters[slot].member
    cluster.others = (
        (least_score(bounds, ward.panel.n_vectors) * (1 - 1e-5) - 1e-36) / ward.panel.scale ** 2
    ) * ward.total_weight


cdef void shortlist_task(void* job, intp task, intp _worker) noexcept nogil:
    """Settle a query among what its runners-up have become, if nothing else can beat them."""
    cdef Ward* ward = <Ward*>job
    cdef intp i, member, other, partner = 0, own = ward.queries[task]
    cdef Cluster* cluster = &ward.clusters[own]
    cdef double cost, best = INFINITY
    for i in range(SHORTLIST if cluster.others >= 0 else 0):
        member = ward.shortlists[cluster.member * SHORTLIST + i]
        while ward.owners[member] != member:
            member = ward.owners[member]
        other = ward.slots[member]
        cost = ward_cost(ward, own, other, ward.n_features) if other != own else INFINITY
        if cost < best:
            best, partner = cost, other
    if best <= cluster.others and best < INFINITY:
        cluster.cost, cluster.partner, cluster.standing = best, partner, CURRENT


cdef void try_shortlists(Ward* ward, Crew* crew) noexcept nogil:
    cdef intp i, n = ward.n_queries
    run_tasks(crew, shortlist_task, ward, n, 8.0 * n * SHORTLIST * ward.n_features)
    ward.n_queries = 0
    for i in range(n):
        ward.queries[ward.n_queries] = ward.queries[i]
        ward.n_queries += ward.clusters[ward.queries[i]].standing != CURRENT


cdef inline double ward_cost(const Ward* ward, intp a, intp b, intp d) noexcept nogil:
    """The same to the last bit from either side, or two partners might never agree."""
    return merge_cost(
        gap(ward.centers + a * d, ward.centers + b * d, d),
        min(ward.weights[a], ward.weights[b]), max(ward.weights[a], ward.weights[b]),
    )


cdef void query_task(void* job, intp task, intp worker) noexcept nogil:
    cdef Ward* ward = <Ward*>job
    cdef Tile* tile = &ward.tiles[worker]
    cdef vfloat* scores = <vfloat*>tile.scores
    cdef intp* queries = ward.queries + task * TILE_ROWS
    cdef intp r, n = min(TILE_ROWS, ward.n_queries - task * TILE_ROWS)
    cdef Row rows[TILE_ROWS]
    memset(rows, 0, sizeof(rows))
    for r in range(n):
        rows[r].values = ward.centers + queries[r] * ward.n_features
    score_rows(&ward.panel, scores, tile, rows, n)
    for r in range(n):
        find_cheapest(ward, queries[r], scores + r * ward.panel.n_vectors, tile.norms[r])


cdef inline void weigh(Ward* ward, intp slot) noexcept nogil:
    ward.lightness[slot] = lightness_of(ward.weights[slot], ward.total_weight)


cdef void close_ward_holes(Ward* ward) noexcept nogil:
    cdef intp slot, n = 0, d = ward.n_features
    cdef intp* moved_to = ward.queries
    for slot in range(ward.n_slots):
        moved_to[slot] = n
        if ward.clusters[slot].standing != GONE:
            if n != slot:
                copy_values(ward.centers + n * d, ward.centers + slot * d, d)
            ward.weights[n], ward.clusters[n] = ward.weights[slot], ward.clusters[slot]
            ward.slots[ward.clusters[n].member] = n
            weigh(ward, n)
            n += 1
    for slot in range(n):
        if ward.clusters[slot].standing == CURRENT:
            ward.clusters[slot].partner = moved_to[ward.clusters[slot].partner]
    ward.n_slots = n
    pack_panel(&ward.panel, <vfloat*>ward.panel.lanes, ward.centers, ward.weights, n)


cdef void choose_queries(Ward* ward, intp n_fresh_starts) noexcept nogil:
    """Advance every waiting chain, and start some new ones."""
    cdef Cluster* clusters = ward.clusters
    cdef intp slot, partner
    for slot in range(ward.n_slots):
        partner = clusters[slot].partner
        if clusters[slot].standing == CURRENT and clusters[partner].standing == STALE:
            clusters[partner].standing = WANTED
    ward.n_queries = 0
    for slot in range(ward.n_slots):
        if clusters[slot].standing == STALE and n_fresh_starts > 0:
            clusters[slot].standing = WANTED
            n_fresh_starts -= 1
        if clusters[slot].standing == WANTED:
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
        b = clusters[a].partner
        if clusters[a].standing != CURRENT or changed[b] or clusters[a].cost > clusters[b].cost:
            continue
        merges[0], merges[1] = clusters[a].member, clusters[b].member
        merges[2] = sqrt(2 * clusters[a].cost)
        merges += 4
        n_merged += 1
        add_feature(
            ward.centers + a * d, &ward.weights[a], &sse,
            Feature(ward.centers + b * d, ward.weights[b], 0), 0, d,
        )
        clusters[a].standing, clusters[b].standing = STALE, GONE
        clusters[a].others, ward.owners[clusters[b].member] = -1, clusters[a].member
        changed[a] = changed[b] = True
        weigh(ward, a)
        pack_center(&ward.panel, <vfloat*>ward.panel.lanes, a, True)
        pack_center(&ward.panel, <vfloat*>ward.panel.lanes, b, False)
    for a in range(ward.n_slots):
        if clusters[a].standing == CURRENT and changed[clusters[a].partner]:
            clusters[a].standing = STALE
    return n_merged


cdef int run_ward(Ward* ward, double* merges, Crew* crew) except -1 nogil:
    cdef intp n_merged = 0, n_left = ward.n_slots, n_starts = ward.n_slots
    # A round stays short enough for Ctrl-C.
    cdef intp most_starts = max(<intp>(4e9 / n_left / (ward.n_features + 16)), 256)
    close_ward_holes(ward)
    while n_left > 1:
        if 4 * n_left < 3 * ward.n_slots:
            close_ward_holes(ward)
        choose_queries(ward, min(n_starts, most_starts))
        if ward.shortlists != NULL:
            try_shortlists(ward, crew)
        run_tasks(
            crew, query_task, ward, ceil_div(ward.n_queries, TILE_ROWS),
            1.0 * ward.n_queries * ward.n_slots * (ward.n_features + 16),
        )
        n_merged = merge_settled_pairs(ward, merges)
        merges += 4 * n_merged
        n_left -= n_merged
        # Where one merge spoils many searches, as around a hub, few chains are worth starting.
        n_starts = 4 * n_merged + QUAD
        checkpoint(crew)
    return 0


def ward_linkage(const double[:, ::1] centers, const double[::1] weights, Team team not None):
    """SciPy's linkage matrix for one or more centres with positive weights."""
    cdef intp slot, n = centers.shape[0], d = centers.shape[1]
    cdef double[:, ::1] merges = np.empty((n, 4))
    cdef Pool pool = Pool(NULL)
    cdef Ward ward
    try:
        with nogil:
            ward.n_features, ward.n_slots, ward.total_weight = d, n, 0
            ward.centers, ward.weights = take_doubles(&pool, n * d), take_doubles(&pool, n)
            ward.lightness = <float*>take_zeroed(&pool, n + FLOAT_LANES, sizeof(float))
            ward.clusters = <Cluster*>take(&pool, n, sizeof(Cluster))
            ward.queries = take_indices(&pool, n)
            ward.owners, ward.slots = take_indices(&pool, n), take_indices(&pool, n)
            ward.shortlists = NULL
            if d >= SHORTLIST_FEATURES:
                ward.shortlists = take_indices(&pool, n * SHORTLIST)
            ward.tiles = allocate_tiles(&pool, team.crew.size, n, d, False, FLOAT_LANES)
            allocate_panel(&ward.panel, &pool, n, d, False, FLOAT_LANES)
            ward.panel.norm_factor = 1 - 2 * score_error(d)
            copy_values(ward.centers, &centers[0, 0], n * d)
            for slot in range(n):
                ward.weights[slot], ward.owners[slot] = weights[slot], slot
                ward.clusters[slot] = Cluster(0, 0, slot, STALE, -1)
                ward.total_weight += weights[slot]
            run_ward(&ward, &merges[0, 0], &team.crew)
    finally:
        drain(&pool)
    return number_merges(merges.base[:n - 1])
