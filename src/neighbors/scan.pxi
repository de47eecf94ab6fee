# One labelling scan: each row's nearest centre, and what each cluster adds up to.
#
# The rows are dealt to a fixed number of parts, each with sums of its own. So the totals do
# not depend on which thread took which part.

cpdef enum Detail:
    TOTAL    # the sum of squared errors alone
    SIZES    # and each cluster's weight and share of it
    OFFSETS  # and the weighted sum of its rows' offsets from its centre

cdef struct PartialSums:
    double* sums       # for each cluster: weight, sse, then the offsets if wanted
    double total

cdef struct Reader:
    Row* rows
    double* sq_distances

cdef struct Scan:
    const Index* index
    const Source* source
    const intp* clusters   # of each indexed centre, -1 for none; NULL if they are the clusters
    const double* centers  # of the clusters; NULL where labels alone are wanted
    double* norms          # of those centres, for sparse rows
    const double* limits   # the squared distance beyond which a row is an outlier, or NULL
    const double* reaches  # of each indexed centre: the same, measured from it; or NULL
    bint is_labelled       # `labels` already name each row's centre, or -1
    const uint8_t* left_out  # by position: rows that are outliers wherever they lie; or NULL
    intp* labels           # or NULL
    double* sq_distances           # or NULL
    intp n_clusters
    intp width             # of one cluster's sums
    intp chunk_rows
    intp part_rows         # in each round
    intp round_start
    intp n_parts
    PartialSums* parts
    Reader* readers
    ReadBuffer* buffers
    Searcher* searchers


cdef void assign_clusters(
    const Scan* scan, Row* rows, intp n, double* sq_distances, Workspace* space
) noexcept nogil:
    """Turn each row's slot into its cluster, and measure its distance from that one's centre."""
    cdef intp i, cluster, d = scan.source.n_features
    for i in range(n if scan.clusters != NULL else 0):
        if rows[i].slot >= 0 and scan.reaches != NULL and (
            sq_distances[i] > scan.reaches[rows[i].slot]
        ):
            rows[i].slot = -1
        cluster = rows[i].slot = scan.clusters[rows[i].slot] if rows[i].slot >= 0 else -1
        if cluster < 0 or scan.centers == NULL:
            continue
        if scan.source.sparse:
            sq_distances[i] = sparse_separation(
                EUCLIDEAN, &rows[i], scan.centers + cluster * d, scan.norms[cluster], d, space.zeros
            )
        else:
            sq_distances[i] = sq_distance(rows[i].values, scan.centers + cluster * d, d)
    for i in range(n if scan.limits != NULL else 0):
        if rows[i].slot >= 0 and sq_distances[i] > scan.limits[rows[i].slot]:
            rows[i].slot = -1


cdef void add_up_rows(
    const Scan* scan, PartialSums* part, const Row* rows, intp n, const double* sq_distances
) noexcept nogil:
    cdef PartialSums own = part[0]  # a copy, since neighbouring parts share a cache line
    cdef const double* centers = scan.centers
    cdef bint sparse = scan.source.sparse
    cdef intp i, j, width = scan.width, d = 0 if sparse else width - 2
    cdef double* sums
    cdef double sq_apart
    cdef Row row
    for i in range(n):
        row, sq_apart = rows[i], sq_distances[i]
        if row.slot < 0:
            continue
        own.total += row.weight * sq_apart
        if width:
            sums = own.sums + row.slot * width
            add_offset(sums, &row, centers + row.slot * d, sq_apart, d)
            for j in range(row.n_values if sparse and width > 2 else 0):
                sums[2 + row.indices[j]] += row.weight * row.values[j]  # less the centre, later
    part[0] = own


cdef inline intp row_at(const Source* source, intp position) noexcept nogil:
    """Where a row's label goes. Those of a sample stay in the order of reading."""
    return position if source.order == NULL or source.sample_step else source.order[position]


cdef void scan_part(void* job, intp task, intp worker) noexcept nogil:
    cdef const Scan* scan = <Scan*>job
    cdef intp* labels = scan.labels
    cdef Row* rows = scan.readers[worker].rows
    cdef double* sq_distances = scan.readers[worker].sq_distances
    cdef intp i, n, position = scan.round_start + task * scan.part_rows
    cdef intp end = min(position + scan.part_rows, scan.source.n_rows)
    if scan.round_start == 0:
        memset(scan.parts[task].sums, 0, scan.n_clusters * scan.width * sizeof(double))
    while position < end:
        n = min(scan.chunk_rows, end - position)
        if not read_unchecked(scan.source, position, n, rows, &scan.buffers[worker]):
            return
        for i in range(0, n if labels != NULL and scan.source.order == NULL else 0, 8):
            prefetch(labels + position + i)
        if scan.is_labelled:
            for i in range(n):
                rows[i].slot, sq_distances[i] = labels[row_at(scan.source, position + i)], 0
        else:
            for i in range(n if scan.source.guesses != NULL else 0):
                rows[i].slot = scan.source.guesses[position + i]
            search_rows(scan.index, &scan.searchers[worker], rows, n, sq_distances)
        if not squared_norm(sq_distances, n) < 1e300 and not check_read_rows(
            scan.source, rows, n, &scan.buffers[worker]
        ):
            return
        assign_clusters(scan, rows, n, sq_distances, scan.searchers[worker].space)
        for i in range(n if scan.source.has_gaps else 0):
            if is_skipped(&rows[i]):
                rows[i].slot, sq_distances[i] = -1, NAN
        for i in range(n if scan.left_out != NULL else 0):
            if scan.left_out[position + i]:
                rows[i].slot = -1
        for i in range(n if labels != NULL else 0):
            labels[row_at(scan.source, position + i)] = rows[i].slot
        for i in range(n if scan.sq_distances != NULL else 0):
            scan.sq_distances[row_at(scan.source, position + i)] = sq_distances[i]
        if scan.centers != NULL:
            add_up_rows(scan, &scan.parts[task], rows, n, sq_distances)
        position += n


cdef void add_up_stretch(void* job, intp task, intp _worker) noexcept nogil:
    cdef const Scan* scan = <Scan*>job
    cdef intp i, j, end = min((task + 1) * SUMMED_AT_ONCE, scan.n_clusters * scan.width)
    for i in range(1, scan.n_parts):
        for j in range(task * SUMMED_AT_ONCE, end):
            scan.parts[0].sums[j] += scan.parts[i].sums[j]


cdef void add_up_parts(Scan* scan, PartialSums* result, Threads* threads) noexcept nogil:
    cdef intp i, j, d = scan.source.n_features, n_sums = scan.n_clusters * scan.width
    cdef double* sums
    for i in range(scan.n_parts):
        result.total += scan.parts[i].total
    run_tasks(
        threads, add_up_stretch, scan, ceil_div(n_sums, SUMMED_AT_ONCE), 8.0 * n_sums * scan.n_parts
    )
    for i in range(scan.n_clusters if scan.source.sparse and scan.width > 2 else 0):
        sums = result.sums + i * scan.width
        for j in range(d):
            sums[2 + j] -= sums[0] * scan.centers[i * d + j]


cdef inline bint needs_distances(const Scan* scan) noexcept nogil:
    """For sums, output or outliers, or for a search by groups, which prunes by them."""
    return (
        scan.centers != NULL or scan.sq_distances != NULL or scan.reaches != NULL
        or scan.index.n_groups > 0
    )


cdef int run_scan(Scan* scan, PartialSums* result, Threads* threads) except -1 nogil:
    """`scan` has its fields set down to `width`. `result` is zeroed, with room for its sums."""
    cdef const Source* source = scan.source
    cdef Arena arena = Arena(NULL)
    cdef intp i, n, d = source.n_features, n_sums = scan.n_clusters * scan.width
    cdef double row_work = search_work(scan.index)
    scan.chunk_rows = CHUNK_ROWS if source.sparse else search_chunk_rows(scan.index)
    scan.chunk_rows = min(scan.chunk_rows, max(source.n_rows // 16, 4096))
    # Costly rows repay more parts, and so more threads, although each part's sums must be added.
    cdef intp n_parts = clamp(
        <intp>(source.n_rows * row_work / (2000.0 * (n_sums + 1000))), 4,
        clamp(SCAN_SUMS // (n_sums + 1), 4, MAX_THREADS),
    )
    n_parts = min(
        max(n_parts, min(2 ** 19 // (n_sums + 1), 32)),
        ceil_div(max(source.n_rows, 1), scan.chunk_rows),
    )
    scan.part_rows = min(
        ceil_div(source.n_rows, n_parts), max(<intp>(2e8 / row_work), min(scan.chunk_rows, 512))
    )
    scan.chunk_rows = min(scan.chunk_rows, scan.part_rows)
    n_parts = scan.n_parts = clamp(ceil_div(source.n_rows, max(scan.part_rows, 1)), 1, n_parts)
    cdef intp n_workers = min(threads.size, n_parts), stride = n_sums + CACHE_LINE
    cdef double* sums
    scan.buffers, scan.round_start = NULL, 0
    try:
        scan.buffers = <ReadBuffer*>allocate_zeroed(&arena, n_workers, sizeof(ReadBuffer))
        scan.searchers = allocate_searchers(
            &arena, scan.index, n_workers, scan.chunk_rows, source.guesses != NULL
        )
        scan.readers = <Reader*>allocate(&arena, n_workers, sizeof(Reader))
        for i in range(n_workers):
            scan.readers[i].rows = <Row*>allocate(&arena, scan.chunk_rows, sizeof(Row))
            scan.readers[i].sq_distances = allocate_doubles(&arena, scan.chunk_rows)
            scan.searchers[i].space.may_skip_distances = not needs_distances(scan)
        scan.parts = <PartialSums*>allocate_zeroed(&arena, n_parts, sizeof(PartialSums))
        scan.parts[0].sums = result.sums
        sums = allocate_doubles(&arena, (n_parts - 1) * stride)  # each part's task clears its own
        for i in range(1, n_parts):
            scan.parts[i].sums = sums + (i - 1) * stride
        if source.sparse and scan.clusters != NULL and scan.centers != NULL:
            scan.norms = allocate_doubles(&arena, scan.n_clusters)
            for i in range(scan.n_clusters):
                scan.norms[i] = squared_norm(scan.centers + i * d, d)
        while scan.round_start < source.n_rows:
            n = min(n_parts * scan.part_rows, source.n_rows - scan.round_start)
            run_tasks(threads, scan_part, scan, ceil_div(n, scan.part_rows), n * row_work)
            raise_any_failure(source, scan.buffers, n_workers)
            scan.round_start += n
            threads.rows_done += n
            checkpoint(threads)
        add_up_parts(scan, result, threads)
    finally:
        free_buffers(scan.buffers, n_workers)
        free_arena(&arena)
    return 0


@cython.final
@cython.internal
cdef class BuiltIndex:
    cdef Index index
    cdef Arena arena

    def __dealloc__(self):
        free_arena(&self.arena)


@cython.final
cdef class Centers:
    """Centres to search, which must not change. It keeps the indexes that it builds."""

    cdef const double[:, ::1] points
    cdef dict indexes

    def __cinit__(self, const double[:, ::1] points not None):
        if points.shape[0] == 0:
            raise ValueError("there are no centres to search")
        self.points, self.indexes = points, {}

    cdef BuiltIndex index_for(self, Rows rows, ThreadPool pool):
        cdef intp n = self.points.shape[0], d = self.points.shape[1]
        cdef bint sparse = rows.source.sparse
        cdef Effort effort = effort_repaid(n, d, rows.source.n_rows)
        if rows.source.n_features != d:
            raise ValueError("the rows and the centres differ in width")
        cdef BuiltIndex built = self.indexes.get((sparse, effort))
        if built is None:
            built = BuiltIndex()
            with nogil:
                build_index(
                    &built.index, &built.arena, &self.points[0, 0], n, d, effort, sparse,
                    &pool.threads,
                )
            self.indexes[sparse, effort] = built
        return built

    def scan(
        self, Rows rows not None, ThreadPool pool not None, *, intp[::1] labels=None,
        double[::1] sq_distances=None, const intp[::1] clusters=None,
        const double[:, ::1] centers=None,
        const double[::1] limits=None, const double[::1] reaches=None, bint is_labelled=False,
        const uint8_t[::1] left_out=None, Detail detail=TOTAL,
    ):
        """Fill `labels` and `sq_distances`. Given `centers`, also add up each cluster's rows.

        Returns the sums and the total sse.
        """
        cdef BuiltIndex built = self.index_for(rows, pool)
        cdef Scan scan
        if clusters is not None and clusters.shape[0] != self.points.shape[0]:
            raise ValueError("every centre to search needs a cluster")
        if labels is not None and labels.shape[0] != len(rows):
            raise ValueError("every row needs room for its label")
        memset(&scan, 0, sizeof(Scan))
        scan.index, scan.source = &built.index, &rows.source
        scan.labels = &labels[0] if labels is not None and len(rows) else NULL
        scan.sq_distances = &sq_distances[0] if sq_distances is not None and len(rows) else NULL
        scan.reaches, scan.is_labelled = &reaches[0] if reaches is not None else NULL, is_labelled
        scan.left_out = &left_out[0] if left_out is not None and len(rows) else NULL
        scan.clusters = &clusters[0] if clusters is not None else NULL
        if centers is not None and centers.shape[0]:
            scan.centers, scan.n_clusters = &centers[0, 0], centers.shape[0]
            scan.limits = &limits[0] if limits is not None else NULL
            scan.width = (0, 2, 2 + centers.shape[1])[detail]
        cdef double[::1] sums = np.zeros(scan.n_clusters * scan.width + 1)
        cdef PartialSums result = PartialSums(&sums[0], 0)
        with nogil:
            run_scan(&scan, &result, &pool.threads)
        rows.note_checked()
        return sums.base[:sums.shape[0] - 1].reshape(scan.n_clusters, scan.width), result.total
