# Ruling out far clusters in Ward's searches, a vector of them at a time.
#
# Subclusters come in the order of the leaves, so those in one vector mostly lie in one small ball.

cdef struct BoundingBalls:
    PackedCenters packed        # of their middles; its scores are lower bounds
    double* middles
    float* radii       # in the packed centres' scale
    float* inverse_weights   # of the lightest cluster in each


cdef int allocate_balls(BoundingBalls* balls, Arena* arena, intp n_centers, intp d) except -1 nogil:
    cdef intp n = ceil_div(n_centers, FLOAT_LANES)
    allocate_packed(&balls.packed, arena, n, d, False, FLOAT_LANES)
    balls.packed.norm_factor = 1 - 2 * score_error(d)
    balls.middles = allocate_doubles(arena, n * d)
    balls.radii = <float*>allocate_zeroed(arena, n + FLOAT_LANES, sizeof(float))
    balls.inverse_weights = <float*>allocate_zeroed(arena, n + FLOAT_LANES, sizeof(float))
    return 0


cdef void enclose(
    BoundingBalls* balls, intp slot, const double* center, float inverse_weights
) noexcept nogil:
    """Make the ball of a slot hold what stands there."""
    cdef intp ball = slot // FLOAT_LANES, d = balls.packed.n_features
    cdef double radius = sqrt(sq_distance(center, balls.middles + ball * d, d)) * balls.packed.scale
    balls.radii[ball] = max(balls.radii[ball], <float>min(radius * (1 + 1e-5), 1e30))
    balls.inverse_weights[ball] = max(balls.inverse_weights[ball], inverse_weights)


cdef void fit_balls(
    BoundingBalls* balls, const double* centers, const float* inverse_weights, intp n_centers
) noexcept nogil:
    cdef intp i, first, d = balls.packed.n_features, n = ceil_div(n_centers, FLOAT_LANES)
    for i in range(n):
        first = i * FLOAT_LANES
        weighted_mean(
            balls.middles + i * d, centers + first * d, NULL, min(n_centers - first, FLOAT_LANES), d
        )
        balls.radii[i] = balls.inverse_weights[i] = 0
    pack_centers(&balls.packed, <vfloat*>balls.packed.lanes, balls.middles, NULL, n)
    for i in range(n_centers):
        enclose(balls, i, centers + i * d, inverse_weights[i])


cdef inline void mark_near_balls(
    const BoundingBalls* balls, const vfloat* scores, double norm, float inverse_weights,
    double most,
    unsigned* marks,
) noexcept nogil:
    """Set a bit for each ball in which a merge may cost `most` or less, per unit weight."""
    cdef const PackedCenters* packed = &balls.packed
    cdef const vfloat* radii = <const vfloat*>balls.radii
    cdef const vfloat* largest_inverses = <const vfloat*>balls.inverse_weights
    cdef vfloat norms = splat_f(norm * packed.norm_factor - FLOAT_UNDERFLOW), zeros = splat_f(0)
    cdef vfloat reach, limits = splat_f(most * packed.scale * packed.scale * (1 + 1e-5) + 1e-36)
    cdef unsigned trusted = ~0u if norm < FLOAT_SAFE_NORM else 0
    cdef intp v
    for v in range(packed.n_vectors):
        reach = max_f(sqrt_f(max_f(scores[v] + norms, zeros)) - radii[v], zeros)
        marks[v] |= ~(
            trusted & at_most_f(
                limits * (largest_inverses[v] + splat_f(inverse_weights)), reach * reach
            )
        )


cdef intp list_marked(
    const BoundingBalls* balls, const unsigned* marks, int32_t* marked
) noexcept nogil:
    cdef intp v, ball, n = 0
    cdef uint64_t bits
    for v in range(balls.packed.n_vectors):
        bits = marks[v] & ((1 << FLOAT_LANES) - 1)
        while bits:
            ball = marked[n] = v * FLOAT_LANES + lowest_bit(bits)
            bits &= bits - 1
            n += ball < balls.packed.n_centers
    return n
