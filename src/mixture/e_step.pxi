# The E-step of a Gaussian mixture, one row to a lane, and the sums that the M-step needs.

cdef enum:
    MIXTURE_VECTORS = 2
    MIXTURE_ROWS = MIXTURE_VECTORS * DOUBLE_LANES

cdef double NEGLIGIBLE = -30  # the log of a responsibility that changes no sum

cdef struct Mixture:
    Source source
    intp n_components
    const double* means
    const double* whiteners  # lower triangles, padded to whole quads of rows
    const double* constants  # the log of each share, less that of the normaliser
    double limit             # the squared Mahalanobis distance at which outliers begin
    intp* labels             # or NULL, like the next two
    double* probabilities
    double* sums             # for each part: the log-likelihood, then each component's sums
    intp n_sums
    intp round_start
    intp part_rows
    double** scratch         # for each thread
    ReadBuffer buffers[MAX_THREADS]


cdef inline void mahalanobis(
    const double* whitener, const vdouble* offsets, vdouble* out, intp d
) noexcept nogil:
    """The squared lengths of the whitened offsets."""
    cdef vdouble sums[QUAD * MIXTURE_VECTORS]
    cdef vdouble factor
    cdef intp first, r, v, feature, n_lines = min(d, QUAD)
    for v in range(MIXTURE_VECTORS):
        out[v] = splat_d(0)
    for first in range(0, d, 4):
        for r in range(n_lines * MIXTURE_VECTORS):
            sums[r] = splat_d(0)
        for feature in range(min(first + QUAD, d)):
            for r in range(n_lines):
                factor = splat_d(whitener[(first + r) * d + feature])
                for v in range(MIXTURE_VECTORS):
                    sums[r * MIXTURE_VECTORS + v] += factor * offsets[feature * MIXTURE_VECTORS + v]
        for r in range(n_lines):
            for v in range(MIXTURE_VECTORS):
                out[v] = add_squares(out[v], sums[r * MIXTURE_VECTORS + v])


cdef inline void add_responsibility(
    double* sums, const double* values, const double* mean, double weight, double* offset, intp d
) noexcept nogil:
    """The weight, the offsets from the mean, and the lower triangle of their products."""
    cdef intp i, j
    cdef double* line
    cdef vdouble factor
    sums[0] += weight
    for i in range(d):
        offset[i] = values[i] - mean[i]
        sums[1 + i] += weight * offset[i]
    for i in range(d):
        line, factor = sums + 1 + d + i * d, splat_d(weight * offset[i])
        if d < DOUBLE_LANES or whole_vectors(i) + DOUBLE_LANES > d:
            for j in range(whole_vectors(i), i + 1):
                line[j] += weight * offset[i] * offset[j]
        for j in range(min(i // DOUBLE_LANES + 1, d // DOUBLE_LANES)):
            (<vdouble*>line)[j] = (<vdouble*>line)[j] + factor * (<vdouble*>offset)[j]


cdef inline void weigh_rows(
    const Mixture* job, double* scratch, double* sums, intp position, const Row* rows, intp n,
    intp d,
) noexcept nogil:
    cdef intp i, c, feature, v, best, at, k = job.n_components, padded = ceil_div(d, QUAD) * QUAD
    cdef vdouble* lanes = <vdouble*>scratch
    cdef vdouble* offsets = lanes + d * MIXTURE_VECTORS
    cdef vdouble* densities = offsets + d * MIXTURE_VECTORS  # their logs
    cdef double* shares = <double*>(densities + k * MIXTURE_VECTORS)
    cdef double top, total, density
    for i in range(MIXTURE_ROWS):
        for feature in range(d):
            scratch[feature * MIXTURE_ROWS + i] = rows[min(i, n - 1)].values[feature]
    for c in range(k):
        for feature in range(d):
            for v in range(MIXTURE_VECTORS):
                at = feature * MIXTURE_VECTORS + v
                offsets[at] = lanes[at] - splat_d(job.means[c * d + feature])
        mahalanobis(job.whiteners + c * padded * d, offsets, densities + c * MIXTURE_VECTORS, d)
        for v in range(c * MIXTURE_VECTORS, (c + 1) * MIXTURE_VECTORS):
            densities[v] = splat_d(job.constants[c]) - splat_d(0.5) * min_d(
                densities[v], splat_d(1e300)
            )
    for i in range(n):
        best, top, at = 0, -INFINITY, row_at(&job.source, position + i)
        for c in range(k):
            density = (<double*>densities)[c * MIXTURE_ROWS + i]
            best, top = c if density > top else best, max(density, top)
        if 2 * (job.constants[best] - top) > job.limit:
            best = -1
        if job.labels != NULL:
            job.labels[at] = best
        if job.probabilities == NULL and (sums == NULL or best < 0 or rows[i].weight == 0):
            continue
        total = 0
        for c in range(k):
            density = (<double*>densities)[c * MIXTURE_ROWS + i] - top
            shares[c] = 1 if density == 0 else exp(
                density
            ) if density > NEGLIGIBLE or sums == NULL else 0
            total += shares[c]
        for c in range(k if job.probabilities != NULL else 0):
            job.probabilities[at * k + c] = NAN if is_skipped(&rows[i]) else shares[c] / total
        if sums == NULL:
            continue
        sums[0] += rows[i].weight * (top + (log(total) if total > 1 else 0))
        for c in range(k):
            if shares[c] > 0:
                add_responsibility(
                    sums + 1 + c * (1 + d + d * d), rows[i].values, job.means + c * d,
                    rows[i].weight * shares[c] / total, shares + k, d,
                )


cdef void weigh_part(void* argument, intp part, intp worker) noexcept nogil:
    cdef Mixture* job = <Mixture*>argument
    cdef Row rows[CHUNK_ROWS]
    cdef double* sums = NULL if job.sums == NULL else job.sums + part * job.n_sums
    cdef intp i, n, first, d = job.source.n_features
    cdef intp position = job.round_start + part * job.part_rows
    cdef intp end = min(position + job.part_rows, job.source.n_rows)
    while position < end:
        n = min(chunk_rows(&job.source), end - position)
        if not read_rows(&job.source, position, n, rows, &job.buffers[worker]):
            return
        for i in range(ceil_div(n, MIXTURE_ROWS)):
            first = i * MIXTURE_ROWS
            if d == 2:  # a constant width unrolls the loops
                weigh_rows(
                    job, job.scratch[worker], sums, position + first, rows + first,
                    min(n - first, MIXTURE_ROWS), 2,
                )
            elif d < QUAD:
                weigh_rows(
                    job, job.scratch[worker], sums, position + first, rows + first,
                    min(n - first, MIXTURE_ROWS), d,
                )
            else:
                weigh_rows(
                    job, job.scratch[worker], sums, position + first, rows + first,
                    min(n - first, MIXTURE_ROWS), max(d, QUAD),
                )
        position += n


def e_step(
    Rows rows not None, const double[:, ::1] means, const double[:, :, ::1] whiteners,
    const double[::1] constants, double limit, ThreadPool pool not None, *, intp[::1] labels=None,
    double[:, ::1] probabilities=None, bint adds_up=False,
):
    """Fill `labels` and `probabilities`. With `adds_up`, return the log-likelihood and the sums.

    Those are a row for each component: its weight, offsets from its mean, and their products.
    """
    cdef Arena arena = Arena(NULL)
    cdef Mixture job
    cdef Threads* threads = &pool.threads
    cdef intp i, n, k = means.shape[0], d = means.shape[1], n_rows = len(rows)
    cdef double row_work = k * (d * d + 8.0 * d + 40) * 2
    if rows.source.n_features != d or whiteners.shape[1] != ceil_div(d, QUAD) * QUAD:
        raise ValueError("the rows and the components differ in width")
    memset(&job, 0, sizeof(Mixture))
    job.source, job.n_components, job.limit = rows.source, k, limit
    job.source.sparse, job.n_sums = False, adds_up * ceil_div(1 + k * (1 + d + d * d), 8) * 8
    job.means, job.whiteners, job.constants = &means[0, 0], &whiteners[0, 0, 0], &constants[0]
    job.labels = &labels[0] if labels is not None and n_rows else NULL
    job.probabilities = &probabilities[0, 0] if probabilities is not None and n_rows else NULL
    cdef intp n_parts = clamp(min(SCAN_SUMS // (job.n_sums + 1), n_rows // 512), 2, 64)
    cdef double[:, ::1] sums = np.zeros((n_parts, max(job.n_sums, 1)))
    job.sums = &sums[0, 0] if adds_up else NULL
    job.part_rows = clamp(<intp>(2e8 / row_work), MIXTURE_ROWS, ceil_div(n_rows, n_parts))
    try:
        with nogil:
            job.scratch = <double**>allocate(&arena, threads.size, sizeof(double*))
            for i in range(threads.size):
                job.scratch[i] = allocate_doubles(&arena, (2 * d + k) * MIXTURE_ROWS + k + d)
            while job.round_start < n_rows:
                n = min(n_parts * job.part_rows, n_rows - job.round_start)
                run_tasks(threads, weigh_part, &job, ceil_div(n, job.part_rows), n * row_work)
                raise_any_failure(&rows.source, job.buffers, threads.size)
                job.round_start += n
                threads.rows_done += n * adds_up
                checkpoint(threads)
    finally:
        free_buffers(job.buffers, threads.size)
        free_arena(&arena)
    if adds_up:
        totals = sums.base.sum(axis=0)
        return totals[0], totals[1:1 + k * (1 + d + d * d)].reshape(k, -1)
