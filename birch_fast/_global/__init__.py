"""Phases 2 and 3: from a tree's subclusters to clusters."""

from .._parameters import Parameters
from .cover_cut import CoverCut
from .density import AnyShape
from .elliptical import Elliptical
from .foreign import ForeignClusterer
from .k_means import KMeans
from .linkage_cut import DiameterCut, LinkageCut
from .step import GlobalStep, KeepSubclusters

__all__ = ["GlobalStep", "step_for"]


def step_for(parameters: Parameters) -> GlobalStep:
    """The one place where a global step is chosen."""
    if parameters.has_foreign_clusterer:
        return ForeignClusterer(parameters)
    if parameters.max_diameter is not None:
        return CoverCut(parameters)
    if parameters.rms_diameter is not None:
        return DiameterCut(parameters)
    if parameters.n_clusters is None:
        return KeepSubclusters(parameters)
    if parameters.form == "any":
        return AnyShape(parameters)
    if parameters.form == "elliptical":
        return Elliptical(parameters)
    if parameters.is_k_means and parameters.labels_by_centers:
        return KMeans(parameters)
    return LinkageCut(parameters)
