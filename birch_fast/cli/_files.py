"""Binary input files, each read a batch at a time."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._input import Floats, Table, as_numbers
from ._columns import Column, judge_numbers, judge_text

BATCH_VALUES = 2**20
SAMPLE_ROWS = 1000
PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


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
    n_blank = 0  # rows passed over in the latest scan
    n_rows: int | None = None

    @abstractmethod
    def batches(self, chosen: list[int], with_cells: bool) -> Generator[Batch, None, None]:
        """The rows in order, with the chosen columns as features."""


def batch_rows(n_columns: int) -> int:
    return min(max(BATCH_VALUES // n_columns, 256), 2**18)


def to_numbers(cells: Any, decimal_comma: bool = False) -> Floats:
    """An Arrow array as float64, with NaN for each cell that is not a number."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_temporal(cells.type):
        cells = cells.view(pa.int32() if cells.type.bit_width == 32 else pa.int64())
    if decimal_comma:  # a point would then group thousands: refuse it rather than guess
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    try:
        numbers = cells.cast(pa.float64(), safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        cells = pc.utf8_trim_whitespace(cells.cast(pa.string()))
        numbers = pc.if_else(pc.match_substring_regex(cells, PLAIN_NUMBER), cells, None)
        numbers = numbers.cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read: {error}") from error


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


class ParquetFile(InputFile):
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as file:
            self.n_rows = file.metadata.num_rows
            sample = next(file.iter_batches(SAMPLE_ROWS), None)
        if sample is None:
            raise ValueError(f"{path} has no rows")
        if len(set(sample.column_names)) < sample.num_columns:
            raise ValueError(f"{path} has two columns of one name")
        self.columns = list(map(_judge, sample.column_names, sample.columns))

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        # A file of our own opening, since Arrow would take a path for a URL. The buffer keeps
        # it from reading a whole row group at once.
        with reading(self.path), pa.OSFile(str(self.path.absolute())) as file:
            yield pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False)

    def batches(self, chosen: list[int], with_cells: bool) -> Generator[Batch, None, None]:
        names = {
            at: self.columns[at].name for at in (range(len(self.columns)) if with_cells else chosen)
        }
        start = 1
        with self._open() as file:
            wanted = None if with_cells else list(names.values())
            for batch in file.iter_batches(batch_rows(len(self.columns)), columns=wanted):
                cells = {at: batch.column(name) for at, name in names.items()}
                features = Table([to_numbers(cells[at]) for at in chosen], len(batch), len(chosen))
                yield Batch(features, cells, range(start, start + len(batch)), {})
                start += len(batch)


def _judge(name: str, values: Any) -> Column:
    import pyarrow as pa

    kind, present = values.type, values.drop_null()
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return judge_numbers(name, to_numbers(present), name)
    if kind not in (pa.string(), pa.large_string(), pa.string_view()):
        return Column(name, False, f"of type {kind}")
    looks_numeric = judge_text(name, present.to_pylist(), name).holds_numbers
    return Column(name, False, "numbers stored as text" if looks_numeric else "text")
