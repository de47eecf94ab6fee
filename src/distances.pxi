# Every distance from rows to centres, by the screening kernel in float64.

cdef double CANCELLED_SHARE = 1e-4  # of |x|²: a smaller gap has lost digits, and is done again

cdef struct Distances:
    const Source* source
    Panel panel
    Tile* tiles
    Stage* stages
    intp round_start
    intp task_rows
    char* out
    intp row_bytes
    bint single  # the output is float32
    const double* shares   # not NULL: add up share / (squared distance + softening) for each row
    const double* softening


cdef void finish_distances(
    const Distances* job, Tile* tile, intp r, const Row* row, char* out
) noexcept nogil:
    cdef const Panel* panel = &job.panel
    cdef vdouble* scores = <vdouble*>tile.scores + r * panel.n_vectors
    cdef double* values = <double*>scores
    cdef vdouble gaps, norm = splat_d(tile.norms[r])
    cdef vdouble doubtful = splat_d(CANCELLED_SHARE * tile.norms[r])
    cdef intp v, index
    cdef uint64_t bits
    for v in range(panel.n_vectors):
        gaps = scores[v] + norm
        scores[v] = gaps
        bits = at_most_d(gaps, doubtful)
        while bits:
            index = v * DOUBLE_LANES + lowest_bit(bits)
            bits &= bits - 1
            values[index] = exact_gap(panel, tile, row, index, panel.n_features)
    if job.shares != NULL:
        gaps = splat_d(0)
        for v in range(panel.n_vectors):
            gaps = gaps + (<vdouble*>job.shares)[v] / (scores[v] + (<vdouble*>job.softening)[v])
        (<double*>out)[0] += sum_d(gaps)
        return
    for v in range(panel.n_vectors):
        scores[v] = sqrt_d(scores[v])
    if job.single:
        for index in range(panel.n_centers):
            (<float*>out)[index] = <float>values[index]
    else:
        copy_values(<double*>out, values, panel.n_centers)


cdef void distances_task(void* argument, intp task, intp worker) noexcept nogil:
    cdef const Distances* job = <Distances*>argument
    cdef Tile* tile = &job.tiles[worker]
    cdef Row rows[TILE_ROWS]
    cdef intp r, n, position = job.round_start + task * job.task_rows
    cdef intp end = min(position + job.task_rows, job.source.n_rows)
    while position < end:
        n = min(TILE_ROWS, end - position)
        if not read_rows(job.source, position, n, rows, &job.stages[worker]):
            return
        score_rows(&job.panel, <vdouble*>tile.scores, tile, rows, n)
        for r in range(n):
            finish_distances(job, tile, r, &rows[r], job.out + (position + r) * job.row_bytes)
        position += n


cdef int fill_columns(Distances* job, Crew* crew) except -1 nogil:
    cdef intp n, n_rows = job.source.n_rows
    cdef double row_work = 2.0 * job.panel.n_centers * (
        100 if job.source.sparse else job.source.n_features + 16
    )
    # Long tasks keep the threads on different pages of the new matrix.
    job.task_rows = TILE_ROWS * clamp(
        <intp>(2e8 / row_work / TILE_ROWS), 1, ceil_div(n_rows, 8 * crew.size * TILE_ROWS)
    )
    job.round_start = 0
    while job.round_start < n_rows:
        n = min(8 * crew.size * job.task_rows, n_rows - job.round_start)
        run_tasks(crew, distances_task, job, ceil_div(n, job.task_rows), n * row_work)
        raise_any_failure(job.source, job.stages, crew.size)
        job.round_start += n
        checkpoint(crew)
    return 0


cdef int run_distances(
    Distances* job, Rows rows, const double[:, ::1] centers, intp column_bytes, Crew* crew
) except -1:
    """`job` has its output set. Each centre's column stands `column_bytes` after the last."""
    cdef intp n, first = 0, k = centers.shape[0], d = centers.shape[1]
    cdef intp most = min(k, max(2 ** 18 // d, 192))  # centres at a time: they stay in the cache
    cdef Source source = rows.source
    cdef Pool pool = Pool(NULL)
    if source.n_features != d:
        raise ValueError("the rows and the centres differ in width")
    job.source, job.stages = &source, NULL
    try:
        with nogil:
            job.stages = <Stage*>take_zeroed(&pool, crew.size, sizeof(Stage))
            job.tiles = allocate_tiles(&pool, crew.size, most, d, source.sparse, DOUBLE_LANES)
            allocate_panel(&job.panel, &pool, most, d, source.sparse, DOUBLE_LANES)
            while first < k:
                n = min(most, k - first)
                pack_panel(&job.panel, <vdouble*>job.panel.lanes, &centers[first, 0], job.shares, n)
                fill_columns(job, crew)
                first, job.out, source.checked = first + n, job.out + n * column_bytes, True
                if job.shares != NULL:
                    job.shares, job.softening = job.shares + n, job.softening + n
    finally:
        free_stages(job.stages, crew.size)
        drain(&pool)
    return 0


def all_distances(Rows rows not None, centers, dtype, Team team not None):
    """The matrix of Euclidean distances, as float32 or float64."""
    cdef Distances job
    result = np.empty((len(rows), len(centers)), dtype)
    job.out, job.row_bytes = <char*>strip_of(result).data, len(centers) * result.itemsize
    job.single, job.shares = result.itemsize == sizeof(float), NULL
    run_distances(&job, rows, centers, result.itemsize, &team.crew)
    return result


def inverse_square_sums(Rows rows not None, centers, shares, softening, Team team not None):
    """For each row, the sum over the centres of share / (squared distance + softening)."""
    cdef const double[:, ::1] padded = np.pad([shares, softening], ((0, 0), (0, DOUBLE_LANES)))
    cdef Distances job
    result = np.zeros(len(rows))
    job.out, job.row_bytes = <char*>strip_of(result).data, sizeof(double)
    job.shares, job.softening = &padded[0, 0], &padded[1, 0]
    run_distances(&job, rows, centers, 0, &team.crew)
    return result
