"""The compiled core, built once for each SIMD level.

It is one translation unit so that the kernels inline into their callers.
Each file uses only those listed above it.
"""

cimport cython
from cpython.buffer cimport PyBUF_FORMAT, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_New
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, NAN, fabs, frexp, isinf, isnan, ldexp, sqrt
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t,
)
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy, memmove, memset, strcmp

from api_table cimport ApiTable

import numpy as np

# Foundations
include "vector.pxi"
include "memory.pxi"
include "select.pxi"
include "team.pxi"
include "feature.pxi"
include "dtypes.pxi"
include "reader.pxi"
include "checking.pxi"
include "canonical.pxi"
include "moments.pxi"
include "rows.pxi"

# The nearest of many centres
include "screen.pxi"
include "lanes.pxi"
include "match.pxi"
include "cells.pxi"
include "grid.pxi"
include "kdtree.pxi"
include "nearest.pxi"
include "index.pxi"

# Phases 1 and 2: the CF-tree
include "node.pxi"
include "search.pxi"
include "split.pxi"
include "insert.pxi"
include "repack.pxi"
include "isolation.pxi"
include "outliers.pxi"
include "rebuild.pxi"
include "route.pxi"
include "fill.pxi"
include "blocks.pxi"
include "memo.pxi"
include "sweep.pxi"
include "build.pxi"
include "state.pxi"
include "tree.pxi"

# Rows against centres: Phase 4, predict and transform
include "scan.pxi"
include "distances.pxi"

# Phase 3: global clustering
include "dendrogram.pxi"
include "balls.pxi"
include "partners.pxi"
include "ward.pxi"
include "linkage.pxi"
include "lloyd.pxi"
include "polish.pxi"
include "cover.pxi"

include "api.pxi"
