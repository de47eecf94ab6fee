# The block reader: any input becomes checked, scaled float64 rows, a few at a time.


cdef inline void normalize_row(double* values, intp n) noexcept nogil:
    cdef double length = sqrt(squared_norm(values, n))
    if length < 1e-140:  # the squares have lost digits, or vanished
        multiply(values, 1e200, n)
        length = sqrt(squared_norm(values, n))
    if length > 0:
        multiply(values, 1 / length, n)


cdef void read_dense(
    const Source* source, intp position, intp n, Row* rows, ReadBuffer* buffer
) noexcept nogil:
    cdef intp i, first, length, done = 0, d = source.n_features
    cdef bint buffered = not is_read_in_place(source)
    cdef intp weight_step = source.weights != NULL
    cdef const double* weights
    cdef double* values
    cdef double one = 1
    if buffered and not make_room(buffer, source, n * d):
        return
    while done < n:
        length = n - done
        first = locate(source, position + done, &length)
        if source.order != NULL and not source.sample_step:
            fetch_input_row(source, source.order[min(position + done + 8, source.n_rows - 1)])
        if buffered:
            values = <double*>next_cache_line(buffer.room) + done * d
            convert_rows(source, first, length, values)
        else:
            values = <double*>source.values.data + first * d
            prefetch(values)
        if source.divisors != NULL:
            for i in range(length):
                divide_each(values + i * d, source.divisors, d)
        weights = source.weights + first - source.start if weight_step else &one
        for i in range(length):
            rows[done + i] = Row(values + i * d, NULL, fabs(weights[i * weight_step]), d, 0)
        if source.has_gaps or not source.checked:
            if not mend_rows(source, rows, done, done + length, n, buffer):
                return
        for i in range(length if source.normalize else 0):
            normalize_row(values + i * d, d)
        done += length


cdef void read_sparse(
    const Source* source, intp position, intp n, Row* rows, ReadBuffer* buffer
) noexcept nogil:
    cdef intp i, j, row, start, n_stored, n_kept, feature, place, one = 1, used = 0
    cdef double* values
    cdef int32_t* indices
    for i in range(n):
        row = locate(source, position + i, &one)
        used += read_index(source.starts, row + 1) - read_index(source.starts, row)
    if not make_room(buffer, source, used):
        return
    values, indices = <double*>next_cache_line(buffer.room), buffer.indices
    for i in range(n):
        row = locate(source, position + i, &one)
        start = read_index(source.starts, row)
        n_stored = read_index(source.starts, row + 1) - start
        read_values(source.values, start, n_stored, values, 1)
        n_kept = 0
        for j in range(n_stored):
            feature = read_index(source.indices, start + j)
            place = buffer.places[feature]
            if place < n_kept and indices[place] == feature:  # two entries in one cell add
                values[place] += values[j]
            else:
                buffer.places[feature], indices[n_kept], values[n_kept] = n_kept, feature, values[j]
                n_kept += 1
        if source.divisors != NULL:
            for j in range(n_kept):
                values[j] /= source.divisors[indices[j]]
        rows[i] = Row(values, indices, 1, n_kept, 0)
        if source.weights != NULL:
            rows[i].weight = fabs(source.weights[row - source.start])
        if (source.has_gaps or not source.checked) and not mend_row(source, &rows[i]):
            buffer.outcome = BAD_VALUE
            return
        if source.normalize:
            normalize_row(values, n_kept)
        values += n_kept
        indices += n_kept


cdef bint read_rows(
    const Source* source, intp position, intp n, Row* rows, ReadBuffer* buffer
) noexcept nogil:
    """Read n rows. They last until the buffer is used again. On failure, see `raise_failure`."""
    if source.sparse:
        read_sparse(source, position, n, rows, buffer)
    else:
        read_dense(source, position, n, rows, buffer)
    return buffer.outcome == READ
