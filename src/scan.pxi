# One labelling scan: each row's nearest centre, and what each cluster adds up to.
#
# The rows are dealt to a fixed number of slabs, each with sums of its own. So the totals do
# not depend on which thread took which slab.

cpdef enum Detail:
    TOTAL    # the sum of squared errors alone
    SIZES    # and each cluster's weight and share of it
    OFFSETS  # and the weighted sum of its rows' offsets from its centre

cdef struct Slab:
    double* sums       # for each cluster: weight, sse, then the offsets if wanted
    double total

cdef struct Reader:
    Row* rows
    double* gaps

cdef struct Scan:
    const Index* index
    const Source* source
    const intp* clusters   # of each indexed centre, -1 for none; NULL if they are the clusters
    const double* centers  # of the clusters; NULL where labels alone are wanted
    double* norms          # of those centres, for sparse rows
    const double* limits   # the gap beyond which a row is an outlier, or NULL
    const uint8_t* left_out  # by position: rows that are outliers wherever they lie; or NULL
    intp* labels           # or NULL
    double* gaps           # or NULL
    intp n_clusters
    intp width             # of one cluster's sums
    intp chunk_rows
    intp slab_rows         # in each round
    intp round_start
    Slab* slabs
    Reader* readers
    Stage* stages
    Searcher* searchers


cdef void assign_clusters(
    const Scan* scan, Row* rows, intp n, double* gaps, Tile* tile
) noexcept nogil:
    """Turn each row's slot into its cluster, and its gap into that to the cluster's centre."""
    cdef intp i, cluster, d = scan.source.n_features
    for i in range(n if scan.clusters != NULL else 0):
        cluster = rows[i].slot = scan.clusters[rows[i].slot]
        if cluster < 0 or scan.centers == NULL:
            continue
        if scan.source.sparse:
            gaps[i] = sparse_separation(
                EUCLIDEAN, &rows[i], scan.centers + cluster * d, scan.norms[cluster], d, tile.zeros
            )
        else:
            gaps[i] = gap(rows[i].values, scan.centers + cluster * d, d)
    for i in range(n if scan.limits != NULL else 0):
        if rows[i].slot >= 0 and gaps[i] > scan.limits[rows[i].slot]:
            rows[i].slot = -1


cdef void tally(
    const Scan* scan, Slab* slab, const Row* rows, intp n, const double* gaps
) noexcept nogil:
    cdef Slab own = slab[0]  # a copy, since neighbouring slabs share a cache line
    cdef const double* centers = scan.centers
    cdef bint sparse = scan.source.sparse
    cdef intp i, j, width = scan.width, d = 0 if sparse else width - 2
    cdef double* sums
    cdef double between
    cdef Row row
    for i in range(n):
        row, between = rows[i], gaps[i]
        if row.slot < 0:
            continue
        own.total += row.weight * between
        if width:
            sums = own.sums + row.slot * width
            add_offset(sums, &row, centers + row.slot * d, between, d)
            for j in range(row.n_values if sparse and width > 2 else 0):
                sums[2 + row.indices[j]] += row.weight * row.values[j]  # less the centre, later
    slab[0] = own


cdef void scan_slab(void* job, intp task, intp worker) noexcept nogil:
    cdef const Scan* scan = <Scan*>job
    cdef const intp* order = scan.source.order
    cdef intp* labels = scan.labels
    cdef Row* rows = scan.readers[worker].rows
    cdef double* gaps = scan.readers[worker].gaps
    cdef intp i, n, position = scan.round_start + task * scan.slab_rows
    cdef intp end = min(position + scan.slab_rows, scan.source.n_rows)
    while position < end:
        n = min(scan.chunk_rows, end - position)
        if not read_on_trust(scan.source, position, n, rows, &scan.stages[worker]):
            return
        for i in range(0, n if labels != NULL and order == NULL else 0, 8):
            prefetch(labels + position + i)
        search_rows(scan.index, &scan.searchers[worker], rows, n, gaps)
        if not squared_norm(gaps, n) < 1e300 and not check_trusted(
            scan.source, rows, n, &scan.stages[worker]
        ):
            return
        assign_clusters(scan, rows, n, gaps, scan.searchers[worker].tile)
        for i in range(n if scan.left_out != NULL else 0):
            if scan.left_out[position + i]:
                rows[i].slot = -1
        for i in range(n if labels != NULL else 0):
            labels[position + i if order == NULL else order[position + i]] = rows[i].slot
        for i in range(n if scan.gaps != NULL else 0):
            scan.gaps[position + i if order == NULL else order[position + i]] = gaps[i]
        if scan.centers != NULL:
            tally(scan, &scan.slabs[task], rows, n, gaps)
        position += n


cdef void add_up_slabs(Scan* scan, intp n_slabs, Slab* result) noexcept nogil:
    cdef intp i, j, d = scan.source.n_features
    cdef double* sums
    for i in range(n_slabs):
        result.total += scan.slabs[i].total
        for j in range(scan.n_clusters * scan.width if i else 0):
            result.sums[j] += scan.slabs[i].sums[j]
    for i in range(scan.n_clusters if scan.source.sparse and scan.width > 2 else 0):
        sums = result.sums + i * scan.width
        for j in range(d):
            sums[2 + j] -= sums[0] * scan.centers[i * d + j]


cdef int run_scan(Scan* scan, Slab* result, Crew* crew) except -1 nogil:
    """`scan` has its fields set down to `width`. `result` is zeroed, with room for its sums."""
    cdef const Source* source = scan.source
    cdef Pool pool = Pool(NULL)
    cdef intp i, n, d = source.n_features, n_sums = scan.n_clusters * scan.width
    cdef double row_work = search_work(scan.index)
    scan.chunk_rows = search_chunk_rows(scan.index) if scan.index.n_groups else chunk_rows(source)
    cdef intp n_slabs = min(
        clamp(2 ** 19 // (n_sums + 1), 4, 32), ceil_div(max(source.n_rows, 1), scan.chunk_rows)
    )
    scan.slab_rows = min(ceil_div(source.n_rows, n_slabs), max(<intp>(2e8 / row_work), 16))
    scan.chunk_rows = min(scan.chunk_rows, scan.slab_rows)
    cdef intp n_workers = min(crew.size, n_slabs)
    scan.stages, scan.round_start = NULL, 0
    try:
        scan.stages = <Stage*>take_zeroed(&pool, n_workers, sizeof(Stage))
        scan.searchers = allocate_searchers(&pool, scan.index, n_workers, scan.chunk_rows)
        scan.readers = <Reader*>take(&pool, n_workers, sizeof(Reader))
        for i in range(n_workers):
            scan.readers[i].rows = <Row*>take(&pool, scan.chunk_rows, sizeof(Row))
            scan.readers[i].gaps = take_doubles(&pool, scan.chunk_rows)
        scan.slabs = <Slab*>take_zeroed(&pool, n_slabs, sizeof(Slab))
        scan.slabs[0].sums = result.sums
        for i in range(1, n_slabs):
            scan.slabs[i].sums = <double*>take_zeroed(&pool, n_sums, sizeof(double))
        if source.sparse and scan.clusters != NULL and scan.centers != NULL:
            scan.norms = take_doubles(&pool, scan.n_clusters)
            for i in range(scan.n_clusters):
                scan.norms[i] = squared_norm(scan.centers + i * d, d)
        while scan.round_start < source.n_rows:
            n = min(n_slabs * scan.slab_rows, source.n_rows - scan.round_start)
            run_tasks(crew, scan_slab, scan, ceil_div(n, scan.slab_rows), n * row_work)
            raise_any_failure(source, scan.stages, n_workers)
            scan.round_start += n
            crew.rows_done += n
            checkpoint(crew)
        add_up_slabs(scan, n_slabs, result)
    finally:
        free_stages(scan.stages, n_workers)
        drain(&pool)
    return 0


@cython.final
@cython.internal
cdef class BuiltIndex:
    cdef Index index
    cdef Pool pool

    def __dealloc__(self):
        drain(&self.pool)


@cython.final
cdef class Centers:
    """Centres to search, which must not change. It keeps the indexes that it builds."""

    cdef const double[:, ::1] points
    cdef dict indexes

    def __cinit__(self, const double[:, ::1] points not None):
        if points.shape[0] == 0:
            raise ValueError("there are no centres to search")
        self.points, self.indexes = points, {}

    cdef BuiltIndex index_for(self, Rows rows, Team team):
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
                    &built.index, &built.pool, &self.points[0, 0], n, d, effort, sparse, &team.crew
                )
            self.indexes[sparse, effort] = built
        return built

    def scan(
        self, Rows rows not None, Team team not None, *, intp[::1] labels=None,
        double[::1] gaps=None, const intp[::1] clusters=None, const double[:, ::1] centers=None,
        const double[::1] limits=None, const uint8_t[::1] left_out=None, Detail detail=TOTAL,
    ):
        """Fill `labels` and `gaps`. Given `centers`, also add up each cluster's rows.

        Returns the sums and the total sse.
        """
        cdef BuiltIndex built = self.index_for(rows, team)
        cdef Scan scan
        if clusters is not None and clusters.shape[0] != self.points.shape[0]:
            raise ValueError("every centre to search needs a cluster")
        memset(&scan, 0, sizeof(Scan))
        scan.index, scan.source = &built.index, &rows.source
        scan.labels = &labels[0] if labels is not None and len(rows) else NULL
        scan.gaps = &gaps[0] if gaps is not None and len(rows) else NULL
        scan.left_out = &left_out[0] if left_out is not None and len(rows) else NULL
        scan.clusters = &clusters[0] if clusters is not None else NULL
        if centers is not None and centers.shape[0]:
            scan.centers, scan.n_clusters = &centers[0, 0], centers.shape[0]
            scan.limits = &limits[0] if limits is not None else NULL
            scan.width = (0, 2, 2 + centers.shape[1])[detail]
        cdef double[::1] sums = np.zeros(scan.n_clusters * scan.width + 1)
        cdef Slab result = Slab(&sums[0], 0)
        with nogil:
            run_scan(&scan, &result, &team.crew)
        rows.source.checked = True
        return sums.base[:sums.shape[0] - 1].reshape(scan.n_clusters, scan.width), result.total
