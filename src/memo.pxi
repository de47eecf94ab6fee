# Choosing subclusters for millions of narrow rows by looking them up.
#
# Once a row has fallen into a cell, the cell remembers the subcluster nearest to its middle. Rows
# in the border, or near a subcluster too small for the cells, are strays, and are searched for.

cdef enum:
    MEMO_ROWS = 1 << 21  # fewer hardly repay the filling of a million cells

cdef enum Answer:
    NOT_ASKED
    NO_ANSWER
    FIRST_ENTRY  # and so on, for the other subclusters

cdef double COARSEST_CELL = 0.25  # a cell's variance, as a share of its subcluster's

cdef struct Memo:
    Cells cells
    Index index
    uint16_t* answers  # of the cells. Threads may write one together, but then write the same
    uint16_t* answer_of  # each subcluster: what a cell nearest to it is to remember
    Searcher* searchers
    Picked* missed     # for each thread, rows whose cell had no subcluster for them
    intp** asked       # likewise, the cells among those that are yet to be asked
    double** middles   # and their middles


cdef Memo* start_memo(
    const Tree* tree, Features entries, intp n_rows, intp chunk_rows, Pool* pool, Crew* crew
) except? NULL nogil:
    """NULL if too many rows would stray. The memo reads the entries' centres while it is used."""
    cdef Memo* memo = <Memo*>take(pool, 1, sizeof(Memo))
    cdef double served = 0, total = weight_of(tree.root)
    cdef intp i, d = tree.n_features
    cdef double light = 0.05 * total / entries.count  # a few, far out, would make the cells coarse
    if not repays_grid(entries.count, d, n_rows) or not lay_cells(
        &memo.cells, entries.centers, entries.weights, light, entries.count, d,
        n_rows // (2 if d == 4 else 8),
    ):
        return NULL
    cdef double variance = d / (12 * memo.cells.scale * memo.cells.scale)
    memo.answer_of = <uint16_t*>take(pool, entries.count, sizeof(uint16_t))
    for i in range(entries.count):
        memo.answer_of[i] = NO_ANSWER
        if variance <= COARSEST_CELL * entries.sse[i] / entries.weights[i]:
            served += entries.weights[i]
            memo.answer_of[i] = FIRST_ENTRY + i
    if served < 0.9 * total:
        return NULL
    memo.answers = <uint16_t*>take_zeroed(pool, memo.cells.count, sizeof(uint16_t))
    build_index(&memo.index, pool, entries.centers, entries.count, d, GRIDDED, False, crew)
    memo.searchers = allocate_searchers(pool, &memo.index, crew.size, chunk_rows)
    memo.missed = <Picked*>take(pool, crew.size, sizeof(Picked))
    memo.asked = <intp**>take(pool, crew.size, sizeof(intp*))
    memo.middles = <double**>take(pool, crew.size, sizeof(double*))
    for i in range(crew.size):
        allocate_picked(&memo.missed[i], pool, chunk_rows)
        memo.asked[i] = take_indices(pool, chunk_rows)
        memo.middles[i] = take_doubles(pool, chunk_rows * d)
    return memo


cdef inline intp recall(
    const Memo* memo, Row* rows, intp n_rows, intp* missed, intp d
) noexcept nogil:
    """Set the slots, or for a row that is missed its cell. Lists those, and returns how many."""
    cdef vfloat turned[BATCH_VECTORS * CELL_FEATURES]
    cdef vfloat cells[BATCH_VECTORS]
    cdef const uint16_t* answers = memo.answers
    cdef intp i, n, cell, answer, first = 0, n_missed = 0
    while first < n_rows:
        n = min(n_rows - first, LANE_BATCH)
        find_cells(&memo.cells, rows + first, n, turned, cells, d)
        for i in range(first, first + n):
            fetch_later_row(&rows[i], d)
            cell = <intp>(<float*>cells)[i - first]
            answer = answers[cell]
            rows[i].slot = answer - FIRST_ENTRY
            if answer < FIRST_ENTRY:
                rows[i].slot, missed[n_missed] = cell, i
                n_missed += 1
        first += n
    return n_missed


cdef void ask_cells(const Memo* memo, intp worker, const Row* rows, intp n_missed) noexcept nogil:
    """Give an answer to every missed row's cell."""
    cdef Picked missed = memo.missed[worker]
    cdef intp i, cell, n_asked = 0, d = memo.index.n_features
    cdef intp* asked = memo.asked[worker]
    cdef double* middle
    for i in range(n_missed):
        cell, middle = rows[missed.places[i]].slot, memo.middles[worker] + n_asked * d
        if memo.answers[cell] != NOT_ASKED:
            continue
        if write_middle(&memo.cells, cell, middle, d):
            missed.rows[n_asked], asked[n_asked] = Row(middle, NULL, 1, d, 0), cell
            n_asked += 1
        else:
            memo.answers[cell] = NO_ANSWER
    search_rows(&memo.index, &memo.searchers[worker], missed.rows, n_asked, missed.gaps)
    for i in range(n_asked):
        memo.answers[asked[i]] = memo.answer_of[missed.rows[i].slot]


cdef intp look_up_rows(const Memo* memo, intp worker, Row* rows, intp n) noexcept nogil:
    """Set the rows' slots. Returns how many strayed: these alone may hold bad values.

    They are left in the worker's `missed`.
    """
    cdef Picked missed = memo.missed[worker]
    cdef intp i, place, answer, n_missed, n_strays = 0, d = memo.index.n_features
    if d == 1:
        n_missed = recall(memo, rows, n, missed.places, 1)
    elif d == 2:
        n_missed = recall(memo, rows, n, missed.places, 2)
    elif d == 3:
        n_missed = recall(memo, rows, n, missed.places, 3)
    else:
        n_missed = recall(memo, rows, n, missed.places, 4)
    ask_cells(memo, worker, rows, n_missed)
    for i in range(n_missed):
        place = missed.places[i]
        answer = memo.answers[rows[place].slot]
        rows[place].slot = answer - FIRST_ENTRY
        missed.rows[n_strays], missed.places[n_strays] = rows[place], place
        n_strays += answer == NO_ANSWER
    search_rows(&memo.index, &memo.searchers[worker], missed.rows, n_strays, missed.gaps)
    for i in range(n_strays):
        rows[missed.places[i]].slot = missed.rows[i].slot
    return n_strays
