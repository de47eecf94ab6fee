# How strongly the data keeps two touching groups apart, in standard deviations of a count.
#
# There are three kinds of evidence, and the strongest counts. A valley: both peaks hold more rows
# than the saddle between them does. A gap: an empty stretch that should have held many rows. A
# dip: along the line between the two means, fewer rows lie in the middle than at either end.

cdef struct Region:
    double weight
    double weighed_at     # its weight when all its borders were last reopened
    intp peaks[N_SCALES]  # its subcluster of the least radius at each scale
    intp n_members
    intp first            # its members are chained by `following`
    intp last

cdef struct Border:
    intp sides[2]  # -1 once it is gone
    Edge best      # the least saddles and gap of all its edges, and the ends of the densest
    int stage      # how much of its evidence has been weighed

cdef struct Merging:
    const Landscape* land
    intp n_regions
    Region* regions
    double* means       # of the regions
    intp* region_of     # each subcluster
    intp* following
    Region* basins      # the regions as they were at first, with their means and members
    double* basin_means
    const intp* basin_of
    bint are_basins_apart
    intp n_borders
    Border* borders
    double* keys        # of the borders: the least goes first
    intp* border_with   # scratch: one for each region
    double min_weight   # of a cluster


cdef inline double lesser_weight(const Merging* merging, const Border* border) noexcept nogil:
    return min(merging.regions[border.sides[0]].weight, merging.regions[border.sides[1]].weight)


cdef double valley_evidence(const Merging* merging, const Border* border) noexcept nogil:
    cdef const Neighborhood* near
    cdef const Neighborhood* all_near = merging.land.neighborhoods
    cdef float counts[TABLE_NEIGHBOURS]
    cdef intp i, scale, side, region, a, b
    cdef double apart, at_peaks, n_places, best = -INFINITY
    # A curve has no way around a thin place, so its saddle is the worst of many places.
    cdef double luck = PEAK_LUCK * max(
        2 / dimension_near(merging.land, border.best.ends[0], border.best.ends[1]), 1
    )
    for scale in range(merging.land.n_scales):
        a = merging.regions[border.sides[0]].peaks[scale]
        b = merging.regions[border.sides[1]].peaks[scale]
        apart = merging.land.distances[a * merging.land.subclusters.count + b]
        # One neighbourhood holds both peaks, so no valley can lie between them. But tight peaks may
        # touch only through strays that are farther from both than they are from each other.
        if apart < min(
            border.best.saddles[scale],
            TIGHT_PEAKS * (all_near[a].radii[scale] + all_near[b].radii[scale]),
        ):
            continue
        at_peaks = INFINITY
        for side in range(2):
            region = border.sides[side]
            near = &all_near[b if side else a]
            for i in range(TABLE_NEIGHBOURS):
                counts[i] = min(near.counts[i], <float>MOST_AT_A_PEAK) * (
                    merging.region_of[near.indices[i]] == region
                )
            at_peaks = min(at_peaks, count_within(near, counts, border.best.saddles[scale]))
        # A peak is the best of many places, and is higher by chance the more there are.
        n_places = lesser_weight(merging, border) * merging.land.counts_per_weight / SCALES[scale]
        n_places = min(
            n_places, merging.regions[border.sides[0]].n_members,
            merging.regions[border.sides[1]].n_members,
        )
        best = max(best, (
            (at_peaks - SCALES[scale]) / sqrt(at_peaks + SCALES[scale])
            - luck * sqrt(2 * log(max(n_places, 1)))
        ))
    return best + VALLEY_OFFSET


cdef double gap_evidence(const Merging* merging, const Border* border) noexcept nogil:
    cdef double n_rows = lesser_weight(merging, border) * merging.land.rows_per_weight
    return sqrt(min(border.best.gap_rows, n_rows)) + GAP_OFFSET


cdef inline double place_between(
    const double* point, const double* start, const double* end, double apart, intp d
) noexcept nogil:
    """0 at `start` and 1 at `end`, whose squared distance is `apart`."""
    return 0.5 + (sq_distance(point, start, d) - sq_distance(point, end, d)) / (2 * apart)


cdef double dip_between(
    const Merging* merging, const Border* border, const Region* regions, const double* means,
    const intp* sides,
) noexcept nogil:
    cdef const Landscape* land = merging.land
    cdef const double* centers = land.subclusters.centers
    cdef intp i, side, member, d = land.n_features
    cdef intp a = border.best.ends[0], b = border.best.ends[1]
    cdef const double* start = means + sides[0] * d
    cdef const double* end = means + sides[1] * d
    cdef double[5] places = [0, 1, 0.4, 0.5, 0.6]
    cdef double[5] counts = [0, 0, 0, 0, 0]
    cdef double place = 0, width, aside = 0, apart = sq_distance(start, end, d), chance = 0
    cdef double lesser = min(regions[sides[0]].weight, regions[sides[1]].weight)
    if lesser * land.counts_per_weight < FEWEST_FOR_A_DIP or apart == 0:
        return -INFINITY
    # In a bent group the line would cross empty space, so the saddle must lie near it.
    for i in range(2):
        member = border.best.ends[i]
        aside += sq_distance(centers + member * d, start, d) / 2
        place += place_between(centers + member * d, start, end, apart, d) / 2
    aside -= sq_distance(centers + a * d, centers + b * d, d) / 4 + place * place * apart
    if aside > apart / 16 + land.neighborhoods[a].radii[0] ** 2:
        return -INFINITY
    for side in range(2):
        member = regions[sides[side]].first
        while member >= 0:
            place = place_between(centers + member * d, start, end, apart, d)
            chance += sq_distance(centers + member * d, end if side else start, d) * (
                land.subclusters.weights[member] / regions[sides[side]].weight
            ) ** 2
            width = 2 * max(1.7 * land.radii[member] / sqrt(d * apart), 0.05)  # as if even
            for i in range(5):
                counts[i] += land.subclusters.weights[member] * (
                    min(max((places[i] + DIP_WINDOW - place) / width, -0.5), 0.5)
                    - min(max((places[i] - DIP_WINDOW - place) / width, -0.5), 0.5)
                )
            member = -1 if member == regions[sides[side]].last else merging.following[member]
    if apart < DIP_BEYOND_CHANCE * chance:  # any two sets of a few wide rows part along their line
        return -INFINITY
    cdef double per_weight = min(land.rows_per_weight, DIP_COUNTS * land.counts_per_weight)
    cdef double at_ends = DIP_DEPTH * min(counts[0], counts[1]) * per_weight
    cdef double between = min(counts[2], counts[3], counts[4]) * per_weight
    return (at_ends - between) / sqrt(DIP_DEPTH * at_ends + between + 1) + DIP_OFFSET


cdef double dip_evidence(const Merging* merging, const Border* border) noexcept nogil:
    """Between the two regions, or between the two basins where they come closest.

    Among many wide clusters, a region that has taken in a second one has its mean in neither. By
    that alone it would show no dip towards the next, and so take in them all.
    """
    cdef intp[2] basins = [
        merging.basin_of[border.best.ends[0]], merging.basin_of[border.best.ends[1]]
    ]
    cdef double whole = dip_between(merging, border, merging.regions, merging.means, border.sides)
    if not merging.are_basins_apart:  # they are then too small and uneven to judge by
        return whole
    return max(whole, dip_between(merging, border, merging.basins, merging.basin_means, basins))


cdef bint are_basins_apart(const Merging* merging, Arena* arena) except -1 nogil:
    """Before any merge: whether many basins show a dip towards every large neighbour."""
    cdef const Region* basins = merging.basins
    cdef const intp* sides
    cdef uint8_t* is_joined = <uint8_t*>allocate_zeroed(arena, merging.n_regions, 1)
    cdef uint8_t* is_parted = <uint8_t*>allocate_zeroed(arena, merging.n_regions, 1)
    cdef double dip, apart = 0, total = 0
    cdef intp i, side
    for i in range(merging.n_borders):
        sides = merging.borders[i].sides
        if is_joined[sides[0]] and is_joined[sides[1]]:
            continue
        dip = dip_between(merging, &merging.borders[i], basins, merging.basin_means, sides)
        for side in range(2):
            if basins[sides[1 - side]].weight >= LARGE_NEIGHBOUR * basins[sides[side]].weight:
                (is_parted if dip > CLEAR_DIP else is_joined)[sides[side]] = True
    for i in range(merging.n_regions):
        total += basins[i].weight
        if is_parted[i] and not is_joined[i]:
            apart += basins[i].weight
    return apart > APART_SHARE * total
