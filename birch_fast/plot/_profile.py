"""The picture of the clusters' centres as a shaded table."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._input import Floats
from ._axes import axes_or_new, size_in_points
from ._colours import colours_of
from ._labels import AS_TEXT, as_label, as_number, sized, some_of
from ._limits import MOST_LETTERS, MOST_PROFILED, largest
from ._view import View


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
    view = View(model)
    table = view.summary()
    if not table["size"].any():
        raise ValueError("this model has no cluster to describe: every row is an outlier")
    rows = np.sort(largest(table["size"], MOST_PROFILED[0]))
    names = list(table.feature_shares)[: MOST_PROFILED[1]]
    scales = dict(zip(list(table)[-view.tree.n_features :], view.preprocessor.scale, strict=True))
    centers = np.column_stack([table[name] for name in names])
    mean = table["share"] @ centers
    values = np.vstack([mean, centers[rows]])
    differences = (values - mean) / [scales[name] for name in names]

    ax = axes_or_new(ax, (max(3.4 + 0.65 * len(names), 6.4), max(2.2 + 0.26 * len(values), 3.6)))
    # Centres that differ by much less than the rows' spread, as those of nested rings, stay pale.
    spread = np.sqrt(table["share"] @ table["radius"] ** 2 / len(scales))
    limit = max(np.abs(differences).max(), spread) or 1
    image = ax.imshow(
        differences, "RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest"
    )
    ax.figure.colorbar(image, ax=ax, label="centre minus mean, in scaled units")
    _write_cells(ax, values, np.abs(differences) > 0.6 * limit)
    headings = [
        f"{as_label(name, MOST_LETTERS // 2)} ({table.feature_shares[name]:.0%})" for name in names
    ]
    ax.set_xticks(
        range(len(names)),
        headings,
        rotation=35,
        ha="right",
        rotation_mode="anchor",
        size=8,
        **AS_TEXT,
    )
    ids, sizes = table["cluster"][rows], table["size"][rows]
    ax.set_yticks(
        range(len(values)), [sized("all", table["size"].sum()), *map(sized, ids, sizes)], size=8
    )
    # A swatch beside each row ties it to the other pictures.
    ax.barh(
        np.arange(1, len(values)),
        0.03,
        1,
        -0.035,
        color=colours_of(ids),
        transform=ax.get_yaxis_transform(),
        clip_on=False,
    )
    ax.tick_params("y", length=0, pad=4 + 0.04 * size_in_points(ax)[0])
    ax.axhline(0.5, color="black", linewidth=0.8)
    ax.set(
        xlim=(-0.5, len(names) - 0.5), ylim=(len(values) - 0.5, -0.5), ylabel="cluster (size)",
        xlabel="feature (share of the variance between centres)",
        title=f"{some_of(len(rows), len(table['size']), 'cluster')}, "
        f"by {some_of(len(names), len(scales), 'feature')}",
    )  # fmt: skip
    return ax


def _cell_texts(column: Floats) -> list[str]:
    """With the decimals that it takes to tell the values apart, as for latitudes in one town."""
    magnitude, span = np.abs(column).max(), np.ptp(column)
    if not 1e-3 < magnitude < 1e10 or span < 1e-9 * magnitude:
        return list(map(as_number, column))
    decimals = max(2 - int(np.floor(np.log10(span))), 0)
    return [f"{value:z,.{decimals}f}" for value in column]


def _write_cells(ax: Axes, values: Floats, is_dark: np.ndarray) -> None:
    """Write each value in its cell, unless the axes are too small for that to be legible."""
    texts = list(map(_cell_texts, values.T))
    width, height = size_in_points(ax) / values.shape[::-1]
    size = min(8, height, 1.6 * width / max(len(text) for column in texts for text in column))
    if size < 4:
        return
    for (y, x), dark in np.ndenumerate(is_dark):
        colour = "white" if dark else "black"
        ax.text(
            x, y, texts[x][y], ha="center", va="center", size=size, color=colour, in_layout=False
        )
