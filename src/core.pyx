"""The compiled core, built once for each SIMD level.

It is one translation unit so that the kernels inline into their callers.
Each file uses only those listed above it.
"""

cimport cython
from cpython.buffer cimport PyBUF_FORMAT, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.float cimport DBL_MAX, DBL_MIN, FLT_MAX
from libc.math cimport (
    INFINITY, NAN, exp, exp2, fabs, frexp, isinf, isnan, ldexp, log, signbit, sqrt, sqrtf,
)
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t,
)
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset, strcmp

from api_table cimport ApiTable
from union_find cimport find_owner, intp

import numpy as np

include "tuning.pxi"

# Foundations
include "support/paths.pxi"
include "support/vector.pxi"
include "support/arena.pxi"
include "support/sorting.pxi"
include "support/thread_pool.pxi"
include "cftree/cf.pxi"
include "input/dtypes.pxi"
include "input/source.pxi"
include "input/layouts.pxi"
include "input/bad_values.pxi"
include "input/reader.pxi"
include "input/sparse_rows.pxi"
include "input/validation.pxi"
include "input/canonical_order.pxi"
include "input/moments.pxi"
include "input/rows.pxi"
include "input/copying.pxi"

# The nearest of many centres
include "neighbors/transposing.pxi"
include "neighbors/scores.pxi"
include "neighbors/lanes.pxi"
include "neighbors/recheck.pxi"
include "neighbors/bytes.pxi"
include "neighbors/principal_axes.pxi"
include "neighbors/byte_search.pxi"
include "neighbors/guesses.pxi"
include "neighbors/few_centers.pxi"
include "neighbors/cells.pxi"
include "neighbors/grid.pxi"
include "neighbors/kd_tree.pxi"
include "neighbors/index_types.pxi"
include "neighbors/groups.pxi"
include "neighbors/search.pxi"
include "neighbors/index.pxi"

# Phases 1 and 2: the CF-tree
include "cftree/node.pxi"
include "cftree/closest_entry.pxi"
include "cftree/split.pxi"
include "cftree/insert.pxi"
include "cftree/repack.pxi"
include "cftree/isolation.pxi"
include "cftree/outliers.pxi"
include "cftree/fading.pxi"
include "cftree/rebuild.pxi"
include "cftree/block_routing.pxi"
include "cftree/block_absorption.pxi"
include "cftree/blocks.pxi"
include "cftree/build.pxi"
include "cftree/state.pxi"
include "cftree/bulk_loading.pxi"
include "cftree/tree.pxi"
include "cftree/pooling.pxi"

# Rows against centres: Phase 4, predict and transform
include "neighbors/scan.pxi"
include "neighbors/distances.pxi"

# Phase 3: global clustering
include "hierarchy/diameters.pxi"
include "hierarchy/ward_bounds.pxi"
include "hierarchy/ward_search.pxi"
include "hierarchy/ward.pxi"
include "hierarchy/linkage.pxi"
include "kmeans/points.pxi"
include "kmeans/state.pxi"
include "kmeans/means.pxi"
include "kmeans/splitting.pxi"
include "kmeans/rivals.pxi"
include "kmeans/steps.pxi"
include "kmeans/seeding.pxi"
include "kmeans/breathing.pxi"
include "kmeans/k_means.pxi"
include "density/neighborhoods.pxi"
include "density/links.pxi"
include "density/evidence.pxi"
include "density/merging.pxi"
include "mixture/e_step.pxi"
include "cover/cover.pxi"

# Clusters from one batch to the next
include "stream/ageing.pxi"
include "stream/running_means.pxi"
include "stream/ids.pxi"

include "api/api.pxi"
