# Allocation, and raising errors from code that does not hold the GIL.

cdef enum:
    CACHE_LINE = 64

# Buffers that live and die together. Zero it to start, and free it once.
cdef struct Arena:
    void* newest  # each allocation starts with a pointer to the one before


cdef int out_of_memory() except -1 with gil:
    raise MemoryError("birch_fast could not allocate memory")


cdef int refuse(const char* message) except -1 with gil:
    raise ValueError(message.decode())


cdef inline char* next_cache_line(void* address) noexcept nogil:
    return <char*>((<uintptr_t>address + CACHE_LINE - 1) & ~<uintptr_t>(CACHE_LINE - 1))


cdef void* allocate(Arena* arena, intp count, intp size) except NULL nogil:
    """Room for `count` items, on cache lines of its own, and not cleared."""
    cdef void** block = <void**>malloc(count * size + 3 * CACHE_LINE)
    if block == NULL:
        out_of_memory()
    block[0] = arena.newest
    arena.newest = block
    return next_cache_line(block + 1)


cdef void* allocate_zeroed(Arena* arena, intp count, intp size) except NULL nogil:
    return memset(allocate(arena, count, size), 0, count * size)


cdef double* allocate_doubles(Arena* arena, intp count) except NULL nogil:
    return <double*>allocate(arena, count, sizeof(double))


cdef intp* allocate_indices(Arena* arena, intp count) except NULL nogil:
    return <intp*>allocate(arena, count, sizeof(intp))


cdef void free_arena(Arena* arena) noexcept nogil:
    cdef void** block
    while arena.newest != NULL:
        block = <void**>arena.newest
        arena.newest = block[0]
        free(block)
