# Ruling out far clusters in Ward's searches, a vector of them at a time.
#
# Subclusters come in the order of the leaves, so those in one vector mostly lie in one small ball.

cdef enum:
    FEWEST_IN_BALLS = 256

cdef struct Balls:
    Panel panel        # of their middles; its scores are lower bounds
    double* middles
    float* radii       # in the panel's scale
    float* lightness   # of the lightest cluster in each


cdef int allocate_balls(Balls* balls, Pool* pool, intp n_centers, intp d) except -1 nogil:
    cdef intp n = ceil_div(n_centers, FLOAT_LANES)
    allocate_panel(&balls.panel, pool, n, d, False, FLOAT_LANES)
    balls.panel.norm_factor = 1 - 2 * score_error(d)
    balls.middles = take_doubles(pool, n * d)
    balls.radii = <float*>take_zeroed(pool, n + FLOAT_LANES, sizeof(float))
    balls.lightness = <float*>take_zeroed(pool, n + FLOAT_LANES, sizeof(float))
    return 0


cdef void enclose(Balls* balls, intp slot, const double* center, float lightness) noexcept nogil:
    """Make the ball of a slot hold what stands there."""
    cdef intp ball = slot // FLOAT_LANES, d = balls.panel.n_features
    cdef double radius = sqrt(gap(center, balls.middles + ball * d, d)) * balls.panel.scale
    balls.radii[ball] = max(balls.radii[ball], <float>min(radius * (1 + 1e-5), 1e30))
    balls.lightness[ball] = max(balls.lightness[ball], lightness)


cdef void draw_balls(
    Balls* balls, const double* centers, const float* lightness, intp n_centers
) noexcept nogil:
    cdef intp i, first, d = balls.panel.n_features, n = ceil_div(n_centers, FLOAT_LANES)
    for i in range(n):
        first = i * FLOAT_LANES
        weighted_mean(
            balls.middles + i * d, centers + first * d, NULL, min(n_centers - first, FLOAT_LANES), d
        )
        balls.radii[i] = balls.lightness[i] = 0
    pack_panel(&balls.panel, <vfloat*>balls.panel.lanes, balls.middles, NULL, n)
    for i in range(n_centers):
        enclose(balls, i, centers + i * d, lightness[i])


cdef inline void mark_near_balls(
    const Balls* balls, const vfloat* scores, double norm, float lightness, double most,
    unsigned* marks,
) noexcept nogil:
    """Set a bit for each ball in which a merge may cost `most` or less, per unit weight."""
    cdef const Panel* panel = &balls.panel
    cdef const vfloat* radii = <const vfloat*>balls.radii
    cdef const vfloat* lightest = <const vfloat*>balls.lightness
    cdef vfloat norms = splat_f(norm * panel.norm_factor - FLOAT_UNDERFLOW), zeros = splat_f(0)
    cdef vfloat reach, limits = splat_f(most * panel.scale * panel.scale * (1 + 1e-5) + 1e-36)
    cdef unsigned trusted = ~0u if norm < FLOAT_SAFE_NORM else 0
    cdef intp v
    for v in range(panel.n_vectors):
        reach = max_f(sqrt_f(max_f(scores[v] + norms, zeros)) - radii[v], zeros)
        marks[v] |= ~(
            trusted & at_most_f(limits * (lightest[v] + splat_f(lightness)), reach * reach)
        )


cdef intp list_marked(const Balls* balls, const unsigned* marks, int32_t* marked) noexcept nogil:
    cdef intp v, ball, n = 0
    cdef uint64_t bits
    for v in range(balls.panel.n_vectors):
        bits = marks[v] & ((1 << FLOAT_LANES) - 1)
        while bits:
            ball = marked[n] = v * FLOAT_LANES + lowest_bit(bits)
            bits &= bits - 1
            n += ball < balls.panel.n_centers
    return n
