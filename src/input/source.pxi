# What the reader knows of an input: its layout, the order of its rows, and room to convert them.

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
