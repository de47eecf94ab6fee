# A search that steps alone lack, after Fritzke's breathing k-means (2020): split the clusters of
# most error, then remove as many of those that are missed least.


cdef int remove_least_missed(KMeans* kmeans, intp n_removed) except -1 nogil:
    """Of two close clusters each seems needless, so the neighbour of a removed one stays."""
    cdef KCluster* clusters = kmeans.clusters
    cdef int32_t* rivals = kmeans.workers[0].rivals
    cdef intp i, j, slot, n = 0, d = kmeans.points.n_features
    cdef Keyed nearest
    for slot in range(kmeans.n_slots):
        kmeans.ranking[n] = Keyed(kmeans.losses[slot], slot)
        n += clusters[slot].count > 0
    if n > 2 * n_removed > 0:  # a removal spares one cluster, so no more come into question
        select_nth(kmeans.ranking, n, 2 * n_removed)
        n = 2 * n_removed
    sort_keyed(kmeans.ranking, n)
    for i in range(n):
        slot = kmeans.ranking[i].index
        if n_removed <= 0:
            break
        if kmeans.losses[slot] == INFINITY:
            continue
        kmeans.standings[slot].has_changed, nearest = True, Keyed(INFINITY, -1)
        for j in range(1, choose_rivals(kmeans, slot, rivals)):
            keep_least(&nearest, 1, Keyed(
                sq_distance(center_in(kmeans, slot), center_in(kmeans, rivals[j]), d), rivals[j]
            ))
        if nearest.index >= 0:
            kmeans.standings[slot].is_open, kmeans.losses[nearest.index] = False, INFINITY
            kmeans.standings[nearest.index].has_changed = True
            n_removed -= 1
    kmeans.moves_exactly = False
    take_step(kmeans)
    return 0


cdef int restore_labels(KMeans* kmeans, const int32_t* labels) except -1 nogil:
    memcpy(kmeans.labels, labels, kmeans.points.count * sizeof(int32_t))
    follow_labels(kmeans)
    return 0


cdef bint is_worth_searching(const KMeans* kmeans) noexcept nogil:
    """Not if every cluster is missed by far more than any cluster's whole error.

    By far, since the centres around a removed one close in, and make up most of the loss.
    """
    cdef double largest = 0, least = INFINITY
    cdef intp slot
    for slot in range(kmeans.n_slots):
        if kmeans.clusters[slot].count:
            largest = max(largest, kmeans.clusters[slot].sse)
            least = min(least, kmeans.losses[slot])
    return 4 * largest > least


cdef int breathe(KMeans* kmeans, intp count, double work, int32_t* best) except -1 nogil:
    """Search until it fails too often, or has done so much work. `best` is room for the labels."""
    cdef intp n_moved = kmeans.capacity - count, failures = 0, n_breaths = 0
    cdef intp n = kmeans.points.count
    cdef double error, least = total_sse(kmeans)
    cdef intp period = LISTED_BREATHS - (kmeans.points.n_features <= KD_FEATURES)
    cdef uint64_t n_steps
    memcpy(best, kmeans.labels, n * sizeof(int32_t))
    while failures < PATIENCE and work > 0 and is_worth_searching(kmeans):
        n_steps = kmeans.n_steps
        split_worst(kmeans, min(n_moved, kmeans.capacity - count_clusters(kmeans)), 0, failures > 0)
        if n_breaths % period == period - 2:
            list_rivals(kmeans)
        n_breaths += 1
        descend_k_means(kmeans, TRIAL_GAIN, 3)
        while count_clusters(kmeans) > count and kmeans.n_steps < n_steps + 8:
            remove_least_missed(kmeans, count_clusters(kmeans) - count)
        error = descend_k_means(kmeans, ROUGH_GAIN, MOST_STEPS)
        error = error if count_clusters(kmeans) <= count else INFINITY
        work -= listing_work(kmeans) + (kmeans.n_steps - n_steps) * step_work(kmeans)
        if error > least - 1e-4 * (least + kmeans.inner_sse):
            failures, n_moved = failures + 1, max(n_moved // 2, min(n_moved, FEWEST_MOVED))
        if error < least:
            least = error
            memcpy(best, kmeans.labels, n * sizeof(int32_t))
        elif error > (1 + DETOUR) * least:
            restore_labels(kmeans, best)
    if total_sse(kmeans) != least or count_clusters(kmeans) > count:
        restore_labels(kmeans, best)
        list_rivals(kmeans)
    return 0
