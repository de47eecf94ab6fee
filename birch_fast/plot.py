"""Pictures of a fitted model, on matplotlib.

Each function takes a `Birch`, a `compat.Birch` or a `Clustering`, and returns the axes it drew on.
Above two features, positions are projected on the subclusters' first two principal axes.
"""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection

from ._input import Floats, Indices, Matrix, read_table
from ._tree import CFTree, summary_of

__all__ = ["clusters", "dendrogram", "subclusters", "tree"]

MOST_POINTS = 20000
MOST_NUMBERED = 40
# Twenty colours less the greys, which are for outliers
_PALETTE = np.array(colormaps["tab20"](np.r_[0:14:2, 16, 18, 1:14:2, 17, 19]))
_GREY = (0.55, 0.55, 0.55, 1.0)


def clusters(model: Any, X: Matrix = None, ax: Axes | None = None) -> Axes:
    """The rows of X, sampled if many, coloured by cluster. Without X, the subclusters."""
    if isinstance(X, Axes):
        X, ax = None, X
    view, ax = _View(model), _axes(ax)
    if X is None:
        points, labels = view.subclusters.centers, view.labels
        sizes: Any = 4 + 16 * view.tree.weights / view.tree.weights.mean()
    else:
        sample = _sample(X)
        points = view.preprocessor.rows(read_table(sample)).to_array()
        labels, sizes = model.predict(sample), np.clip(20000 / max(len(points), 1), 2, 20)
    x, y = view.project(points).T
    ax.scatter(
        x, y, s=np.minimum(sizes, 200), c=_colours(labels), alpha=0.6,
        linewidths=0, rasterized=True,
    )  # fmt: skip
    count = int(view.labels.max()) + 1
    pooled = view.subclusters.pooled(view.labels, count)
    for number, center in enumerate(view.project(pooled.centers) if count <= MOST_NUMBERED else ()):
        if pooled.weights[number]:
            box = {
                "boxstyle": "circle,pad=0.2",
                "facecolor": "white",
                "alpha": 0.8,
                "linewidth": 0.5,
            }
            ax.text(center[0], center[1], str(number), ha="center", va="center", size=8, bbox=box)
    return view.finish(ax, f"{count} clusters")


def subclusters(model: Any, ax: Axes | None = None) -> Axes:
    """Each subcluster as a circle of its radius, coloured by cluster. Takes a `CFTree` too."""
    view, ax = _View(model), _axes(ax)
    features = view.subclusters
    shown = np.argsort(-features.weights, kind="stable")[:MOST_POINTS]
    centers, colours = view.project(features.centers[shown]), _colours(view.labels[shown])
    widths, heights = 2 * features.radii[shown] * view.stretch[:, None]
    ax.add_collection(
        EllipseCollection(
            widths, heights, 0, units="xy", offsets=centers, offset_transform=ax.transData,
            facecolors=colours * (1, 1, 1, 0.15), edgecolors=colours, linewidths=0.6,
        )
    )  # fmt: skip
    ax.scatter(centers[:, 0], centers[:, 1], s=1, c=colours, linewidths=0)
    margins = np.c_[widths, heights] / 2
    ax.update_datalim(np.r_[centers - margins, centers + margins])
    ax.autoscale_view()
    ax.set_aspect(view.stretch[0] / view.stretch[1], adjustable="datalim")
    return view.finish(ax, f"{len(features.weights):,} subclusters")


def dendrogram(model: Any, ax: Axes | None = None, n_branches: int = 60) -> Axes:
    """The top of Phase 3's dendrogram, with the height of the cut."""
    from scipy.cluster import hierarchy  # scikit-learn brings SciPy

    linkage = _attribute(model, "linkage_matrix")
    if linkage is None or not len(linkage):
        raise ValueError(
            "this model has no dendrogram: it needs a linkage over two or more subclusters"
        )
    ax, count = _axes(ax), _attribute(model, "n_clusters")
    heights = np.r_[0, linkage[:, 2], linkage[-1, 2] * 1.1]
    cut = heights[len(linkage) + 1 - count :][:2].mean()
    hierarchy.dendrogram(
        linkage, max(n_branches, min(2 * count, 300)), "lastp", color_threshold=cut, ax=ax,
        above_threshold_color="0.4", no_labels=True,
    )  # fmt: skip
    ax.axhline(cut, color="black", linestyle="--", linewidth=0.8)
    ax.set(title=f"Dendrogram, cut into {count} clusters", xlabel="subclusters", ylabel="height")
    return ax


def tree(model: Any, ax: Axes | None = None) -> Axes:
    """The CF-tree's nodes, sized by weight and shaded by their entries. Takes a `CFTree` too."""
    cf_tree, ax = _View(model).tree, _axes(ax)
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
    ax.set_title(f"CF-tree: {len(cf_tree):,} subclusters in {len(levels[-1]):,} leaves")
    return ax


class _View:
    """A model's tree and labels, and the plane to draw them in."""

    def __init__(self, model: Any) -> None:
        found = model if isinstance(model, CFTree) else _attribute(model, "tree")
        if hasattr(model, "root_"):  # the drop-in, so scikit-learn is imported already
            from .compat import tree_of

            found = tree_of(model)
        if not found:
            raise ValueError("plot needs a fitted model")
        self.tree: CFTree = found
        self.subclusters = summary_of(found).snapshot().subclusters
        self.preprocessor = summary_of(found).preprocessor
        labels = _attribute(model, "subcluster_labels")
        self.labels = (
            np.zeros(len(self.tree), np.intp) if labels is None else labels.astype(np.intp)
        )
        features, d = self.subclusters, self.tree.n_features
        names = _attribute(model, "feature_names_in")
        self.names = [f"feature {at}" for at in range(min(d, 2))] if names is None else list(names)
        self.origin, self.stretch = np.zeros(d), np.ones(2)
        if d <= 2:  # in the input's own units
            self.stretch[:d] = self.preprocessor.scale
            self.axes = np.eye(d, 2) * self.stretch
            return
        self.names = ["first principal axis", "second principal axis"]
        self.origin = np.average(features.centers, axis=0, weights=features.weights)
        centers, weights, _ = features.subset(slice(None, None, -(-len(self.tree) // 1000)))
        spread = (centers - self.origin) * np.sqrt(weights)[:, None]
        self.axes = np.linalg.svd(np.r_[spread, np.zeros((1, d))], full_matrices=False)[2][:2].T

    def project(self, points: Floats) -> Floats:
        return (points - self.origin) @ self.axes

    def finish(self, ax: Axes, title: str) -> Axes:
        ax.set_title(title)
        for axis, name in zip((ax.xaxis, ax.yaxis), self.names, strict=False):
            axis.set_label_text(name, parse_math=False, usetex=False)  # a $ stays a $
        return ax


def _attribute(model: Any, name: str) -> Any:
    """A fitted value of an estimator or of a `Clustering`, or None."""
    return getattr(model, f"{name}_" if hasattr(model, "get_params") else name, None)


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _colours(labels: Indices) -> Floats:
    return np.where((labels < 0)[:, None], _GREY, _PALETTE[labels % len(_PALETTE)])


def _sample(X: Matrix) -> Matrix:
    table = read_table(X)
    count = min(MOST_POINTS, max(2**24 // table.n_features, 100))
    if table.n_rows <= count:
        return X
    rows = np.sort(np.random.default_rng(0).choice(table.n_rows, count, replace=False))
    if hasattr(type(X), "tocsr"):
        return X.tocsr()[rows]
    return (
        X.iloc[rows]
        if hasattr(X, "iloc")
        else X[rows]
        if hasattr(X, "shape")
        else np.array(X)[rows]
    )
