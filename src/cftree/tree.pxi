# The tree as a Python object, under a lock.

cdef extern from "Python.h":
    intp PY_SSIZE_T_MAX
    void PyErr_Clear()
    int try_get_buffer "PyObject_GetBuffer"(object, Py_buffer*, int)

cdef object ndarray = np.ndarray

cdef struct LockedTree:
    Tree tree
    PyThread_type_lock lock
    unsigned long holder  # the thread that holds the lock, or 0


cdef int refuse_reentry() except -1 with gil:
    raise RuntimeError("the tree is in the middle of a call, and cannot be used from within it")


cdef int lock_tree(LockedTree* locked) except -1 nogil:
    if locked.holder == PyThread_get_thread_ident():
        refuse_reentry()  # from a progress callback or a signal handler
    PyThread_acquire_lock(locked.lock, 1)
    locked.holder = PyThread_get_thread_ident()
    return 0


cdef void unlock_tree(LockedTree* locked) noexcept nogil:
    locked.holder = 0
    PyThread_release_lock(locked.lock)


cdef int init_locked_tree(LockedTree* locked, intp outlier_capacity) except -1 nogil:
    locked.tree.max_bytes = PY_SSIZE_T_MAX
    locked.lock = PyThread_allocate_lock()
    if locked.lock == NULL:
        out_of_memory()
    return init_tree(&locked.tree, outlier_capacity)


cdef void free_locked_tree(LockedTree* locked) noexcept nogil:
    free_tree(&locked.tree)
    if locked.lock != NULL:
        PyThread_free_lock(locked.lock)


cdef int clear_tree(Tree* tree) except -1 nogil:
    cdef Node* root = new_node(tree, True)
    if root == NULL:
        out_of_memory()
    free_subtree(tree, tree.root)
    tree.root = tree.first_leaf = root
    tree.height, tree.n_entries, tree.n_rows, tree.dropped_weight = 1, 0, 0, 0
    if tree.outliers != NULL:
        empty_node(tree.outliers, tree.outliers.capacity, tree.n_features)
    return 0


cdef int insert_checked(Tree* tree, Source* source, Threads* threads) except -1 nogil:
    """Insert rows, all of them or, if one is bad, none."""
    cdef Tree before = tree[0]
    cdef bint inserted = False
    if tree.n_rows or tree.n_entries or count_outliers(tree) or tree.dropped_weight:
        if next_block_rows(tree, source, source.n_rows) < source.n_rows:
            check_values(source, threads)  # a block checks its own rows before it changes anything
        return insert_source(tree, source, threads)
    # An empty tree is easy to put back, which saves a pass over the rows.
    try:
        insert_source(tree, source, threads)
        inserted = True
    finally:
        if not inserted:
            tree.threshold, tree.max_entries = before.threshold, before.max_entries
            tree.balance_splits = False
            clear_tree(tree)
    return 0


@cython.final
cdef class CoreTree:
    """A CF-tree in scaled units. Thresholds and diameters are squared; 0 budgets mean none."""

    cdef LockedTree locked
    cdef Tree* tree

    def __cinit__(
        self, *, intp n_features, intp branching_factor, intp leaf_capacity,
        Measure distance, Measure absorption, double threshold, bint auto_threshold,
        intp min_entries, intp max_entries, bint budget_may_grow, intp memory_limit,
        double max_diameter, double split_factor, bint merge_refinement, intp outlier_capacity,
    ):
        cdef Tree* tree = &self.locked.tree
        self.tree = tree
        tree.n_features = n_features
        tree.branching_factor, tree.leaf_capacity = branching_factor, leaf_capacity
        tree.distance, tree.absorption = distance, absorption
        tree.threshold, tree.auto_threshold = threshold, auto_threshold
        tree.max_entries, tree.budget_may_grow = max_entries or PY_SSIZE_T_MAX, budget_may_grow
        tree.max_diameter, tree.split_factor = max_diameter, split_factor
        tree.min_entries, tree.merge_refinement = min_entries, merge_refinement
        init_locked_tree(&self.locked, outlier_capacity)
        if memory_limit:
            # A third is held back for repacking, when new nodes stand beside the old.
            tree.max_bytes = max(memory_limit - self.outlier_bytes(), 0) // 3 * 2

    def __dealloc__(self):
        free_locked_tree(&self.locked)

    cdef int lock(self) except -1:
        """Not a context manager: leaving one allocates, which must not fail with the lock held."""
        with nogil:
            return lock_tree(&self.locked)

    cdef intp outlier_bytes(self) noexcept:
        if self.tree.outliers == NULL:
            return 0
        return node_bytes(self.tree.outliers.capacity, self.tree.n_features)

    @property
    def version(self):
        return self.tree.version

    def allow_thin_leaves(self):
        """From now on, leave every split as it falls, as scikit-learn does."""
        self.tree.allows_thin_leaves = True

    def raise_budget(self, intp max_entries):
        self.lock()
        self.tree.max_entries = max(self.tree.max_entries, max_entries)
        unlock_tree(&self.locked)

    def facts(self):
        """The tree's size, and the numbers that change as it grows."""
        cdef Tree* tree = self.tree
        self.lock()
        try:
            return {
                "n_entries": tree.n_entries,
                "height": tree.height,
                "nbytes": tree.nbytes + self.outlier_bytes(),
                "weight": weight_of(tree.root),
                "outlier_weight": weight_of(tree.outliers) + tree.dropped_weight,
                "threshold": tree.threshold,
                "n_rows": tree.n_rows,
            }
        finally:
            unlock_tree(&self.locked)

    def assured_entries(self):
        """How many subclusters the memory limit leaves room for, at the least."""
        return packed_capacity(self.tree, min(self.tree.max_bytes // 2, 2 ** 48)) * 9 // 10

    def insert(self, Rows rows not None, bint scattered, ThreadPool pool not None):
        cdef Source source = rows.source
        if source.n_features != self.tree.n_features:
            raise ValueError("the rows and the tree differ in width")
        if scattered:
            scatter_order(&source)
        self.lock()
        try:
            with nogil:
                insert_checked(self.tree, &source, &pool.threads)
        finally:
            unlock_tree(&self.locked)
        rows.source.checked = True

    def insert_plain_row(self, row):
        """Insert one good float64 row as it stands. False leaves anything else to `insert`."""
        cdef intp d = self.tree.n_features
        cdef Py_buffer view
        cdef Threads threads
        # A subclass, such as a masked array, may mean more than its buffer says.
        if type(row) is not ndarray or self.tree.leaf_capacity > LARGE_NODE:
            return False
        if try_get_buffer(row, &view, PyBUF_FORMAT | PyBUF_STRIDES) < 0:
            PyErr_Clear()
            return False
        try:
            if not (
                1 <= view.ndim <= 2 and view.shape[view.ndim - 1] == d
                and view.len == d * sizeof(double) and strcmp(view.format, "d") == 0
                and view.strides[view.ndim - 1] == sizeof(double)
                and <uintptr_t>view.buf % sizeof(double) == 0
                and all_good(<const double*>view.buf, d)
                and PyThread_acquire_lock(self.locked.lock, 0)
            ):
                return False
            try:
                note_path(PLAIN_ROW)
                init_single_thread(&threads)
                self.tree.version += 1
                insert_cf(self.tree, CF(<const double*>view.buf, 1, 0), NULL, &threads)
                self.tree.n_rows += 1
            finally:
                unlock_tree(&self.locked)
        finally:
            PyBuffer_Release(&view)
        return True

    def insert_cfs(self, centers, weights, sse, int64_t n_rows, ThreadPool pool not None):
        """Insert summaries of `n_rows` rows in all."""
        cdef CFArray cfs = cf_array_of(centers, weights, sse)
        if centers.shape[1] != self.tree.n_features:
            raise ValueError("the features and the tree differ in width")
        self.lock()
        try:
            with nogil:
                insert_cfs(self.tree, cfs, n_rows, &pool.threads)
        finally:
            unlock_tree(&self.locked)

    def take_outliers(self, centers, weights, sse, double dropped_weight):
        """Add another tree's outliers to this one's."""
        cdef CFArray cfs = cf_array_of(centers, weights, sse)
        cdef intp i, d = self.tree.n_features
        cdef Link link
        link.tag = -1
        self.lock()
        try:
            self.tree.version += 1
            self.tree.dropped_weight += dropped_weight
            make_room_for_outliers(self.tree, cfs.count)
            for i in range(cfs.count):
                set_aside(
                    self.tree,
                    CF(cfs.centers + i * d, cfs.weights[i], cfs.sse[i]), link,
                )
        finally:
            unlock_tree(&self.locked)

    def fade(self, double factor, double least_threshold, int64_t most_rows):
        """Scale every weight. The rows so far then count as `most_rows` at most."""
        self.lock()
        try:
            with nogil:
                self.tree.version += 1
                self.tree.n_rows = min(self.tree.n_rows, most_rows)
                fade(self.tree, factor, least_threshold)
        finally:
            unlock_tree(&self.locked)

    def reabsorb_outliers(self):
        self.lock()
        try:
            with nogil:
                reabsorb_outliers(self.tree)
        finally:
            unlock_tree(&self.locked)

    def insert_and_track(self, centers, weights, sse, ThreadPool pool not None):
        """Fill a new tree. Returns the subcluster that took each CF, or -1 for an outlier."""
        cdef CFArray cfs = cf_array_of(centers, weights, sse)
        cdef intp[::1] members = np.empty(cfs.count, np.intp)
        self.lock()
        try:
            with nogil:
                insert_and_track(self.tree, cfs, &members[0], &pool.threads)
        finally:
            unlock_tree(&self.locked)
        return members.base

    def condense(self, intp most, ThreadPool pool not None):
        """Shrink to `most` subclusters. Returns False if max_diameter prevents that."""
        cdef bint reached = False
        self.lock()
        try:
            with nogil:
                self.tree.version += 1
                reached = shrink(self.tree, most, most, &pool.threads)
                reabsorb_outliers(self.tree)
        finally:
            unlock_tree(&self.locked)
        return reached

    def leaves(self):
        """The subclusters in chain order, the outliers, and the weight of those dropped."""
        cdef Tree* tree = self.tree
        self.lock()
        try:
            subclusters = empty_cf_arrays(tree.n_entries, tree.n_features)
            export_leaves(tree, cf_array_of(subclusters[0], subclusters[1], subclusters[2]))
            aside = empty_cf_arrays(count_outliers(tree), tree.n_features)
            if count_outliers(tree):
                export_node(tree, tree.outliers, cf_array_of(aside[0], aside[1], aside[2]), 0)
            return subclusters, aside, tree.dropped_weight
        finally:
            unlock_tree(&self.locked)

    def state(self):
        """All that `restore` needs to carry on bit for bit, as arrays."""
        cdef Tree* tree = self.tree
        self.lock()
        try:
            state = export_structure(tree)
            state["reals"] = np.array([tree.threshold, tree.dropped_weight])
            state["integers"] = np.array(
                [tree.n_rows, tree.max_entries, tree.balance_splits], np.int64
            )
        finally:
            unlock_tree(&self.locked)
        return state

    def restore(self, state):
        """Fill a new tree from `state`. Only its shape is checked: see `fault` for the values."""
        cdef Tree* tree = self.tree
        centers, weights, sse = state["centers"], state["weights"], state["sse"]
        cdef CFArray cfs = cf_array_of(centers, weights, sse)
        threshold, dropped_weight = state["reals"].tolist()
        n_rows, max_entries, balance_splits = state["integers"].tolist()
        if centers.shape[1] != tree.n_features:
            raise ValueError("the entries and the tree differ in width")
        if not (threshold >= 0 and 0 <= dropped_weight < INFINITY and 0 <= n_rows < 2 ** 62):
            raise ValueError("the threshold or a count is out of range")
        has_grown = tree.budget_may_grow and 0 < max_entries < 2 ** 40
        if max_entries != tree.max_entries and not has_grown:
            raise ValueError("the budget is out of range")
        self.lock()
        try:
            import_structure(tree, state["counts"], state["chain"], cfs)
            tree.threshold, tree.dropped_weight = threshold, dropped_weight
            tree.n_rows, tree.max_entries, tree.balance_splits = n_rows, max_entries, balance_splits
        finally:
            unlock_tree(&self.locked)

    def load(
        self, centers, weights, sse, double threshold, int64_t n_rows, ThreadPool pool not None
    ):
        """Fill a new tree with one or more subclusters, which keep their order."""
        cdef CFArray cfs = cf_array_of(centers, weights, sse)
        if centers.shape[1] != self.tree.n_features or self.tree.n_entries or not cfs.count:
            raise ValueError("these subclusters cannot fill this tree")
        self.lock()
        try:
            with nogil:
                load_in_bulk(self.tree, cfs, &pool.threads)
            self.tree.threshold, self.tree.n_rows = threshold, n_rows
        finally:
            unlock_tree(&self.locked)

    def fault(self):
        """The first broken invariant, or None."""
        cdef double[::1] center = np.empty(self.tree.n_features)
        cdef const char* fault
        self.lock()
        try:
            with nogil:
                fault = fault_in_tree(self.tree, &center[0])
        finally:
            unlock_tree(&self.locked)
        return None if fault == NULL else fault.decode()


def node_size(intp capacity, intp n_features):
    """The bytes in a node of this capacity."""
    return node_bytes(capacity, n_features)
