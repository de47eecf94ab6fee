# The first clusters, and an order of the points in which each cluster's lie side by side.


cdef bint set_units(KMeans* kmeans) noexcept nogil:
    """Choose the weight and the squared distance that count as 1. False if there is no error."""
    cdef double weight = 0, error = total_sse(kmeans)
    cdef intp slot, n = 0
    for slot in range(kmeans.n_slots):
        weight, n = weight + kmeans.clusters[slot].weight, n + kmeans.clusters[slot].count
    kmeans.mean_weight = weight / n
    kmeans.unit = 1 if kmeans.points.values == NULL else max(error / weight, 1e-300)
    for slot in range(kmeans.n_slots):
        kmeans.standings[slot].inverse = inverse_weight(
            kmeans.clusters[slot].weight, kmeans.mean_weight
        )
    return error > 0


cdef int assign_to_seeds(KMeans* kmeans) except -1 nogil:
    """Give every point to the nearest of the centres, whatever members those had."""
    cdef intp i, slot, list_length = kmeans.list_length
    cdef KCluster* own
    deal_points(kmeans, kmeans.n_slots)
    for slot in range(kmeans.n_slots):
        own = &kmeans.clusters[slot]
        for i in range(own.start, own.start + own.count):
            kmeans.labels[i] = slot
    kmeans.list_length, kmeans.moves_exactly = 0, False
    take_step(kmeans)
    if kmeans.points.values != NULL:  # offsets from a far centre may have been too coarse
        set_units(kmeans)
        take_step(kmeans)
    kmeans.list_length = list_length
    return 0


cdef int seed_from_centers(KMeans* kmeans, const double* centers, intp count) except -1 nogil:
    cdef Frame frame = kmeans.points.frame
    cdef intp slot, d = kmeans.points.n_features
    cdef double widest = 1e-300
    cdef double* own
    for slot in range(count):
        own = center_in(kmeans, slot)
        copy_values(own, centers + slot * d, d)
        if kmeans.points.values == NULL:
            offset_by_difference(own, kmeans.zeros, frame.scale, own, frame.origin, d)
            round_point(kmeans.rounded, slot, own, Frame(kmeans.zeros, 1), d, True)
        kmeans.standings[slot] = Standing(0, True, True)
        widest = max(widest, sq_distance(centers, centers + slot * d, d))
    kmeans.n_slots, kmeans.unit = count, 1 if kmeans.points.values == NULL else widest
    return assign_to_seeds(kmeans)


cdef int seed_from_sample(KMeans* kmeans, intp n_seeds) except -1 nogil:
    """Split a sample, and give every point to its nearest piece.

    Splitting all the points would take a pass for each level, the first ones on few threads.
    """
    cdef intp i, n = kmeans.points.count, n_sample = SEED_SAMPLE * n_seeds
    cdef intp stretch = n // n_sample
    cdef KCluster* own = &kmeans.clusters[0]
    for i in range(n_sample):
        kmeans.order[i] = i * n // n_sample + scramble(i) % stretch
    own.start, own.count, own.n_staying, kmeans.n_slots = 0, n_sample, n_sample, 1
    measure_cluster(kmeans, 0, kmeans.workers, False)
    split_until(kmeans, n_seeds)
    set_units(kmeans)
    return assign_to_seeds(kmeans)


cdef void move_members(KMeans* kmeans, intp slot, KWorker* _worker) noexcept nogil:
    cdef KCluster cluster = kmeans.clusters[slot]
    cdef intp i, member, end = cluster.start + cluster.count
    for i in range(cluster.start, end):
        fetch_point(&kmeans.points, kmeans.order[min(i + 8, end - 1)])
        member = kmeans.order[i]
        copy_point(&kmeans.spare_points, i, &kmeans.points, member)
        kmeans.former_order[i] = member if kmeans.origins == NULL else kmeans.origins[member]
        kmeans.order[i], kmeans.labels[i] = i, slot


cdef int sort_points(KMeans* kmeans, Arena* arena) except -1 nogil:
    """Store short points cluster by cluster, where many would share a cache line with strangers."""
    cdef const Points* points = &kmeans.points
    cdef intp n = points.count, d = points.n_features
    cdef bint as_bytes = points.values == NULL
    if not repays_sorting(n, d, as_bytes):
        return 0
    cdef int32_t* room = kmeans.origins
    if room == NULL:
        room = <int32_t*>allocate(arena, n, sizeof(int32_t))
        kmeans.spare_points = points[0]
        allocate_points(&kmeans.spare_points, as_bytes, points.weights != NULL, arena)
    for_each(kmeans, move_members, kmeans.n_slots, pass_work(kmeans))
    kmeans.points, kmeans.spare_points = kmeans.spare_points, kmeans.points
    kmeans.origins, kmeans.former_order = kmeans.former_order, room
    return 0


cdef void renumber_cluster(KMeans* kmeans, intp number, KWorker* worker) noexcept nogil:
    cdef KCluster cluster = kmeans.clusters[number]
    cdef intp i
    for i in range(cluster.start, cluster.start + cluster.count):
        kmeans.labels[kmeans.order[i]] = number
    measure_cluster(kmeans, number, worker, False)


cdef intp rank_by_place(KMeans* kmeans) noexcept nogil:
    """As their members stand, which after splits puts near clusters together. Returns how many."""
    cdef intp slot, n = 0
    for slot in range(kmeans.n_slots):
        kmeans.ranking[n] = Keyed(kmeans.clusters[slot].start, slot)
        n += kmeans.clusters[slot].count > 0
    sort_keyed(kmeans.ranking, n)
    return n


cdef int renumber_by_place(KMeans* kmeans) except -1 nogil:
    cdef intp slot, end, n = rank_by_place(kmeans)
    cdef KCluster* own
    memset(kmeans.clusters, 0, kmeans.n_slots * sizeof(KCluster))
    memset(kmeans.standings, 0, kmeans.n_slots * sizeof(Standing))
    for slot in range(n):
        end = <intp>kmeans.ranking[slot + 1].key if slot + 1 < n else kmeans.points.count
        own = &kmeans.clusters[slot]
        own.start, own.is_measured = <intp>kmeans.ranking[slot].key, True
        own.count = own.n_staying = end - own.start
    kmeans.n_slots = n
    return for_each(kmeans, renumber_cluster, n, pass_work(kmeans))


cdef inline bint are_precise(const KMeans* kmeans) noexcept nogil:
    """Whether rounding to bytes is small beside the error of the clusters so far.

    Few points are cheap in float64, and are held to more: if they are heavy subclusters, the
    rounding of one centre can hide what a move of the search gains.
    """
    cdef double rounding = kmeans.rounding_sse, error = total_sse(kmeans) + kmeans.inner_sse
    cdef intp slot
    if kmeans.points.count > FEW_POINTS or kmeans.points.values != NULL:
        return rounding <= MOST_ROUNDING * error
    for slot in range(kmeans.n_slots):
        if kmeans.clusters[slot].count:
            rounding += (
                kmeans.clusters[slot].weight * <double>kmeans.rounded.roundings[slot].error ** 2
            )
    return rounding <= MOST_ROUNDING_OF_FEW * error


cdef int start_by_splitting(KMeans* kmeans, intp count, Arena* arena) except -1 nogil:
    cdef intp n_seeds = min(count // 2, <intp>MOST_SEEDS)
    if n_seeds > 1 and kmeans.points.count >= 4 * SEED_SAMPLE * MOST_SEEDS:
        seed_from_sample(kmeans, n_seeds)
        if not are_precise(kmeans):
            return 0
        sort_points(kmeans, arena)
    else:
        deal_points(kmeans, 1)
        regroup(kmeans)
    split_until(kmeans, count)
    renumber_by_place(kmeans)
    return sort_points(kmeans, arena)
