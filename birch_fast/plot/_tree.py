"""The picture of the CF-tree's nodes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ._axes import axes_or_new
from ._labels import counted
from ._view import unwrapped


def tree(model: Any, ax: Axes | None = None) -> Axes:
    """Draw the CF-tree's nodes, sized by weight and shaded by their number of entries.

    Parameters
    ----------
    model : Birch, compat.Birch, Clustering or CFTree
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    cf_tree, ax = unwrapped(model)[0], axes_or_new(ax)
    levels = [[cf_tree.root]]
    while not levels[-1][0].is_leaf:
        levels.append([child for node in levels[-1] for child in node.children])
    places = {leaf: (float(at), len(levels) - 1) for at, leaf in enumerate(levels[-1])}
    edges = []
    for depth in reversed(range(len(levels) - 1)):
        for node in levels[depth]:
            below = [places[child] for child in node.children]
            places[node] = (below[0][0] + below[-1][0]) / 2, depth
            edges += [(places[node], place) for place in below]
    ax.add_collection(LineCollection(edges, colors="0.7", linewidths=0.6, zorder=1))
    weights = np.array([node.weights.sum() for node in places])
    x, y = np.array(list(places.values())).T
    dots = ax.scatter(
        x, y, s=6 + 500 * np.sqrt(weights / weights.max()) ** 1.4,
        c=[len(node) for node in places], vmin=0, zorder=2, edgecolors="white", linewidths=0.4,
    )  # fmt: skip
    ax.figure.colorbar(dots, ax=ax, label="entries in the node")
    ax.set(xticks=[], yticks=range(len(levels)), ylim=(len(levels) - 0.7, -0.3), ylabel="depth")
    ax.set_title(f"CF-tree: {counted(len(cf_tree), 'subcluster')}, {counted(len(x), 'node')}")
    return ax
