# The Python face of the reader, and the passes over the input that need nothing else.

cdef enum:
    CHUNK_ROWS = 256  # rows that a simple pass reads at a time, at most

cdef struct Check:
    const Source* source
    intp task_rows
    Stage stages[MAX_THREADS]


cdef inline intp chunk_rows(const Source* source) noexcept nogil:
    """Rows that fit in the cache together. It depends on the width alone, not on the dtype."""
    return CHUNK_ROWS if source.sparse else clamp(16384 // source.n_features, 16, CHUNK_ROWS)


cdef int raise_failure(const Source* source, Outcome outcome) except -1 with gil:
    """Raise what made a read fail. For a bad value, name the first in the input's own order."""
    cdef Source plain = source[0]
    cdef Stage stage = Stage(NULL, NULL, 0, NULL, READ)
    cdef Row row
    cdef intp at, column, i = 0
    plain.order, plain.run_length, plain.normalize, plain.checked = NULL, 0, False, True
    try:
        for at in range(source.n_rows if outcome == BAD_VALUE else 0):
            if not read_rows(&plain, at, 1, &row, &stage):
                break
            if all_good(row.values, row.n_values):
                continue
            for i in range(row.n_values):
                if not is_good(row.values[i]):
                    break
            column = i if row.indices == NULL else row.indices[i]
            raise ValueError(describe_bad_value(row.values[i], source.first_row + at, column))
    finally:
        free_stage(&stage)
    if outcome == BAD_VALUE and stage.outcome == READ:
        raise ValueError("X changed while it was being read")
    return out_of_memory()


cdef str describe_bad_value(double value, row, column):
    where = f"at row {row}, column {column}"
    if isnan(value) or isinf(value):
        return f"X contains {'NaN' if isnan(value) else 'infinity'} {where}"
    return (
        f"X contains {value:g} {where}; squared distances would overflow beyond "
        f"{LARGEST_VALUE:g}. Divide the data by a constant, or pass one as feature_scale"
    )


cdef int raise_any_failure(const Source* source, Stage* stages, intp n_stages) except -1 nogil:
    cdef intp i
    for i in range(n_stages):
        if stages[i].outcome != READ:
            raise_failure(source, stages[i].outcome)
    return 0


cdef void free_stages(Stage* stages, intp n_stages) noexcept nogil:
    cdef intp i
    for i in range(n_stages if stages != NULL else 0):
        free_stage(&stages[i])


cdef void check_task(void* job, intp task, intp worker) noexcept nogil:
    cdef Check* check = <Check*>job
    cdef Row rows[CHUNK_ROWS]
    cdef intp n, position = task * check.task_rows
    cdef intp end = min(position + check.task_rows, check.source.n_rows)
    while position < end:
        n = min(chunk_rows(check.source), end - position)
        if not read_rows(check.source, position, n, rows, &check.stages[worker]):
            return
        position += n


cdef int check_values(Source* source, Crew* crew) except -1 nogil:
    """Refuse bad input before any of it is used."""
    cdef Source part = source[0]
    cdef Check check
    if source.checked:
        return 0
    part.order, part.run_length, part.normalize = NULL, 0, False
    check.source, check.task_rows = &part, 16 * chunk_rows(source)
    memset(check.stages, 0, crew.size * sizeof(Stage))
    try:
        run_tasks(
            crew, check_task, &check, ceil_div(source.n_rows, check.task_rows),
            4.0 * source.n_rows * source.n_features,
        )
        raise_any_failure(source, check.stages, crew.size)
    finally:
        free_stages(check.stages, crew.size)
    source.checked = True
    return 0


cdef Source packed_source(const double* values, intp n_rows, intp n_features) noexcept nogil:
    """A C-ordered float64 matrix, to be read as it is."""
    cdef Source source
    memset(&source, 0, sizeof(Source))
    source.n_rows, source.n_features, source.layout = n_rows, n_features, BY_ROW
    source.values = Strip(<const char*>values, sizeof(double), FLOAT64, sizeof(double), False)
    source.row_step = n_features * sizeof(double)
    return source


@cython.final
cdef class Rows:
    """Input of known shape and numeric type, read in place.

    `data` is a matrix, a list of columns, or CSR's (data, indices, indptr) with valid indices.
    """

    cdef Source source
    cdef Pool pool
    cdef object data
    cdef const double[::1] weights, divisors
    cdef const intp[::1] order

    def __cinit__(
        self, data, intp n_rows, intp n_features, const double[::1] weights=None,
        const double[::1] divisors=None, bint normalize=False, int64_t first_row=0,
    ):
        cdef Source* source = &self.source
        cdef intp feature
        self.data, self.weights, self.divisors = data, weights, divisors
        source.n_rows, source.n_features = n_rows, n_features
        source.normalize, source.first_row = normalize, first_row
        source.weights = &weights[0] if weights is not None and n_rows else NULL
        source.divisors = &divisors[0] if divisors is not None else NULL
        if isinstance(data, tuple):
            source.layout, source.values = CSR, strip_of(data[0])
            source.indices, source.starts = strip_of(data[1]), strip_of(data[2])
            # Narrow or well-filled rows cost no more when read dense.
            source.sparse = n_features > 64 and len(data[0]) < n_rows * (n_features / 8.0)
        elif isinstance(data, list):
            source.layout = BY_COLUMN
            source.columns = <Strip*>take(&self.pool, n_features, sizeof(Strip))
            for feature in range(n_features):
                source.columns[feature] = strip_of(data[feature])
        elif n_features > 1 and n_rows > 1 and abs(data.strides[1]) > abs(data.strides[0]):
            source.layout = BY_COLUMN
            source.columns = <Strip*>take(&self.pool, n_features, sizeof(Strip))
            source.columns[0] = strip_of(data)
            step = data.strides[1]
            for feature in range(1, n_features):
                source.columns[feature] = source.columns[feature - 1]
                source.columns[feature].data += <intp>step
        else:
            source.layout, source.values = BY_ROW, strip_of(data)
            source.row_step = source.values.step
            source.values.step = data.strides[1] if n_features > 1 else source.values.size

    def __dealloc__(self):
        drain(&self.pool)

    def __len__(self):
        return self.source.n_rows

    @property
    def sparse(self):
        return self.source.sparse

    def are_good(self):
        """Whether no value would be refused. If so, they are not checked again."""
        cdef Crew crew
        work_alone(&crew)
        try:
            with nogil:
                check_values(&self.source, &crew)
        except ValueError:
            return False
        return True

    def use_canonical_order(self):
        """From now on read the rows in an order that only their contents decide."""
        cdef uint64_t[::1] hashes = np.empty(self.source.n_rows, np.uint64)
        cdef Stage stage = Stage(NULL, NULL, 0, NULL, READ)
        cdef Row row
        cdef intp at
        self.source.order = NULL
        with nogil:
            for at in range(self.source.n_rows):
                if not read_rows(&self.source, at, 1, &row, &stage):
                    break
                hashes[at] = hash_row(&row)
            free_stage(&stage)
            raise_any_failure(&self.source, &stage, 1)
        if self.source.n_rows:
            self.order = np.argsort(hashes)
            self.source.order = &self.order[0]

    def to_array(self, intp start=0, n_rows=None):
        """Rows as the kernels see them, in a new dense array."""
        cdef intp i, n = self.source.n_rows - start if n_rows is None else n_rows
        cdef double[:, ::1] dense = np.zeros((n, self.source.n_features))
        cdef Stage stage = Stage(NULL, NULL, 0, NULL, READ)
        cdef Row row
        for i in range(n):
            if not read_rows(&self.source, start + i, 1, &row, &stage):
                break
            if row.indices == NULL:
                copy_values(&dense[i, 0], row.values, row.n_values)
            else:
                spread_row(&row, &dense[i, 0])
        free_stage(&stage)
        raise_any_failure(&self.source, &stage, 1)
        return dense.base

    def moments(self, Team team):
        """The total weight, and each feature's mean and sum of squared deviations."""
        cdef intp i, j, feature, n, position = 0, d = self.source.n_features
        cdef double[::1] weights = np.zeros(d), means = np.zeros(d), sse = np.zeros(d)
        cdef Stage stage = Stage(NULL, NULL, 0, NULL, READ)
        cdef Row rows[CHUNK_ROWS]
        cdef double offset, total = 0, zero = 0
        try:
            with nogil:
                while position < self.source.n_rows:
                    n = min(chunk_rows(&self.source), self.source.n_rows - position)
                    if not read_rows(&self.source, position, n, rows, &stage):
                        raise_failure(&self.source, stage.outcome)
                    for i in range(n):
                        total += rows[i].weight
                        for j in range(rows[i].n_values if rows[i].weight > 0 else 0):
                            feature = j if rows[i].indices == NULL else rows[i].indices[j]
                            offset = rows[i].values[j] - means[feature]
                            add_feature(
                                &means[feature], &weights[feature], &sse[feature],
                                Feature(&rows[i].values[j], rows[i].weight, 0), offset * offset, 1,
                            )
                    position += n
                    team.crew.rows_done += n
                    checkpoint(&team.crew)
                for feature in range(d):  # the zeros that sparse rows leave out
                    if total > weights[feature]:
                        add_feature(
                            &means[feature], &weights[feature], &sse[feature],
                            Feature(&zero, total - weights[feature], 0), means[feature] ** 2, 1,
                        )
        finally:
            free_stage(&stage)
        return total, means.base, sse.base


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(double))
    return bits


cdef uint64_t hash_row(const Row* row) noexcept nogil:
    """A sum over the nonzero values, so that the way a row is stored makes no difference."""
    cdef uint64_t feature, total = scramble(bits_of(row.weight))
    cdef intp i
    for i in range(row.n_values):
        feature = i if row.indices == NULL else row.indices[i]
        if row.values[i] != 0:
            total += scramble(scramble(bits_of(row.values[i])) + feature + 1)
    return scramble(total)
