"""Rows of known shape and numeric type, still where the user keeps them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._runtime import core

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Matrix = Any  # an array, a list of rows, a data frame, an Arrow table or a SciPy sparse matrix


@dataclass
class Table:
    data: Any  # as `core.Rows` takes it
    n_rows: int
    n_features: int
    weights: Floats | None = None
    labels: list[Any] | None = None  # of a frame's columns
    is_float32: bool = False
    first_row: int = 0  # the number that messages give row 0

    @property
    def names(self) -> list[str] | None:
        is_named = self.labels and all(isinstance(label, str) for label in self.labels)
        return self.labels if is_named else None

    def rows(self, divisors: Floats | None = None, normalize: bool = False) -> core.Rows:
        return core.Rows(
            self.data, self.n_rows, self.n_features, self.weights, divisors, normalize,
            self.first_row,
        )  # fmt: skip

    def require_names(self, names: list[str] | None) -> None:
        if names and self.names and self.names != names:
            raise ValueError(f"X has the columns {self.names}, but the model's are {names}")

    def require_rows(self) -> None:
        if self.n_rows == 0:
            raise ValueError(
                f"X has 0 sample(s) (shape=(0, {self.n_features})) while a minimum of 1 is required"
            )
        if self.weights is not None and not self.weights.any():
            raise ValueError("every sample_weight is zero, which leaves no rows")


def rows_of(points: Floats, weights: Floats | None = None) -> core.Rows:
    """Centres as rows to search with."""
    return Table(points, len(points), points.shape[1], weights).rows()


def read_only(array: Floats) -> Floats:
    array.flags.writeable = False
    return array


def in_c_layout(array: NDArray[Any]) -> NDArray[Any]:
    """Arrays that come by pickle can be views into a message, at any address."""
    return np.require(array, requirements=["C", "A"])
