"""What every input file offers, and the .npy file."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._input import Table, as_numbers
from ._columns import Column, judge_numbers

BATCH_VALUES = 2**20
SAMPLE_ROWS = 1000


class Batch(NamedTuple):
    features: Table  # NaN where a cell is not a number
    cells: dict[int, Any]  # columns as they came: all of them if asked for, else the chosen
    row_numbers: range | np.ndarray  # as messages give them
    faults: dict[int, str]  # rows that are bad as a whole, and why


class InputFile(ABC):
    path: Path
    columns: list[Column]
    has_names = True
    n_titles = 0
    schema: Any = ()  # Arrow's fields, where the file has types of its own
    n_blank = 0  # rows passed over in the latest scan
    n_rows: int | None = None
    metadata: dict[bytes, bytes] | None = None  # that a Parquet output keeps

    @abstractmethod
    def batches(self, chosen: list[int], with_cells: bool) -> Generator[Batch, None, None]:
        """The rows in order, with the chosen columns as features."""


def batch_rows(n_columns: int) -> int:
    return min(max(BATCH_VALUES // n_columns, 256), 2**18)


class ArrayFile(InputFile):
    """A .npy file, through a memory map."""

    has_names = False

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            array = np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            raise ValueError(f"{path} is not a whole .npy file of numbers: {error}") from error
        with suppress(AttributeError, OSError):  # Linux then reads the file in far longer runs
            array.base.madvise(mmap.MADV_HUGEPAGE)  # type: ignore[union-attr]
        self.array = as_numbers(array[:, None] if array.ndim == 1 else array, str(path))
        if self.array.ndim != 2 or not self.array.shape[1]:
            raise ValueError(f"{path} must hold rows and columns, but its shape is {array.shape}")
        self.n_rows = len(array)
        start = np.array(self.array[: min(SAMPLE_ROWS, batch_rows(self.array.shape[1]))])
        self.columns = [
            judge_numbers(f"column{at + 1}", values, None) for at, values in enumerate(start.T)
        ]

    def table(self, chosen: list[int], rows: slice = slice(None)) -> Table:
        part = np.asarray(self.array[rows])
        whole = chosen == list(range(part.shape[1]))
        return Table(part if whole else [part[:, at] for at in chosen], len(part), len(chosen))

    def batches(self, chosen: list[int], with_cells: bool) -> Generator[Batch, None, None]:
        step = 4 * batch_rows(len(self.columns))
        for start in range(0, len(self.array), step):
            rows = slice(start, start + step)
            cells = np.asarray(self.array[rows]).T
            if with_cells:
                cells = np.ascontiguousarray(cells, cells.dtype.newbyteorder("="))
            numbers = range(start + 1, start + step + 1)
            yield Batch(self.table(chosen, rows), dict(enumerate(cells)), numbers, {})
