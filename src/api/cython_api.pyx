"""CF-trees for other Cython packages. `cython_api.pxd` describes the functions."""

from cpython.pycapsule cimport PyCapsule_GetPointer

from api_table cimport ApiTable

from birch_fast._runtime import core

cdef ApiTable* table = <ApiTable*>PyCapsule_GetPointer(core.api_capsule, "birch_fast.api_table")


cdef Tree tree_create(
    Py_ssize_t n_features, double threshold, Py_ssize_t branching_factor, Py_ssize_t max_subclusters
) except NULL nogil:
    return <Tree>table.create(n_features, threshold, branching_factor, max_subclusters)


cdef void tree_free(Tree tree) noexcept nogil:
    table.free(tree)


cdef int tree_insert(
    Tree tree, const double* rows, Py_ssize_t n_rows, const double* weights
) except -1 nogil:
    return table.insert(tree, rows, n_rows, weights)


cdef int tree_merge(Tree tree, Tree other) except -1 nogil:
    return table.merge(tree, other)


cdef int tree_nearest(
    Tree tree, const double* rows, Py_ssize_t n_rows, Py_ssize_t* indices, double* distances
) except -1 nogil:
    return table.nearest(tree, rows, n_rows, indices, distances)


cdef Py_ssize_t tree_export(
    Tree tree, Py_ssize_t capacity, double* centers, double* weights, double* sse
) except -1 nogil:
    return table.export(tree, capacity, centers, weights, sse)
