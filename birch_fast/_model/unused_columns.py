"""Fitting sparse rows without the columns that none of them uses, since centres are dense."""

from dataclasses import replace

import numpy as np

from .._input import Indices, Table
from .._parameters import Parameters
from .model import Model
from .state import model_from_state, state_of


def used_columns(table: Table, parameters: Parameters) -> Indices | None:
    """None unless most columns are unused, and no parameter depends on the width."""
    depends = parameters.page_size or parameters.memory_limit or parameters.feature_scale
    depends = depends or parameters.init is not None or parameters.missing == "mean"
    if not isinstance(table.data, tuple) or depends or parameters.form == "elliptical":
        return None
    is_used = np.zeros(table.n_features, bool)
    is_used[table.data[1]] = True
    used = np.flatnonzero(is_used)
    return used if 0 < 4 * len(used) < table.n_features and table.rows().are_good() else None


def narrowed(table: Table, used: Indices) -> Table:
    values, indices, starts = table.data
    return replace(
        table, data=(values, np.searchsorted(used, indices), starts), n_features=len(used)
    )


def widened(model: Model, used: Indices, n_features: int) -> Model:
    state = state_of(model)
    state.header["tree"]["n_features"] = n_features
    for name, array in state.arrays.items():
        if name.endswith(("centers", "targets", "middles")):
            state.arrays[name] = np.zeros((len(array), n_features))
            state.arrays[name][:, used] = array
    foreign = model.parameters.n_clusters if model.parameters.has_foreign_clusterer else None
    wide = model_from_state(state, False, foreign)
    wide.parameters = model.parameters
    return wide
