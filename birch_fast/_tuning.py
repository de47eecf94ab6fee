"""The numbers that trade time or memory for quality, each with its reason.

Those of the compiled core are in src/tuning.pxi. None of them decides whether a label is exact.
"""

# The automatic budget
SUBCLUSTERS_PER_CLUSTER = 10  # with fewer, Phase 3 cannot place the borders well
MIN_BUDGET = 1000  # a smaller tree is hardly faster to build
NARROW_BUDGET = 8, 1500  # up to so many features, a finer tree costs only milliseconds
FEW_CLUSTERS_BUDGET = 50, 500  # for each cluster, and at least: Phase 4 makes up for the rest
FORGETTING_BUDGET = 16, 200  # one for so many rows of a half-life, and at least: more hold noise
FORGETTING_DENSITY_BUDGET = 4, 700  # the same for shape="any": with fewer, close groups join
AUTOMATIC_BYTES = 256 * 10**6  # what the automatic budget keeps a fit within
BYTES_PER_VALUE = 64  # of a centre, counting half-empty nodes and the copies that Phase 3 makes

# Phase 2
MATRIX_SUBCLUSTERS = 4096  # for steps that may hold every pairwise distance: 134 MB
WARD_WORK = 5e9  # subclusters² x features that Ward does in about a tenth of a second
MAX_WARD_SUBCLUSTERS = 50000  # of a user's own budget: Ward then takes seconds

# k-means. Work is counted as in the core: a step costs about 64 x points x (features + 16).
SEARCH_STEPS = 200  # on the subclusters: the search has mostly given up before
SEARCH_WORK = 2e9  # some tens of milliseconds, beyond which the search is cut short
SPAN_FEATURES = 4, 8  # from so many for each point, and up to so many points for each cluster
MANY_CLUSTERS = 200  # from here on, Ward mostly costs more than it gains over splitting
ROWS_PER_CLUSTER = 400  # with more, a tree is the cheaper way to a good start
PIECES_PER_CLUSTER = 2  # subclusters in a tree that is made from the clusters
MANY_CLUSTERS_GAIN = 1e-3  # of the error: a step that gains less is the last
SEARCHED_FEATURES = 32  # in fewer, the search mends what splitting has got wrong
NARROW_SEARCH_STEPS = 30  # in few features, steps alone leave some percent of error
CLUMPED = 0.25  # the variance that a cluster's pieces lack: clouds of wide rows stay below 0.2
FEW_PIECES = 4096  # Ward on so many adds a fraction to the fit, and pays where clusters lie apart:
REGROUPED_RADII = 0.85  # the usual nearest centre is then this far, where in a cloud it is nearer
CLUMPED_FEATURES = 4  # in so few, any cluster's pieces are tight, and the search moves them
MAX_COPY_BYTES = 16 * 10**9  # for k-means' copy of the rows, mostly a byte for each value

# init: subclusters of wide rows straddle the borders, and misjudge good centres
CLEARLY_BETTER = 0.06  # of the error, and up to five times that the more of it lies within them

# max_diameter
COVER_CHUNK_VALUES = 2**20  # rows are copied 8 MB at a time, to stay in the cache

# Outliers and anomalies
HEAP_FACTOR = 4  # a subcluster this many times as heavy as nearly any other holds equal rows
INNER_RADII = 4  # times a thin group's usual neighbourhood: a wider one is noise beside it
WIDEST_THIN = 5  # times the radius of the widest dense group: a wider thin one is noise
APART_RADII = 2  # from a thin group's centre to any dense subcluster: noise stays well within it
SCORING_SUBCLUSTERS = 2, 500  # for each separate group, and at least: more rank no better
SEPARATE_SHARES = 1 / 4096, 1 / 16, 9  # of the weight, each twice the last: what a group may hold
SEPARATE_LEAP = 2.5  # times the distance, for twice the weight: along a line it only doubles
MOST_JUNK = 0.1  # of the weight: more than that is data
SIMULATED_ROWS = 8000  # that set the cutoff for a share of outliers where the true rows are gone
SCORE_NEIGHBOURHOOD = 0.01  # of the weight: small enough to lie within one of many clusters
SELF_SOFTENING = 3  # over its rows, at least: or a few fitted rows would each vouch for itself
SCORE_SOFTENING = 0.1, 0.4  # of its squared radius, for each power: with less, duplicates decide

# refine="auto": the most scans, and the share of the error that another must promise to gain
CHEAP_SCANS = 8, 5e-4  # of a sample, or of rows that are few and in memory
NARROW_SCANS = 16, 3e-4  # the same for narrow rows, where each takes under a millisecond
NARROW_FEATURES = 12
WIDE_FEATURES = 48  # from here on, steps on a copy as bytes are several times as fast as scans
COSTLY_SCANS = 3, 5e-3  # each costs about as much as the rest of the fit
SPARSE_SCANS = 20, 3e-5  # a few hundred subclusters say little about sparse rows
DIRECTION_SCANS = 10  # sparse rows settle by angle within about this many
OVERSHOOT = 1.8  # below 2 a longer step still lowers the error, and it saves scans
MOMENTUM = 0.8  # of the step before, added to each: overlapping clusters slide a long way
SAMPLED_PER_CLUSTER = 1000  # a mean of n rows adds 1 / n to the error
FEWEST_SAMPLED = 50000, 4 * 10**6  # rows, or else values: fewer save next to no time
CHEAP_SAMPLE = 8  # with so many times its rows, a sample does all the refining
STEADYING_ROWS = 200  # a centre with this few rows in a sample takes half its step
SPLIT_OFFSET = 1e-3  # of a radius: a cluster's two halves then take few rows from other clusters

# Rows that are repeated, weighted or rounded. A heap is all the copies of one row.
POINT_MASS = 0.025  # of the weight: so heavy a heap is a group of its own, and not one row's copies
FEWEST_HEAPS = 10  # fewer do not show how often the usual row is repeated
MOST_IN_A_HEAP = 2  # observations: with more, a heavy stray would pass for a peak
APART = 3  # times the distance within which nine tenths of the rows have a neighbour
SPACING_SAMPLE = 48  # subclusters that show those distances
ROUNDED_FEATURES = 8  # the widest are checked: more of them blur each other's steps
ROUNDING_VARIANCE = 0.2  # in squared steps: with the true 1 / 12, the cells would barely touch
FEWEST_STEPS = 4  # between evenly spaced values: fewer are categories
COMMON_VALUE = 0.01  # of the commonest value's weight: rarer ones may be means that agree by chance
EVEN_SHARE = 1 / 3  # of the gaps between values must be one step; the rest lie between clusters
WIDEST_STEP = 3  # times the radius of the rows with one value: a wider step is a true gap

# n_clusters="auto": the most clusters, and the most lone subclusters, for each subcluster
MARGINAL = 1 / 12, 0.03  # beyond either, light clusters begin to be lost
TOO_COARSE = 1 / 5, 0.05  # and here many are
LONE_SPACING = 1.8  # times the spacing of evenly spread rows' subclusters
TIGHTEST_LONE = 0.35  # the quantile of the radii to which that of a heavy subcluster is raised
RESOLUTION_SAMPLE = 200  # subclusters that are looked at
FINEST_TREE = 8000  # subclusters, whose pairwise distances take 256 MB
MISROUTED_FEATURES = 8  # from here on, pieces of k-means are far purer than subclusters
NEARLY_ALL = 0.8  # of the weight: a cluster with more may be hundreds that the tree has mixed
TRIAL_PIECES = 16000, 1600  # rows, and their pieces, to find that out in some tenths of a second
FEWEST_HIDDEN = 30  # clusters: the tree would have shown fewer
FEWEST_TO_COUNT = 100  # subclusters: where the width allows fewer, even plain clusters are lost
HASHED_COLUMNS = 1024  # in which sparse rows are counted: with half as many, topics begin to blur
HASHED_BUDGET = 500  # their first tree: lighter subclusters are noisy, and count worse
COUNTED_BYTES = 4 * 10**9  # that a fit of sparse rows may take for a count that it chose itself
SUBCLUSTERS_PER_GROUP = 4  # with fewer, neither BIC nor the density can tell clusters apart

# shape="any"
MIN_CLUSTER_ROWS = 10  # fewer rows side by side are strays
CORE_SHARE = 0.2  # of a group's weight is taken to be no noise: its densest part
NOISE_RADII = 8  # times that part's neighbourhood: a wider one says nothing of the usual density
THIN_RADII = 2  # times outlier_factor: in the plane, a sixteenth of the cluster's usual density

# shape="elliptical": the most steps of EM, and the gain in mean log-likelihood that another needs
EM_SUBCLUSTERS = 4, 2500  # for each cluster, and at least: each step of EM visits them all
EM_START_STEPS = 30, 1e-3  # on the subclusters, which only choose the start
EM_STEPS = 100, 1e-4  # on rows in memory, or a sample of them
EM_SCANS = 4, 1e-3  # on rows that each scan must read again
EM_ROWS_PER_VALUE = 50  # in the sample, for each value of a mean; one full scan then follows
FEWEST_EM_ROWS = 20000  # fewer save next to no time
EM_ROWS_PER_SUBCLUSTER = 3  # with more, the summary's own unevenness would pass for clusters
EM_CLEAR_GAIN = 0.01  # in log-likelihood, for each feature and each row of two clusters
BIC_SPREAD = 1e-3  # of the usual neighbourhood's squared radius: more than EM's own floors
BIC_AXES = 8  # principal axes that choose the count: full covariances in more cost too much to pay

# Reading
BLOCK_VALUES = 2**21  # of an array on disk, at a time: 16 MB, whose chunks Zarr unpacks together
HDF5_BLOCK_VALUES = 2**19  # h5py gains nothing by more, and these stay in the cache
LOADED_BYTES = 2**24  # such an array up to this size is read once, and kept for the fit

# Streams
CROWDED_BUDGET = 200, 4000  # for each cluster, and at most: the error is then about that of a fit
SHORTEST_EPOCH = 1024  # rows between two scalings of the weights, which take a pass over the tree
COPIED_BYTES = 2**25  # a batch up to this size is kept, and labelled only if that is asked for
SMALL_BATCH = 64  # rows: the clusters follow so few even if no one has read them since the last
SMALL_UPDATE = 0.01  # of the weight: so little cannot call for other clusters, unless it lies far
UNREVIEWED_SHARE = 0.15  # of the weight: k-means is reviewed five times while the weight doubles
UNREVIEWED_TURNOVER = 4  # times the weight, with half_life: a review at least every six half-lives
IDLE_REVIEW = 0.05  # of the error: a review that changes it less has found the same clusters
UNEXPECTED_ERROR = 0.03  # of the error, either way: clusters that cannot move no longer fit
RECENT_ROWS = 3  # for each cluster: the half-life by which one is seen to have stopped
LEAST_LIVENESS = 0.25  # of its weight counts for an id, in a cluster that has stopped getting rows
COARSE_SUMMARY = 0.5  # of the error: with more within the subclusters, they cannot judge centres
BENEFIT_OF_THE_DOUBT = 0.001  # of the error: subclusters misjudge good centres by about this much
# For k-means: the share of the error that new rows may add unexpectedly, and the steps of a review
LASTING_REVIEW = 0.02, SEARCH_STEPS  # reviews get ever rarer, and what they miss stays
FORGETTING_REVIEW = 0.1, 20  # reviews recur for ever, and the next goes on from there


def review(half_life: float | None) -> tuple[float, int]:
    return LASTING_REVIEW if half_life is None else FORGETTING_REVIEW


def crowded_radii(n_features: int) -> float:
    """In few features even touching clusters stand apart: along a line, by 3.46 radii."""
    return 3.5 if n_features <= 4 else 2
