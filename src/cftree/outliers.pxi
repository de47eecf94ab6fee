# Setting light, isolated entries aside at a rebuild, and offering them to the tree again.


cdef inline intp count_outliers(const Tree* tree) noexcept nogil:
    return tree.outliers.count if tree.outliers != NULL else 0


cdef double weight_of(const Node* node) noexcept nogil:
    cdef double total = 0
    cdef intp slot
    for slot in range(node.count if node != NULL else 0):
        total += node.weights[slot]
    return total


cdef void reabsorb_outliers(Tree* tree) noexcept nogil:
    """An outlier may join an entry, but never adds one."""
    cdef Node* buffer = tree.outliers
    cdef Node* leaf
    cdef CF probe
    cdef intp slot
    if buffer == NULL or tree.n_entries == 0:
        return
    tree.version += 1
    for slot in range(buffer.count):
        probe = entry_of(tree, buffer, slot)
        leaf = descend(tree, probe, NULL)
        if not breaks_split_factor(tree, leaf, probe) and absorb_tagged(
            tree, leaf, leaf.slot, probe, buffer.links[slot].tag
        ):
            add_to_ancestors(tree, leaf, probe)
            buffer.weights[slot] = 0
    close_holes(tree, buffer)


cdef void make_room_for_outliers(Tree* tree, intp n_coming) noexcept nogil:
    """Of the oldest outliers that the tree still refuses, only the weight is kept."""
    cdef Node* buffer = tree.outliers
    cdef intp slot
    if buffer.count + n_coming > buffer.capacity:
        reabsorb_outliers(tree)
    for slot in range(clamp(buffer.count + n_coming - buffer.capacity, 0, buffer.count)):
        tree.dropped_weight += buffer.weights[slot]
        buffer.weights[slot] = 0
    close_holes(tree, buffer)


cdef void set_aside(Tree* tree, CF entry, Link link) noexcept nogil:
    if tree.outliers.count < tree.outliers.capacity:
        append_entry(tree, tree.outliers, entry, link)
    else:
        tree.dropped_weight += entry.weight


cdef void remove_empty_entries(Tree* tree, Node* node) noexcept nogil:
    cdef Node* child
    cdef intp slot
    for slot in range(0 if node.is_leaf else node.count):
        child = node.links[slot].child
        remove_empty_entries(tree, child)
        if child.count:
            refresh_entry(tree, node, slot)
        else:
            discard_node(tree, child)
            node.weights[slot] = 0
    close_holes(tree, node)


cdef void set_aside_marked(Tree* tree, const uint8_t* marks) noexcept nogil:
    cdef Node* leaf = tree.first_leaf
    cdef intp slot
    while leaf != NULL:
        for slot in range(leaf.count):
            if marks[slot]:
                set_aside(tree, entry_of(tree, leaf, slot), leaf.links[slot])
                leaf.weights[slot] = 0
                tree.n_entries -= 1
        marks, leaf = marks + leaf.count, leaf.next
    remove_empty_entries(tree, tree.root)


cdef int sift_outliers(Tree* tree) except -1 nogil:
    """Rows may be lost from here, and more may yet come, so a few neighbours save an entry."""
    cdef Arena arena = Arena(NULL)
    cdef CFArray entries
    cdef uint8_t* marks
    cdef double kept = weight_of(tree.root), aside = weight_of(tree.outliers) + tree.dropped_weight
    cdef double reach, going = 0, row_weight = (kept + aside) / max(tree.n_rows, tree.n_entries)
    cdef intp i, n_going = 0, d = tree.n_features
    try:
        copy_entries(tree, &entries, &arena)
        marks = <uint8_t*>allocate(&arena, entries.count, 1)
        reach = usual_reach(entries, d, neighbourhood_rows(tree.n_rows) * row_weight, &arena)
        for i in range(entries.count):
            marks[i] = entries.weights[i] < LIGHT_SHARE * kept / entries.count and is_isolated(
                entries, i, d, ISOLATION ** 2 * reach, FEWEST_NEIGHBOURS * row_weight
            )
            going += marks[i] * entries.weights[i]
            n_going += marks[i]
        if 0 < n_going <= tree.n_entries - tree.min_entries and (
            aside + going <= MAX_OUTLIER_SHARE * (kept + aside)
        ):
            make_room_for_outliers(tree, n_going)
            set_aside_marked(tree, marks)
    finally:
        free_arena(&arena)
    return 0
