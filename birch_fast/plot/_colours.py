"""A colour for each cluster id, the same in every picture."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import hsv_to_rgb

from .._input import Floats, Indices

# Twenty colours less the greys, which are for outliers
_PALETTE = np.array(colormaps["tab20"](np.r_[0:14:2, 16, 18, 1:14:2, 17, 19]))
_GREY = (0.55, 0.55, 0.55, 1.0)


def colours_of(labels: Indices) -> Floats:
    """Past the palette, steps by irrational fractions keep each id's colour its own."""
    steps = labels[:, None] * np.array([0.6180339887, 0.4142135624, 0.7320508076]) % 1
    colours = np.c_[hsv_to_rgb((0, 0.45, 0.55) + steps * (1, 0.5, 0.4)), np.ones(len(labels))]
    is_early = labels < len(_PALETTE)
    colours[is_early] = _PALETTE[labels[is_early]]
    colours[labels < 0] = _GREY
    return colours
