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


cdef int give_ids(
    const Keyed* pairs, intp n_pairs, intp* ids, intp count, intp n_ids, Arena* arena
) except -1 nogil:
    """The largest overlaps first. A cluster then yields to one without an id, if the sum grows.

    Keys are negated overlaps, and a spare whose key is 0 is none.
    """
    cdef intp* holders = allocate_indices(arena, n_ids)
    cdef double* held = allocate_doubles(arena, count)  # negated, like the keys
    cdef Keyed* spares = <Keyed*>allocate_zeroed(arena, count, sizeof(Keyed))  # each one's free id
    cdef intp i, label, old, holder, unused = 0
    memset(holders, -1, n_ids * sizeof(intp))
    for i in range(n_pairs):
        label, old = pairs[i].index // n_ids, pairs[i].index % n_ids
        if ids[label] < 0 and holders[old] < 0:
            ids[label], holders[old], held[label] = old, label, pairs[i].key
    for i in reversed(range(n_pairs)):
        if holders[pairs[i].index % n_ids] < 0:
            spares[pairs[i].index // n_ids] = Keyed(pairs[i].key, pairs[i].index % n_ids)
    for i in range(n_pairs):
        label, old = pairs[i].index // n_ids, pairs[i].index % n_ids
        holder = holders[old]
        if ids[label] >= 0 or holder < 0 or spares[holder].key == 0:
            continue
        if holders[spares[holder].index] < 0 and pairs[i].key + spares[holder].key < held[holder]:
            ids[holder], holders[spares[holder].index] = spares[holder].index, holder
            ids[label], holders[old], spares[label].key, spares[holder].key = old, label, 0, 0
    for label in range(count):
        if ids[label] < 0:
            while holders[unused] >= 0:
                unused += 1
            ids[label], holders[unused] = unused, label
    return 0


def match_ids(
    const double[:, ::1] points, const double[::1] weights, const intp[::1] labels, intp count,
    const intp[::1] old_labels, const double[:, ::1] old_centers, const double[::1] old_radii,
    intp n_ids,
):
    """A distinct id below `n_ids` for each of `count` clusters. A label of -1 is no cluster."""
    cdef intp i, point, old, n = 0, d = points.shape[1]
    cdef double usual, least = INFINITY
    cdef intp[::1] ids = np.full(count, -1, np.intp)
    cdef Arena arena = Arena(NULL)
    cdef Keyed* pairs
    cdef double* overlaps
    cdef double* apart  # each point's squared distance from its earlier centre
    if not points.shape[0] == weights.shape[0] == labels.shape[0] == old_labels.shape[0] or (
        n_ids < count or old_centers.shape[1] != d or old_radii.shape[0] != old_centers.shape[0]
    ):
        raise ValueError("every point needs both labels, and every cluster an id")
    try:
        pairs = <Keyed*>allocate(&arena, points.shape[0], sizeof(Keyed))
        overlaps = allocate_doubles(&arena, points.shape[0])
        apart = allocate_doubles(&arena, points.shape[0])
        for i in range(points.shape[0]):
            old = old_labels[i]
            if 0 <= labels[i] < count and 0 <= old < min(n_ids, old_centers.shape[0]):
                pairs[n], n = Keyed(labels[i] * n_ids + old, i), n + 1
                apart[i] = sq_distance(&points[i, 0], &old_centers[old, 0], d)
                least = min(least, apart[i])
        for i in range(n):  # a new cluster falls to some old one too, but from far away
            point = pairs[i].index
            usual = 4 * (old_radii[old_labels[point]] ** 2 + least) + 1e-300
            overlaps[point] = weights[point] * (usual / max(usual, apart[point])) ** 2
        if count:
            give_ids(pairs, add_up_pairs(pairs, overlaps, n), &ids[0], count, n_ids, &arena)
    finally:
        free_arena(&arena)
    return ids.base
