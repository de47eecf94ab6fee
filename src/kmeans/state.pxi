# A clustering of points in the making: the members, mean and error of each cluster.
#
# There are slots for more clusters than are wanted, since the search adds some and removes others.

cdef struct KCluster:
    intp start       # of its members in `order`
    intp count       # 0 in a free slot
    double weight
    double sse
    bint has_changed  # since the points were last assigned
    bint is_stale    # its members have changed since its mean was taken
    bint is_leaving  # its points must join other clusters

# The nearest clusters so far, in no order.
cdef struct Candidates:
    intp count
    float limit  # no farther one is wanted
    float* scores
    int32_t* indices

# One thread's working space.
cdef struct KWorker:
    double* rows       # four of them, padded
    int32_t* rivals    # the clusters that the points in hand are scored against
    float* offsets     # for float64 points: a vector of them, and then the rivals' centres
    ByteLanes lanes    # or the rivals as bytes
    float* inverses    # of their weights
    float* scores
    Candidates nearest[POINT_BATCH]

cdef struct KMeans:
    Points points
    int32_t* labels
    int32_t* order     # the points, cluster by cluster
    intp n_slots
    intp capacity
    KCluster* clusters
    double* centers
    double* losses     # what the error would rise by, were a cluster's points to join others
    float* inverses    # mean_weight over each cluster's weight
    BytePoints rounded  # the centres as bytes
    intp list_length   # 0 where every cluster is a rival of every other
    int32_t* lists     # each cluster's nearest others
    bint moves_exactly  # by Hartigan's rule, and not Lloyd's
    double unit        # a squared distance of ordinary size, which keeps scores within float32
    double mean_weight
    double inner_sse   # within the points, where no clustering of them can change it
    uint64_t n_steps
    double* zeros      # one row
    Keyed* ranking
    KWorker* workers
    Threads* threads

ctypedef void (*ClusterTask)(KMeans* kmeans, intp item, KWorker* worker) noexcept nogil

cdef struct ClusterJob:
    KMeans* kmeans
    ClusterTask task
    intp n_items
    intp n_tasks


cdef void run_cluster_job(void* argument, intp task, intp worker) noexcept nogil:
    cdef ClusterJob* job = <ClusterJob*>argument
    cdef intp item
    for item in range(task * job.n_items // job.n_tasks, (task + 1) * job.n_items // job.n_tasks):
        if not is_interrupted(job.kmeans.threads, worker if item % 16 == 0 else 1):
            job.task(job.kmeans, item, &job.kmeans.workers[worker])


cdef int for_each(KMeans* kmeans, ClusterTask task, intp n_items, double work) except -1 nogil:
    cdef ClusterJob job = ClusterJob(kmeans, task, n_items, min(n_items, 32 * kmeans.threads.size))
    run_tasks(kmeans.threads, run_cluster_job, &job, job.n_tasks, work)
    return checkpoint(kmeans.threads)


cdef inline double pass_work(const KMeans* kmeans) noexcept nogil:
    """Roughly the multiply-adds that a simple pass over the points is worth."""
    return 16.0 * kmeans.points.count * (kmeans.points.n_features + 16)


cdef inline double* center_in(const KMeans* kmeans, intp slot) noexcept nogil:
    return kmeans.centers + slot * kmeans.points.n_features


cdef inline const double* origin_near(const KMeans* kmeans, const double* point) noexcept nogil:
    """What `add_point` is to take offsets from."""
    return <const double*>kmeans.zeros if kmeans.points.values == NULL else point


cdef inline intp padded_width(intp d) noexcept nogil:
    return ceil_div(d, 16) * 16


cdef inline double* spare_row(const KMeans* kmeans, KWorker* worker, intp number) noexcept nogil:
    return worker.rows + number * padded_width(kmeans.points.n_features)


cdef inline void measure_members(
    KMeans* kmeans, intp slot, KWorker* worker, intp d
) noexcept nogil:
    cdef KCluster* cluster = &kmeans.clusters[slot]
    cdef const int32_t* members = kmeans.order + cluster.start
    cdef const Points* points = &kmeans.points
    cdef const double* anchor = origin_near(kmeans, points.values + members[0] * d)
    cdef bint is_narrow = d <= 3 and points.values != NULL
    cdef double narrow_sums[4]  # which the compiler keeps in registers
    cdef double* sums = &narrow_sums[0] if is_narrow else spare_row(kmeans, worker, 0)
    cdef double total = 0, squares = 0
    cdef intp i
    memset(sums, 0, (d if is_narrow else padded_width(d)) * sizeof(double))
    for i in range(cluster.count):  # offsets from a member keep their digits far from the origin
        fetch_point(points, members[min(i + 8, cluster.count - 1)])
        total += weight_at(points, members[i])
        squares += add_point(points, members[i], anchor, sums, d)
    total = max(total, DBL_MIN)
    for i in range(d):
        sums[i] /= total
        center_in(kmeans, slot)[i] = anchor[i] + sums[i]
    cluster.weight, cluster.sse = total, max(squares - total * squared_norm(sums, d), 0)


cdef void update_cluster(KMeans* kmeans, intp slot, KWorker* worker) noexcept nogil:
    """Take the mean and the error of a cluster whose members have changed."""
    cdef KCluster* cluster = &kmeans.clusters[slot]
    cdef intp d = kmeans.points.n_features
    if not cluster.is_stale:
        return
    cluster.is_stale, cluster.has_changed, cluster.is_leaving = False, True, False
    if cluster.count == 0:
        cluster.weight = cluster.sse = 0
    elif d == 2:  # a constant width unrolls the loops
        measure_members(kmeans, slot, worker, 2)
    elif d == 3:
        measure_members(kmeans, slot, worker, 3)
    else:
        measure_members(kmeans, slot, worker, d)
    if cluster.count and kmeans.points.values == NULL:
        round_point(
            kmeans.rounded, slot, center_in(kmeans, slot), Frame(kmeans.zeros, 1), d, CENTER_RANGE
        )


cdef double update_clusters(KMeans* kmeans) except -1 nogil:
    """Bring the clusters in line with the labels, and return their error."""
    cdef KCluster* clusters = kmeans.clusters
    cdef const int32_t* labels = kmeans.labels
    cdef intp i, slot, start = 0
    for slot in range(kmeans.n_slots):
        clusters[slot].count = 0
    for i in range(kmeans.points.count):
        clusters[labels[i]].count += 1
    for slot in range(kmeans.n_slots):
        start += clusters[slot].count
        clusters[slot].start = start
    for i in reversed(range(kmeans.points.count)):
        clusters[labels[i]].start -= 1
        kmeans.order[clusters[labels[i]].start] = i
    for_each(kmeans, update_cluster, kmeans.n_slots, pass_work(kmeans))
    return total_sse(kmeans)


cdef double total_sse(const KMeans* kmeans) noexcept nogil:
    cdef double total = 0
    cdef intp slot
    for slot in range(kmeans.n_slots):
        total += kmeans.clusters[slot].sse
    return total


cdef intp count_clusters(const KMeans* kmeans) noexcept nogil:
    cdef intp slot, total = 0
    for slot in range(kmeans.n_slots):
        total += kmeans.clusters[slot].count > 0
    return total
