# Insertion by blocks: a fast path in front of the one insertion routine.
# Rows are routed, the leaves are filled, and rows that need a split go in the ordinary way.


cdef void refresh_upper_levels(const Tree* tree, Node* node, intp height) noexcept nogil:
    cdef intp slot
    for slot in range(node.count if height > 2 else 0):
        refresh_upper_levels(tree, node.links[slot].child, height - 1)
        refresh_entry(tree, node, slot)


cdef intp collect_leaf_rows(Block* block, intp n_chunks) noexcept nogil:
    """Chain each leaf's segments in the order of the chunks. Returns how many leaves have any."""
    cdef Segment* segment
    cdef LeafRows* share
    cdef intp chunk, i, n_leaves = 0
    for chunk in reversed(range(n_chunks)):
        for i in range(block.n_segments[chunk]):
            segment = &block.segments[chunk * block.chunk_rows + i]
            if segment.leaf.work == NULL:
                block.leaves[n_leaves] = LeafRows(NULL, 0)
                segment.leaf.work = &block.leaves[n_leaves]
                n_leaves += 1
            share = <LeafRows*>segment.leaf.work
            segment.next, share.segments = share.segments, segment
            share.n_rows += segment.n_rows
    return n_leaves


cdef void put_busy_leaves_first(Block* block, intp n_leaves) noexcept nogil:
    """So that no thread starts a long task when the others are nearly done."""
    cdef intp i, n_busy = 0
    for i in range(n_leaves):
        if block.leaves[i].n_rows * n_leaves > 2 * block.n_rows:
            block.leaves[i], block.leaves[n_busy] = block.leaves[n_busy], block.leaves[i]
            n_busy += 1


cdef intp count_entries(const LeafRows* leaves, intp n_leaves) noexcept nogil:
    cdef intp i, total = 0
    for i in range(n_leaves):
        total += leaves[i].segments.leaf.count
    return total


cdef intp collect_refused(Block* block, intp n_chunks) noexcept nogil:
    """Put the rows that no leaf could take first in `rows`, and return how many."""
    cdef const Segment* segment
    cdef intp chunk, i, r, n = 0
    for chunk in range(n_chunks):
        for i in range(block.n_segments[chunk]):
            segment = &block.segments[chunk * block.chunk_rows + i]
            for r in range(segment.n_rows):
                block.rows[n], n = segment.rows[r], n + 1
    return n


cdef intp offer_block(Block* block, intp n_rows, Threads* threads) except -1 nogil:
    """Let the leaves take what they can without a split. Returns how many rows are left."""
    cdef Tree* tree = block.tree
    cdef Arena arena = Arena(NULL)
    cdef double work = 50.0 * n_rows * (tree.n_features + 12)
    block.n_rows = n_rows
    cdef intp n_chunks = ceil_div(n_rows, rows_per_chunk(n_rows, tree.n_features))
    block.chunk_rows = ceil_div(n_rows, n_chunks)
    try:
        link_parents(tree.root)
        lay_out(block, tree.root, &arena)
        run_tasks(threads, route_chunk, block, n_chunks, work)
    finally:
        free_arena(&arena)
    raise_any_failure(block.source, block.buffers, n_chunks)
    tree.version += 1
    cdef intp n_leaves = collect_leaf_rows(block, n_chunks)
    put_busy_leaves_first(block, n_leaves)
    tree.n_entries -= count_entries(block.leaves, n_leaves)
    run_tasks(threads, fill_leaf, block, n_leaves, work)
    tree.n_entries += count_entries(block.leaves, n_leaves)
    refresh_upper_levels(tree, tree.root, tree.height)
    if tree.n_entries > tree.max_entries:
        keep_entry_budget(tree, threads)
    return collect_refused(block, n_chunks)


cdef inline intp fewest_block_rows(const Tree* tree) noexcept nogil:
    return max(64, tree.n_leaves * 4)


cdef intp insert_refused(Block* block, intp n, intp step, Threads* threads) except -1 nogil:
    """Insert one in every `step` of them in the ordinary way, and return how many are left."""
    cdef intp i, n_left = 0
    for i in range(n):
        if i % step == 0:
            insert_row(block.tree, &block.rows[i], threads)
        else:
            block.rows[n_left], n_left = block.rows[i], n_left + 1
        if i % 64 == 63:
            checkpoint(threads)
    return n_left


cdef int insert_block(Block* block, intp position, intp n_rows, Threads* threads) except -1 nogil:
    """Rows from a new region are mostly refused. A few of them make room for the rest."""
    block.position, block.is_read = position, False
    cdef intp n_left = offer_block(block, n_rows, threads)
    cdef bint pays = block.screens
    block.is_read = True
    while pays and n_left > 2 * fewest_block_rows(block.tree):
        note_path(REROUTED)
        n_rows = insert_refused(block, n_left, REFUSED_SAMPLE, threads)
        n_left = offer_block(block, n_rows, threads)
        pays = 4 * n_left < 3 * n_rows
    return insert_refused(block, n_left, 1, threads)
