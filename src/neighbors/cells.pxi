# Cells over the space that some centres fill, for rows of up to four features.
#
# Their frame has a cell's sides for its units, and whole numbers at the cells' middles.

cdef enum:
    CELL_FEATURES = 4
    MOST_CELLS = 1 << 20
    FINEST = 4096  # cells across the centres: float32 must place a row to a 200th of one

cdef struct Cells:
    intp count
    double origin[CELL_FEATURES]
    double scale               # cells to a unit, along the widest feature
    double stretches[CELL_FEATURES]  # what multiplies that along each
    intp margin                # cells before the origin, the border included
    intp sides[CELL_FEATURES]  # the first and last of each, the border, stand for all beyond


cdef bint lay_cells(
    Cells* cells, const double* centers, const double* weights, intp n, intp d, intp most,
    bint are_square,
) noexcept nogil:
    """Cover the centres that have weight, and half their spacing more. False at extreme scales.

    Unless they are square, there are as many along each feature.
    """
    cdef double extents[CELL_FEATURES]
    cdef double low, high, margin, widest = 0, largest = 0
    cdef intp i, feature
    for feature in range(d):
        low, high = INFINITY, -INFINITY
        for i in range(n):
            if weights[i] > 0:
                low, high = min(low, centers[i * d + feature]), max(high, centers[i * d + feature])
        cells.origin[feature], extents[feature] = low, high - low
        widest, largest = max(widest, high - low), max(largest, fabs(low), fabs(high))
    if widest < 1e-130 or largest > 1e100:  # squares may underflow, or a cell hold a bad value
        return False
    for feature in range(d):
        cells.stretches[feature] = (
            1 if are_square else widest / max(extents[feature], 1e-15 * widest)
        )
        extents[feature] *= cells.stretches[feature]
    margin = 0.5 * widest * n ** (-1.0 / d)
    cells.scale, cells.count = FINEST / widest, MOST_CELLS + 1
    while cells.count > min(most, <intp>MOST_CELLS):
        cells.scale *= 0.97
        cells.margin, cells.count = 1 + <intp>(margin * cells.scale + 0.5), 1
        for feature in range(d):
            cells.sides[feature] = <intp>(extents[feature] * cells.scale + 1.5) + 2 * cells.margin
            cells.count *= cells.sides[feature]
    return True


cdef inline void find_cells(
    const Cells* shared, const Row* rows, intp n, vfloat* found, intp d
) noexcept nogil:
    """Write the numbers of the cells of one batch of rows."""
    cdef vfloat transposed[BATCH_VECTORS * CELL_FEATURES]
    cdef Cells cells = shared[0]
    cdef vfloat rounder = splat_f(1.5 * 2 ** 23)  # a sum with it has no fraction
    cdef vfloat step, number, side
    cdef intp i, half, feature
    for i in range(ceil_div(n, LANE_ROWS)):
        transpose_rows(
            cells.origin, cells.scale, rows + i * LANE_ROWS, n - i * LANE_ROWS,
            <float*>(transposed + 2 * i * d), d,
        )
    for i in range(ceil_div(n, LANE_ROWS)):
        for half in range(2):
            number = splat_f(0)
            for feature in range(d):
                side = splat_f(cells.sides[feature])
                step = transposed[2 * (i * d + feature) + half] * splat_f(cells.stretches[feature])
                step = step + splat_f(cells.margin)
                step = min_f(max_f(step, splat_f(0)), side - splat_f(1))  # NaN becomes 0
                number = number * side + (step + rounder - rounder)
            found[2 * i + half] = number


cdef inline void fetch_later_row(const Row* row, intp d) noexcept nogil:
    """Narrow rows mostly lie in runs, and those some batches on are not yet listed."""
    prefetch(row.values + 4 * LANE_BATCH * d)
