"""Pictures of a fitted model, on matplotlib.

Each function takes a `Birch`, a `compat.Birch` or a `Clustering`, and returns the axes it drew on.
A cluster's colour follows from its id alone, so it is the same in every picture. Outliers are grey.
"""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection
from matplotlib.colors import hsv_to_rgb
from matplotlib.patches import Patch

from ._clustering import Clustering, model_of
from ._global.dendrogram import tops_of_cut
from ._input import Floats, Indices, Matrix, read_table
from ._summary import ClusterSummary, printable
from ._tree import CFTree, summary_of

__all__ = ["clusters", "dendrogram", "profile", "subclusters", "tree"]

MOST_POINTS = 20000
MOST_NUMBERED = 40
MOST_LISTED = 20  # clusters in a legend
MOST_PROFILED = 30, 12  # clusters and features
MOST_LETTERS = 48  # along an axis
# Twenty colours less the greys, which are for outliers
_PALETTE = np.array(colormaps["tab20"](np.r_[0:14:2, 16, 18, 1:14:2, 17, 19]))
_GREY = (0.55, 0.55, 0.55, 1.0)
_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # a $ stays a $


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
    view = _View(model)
    if X is None:
        points, labels, weights = view.stand_ins()
        sizes = np.minimum(4 + 16 * weights / weights.mean(), 200)
    else:
        points, labels = view.sample(X)
        sizes = np.full(len(points), np.clip(20000 / max(len(points), 1), 2, 20))
    plane, ax = _Plane(view), _axes(ax)
    places = plane.project(points)
    if view.tree.n_features == 1:
        places[:, 1] = np.random.default_rng(0).random(len(places))
    order = np.argsort(labels >= 0, kind="stable")  # outliers go underneath
    ax.scatter(
        places[order, 0], places[order, 1], s=sizes[order], c=_colours(labels[order]), alpha=0.6,
        linewidths=0, rasterized=True,
    )  # fmt: skip
    plane.annotate(ax, _counted(len(view.ids), "cluster"), places, labels)
    return ax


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
    view = _View(model)
    features, plane, ax = view.subclusters, _Plane(view), _axes(ax)
    shown = _largest(features.weights, MOST_POINTS)
    centers, colours = plane.project(features.centers[shown]), _colours(view.labels[shown])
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
        ax, _some_of(len(shown), len(view.tree), "subcluster"), centers, view.labels[shown]
    )
    return ax


def profile(model: Any, ax: Axes | None = None) -> Axes:
    """Draw how each cluster differs from the whole, feature by feature.

    A cell holds the centre from `model.summary()`, in the input's units. Its colour is the
    difference from the mean of all clusters in scaled units, which is what the clustering saw.
    The 30 largest clusters are shown, and the 12 features with the largest shares of the variance
    between the centres.

    Parameters
    ----------
    model : Birch, compat.Birch or Clustering
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure that suits the table.

    Returns
    -------
    matplotlib.axes.Axes
    """
    view = _View(model)
    table = view.summary()
    if not table["size"].any():
        raise ValueError("this model has no cluster to describe: every row is an outlier")
    rows = np.sort(_largest(table["size"], MOST_PROFILED[0]))
    names = list(table.feature_shares)[: MOST_PROFILED[1]]
    scales = dict(zip(list(table)[-view.tree.n_features :], view.preprocessor.scale, strict=True))
    centers = np.column_stack([table[name] for name in names])
    mean = table["share"] @ centers
    values = np.vstack([mean, centers[rows]])
    differences = (values - mean) / [scales[name] for name in names]

    ax = _axes(ax, (max(3.4 + 0.65 * len(names), 6.4), max(2.2 + 0.26 * len(values), 3.6)))
    # Centres that differ by much less than the rows' spread, as those of nested rings, stay pale.
    spread = np.sqrt(table["share"] @ table["radius"] ** 2 / len(scales))
    limit = max(np.abs(differences).max(), spread) or 1
    image = ax.imshow(
        differences, "RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest"
    )
    ax.figure.colorbar(image, ax=ax, label="centre minus mean, in scaled units")
    _write_cells(ax, values, np.abs(differences) > 0.6 * limit)
    headings = [
        f"{_as_label(name, MOST_LETTERS // 2)} ({table.feature_shares[name]:.0%})" for name in names
    ]
    ax.set_xticks(
        range(len(names)),
        headings,
        rotation=35,
        ha="right",
        rotation_mode="anchor",
        size=8,
        **_AS_TEXT,
    )
    ids, sizes = table["cluster"][rows], table["size"][rows]
    ax.set_yticks(
        range(len(values)), [_sized("all", table["size"].sum()), *map(_sized, ids, sizes)], size=8
    )
    # A swatch beside each row ties it to the other pictures.
    ax.barh(
        np.arange(1, len(values)),
        0.03,
        1,
        -0.035,
        color=_colours(ids),
        transform=ax.get_yaxis_transform(),
        clip_on=False,
    )
    ax.tick_params("y", length=0, pad=4 + 0.04 * _size_in_points(ax)[0])
    ax.axhline(0.5, color="black", linewidth=0.8)
    ax.set(
        xlim=(-0.5, len(names) - 0.5), ylim=(len(values) - 0.5, -0.5), ylabel="cluster (size)",
        xlabel="feature (share of the variance between centres)",
        title=f"{_some_of(len(rows), len(table['size']), 'cluster')}, "
        f"by {_some_of(len(names), len(scales), 'feature')}",
    )  # fmt: skip
    return ax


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
    view = _View(model)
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

    ax, top = _axes(ax, (9, 5)), linkage[:, 2].max() or 1
    _draw_links(ax, linkage, branches, parts)
    _draw_parts(ax, parts, n_branches, 0.06 * top)
    title = f"Dendrogram and {_counted(count, 'cluster')}, which no single cut gives"
    if (cut := _height_of_cut(linkage, count, leaves, labels)) is not None:
        ax.axhline(cut, color="black", linestyle="--", linewidth=0.8)
        title = f"Dendrogram, cut into {_counted(count, 'cluster')}"
    ax.set(title=title, xlim=(-1, n_branches), ylim=(-0.07 * top, 1.1 * top))
    is_by_density = model_of(view.clustering).parameters.form == "any"
    ax.set_ylabel("order of merging, not a distance" if is_by_density else "height")
    _list_clusters(ax, view)
    return ax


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
    cf_tree, ax = _unwrapped(model)[0], _axes(ax)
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
    ax.set_title(f"CF-tree: {_counted(len(cf_tree), 'subcluster')}, {_counted(len(x), 'node')}")
    return ax


def _unwrapped(model: Any) -> tuple[CFTree, Clustering | None]:
    """A model's tree and its `Clustering`, which a bare tree and the drop-in lack."""
    found, clustering = model, None
    if isinstance(model, Clustering):
        found, clustering = model.tree, model
    elif hasattr(model, "n_features_in_"):  # an estimator, so scikit-learn is imported already
        from . import _estimator, compat

        if isinstance(model, compat.Birch):
            found = compat.tree_of(model)
        elif isinstance(model, _estimator.Birch):
            return _unwrapped(_estimator.clustering_of(model))
    if not isinstance(found, CFTree) or not len(found):
        raise ValueError(
            f"plot needs a fitted model from birch_fast, which this {type(model).__name__} is not"
        )
    return found, clustering


class _View:
    """The subclusters and clusters of any kind of model, in scaled units."""

    def __init__(self, model: Any) -> None:
        self.tree, self.clustering = _unwrapped(model)
        self.model = self.clustering or model
        self.subclusters = summary_of(self.tree).snapshot().subclusters
        self.preprocessor = summary_of(self.tree).preprocessor
        if self.clustering is not None:
            self.labels, names = self.clustering.subcluster_labels, self.clustering.feature_names
            centers = self.clustering.centers / self.preprocessor.scale
            sizes = self.clustering.weights
        else:
            labels = getattr(model, "subcluster_labels_", np.zeros(len(self.tree)))
            self.labels, names = labels.astype(np.intp), getattr(model, "feature_names_in_", None)
            self._pooled = self.subclusters.pooled(self.labels, int(self.labels.max()) + 1)
            centers, sizes, _ = self._pooled
        self.names = (
            [f"x{at}" for at in range(self.tree.n_features)] if names is None else list(names)
        )
        self.ids = np.flatnonzero(~np.isnan(centers[:, 0]))  # a stream may have retired some
        self.centers, self.sizes = centers[self.ids], sizes[self.ids]

    def summary(self) -> ClusterSummary:
        if self.clustering is not None:
            return self.clustering.summary()
        self._require_clusters()
        pooled, scale = self._pooled, self.preprocessor.scale
        return ClusterSummary(
            self.names, pooled.centers * scale, scale, pooled.weights, pooled.radii
        )

    def stand_ins(self) -> tuple[Floats, Indices, Floats]:
        """Points, labels and weights: the subclusters, and each cluster that has none."""
        lacking = ~np.isin(self.ids, self.labels) & (self.sizes > 0)
        return (
            np.r_[self.subclusters.centers, self.centers[lacking]],
            np.r_[self.labels, self.ids[lacking]],
            np.r_[self.subclusters.weights, self.sizes[lacking]],
        )

    def sample(self, X: Matrix) -> tuple[Floats, Indices]:
        """Some of the rows, and their labels."""
        self._require_clusters()
        X = _sample(X)
        labels, rows = self.model.predict(X), self.preprocessor.rows(read_table(X))
        is_whole = rows.row_weights(0, len(rows)) > 0  # a skipped row has no place to be drawn at
        return rows.to_array()[is_whole], labels[is_whole]

    def _require_clusters(self) -> None:
        if isinstance(self.model, CFTree):
            raise ValueError("a CFTree has no clusters: plot the result of its cluster method")


class _Plane:
    """Where points are drawn: in the input's own units, or above two features on principal axes."""

    def __init__(self, view: _View) -> None:
        features, d = view.subclusters, view.tree.n_features
        self.origin, self.stretch = np.zeros(d), np.ones(2)
        self.is_numbered = len(view.ids) <= MOST_NUMBERED and not isinstance(view.model, CFTree)
        if d <= 2:
            self.stretch[:d] = view.preprocessor.scale
            self.axes = np.eye(d, 2) * self.stretch
            self.names = [_as_label(name, MOST_LETTERS) for name in view.names]
            return
        self.origin = np.average(features.centers, axis=0, weights=features.weights)
        # A thousand subclusters settle two axes.
        centers, weights, _ = features.subset(slice(None, None, -(-len(view.tree) // 1000)))
        spread = (centers - self.origin) * np.sqrt(weights)[:, None]
        if d > len(spread):  # the same two axes, without factoring a very wide matrix
            spread = np.linalg.eigh(spread @ spread.T)[1][:, -2:].T @ spread
        # The row of zeros gives a lone subcluster its second axis.
        axes = np.linalg.svd(np.r_[spread, np.zeros((1, d))], full_matrices=False)[2][:2]
        axes *= np.sign(axes[[0, 1], np.abs(axes).argmax(axis=1)])[:, None]  # LAPACK's is arbitrary
        self.axes = axes.T
        self.names = [
            f"{ordinal} principal axis\n{_leading_terms(axis, view.names)}"
            for ordinal, axis in zip(("first", "second"), axes, strict=True)
        ]

    def project(self, points: Floats) -> Floats:
        return (points - self.origin) @ self.axes

    def annotate(self, ax: Axes, title: str, places: Floats, labels: Indices) -> None:
        """Write the title, the axes' names and the ids of the clusters among the points drawn."""
        ax.set_title(f"{title}; outliers in grey" if np.any(labels < 0) else title)
        for axis, name in zip((ax.xaxis, ax.yaxis), self.names, strict=False):
            axis.set_label_text(name, **_AS_TEXT)
        if len(self.names) == 1:
            ax.set_yticks([])
        ids = np.unique(labels[labels >= 0]) if self.is_numbered else labels[:0]
        for number, colour in zip(ids, _colours(ids), strict=True):
            own = places[labels == number]
            x, y = own[_anchor(own / self.stretch)]
            box = {"boxstyle": "circle,pad=0.2", "fc": (1, 1, 1, 0.8), "ec": colour}
            ax.text(x, y, str(number), ha="center", va="center", size=8, color="black", bbox=box)


def _anchor(places: Floats) -> int:
    """The most central point of the denser half. A ring's centre may lie in another cluster."""
    step = -(-len(places) // 300)
    some = places[::step]
    reaches = np.quantile(np.linalg.norm(some[:, None] - some, axis=2), 0.1, axis=1)
    offsets = np.linalg.norm(some - np.median(some, axis=0), axis=1)
    return step * int(np.where(reaches <= np.median(reaches), offsets, np.inf).argmin())


def _leading_terms(axis: Floats, names: list[str]) -> str:
    """An axis as the largest terms that fit on a line, like "0.80 price - 0.55 age + ..."."""
    text, rest = "", 1.0
    for at in _largest(np.abs(axis), 3):
        name = _as_label(names[at], MOST_LETTERS // 2)
        term = f" {'-' if axis[at] < 0 else '+'} {abs(axis[at]):.2f} {name}"
        if rest < 0.01 or len(text + term) > MOST_LETTERS:
            break
        text, rest = text + term, rest - axis[at] ** 2
    return text.removeprefix(" + ") + " + ..." * bool(rest >= 0.01)


def _cell_texts(column: Floats) -> list[str]:
    """With the decimals that it takes to tell the values apart, as for latitudes in one town."""
    largest, span = np.abs(column).max(), np.ptp(column)
    if not 1e-3 < largest < 1e10 or span < 1e-9 * largest:
        return list(map(_number, column))
    decimals = max(2 - int(np.floor(np.log10(span))), 0)
    return [f"{value:z,.{decimals}f}" for value in column]


def _write_cells(ax: Axes, values: Floats, is_dark: np.ndarray) -> None:
    """Write each value in its cell, unless the axes are too small for that to be legible."""
    texts = list(map(_cell_texts, values.T))
    width, height = _size_in_points(ax) / values.shape[::-1]
    size = min(8, height, 1.6 * width / max(len(text) for column in texts for text in column))
    if size < 4:
        return
    for (y, x), dark in np.ndenumerate(is_dark):
        colour = "white" if dark else "black"
        ax.text(
            x, y, texts[x][y], ha="center", va="center", size=size, color=colour, in_layout=False
        )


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
            colours.append((0, 0, 0, 1) if len(ids) > 1 else _colours(np.array([*ids, -1]))[0])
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
        PolyCollection(list(np.dstack([x, y])), facecolors=_colours(parts.labels), linewidths=0)
    )
    size = min(8, 0.8 * _size_in_points(ax)[0] / n_branches)
    if size < 4:
        ax.set(xticks=[], xlabel=f"the top {n_branches:,} branches")
        return
    ax.set_xticks(
        places, list(map(_sized, parts.labels[firsts], totals[places])), rotation=90, size=size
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


def _list_clusters(ax: Axes, view: _View) -> None:
    shown = np.sort(_largest(view.sizes, MOST_LISTED))
    ids, sizes = view.ids[shown], view.sizes[shown]
    handles = [
        Patch(color=colour, label=_sized(number, size))
        for number, size, colour in zip(ids, sizes, _colours(ids), strict=True)
    ]
    title = "cluster (size)" if len(ids) == len(view.ids) else f"{len(ids)} largest (size)"
    ax.legend(
        handles=handles, title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False,
        fontsize=8, title_fontsize=8, handlelength=1, labelspacing=0.3,
    )  # fmt: skip


def _axes(ax: Axes | None, inches: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # a caller with its own axes may want no window system

    return pyplot.subplots(figsize=inches, layout="constrained")[1]


def _size_in_points(ax: Axes) -> Floats:
    return np.array(ax.bbox.size) * 72 / ax.figure.dpi


def _colours(labels: Indices) -> Floats:
    """Past the palette, steps by irrational fractions keep each id's colour its own."""
    steps = labels[:, None] * np.array([0.6180339887, 0.4142135624, 0.7320508076]) % 1
    colours = np.c_[hsv_to_rgb((0, 0.45, 0.55) + steps * (1, 0.5, 0.4)), np.ones(len(labels))]
    is_early = labels < len(_PALETTE)
    colours[is_early] = _PALETTE[labels[is_early]]
    colours[labels < 0] = _GREY
    return colours


def _largest(values: Floats, count: int) -> Indices:
    return np.argsort(-values, kind="stable")[:count]


def _as_label(name: str, most_letters: int) -> str:
    """Control characters are escaped, as SVG cannot hold them. A long name keeps both its ends."""
    text, half = printable(name), most_letters // 2
    return text if len(text) <= most_letters else f"{text[:half]}…{text[1 - half :]}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e10 else f"{value:.3g}"


def _sized(name: object, size: float) -> str:
    return f"{name} ({_number(size)})"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _some_of(shown: int, count: int, noun: str) -> str:
    return f"{shown:,} of " * (shown < count) + _counted(count, noun)


def _sample(X: Matrix) -> Matrix:
    """The same rows on every call, in a container of the same kind."""
    table = read_table(X)
    count = min(MOST_POINTS, max(2**24 // table.n_features, 100))  # they will be made dense
    if table.n_rows <= count:
        return X
    rows = np.sort(np.random.default_rng(0).choice(table.n_rows, count, replace=False))
    if hasattr(type(X), "tocsr"):
        return X.tocsr()[rows]
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if table.is_sliced:  # it may take nothing but slices
        return np.concatenate(
            [
                block.data[np.isin(np.arange(block.n_rows) + block.first_row, rows)]
                for block in table.blocks()
            ]
        )
    if hasattr(type(X), "column_names"):  # Arrow
        return X.take(rows)
    return X[rows] if hasattr(type(X), "get_columns") else table.data[rows]
