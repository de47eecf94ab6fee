# CF-trees for other Cython packages:  from birch_fast cimport cython_api
#
# No function needs the GIL. Each takes it only to raise ValueError or MemoryError, after which
# the tree is still usable. Any thread may use a tree; each call runs on the calling thread.
# Rows and centres are C-ordered float64, n_features to a row.

cdef struct TreeData  # opaque
ctypedef TreeData* Tree

# A negative threshold means "auto". A max_subclusters of 0 means no budget under a numeric
# threshold, and 2000 under "auto".
cdef Tree tree_create(
    Py_ssize_t n_features, double threshold, Py_ssize_t branching_factor, Py_ssize_t max_subclusters
) except NULL nogil

cdef void tree_free(Tree tree) noexcept nogil

# In the order given. `weights` may be NULL. If one value is bad, no row is inserted.
cdef int tree_insert(
    Tree tree, const double* rows, Py_ssize_t n_rows, const double* weights
) except -1 nogil

# Inserts the subclusters of `other`, which stays as it is.
cdef int tree_merge(Tree tree, Tree other) except -1 nogil

# Each row's exact nearest subcluster, numbered as tree_export writes them. Either output may be
# NULL. Every call indexes the subclusters afresh, so pass many rows at a time.
cdef int tree_nearest(
    Tree tree, const double* rows, Py_ssize_t n_rows, Py_ssize_t* indices, double* distances
) except -1 nogil

# Returns the number of subclusters, and writes them only if they fit in `capacity`.
cdef Py_ssize_t tree_export(
    Tree tree, Py_ssize_t capacity, double* centers, double* weights, double* sse
) except -1 nogil
