# Disjoint sets, as an array in which each item names its owner. A root owns itself.

ctypedef Py_ssize_t intp


cdef inline intp find_owner(intp* owners, intp item) noexcept nogil:
    """The root of `item` in a union-find forest, halving the path on the way."""
    while owners[item] != item:
        owners[item] = owners[owners[item]]
        item = owners[item]
    return item
