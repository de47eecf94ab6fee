"""The axes that a picture is drawn on."""

import numpy as np
from matplotlib.axes import Axes

from .._input import Floats


def axes_or_new(ax: Axes | None, inches: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # a caller with its own axes may want no window system

    return pyplot.subplots(figsize=inches, layout="constrained")[1]


def size_in_points(ax: Axes) -> Floats:
    return np.array(ax.bbox.size) * 72 / ax.figure.dpi
