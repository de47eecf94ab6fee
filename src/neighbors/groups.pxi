# Searching centres that are grouped around pivots.
#
# A row searches its own pivot's group, and then only those groups that the triangle inequality
# cannot rule out.


cdef inline void plan_visit(
    Searcher* searcher, intp group, size_t row, intp n_words
) noexcept nogil:
    searcher.visits[group * n_words + row // 64] |= <uint64_t>1 << (row % 64)


cdef void make_visits(
    const Index* index, Searcher* searcher, Row* rows, intp n_words, double* sq_distances
) noexcept nogil:
    """Search each group for the rows that are to visit it, and clear the plan."""
    cdef uint64_t* word = searcher.visits
    cdef RowSubset picked = searcher.picked
    cdef const Group* group
    cdef intp g, i, row, member, n_picked
    cdef double found
    cdef bint better
    for g in range(index.n_groups):
        group, n_picked = &index.groups[g], 0
        for i in range(n_words):
            while word[0]:
                row = 64 * i + lowest_bit(word[0])
                word[0] &= word[0] - 1
                picked.rows[n_picked], picked.places[n_picked] = rows[row], row
                n_picked += group.members != NULL
            word += 1
        searcher.work += n_picked * (
            VISIT_WORK + screening_work(group.packed.n_centers, index.n_features)
        )
        match_rows(&group.packed, searcher.space, picked.rows, n_picked, picked.sq_distances)
        for i in range(n_picked):
            row, found = picked.places[i], picked.sq_distances[i]
            member = group.members[picked.rows[i].slot]
            better = (found < sq_distances[row]) | (
                (found == sq_distances[row]) & (member < rows[row].slot)
            )
            rows[row].slot += better * (member - rows[row].slot)
            sq_distances[row] = min(sq_distances[row], found)


cdef inline void plan_other_visits(
    const Index* index, Searcher* searcher, intp row, double best_so_far, intp n_words
) noexcept nogil:
    """A group's members lie within its radius, and on its side of the plane between two pivots."""
    cdef intp v, home = searcher.homes[row], n_vectors = index.top.n_vectors
    cdef const vfloat* scores = searcher.scores + row * n_vectors
    cdef const vfloat* spans = <const vfloat*>index.spans + home * n_vectors
    cdef const vfloat* radii = <const vfloat*>index.radii
    cdef double norm = searcher.norms[row], error = 2 * score_error(index.n_features)
    cdef double to_home = (<const float*>scores)[home] + norm
    # From a score, |x - c|² is off by at most error * (5|x|² + 4|x - c|²), either way.
    cdef double blur = 5 * error * norm + FLOAT_UNDERFLOW
    cdef vfloat shift = splat_f(norm - blur), shrink = splat_f(1 - 4 * error)
    cdef vfloat to_homes = splat_f((to_home + blur) * (1 + 8 * error))
    cdef vfloat best = splat_f(sqrt(best_so_far) * index.top.scale * (1 + error))
    cdef vfloat low, reach
    cdef unsigned bits
    cdef intp group
    for v in range(n_vectors):
        low, reach = (scores[v] + shift) * shrink, best + radii[v]
        bits = at_most_f(low, min_f(to_homes + spans[v] * best, reach * reach))
        if not (norm < FLOAT_SAFE_NORM and best_so_far < INFINITY):
            bits = (1 << FLOAT_LANES) - 1
        while bits:
            group = v * FLOAT_LANES + lowest_bit(bits)
            bits &= bits - 1
            if group != home and group < index.n_groups:
                plan_visit(searcher, group, row, n_words)


cdef void search_groups(
    const Index* index, Searcher* searcher, Row* rows, intp n, double* sq_distances
) noexcept nogil:
    cdef intp i, n_words = ceil_div(n, 64), n_vectors = index.top.n_vectors
    searcher.work = n * (VISIT_WORK + screening_work(index.n_groups, index.n_features))
    for i in range(n):
        if i % TILE_ROWS == 0:
            score_rows(&index.top, searcher.scores + i * n_vectors, searcher.space, rows + i, n - i)
        searcher.homes[i] = likely_nearest(&index.top, searcher.scores + i * n_vectors)
        searcher.norms[i], sq_distances[i] = searcher.space.norms[i % TILE_ROWS], INFINITY
        plan_visit(searcher, searcher.homes[i], i, n_words)
    make_visits(index, searcher, rows, n_words, sq_distances)
    for i in range(n):
        plan_other_visits(index, searcher, i, sq_distances[i], n_words)
    make_visits(index, searcher, rows, n_words, sq_distances)
    note_path(GROUPS)
    cdef double plain = screening_work(index.n_centers, index.n_features)
    if index.bytes != NULL:
        plain = 0.3 * plain + ROUNDING_WORK
    if searcher.work > n * plain and (index.bytes != NULL or index.all.n_centers):
        searcher.plain_turns = RETRY_TURNS
