# Phase 1: one scan of the rows, or of another tree's subclusters, into the tree.


cdef intp next_block_rows(const Tree* tree, const Source* source, intp n_left) noexcept nogil:
    """Rows for the next block, or 0 to go on row by row. This alone chooses between the two.

    A block is a fraction of the rows so far, so that the tree it meets is nearly right for it.
    """
    cdef intp n_rows = min(min(tree.n_rows // 2, best_block_rows(tree, source)), n_left)
    if not tree.auto_threshold or tree.n_entries == 0 or n_rows < fewest_block_rows(tree):
        return 0
    # While most rows still become entries, routing them twice is wasted.
    return n_rows if tree.n_rows > tree.n_entries * 5 // 4 else 0


cdef intp insert_some(Block* block, Arena* arena, intp position, Threads* threads) except -1 nogil:
    """Insert rows from `position` on in the fastest way that suits, and return how many."""
    cdef Tree* tree = block.tree
    cdef const Source* source = block.source
    cdef Row rows[CHUNK_ROWS]
    cdef intp i, n_left = source.n_rows - position
    cdef intp n = next_block_rows(tree, source, n_left)
    if n and block.rows == NULL:
        allocate_block(block, arena, threads.size)
    if n:
        note_path(SPARSE_BLOCKS if source.sparse else BLOCKS)
        insert_block(block, position, n, threads)
    else:
        n = min(clamp(2 ** 20 // tree.n_features, 1, 64), n_left)
        if not read_rows(source, position, n, rows, &block.buffers[0]):
            raise_failure(source, block.buffers[0].outcome)
        tree.version += 1
        for i in range(n):
            insert_row(tree, &rows[i], threads)
    tree.n_rows += n
    threads.rows_done += n
    return n


cdef int insert_source(Tree* tree, const Source* source, Threads* threads) except -1 nogil:
    cdef Arena arena = Arena(NULL)
    cdef Block block
    cdef intp position = 0
    memset(&block, 0, sizeof(Block))
    block.tree, block.source = tree, source
    if source.sparse and not tree.keeps_norms:
        keep_norms(tree, tree.root)
    try:
        while position < source.n_rows:
            position += insert_some(&block, &arena, position, threads)
            checkpoint(threads)
    finally:
        free_buffers(block.buffers, BLOCK_CHUNKS)
        free_arena(&arena)
    return 0


cdef int insert_cfs(
    Tree* tree, CFArray cfs, int64_t n_rows, Threads* threads
) except -1 nogil:
    """Another tree's subclusters come sorted by place, so an automatic threshold scatters them."""
    cdef intp i, at = 0, step = scatter_step(cfs.count) if tree.auto_threshold else 1
    tree.version += 1
    for i in range(cfs.count):
        tree.next_tag = at
        if cfs.weights[at] > 0:
            insert_cf(tree, cf_at(cfs, at, tree.n_features), NULL, threads)
        tree.n_rows += n_rows // cfs.count + (i < n_rows % cfs.count)
        at = (at + step) % cfs.count
        if i % 64 == 63:
            checkpoint(threads)
    return 0


cdef int insert_and_track(Tree* tree, CFArray cfs, intp* members, Threads* threads) except -1 nogil:
    """Phase 2: fill an empty tree, and write the subcluster that took each CF, or -1."""
    cdef Arena arena = Arena(NULL)
    cdef Node* leaf
    cdef intp* places
    cdef intp i, place = 0
    try:
        places = allocate_indices(&arena, cfs.count)
        tree.owners = allocate_indices(&arena, cfs.count)
        for i in range(cfs.count):
            tree.owners[i], places[i] = i, -1
        insert_cfs(tree, cfs, cfs.count, threads)
        reabsorb_outliers(tree)
        leaf = tree.first_leaf
        while leaf != NULL:
            for i in range(leaf.count):
                places[leaf.links[i].tag] = place
                place += 1
            leaf = leaf.next
        for i in range(cfs.count):
            members[i] = places[find_owner(tree.owners, i)]
    finally:
        tree.owners = NULL
        free_arena(&arena)
    return 0
