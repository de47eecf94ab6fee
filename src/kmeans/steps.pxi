# One step of k-means: every point chooses among its cluster's rivals, and the means follow.
#
# By Hartigan's rule (1975) a point goes where the error falls most, counting the pull that it has
# on both means; that is D4. All points choose at once, so a step can overshoot. The descent then
# goes on by Lloyd's rule, which cannot.


cdef inline vfloat cost_of_joining(vfloat squares, vfloat shares, vfloat inverses) noexcept nogil:
    """Per unit of its weight. `shares` times `inverses` is its weight over the cluster's."""
    return squares / (splat_f(1) + shares * inverses)


cdef inline vfloat cost_of_staying(
    const KMeans* kmeans, intp slot, vfloat squares, vfloat shares
) noexcept nogil:
    """What a rival's cost must be below, with a margin for rounding."""
    cdef vfloat rest = splat_f(1) - shares * splat_f(kmeans.standings[slot].inverse)
    if not kmeans.standings[slot].is_open:
        return splat_f(FLT_MAX)
    if kmeans.moves_exactly:  # the last point of a cluster stays
        squares = if_less(rest, splat_f(1e-3), splat_f(0), squares / rest)
    return squares * splat_f(1 - 1e-5)


cdef inline intp take_batch(
    const KMeans* kmeans, const int32_t* members, intp n_left, vfloat* shares
) noexcept nogil:
    """Write the weights of the next vector of members, over the mean, and return how many."""
    cdef intp i, n = min(n_left, FLOAT_LANES)
    for i in range(FLOAT_LANES):
        (<float*>shares)[i] = weight_at(
            &kmeans.points, members[i]
        ) / kmeans.mean_weight if i < n else 0
    return n


cdef inline double sum_of_lanes(vfloat values, intp n) noexcept nogil:
    cdef float total = 0
    cdef intp i
    if n == FLOAT_LANES:
        return sum_f(values)
    for i in range(n):
        total += (<float*>&values)[i]
    return total


cdef double assign_bytes(
    KMeans* kmeans, Portion own, KWorker* worker, intp n_rivals
) noexcept nogil:
    """One rival to a lane. Returns the portion's loss."""
    cdef intp slot = own.slot
    cdef const int32_t* members = kmeans.order + own.start
    cdef const vfloat* inverses = <const vfloat*>worker.inverses
    cdef vfloat* scores
    cdef vfloat shares = splat_f(0), squares = splat_f(0), costs = splat_f(0), least, share
    cdef vfloat own_lane = splat_f(0)  # the cluster itself is in the first, and is no rival
    cdef intp i, v, n, first = 0
    cdef unsigned moving
    cdef double loss = 0
    (<float*>&own_lane)[0] = INFINITY
    for i in range(min(own.count, FLOAT_LANES)):
        fetch_point(&kmeans.points, members[i])
    pack_bytes(&worker.lanes, kmeans.rounded, worker.rivals, n_rivals)
    cdef intp n_vectors = worker.lanes.n_vectors
    memset(worker.inverses + n_rivals, 0, (n_vectors * FLOAT_LANES - n_rivals) * sizeof(float))
    while first < own.count:
        n = take_batch(kmeans, members + first, own.count - first, &shares)
        for i in range(first + n, min(first + 2 * n, own.count)):
            fetch_point(&kmeans.points, members[i])
        scores = <vfloat*>worker.scores
        score_bytes(&worker.lanes, 0, n_vectors, kmeans.points.bytes, members + first, n, scores)
        for i in range(n):
            (<float*>&squares)[i], scores[0] = (<float*>scores)[0], scores[0] + own_lane
            least, share = splat_f(INFINITY), splat_f((<float*>&shares)[i])
            for v in range(n_vectors):
                if kmeans.moves_exactly:
                    scores[v] = cost_of_joining(scores[v], share, inverses[v])
                least = min_f(scores[v], least)
            (<float*>&costs)[i], scores = least_f(least), scores + n_vectors
        loss += sum_of_lanes(shares * (costs - squares), n)
        moving = ~at_most_f(cost_of_staying(kmeans, slot, squares, shares), costs) & ((1 << n) - 1)
        worker.has_moved |= moving != 0
        while moving:
            i = lowest_bit(moving)
            moving &= moving - 1
            v = first_at_most(
                <vfloat*>worker.scores + i * n_vectors, n_vectors, (<float*>&costs)[i]
            )
            kmeans.labels[members[first + i]] = worker.rivals[min(v, n_rivals - 1)]
        first += n
    return loss


cdef inline void transpose_members(
    const KMeans* kmeans, const int32_t* members, intp n, const double* origin, double scale,
    vfloat* lanes, intp d,
) noexcept nogil:
    """The last fills any spare lanes."""
    cdef Row rows[FLOAT_LANES]
    cdef intp i
    for i in range(FLOAT_LANES):
        rows[i].values = kmeans.points.values + members[min(i, n - 1)] * d
    transpose_vector(origin, scale, rows, lanes, 1, d)


cdef inline void score_rivals(
    const vfloat* lanes, const float* rivals, const int32_t* chosen, intp n, vfloat* squares, intp d
) noexcept nogil:
    """n is a constant. Several sums run side by side, since each must wait for its last term."""
    cdef vfloat offset
    cdef intp i, feature
    for i in range(n):
        squares[i] = splat_f(0)
    for feature in range(d):
        for i in range(n):
            offset = lanes[feature] - splat_f(rivals[chosen[i] * d + feature])
            squares[i] = squares[i] + offset * offset


cdef inline double assign_values(
    KMeans* kmeans, Portion own, KWorker* worker, intp n_rivals, intp d, intp n_together
) noexcept nogil:
    """One point to a lane, in float32 offsets from the cluster's own centre."""
    cdef intp slot = own.slot
    cdef const int32_t* members = kmeans.order + own.start
    cdef const double* origin = center_in(kmeans, slot)
    cdef const double* point
    cdef vfloat* lanes = <vfloat*>worker.offsets
    cdef float* rivals = worker.offsets + FLOAT_LANES * d
    cdef float* spans = worker.scores  # the squared distance to each rival
    cdef int32_t near[MOST_RIVALS]
    cdef vfloat scores[RIVALS_AT_ONCE]
    cdef vfloat shares = splat_f(0), squares, costs, cost, choices
    cdef double scale = 1 / sqrt(kmeans.unit), loss = 0
    cdef float nearest = INFINITY, reach
    cdef intp i, j, feature, n, n_near, rival, first = 0
    cdef unsigned moving
    for j in range(1, n_rivals):
        point = center_in(kmeans, worker.rivals[j])
        for feature in range(d):
            rivals[j * d + feature] = (point[feature] - origin[feature]) * scale
        spans[j] = sq_distance(point, origin, d) * scale * scale
        nearest = min(nearest, spans[j])
    while first < own.count:
        n = take_batch(kmeans, members + first, own.count - first, &shares)
        for i in range(first + n, min(first + 2 * n, own.count)):
            fetch_point(&kmeans.points, members[i])
        transpose_members(kmeans, members + first, n, origin, scale, lanes, d)
        squares, costs, choices = squared_lengths(lanes, 1, d), splat_f(INFINITY), splat_f(0)
        # By the triangle inequality, a rival beyond this is not the nearest of any of them.
        reach, n_near = (sqrt(nearest) + 2 * sqrt(-least_f(-squares))) ** 2 * 1.001, 0
        for j in range(1, n_rivals):
            near[n_near] = j
            n_near += not spans[j] > reach
        for i in range(n_together - 1 if n_near else 0):
            near[n_near + i] = near[0]
        for j in range(ceil_div(n_near, n_together)):
            score_rivals(lanes, rivals, near + j * n_together, n_together, scores, d)
            for i in range(n_together):
                cost, rival = scores[i], near[j * n_together + i]
                if kmeans.moves_exactly:
                    cost = cost_of_joining(cost, shares, splat_f(worker.inverses[rival]))
                choices, costs = if_less(cost, costs, splat_f(rival), choices), min_f(cost, costs)
        loss += sum_of_lanes(shares * (costs - squares), n)
        moving = ~at_most_f(cost_of_staying(kmeans, slot, squares, shares), costs) & ((1 << n) - 1)
        worker.has_moved |= moving != 0
        while moving:
            i = lowest_bit(moving)
            moving &= moving - 1
            kmeans.labels[members[first + i]] = worker.rivals[<intp>(<float*>&choices)[i]]
        first += n
    return loss


cdef void assign_portion(KMeans* kmeans, intp item, KWorker* worker) noexcept nogil:
    cdef Portion* own = &kmeans.portions[item]
    cdef intp i, d = kmeans.points.n_features, n = choose_rivals(kmeans, own.slot, worker.rivals)
    if n == 0:
        return
    worker.has_moved = False
    for i in range(0, own.count, 8):
        prefetch(kmeans.labels + kmeans.order[own.start + i])
    for i in range(n):
        worker.inverses[i] = kmeans.standings[worker.rivals[i]].inverse
    if kmeans.points.values == NULL:
        own.loss = assign_bytes(kmeans, own[0], worker, n)
    elif d == 2:  # a constant width unrolls the loops
        own.loss = assign_values(kmeans, own[0], worker, n, 2, 1)
    elif d == 3:
        own.loss = assign_values(kmeans, own[0], worker, n, 3, 1)
    elif d == 4:
        own.loss = assign_values(kmeans, own[0], worker, n, 4, 1)
    else:
        own.loss = assign_values(kmeans, own[0], worker, n, d, RIVALS_AT_ONCE)
    own.loss = own.loss * kmeans.mean_weight * kmeans.unit if own.loss < INFINITY else INFINITY
    if worker.has_moved and own.count == kmeans.clusters[own.slot].count:
        put_leavers_last(kmeans, own.slot, worker)


cdef void finish_large_cluster(KMeans* kmeans, intp item, KWorker* worker) noexcept nogil:
    put_leavers_last(kmeans, kmeans.ranking[item].index, worker)


cdef double take_step(KMeans* kmeans) except -1 nogil:
    """Returns the error after it."""
    cdef Portion* portions = kmeans.portions
    cdef const KCluster* own
    cdef intp i, slot, n = 0, n_large = 0
    for slot in range(kmeans.n_slots):
        own = &kmeans.clusters[slot]
        for i in range(ceil_div(own.count, PORTION_POINTS)):
            portions[n] = Portion(
                slot, own.start + i * PORTION_POINTS,
                min(own.count - i * PORTION_POINTS, PORTION_POINTS), NAN,
            )
            n += 1
    for_each(kmeans, assign_portion, n, step_work(kmeans))
    for slot in range(kmeans.n_slots):
        kmeans.standings[slot].has_changed = False
    for i in range(n):
        slot = portions[i].slot
        if isnan(portions[i].loss):  # nothing near it had changed
            continue
        if portions[i].start != kmeans.clusters[slot].start:
            kmeans.losses[slot] += portions[i].loss
            continue
        kmeans.losses[slot], kmeans.ranking[n_large].index = portions[i].loss, slot
        n_large += portions[i].count < kmeans.clusters[slot].count
    for_each(kmeans, finish_large_cluster, n_large, 50.0 * n_large * PORTION_POINTS)
    kmeans.n_steps += 1
    return regroup(kmeans)


cdef inline double step_work(const KMeans* kmeans) noexcept nogil:
    cdef double n_rivals = kmeans.list_length or kmeans.n_slots
    return pass_work(kmeans) * (2 + n_rivals / (64 if kmeans.points.values == NULL else 8))


cdef inline bint are_lists_stale(const KMeans* kmeans, double error) noexcept nogil:
    """The centres have moved far if the error has fallen. A costly listing waits longer."""
    return kmeans.list_length and kmeans.listed_sse - error > RELISTING_GAIN * error * max(
        listing_work(kmeans) / step_work(kmeans), 1
    )


cdef double descend_k_means(KMeans* kmeans, double tolerance, intp most_steps) except -1 nogil:
    """Step until the gain is below a share of the whole error, and return the points' error."""
    cdef double before, error = total_sse(kmeans)
    cdef intp step
    kmeans.moves_exactly = True
    for step in range(most_steps):
        if step and step % 3 == 0 and are_lists_stale(kmeans, error):
            list_rivals(kmeans)
        before, error = error, take_step(kmeans)
        if error > before and kmeans.moves_exactly:
            kmeans.moves_exactly = False
        elif before - error <= tolerance * (error + kmeans.inner_sse):
            break
    return error
