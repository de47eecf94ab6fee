# Screening narrow rows, one row to a lane.
#
# With few features, finding the least of a row's scores costs more than computing them. Here
# the centres run in heats of four. Every lane keeps its best heat and the best score at each
# place in a heat, and these two name the winner.

cdef enum:
    LANE_FEATURES = 48  # the widest rows that are screened this way
    LANE_ROWS = 2 * FLOAT_LANES
    LANE_BATCH = 64     # rows that are turned together, so that their cache misses overlap
    BATCH_VECTORS = LANE_BATCH / FLOAT_LANES
    HEAT = SQUARE_SIDE

# The standing of one vector of rows.
cdef struct Race:
    vfloat norms
    vfloat shares        # D4 only: the rows' weights, over the panel's
    vfloat best
    vfloat second        # the best of any other heat
    vfloat first_center  # of the best heat
    vfloat scores[HEAT]  # the best at each place


cdef inline bint suits_lanes(const Panel* panel, intp n_rows) noexcept nogil:
    return (
        panel.n_features <= LANE_FEATURES and panel.n_centers <= 4096 and not panel.sparse
        and n_rows > LANE_ROWS // 4
    )


cdef inline void turn_rows(
    const double* origin, double scale, const Row* rows, intp n, float* turned, intp d
) noexcept nogil:
    """Write the rows feature by feature, moved and scaled. The last fills the spare lanes."""
    cdef Row padded[LANE_ROWS]
    cdef const double* lines[SQUARE_SIDE]
    cdef intp r, line, first, feature
    if n < LANE_ROWS:
        for r in range(LANE_ROWS):
            padded[r].values = rows[min(r, n - 1)].values
        rows = padded
    for feature in range(d if d < SQUARE_SIDE else 0):
        for r in range(LANE_ROWS):
            turned[feature * LANE_ROWS + r] = <float>(
                (rows[r].values[feature] - origin[feature]) * scale
            )
    for r in range(0 if d < SQUARE_SIDE else LANE_ROWS // SQUARE_SIDE):
        for line in range(SQUARE_SIDE):
            lines[line] = rows[r * SQUARE_SIDE + line].values
        first = 0
        while first < d:
            feature = min(first, d - SQUARE_SIDE)  # the last two squares may overlap
            transpose_narrowed(
                turned + feature * LANE_ROWS + r * SQUARE_SIDE, LANE_ROWS, lines, feature,
                origin, scale,
            )
            first += SQUARE_SIDE


cdef inline void run_heat(
    const Panel* panel, size_t first, vfloat first_center, const vfloat* rows, Race* races,
    intp d, Measure kind, bint exact,
) noexcept nogil:
    cdef const float* centers = <float*>panel.lanes + first // FLOAT_LANES * FLOAT_LANES * d + first
    cdef vfloat sums[HEAT * 2]
    cdef vfloat value, least
    cdef vfloat* total
    cdef Race* race
    cdef intp feature, c, half
    for c in range(HEAT):
        sums[c * 2] = sums[c * 2 + 1] = splat_f(centers[d * FLOAT_LANES + c])
    for feature in range(d):
        for c in range(HEAT):
            value = splat_f(centers[feature * FLOAT_LANES + c])
            for half in range(2):
                total = &sums[c * 2 + half]
                if kind == MANHATTAN:
                    total[0] = add_distance(total[0], rows[feature * 2 + half], value)
                else:
                    total[0] = total[0] + value * rows[feature * 2 + half]
    for c in range(HEAT):
        for half in range(2):
            total, race = &sums[c * 2 + half], &races[half]
            if kind == MANHATTAN:
                total[0] = total[0] * total[0] - race.norms
            elif kind == VARIANCE:
                value = splat_f(panel.lightness[first + c])
                total[0] = score_by_variance(total[0], race.norms, value, race.shares)
    for half in range(2):
        race, least = &races[half], sums[half]
        for c in range(1, HEAT):
            least = min_f(sums[c * 2 + half], least)
        for c in range(HEAT):
            race.scores[c] = min_f(sums[c * 2 + half], race.scores[c])
        race.first_center = if_less(least, race.best, first_center, race.first_center)
        if exact:
            race.second = min_f(max_f(race.best, least), race.second)
        race.best = min_f(least, race.best)


cdef inline void start_race(Race* race, const vfloat* rows, intp d) noexcept nogil:
    cdef vfloat norms = rows[0] * rows[0]
    cdef intp i
    for i in range(1, d):
        norms = norms + rows[2 * i] * rows[2 * i]
    race.norms, race.first_center = norms, splat_f(0)
    race.best = race.second = splat_f(INFINITY)
    for i in range(HEAT):
        race.scores[i] = splat_f(INFINITY)


cdef inline unsigned judge_race(
    const Race* race, vfloat* winners, intp d, bint exact
) noexcept nogil:
    """Write each lane's centre, and return a bit for each lane that is beyond doubt."""
    cdef vfloat place = splat_f(HEAT - 1), norms = race.norms
    cdef vfloat limit, least = race.scores[0], second = race.second
    cdef intp c
    for c in reversed(range(HEAT - 1)):
        place = if_less(race.best, race.scores[c], place, splat_f(c))
    winners[0] = race.first_center + place
    for c in range(1, HEAT):
        second = min_f(max_f(least, race.scores[c]), second)
        least = min_f(least, race.scores[c])
    cdef unsigned sound = at_most_f(norms, splat_f(FLOAT_SAFE_NORM))
    if not exact:  # in a tie, the heat and the place may be those of different centres
        return sound & at_most_f(norms * splat_f(BLUR), least + norms) & ~at_most_f(second, least)
    # The bound of `exact_nearest`, with half as much again for the rounding of this sum.
    limit = splat_f(3 * score_error(d)) * (splat_f(9) * norms + splat_f(4) * least)
    return sound & at_most_f(limit + splat_f(FLOAT_UNDERFLOW), second - least)


cdef inline void fetch_row(const Row* row, intp d) noexcept nogil:
    cdef intp line
    for line in range(ceil_div(d * sizeof(double), CACHE_LINE) + (d > 4)):  # it may straddle one
        prefetch(<const char*>row.values + line * CACHE_LINE)


cdef inline uint64_t run_race(
    const Panel* panel, const Row* rows, intp n_rows, const vfloat* turned, vfloat* winners,
    intp d, Measure kind, bint exact,
) noexcept nogil:
    """`judge_race` for the first rows, as turned. Meanwhile it fetches those a batch later."""
    cdef vfloat first_center = splat_f(0)
    cdef vfloat shares[2]
    cdef Race races[2]
    cdef intp r, half, ahead = LANE_BATCH, end = min(n_rows, LANE_BATCH + LANE_ROWS)
    cdef size_t first = 0, n_centers = panel.n_centers
    cdef uint64_t decided = 0
    for r in range(LANE_ROWS if kind == VARIANCE else 0):
        put_lane(<vfloat*>shares, r, rows[min(r, n_rows - 1)].weight / panel.total_weight)
    for half in range(2):
        start_race(&races[half], turned + half, d)
        if kind == VARIANCE:
            races[half].shares = shares[half]
    while first < n_centers:
        if d > 4 and ahead < end:
            fetch_row(rows + ahead, rows.n_values)
            ahead += 1
        run_heat(panel, first, first_center, turned, races, d, kind, exact)
        first, first_center = first + HEAT, first_center + splat_f(HEAT)
    for r in range(ahead, end):
        fetch_row(rows + r, rows.n_values if d > 4 else d)
    for half in range(2):
        decided |= <uint64_t>judge_race(&races[half], &winners[half], d, exact) << (
            half * FLOAT_LANES
        )
        winners[half] = min_f(winners[half], splat_f(n_centers - 1))  # NaN lets padding win
    return decided


cdef inline uint64_t race_rows(
    const Panel* panel, Row* rows, intp n_rows, double* gaps, intp d, Measure kind, bint exact
) noexcept nogil:
    """Set the slots of one batch of the rows, and the gaps if `exact`.

    Returns a bit for each row still in doubt.
    """
    cdef vfloat turned[BATCH_VECTORS * LANE_FEATURES]
    cdef vfloat winners[BATCH_VECTORS]
    cdef const double* centers = panel.centers
    cdef intp i, slot, first, n = min(n_rows, LANE_BATCH), n_races = ceil_div(n, LANE_ROWS)
    cdef uint64_t decided = 0
    for i in range(n_races):
        first = i * LANE_ROWS
        turn_rows(panel.origin, panel.scale, rows + first, n - first, <float*>turned + first * d, d)
    for i in range(n_races):
        first = i * LANE_ROWS
        decided |= run_race(
            panel, rows + first, n_rows - first, turned + 2 * i * d, winners + 2 * i, d, kind, exact
        ) << first
    for i in range(n):
        slot = rows[i].slot = <int32_t>(<float*>winners)[i]
        if exact:
            gaps[i] = gap(rows[i].values, centers + slot * d, d)
    return ~decided & (~<uint64_t>0 >> (64 - n))


cdef inline uint64_t race_any_width(
    const Panel* panel, Row* rows, intp n, double* gaps, bint exact
) noexcept nogil:
    """Up to four features, loop overhead would outweigh the arithmetic."""
    if panel.n_features == 1:
        return race_rows(panel, rows, n, gaps, 1, EUCLIDEAN, exact)
    if panel.n_features == 2:
        return race_rows(panel, rows, n, gaps, 2, EUCLIDEAN, exact)
    if panel.n_features == 3:
        return race_rows(panel, rows, n, gaps, 3, EUCLIDEAN, exact)
    if panel.n_features == 4:
        return race_rows(panel, rows, n, gaps, 4, EUCLIDEAN, exact)
    return race_rows(panel, rows, n, gaps, panel.n_features, EUCLIDEAN, exact)


cdef uint64_t screen_in_lanes(const Panel* panel, Row* rows, intp n) noexcept nogil:
    if panel.kind == MANHATTAN:
        return race_rows(panel, rows, n, NULL, panel.n_features, MANHATTAN, False)
    if panel.kind == VARIANCE:
        return race_rows(panel, rows, n, NULL, panel.n_features, VARIANCE, False)
    return race_any_width(panel, rows, n, NULL, False)


cdef uint64_t match_in_lanes(const Panel* panel, Row* rows, intp n, double* gaps) noexcept nogil:
    return race_any_width(panel, rows, n, gaps, True)
