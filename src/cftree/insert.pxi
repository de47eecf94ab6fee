# The one insertion routine: descend, absorb or add, split upward.

cdef enum Placement:
    PLACED
    NO_ROOM  # the nodes for a split would pass the byte budget; nothing has changed


cdef inline bint within_diameter(
    const Tree* tree, const Node* leaf, intp slot, CF probe, double sq_apart
) noexcept nogil:
    return tree.max_diameter == INFINITY or tree.max_diameter >= measure(
        INTRACLUSTER, sq_apart, leaf.weights[slot], leaf.sse[slot], probe.weight, probe.sse
    )


cdef inline bint may_absorb(
    const Tree* tree, const Node* leaf, intp slot, CF probe, double sq_apart, intp d
) noexcept nogil:
    """Whether an entry may take `probe`, whose centre lies `sq_apart` from its own."""
    cdef double apart = sq_apart
    if tree.absorption == MANHATTAN:
        apart = separation(MANHATTAN, probe.center, leaf.centers + slot * d, d)
    return tree.threshold >= measure(
        tree.absorption, apart, leaf.weights[slot], leaf.sse[slot], probe.weight, probe.sse
    ) and within_diameter(tree, leaf, slot, probe, sq_apart)


cdef inline bint absorb(
    const Tree* tree, Node* leaf, intp slot, CF probe, intp d
) noexcept nogil:
    """Add `probe` to an entry if the threshold allows. The caller owes it `center_changed`."""
    cdef double* center = leaf.centers + slot * d
    cdef double sq_apart = sq_distance(probe.center, center, d)
    if not may_absorb(tree, leaf, slot, probe, sq_apart, d):
        return False
    add_cf(center, &leaf.weights[slot], &leaf.sse[slot], probe, sq_apart, d)
    return True


cdef inline bint absorb_tagged(
    Tree* tree, Node* leaf, intp slot, CF probe, intp tag
) noexcept nogil:
    if not absorb(tree, leaf, slot, probe, tree.n_features):
        return False
    center_changed(tree, leaf, slot)
    if tree.owners != NULL:
        tree.owners[tag] = leaf.links[slot].tag
    return True


cdef inline bint settle_in_leaf(Tree* tree, Node* leaf, intp slot, CF probe) noexcept nogil:
    """Absorb into the closest entry, at `slot`, or add an entry. False if that takes a split."""
    cdef Link link
    link.tag = tree.next_tag
    if leaf.count and absorb_tagged(tree, leaf, slot, probe, link.tag):
        return True
    if leaf.count == leaf.capacity:
        return False
    append_entry(tree, leaf, probe, link)
    return True


cdef Node* descend(Tree* tree, CF probe, const Row* sparse) noexcept nogil:
    """The leaf for `probe`. Each node on the way records its parent and its closest slot."""
    cdef Node* node = tree.root
    cdef Node* child
    node.parent = NULL
    while node.count:
        if sparse == NULL:
            node.slot = closest_entry(tree, node, probe, tree.scores)
        else:
            node.slot = closest_to_sparse(tree, node, sparse, tree.scores, tree.zeros)
        if node.is_leaf:
            break
        child = node.links[node.slot].child
        child.parent = node
        node = child
    return node


cdef void add_to_ancestors(const Tree* tree, Node* node, CF probe) noexcept nogil:
    while node.parent != NULL:
        node = node.parent
        add_to_entry(tree, node, node.slot, probe)


cdef bint breaks_split_factor(Tree* tree, Node* leaf, CF probe) noexcept nogil:
    cdef CF total
    cdef double cost
    if tree.split_factor == INFINITY or leaf.count == 0:
        return False
    if leaf.parent == NULL:
        total = summarize(tree, leaf, tree.zeros)
    else:
        total = entry_of(tree, leaf.parent, leaf.parent.slot)
    cost = merge_cost(
        sq_distance(total.center, probe.center, tree.n_features), total.weight, probe.weight
    )
    if leaf.parent == NULL:
        memset(tree.zeros, 0, tree.n_features * sizeof(double))
    return total.sse + probe.sse + cost > tree.split_factor


cdef int reserve_nodes(Tree* tree, Node* leaf, Node** spares) except -1 nogil:
    """Allocate all that a new leaf beside `leaf` will need, so that no split stops halfway.

    The spares are chained by `next` in the order of use, from the leaf upward.
    """
    cdef Node* node = leaf.parent
    cdef intp i, n_inner = 0
    while node != NULL and node.count == node.capacity:
        n_inner += 1
        node = node.parent
    n_inner += node == NULL  # a new root
    if tree.max_bytes - tree.nbytes < node_bytes(tree.leaf_capacity, tree.n_features) + (
        n_inner * node_bytes(tree.branching_factor, tree.n_features)
    ):
        return NO_ROOM
    spares[0] = NULL
    for i in range(n_inner + 1):
        node = new_node(tree, i == n_inner)
        if node == NULL:
            free_spares(tree, spares)
            out_of_memory()
        node.next, spares[0] = spares[0], node
    return PLACED


cdef Node* pop_spare(Node** spares) noexcept nogil:
    cdef Node* node = spares[0]
    spares[0], node.next = node.next, NULL
    return node


cdef void free_spares(Tree* tree, Node** spares) noexcept nogil:
    while spares[0] != NULL:
        free_node(tree, pop_spare(spares))


cdef void attach_sibling(
    Tree* tree, Node* node, Node* sibling, CF probe, Node** spares
) noexcept nogil:
    """Enter a new sibling in the parent, which keeps `node` in its slot, and split upward."""
    cdef Node* parent = node.parent
    cdef bint evens_out = tree.balance_splits and tree.branching_factor == 2
    while parent != NULL:
        refresh_entry(tree, parent, parent.slot)
        append_child(tree, parent, sibling)
        if parent.count <= parent.capacity and tree.merge_refinement:
            refine_after_split(tree, parent)
        elif parent.count > parent.capacity and evens_out:
            join_lone_children(tree, parent)
        if parent.count <= parent.capacity:
            add_to_ancestors(tree, parent, probe)
            free_spares(tree, spares)
            return
        sibling = pop_spare(spares)
        if evens_out:
            split_off_older_child(tree, parent, sibling)
        else:
            split_node(tree, parent, sibling)
        node, parent = parent, parent.parent
    tree.root = pop_spare(spares)
    tree.height += 1
    append_child(tree, tree.root, node)
    append_child(tree, tree.root, sibling)


cdef int place_cf(Tree* tree, CF probe, const Row* sparse) except -1 nogil:
    """Insert a CF. `sparse` is the same point as a sparse row, to search by, or NULL."""
    cdef Node* leaf = descend(tree, probe, sparse)
    cdef Node* spares
    cdef Node* sibling
    cdef Link link
    cdef bint stands_alone = breaks_split_factor(tree, leaf, probe)
    cdef intp count = leaf.count
    link.tag = tree.next_tag
    if not stands_alone and settle_in_leaf(tree, leaf, leaf.slot, probe):
        tree.n_entries += leaf.count - count
        add_to_ancestors(tree, leaf, probe)
        return PLACED
    if reserve_nodes(tree, leaf, &spares) == NO_ROOM:
        return NO_ROOM
    sibling = pop_spare(&spares)
    chain_after(leaf, sibling)
    tree.n_entries += 1
    if stands_alone:
        append_entry(tree, sibling, probe, link)
    else:
        append_entry(tree, leaf, probe, link)
        split_node(tree, leaf, sibling)
    attach_sibling(tree, leaf, sibling, probe, &spares)
    return PLACED
