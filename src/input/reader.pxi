# The block reader: any input becomes checked, scaled float64 rows, a few at a time.

cdef double LARGEST_VALUE = 1e120  # leaves room to square, weight and sum in float64

cdef enum:
    PANEL_VALUES = 1024  # turned from columns into rows at a time
    WIDE_PANEL = 32     # columns: in long rows, lines one below the other share the cache's sets
    LINE = 8            # doubles in a cache line

cdef enum Layout:
    BY_ROW     # a matrix whose features lie closer together than its rows
    BY_COLUMN  # one array for each feature: Fortran order, data frames
    CSR

cpdef enum Missing:
    REFUSE  # unless the row has no weight
    SKIP    # the row
    FILL    # the value in
    KEEP    # the NaN, for measuring the features

cdef struct Row:
    const double* values
    const int32_t* indices  # the feature of each value; NULL in a dense row
    double weight
    int32_t n_values
    int32_t slot            # the entry or centre that the latest search chose

cdef struct Source:
    intp n_rows
    intp n_features
    Layout layout
    StridedArray values            # BY_ROW: the first row. CSR: the stored values
    intp row_step           # BY_ROW: bytes between rows
    StridedArray* columns          # BY_COLUMN
    StridedArray starts            # CSR: indptr
    StridedArray indices           # CSR
    bint sparse             # CSR that is served as sparse rows
    const double* weights   # or NULL
    const double* divisors  # or NULL
    bint normalize
    const intp* order       # the row at each position, or NULL
    const int32_t* guesses  # at each position, the centre that is likely the nearest; or NULL
    intp run_length         # nonzero for the representative order
    intp run_step
    intp sample_step        # nonzero for a sample: one run is read from each such stretch
    intp start              # of a window: the row at position 0
    Missing missing
    const double* fill      # for each feature, before the divisors
    bint has_gaps           # some bad values may have to be mended, on every read
    void* names             # a list of the columns' names, or NULL
    bint checked            # the values are known to be good
    int64_t first_row       # the number that messages give row 0

cdef enum Outcome:
    READ, BAD_VALUE, NO_MEMORY

# Where one reader keeps converted rows. Zero it to start. It grows as needed.
cdef struct ReadBuffer:
    double* room     # the values start at its first cache line
    int32_t* indices
    intp capacity
    int32_t* places  # sparse rows: where each feature last stood in its row
    Outcome outcome  # the first failure sticks


cdef void free_buffer(ReadBuffer* buffer) noexcept nogil:
    free(buffer.room)
    free(buffer.indices)
    free(buffer.places)


cdef bint make_room(ReadBuffer* buffer, const Source* source, intp n_values) noexcept nogil:
    if n_values >= buffer.capacity:
        free_buffer(buffer)
        buffer.capacity = n_values + 1
        buffer.room = <double*>malloc(buffer.capacity * sizeof(double) + CACHE_LINE)
        if source.sparse:
            buffer.indices = <int32_t*>malloc(buffer.capacity * sizeof(int32_t))
            buffer.places = <int32_t*>calloc(source.n_features, sizeof(int32_t))
    if buffer.room == NULL or (source.sparse and (buffer.indices == NULL or buffer.places == NULL)):
        buffer.outcome = NO_MEMORY
    return buffer.outcome == READ


cdef void scatter_order(Source* source) noexcept nogil:
    """Read one row from every run first, then the rest of each run, both in scattered order."""
    # Wide dense rows get longer runs: stored by column, they are slow to read a few at a time.
    cdef intp n_runs = clamp(2 ** 17 // source.n_features, 512 if source.sparse else 256, 4096)
    if source.n_rows > 2:
        source.run_length = ceil_div(source.n_rows, n_runs)
        source.run_step = scatter_step(source.n_rows // source.run_length)


cdef inline intp locate(const Source* source, intp position, intp* length) noexcept nogil:
    """The row read at `position`. Cuts `length` down to the rows that follow it directly."""
    cdef intp n_runs, run, offset = 0
    if source.sample_step:
        run, offset = position // SAMPLE_RUN, position % SAMPLE_RUN
        length[0] = min(length[0], SAMPLE_RUN - offset)
        offset += scramble(run) % (source.sample_step - SAMPLE_RUN + 1)
        position = run * source.sample_step + offset
    if source.order != NULL:
        length[0] = 1
        return source.order[position]
    if source.run_length == 0:
        return source.start + position
    n_runs = source.n_rows // source.run_length
    if position >= n_runs * source.run_length:
        return position
    if position < n_runs:
        run, length[0] = position, 1
    else:
        run = (position - n_runs) // (source.run_length - 1)
        offset = 1 + (position - n_runs) % (source.run_length - 1)
        length[0] = min(length[0], source.run_length - offset)
    return run * source.run_step % n_runs * source.run_length + offset


cdef inline bint is_skipped(const Row* row) noexcept nogil:
    """A row that is left out for a missing value reads as zeros, and its weight as -0."""
    return signbit(row.weight)


cdef inline bint has_weights(const Source* source) noexcept nogil:
    return source.weights != NULL or source.has_gaps


cdef inline bint is_packed(const Source* source) noexcept nogil:
    return (
        source.layout == BY_ROW and source.values.step == source.values.size
        and source.row_step == source.n_features * source.values.size
    )


cdef inline bint is_read_in_place(const Source* source) noexcept nogil:
    return (
        is_packed(source) and holds_doubles(source.values)
        and source.divisors == NULL and not source.normalize
    )


cdef inline void fetch_input_row(const Source* source, intp row) noexcept nogil:
    cdef intp line, nbytes = source.n_features * source.values.size if is_packed(source) else 0
    for line in range(min(ceil_div(nbytes, CACHE_LINE), 16)):
        prefetch(source.values.data + row * source.row_step + line * CACHE_LINE)


cdef inline intp panel_width(intp d) noexcept nogil:
    return LINE if d < 256 else WIDE_PANEL


cdef void convert_columns(const Source* source, intp first, intp n, double* out) noexcept nogil:
    """Turn columns into rows, a panel at a time, so that both sides move by whole cache lines.

    No processor foresees so many short reads, so each panel fetches the next.
    """
    cdef double widened[PANEL_VALUES]
    cdef const double* lines[WIDE_PANEL]
    cdef const char* ahead[WIDE_PANEL]
    cdef const StridedArray* columns = source.columns
    cdef const StridedArray* later
    cdef intp c, i, row, across, down, width, step, start = 0, d = source.n_features
    cdef intp end = d - d % LINE
    while start < end:
        width = min(end - start, panel_width(d))
        for c in range(width):
            lines[c] = as_doubles(columns[start + c], first, n, widened + c * n)
            i = start + width + c
            later = columns + (i if i < end else i - end)
            ahead[c] = later.data + (first + LINE - 1 + (0 if i < end else n)) * later.step
        step = later.step
        for row in range(0, n - n % LINE, 8):  # LINE: only a literal step makes a C loop
            for across in range(0, width, 8):
                for c in range(LINE):
                    prefetch(ahead[across + c] + row * step)
                for down in range(LINE // SQUARE_SIDE):
                    for i in range(LINE // SQUARE_SIDE):
                        c = across + i * SQUARE_SIDE
                        transpose(
                            out + (row + down * SQUARE_SIDE) * d + start + c, d, lines + c,
                            row + down * SQUARE_SIDE,
                        )
        for row in range(n - n % LINE, n):
            for c in range(width):
                out[row * d + start + c] = lines[c][row]
        start += width
    for c in range(end, d):
        read_values(columns[c], first, n, out + c, d)


cdef void convert_rows(const Source* source, intp first, intp n, double* out) noexcept nogil:
    """Write n consecutive rows, dense and as they stand in the input."""
    cdef intp i, at, height, d = source.n_features
    cdef StridedArray array = source.values
    cdef double value
    if is_packed(source):
        read_values(array, first * d, n * d, out, 1)
    elif source.layout == BY_ROW:
        for i in range(n):
            array.data = source.values.data + (first + i) * source.row_step
            read_values(array, 0, d, out + i * d, 1)
    elif source.layout == BY_COLUMN:
        height = PANEL_VALUES // panel_width(d)
        for i in range(ceil_div(n, height)):
            at = i * height
            convert_columns(source, first + at, min(height, n - at), out + at * d)
    else:
        memset(out, 0, n * d * sizeof(double))
        for i in range(n):
            for at in range(
                read_index(source.starts, first + i), read_index(source.starts, first + i + 1)
            ):
                read_values(array, at, 1, &value, 1)
                out[i * d + read_index(source.indices, at)] += value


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


cdef inline void normalize_row(double* values, intp n) noexcept nogil:
    cdef double length = sqrt(squared_norm(values, n))
    if length < 1e-140:  # the squares have lost digits, or vanished
        multiply(values, 1e200, n)
        length = sqrt(squared_norm(values, n))
    if length > 0:
        multiply(values, 1 / length, n)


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
