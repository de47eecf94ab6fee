# A tree over subclusters that already stand in order, built level by level on every thread.

cdef struct Level:
    Tree* tree
    Node** nodes
    Node** children  # NULL for the leaves
    CFArray subclusters
    intp n_entries


cdef void fill_node(void* job, intp task, intp _worker) noexcept nogil:
    cdef Level* level = <Level*>job
    cdef Node* node = level.nodes[task]
    cdef intp i, fill = fill_of(node.capacity), n = min(fill, level.n_entries - task * fill)
    if level.children == NULL:
        import_entries(level.tree, node, level.subclusters, task * fill, n)
    for i in range(0 if level.children == NULL else n):
        append_child(level.tree, node, level.children[task * fill + i])


cdef int load_in_bulk(Tree* tree, CFArray subclusters, Threads* threads) except -1 nogil:
    """The tree is empty, and stays so if memory runs out."""
    cdef Arena arena = Arena(NULL)
    cdef intp n_leaves = ceil_div(subclusters.count, fill_of(tree.leaf_capacity))
    cdef intp i, n = n_leaves, n_inner = 0, fill = fill_of(tree.branching_factor)
    while n > 1:
        n = ceil_div(n, fill)
        n_inner += n
    cdef Node** nodes = new_nodes(tree, n_inner + n_leaves, n_inner, &arena)
    cdef Level level = Level(tree, nodes + n_inner, NULL, subclusters, subclusters.count)
    free_node(tree, tree.root)
    tree.root, tree.first_leaf, tree.n_entries = nodes[0], nodes[n_inner], subclusters.count
    for i in range(n_inner + 1, n_inner + n_leaves):
        chain_after(nodes[i - 1], nodes[i])
    n = n_leaves
    while True:
        run_tasks(threads, fill_node, &level, n, 30.0 * subclusters.count * tree.n_features)
        if n == 1:
            break
        level.children, level.n_entries, n = level.nodes, n, ceil_div(n, fill)
        level.nodes -= n
        tree.height += 1
    free_arena(&arena)
    return 0
