# Each subcluster's nearest others, and the radii that hold given numbers of rows around it.
#
# A subcluster's rows do not all lie at its centre, so its weight enters a count gradually, over a
# range of radii about D2. Counts are capped at a few rows for each subcluster: beyond that, more
# rows would only make the summary's own unevenness look significant.

cdef enum:
    N_SCALES = 4

cdef double[N_SCALES] SCALES = [6, 15, 40, 100]  # rows in a neighbourhood

cdef struct Neighborhood:
    float distances[TABLE_NEIGHBOURS]
    float starts[TABLE_NEIGHBOURS]  # the radius at which each begins to count
    float slopes[TABLE_NEIGHBOURS]  # the share of it that each further unit takes in
    float counts[TABLE_NEIGHBOURS]  # 0 in a spare place
    float beside_gap[TABLE_NEIGHBOURS]  # what each counts for there; 0 for the subcluster itself
    int32_t indices[TABLE_NEIGHBOURS]
    int32_t links[LINKED_NEIGHBOURS]  # the very nearest, in order
    float radii[N_SCALES]
    float dimension

cdef struct Landscape:
    CFArray subclusters
    intp n_features
    const float* distances  # between all the centres
    float* radii
    double rows_per_weight
    double counts_per_weight
    intp n_scales
    intp n_links
    Neighborhood* neighborhoods
    Candidates* candidates  # scratch for each thread


cdef inline float count_within(
    const Neighborhood* near, const float* counts, float radius
) noexcept nogil:
    cdef vfloat share, total = splat_f(0)
    cdef intp v
    for v in range(TABLE_NEIGHBOURS // FLOAT_LANES):
        share = (
            splat_f(radius) - (<const vfloat*>near.starts)[v]
        ) * (<const vfloat*>near.slopes)[v]
        total = total + min_f(max_f(share, splat_f(0)), splat_f(1)) * (<const vfloat*>counts)[v]
    return sum_f(total)


cdef double local_dimension(const float* radii, intp last) noexcept nogil:
    """From how fast the neighbourhoods grow, and halved to err on the side of no gap."""
    if last == 0 or not radii[last] > radii[0] > 0:
        return 0
    return log(<double>SCALES[last] / SCALES[0]) / log(radii[last] / radii[0]) / 2


cdef void survey_neighborhood(void* job, intp own, intp worker) noexcept nogil:
    cdef Landscape* land = <Landscape*>job
    cdef Neighborhood* near = &land.neighborhoods[own]
    cdef Candidates* chosen = &land.candidates[worker]
    cdef Keyed nearest[LINKED_NEIGHBOURS]
    cdef intp i, other, scale, _step, n = land.subclusters.count
    cdef float spread, middle, half, farthest = 0
    cdef float lows[N_SCALES]
    cdef bint is_short
    cdef float blur = min(1.4 / sqrt(land.n_features), 1)  # wide rows lie at more even distances
    memcpy(chosen.scores, land.distances + own * n, n * sizeof(float))
    for i in range(n):
        chosen.indices[i] = i
    chosen.count = n
    if n > TABLE_NEIGHBOURS:
        thin_out(chosen, TABLE_NEIGHBOURS)
    memset(near, 0, sizeof(Neighborhood))
    for i in range(LINKED_NEIGHBOURS):
        nearest[i] = Keyed(INFINITY, own)
    for i in range(chosen.count):
        other = near.indices[i] = chosen.indices[i]
        near.distances[i] = chosen.scores[i]
        spread = land.radii[own] ** 2 + land.radii[other] ** 2
        middle = sqrtf(near.distances[i] ** 2 + spread)
        half = blur * sqrtf(spread) + <float>COUNT_SOFTNESS * middle + <float>1e-15
        near.starts[i], near.slopes[i] = middle - half, <float>0.5 / half
        near.counts[i] = land.subclusters.weights[other] * land.counts_per_weight
        farthest = max(farthest, middle + half)
        if other != own:
            near.beside_gap[i] = min(
                land.subclusters.weights[other] * land.rows_per_weight, MOST_BESIDE_A_GAP
            )
            keep_least(nearest, LINKED_NEIGHBOURS, Keyed(near.distances[i], other))
    for i in range(LINKED_NEIGHBOURS):
        near.links[i] = nearest[i].index
    for scale in range(land.n_scales):
        lows[scale], near.radii[scale] = farthest * <float>1e-12, farthest
    for _step in range(16):  # by ratios, since a far stray may be among the neighbours
        for scale in range(land.n_scales):  # side by side, so that their steps overlap
            middle = sqrtf(lows[scale]) * sqrtf(near.radii[scale])
            is_short = count_within(near, near.counts, middle) < SCALES[scale]
            lows[scale] = max(lows[scale], middle * is_short)
            near.radii[scale] = max(middle, near.radii[scale] * is_short)
    near.dimension = local_dimension(near.radii, land.n_scales - 1)


cdef int survey_landscape(Landscape* land, Arena* arena, Threads* threads) except -1 nogil:
    """`land` has its fields set down to `rows_per_weight`, but for the radii."""
    cdef intp i, n = land.subclusters.count
    cdef double total = 0
    land.radii = <float*>allocate(arena, n, sizeof(float))
    for i in range(n):
        land.radii[i] = sqrt(land.subclusters.sse[i] / land.subclusters.weights[i])
        total += land.subclusters.weights[i]
    land.counts_per_weight = min(land.rows_per_weight, MOST_COUNTED * n / total)
    land.n_scales, land.n_links = 1, min(n - 1, <intp>LINKED_NEIGHBOURS)
    while land.n_scales < N_SCALES and 4 * SCALES[land.n_scales] <= total * land.counts_per_weight:
        land.n_scales += 1
    land.neighborhoods = <Neighborhood*>allocate(arena, n, sizeof(Neighborhood))
    land.candidates = <Candidates*>allocate(arena, threads.size, sizeof(Candidates))
    for i in range(threads.size):
        land.candidates[i].scores = <float*>allocate(arena, n + FLOAT_LANES, sizeof(float))
        land.candidates[i].indices = <int32_t*>allocate(arena, n, sizeof(int32_t))
    run_tasks(threads, survey_neighborhood, land, n, 1e5 * n)
    return checkpoint(threads)
