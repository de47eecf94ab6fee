# Screening narrow rows, one row to a lane.
#
# With few features, finding the least of a row's scores costs more than computing them. Here
# every lane keeps its own least score instead, with the centre's index in the lowest bits.

cdef enum:
    LANE_FEATURES = 48  # the widest rows that are screened this way
    LANE_ROWS = 2 * FLOAT_LANES

cdef float UNREACHED = 1e38

# Two vectors of rows, and the two least scores so far of each. Here a score is the whole gap.
cdef struct Race:
    vfloat norms[2]
    vfloat best[2]
    vfloat second[2]


cdef inline bint suits_lanes(const Panel* panel, intp n_rows) noexcept nogil:
    return (
        panel.n_features <= LANE_FEATURES and panel.n_centers <= 4096 and not panel.sparse
        and n_rows > LANE_ROWS // 4
    )


cdef inline void turn_rows(
    const Panel* panel, const Row* rows, intp n, float* turned, intp d
) noexcept nogil:
    """Write the rows feature by feature in the panel's frame. The last fills the spare lanes."""
    cdef float packed[LANE_ROWS * LANE_FEATURES]
    cdef const float* lines[SQUARE_SIDE]
    cdef intp r, line, square, feature, n_squares = d // SQUARE_SIDE
    cdef const double* origin = panel.origin
    cdef const double* values
    cdef double scale = panel.scale
    for r in range(LANE_ROWS):
        values = rows[min(r, n - 1)].values
        pack_row(panel, <vfloat*>packed, r * LANE_FEATURES, values, n_squares * SQUARE_SIDE)
        for feature in range(n_squares * SQUARE_SIDE, n_squares * SQUARE_SIDE + d % SQUARE_SIDE):
            turned[feature * LANE_ROWS + r] = <float>((values[feature] - origin[feature]) * scale)
    for r in range(LANE_ROWS // SQUARE_SIDE):
        for line in range(SQUARE_SIDE):
            lines[line] = packed + (r * SQUARE_SIDE + line) * LANE_FEATURES
        for square in range(n_squares):
            feature = square * SQUARE_SIDE
            transpose_f(turned + feature * LANE_ROWS + r * SQUARE_SIDE, LANE_ROWS, lines, feature)


cdef inline void race_group(
    const Panel* panel, const vfloat* rows, Race* race, size_t first, int32_t kept_bits,
    intp n_present, intp d, bint exact,
) noexcept nogil:
    """Run the rows against SQUARE_SIDE centres, of which the last may be padding."""
    cdef const vfloat* lanes = <const vfloat*>panel.lanes + first // FLOAT_LANES * (d + 1)
    cdef const float* centers = <const float*>lanes + first % FLOAT_LANES
    cdef vfloat sums[SQUARE_SIDE * 2]
    cdef vfloat value
    cdef intp feature, c, half
    for c in range(SQUARE_SIDE):
        for half in range(2):
            sums[c * 2 + half] = race.norms[half] + splat_f(
                centers[d * FLOAT_LANES + c] if c < n_present else UNREACHED
            )
    for feature in range(d):
        for c in range(SQUARE_SIDE):
            value = splat_f(centers[feature * FLOAT_LANES + c])
            for half in range(2):
                sums[c * 2 + half] = sums[c * 2 + half] + value * rows[feature * 2 + half]
    for c in range(SQUARE_SIDE):
        for half in range(2):
            value = replace_bits(sums[c * 2 + half], kept_bits, <int32_t>first + c)
            if exact:
                race.second[half] = min_f(max_f(race.best[half], value), race.second[half])
            race.best[half] = min_f(value, race.best[half])


cdef inline uint64_t run_race(
    const Panel* panel, Row* rows, intp n, double* gaps, intp d, bint exact
) noexcept nogil:
    """Set the rows' slots, and the gaps if `exact`. Returns a bit for each row still in doubt."""
    cdef vfloat turned[2 * LANE_FEATURES]
    cdef vfloat best[2]
    cdef vfloat value, limit
    cdef Race race
    cdef intp r, feature, half, slot, group, n_centers = panel.n_centers
    cdef intp n_odd = n_centers % SQUARE_SIDE
    cdef int32_t index_bits = SQUARE_SIDE - 1
    cdef uint64_t decided = 0
    while index_bits < n_centers - 1:
        index_bits = 2 * index_bits + 1
    turn_rows(panel, rows, n, <float*>turned, d)
    for half in range(2):
        race.norms[half] = splat_f(0)
        race.best[half] = race.second[half] = splat_f(UNREACHED)
    for feature in range(d):
        for half in range(2):
            value = turned[feature * 2 + half]
            race.norms[half] = race.norms[half] + value * value
    for group in range(n_centers // SQUARE_SIDE):
        race_group(panel, turned, &race, group * SQUARE_SIDE, ~index_bits, SQUARE_SIDE, d, exact)
    if n_odd:
        race_group(panel, turned, &race, n_centers - n_odd, ~index_bits, n_odd, d, exact)
    for half in range(2):
        best[half] = race.best[half]
    for r in range(n):
        slot = rows[r].slot = min((<int32_t*>best)[r] & index_bits, n_centers - 1)
        if exact:
            gaps[r] = gap(rows[r].values, panel.centers + slot * d, d)
    # The bound of `exact_nearest`, doubled for the rounding of the norm, and what the index took.
    for half in range(2):
        limit = (
            best[half] * splat_f(1 + 16 * score_error(d) + 8 * (index_bits + 1) * FLOAT_ROUNDING)
            + race.norms[half] * splat_f(20 * score_error(d)) + splat_f(FLOAT_UNDERFLOW)
        )
        decided |= <uint64_t>(
            (
                at_most_f(limit, race.second[half]) if exact
                else at_most_f(race.norms[half] * splat_f(BLUR), best[half])
            )
            & at_most_f(race.norms[half], splat_f(FLOAT_SAFE_NORM))
        ) << (half * FLOAT_LANES)
    return ~decided & ((<uint64_t>1 << n) - 1)


cdef inline uint64_t race_any_width(
    const Panel* panel, Row* rows, intp n, double* gaps, bint exact
) noexcept nogil:
    """Up to four features, loop overhead would outweigh the arithmetic."""
    if panel.n_features == 2:
        return run_race(panel, rows, n, gaps, 2, exact)
    if panel.n_features == 3:
        return run_race(panel, rows, n, gaps, 3, exact)
    if panel.n_features == 4:
        return run_race(panel, rows, n, gaps, 4, exact)
    return run_race(panel, rows, n, gaps, panel.n_features, exact)


cdef uint64_t screen_in_lanes(const Panel* panel, Row* rows, intp n) noexcept nogil:
    return race_any_width(panel, rows, n, NULL, False)


cdef uint64_t match_in_lanes(const Panel* panel, Row* rows, intp n, double* gaps) noexcept nogil:
    return race_any_width(panel, rows, n, gaps, True)
