# A clustering of points in the making: the members, mean and error of each cluster.
#
# There are slots for more clusters than are wanted, since the search adds some and removes others.

cdef struct KCluster:
    int32_t start         # of its members in `order`
    int32_t count         # 0 in a free slot
    int32_t n_staying     # the first so many of them still have its label
    int32_t former_start  # in `former_order`
    int32_t former_count
    bint is_measured      # the weight, mean and error are those of its members
    float reach           # no rival lies beyond this score, as far as is known; 0 if nothing is
    double weight
    double sse

# Some of a cluster's members, so that several threads can share a large cluster.
cdef struct Portion:
    int32_t slot
    int32_t start
    int32_t count
    double loss

# What the points of other clusters need to know of one. It is small, to stay in the cache.
cdef struct Standing:
    float inverse        # mean_weight over its weight
    uint8_t has_changed  # since the points were last assigned
    uint8_t is_open      # it has members, and is not being removed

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
    bint has_moved     # any point of the portion in hand
    float* scores
    Candidates nearest[POINT_BATCH]

cdef struct KMeans:
    Points points
    Points spare_points    # room to sort them
    int32_t* origins       # once they are sorted, where each stood at first; else NULL
    int32_t* labels
    int32_t* order         # the points, cluster by cluster
    int32_t* former_order  # before the latest step
    int32_t* result        # where the labels go at the end
    int32_t* ends          # scratch: one for each slot
    intp n_slots
    intp capacity
    KCluster* clusters
    double* centers
    double* losses     # what the error would rise by, were a cluster's points to join others
    Standing* standings
    BytePoints rounded  # the centres as bytes
    intp list_length   # 0 where every cluster is a rival of every other
    int32_t* lists     # each cluster's nearest others
    double listed_sse  # the error when those were filled; 0 until then
    bint moves_exactly  # by Hartigan's rule, and not Lloyd's
    double unit        # a squared distance of ordinary size, which keeps scores within float32
    double mean_weight
    double inner_sse   # within the points, where no clustering of them can change it
    double rounding_sse
    uint64_t n_steps
    double* zeros      # one row
    Portion* portions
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
    run_tasks(kmeans.threads, run_cluster_job, &job, job.n_tasks, work * (work > SHARED_STEP_WORK))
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
