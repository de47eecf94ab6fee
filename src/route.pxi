# Insertion by blocks, first step: threads route chunks of a block down the tree as it stands.

cdef enum:
    BLOCK_CHUNKS = 16
    WIDEST_TOP = 112  # entries below a thin root that are screened at once, to save a level

# Rows of one chunk that reached one leaf.
cdef struct Segment:
    Node* leaf
    Row* rows
    intp n_rows
    Share* share
    Segment* next  # the leaf's rows from a later chunk

# All the rows of a block that reached one leaf.
cdef struct Share:
    Segment* segments
    Row* rows
    intp n_rows
    bint has_refused

cdef struct Router:
    Tile* tile
    Panel panel      # for the leaf in hand
    Row* unsorted    # one chunk
    intp* counts     # one for each entry of a node
    double* scores   # likewise, three times

cdef struct Block:
    Tree* tree
    const Source* source
    bint screens       # route in float32; sparse rows are searched in float64
    Node* top          # where routing starts
    intp position
    intp n_rows
    intp chunk_rows    # in this block
    intp next_memo     # the position from which a sweep may start one again
    Row* rows          # chunk by chunk, each sorted by leaf
    Segment* segments  # chunk by chunk
    intp n_segments[BLOCK_CHUNKS]
    Stage stages[BLOCK_CHUNKS]
    Row* by_leaf       # the same rows, leaf by leaf
    Share* shares      # of the leaves that rows reached
    Router* routers


cdef intp max_block_rows(const Source* source) noexcept nogil:
    """What a block has room for. It must not depend on the tree, whose budget may grow."""
    return 32768 if source.sparse else clamp(
        min(max(2 ** 20 // source.n_features, 4096), 2 ** 23 // source.n_features), 64, 32768
    )


cdef intp best_block_rows(const Tree* tree, const Source* source) noexcept nogil:
    """About 8 MB of float64, to stay in the cache, yet enough to pay for laying out the leaves."""
    cdef intp most = max_block_rows(source), fewest = 2 * clamp(tree.max_entries, 1024, 2048)
    most = min(most, max(2 ** 29 // (tree.leaf_capacity * (source.n_features + 8)), 64)) if (
        tree.leaf_capacity > LARGE_NODE
    ) else most
    return most if source.sparse else min(max(2 ** 20 // source.n_features, fewest), most)


cdef inline intp rows_per_chunk(intp n_rows, intp n_features) noexcept nogil:
    """Narrow rows need long chunks, for each leaf's share of one to fill the lanes."""
    return max(ceil_div(n_rows, BLOCK_CHUNKS), clamp(16384 // n_features, 256, 1280))


cdef int allocate_route_panel(
    Panel* panel, Pool* pool, const Tree* tree, intp capacity
) except -1 nogil:
    allocate_panel(panel, pool, capacity, tree.n_features, False, FLOAT_LANES)
    # D3 turns on each entry's own diameter. A block leaves those as they were, so all its rows
    # would go to the tightest entry; it is proposed the nearest centre instead.
    panel.kind = EUCLIDEAN if tree.distance == INTRACLUSTER else tree.distance
    if panel.kind == VARIANCE:
        panel.lightness = <float*>take_zeroed(pool, capacity + FLOAT_LANES, sizeof(float))
    return 0


cdef int allocate_block(Block* block, Pool* pool, intp n_workers) except -1 nogil:
    """`block` has its tree and source set."""
    cdef const Tree* tree = block.tree
    cdef const Source* source = block.source
    cdef intp worker, d = tree.n_features
    cdef intp widest = max(tree.branching_factor, tree.leaf_capacity, <intp>WIDEST_TOP)
    cdef intp n_rows = min(source.n_rows, max_block_rows(source))
    cdef Router* router
    block.screens = not source.sparse
    block.rows = <Row*>take(pool, n_rows, sizeof(Row))
    block.segments = <Segment*>take(pool, n_rows, sizeof(Segment))
    block.by_leaf = <Row*>take(pool, n_rows, sizeof(Row))
    block.shares = <Share*>take(pool, n_rows, sizeof(Share))
    block.routers = <Router*>take(pool, n_workers, sizeof(Router))
    for worker in range(n_workers):
        router = &block.routers[worker]
        router.tile = allocate_tiles(pool, 1, widest, d, source.sparse, FLOAT_LANES)
        if block.screens:
            allocate_route_panel(&router.panel, pool, tree, tree.leaf_capacity)
        router.unsorted = <Row*>take(pool, rows_per_chunk(n_rows, d), sizeof(Row))
        router.counts = take_indices(pool, widest)
        router.scores = take_doubles(pool, 3 * padded(widest))
    return 0


cdef void pack_node(Panel* panel, const Node* node) noexcept nogil:
    pack_panel(panel, <vfloat*>panel.lanes, node.centers, node.weights, node.count)
    cdef intp slot
    cdef float* norms = <float*>panel.lanes + panel.n_features * FLOAT_LANES
    panel.total_weight = weight_of(node) if panel.kind == VARIANCE else 0
    for slot in range(0 if panel.kind == EUCLIDEAN else node.count):
        if panel.kind == VARIANCE:
            panel.lightness[slot] = lightness_of(node.weights[slot], panel.total_weight)
        elif panel.kind == INTERCLUSTER:
            norms[lane_of(panel, slot, FLOAT_LANES)] += <float>(
                node.sse[slot] / node.weights[slot] * panel.scale * panel.scale
            )
        else:
            norms[lane_of(panel, slot, FLOAT_LANES)] = 0


cdef int lay_out(Block* block, Node* node, Pool* pool) except -1 nogil:
    """Lay out a subtree's inner nodes for screening."""
    cdef intp slot
    node.work = NULL
    if node.is_leaf:
        return 0
    if block.screens:
        node.work = take(pool, 1, sizeof(Panel))
        allocate_route_panel(<Panel*>node.work, pool, block.tree, node.count)
        pack_node(<Panel*>node.work, node)
    for slot in range(node.count):
        lay_out(block, node.links[slot].child, pool)
    return 0


cdef void link_parents(Node* node) noexcept nogil:
    cdef Node* child
    cdef intp slot
    for slot in range(0 if node.is_leaf else node.count):
        child = node.links[slot].child
        child.parent, child.slot = node, slot
        link_parents(child)


cdef int prepare_routes(Block* block, Pool* pool) except -1 nogil:
    """Also tells each node where its parent holds it."""
    cdef const Tree* tree = block.tree
    cdef Node* root = tree.root
    cdef Node* child
    cdef intp i, slot, n_below = 0
    for i in range(root.count if block.screens and tree.height > 2 else 0):
        n_below += root.links[i].child.count
    block.top = root
    if 0 < n_below <= WIDEST_TOP:
        block.top = empty_node(
            take(pool, 1, node_bytes(n_below, tree.n_features)), n_below, tree.n_features
        )
        for i in range(root.count):
            child = root.links[i].child
            for slot in range(child.count):
                append_entry(tree, block.top, entry_of(tree, child, slot), child.links[slot])
    link_parents(root)
    return lay_out(block, block.top, pool)


cdef void search_slots(
    const Block* block, Router* router, const Node* node, Row* rows, intp n
) noexcept nogil:
    cdef intp i
    if block.source.sparse:
        for i in range(n):
            rows[i].slot = closest_to_sparse(
                block.tree, node, &rows[i], router.scores, router.tile.zeros
            )
    else:
        for i in range(n):
            rows[i].slot = closest_entry(
                block.tree, node, Feature(rows[i].values, rows[i].weight, 0), router.scores
            )


cdef intp choose_batch(
    const Block* block, Router* router, const Node* node, const Panel* panel, Row* rows,
    intp n_rows, bint* trusts_screen,
) noexcept nogil:
    """Set the slots of the first rows, and return how many. A screen that fails is not retried."""
    cdef double gaps[LANE_BATCH]
    if trusts_screen[0] and screen_batch(panel, router.tile, rows, n_rows):
        return batch_rows(panel, n_rows)
    trusts_screen[0] = False
    if block.screens and panel.kind == EUCLIDEAN:
        return match_batch(panel, router.tile, rows, n_rows, gaps)
    search_slots(block, router, node, rows, min(n_rows, TILE_ROWS))
    return min(n_rows, TILE_ROWS)


cdef bint choose_slots(
    const Block* block, Router* router, const Node* node, Row* rows, intp n
) noexcept nogil:
    """For a node that is laid out. True if that has shown the rows' values to be good."""
    cdef const Panel* panel = <Panel*>node.work
    cdef bint trusts_screen = block.screens
    cdef intp done = 0
    while done < n:
        done += choose_batch(block, router, node, panel, rows + done, n - done, &trusts_screen)
    return trusts_screen and panel.is_modest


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
    """Sort the router's n rows, whose slots are chosen, into `rows`. Returns a free segment."""
    cdef intp slot, end, start = 0
    cdef Node* child
    sort_by_slot(router.unsorted, n, rows, router.counts, node.count)
    while start < n:
        slot = rows[start].slot
        child = node.links[slot].child
        if child.is_leaf:
            end = router.counts[slot]
            segment[0] = Segment(child, rows + start, end - start, NULL, NULL)
            segment += 1
        else:
            end = start + 1  # the counts do not outlive the call below
            while end < n and rows[end].slot == slot:
                end += 1
            memcpy(router.unsorted, rows + start, (end - start) * sizeof(Row))
            choose_slots(block, router, child, router.unsorted, end - start)
            segment = route(block, router, child, rows + start, end - start, segment)
        start = end
    return segment


cdef bint route_rows(
    Block* block, Router* router, intp chunk, intp position, intp n
) noexcept nogil:
    """Read rows into a chunk's place in the block, sorted by leaf. False if reading fails."""
    cdef Node* root = block.top
    cdef Row* rows = block.rows + chunk * block.chunk_rows
    cdef Segment* segments = block.segments + chunk * block.chunk_rows
    cdef Stage* stage = &block.stages[chunk]
    if root.is_leaf:
        segments[0], block.n_segments[chunk] = Segment(root, rows, n, NULL, NULL), 1
        return read_rows(block.source, position, n, rows, stage)
    if not read_on_trust(block.source, position, n, router.unsorted, stage):
        return False
    if not choose_slots(block, router, root, router.unsorted, n) and not check_trusted(
        block.source, router.unsorted, n, stage
    ):
        return False
    block.n_segments[chunk] = route(block, router, root, rows, n, segments) - segments
    return True


cdef void route_chunk(void* job, intp chunk, intp worker) noexcept nogil:
    cdef Block* block = <Block*>job
    cdef intp first = chunk * block.chunk_rows, n = min(block.chunk_rows, block.n_rows - first)
    route_rows(block, &block.routers[worker], chunk, block.position + first, n)
