# Allocation, and raising errors from code that does not hold the GIL.

cdef enum:
    CACHE_LINE = 64
    LARGE_ALLOCATION = 1 << 22  # from this size on, NumPy asks the system for huge pages

cdef struct Allocation:
    Allocation* previous
    void* array  # the NumPy array that holds it, or NULL if it is from malloc

# Buffers that live and die together. Zero it to start, and free it once.
cdef struct Arena:
    Allocation* newest


cdef int out_of_memory() except -1 with gil:
    raise MemoryError("birch_fast could not allocate memory")


cdef int refuse(const char* message) except -1 with gil:
    raise ValueError(message.decode())


cdef inline char* next_cache_line(void* address) noexcept nogil:
    return <char*>((<uintptr_t>address + CACHE_LINE - 1) & ~<uintptr_t>(CACHE_LINE - 1))


cdef Allocation* allocate_large(intp nbytes) except NULL with gil:
    """Huge pages save most of the page faults, and of the address lookups in scattered reads."""
    cdef uint8_t[::1] room = np.empty(nbytes, np.uint8)
    cdef Allocation* block = <Allocation*>&room[0]
    array = room.base
    Py_INCREF(array)
    block.array = <void*>array
    return block


cdef void free_large(void* array) noexcept with gil:
    Py_DECREF(<object>array)


cdef void* allocate(Arena* arena, intp count, intp size) except NULL nogil:
    """Room for `count` items, on cache lines of its own, and not cleared."""
    cdef intp nbytes = count * size + 3 * CACHE_LINE
    cdef Allocation* block
    if nbytes >= LARGE_ALLOCATION:
        block = allocate_large(nbytes)
    else:
        block = <Allocation*>malloc(nbytes)
        if block == NULL:
            out_of_memory()
        block.array = NULL
    block.previous, arena.newest = arena.newest, block
    return next_cache_line(block + 1)


cdef void* allocate_zeroed(Arena* arena, intp count, intp size) except NULL nogil:
    return memset(allocate(arena, count, size), 0, count * size)


cdef double* allocate_doubles(Arena* arena, intp count) except NULL nogil:
    return <double*>allocate(arena, count, sizeof(double))


cdef intp* allocate_indices(Arena* arena, intp count) except NULL nogil:
    return <intp*>allocate(arena, count, sizeof(intp))


cdef void free_arena(Arena* arena) noexcept nogil:
    cdef Allocation* block
    while arena.newest != NULL:
        block = arena.newest
        arena.newest = block.previous
        if block.array == NULL:
            free(block)
        else:
            free_large(block.array)
