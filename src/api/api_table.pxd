# What the core hands to birch_fast.cython_api, whichever SIMD level it was built for.

cdef struct ApiTable:
    void* (*create)(
        Py_ssize_t n_features, double threshold, Py_ssize_t branching_factor,
        Py_ssize_t max_subclusters,
    ) except NULL nogil
    void (*free)(void* tree) noexcept nogil
    int (*insert)(
        void* tree, const double* rows, Py_ssize_t n_rows, const double* weights
    ) except -1 nogil
    int (*merge)(void* tree, void* other) except -1 nogil
    int (*nearest)(
        void* tree, const double* rows, Py_ssize_t n_rows, Py_ssize_t* indices, double* distances
    ) except -1 nogil
    Py_ssize_t (*export)(
        void* tree, Py_ssize_t capacity, double* centers, double* weights, double* sse
    ) except -1 nogil
