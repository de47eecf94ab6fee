# A narrow row against the few centres of a cell or a leaf, in float64, one centre to a lane.
#
# They stand feature by feature, `n` of each. That is a constant, and fills whole vectors.

cdef double TIE_MARGIN = 1 + 1e-12  # covers sums of the same squares that round differently


cdef inline void score_few(
    const double* columns, intp n, const double* row, vdouble* totals, intp d
) noexcept nogil:
    cdef vdouble value
    cdef intp v, feature
    for v in range(n // DOUBLE_LANES):
        totals[v] = splat_d(0)
        for feature in range(d):
            value = splat_d(row[feature])
            add_term(
                SQUARED_DIFFERENCE, &totals[v], columns + feature * n + v * DOUBLE_LANES,
                <double*>&value,
            )


cdef inline double least_of(const vdouble* totals, intp n) noexcept nogil:
    cdef vdouble least = totals[0]
    cdef intp v
    for v in range(1, n // DOUBLE_LANES):
        least = min_d(totals[v], least)
    return least_d(least)


cdef inline uint64_t lanes_at_most(const vdouble* totals, intp n, double limit) noexcept nogil:
    cdef uint64_t bits = 0
    cdef intp v
    for v in range(n // DOUBLE_LANES):
        bits |= <uint64_t>at_most_d(totals[v], splat_d(limit)) << (v * DOUBLE_LANES)
    return bits
