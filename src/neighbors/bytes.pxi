# Rows and centres rounded to a byte for each value, and the squared distances between them.
#
# Each is first moved to a common origin, and has a step of its own. The length of its rounding
# error is known, so by the triangle inequality a true distance lies within two such errors of the
# distance between the rounded points.

cdef enum:
    BYTE_GROUP = 2 * FLOAT_LANES  # centres are packed in whole groups of this many
    MAX_BYTE_FEATURES = 65536     # so that a product of two rows fits in 32 bits
    PARTIAL_WORDS = 4             # in a partial sum, as simd.h describes it
    SHORT_TERMS = 2 * PARTIAL_WORDS  # products in a 16-bit sum, at the levels with SHORT_SUMS
    SHORT_LENGTH = 112            # the most Euclidean length of a centre's bytes in such a sum

cdef struct Frame:
    const double* origin
    double scale  # brings the values within float32's range

# What goes with the bytes of one point, in the frame's units.
cdef struct Rounding:
    float step
    float norm     # the squared length of the rounded point
    float error    # infinite if the point is too far out for float32, or is no number
    int32_t total  # of the bytes. With SHORT_SUMS, those of odd words count as negative

cdef struct BytePoints:
    intp n_words  # of four bytes, for each point
    int32_t* words
    Rounding* roundings

# Centres laid out for scoring, one to a lane.
cdef struct ByteLanes:
    intp n_vectors
    vint* words    # vector by vector, word by word
    float* factors  # -2 times the step
    float* norms   # infinite in a spare lane


cdef int allocate_byte_points(BytePoints* points, Arena* arena, intp n, intp d) except -1 nogil:
    points.n_words = ceil_div(d, 4 * PARTIAL_WORDS) * PARTIAL_WORDS
    points.words = <int32_t*>allocate(arena, n * points.n_words, sizeof(int32_t))
    points.roundings = <Rounding*>allocate(arena, n, sizeof(Rounding))
    return 0


cdef inline intp whole_byte_groups(intp n) noexcept nogil:
    return ceil_div(n, BYTE_GROUP) * BYTE_GROUP


cdef int allocate_byte_lanes(ByteLanes* lanes, Arena* arena, intp n, intp n_words) except -1 nogil:
    n = whole_byte_groups(n)
    lanes.words = <vint*>allocate(arena, n * n_words, sizeof(int32_t))
    lanes.factors = <float*>allocate(arena, n, sizeof(float))
    lanes.norms = <float*>allocate(arena, n, sizeof(float))
    return 0


cdef inline vdouble load_offsets(
    const double* values, const double* origin, intp at, intp d
) noexcept nogil:
    """Zeros stand for the features beyond the last."""
    cdef vdouble offsets = splat_d(0)
    cdef intp i
    if at + DOUBLE_LANES <= d:
        return (<const vdouble*>(values + at))[0] - (<const vdouble*>(origin + at))[0]
    for i in range(left_over(d) if at < d else 0):
        (<double*>&offsets)[i] = values[at + i] - origin[at + i]
    return offsets


cdef inline double finest_step(
    const double* values, Frame frame, intp d, bint is_center
) noexcept nogil:
    """The smallest step that keeps a point's bytes in range, and any 16-bit sum from overflowing.

    By Cauchy and Schwarz, such a sum is at most the length of the row's bytes in it times that of
    the centre's, plus the bias times the row's bytes with alternating signs.
    """
    cdef vdouble offsets, squares, signed_sums, lengths, scales = splat_d(frame.scale)
    cdef vdouble least = splat_d(0), longest = splat_d(0), largest = splat_d(0)  # all negated
    cdef intp i, word, n_words = PARTIAL_WORDS if SHORT_SUMS else 1  # a vector is a word then
    for i in range(ceil_div(d, n_words * DOUBLE_LANES)):
        squares = signed_sums = splat_d(0)
        for word in range(n_words):
            offsets = load_offsets(values, frame.origin, (i * n_words + word) * DOUBLE_LANES, d)
            least, offsets = min_d(-abs_d(offsets), least), offsets * scales
            squares, signed_sums = add_squares(squares, offsets), offsets - signed_sums
        if SHORT_SUMS:
            lengths = -sqrt_d(sum_pairs(squares))
            signed_sums = splat_d(CENTER_BIAS) * abs_d(sum_pairs(signed_sums))
            longest = min_d(lengths, longest)
            largest = min_d(splat_d(SHORT_LENGTH) * lengths - signed_sums, largest)
    cdef double step = max(-least_d(least), 1e-290) * (1.0 / (CENTER_RANGE if is_center else 127))
    if not SHORT_SUMS:
        return step
    cdef double slack = sqrt(SHORT_TERMS) / 2  # what rounding can add to a length
    cdef double room = 32767 - SHORT_LENGTH * slack - CENTER_BIAS * SHORT_TERMS // 2
    step = max(step, -least_d(largest) * (1 / (room * frame.scale)))
    if is_center:
        step = max(step, -least_d(longest) * (1 / ((SHORT_LENGTH - slack) * frame.scale)))
    return step


cdef void round_point(
    BytePoints points, intp index, const double* values, Frame frame, intp d, bint is_center
) noexcept nogil:
    """Write a point as bytes. Any can be scored as a row, but only a centre can be packed."""
    cdef int8_t* out = <int8_t*>(points.words + index * points.n_words)
    cdef vdouble rounder = splat_d(1.5 * 2.0 ** 52)  # a sum with it has no fraction
    cdef vdouble exact, rounded
    cdef vdouble errors = splat_d(0), squares = splat_d(0), totals = splat_d(0)
    cdef intp i, n_vectors = ceil_div(d, DOUBLE_LANES)
    cdef double step = finest_step(values, frame, d, is_center)
    cdef vdouble factors = splat_d(1 / step)
    memset(out + 4 * points.n_words - 16, 0, 16)
    for i in range(n_vectors):
        exact = load_offsets(values, frame.origin, i * DOUBLE_LANES, d) * factors
        rounded = exact + rounder - rounder
        store_bytes(out + i * DOUBLE_LANES, rounded)
        errors = add_squares(errors, exact - rounded)
        squares = add_squares(squares, rounded)
        totals = rounded - totals if SHORT_SUMS else totals + rounded
    if SHORT_SUMS and n_vectors % 2 == 0:  # the first word counts as positive
        totals = -totals
    step *= frame.scale
    cdef double norm = sum_d(squares) * step * step, error = sqrt(sum_d(errors)) * step
    if norm < FLOAT_SAFE_NORM and error < INFINITY:
        points.roundings[index] = Rounding(step, norm, error, <int32_t>sum_d(totals))
    else:
        points.roundings[index] = Rounding(0, 0, INFINITY, 0)


cdef void pack_bytes(
    ByteLanes* lanes, BytePoints centers, const int32_t* chosen, intp n
) noexcept nogil:
    """Lay out the chosen centres, or the first n if NULL."""
    cdef const int32_t* lines[SQUARE_SIDE]
    cdef intp v, i, line, word, index, lane, n_words = centers.n_words
    cdef vint* words
    lanes.n_vectors = whole_byte_groups(n) // FLOAT_LANES
    for i in range(n if chosen != NULL else 0):
        prefetch(centers.roundings + chosen[i])
        prefetch(centers.words + chosen[i] * n_words)
    for v in range(lanes.n_vectors):
        words = lanes.words + v * n_words
        for i in range(FLOAT_LANES // SQUARE_SIDE):
            for line in range(SQUARE_SIDE):
                lane = v * FLOAT_LANES + i * SQUARE_SIDE + line
                index = min(lane, n - 1) if chosen == NULL else chosen[min(lane, n - 1)]
                lines[line] = centers.words + index * n_words
                lanes.factors[lane] = -2 * centers.roundings[index].step
                lanes.norms[lane] = centers.roundings[index].norm if lane < n else INFINITY
            for line in range(SQUARE_SIDE if chosen != NULL and n_words > 16 else 0):
                index = chosen[min(lane + 1 + SQUARE_SIDE + line, n - 1)]
                for word in range(16, min(n_words, 256), 16):
                    prefetch(centers.words + index * n_words + word)
            for word in range(n_words // SQUARE_SIDE):
                transpose_words(
                    <int32_t*>(words + word * SQUARE_SIDE) + i * SQUARE_SIDE, FLOAT_LANES, lines,
                    word * SQUARE_SIDE,
                )
        for word in range(n_words):
            words[word] = biased(words[word], word)


cdef inline void add_word(
    vint* partials, const vint* words, intp n_words, intp width, const int32_t** rows, intp at,
    intp word,
) noexcept nogil:
    cdef intp r, v
    for r in range(QUAD):
        for v in range(width):
            partials[r * 4 + v] = add_byte_dots(
                partials[r * 4 + v], words[v * n_words + word], rows[r][at + word], word
            )


cdef inline void score_byte_quad(
    const ByteLanes* lanes, intp first, intp width, const int32_t** rows,
    const Rounding** roundings, intp n_words, vfloat* out, intp out_step,
) noexcept nogil:
    """Four rows against `width` vectors. `width` is a constant, so the loops unroll."""
    cdef vint sums[QUAD * 4]
    cdef vint partials[QUAD * 4]
    cdef const vint* words = lanes.words + first * n_words
    cdef vfloat factors, norms
    cdef intp r, v, word, at = 0, n_together = PARTIAL_WORDS if SHORT_SUMS else 1
    for r in range(QUAD):
        for v in range(width):
            sums[r * 4 + v] = splat_i(-CENTER_BIAS * roundings[r].total)
    while at < n_words:
        for r in range(QUAD):
            for v in range(width):
                partials[r * 4 + v] = start_partial(sums[r * 4 + v])
        for word in range(n_together):
            add_word(partials, words + at, n_words, width, rows, at, word)
        for r in range(QUAD):
            for v in range(width):
                sums[r * 4 + v] = end_partial(sums[r * 4 + v], partials[r * 4 + v])
        at += n_together
    for v in range(width):
        factors, norms = (<vfloat*>lanes.factors)[first + v], (<vfloat*>lanes.norms)[first + v]
        for r in range(QUAD):
            out[r * out_step + v] = (norms + splat_f(roundings[r].norm)) + (
                factors * splat_f(roundings[r].step) * to_floats(sums[r * 4 + v])
            )


cdef inline intp points_at_once(BytePoints points, intp most) noexcept nogil:
    """For short points, reading their scores back from the first-level cache matters most."""
    return 2 * QUAD if points.n_words <= 8 else most


cdef void score_bytes(
    const ByteLanes* lanes, intp first, intp n_vectors, BytePoints points, const int32_t* chosen,
    intp n, vfloat* out,
) noexcept nogil:
    """Write `n_vectors` of squared distances for each chosen point, or for the first n if NULL.

    `out` has room for whole quads of points.
    """
    cdef const int32_t* rows[QUAD]
    cdef const Rounding* roundings[QUAD]
    cdef intp quad, r, index, v, at, width, end, done = 0, n_words = points.n_words
    # So many vectors of centres stay in the first-level cache for all the points.
    cdef intp most = max(2 ** 13 // (n_words * <intp>sizeof(vint)) & -4, 4)
    cdef vfloat* scores
    while done < n_vectors:
        end = min(done + most, n_vectors)
        for quad in range(ceil_div(n, QUAD)):
            for r in range(QUAD):
                index = min(quad * QUAD + r, n - 1)
                index = index if chosen == NULL else chosen[index]
                rows[r], roundings[r] = points.words + index * n_words, points.roundings + index
            v = done
            while v < end:
                scores = out + quad * QUAD * n_vectors + v
                at, width = first + v, BYTE_VECTORS if end - v >= BYTE_VECTORS else 2
                if width == 2:
                    score_byte_quad(lanes, at, 2, rows, roundings, n_words, scores, n_vectors)
                elif n_words == 4:  # a constant length unrolls the loop
                    score_byte_quad(lanes, at, 4, rows, roundings, 4, scores, n_vectors)
                else:
                    score_byte_quad(lanes, at, 4, rows, roundings, n_words, scores, n_vectors)
                v += width
        done = end
