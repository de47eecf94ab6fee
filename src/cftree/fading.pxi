# Forgetting, for half_life. New rows come with ever larger weights, and now and then all the
# weights are scaled back (the forward decay of Cormode et al., 2009).

cdef double LIGHTEST_TREE = 1e-280  # it fades no further: an entry of weight 0 would be a hole


cdef void scale_weights(Node* node, double factor, bint is_inner) noexcept nogil:
    cdef intp slot
    multiply(node.weights, factor, node.count)
    multiply(node.sse, factor, node.count)
    for slot in range(node.count if is_inner else 0):
        scale_weights(node.links[slot].child, factor, not node.links[slot].child.is_leaf)


cdef intp drop_lighter(Node* node, double least) noexcept nogil:
    """Leave holes where such entries were, and return how many."""
    cdef intp slot, n_dropped = 0
    for slot in range(node.count):
        if node.weights[slot] < least:
            node.weights[slot] = 0
            n_dropped += 1
    return n_dropped


cdef void fade(Tree* tree, double factor, double least_threshold) noexcept nogil:
    """Scale every weight, drop what has faded away, and let the threshold come down."""
    cdef Node* leaf = tree.first_leaf
    cdef double weight, heaviest = 0, total = 0, squares = 0, sse = 0
    cdef intp slot, before = tree.n_entries
    if before == 0:
        return
    factor = max(factor, min(LIGHTEST_TREE / weight_of(tree.root), 1))
    scale_weights(tree.root, factor, not tree.root.is_leaf)
    while leaf != NULL:
        for slot in range(leaf.count):
            weight = leaf.weights[slot]
            heaviest, total, squares = max(heaviest, weight), total + weight, squares + weight ** 2
            sse += leaf.sse[slot]
        leaf = leaf.next
    # While the rows spread over most of the budget, a lower threshold would only rise again.
    cdef double unused = 1 - total ** 2 / max(WELL_USED * tree.max_entries * squares, DBL_MIN)
    # Near the usual row's cost it comes down gently: wide rows all cost about the same, so a small
    # step makes many new subclusters.
    cdef bint is_near = tree.threshold * tree.n_rows < NEAR_THRESHOLD * sse
    cdef double pace = unused ** 3 * (min(8.0 / tree.n_features, 1) if is_near else 1)
    # Junk can raise it by many orders of magnitude, and leave an empty tree once it has faded.
    if tree.max_entries < PY_SSIZE_T_MAX and before < NEARLY_EMPTY * tree.max_entries:
        pace = EMPTY_TREE_PACE
    if unused > 0:
        tree.threshold = max(tree.threshold * factor ** pace, least_threshold)
    cdef double least = min(FADED * total / max(tree.n_rows, before), heaviest)
    leaf = tree.first_leaf
    while leaf != NULL:
        tree.n_entries -= drop_lighter(leaf, least)
        leaf = leaf.next
    if tree.n_entries < before:
        remove_empty_entries(tree, tree.root)
    tree.dropped_weight *= factor
    if tree.outliers != NULL:
        scale_weights(tree.outliers, factor, False)
        drop_lighter(tree.outliers, least)
        close_holes(tree, tree.outliers)
