"""Several input files as one table, with the columns chosen and bad cells dealt with."""

import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._input import Batches, InMemory, Table
from .._runtime import core
from ._columns import choose_columns, find_columns, is_number_like
from ._files import ArrayFile, Batch, InputFile
from ._numbers import MISSING, holds_words

IN_MEMORY_VALUES = 2**23  # a table up to this size is read once and kept: 67 MB
IN_MEMORY_VECTOR_VALUES = 2**27  # 537 MB in float32: many clusters gain most from rows at hand


class Part(NamedTuple):
    features: Table  # of the good rows
    good: np.ndarray | None  # which rows those are; None if all
    cells: list[Any] | None  # every column of every row, in the first file's order
    numbers: list[Any]  # the features of every row, column by column, where cells are text


class Dataset:
    def __init__(
        self, options: Namespace, missing: str, names: list[str] | None = None, count: int = 0
    ) -> None:
        """`names` and `count` describe the features of a model that the columns must match."""
        self._skips_bad_rows, self._missing = options.skip_bad_rows, missing
        self._drops_rows = options.skip_bad_rows or missing == "skip"
        self._kept: list[Part] = []  # the whole table, where it fits in memory
        self.files = [file for path in options.inputs for file in open_files(Path(path), options)]
        first = self.files[0]
        names = names if first.has_names else None
        self._chosen = [choose_columns(first.columns, options.columns, names, count, first.path)]
        columns = [first.columns[at] for at in self._chosen[0]]
        self.names = [name for column in columns for name in column.feature_names]
        self.is_vectors = len(columns) == 1 and columns[0].width > 1
        self._unused = "beside the vectors" if self.is_vectors else "not asked for"
        for file in self.files[1:]:
            if not (file.has_names and first.has_names) and len(file.columns) != len(first.columns):
                raise ValueError(f"{file.path} and {first.path} differ in their number of columns")
            self._chosen.append(self._like_first(file, self._chosen[0]))
            if [file.columns[at].width for at in self._chosen[-1]] != [c.width for c in columns]:
                raise ValueError(f"{file.path} and {first.path} have vectors of different lengths")
        lengths = [file.n_rows for file in self.files]
        self.n_rows = None if None in lengths else sum(filter(None, lengths))

    @property
    def left_out(self) -> dict[str, str]:
        """Each unused column, and why."""
        chosen, known = (
            set(self._chosen[0]),
            {column.name.casefold() for column in self.files[0].columns},
        )
        reasons = {
            column.name: column.left_out or self._unused
            for at, column in enumerate(self.files[0].columns)
            if at not in chosen
        }
        for file in filter(lambda file: file.has_names and self.files[0].has_names, self.files):
            extra = (column.name for column in file.columns if column.name.casefold() not in known)
            reasons |= dict.fromkeys(extra, "not in the first file")
        return reasons

    def cell_orders(self) -> list[list[int]]:
        """For each file, where it keeps the first file's columns."""
        first = self.files[0]
        for file in self.files:
            if len(file.columns) != len(first.columns):
                raise ValueError(
                    f"{file.path} and {first.path} have different columns, so their rows cannot "
                    "go into one table. Write the labels alone, to a .npy file"
                )
        return [self._like_first(file, range(len(first.columns))) for file in self.files]

    def parts(self, with_cells: bool = False) -> Iterator[Part]:
        if self._kept and not with_cells:
            yield from self._kept
            return
        orders = self.cell_orders() if with_cells else None
        for number, (file, chosen) in enumerate(zip(self.files, self._chosen, strict=True)):
            with closing(file.batches(chosen, with_cells)) as batches:
                for batch in batches:
                    features, good = batch.features, None
                    if not self._goes_unchecked(file):
                        features, good = self._good_rows(file, chosen, batch)
                    cells = [batch.cells[at] for at in orders[number]] if orders else None
                    numbers = batch.features.data
                    yield Part(features, good, cells, numbers if isinstance(numbers, list) else [])

    def rows_to_fit(self) -> InMemory | Batches:
        """At hand where they fit, so that the result is the library's own; else streamed."""
        file, width = self.files[0], len(self.names)
        if len(self.files) == 1 and isinstance(file, ArrayFile) and not self._drops_rows:
            return InMemory(file.table(self._chosen[0]))
        most = IN_MEMORY_VECTOR_VALUES if self.is_vectors else IN_MEMORY_VALUES
        if (self.n_rows or 0) * width <= most:
            table = self._gather(self.n_rows or most // width)
            if table is not None:
                return InMemory(table)
        n_good = None if self._drops_rows else self.n_rows
        return Batches(lambda: (part.features for part in self.parts()), n_good)

    def _gather(self, most_rows: int) -> Table | None:
        """All the good rows, if there are no more than that. Later scans then read no file."""
        gathered, kept, n_rows, width = None, [], 0, len(self.names)
        for features, good, *_ in self.parts():
            values = as_matrix(features)
            if gathered is None:
                is_single = self.is_vectors and values.dtype.itemsize <= 4
                gathered = np.empty((most_rows, width), np.float32 if is_single else np.float64)
            if n_rows + len(values) > most_rows or values.itemsize > gathered.itemsize:
                return None
            place = gathered[n_rows:][: len(values)]
            place[:], n_rows = values, n_rows + len(values)
            kept.append(Part(Table(place, len(place), width), good, None, []))
        if gathered is None or n_rows == 0:
            raise ValueError("there are no rows to cluster")
        self._kept = kept
        return Table(gathered[:n_rows], n_rows, width, is_float32=gathered.itemsize == 4)

    @contextmanager
    def naming_bad_cells(self) -> Iterator[None]:
        """A memory map goes to the kernels unchecked. If they refuse it, find the cell to blame."""
        try:
            yield
        except ValueError:
            for file, chosen in zip(self.files, self._chosen, strict=True):
                for batch in file.batches(chosen, False) if self._goes_unchecked(file) else ():
                    self._good_rows(file, chosen, batch)
            raise

    def _goes_unchecked(self, file: InputFile) -> bool:
        return isinstance(file, ArrayFile) and not self._drops_rows

    def _like_first(self, file: InputFile, columns: Sequence[int]) -> list[int]:
        first = self.files[0]
        if file.has_names and first.has_names:
            return find_columns(file.columns, [first.columns[at].name for at in columns], file.path)
        return list(columns)

    def _good_rows(
        self, file: InputFile, chosen: list[int], batch: Batch
    ) -> tuple[Table, np.ndarray | None]:
        table = batch.features
        if not batch.faults and table.rows().are_good():
            return table, None
        values = as_matrix(table)
        sources = [at for at in chosen for _ in range(file.columns[at].width)]
        bad_cells = ~(np.abs(values.astype(np.float64)) <= core.VALUE_LIMIT)
        gaps = np.isnan(values) & (self._missing != "error")
        for feature in np.flatnonzero(gaps.any(axis=0)).tolist():
            gaps[:, feature] &= np.logical_not(holds_words(batch.cells[sources[feature]]))
        bad_cells &= ~gaps
        bad = np.asarray(bad_cells.any(axis=1))
        bad[list(batch.faults)] = True
        if self._skips_bad_rows or not bad.any():
            good = ~(bad | (gaps.any(axis=1) & (self._missing == "skip")))
            return Table(values[good], int(good.sum()), table.n_features), good
        row = int(bad.argmax())
        where = f"{file.path}, row {batch.row_numbers[row]}"
        if row in batch.faults:
            raise ValueError(f"{where} {batch.faults[row]}. {SKIP_ADVICE}")
        feature = int(bad_cells[row].argmax())
        column, cell = file.columns[sources[feature]], batch.cells[sources[feature]][row]
        complaint = _complaint(cell if column.width == 1 else values[row, feature])
        raise ValueError(f"{where}, column {column.name!r}: {complaint}")


def as_matrix(table: Table) -> np.ndarray:
    return np.array(table.data).T if isinstance(table.data, list) else table.data


def open_files(path: Path, options: Namespace) -> Sequence[InputFile]:
    """Arrow is imported only where it is needed, since .npy files can do without."""
    if path.is_dir() or (path.is_file() and path.suffix.lower() in (".parquet", ".pq")):
        from ._parquet import ParquetFile, parts_of

        files = parts_of(path) if path.is_dir() else [ParquetFile(path)]
        if not any(file.n_rows for file in files):
            raise ValueError(f"{path} has no {'Parquet file with ' * path.is_dir()}rows")
        return files
    if not path.is_file():
        raise ValueError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return [ArrayFile(path)]
    if suffix in (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".gz"):
        from ._text import TextFile

        return [TextFile(path, options)]
    raise ValueError(f"{path}: an input must end in .npy, .csv, .tsv, .txt, .gz or .parquet")


SKIP_ADVICE = "Mend it, or pass --skip-bad-rows to leave such rows without a label"


def _complaint(cell: object) -> str:
    text = str(cell).strip() if getattr(cell, "is_valid", True) else ""
    if text.lower() in MISSING:
        return (
            f"the value is missing{f' ({text!r})' if text else ''}. {SKIP_ADVICE}. "
            "When clustering, --missing mean fills such cells"
        )
    if is_number_like(text) and re.fullmatch(r"[-+\u2212\d]*[,.][-+\u2212\d,.eE]*", text):
        return (
            f"{text!r} is not written like the other numbers, or reads two ways. Pass "
            "--decimal-comma if 1,5 is one and a half, or --no-decimal-comma if 1.5 is"
        )
    return (
        f"{text[:40]!r} is not a plain, finite number. {SKIP_ADVICE}. "
        "If the whole column is like that, leave it out of --columns"
    )
