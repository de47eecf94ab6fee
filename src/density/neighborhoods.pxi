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
    cdef const vfloat* starts = <const vfloat*>near.starts
    cdef const vfloat* slopes = <const vfloat*>near.slopes
    cdef vfloat share
    cdef vfloat totals[4]  # side by side, since each must wait for its last term
    cdef intp i, part, v
    for part in range(4):
        totals[part] = splat_f(0)
    for i in range(TABLE_NEIGHBOURS // FLOAT_LANES // 4):
        for part in range(4):
            v = 4 * i + part
            share = min_f(max_f((splat_f(radius) - starts[v]) * slopes[v], splat_f(0)), splat_f(1))
            totals[part] = totals[part] + share * (<const vfloat*>counts)[v]
    return sum_f((totals[0] + totals[1]) + (totals[2] + totals[3]))


cdef double local_dimension(const float* radii, intp last) noexcept nogil:
    """From how fast the neighbourhoods grow; 0 if that cannot be told."""
    if last == 0 or not radii[last] > radii[0] > 0:
        return 0
    return log(<double>SCALES[last] / SCALES[0]) / log(radii[last] / radii[0])


cdef void list_neighbors(
    Landscape* land, intp own, Candidates* chosen, float* radii
) noexcept nogil:
    """Fill in who they are and what they count for, and write their radii."""
    cdef Neighborhood* near = &land.neighborhoods[own]
    cdef const double* weights = land.subclusters.weights
    cdef int32_t* indices = chosen.indices  # a local copy lets the first loop vectorise
    cdef intp i, other, n = land.subclusters.count
    memcpy(chosen.scores, land.distances + own * n, n * sizeof(float))
    for i in range(n):
        indices[i] = i
    chosen.count = n
    if n > TABLE_NEIGHBOURS:
        thin_out(chosen, TABLE_NEIGHBOURS)
    for i in range(chosen.count):
        other = near.indices[i] = indices[i]
        near.distances[i], radii[i] = chosen.scores[i], land.radii[other]
        near.counts[i] = weights[other] * land.counts_per_weight
        near.beside_gap[i] = min(weights[other] * land.rows_per_weight, MOST_BESIDE_A_GAP)
        if other == own:
            near.beside_gap[i], chosen.scores[i] = 0, INFINITY
    for i in range(chosen.count, TABLE_NEIGHBOURS):
        near.indices[i] = 0
        near.distances[i] = radii[i] = near.counts[i] = near.beside_gap[i] = 0
    cdef intp n_vectors = ceil_div(chosen.count, FLOAT_LANES)
    cdef const vfloat* scores = <const vfloat*>chosen.scores
    for i in range(chosen.count, n_vectors * FLOAT_LANES):
        chosen.scores[i] = INFINITY
    for i in range(land.n_links):
        other = first_at_most(scores, n_vectors, least_score(scores, n_vectors))
        near.links[i], chosen.scores[other] = near.indices[other], INFINITY


cdef float set_ramps(
    Neighborhood* near, const vfloat* radii, float own_radius, intp d
) noexcept nogil:
    """Say how each neighbour enters a count. Returns the radius at which all have."""
    cdef vfloat blur = splat_f(min(1.4 / sqrt(d), 1))  # wide rows lie at more even distances
    cdef vfloat distances, spread, middle, half, farthest = splat_f(0)
    cdef intp v
    for v in range(TABLE_NEIGHBOURS // FLOAT_LANES):
        distances = (<const vfloat*>near.distances)[v]
        spread = splat_f(own_radius * own_radius) + radii[v] * radii[v]
        middle = sqrt_f(distances * distances + spread)
        half = blur * sqrt_f(spread) + splat_f(COUNT_SOFTNESS) * middle + splat_f(1e-15)
        (<vfloat*>near.starts)[v], (<vfloat*>near.slopes)[v] = middle - half, splat_f(0.5) / half
        farthest = max_f(middle + half, farthest)
    return -least_f(-farthest)


cdef void survey_neighborhood(void* job, intp own, intp worker) noexcept nogil:
    cdef Landscape* land = <Landscape*>job
    cdef Neighborhood* near = &land.neighborhoods[own]
    cdef float radii[TABLE_NEIGHBOURS]
    cdef float middle
    cdef intp scale, _step
    list_neighbors(land, own, &land.candidates[worker], radii)
    cdef float farthest = set_ramps(near, <vfloat*>radii, land.radii[own], land.n_features)
    cdef float lows[N_SCALES]
    cdef bint is_short
    for scale in range(N_SCALES):
        lows[scale], near.radii[scale] = farthest * <float>1e-12, farthest * (scale < land.n_scales)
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
