"""Linkage matrices in SciPy's format. Nothing here needs SIMD, so it is built once."""

from libc.stdint cimport uint8_t

from union_find cimport find_owner, intp

import numpy as np


def number_merges(unordered):
    """Sort rows of (member, member, height, _) by height, and name the clusters they join."""
    cdef double[:, ::1] merges = unordered[np.argsort(unordered[:, 2], kind="stable")]
    cdef intp i, a, b, n = merges.shape[0] + 1
    cdef intp[::1] owners = np.arange(2 * n - 1)
    for i in range(n - 1):
        a = find_owner(&owners[0], <intp>merges[i, 0])
        b = find_owner(&owners[0], <intp>merges[i, 1])
        owners[a] = owners[b] = n + i
        merges[i, 0], merges[i, 1] = min(a, b), max(a, b)
        merges[i, 3] = (1 if a < n else merges[a - n, 3]) + (1 if b < n else merges[b - n, 3])
    return merges.base


def cut_dendrogram(const double[:, ::1] linkage, const uint8_t[::1] made):
    """For each leaf, the highest node that it reaches by the merges marked in `made`."""
    cdef intp i, n = linkage.shape[0] + 1
    cdef intp[::1] tops = np.arange(2 * n - 1)
    for i in reversed(range(n - 1)):
        if made[i]:
            tops[<intp>linkage[i, 0]] = tops[<intp>linkage[i, 1]] = tops[n + i]
    return tops.base[:n]
