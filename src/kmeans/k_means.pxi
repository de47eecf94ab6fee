# k-means on rows or on subclusters, from start to finish.


cdef intp rivals_wanted(intp d) noexcept nogil:
    """The more features, the more clusters border on each."""
    return 16 if d <= 2 else 32 if d <= KD_FEATURES else 64 if d < 32 else WIDE_RIVALS


cdef int allocate_k_means(KMeans* kmeans, intp count, intp n_pieces, Arena* arena) except -1 nogil:
    """`kmeans` has its points and threads."""
    cdef intp i, r, n = kmeans.points.count, d = kmeans.points.n_features, wanted = rivals_wanted(d)
    cdef bint as_bytes = kmeans.points.values == NULL
    cdef KWorker* worker
    kmeans.capacity = count + max(min(max(count // 16, FEWEST_MOVED), count // 2), 1)
    cdef intp n_slots = max(kmeans.capacity, n_pieces)
    kmeans.list_length = wanted if 2 * count > 3 * wanted else 0
    cdef intp n_rivals = whole_byte_groups(
        max(kmeans.list_length or kmeans.capacity, min(count, MOST_GIVEN)) + 1
    )
    kmeans.labels = <int32_t*>allocate_zeroed(arena, n, sizeof(int32_t))
    kmeans.order = <int32_t*>allocate(arena, n, sizeof(int32_t))
    kmeans.former_order = <int32_t*>allocate(arena, n, sizeof(int32_t))
    kmeans.ends = <int32_t*>allocate(arena, n_slots, sizeof(int32_t))
    kmeans.clusters = <KCluster*>allocate_zeroed(arena, n_slots, sizeof(KCluster))
    kmeans.centers = allocate_doubles(arena, n_slots * d)
    kmeans.lists = <int32_t*>allocate_zeroed(arena, kmeans.capacity * kmeans.list_length, 4)
    kmeans.zeros = <double*>allocate_zeroed(arena, d, sizeof(double))
    kmeans.losses = <double*>allocate_zeroed(arena, n_slots, sizeof(double))
    kmeans.standings = <Standing*>allocate_zeroed(arena, n_slots, sizeof(Standing))
    kmeans.portions = <Portion*>allocate(arena, n_slots + n // PORTION_POINTS, sizeof(Portion))
    kmeans.ranking = <Keyed*>allocate(arena, n_slots + 1, sizeof(Keyed))
    kmeans.workers = <KWorker*>allocate(arena, kmeans.threads.size, sizeof(KWorker))
    if as_bytes:
        allocate_byte_points(&kmeans.rounded, arena, n_slots, d)
    for i in range(kmeans.threads.size):
        worker = &kmeans.workers[i]
        worker.rows = allocate_doubles(arena, 4 * padded_width(d))
        worker.rivals = <int32_t*>allocate(arena, n_rivals + 1, sizeof(int32_t))
        worker.inverses = <float*>allocate(arena, n_rivals, sizeof(float))
        worker.scores = <float*>allocate(arena, POINT_BATCH * MOST_RIVALS, sizeof(float))
        for r in range(POINT_BATCH if kmeans.list_length else 0):
            worker.nearest[r].scores = <float*>allocate(arena, 2 * MOST_RIVALS, sizeof(float))
            worker.nearest[r].indices = <int32_t*>allocate(arena, 2 * MOST_RIVALS, sizeof(int32_t))
        if as_bytes:
            allocate_byte_lanes(&worker.lanes, arena, n_rivals, kmeans.rounded.n_words)
        else:
            worker.offsets = <float*>allocate(arena, (FLOAT_LANES + n_rivals) * d, sizeof(float))
    return 0


cdef bint run_k_means(
    KMeans* kmeans, intp count, const int32_t* start, const double* centers, double tolerance,
    double work, Arena* arena,
) except -1 nogil:
    """From the labels `start`, the centres, or by splitting. False if bytes prove too coarse."""
    kmeans.mean_weight, kmeans.rounding_sse = 1, rounding_sse(&kmeans.points)
    if start != NULL:
        deal_points(kmeans, count)
        restore_labels(kmeans, start)
    elif centers != NULL:
        seed_from_centers(kmeans, centers, count)
    else:
        start_by_splitting(kmeans, count, arena)
    if start != NULL or centers != NULL:
        split_until(kmeans, count)
        sort_points(kmeans, arena)
    if not are_precise(kmeans):
        return False
    if not set_units(kmeans) or count == 1:
        return True
    list_rivals(kmeans)
    if kmeans.list_length:  # the first steps empty some small clusters, which are then used anew
        descend_k_means(kmeans, max(tolerance, ROUGH_GAIN), 3)
        if split_until(kmeans, count) or are_lists_stale(kmeans, total_sse(kmeans)):
            list_rivals(kmeans)
    descend_k_means(kmeans, max(tolerance, ROUGH_GAIN), MOST_STEPS)
    breathe(kmeans, count, work, <int32_t*>allocate(arena, kmeans.points.count, sizeof(int32_t)))
    if tolerance < ROUGH_GAIN:
        descend_k_means(kmeans, tolerance, MOST_STEPS)
    if split_until(kmeans, count):  # all the points of a cluster may leave it at once
        descend_k_means(kmeans, tolerance, MOST_STEPS)
        split_until(kmeans, count)
    return True


cdef by_position(Rows rows, labels):
    """Labels as a scan gives them, in the order in which the rows are read."""
    is_reordered = rows.source.order != NULL and not rows.source.sample_step
    return (labels[rows.order.base] if is_reordered else labels).astype(np.int32)


cdef nearest_of(centers, Rows rows, ThreadPool pool):
    labels = np.empty(len(rows), np.intp)
    Centers(centers).scan(rows, pool, labels=labels)
    return np.maximum(labels, 0)  # a skipped row has no weight, and may go anywhere


def k_means(
    Rows rows not None, intp count, ThreadPool pool not None, *, labels=None,
    const double[:, ::1] centers=None, double inner_sse=0, double tolerance=1e-4, double work=0,
    intp n_pieces=0, intp most_bytes=PY_SSIZE_T_MAX,
):
    """Each dense row's cluster, and either the centres or each row's piece of its cluster.

    It begins from `centers`, from `labels`, or else by splitting. `work` limits the search for
    better centres. It gives pieces if `n_pieces` says how many. If a precise enough copy of the
    rows would pass `most_bytes`, the result is None.
    """
    cdef Source source = rows.source
    cdef intp n = source.n_rows, d = source.n_features
    cdef bint is_done = False
    cdef bint as_bytes = KD_FEATURES < d <= MAX_BYTE_FEATURES and d >= FEWEST_BYTE_FEATURES
    cdef const int32_t[::1] positioned
    cdef const int32_t* given = NULL
    cdef const double* seeds = NULL
    cdef Arena arena = Arena(NULL)
    cdef KMeans kmeans
    if source.sparse or not 0 < n < 2 ** 31 or count < 1:
        raise ValueError("k-means cannot work on these rows")
    if centers is not None and centers.shape[1] != d:
        raise ValueError("k-means cannot start from these centres")
    if centers is not None and centers.shape[0] == count <= MOST_GIVEN:
        seeds = &centers[0, 0]
    elif centers is not None:  # so many centres repay an index
        labels = nearest_of(centers.base, rows, pool)
    if labels is not None:
        if not (labels.shape == (n,) and 0 <= labels.min() and labels.max() < count):
            raise ValueError("k-means cannot start from these labels")
        positioned = by_position(rows, labels)
        given = &positioned[0]
    try:
        while not is_done:
            if n * d * (1 if as_bytes else 8) * (1 + repays_sorting(n, d, as_bytes)) > most_bytes:
                return None
            free_arena(&arena)
            memset(&kmeans, 0, sizeof(KMeans))
            kmeans.threads = &pool.threads
            with nogil:
                load_points(&kmeans.points, &source, as_bytes, &arena, &pool.threads)
                kmeans.inner_sse = inner_sse * (kmeans.points.frame.scale ** 2 if as_bytes else 1)
                allocate_k_means(&kmeans, count, n_pieces, &arena)
                is_done = run_k_means(&kmeans, count, given, seeds, tolerance, work, &arena)
            as_bytes = False
        clusters = numbered_labels(&kmeans, False)
        if not n_pieces:
            return clusters, centers_in_use(&kmeans)
        with nogil:
            kmeans.listed_sse = 0  # the pieces have no lists
            split_until(&kmeans, n_pieces)
        return clusters, numbered_labels(&kmeans, True)
    finally:
        free_arena(&arena)


cdef void write_labels(KMeans* kmeans, intp number, KWorker* _worker) noexcept nogil:
    cdef KCluster cluster = kmeans.clusters[kmeans.ranking[number].index]
    cdef intp i, member
    for i in range(cluster.start, cluster.start + cluster.count):
        member = kmeans.order[i]
        kmeans.result[member if kmeans.origins == NULL else kmeans.origins[member]] = number


cdef numbered_labels(KMeans* kmeans, bint by_place):
    """In the rows' own order, and without the free slots."""
    cdef int32_t[::1] labels = np.empty(kmeans.points.count, np.int32)
    cdef intp slot, n = rank_by_place(kmeans) if by_place else 0
    for slot in range(0 if by_place else kmeans.n_slots):
        kmeans.ranking[n].index = slot
        n += kmeans.clusters[slot].count > 0
    kmeans.result = &labels[0]
    with nogil:
        for_each(kmeans, write_labels, n, 100.0 * kmeans.points.count)
    return labels.base


cdef centers_in_use(const KMeans* kmeans):
    cdef intp slot, feature, n = 0, d = kmeans.points.n_features
    cdef Frame frame = kmeans.points.frame
    cdef double[:, ::1] centers = np.empty((count_clusters(kmeans), d))
    for slot in range(kmeans.n_slots):
        if kmeans.clusters[slot].count == 0:
            continue
        copy_values(&centers[n, 0], center_in(kmeans, slot), d)
        for feature in range(d if kmeans.points.values == NULL else 0):
            centers[n, feature] = frame.origin[feature] + centers[n, feature] / frame.scale
        n += 1
    return centers.base
