# Refusing bad values, by row and column.

ctypedef void (*Visitor)(void* state, intp position, const Row* rows, intp n) noexcept nogil

cdef struct Pass:
    const Source* source
    Visitor visitor  # or NULL
    void* state
    intp task_rows
    ReadBuffer buffers[MAX_THREADS]


cdef inline intp dense_chunk_rows(intp d) noexcept nogil:
    """Rows that fit in the cache together. It depends on the width alone, not on the dtype."""
    return clamp(2 ** 14 // d, clamp(2 ** 17 // d, 4, 64), CHUNK_ROWS)


cdef inline intp chunk_rows(const Source* source) noexcept nogil:
    return CHUNK_ROWS if source.sparse else dense_chunk_rows(source.n_features)


cdef inline bint check_can_wait(const Source* source) noexcept nogil:
    return not (source.checked or source.sparse or source.normalize or source.has_gaps)


cdef bint read_unchecked(
    const Source* source, intp position, intp n, Row* rows, ReadBuffer* buffer
) noexcept nogil:
    """`read_rows`, but without a pass of its own to check the values, where that can wait.

    A search mostly proves them good. If it does not, the caller owes them `check_read_rows`.
    """
    cdef Source trusted = source[0]
    trusted.checked |= check_can_wait(source)
    return read_rows(&trusted, position, n, rows, buffer)


cdef bint check_read_rows(
    const Source* source, const Row* rows, intp n, ReadBuffer* buffer
) noexcept nogil:
    cdef intp i
    for i in range(n if check_can_wait(source) else 0):
        if not all_good(rows[i].values, rows[i].n_values):
            buffer.outcome = BAD_VALUE
    return buffer.outcome == READ


cdef int raise_failure(const Source* source, Outcome outcome) except -1 with gil:
    """Raise what made a read fail. For a bad value, name the first in the input's own order."""
    cdef Source plain = source[0]
    cdef ReadBuffer buffer = ReadBuffer(NULL, NULL, 0, NULL, READ)
    cdef Row row
    cdef intp at, column, i = 0
    plain.order, plain.run_length, plain.normalize, plain.checked = NULL, 0, False, True
    plain.has_gaps, plain.sample_step = False, 0
    try:
        for at in range(
            source.n_rows * max(source.sample_step // SAMPLE_RUN, 1) if outcome == BAD_VALUE else 0
        ):
            if not read_rows(&plain, at, 1, &row, &buffer):
                break
            if row.weight == 0 or all_good(row.values, row.n_values):
                continue
            for i in range(row.n_values):
                if is_good(row.values[i]) or (isnan(row.values[i]) and source.missing != REFUSE):
                    continue
                column = i if row.indices == NULL else row.indices[i]
                name = column if source.names == NULL else (<list>source.names)[column]
                raise ValueError(describe_bad_value(row.values[i], source.first_row + at, name))
    finally:
        free_buffer(&buffer)
    if outcome == BAD_VALUE and buffer.outcome == READ:
        raise ValueError("X changed while it was being read")
    return out_of_memory()


cdef str describe_bad_value(double value, row, column):
    where = f"at row {row}, column {column!r}"
    if isnan(value):
        return f"X contains NaN {where}. Fill it in, or pass missing='skip' or 'mean'"
    if isinf(value):
        return f"X contains infinity {where}"
    return (
        f"X contains {value:g} {where}; squared distances would overflow beyond "
        f"{LARGEST_VALUE:g}. Divide the data by a constant, or pass one as feature_scale"
    )


cdef int raise_any_failure(
    const Source* source, ReadBuffer* buffers, intp n_buffers
) except -1 nogil:
    cdef intp i
    for i in range(n_buffers):
        if buffers[i].outcome != READ:
            raise_failure(source, buffers[i].outcome)
    return 0


cdef void free_buffers(ReadBuffer* buffers, intp n_buffers) noexcept nogil:
    cdef intp i
    for i in range(n_buffers if buffers != NULL else 0):
        free_buffer(&buffers[i])


cdef void visit_task(void* argument, intp task, intp worker) noexcept nogil:
    cdef Pass* job = <Pass*>argument
    cdef Row rows[CHUNK_ROWS]
    cdef intp n, position = task * job.task_rows
    cdef intp end = min(position + job.task_rows, job.source.n_rows)
    while position < end:
        n = min(chunk_rows(job.source), end - position)
        if not read_rows(job.source, position, n, rows, &job.buffers[worker]):
            return
        if job.visitor != NULL:
            job.visitor(job.state, position, rows, n)
        position += n


cdef int visit_rows(
    const Source* source, Visitor visitor, void* state, Threads* threads
) except -1 nogil:
    """Read every row, on every thread."""
    cdef Pass job
    job.source, job.visitor, job.state = source, visitor, state
    job.task_rows = 16 * chunk_rows(source)
    memset(job.buffers, 0, threads.size * sizeof(ReadBuffer))
    try:
        run_tasks(
            threads, visit_task, &job, ceil_div(source.n_rows, job.task_rows),
            4.0 * source.n_rows * source.n_features,
        )
        raise_any_failure(source, job.buffers, threads.size)
    finally:
        free_buffers(job.buffers, threads.size)
    return 0


cdef int check_values(Source* source, Threads* threads) except -1 nogil:
    """Refuse bad input before any of it is used."""
    cdef Source plain = source[0]
    if not source.checked:
        plain.order, plain.run_length, plain.normalize = NULL, 0, False
        visit_rows(&plain, NULL, NULL, threads)
        source.checked = True
    return 0
