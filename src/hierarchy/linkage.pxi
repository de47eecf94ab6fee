# Single, complete and average linkage: one nearest-neighbour chain over a distance matrix.

cpdef enum Linkage:
    SINGLE
    COMPLETE
    AVERAGE


cdef void join_rows(
    Linkage kind, double* matrix, intp n, intp kept, intp gone, double share_gone
) noexcept nogil:
    """The Lance-Williams update. Merged-away clusters and the diagonal stand at infinity."""
    cdef double* row = matrix + kept * n
    cdef const double* other = matrix + gone * n
    cdef intp i
    for i in range(n):
        if row[i] == INFINITY or other[i] == INFINITY:
            row[i] = INFINITY
        elif kind == SINGLE:
            row[i] = min(row[i], other[i])
        elif kind == COMPLETE:
            row[i] = max(row[i], other[i])
        else:
            row[i] += share_gone * (other[i] - row[i])
        if row[i] != INFINITY:
            matrix[i * n + kept], matrix[i * n + gone] = row[i], INFINITY


def matrix_merges(Linkage kind, double[:, ::1] distances, leaf_weights, ThreadPool pool not None):
    """The merges, for `number_merges`, from a square matrix of distances, which is overwritten."""
    cdef intp i, j, tip, nearest, length = 0, start = 0, n = distances.shape[0]
    cdef double[::1] weights = np.array(leaf_weights)
    cdef double[:, ::1] merges = np.empty((n - 1, 4))
    cdef intp[::1] chain = np.empty(n + 1, np.intp)
    cdef double* row
    with nogil:
        for i in range(n):
            distances[i, i] = INFINITY
            for j in range(i):  # rounding may differ between the halves
                distances[j, i] = distances[i, j]
        for i in range(n - 1):
            if length == 0:
                while weights[start] == 0:
                    start += 1
                chain[0], length = start, 1
            while True:
                tip, row = chain[length - 1], &distances[chain[length - 1], 0]
                nearest = chain[length - 2] if length > 1 else tip  # a tie turns back
                for j in range(n):
                    if row[j] < row[nearest]:
                        nearest = j
                if length > 1 and nearest == chain[length - 2]:
                    break
                chain[length] = nearest
                length += 1
            length -= 2
            merges[i, 0], merges[i, 1], merges[i, 2] = tip, nearest, row[nearest]
            weights[tip] += weights[nearest]
            join_rows(kind, &distances[0, 0], n, tip, nearest, weights[nearest] / weights[tip])
            weights[nearest] = 0
            checkpoint(&pool.threads)
    return merges.base
