# Which fast paths have run, so that the tests can show that each is reached.

cpdef enum Path:
    PLAIN_ROW, BLOCKS, REROUTED, SPARSE_BLOCKS, NODE_COLUMNS
    LANES, BYTES, RUNS, PREFIX, GROUPS, GRID, KD_TREE, WARD_BOUNDS, UNPACKED
    N_PATHS

cdef bint has_run[<int>N_PATHS]


cdef inline void note_path(Path path) noexcept nogil:
    if not has_run[<int>path]:  # mostly only read, so that threads do not fight over the cache line
        has_run[<int>path] = True


def paths_taken():
    """The names of those that have run since the last call."""
    names = {path.name for path in Path if path != N_PATHS and has_run[path]}
    memset(has_run, 0, sizeof(has_run))
    return names
