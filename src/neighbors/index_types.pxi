# What an index of centres holds, and what a thread needs to search it.

cdef struct Group:
    PackedCenters packed
    intp* members  # the index of each of its centres, ascending

cdef struct Index:
    const double* centers
    intp n_centers
    intp n_features
    intp widest            # the most centres packed together
    PackedCenters all      # every centre in float32, or none
    ByteIndex* bytes       # or NULL, like the next two
    Grid* grid
    KdTree* kd_tree
    intp n_groups          # or 0
    PackedCenters top      # the groups' pivots
    Group* groups
    float* radii           # of the groups about their pivots, in the scale of `top`
    float* spans           # likewise, twice the distance between each two pivots
    PackedCenters prefix   # wide centres, cut down to their first features
    double* clear          # with a prefix: the squared radius in which each is surely the nearest

# Copies of some of the rows in hand.
cdef struct RowSubset:
    Row* rows
    intp* places
    double* sq_distances

# One thread's working space, for as many rows as it is given at a time.
cdef struct Searcher:
    Workspace* space
    RowSubset picked
    RowSubset doubtful    # that the grid could not settle
    vfloat* scores     # of every row against every pivot
    double* norms      # of the rows, in the scale of those scores
    intp* homes        # each row's own pivot, or leaf
    intp* order        # in which the rows search a k-d tree
    uint64_t* visits   # for each group, one bit for each row that must search it
    double work        # of the latest search by groups, in the units of `screening_work`
    ByteSearcher bytes
    RunSearcher* runs  # NULL unless the rows come with guesses
    intp gridless_turns  # searches for which the grid is passed over
    intp plain_turns     # likewise for the groups or the prefix
    intp byteless_turns  # and for the bytes


cdef inline double screening_work(intp n_centers, intp d) noexcept nogil:
    """Roughly the multiply-adds that one row's screening is worth."""
    return (n_centers + 50.0) * (d + 3)
