# Each feature's mean and spread. Slabs of rows are measured apart, and joined in a fixed order.

cdef enum:
    MOMENT_SLABS = 16

# One slab's sums.
cdef struct Moments:
    double total      # weight
    double* weights   # for each feature, of the rows that store a value for it
    double* means
    double* sse

cdef struct Survey:
    const Source* source
    intp round_start
    intp slab_rows
    Moments slabs[MOMENT_SLABS]
    Stage stages[MOMENT_SLABS]


cdef inline void add_values(
    Moments moments, intp feature, double mean, double weight, double sse
) noexcept nogil:
    if weight > 0:
        add_feature(
            moments.means + feature, moments.weights + feature, moments.sse + feature,
            Feature(&mean, weight, sse), (mean - moments.means[feature]) ** 2, 1,
        )


cdef void measure_slab(void* job, intp slab, intp worker) noexcept nogil:
    cdef Survey* survey = <Survey*>job
    cdef Moments own = survey.slabs[slab]
    cdef Row rows[CHUNK_ROWS]
    cdef Row row
    cdef intp i, j, n, position = survey.round_start + slab * survey.slab_rows
    cdef intp end = min(position + survey.slab_rows, survey.source.n_rows)
    while position < end:
        n = min(chunk_rows(survey.source), end - position)
        if not read_rows(survey.source, position, n, rows, &survey.stages[worker]):
            return
        for i in range(n):
            row = rows[i]
            own.total += row.weight
            for j in range(row.n_values):
                add_values(
                    own, j if row.indices == NULL else row.indices[j], row.values[j], row.weight, 0
                )
        position += n
    survey.slabs[slab].total = own.total


cdef int measure_features(const Source* source, Moments* result, Crew* crew) except -1 nogil:
    """`result` starts as zeros."""
    cdef Pool pool = Pool(NULL)
    cdef Survey survey
    cdef Moments part
    cdef double* sums
    cdef intp n, slab, feature, d = source.n_features
    cdef intp n_slabs = clamp(min(2 ** 18 // d, source.n_rows // CHUNK_ROWS), 1, MOMENT_SLABS)
    memset(&survey, 0, sizeof(Survey))
    survey.source = source
    survey.slab_rows = min(ceil_div(source.n_rows, n_slabs), max(2 ** 21 // d, CHUNK_ROWS))
    try:
        for slab in range(n_slabs):
            sums = <double*>take_zeroed(&pool, 3 * d, sizeof(double))
            survey.slabs[slab] = Moments(0, sums, sums + d, sums + 2 * d)
        while survey.round_start < source.n_rows:
            n = min(n_slabs * survey.slab_rows, source.n_rows - survey.round_start)
            run_tasks(crew, measure_slab, &survey, n_slabs, 16.0 * n * d)
            raise_any_failure(source, survey.stages, n_slabs)
            survey.round_start += n
            crew.rows_done += n
            checkpoint(crew)
        for slab in range(n_slabs):
            part = survey.slabs[slab]
            result.total += part.total
            for feature in range(d):
                add_values(part, feature, 0, part.total - part.weights[feature], 0)  # sparse zeros
                add_values(result[0], feature, part.means[feature], part.total, part.sse[feature])
    finally:
        free_stages(survey.stages, n_slabs)
        drain(&pool)
    return 0
