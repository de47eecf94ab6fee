# Every distance from rows to centres, by the screening kernel in float64.

cdef double CANCELLED_SHARE = 1e-4  # of |x|²: a smaller square has lost digits

cdef struct Distances:
    const Source* source
    PackedCenters packed
    Workspace* spaces
    ReadBuffer* buffers
    intp round_start
    intp task_rows
    char* out
    intp row_bytes
    bint single  # the output is float32
    const double* shares   # not NULL: add up share / (squared distance + softening) for each row
    const double* softening
    bint is_squared        # each of those terms


cdef void finish_distances(
    const Distances* job, Workspace* space, intp r, const Row* row, char* out
) noexcept nogil:
    cdef const PackedCenters* packed = &job.packed
    cdef vdouble* scores = <vdouble*>space.scores + r * packed.n_vectors
    cdef double* values = <double*>scores
    cdef vdouble sq_distances, terms, norm = splat_d(space.norms[r])
    cdef vdouble doubtful = splat_d(CANCELLED_SHARE * space.norms[r])
    cdef intp v, index
    cdef uint64_t bits
    for v in range(packed.n_vectors):
        sq_distances = scores[v] + norm
        scores[v] = splat_d(NAN) if is_skipped(row) else sq_distances
        bits = at_most_d(scores[v], doubtful)
        while bits:
            index = v * DOUBLE_LANES + lowest_bit(bits)
            bits &= bits - 1
            values[index] = exact_sq_distance(packed, space, row, index, packed.n_features)
    if job.shares != NULL:
        sq_distances = splat_d(0)
        for v in range(packed.n_vectors):
            terms = (<vdouble*>job.shares)[v] / (scores[v] + (<vdouble*>job.softening)[v])
            sq_distances = sq_distances + (terms * terms if job.is_squared else terms)
        (<double*>out)[0] += sum_d(sq_distances)
        return
    for v in range(packed.n_vectors):
        scores[v] = sqrt_d(scores[v])
    if job.single:
        for index in range(packed.n_centers):
            (<float*>out)[index] = <float>values[index]
    else:
        copy_values(<double*>out, values, packed.n_centers)


cdef void distances_task(void* argument, intp task, intp worker) noexcept nogil:
    cdef const Distances* job = <Distances*>argument
    cdef Workspace* space = &job.spaces[worker]
    cdef Row rows[TILE_ROWS]
    cdef intp r, n, position = job.round_start + task * job.task_rows
    cdef intp end = min(position + job.task_rows, job.source.n_rows)
    while position < end:
        n = min(TILE_ROWS, end - position)
        if not read_rows(job.source, position, n, rows, &job.buffers[worker]):
            return
        score_rows(&job.packed, <vdouble*>space.scores, space, rows, n)
        for r in range(n):
            finish_distances(job, space, r, &rows[r], job.out + (position + r) * job.row_bytes)
        position += n


cdef int fill_columns(Distances* job, Threads* threads) except -1 nogil:
    cdef intp n, n_rows = job.source.n_rows
    cdef double row_work = 2.0 * job.packed.n_centers * (
        100 if job.source.sparse else job.source.n_features + 16
    )
    # Long tasks keep the threads on different pages of the new matrix.
    job.task_rows = TILE_ROWS * clamp(
        <intp>(2e8 / row_work / TILE_ROWS), 1, ceil_div(n_rows, 8 * threads.size * TILE_ROWS)
    )
    job.round_start = 0
    while job.round_start < n_rows:
        n = min(8 * threads.size * job.task_rows, n_rows - job.round_start)
        run_tasks(threads, distances_task, job, ceil_div(n, job.task_rows), n * row_work)
        raise_any_failure(job.source, job.buffers, threads.size)
        job.round_start += n
        checkpoint(threads)
    return 0


cdef int run_distances(
    Distances* job, Rows rows, const double[:, ::1] centers, intp column_bytes, Threads* threads
) except -1:
    """`job` has its output set. Each centre's column stands `column_bytes` after the last."""
    cdef intp n, first = 0, k = centers.shape[0], d = centers.shape[1]
    cdef intp most = min(k, max(2 ** 18 // d, 192))  # centres at a time: they stay in the cache
    cdef Source source = rows.source
    cdef Arena arena = Arena(NULL)
    if source.n_features != d:
        raise ValueError("the rows and the centres differ in width")
    job.source, job.buffers = &source, NULL
    try:
        with nogil:
            job.buffers = <ReadBuffer*>allocate_zeroed(&arena, threads.size, sizeof(ReadBuffer))
            job.spaces = allocate_workspaces(
                &arena, threads.size, most, d, source.sparse, DOUBLE_LANES
            )
            allocate_packed(&job.packed, &arena, most, d, source.sparse, DOUBLE_LANES)
            while first < k:
                n = min(most, k - first)
                pack_centers(
                    &job.packed, <vdouble*>job.packed.lanes, &centers[first, 0], job.shares, n
                )
                fill_columns(job, threads)
                first, job.out, source.checked = first + n, job.out + n * column_bytes, True
                if job.shares != NULL:
                    job.shares, job.softening = job.shares + n, job.softening + n
    finally:
        free_buffers(job.buffers, threads.size)
        free_arena(&arena)
    return 0


def all_distances(Rows rows not None, centers, dtype, ThreadPool pool not None):
    """The matrix of Euclidean distances, as float32 or float64."""
    cdef Distances job
    result = np.empty((len(rows), len(centers)), dtype)
    job.out, job.row_bytes = <char*>strided_array_of(result).data, len(centers) * result.itemsize
    job.single, job.shares = result.itemsize == sizeof(float), NULL
    run_distances(&job, rows, centers, result.itemsize, &pool.threads)
    return result


def inverse_sums(
    Rows rows not None, centers, shares, softening, bint is_squared, ThreadPool pool not None
):
    """For each row, the sum of share / (squared distance + softening), or of its square."""
    cdef const double[:, ::1] padded = np.pad([shares, softening], ((0, 0), (0, DOUBLE_LANES)))
    cdef Distances job
    result = np.zeros(len(rows))
    job.out, job.row_bytes = <char*>strided_array_of(result).data, sizeof(double)
    job.shares, job.softening, job.is_squared = &padded[0, 0], &padded[1, 0], is_squared
    run_distances(&job, rows, centers, 0, &pool.threads)
    return result
