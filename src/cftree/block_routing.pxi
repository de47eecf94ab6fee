# Insertion by blocks, first step: threads route chunks of a block down the tree as it stands.

cdef enum:
    MOST_BLOCK_ROWS = 32768
    MOST_CHUNK_ROWS = (MOST_BLOCK_ROWS + BLOCK_CHUNKS - 1) / BLOCK_CHUNKS

# Rows of one chunk that reached one leaf.
cdef struct Segment:
    Node* leaf
    Row* rows
    intp n_rows    # once the leaf is filled, only those that it refused
    Segment* next  # the leaf's rows from a later chunk

# All the rows of a block that reached one leaf.
cdef struct LeafRows:
    Segment* segments
    intp n_rows

cdef struct Router:
    Workspace* space
    PackedCenters packed      # for the leaf in hand
    Row* rows        # a chunk before it is sorted, or some segments of one leaf
    intp* counts     # one for each entry of a node
    double* scores   # likewise, three times

cdef struct Block:
    Tree* tree
    const Source* source
    bint screens       # route in float32; sparse rows are searched in float64
    bint is_read       # the rows stand in `rows` already, having been refused once
    intp position      # or else where they start in the source
    intp n_rows
    intp chunk_rows    # in this block
    Row* rows          # chunk by chunk, each sorted by leaf
    Segment* segments  # chunk by chunk
    intp n_segments[BLOCK_CHUNKS]
    ReadBuffer buffers[BLOCK_CHUNKS]
    LeafRows* leaves   # of the leaves that rows reached
    Router* routers


cdef intp max_block_rows(const Source* source) noexcept nogil:
    """What a block has room for. It must not depend on the tree, whose budget may grow."""
    cdef intp most = min(max(2 ** 20 // source.n_features, 4096), 2 ** 23 // source.n_features)
    return MOST_BLOCK_ROWS if source.sparse else clamp(most, 64, MOST_BLOCK_ROWS)


cdef intp best_block_rows(const Tree* tree, const Source* source) noexcept nogil:
    """About 8 MB of float64, to stay in the cache, yet enough to pay for laying out the leaves."""
    cdef intp most = max_block_rows(source), fewest = 2 * clamp(tree.max_entries, 1024, 2048)
    if tree.leaf_capacity > LARGE_NODE:  # a block must stay short enough for Ctrl-C
        most = clamp(2 ** 29 // (tree.leaf_capacity * (source.n_features + 8)), 64, most)
    return most if source.sparse else min(max(2 ** 20 // source.n_features, fewest), most)


cdef inline intp rows_per_chunk(intp n_rows, intp n_features) noexcept nogil:
    """At most. Narrow rows need long chunks, for each leaf's share of one to fill the lanes."""
    cdef intp fewest = clamp(16384 // n_features, 128, 1280)
    return min(max(ceil_div(n_rows, BLOCK_CHUNKS), fewest), <intp>MOST_CHUNK_ROWS)


cdef int allocate_packed_node(
    PackedCenters* packed, Arena* arena, const Tree* tree, intp capacity
) except -1 nogil:
    allocate_packed(packed, arena, capacity, tree.n_features, False, FLOAT_LANES)
    # D3 turns on each entry's own diameter. A block leaves those as they were, so all its rows
    # would go to the tightest entry; it is proposed the nearest centre instead.
    packed.kind = EUCLIDEAN if tree.distance == INTRACLUSTER else tree.distance
    if packed.kind == VARIANCE:
        packed.inverse_weights = <float*>allocate_zeroed(
            arena, capacity + FLOAT_LANES, sizeof(float)
        )
    return 0


cdef int allocate_block(Block* block, Arena* arena, intp n_workers) except -1 nogil:
    """`block` has its tree and source set."""
    cdef const Tree* tree = block.tree
    cdef const Source* source = block.source
    cdef intp worker, d = tree.n_features
    cdef intp widest = max(tree.branching_factor, tree.leaf_capacity)
    cdef intp n_rows = min(source.n_rows, max_block_rows(source))
    cdef Router* router
    block.screens = not source.sparse
    block.rows = <Row*>allocate(arena, n_rows, sizeof(Row))
    block.segments = <Segment*>allocate(arena, n_rows, sizeof(Segment))
    block.leaves = <LeafRows*>allocate(arena, n_rows, sizeof(LeafRows))
    block.routers = <Router*>allocate(arena, n_workers, sizeof(Router))
    for worker in range(n_workers):
        router = &block.routers[worker]
        router.space = allocate_workspaces(arena, 1, widest, d, source.sparse, FLOAT_LANES)
        if block.screens:
            allocate_packed_node(&router.packed, arena, tree, tree.leaf_capacity)
        router.rows = <Row*>allocate(arena, min(n_rows, <intp>MOST_CHUNK_ROWS), sizeof(Row))
        router.counts = allocate_indices(arena, widest)
        router.scores = allocate_doubles(arena, 3 * padded(widest))
    return 0


cdef void pack_node(PackedCenters* packed, const Node* node) noexcept nogil:
    pack_centers(packed, <vfloat*>packed.lanes, node.centers, node.weights, node.count)
    cdef intp slot
    cdef float* norms = <float*>packed.lanes + packed.n_features * FLOAT_LANES
    packed.total_weight = weight_of(node) if packed.kind == VARIANCE else 0
    for slot in range(0 if packed.kind == EUCLIDEAN else node.count):
        if packed.kind == VARIANCE:
            packed.inverse_weights[slot] = inverse_weight(node.weights[slot], packed.total_weight)
        elif packed.kind == INTERCLUSTER:
            norms[lane_of(packed, slot, FLOAT_LANES)] += <float>(
                node.sse[slot] / node.weights[slot] * packed.scale * packed.scale
            )
        else:
            norms[lane_of(packed, slot, FLOAT_LANES)] = 0


cdef int lay_out(Block* block, Node* node, Arena* arena) except -1 nogil:
    """Lay out a subtree's inner nodes for screening."""
    cdef intp slot
    node.work = NULL
    if node.is_leaf:
        return 0
    if block.screens:
        node.work = allocate(arena, 1, sizeof(PackedCenters))
        allocate_packed_node(<PackedCenters*>node.work, arena, block.tree, node.count)
        pack_node(<PackedCenters*>node.work, node)
    for slot in range(node.count):
        lay_out(block, node.links[slot].child, arena)
    return 0


cdef void link_parents(Node* node) noexcept nogil:
    cdef Node* child
    cdef intp slot
    for slot in range(0 if node.is_leaf else node.count):
        child = node.links[slot].child
        child.parent, child.slot = node, slot
        link_parents(child)


cdef void search_slots(
    const Block* block, Router* router, const Node* node, Row* rows, intp n
) noexcept nogil:
    cdef intp i
    if block.source.sparse:
        for i in range(n):
            rows[i].slot = closest_to_sparse(
                block.tree, node, &rows[i], router.scores, router.space.zeros
            )
    else:
        for i in range(n):
            rows[i].slot = closest_entry(
                block.tree, node, CF(rows[i].values, rows[i].weight, 0), router.scores
            )


cdef intp choose_batch(
    const Block* block, Router* router, const Node* node, const PackedCenters* packed, Row* rows,
    intp n_rows, bint* trusts_screen,
) noexcept nogil:
    """Set the slots of the first rows, and return how many. A screen that fails is not retried."""
    cdef double sq_distances[LANE_BATCH]
    if trusts_screen[0] and screen_batch(packed, router.space, rows, n_rows):
        return batch_rows(packed, n_rows)
    trusts_screen[0] = False
    if block.screens and packed.kind == EUCLIDEAN:
        return match_batch(packed, router.space, rows, n_rows, sq_distances)
    search_slots(block, router, node, rows, min(n_rows, TILE_ROWS))
    return min(n_rows, TILE_ROWS)


cdef bint choose_slots(
    const Block* block, Router* router, const Node* node, Row* rows, intp n
) noexcept nogil:
    """For a node that is laid out. True if that has shown the rows' values to be good."""
    cdef const PackedCenters* packed = <PackedCenters*>node.work
    cdef bint trusts_screen = block.screens
    cdef intp done = 0
    while done < n:
        done += choose_batch(block, router, node, packed, rows + done, n - done, &trusts_screen)
    return trusts_screen and packed.is_modest


cdef inline void deal_rows(const Row* rows, intp n, Row* target, intp* ends) noexcept nogil:
    cdef intp places[COUNTED_AT_ONCE]
    cdef intp i
    take_places(rows, n, ends, places)
    for i in range(n):
        target[places[i]] = rows[i]


cdef void sort_by_slot(
    const Row* rows, intp n, Row* target, intp* ends, intp n_slots
) noexcept nogil:
    """A stable counting sort. Afterwards, `ends` holds where each slot's rows end."""
    cdef intp i
    count_slots(rows, n, ends, n_slots)
    for i in range(n // COUNTED_AT_ONCE):
        deal_rows(rows + i * COUNTED_AT_ONCE, COUNTED_AT_ONCE, target, ends)
    for i in range(n - n % COUNTED_AT_ONCE, n):
        deal_rows(rows + i, 1, target, ends)


cdef Segment* route(
    const Block* block, Router* router, Node* node, Row* rows, intp n, Segment* segment
) noexcept nogil:
    """Sort the router's n rows, whose slots are chosen, into `rows`. Returns a free segment."""
    cdef intp slot, end, start = 0
    cdef Node* child
    sort_by_slot(router.rows, n, rows, router.counts, node.count)
    while start < n:
        slot = rows[start].slot
        child = node.links[slot].child
        if child.is_leaf:
            end = router.counts[slot]
            segment[0] = Segment(child, rows + start, end - start, NULL)
            segment += 1
        else:
            end = start + 1  # the counts do not outlive the call below
            while end < n and rows[end].slot == slot:
                end += 1
            memcpy(router.rows, rows + start, (end - start) * sizeof(Row))
            choose_slots(block, router, child, router.rows, end - start)
            segment = route(block, router, child, rows + start, end - start, segment)
        start = end
    return segment


cdef void route_chunk(void* job, intp chunk, intp worker) noexcept nogil:
    """Read rows into a chunk's place in the block, sorted by leaf."""
    cdef Block* block = <Block*>job
    cdef Router* router = &block.routers[worker]
    cdef Node* root = block.tree.root
    cdef intp position = block.position + chunk * block.chunk_rows
    cdef intp n = min(block.chunk_rows, block.n_rows - chunk * block.chunk_rows)
    cdef Row* rows = block.rows + chunk * block.chunk_rows
    cdef Segment* segments = block.segments + chunk * block.chunk_rows
    cdef ReadBuffer* buffer = &block.buffers[chunk]
    if root.is_leaf:
        segments[0], block.n_segments[chunk] = Segment(root, rows, n, NULL), 1
        if not block.is_read:
            read_rows(block.source, position, n, rows, buffer)
        return
    if block.is_read:
        memcpy(router.rows, rows, n * sizeof(Row))
    elif not read_unchecked(block.source, position, n, router.rows, buffer):
        return
    if choose_slots(block, router, root, router.rows, n) or check_read_rows(
        block.source, router.rows, n, buffer
    ):
        block.n_segments[chunk] = route(block, router, root, rows, n, segments) - segments
