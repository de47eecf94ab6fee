# Each cluster's cheapest neighbour by Ward's criterion: screened in float32, settled in float64.

cdef enum SearchState:
    STALE    # its neighbour is gone; its cost is a lower bound
    WANTED   # stale, and a chain is waiting on it
    CURRENT
    GONE

cdef struct Cluster:
    double cost
    intp neighbor
    intp member       # any one of its subclusters
    SearchState state

# One thread's working space, for a tile of queries.
cdef struct Search:
    Workspace* space
    PackedCenters scored      # like `packed`, but counting only the vectors in `chosen`
    int32_t* chosen
    unsigned* marks
    intp saved        # vectors passed over so far, less a third of those scored

cdef struct Ward:
    intp n_features
    intp n_slots      # clusters, and the holes of merged ones
    double* centers
    double* weights
    double unit_weight  # the total, or less where the lightest is under 1e-30 of it
    float* inverse_weights  # unit_weight / weight, but at least 1e-20
    Cluster* clusters
    intp* queries     # the clusters whose neighbours this round finds
    intp n_queries
    PackedCenters packed
    BoundingBalls balls
    bint prunes       # by the balls
    Search* searches  # one for each thread


cdef inline intp slot_at(const Search* search, size_t place) noexcept nogil:
    return search.chosen[place // FLOAT_LANES] * FLOAT_LANES + place % FLOAT_LANES


cdef void find_cheapest(Ward* ward, const Search* search, intp r, intp own) noexcept nogil:
    """Turn the scores of query r into lower bounds on costs, and check contenders in float64."""
    cdef const PackedCenters* packed = &search.scored
    cdef const vfloat* inverse_weights = <const vfloat*>ward.inverse_weights
    cdef const int32_t* chosen = search.chosen
    cdef vfloat* scores = <vfloat*>search.space.scores + r * packed.n_vectors
    cdef vfloat norms = splat_f(search.space.norms[r] * packed.norm_factor - FLOAT_UNDERFLOW)
    cdef vfloat own_inverse = splat_f(ward.inverse_weights[own])
    cdef double cost, best, unit = packed.scale * packed.scale * (1 + 1e-5)
    cdef vfloat least = splat_f(INFINITY)
    cdef intp v, first, other, neighbor, d = ward.n_features, n_vectors = packed.n_vectors
    cdef uint64_t bits
    (<float*>scores)[place_of(search, own)] = INFINITY
    for v in range(n_vectors):
        scores[v] = (scores[v] + norms) / (inverse_weights[chosen[v]] + own_inverse)
        least = min_f(scores[v], least)
    neighbor = slot_at(search, first_within(packed, scores, least_f(least)))
    best = ward_cost(ward, own, neighbor, d)
    cdef float limit = <float>min(best / ward.unit_weight * unit + 1e-36, 1e38)
    for first in range(0, packed.n_centers if best > 0 else 0, 64):
        bits = scores_within(scores, n_vectors, first, limit)
        while bits:
            other = slot_at(search, first + lowest_bit(bits))
            bits &= bits - 1
            cost = ward_cost(ward, own, other, d) if other != neighbor else best
            if cost < best:
                best, neighbor = cost, other
    ward.clusters[own] = Cluster(best, neighbor, ward.clusters[own].member, CURRENT)


cdef inline intp place_of(const Search* search, intp slot) noexcept nogil:
    """Where a chosen slot's score stands."""
    cdef intp half, first = 0, n = search.scored.n_vectors
    while n > 1:
        half = n // 2
        first += half * (search.chosen[first + half] <= slot // FLOAT_LANES)
        n -= half
    return first * FLOAT_LANES + slot % FLOAT_LANES


cdef inline double ward_cost(const Ward* ward, intp a, intp b, intp d) noexcept nogil:
    """The same to the last bit from either side, or two neighbours might never agree."""
    return merge_cost(
        sq_distance(ward.centers + a * d, ward.centers + b * d, d),
        min(ward.weights[a], ward.weights[b]), max(ward.weights[a], ward.weights[b]),
    )


cdef inline void mark(Search* search, size_t slot) noexcept nogil:
    cdef size_t ball = slot // FLOAT_LANES
    search.marks[ball // FLOAT_LANES] |= 1 << ball % FLOAT_LANES


cdef double cost_beside(const Ward* ward, Search* search, intp own) noexcept nogil:
    """The cheaper merge with the clusters on either side, which are marked."""
    cdef double least = INFINITY
    cdef intp step, other
    for step in range(-1, 2, 2):
        other = own + step
        while 0 <= other < ward.n_slots and ward.clusters[other].state == GONE:
            other += step
        if 0 <= other < ward.n_slots:
            least = min(least, ward_cost(ward, own, other, ward.n_features))
            mark(search, other)
    return least


cdef intp choose_vectors(
    const Ward* ward, Search* search, const intp* queries, const Row* rows, intp n
) noexcept nogil:
    """List those in which some query may find its neighbour."""
    cdef const PackedCenters* packed = &ward.balls.packed
    cdef vfloat* scores = <vfloat*>search.space.scores
    cdef double most
    cdef intp r
    if not ward.prunes:
        for r in range(ward.packed.n_vectors):
            search.chosen[r] = r
        return ward.packed.n_vectors
    note_path(WARD_BOUNDS)
    memset(search.marks, 0, packed.n_vectors * sizeof(unsigned))
    score_rows(packed, scores, search.space, rows, n)
    for r in range(n):
        mark(search, queries[r])
        most = cost_beside(ward, search, queries[r])
        mark_near_balls(
            &ward.balls, scores + r * packed.n_vectors, search.space.norms[r],
            ward.inverse_weights[queries[r]], most / ward.unit_weight, search.marks,
        )
    return list_marked(&ward.balls, search.marks, search.chosen)


cdef void query_task(void* job, intp task, intp worker) noexcept nogil:
    cdef Ward* ward = <Ward*>job
    cdef Search* search = &ward.searches[worker]
    cdef intp* queries = ward.queries + task * TILE_ROWS
    cdef intp r, n = min(TILE_ROWS, ward.n_queries - task * TILE_ROWS)
    cdef Row rows[TILE_ROWS]
    memset(rows, 0, sizeof(rows))
    for r in range(n):
        rows[r].values = ward.centers + queries[r] * ward.n_features
    cdef intp n_chosen = choose_vectors(ward, search, queries, rows, n)
    search.saved += ward.packed.n_vectors - 4 * n_chosen // 3
    search.scored = ward.packed
    search.scored.n_vectors, search.scored.n_centers = n_chosen, n_chosen * FLOAT_LANES
    score_dense(
        &ward.packed, search.chosen, n_chosen, <vfloat*>search.space.scores, search.space, rows, n
    )
    for r in range(n):
        find_cheapest(ward, search, r, queries[r])
