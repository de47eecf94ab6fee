# The points that k-means works on: a copy of some rows or subclusters, as bytes or as float64.
#
# Bytes take an eighth of the memory, and score many times faster. They serve wherever their
# rounding is small beside the clusters' own spread.

cdef struct Points:
    intp count
    intp n_features
    double* weights    # or NULL
    double* values     # NULL where the bytes hold the points
    BytePoints bytes
    Frame frame        # of the bytes. The centres are kept in it too


cdef inline double weight_at(const Points* points, intp index) noexcept nogil:
    return 1 if points.weights == NULL else points.weights[index]


cdef inline const int8_t* bytes_at(const Points* points, intp index) noexcept nogil:
    return <const int8_t*>(points.bytes.words + index * points.bytes.n_words)


cdef inline double add_point(
    const Points* points, intp index, double sign, const double* origin, double* sums, intp d
) noexcept nogil:
    """Add a point's weighted offset from `origin`, and return its weighted squared length.

    Bytes are offsets already, from the origin of their frame, and `origin` must then be zeros.
    """
    cdef double weight = sign * weight_at(points, index)
    cdef vdouble factors
    cdef const int8_t* bytes
    cdef intp i
    if points.values != NULL:
        add_difference(sums, weight, points.values + index * d, origin, d)
        return weight * sq_distance(points.values + index * d, origin, d)
    bytes, factors = bytes_at(points, index), splat_d(weight * points.bytes.roundings[index].step)
    for i in range(ceil_div(d, DOUBLE_LANES)):
        (<vdouble*>sums)[i] = (<vdouble*>sums)[i] + load_bytes(bytes + i * DOUBLE_LANES) * factors
    return weight * points.bytes.roundings[index].norm


cdef inline double project_point(
    const Points* points, intp index, const double* origin, const double* direction, intp d
) noexcept nogil:
    """The product of its offset with a direction, which is padded with zeros to 16 values."""
    cdef vdouble totals[2]
    cdef const int8_t* bytes
    cdef double total = 0
    cdef intp i, half
    if points.values != NULL:
        for i in range(d):
            total += (points.values[index * d + i] - origin[i]) * direction[i]
        return total
    bytes, totals[0], totals[1] = bytes_at(points, index), splat_d(0), splat_d(0)
    for i in range(ceil_div(d, 2 * DOUBLE_LANES)):
        for half in range(2):
            totals[half] = totals[half] + (<const vdouble*>direction)[2 * i + half] * load_bytes(
                bytes + (2 * i + half) * DOUBLE_LANES
            )
    return sum_d(totals[0] + totals[1]) * points.bytes.roundings[index].step


cdef inline const double* point_at(const Points* points, intp index, double* room) noexcept nogil:
    cdef intp i, d = points.n_features
    if points.values != NULL:
        return points.values + index * d
    cdef const int8_t* bytes = bytes_at(points, index)
    cdef vdouble steps = splat_d(points.bytes.roundings[index].step)
    for i in range(ceil_div(d, DOUBLE_LANES)):
        (<vdouble*>room)[i] = load_bytes(bytes + i * DOUBLE_LANES) * steps
    return room


cdef inline void fetch_point(const Points* points, intp index) noexcept nogil:
    cdef intp line
    if points.values != NULL:
        prefetch(points.values + index * points.n_features)
        return
    prefetch(points.bytes.roundings + index)
    for line in range(min(ceil_div(points.bytes.n_words, 16) + 1, 16)):
        prefetch(points.bytes.words + index * points.bytes.n_words + 16 * line)


cdef void store_points(void* state, intp position, const Row* rows, intp n) noexcept nogil:
    cdef Points* points = <Points*>state
    cdef intp i, d = points.n_features
    for i in range(n):
        if points.values == NULL:
            round_point(points.bytes, position + i, rows[i].values, points.frame, d, False)
        else:
            copy_values(points.values + (position + i) * d, rows[i].values, d)
        if points.weights != NULL:
            points.weights[position + i] = rows[i].weight


cdef inline void copy_point(
    Points* target, intp at, const Points* points, intp index
) noexcept nogil:
    cdef intp i, d = points.n_features, n_words = points.bytes.n_words
    if points.weights != NULL:
        target.weights[at] = points.weights[index]
    if points.values != NULL:
        for i in range(d):
            target.values[at * d + i] = points.values[index * d + i]
    else:
        memcpy(target.bytes.words + at * n_words, bytes_at(points, index), 4 * n_words)
        target.bytes.roundings[at] = points.bytes.roundings[index]


cdef inline bint repays_sorting(intp n, intp d, bint as_bytes) noexcept nogil:
    cdef intp size = d if as_bytes else d * sizeof(double)
    return size <= 2 * CACHE_LINE and n * (size + 16) > SORTED_BYTES


cdef int allocate_points(
    Points* points, bint as_bytes, bint weighted, Arena* arena
) except -1 nogil:
    """`points` has its count and width."""
    if weighted:
        points.weights = allocate_doubles(arena, points.count)
    if as_bytes:
        allocate_byte_points(&points.bytes, arena, points.count, points.n_features)
    else:
        points.values = allocate_doubles(arena, points.count * points.n_features)
    return 0


cdef int load_points(
    Points* points, const Source* source, bint as_bytes, Arena* arena, Threads* threads
) except -1 nogil:
    memset(points, 0, sizeof(Points))
    points.count, points.n_features = source.n_rows, source.n_features
    allocate_points(points, as_bytes, has_weights(source), arena)
    if as_bytes:
        frame_of_rows(&points.frame, source, arena)
    return visit_rows(source, store_points, points, threads)


cdef int frame_of_rows(Frame* frame, const Source* source, Arena* arena) except -1 nogil:
    cdef intp i, d = source.n_features, n = min(source.n_rows, clamp(2 ** 17 // d, 8, 256))
    cdef double* sample = allocate_doubles(arena, n * d)
    cdef ReadBuffer buffer = ReadBuffer(NULL, NULL, 0, NULL, READ)
    cdef Row row
    for i in range(n):
        if read_rows(source, i * source.n_rows // n, 1, &row, &buffer):
            copy_values(sample + i * d, row.values, d)
    free_buffer(&buffer)
    raise_any_failure(source, &buffer, 1)
    return choose_frame(frame, arena, sample, n, d)


cdef double rounding_sse(const Points* points) noexcept nogil:
    """What rounding has added to the points' sum of squared errors. Norms are kept in float32."""
    cdef double total = 0
    cdef Rounding own
    cdef intp i
    for i in range(points.count if points.values == NULL else 0):
        own = points.bytes.roundings[i]
        total += weight_at(points, i) * (<double>own.error ** 2 + FLOAT_ROUNDING * own.norm)
    return total
