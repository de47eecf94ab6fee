# A k-d tree over centres of a few features (Bentley, 1975), searched in float64.
#
# Nodes are numbered as in a heap, from 1. Each halves its centres across its widest feature.

cdef enum:
    KD_LEAF = 16       # centres in a leaf, at most: whole vectors at every SIMD level
    KD_FEATURES = 4
    KD_BATCH = 16      # rows that descend together, so that their cache misses overlap
    KD_TASK_LEVEL = 7  # each subtree from this level down is built by one task

cdef struct KdTree:
    const double* centers
    intp n_centers
    intp n_features
    intp depth        # of the leaves
    double* boxes     # for each node, its lowest and then its highest values
    Keyed* splits     # for each inner node, the value and the feature that part its halves
    double* columns   # for each leaf, its centres feature by feature and then their indices
    Keyed* members    # the centres' indices, leaf by leaf
    intp level        # that is being built
    double horizon    # a squared distance, which a row gets if no centre is nearer


cdef inline intp kd_start(const KdTree* tree, intp node, intp level) noexcept nogil:
    """Where a node's members begin."""
    return (node - (<intp>1 << level)) * tree.n_centers >> level


cdef inline double* kd_columns(const KdTree* tree, intp node, intp d) noexcept nogil:
    return tree.columns + (node - (<intp>1 << tree.depth)) * (d + 1) * KD_LEAF


cdef void enclose_members(
    KdTree* tree, intp node, const Keyed* members, intp n, intp step
) noexcept nogil:
    """Set a node's box to that of every so many of its members."""
    cdef intp i, feature, d = tree.n_features
    cdef double* low = tree.boxes + node * 2 * d
    cdef double value, least, most
    for feature in range(d):
        least, most = INFINITY, -INFINITY
        for i in range(ceil_div(n, step)):
            value = tree.centers[members[i * step].index * d + feature]
            least, most = min(least, value), max(most, value)
        low[feature], low[d + feature] = least, most


cdef void enclose_children(KdTree* tree, intp node) noexcept nogil:
    cdef intp feature, d = tree.n_features
    cdef double* box = tree.boxes + node * 2 * d
    cdef const double* left = tree.boxes + node * 4 * d
    for feature in range(d):
        box[feature] = min(left[feature], left[2 * d + feature])
        box[d + feature] = max(left[d + feature], left[3 * d + feature])


cdef void build_kd_node(KdTree* tree, intp node, intp level) noexcept nogil:
    cdef intp i, feature, axis = 0, d = tree.n_features, start = kd_start(tree, node, level)
    cdef intp n = kd_start(tree, node + 1, level) - start
    cdef Keyed* members = tree.members + start
    cdef const double* box = tree.boxes + node * 2 * d
    cdef double* columns
    cdef double value
    enclose_members(tree, node, members, n, max(n // KD_LEAF, 1))  # a sample, in an inner node
    if level == tree.depth:
        columns = kd_columns(tree, node, d)
        for feature in range(d):
            for i in range(KD_LEAF):
                value = tree.centers[members[i].index * d + feature] if i < n else INFINITY
                columns[feature * KD_LEAF + i] = value
        for i in range(n):
            columns[d * KD_LEAF + i] = members[i].index
        return
    for feature in range(d):
        if box[d + feature] - box[feature] > box[d + axis] - box[axis]:
            axis = feature
    for i in range(n):
        members[i].key = tree.centers[members[i].index * d + axis]
    i = kd_start(tree, 2 * node + 1, level + 1) - start
    select_nth(members, n, i)
    tree.splits[node] = Keyed(members[i].key, axis)
    if level >= KD_TASK_LEVEL:
        build_kd_node(tree, 2 * node, level + 1)
        build_kd_node(tree, 2 * node + 1, level + 1)
        enclose_children(tree, node)


cdef void build_kd_task(void* job, intp task, intp _worker) noexcept nogil:
    cdef KdTree* tree = <KdTree*>job
    build_kd_node(tree, (<intp>1 << tree.level) + task, tree.level)


cdef KdTree* build_kd_tree(
    Arena* arena, const double* centers, intp n, intp d, Threads* threads
) except NULL nogil:
    cdef KdTree* tree = <KdTree*>allocate(arena, 1, sizeof(KdTree))
    cdef intp i, depth = 0
    while n > <intp>KD_LEAF << depth:
        depth += 1
    tree[0] = KdTree(
        centers, n, d, depth, allocate_doubles(arena, 4 * d << depth),
        <Keyed*>allocate(arena, <intp>1 << depth, sizeof(Keyed)),
        allocate_doubles(arena, KD_LEAF * (d + 1) << depth),
        <Keyed*>allocate(arena, n, sizeof(Keyed)), 0, INFINITY,
    )
    for i in range(n):
        tree.members[i].index = i
    for i in range(min(depth, <intp>KD_TASK_LEVEL) + 1):
        tree.level = i
        run_tasks(threads, build_kd_task, tree, <intp>1 << i, 200.0 * n)
    for i in reversed(range(1, 1 << min(depth, <intp>KD_TASK_LEVEL))):
        enclose_children(tree, i)
    return tree


cdef inline double distance_to_box(const double* box, const double* row, intp d) noexcept nogil:
    """Squared."""
    cdef double outside, total = 0
    cdef intp feature
    for feature in range(d):
        outside = row[feature] - min(max(row[feature], box[feature]), box[d + feature])
        total += outside * outside
    return total


cdef inline void search_kd_leaf(
    const KdTree* tree, intp node, const double* row, Keyed* nearest, intp d
) noexcept nogil:
    cdef const double* columns = kd_columns(tree, node, d)
    cdef double center[KD_FEATURES]
    cdef vdouble totals[KD_LEAF]
    cdef intp feature, lane
    score_few(columns, KD_LEAF, row, totals, d)
    cdef double least = min(least_of(totals, KD_LEAF), nearest.key, 1e300)
    cdef uint64_t bits = lanes_at_most(totals, KD_LEAF, least * TIE_MARGIN)
    while bits:
        lane = lowest_bit(bits)
        bits &= bits - 1
        for feature in range(d):
            center[feature] = columns[feature * KD_LEAF + lane]
        keep_least(
            nearest, 1, Keyed(sq_distance(row, center, d), <intp>columns[d * KD_LEAF + lane])
        )


cdef inline void search_kd_tree(
    const KdTree* tree, intp leaf, const double* row, Keyed* nearest, intp d
) noexcept nogil:
    """Write the nearest centre, keyed by its squared distance.

    It starts in the row's own leaf, and goes on to the other side of each split that is near.
    """
    cdef Keyed pending[128]
    cdef Keyed split
    cdef intp i, node, n_pending = 0, first_leaf = <intp>1 << tree.depth
    cdef double left, right
    nearest[0] = Keyed(tree.horizon, 0)
    search_kd_leaf(tree, leaf, row, nearest, d)
    cdef double limit = min(nearest.key * TIE_MARGIN, 1e300)
    for i in reversed(range(tree.depth)):
        split = tree.splits[leaf >> (i + 1)]
        pending[n_pending] = Keyed((row[split.index] - split.key) ** 2, (leaf >> i) ^ 1)
        n_pending += pending[n_pending].key <= limit
    while n_pending:
        n_pending -= 1
        node, left = pending[n_pending].index, pending[n_pending].key
        while left <= limit and node < first_leaf:
            left = distance_to_box(tree.boxes + node * 4 * d, row, d)
            right = distance_to_box(tree.boxes + node * 4 * d + 2 * d, row, d)
            node = 2 * node + (right < left)
            pending[n_pending] = Keyed(max(left, right), node ^ 1)
            n_pending += pending[n_pending].key <= limit
            left = min(left, right)
        if left <= limit:
            search_kd_leaf(tree, node, row, nearest, d)
            limit = min(nearest.key * TIE_MARGIN, limit)


cdef inline void find_kd_leaves(
    const KdTree* tree, const Row* rows, intp n, intp* leaves
) noexcept nogil:
    cdef Keyed split
    cdef intp i, _level
    for i in range(n):
        leaves[i] = 1
    for _level in range(tree.depth):
        for i in range(n):
            split = tree.splits[leaves[i]]
            leaves[i] = 2 * leaves[i] + (rows[i].values[split.index] >= split.key)


cdef void order_by_leaf(const KdTree* tree, const intp* leaves, intp n, intp* order) noexcept nogil:
    """Roughly: by their ancestors at the deepest level that fits in the cache."""
    cdef int32_t starts[1 << CACHED_DEPTH]
    cdef intp i, total = 0, shift = tree.depth - CACHED_DEPTH, first = 1 << CACHED_DEPTH
    if shift <= 0 or n < first:
        for i in range(n):
            order[i] = i
        return
    memset(starts, 0, sizeof(starts))
    for i in range(n):
        starts[(leaves[i] >> shift) - first] += 1
    for i in range(first):
        starts[i], total = total, total + starts[i]
    for i in range(n):
        order[starts[(leaves[i] >> shift) - first]] = i
        starts[(leaves[i] >> shift) - first] += 1


cdef void match_in_kd_tree(
    const KdTree* tree, Row* rows, intp n, double* sq_distances, intp* leaves, intp* order
) noexcept nogil:
    """`leaves` and `order` are room for a value for each row."""
    cdef Keyed nearest
    cdef intp i, r, line, d = tree.n_features
    for i in range(ceil_div(n, KD_BATCH)):
        r = i * KD_BATCH
        find_kd_leaves(tree, rows + r, min(n - r, KD_BATCH), leaves + r)
    order_by_leaf(tree, leaves, n, order)
    for i in range(n):
        r = order[min(i + 4, n - 1)]
        prefetch(rows[r].values)
        prefetch(rows + order[min(i + 8, n - 1)])
        for line in range(2 * (d + 1)):
            prefetch(kd_columns(tree, leaves[r], d) + 8 * line)
        r = order[i]
        if d == 2:  # a constant width unrolls the loops
            search_kd_tree(tree, leaves[r], rows[r].values, &nearest, 2)
        elif d == 3:
            search_kd_tree(tree, leaves[r], rows[r].values, &nearest, 3)
        elif d == 4:
            search_kd_tree(tree, leaves[r], rows[r].values, &nearest, 4)
        else:
            search_kd_tree(tree, leaves[r], rows[r].values, &nearest, 1)
        rows[r].slot, sq_distances[r] = nearest.index, nearest.key
