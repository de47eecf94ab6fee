# Clustering features in the stable form: weight, mean, and sum of squared deviations (sse).

cpdef enum Measure:
    EUCLIDEAN     # D0
    MANHATTAN     # D1
    INTERCLUSTER  # D2
    INTRACLUSTER  # D3, the diameter of the union
    VARIANCE      # D4
    RADIUS        # the radius of the union

cdef struct Feature:
    const double* center
    double weight
    double sse

# Features side by side, outside any tree.
cdef struct Features:
    intp count
    double* centers
    double* weights
    double* sse


cdef inline double merge_cost(double between, double weight_a, double weight_b) noexcept nogil:
    """What a union adds to the sse, given the gap between the two centres."""
    return between * (weight_a * (weight_b / (weight_a + weight_b)))


cdef inline double separation(
    Measure kind, const double* a, const double* b, intp n_features
) noexcept nogil:
    """The squared distance between two centres, in the norm that `kind` builds on."""
    cdef double length
    if kind != MANHATTAN:
        return gap(a, b, n_features)
    length = sum_terms(ABSOLUTE_DIFFERENCE, a, b, n_features)
    return length * length


cdef inline double measure(
    Measure kind, double between, double weight_a, double sse_a, double weight_b, double sse_b
) noexcept nogil:
    """The square of a measure between two features, given the separation of their centres."""
    cdef double weight = weight_a + weight_b
    cdef double cost = merge_cost(between, weight_a, weight_b)
    if kind == VARIANCE:
        return cost
    if kind == RADIUS:
        return (sse_a + sse_b + cost) / weight
    if kind == INTERCLUSTER:
        return sse_a / weight_a + sse_b / weight_b + between
    if kind == INTRACLUSTER:
        return 2 * (sse_a + sse_b + cost) / (weight - 1 if weight > 1 else INFINITY)
    return between


cdef inline void add_feature(
    double* center, double* weight, double* sse, Feature other, double between, intp n_features
) noexcept nogil:
    """Make (center, weight, sse) its union with `other`, whose centre lies a gap `between` away."""
    cdef double own = weight[0], total = own + other.weight
    sse[0] += other.sse + merge_cost(between, own, other.weight)
    weight[0] = total
    # Stepping from the heavier side keeps its digits, however far off the lighter one lies.
    if own >= other.weight:
        add_difference(center, other.weight / total, other.center, center, n_features)
    else:
        offset_by_difference(center, other.center, own / total, center, other.center, n_features)


cdef inline Feature feature_at(Features features, intp index, intp n_features) noexcept nogil:
    return Feature(
        features.centers + index * n_features, features.weights[index], features.sse[index]
    )


cdef inline void add_to_features(
    Features features, intp index, Feature other, intp n_features
) noexcept nogil:
    cdef double* center = features.centers + index * n_features
    add_feature(
        center, &features.weights[index], &features.sse[index], other,
        gap(center, other.center, n_features), n_features,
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


def feature_distance(
    Measure kind,
    const double[::1] center_a, double weight_a, double sse_a,
    const double[::1] center_b, double weight_b, double sse_b,
):
    """A measure between two features of one width."""
    cdef double between = separation(kind, &center_a[0], &center_b[0], center_a.shape[0])
    return sqrt(measure(kind, between, weight_a, sse_a, weight_b, sse_b))


def pool_features(
    const double[:, ::1] centers, const double[::1] weights, const double[::1] sse,
    const intp[::1] groups, intp n_groups,
):
    """The union of the features in each group, as (centers, weights, sse). Group -1 is left out."""
    cdef intp i, group, d = centers.shape[1]
    pooled = np.zeros((n_groups, d)), np.zeros(n_groups), np.zeros(n_groups)
    cdef double[:, ::1] group_centers = pooled[0]
    cdef double[::1] group_weights = pooled[1], group_sse = pooled[2]
    cdef double* center
    with nogil:
        for i in range(centers.shape[0]):
            group = groups[i]
            if group < 0 or weights[i] == 0:
                continue
            center = &group_centers[group, 0]
            add_feature(
                center, &group_weights[group], &group_sse[group],
                Feature(&centers[i, 0], weights[i], sse[i]), gap(center, &centers[i, 0], d), d,
            )
    return pooled
