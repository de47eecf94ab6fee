# One CF or row against the entries of one node, in float64.


cdef inline void column_separations(
    Term term, const Node* node, const double* center, intp n_features, intp n, double* out
) noexcept nogil:
    """One entry to a lane, two vectors at a time."""
    cdef const double* columns
    cdef vdouble value
    cdef vdouble totals[PAIR]
    cdef intp first = 0, feature, part
    note_path(NODE_COLUMNS)
    while first < n:
        totals[0] = totals[1] = splat_d(0)
        columns = node.columns + first
        for feature in range(n_features):
            value = splat_d(center[feature])
            for part in range(PAIR):
                add_term(term, &totals[part], columns + part * DOUBLE_LANES, <double*>&value)
            columns += node.stride
        for part in range(PAIR):
            if term == ABSOLUTE_DIFFERENCE:
                totals[part] = totals[part] * totals[part]
            (<vdouble*>(out + first))[part] = totals[part]
        first += PAIR * DOUBLE_LANES


cdef inline void apply_measure(
    Measure kind, const Node* node, CF probe, intp n, double* scores
) noexcept nogil:
    cdef const double* weights = node.weights
    cdef const double* sse = node.sse
    cdef intp slot
    for slot in range(n):
        scores[slot] = measure(
            kind, scores[slot], weights[slot], sse[slot], probe.weight, probe.sse
        )


cdef void finish_scores(
    Measure kind, const Node* node, CF probe, intp n, double* scores
) noexcept nogil:
    # A constant `kind` in each branch lets the loop vectorise.
    if kind == VARIANCE:
        apply_measure(VARIANCE, node, probe, n, scores)
    elif kind == RADIUS:
        apply_measure(RADIUS, node, probe, n, scores)
    elif kind == INTERCLUSTER:
        apply_measure(INTERCLUSTER, node, probe, n, scores)
    elif kind == INTRACLUSTER:
        apply_measure(INTRACLUSTER, node, probe, n, scores)


cdef inline void pad_scores(double* scores, intp n) noexcept nogil:
    cdef intp slot
    for slot in range(n, ceil_div(n, DOUBLE_LANES) * DOUBLE_LANES):
        scores[slot] = INFINITY


cdef inline void score_entries(
    const Tree* tree, Measure kind, const Node* node, CF probe, intp n, double* scores
) noexcept nogil:
    """The squared measure from `probe` to the first n entries. May write to the node's stride."""
    cdef intp slot, d = tree.n_features
    if node.columns == NULL:
        for slot in range(n):
            scores[slot] = separation(kind, probe.center, node.centers + slot * d, d)
        pad_scores(scores, n)
    elif kind == MANHATTAN:
        column_separations(ABSOLUTE_DIFFERENCE, node, probe.center, d, n, scores)
    else:
        column_separations(SQUARED_DIFFERENCE, node, probe.center, d, n, scores)
    if kind != EUCLIDEAN:
        finish_scores(kind, node, probe, n, scores)


cdef void score_all(
    const Tree* tree, Measure kind, const Node* node, CF probe, intp n, double* scores
) noexcept nogil:
    """`score_entries` for callers off the hot path, which need no copy of it inlined."""
    score_entries(tree, kind, node, probe, n, scores)


cdef intp closest_entry(
    const Tree* tree, const Node* node, CF probe, double* scores
) noexcept nogil:
    """The first minimum wins."""
    score_entries(tree, tree.distance, node, probe, node.count, scores)
    return first_minimum(scores, node.count)


cdef intp closest_to_sparse(
    const Tree* tree, const Node* node, const Row* row, double* scores, double* zeros
) noexcept nogil:
    cdef Measure kind = tree.distance
    cdef intp slot
    for slot in range(node.count):
        scores[slot] = sparse_separation(
            kind, row, center_of(tree, node, slot), node.norms[slot], tree.n_features, zeros
        )
    pad_scores(scores, node.count)
    # A light entry's centre is mostly noise in the features that a sparse row lacks, so D0 would
    # send every row to the heaviest. D4 allows for that noise.
    if tree.auto_threshold and kind in (EUCLIDEAN, INTRACLUSTER):
        kind = VARIANCE
    finish_scores(kind, node, CF(NULL, row.weight, 0), node.count, scores)
    return first_minimum(scores, node.count)


cdef void keep_norms(Tree* tree, Node* node) noexcept nogil:
    """Get a subtree ready for sparse rows."""
    cdef intp slot
    tree.keeps_norms = True
    for slot in range(node.count):
        refresh_norm(tree, node, slot)
        if not node.is_leaf:
            keep_norms(tree, node.links[slot].child)
