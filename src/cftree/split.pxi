# Farthest-pair splits, and the merging refinement that follows them.
# Both share out the entries of two nodes, numbered through the first and on into the second.

cdef struct Pair:
    intp low
    intp high


cdef inline CF entry_among(
    const Tree* tree, const Node* a, const Node* b, intp index
) noexcept nogil:
    return entry_of(tree, a, index) if index < a.count else entry_of(tree, b, index - a.count)


cdef void score_among(
    const Tree* tree, const Node* a, const Node* b, intp index, intp n, double* scores
) noexcept nogil:
    """The distance from one entry to the first n."""
    cdef CF probe = entry_among(tree, a, b, index)
    score_all(tree, tree.distance, a, probe, min(n, a.count), scores)
    if n > a.count:
        score_all(tree, tree.distance, b, probe, n - a.count, scores + a.count)


cdef Pair extreme_pair(
    const Tree* tree, const Node* a, const Node* b, intp n, double sign
) noexcept nogil:
    """The farthest pair (sign 1) or the closest (-1). The first in row-major order wins a tie."""
    cdef Pair best = Pair(0, 1)
    cdef double score, best_score = -INFINITY
    cdef intp low, high
    for high in range(1, n):
        if high >= LARGE_NODE and is_interrupted(tree.threads, 0):
            break
        score_among(tree, a, b, high, high, tree.scores)
        for low in range(high):
            score = sign * tree.scores[low]
            if score >= best_score and (score > best_score or low < best.low):
                best, best_score = Pair(low, high), score
    return best


cdef void choose_sides(const Tree* tree, const Node* a, const Node* b, Keyed* sides) noexcept nogil:
    """Give each entry a key that is negative if it belongs in `a`. Ties go to `b`."""
    cdef intp i, n_first = 0, n = a.count + b.count
    cdef Pair seeds = extreme_pair(tree, a, b, n, 1)
    cdef double* to_first = tree.scores
    cdef double* to_second = tree.scores + tree.scores_stride
    score_among(tree, a, b, seeds.low, n, to_first)
    score_among(tree, a, b, seeds.high, n, to_second)
    for i in range(n):
        sides[i] = Keyed(to_first[i] - to_second[i], i)
    sides[seeds.low].key, sides[seeds.high].key = -INFINITY, INFINITY
    for i in range(n):
        n_first += sides[i].key < 0
    cdef intp fewest = n // 2 if tree.balance_splits else 0
    cdef intp allowed = clamp(n_first, max(n - b.capacity, fewest), min(a.capacity, n - fewest))
    if allowed != n_first:  # those with the weakest preference change sides
        select_nth(sides, n, allowed)
        for i in range(n):
            to_first[sides[i].index] = -1 if i < allowed else 1
        for i in range(n):
            sides[i] = Keyed(to_first[i], i)


cdef inline Keyed* side_scratch(const Tree* tree) noexcept nogil:
    return <Keyed*>(tree.scores + 2 * tree.scores_stride)


cdef void distribute_entries(const Tree* tree, Node* a, Node* b, Keyed* sides) noexcept nogil:
    """Move every entry to its side. With `b` empty, both keep the entries' order."""
    cdef intp i, j = 0, n_a = a.count, n_b = b.count
    cdef Keyed* b_sides = sides + n_a
    # Swap first, through the spare slot of `b`, so that neither node overflows on the way.
    for i in range(n_a):
        while j < n_b and b_sides[j].key >= 0:
            j += 1
        if sides[i].key >= 0 and j < n_b:
            move_entry(tree, b, a, i)
            copy_entry(tree, a, i, b, j)
            copy_entry(tree, b, j, b, n_b)
            b.weights[n_b] = 0
            close_holes(tree, b)
            sides[i].key, b_sides[j].key = -1, 1
    for i in range(n_a):
        if sides[i].key >= 0:
            move_entry(tree, b, a, i)
    for j in range(n_b):
        if b_sides[j].key < 0:
            move_entry(tree, a, b, j)
    close_holes(tree, a)
    close_holes(tree, b)


cdef void split_node(const Tree* tree, Node* node, Node* sibling) noexcept nogil:
    """Share out the entries of two nodes, which are too many for one."""
    choose_sides(tree, node, sibling, side_scratch(tree))
    distribute_entries(tree, node, sibling, side_scratch(tree))


cdef bint may_join(const Tree* tree, const Node* node, Pair pair) noexcept nogil:
    """Whether the split factor lets the children of two entries share a node."""
    cdef CF x = entry_of(tree, node, pair.low), y = entry_of(tree, node, pair.high)
    return not node.links[0].child.is_leaf or tree.split_factor >= x.sse + y.sse + merge_cost(
        sq_distance(x.center, y.center, tree.n_features), x.weight, y.weight
    )


cdef void join_children(Tree* tree, Node* node, Pair pair) noexcept nogil:
    """Merge the children of two entries, splitting again if they overflow."""
    cdef Node* a = node.links[pair.low].child
    cdef Node* b = node.links[pair.high].child
    cdef intp slot
    if a.count + b.count <= a.capacity:
        for slot in range(b.count):
            move_entry(tree, a, b, slot)
        discard_node(tree, b)
        node.weights[pair.high] = 0
    else:
        split_node(tree, a, b)
        refresh_entry(tree, node, pair.high)
    refresh_entry(tree, node, pair.low)
    close_holes(tree, node)


cdef void refine_after_split(Tree* tree, Node* node) noexcept nogil:
    """Join the two closest entries, unless the split has just made them."""
    cdef Pair pair = extreme_pair(tree, node, NULL, node.count, -1)
    if (pair.low != node.slot or pair.high != node.count - 1) and may_join(tree, node, pair):
        join_children(tree, node, pair)


# A node of two entries cannot split evenly. In a tree that has degenerated, these two rules let
# at most every second split pass upward, whatever the geometry.

cdef void join_lone_children(Tree* tree, Node* node) noexcept nogil:
    cdef intp low, high
    for high in range(1, 3):
        for low in range(high):
            if node.links[low].child.count + node.links[high].child.count == 2 and may_join(
                tree, node, Pair(low, high)
            ):
                join_children(tree, node, Pair(low, high))
                return


cdef void split_off_older_child(const Tree* tree, Node* node, Node* sibling) noexcept nogil:
    move_entry(tree, sibling, node, 1 - node.slot)
    close_holes(tree, node)
