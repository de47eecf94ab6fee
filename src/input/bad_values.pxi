# Finding the values that cannot be clustered, and mending rows as `missing` says.

cdef double LARGEST_VALUE = 1e120  # leaves room to square, weight and sum in float64


cdef inline bint is_good(double value) noexcept nogil:
    return fabs(value) <= LARGEST_VALUE


cdef inline bint all_good(const double* values, intp n) noexcept nogil:
    return squared_norm(values, n) <= LARGEST_VALUE * LARGEST_VALUE or each_good(values, n)


cdef bint each_good(const double* values, intp n) noexcept nogil:
    cdef intp i
    for i in range(n):
        if not is_good(values[i]):
            return False
    return True


cdef bint mend_row(const Source* source, Row* row) noexcept nogil:
    """Deal with a row's missing values, in a buffer. False if it must be refused."""
    cdef double* values = <double*>row.values
    cdef intp i, feature
    if all_good(values, row.n_values):
        return True
    cdef bint is_absent = source.missing == SKIP
    for i in range(row.n_values):
        if is_good(values[i]):
            continue
        if not isnan(values[i]) or source.missing == REFUSE:
            if row.weight:
                return False
            is_absent = True
        elif source.missing == FILL:
            feature = i if row.indices == NULL else row.indices[i]
            values[i] = source.fill[feature] / (source.divisors[feature] if source.divisors else 1)
    if is_absent or (row.weight == 0 and source.missing == KEEP):
        memset(values, 0, row.n_values * sizeof(double))
        row.weight = -0.0
    return True


cdef bint mend_rows(
    const Source* source, Row* rows, intp start, intp end, intp n_rows, ReadBuffer* buffer
) noexcept nogil:
    """Those from `start` to `end`, which are dense and consecutive. False on failure."""
    cdef intp i, stop, d = source.n_features, n_together = max(32 // d, 1)
    cdef double* room
    if d < 16 and source.missing == REFUSE and all_good(rows[start].values, (end - start) * d):
        return True
    while start < end:
        stop = min(start + n_together, end)
        for i in range(start, start if all_good(rows[start].values, (stop - start) * d) else stop):
            if all_good(rows[i].values, d):
                continue
            if is_read_in_place(source):
                if not make_room(buffer, source, n_rows * d):
                    return False
                room = <double*>next_cache_line(buffer.room) + i * d
                copy_values(room, rows[i].values, d)  # the user's own array is never written to
                rows[i].values = room
            if not mend_row(source, &rows[i]):
                buffer.outcome = BAD_VALUE
                return False
        start = stop
    return True
