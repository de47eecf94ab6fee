# The exact nearest of many wide centres: screened as bytes, and rechecked in float64.
#
# The centres are cut into slices, as by a k-d tree over their first principal axes. A row searches
# the slice whose box is nearest, and then those whose boxes are nearer than its best centre so far.

cdef enum:
    BYTE_ROWS = 64     # scored together
    BYTE_CHUNK = 512   # rows that are rounded together, so that each slice is met by many
    BYTE_SLICE = 256   # centres
    SETTLED = -1       # the home of a row that needs no slice

# float32 rounds a squared distance by under 1e-6 of the squared lengths, and so a distance by under
# this share of the lengths.
cdef double SCORE_ROUNDING = 1e-3

cdef struct Slice:
    double low[MOST_AXES]  # its box
    double high[MOST_AXES]
    float error  # the largest of its centres'

cdef struct ByteIndex:
    const double* centers
    intp n_centers
    intp n_features
    Frame frame
    Axes axes
    intp n_slices
    intp level        # of the cuts that are being made
    double* places    # of the centres, on the axes
    Keyed* members    # the centres, slice by slice
    int32_t* lane_of  # each centre's place among those
    Slice* slices
    BytePoints points
    ByteLanes lanes
    float* errors  # for each lane, all that rounding may add to a distance on the centre's side

# Centres that rows are scored against together: a slice, or those around a guess.
cdef struct Screen:
    const ByteLanes* lanes
    intp first_vector
    intp n_vectors
    intp n_centers
    const float* errors
    const Keyed* members
    float error  # the largest

cdef struct ByteSearcher:
    BytePoints rows
    vfloat* scores
    double places[MOST_AXES * BYTE_CHUNK]  # of the rows, axis by axis
    double row_errors[BYTE_CHUNK]
    double reaches[BYTE_CHUNK]  # in the frame: the best distance so far, and the row's error
    double gaps[BYTE_CHUNK]     # squared, from the rows to one slice's box
    double least_gaps[BYTE_CHUNK]
    int32_t homes[BYTE_CHUNK]
    int32_t visitors[BYTE_CHUNK]
    int32_t unsettled[BYTE_CHUNK]  # the rows that search the slices. Places and gaps follow these


cdef inline double full_error(Rounding rounding) noexcept nogil:
    return rounding.error + SCORE_ROUNDING * sqrt(rounding.norm) + 1e-15


cdef void place_centers_task(void* job, intp task, intp _worker) noexcept nogil:
    cdef ByteIndex* index = <ByteIndex*>job
    cdef intp i
    for i in range(task * BYTE_SLICE, min((task + 1) * BYTE_SLICE, index.n_centers)):
        index.members[i].index = i
        place_on_axes(
            &index.axes, index.centers + i * index.n_features, index.places + i * MOST_AXES, 1
        )


cdef void cut_task(void* job, intp task, intp _worker) noexcept nogil:
    """Halve a run of slices, across the axis on which its centres vary most."""
    cdef ByteIndex* index = <ByteIndex*>job
    cdef intp first = (task * index.n_slices >> index.level) * BYTE_SLICE
    cdef intp middle = ((2 * task + 1) * index.n_slices >> (index.level + 1)) * BYTE_SLICE
    cdef intp end = min(((task + 1) * index.n_slices >> index.level) * BYTE_SLICE, index.n_centers)
    cdef intp i, axis, widest = 0
    cdef double spread, most = 0
    cdef Keyed* members = index.members
    if not first < middle < end:
        return
    for axis in range(index.axes.count):
        spread = 0
        for i in range(first, (first + end) // 2, 4):
            spread += fabs(
                index.places[members[i].index * MOST_AXES + axis]
                - index.places[members[first + end - 1 - i].index * MOST_AXES + axis]
            )
        if spread > most:
            most, widest = spread, axis
    for i in range(first, end):
        members[i].key = index.places[members[i].index * MOST_AXES + widest]
    select_nth(members + first, end - first, middle - first)


cdef void round_centers_task(void* job, intp task, intp _worker) noexcept nogil:
    cdef ByteIndex* index = <ByteIndex*>job
    cdef intp i, axis, center, first = task * BYTE_SLICE
    cdef intp d = index.n_features, n_words = index.points.n_words
    cdef intp n = min(BYTE_SLICE, index.n_centers - first)
    cdef BytePoints own = BytePoints(
        n_words, index.points.words + first * n_words, index.points.roundings + first
    )
    cdef ByteLanes lanes = ByteLanes(
        0, index.lanes.words + first // FLOAT_LANES * n_words, index.lanes.factors + first,
        index.lanes.norms + first,
    )
    cdef Slice* box = &index.slices[task]
    cdef const double* places
    box.error = 0
    for axis in range(index.axes.count):
        box.low[axis], box.high[axis] = INFINITY, -INFINITY
    for i in range(n):
        center = index.members[first + i].index
        index.lane_of[center] = first + i
        round_point(own, i, index.centers + center * d, index.frame, d, True)
        index.errors[first + i] = full_error(own.roundings[i])
        box.error = max(box.error, index.errors[first + i])
        places = index.places + center * MOST_AXES
        for axis in range(index.axes.count):  # its error is far more than that of its places
            box.low[axis] = min(box.low[axis], places[axis] - 1e-6 * index.errors[first + i])
            box.high[axis] = max(box.high[axis], places[axis] + 1e-6 * index.errors[first + i])
    pack_bytes(&lanes, own, NULL, n)


cdef ByteIndex* build_byte_index(
    Arena* arena, const double* centers, intp n, intp d, Frame frame, Threads* threads
) except NULL nogil:
    cdef ByteIndex* index = <ByteIndex*>allocate(arena, 1, sizeof(ByteIndex))
    index.centers, index.n_centers, index.n_features, index.frame = centers, n, d, frame
    allocate_byte_points(&index.points, arena, n, d)
    allocate_byte_lanes(&index.lanes, arena, n, index.points.n_words)
    index.lanes.n_vectors = whole_byte_groups(n) // FLOAT_LANES
    index.errors = <float*>allocate_zeroed(arena, whole_byte_groups(n), sizeof(float))
    index.members = <Keyed*>allocate(arena, n, sizeof(Keyed))
    index.lane_of = <int32_t*>allocate(arena, n, sizeof(int32_t))
    index.places = allocate_doubles(arena, n * MOST_AXES)
    index.n_slices, index.level = ceil_div(n, BYTE_SLICE), 0
    index.slices = <Slice*>allocate(arena, index.n_slices, sizeof(Slice))
    find_axes(
        &index.axes, arena, centers, n, d,
        0 if index.n_slices <= 2 else 4 if index.n_slices <= 16 else MOST_AXES, frame,
    )
    run_tasks(threads, place_centers_task, index, index.n_slices, 20.0 * n * d)
    while index.axes.count and 1 << index.level < index.n_slices:
        run_tasks(threads, cut_task, index, 1 << index.level, 200.0 * n)
        index.level += 1
    run_tasks(threads, round_centers_task, index, index.n_slices, 20.0 * n * d)
    return index


cdef int allocate_byte_searcher(
    ByteSearcher* searcher, Arena* arena, const ByteIndex* index
) except -1 nogil:
    allocate_byte_points(&searcher.rows, arena, BYTE_CHUNK, index.n_features)
    searcher.scores = <vfloat*>allocate(arena, BYTE_ROWS * BYTE_SLICE, sizeof(float))
    return 0


cdef inline void recheck_center(
    const ByteIndex* index, intp center, Row* row, double* best
) noexcept nogil:
    cdef intp d = index.n_features
    if center == row.slot and best[0] < INFINITY:
        return
    cdef double found = sq_distance(row.values, index.centers + center * d, d)
    if found < best[0] or (found == best[0] and center < row.slot):
        best[0], row.slot = found, center


cdef inline intp recheck_screen(
    const ByteIndex* index, const Screen* screen, const vfloat* scores, float least,
    double row_error, Row* row, double* best,
) noexcept nogil:
    """Let every centre that could beat the row's best so far try. Returns how many did try."""
    cdef intp v, lane, likely = -1, n_tried = 0
    cdef double scale = index.frame.scale
    cdef vfloat reach, reaches
    cdef unsigned bits
    if least < best[0] * scale * scale:
        likely = min(first_at_most(scores, screen.n_vectors, least), screen.n_centers - 1)
        recheck_center(index, screen.members[likely].index, row, best)
    reach = splat_f((sqrt(best[0]) * scale + row_error) * (1 + 1e-6))
    for v in range(screen.n_vectors):
        reaches = reach + (<const vfloat*>screen.errors)[v]
        bits = at_most_f(scores[v], reaches * reaches)
        while bits:
            lane = v * FLOAT_LANES + lowest_bit(bits)
            bits &= bits - 1
            if lane != likely and lane < screen.n_centers:
                recheck_center(index, screen.members[lane].index, row, best)
                n_tried += 1
    return n_tried


cdef intp visit_screen(
    const ByteIndex* index, ByteSearcher* searcher, const Screen* screen, intp n_visitors,
    Row* rows, double* sq_distances,
) noexcept nogil:
    cdef intp i, r, n, n_tried = 0, n_vectors = screen.n_vectors
    cdef intp most = min(
        BYTE_ROWS * BYTE_SLICE // FLOAT_LANES // n_vectors & -QUAD,
        points_at_once(searcher.rows, BYTE_ROWS),
    )
    cdef const int32_t* visitors = searcher.visitors
    cdef float least
    while n_visitors > 0:
        n = min(n_visitors, most)
        score_bytes(
            screen.lanes, screen.first_vector, n_vectors, searcher.rows, visitors, n,
            searcher.scores,
        )
        for i in range(n):
            r = visitors[i]
            least = least_score(searcher.scores + i * n_vectors, n_vectors)
            if least > (searcher.reaches[r] + screen.error) ** 2 * (1 + 1e-5):
                continue
            n_tried += recheck_screen(
                index, screen, searcher.scores + i * n_vectors, least, searcher.row_errors[r],
                &rows[r], &sq_distances[r],
            )
            searcher.reaches[r] = sqrt(sq_distances[r]) * index.frame.scale + searcher.row_errors[r]
        visitors, n_visitors = visitors + n, n_visitors - n
    return n_tried


cdef inline intp slice_vectors(const ByteIndex* index, intp number) noexcept nogil:
    return min(index.lanes.n_vectors * FLOAT_LANES - number * BYTE_SLICE, BYTE_SLICE) // FLOAT_LANES


cdef inline intp visit_slice(
    const ByteIndex* index, ByteSearcher* searcher, intp number, intp n_visitors, Row* rows,
    double* sq_distances,
) noexcept nogil:
    cdef intp first = number * BYTE_SLICE
    cdef Screen screen = Screen(
        &index.lanes, first // FLOAT_LANES, slice_vectors(index, number),
        min(index.n_centers - first, BYTE_SLICE), index.errors + first, index.members + first,
        index.slices[number].error,
    )
    return visit_screen(index, searcher, &screen, n_visitors, rows, sq_distances)


cdef void measure_gaps(
    const ByteIndex* index, ByteSearcher* searcher, intp number, intp n
) noexcept nogil:
    cdef const Slice* box = &index.slices[number]
    cdef vdouble places, outside, total, zeros = splat_d(0)
    cdef intp v, axis
    for v in range(ceil_div(n, DOUBLE_LANES)):
        total = zeros
        for axis in range(index.axes.count):
            places = (<vdouble*>(searcher.places + axis * BYTE_CHUNK))[v]
            outside = min_d(
                min_d(places - splat_d(box.low[axis]), splat_d(box.high[axis]) - places), zeros
            )
            total = add_squares(total, outside)
        (<vdouble*>searcher.gaps)[v] = total


cdef void round_rows(
    const ByteIndex* index, ByteSearcher* searcher, const Row* rows, intp n, double* sq_distances
) noexcept nogil:
    """At most a chunk of them, to start their search."""
    cdef intp r
    note_path(BYTES)
    for r in range(n):
        round_point(searcher.rows, r, rows[r].values, index.frame, index.n_features, False)
        searcher.row_errors[r] = full_error(searcher.rows.roundings[r])
        searcher.reaches[r] = sq_distances[r] = INFINITY
        searcher.homes[r] = 0


cdef intp visit_homes(
    const ByteIndex* index, ByteSearcher* searcher, Row* rows, intp n, double* sq_distances
) noexcept nogil:
    cdef intp r, number, n_visitors, n_tried = 0
    for r in range(n):
        searcher.least_gaps[r] = INFINITY
    for number in range(index.n_slices):
        measure_gaps(index, searcher, number, n)
        for r in range(n):
            searcher.homes[r] += (number - searcher.homes[r]) * (
                searcher.gaps[r] < searcher.least_gaps[r]
            )
            searcher.least_gaps[r] = min(searcher.gaps[r], searcher.least_gaps[r])
    for number in range(index.n_slices):
        n_visitors = 0
        for r in range(n):
            searcher.visitors[n_visitors] = r
            n_visitors += searcher.homes[r] == number
        n_tried += visit_slice(index, searcher, number, n_visitors, rows, sq_distances)
    return n_tried


cdef intp search_slices(
    const ByteIndex* index, ByteSearcher* searcher, Row* rows, intp n, double* sq_distances,
    bint has_guessed,
) noexcept nogil:
    """For rounded rows. Returns how many close calls had to be rechecked."""
    cdef intp i, r, number, n_visitors, n_open = 0, n_tried = 0
    for r in range(n):
        if searcher.homes[r] != SETTLED:
            place_on_axes(&index.axes, rows[r].values, searcher.places + n_open, BYTE_CHUNK)
            searcher.homes[r], searcher.unsettled[n_open] = index.n_slices if has_guessed else 0, r
            n_open += 1
    if not has_guessed:  # and so none is settled
        n_tried = visit_homes(index, searcher, rows, n, sq_distances)
    for number in range(index.n_slices if n_open else 0):
        measure_gaps(index, searcher, number, n_open)
        n_visitors = 0
        for i in range(n_open):  # a row's rounding error is far more than that of its places
            r = searcher.visitors[n_visitors] = searcher.unsettled[i]
            n_visitors += (searcher.homes[r] != number) & (
                not searcher.gaps[i] > searcher.reaches[r] ** 2 * (1 + 1e-6)
            )
        n_tried += visit_slice(index, searcher, number, n_visitors, rows, sq_distances)
    return n_tried
