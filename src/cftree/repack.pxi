# Regrouping the same subclusters into evenly filled nodes, by recursive bisection.

cdef struct Place:
    Node* leaf
    intp slot

cdef struct Repack:
    Tree* tree
    Place* places     # every subcluster, in the old tree
    Node* first_leaf  # the new chain
    Node* last_leaf


cdef inline intp fill_of(intp capacity) noexcept nogil:
    """Entries in a repacked node: room is left to grow."""
    return max(2, capacity * 3 // 4)


cdef intp packed_bytes(const Tree* tree, intp n_entries) noexcept nogil:
    """An upper bound on the size of a repacked tree."""
    cdef intp fill = fill_of(tree.branching_factor)
    cdef intp nbytes = node_bytes(tree.leaf_capacity, tree.n_features)
    cdef intp span = fill_of(tree.leaf_capacity), total = 0
    while True:
        total += ceil_div(max(n_entries, 1), span) * nbytes
        if span >= n_entries:
            return total
        span, nbytes = span * fill, node_bytes(tree.branching_factor, tree.n_features)


cdef intp packed_capacity(const Tree* tree, intp nbytes) noexcept nogil:
    """The most subclusters that a repacked tree of this size holds."""
    cdef intp middle, low = 0, high = nbytes // (8 * tree.n_features)
    while low < high:
        middle = (low + high + 1) // 2
        if packed_bytes(tree, middle) <= nbytes:
            low = middle
        else:
            high = middle - 1
    return low


cdef inline const double* center_at(const Repack* job, Keyed item) noexcept nogil:
    return center_of(job.tree, job.places[item.index].leaf, job.places[item.index].slot)


cdef const double* farthest_from(
    const Repack* job, Keyed* items, intp n, const double* center
) noexcept nogil:
    """Also sets each item's key to its squared distance from `center`."""
    cdef intp i, farthest = 0
    for i in range(n):
        items[i].key = sq_distance(center_at(job, items[i]), center, job.tree.n_features)
        if items[i].key > items[farthest].key:
            farthest = i
    return center_at(job, items[farthest])


cdef void bisect(const Repack* job, Keyed* items, intp n, intp n_first) noexcept nogil:
    """Cut across the line between two far-apart entries."""
    cdef const double* one_end = farthest_from(job, items, min(n, 64), center_at(job, items[n - 1]))
    cdef const double* other_end = farthest_from(job, items, n, one_end)
    cdef intp i
    for i in range(n):
        items[i].key -= sq_distance(center_at(job, items[i]), other_end, job.tree.n_features)
    select_nth(items, n, n_first)


cdef bint add_children(Repack* job, Node* node, Keyed* items, intp n, intp span) noexcept nogil:
    """Give `node` children of `span` subclusters each, but for the last."""
    cdef intp n_first = ceil_div(n, span) // 2 * span
    cdef Node* child
    if n > span:
        bisect(job, items, n, n_first)
        return (
            add_children(job, node, items, n_first, span)
            and add_children(job, node, items + n_first, n - n_first, span)
        )
    child = build_packed(job, items, n, span)
    if child != NULL:
        append_child(job.tree, node, child)
    return child != NULL


cdef Node* build_packed(Repack* job, Keyed* items, intp n, intp span) noexcept nogil:
    """A subtree of the height that holds `span` subclusters, or NULL for want of memory."""
    cdef Tree* tree = job.tree
    cdef Node* node = new_node(tree, span == fill_of(tree.leaf_capacity))
    cdef Place place
    cdef intp i
    if node == NULL:
        return NULL
    if not node.is_leaf:
        if add_children(job, node, items, n, span // fill_of(tree.branching_factor)):
            return node
        free_subtree(tree, node)
        return NULL
    for i in range(n):
        place = job.places[items[i].index]
        node.count += 1
        copy_entry(tree, node, i, place.leaf, place.slot)
    if job.first_leaf == NULL:
        job.first_leaf = node
    else:
        chain_after(job.last_leaf, node)
    job.last_leaf = node
    return node


cdef int repack(Tree* tree) except -1 nogil:
    """The old nodes go only once the new ones stand, so a failure changes nothing."""
    cdef Arena arena = Arena(NULL)
    cdef Repack job = Repack(tree, NULL, NULL, NULL)
    cdef Node* leaf = tree.first_leaf
    cdef Node* root
    cdef Keyed* items
    cdef intp slot, n = 0, height = 1, span = fill_of(tree.leaf_capacity)
    try:
        job.places = <Place*>allocate(&arena, tree.n_entries, sizeof(Place))
        items = <Keyed*>allocate(&arena, tree.n_entries, sizeof(Keyed))
        while leaf != NULL:
            for slot in range(leaf.count):
                job.places[n], items[n] = Place(leaf, slot), Keyed(0, n)
                n += 1
            leaf = leaf.next
        while span < n:
            span *= fill_of(tree.branching_factor)
            height += 1
        root = build_packed(&job, items, n, span)
        if root == NULL:
            out_of_memory()
    finally:
        free_arena(&arena)
    free_subtree(tree, tree.root)
    tree.root, tree.first_leaf, tree.height = root, job.first_leaf, height
    return 0
