# Phase 1: one scan of the rows, or of another tree's subclusters, into the tree.


cdef intp next_block_rows(const Tree* tree, const Source* source, intp n_left) noexcept nogil:
    """Rows for the next block, or 0 to go on row by row.

    A block is a fraction of the rows so far, so that the tree it meets is nearly right for it.
    """
    cdef intp n_rows = min(min(tree.n_rows // 2, best_block_rows(tree, source)), n_left)
    if not tree.by_blocks or tree.n_entries == 0 or n_rows < max(64, tree.n_leaves * 4):
        return 0
    # While most rows still become entries, routing them twice is wasted.
    return n_rows if tree.n_rows > tree.n_entries * 5 // 4 else 0


cdef intp insert_some(
    Block* block, Pool* pool, intp position, bint may_sweep, Crew* crew
) except -1 nogil:
    """Insert rows from `position` on in the fastest way that suits, and return how many."""
    cdef Tree* tree = block.tree
    cdef const Source* source = block.source
    cdef Row rows[CHUNK_ROWS]
    cdef intp i, n_left = source.n_rows - position
    cdef intp n_swept = next_round_rows(tree, source, n_left) if may_sweep else 0
    cdef intp n = n_swept or next_block_rows(tree, source, n_left)
    if n and block.rows == NULL:
        allocate_block(block, pool, crew.size)
    if n_swept:
        return insert_sweep(block, position, n, crew)
    if n:
        insert_block(block, position, n, crew)
    else:
        n = min(clamp(2 ** 20 // tree.n_features, 1, 64), n_left)
        if not read_rows(source, position, n, rows, &block.stages[0]):
            raise_failure(source, block.stages[0].outcome)
        tree.version += 1
        for i in range(n):
            insert_row(tree, &rows[i], crew)
    tree.n_rows += n
    crew.rows_done += n
    return n


cdef intp insert_sweep(Block* block, intp position, intp round_rows, Crew* crew) except -1 nogil:
    cdef Pool pool = Pool(NULL)
    cdef Source refused
    cdef intp n_rows
    try:
        n_rows = sweep_rows(block, position, round_rows, &refused, &pool, crew)
        insert_source(block.tree, &refused, False, crew)
    finally:
        drain(&pool)
    return n_rows


cdef int insert_source(
    Tree* tree, const Source* source, bint may_sweep, Crew* crew
) except -1 nogil:
    cdef Pool pool = Pool(NULL)
    cdef Block block
    cdef intp position = 0
    memset(&block, 0, sizeof(Block))
    block.tree, block.source = tree, source
    if source.sparse and not tree.keeps_norms:
        keep_norms(tree, tree.root)
    try:
        while position < source.n_rows:
            position += insert_some(&block, &pool, position, may_sweep, crew)
            checkpoint(crew)
    finally:
        free_stages(block.stages, BLOCK_CHUNKS)
        drain(&pool)
    return 0


cdef int insert_features(
    Tree* tree, Features features, int64_t n_rows, Crew* crew
) except -1 nogil:
    """Another tree's subclusters come sorted by place, so an automatic threshold scatters them."""
    cdef intp i, at = 0, step = scatter_step(features.count) if tree.by_blocks else 1
    tree.version += 1
    for i in range(features.count):
        tree.next_tag = at
        if features.weights[at] > 0:
            insert_feature(tree, feature_at(features, at, tree.n_features), NULL, crew)
        tree.n_rows += n_rows // features.count + (i < n_rows % features.count)
        at = (at + step) % features.count
        if i % 64 == 63:
            checkpoint(crew)
    return 0


cdef int insert_and_track(Tree* tree, Features features, intp* members, Crew* crew) except -1 nogil:
    """Phase 2: fill an empty tree, and write the subcluster that took each feature, or -1."""
    cdef Pool pool = Pool(NULL)
    cdef Node* leaf
    cdef intp* places
    cdef intp i, place = 0
    try:
        places = take_indices(&pool, features.count)
        tree.owners = take_indices(&pool, features.count)
        for i in range(features.count):
            tree.owners[i], places[i] = i, -1
        insert_features(tree, features, features.count, crew)
        reabsorb_outliers(tree)
        leaf = tree.first_leaf
        while leaf != NULL:
            for i in range(leaf.count):
                places[leaf.links[i].tag] = place
                place += 1
            leaf = leaf.next
        for i in range(features.count):
            members[i] = places[find_owner(tree.owners, i)]
    finally:
        tree.owners = NULL
        drain(&pool)
    return 0
