"""Rows of known shape and numeric type, still where the user keeps them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._runtime import core
from .._tuning import BLOCK_VALUES, HDF5_BLOCK_VALUES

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
    is_vectors: bool = False  # the rows were the cells of one column
    is_sliced: bool = False  # `data` is an array that stays on disk until it is sliced

    @property
    def names(self) -> list[str] | None:
        is_named = self.labels and all(isinstance(label, str) for label in self.labels)
        return self.labels if is_named else None

    def rows(
        self, divisors: Floats | None = None, normalize: bool = False,
        missing: core.Missing = core.Missing.REFUSE, fill: Floats | None = None,
    ) -> core.Rows:  # fmt: skip
        data = self.loaded().data if self.is_sliced else self.data
        return core.Rows(
            data, self.n_rows, self.n_features, self.weights, divisors, normalize, self.first_row,
            missing, fill, self.names,
        )  # fmt: skip

    def blocks(self) -> Iterator["Table"]:
        """The table itself, unless it must be read a block at a time."""
        if not self.is_sliced:
            yield self
            return
        chunks = getattr(self.data, "chunks", None)  # a block of whole chunks unpacks each once
        chunk = chunks[0] if isinstance(chunks, tuple) and isinstance(chunks[0], int) else 1
        n_values = HDF5_BLOCK_VALUES if hasattr(self.data, "read_direct") else BLOCK_VALUES
        step = max(min(n_values // self.n_features, self.n_rows // 2) // chunk, 1) * chunk
        for start in range(0, max(self.n_rows, 1), step):
            data = self.data[start : min(start + step, self.n_rows)]
            data = data.compute() if hasattr(data, "__dask_graph__") else data
            if np.ma.is_masked(data):
                row, column = np.argwhere(data.mask)[0]
                raise ValueError(masked_message(start + row, column))
            data = np.asarray(data)
            weights = None if self.weights is None else self.weights[start : start + step]
            yield Table(data, len(data), self.n_features, weights, None, self.is_float32, start)

    def loaded(self) -> "Table":
        """A sliced table, read whole."""
        data = np.concatenate([block.data for block in self.blocks()])
        return Table(data, self.n_rows, self.n_features, self.weights)

    @property
    def nbytes(self) -> int:
        if self.is_sliced:
            return 8 * self.n_rows * self.n_features
        if isinstance(self.data, np.ndarray):
            return self.data.nbytes
        return sum(array.nbytes for array in self.data)

    def copied(self, spare: "Table | None", pool: core.ThreadPool) -> "Table":
        """A table that the user's later changes do not reach. It may take over `spare`'s memory."""
        data, room = self.data, spare and spare.data
        if isinstance(data, list | tuple):
            data = type(data)(map(np.array, data))
        elif self.is_sliced:
            data = self.loaded().data
        elif isinstance(room, np.ndarray) and (room.shape, room.dtype) == (data.shape, data.dtype):
            core.copy_array(room, data, pool)
            data = room
        else:
            data = np.array(data)
        weights = None if self.weights is None else self.weights.copy()
        return Table(data, self.n_rows, self.n_features, weights)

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
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


def masked_message(row: int, column: int) -> str:
    return (
        f"X contains a masked value at row {row}, column {column}. "
        "To treat such values as missing, fill them with NaN and set missing='skip' or 'mean'"
    )
