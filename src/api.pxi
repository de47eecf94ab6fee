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
        release_guarded(<Guarded*>handle)
        free(handle)


cdef void* api_create(
    intp n_features, double threshold, intp branching_factor, intp max_subclusters
) except NULL nogil:
    cdef bint automatic = threshold < 0, planted = False
    if not 1 <= n_features <= MAX_FEATURES:
        refuse("n_features must be from 1 to 16777216")
    if not 2 <= branching_factor <= MAX_NODE_CAPACITY:
        refuse("branching_factor must be from 2 to 10000")
    if not 0 <= max_subclusters <= MAX_SUBCLUSTERS:
        refuse("max_subclusters must be from 0 to 1000000000")
    if not is_good(threshold):
        refuse("threshold must be finite")
    cdef Guarded* guarded = <Guarded*>calloc(1, sizeof(Guarded))
    if guarded == NULL:
        out_of_memory()
    cdef Tree* tree = &guarded.tree
    tree.n_features = n_features
    tree.branching_factor = tree.leaf_capacity = branching_factor
    tree.absorption, tree.by_blocks = VARIANCE if automatic else RADIUS, automatic
    tree.threshold = 0 if automatic else threshold * threshold
    tree.max_entries = max_subclusters or (DEFAULT_BUDGET if automatic else PY_SSIZE_T_MAX)
    tree.max_diameter = tree.split_factor = INFINITY
    try:
        plant_guarded(guarded, 0)
        planted = True
    finally:
        if not planted:
            api_free(guarded)
    return guarded


cdef int api_insert(
    void* handle, const double* rows, intp n_rows, const double* weights
) except -1 nogil:
    cdef Guarded* guarded = <Guarded*>handle
    cdef Source source = packed_source(rows, max(n_rows, 0), guarded.tree.n_features)
    cdef Crew crew
    cdef intp i
    for i in range(n_rows if weights != NULL else 0):
        if not 0 <= weights[i] <= LARGEST_WEIGHT:
            refuse("weights must be from 0 to 1e30")
    source.weights = weights
    work_alone(&crew)
    lock_tree(guarded)
    try:
        insert_checked(&guarded.tree, &source, &crew)
    finally:
        unlock_tree(guarded)
    return 0


cdef int copy_leaves(Guarded* guarded, Features* out, Pool* pool) except -1 nogil:
    lock_tree(guarded)
    try:
        copy_entries(&guarded.tree, out, pool)
    finally:
        unlock_tree(guarded)
    return 0


cdef int api_merge(void* handle, void* other) except -1 nogil:
    cdef Guarded* guarded = <Guarded*>handle
    cdef Pool pool = Pool(NULL)
    cdef Features features
    cdef Crew crew
    cdef int64_t n_rows
    if guarded.tree.n_features != (<Guarded*>other).tree.n_features:
        refuse("the trees differ in n_features")
    work_alone(&crew)
    try:
        # Through a copy, so that the two locks are never held together.
        copy_leaves(<Guarded*>other, &features, &pool)
        n_rows = (<Guarded*>other).tree.n_rows
        lock_tree(guarded)
        try:
            insert_features(&guarded.tree, features, n_rows, &crew)
        finally:
            unlock_tree(guarded)
    finally:
        drain(&pool)
    return 0


cdef int api_nearest(
    void* handle, const double* rows, intp n_rows, intp* indices, double* distances
) except -1 nogil:
    cdef intp i, d = (<Guarded*>handle).tree.n_features
    cdef Source source = packed_source(rows, max(n_rows, 0), d)
    cdef Pool pool = Pool(NULL)
    cdef Slab result = Slab(NULL, 0)
    cdef Features features
    cdef Index index
    cdef Scan scan
    cdef Crew crew
    work_alone(&crew)
    memset(&scan, 0, sizeof(Scan))
    scan.index, scan.source, scan.labels, scan.gaps = &index, &source, indices, distances
    try:
        copy_leaves(<Guarded*>handle, &features, &pool)
        if features.count == 0:
            refuse("the tree is empty")
        build_index(
            &index, &pool, features.centers, features.count, d,
            effort_repaid(features.count, d, n_rows), False, &crew,
        )
        run_scan(&scan, &result, &crew)
    finally:
        drain(&pool)
    for i in range(n_rows if distances != NULL else 0):
        distances[i] = sqrt(distances[i])
    return 0


cdef intp api_export(
    void* handle, intp capacity, double* centers, double* weights, double* sse
) except -1 nogil:
    cdef Guarded* guarded = <Guarded*>handle
    lock_tree(guarded)
    cdef intp count = guarded.tree.n_entries
    if 0 < count <= capacity:
        export_leaves(&guarded.tree, Features(count, centers, weights, sse))
    unlock_tree(guarded)
    return count


cdef ApiTable api_table = ApiTable(
    api_create, api_free, api_insert, api_merge, api_nearest, api_export
)
api_capsule = PyCapsule_New(&api_table, "birch_fast.api_table", NULL)
