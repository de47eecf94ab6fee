"""n_clusters="auto" on wide sparse rows: a count from fewer columns, and then k-means.

Centres are dense, so a tree of such rows has too few subclusters to count by. Dense regions would
also label them badly: the mean of unrelated rows is short, and lies near every row.
"""

import warnings
from dataclasses import replace

import numpy as np

from .. import _tuning as tuning
from .._input import Table
from .._parameters import Parameters


def suits_hashed_count(table: Table, parameters: Parameters) -> bool:
    return (
        parameters.shape == "auto"
        and parameters.form == "any"
        and isinstance(table.data, tuple)
        and parameters.max_subclusters == parameters.threshold == "auto"
        and parameters.memory_limit is None
        and parameters.init is None
        and parameters.feature_scale is None
        and parameters.half_life is None
        and int(np.count_nonzero(np.bincount(table.data[1]))) > tuning.HASHED_COLUMNS // 2
        and table.rows().are_good()
    )


def hashed(table: Table) -> Table:
    """Columns are added up with random signs, which keeps distances. The heaviest stay apart."""
    values, indices, starts = table.data
    squares = np.bincount(indices, np.square(values, dtype=np.float64))
    places = np.empty(len(squares), indices.dtype)
    places[np.argsort(-squares, kind="stable")] = np.arange(len(squares)) % tuning.HASHED_COLUMNS
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), len(squares))
    return replace(
        table, data=(values * signs[indices], places[indices], starts),
        n_features=min(tuning.HASHED_COLUMNS, table.n_features),
    )  # fmt: skip


def affordable_count(count: int, n_features: int) -> int:
    """The count, or with a warning as many clusters as dense centres leave room for."""
    most = max(tuning.COUNTED_BYTES // (2 * tuning.BYTES_PER_VALUE * n_features), 4)
    if count > most:
        warnings.warn(
            f"n_clusters='auto' counted {count} clusters, but keeps {most}, since centres of "
            f"{n_features} features take much memory. Pass n_clusters={count} to allow it",
            stacklevel=5,
        )
    return min(count, most)
