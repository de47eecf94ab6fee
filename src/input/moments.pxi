# Each feature's mean and spread. Parts of rows are measured apart, and joined in a fixed order.

# One part's sums.
cdef struct Moments:
    double total      # weight
    double* weights   # for each feature, of the rows that store a value for it
    double* means
    double* sse
    double* absent    # for each feature, the weight of the rows where it is NaN

cdef struct MomentScan:
    const Source* source
    intp round_start
    intp part_rows
    Moments parts[MOMENT_PARTS]
    ReadBuffer buffers[MOMENT_PARTS]


cdef inline void add_values(
    Moments moments, intp feature, double mean, double weight, double sse
) noexcept nogil:
    if weight > 0:
        add_cf(
            moments.means + feature, moments.weights + feature, moments.sse + feature,
            CF(&mean, weight, sse), (mean - moments.means[feature]) ** 2, 1,
        )


cdef void measure_sparse(Moments own, const Row* rows, intp n) noexcept nogil:
    cdef intp i, j
    for i in range(n):
        for j in range(rows[i].n_values):
            if isnan(rows[i].values[j]):
                own.absent[rows[i].indices[j]] += rows[i].weight
            else:
                add_values(own, rows[i].indices[j], rows[i].values[j], rows[i].weight, 0)


cdef double anchor_of(const Row* rows, intp n, intp heaviest, intp feature) noexcept nogil:
    """The feature's value in the heaviest row that has one."""
    cdef double anchor = rows[heaviest].values[feature], weight = 0
    cdef intp i
    for i in range(n if isnan(anchor) else 0):
        if rows[i].weight > weight and not isnan(rows[i].values[feature]):
            anchor, weight = rows[i].values[feature], rows[i].weight
    return anchor


cdef inline void measure_columns(
    Moments own, const Row* rows, intp n, intp heaviest, intp first, intp width
) noexcept nogil:
    """At most a vector of features of dense rows. Offsets from an anchor keep their digits."""
    cdef double sums[4][DOUBLE_LANES]
    cdef vdouble weights = splat_d(0), offsets = splat_d(0), squares = splat_d(0), offset, weight
    cdef double mean
    cdef intp i
    for i in range(width):
        sums[0][i] = anchor_of(rows, n, heaviest, first + i)
    cdef vdouble anchors = load_first(sums[0], width)
    for i in range(n):
        prefetch(rows.values + n * (rows.n_values + first) + i * width)  # the next rows, in order
        offset = load_first(rows[i].values + first, width) - anchors
        weight, offset = unless_nan(offset, splat_d(rows[i].weight)), unless_nan(offset, offset)
        weights, offsets = weights + weight, offsets + weight * offset
        squares = squares + weight * offset * offset
    (<vdouble*>sums[1])[0], (<vdouble*>sums[2])[0] = weights, offsets
    (<vdouble*>sums[3])[0] = squares
    for i in range(width):
        mean = sums[2][i] / max(sums[1][i], DBL_MIN)
        add_values(
            own, first + i, sums[0][i] + mean, sums[1][i], max(sums[3][i] - mean * sums[2][i], 0)
        )


cdef void measure_dense(Moments own, const Row* rows, intp n) noexcept nogil:
    cdef intp i, heaviest = 0, d = rows.n_values
    for i in range(n):
        heaviest = i if rows[i].weight > rows[heaviest].weight else heaviest
    for i in range(d // DOUBLE_LANES):
        measure_columns(own, rows, n, heaviest, i * DOUBLE_LANES, DOUBLE_LANES)
    if left_over(d):
        measure_columns(own, rows, n, heaviest, whole_vectors(d), left_over(d))


cdef void measure_part(void* job, intp part, intp worker) noexcept nogil:
    cdef MomentScan* scan = <MomentScan*>job
    cdef Moments own = scan.parts[part]
    cdef Row rows[CHUNK_ROWS]
    cdef intp i, n, position = scan.round_start + part * scan.part_rows
    cdef intp end = min(position + scan.part_rows, scan.source.n_rows)
    while position < end:
        n = min(chunk_rows(scan.source), end - position)
        if not read_rows(scan.source, position, n, rows, &scan.buffers[worker]):
            return
        for i in range(n):
            own.total += rows[i].weight
        if scan.source.sparse:
            measure_sparse(own, rows, n)
        else:
            measure_dense(own, rows, n)
        position += n
    scan.parts[part].total = own.total


cdef int measure_features(const Source* source, Moments* result, Threads* threads) except -1 nogil:
    """`result` starts as zeros."""
    cdef Arena arena = Arena(NULL)
    cdef MomentScan scan
    cdef Moments own
    cdef double* sums
    cdef intp n, part, feature, d = source.n_features
    cdef intp n_parts = clamp(min(2 ** 18 // d, source.n_rows // CHUNK_ROWS), 1, MOMENT_PARTS)
    cdef Source trusted = source[0]
    if source.missing == KEEP and source.weights == NULL:  # the sums will show any other bad value
        trusted.has_gaps, trusted.checked = False, True
    memset(&scan, 0, sizeof(MomentScan))
    scan.source = &trusted
    scan.part_rows = min(ceil_div(source.n_rows, n_parts), max(2 ** 21 // d, CHUNK_ROWS))
    try:
        for part in range(n_parts):
            sums = <double*>allocate_zeroed(&arena, 4 * d, sizeof(double))
            scan.parts[part] = Moments(0, sums, sums + d, sums + 2 * d, sums + 3 * d)
        while scan.round_start < source.n_rows:
            n = min(n_parts * scan.part_rows, source.n_rows - scan.round_start)
            run_tasks(threads, measure_part, &scan, n_parts, 16.0 * n * d)
            raise_any_failure(source, scan.buffers, n_parts)
            scan.round_start += n
            threads.rows_done += n
            checkpoint(threads)
        for part in range(n_parts):
            own = scan.parts[part]
            result.total += own.total
            for feature in range(d):
                if source.sparse:  # the zeros that are not stored
                    add_values(
                        own, feature, 0, own.total - own.weights[feature] - own.absent[feature], 0
                    )
                add_values(
                    result[0], feature, own.means[feature], own.weights[feature], own.sse[feature]
                )
    finally:
        free_buffers(scan.buffers, n_parts)
        free_arena(&arena)
    cdef bint is_suspect = not squared_norm(result.means, d) + squared_norm(result.sse, d) < 1e200
    for feature in range(d):
        is_suspect |= result.weights[feature] == 0  # offsets from an infinity are all NaN
    if is_suspect:
        trusted = source[0]
        check_values(&trusted, threads)
    return 0
