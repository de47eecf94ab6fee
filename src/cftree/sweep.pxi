# Insertion by sweeps: a fast path in front of the blocks, for narrow rows and a settled tree.
#
# A block hands each row from the thread that routed it to the one that fills its leaf, which on
# narrow rows costs more than the arithmetic. In a sweep the entries stay put: each part adds up
# its own rows as offsets from them, and the entries take those sums at the end. A sweep is one
# round of rows routed down the tree, or many rounds looked up in a memo.

cdef enum:
    SWEEP_SUMS = 1 << 16    # in one part, to stay in the cache; so a memo needs only 16 bits
    ROUND_VALUES = 1 << 20  # no less than a block's, which `insert_checked` relies on
    MOST_WAITING = 4096     # refused rows that may wait for another round

cdef struct SweptLeaf:
    PackedCenters packed  # first, since a node's `work` is taken for a panel
    Node* node
    intp first   # the place of its first entry among all

cdef struct Sweep:
    Block* block
    Memo* memo        # or NULL, to route the rows down the tree
    SweptLeaf* leaves
    CFArray entries
    intp start        # the position of the first round
    intp round_rows
    intp n_parts
    intp part_rows
    intp n_sums       # in each part: weight, sse and offsets for every entry
    double* sums
    double* refused   # rows that no entry was sure to take: those waiting, then room for each part
    double* weights   # of those rows
    intp n_waiting
    intp n_refused[BLOCK_CHUNKS]
    intp n_strays[BLOCK_CHUNKS]


cdef intp next_round_rows(const Tree* tree, const Source* source, intp n_left) noexcept nogil:
    """Rows for a sweep's round, or 0. Only D4 can vouch for a row without seeing the others."""
    cdef intp d = tree.n_features, n_rows = min(min(tree.n_rows // 2, ROUND_VALUES // d), n_left)
    if (
        tree.auto_threshold and not source.sparse and tree.absorption == VARIANCE
        and tree.max_diameter == INFINITY and d <= NARROW
        and 0 < tree.n_entries * (d + 2) <= SWEEP_SUMS and n_rows >= max(32 * tree.n_entries, 4096)
    ):
        return n_rows
    return 0


cdef inline void sum_rows_of_width(
    Sweep* sweep, intp part, intp first_entry, const Row* rows, intp n, intp d
) noexcept nogil:
    cdef double* sums = sweep.sums + part * sweep.n_sums + first_entry * (d + 2)
    cdef const double* centers = sweep.entries.centers + first_entry * d
    cdef double sq_apart, threshold = sweep.block.tree.threshold
    cdef Row row
    cdef intp i, at
    for i in range(n):
        row = rows[i]
        sq_apart = sq_distance(row.values, centers + row.slot * d, d)
        if row.weight * sq_apart <= threshold:  # D4 is less, whatever the entry weighs
            add_offset(sums + row.slot * (d + 2), &row, centers + row.slot * d, sq_apart, d)
        else:
            at = sweep.n_waiting + part * sweep.part_rows + sweep.n_refused[part]
            copy_values(sweep.refused + at * d, row.values, d)
            sweep.weights[at] = row.weight
            sweep.n_refused[part] += 1


cdef void sum_rows(
    Sweep* sweep, intp part, intp first_entry, const Row* rows, intp n
) noexcept nogil:
    """The rows' slots count from `first_entry`."""
    cdef intp d = sweep.block.tree.n_features
    if d == 1:
        sum_rows_of_width(sweep, part, first_entry, rows, n, 1)
    elif d == 2:
        sum_rows_of_width(sweep, part, first_entry, rows, n, 2)
    elif d == 3:
        sum_rows_of_width(sweep, part, first_entry, rows, n, 3)
    elif d == 4:
        sum_rows_of_width(sweep, part, first_entry, rows, n, 4)
    else:
        sum_rows_of_width(sweep, part, first_entry, rows, n, d)


cdef bint sweep_by_tree(Sweep* sweep, intp part, intp worker, intp position, intp n) noexcept nogil:
    cdef Block* block = sweep.block
    cdef Router* router = &block.routers[worker]
    cdef Segment* segment
    cdef intp i
    if not route_rows(block, router, worker, position, n):
        return False
    for i in range(block.n_segments[worker]):
        segment = &block.segments[worker * block.chunk_rows + i]
        choose_slots(block, router, segment.leaf, segment.rows, segment.n_rows)
        sum_rows(sweep, part, (<SweptLeaf*>segment.leaf.work).first, segment.rows, segment.n_rows)
    return True


cdef bint sweep_by_memo(Sweep* sweep, intp part, intp worker, intp position, intp n) noexcept nogil:
    cdef Block* block = sweep.block
    cdef Row* rows = block.routers[worker].unsorted
    cdef ReadBuffer* buffer = &block.buffers[worker]
    if not read_unchecked(block.source, position, n, rows, buffer):
        return False
    cdef intp n_strays = look_up_rows(sweep.memo, worker, rows, n)
    if not check_read_rows(block.source, sweep.memo.memories[worker].missed.rows, n_strays, buffer):
        return False
    sweep.n_strays[part] += n_strays
    sum_rows(sweep, part, 0, rows, n)
    return True


cdef void sweep_slab(void* job, intp part, intp worker) noexcept nogil:
    cdef Sweep* sweep = <Sweep*>job
    cdef intp n, position = sweep.block.position + part * sweep.part_rows
    cdef intp end = min(position + sweep.part_rows, sweep.block.position + sweep.round_rows)
    cdef bint is_read = True
    if sweep.block.position == sweep.start:
        memset(sweep.sums + part * sweep.n_sums, 0, sweep.n_sums * sizeof(double))
    while position < end and is_read:
        n = min(sweep.block.chunk_rows, end - position)
        if sweep.memo == NULL:
            is_read = sweep_by_tree(sweep, part, worker, position, n)
        else:
            is_read = sweep_by_memo(sweep, part, worker, position, n)
        position += n


cdef bint run_round(Sweep* sweep, Threads* threads) except -1 nogil:
    """True if the entries suited the rows well enough to stay put for another round."""
    cdef intp part, n, at, n_strays = 0, start = sweep.n_waiting, d = sweep.block.tree.n_features
    memset(sweep.n_refused, 0, sizeof(sweep.n_refused))
    memset(sweep.n_strays, 0, sizeof(sweep.n_strays))
    run_tasks(threads, sweep_slab, sweep, sweep.n_parts, 100.0 * sweep.round_rows * (d + 12))
    raise_any_failure(sweep.block.source, sweep.block.buffers, sweep.n_parts)
    for part in range(sweep.n_parts):
        at, n = start + part * sweep.part_rows, sweep.n_refused[part]
        memmove(sweep.refused + sweep.n_waiting * d, sweep.refused + at * d, n * d * sizeof(double))
        memmove(sweep.weights + sweep.n_waiting, sweep.weights + at, n * sizeof(double))
        sweep.n_waiting += n
        n_strays += sweep.n_strays[part]
    sweep.block.position += sweep.round_rows
    threads.rows_done += sweep.round_rows - (sweep.n_waiting - start)
    return sweep.n_waiting <= MOST_WAITING and 8 * n_strays <= sweep.round_rows


cdef void take_sums(void* job, intp task, intp _worker) noexcept nogil:
    cdef Sweep* sweep = <Sweep*>job
    cdef const Tree* tree = sweep.block.tree
    cdef Node* leaf = sweep.leaves[task].node
    cdef intp i, part, slot, d = tree.n_features
    cdef double* sums = sweep.sums + sweep.leaves[task].first * (d + 2)
    cdef double* center
    for part in range(1, sweep.n_parts):
        for i in range(leaf.count * (d + 2)):
            sums[i] += sums[part * sweep.n_sums + i]
    for slot in range(leaf.count):
        if sums[0] > 0:
            center = sums + 2
            for i in range(d):
                center[i] /= sums[0]
            sums[1] = max(sums[1] - sums[0] * squared_norm(center, d), 0)
            for i in range(d):
                center[i] += center_of(tree, leaf, slot)[i]
            add_to_entry(tree, leaf, slot, CF(center, sums[0], sums[1]))
        sums += d + 2
    if leaf != tree.root:
        refresh_entry(tree, leaf.parent, leaf.slot)


cdef SweptLeaf* lay_out_leaves(const Tree* tree, Arena* arena) except NULL nogil:
    cdef SweptLeaf* swept = <SweptLeaf*>allocate(arena, tree.n_leaves, sizeof(SweptLeaf))
    cdef Node* leaf = tree.first_leaf
    cdef intp i, first = 0
    for i in range(tree.n_leaves):
        allocate_packed_node(&swept[i].packed, arena, tree, leaf.count)
        pack_node(&swept[i].packed, leaf)
        swept[i].node, swept[i].first, leaf.work = leaf, first, &swept[i]
        first += leaf.count
        leaf = leaf.next
    return swept


cdef int prepare_sweep(Sweep* sweep, Block* block, intp round_rows, Arena* arena) except -1 nogil:
    cdef const Tree* tree = block.tree
    cdef intp d = tree.n_features, n = tree.n_entries
    memset(sweep, 0, sizeof(Sweep))
    block.chunk_rows = rows_per_chunk(min(round_rows, max_block_rows(block.source)), d)
    sweep.block, sweep.round_rows, sweep.n_sums = block, round_rows, n * (d + 2)
    sweep.n_parts = clamp(round_rows // (2 * block.chunk_rows), 1, BLOCK_CHUNKS)
    sweep.part_rows = ceil_div(round_rows, sweep.n_parts)
    sweep.sums = allocate_doubles(arena, sweep.n_parts * sweep.n_sums)
    sweep.refused = allocate_doubles(arena, (MOST_WAITING + round_rows + BLOCK_CHUNKS) * d)
    sweep.weights = allocate_doubles(arena, MOST_WAITING + round_rows + BLOCK_CHUNKS)
    copy_entries(tree, &sweep.entries, arena)
    prepare_routes(block, arena)
    sweep.leaves = lay_out_leaves(tree, arena)
    return 0


cdef intp sweep_rows(
    Block* block, intp position, intp round_rows, Source* left, Arena* arena, Threads* threads
) except -1 nogil:
    """Returns how many rows it read. `left`, in `arena`, are those still to be inserted."""
    cdef Tree* tree = block.tree
    cdef Sweep sweep
    cdef intp d = tree.n_features, end = min(position + 2 * tree.n_rows, block.source.n_rows)
    prepare_sweep(&sweep, block, round_rows, arena)
    block.position = sweep.start = position
    if position >= block.next_memo and repays_memo(tree, end - position):
        block.next_memo = end  # even if this one ends early, so that few are ever wasted
        sweep.memo = start_memo(
            tree, sweep.entries, end - position, block.chunk_rows, arena, threads
        )
    while run_round(&sweep, threads) and sweep.memo != NULL and block.position < end:
        sweep.round_rows = min(round_rows, end - block.position)
        checkpoint(threads)
    tree.version += 1
    run_tasks(threads, take_sums, &sweep, tree.n_leaves, 16.0 * sweep.n_parts * sweep.n_sums)
    refresh_upper_levels(tree, tree.root, tree.height)
    tree.n_rows += block.position - position - sweep.n_waiting
    left[0] = packed_source(sweep.refused, sweep.n_waiting, d)
    left.weights, left.checked = sweep.weights, True
    return block.position - position
