# More clusters by splitting some in two, as in bisecting k-means (Steinbach et al., 2000).


cdef inline double draw(uint64_t first, uint64_t second) noexcept nogil:
    """A number from 0 to 1 that depends on these two alone."""
    return ldexp(scramble(scramble(first + 1) + second) >> 11, -53)


cdef intp far_member(KMeans* kmeans, intp slot, KWorker* worker) noexcept nogil:
    """The costliest of a few drawn members, or of more where those all lie on the mean."""
    cdef const Points* points = &kmeans.points
    cdef KCluster cluster = kmeans.clusters[slot]
    cdef intp i, member, farthest = 0, first = <intp>(draw(slot, kmeans.n_steps) * cluster.count)
    cdef intp step = scatter_step(cluster.count)
    cdef double cost, most = -1
    for i in range(cluster.count):
        member = kmeans.order[cluster.start + (first + i * step) % cluster.count]
        cost = weight_at(points, member) * sq_distance(
            point_at(points, member, worker.rows), center_in(kmeans, slot), points.n_features
        )
        if cost > most:
            most, farthest = cost, member
        if i >= 3 and most > 1e-3 * cluster.sse / cluster.count:
            break
    return farthest


cdef double choose_plane(
    KMeans* kmeans, intp slot, KWorker* worker, const double* origin, double* normal
) noexcept nogil:
    """A plane that parts a cluster, by 2-means on a sample. Returns its offset from `origin`."""
    cdef const Points* points = &kmeans.points
    cdef KCluster cluster = kmeans.clusters[slot]
    cdef const int32_t* members = kmeans.order + cluster.start
    cdef const double* center = center_in(kmeans, slot)
    cdef intp i, member, side, _step, d = points.n_features, width = padded_width(d)
    cdef intp n = min(cluster.count, <intp>SPLIT_SAMPLE)
    cdef double* sums = spare_row(kmeans, worker, 2)
    cdef double offset = 0
    cdef double weights[2]
    # The first plane passes through the mean, so that neither side is empty.
    cdef const double* far = point_at(points, far_member(kmeans, slot, worker), worker.rows)
    memset(normal, 0, width * sizeof(double))
    for i in range(d):
        normal[i] = far[i] - center[i]
        offset += normal[i] * (center[i] - origin[i])
    for _step in range(SPLIT_STEPS if n > 3 else 0):
        memset(sums, 0, 2 * width * sizeof(double))
        weights[0] = weights[1] = 0
        for i in range(n):
            member = members[i * cluster.count // n]
            side = project_point(points, member, origin, normal, d) > offset
            weights[side] += weight_at(points, member)
            add_point(points, member, 1, origin, sums + side * width, d)
        if weights[0] == 0 or weights[1] == 0:
            break
        multiply(sums, 1 / weights[0], d)
        multiply(sums + width, 1 / weights[1], d)
        offset_by_difference(normal, kmeans.zeros, 1, sums + width, sums, d)
        offset = (squared_norm(sums + width, d) - squared_norm(sums, d)) / 2
    return offset


cdef void share_rivals(KMeans* kmeans, intp slot, intp added) noexcept nogil:
    """Until the next listing, the halves have each other and the rivals of the whole."""
    cdef int32_t* own = kmeans.lists + slot * kmeans.list_length
    cdef int32_t* other = kmeans.lists + added * kmeans.list_length
    cdef intp i, place = kmeans.list_length - 1
    for i in range(kmeans.list_length):
        other[i], place = own[i], i if own[i] == slot else place
    own[place], other[place] = added, slot


cdef void split_cluster(KMeans* kmeans, intp item, KWorker* worker) noexcept nogil:
    """The ranking holds the cluster to split, and as its key the free slot for the second half."""
    cdef intp slot = kmeans.ranking[item].index, added = <intp>kmeans.ranking[item].key
    cdef KCluster* cluster = &kmeans.clusters[slot]
    cdef int32_t* members = kmeans.order + cluster.start
    cdef const double* origin = origin_near(kmeans, center_in(kmeans, slot))
    cdef double* normal = spare_row(kmeans, worker, 1)
    cdef KCluster* half = &kmeans.clusters[added]
    cdef intp i, d = kmeans.points.n_features
    cdef double offset = choose_plane(kmeans, slot, worker, origin, normal)
    for i in range(cluster.count):
        fetch_point(&kmeans.points, members[min(i + 8, cluster.count - 1)])
        kmeans.labels[members[i]] = slot + (added - slot) * (
            project_point(&kmeans.points, members[i], origin, normal, d) > offset
        )
    put_leavers_last(kmeans, slot, worker)
    half.start, half.is_measured = cluster.start + cluster.n_staying, True
    half.count = half.n_staying = cluster.count - cluster.n_staying
    cluster.count = cluster.n_staying
    cluster.reach = half.reach = 0
    if kmeans.listed_sse and kmeans.list_length:
        share_rivals(kmeans, slot, added)
    measure_cluster(kmeans, slot, worker, False)
    measure_cluster(kmeans, added, worker, False)
    if cluster.count == 0 or half.count == 0:  # only rounding tells its points apart
        cluster.sse = half.sse = 0


cdef intp split_worst(KMeans* kmeans, intp most, double share, bint at_random) except -1 nogil:
    """Split up to `most` clusters, whose error is near enough to the largest. Returns how many.

    `at_random` draws them by their error instead.
    """
    cdef Keyed* ranking = kmeans.ranking
    cdef intp i, slot, n = 0, n_points = 0
    cdef double largest = 0, sse
    for slot in range(kmeans.n_slots):
        if kmeans.clusters[slot].count > 1:  # rounding leaves a far point some error of its own
            largest = max(largest, kmeans.clusters[slot].sse)
    for slot in range(kmeans.n_slots):
        sse = kmeans.clusters[slot].sse
        if sse > share * largest and kmeans.clusters[slot].count > 1:
            ranking[n] = Keyed(sse / log(draw(kmeans.n_steps, slot)) if at_random else -sse, slot)
            n += 1
    if n > most:
        select_nth(ranking, n, most)
        n = most
    slot = 0
    for i in range(n):
        while slot < kmeans.n_slots and kmeans.clusters[slot].count:
            slot += 1
        ranking[i].key, slot = slot, slot + 1
        n_points += kmeans.clusters[ranking[i].index].count
    kmeans.n_slots = max(kmeans.n_slots, slot)
    for_each(kmeans, split_cluster, n, 3 * pass_work(kmeans) * n_points / kmeans.points.count)
    return n


cdef bint split_until(KMeans* kmeans, intp count) except -1 nogil:
    """True if any cluster was split. There may be too few distinct points to reach the count."""
    cdef bint has_split = False
    while count_clusters(kmeans) < count and split_worst(
        kmeans, count - count_clusters(kmeans), SPLIT_SHARE, False
    ):
        has_split = True
    return has_split
