# Giving new clusters the ids of the earlier ones that they overlap most.


cdef intp add_up_pairs(Keyed* pairs, const double* overlaps, intp n) noexcept nogil:
    """Turn (pair, point) items into (-overlap, pair) ones, the largest first. Returns how many."""
    cdef intp i, n_pairs = 0
    cdef Keyed item
    sort_keyed(pairs, n)
    for i in range(n):
        item = pairs[i]
        if n_pairs == 0 or pairs[n_pairs - 1].index != <intp>item.key:
            pairs[n_pairs] = Keyed(0, <intp>item.key)
            n_pairs += 1
        pairs[n_pairs - 1].key -= overlaps[item.index]
    sort_keyed(pairs, n_pairs)
    return n_pairs


def match_ids(
    const double[:, ::1] points, const double[::1] weights, const intp[::1] labels, intp count,
    const intp[::1] old_labels, const double[:, ::1] old_centers, const double[::1] old_radii,
    intp n_ids,
):
    """A distinct id below `n_ids` for each of `count` clusters. A label of -1 is no cluster."""
    cdef intp i, point, old, label, n = 0, d = points.shape[1], unused = 0
    cdef double usual, least = INFINITY
    cdef intp[::1] ids = np.full(count, -1, np.intp)
    cdef Arena arena = Arena(NULL)
    cdef Keyed* pairs
    cdef double* overlaps
    cdef double* apart  # each point's squared distance from its earlier centre
    cdef bint* is_taken
    if not points.shape[0] == weights.shape[0] == labels.shape[0] == old_labels.shape[0] or (
        n_ids < count or old_centers.shape[1] != d or old_radii.shape[0] != old_centers.shape[0]
    ):
        raise ValueError("every point needs both labels, and every cluster an id")
    try:
        pairs = <Keyed*>allocate(&arena, points.shape[0], sizeof(Keyed))
        overlaps = allocate_doubles(&arena, points.shape[0])
        apart = allocate_doubles(&arena, points.shape[0])
        is_taken = <bint*>allocate_zeroed(&arena, n_ids, sizeof(bint))
        for i in range(points.shape[0]):
            old = old_labels[i]
            if 0 <= labels[i] < count and 0 <= old < min(n_ids, old_centers.shape[0]):
                pairs[n], n = Keyed(labels[i] * n_ids + old, i), n + 1
                apart[i] = sq_distance(&points[i, 0], &old_centers[old, 0], d)
                least = min(least, apart[i])
        for i in range(n):  # a new cluster falls to some old one too, but from far away
            point = pairs[i].index
            usual = old_radii[old_labels[point]] ** 2 + least + 1e-300
            overlaps[point] = weights[point] * (usual / (usual + apart[point])) ** 2
        for i in range(add_up_pairs(pairs, overlaps, n)):
            label, old = pairs[i].index // n_ids, pairs[i].index % n_ids
            if ids[label] < 0 and not is_taken[old]:
                ids[label], is_taken[old] = old, True
        for label in range(count):
            while ids[label] < 0:
                ids[label], unused = -1 if is_taken[unused] else unused, unused + 1
    finally:
        free_arena(&arena)
    return ids.base
