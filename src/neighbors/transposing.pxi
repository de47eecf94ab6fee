# A vector of rows or centres, turned so that each has a lane: moved, scaled and in float32.


cdef inline void transpose_features(
    const double* origin, double scale, const Row* rows, intp first, intp n, vfloat* out, intp step
) noexcept nogil:
    """n features from `first` on, a vector of doubles at most.

    Parting the even lanes from the odd, once for each bit of a feature's number, sorts them.
    """
    cdef vfloat values[DOUBLE_LANES]
    cdef vfloat parted[DOUBLE_LANES]
    cdef vdouble start = load_first(origin + first, n), scales = splat_d(scale)
    cdef intp i, _bit, half = DOUBLE_LANES // 2
    for i in range(DOUBLE_LANES):
        values[i] = narrowed_pair(
            (load_first(rows[i].values + first, n) - start) * scales,
            (load_first(rows[i + FLOAT_LANES // 2].values + first, n) - start) * scales,
        )
    for _bit in range(lowest_bit(DOUBLE_LANES)):
        for i in range(half):
            parted[i] = even_lanes(values[2 * i], values[2 * i + 1])
            parted[half + i] = odd_lanes(values[2 * i], values[2 * i + 1])
        for i in range(DOUBLE_LANES):
            values[i] = parted[i]
    for i in range(DOUBLE_LANES):
        if i < n:
            out[step * (first + i)] = values[i]


cdef inline void transpose_vector(
    const double* origin, double scale, const Row* rows, vfloat* out, intp step, intp d
) noexcept nogil:
    """Write FLOAT_LANES rows, with each feature `step` vectors after the one before."""
    cdef intp i, first
    if d < DOUBLE_LANES:
        transpose_features(origin, scale, rows, 0, d, out, step)
    for i in range(0 if d < DOUBLE_LANES else ceil_div(d, DOUBLE_LANES)):
        first = min(i * DOUBLE_LANES, d - DOUBLE_LANES)  # the last two may overlap
        transpose_features(origin, scale, rows, first, DOUBLE_LANES, out, step)


cdef inline vfloat squared_lengths(const vfloat* features, intp step, intp d) noexcept nogil:
    """Of transposed rows. Four sums run side by side, since each must wait for its last term."""
    cdef vfloat sums[4]
    cdef intp i, part
    for part in range(4):
        sums[part] = splat_f(-0.0)  # adding this zero costs nothing
    for i in range(d // 4):
        for part in range(4):
            sums[part] = sums[part] + features[0] * features[0]
            features += step
    for part in range(3):
        if part < d % 4:
            sums[part] = sums[part] + features[part * step] * features[part * step]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])
