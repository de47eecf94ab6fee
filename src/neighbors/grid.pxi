# Narrow rows against many centres: each cell lists the few that can be nearest within it.
#
# Boxes of cells are halved until their candidates fit in one list. Rows in the border, in a cell
# with too many candidates, or all but tied are left in doubt.

cdef enum:
    MOST_LISTED = 16
    MOST_HALVINGS = 20 + CELL_FEATURES  # of MOST_CELLS, in sides that need not be even

cdef struct Grid:
    Cells cells
    intp n_features
    uint16_t* list_of   # each cell. List 0 is empty, which leaves every row in doubt
    double* lists       # the candidates feature by feature, then their indices
    intp n_lists
    intp most_lists
    intp tests_left     # of a candidate against a box. Centres in a line would take billions

cdef struct Box:
    intp starts[CELL_FEATURES]
    intp ends[CELL_FEATURES]

cdef struct Candidate:
    double center[CELL_FEATURES]  # padded with zeros
    intp index


cdef inline intp list_length(intp d) noexcept nogil:
    return MOST_LISTED if d > 2 else MOST_LISTED // 2


cdef inline double* list_at(const Grid* grid, intp number, intp d) noexcept nogil:
    return grid.lists + number * (d + 1) * list_length(d)


cdef inline intp cells_wanted(intp n_centers, intp d) noexcept nogil:
    return min(n_centers * (32 if d <= 2 else 256 if d == 3 else 2048), <intp>MOST_CELLS)


cdef inline bint repays_grid(intp n_centers, intp d, int64_t n_rows) noexcept nogil:
    return (
        d <= CELL_FEATURES and (48 if d <= 2 else 64) <= n_centers <= MOST_CELLS >> (2 * d + 1)
        and n_rows >= 2 * cells_wanted(n_centers, d)
    )


cdef intp keep_candidates(
    const Grid* grid, const Box* box, const Candidate* candidates, intp n, Candidate* kept
) noexcept nogil:
    """Drop those that the one nearest the box's middle beats at every corner."""
    cdef double middle[CELL_FEATURES]
    cdef double widths[CELL_FEATURES]
    cdef double to_middle, reach, side, least = INFINITY, diagonal = 0
    cdef intp i, feature, best = 0, n_kept = 0
    for feature in range(CELL_FEATURES):
        middle[feature] = widths[feature] = 0
    for feature in range(grid.n_features):
        side = 1 / (grid.cells.scale * grid.cells.stretches[feature])
        middle[feature] = grid.cells.origin[feature] + side * (
            0.5 * (box.starts[feature] + box.ends[feature] - 1) - grid.cells.margin
        )
        widths[feature] = 1e-15 * fabs(middle[feature]) + side * (
            box.ends[feature] - box.starts[feature] + 0.01  # for misplaced rows
        )
        diagonal += widths[feature] ** 2
    for i in range(n):
        to_middle = sq_distance(candidates[i].center, middle, CELL_FEATURES)
        if to_middle < least:
            least, best = to_middle, i
    for i in range(n):
        reach = least + 2e-14 * (least + diagonal)  # rounding may swap two so close
        for feature in range(CELL_FEATURES):
            reach += widths[feature] * fabs(
                candidates[i].center[feature] - candidates[best].center[feature]
            )
        kept[n_kept] = candidates[i]
        n_kept += sq_distance(candidates[i].center, middle, CELL_FEATURES) <= reach
    return n_kept


cdef void add_list(Grid* grid, const Candidate* candidates, intp n) noexcept nogil:
    cdef intp i, feature, d = grid.n_features, length = list_length(d)
    cdef double* values = list_at(grid, grid.n_lists, d)
    for i in range(length):
        for feature in range(d):
            values[feature * length + i] = candidates[i].center[feature] if i < n else 1e150
        (<int32_t*>(values + d * length))[i] = candidates[i].index if i < n else 0
    grid.n_lists += 1


cdef void give_newest_list(Grid* grid, const Box* box, intp feature, intp cell) noexcept nogil:
    """To the box's cells, of which `cell` has fixed the steps before `feature`."""
    cdef intp step, first = cell * grid.cells.sides[feature]
    if feature + 1 < min(grid.n_features, <intp>CELL_FEATURES):
        for step in range(box.starts[feature], box.ends[feature]):
            give_newest_list(grid, box, feature + 1, first + step)
    else:
        for step in range(box.starts[feature], box.ends[feature]):
            grid.list_of[first + step] = grid.n_lists - 1


cdef void list_box(Grid* grid, const Box* box, Candidate* candidates, intp n) noexcept nogil:
    """The candidates have room after them, for those of every box within."""
    cdef Box halves[2]
    cdef intp feature, half, n_kept, axis = 0
    if n <= list_length(grid.n_features):
        add_list(grid, candidates, n)
        give_newest_list(grid, box, 0, 0)
        return
    for feature in range(grid.n_features):
        if box.ends[feature] - box.starts[feature] > box.ends[axis] - box.starts[axis]:
            axis = feature
    halves[0] = halves[1] = box[0]
    halves[0].ends[axis] = halves[1].starts[axis] = (box.starts[axis] + box.ends[axis]) // 2
    for half in range(2 if box.ends[axis] - box.starts[axis] > 1 else 0):
        if grid.n_lists < grid.most_lists and grid.tests_left > 0:
            grid.tests_left -= n
            n_kept = keep_candidates(grid, &halves[half], candidates, n, candidates + n)
            list_box(grid, &halves[half], candidates + n, n_kept)


cdef Grid* lay_grid(
    Arena* arena, const double* centers, const double* weights, intp n, intp d, bint are_square
) except? NULL nogil:
    """Over the centres of weight 1, though the others are candidates too. NULL if that fails."""
    cdef Grid* grid = <Grid*>allocate_zeroed(arena, 1, sizeof(Grid))
    cdef Cells* cells = &grid.cells
    cdef Box box
    cdef intp i, feature, list_bytes = (d + 1) * list_length(d) * sizeof(double)
    # Long cells may cross several codes of a column, and have all their centres as candidates.
    cdef intp n_cells = cells_wanted(n, d) * (1 if are_square else 8)
    if not lay_cells(cells, centers, weights, n, d, n_cells, are_square):
        return NULL
    grid.n_features, grid.most_lists = d, min(cells.count, 2 ** 16, GRID_BYTES // list_bytes)
    grid.tests_left = 128 * n + 3 * cells.count
    grid.list_of = <uint16_t*>allocate_zeroed(arena, cells.count, sizeof(uint16_t))
    grid.lists = <double*>allocate(arena, grid.most_lists, list_bytes)
    cdef Candidate* candidates = <Candidate*>allocate(
        arena, (MOST_HALVINGS + 1) * n, sizeof(Candidate)
    )
    memset(candidates, 0, n * sizeof(Candidate))
    for feature in range(CELL_FEATURES):
        box.starts[feature], box.ends[feature] = cells.margin, cells.margin + 1
    for feature in range(d):
        box.starts[feature], box.ends[feature] = 1, cells.sides[feature] - 1
        for i in range(n):
            candidates[i].index = i
            candidates[i].center[feature] = centers[i * d + feature]
    add_list(grid, NULL, 0)
    list_box(grid, &box, candidates, n)
    return grid


cdef inline uint64_t nearest_listed(const double* values, const double* row, intp d) noexcept nogil:
    """A bit for the nearest candidate, and for any that rounding could make as near."""
    cdef vdouble totals[MOST_LISTED]
    score_few(values, list_length(d), row, totals, d)
    return lanes_at_most(totals, list_length(d), least_of(totals, list_length(d)) * TIE_MARGIN)


cdef inline uint64_t match_listed(
    const Grid* grid, const double* centers, Row* rows, intp n_rows, double* sq_distances, intp d
) noexcept nogil:
    """Each step has a loop of its own, short enough for the processor to overlap many rows."""
    cdef vfloat cells[BATCH_VECTORS]
    cdef const double* lists[LANE_BATCH]
    cdef uint64_t found[LANE_BATCH]
    cdef size_t i, place, n = min(n_rows, LANE_BATCH), length = list_length(d)
    cdef uint64_t in_doubt = 0
    find_cells(&grid.cells, rows, n, cells, d)
    for i in range(n):
        fetch_later_row(&rows[i], d)
        lists[i] = list_at(grid, grid.list_of[<int32_t>(<float*>cells)[i]], d)
    for i in range(n):
        found[i] = nearest_listed(lists[i], rows[i].values, d)
    for i in range(n):
        place = lowest_bit(found[i] | <uint64_t>1 << (length - 1))
        rows[i].slot = (<const int32_t*>(lists[i] + d * length))[place]
        if found[i] >> place != 1:
            in_doubt |= <uint64_t>1 << i
    for i in range(n):
        sq_distances[i] = sq_distance(rows[i].values, centers + rows[i].slot * d, d)
    return in_doubt


cdef uint64_t match_in_grid(
    const Grid* grid, const double* centers, Row* rows, intp n_rows, double* sq_distances
) noexcept nogil:
    """Search for one batch of the rows. Returns a bit for each still in doubt."""
    if grid.n_features == 1:
        return match_listed(grid, centers, rows, n_rows, sq_distances, 1)
    if grid.n_features == 2:
        return match_listed(grid, centers, rows, n_rows, sq_distances, 2)
    if grid.n_features == 3:
        return match_listed(grid, centers, rows, n_rows, sq_distances, 3)
    return match_listed(grid, centers, rows, n_rows, sq_distances, 4)
