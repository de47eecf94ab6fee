# Each cluster's list of its nearest others. A point is scored against those alone.

cdef struct ListJob:
    KMeans* kmeans
    int32_t* live   # the slots in use
    intp n_live
    KdTree* kd_tree  # of their centres, or NULL
    double* columns  # or their centres laid out, in blocks
    ByteLanes lanes


cdef void lay_out_columns(
    const KMeans* kmeans, double* columns, const int32_t* slots, intp n
) noexcept nogil:
    """Centres a vector at a time, feature by feature. Spare lanes are infinitely far."""
    cdef intp i, feature, d = kmeans.points.n_features
    cdef double* lane
    for i in range(ceil_div(n, FLOAT_LANES) * FLOAT_LANES):
        lane = columns + (i - i % FLOAT_LANES) * d + i % FLOAT_LANES
        for feature in range(d):
            lane[feature * FLOAT_LANES] = center_in(
                kmeans, slots[i]
            )[feature] if i < n else INFINITY


cdef inline void score_columns(
    const double* columns, intp n_vectors, const double* point, double unit, float* out, intp d
) noexcept nogil:
    """Squared distances in the given unit, for whole vectors of floats."""
    cdef vdouble totals[2]
    cdef vdouble value
    cdef intp v, feature, half, n_halves = FLOAT_LANES // DOUBLE_LANES
    for v in range(n_vectors):
        totals[0] = totals[1] = splat_d(0)
        for feature in range(d):
            value = splat_d(point[feature])
            for half in range(n_halves):
                add_term(SQUARED_DIFFERENCE, &totals[half], columns, <double*>&value)
                columns += DOUBLE_LANES
        for half in range(n_halves):
            store_narrowed(
                out + v * FLOAT_LANES + half * DOUBLE_LANES, totals[half] * splat_d(1 / unit)
            )


cdef void thin_out(Candidates* near, intp n_wanted) noexcept nogil:
    """Keep about the nearest `n_wanted`, and no more, by bisecting the limit."""
    cdef uint64_t bits
    cdef intp i, first, n_within, _step, n_kept = 0
    cdef intp n_vectors = ceil_div(near.count, FLOAT_LANES)
    cdef const vfloat* scores = <const vfloat*>near.scores
    cdef vfloat most = splat_f(0)
    for i in range(near.count, n_vectors * FLOAT_LANES):
        near.scores[i] = NAN
    for i in range(n_vectors):
        most = max_f(scores[i], most)
    cdef float low = 0, high = -least_f(-most), middle
    for _step in range(300):
        middle, n_within = low + (high - low) * <float>0.5, 0
        for i in range(n_vectors):
            n_within += count_bits(at_most_f(scores[i], splat_f(middle)))
        if middle == low or middle == high:  # many are tied
            break
        if n_within < n_wanted - n_wanted // 16:
            low = middle
            continue
        high = middle
        if n_within <= n_wanted:
            break
    for first in range(0, near.count, 64):
        bits = scores_within(scores, n_vectors, first, high)
        while bits:
            i, bits = first + lowest_bit(bits), bits & (bits - 1)
            near.scores[n_kept], near.indices[n_kept] = near.scores[i], near.indices[i]
            n_kept += 1
    near.count, near.limit = min(n_kept, n_wanted), high


cdef void keep_nearest(
    Candidates* near, intp n_wanted, const vfloat* scores, intp first, intp n_vectors
) noexcept nogil:
    cdef intp v, lane, n = near.count
    cdef uint64_t bits
    if least_score(scores, n_vectors) > near.limit:  # as in most blocks, among many clusters
        return
    for v in range(0, n_vectors * FLOAT_LANES, 64):
        bits = scores_within(scores, n_vectors, v, near.limit)
        while bits:
            lane = v + lowest_bit(bits)
            bits &= bits - 1
            near.scores[n], near.indices[n] = (<const float*>scores)[lane], first + lane
            n += 1
    near.count = n
    if n >= 2 * n_wanted:
        thin_out(near, n_wanted)


cdef inline void gather_from_kd_tree(
    const ListJob* job, const double* center, intp leaf, Candidates* near, intp d
) noexcept nogil:
    """From the centre's own leaf outwards, so that the limit falls early."""
    cdef const KdTree* tree = job.kd_tree
    cdef vdouble totals[KD_LEAF]
    cdef intp pending[128]
    cdef const double* columns
    cdef double unit = job.kmeans.unit, factor = 1 / unit
    cdef intp lane, node, n_pending = tree.depth + 1, wanted = job.kmeans.list_length
    cdef uint64_t bits
    for node in range(tree.depth):
        pending[node] = (leaf >> (tree.depth - 1 - node)) ^ 1
    pending[tree.depth] = leaf
    while n_pending:
        n_pending -= 1
        node = pending[n_pending]
        if distance_to_box(tree.boxes + node * 2 * d, center, d) >= near.limit * unit:
            continue
        if node >> tree.depth == 0:
            pending[n_pending], pending[n_pending + 1] = 2 * node, 2 * node + 1
            n_pending += 2
            continue
        columns = kd_columns(tree, node, d)
        score_few(columns, KD_LEAF, center, totals, d)
        bits = lanes_at_most(totals, KD_LEAF, min(near.limit * unit, DBL_MAX))
        while bits:
            lane, bits = lowest_bit(bits), bits & (bits - 1)
            near.scores[near.count] = (<double*>totals)[lane] * factor
            near.indices[near.count] = <int32_t>columns[d * KD_LEAF + lane]
            near.count += 1
        if near.count >= (wanted + 1 if near.limit == FLT_MAX else 2 * wanted):
            thin_out(near, wanted)


cdef void gather_narrow(const ListJob* job, intp slot, Candidates* near) noexcept nogil:
    cdef Row row = Row(center_in(job.kmeans, slot), NULL, 1, 0, 0)
    cdef intp leaf, d = job.kmeans.points.n_features
    find_kd_leaves(job.kd_tree, &row, 1, &leaf)
    if d == 2:  # a constant width unrolls the loops
        gather_from_kd_tree(job, row.values, leaf, near, 2)
    else:
        gather_from_kd_tree(job, row.values, leaf, near, min(d, KD_FEATURES))


cdef void gather_from_block(
    const ListJob* job, intp first, const int32_t* own, intp n, Candidates* near, float* scores
) noexcept nogil:
    """Offer the centres from `first` on, as many as are scored at a time, to n clusters."""
    cdef const KMeans* kmeans = job.kmeans
    cdef intp r, d = kmeans.points.n_features, count = min(job.n_live - first, MOST_RIVALS)
    cdef intp n_vectors = ceil_div(count, FLOAT_LANES)
    if job.columns == NULL:
        n_vectors = whole_byte_groups(count) // FLOAT_LANES
        score_bytes(
            &job.lanes, first // FLOAT_LANES, n_vectors, kmeans.rounded, own, n, <vfloat*>scores
        )
    for r in range(n):
        if job.columns != NULL:
            score_columns(
                job.columns + first * d, n_vectors, center_in(kmeans, own[r]), kmeans.unit,
                scores + r * n_vectors * FLOAT_LANES, d,
            )
        keep_nearest(
            &near[r], kmeans.list_length, <vfloat*>scores + r * n_vectors, first, n_vectors
        )


cdef void list_rivals_task(void* argument, intp task, intp worker_number) noexcept nogil:
    cdef ListJob* job = <ListJob*>argument
    cdef KMeans* kmeans = job.kmeans
    cdef KWorker* worker = &kmeans.workers[worker_number]
    cdef const int32_t* own = job.live + task * POINT_BATCH
    cdef intp n = min(POINT_BATCH, job.n_live - task * POINT_BATCH), d = kmeans.points.n_features
    cdef intp i, r, block, first, wanted = kmeans.list_length
    cdef intp step = points_at_once(kmeans.rounded, POINT_BATCH)
    cdef intp n_blocks = ceil_div(job.n_live, MOST_RIVALS) if job.kd_tree == NULL else 0
    cdef Candidates* near = worker.nearest
    if is_interrupted(kmeans.threads, worker_number):
        return
    for r in range(n):
        near[r].count, near[r].limit = 0, kmeans.clusters[own[r]].reach or FLT_MAX
        if job.kd_tree != NULL:
            gather_narrow(job, own[r], &near[r])
    for block in range(n_blocks):  # their own first: near slots mostly hold near clusters
        first = (task * POINT_BATCH // MOST_RIVALS + block) % n_blocks * MOST_RIVALS
        for i in range(ceil_div(n, step)):
            r = i * step
            gather_from_block(job, first, own + r, min(step, n - r), near + r, worker.scores)
    for r in range(n):
        if near[r].count > wanted:
            thin_out(&near[r], wanted)
        # Half as many again would lie within the next limit, were the centres spread evenly.
        # After the first listing, they still move too far for that.
        kmeans.clusters[own[r]].reach = min(
            near[r].limit * 1.5 ** (2.0 / min(d, 16)), FLT_MAX
        ) if kmeans.listed_sse and 4 * near[r].count > 3 * wanted else 0
        for i in range(wanted):
            kmeans.lists[own[r] * wanted + i] = (
                job.live[near[r].indices[i]] if i < near[r].count else own[r]
            )


cdef int list_rivals(KMeans* kmeans) except -1 nogil:
    cdef Arena arena = Arena(NULL)
    cdef ListJob job = ListJob(kmeans, NULL, 0, NULL, NULL, ByteLanes(0, NULL, NULL, NULL))
    cdef intp i, n = count_clusters(kmeans), d = kmeans.points.n_features
    cdef double* centers
    if kmeans.list_length == 0:
        return 0
    try:
        job.live = <int32_t*>allocate(&arena, n, sizeof(int32_t))
        for i in range(kmeans.n_slots):
            if kmeans.clusters[i].count:
                job.live[job.n_live] = i
                job.n_live += 1
        if kmeans.points.values == NULL:
            allocate_byte_lanes(&job.lanes, &arena, n, kmeans.rounded.n_words)
            pack_bytes(&job.lanes, kmeans.rounded, job.live, n)
        elif d <= KD_FEATURES:
            centers = allocate_doubles(&arena, n * d)
            for i in range(n):
                copy_values(centers + i * d, center_in(kmeans, job.live[i]), d)
            job.kd_tree = build_kd_tree(&arena, centers, n, d, kmeans.threads)
        else:
            job.columns = allocate_doubles(&arena, (n + FLOAT_LANES) * d)
            lay_out_columns(kmeans, job.columns, job.live, n)
        run_tasks(
            kmeans.threads, list_rivals_task, &job, ceil_div(n, POINT_BATCH), n * (n * d / 4 + 3e4)
        )
    finally:
        free_arena(&arena)
    kmeans.listed_sse = total_sse(kmeans)
    return checkpoint(kmeans.threads)


cdef inline double listing_work(const KMeans* kmeans) noexcept nogil:
    """In the units of `pass_work`."""
    cdef double n = kmeans.n_slots, d = kmeans.points.n_features
    if kmeans.list_length == 0:
        return 0
    if kmeans.points.values == NULL:
        return n * (n * (d + 16) / 4 + 2000 * kmeans.list_length)
    return n * (4 * n * d * (d > KD_FEATURES) + 2000 * kmeans.list_length)


cdef intp choose_rivals(const KMeans* kmeans, intp slot, int32_t* rivals) noexcept nogil:
    """List the clusters that this one's points may join, after the cluster itself.

    Returns how many are listed, or 0 if neither it nor they have changed.
    """
    cdef Standing other
    cdef intp i, rival, n = 1
    cdef bint has_changed = kmeans.standings[slot].has_changed
    rivals[0] = slot
    for i in range(kmeans.list_length or kmeans.n_slots):
        rival = kmeans.lists[slot * kmeans.list_length + i] if kmeans.list_length else i
        other = kmeans.standings[rival]
        has_changed |= other.has_changed
        rivals[n] = rival
        n += (rival != slot) & other.is_open
    return min(n, kmeans.list_length or n) if has_changed else 0
