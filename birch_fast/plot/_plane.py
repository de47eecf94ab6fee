"""The plane that rows and subclusters are projected on, and what is written on it."""

import numpy as np
from matplotlib.axes import Axes

from .._input import Floats, Indices
from .._tree import CFTree
from ._colours import colours_of
from ._labels import AS_TEXT, as_label
from ._limits import MOST_LETTERS, MOST_NUMBERED, largest
from ._view import View


class Plane:
    """Where points are drawn: in the input's own units, or above two features on principal axes."""

    def __init__(self, view: View) -> None:
        features, d = view.subclusters, view.tree.n_features
        self.origin, self.stretch = np.zeros(d), np.ones(2)
        self.is_numbered = len(view.ids) <= MOST_NUMBERED and not isinstance(view.model, CFTree)
        if d <= 2:
            self.stretch[:d] = view.preprocessor.scale
            self.axes = np.eye(d, 2) * self.stretch
            self.names = [as_label(name, MOST_LETTERS) for name in view.names]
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
            axis.set_label_text(name, **AS_TEXT)
        if len(self.names) == 1:
            ax.set_yticks([])
        ids = np.unique(labels[labels >= 0]) if self.is_numbered else labels[:0]
        for number, colour in zip(ids, colours_of(ids), strict=True):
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
    for at in largest(np.abs(axis), 3):
        name = as_label(names[at], MOST_LETTERS // 2)
        term = f" {'-' if axis[at] < 0 else '+'} {abs(axis[at]):.2f} {name}"
        if rest < 0.01 or len(text + term) > MOST_LETTERS:
            break
        text, rest = text + term, rest - axis[at] ** 2
    return text.removeprefix(" + ") + " + ..." * bool(rest >= 0.01)
