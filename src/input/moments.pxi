# Each feature's mean and spread. Parts of rows are measured apart, and joined in a fixed order.

# One part's sums.
cdef struct Moments:
    double total      # weight
    double* weights   # for each feature, of the rows that store a value for it
    double* means
    double* sse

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


cdef void measure_part(void* job, intp part, intp worker) noexcept nogil:
    cdef MomentScan* scan = <MomentScan*>job
    cdef Moments own = scan.parts[part]
    cdef Row rows[CHUNK_ROWS]
    cdef Row row
    cdef intp i, j, n, position = scan.round_start + part * scan.part_rows
    cdef intp end = min(position + scan.part_rows, scan.source.n_rows)
    while position < end:
        n = min(chunk_rows(scan.source), end - position)
        if not read_rows(scan.source, position, n, rows, &scan.buffers[worker]):
            return
        for i in range(n):
            row = rows[i]
            own.total += row.weight
            for j in range(row.n_values):
                add_values(
                    own, j if row.indices == NULL else row.indices[j], row.values[j], row.weight, 0
                )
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
    memset(&scan, 0, sizeof(MomentScan))
    scan.source = source
    scan.part_rows = min(ceil_div(source.n_rows, n_parts), max(2 ** 21 // d, CHUNK_ROWS))
    try:
        for part in range(n_parts):
            sums = <double*>allocate_zeroed(&arena, 3 * d, sizeof(double))
            scan.parts[part] = Moments(0, sums, sums + d, sums + 2 * d)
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
                add_values(own, feature, 0, own.total - own.weights[feature], 0)  # sparse zeros
                add_values(result[0], feature, own.means[feature], own.total, own.sse[feature])
    finally:
        free_buffers(scan.buffers, n_parts)
        free_arena(&arena)
    return 0
