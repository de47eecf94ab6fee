# The graph over the subclusters, and its basins: the sets that climb to one peak of the density.

cdef struct Edge:
    int32_t ends[2]
    float length
    float saddles[N_SCALES]  # the radius of the thinnest neighbourhood along it
    float gap_rows           # how many rows the empty stretch between its ends would have held
    bint may_climb           # it joins very near neighbours


cdef double rows_within(const Landscape* land, intp own, float gap) noexcept nogil:
    """Around one end of a gap. Its neighbours count for little each, and its own rows if tight."""
    cdef const Neighborhood* near = &land.neighborhoods[own]
    cdef const double* weights = land.subclusters.weights
    cdef double radius = land.radii[own]
    cdef vfloat totals = splat_f(0)
    cdef intp v
    for v in range(TABLE_NEIGHBOURS // FLOAT_LANES):
        totals = totals + if_less(
            (<const vfloat*>near.distances)[v], splat_f(0.95 * gap),
            (<const vfloat*>near.beside_gap)[v], splat_f(0),
        )
    return sum_f(totals) + min(
        weights[own] * land.rows_per_weight,
        MOST_BESIDE_A_GAP * (gap / radius) ** 2 if radius > 0 else INFINITY,
    )


cdef double dimension_near(const Landscape* land, intp a, intp b) noexcept nogil:
    """Halved, to err on the side of no gap. Only a curve, which seems to have 1.5, gets below 2."""
    cdef double measured = max(land.neighborhoods[a].dimension, land.neighborhoods[b].dimension)
    cdef double dimension = max(measured / 2, min(2 * measured - 2, 2), 1) if measured else 2
    return min(dimension, land.n_features)


cdef Edge edge_between(const Landscape* land, intp a, intp b, bint may_climb) noexcept nogil:
    cdef Edge edge
    cdef intp scale
    cdef double fewer, more
    edge.ends[0], edge.ends[1], edge.may_climb, edge.gap_rows = a, b, may_climb, 0
    edge.length = land.distances[a * land.subclusters.count + b]
    cdef float extent = 2 / sqrt(dimension_near(land, a, b))  # of a subcluster, in its radii
    cdef float gap = max(edge.length - extent * (land.radii[a] + land.radii[b]), 0)
    for scale in range(N_SCALES):
        edge.saddles[scale] = max(
            land.neighborhoods[a].radii[scale], land.neighborhoods[b].radii[scale], gap
        )
    if gap > 0:
        fewer, more = rows_within(land, a, gap), rows_within(land, b, gap)
        edge.gap_rows = min(fewer, more) ** (1 - DENSER_SIDE) * max(fewer, more) ** DENSER_SIDE
    return edge


cdef struct Linking:
    const Landscape* land
    Edge* edges
    intp* owners  # in the spanning tree


cdef void link_subcluster(void* argument, intp own, intp _worker) noexcept nogil:
    cdef Linking* job = <Linking*>argument
    cdef const Landscape* land = job.land
    cdef Edge* edges = job.edges + own * (land.n_links + 1)
    cdef intp i
    for i in range(land.n_links):
        edges[i] = edge_between(
            land, own, land.neighborhoods[own].links[i], i < CLIMBING_NEIGHBOURS
        )
    edges[land.n_links] = edge_between(land, own, job.owners[own], True)


cdef intp* spanning_tree(const Landscape* land, Arena* arena) except NULL nogil:
    """Each subcluster's parent in a minimum spanning tree, by Prim's algorithm."""
    cdef intp i, _step, newest = 0, n = land.subclusters.count, n_vectors = ceil_div(n, FLOAT_LANES)
    cdef intp* owners = <intp*>allocate_zeroed(arena, n, sizeof(intp))
    cdef vfloat* nearest = <vfloat*>allocate(arena, 4 * n_vectors, sizeof(vfloat))
    cdef vfloat* parents = nearest + n_vectors
    cdef vfloat* closed = parents + n_vectors  # infinite once in the tree
    cdef vfloat* row = closed + n_vectors
    cdef vfloat length
    for i in range(n_vectors * FLOAT_LANES):
        (<float*>nearest)[i] = (<float*>row)[i] = INFINITY
        (<float*>parents)[i] = (<float*>closed)[i] = 0
    for _step in range(n - 1):
        (<float*>closed)[newest] = (<float*>nearest)[newest] = INFINITY
        memcpy(row, land.distances + newest * n, n * sizeof(float))
        for i in range(n_vectors):
            length = row[i] + closed[i]
            parents[i] = if_less(length, nearest[i], splat_f(newest), parents[i])
            nearest[i] = min_f(length, nearest[i])
        newest = min(first_at_most(nearest, n_vectors, least_score(nearest, n_vectors)), n - 1)
        owners[newest] = <intp>(<float*>parents)[newest]
    return owners


cdef Edge* link_subclusters(
    const Landscape* land, Arena* arena, Threads* threads
) except NULL nogil:
    """`n_links` + 1 edges for each subcluster. Those of a spanning tree connect them all."""
    cdef intp n = land.subclusters.count
    cdef Linking job = Linking(
        land, <Edge*>allocate(arena, n * (land.n_links + 1), sizeof(Edge)),
        spanning_tree(land, arena),
    )
    run_tasks(threads, link_subcluster, &job, n, 5e4 * n)
    return job.edges


cdef intp find_basins(
    const Landscape* land, const Edge* edges, intp* basins, Arena* arena
) except -1 nogil:
    """Each subcluster follows its shortest edge to a denser one. Returns the number of peaks."""
    cdef intp i, low, high, n_basins = 0, n = land.subclusters.count
    cdef Keyed* climbs = <Keyed*>allocate(arena, n, sizeof(Keyed))
    cdef intp* owners = allocate_indices(arena, n)
    for i in range(n):
        climbs[i] = Keyed(INFINITY, i)
    for i in range(n * (land.n_links + 1)):
        low, high = edges[i].ends[0], edges[i].ends[1]
        if precedes(
            Keyed(land.neighborhoods[low].radii[0], low),
            Keyed(land.neighborhoods[high].radii[0], high),
        ):
            low, high = high, low
        if edges[i].may_climb and edges[i].gap_rows < CLIMBED_GAP and low != high:
            keep_least(&climbs[low], 1, Keyed(edges[i].length, high))
    for i in range(n):
        owners[i] = climbs[i].index
        basins[i], n_basins = n_basins, n_basins + (owners[i] == i)
    for i in range(n):
        basins[i] = basins[find_owner(owners, i)]
    return n_basins
