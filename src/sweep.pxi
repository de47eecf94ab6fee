# Insertion by sweeps: a fast path in front of the blocks, for narrow rows and a settled tree.
#
# A block hands each row from the thread that routed it to the one that fills its leaf, which on
# narrow rows costs more than the arithmetic. In a sweep the entries stay put: each slab adds up
# its own rows as offsets from them, and the entries take those sums at the end.

cdef enum:
    SWEEP_SUMS = 1 << 16    # in one slab, which must stay in the cache
    SWEEP_VALUES = 1 << 20  # no less than a block's, which `insert_checked` relies on

cdef struct SweptLeaf:
    Panel panel  # first, since a node's `work` is taken for a panel
    Node* node
    intp first   # where its entries' sums start, in each slab's

cdef struct Sweep:
    Block* block
    SweptLeaf* leaves
    intp n_rows
    intp n_slabs
    intp slab_rows
    intp n_sums       # in each slab: weight, sse and offsets for every entry
    double* sums
    double* refused   # rows that no entry was sure to take, from each slab's first row on
    double* weights   # of those rows
    intp n_refused[BLOCK_CHUNKS]


cdef intp next_sweep_rows(const Tree* tree, const Source* source, intp n_left) noexcept nogil:
    """Rows for the next sweep, or 0. Only D4 can vouch for a row without seeing the others."""
    cdef intp d = tree.n_features, n_rows = min(min(tree.n_rows // 2, SWEEP_VALUES // d), n_left)
    if (
        tree.by_blocks and routes_by_screen(tree, source) and tree.absorption == VARIANCE
        and tree.max_diameter == INFINITY and d <= NARROW
        and 0 < tree.n_entries * (d + 2) <= SWEEP_SUMS and n_rows >= max(32 * tree.n_entries, 4096)
    ):
        return n_rows
    return 0


cdef inline void sum_segment(
    Sweep* sweep, intp slab, const Segment* segment, intp d
) noexcept nogil:
    cdef double* sums = sweep.sums + slab * sweep.n_sums + (<SweptLeaf*>segment.leaf.work).first
    cdef const double* centers = segment.leaf.centers
    cdef double between, threshold = sweep.block.tree.threshold
    cdef const Row* rows = segment.rows
    cdef Row row
    cdef intp i, at
    for i in range(segment.n_rows):
        row = rows[i]
        between = gap(row.values, centers + row.slot * d, d)
        if row.weight * between <= threshold:  # D4 is less, whatever the entry weighs
            add_offset(sums + row.slot * (d + 2), &row, centers + row.slot * d, between, d)
        else:
            at = slab * sweep.slab_rows + sweep.n_refused[slab]
            copy_values(sweep.refused + at * d, row.values, d)
            sweep.weights[at] = row.weight
            sweep.n_refused[slab] += 1


cdef void sweep_slab(void* job, intp slab, intp worker) noexcept nogil:
    cdef Sweep* sweep = <Sweep*>job
    cdef Block* block = sweep.block
    cdef Router* router = &block.routers[worker]
    cdef Segment* segment
    cdef intp i, n, d = block.tree.n_features, done = slab * sweep.slab_rows
    cdef intp end = min(done + sweep.slab_rows, sweep.n_rows)
    memset(sweep.sums + slab * sweep.n_sums, 0, sweep.n_sums * sizeof(double))
    while done < end:
        n = min(block.chunk_rows, end - done)
        if not route_rows(block, router, worker, block.position + done, n):
            return
        for i in range(block.n_segments[worker]):
            segment = &block.segments[worker * block.chunk_rows + i]
            choose_slots(block, router, segment.leaf, segment.rows, segment.n_rows)
            if d == 1:
                sum_segment(sweep, slab, segment, 1)
            elif d == 2:
                sum_segment(sweep, slab, segment, 2)
            elif d == 3:
                sum_segment(sweep, slab, segment, 3)
            elif d == 4:
                sum_segment(sweep, slab, segment, 4)
            else:
                sum_segment(sweep, slab, segment, d)
        done += n


cdef void take_sums(void* job, intp task, intp _worker) noexcept nogil:
    cdef Sweep* sweep = <Sweep*>job
    cdef const Tree* tree = sweep.block.tree
    cdef Node* leaf = sweep.leaves[task].node
    cdef double* sums = sweep.sums + sweep.leaves[task].first
    cdef double* center
    cdef intp i, slab, slot, d = tree.n_features
    for slab in range(1, sweep.n_slabs):
        for i in range(leaf.count * (d + 2)):
            sums[i] += sums[slab * sweep.n_sums + i]
    for slot in range(leaf.count):
        if sums[0] > 0:
            center = sums + 2
            for i in range(d):
                center[i] /= sums[0]
            sums[1] = max(sums[1] - sums[0] * squared_norm(center, d), 0)
            for i in range(d):
                center[i] += center_of(tree, leaf, slot)[i]
            add_to_entry(tree, leaf, slot, Feature(center, sums[0], sums[1]))
        sums += d + 2
    if leaf != tree.root:
        refresh_entry(tree, leaf.parent, leaf.slot)


cdef SweptLeaf* lay_out_leaves(const Tree* tree, Pool* pool) except NULL nogil:
    cdef SweptLeaf* swept = <SweptLeaf*>take(pool, tree.n_leaves, sizeof(SweptLeaf))
    cdef Node* leaf = tree.first_leaf
    cdef intp i, first = 0
    for i in range(tree.n_leaves):
        allocate_route_panel(&swept[i].panel, pool, tree, leaf.count)
        pack_node(&swept[i].panel, leaf)
        swept[i].node, swept[i].first, leaf.work = leaf, first, &swept[i]
        first += leaf.count * (tree.n_features + 2)
        leaf = leaf.next
    return swept


cdef int sweep_rows(
    Block* block, intp position, intp n_rows, Source* left, Pool* pool, Crew* crew
) except -1 nogil:
    """Sets `left` to the rows that are still to be inserted, which live in `pool`."""
    cdef Tree* tree = block.tree
    cdef Sweep sweep
    cdef intp slab, n_left = 0, d = tree.n_features, size = sizeof(double)
    memset(&sweep, 0, sizeof(Sweep))
    block.position = position
    block.chunk_rows = rows_per_chunk(min(n_rows, max_block_rows(block.source)), d)
    sweep.block, sweep.n_rows, sweep.n_sums = block, n_rows, tree.n_entries * (d + 2)
    sweep.n_slabs = clamp(n_rows // (2 * block.chunk_rows), 1, BLOCK_CHUNKS)
    sweep.slab_rows = ceil_div(n_rows, sweep.n_slabs)
    sweep.sums = take_doubles(pool, sweep.n_slabs * sweep.n_sums)
    sweep.refused, sweep.weights = take_doubles(pool, n_rows * d), take_doubles(pool, n_rows)
    prepare_routes(block, pool)
    sweep.leaves = lay_out_leaves(tree, pool)
    run_tasks(crew, sweep_slab, &sweep, sweep.n_slabs, 100.0 * n_rows * (d + 12))
    raise_any_failure(block.source, block.stages, sweep.n_slabs)
    tree.version += 1
    run_tasks(crew, take_sums, &sweep, tree.n_leaves, 16.0 * sweep.n_slabs * sweep.n_sums)
    refresh_upper_levels(tree, tree.root, tree.height)
    for slab in range(sweep.n_slabs):
        position, n_rows = slab * sweep.slab_rows, sweep.n_refused[slab]
        memmove(sweep.refused + n_left * d, sweep.refused + position * d, n_rows * d * size)
        memmove(sweep.weights + n_left, sweep.weights + position, n_rows * size)
        n_left += n_rows
    left[0] = packed_source(sweep.refused, n_left, d)
    left.weights, left.checked = sweep.weights, True
    return 0
