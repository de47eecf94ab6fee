# The CF of each group of rows. A task takes whole groups, so any number of threads can share them.

cdef enum:
    POOLING_TASKS = 256

cdef struct Pooling:
    Source source       # in the order of the groups
    const intp* starts  # of each group in that order, and the end of the last
    CFArray totals
    ReadBuffer buffers[MAX_THREADS]


cdef void pool_task(void* argument, intp task, intp worker) noexcept nogil:
    cdef Pooling* job = <Pooling*>argument
    cdef Row rows[TILE_ROWS]
    cdef intp i, n, d = job.source.n_features, group = task * job.totals.count // POOLING_TASKS
    cdef intp position = job.starts[group]
    cdef intp end = job.starts[(task + 1) * job.totals.count // POOLING_TASKS]
    while position < end:
        n = min(TILE_ROWS, end - position)
        if not read_rows(&job.source, position, n, rows, &job.buffers[worker]):
            return
        for i in range(n):
            while position + i >= job.starts[group + 1]:
                group += 1
            if rows[i].weight > 0:
                add_to_cfs(job.totals, group, CF(rows[i].values, rows[i].weight, 0), d)
        position += n


def pool_rows(Rows rows not None, const int32_t[::1] groups, ThreadPool pool not None):
    """(centers, weights, sse) for each group of dense rows, and the rows' order by group.

    `groups` go by position.
    """
    counts = np.bincount(groups)
    cdef intp[::1] starts = np.r_[0, np.cumsum(counts)], places = starts.copy()
    cdef intp[::1] order = np.empty(len(rows), np.intp)
    cdef intp i, one = 1, d = rows.source.n_features
    cdef Pooling job
    if groups.shape[0] != len(rows) or rows.source.sparse:
        raise ValueError("every dense row needs a group")
    totals = np.zeros((len(counts), d)), np.zeros(len(counts)), np.zeros(len(counts))
    job.source, job.starts = rows.source, &starts[0]
    job.totals = cf_array_of(totals[0], totals[1], totals[2])
    memset(job.buffers, 0, pool.threads.size * sizeof(ReadBuffer))
    try:
        with nogil:
            for i in range(groups.shape[0]):
                order[places[groups[i]]] = locate(&rows.source, i, &one)
                places[groups[i]] += 1
            job.source.order, job.source.sample_step = &order[0], 0
            run_tasks(&pool.threads, pool_task, &job, POOLING_TASKS, 30.0 * groups.shape[0] * d)
            raise_any_failure(&rows.source, job.buffers, pool.threads.size)
    finally:
        free_buffers(job.buffers, pool.threads.size)
    return totals, order.base
