# Choosing subclusters for millions of narrow rows by looking them up.
#
# Once a row has fallen into a cell, the cell remembers the subcluster nearest to its middle. Rows
# in the border, or near a subcluster too small for the cells, are strays, and are searched for.

cdef enum Answer:
    NOT_ASKED
    NO_ANSWER
    FIRST_ENTRY  # and so on, for the other subclusters

cdef double COARSEST_CELL = 0.25  # a cell's variance, as a share of its subcluster's

# One thread's own answers, which are the same as another's, and its working space.
cdef struct Memory:
    uint16_t* answers  # of the cells
    RowSubset missed      # rows whose cell had no subcluster for them
    intp* asked        # the cells among those that had not been asked
    double* middles    # of those cells

cdef struct Memo:
    Cells cells
    Index index
    uint16_t* answer_of  # each subcluster: what a cell nearest to it is to remember
    Searcher* searchers
    Memory* memories


cdef inline bint repays_memo(const Tree* tree, intp n_rows) noexcept nogil:
    cdef intp d = tree.n_features
    return (
        tree.distance == EUCLIDEAN and n_rows >= (1 << 21 if d <= 2 else 1 << 23)
        and repays_grid(tree.n_entries, d, n_rows)
    )


cdef Memo* start_memo(
    const Tree* tree, CFArray entries, intp n_rows, intp chunk_rows, Arena* arena, Threads* threads
) except? NULL nogil:
    """NULL if too many rows would stray. The memo reads the entries' centres while it is used."""
    cdef Memo* memo = <Memo*>allocate(arena, 1, sizeof(Memo))
    cdef Memory* memory
    cdef double served = 0, total = weight_of(tree.root)
    cdef intp i, d = tree.n_features
    cdef double light = 0.05 * total / entries.count  # a few, far out, would make the cells coarse
    if not lay_cells(
        &memo.cells, entries.centers, entries.weights, light, entries.count, d,
        n_rows >> (9 - 2 * d),  # the more features, the more cells it takes to be fine enough
    ):
        return NULL
    cdef double variance = d / (12 * memo.cells.scale * memo.cells.scale)
    memo.answer_of = <uint16_t*>allocate(arena, entries.count, sizeof(uint16_t))
    for i in range(entries.count):
        memo.answer_of[i] = NO_ANSWER
        if variance <= COARSEST_CELL * entries.sse[i] / entries.weights[i]:
            served += entries.weights[i]
            memo.answer_of[i] = FIRST_ENTRY + i
    if served < 0.9 * total:
        return NULL
    build_index(&memo.index, arena, entries.centers, entries.count, d, GRIDDED, False, threads)
    cdef intp n_workers = min(threads.size, <intp>BLOCK_CHUNKS)
    memo.searchers = allocate_searchers(arena, &memo.index, n_workers, chunk_rows)
    memo.memories = <Memory*>allocate(arena, n_workers, sizeof(Memory))
    for i in range(n_workers):
        memory = &memo.memories[i]
        memory.answers = <uint16_t*>allocate_zeroed(arena, memo.cells.count, sizeof(uint16_t))
        allocate_picked(&memory.missed, arena, chunk_rows)
        memory.asked = allocate_indices(arena, chunk_rows)
        memory.middles = allocate_doubles(arena, chunk_rows * d)
    return memo


cdef inline intp recall(
    const Cells* layout, Memory memory, Row* rows, intp n_rows, intp d
) noexcept nogil:
    """Set the slots, or for a row that is missed its cell. Lists those, and returns how many."""
    cdef vfloat transposed[BATCH_VECTORS * CELL_FEATURES]
    cdef vfloat cells[BATCH_VECTORS]
    cdef intp i, n, cell, answer, first = 0, n_missed = 0
    while first < n_rows:
        n = min(n_rows - first, LANE_BATCH)
        find_cells(layout, rows + first, n, transposed, cells, d)
        for i in range(first, first + n):
            fetch_later_row(&rows[i], d)
            cell = <intp>(<float*>cells)[i - first]
            answer = memory.answers[cell]
            rows[i].slot = answer - FIRST_ENTRY
            if answer < FIRST_ENTRY:
                rows[i].slot, memory.missed.places[n_missed] = cell, i
                n_missed += 1
        first += n
    return n_missed


cdef void ask_cells(const Memo* memo, intp worker, const Row* rows, intp n_missed) noexcept nogil:
    """Give an answer to every missed row's cell."""
    cdef Memory memory = memo.memories[worker]
    cdef RowSubset missed = memory.missed
    cdef intp i, cell, n_asked = 0, d = memo.index.n_features
    cdef double* middle
    for i in range(n_missed):
        cell, middle = rows[missed.places[i]].slot, memory.middles + n_asked * d
        if memory.answers[cell] != NOT_ASKED:
            continue
        if write_middle(&memo.cells, cell, middle, d):
            missed.rows[n_asked], memory.asked[n_asked] = Row(middle, NULL, 1, d, 0), cell
            n_asked += 1
        else:
            memory.answers[cell] = NO_ANSWER
    search_rows(&memo.index, &memo.searchers[worker], missed.rows, n_asked, missed.sq_distances)
    for i in range(n_asked):
        memory.answers[memory.asked[i]] = memo.answer_of[missed.rows[i].slot]


cdef intp look_up_rows(const Memo* memo, intp worker, Row* rows, intp n) noexcept nogil:
    """Set the rows' slots. Returns how many strayed: these alone may hold bad values.

    They are left in the worker's `missed`.
    """
    cdef Memory memory = memo.memories[worker]
    cdef RowSubset missed = memory.missed
    cdef intp i, place, answer, n_missed, n_strays = 0, d = memo.index.n_features
    if d == 1:
        n_missed = recall(&memo.cells, memory, rows, n, 1)
    elif d == 2:
        n_missed = recall(&memo.cells, memory, rows, n, 2)
    elif d == 3:
        n_missed = recall(&memo.cells, memory, rows, n, 3)
    else:
        n_missed = recall(&memo.cells, memory, rows, n, 4)
    ask_cells(memo, worker, rows, n_missed)
    for i in range(n_missed):
        place = missed.places[i]
        answer = memory.answers[rows[place].slot]
        rows[place].slot = answer - FIRST_ENTRY
        missed.rows[n_strays], missed.places[n_strays] = rows[place], place
        n_strays += answer == NO_ANSWER
    search_rows(&memo.index, &memo.searchers[worker], missed.rows, n_strays, missed.sq_distances)
    for i in range(n_strays):
        rows[missed.places[i]].slot = missed.rows[i].slot
    return n_strays
