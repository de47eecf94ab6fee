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
    cdef Row* rows = block.by_leaf
    cdef intp chunk, i, n_leaves = 0
    for chunk in reversed(range(n_chunks)):
        for i in range(block.n_segments[chunk]):
            segment = &block.segments[chunk * block.chunk_rows + i]
            if segment.leaf.work == NULL:
                block.leaves[n_leaves] = LeafRows(NULL, NULL, 0, False)
                segment.leaf.work = &block.leaves[n_leaves]
                n_leaves += 1
            share = segment.share = <LeafRows*>segment.leaf.work
            segment.next, share.segments = share.segments, segment
            share.n_rows += segment.n_rows
    for i in range(n_leaves):
        block.leaves[i].rows = rows
        rows += block.leaves[i].n_rows
    return n_leaves


cdef intp count_entries(const LeafRows* leaves, intp n_leaves) noexcept nogil:
    cdef intp i, total = 0
    for i in range(n_leaves):
        total += leaves[i].segments.leaf.count
    return total


cdef int insert_block(Block* block, intp position, intp n_rows, Threads* threads) except -1 nogil:
    cdef Tree* tree = block.tree
    cdef Arena arena = Arena(NULL)
    cdef Segment* segment
    cdef double work = 50.0 * n_rows * (tree.n_features + 12)
    cdef intp chunk, i, r
    block.position, block.n_rows = position, n_rows
    block.chunk_rows = rows_per_chunk(n_rows, tree.n_features)
    cdef intp n_chunks = ceil_div(n_rows, block.chunk_rows)
    try:
        link_parents(tree.root)
        lay_out(block, tree.root, &arena)
        run_tasks(threads, route_chunk, block, n_chunks, work)
    finally:
        free_arena(&arena)
    raise_any_failure(block.source, block.buffers, n_chunks)
    tree.version += 1
    cdef intp n_leaves = collect_leaf_rows(block, n_chunks)
    tree.n_entries -= count_entries(block.leaves, n_leaves)
    run_tasks(threads, fill_leaf, block, n_leaves, work)
    tree.n_entries += count_entries(block.leaves, n_leaves)
    refresh_upper_levels(tree, tree.root, tree.height)
    if tree.n_entries > tree.max_entries:
        keep_entry_budget(tree, threads)
    for chunk in range(n_chunks):
        for i in range(block.n_segments[chunk]):
            segment = &block.segments[chunk * block.chunk_rows + i]
            for r in range(segment.n_rows if segment.share.has_refused else 0):
                if segment.rows[r].weight:
                    insert_row(tree, &segment.rows[r], threads)
        checkpoint(threads)
    return 0
