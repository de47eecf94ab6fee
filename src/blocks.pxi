# Insertion by blocks: a fast path in front of the one insertion routine.
#
# Threads route chunks of a block down the tree as it stands. Then each leaf, as one task,
# takes its rows in order, in float64. Those that need a split go in the ordinary way.

cdef enum:
    BLOCK_CHUNKS = 16

# Rows of one chunk that reached one leaf.
cdef struct Segment:
    Node* leaf
    Row* rows
    intp n_rows
    bint has_refused
    Segment* next  # the leaf's rows from a later chunk

cdef struct Router:
    Tile* tile
    Panel panel      # for the leaf in hand
    Row* unsorted    # one chunk
    intp* counts     # one for each entry of a node
    double* scores   # likewise, three times

cdef struct Block:
    Tree* tree
    const Source* source
    bint screens       # route in float32; other distances and sparse rows search in float64
    intp position
    intp n_rows
    intp chunk_rows    # in this block
    intp max_chunk_rows
    Row* rows          # chunk by chunk, each sorted by leaf
    Segment* segments  # chunk by chunk
    intp n_segments[BLOCK_CHUNKS]
    Stage stages[BLOCK_CHUNKS]
    Node** leaves      # those that rows reached
    Router* routers


cdef intp max_block_rows(const Source* source) noexcept nogil:
    """About 8 MB of float64, yet enough rows to pay for laying out the leaves."""
    return 32768 if source.sparse else clamp(
        min(max(2 ** 20 // source.n_features, 4096), 2 ** 23 // source.n_features), 64, 32768
    )


cdef inline intp rows_per_chunk(intp n_rows, intp n_features) noexcept nogil:
    """Narrow rows need long chunks, for each leaf's share of one to fill the lanes."""
    return max(ceil_div(n_rows, BLOCK_CHUNKS), clamp(16384 // n_features, 256, 1280))


cdef int allocate_block(
    Block* block, Pool* pool, Tree* tree, const Source* source, intp n_workers
) except -1 nogil:
    cdef intp worker, d = tree.n_features, widest = max(tree.branching_factor, tree.leaf_capacity)
    cdef intp n_rows = min(source.n_rows, max_block_rows(source))
    cdef Router* router
    block.tree, block.source = tree, source
    # D3 turns on each entry's own diameter. A block leaves those as they were, so all its rows
    # would go to the tightest entry; it is proposed the nearest centre instead.
    block.screens = tree.distance in (EUCLIDEAN, INTRACLUSTER) and not source.sparse
    block.max_chunk_rows = rows_per_chunk(n_rows, tree.n_features)
    block.rows = <Row*>take(pool, n_rows, sizeof(Row))
    block.segments = <Segment*>take(pool, n_rows, sizeof(Segment))
    block.leaves = <Node**>take(pool, n_rows, sizeof(Node*))
    block.routers = <Router*>take(pool, n_workers, sizeof(Router))
    for worker in range(n_workers):
        router = &block.routers[worker]
        router.tile = allocate_tiles(pool, 1, widest, d, source.sparse, FLOAT_LANES)
        if block.screens:
            allocate_panel(&router.panel, pool, tree.leaf_capacity, d, False, FLOAT_LANES)
        router.unsorted = <Row*>take(pool, block.max_chunk_rows, sizeof(Row))
        router.counts = take_indices(pool, widest)
        router.scores = take_doubles(pool, 3 * padded(widest))
    return 0


cdef void pack_node(Panel* panel, const Node* node) noexcept nogil:
    pack_panel(panel, <vfloat*>panel.lanes, node.centers, node.weights, node.count)


cdef int prepare_routes(Block* block, Node* node, Pool* pool) except -1 nogil:
    """Lay out every inner node for screening, and tell each node where its parent holds it."""
    cdef Node* child
    cdef intp slot
    node.work = NULL
    if node.is_leaf:
        return 0
    if block.screens:
        node.work = take(pool, 1, sizeof(Panel))
        allocate_panel(
            <Panel*>node.work, pool, node.count, block.tree.n_features, False, FLOAT_LANES
        )
        pack_node(<Panel*>node.work, node)
    for slot in range(node.count):
        child = node.links[slot].child
        child.parent, child.slot = node, slot
        prepare_routes(block, child, pool)
    return 0


cdef void choose_slots(
    const Block* block, Router* router, const Node* node, const Panel* panel, Row* rows, intp n
) noexcept nogil:
    cdef intp i
    if block.screens:
        screen_rows(panel, router.tile, rows, n)
    elif block.source.sparse:
        for i in range(n):
            rows[i].slot = closest_to_sparse(
                block.tree, node, &rows[i], router.scores, router.tile.zeros
            )
    else:
        for i in range(n):
            rows[i].slot = closest_entry(
                block.tree, node, Feature(rows[i].values, rows[i].weight, 0), router.scores
            )


cdef void sort_by_slot(
    const Row* rows, intp n, Row* target, intp* ends, intp n_slots
) noexcept nogil:
    """A stable counting sort. Afterwards, `ends` holds where each slot's rows end."""
    cdef intp i, slot
    count_slots(rows, n, ends, n_slots)
    for i in range(n):
        slot = rows[i].slot
        target[ends[slot]] = rows[i]
        ends[slot] += 1


cdef Segment* route(
    const Block* block, Router* router, Node* node, Row* rows, intp n, Segment* segment
) noexcept nogil:
    """Sort the router's n unsorted rows into `rows` by leaf. Returns the next free segment."""
    cdef intp slot, end, start = 0
    cdef Node* child
    choose_slots(block, router, node, <Panel*>node.work, router.unsorted, n)
    sort_by_slot(router.unsorted, n, rows, router.counts, node.count)
    while start < n:
        slot = rows[start].slot
        child = node.links[slot].child
        if child.is_leaf:
            end = router.counts[slot]
            segment[0] = Segment(child, rows + start, end - start, False, NULL)
            segment += 1
        else:
            end = start + 1  # the counts do not outlive the call below
            while end < n and rows[end].slot == slot:
                end += 1
            memcpy(router.unsorted, rows + start, (end - start) * sizeof(Row))
            segment = route(block, router, child, rows + start, end - start, segment)
        start = end
    return segment


cdef void route_chunk(void* job, intp chunk, intp worker) noexcept nogil:
    cdef Block* block = <Block*>job
    cdef Router* router = &block.routers[worker]
    cdef Node* root = block.tree.root
    cdef intp first = chunk * block.chunk_rows, n = min(block.chunk_rows, block.n_rows - first)
    cdef Row* rows = block.rows + first
    cdef Segment* segments = block.segments + first
    if not read_rows(
        block.source, block.position + first, n, rows if root.is_leaf else router.unsorted,
        &block.stages[chunk],
    ):
        return
    if root.is_leaf:
        segments[0] = Segment(root, rows, n, False, NULL)
        block.n_segments[chunk] = 1
    else:
        block.n_segments[chunk] = route(block, router, root, rows, n, segments) - segments


cdef inline bint absorb_dense(
    const Tree* tree, Node* leaf, Row* rows, intp n, intp d
) noexcept nogil:
    """Absorb rows into their slots, and mark them with weight 0. True if some were refused."""
    cdef bint has_refused = False
    cdef intp i
    for i in range(n):
        if rows[i].weight == 0 or absorb(
            tree, leaf, rows[i].slot, Feature(rows[i].values, rows[i].weight, 0), d
        ):
            rows[i].weight = 0
        else:
            has_refused = True
    return has_refused


cdef bint settle_refused(
    Tree* tree, Router* router, Node* leaf, Row* rows, intp n
) noexcept nogil:
    """Search again, since the screen knows nothing of new entries. True if some rows remain."""
    cdef bint has_refused = False
    cdef Feature probe
    cdef intp i
    for i in range(n):
        probe = Feature(rows[i].values, rows[i].weight, 0)
        if probe.weight == 0:
            continue
        if settle_in_leaf(tree, leaf, closest_entry(tree, leaf, probe, router.scores), probe):
            rows[i].weight = 0
        else:
            has_refused = True
    return has_refused


cdef void fill_dense_leaf(const Block* block, Router* router, Node* leaf) noexcept nogil:
    cdef Tree* tree = block.tree
    cdef Segment* segment = <Segment*>leaf.work
    cdef bint refused
    cdef intp d = tree.n_features, n, done
    cdef intp batch = clamp(4096 // d, TILE_ROWS, 256)  # still in the cache when absorbed
    cdef Row* rows
    if block.screens:
        pack_node(&router.panel, leaf)
    while segment != NULL:
        done = 0
        while done < segment.n_rows:
            rows, n = segment.rows + done, min(batch, segment.n_rows - done)
            choose_slots(block, router, leaf, &router.panel, rows, n)
            if d == 2:
                refused = absorb_dense(tree, leaf, rows, n, 2)
            elif d == 3:
                refused = absorb_dense(tree, leaf, rows, n, 3)
            else:
                refused = absorb_dense(tree, leaf, rows, n, d)
            if refused and leaf.count < leaf.capacity:
                refused = settle_refused(tree, router, leaf, rows, n)
            segment.has_refused |= refused
            done += n
        segment = segment.next


cdef bint absorb_sparse(
    const Tree* tree, Node* leaf, const Row* row, double* scale, double* norm
) noexcept nogil:
    """Absorb a row in time proportional to its values, into a centre stored divided by `scale`."""
    cdef intp i, slot = row.slot
    cdef double* center = center_of(tree, leaf, slot)
    cdef double own = leaf.weights[slot], share = row.weight / (own + row.weight)
    cdef double row_norm = squared_norm(row.values, row.n_values), product = 0
    for i in range(row.n_values):
        product += row.values[i] * center[row.indices[i]]
    product *= scale[0]
    cdef double between = norm[0] - 2 * product + row_norm
    # What this shortcut would get wrong is left to the ordinary way.
    if between < 1e-3 * norm[0] or scale[0] * (1 - share) < 1e-3 or tree.absorption == MANHATTAN:
        return False
    if not may_absorb(tree, leaf, slot, Feature(NULL, row.weight, 0), between, 0):
        return False
    leaf.sse[slot] += merge_cost(between, own, row.weight)
    leaf.weights[slot] += row.weight
    norm[0] = (1 - share) * (norm[0] - share * between) + share * row_norm
    scale[0] *= 1 - share
    for i in range(row.n_values):
        center[row.indices[i]] += row.values[i] * (share / scale[0])
    return True


cdef void fill_sparse_leaf(const Block* block, Router* router, Node* leaf) noexcept nogil:
    cdef const Tree* tree = block.tree
    cdef Segment* segment = <Segment*>leaf.work
    cdef double* scales = router.scores + leaf.stride
    cdef double* norms = scales + leaf.stride
    cdef Row* row
    cdef intp i, slot
    while segment != NULL:
        choose_slots(block, router, leaf, NULL, segment.rows, segment.n_rows)
        segment = segment.next
    for slot in range(leaf.count):
        scales[slot], norms[slot] = 1, leaf.norms[slot]
        if tree.distance == MANHATTAN:
            norms[slot] = squared_norm(center_of(tree, leaf, slot), tree.n_features)
    segment = <Segment*>leaf.work
    while segment != NULL:
        for i in range(segment.n_rows):
            row = &segment.rows[i]
            if row.weight and absorb_sparse(tree, leaf, row, &scales[row.slot], &norms[row.slot]):
                row.weight = 0
                if scales[row.slot] < 1e-2:
                    multiply(center_of(tree, leaf, row.slot), scales[row.slot], tree.n_features)
                    scales[row.slot] = 1
        segment.has_refused = True
        segment = segment.next
    for slot in range(leaf.count):
        if scales[slot] != 1:
            multiply(center_of(tree, leaf, slot), scales[slot], tree.n_features)


cdef void fill_leaf(void* job, intp task, intp worker) noexcept nogil:
    cdef Block* block = <Block*>job
    cdef Node* leaf = block.leaves[task]
    cdef intp slot
    if block.source.sparse:
        fill_sparse_leaf(block, &block.routers[worker], leaf)
    else:
        fill_dense_leaf(block, &block.routers[worker], leaf)
    for slot in range(leaf.count):
        center_changed(block.tree, leaf, slot)
    if leaf != block.tree.root:
        refresh_entry(block.tree, leaf.parent, leaf.slot)


cdef void refresh_upper_levels(const Tree* tree, Node* node, intp height) noexcept nogil:
    cdef intp slot
    for slot in range(node.count if height > 2 else 0):
        refresh_upper_levels(tree, node.links[slot].child, height - 1)
        refresh_entry(tree, node, slot)


cdef intp gather_leaves(Block* block, intp n_chunks) noexcept nogil:
    """Chain each leaf's segments in the order of the chunks, and list the leaves."""
    cdef Segment* segment
    cdef intp chunk, i, n_leaves = 0
    for chunk in reversed(range(n_chunks)):
        for i in range(block.n_segments[chunk]):
            segment = &block.segments[chunk * block.chunk_rows + i]
            if segment.leaf.work == NULL:
                block.leaves[n_leaves] = segment.leaf
                n_leaves += 1
            segment.next, segment.leaf.work = <Segment*>segment.leaf.work, segment
    return n_leaves


cdef intp count_entries(Node** leaves, intp n_leaves) noexcept nogil:
    cdef intp i, total = 0
    for i in range(n_leaves):
        total += leaves[i].count
    return total


cdef int insert_block(Block* block, intp position, intp n_rows, Crew* crew) except -1 nogil:
    cdef Tree* tree = block.tree
    cdef Pool pool = Pool(NULL)
    cdef Segment* segment
    cdef double work = 50.0 * n_rows * (tree.n_features + 12)
    cdef intp chunk, i, r
    block.position, block.n_rows = position, n_rows
    block.chunk_rows = rows_per_chunk(n_rows, tree.n_features)
    cdef intp n_chunks = ceil_div(n_rows, block.chunk_rows)
    try:
        prepare_routes(block, tree.root, &pool)
        run_tasks(crew, route_chunk, block, n_chunks, work)
    finally:
        drain(&pool)
    raise_any_failure(block.source, block.stages, n_chunks)
    cdef intp n_leaves = gather_leaves(block, n_chunks)
    tree.n_entries -= count_entries(block.leaves, n_leaves)
    run_tasks(crew, fill_leaf, block, n_leaves, work)
    tree.n_entries += count_entries(block.leaves, n_leaves)
    refresh_upper_levels(tree, tree.root, tree.height)
    if tree.n_entries > tree.max_entries:
        keep_entry_budget(tree, crew)
    for chunk in range(n_chunks):
        for i in range(block.n_segments[chunk]):
            segment = &block.segments[chunk * block.chunk_rows + i]
            for r in range(segment.n_rows if segment.has_refused else 0):
                if segment.rows[r].weight:
                    insert_row(tree, &segment.rows[r], crew)
        checkpoint(crew)
    return 0
