# The first few principal axes of some centres. Distances along any orthonormal axes are lower
# bounds, so these need only be roughly principal.

cdef enum:
    MOST_AXES = 8
    AXIS_SAMPLE = 128  # centres
    AXIS_STEPS = 3     # of orthogonal iteration

cdef struct Axes:
    intp count
    intp n_features
    Frame frame
    double* directions  # each padded with zeros to whole vectors. One that is not needed is zeros


cdef inline double* direction_of(const Axes* axes, intp axis) noexcept nogil:
    return axes.directions + axis * ceil_div(axes.n_features, DOUBLE_LANES) * DOUBLE_LANES


cdef inline void place_on_some_axes(
    const Axes* axes, const double* point, double* places, intp step, intp first
) noexcept nogil:
    cdef vdouble totals[4]
    cdef vdouble offsets
    cdef intp i, axis, d = axes.n_features
    for axis in range(4):
        totals[axis] = splat_d(0)
    for i in range(ceil_div(d, DOUBLE_LANES)):
        offsets = load_offsets(point, axes.frame.origin, i * DOUBLE_LANES, d)
        for axis in range(4):
            totals[axis] = totals[axis] + offsets * (<vdouble*>direction_of(axes, first + axis))[i]
    for axis in range(4):
        places[(first + axis) * step] = sum_d(totals[axis]) * axes.frame.scale


cdef void place_on_axes(
    const Axes* axes, const double* point, double* places, intp step
) noexcept nogil:
    """Write a point's coordinates in the frame's units, `step` apart."""
    cdef intp first
    for first in range(0, axes.count, 4):
        place_on_some_axes(axes, point, places, step, first)


cdef void orthonormalize(Axes* axes) noexcept nogil:
    """By Gram and Schmidt, twice over. An axis that the earlier ones all but span becomes zeros."""
    cdef intp axis, earlier, i, _pass, d = axes.n_features
    cdef double* own
    cdef const double* other
    cdef double product, norm
    for axis in range(axes.count):
        own = direction_of(axes, axis)
        for _pass in range(2):
            norm = squared_norm(own, d)
            for earlier in range(axis):
                other, product = direction_of(axes, earlier), 0
                for i in range(d):
                    product += own[i] * other[i]
                for i in range(d):
                    own[i] -= product * other[i]
            if 1e-200 < 1e-12 * norm < squared_norm(own, d) < 1e200:
                multiply(own, 1 / sqrt(squared_norm(own, d)), d)
            else:
                memset(own, 0, d * sizeof(double))


cdef int find_axes(
    Axes* axes, Arena* arena, const double* centers, intp n_centers, intp d, intp count, Frame frame
) except -1 nogil:
    """`count` is a multiple of four."""
    cdef intp i, axis, step, n = min(n_centers, <intp>AXIS_SAMPLE)
    cdef intp nbytes = count * (d + DOUBLE_LANES) * sizeof(double)
    cdef double places[MOST_AXES]
    cdef const double* center
    axes[0] = Axes(count, d, frame, <double*>allocate_zeroed(arena, nbytes, 1))
    cdef Axes sums = Axes(count, d, frame, <double*>allocate(arena, nbytes, 1))
    for step in range(AXIS_STEPS + 1 if count else 0):
        memset(sums.directions, 0, nbytes)
        for i in range(n):
            center = centers + i * n_centers // n * d
            place_on_axes(axes, center, places, 1)
            for axis in range(count):
                if step == 0:  # any mixtures of the centres will do for a start
                    places[axis] = (scramble(i + 1) >> axis & 1) - 0.5
                add_difference(
                    direction_of(&sums, axis), places[axis] * frame.scale, center, frame.origin, d
                )
        orthonormalize(&sums)
        axes.directions, sums.directions = sums.directions, axes.directions
    return 0
