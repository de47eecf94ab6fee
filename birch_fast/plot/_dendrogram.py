"""The picture of the top of the dendrogram."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import Patch

from .._clustering import model_of
from .._global.dendrogram import tops_of_cut
from .._input import Floats, Indices
from ._axes import axes_or_new, size_in_points
from ._colours import colours_of
from ._labels import counted, sized
from ._limits import MOST_LISTED, largest
from ._view import View


def dendrogram(model: Any, ax: Axes | None = None, n_branches: int = 60) -> Axes:
    """Draw the top of the subclusters' dendrogram, and where the clusters lie in it.

    A branch has its cluster's colour, or is black if it holds several. The bar beneath divides
    its weight among the clusters. A dashed line marks the cut only if cutting there gives every
    subcluster its final cluster, which refinement often prevents.

    Parameters
    ----------
    model : Birch or Clustering
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.
    n_branches : int, default=60
        How many to draw. It is raised to two for each cluster, as far as 300.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    ValueError
        If the model's `linkage_matrix` is absent or empty.
    """
    view = View(model)
    found = view.clustering and model_of(view.clustering).dendrogram()
    if view.clustering is None or not found or not len(found.matrix):
        raise ValueError(
            "this model has no dendrogram: it takes a linkage over two or more subclusters, and "
            "compat.Birch, a foreign clusterer and n_clusters=None without a diameter make none"
        )
    linkage, count, is_linked = found.matrix, len(view.ids), found.leaves >= 0
    leaves, labels = found.leaves[is_linked], view.labels[is_linked]
    n_branches = min(max(n_branches, min(2 * count, 300), 2), len(linkage) + 1)
    branches = _branches_in_order(linkage, n_branches)
    place_of = np.zeros(2 * len(linkage) + 1, np.intp)
    place_of[branches] = range(n_branches)
    parts = _Parts(
        place_of[tops_of_cut(linkage, n_branches)[leaves]],
        labels,
        view.subclusters.weights[is_linked],
    )

    ax, top = axes_or_new(ax, (9, 5)), linkage[:, 2].max() or 1
    _draw_links(ax, linkage, branches, parts)
    _draw_parts(ax, parts, n_branches, 0.06 * top)
    title = f"Dendrogram and {counted(count, 'cluster')}, which no single cut gives"
    if (cut := _height_of_cut(linkage, count, leaves, labels)) is not None:
        ax.axhline(cut, color="black", linestyle="--", linewidth=0.8)
        title = f"Dendrogram, cut into {counted(count, 'cluster')}"
    ax.set(title=title, xlim=(-1, n_branches), ylim=(-0.07 * top, 1.1 * top))
    is_by_density = model_of(view.clustering).parameters.form == "any"
    ax.set_ylabel("order of merging, not a distance" if is_by_density else "height")
    _list_clusters(ax, view)
    return ax


class _Parts:
    """Each cluster's weight in each branch, by branch and then from the heaviest down."""

    def __init__(self, branches: Indices, labels: Indices, weights: Floats) -> None:
        pairs, inverse = np.unique(np.c_[branches, labels], axis=0, return_inverse=True)
        totals = np.bincount(inverse.ravel(), weights)
        order = np.lexsort((-totals, pairs[:, 0]))
        (self.branches, self.labels), self.weights = pairs[order].T, totals[order].astype(float)


def _branches_in_order(linkage: Floats, count: int) -> list[int]:
    """The nodes just below the last `count - 1` merges, from left to right."""
    root, branches = 2 * len(linkage), []
    stack = [root]
    while stack:
        node = stack.pop()
        if node > root - count + 1:
            stack += linkage[node - len(linkage) - 1, 1::-1].astype(int).tolist()
        else:
            branches.append(node)
    return branches


def _draw_links(ax: Axes, linkage: Floats, branches: list[int], parts: _Parts) -> None:
    """An elbow from each node to its parent. Outliers do not make a branch a mixed one."""
    nodes = {
        node: (float(at), 0.0, set(parts.labels[parts.branches == at]) - {-1})
        for at, node in enumerate(branches)
    }
    elbows, colours = [], []
    for merge in range(len(linkage) + 1 - len(branches), len(linkage)):
        first, second, height = linkage[merge, :3]
        left, right = nodes.pop(int(first)), nodes.pop(int(second))
        middle = (left[0] + right[0]) / 2
        for x, y, ids in (left, right):
            elbows.append([(x, y), (x, height), (middle, height)])
            colours.append((0, 0, 0, 1) if len(ids) > 1 else colours_of(np.array([*ids, -1]))[0])
        nodes[len(linkage) + 1 + merge] = middle, height, left[2] | right[2]
    ax.add_collection(LineCollection(elbows, colors=colours, linewidths=1.1))


def _draw_parts(ax: Axes, parts: _Parts, n_branches: int, depth: float) -> None:
    """Under each branch, a bar that its clusters share, and the id of the heaviest."""
    totals = np.bincount(parts.branches, parts.weights, n_branches)
    shares = parts.weights / np.where(totals > 0, totals, 1)[parts.branches]
    places, firsts = np.unique(parts.branches, return_index=True)
    above = np.cumsum(shares) - shares
    above -= above[firsts][np.searchsorted(places, parts.branches)]
    x = parts.branches[:, None] + np.array([-0.45, 0.45, 0.45, -0.45])
    y = -depth * (above[:, None] + shares[:, None] * np.array([0, 0, 1, 1]))
    ax.add_collection(
        PolyCollection(list(np.dstack([x, y])), facecolors=colours_of(parts.labels), linewidths=0)
    )
    size = min(8, 0.8 * size_in_points(ax)[0] / n_branches)
    if size < 4:
        ax.set(xticks=[], xlabel=f"the top {n_branches:,} branches")
        return
    ax.set_xticks(
        places, list(map(sized, parts.labels[firsts], totals[places])), rotation=90, size=size
    )
    ax.set_xlabel("each branch's main cluster (the branch's size)")


def _height_of_cut(linkage: Floats, count: int, leaves: Indices, labels: Indices) -> float | None:
    """Where to cut for these labels, outliers aside. None if no height gives them."""
    if not 1 <= count <= len(linkage) + 1:
        return None
    heights = np.r_[0, linkage[:, 2], linkage[-1, 2] * 1.1]
    below, above = heights[len(linkage) + 1 - count :][:2]
    pairs = np.unique(np.c_[tops_of_cut(linkage, count)[leaves], labels][labels >= 0], axis=0)
    is_one_to_one = len(pairs) == len(set(pairs[:, 0])) == len(set(pairs[:, 1])) == count
    return (below + above) / 2 if is_one_to_one and below < above else None


def _list_clusters(ax: Axes, view: View) -> None:
    shown = np.sort(largest(view.sizes, MOST_LISTED))
    ids, sizes = view.ids[shown], view.sizes[shown]
    handles = [
        Patch(color=colour, label=sized(number, size))
        for number, size, colour in zip(ids, sizes, colours_of(ids), strict=True)
    ]
    title = "cluster (size)" if len(ids) == len(view.ids) else f"{len(ids)} largest (size)"
    ax.legend(
        handles=handles,
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=8,
        title_fontsize=8,
        handlelength=1,
        labelspacing=0.3,
    )
