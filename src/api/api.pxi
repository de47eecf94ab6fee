# The functions behind birch_fast.cython_api. They take the GIL only to raise an error.

cpdef enum:
    MAX_FEATURES = 16777216
    MAX_NODE_CAPACITY = 10000
    MAX_SUBCLUSTERS = 1000000000
    DEFAULT_BUDGET = 2000

cdef double LARGEST_WEIGHT = 1e30
VALUE_LIMIT, WEIGHT_LIMIT = LARGEST_VALUE, LARGEST_WEIGHT


cdef void api_free(void* handle) noexcept nogil:
    if handle != NULL:
        free_locked_tree(<LockedTree*>handle)
        free(handle)


cdef void* api_create(
    intp n_features, double threshold, intp branching_factor, intp max_subclusters
) except NULL nogil:
    cdef bint automatic = threshold < 0, is_ready = False
    if not 1 <= n_features <= MAX_FEATURES:
        refuse("n_features must be from 1 to 16777216")
    if not 2 <= branching_factor <= MAX_NODE_CAPACITY:
        refuse("branching_factor must be from 2 to 10000")
    if not 0 <= max_subclusters <= MAX_SUBCLUSTERS:
        refuse("max_subclusters must be from 0 to 1000000000")
    if not is_good(threshold):
        refuse("threshold must be finite")
    cdef LockedTree* locked = <LockedTree*>calloc(1, sizeof(LockedTree))
    if locked == NULL:
        out_of_memory()
    cdef Tree* tree = &locked.tree
    tree.n_features = n_features
    tree.branching_factor = tree.leaf_capacity = branching_factor
    tree.absorption, tree.auto_threshold = VARIANCE if automatic else RADIUS, automatic
    tree.threshold = 0 if automatic else threshold * threshold
    tree.max_entries = max_subclusters or (DEFAULT_BUDGET if automatic else PY_SSIZE_T_MAX)
    tree.max_diameter = tree.split_factor = INFINITY
    try:
        init_locked_tree(locked, 0)
        is_ready = True
    finally:
        if not is_ready:
            api_free(locked)
    return locked


cdef int api_insert(
    void* handle, const double* rows, intp n_rows, const double* weights
) except -1 nogil:
    cdef LockedTree* locked = <LockedTree*>handle
    cdef Source source = packed_source(rows, max(n_rows, 0), locked.tree.n_features)
    cdef Threads threads
    cdef intp i
    for i in range(n_rows if weights != NULL else 0):
        if not 0 <= weights[i] <= LARGEST_WEIGHT:
            refuse("weights must be from 0 to 1e30")
    source.weights = weights
    init_single_thread(&threads)
    lock_tree(locked)
    try:
        insert_checked(&locked.tree, &source, &threads)
    finally:
        unlock_tree(locked)
    return 0


cdef int copy_leaves(LockedTree* locked, CFArray* out, Arena* arena) except -1 nogil:
    lock_tree(locked)
    try:
        copy_entries(&locked.tree, out, arena)
    finally:
        unlock_tree(locked)
    return 0


cdef int api_merge(void* handle, void* other) except -1 nogil:
    cdef LockedTree* locked = <LockedTree*>handle
    cdef Arena arena = Arena(NULL)
    cdef CFArray cfs
    cdef Threads threads
    cdef int64_t n_rows
    if locked.tree.n_features != (<LockedTree*>other).tree.n_features:
        refuse("the trees differ in n_features")
    init_single_thread(&threads)
    try:
        # Through a copy, so that the two locks are never held together.
        copy_leaves(<LockedTree*>other, &cfs, &arena)
        n_rows = (<LockedTree*>other).tree.n_rows
        lock_tree(locked)
        try:
            insert_cfs(&locked.tree, cfs, n_rows, &threads)
        finally:
            unlock_tree(locked)
    finally:
        free_arena(&arena)
    return 0


cdef int api_nearest(
    void* handle, const double* rows, intp n_rows, intp* indices, double* distances
) except -1 nogil:
    cdef intp i, d = (<LockedTree*>handle).tree.n_features
    cdef Source source = packed_source(rows, max(n_rows, 0), d)
    cdef Arena arena = Arena(NULL)
    cdef PartialSums result = PartialSums(NULL, 0)
    cdef CFArray cfs
    cdef Index index
    cdef Scan scan
    cdef Threads threads
    init_single_thread(&threads)
    memset(&scan, 0, sizeof(Scan))
    scan.index, scan.source, scan.labels, scan.sq_distances = &index, &source, indices, distances
    try:
        copy_leaves(<LockedTree*>handle, &cfs, &arena)
        if cfs.count == 0:
            refuse("the tree is empty")
        build_index(
            &index, &arena, cfs.centers, cfs.count, d,
            effort_repaid(cfs.count, d, n_rows), False, &threads,
        )
        run_scan(&scan, &result, &threads)
    finally:
        free_arena(&arena)
    for i in range(n_rows if distances != NULL else 0):
        distances[i] = sqrt(distances[i])
    return 0


cdef intp api_export(
    void* handle, intp capacity, double* centers, double* weights, double* sse
) except -1 nogil:
    cdef LockedTree* locked = <LockedTree*>handle
    lock_tree(locked)
    cdef intp count = locked.tree.n_entries
    if 0 < count <= capacity:
        export_leaves(&locked.tree, CFArray(count, centers, weights, sse))
    unlock_tree(locked)
    return count


cdef ApiTable api_table = ApiTable(
    api_create, api_free, api_insert, api_merge, api_nearest, api_export
)
api_capsule = PyCapsule_New(&api_table, "birch_fast.api_table", NULL)
