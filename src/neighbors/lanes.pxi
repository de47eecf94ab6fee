# Screening narrow rows, one row to a lane.
#
# With few features, finding the least of a row's scores costs more than computing them. Here
# the centres run in groups of four. Every lane keeps its best group and the best score at each
# place in a group, and these two name the winner.

cdef enum:
    LANE_ROWS = 2 * FLOAT_LANES
    LANE_BATCH = 64     # rows that are transposed together, so that their cache misses overlap
    BATCH_VECTORS = LANE_BATCH / FLOAT_LANES
    LANE_CENTERS = SQUARE_SIDE

# The least scores of one vector of rows.
cdef struct LaneMinima:
    vfloat norms
    vfloat shares        # D4 only: the rows' weights, over the packed centres'
    vfloat best
    vfloat second        # the best of any other group
    vfloat first_center  # of the best group
    vfloat scores[LANE_CENTERS]  # the best at each place


cdef inline bint suits_lanes(const PackedCenters* packed, intp n_rows) noexcept nogil:
    return (
        packed.n_features <= LANE_FEATURES and packed.n_centers <= 4096 and not packed.sparse
        and n_rows > LANE_ROWS // 4
    )


cdef inline void transpose_rows(
    const double* origin, double scale, const Row* rows, intp n, float* transposed, intp d
) noexcept nogil:
    """Write the rows feature by feature, moved and scaled. The last fills the spare lanes."""
    cdef Row padded[LANE_ROWS]
    cdef intp r, half, feature
    if n < LANE_ROWS:
        for r in range(LANE_ROWS):
            padded[r].values = rows[min(r, n - 1)].values
        rows = padded
    for feature in range(d if d < 4 else 0):
        for r in range(LANE_ROWS):
            transposed[feature * LANE_ROWS + r] = <float>(
                (rows[r].values[feature] - origin[feature]) * scale
            )
    for half in range(0 if d < 4 else 2):
        transpose_vector(origin, scale, rows + half * FLOAT_LANES, <vfloat*>transposed + half, 2, d)


cdef inline void score_center_group(
    const PackedCenters* packed, size_t first, vfloat first_center, const vfloat* rows,
    LaneMinima* minima,
    intp d, Measure kind, bint exact,
) noexcept nogil:
    cdef const float* centers = <float*>packed.lanes + (first - first % FLOAT_LANES) * d + first
    cdef vfloat sums[LANE_CENTERS * 2]
    cdef vfloat value, least
    cdef vfloat* total
    cdef LaneMinima* own
    cdef intp feature, c, half
    for c in range(LANE_CENTERS):
        sums[c * 2] = sums[c * 2 + 1] = splat_f(centers[d * FLOAT_LANES + c])
    for feature in range(d):
        for c in range(LANE_CENTERS):
            value = splat_f(centers[feature * FLOAT_LANES + c])
            for half in range(2):
                total = &sums[c * 2 + half]
                if kind == MANHATTAN:
                    total[0] = add_distance(total[0], rows[feature * 2 + half], value)
                else:
                    total[0] = total[0] + value * rows[feature * 2 + half]
    for c in range(LANE_CENTERS):
        for half in range(2):
            total, own = &sums[c * 2 + half], &minima[half]
            if kind == MANHATTAN:
                total[0] = total[0] * total[0] - own.norms
            elif kind == VARIANCE:
                value = splat_f(packed.inverse_weights[first + c])
                total[0] = score_by_variance(total[0], own.norms, value, own.shares)
    for half in range(2):
        own, least = &minima[half], sums[half]
        for c in range(1, LANE_CENTERS):
            least = min_f(sums[c * 2 + half], least)
        for c in range(LANE_CENTERS):
            own.scores[c] = min_f(sums[c * 2 + half], own.scores[c])
        own.first_center = if_less(least, own.best, first_center, own.first_center)
        if exact:
            own.second = min_f(max_f(own.best, least), own.second)
        own.best = min_f(least, own.best)


cdef inline void start_minima(LaneMinima* own, const vfloat* rows, intp d) noexcept nogil:
    cdef intp i
    own.norms, own.first_center = squared_lengths(rows, 2, d), splat_f(0)
    own.best = own.second = splat_f(INFINITY)
    for i in range(LANE_CENTERS):
        own.scores[i] = splat_f(INFINITY)


cdef inline unsigned pick_nearest(
    const LaneMinima* own, vfloat* nearest, intp d, bint exact
) noexcept nogil:
    """Write each lane's centre, and return a bit for each lane that is beyond doubt."""
    cdef vfloat place = splat_f(LANE_CENTERS - 1), norms = own.norms
    cdef vfloat limit, least = own.scores[0], second = own.second
    cdef intp c
    for c in reversed(range(LANE_CENTERS - 1)):
        place = if_less(own.best, own.scores[c], place, splat_f(c))
    nearest[0] = own.first_center + place
    for c in range(1, LANE_CENTERS):
        second = min_f(max_f(least, own.scores[c]), second)
        least = min_f(least, own.scores[c])
    cdef unsigned sound = at_most_f(norms, splat_f(FLOAT_SAFE_NORM))
    if not exact:  # in a tie, the group and the place may be those of different centres
        return sound & at_most_f(norms * splat_f(BLUR), least + norms) & ~at_most_f(second, least)
    # The bound of `exact_nearest`, with half as much again for the rounding of this sum.
    limit = splat_f(3 * score_error(d)) * (splat_f(9) * norms + splat_f(4) * least)
    return sound & at_most_f(limit + splat_f(FLOAT_UNDERFLOW), second - least)


cdef inline void fetch_rows(const Row* rows, intp n, intp d) noexcept nogil:
    cdef intp r, line
    for line in range(ceil_div(d * sizeof(double), CACHE_LINE) + (d > 4)):  # it may straddle one
        for r in range(n):
            prefetch(<const char*>rows[r].values + line * CACHE_LINE)


cdef inline uint64_t screen_lane_rows(
    const PackedCenters* packed, const Row* rows, intp n_rows, const vfloat* transposed,
    vfloat* nearest,
    intp d, Measure kind, bint exact,
) noexcept nogil:
    """`pick_nearest` for the first rows. Meanwhile it fetches those a batch later."""
    cdef vfloat first_center = splat_f(0)
    cdef vfloat shares[2]
    cdef LaneMinima minima[2]
    cdef intp r, half, ahead = LANE_BATCH, end = min(n_rows, LANE_BATCH + LANE_ROWS)
    cdef intp width = rows.n_values if d > 4 else d  # a prefix is followed by the whole row
    cdef size_t first = 0, n_centers = packed.n_centers
    cdef uint64_t decided = 0
    for r in range(LANE_ROWS if kind == VARIANCE else 0):
        put_lane(<vfloat*>shares, r, rows[min(r, n_rows - 1)].weight / packed.total_weight)
    for half in range(2):
        start_minima(&minima[half], transposed + half, d)
        if kind == VARIANCE:
            minima[half].shares = shares[half]
    while first < n_centers:
        if d > 4 and ahead < end:
            fetch_rows(rows + ahead, 1, width)
            ahead += 1
        score_center_group(packed, first, first_center, transposed, minima, d, kind, exact)
        first, first_center = first + LANE_CENTERS, first_center + splat_f(LANE_CENTERS)
    fetch_rows(rows + ahead, end - ahead, width)
    for half in range(2):
        decided |= <uint64_t>pick_nearest(&minima[half], &nearest[half], d, exact) << (
            half * FLOAT_LANES
        )
        nearest[half] = min_f(nearest[half], splat_f(n_centers - 1))  # NaN lets padding win
    return decided


cdef inline uint64_t screen_lane_batch(
    const PackedCenters* packed, Row* rows, intp n_rows, double* sq_distances, intp d,
    Measure kind, bint exact,
) noexcept nogil:
    """Set the slots of one batch of the rows, and if `exact` any squared distances.

    Returns a bit for each row still in doubt.
    """
    cdef vfloat transposed[BATCH_VECTORS * LANE_FEATURES]
    cdef vfloat nearest[BATCH_VECTORS]
    cdef const double* centers = packed.centers
    cdef intp i, first, n = min(n_rows, LANE_BATCH), n_groups = ceil_div(n, LANE_ROWS)
    cdef uint64_t decided = 0
    note_path(LANES)
    for i in range(n_groups):
        first = i * LANE_ROWS
        transpose_rows(
            packed.origin, packed.scale, rows + first, n - first, <float*>transposed + first * d, d
        )
    for i in range(n_groups):
        first = i * LANE_ROWS
        decided |= screen_lane_rows(
            packed, rows + first, n_rows - first, transposed + 2 * i * d, nearest + 2 * i, d, kind,
            exact,
        ) << first
    for i in range(n):
        rows[i].slot = <int32_t>(<float*>nearest)[i]
    for i in range(n if exact and sq_distances != NULL else 0):
        sq_distances[i] = sq_distance(rows[i].values, centers + rows[i].slot * d, d)
    return ~decided & (~<uint64_t>0 >> (64 - n))


cdef inline uint64_t screen_any_width(
    const PackedCenters* packed, Row* rows, intp n, double* sq_distances, bint exact
) noexcept nogil:
    """Up to four features, loop overhead would outweigh the arithmetic."""
    if packed.n_features == 1:
        return screen_lane_batch(packed, rows, n, sq_distances, 1, EUCLIDEAN, exact)
    if packed.n_features == 2:
        return screen_lane_batch(packed, rows, n, sq_distances, 2, EUCLIDEAN, exact)
    if packed.n_features == 3:
        return screen_lane_batch(packed, rows, n, sq_distances, 3, EUCLIDEAN, exact)
    if packed.n_features == 4:
        return screen_lane_batch(packed, rows, n, sq_distances, 4, EUCLIDEAN, exact)
    return screen_lane_batch(packed, rows, n, sq_distances, packed.n_features, EUCLIDEAN, exact)


cdef uint64_t screen_in_lanes(const PackedCenters* packed, Row* rows, intp n) noexcept nogil:
    if packed.kind == MANHATTAN:
        return screen_lane_batch(packed, rows, n, NULL, packed.n_features, MANHATTAN, False)
    if packed.kind == VARIANCE:
        return screen_lane_batch(packed, rows, n, NULL, packed.n_features, VARIANCE, False)
    return screen_any_width(packed, rows, n, NULL, False)


cdef uint64_t match_in_lanes(
    const PackedCenters* packed, Row* rows, intp n, double* sq_distances
) noexcept nogil:
    return screen_any_width(packed, rows, n, sq_distances, True)
