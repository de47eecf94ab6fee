# The numbers that trade time or memory for quality, each with its reason.
# None of them decides whether a label is exact. Those of the Python layer are in _tuning.py.

# Threads
cdef enum:
    SPINS = 4000  # tries before a waiting thread sleeps: some 0.2 ms
    IDLE_MICROSECONDS = 20000  # that threads wait: a new one starts too late for a short call
    WORK_TO_SHARE = 600000  # multiply-adds below which waking a thread is a loss
cdef double SECONDS_BETWEEN_CHECKPOINTS = 0.05  # Ctrl-C feels immediate; the GIL is seldom needed

# Reading
cdef enum:
    CHUNK_ROWS = 256  # read at a time, at most: they stay in the first-level cache
    MOMENT_PARTS = 16  # measured apart: reading is bound by memory beyond this many threads
    SAMPLE_RUN = 16  # consecutive rows in a sample: narrow ones share cache lines

# Searching
cdef enum:
    LANE_FEATURES = 48  # beyond this width, transposing rows costs more than it saves
    FEWEST_TO_GROUP = 256  # centres: fewer are screened sooner than a group is chosen
    FEWEST_IN_KD_TREE = 700  # centres: fewer are screened sooner than the tree is descended
    MAX_GROUPS = 1024  # the table of distances between pivots then takes 4 MB
    MOST_TO_SCREEN = 8192  # of grouped centres: with more, screening them all never wins
    VISIT_WORK = 1200  # multiply-adds that a row's visit to a group costs besides its centres
    PREFIX_FEATURES = 16  # enough to tell separated clusters apart, in two cache lines
    GRID_BYTES = 1 << 23  # of candidate lists: more would miss the cache on every row

# The tree
cdef enum:
    NARROW = 24  # up to this width, a second copy of the centres by feature searches faster
    LARGE_NODE = 256  # entries whose pairs may take long enough to hold up Ctrl-C
    BLOCK_CHUNKS = 16  # tasks that route a block: with more, a leaf gets too few rows of each

# Outliers
cdef enum:
    REACH_SAMPLES = 48  # subclusters measured: enough for a quantile to a tenth
    REACH_WINDOW = 128  # places on either side that measure the usual reach
    ISOLATION_WINDOW = 2048  # places on either side that may show a subcluster to have company
cdef double LIGHT_SHARE = 0.25  # of the average weight: only a lighter entry may be set aside
cdef double MAX_OUTLIER_SHARE = 0.1  # of all weight: more than that is data, and stays
cdef double USUAL_QUANTILE = 0.8  # of the weight: up to a fifth of the rows may be noise
cdef double ISOLATION = 4.0  # times the usual reach
cdef double FEWEST_NEIGHBOURS = 5  # rows: a few outliers side by side are outliers still

# Phase 3
cdef enum:
    FEWEST_IN_BALLS = 256  # clusters: among fewer, Ward's bounds rule out too little
    COVER_BRUTE_FORCE = 48  # items for which an index would cost more than it saves
