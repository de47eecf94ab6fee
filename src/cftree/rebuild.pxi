# Making the tree smaller from its leaf entries alone.
#
# Each round finds every entry's cheapest sibling, raises the threshold to a quantile of those
# costs, and merges the pairs within it in place. So the tree neither grows nor shrinks by
# more than was asked.

cdef struct Round:
    Tree* tree
    Threads* threads
    Node** leaves
    intp* starts     # of each leaf, in the two arrays below
    Keyed* cheapest  # for each entry, its least cost and its slot
    intp* neighbors   # the sibling that has that cost
    double* scores   # scratch for each worker
    double limit     # the highest cost of a merge
    intp first       # of the leaves that merge now
    intp most        # merges in any one of them


cdef void find_nearest_siblings(void* job, intp task, intp worker) noexcept nogil:
    cdef Round* round = <Round*>job
    cdef const Tree* tree = round.tree
    cdef Node* leaf = round.leaves[task]
    cdef Keyed* cheapest = round.cheapest + round.starts[task]
    cdef intp* neighbors = round.neighbors + round.starts[task]
    cdef double* costs = round.scores + worker * tree.scores_stride
    cdef double* diameters = costs + tree.scores_stride // 2
    cdef CF probe
    cdef intp i, j
    for i in range(leaf.count):
        cheapest[i], neighbors[i] = Keyed(INFINITY, i), i
        if i >= LARGE_NODE and is_interrupted(round.threads, worker):
            continue
        probe = entry_of(tree, leaf, i)
        score_all(tree, tree.absorption, leaf, probe, i, costs)
        if tree.max_diameter != INFINITY:
            score_all(tree, INTRACLUSTER, leaf, probe, i, diameters)
            for j in range(i):
                if diameters[j] > tree.max_diameter:
                    costs[j] = INFINITY
        for j in range(i):
            if costs[j] < cheapest[j].key:
                cheapest[j].key, neighbors[j] = costs[j], i
        if i:
            pad_scores(costs, i)
            neighbors[i] = first_minimum(costs, i)
            cheapest[i].key = costs[neighbors[i]]


cdef void merge_siblings(void* job, intp task, intp worker) noexcept nogil:
    """Merge a leaf's pairs that are within the limit, cheapest first."""
    cdef Round* round = <Round*>job
    cdef Tree* tree = round.tree
    task += round.first
    cdef Node* leaf = round.leaves[task]
    cdef Keyed* cheapest = round.cheapest + round.starts[task]
    cdef intp* neighbors = round.neighbors + round.starts[task]
    cdef intp* owners = <intp*>(round.scores + worker * tree.scores_stride)
    cdef intp i, a, b, n_candidates = 0, n_merged = 0
    for i in range(leaf.count):
        owners[i] = i
        if cheapest[i].key <= round.limit:
            cheapest[n_candidates] = cheapest[i]
            n_candidates += 1
    sort_keyed(cheapest, n_candidates)
    for i in range(n_candidates):
        a = find_owner(owners, cheapest[i].index)
        b = find_owner(owners, neighbors[cheapest[i].index])
        if leaf.weights[a] < leaf.weights[b]:
            a, b = b, a
        # Either may have grown since its cost was found, so `absorb` tests the pair again.
        if a != b and n_merged < round.most and absorb_tagged(
            tree, leaf, a, entry_of(tree, leaf, b), leaf.links[b].tag
        ):
            leaf.weights[b], owners[b] = 0, a
            n_merged += 1
    close_holes(tree, leaf)


cdef intp most_merges(const Round* round, intp task) noexcept nogil:
    """A leaf's n entries within the limit can merge only with each other, so n - 1 times."""
    cdef intp i, n = 0
    for i in range(round.leaves[task].count):
        n += round.cheapest[round.starts[task] + i].key <= round.limit
    return max(n - 1, 0)


cdef intp merge_leaves(Round* round, intp n_wanted) noexcept nogil:
    """Go through the leaves, as many at once as cannot take the merges past `n_wanted`."""
    cdef Tree* tree = round.tree
    cdef intp i, end, n_possible, before = tree.n_entries
    round.first, round.most = 0, n_wanted
    while round.first < tree.n_leaves and round.most > 0:
        end, n_possible = round.first + 1, most_merges(round, round.first)
        while end < tree.n_leaves and n_possible + most_merges(round, end) <= round.most:
            end, n_possible = end + 1, n_possible + most_merges(round, end)
        for i in range(round.first, end):
            tree.n_entries -= round.leaves[i].count
        run_tasks(
            round.threads, merge_siblings, round, end - round.first,
            50.0 * n_possible * tree.n_features,
        )
        for i in range(round.first, end):
            tree.n_entries += round.leaves[i].count
        round.first, round.most = end, n_wanted - (before - tree.n_entries)
    return before - tree.n_entries


cdef intp merge_round(Tree* tree, intp n_wanted, double max_cost, Threads* threads) except -1 nogil:
    """Merge up to `n_wanted` pairs that cost less than `max_cost`, and return how many."""
    cdef Arena arena = Arena(NULL)
    cdef Round round
    cdef Node* leaf = tree.first_leaf
    cdef Keyed* ranked
    cdef intp i, rank, n = 0, n_leaves = tree.n_leaves, step = scatter_step(n_leaves)
    cdef Node** chain
    try:
        round.tree, round.threads = tree, threads
        round.leaves = <Node**>allocate(&arena, n_leaves, sizeof(Node*))
        round.starts = allocate_indices(&arena, n_leaves)
        round.cheapest = <Keyed*>allocate(&arena, tree.n_entries, sizeof(Keyed))
        round.neighbors = allocate_indices(&arena, tree.n_entries)
        round.scores = allocate_doubles(&arena, threads.size * tree.scores_stride)
        ranked = <Keyed*>allocate(&arena, tree.n_entries, sizeof(Keyed))
        chain = <Node**>allocate(&arena, n_leaves, sizeof(Node*))
        for i in range(n_leaves):
            chain[i], leaf = leaf, leaf.next
        for i in range(n_leaves):  # scattered, since the last ones may not get their turn
            round.leaves[i], round.starts[i] = chain[i * step % n_leaves], n
            n += round.leaves[i].count
        run_tasks(
            threads, find_nearest_siblings, &round, n_leaves,
            4.0 * n * n / n_leaves * (tree.n_features + 8),
        )
        checkpoint(threads)
        n = 0
        for i in range(tree.n_entries):
            if round.cheapest[i].key < max_cost:
                ranked[n] = Keyed(round.cheapest[i].key, i)
                n += 1
        if n == 0:
            return 0
        # A pair appears twice. Costs above the median may belong to far entries: leave those.
        rank = min(2 * n_wanted - 1, (n - 1) // 2)
        select_nth(ranked, n, rank)
        # The margin covers rounding, which differs between a search and an absorption.
        tree.threshold = max(tree.threshold, ranked[rank].key * (1 + 1e-9))
        round.limit = ranked[rank].key
        return merge_leaves(&round, n_wanted)
    finally:
        free_arena(&arena)


cdef bint shrink(Tree* tree, intp fewest, intp most, Threads* threads) except -1 nogil:
    """Aim for `fewest` subclusters and stop at `most`. False if max_diameter forbids that."""
    cdef bint freshly_packed = False
    cdef intp n_merged, packed
    if tree.outliers != NULL and tree.n_entries > most:
        sift_outliers(tree)
    while tree.n_entries > most:
        n_merged = merge_round(tree, tree.n_entries - fewest, INFINITY, threads)
        packed = packed_bytes(tree, tree.n_entries)
        if n_merged == 0 and (freshly_packed or packed > tree.max_bytes):
            return False
        # Only siblings merge, so thinned leaves are regrouped to meet their neighbours.
        freshly_packed = n_merged == 0 or 2 * packed < tree.nbytes
        if freshly_packed:
            repack(tree)
        checkpoint(threads)
    return True


cdef int refuse_budget() except -1 nogil:
    return refuse(
        "max_diameter or rms_diameter cannot be honoured within the budget set by "
        "max_subclusters or memory_limit: raise one or the other"
    )


cdef bint merge_equal_entries(Tree* tree, Threads* threads) except -1 nogil:
    """True if that leaves room. Equal rows reach different leaves as the inner entries move."""
    cdef intp before = tree.n_entries
    if packed_bytes(tree, before) > tree.max_bytes // 2:
        return False
    repack(tree)  # which brings equal entries together
    merge_round(tree, before, DBL_MIN, threads)
    return tree.n_entries < tree.max_entries - tree.max_entries // 32


cdef int keep_entry_budget(Tree* tree, Threads* threads) except -1 nogil:
    cdef intp budget = tree.max_entries
    cdef intp fewest = clamp(tree.min_entries, max(budget * 7 // 10, 1), budget)
    if tree.auto_threshold and tree.threshold == 0 and merge_equal_entries(tree, threads):
        return 0
    if not shrink(tree, fewest, max(budget * 17 // 20, fewest), threads):
        if tree.budget_may_grow:
            tree.max_entries *= 2
        elif tree.n_entries > budget:
            refuse_budget()
    return 0


cdef int keep_byte_budget(Tree* tree, Threads* threads) except -1 nogil:
    """Halve the nodes. The memory limit leaves room for the new ones beside the old."""
    cdef intp most = packed_capacity(tree, tree.max_bytes // 2)
    if not shrink(tree, max(most * 9 // 10, 1), most, threads):
        refuse_budget()
    if tree.nbytes > tree.max_bytes // 2:
        repack(tree)
    return 0


cdef inline bint is_degenerate(const Tree* tree) noexcept nogil:
    """Tiny nodes can split at every level on every row, which costs quadratic time and memory."""
    return tree.n_nodes > 32 * tree.n_entries + 4096 or tree.height > 256


cdef inline bint has_thin_leaves(const Tree* tree) noexcept nogil:
    """Where distances tie, a split leaves one entry alone, and each soon has its own leaf."""
    return (
        (tree.n_leaves - 16) * tree.leaf_capacity > 8 * tree.n_entries
        and not tree.allows_thin_leaves and tree.split_factor == INFINITY
    )


cdef inline int insert_cf(
    Tree* tree, CF probe, const Row* sparse, Threads* threads
) except -1 nogil:
    """Insert a CF and keep the budget."""
    tree.threads = threads
    while place_cf(tree, probe, sparse) == NO_ROOM:
        keep_byte_budget(tree, threads)
    if tree.n_entries > tree.max_entries:
        keep_entry_budget(tree, threads)
    if is_degenerate(tree) or has_thin_leaves(tree):
        tree.balance_splits = True
        if tree.split_factor == INFINITY:  # which regrouping would break
            repack(tree)
    return checkpoint(threads) if tree.leaf_capacity > LARGE_NODE or threads.interrupted else 0


cdef int insert_row(Tree* tree, const Row* row, Threads* threads) except -1 nogil:
    cdef double* dense = tree.zeros + tree.n_features
    if row.weight == 0:
        return 0
    if row.indices == NULL:
        return insert_cf(tree, CF(row.values, row.weight, 0), NULL, threads)
    spread_row(row, dense)
    try:
        insert_cf(tree, CF(dense, row.weight, 0), row, threads)
    finally:
        clear_row(row, dense)
    return 0
