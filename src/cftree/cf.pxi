# Clustering features in the stable form: weight, mean, and sum of squared deviations (sse).

cpdef enum Measure:
    EUCLIDEAN     # D0
    MANHATTAN     # D1
    INTERCLUSTER  # D2
    INTRACLUSTER  # D3, the diameter of the union
    VARIANCE      # D4
    RADIUS        # the radius of the union

cdef struct CF:
    const double* center
    double weight
    double sse

# CFs side by side, outside any tree.
cdef struct CFArray:
    intp count
    double* centers
    double* weights
    double* sse


cdef inline double merge_cost(double sq_apart, double weight_a, double weight_b) noexcept nogil:
    """What a union adds to the sse, given the squared distance between the two centres."""
    return sq_apart * (weight_a * (weight_b / (weight_a + weight_b)))


cdef inline double separation(
    Measure kind, const double* a, const double* b, intp n_features
) noexcept nogil:
    """The squared distance between two centres, in the norm that `kind` builds on."""
    cdef double length
    if kind != MANHATTAN:
        return sq_distance(a, b, n_features)
    length = sum_terms(ABSOLUTE_DIFFERENCE, a, b, n_features)
    return length * length


cdef inline double measure(
    Measure kind, double sq_apart, double weight_a, double sse_a, double weight_b, double sse_b
) noexcept nogil:
    """The square of a measure between two CFs, given the separation of their centres."""
    cdef double weight = weight_a + weight_b
    cdef double cost = merge_cost(sq_apart, weight_a, weight_b)
    if kind == VARIANCE:
        return cost
    if kind == RADIUS:
        return (sse_a + sse_b + cost) / weight
    if kind == INTERCLUSTER:
        return sse_a / weight_a + sse_b / weight_b + sq_apart
    if kind == INTRACLUSTER:
        return 2 * (sse_a + sse_b + cost) / (weight - 1 if weight > 1 else INFINITY)
    return sq_apart


cdef inline void add_cf(
    double* center, double* weight, double* sse, CF other, double sq_apart, intp n_features
) noexcept nogil:
    """Make (center, weight, sse) its union with `other`, given their squared distance."""
    cdef double own = weight[0], total = own + other.weight
    sse[0] += other.sse + merge_cost(sq_apart, own, other.weight)
    weight[0] = total
    # Stepping from the heavier side keeps its digits, however far off the lighter one lies.
    if own >= other.weight:
        add_difference(center, other.weight / total, other.center, center, n_features)
    else:
        offset_by_difference(center, other.center, own / total, center, other.center, n_features)


cdef inline CF cf_at(CFArray cfs, intp index, intp n_features) noexcept nogil:
    return CF(
        cfs.centers + index * n_features, cfs.weights[index], cfs.sse[index]
    )


cdef inline void add_to_cfs(
    CFArray cfs, intp index, CF other, intp n_features
) noexcept nogil:
    cdef double* center = cfs.centers + index * n_features
    add_cf(
        center, &cfs.weights[index], &cfs.sse[index], other,
        sq_distance(center, other.center, n_features), n_features,
    )


cdef double weighted_mean(
    double* mean, const double* centers, const double* weights, intp n, intp n_features
) noexcept nogil:
    """Write the mean of n centres, and return their weight. NULL weights are all 1."""
    cdef intp i, heaviest = 0
    cdef double total = n if weights == NULL else 0
    if weights != NULL:
        for i in range(n):
            total += weights[i]
            if weights[i] > weights[heaviest]:
                heaviest = i
    # Summing offsets from a member keeps every digit far from the origin.
    cdef const double* anchor = centers + heaviest * n_features
    memset(mean, 0, n_features * sizeof(double))
    for i in range(n):
        add_difference(
            mean, (1 if weights == NULL else weights[i]) / total,
            centers + i * n_features, anchor, n_features,
        )
    for i in range(n_features):
        mean[i] += anchor[i]
    return total


cdef tuple empty_cf_arrays(intp count, intp n_features):
    return np.empty((count, n_features)), np.empty(count), np.empty(count)


@cython.boundscheck(False)  # an empty array has an address too
cdef CFArray cf_array_of(
    const double[:, ::1] centers, const double[::1] weights, const double[::1] sse
) except *:
    """A view of arrays that the caller keeps alive."""
    if not centers.shape[0] == weights.shape[0] == sse.shape[0]:
        raise ValueError("centers, weights and sse differ in length")
    return CFArray(
        centers.shape[0], <double*>&centers[0, 0], <double*>&weights[0], <double*>&sse[0]
    )


def cf_distance(
    Measure kind,
    const double[::1] center_a, double weight_a, double sse_a,
    const double[::1] center_b, double weight_b, double sse_b,
):
    """A measure between two CFs of one width."""
    cdef double sq_apart = separation(kind, &center_a[0], &center_b[0], center_a.shape[0])
    return sqrt(measure(kind, sq_apart, weight_a, sse_a, weight_b, sse_b))


def cf_diameters(const double[::1] weights, const double[::1] sse):
    """Each CF's root mean square distance between two of its rows."""
    cdef double[::1] diameters = np.empty(weights.shape[0])
    cdef intp i
    for i in range(weights.shape[0]):
        diameters[i] = sqrt(measure(INTRACLUSTER, 0, weights[i], sse[i], 0, 0)) if sse[i] else 0
    return diameters.base


def pool_cfs(centers, weights, sse, const intp[::1] groups, intp n_groups):
    """The union of the CFs in each group, as (centers, weights, sse). Group -1 is left out."""
    cdef CFArray items = cf_array_of(centers, weights, sse)
    cdef intp i, d = centers.shape[1]
    pooled = np.zeros((n_groups, d)), np.zeros(n_groups), np.zeros(n_groups)
    cdef CFArray totals = cf_array_of(pooled[0], pooled[1], pooled[2])
    with nogil:
        for i in range(items.count):
            if groups[i] >= 0 and items.weights[i] > 0:
                add_to_cfs(totals, groups[i], cf_at(items, i, d), d)
    return pooled
