# Setting light entries aside at a rebuild, and offering them to the tree again.

cdef double LIGHT_SHARE = 0.25       # of the average weight: a lighter entry is an outlier
cdef double MAX_OUTLIER_SHARE = 0.1  # of all weight: more than that is data, and stays
LIGHT_WEIGHT_SHARE, OUTLIER_SHARE_LIMIT = LIGHT_SHARE, MAX_OUTLIER_SHARE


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
    cdef Feature probe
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


cdef void set_aside(Tree* tree, Feature entry, Link link) noexcept nogil:
    if tree.outliers.count < tree.outliers.capacity:
        append_entry(tree, tree.outliers, entry, link)
    else:
        tree.dropped_weight += entry.weight


cdef void remove_light_entries(Tree* tree, Node* node, double light) noexcept nogil:
    cdef Node* child
    cdef intp slot
    for slot in range(node.count):
        if node.is_leaf:
            if node.weights[slot] < light:
                set_aside(tree, entry_of(tree, node, slot), node.links[slot])
                node.weights[slot] = 0
                tree.n_entries -= 1
            continue
        child = node.links[slot].child
        remove_light_entries(tree, child, light)
        if child.count:
            refresh_entry(tree, node, slot)
        else:
            discard_node(tree, child)
            node.weights[slot] = 0
    close_holes(tree, node)


cdef void sift_outliers(Tree* tree) noexcept nogil:
    cdef double kept = weight_of(tree.root)
    cdef double aside = weight_of(tree.outliers) + tree.dropped_weight
    cdef double light = LIGHT_SHARE * kept / tree.n_entries, going = 0
    cdef Node* leaf = tree.first_leaf
    cdef intp slot, n_going = 0
    while leaf != NULL:
        for slot in range(leaf.count):
            if leaf.weights[slot] < light:
                going += leaf.weights[slot]
                n_going += 1
        leaf = leaf.next
    if 0 < n_going <= tree.n_entries - tree.min_entries and (
        aside + going <= MAX_OUTLIER_SHARE * (kept + aside)
    ):
        make_room_for_outliers(tree, n_going)
        remove_light_entries(tree, tree.root, light)
