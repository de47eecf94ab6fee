# A hierarchy over the basins of the density.
#
# As in ToMATo (Chazal et al., 2013), basins join at their densest saddles first, unless there is
# evidence to keep them apart. The rest join in the order of that evidence. The groups are what is
# left once it becomes significant.

cdef enum Order:
    BY_EVIDENCE     # which finds the groups
    WITHIN_GROUPS   # evidence and compactness, for a count above that of the groups
    BETWEEN_GROUPS  # evidence, size and distance, for a count below it: near strays go first


cdef void join_edges(Edge* best, const Edge* other, intp n_scales) noexcept nogil:
    cdef intp scale, deciding = min(1, n_scales - 1)
    if other.saddles[deciding] < best.saddles[deciding]:
        best.ends[0], best.ends[1] = other.ends[0], other.ends[1]
    for scale in range(N_SCALES):
        best.saddles[scale] = min(best.saddles[scale], other.saddles[scale])
    best.gap_rows = min(best.gap_rows, other.gap_rows)


cdef inline void reopen(Merging* merging, intp at) noexcept nogil:
    """Until its evidence is weighed, a border stands below all evidence, by its saddle."""
    cdef Border* border = &merging.borders[at]
    border.stage = 0
    merging.keys[at] = log(border.best.saddles[min(1, merging.land.n_scales - 1)] + 1e-30) - 1e4


cdef void join_members(
    Merging* merging, Region* region, intp first, intp last, const intp* peaks
) noexcept nogil:
    cdef const Neighborhood* near = merging.land.neighborhoods
    cdef intp scale
    for scale in range(merging.land.n_scales):
        if region.first < 0 or (
            near[peaks[scale]].radii[scale] < near[region.peaks[scale]].radii[scale]
        ):
            region.peaks[scale] = peaks[scale]
    if region.first < 0:
        region.first = first
    else:
        merging.following[region.last] = first
    region.last = last


cdef int start_merging(
    Merging* merging, const Edge* edges, const intp* basins, Arena* arena
) except -1 nogil:
    """`merging` has its landscape, its number of regions and its least weight."""
    cdef const Landscape* land = merging.land
    cdef intp i, j, a, b, n = land.subclusters.count, d = land.n_features, count = merging.n_regions
    cdef intp n_edges = n * (land.n_links + 1), n_crossing = 0
    cdef intp peaks[N_SCALES]
    cdef Keyed* crossing = <Keyed*>allocate(arena, n_edges, sizeof(Keyed))
    merging.regions = <Region*>allocate_zeroed(arena, count, sizeof(Region))
    merging.means = <double*>allocate_zeroed(arena, count * d, sizeof(double))
    merging.region_of = <intp*>memcpy(allocate_indices(arena, n), basins, n * sizeof(intp))
    merging.following, merging.border_with = allocate_indices(arena, n), allocate_indices(
        arena, count
    )
    for i in range(count):
        merging.regions[i].first = merging.border_with[i] = -1
    for i in range(n):
        for j in range(N_SCALES):
            peaks[j] = i
        merging.following[i] = -1
        merging.regions[basins[i]].n_members += 1
        join_members(merging, &merging.regions[basins[i]], i, i, peaks)
        add_to_mean(merging, basins[i], cf_at(land.subclusters, i, d))
    for i in range(n_edges):
        a, b = basins[edges[i].ends[0]], basins[edges[i].ends[1]]
        crossing[n_crossing] = Keyed(min(a, b) * count + max(a, b), i)
        n_crossing += a != b
    sort_keyed(crossing, n_crossing)
    merging.borders = <Border*>allocate(arena, n_crossing, sizeof(Border))
    merging.keys, merging.n_borders = allocate_doubles(arena, n_crossing + DOUBLE_LANES), 0
    for i in range(n_crossing):
        if i and crossing[i].key == crossing[i - 1].key:
            join_edges(
                &merging.borders[merging.n_borders - 1].best, &edges[crossing[i].index],
                land.n_scales,
            )
        else:
            j, merging.n_borders = merging.n_borders, merging.n_borders + 1
            merging.borders[j].sides[0] = <intp>crossing[i].key // count
            merging.borders[j].sides[1] = <intp>crossing[i].key % count
            merging.borders[j].best = edges[crossing[i].index]
        reopen(merging, merging.n_borders - 1)
    pad_scores(merging.keys, merging.n_borders)
    merging.basin_of, merging.basin_means = basins, allocate_doubles(arena, count * d)
    merging.basins = <Region*>allocate(arena, count, sizeof(Region))
    memcpy(merging.basins, merging.regions, count * sizeof(Region))
    copy_values(merging.basin_means, merging.means, count * d)
    merging.are_basins_apart = are_basins_apart(merging, arena)
    return 0


cdef inline void add_to_mean(Merging* merging, intp region, CF other) noexcept nogil:
    cdef double sse = 0
    cdef intp d = merging.land.n_features
    add_cf(merging.means + region * d, &merging.regions[region].weight, &sse, other, 0, d)


cdef void merge_across(Merging* merging, intp at, double* merge) noexcept nogil:
    """Write a member of each side, and join the two."""
    cdef intp i, side, member, other, d = merging.land.n_features
    cdef intp kept = merging.borders[at].sides[0], gone = merging.borders[at].sides[1]
    cdef Border* border
    cdef bint is_stale
    if merging.regions[kept].weight < merging.regions[gone].weight:
        kept, gone = gone, kept
    cdef Region before = merging.regions[kept], joining = merging.regions[gone]
    cdef Region* region = &merging.regions[kept]
    merge[0], merge[1], member = merging.regions[kept].first, joining.first, joining.first
    while member >= 0:
        merging.region_of[member], member = kept, merging.following[member]
    join_members(merging, region, joining.first, joining.last, joining.peaks)
    region.n_members += joining.n_members
    add_to_mean(merging, kept, CF(merging.means + gone * d, joining.weight, 0))
    # To weigh all of a large region's borders again after each small gain would take cubic time.
    cdef bint has_changed = region.weight > (1 + SLIGHT_GROWTH) * region.weighed_at
    for i in range(merging.land.n_scales):
        has_changed |= region.peaks[i] != before.peaks[i]
    if has_changed:
        region.weighed_at = region.weight
    merging.borders[at].sides[0] = merging.borders[at].sides[1] = -1
    merging.keys[at], merging.n_regions = INFINITY, merging.n_regions - 1
    for i in range(merging.n_borders):
        border = &merging.borders[i]
        side = border.sides[1] == kept or border.sides[1] == gone
        if border.sides[side] != kept and border.sides[side] != gone:
            continue
        is_stale = has_changed or border.sides[side] == gone
        border.sides[side], other = kept, border.sides[1 - side]
        at = merging.border_with[other]
        if 0 <= at < i and (
            merging.borders[at].sides[0] + merging.borders[at].sides[1] == kept + other
            and other in (merging.borders[at].sides[0], merging.borders[at].sides[1])
        ):
            join_edges(&merging.borders[at].best, &border.best, merging.land.n_scales)
            border.sides[0] = border.sides[1] = -1
            merging.keys[i], is_stale = INFINITY, True
        else:
            at = merging.border_with[other] = i
        if is_stale:
            reopen(merging, at)


cdef double key_of(
    const Merging* merging, const Border* border, double evidence, Order order
) noexcept nogil:
    cdef intp a = border.sides[0], b = border.sides[1], d = merging.land.n_features
    if order == BETWEEN_GROUPS:
        return (
            min(evidence, CERTAIN_EVIDENCE) + SIZE_WEIGHT * log(lesser_weight(merging, border))
            + DISTANCE_WEIGHT * log(border.best.saddles[0] + 1e-30)
        )
    if order == WITHIN_GROUPS:
        return max(evidence, 0) + COMPACTNESS_WEIGHT * log(1e-300 + merge_cost(
            sq_distance(merging.means + a * d, merging.means + b * d, d),
            merging.regions[a].weight, merging.regions[b].weight,
        ))
    return evidence


cdef intp next_border(Merging* merging, Order order, const intp* groups) noexcept nogil:
    """The one to merge across next. Evidence is weighed only when a border's turn seems to come."""
    cdef Border* border
    cdef double evidence
    cdef intp at
    while True:
        at = first_minimum(merging.keys, merging.n_borders)
        border = &merging.borders[at]
        if border.stage == 2:
            return at
        if order == WITHIN_GROUPS and groups[border.best.ends[0]] != groups[border.best.ends[1]]:
            merging.keys[at], border.stage = DBL_MAX, 2
            continue
        if lesser_weight(merging, border) < merging.min_weight:
            return at
        evidence = max(valley_evidence(merging, border), gap_evidence(merging, border))
        border.stage += 1
        if border.stage == 2 or evidence <= SLIGHT_EVIDENCE:
            evidence, border.stage = max(evidence, dip_evidence(merging, border)), 2
        if order == BY_EVIDENCE and evidence <= SLIGHT_EVIDENCE:
            return at
        merging.keys[at] = key_of(merging, border, evidence, order)


cdef inline double significant_evidence(intp n_basins, intp n_groups) noexcept nogil:
    """As in controlling false discoveries: more for many candidates, less where many hold."""
    return SIGNIFICANCE + SIGNIFICANCE_GROWTH * log(n_basins / <double>n_groups)


def density_hierarchy(
    centers, weights, sse, const float[:, ::1] distances, double rows_per_weight, double min_weight,
    bint is_whole, ThreadPool pool not None,
):
    """Each subcluster's basin, its group, and the radius of its neighbourhood; and the merges.

    Those are rows of (member, member, _, _) in order, if `is_whole`. `distances` are finite.
    """
    cdef Arena arena = Arena(NULL)
    cdef Landscape land
    cdef Merging merging
    cdef Edge* edges
    land.subclusters, land.n_features = cf_array_of(centers, weights, sse), centers.shape[1]
    cdef intp i, at, n_basins, n_groups, n = land.subclusters.count
    cdef intp[::1] basins = np.empty(n, np.intp), groups = np.empty(n, np.intp)
    cdef double[:, ::1] merges = np.zeros((n, 4))
    cdef double[::1] radii = np.empty(n)
    if not 0 < n == distances.shape[0] == distances.shape[1]:
        raise ValueError("the distances do not fit the subclusters")
    land.distances, land.rows_per_weight = &distances[0, 0], rows_per_weight
    try:
        with nogil:
            survey_landscape(&land, &arena, &pool.threads)
            edges = link_subclusters(&land, &arena, &pool.threads)
            n_basins = find_basins(&land, edges, &basins[0], &arena)
            merging.land, merging.n_regions, merging.min_weight = &land, n_basins, min_weight
            start_merging(&merging, edges, &basins[0], &arena)
            while merging.n_regions > 1:
                at = next_border(&merging, BY_EVIDENCE, NULL)
                if merging.keys[at] >= significant_evidence(n_basins, merging.n_regions):
                    break
                merge_across(&merging, at, &merges[0, 0])
                checkpoint(&pool.threads)
            for i in range(n):
                groups[i] = merging.region_of[i]
                radii[i] = land.neighborhoods[i].radii[min(1, land.n_scales - 1)]
            n_groups, merging.n_regions = merging.n_regions, n_basins
            if is_whole:
                start_merging(&merging, edges, &basins[0], &arena)
            for i in range(n_basins - 1 if is_whole else 0):
                for at in range(merging.n_borders if merging.n_regions == n_groups else 0):
                    if merging.borders[at].sides[0] >= 0:
                        reopen(&merging, at)
                at = next_border(
                    &merging, WITHIN_GROUPS if merging.n_regions > n_groups else BETWEEN_GROUPS,
                    &groups[0],
                )
                merge_across(&merging, at, &merges[i, 0])
                checkpoint(&pool.threads)
    finally:
        free_arena(&arena)
    return basins.base, groups.base, radii.base, merges.base[:(n_basins - 1) * is_whole]
