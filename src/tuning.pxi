# The numbers that trade time or memory for quality, each with its reason.
# None of them decides whether a label is exact. Those of the Python layer are in _tuning.py.

# Threads
cdef enum:
    SPINS = 16000  # tries before a waiting thread sleeps: under 1 ms, as most serial steps are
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
    FEWEST_TO_PACK = 8  # rows: up to so many are measured sooner than a few centres are laid out
    FEWEST_TO_GROUP = 256  # centres: fewer are screened sooner than a group is chosen
    FEWEST_IN_KD_TREE = 700  # centres: fewer are screened sooner than the tree is descended
    CACHED_DEPTH = 11  # a deeper k-d tree does not fit in the second-level cache
    KD_CHUNK = 32768   # rows that are sorted by leaf for such a tree
    MOST_AROUND = 2048  # centres around a guess; with more, its rows search the slices
    MAX_GROUPS = 1024  # the table of distances between pivots then takes 4 MB
    FEWEST_AS_BYTES = 96  # centres: against fewer, rounding a row costs more than it saves
    FEWEST_WITH_SHORT_SUMS = 128  # the same on AVX2, where rounding costs more
    NARROWEST_AS_BYTES = 32  # features: on narrower rows, reading the scores takes most time,
    FEWEST_NARROW_AS_BYTES = 4000  # and only among so many centres do the slices make up for it
    COUNTED_AT_ONCE = 8  # rows of a counting sort: their places stay in registers
    STRETCH_PAIRS = 64  # of features scored at a time in float64: their centres take 12 or 24 kB
    RETRY_TURNS = 64  # searches after which a shortcut that did not pay is tried again
    VISIT_WORK = 1200  # multiply-adds that a row's visit to a group costs besides its centres
    ROUNDING_WORK = 15000  # that a search by bytes costs a row besides its centres
    PREFIX_FEATURES = 16  # enough to tell separated clusters apart, in two cache lines
    SCAN_SUMS = 1 << 22  # values that the parts of a scan may add up in: 32 MB
    SUMMED_AT_ONCE = 512  # of those values in each part, by one task: a page
    GRID_BYTES = 1 << 23  # of candidate lists: more would miss the cache on every row
# Squared ratios of the distance between neighbouring centres to the spread of all:
cdef double CROWDED = 0.25  # above it, the triangle inequality rules out too little for groups
cdef double BLURRED = 2e-4  # below it, rounding to bytes or float32 leaves many close calls

# The tree
cdef enum:
    NARROW = 24  # up to this width, a second copy of the centres by feature searches faster
    LARGE_NODE = 256  # entries whose pairs may take long enough to hold up Ctrl-C
    REFUSED_SAMPLE = 8  # one in so many refused rows makes room, before the rest are routed again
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

# k-means
cdef enum:
    FEWEST_BYTE_FEATURES = 8  # narrower points are scored as fast in float64
    WIDE_RIVALS = 128  # for 32 features and more: half as many raise the error by half a percent
    MOST_RIVALS = 512  # scored at a time, which is room for every list
    RIVALS_AT_ONCE = 4  # in float32: the sums of so many keep the processor busy
    POINT_BATCH = 32  # scored together, so that their scores stay in the first-level cache
    MOST_SEEDS = 128  # first clusters from a sample: with more, one pass costs more than splitting
    MOST_GIVEN = 256  # centres that every point is scored against, to start from them
    SEED_SAMPLE = 64  # points for each of them
    SORTED_BYTES = 1 << 21  # of points: fewer stay in the cache in any order
    PORTION_POINTS = 1024  # of a cluster in one task: enough to pay for laying out its rivals
    SPLIT_SAMPLE = 64  # members that choose the plane of a split; steps correct it later
    SPLIT_STEPS = 2  # of 2-means on that sample
    MOST_STEPS = 50  # in one descent
    FEWEST_MOVED = 5  # clusters that a breath adds and removes: fewer seldom escape an optimum
    LISTED_BREATHS = 3  # that share a listing of the rivals; one fewer where a k-d tree lists them
    SHARED_STEP_WORK = 3000000  # with less, passing the clusters between the cores is a loss
    FEW_POINTS = 4096  # k-means on so many takes milliseconds, even in float64
    PATIENCE = 8  # breaths that may fail
cdef double SPLIT_SHARE = 0.6  # of the largest error: the halves of a split mostly have less
cdef double KEPT_SHARE = 0.25  # of a cluster's weight and error: with less left, digits are lost
cdef double MOST_ROUNDING = 0.02  # of the error: more from bytes would begin to misplace points
cdef double MOST_ROUNDING_OF_FEW = 0.005  # the same with the centres', for up to FEW_POINTS
cdef double RELISTING_GAIN = 1.5e-2  # of the error: after such a gain, the rivals are listed anew
# Shares of the error at which a descent stops:
cdef double TRIAL_GAIN = 1e-2  # with the added clusters, which are only to be ranked
cdef double ROUGH_GAIN = 1e-3  # during the search
cdef double DETOUR = 5e-3  # a breath that ends no worse than this is where the next one starts

# The density hierarchy. The offsets put the three kinds of evidence on one scale, on which single
# Gaussians, even squares, rings and bands stay below the level of significance.
cdef enum:
    TABLE_NEIGHBOURS = 256  # kept for each subcluster: they hold the largest neighbourhood twice
    LINKED_NEIGHBOURS = 8  # edges from each: enough to meet every touching basin
    CLIMBING_NEIGHBOURS = 6  # with more, a basin would reach over narrow valleys
cdef double MOST_COUNTED = 10  # rows for each subcluster: its unevenness is then below chance
cdef double MOST_AT_A_PEAK = 25  # rows from one subcluster: a heavier one hides how its rows lie
cdef double TIGHT_PEAKS = 1.5  # times their two radii: peaks farther apart may have a valley
cdef double COUNT_SOFTNESS = 0.07  # of a radius: counts of wide rows would otherwise jump
cdef double MOST_BESIDE_A_GAP = 4  # rows for each subcluster
cdef double DENSER_SIDE = 0.7  # its part in judging a gap, so that sparse groups part from dense
cdef double CLIMBED_GAP = 5  # rows: a gap of fewer is chance
cdef double PEAK_LUCK = 0.8  # of the expected largest deviation among a group's places
cdef double DIP_WINDOW = 0.22  # of the distance between the means, on each side of a place
cdef double DIP_DEPTH = 0.8  # the two halves of a ring dip about this far
cdef double DIP_COUNTS = 3  # times MOST_COUNTED: a window sums more subclusters than a ball does
cdef double DIP_BEYOND_CHANCE = 3  # times the squared distance of the means after a random split
cdef double FEWEST_FOR_A_DIP = 8  # rows: fewer have no mean to speak of
cdef double CLEAR_DIP = 3  # a basin is apart if it shows so much towards every large neighbour
cdef double LARGE_NEIGHBOUR = 0.25  # of its own weight: lighter basins often mix several clusters
cdef double APART_SHARE = 0.3  # of the weight: by chance, up to a tenth is in such basins
cdef double VALLEY_OFFSET = 1.5
cdef double GAP_OFFSET = -1
cdef double DIP_OFFSET = 0.9
cdef double SLIGHT_EVIDENCE = 1.5  # below it, the saddles are a better order than the evidence
cdef double SLIGHT_GROWTH = 0.03  # of a region's weight: so little leaves its evidence as it was
cdef double SIGNIFICANCE = 1.75  # where every candidate border holds
cdef double SIGNIFICANCE_GROWTH = 0.35  # to about 3 for two groups among a hundred basins
cdef double CERTAIN_EVIDENCE = 8  # beyond it, size and distance say which group to give up
cdef double SIZE_WEIGHT = 0.7  # a group four times as large counts as one more deviation
cdef double COMPACTNESS_WEIGHT = 0.7  # and so does a merge that adds four times the error
cdef double DISTANCE_WEIGHT = 0.7  # and a gap four times as wide

# half_life
cdef double FADED = 0.01  # of a row's weight: a lighter subcluster leaves
cdef double WELL_USED = 0.25  # of the budget, in subclusters of equal weight
cdef double NEAR_THRESHOLD = 8  # times the error for each row of memory, which is half a new row's
cdef double NEARLY_EMPTY = 0.25  # of the budget, in subclusters
cdef double EMPTY_TREE_PACE = 6  # times as fast as the weights, the threshold then falls
