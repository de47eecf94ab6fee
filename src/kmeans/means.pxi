# Bringing the clusters in line with the labels: their members, means and errors.
#
# Only the points that have changed cluster are dealt out on one thread, and mostly only they are
# read again.


cdef inline void measure_members(
    KMeans* kmeans, intp slot, KWorker* worker, bint from_change, intp d
) noexcept nogil:
    """From all the members, or from the earlier mean and those that came and went."""
    cdef KCluster* cluster = &kmeans.clusters[slot]
    cdef const Points* points = &kmeans.points
    cdef const int32_t* members = kmeans.order + cluster.start
    cdef const int32_t* former = kmeans.former_order + cluster.former_start
    cdef double* center = center_in(kmeans, slot)
    cdef intp i, first = 0
    while first + 1 < cluster.count and weight_at(points, members[first]) == 0:
        first += 1  # a row without weight may lie anywhere
    # Offsets from a point close by keep their digits far from the origin.
    cdef const double* anchor = origin_near(
        kmeans, center if from_change else points.values + members[first] * d
    )
    cdef bint is_narrow = d <= 4 and points.values != NULL
    cdef double narrow_sums[4]  # which the compiler keeps in registers
    cdef double* sums = &narrow_sums[0] if is_narrow else spare_row(kmeans, worker, 0)
    cdef double total = 0, squares = 0
    memset(sums, 0, (d if is_narrow else padded_width(d)) * sizeof(double))
    if from_change:
        total = cluster.weight
        squares = cluster.sse + total * sq_distance(center, anchor, d)
        add_difference(sums, total, center, anchor, d)
        for i in range(cluster.n_staying, cluster.former_count):
            fetch_point(points, former[min(i + 4, cluster.former_count - 1)])
            total -= weight_at(points, former[i])
            squares += add_point(points, former[i], -1, anchor, sums, d)
    for i in range(cluster.n_staying if from_change else 0, cluster.count):
        fetch_point(points, members[min(i + 4, cluster.count - 1)])
        total += weight_at(points, members[i])
        squares += add_point(points, members[i], 1, anchor, sums, d)
    cluster.weight = max(total, DBL_MIN)
    multiply(sums, 1 / cluster.weight, d)
    for i in range(d):
        center[i] = anchor[i] + sums[i]
    cluster.sse = max(squares - total * squared_norm(sums, d), 0)


cdef void measure_cluster(
    KMeans* kmeans, intp slot, KWorker* worker, bint from_change
) noexcept nogil:
    """Take the mean and the error of a cluster whose members have changed."""
    cdef KCluster* cluster = &kmeans.clusters[slot]
    cdef KCluster before = cluster[0]
    cdef intp d = kmeans.points.n_features
    kmeans.standings[slot].has_changed, kmeans.standings[slot].is_open = True, cluster.count > 0
    if cluster.count == 0:
        cluster.weight = cluster.sse = 0
        return
    if d == 2:  # a constant width unrolls the loops
        measure_members(kmeans, slot, worker, from_change, 2)
    elif d == 3:
        measure_members(kmeans, slot, worker, from_change, 3)
    elif d == 4:
        measure_members(kmeans, slot, worker, from_change, 4)
    else:
        measure_members(kmeans, slot, worker, from_change, d)
    if from_change and not (
        cluster.weight > KEPT_SHARE * before.weight and cluster.sse > KEPT_SHARE * before.sse
    ):
        measure_cluster(kmeans, slot, worker, False)
        return
    kmeans.standings[slot].inverse = inverse_weight(cluster.weight, kmeans.mean_weight)
    if kmeans.points.values == NULL:
        round_point(kmeans.rounded, slot, center_in(kmeans, slot), Frame(kmeans.zeros, 1), d, True)


cdef void put_leavers_last(KMeans* kmeans, intp slot, KWorker* _worker) noexcept nogil:
    """Those members whose label now names another cluster."""
    cdef KCluster* cluster = &kmeans.clusters[slot]
    cdef int32_t* members = kmeans.order + cluster.start
    cdef int32_t member
    cdef intp i, n_staying = 0
    while n_staying < cluster.count and kmeans.labels[members[n_staying]] == slot:
        n_staying += 1
    for i in range(n_staying, cluster.count):
        member = members[i]
        members[i], members[n_staying] = members[n_staying], member
        n_staying += kmeans.labels[member] == slot
    cluster.n_staying = n_staying


cdef void settle_cluster(KMeans* kmeans, intp slot, KWorker* worker) noexcept nogil:
    cdef KCluster* cluster = &kmeans.clusters[slot]
    cdef intp n_changed = cluster.former_count + cluster.count - 2 * cluster.n_staying
    memcpy(
        kmeans.order + cluster.start, kmeans.former_order + cluster.former_start,
        cluster.n_staying * sizeof(int32_t),
    )
    kmeans.standings[slot].is_open = cluster.count > 0
    if n_changed or not cluster.is_measured:
        measure_cluster(kmeans, slot, worker, cluster.is_measured and n_changed < cluster.count)
    cluster.is_measured, cluster.n_staying = True, cluster.count


cdef double regroup(KMeans* kmeans) except -1 nogil:
    """Once every cluster has its leavers last. Returns the error."""
    cdef KCluster* clusters = kmeans.clusters
    cdef const int32_t* labels = kmeans.labels
    cdef int32_t* ends = kmeans.ends
    cdef KCluster* own
    cdef intp i, slot, start = 0
    cdef int32_t member
    kmeans.former_order, kmeans.order = kmeans.order, kmeans.former_order
    memset(ends, 0, kmeans.n_slots * sizeof(int32_t))
    for slot in range(kmeans.n_slots):
        own = &clusters[slot]
        for i in range(own.start + own.n_staying, own.start + own.count):
            ends[labels[kmeans.former_order[i]]] += 1
    for slot in range(kmeans.n_slots):
        own = &clusters[slot]
        own.former_start, own.former_count = own.start, own.count
        own.start, own.count = start, own.n_staying + ends[slot]
        ends[slot], start = start + own.n_staying, start + own.count
    for slot in range(kmeans.n_slots):
        own = &clusters[slot]
        for i in range(own.former_start + own.n_staying, own.former_start + own.former_count):
            member = kmeans.former_order[i]
            kmeans.order[ends[labels[member]]] = member
            ends[labels[member]] += 1
    for_each(kmeans, settle_cluster, kmeans.n_slots, pass_work(kmeans) / 2)
    return total_sse(kmeans)


cdef double follow_labels(KMeans* kmeans) except -1 nogil:
    """After any change to them. Returns the error."""
    for_each(kmeans, put_leavers_last, kmeans.n_slots, 50.0 * kmeans.points.count)
    return regroup(kmeans)


cdef void deal_points(KMeans* kmeans, intp n_slots) noexcept nogil:
    """Share the points evenly among so many slots, whatever their labels."""
    cdef intp i, slot, n = kmeans.points.count
    cdef KCluster* own
    for i in range(n):
        kmeans.order[i] = i
    for slot in range(n_slots):
        own = &kmeans.clusters[slot]
        own.start, own.is_measured = slot * n // n_slots, False
        own.count = own.n_staying = (slot + 1) * n // n_slots - own.start
    kmeans.n_slots = n_slots
