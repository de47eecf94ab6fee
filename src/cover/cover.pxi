# Covering rows by balls of a limited radius, for max_diameter.
#
# A row joins the ball with the nearest middle if that ball can grow to enclose it, as in the
# streaming enclosing ball of Zarrabi-Zadeh and Chan (2006). Otherwise it starts a ball. An item
# to cover is a ball too, so that two covers can merge; a row has the radius 0.

cdef struct BallSet:
    CFArray contents
    double* middles
    double* radii

cdef struct Cover:
    BallSet balls
    BallSet items
    intp n_features
    double max_radius
    double* middle  # scratch: one row
    double* sq_distances    # scratch: one for each item


cdef inline intp item_of(const Cover* cover, const Row* row) noexcept nogil:
    return (row.values - cover.items.middles) // cover.n_features


cdef inline void fetch_ball(const Cover* cover, intp ball) noexcept nogil:
    prefetch(cover.balls.middles + ball * cover.n_features)
    prefetch(cover.balls.radii + ball)
    prefetch(cover.balls.contents.centers + ball * cover.n_features)
    prefetch(cover.balls.contents.weights + ball)
    prefetch(cover.balls.contents.sse + ball)


cdef bint join_ball(Cover* cover, intp ball, intp item) noexcept nogil:
    """Add an item to a ball, unless that would take the ball past the largest radius."""
    cdef intp d = cover.n_features
    cdef double* middle = cover.balls.middles + ball * d
    cdef const double* other = cover.items.middles + item * d
    cdef double radius = cover.balls.radii[ball], extent = cover.items.radii[item]
    cdef double distance = sqrt(sq_distance(middle, other, d)), step
    if distance + extent > radius:
        step = min((distance + extent - radius) / 2, distance)
        offset_by_difference(cover.middle, middle, step / max(distance, 1e-300), other, middle, d)
        # Measured anew, since the middle is rounded coarsely far from the origin.
        radius = max(
            radius + sqrt(sq_distance(cover.middle, middle, d)),
            extent + sqrt(sq_distance(cover.middle, other, d)),
        )
        if radius > cover.max_radius:
            return False
        copy_values(middle, cover.middle, d)
        cover.balls.radii[ball] = radius
    add_to_cfs(cover.balls.contents, ball, cf_at(cover.items.contents, item, d), d)
    return True


cdef void start_ball(Cover* cover, intp item) noexcept nogil:
    cdef intp d = cover.n_features, ball = cover.balls.contents.count
    cdef CFArray contents = cover.balls.contents
    cdef CF own = cf_at(cover.items.contents, item, d)
    copy_values(cover.balls.middles + ball * d, cover.items.middles + item * d, d)
    copy_values(contents.centers + ball * d, own.center, d)
    contents.weights[ball], contents.sse[ball] = own.weight, own.sse
    cover.balls.radii[ball] = cover.items.radii[item]
    cover.balls.contents.count += 1


cdef void cover_few(Cover* cover, const Row* rows, intp n) noexcept nogil:
    """Among the balls that these rows start themselves."""
    cdef intp i, ball, nearest, d = cover.n_features, first = cover.balls.contents.count
    cdef double distance, least
    for i in range(n):
        nearest, least = -1, 4 * cover.max_radius ** 2
        for ball in range(first, cover.balls.contents.count):
            distance = sq_distance(rows[i].values, cover.balls.middles + ball * d, d)
            if distance <= least:
                nearest, least = ball, distance
        if nearest < 0 or not join_ball(cover, nearest, item_of(cover, &rows[i])):
            start_ball(cover, item_of(cover, &rows[i]))


cdef int cover_rows(Cover* cover, Row* rows, intp n, intp first, Threads* threads) except -1 nogil:
    """Offer rows to the balls from `first` on, and cover the rest by new balls.

    The second half of the rest meets the balls that the first half has started. So every search
    is among fixed middles, and can use an index and the threads.
    """
    cdef intp i, n_left = n, d = cover.n_features, count = cover.balls.contents.count
    if count > first:
        match_points(
            cover.balls.middles + first * d, count - first, rows, n, cover.sq_distances,
            4.001 * cover.max_radius ** 2 + DBL_MIN, threads,
        )
        n_left = 0
        for i in range(n):
            fetch_ball(cover, first + rows[min(i + 8, n - 1)].slot)
            if cover.sq_distances[i] > 4 * cover.max_radius ** 2 or not join_ball(
                cover, first + rows[i].slot, item_of(cover, &rows[i])
            ):
                rows[n_left] = rows[i]
                n_left += 1
        checkpoint(threads)
    if n_left <= COVER_BRUTE_FORCE:
        cover_few(cover, rows, n_left)
        return 0
    cover_rows(cover, rows, n_left // 2, count, threads)
    return cover_rows(cover, rows + n_left // 2, n_left - n_left // 2, count, threads)


@cython.boundscheck(False)  # an empty array has an address too
cdef BallSet ball_set_of(tuple arrays) except *:
    cdef const double[:, ::1] middles = arrays[0]
    cdef const double[::1] radii = arrays[1]
    return BallSet(
        cf_array_of(arrays[2], arrays[3], arrays[4]), <double*>&middles[0, 0], <double*>&radii[0]
    )


def extend_cover(
    tuple balls, intp n_balls, tuple items, double max_radius, ThreadPool pool not None
):
    """Add items of positive weight to the first `n_balls` balls, and return the new number.

    Both are (middles, radii, centers, weights, sse). The balls have room for every item.
    """
    cdef Arena arena = Arena(NULL)
    cdef Cover cover = Cover(
        ball_set_of(balls), ball_set_of(items), balls[0].shape[1], max_radius, NULL, NULL
    )
    cdef intp n = cover.items.contents.count, d = cover.n_features
    if n_balls + n > cover.balls.contents.count or items[0].shape[1] != d:
        raise ValueError("the items do not fit the balls")
    cover.balls.contents.count = n_balls
    try:
        with nogil:
            cover.middle = allocate_doubles(&arena, d)
            cover.sq_distances = allocate_doubles(&arena, n)
            cover_rows(&cover, rows_of(&arena, cover.items.middles, n, d), n, 0, &pool.threads)
    finally:
        free_arena(&arena)
    return cover.balls.contents.count
