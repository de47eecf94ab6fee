"""The picture of rows, coloured by cluster."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._input import Matrix
from ._axes import axes_or_new
from ._colours import colours_of
from ._labels import counted
from ._plane import Plane
from ._view import View


def clusters(model: Any, X: Matrix = None, ax: Axes | None = None) -> Axes:
    """Draw rows, coloured by cluster. Up to 40 clusters are marked with their ids.

    Above two features, the plane is that of the subclusters' first two principal axes. Rows of
    one feature are spread upwards at random, so that they do not hide each other.

    Parameters
    ----------
    model : Birch, compat.Birch or Clustering
    X : array-like of shape (n_rows, n_features), optional
        Up to 20,000 rows are drawn, less those that `missing="skip"` leaves out. Without `X`, the
        subclusters stand for the rows.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if isinstance(X, Axes):
        X, ax = None, X
    view = View(model)
    if X is None:
        points, labels, weights = view.stand_ins()
        sizes = np.minimum(4 + 16 * weights / weights.mean(), 200)
    else:
        points, labels = view.sample(X)
        sizes = np.full(len(points), np.clip(20000 / max(len(points), 1), 2, 20))
    plane, ax = Plane(view), axes_or_new(ax)
    places = plane.project(points)
    if view.tree.n_features == 1:
        places[:, 1] = np.random.default_rng(0).random(len(places))
    order = np.argsort(labels >= 0, kind="stable")  # outliers go underneath
    ax.scatter(
        places[order, 0], places[order, 1], s=sizes[order], c=colours_of(labels[order]), alpha=0.6,
        linewidths=0, rasterized=True,
    )  # fmt: skip
    plane.annotate(ax, counted(len(view.ids), "cluster"), places, labels)
    return ax
