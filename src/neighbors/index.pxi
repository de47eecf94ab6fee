# Building an index of centres. `build_index` alone chooses among the ways to search.


cdef Row* rows_of(Arena* arena, const double* values, intp n, intp d) except NULL nogil:
    cdef Row* rows = <Row*>allocate(arena, n, sizeof(Row))
    cdef intp i
    for i in range(n):
        rows[i] = Row(values + i * d, NULL, 1, d, 0)
    return rows


cdef double* choose_pivots(
    Arena* arena, const double* centers, intp n_centers, intp d, intp n_pivots
) except NULL nogil:
    """Half follow the density; half go where a sample of the centres is worst served."""
    cdef intp i, j, chosen, farthest = 0, n_sample = min(n_centers, 6 * n_pivots)
    cdef intp step = scatter_step(n_centers)
    cdef double to_pivot
    cdef double* pivots = allocate_doubles(arena, n_pivots * d)
    cdef Keyed* sample = <Keyed*>allocate(arena, n_sample, sizeof(Keyed))
    for j in range(n_sample):
        sample[j] = Keyed(INFINITY, j * step % n_centers)
    for i in range(n_pivots):
        chosen = sample[i if 2 * i < n_pivots else farthest].index
        copy_values(pivots + i * d, centers + chosen * d, d)
        farthest = 0
        for j in range(n_sample):
            to_pivot = sq_distance(centers + sample[j].index * d, pivots + i * d, d)
            sample[j].key = min(sample[j].key, to_pivot)
            if sample[j].key > sample[farthest].key:
                farthest = j
    return pivots


cdef int group_centers(
    Index* index, Arena* arena, const double* centers, intp n, Threads* threads
) except -1 nogil:
    """Hand each centre to its nearest pivot, where `index` so far is a plain one of the pivots."""
    cdef intp i, j, start = 0, d = index.n_features, n_groups = index.all.n_centers
    cdef Row* rows = rows_of(arena, centers, n, d)
    cdef double* sq_distances = allocate_doubles(arena, n)
    cdef double* grouped = allocate_doubles(arena, n * d)
    cdef intp* members = allocate_indices(arena, n)
    cdef intp* ends = allocate_indices(arena, n_groups)
    cdef Group* groups = <Group*>allocate_zeroed(arena, n_groups, sizeof(Group))
    index.top = index.all
    cdef intp stride = index.top.n_vectors * FLOAT_LANES
    cdef double scale = index.top.scale * (1 + 1e-6)  # rounded up, so that the bounds hold
    index.radii = <float*>allocate_zeroed(arena, stride, sizeof(float))
    index.spans = <float*>allocate_zeroed(arena, n_groups * stride, sizeof(float))
    match_all(index, rows, n, sq_distances, threads)
    count_slots(rows, n, ends, n_groups)
    for i in range(n):
        j = rows[i].slot
        members[ends[j]] = i
        copy_values(grouped + ends[j] * d, centers + i * d, d)
        ends[j] += 1
        index.radii[j] = max(index.radii[j], <float>(sqrt(sq_distances[i]) * scale))
    for i in range(n_groups):
        if ends[i] > start:
            groups[i].members = members + start
            make_packed(&groups[i].packed, arena, grouped + start * d, ends[i] - start, d, False)
            index.widest = max(index.widest, ends[i] - start)
        start = ends[i]
        for j in range(i + 1):
            index.spans[i * stride + j] = index.spans[j * stride + i] = <float>(
                2 * scale * sqrt(
                    sq_distance(index.top.centers + i * d, index.top.centers + j * d, d)
                )
            )
    index.groups, index.n_groups = groups, n_groups
    return 0


cdef double* weights_without_far(
    Arena* arena, const double* centers, intp n, intp d
) except NULL nogil:
    """Weight 0 for far centres, which would pull the frame away and make every call a close one."""
    cdef double* weights = allocate_doubles(arena, 2 * n + d)
    cdef double* sq_distances = weights + n
    cdef double* mean = sq_distances + n
    cdef double n_kept, total
    cdef bint dropped = True
    cdef intp i
    for i in range(n):
        weights[i] = 1
    while dropped:
        n_kept, total, dropped = weighted_mean(mean, centers, weights, n, d), 0, False
        for i in range(n):
            sq_distances[i] = weights[i] * sq_distance(centers + i * d, mean, d)
            total += sq_distances[i]
        for i in range(n):
            if sq_distances[i] > max(total / n_kept * 6, total / 4):
                weights[i], dropped = 0, n_kept > n - 20
    return weights


cdef int make_packed(
    PackedCenters* packed, Arena* arena, const double* centers, intp n, intp d, bint sparse
) except -1 nogil:
    allocate_packed(packed, arena, n, d, sparse, FLOAT_LANES)
    cdef const double* weights = NULL
    if not sparse:
        weights = weights_without_far(arena, centers, n, d)
    pack_centers(packed, <vfloat*>packed.lanes, centers, weights, n)
    return 0


cdef int prepare_prefix(Index* index, Arena* arena) except -1 nogil:
    cdef const double* centers = index.centers
    cdef intp i, j, n = index.n_centers, d = index.n_features
    cdef double* cut = allocate_doubles(arena, n * PREFIX_FEATURES)
    cdef double halfway
    index.clear = allocate_doubles(arena, n)
    for i in range(n):
        copy_values(cut + i * PREFIX_FEATURES, centers + i * d, PREFIX_FEATURES)
        index.clear[i] = INFINITY
        for j in range(i):
            halfway = sq_distance(centers + i * d, centers + j * d, d) / 4.000001
            index.clear[i] = min(index.clear[i], halfway)
            index.clear[j] = min(index.clear[j], halfway)
    return make_packed(&index.prefix, arena, cut, n, PREFIX_FEATURES, False)


cdef int choose_frame(
    Frame* frame, Arena* arena, const double* points, intp n, intp d
) except -1 nogil:
    """About the mean of some points, the far ones aside."""
    cdef const double* weights = weights_without_far(arena, points, n, d)
    cdef double* origin = allocate_doubles(arena, d)
    cdef double widest = 0
    cdef int exponent = 0
    cdef intp i
    weighted_mean(origin, points, weights, n, d)
    for i in range(n):
        widest = max(widest, weights[i] * sq_distance(points + i * d, origin, d))
    frexp(sqrt(widest), &exponent)
    frame[0] = Frame(origin, ldexp(1, -max(exponent, -480)))
    return 0


cdef double survey_centers(
    Frame* frame, Arena* arena, const double* centers, intp n, intp d
) except -1 nogil:
    """Choose a frame, and return how far apart neighbours lie beside the spread of all, squared."""
    cdef intp i, j, step = scatter_step(n), n_sample = min(n, clamp(2 ** 16 // d, 128, 512))
    cdef double* sample = allocate_doubles(arena, n_sample * d)
    cdef Keyed ratios[9]
    for i in range(n_sample):
        copy_values(sample + i * d, centers + i * step % n * d, d)
    choose_frame(frame, arena, sample, n_sample, d)
    for i in range(9):
        ratios[i] = Keyed(INFINITY, i)
        for j in range(9, n_sample):
            ratios[i].key = min(ratios[i].key, sq_distance(sample + i * d, sample + j * d, d))
        ratios[i].key /= sq_distance(sample + i * d, frame.origin, d) + 1e-300
    select_nth(ratios, 9, 4)
    return ratios[4].key


cdef enum Effort:
    NO_INDEX  # every distance in float64
    PLAIN
    PRUNED   # by a k-d tree, groups, a prefix or bytes
    GRIDDED  # and by a grid


cdef inline Effort effort_repaid(intp n_centers, intp d, int64_t n_rows) noexcept nogil:
    if n_rows <= FEWEST_TO_PACK and n_rows * n_centers * (d + 16) <= 2 ** 16:
        return NO_INDEX
    if repays_grid(n_centers, d, n_rows):
        return GRIDDED
    if n_centers < FEWEST_TO_GROUP:
        return PRUNED if n_rows >= 64 * n_centers else PLAIN
    return PRUNED if n_rows >= 300 else PLAIN


cdef int build_index(
    Index* index, Arena* arena, const double* centers, intp n, intp d, Effort effort, bint sparse,
    Threads* threads,
) except -1 nogil:
    """Choose the ways to search. The index lives in `arena`, and goes on reading `centers`."""
    cdef bint prunes = effort > PLAIN and not sparse and n >= 32
    cdef Frame frame
    cdef double spacing = survey_centers(&frame, arena, centers, n, d) if prunes else 1
    cdef bint is_blurred = spacing < BLURRED / (100 if d <= KD_FEATURES else 1)
    cdef intp fewest = FEWEST_WITH_SHORT_SUMS if SHORT_SUMS else FEWEST_AS_BYTES
    cdef bint suits_bytes = KD_FEATURES < d <= MAX_BYTE_FEATURES and n >= (
        fewest if d >= NARROWEST_AS_BYTES else FEWEST_NARROW_AS_BYTES
    )
    memset(index, 0, sizeof(Index))
    index.centers, index.n_centers, index.n_features, index.widest = centers, n, d, 1
    if effort == NO_INDEX and not sparse:
        return 0
    if prunes and d <= KD_FEATURES and (n >= FEWEST_IN_KD_TREE or is_blurred):
        index.kd_tree = build_kd_tree(arena, centers, n, d, threads)
    elif prunes and (is_blurred or (
        n >= FEWEST_TO_GROUP and screening_work(n, d) > 5 * VISIT_WORK and spacing < CROWDED
    )):
        index.widest = min(<intp>(1.5 * sqrt(n)), MAX_GROUPS)
        make_packed(
            &index.all, arena, choose_pivots(arena, centers, n, d, index.widest), index.widest, d,
            False,
        )
        group_centers(index, arena, centers, n, threads)
        index.all.n_centers = 0
    if effort == GRIDDED:
        index.grid = lay_grid(
            arena, centers, weights_without_far(arena, centers, n, d), n, d, not is_blurred
        )
    if index.kd_tree != NULL or is_blurred:
        return 0
    if prunes and suits_bytes:
        index.bytes = build_byte_index(arena, centers, n, d, frame, threads)
    if index.bytes == NULL or n < FEWEST_TO_GROUP:  # among many, bytes are seldom too coarse
        index.widest = max(index.widest, n)
        make_packed(&index.all, arena, centers, n, d, sparse)
    if effort > PLAIN and not sparse and n < FEWEST_TO_GROUP and d >= 3 * PREFIX_FEATURES:
        prepare_prefix(index, arena)
    return 0


cdef int match_points(
    const double* centers, intp k, Row* rows, intp n, double* sq_distances, double horizon,
    Threads* threads,
) except -1 nogil:
    """Search for one or more dense rows, with an index that is made for them alone.

    A row with no centre within the squared distance `horizon` may get any, and that distance.
    """
    cdef Arena arena = Arena(NULL)
    cdef Index index
    cdef intp d = rows.n_values
    try:
        build_index(&index, &arena, centers, k, d, effort_repaid(k, d, n // 4), False, threads)
        if index.kd_tree != NULL:
            index.kd_tree.horizon = horizon
        match_all(&index, rows, n, sq_distances, threads)
    finally:
        free_arena(&arena)
    return 0
