"""The numbers that trade time or memory for quality, each with its reason.

Those of the compiled core are in src/tuning.pxi. None of them decides whether a label is exact.
"""

# The automatic budget
SUBCLUSTERS_PER_CLUSTER = 10  # with fewer, Phase 3 cannot place the borders well
MIN_BUDGET = 1000  # a smaller tree is hardly faster to build
FEW_CLUSTERS_BUDGET = 50, 500  # for each cluster, and at least: Phase 4 makes up for the rest
AUTOMATIC_BYTES = 256 * 10**6  # what the automatic budget keeps a fit within
BYTES_PER_VALUE = 64  # of a centre, counting half-empty nodes and the copies that Phase 3 makes

# Phase 2
MATRIX_SUBCLUSTERS = 4096  # for steps that may hold every pairwise distance: 134 MB
WARD_WORK = 5e9  # subclusters² x features that Ward does in about a tenth of a second
MAX_WARD_SUBCLUSTERS = 50000  # of a user's own budget: Ward then takes seconds

# max_diameter
COVER_CHUNK_VALUES = 2**20  # rows are copied 8 MB at a time, to stay in the cache

# Outliers and anomalies
HEAP_FACTOR = 4  # a subcluster this many times as heavy as nearly any other holds equal rows
SCORING_SUBCLUSTERS = 500  # more cost time, and rank no better
SCORE_NEIGHBOURHOOD = 0.01  # of the weight: small enough to lie within one of many clusters
SCORE_SOFTENING = 0.1  # of a neighbourhood's squared radius: with less, duplicates decide

# refine="auto": the most scans, and the share of the error that another must promise to gain
CHEAP_SCANS = 8, 6e-4  # of a sample, or of rows that are few and in memory
COSTLY_SCANS = 3, 5e-3
CHEAP_WORK = 1.5e9  # rows x clusters x (features + 3): some tens of milliseconds
SPARSE_SCANS = 20, 3e-5  # a few hundred subclusters say little about sparse rows
DIRECTION_SCANS = 10  # sparse rows settle by angle within about this many
OVERSHOOT = 1.8  # below 2 a longer step still lowers the error, and it saves scans
STEADYING_ROWS = 200  # a centre with this few rows in a sample takes half its step
SPLIT_OFFSET = 1e-3  # of a radius: a cluster's two halves then take few rows from other clusters
