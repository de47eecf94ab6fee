# Which subclusters are isolated: those with too little weight around them.
#
# Subclusters come in the order of the leaves, so near ones mostly stand near each other, and a
# search goes outward from a subcluster's own place. Distances are D2, squared: two subclusters
# are as far apart as their rows are on average.


cdef inline double intercluster(CFArray cfs, intp a, intp b, intp d) noexcept nogil:
    return measure(
        INTERCLUSTER, sq_distance(cfs.centers + a * d, cfs.centers + b * d, d),
        cfs.weights[a], cfs.sse[a], cfs.weights[b], cfs.sse[b],
    )


cdef void measure_reaches(
    CFArray cfs, intp own, intp d, const double* wanted, intp n_wanted, Keyed* reaches
) noexcept nogil:
    """How far a subcluster must look to find each of some ascending weights.

    Equal rows must look beyond them. The results stand REACH_SAMPLES apart.
    """
    cdef Keyed others[2 * REACH_WINDOW + 1]
    cdef intp i, j, first = max(own - REACH_WINDOW, 0)
    cdef intp n = min(own + REACH_WINDOW + 1, cfs.count) - first
    for i in range(n):
        others[i] = Keyed(intercluster(cfs, own, first + i, d), first + i)
    sort_keyed(others, n)
    cdef double found = cfs.weights[others[0].index]
    i = 0
    for j in range(n_wanted):
        while i < n - 1 and (found < wanted[j] or others[i].key == 0):
            i += 1
            found += cfs.weights[others[i].index]
        reaches[j * REACH_SAMPLES] = others[i]


cdef int find_usual_reaches(
    CFArray cfs, intp d, const double* wanted, intp n_wanted, double* out, Arena* arena
) except -1 nogil:
    """For each wanted weight, the reach that serves most of the rows."""
    cdef Keyed* ranked = <Keyed*>allocate(arena, cfs.count, sizeof(Keyed))
    cdef Keyed* reaches = <Keyed*>allocate(arena, n_wanted * REACH_SAMPLES, sizeof(Keyed))
    cdef intp i, own = -1, n = cfs.count
    for i in range(n):
        ranked[i] = Keyed(cfs.weights[i], i)
    select_nth(ranked, n, n * 49 // 50)
    # A heap of equal rows says no more about the rest than any heavy subcluster does.
    cdef double heavy = ranked[n * 49 // 50].key, total = 0, passed = 0
    for i in range(n):
        total += min(cfs.weights[i], heavy)
    for i in range(REACH_SAMPLES):
        while own + 1 < n and (own < 0 or passed < (i + 0.5) / REACH_SAMPLES * total):
            own += 1
            passed += min(cfs.weights[own], heavy)
        measure_reaches(cfs, own, d, wanted, n_wanted, reaches + i)
    for i in range(n_wanted):
        sort_keyed(reaches + i * REACH_SAMPLES, REACH_SAMPLES)
        out[i] = reaches[i * REACH_SAMPLES + <intp>(USUAL_QUANTILE * REACH_SAMPLES)].key
    return 0


cdef double usual_reach(CFArray cfs, intp d, double wanted, Arena* arena) except -1 nogil:
    cdef double reach = 0
    find_usual_reaches(cfs, d, &wanted, 1, &reach, arena)
    return reach


cdef bint is_isolated(
    CFArray cfs, intp own, intp d, double reach, double wanted
) noexcept nogil:
    cdef intp other, step
    for step in range(2 * min(cfs.count, <intp>ISOLATION_WINDOW)):
        other = own + (step // 2 + 1 if step % 2 else -(step // 2))
        if 0 <= other < cfs.count and intercluster(cfs, own, other, d) <= reach:
            wanted -= cfs.weights[other]
            if wanted <= 0:
                return False
    return True


cdef inline double neighbourhood_rows(int64_t n_rows) noexcept nogil:
    """It grows with the rows, so that noise stays noise, but its share falls."""
    return max(sqrt(<double>n_rows) / 4, FEWEST_NEIGHBOURS)


def find_isolated(centers, weights, sse, double row_weight, int64_t n_rows):
    """Mark the subclusters whose neighbourhood is several times as wide as is usual.

    Also returns the weight of a neighbourhood.
    """
    cdef CFArray cfs = cf_array_of(centers, weights, sse)
    cdef uint8_t[::1] isolated = np.zeros(cfs.count, np.uint8)
    cdef Arena arena = Arena(NULL)
    cdef intp i, d = centers.shape[1]
    cdef double reach, wanted = neighbourhood_rows(n_rows) * row_weight
    try:
        with nogil:
            reach = ISOLATION ** 2 * usual_reach(cfs, d, wanted, &arena)
            for i in range(cfs.count):
                isolated[i] = is_isolated(cfs, i, d, reach, wanted)
    finally:
        free_arena(&arena)
    return isolated.base.view(bool), wanted


def usual_reaches(centers, weights, sse, const double[::1] wanted):
    """The squared distances within which most rows find each of some ascending weights."""
    cdef CFArray cfs = cf_array_of(centers, weights, sse)
    cdef double[::1] reaches = np.empty(wanted.shape[0])
    cdef Arena arena = Arena(NULL)
    try:
        find_usual_reaches(cfs, centers.shape[1], &wanted[0], wanted.shape[0], &reaches[0], &arena)
    finally:
        free_arena(&arena)
    return reaches.base
