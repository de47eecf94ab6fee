# The whole tree as plain arrays and back, and its invariants.
# Nodes are numbered level by level from the root, so the counts alone give the shape.

cdef enum:
    MAX_HEIGHT = 10000  # of a tree to restore; bounds the recursion over it


cdef Node** list_nodes(const Tree* tree, Arena* arena) except NULL nogil:
    cdef Node** nodes = <Node**>allocate(arena, tree.n_nodes, sizeof(Node*))
    cdef intp i, slot, n = 1
    nodes[0] = tree.root
    for i in range(tree.n_nodes):
        for slot in range(0 if nodes[i].is_leaf else nodes[i].count):
            nodes[n] = nodes[i].links[slot].child
            n += 1
    return nodes


cdef dict export_structure(Tree* tree):
    cdef Arena arena = Arena(NULL)
    cdef int64_t[::1] counts = np.empty(tree.n_nodes, np.int64)
    cdef int64_t[::1] chain = np.empty(tree.n_leaves, np.int64)
    cdef intp i, at = 0, n_outliers = count_outliers(tree)
    cdef Node* leaf = tree.first_leaf
    cdef Node** nodes
    centers, weights, sse = empty_cf_arrays(
        tree.n_nodes - 1 + tree.n_entries + n_outliers, tree.n_features
    )
    cdef CFArray out = cf_array_of(centers, weights, sse)
    try:
        nodes = list_nodes(tree, &arena)
        for i in range(tree.n_nodes):
            nodes[i].slot, counts[i] = i, nodes[i].count
            at = export_node(tree, nodes[i], out, at)
    finally:
        free_arena(&arena)
    if n_outliers:
        export_node(tree, tree.outliers, out, at)
    for i in range(tree.n_leaves):
        chain[i], leaf = leaf.slot, leaf.next
    return {
        "counts": counts.base, "chain": chain.base,
        "centers": centers, "weights": weights, "sse": sse,
    }


cdef intp check_shape(
    const Tree* tree, const int64_t[::1] counts, const int64_t[::1] chain, intp n_features
) except -1:
    """Make sure that the counts describe a balanced tree, and return its height."""
    cdef intp i, start = 0, end = 1, height = 1, n_children, total = 0
    cdef intp n_nodes = counts.shape[0], n_inner = n_nodes - chain.shape[0]
    if chain.shape[0] == 0 or not np.array_equal(np.sort(chain), np.arange(n_inner, n_nodes)):
        raise ValueError("the leaf chain does not list the leaves")
    for i in range(n_nodes):
        if not (n_nodes > 1) <= counts[i] <= capacity_of(tree, i >= n_inner):
            raise ValueError("a node is empty or overfull")
        total += counts[i]
    while end <= n_inner:
        n_children = 0
        for i in range(start, end):
            n_children += counts[i]
        start, end, height = end, end + n_children, height + 1
    if start != n_inner or end != n_nodes or height > MAX_HEIGHT:
        raise ValueError("the nodes do not form a balanced tree")
    if not 0 <= n_features - total <= (tree.outliers.capacity if tree.outliers != NULL else 0):
        raise ValueError("the nodes and the entries disagree in number")
    return height


cdef intp import_entries(
    Tree* tree, Node* node, CFArray cfs, intp at, intp count
) noexcept nogil:
    cdef Link link
    cdef intp i
    link.tag = -1
    for i in range(at, at + count):
        append_entry(
            tree, node,
            CF(cfs.centers + i * tree.n_features, cfs.weights[i], cfs.sse[i]),
            link,
        )
    return at + count


cdef Node** new_nodes(Tree* tree, intp n_nodes, intp n_inner, Arena* arena) except NULL nogil:
    """All of them or none. The leaves come last."""
    cdef Node** nodes = <Node**>allocate(arena, n_nodes, sizeof(Node*))
    cdef intp i, made
    for i in range(n_nodes):
        nodes[i] = new_node(tree, i >= n_inner)
        if nodes[i] == NULL:
            for made in range(i):
                free_node(tree, nodes[made])
            free_arena(arena)
            out_of_memory()
    return nodes


cdef int import_structure(
    Tree* tree, const int64_t[::1] counts, const int64_t[::1] chain, CFArray cfs
) except -1:
    """Fill an empty tree."""
    cdef intp height = check_shape(tree, counts, chain, cfs.count)
    cdef intp i, slot, at = 0, n_nodes = counts.shape[0], n_inner = n_nodes - chain.shape[0]
    cdef Arena arena = Arena(NULL)
    cdef Node** nodes = new_nodes(tree, n_nodes, n_inner, &arena)
    for i in range(n_nodes):
        import_entries(tree, nodes[i], cfs, at, counts[i])
        if i < n_inner:
            for slot in range(counts[i]):
                nodes[i].links[slot].child = nodes[1 + at + slot]
        else:
            tree.n_entries += counts[i]
        at += counts[i]
    import_entries(tree, tree.outliers, cfs, at, cfs.count - at)
    for i in range(1, chain.shape[0]):
        chain_after(nodes[chain[i - 1]], nodes[chain[i]])
    free_node(tree, tree.root)
    tree.root, tree.first_leaf, tree.height = nodes[0], nodes[chain[0]], height
    free_arena(&arena)
    return 0


cdef const char* fault_in_entries(const Tree* tree, const Node* node) noexcept nogil:
    cdef intp slot, feature
    cdef double value
    for slot in range(node.count):
        if not (0 < node.weights[slot] < INFINITY and 0 <= node.sse[slot] < INFINITY):
            return "an entry's weight or sum of squares is out of range"
        for feature in range(tree.n_features):
            value = center_of(tree, node, slot)[feature]
            if not is_good(value / 2):
                return "an entry's centre is out of range"
            if node.columns != NULL and node.columns[feature * node.stride + slot] != value:
                return "the two copies of a centre differ"
    for slot in range(node.count, node.stride if node.columns != NULL else 0):
        if node.columns[slot] != INFINITY:
            return "an unused slot could win a search"
    return NULL


cdef bint agree(CF a, CF b, intp n_features) noexcept nogil:
    """Whether two CFs differ by no more than the rounding of many updates."""
    cdef double blur = 1e-22 * squared_norm(a.center, n_features) + 1e-300
    cdef double spread = (a.sse + b.sse) / a.weight
    return (
        fabs(a.weight - b.weight) <= 1e-7 * a.weight
        and sq_distance(a.center, b.center, n_features) <= 1e-12 * spread + blur
        and fabs(a.sse - b.sse) / a.weight <= 1e-6 * spread + sqrt(blur) * sqrt(spread) + blur
    )


cdef const char* fault_below(
    const Tree* tree, Node* node, intp height, double* center, intp* totals
) noexcept nogil:
    """The first broken invariant in a subtree, or NULL. Counts nodes, leaves and subclusters."""
    cdef const char* fault
    cdef Node* child
    cdef intp slot
    if node.is_leaf != (height == 1):
        return "the leaves are not all at one depth"
    if node.count > node.capacity or (node.count == 0 and tree.n_nodes > 1):
        return "a node is empty or overfull"
    totals[0] += 1
    if node.is_leaf:
        totals[1] += 1
        totals[2] += node.count
        node.work = <void*>tree  # for the walk along the chain to find
    fault = fault_in_entries(tree, node)
    for slot in range(0 if node.is_leaf else node.count):
        child = node.links[slot].child
        if fault == NULL:
            fault = fault_below(tree, child, height - 1, center, totals)
        if fault == NULL and not agree(
            entry_of(tree, node, slot), summarize(tree, child, center), tree.n_features
        ):
            fault = "an inner entry is not the sum of its child's entries"
    return fault


cdef const char* fault_in_tree(const Tree* tree, double* center) noexcept nogil:
    cdef intp n_chained = 0
    cdef intp[3] totals = [0, 0, 0]
    cdef const char* fault = fault_below(tree, tree.root, tree.height, center, totals)
    cdef Node* previous = NULL
    cdef Node* leaf = tree.first_leaf
    if fault != NULL:
        return fault
    if totals[0] != tree.n_nodes or totals[1] != tree.n_leaves or totals[2] != tree.n_entries:
        return "the counts of nodes and subclusters are wrong"
    while leaf != NULL and leaf.previous == previous and leaf.work == <void*>tree:
        leaf.work = NULL
        previous, leaf = leaf, leaf.next
        n_chained += 1
    if leaf != NULL or n_chained != tree.n_leaves:
        return "the leaf chain does not link every leaf both ways"
    if tree.nbytes > tree.max_bytes:
        return "the nodes pass the memory limit"
    return fault_in_entries(tree, tree.outliers) if tree.outliers != NULL else NULL
