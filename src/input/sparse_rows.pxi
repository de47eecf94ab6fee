# Sparse rows against dense centres.


cdef inline void spread_row(const Row* row, double* dense) noexcept nogil:
    """Write a sparse row into zeros. `clear_row` restores them."""
    cdef intp i
    for i in range(row.n_values):
        dense[row.indices[i]] = row.values[i]


cdef inline void clear_row(const Row* row, double* dense) noexcept nogil:
    cdef intp i
    for i in range(row.n_values):
        dense[row.indices[i]] = 0


cdef double sparse_separation(
    Measure kind, const Row* row, const double* center, double center_norm,
    intp n_features, double* zeros,
) noexcept nogil:
    """`separation` in time linear in the stored values, given the centre's norm for `kind`."""
    cdef double value, other, total = center_norm
    cdef intp i
    for i in range(row.n_values):
        value, other = row.values[i], center[row.indices[i]]
        if kind == MANHATTAN:
            total += fabs(value - other) - fabs(other)
        else:
            total += value * (value - 2 * other)
    if total >= 1e-3 * center_norm:
        return total * total if kind == MANHATTAN else total
    # Too many digits cancelled.
    spread_row(row, zeros)
    total = separation(kind, zeros, center, n_features)
    clear_row(row, zeros)
    return total
