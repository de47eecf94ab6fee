# The Python face of the reader.


cdef Source packed_source(const double* values, intp n_rows, intp n_features) noexcept nogil:
    """A C-ordered float64 matrix, to be read as it is."""
    cdef Source source
    memset(&source, 0, sizeof(Source))
    source.n_rows, source.n_features, source.layout = n_rows, n_features, BY_ROW
    source.values = StridedArray(
        <const char*>values, sizeof(double), FLOAT64, sizeof(double), False
    )
    source.row_step = n_features * sizeof(double)
    return source


cdef object NO_ROWS = np.empty((0, 1))


@cython.final
cdef class Rows:
    """Input of known shape and numeric type, read in place.

    `data` is a matrix, a list of columns, or CSR's (data, indices, indptr) with valid indices.
    """

    cdef Source source
    cdef Arena arena
    cdef object data, names
    cdef object places  # of the rows that are present, once known
    cdef Rows whole  # the rows that this is an aged view of, if it has them all
    cdef const double[::1] weights, divisors, fill
    cdef public object scored  # a scorer and its scores, since a fit scans the same rows again
    cdef const intp[::1] order
    cdef const int32_t[::1] guesses

    def __cinit__(
        self, data, intp n_rows, intp n_features, const double[::1] weights=None,
        const double[::1] divisors=None, bint normalize=False, int64_t first_row=0,
        Missing missing=REFUSE, const double[::1] fill=None, list names=None,
    ):
        cdef Source* source = &self.source
        cdef intp feature
        self.data, self.weights, self.divisors = data, weights, divisors
        source.n_rows, source.n_features = n_rows, n_features
        source.normalize, source.first_row = normalize, first_row
        source.weights = &weights[0] if weights is not None and n_rows else NULL
        source.divisors = &divisors[0] if divisors is not None else NULL
        self.fill, self.names = fill, names
        source.fill = &fill[0] if fill is not None else NULL
        source.names = <void*>names if names is not None else NULL
        source.missing = missing
        source.has_gaps = missing != REFUSE or (source.weights != NULL and not weights.base.all())
        if isinstance(data, tuple):
            source.layout, source.values = CSR, strided_array_of(data[0])
            source.indices, source.starts = strided_array_of(data[1]), strided_array_of(data[2])
            # Narrow or well-filled rows cost no more when read dense.
            source.sparse = n_features > 64 and len(data[0]) < n_rows * (n_features / 8.0)
        elif isinstance(data, list):
            source.layout = BY_COLUMN
            source.columns = <StridedArray*>allocate(&self.arena, n_features, sizeof(StridedArray))
            for feature in range(n_features):
                source.columns[feature] = strided_array_of(data[feature])
        elif n_features > 1 and n_rows > 1 and abs(data.strides[1]) > abs(data.strides[0]):
            source.layout = BY_COLUMN
            source.columns = <StridedArray*>allocate(&self.arena, n_features, sizeof(StridedArray))
            source.columns[0] = strided_array_of(data)
            step = data.strides[1]
            for feature in range(1, n_features):
                source.columns[feature] = source.columns[feature - 1]
                source.columns[feature].data += <intp>step
        else:
            source.layout, source.values = BY_ROW, strided_array_of(data)
            source.row_step = source.values.step
            source.values.step = data.strides[1] if n_features > 1 else source.values.size

    def __dealloc__(self):
        free_arena(&self.arena)

    def __len__(self):
        return self.source.n_rows

    @property
    def first_row(self):
        return self.source.first_row

    @property
    def given_weights(self):
        return None if self.weights is None else self.weights.base

    @property
    def sparse(self):
        return self.source.sparse

    def require_good(self, ThreadPool pool not None):
        """Raise if a value would be refused. If none is, they are not checked again."""
        with nogil:
            check_values(&self.source, &pool.threads)

    def are_good(self):
        try:
            self.require_good(ThreadPool(1))
        except ValueError:
            return False
        return True

    cdef Rows view(self):
        cdef Rows view = Rows.__new__(Rows, NO_ROWS, 0, 1)
        view.data, view.source = self, self.source
        return view

    cdef void note_checked(self) noexcept:
        """Every row has been read. That also vouches for those that these are a whole view of."""
        self.source.checked = True
        if self.whole is not None:
            self.whole.source.checked = True

    def present(self):
        """The places of the rows that have weight and are not skipped, or None if all are so."""
        if not self.source.has_gaps or not (self.source.missing == SKIP or self.source.weights):
            return None
        if self.places is None:
            self.places = np.flatnonzero(self.row_weights(0, self.source.n_rows))
        return self.places if len(self.places) < self.source.n_rows else None

    def sampled(self, intp n_rows):
        """About n_rows of these rows, spread evenly."""
        cdef Rows sample = self.view()
        cdef intp n_runs = clamp(n_rows, 0, self.source.n_rows) // SAMPLE_RUN
        if n_runs == 0:
            raise ValueError("these rows cannot be sampled")
        sample.source.n_rows = n_runs * SAMPLE_RUN
        sample.source.sample_step = self.source.n_rows // n_runs
        return sample

    def use_canonical_order(self, ThreadPool pool not None):
        """From now on read the rows in an order that only their contents decide."""
        self.source.order, self.scored, self.places = NULL, None, None
        if self.source.n_rows:
            self.order = order_by_hash(&self.source, &pool.threads)
            self.source.order, self.source.checked = &self.order[0], True

    def use_order(self, const intp[::1] order not None, const int32_t[::1] guesses not None):
        """From now on read the rows in this order, and try these centres first in a search."""
        if not 0 < len(self) == order.shape[0] == guesses.shape[0] or self.source.sample_step:
            raise ValueError("every row needs a place and a guess")
        self.order, self.guesses, self.scored, self.places = order, guesses, None, None
        self.source.order, self.source.guesses = &order[0], &guesses[0]

    def to_array(self, intp start=0, n_rows=None):
        """Rows as the kernels see them, in a new dense array."""
        cdef intp i, n = self.source.n_rows - start if n_rows is None else n_rows
        cdef double[:, ::1] dense = np.zeros((n, self.source.n_features))
        cdef ReadBuffer buffer = ReadBuffer(NULL, NULL, 0, NULL, READ)
        cdef Row row
        for i in range(n):
            if not read_rows(&self.source, start + i, 1, &row, &buffer):
                break
            if row.indices == NULL:
                copy_values(&dense[i, 0], row.values, row.n_values)
            else:
                spread_row(&row, &dense[i, 0])
        free_buffer(&buffer)
        raise_any_failure(&self.source, &buffer, 1)
        return dense.base

    def row_weights(self, intp start, intp n_rows):
        """The weights of the rows that `to_array` gives."""
        cdef double[::1] weights = np.ones(n_rows)
        cdef ReadBuffer buffer = ReadBuffer(NULL, NULL, 0, NULL, READ)
        cdef Row row
        cdef intp i, one = 1
        for i in range(n_rows if has_weights(&self.source) else 0):
            if self.source.missing == SKIP:
                weights[i] = row.weight if read_rows(
                    &self.source, start + i, 1, &row, &buffer
                ) else 0
            elif self.source.weights != NULL:
                weights[i] = self.source.weights[
                    locate(&self.source, start + i, &one) - self.source.start
                ]
        free_buffer(&buffer)
        return weights.base

    def moments(self, ThreadPool pool not None):
        """The total weight; each feature's weight without NaNs, mean and squared deviations."""
        cdef double[:, ::1] sums = np.zeros((4, self.source.n_features))
        cdef Moments moments = Moments(0, &sums[0, 0], &sums[1, 0], &sums[2, 0], &sums[3, 0])
        with nogil:
            measure_features(&self.source, &moments, &pool.threads)
        return moments.total, sums.base[0], sums.base[1], sums.base[2]
