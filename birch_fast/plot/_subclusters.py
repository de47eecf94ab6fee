"""The picture of subclusters as circles."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection

from ._axes import axes_or_new
from ._colours import colours_of
from ._labels import some_of
from ._limits import MOST_POINTS, largest
from ._plane import Plane
from ._view import View


def subclusters(model: Any, ax: Axes | None = None) -> Axes:
    """Draw each subcluster as a circle of its radius, coloured by cluster.

    The plane is that of `clusters`. A radius spans all the features, so above two the circles
    overlap more than the subclusters do. Of more than 20,000, the heaviest are drawn.

    Parameters
    ----------
    model : Birch, compat.Birch, Clustering or CFTree
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    view = View(model)
    features, plane, ax = view.subclusters, Plane(view), axes_or_new(ax)
    shown = largest(features.weights, MOST_POINTS)
    centers, colours = plane.project(features.centers[shown]), colours_of(view.labels[shown])
    widths, heights = 2 * features.radii[shown] * plane.stretch[:, None]
    ax.add_collection(
        EllipseCollection(
            widths, heights, 0, units="xy", offsets=centers, offset_transform=ax.transData,
            facecolors=colours * (1, 1, 1, 0.15), edgecolors=colours, linewidths=0.6,
        )
    )  # fmt: skip
    ax.scatter(
        centers[:, 0], centers[:, 1], s=np.clip(2000 / len(shown), 1, 9), c=colours, linewidths=0
    )
    margins = np.c_[widths, heights] / 2
    ax.update_datalim(np.r_[centers - margins, centers + margins])
    ax.autoscale_view()
    ax.set_aspect(plane.stretch[0] / plane.stretch[1], adjustable="datalim")
    plane.annotate(
        ax, some_of(len(shown), len(view.tree), "subcluster"), centers, view.labels[shown]
    )
    return ax
