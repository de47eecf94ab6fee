# The tree's storage. A node is one allocation that holds its entries field by field.

cdef enum:
    PAIR = 2     # vectors of entries that a search takes at a time
    PADDING = 16  # doubles in the widest pair: node sizes are the same at every SIMD level

cdef union Link:
    Node* child  # in an inner node
    intp tag     # in a leaf, while condensing: the subcluster that this entry began as

cdef struct Node:
    intp count        # entries in use
    intp capacity     # entries allowed; there is room for one more, until the split
    intp stride       # length of the arrays below, in whole vectors
    bint is_leaf
    double* weights
    double* sse
    double* norms     # of the centres, once the tree has seen sparse rows
    Link* links
    double* centers   # entry by entry
    double* columns   # narrow trees: feature by feature, infinite beyond `count`
    Node* previous    # the leaf chain
    Node* next
    Node* parent      # valid along the latest descent, and everywhere during a block
    intp slot         # the entry that the descent chose here; else this node's entry in its parent
    void* work        # whatever the block keeps for this node

cdef struct Tree:
    intp n_features
    intp branching_factor
    intp leaf_capacity
    Measure distance        # routes and splits
    Measure absorption      # is held against the threshold
    double threshold        # squared, like the next
    double max_diameter     # or infinity
    double split_factor     # or infinity
    bint merge_refinement
    bint auto_threshold          # threshold="auto"
    intp max_entries        # the budget in subclusters
    intp min_entries        # that a rebuild leaves: one for each cluster wanted
    bint budget_may_grow    # rather than break max_diameter
    intp max_bytes          # the budget for nodes
    Node* root
    Node* first_leaf
    intp height
    intp n_entries          # subclusters
    intp n_leaves
    intp n_nodes
    intp nbytes
    int64_t n_rows          # inserted so far; it sets the block size
    int64_t version         # rises with every call that may change the entries
    bint balance_splits     # set once plain splits have made the tree degenerate
    bint allows_thin_leaves  # the drop-in splits as scikit-learn does, however unevenly
    Threads* threads              # of the insertion in progress
    Node* outliers          # entries set aside, oldest first; NULL if that is off
    double dropped_weight   # of the outliers that no longer fitted there
    bint keeps_norms
    intp* owners            # while condensing: the tag that each tag was merged into
    intp next_tag           # of the CF being inserted
    double* scores          # scratch: four arrays of one value for each entry of a node
    intp scores_stride
    double* zeros           # scratch: two dense rows, which are zero between uses
    Arena arena


cdef inline intp padded(intp capacity) noexcept nogil:
    return ceil_div(capacity + 1, PADDING) * PADDING


cdef intp node_bytes(intp capacity, intp n_features) noexcept nogil:
    cdef intp n_arrays = 4 + (n_features if n_features <= NARROW else 0)
    cdef intp n_values = n_arrays * padded(capacity) + (capacity + 1) * n_features
    return sizeof(Node) + CACHE_LINE + n_values * sizeof(double)


cdef inline intp capacity_of(const Tree* tree, bint is_leaf) noexcept nogil:
    return tree.leaf_capacity if is_leaf else tree.branching_factor


cdef Node* empty_node(void* room, intp capacity, intp n_features) noexcept nogil:
    cdef Node* node = <Node*>room
    cdef intp i, stride = padded(capacity)
    memset(node, 0, sizeof(Node))
    node.capacity, node.stride = capacity, stride
    node.weights = <double*>next_cache_line(node + 1)
    node.sse, node.norms = node.weights + stride, node.weights + 2 * stride
    node.links = <Link*>(node.weights + 3 * stride)
    node.centers = node.weights + 4 * stride
    memset(node.weights, 0, 4 * stride * sizeof(double))
    if n_features <= NARROW:
        node.columns = node.centers
        node.centers += n_features * stride
        for i in range(n_features * stride):
            node.columns[i] = INFINITY
    return node


cdef Node* allocate_node(intp capacity, intp n_features) noexcept nogil:
    """An empty node, or NULL."""
    cdef void* room = malloc(node_bytes(capacity, n_features))
    return NULL if room == NULL else empty_node(room, capacity, n_features)


cdef Node* new_node(Tree* tree, bint is_leaf) noexcept nogil:
    """An empty node that counts towards the tree, or NULL."""
    cdef Node* node = allocate_node(capacity_of(tree, is_leaf), tree.n_features)
    if node != NULL:
        node.is_leaf = is_leaf
        tree.n_nodes += 1
        tree.n_leaves += is_leaf
        tree.nbytes += node_bytes(node.capacity, tree.n_features)
    return node


cdef void free_node(Tree* tree, Node* node) noexcept nogil:
    tree.n_nodes -= 1
    tree.n_leaves -= node.is_leaf
    tree.nbytes -= node_bytes(node.capacity, tree.n_features)
    free(node)


cdef void free_subtree(Tree* tree, Node* node) noexcept nogil:
    cdef intp slot
    if node == NULL:
        return
    for slot in range(0 if node.is_leaf else node.count):
        free_subtree(tree, node.links[slot].child)
    free_node(tree, node)


cdef void chain_after(Node* leaf, Node* added) noexcept nogil:
    added.previous, added.next = leaf, leaf.next
    if leaf.next != NULL:
        leaf.next.previous = added
    leaf.next = added


cdef void discard_node(Tree* tree, Node* node) noexcept nogil:
    """Free an emptied node, closing the leaf chain behind it."""
    if node.is_leaf:
        if node.previous == NULL:
            tree.first_leaf = node.next
        else:
            node.previous.next = node.next
        if node.next != NULL:
            node.next.previous = node.previous
    free_node(tree, node)


cdef inline double* center_of(const Tree* tree, const Node* node, intp slot) noexcept nogil:
    return node.centers + slot * tree.n_features


cdef inline CF entry_of(const Tree* tree, const Node* node, intp slot) noexcept nogil:
    return CF(center_of(tree, node, slot), node.weights[slot], node.sse[slot])


cdef void refresh_norm(const Tree* tree, Node* node, intp slot) noexcept nogil:
    cdef const double* center = center_of(tree, node, slot)
    if tree.distance == MANHATTAN:
        node.norms[slot] = sum_terms(ABSOLUTE, center, center, tree.n_features)
    else:
        node.norms[slot] = squared_norm(center, tree.n_features)


cdef inline void center_changed(const Tree* tree, Node* node, intp slot) noexcept nogil:
    """Bring what is derived from an entry's centre up to date."""
    cdef const double* center = center_of(tree, node, slot)
    cdef intp feature
    if node.columns != NULL:
        for feature in range(tree.n_features):
            node.columns[feature * node.stride + slot] = center[feature]
    elif tree.keeps_norms:
        refresh_norm(tree, node, slot)


cdef void set_entry(
    const Tree* tree, Node* node, intp slot, CF entry, Link link
) noexcept nogil:
    copy_values(center_of(tree, node, slot), entry.center, tree.n_features)
    node.weights[slot], node.sse[slot], node.links[slot] = entry.weight, entry.sse, link
    center_changed(tree, node, slot)


cdef void append_entry(const Tree* tree, Node* node, CF entry, Link link) noexcept nogil:
    node.count += 1
    set_entry(tree, node, node.count - 1, entry, link)


cdef void copy_entry(
    const Tree* tree, Node* target, intp target_slot, const Node* node, intp slot
) noexcept nogil:
    if target != node or target_slot != slot:
        set_entry(tree, target, target_slot, entry_of(tree, node, slot), node.links[slot])


cdef void move_entry(const Tree* tree, Node* target, Node* node, intp slot) noexcept nogil:
    """Append an entry to `target`, leaving a hole for `close_holes`."""
    append_entry(tree, target, entry_of(tree, node, slot), node.links[slot])
    node.weights[slot] = 0


cdef intp close_holes(const Tree* tree, Node* node) noexcept nogil:
    """Drop the entries of weight 0, keeping the others' order. Returns how many went."""
    cdef intp slot, kept = 0, before = node.count
    for slot in range(before):
        if node.weights[slot] > 0:
            copy_entry(tree, node, kept, node, slot)
            kept += 1
    for slot in range(kept, before if node.columns != NULL else 0):
        node.columns[slot] = INFINITY
    node.count = kept
    return before - kept


cdef inline void add_to_entry(
    const Tree* tree, Node* node, intp slot, CF other
) noexcept nogil:
    cdef double* center = center_of(tree, node, slot)
    add_cf(
        center, &node.weights[slot], &node.sse[slot], other,
        sq_distance(center, other.center, tree.n_features), tree.n_features,
    )
    center_changed(tree, node, slot)


cdef CF summarize(const Tree* tree, const Node* node, double* center) noexcept nogil:
    """The union of a node's entries, whose centre is written to `center`."""
    cdef intp slot, d = tree.n_features
    cdef double sse = 0, weight = weighted_mean(center, node.centers, node.weights, node.count, d)
    for slot in range(node.count):
        sse += node.sse[slot] + node.weights[slot] * sq_distance(
            center_of(tree, node, slot), center, d
        )
    return CF(center, weight, sse)


cdef void refresh_entry(const Tree* tree, Node* node, intp slot) noexcept nogil:
    """Recompute an inner entry from its child."""
    cdef CF total = summarize(tree, node.links[slot].child, center_of(tree, node, slot))
    node.weights[slot], node.sse[slot] = total.weight, total.sse
    center_changed(tree, node, slot)


cdef void append_child(const Tree* tree, Node* node, Node* child) noexcept nogil:
    node.links[node.count].child = child
    node.count += 1
    refresh_entry(tree, node, node.count - 1)


cdef intp export_node(const Tree* tree, const Node* node, CFArray out, intp at) noexcept nogil:
    """Write a node's entries from `at` on, and return where they end."""
    copy_values(out.centers + at * tree.n_features, node.centers, node.count * tree.n_features)
    copy_values(out.weights + at, node.weights, node.count)
    copy_values(out.sse + at, node.sse, node.count)
    return at + node.count


cdef void export_leaves(const Tree* tree, CFArray out) noexcept nogil:
    cdef const Node* leaf = tree.first_leaf
    cdef intp at = 0
    while leaf != NULL:
        at = export_node(tree, leaf, out, at)
        leaf = leaf.next


cdef int copy_entries(const Tree* tree, CFArray* out, Arena* arena) except -1 nogil:
    cdef intp n = tree.n_entries
    out[0] = CFArray(
        n, allocate_doubles(arena, n * tree.n_features), allocate_doubles(arena, n),
        allocate_doubles(arena, n),
    )
    export_leaves(tree, out[0])
    return 0


cdef int init_tree(Tree* tree, intp outlier_capacity) except -1 nogil:
    """Make an empty tree from a zeroed one whose parameters are set. `free_tree` frees it."""
    tree.scores_stride = 2 * padded(max(tree.branching_factor, tree.leaf_capacity))
    tree.scores = allocate_doubles(&tree.arena, 4 * tree.scores_stride)
    tree.zeros = <double*>allocate_zeroed(&tree.arena, 2 * tree.n_features, sizeof(double))
    tree.root = tree.first_leaf = new_node(tree, True)
    tree.height = 1
    if outlier_capacity:
        tree.outliers = allocate_node(outlier_capacity, tree.n_features)
    if tree.root == NULL or (outlier_capacity and tree.outliers == NULL):
        out_of_memory()
    return 0


cdef void free_tree(Tree* tree) noexcept nogil:
    free_subtree(tree, tree.root)
    free(tree.outliers)
    free_arena(&tree.arena)
    tree.root = tree.first_leaf = tree.outliers = NULL
