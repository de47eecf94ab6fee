# Ordering indices by a key. Equal keys fall back on the index, so every order is reproducible.

cdef struct Keyed:
    double key
    intp index


cdef inline bint precedes(Keyed a, Keyed b) noexcept nogil:
    return (a.key < b.key) | ((a.key == b.key) & (a.index < b.index))  # no branch to mispredict


cdef inline uint64_t scramble(uint64_t bits) noexcept nogil:
    """A bijection in which every input bit reaches every output bit."""
    bits = (bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ (bits >> 29)) * 0xD6E8FEB86659FD93ULL
    return bits ^ (bits >> 32)


cdef intp pivot_near(const Keyed* items, intp n, intp nth) noexcept nogil:
    """The place of an item that is likely to rank near the nth."""
    cdef Keyed sample[31]
    cdef intp i
    if n < 256:
        return scramble(n) % n
    for i in range(31):
        sample[i].index = scramble(n + i) % n
        sample[i].key = items[sample[i].index].key
    i = (nth * 28 // n) + 2 - (2 * nth >= n)  # a little towards the middle, to pass the nth
    select_nth(sample, 31, i)
    return sample[i].index


cdef intp partition(Keyed* items, intp n, intp nth) noexcept nogil:
    """Put an item near the nth in its sorted place, after the lesser ones. Returns the place."""
    cdef intp i, place = 0, chosen = pivot_near(items, n, nth)
    cdef Keyed item, pivot = items[chosen]
    items[chosen] = items[n - 1]
    for i in range(n - 1):
        item = items[i]
        items[i] = items[place]
        items[place] = item
        place += precedes(item, pivot)
    items[n - 1] = items[place]
    items[place] = pivot
    return place


cdef void select_nth(Keyed* items, intp n, intp nth) noexcept nogil:
    """Put the nth item in its sorted place, with the lesser ones before it."""
    cdef intp place
    while n > 1:
        place = partition(items, n, nth)
        if place == nth:
            return
        if place > nth:
            n = place
        else:
            items += place + 1
            n -= place + 1
            nth -= place + 1


cdef void sort_keyed(Keyed* items, intp n) noexcept nogil:
    cdef intp place
    while n > 1:
        place = partition(items, n, n // 2)
        sort_keyed(items, place)
        items += place + 1
        n -= place + 1


cdef inline void keep_least(Keyed* least, intp n, Keyed item) noexcept nogil:
    """Put an item among the n least so far, which are in order, if it belongs there."""
    if precedes(item, least[n - 1]):
        while n > 1 and precedes(item, least[n - 2]):
            least[n - 1] = least[n - 2]
            n -= 1
        least[n - 1] = item


cdef intp scatter_step(intp n) noexcept nogil:
    """A step near n / golden ratio that visits all n places, each far from the earlier ones."""
    cdef intp a, b, step = max(<intp>(n * 0.6180339887), 1)
    while True:
        a, b = step, n
        while b:
            a, b = b, a % b
        if a == 1 or n == 0:
            return step
        step += 1
