"""When n_clusters="auto" fits again, since its tree could not show all the clusters."""

from typing import NamedTuple

from .. import _tuning as tuning
from .._global import step_for
from .._global.resolution import Resolution
from .._input import Source
from .._runtime import core
from .._tree import Summary
from .._tree.budget import Budget
from .many_clusters import load_pieces, may_load_pieces
from .model import Model


class TreePlan(NamedTuple):
    budget: Budget
    is_from_pieces: bool = False  # of k-means on the rows, and not by inserting them


def finer_tree(
    model: Model, resolution: Resolution, source: Source, finest: Budget
) -> TreePlan | None:
    """None if the model's own tree will do, or no finer one is allowed."""
    usual, parameters = model.summary.budget.most, model.parameters
    if parameters.n_clusters != "auto" or finest.most <= usual:
        return None
    if resolution is not Resolution.TOO_COARSE:  # the global step's time is quadratic
        finest = Budget(min(2 * usual, finest.most))
    with model.pool() as pool:
        rows = source.resident(model.summary.preprocessor, pool)
        # Among hundreds of wide clusters, the tree sends many rows to the wrong subclusters.
        is_wide = model.summary.n_features >= tuning.MISROUTED_FEATURES
        count = finest.most // tuning.PIECES_PER_CLUSTER
        if rows is not None and is_wide and may_load_pieces(rows, count, parameters):
            is_due = resolution is not Resolution.ENOUGH or _hides_clusters(model, rows, pool)
            return TreePlan(finest, True) if is_due else None
    return None if resolution is Resolution.ENOUGH else TreePlan(finest)


def _hides_clusters(model: Model, rows: core.Rows, pool: core.ThreadPool) -> bool:
    """Whether one cluster has nearly all the rows, but a sample's pieces show very many."""
    weights, (n_rows, n_pieces) = model.partition().weights, tuning.TRIAL_PIECES
    if weights.max(initial=0) <= tuning.NEARLY_ALL * weights.sum() or 4 * len(rows) < n_rows:
        return False
    if len(rows) > n_rows and rows.given_weights is None:
        rows = rows.sampled(n_rows)
    trial = Summary(model.summary.n_features, model.summary.parameters, Budget(n_pieces))
    if not load_pieces(rows, trial, pool):
        return False
    weights = step_for(model.parameters).cluster(trial.snapshot(), pool).weights
    return bool(weights.max(initial=0) < tuning.NEARLY_ALL * weights.sum()) and (
        len(weights) >= tuning.FEWEST_HIDDEN
    )
