# The canonical order: rows sorted by a hash of their contents.


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(double))
    return bits


cdef uint64_t hash_row(const Row* row) noexcept nogil:
    """A sum over the nonzero values, so that the way a row is stored makes no difference."""
    cdef uint64_t feature, total = scramble(bits_of(row.weight))
    cdef intp i
    for i in range(row.n_values):
        feature = i if row.indices == NULL else row.indices[i]
        if row.values[i] != 0:
            total += scramble(bits_of(row.values[i]) ^ (feature + 1) * 0xD1B54A32D192ED03ULL)
    return scramble(total)


cdef void hash_rows(void* hashes, intp position, const Row* rows, intp n) noexcept nogil:
    cdef intp i
    for i in range(n):
        (<uint64_t*>hashes)[position + i] = hash_row(&rows[i])


cdef order_by_hash(Source* source, Threads* threads):
    """Sorting words made of a hash's top bits and the row's index is far quicker than argsort."""
    cdef intp i, start = 0, n = source.n_rows
    cdef uint64_t[::1] hashes = np.empty(n, np.uint64), words = np.empty(n, np.uint64)
    cdef uint64_t index_bits = (1 << (<object>n).bit_length()) - 1
    with nogil:
        visit_rows(source, hash_rows, &hashes[0], threads)
        for i in range(n):
            words[i] = hashes[i] & ~index_bits | i
    words.base.sort()
    order = words.base.view(np.intp)
    cdef uint64_t top = words[0] | index_bits
    cdef bint mixed = False
    for i in range(1, n + 1):
        words[i - 1] &= index_bits
        if i < n and words[i] | index_bits == top:
            mixed |= hashes[words[i] & index_bits] != hashes[words[start]]
            continue
        if mixed:  # unlike rows share their top bits
            order[start:i] = order[start:i][np.argsort(hashes.base[order[start:i]])]
        start, mixed, top = i, False, words[min(i, n - 1)] | index_bits
    return order
