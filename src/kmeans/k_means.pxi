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
    kmeans.list_length = wanted if count > 3 * wanted else 0
    cdef intp n_rivals = whole_byte_groups((kmeans.list_length or kmeans.capacity) + 1)
    kmeans.order = <int32_t*>allocate(arena, n, sizeof(int32_t))
    kmeans.clusters = <KCluster*>allocate_zeroed(arena, n_slots, sizeof(KCluster))
    kmeans.centers = allocate_doubles(arena, n_slots * d)
    kmeans.lists = <int32_t*>allocate_zeroed(arena, kmeans.capacity * kmeans.list_length, 4)
    kmeans.zeros = <double*>allocate_zeroed(arena, d, sizeof(double))
    kmeans.losses = <double*>allocate_zeroed(arena, n_slots, sizeof(double))
    kmeans.inverses = <float*>allocate(arena, n_slots, sizeof(float))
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


cdef double take_labels(KMeans* kmeans, intp n_slots) except -1 nogil:
    cdef intp slot
    for slot in range(max(n_slots, kmeans.n_slots)):
        kmeans.clusters[slot] = KCluster(0, 0, 0, 0, True, True, False)
    kmeans.n_slots = n_slots
    return update_clusters(kmeans)


cdef intp number_in_order(KMeans* kmeans) noexcept nogil:
    """Label the clusters as their members stand, which after splits puts near ones together."""
    cdef KCluster cluster
    cdef intp i, slot, n = 0
    for slot in range(kmeans.n_slots):
        kmeans.ranking[n] = Keyed(kmeans.clusters[slot].start, slot)
        n += kmeans.clusters[slot].count > 0
    sort_keyed(kmeans.ranking, n)
    for slot in range(n):
        cluster = kmeans.clusters[kmeans.ranking[slot].index]
        for i in range(cluster.start, cluster.start + cluster.count):
            kmeans.labels[kmeans.order[i]] = slot
    return n


cdef bint run_k_means(
    KMeans* kmeans, intp count, intp n_given, double tolerance, double work, Arena* arena
) except -1 nogil:
    """From the labels, which name `n_given` clusters. False if bytes prove too coarse."""
    cdef intp slot
    take_labels(kmeans, n_given)
    if split_until(kmeans, count) and n_given == 1:
        take_labels(kmeans, number_in_order(kmeans))
    cdef double before, error = total_sse(kmeans), weight = 0
    if not rounding_sse(&kmeans.points) <= MOST_ROUNDING * (error + kmeans.inner_sse):
        return False
    for slot in range(kmeans.n_slots):
        weight += kmeans.clusters[slot].weight
    kmeans.mean_weight, kmeans.unit = weight / kmeans.points.count, 1
    if error == 0 or count == 1:
        return True
    if kmeans.points.values != NULL:
        kmeans.unit = max(error / weight, 1e-300)
    list_rivals(kmeans)
    before, error = error, descend_k_means(kmeans, max(tolerance, ROUGH_GAIN), 2)
    if before - error > RELISTING_GAIN * error and listing_work(kmeans) < 3 * step_work(kmeans):
        list_rivals(kmeans)
    descend_k_means(kmeans, max(tolerance, ROUGH_GAIN), MOST_STEPS)
    breathe(kmeans, count, work, <int32_t*>allocate(arena, kmeans.points.count, sizeof(int32_t)))
    if tolerance < ROUGH_GAIN:
        descend_k_means(kmeans, tolerance, MOST_STEPS)
    if split_until(kmeans, count):  # all the points of a cluster may leave it at once
        list_rivals(kmeans)
        descend_k_means(kmeans, tolerance, MOST_STEPS)
        split_until(kmeans, count)
    return True


cdef by_position(Rows rows, labels):
    """Labels as a scan gives them, in the order in which the rows are read."""
    is_reordered = rows.source.order != NULL and not rows.source.sample_step
    return (labels[rows.order.base] if is_reordered else labels).astype(np.int32)


def k_means(
    Rows rows not None, intp count, ThreadPool pool not None, *, start=None, double inner_sse=0,
    double tolerance=1e-4, double work=0, intp n_pieces=0, intp most_bytes=PY_SSIZE_T_MAX,
):
    """Each dense row's cluster, the clusters' centres, and each row's piece of its cluster.

    It begins from the labels `start`, or else by splitting. `work` limits the search for better
    centres. Without `n_pieces`, the pieces are None. If a precise enough copy of the rows would
    pass `most_bytes`, the whole result is None.
    """
    cdef Source source = rows.source
    cdef intp n = source.n_rows, d = source.n_features, n_given = 1 if start is None else count
    cdef bint is_done = False
    cdef bint as_bytes = KD_FEATURES < d <= MAX_BYTE_FEATURES and d >= FEWEST_BYTE_FEATURES
    cdef int32_t[::1] labels
    cdef Arena arena = Arena(NULL)
    cdef KMeans kmeans
    if source.sparse or not 0 < n < 2 ** 31 or count < 1 or not (start is None or (
        len(start) == n and 0 <= start.min() and start.max() < count
    )):
        raise ValueError("k-means cannot start from these rows")
    try:
        while not is_done:
            if n * d * (1 if as_bytes else sizeof(double)) > most_bytes:
                return None
            labels = np.zeros(n, np.int32) if start is None else by_position(rows, start)
            free_arena(&arena)
            memset(&kmeans, 0, sizeof(KMeans))
            kmeans.labels, kmeans.threads = &labels[0], &pool.threads
            with nogil:
                load_points(&kmeans.points, &source, as_bytes, &arena, &pool.threads)
                kmeans.inner_sse = inner_sse * (kmeans.points.frame.scale ** 2 if as_bytes else 1)
                allocate_k_means(&kmeans, count, n_pieces, &arena)
                is_done = run_k_means(&kmeans, count, n_given, tolerance, work, &arena)
            as_bytes = False
        clusters, centers = clusters_in_use(&kmeans, labels.base)
        if not n_pieces:
            return clusters, centers, None
        with nogil:
            split_until(&kmeans, n_pieces)
            number_in_order(&kmeans)
        return clusters, centers, labels.base
    finally:
        free_arena(&arena)


cdef tuple clusters_in_use(const KMeans* kmeans, labels):
    """The labels and centres, without the free slots."""
    cdef intp slot, feature, n = 0, d = kmeans.points.n_features
    cdef Frame frame = kmeans.points.frame
    cdef intp[::1] ids = np.empty(kmeans.n_slots, np.intp)
    cdef double[:, ::1] centers = np.empty((count_clusters(kmeans), d))
    for slot in range(kmeans.n_slots):
        ids[slot] = n
        if kmeans.clusters[slot].count == 0:
            continue
        copy_values(&centers[n, 0], center_in(kmeans, slot), d)
        for feature in range(d if kmeans.points.values == NULL else 0):
            centers[n, feature] = frame.origin[feature] + centers[n, feature] / frame.scale
        n += 1
    return ids.base[labels], centers.base
