# Many rows against many centres: a register-tiled product, one centre to a lane.
#
# A score is |c|² - 2 x·c, |x - c|² less |x|². Both sides are first moved to the centres' own
# mean and scaled, so that float32 keeps its digits at any offset and magnitude. float32 only
# screens: `exact_nearest` rechecks in float64 every centre that rounding could have hidden.

ctypedef fused vector:
    vfloat
    vdouble

cdef enum:
    TILE_ROWS = 16  # rows scored in one call
    QUAD = 4        # rows held in registers, against up to three vectors of centres

cdef double FLOAT_ROUNDING = 2.0 ** -24
cdef double FLOAT_UNDERFLOW = 1e-30  # covers what denormals lose, in scaled units
cdef double FLOAT_SAFE_NORM = 1e30   # a row beyond this may have overflowed
cdef double BLUR = 1e-5              # of |x|²: float32 cannot rank smaller squared distances

# Centres laid out for scoring.
cdef struct PackedCenters:
    const double* centers  # the float64 originals, row by row
    intp n_centers
    intp n_features
    intp n_vectors
    bint sparse            # made for sparse rows, which cannot be moved to an origin
    bint is_modest         # a row that float32 can hold in this frame has no bad value
    double* origin
    double scale
    double norm_factor     # multiplies |c|²; below 1, it makes the scores lower bounds
    void* lanes            # -2c for each feature, then |c|²
    intp vector_step       # in vectors, between groups of centres
    intp feature_step      # in vectors, between features
    double* norms          # |c|², unscaled
    Measure kind           # what the scores rank by; only routing has another than D0
    float* inverse_weights       # D4 only: total_weight / weight, for each centre
    double total_weight

# One thread's working space.
cdef struct Workspace:
    void* rows     # dense rows, moved, scaled and narrowed
    void* scores   # n_vectors for each row
    double* zeros  # sparse only: a dense row of zeros
    double norms[TILE_ROWS]
    bint may_skip_distances  # a search may then give 0 for a row that it has proved finite


cdef inline double score_error(intp n_values) noexcept nogil:
    """A score is off by at most this times (|x|² + 2|c|²)."""
    return (n_values + 6) * FLOAT_ROUNDING


cdef int allocate_packed(
    PackedCenters* packed, Arena* arena, intp capacity, intp n_features, bint sparse, intp n_lanes
) except -1 nogil:
    packed.n_features, packed.sparse, packed.norm_factor = n_features, sparse, 1
    packed.kind = EUCLIDEAN
    packed.origin = <double*>allocate_zeroed(arena, n_features, sizeof(double))
    packed.lanes = allocate(arena, ceil_div(capacity, n_lanes) * (n_features + 1), sizeof(vdouble))
    packed.norms = allocate_doubles(arena, capacity)
    return 0


cdef Workspace* allocate_workspaces(
    Arena* arena, intp n_tiles, intp capacity, intp n_features, bint sparse, intp n_lanes
) except NULL nogil:
    cdef Workspace* spaces = <Workspace*>allocate_zeroed(arena, n_tiles, sizeof(Workspace))
    cdef intp i
    for i in range(n_tiles):
        spaces[i].scores = allocate(arena, TILE_ROWS * ceil_div(capacity, n_lanes), sizeof(vdouble))
        if sparse:
            spaces[i].zeros = <double*>allocate_zeroed(arena, n_features, sizeof(double))
        else:
            spaces[i].rows = allocate_zeroed(
                arena, TILE_ROWS * n_features, sizeof(vdouble) // n_lanes
            )
    return spaces


cdef inline intp lanes_of(vector* _kind) noexcept nogil:
    if vector is vfloat:
        return FLOAT_LANES
    else:
        return DOUBLE_LANES


cdef inline void put_lane(vector* vectors, intp at, double value) noexcept nogil:
    if vector is vfloat:
        (<float*>vectors)[at] = <float>value
    else:
        (<double*>vectors)[at] = value


cdef inline void splat_lane(vector* out, const vector* vectors, intp at) noexcept nogil:
    if vector is vfloat:
        out[0] = splat_f((<const float*>vectors)[at])
    else:
        out[0] = splat_d((<const double*>vectors)[at])


cdef inline intp lane_of(const PackedCenters* packed, intp index, intp n_lanes) noexcept nogil:
    """Where a centre's first feature stands."""
    return index // n_lanes * packed.vector_step * n_lanes + index % n_lanes


cdef inline void pack_features(PackedCenters* packed, vector* lanes, intp index) noexcept nogil:
    cdef intp feature, d = packed.n_features, n_lanes = lanes_of(lanes)
    cdef intp step = packed.feature_step * n_lanes, at = lane_of(packed, index, n_lanes)
    cdef const double* center = packed.centers + index * d
    cdef const double* origin = packed.origin
    cdef double factor = -2 * packed.scale
    for feature in range(d):
        put_lane(lanes, at + feature * step, (center[feature] - origin[feature]) * factor)


cdef inline void pack_norm(
    PackedCenters* packed, vector* lanes, intp index, double norm
) noexcept nogil:
    cdef intp n_lanes = lanes_of(lanes)
    put_lane(
        lanes + packed.n_features * packed.feature_step, lane_of(packed, index, n_lanes),
        norm * packed.scale * packed.scale * packed.norm_factor,
    )


cdef void pack_center(
    PackedCenters* packed, vector* lanes, intp index, bint present
) noexcept nogil:
    """Rewrite one dense centre's lane. An absent centre scores infinity."""
    cdef intp d = packed.n_features
    cdef double norm = INFINITY
    if present:
        pack_features(packed, lanes, index)
        norm = sq_distance(packed.centers + index * d, packed.origin, d)
    pack_norm(packed, lanes, index, norm)


cdef void pack_vector(PackedCenters* packed, vector* lanes, intp v) noexcept nogil:
    """The features of one vector of centres. Spare lanes get zeros."""
    cdef Row rows[FLOAT_LANES]
    cdef intp i, d = packed.n_features, first = v * lanes_of(lanes)
    cdef intp n = min(packed.n_centers - first, lanes_of(lanes))
    cdef vector* out = lanes + v * packed.vector_step
    if vector is vfloat:
        for i in range(FLOAT_LANES):
            rows[i].values = packed.centers + (first + i) * d if i < n else packed.origin
        transpose_vector(packed.origin, -2 * packed.scale, rows, out, packed.feature_step, d)
    else:
        for i in range(d if n < DOUBLE_LANES else 0):
            out[i * packed.feature_step] = splat_d(0)
        for i in range(n):
            pack_features(packed, lanes, first + i)


cdef void pack_centers(
    PackedCenters* packed, vector* lanes, const double* centers, const double* weights,
    intp n_centers,
) noexcept nogil:
    """Lay out centres. `lanes` is that of `packed`, and its type chooses the precision."""
    cdef intp i, d = packed.n_features, n_lanes = lanes_of(lanes)
    cdef double widest = 0
    cdef int exponent = 0
    packed.centers, packed.n_centers = centers, n_centers
    packed.n_vectors = ceil_div(n_centers, n_lanes)
    if packed.sparse:
        packed.vector_step, packed.feature_step = 1, packed.n_vectors
    else:
        packed.vector_step, packed.feature_step = d + 1, 1
        weighted_mean(packed.origin, centers, weights, n_centers, d)
    packed.scale = 1
    for i in range(n_centers):
        packed.norms[i] = sq_distance(centers + i * d, packed.origin, d)
        widest = max(widest, packed.norms[i])
    if vector is vfloat:
        frexp(sqrt(widest), &exponent)
        packed.scale = ldexp(1, 20 - max(exponent, -480))  # room in float32 above and below
        packed.is_modest = widest + squared_norm(packed.origin, d) < 1e200
    for i in range(packed.n_vectors):
        pack_vector(packed, lanes, i)
    for i in range(packed.n_vectors * n_lanes):
        pack_norm(packed, lanes, i, packed.norms[i] if i < n_centers else INFINITY)


cdef inline float inverse_weight(double weight, double total_weight) noexcept nogil:
    """The inverse of a weight's share, capped so that float32 can compute with it."""
    return <float>min(total_weight / weight, 1e30)


cdef inline vfloat score_by_variance(
    vfloat scores, vfloat norms, vfloat inverse_weights, vfloat shares
) noexcept nogil:
    """D4 per unit of a row's weight, less |x|². `shares` are the rows' of the total weight."""
    return (scores + norms) / (splat_f(1) + inverse_weights * shares) - norms


cdef inline vfloat add_distance(vfloat total, vfloat values, vfloat lanes) noexcept nogil:
    """One feature's part of D1, given the lanes' -2c."""
    return total + abs_f(values + splat_f(0.5) * lanes)


cdef inline void pack_values(
    vector* out, intp at, const double* row, const double* origin, vdouble scales, vdouble* norms
) noexcept nogil:
    cdef vdouble values = ((<const vdouble*>row)[0] - (<const vdouble*>origin)[0]) * scales
    norms[0] = norms[0] + values * values
    if vector is vfloat:
        store_narrowed(<float*>out + at, values)
    else:
        (<vdouble*>(<double*>out + at))[0] = values


cdef inline double pack_row(
    const PackedCenters* packed, vector* out, intp at, const double* row, intp d
) noexcept nogil:
    """Write a row in the centres' frame, and return its squared norm there."""
    cdef const double* origin = packed.origin
    cdef double value, norm, scale = packed.scale
    cdef vdouble scales = splat_d(scale)
    cdef vdouble norms[4]
    cdef intp i = 0, part
    for part in range(4):
        norms[part] = splat_d(0)
    while i + 4 * DOUBLE_LANES <= d:
        for part in range(4):
            pack_values(out, at + i, row + i, origin + i, scales, &norms[part])
            i += DOUBLE_LANES
    while i + DOUBLE_LANES <= d:
        pack_values(out, at + i, row + i, origin + i, scales, &norms[0])
        i += DOUBLE_LANES
    norm = sum_d((norms[0] + norms[1]) + (norms[2] + norms[3]))
    for i in range(whole_vectors(d), whole_vectors(d) + left_over(d)):
        value = (row[i] - origin[i]) * scale
        norm += value * value
        put_lane(out, at + i, value)
    return norm


cdef inline void add_feature(
    vector* sums, const vector** lanes, const vector* rows, intp first, intp feature, intp d,
    intp width, Measure kind,
) noexcept nogil:
    cdef vector centers[3]
    cdef vector value
    cdef intp r, v
    for v in range(width):
        centers[v] = lanes[v][feature]
    for r in range(QUAD):
        splat_lane(&value, rows, (first + r) * d + feature)
        for v in range(width):
            if vector is vfloat and kind == MANHATTAN:
                sums[r * 3 + v] = add_distance(sums[r * 3 + v], value, centers[v])
            else:
                sums[r * 3 + v] = sums[r * 3 + v] + value * centers[v]


cdef inline void score_quad(
    const vector** lanes, const vector* rows, intp first, intp start, intp end, intp d,
    vector* scores, intp n_vectors, intp width, const double** ahead, Measure kind,
) noexcept nogil:
    """Four rows against `width` vectors, for the features from `start`, which is even, to `end`.

    `width` is a constant, so the loops unroll.
    """
    cdef vector sums[QUAD * 3]
    cdef intp feature, pair, r, v
    scores += first * n_vectors
    for v in range(width):
        for r in range(QUAD):
            sums[r * 3 + v] = scores[r * n_vectors + v] if start else lanes[v][d]
    for pair in range(start // 2, end // 2):
        prefetch(ahead[pair & (QUAD - 1)] + 2 * pair)  # four later rows, a line of each in turn
        for feature in range(2):
            add_feature(&sums[0], lanes, rows, first, 2 * pair + feature, d, width, kind)
    if end % 2:
        add_feature(&sums[0], lanes, rows, first, end - 1, d, width, kind)
    for r in range(QUAD):
        for v in range(width):
            scores[r * n_vectors + v] = sums[r * 3 + v]


cdef inline void score_tile(
    const vector** lanes, const vector* rows, intp n_rows, intp d, vector* scores, intp n_vectors,
    intp width, const double** ahead, Measure kind,
) noexcept nogil:
    """Doubles go by stretches of features, whose centres stay in the cache for all the rows."""
    cdef intp r, end, start = 0, most = 2 * STRETCH_PAIRS if vector is vdouble else d
    while start < d:
        end = d if 2 * (d - start) <= 3 * most else start + most
        for r in range(0, n_rows, 4):
            score_quad(lanes, rows, r, start, end, d, scores, n_vectors, width, ahead + r, kind)
        start = end


cdef void score_dense(
    const PackedCenters* packed, const int32_t* chosen, intp n_vectors, vector* scores,
    Workspace* space,
    const Row* rows, intp n_rows,
) noexcept nogil:
    """Score against the chosen vectors of centres, or the first if NULL."""
    cdef const double* ahead[TILE_ROWS]
    cdef const vector* lanes[3]
    cdef vector* narrowed = <vector*>space.rows
    cdef intp r, v, width, d = packed.n_features, n = min(n_rows, TILE_ROWS), left = n_vectors
    for r in range(TILE_ROWS):
        ahead[r] = rows[min(n + r, n_rows - 1)].values
    for r in range(n):
        space.norms[r] = pack_row(packed, narrowed, r * d, rows[r].values, d)
    while left:
        width = 2 if left == 4 else min(left, 3)  # a lone vector would leave the FMA units idle
        if packed.kind == MANHATTAN:  # it needs more registers
            width = min(left, 2)
        for r in range(width):
            v = n_vectors - left + r
            lanes[r] = <const vector*>packed.lanes + (v if chosen == NULL else chosen[v]) * (d + 1)
        if packed.kind == MANHATTAN and width == 2:
            score_tile(lanes, narrowed, n, d, scores, n_vectors, 2, ahead, MANHATTAN)
        elif packed.kind == MANHATTAN:
            score_tile(lanes, narrowed, n, d, scores, n_vectors, 1, ahead, MANHATTAN)
        elif width == 3:
            score_tile(lanes, narrowed, n, d, scores, n_vectors, 3, ahead, EUCLIDEAN)
        elif width == 2:
            score_tile(lanes, narrowed, n, d, scores, n_vectors, 2, ahead, EUCLIDEAN)
        else:
            score_tile(lanes, narrowed, n, d, scores, n_vectors, 1, ahead, EUCLIDEAN)
        scores += width
        left -= width


cdef void score_sparse(const PackedCenters* packed, vector* scores, const Row* row) noexcept nogil:
    cdef const vector* lanes = <const vector*>packed.lanes
    cdef intp i, v, n_vectors = packed.n_vectors
    cdef vector value, single
    memcpy(scores, lanes + packed.n_features * n_vectors, n_vectors * sizeof(vector))
    for i in range(row.n_values):
        put_lane(&single, 0, row.values[i] * packed.scale)
        splat_lane(&value, &single, 0)
        for v in range(n_vectors):
            scores[v] = scores[v] + value * lanes[row.indices[i] * n_vectors + v]


cdef intp score_rows(
    const PackedCenters* packed, vector* scores, Workspace* space, const Row* rows, intp n_rows
) noexcept nogil:
    """Score a tile of the rows while the next is fetched, and return how many.

    `scores` is the workspace's own, typed like `packed`.
    """
    cdef intp r, n = min(n_rows, TILE_ROWS)
    if packed.sparse:
        for r in range(n):
            score_sparse(packed, scores + r * packed.n_vectors, &rows[r])
            space.norms[r] = squared_norm(rows[r].values, rows[r].n_values) * packed.scale ** 2
    else:
        score_dense(packed, NULL, packed.n_vectors, scores, space, rows, n_rows)
    return n
