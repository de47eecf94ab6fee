# From scores to each row's nearest centre: the likely one, or the exact one.


cdef inline float least_score(const vfloat* scores, intp n_vectors) noexcept nogil:
    cdef vfloat least = scores[0]
    cdef intp v
    for v in range(1, n_vectors):
        least = min_f(least, scores[v])
    return least_f(least)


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


cdef inline intp first_within(const Panel* panel, const vfloat* scores, float least) noexcept nogil:
    cdef uint64_t bits
    cdef intp first
    for first in range(0, panel.n_centers, 64):
        bits = scores_within(scores, panel.n_vectors, first, least)
        if bits:
            return min(first + lowest_bit(bits), panel.n_centers - 1)
    return 0


cdef inline intp likely_nearest(const Panel* panel, const vfloat* scores) noexcept nogil:
    """The centre with the lowest score: the nearest, unless it is a close call."""
    return first_within(panel, scores, least_score(scores, panel.n_vectors))


cdef inline double exact_gap(
    const Panel* panel, const Tile* tile, const Row* row, intp index, intp d
) noexcept nogil:
    cdef const double* center = panel.centers + index * d
    if panel.sparse:
        return sparse_separation(EUCLIDEAN, row, center, panel.norms[index], d, tile.zeros)
    return gap(row.values, center, d)


cdef inline double exact_nearest(
    const Panel* panel, const Tile* tile, intp r, Row* row, intp d
) noexcept nogil:
    """Set the slot of the tile's row r to its first nearest centre, and return the gap."""
    cdef intp first, index, nearest = 0, n_vectors = panel.n_vectors
    cdef const vfloat* scores = <const vfloat*>tile.scores + r * n_vectors
    cdef double candidate, best = INFINITY, norm = tile.norms[r]
    cdef double least = least_score(scores, n_vectors)
    # A centre that could win has |c|² <= 2|x|² + 2 gap, and both its score and the least may err.
    cdef float limit = <float>(
        least + 2 * score_error(row.n_values) * (9 * norm + 4 * least) + FLOAT_UNDERFLOW
    )
    cdef uint64_t bits
    for first in range(0, panel.n_centers, 64):
        bits = scores_within(scores, n_vectors, first, limit)
        if not norm < FLOAT_SAFE_NORM:
            bits = ~<uint64_t>0 >> (64 - min(panel.n_centers - first, 64))
        while bits:
            index = first + lowest_bit(bits)
            bits &= bits - 1
            candidate = exact_gap(panel, tile, row, index, d)
            if candidate < best:
                best, nearest = candidate, index
    row.slot = nearest
    return best


cdef intp match_tile(
    const Panel* panel, Tile* tile, Row* rows, intp n_rows, double* gaps
) noexcept nogil:
    cdef intp r, n = score_rows(panel, <vfloat*>tile.scores, tile, rows, n_rows)
    for r in range(n):
        gaps[r] = exact_nearest(panel, tile, r, &rows[r], panel.n_features)
    return n


cdef inline intp batch_rows(const Panel* panel, intp n_rows) noexcept nogil:
    """How many of the rows a kernel takes at a time."""
    return min(n_rows, <intp>LANE_BATCH if suits_lanes(panel, n_rows) else <intp>TILE_ROWS)


cdef intp match_batch(
    const Panel* panel, Tile* tile, Row* rows, intp n_rows, double* gaps
) noexcept nogil:
    """`match_rows` for one batch. Returns its length."""
    cdef intp r
    if not suits_lanes(panel, n_rows):
        return match_tile(panel, tile, rows, n_rows, gaps)
    cdef uint64_t close_calls = match_in_lanes(panel, rows, n_rows, gaps)
    while close_calls:
        r = lowest_bit(close_calls)
        close_calls &= close_calls - 1
        match_tile(panel, tile, rows + r, 1, gaps + r)
    return batch_rows(panel, n_rows)


cdef void match_rows(
    const Panel* panel, Tile* tile, Row* rows, intp n, double* gaps
) noexcept nogil:
    """Set each row's slot to its exact nearest centre, and write the gap to it."""
    cdef intp done = 0
    while done < n:
        done += match_batch(panel, tile, rows + done, n - done, gaps + done)


cdef bint screen_tile(const Panel* panel, Tile* tile, Row* rows, intp n_rows) noexcept nogil:
    cdef vfloat* scores = <vfloat*>tile.scores
    cdef bint is_sound = True
    cdef double norm, least
    cdef intp r, v, n = score_rows(panel, scores, tile, rows, n_rows)
    for r in range(n):
        norm = tile.norms[r]
        for v in range(panel.n_vectors if panel.kind == VARIANCE else 0):
            scores[v] = score_by_variance(
                scores[v], splat_f(norm), (<vfloat*>panel.lightness)[v],
                splat_f(rows[r].weight / panel.total_weight),
            )
        for v in range(panel.n_vectors if panel.kind == MANHATTAN else 0):
            scores[v] = scores[v] * scores[v] - splat_f(norm)
        rows[r].slot = likely_nearest(panel, scores)
        least = (<float*>scores)[rows[r].slot]
        is_sound &= BLUR * norm <= least + norm < INFINITY and norm < FLOAT_SAFE_NORM
        scores += panel.n_vectors
    return is_sound


cdef bint screen_batch(const Panel* panel, Tile* tile, Row* rows, intp n_rows) noexcept nogil:
    """Set the slots of one batch. True if each is that of the nearest centre, or nearly as near.

    Where tight groups lie far apart, float32 sees only the group, and a far row overflows it.
    """
    if suits_lanes(panel, n_rows):
        return screen_in_lanes(panel, rows, n_rows) == 0
    return screen_tile(panel, tile, rows, n_rows)


cdef inline void add_offset(
    double* sums, const Row* row, const double* center, double between, intp d
) noexcept nogil:
    """Add a dense row to the weight, the sse and the offsets that are summed about a centre."""
    sums[0] += row.weight
    sums[1] += row.weight * between
    add_difference(sums + 2, row.weight, row.values, center, d)


cdef void count_slots(const Row* rows, intp n, intp* starts, intp n_slots) noexcept nogil:
    """Where each slot's rows start once they are sorted by slot."""
    cdef intp i, total = 0
    memset(starts, 0, n_slots * sizeof(intp))
    for i in range(n):
        starts[rows[i].slot] += 1
    for i in range(n_slots):
        starts[i], total = total, total + starts[i]
