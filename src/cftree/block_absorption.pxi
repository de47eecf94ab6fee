# Insertion by blocks, second step: each leaf, as one task, takes its rows in order, in float64.


cdef inline bint absorb_dense(
    const Tree* shared_tree, const Node* shared_leaf, Row* rows, intp n, intp d
) noexcept nogil:
    """Absorb rows into their slots, and mark them with weight 0. True if some were refused."""
    # The compiler keeps the fields of a local copy in registers.
    cdef Tree tree = shared_tree[0]
    cdef Node leaf = shared_leaf[0]
    cdef bint has_refused = False
    cdef intp i
    for i in range(n):
        if rows[i].weight == 0 or absorb(
            &tree, &leaf, rows[i].slot, CF(rows[i].values, rows[i].weight, 0), d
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
    cdef CF probe
    cdef intp i
    for i in range(n):
        probe = CF(rows[i].values, rows[i].weight, 0)
        if probe.weight == 0:
            continue
        if settle_in_leaf(tree, leaf, closest_entry(tree, leaf, probe, router.scores), probe):
            rows[i].weight = 0
        else:
            has_refused = True
    return has_refused


cdef bint fill_dense_leaf(
    const Block* block, Router* router, Node* leaf, Row* rows, intp n_rows
) noexcept nogil:
    """True if some rows were refused."""
    cdef Tree* tree = block.tree
    cdef bint refused, has_refused = False, trusts_screen = block.screens
    cdef intp n, d = tree.n_features
    while n_rows > 0:  # a few at a time, which are still in the cache when absorbed
        n = choose_batch(block, router, leaf, &router.packed, rows, n_rows, &trusts_screen)
        if d == 2:
            refused = absorb_dense(tree, leaf, rows, n, 2)
        elif d == 3:
            refused = absorb_dense(tree, leaf, rows, n, 3)
        elif d == 4:
            refused = absorb_dense(tree, leaf, rows, n, 4)
        else:
            refused = absorb_dense(tree, leaf, rows, n, d)
        if refused and leaf.count < leaf.capacity:
            refused = settle_refused(tree, router, leaf, rows, n)
        has_refused |= refused
        rows += n
        n_rows -= n
    return has_refused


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
    cdef double sq_apart = norm[0] - 2 * product + row_norm
    # What this shortcut would get wrong is left to the ordinary way.
    if sq_apart < 1e-3 * norm[0] or scale[0] * (1 - share) < 1e-3 or tree.absorption == MANHATTAN:
        return False
    if not may_absorb(tree, leaf, slot, CF(NULL, row.weight, 0), sq_apart, 0):
        return False
    leaf.sse[slot] += merge_cost(sq_apart, own, row.weight)
    leaf.weights[slot] += row.weight
    norm[0] = (1 - share) * (norm[0] - share * sq_apart) + share * row_norm
    scale[0] *= 1 - share
    for i in range(row.n_values):
        center[row.indices[i]] += row.values[i] * (share / scale[0])
    return True


cdef void fill_sparse_leaf(
    const Block* block, Router* router, Node* leaf, Row* rows, intp n_rows
) noexcept nogil:
    cdef const Tree* tree = block.tree
    cdef double* scales = router.scores + leaf.stride
    cdef double* norms = scales + leaf.stride
    cdef Row* row
    cdef intp i, slot
    search_slots(block, router, leaf, rows, n_rows)
    for slot in range(leaf.count):
        scales[slot], norms[slot] = 1, leaf.norms[slot]
        if tree.distance == MANHATTAN:
            norms[slot] = squared_norm(center_of(tree, leaf, slot), tree.n_features)
    for i in range(n_rows):
        row = &rows[i]
        if row.weight and absorb_sparse(tree, leaf, row, &scales[row.slot], &norms[row.slot]):
            row.weight = 0
            if scales[row.slot] < 1e-2:
                multiply(center_of(tree, leaf, row.slot), scales[row.slot], tree.n_features)
                scales[row.slot] = 1
    for slot in range(leaf.count):
        if scales[slot] != 1:
            multiply(center_of(tree, leaf, slot), scales[slot], tree.n_features)


cdef Segment* fill_from(const Block* block, Router* router, Segment* first) noexcept nogil:
    """Offer a leaf as many of its segments as there is room for, and return the next.

    A single segment has too few rows to fill the kernels' tiles. Each keeps its refused rows.
    """
    cdef Segment* end = first
    cdef const Row* rows = router.rows
    cdef bint has_refused = True
    cdef intp i, n = 0
    while end != NULL and n + end.n_rows <= MOST_CHUNK_ROWS:
        memcpy(router.rows + n, end.rows, end.n_rows * sizeof(Row))
        n, end = n + end.n_rows, end.next
    if block.source.sparse:
        fill_sparse_leaf(block, router, first.leaf, router.rows, n)
    else:
        has_refused = fill_dense_leaf(block, router, first.leaf, router.rows, n)
    while first != end:
        n, first.n_rows = first.n_rows, 0
        for i in range(n if has_refused else 0):
            if rows[i].weight:
                first.rows[first.n_rows] = rows[i]
                first.n_rows += 1
        rows, first = rows + n, first.next
    return end


cdef void fill_leaf(void* job, intp task, intp worker) noexcept nogil:
    cdef Block* block = <Block*>job
    cdef Router* router = &block.routers[worker]
    cdef Segment* segment = block.leaves[task].segments
    cdef Node* leaf = segment.leaf
    cdef intp slot
    if block.screens:
        pack_node(&router.packed, leaf)
    while segment != NULL:
        segment = fill_from(block, router, segment)
        for slot in range(leaf.count):
            center_changed(block.tree, leaf, slot)
    if leaf != block.tree.root:
        refresh_entry(block.tree, leaf.parent, leaf.slot)
