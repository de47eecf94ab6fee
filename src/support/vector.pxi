# Arithmetic on dense float64 vectors.

cdef extern from "support/simd.h" nogil:
    # Declared as floating types so that + - * / pass through to the C vector types.
    ctypedef float vfloat
    ctypedef double vdouble
    ctypedef int32_t vint
    enum:
        CENTER_RANGE
        CENTER_BIAS
        BYTE_VECTORS
        SHORT_SUMS
        FLOAT_LANES
        DOUBLE_LANES
        SQUARE_SIDE
    vfloat splat_f(float)
    vdouble splat_d(double)
    vfloat min_f(vfloat, vfloat)
    vfloat max_f(vfloat, vfloat)
    vdouble min_d(vdouble, vdouble)
    vfloat abs_f(vfloat)
    vdouble abs_d(vdouble)
    double add_square(double total, double x)
    vdouble add_squares(vdouble total, vdouble x)
    vfloat sqrt_f(vfloat)
    vdouble sqrt_d(vdouble)
    unsigned at_most_f(vfloat, vfloat)  # one bit for each lane where a <= b
    unsigned at_most_d(vdouble, vdouble)
    float least_f(vfloat)
    double least_d(vdouble)
    float sum_f(vfloat)
    double sum_d(vdouble)
    void store_narrowed(float*, vdouble)
    vfloat if_less(vfloat a, vfloat b, vfloat then, vfloat otherwise)
    void transpose(double* out, Py_ssize_t step, const double** lines, Py_ssize_t at)
    vdouble unless_nan(vdouble test, vdouble)
    vdouble load_first(const double* values, Py_ssize_t n)
    vfloat narrowed_pair(vdouble, vdouble)
    vfloat even_lanes(vfloat, vfloat)
    vfloat odd_lanes(vfloat, vfloat)
    vint splat_i(int32_t)
    vfloat to_floats(vint)
    vint biased(vint words, Py_ssize_t word)
    vint start_partial(vint total)
    vint add_byte_dots(vint partial, vint centers, int32_t row, Py_ssize_t word)
    vint end_partial(vint total, vint partial)
    vdouble sum_pairs(vdouble)
    vdouble load_bytes(const int8_t*)
    void store_bytes(int8_t*, vdouble whole_numbers)
    void transpose_words(int32_t* out, Py_ssize_t step, const int32_t** lines, Py_ssize_t at)
    int count_bits(unsigned)
    int lowest_bit(uint64_t)
    void prefetch(const void*)
    void relax()

cdef enum Term:
    SQUARED_DIFFERENCE
    ABSOLUTE_DIFFERENCE
    SQUARE
    ABSOLUTE


cdef inline intp ceil_div(intp a, intp b) noexcept nogil:
    return (a + b - 1) // b


cdef inline intp clamp(intp value, intp low, intp high) noexcept nogil:
    return max(low, min(value, high))


cdef inline intp whole_vectors(intp n) noexcept nogil:
    """How many of n doubles fill whole vectors."""
    return n & ~<intp>(DOUBLE_LANES - 1)


cdef inline intp left_over(intp n) noexcept nogil:
    """The rest. Written so, the compiler knows it is short and does not vectorise it."""
    return n & (DOUBLE_LANES - 1)


cdef inline void add_term(
    Term term, vdouble* total, const double* a, const double* b
) noexcept nogil:
    cdef vdouble x = (<const vdouble*>a)[0]
    if term == SQUARED_DIFFERENCE or term == ABSOLUTE_DIFFERENCE:
        x = x - (<const vdouble*>b)[0]
    if term == SQUARED_DIFFERENCE or term == SQUARE:
        total[0] = add_squares(total[0], x)
    else:
        total[0] = total[0] + abs_d(x)


cdef inline double sum_terms(Term term, const double* a, const double* b, intp n) noexcept nogil:
    cdef vdouble totals[4]
    cdef double x, total = -0.0
    cdef intp i = 0, part
    if n >= DOUBLE_LANES:
        for part in range(4):
            totals[part] = splat_d(-0.0)  # adding this zero costs nothing
        while i + 4 * DOUBLE_LANES <= n:
            for part in range(4):
                add_term(term, &totals[part], a + i, b + i)
                i += DOUBLE_LANES
        while i + DOUBLE_LANES <= n:
            add_term(term, &totals[0], a + i, b + i)
            i += DOUBLE_LANES
        total = sum_d((totals[0] + totals[1]) + (totals[2] + totals[3]))
    for i in range(whole_vectors(n), whole_vectors(n) + left_over(n)):
        x = a[i] if term == SQUARE or term == ABSOLUTE else a[i] - b[i]
        total = add_square(total, x) if term in (SQUARED_DIFFERENCE, SQUARE) else total + fabs(x)
    return total


cdef inline double sq_distance(const double* a, const double* b, intp n) noexcept nogil:
    return sum_terms(SQUARED_DIFFERENCE, a, b, n)


cdef inline double squared_norm(const double* a, intp n) noexcept nogil:
    return sum_terms(SQUARE, a, a, n)


cdef inline void offset_few(
    double* out, const double* base, double factor, const double* a, const double* b, intp n,
    intp width,
) noexcept nogil:
    """The `width` values that any wider pieces leave. Read first, they move as one vector."""
    cdef double values[4]
    cdef intp j, at = n & -2 * width
    if width < DOUBLE_LANES and n & width:
        for j in range(width):
            values[j] = base[at + j] + factor * (a[at + j] - b[at + j])
        for j in range(width):
            out[at + j] = values[j]


cdef inline void offset_by_difference(
    double* out, const double* base, double factor, const double* a, const double* b, intp n
) noexcept nogil:
    """out = base + factor * (a - b). `out` may be any of the others."""
    cdef vdouble factors = splat_d(factor)
    cdef intp i
    for i in range(n // DOUBLE_LANES):
        (<vdouble*>out)[i] = (<const vdouble*>base)[i] + factors * (
            (<const vdouble*>a)[i] - (<const vdouble*>b)[i]
        )
    if left_over(n):
        offset_few(out, base, factor, a, b, n, 4)
        offset_few(out, base, factor, a, b, n, 2)
        offset_few(out, base, factor, a, b, n, 1)


cdef inline void add_difference(
    double* total, double factor, const double* a, const double* b, intp n
) noexcept nogil:
    offset_by_difference(total, total, factor, a, b, n)


cdef inline void multiply(double* values, double factor, intp n) noexcept nogil:
    cdef intp i
    for i in range(n):
        values[i] *= factor


cdef inline void divide_each(double* values, const double* divisors, intp n) noexcept nogil:
    cdef intp i
    for i in range(n // DOUBLE_LANES):
        (<vdouble*>values)[i] = (<vdouble*>values)[i] / (<const vdouble*>divisors)[i]
    for i in range(whole_vectors(n), whole_vectors(n) + left_over(n)):
        values[i] /= divisors[i]


cdef inline void copy_values(double* target, const double* source, intp n) noexcept nogil:
    memcpy(target, source, n * sizeof(double))


cdef inline intp first_minimum(const double* values, intp n) noexcept nogil:
    """Where the least value first stands. `values` is padded to whole vectors with infinity."""
    cdef const vdouble* vectors = <const vdouble*>values
    cdef intp i, first = 0, n_vectors = ceil_div(n, DOUBLE_LANES)
    cdef vdouble least = vectors[0]
    cdef uint64_t bits = 0
    for i in range(1, n_vectors):
        least = min_d(least, vectors[i])
    least = splat_d(least_d(least))
    # Sixty-four lanes at a time, because a branch for each vector would mispredict.
    while first < n_vectors:
        for i in range(min(n_vectors - first, 64 // DOUBLE_LANES)):
            bits |= <uint64_t>at_most_d(vectors[first + i], least) << (i * DOUBLE_LANES)
        if bits:
            return min(first * DOUBLE_LANES + lowest_bit(bits), n - 1)  # NaN lets padding win
        first += 64 // DOUBLE_LANES
    return 0
