# From scores to each row's nearest centre: the likely one, or the exact one.


cdef inline float least_score(const vfloat* scores, intp n_vectors) noexcept nogil:
    cdef vfloat least = scores[0], other = scores[n_vectors - 1]  # two chains overlap
    cdef intp v
    for v in range(1, n_vectors // 2 + n_vectors % 2):
        least, other = min_f(least, scores[v]), min_f(other, scores[n_vectors - 1 - v])
    return least_f(min_f(least, other))


cdef inline uint64_t scores_within(
    const vfloat* scores, intp n_vectors, intp first, float limit
) noexcept nogil:
    """One bit for each of the 64 centres from `first` on whose score is at most `limit`."""
    cdef vfloat limits = splat_f(limit)
    cdef uint64_t bits = 0
    cdef intp v, start = first // FLOAT_LANES
    for v in range(min(n_vectors - start, 64 // FLOAT_LANES)):
        bits |= <uint64_t>at_most_f(scores[start + v], limits) << (v * FLOAT_LANES)
    return bits


cdef inline intp first_at_most(const vfloat* scores, intp n_vectors, float limit) noexcept nogil:
    cdef uint64_t bits
    cdef intp first
    for first in range(0, n_vectors * FLOAT_LANES, 64):
        bits = scores_within(scores, n_vectors, first, limit)
        if bits:
            return first + lowest_bit(bits)
    return 0


cdef inline intp first_within(
    const PackedCenters* packed, const vfloat* scores, float least
) noexcept nogil:
    return min(first_at_most(scores, packed.n_vectors, least), packed.n_centers - 1)


cdef inline intp likely_nearest(const PackedCenters* packed, const vfloat* scores) noexcept nogil:
    """The centre with the lowest score: the nearest, unless it is a close call."""
    return first_within(packed, scores, least_score(scores, packed.n_vectors))


cdef inline double exact_sq_distance(
    const PackedCenters* packed, const Workspace* space, const Row* row, intp index, intp d
) noexcept nogil:
    cdef const double* center = packed.centers + index * d
    if packed.sparse:
        return sparse_separation(EUCLIDEAN, row, center, packed.norms[index], d, space.zeros)
    return sq_distance(row.values, center, d)


cdef inline double exact_nearest(
    const PackedCenters* packed, const Workspace* space, intp r, Row* row, intp d
) noexcept nogil:
    """Set the slot of row r to its first nearest centre, and return the squared distance."""
    cdef intp first, index, nearest = 0, n_vectors = packed.n_vectors
    cdef const vfloat* scores = <const vfloat*>space.scores + r * n_vectors
    cdef double candidate, best = INFINITY, norm = space.norms[r]
    cdef double least = least_score(scores, n_vectors)
    # A centre that could win has |c|² <= 2|x|² + 2|x - c|². Its score and the least may err.
    cdef float limit = <float>(
        least + 2 * score_error(row.n_values) * (9 * norm + 4 * least) + FLOAT_UNDERFLOW
    )
    cdef uint64_t bits
    for first in range(0, packed.n_centers, 64):
        bits = scores_within(scores, n_vectors, first, limit)
        if not norm < FLOAT_SAFE_NORM:
            bits = ~<uint64_t>0 >> (64 - min(packed.n_centers - first, 64))
        while bits:
            index = first + lowest_bit(bits)
            bits &= bits - 1
            candidate = exact_sq_distance(packed, space, row, index, d)
            if candidate < best:
                best, nearest = candidate, index
    row.slot = nearest
    return best


cdef intp match_tile(
    const PackedCenters* packed, Workspace* space, Row* rows, intp n_rows, double* sq_distances
) noexcept nogil:
    cdef intp r, n = score_rows(packed, <vfloat*>space.scores, space, rows, n_rows)
    for r in range(n):
        sq_distances[r] = exact_nearest(packed, space, r, &rows[r], packed.n_features)
    return n


cdef inline intp batch_rows(const PackedCenters* packed, intp n_rows) noexcept nogil:
    """How many of the rows a kernel takes at a time."""
    return min(n_rows, <intp>LANE_BATCH if suits_lanes(packed, n_rows) else <intp>TILE_ROWS)


cdef intp match_batch(
    const PackedCenters* packed, Workspace* space, Row* rows, intp n_rows, double* sq_distances
) noexcept nogil:
    """`match_rows` for one batch. Returns its length."""
    cdef intp r
    if not suits_lanes(packed, n_rows):
        return match_tile(packed, space, rows, n_rows, sq_distances)
    cdef bint skips = space.may_skip_distances and packed.is_modest
    cdef uint64_t close_calls = match_in_lanes(
        packed, rows, n_rows, NULL if skips else sq_distances
    )
    if skips:
        memset(sq_distances, 0, batch_rows(packed, n_rows) * sizeof(double))
    while close_calls:
        r = lowest_bit(close_calls)
        close_calls &= close_calls - 1
        match_tile(packed, space, rows + r, 1, sq_distances + r)
    return batch_rows(packed, n_rows)


cdef void match_rows(
    const PackedCenters* packed, Workspace* space, Row* rows, intp n, double* sq_distances
) noexcept nogil:
    """Set each row's slot to its exact nearest centre, and write the squared distance to it."""
    cdef intp done = 0
    while done < n:
        done += match_batch(packed, space, rows + done, n - done, sq_distances + done)


cdef bint screen_tile(
    const PackedCenters* packed, Workspace* space, Row* rows, intp n_rows
) noexcept nogil:
    cdef vfloat* scores = <vfloat*>space.scores
    cdef bint is_sound = True
    cdef double norm, least
    cdef intp r, v, n = score_rows(packed, scores, space, rows, n_rows)
    for r in range(n):
        norm = space.norms[r]
        for v in range(packed.n_vectors if packed.kind == VARIANCE else 0):
            scores[v] = score_by_variance(
                scores[v], splat_f(norm), (<vfloat*>packed.inverse_weights)[v],
                splat_f(rows[r].weight / packed.total_weight),
            )
        for v in range(packed.n_vectors if packed.kind == MANHATTAN else 0):
            scores[v] = scores[v] * scores[v] - splat_f(norm)
        rows[r].slot = likely_nearest(packed, scores)
        least = (<float*>scores)[rows[r].slot]
        is_sound &= BLUR * norm <= least + norm < INFINITY and norm < FLOAT_SAFE_NORM
        scores += packed.n_vectors
    return is_sound


cdef bint screen_batch(
    const PackedCenters* packed, Workspace* space, Row* rows, intp n_rows
) noexcept nogil:
    """Set the slots of one batch. True if each is that of the nearest centre, or nearly as near.

    Where tight groups lie far apart, float32 sees only the group, and a far row overflows it.
    """
    if suits_lanes(packed, n_rows):
        return screen_in_lanes(packed, rows, n_rows) == 0
    return screen_tile(packed, space, rows, n_rows)


cdef inline void add_offset(
    double* sums, const Row* row, const double* center, double sq_apart, intp d
) noexcept nogil:
    """Add a dense row to the weight, the sse and the offsets that are summed about a centre."""
    sums[0] += row.weight
    sums[1] += row.weight * sq_apart
    add_difference(sums + 2, row.weight, row.values, center, d)


cdef inline void take_places(const Row* rows, intp n, intp* counts, intp* places) noexcept nogil:
    """Give each row the next place of its slot, and advance that slot's count.

    The slots are read first, since a load may wait for the address of every store before it.
    """
    cdef intp i, slot
    for i in range(n):
        places[i] = rows[i].slot
    for i in range(n):
        slot = places[i]
        places[i] = counts[slot]
        counts[slot] = places[i] + 1


cdef void count_slots(const Row* rows, intp n, intp* starts, intp n_slots) noexcept nogil:
    """Where each slot's rows start once they are sorted by slot."""
    cdef intp unused[COUNTED_AT_ONCE]
    cdef intp i, total = 0
    memset(starts, 0, n_slots * sizeof(intp))
    for i in range(n // COUNTED_AT_ONCE):
        take_places(rows + i * COUNTED_AT_ONCE, COUNTED_AT_ONCE, starts, unused)
    for i in range(n - n % COUNTED_AT_ONCE, n):
        starts[rows[i].slot] += 1
    for i in range(n_slots):
        starts[i], total = total, total + starts[i]
