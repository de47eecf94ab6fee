"""How much a picture shows, so that a large model stays legible and quick to draw."""

import numpy as np

from .._input import Floats, Indices

MOST_POINTS = 20000
MOST_NUMBERED = 40
MOST_LISTED = 20  # clusters in a legend
MOST_PROFILED = 30, 12  # clusters and features
MOST_LETTERS = 48  # along an axis


def largest(values: Floats, count: int) -> Indices:
    return np.argsort(-values, kind="stable")[:count]
