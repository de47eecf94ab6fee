# The exact nearest of many wide centres: screened as bytes, and rechecked in float64.
#
# The centres are sorted along their first principal axis, and cut into slices. A row searches its
# own slice, and then those that are nearer along that axis than its best centre so far.

cdef enum:
    BYTE_ROWS = 64     # scored together
    BYTE_CHUNK = 512   # rows that are rounded together, so that each slice is met by many
    BYTE_SLICE = 384   # centres

# float32 rounds a squared distance by under 1e-6 of the squared lengths, and so a distance by under
# this share of the lengths.
cdef double SCORE_ROUNDING = 1e-3

cdef struct ByteIndex:
    const double* centers
    intp n_centers
    intp n_features
    Frame frame
    double* axis     # of unit length
    Keyed* members   # the centres in order along it
    BytePoints points
    ByteLanes lanes
    float* errors  # for each lane, all that rounding may add to a distance on the centre's side

cdef struct ByteSearcher:
    BytePoints rows
    vfloat* scores
    double places[BYTE_CHUNK]  # of the rows along the axis
    int32_t homes[BYTE_CHUNK]
    int32_t visitors[BYTE_CHUNK]


cdef inline double full_error(Rounding rounding) noexcept nogil:
    return rounding.error + SCORE_ROUNDING * sqrt(rounding.norm) + 1e-15


cdef inline double place_on_axis(const ByteIndex* index, const double* point) noexcept nogil:
    cdef vdouble total = splat_d(0)
    cdef intp i, d = index.n_features
    for i in range(ceil_div(d, DOUBLE_LANES)):
        total = total + (<vdouble*>index.axis)[i] * load_offsets(
            point, index.frame.origin, i * DOUBLE_LANES, d
        )
    return sum_d(total)


cdef int find_axis(ByteIndex* index, Arena* arena) except -1 nogil:
    """By power iteration on a sample. Any axis gives the right answers."""
    cdef intp i, _step, d = index.n_features, n = min(index.n_centers, 128)
    cdef double* sums = <double*>allocate_zeroed(arena, d, sizeof(double))
    cdef const double* center
    index.axis = <double*>allocate_zeroed(arena, d + DOUBLE_LANES, sizeof(double))
    for _step in range(4 if index.n_centers > BYTE_SLICE else 0):
        for i in range(n):
            center = index.centers + i * index.n_centers // n * d
            add_difference(
                sums, place_on_axis(index, center) * index.frame.scale ** 2 if _step else i == 0,
                center, index.frame.origin, d,
            )
        multiply(sums, index.frame.scale, d)
        if not 1e-200 < squared_norm(sums, d) < 1e200:
            break
        multiply(sums, 1 / sqrt(squared_norm(sums, d)), d)
        copy_values(index.axis, sums, d)
        memset(sums, 0, d * sizeof(double))
    return 0


cdef void place_centers_task(void* job, intp task, intp _worker) noexcept nogil:
    cdef ByteIndex* index = <ByteIndex*>job
    cdef intp i
    for i in range(task * BYTE_SLICE, min((task + 1) * BYTE_SLICE, index.n_centers)):
        index.members[i] = Keyed(place_on_axis(index, index.centers + i * index.n_features), i)


cdef void round_centers_task(void* job, intp task, intp _worker) noexcept nogil:
    cdef ByteIndex* index = <ByteIndex*>job
    cdef intp i, d = index.n_features, first = task * BYTE_SLICE, n_words = index.points.n_words
    cdef intp n = min(BYTE_SLICE, index.n_centers - first)
    cdef BytePoints own = BytePoints(
        n_words, index.points.words + first * n_words, index.points.roundings + first
    )
    cdef ByteLanes lanes = ByteLanes(
        0, index.lanes.words + first // FLOAT_LANES * n_words, index.lanes.factors + first,
        index.lanes.norms + first,
    )
    for i in range(n):
        round_point(
            own, i, index.centers + index.members[first + i].index * d, index.frame, d, CENTER_RANGE
        )
        index.errors[first + i] = full_error(own.roundings[i])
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
    find_axis(index, arena)
    run_tasks(threads, place_centers_task, index, ceil_div(n, BYTE_SLICE), 8.0 * n * d)
    sort_keyed(index.members, n)
    run_tasks(threads, round_centers_task, index, ceil_div(n, BYTE_SLICE), 20.0 * n * d)
    return index


cdef int allocate_byte_searcher(
    ByteSearcher* searcher, Arena* arena, const ByteIndex* index
) except -1 nogil:
    allocate_byte_points(&searcher.rows, arena, BYTE_CHUNK, index.n_features)
    searcher.scores = <vfloat*>allocate(
        arena, BYTE_ROWS * min(whole_byte_groups(index.n_centers), BYTE_SLICE), sizeof(float)
    )
    return 0


cdef inline void recheck_center(
    const ByteIndex* index, intp lane, Row* row, double* best
) noexcept nogil:
    cdef intp d = index.n_features, center = index.members[lane].index
    cdef double found = sq_distance(row.values, index.centers + center * d, d)
    if found < best[0] or (found == best[0] and center < row.slot):
        best[0], row.slot = found, center


cdef inline intp recheck_slice(
    const ByteIndex* index, const vfloat* scores, intp first, intp n_vectors, double row_error,
    Row* row, double* best,
) noexcept nogil:
    """Let every centre that could beat the row's best so far try. Returns how many did try."""
    cdef const vfloat* errors = <const vfloat*>(index.errors + first)
    cdef intp v, center, likely = -1, n_tried = 0
    cdef float least = least_score(scores, n_vectors)
    cdef double scale = index.frame.scale
    cdef vfloat reach, reaches
    cdef unsigned bits
    if least < best[0] * scale * scale:
        likely = min(first + first_at_most(scores, n_vectors, least), index.n_centers - 1)
        recheck_center(index, likely, row, best)
    reach = splat_f((sqrt(best[0]) * scale + row_error) * (1 + 1e-6))
    for v in range(n_vectors):
        reaches = reach + errors[v]
        bits = at_most_f(scores[v], reaches * reaches)
        while bits:
            center = first + v * FLOAT_LANES + lowest_bit(bits)
            bits &= bits - 1
            if center != likely and center < index.n_centers:
                recheck_center(index, center, row, best)
                n_tried += 1
    return n_tried


cdef intp visit_slice(
    const ByteIndex* index, ByteSearcher* searcher, intp number, intp n_visitors, Row* rows,
    double* sq_distances,
) noexcept nogil:
    cdef intp i, r, n, first = number * BYTE_SLICE, n_tried = 0
    cdef intp n_vectors = min(
        index.lanes.n_vectors - first // FLOAT_LANES, BYTE_SLICE // FLOAT_LANES
    )
    cdef const int32_t* visitors = searcher.visitors
    while n_visitors > 0:
        n = min(n_visitors, BYTE_ROWS)
        score_bytes(
            &index.lanes, first // FLOAT_LANES, n_vectors, searcher.rows, visitors, n,
            searcher.scores,
        )
        for i in range(n):
            r = visitors[i]
            n_tried += recheck_slice(
                index, searcher.scores + i * n_vectors, first, n_vectors,
                full_error(searcher.rows.roundings[r]), &rows[r], &sq_distances[r],
            )
        visitors, n_visitors = visitors + n, n_visitors - n
    return n_tried


cdef inline intp slice_at(const ByteIndex* index, double place) noexcept nogil:
    cdef intp half, first = 0, n = ceil_div(index.n_centers, BYTE_SLICE)
    while n > 1:
        half = n // 2
        first += half * (index.members[(first + half) * BYTE_SLICE].key <= place)
        n -= half
    return first


cdef intp match_by_bytes(
    const ByteIndex* index, ByteSearcher* searcher, Row* rows, intp n, double* sq_distances
) noexcept nogil:
    """For at most a chunk of rows. Returns how many close calls had to be rechecked."""
    cdef intp r, number, n_visitors, n_tried = 0, n_slices = ceil_div(index.n_centers, BYTE_SLICE)
    cdef double low, high, apart, margin
    note_path(BYTES)
    for r in range(n):
        round_point(searcher.rows, r, rows[r].values, index.frame, index.n_features, 127)
        searcher.places[r] = place_on_axis(index, rows[r].values) if n_slices > 1 else 0
        searcher.homes[r] = slice_at(index, searcher.places[r])
        sq_distances[r], rows[r].slot = INFINITY, 0
    for number in range(n_slices):
        n_visitors = 0
        for r in range(n):
            searcher.visitors[n_visitors] = r
            n_visitors += searcher.homes[r] == number
        n_tried += visit_slice(index, searcher, number, n_visitors, rows, sq_distances)
    for number in range(n_slices):
        low = index.members[number * BYTE_SLICE].key
        high = index.members[min((number + 1) * BYTE_SLICE, index.n_centers) - 1].key
        n_visitors = 0
        for r in range(n):
            # A row's rounding error is far more than that of the two places.
            margin = full_error(searcher.rows.roundings[r]) / index.frame.scale
            apart = max(max(low - searcher.places[r], searcher.places[r] - high) - margin, 0)
            searcher.visitors[n_visitors] = r
            n_visitors += (searcher.homes[r] != number) & (
                not apart * apart > sq_distances[r] * (1 + 1e-6)
            )
        n_tried += visit_slice(index, searcher, number, n_visitors, rows, sq_distances)
    return n_tried
