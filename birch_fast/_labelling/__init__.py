"""What a global step hands on: clusters, and the rule by which rows get their labels."""

from .anomaly import LowestScores, Scorer
from .labeller import Labeller, NearestMembers, OutlierRule, Totals, usable_radii
from .mixture import Expectation, Mixture
from .partition import Dendrogram, Partition
from .rules import NearestTarget, Rule

__all__ = [
    "Dendrogram",
    "Expectation",
    "Labeller",
    "LowestScores",
    "Mixture",
    "NearestMembers",
    "NearestTarget",
    "OutlierRule",
    "Partition",
    "Rule",
    "Scorer",
    "Totals",
    "usable_radii",
]  # fmt: skip
