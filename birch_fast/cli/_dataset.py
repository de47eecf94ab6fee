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
from ._columns import MISSING, default_choice, find_columns, is_number_like, listed
from ._files import ArrayFile, Batch, InputFile, ParquetFile

IN_MEMORY_VALUES = 2**23  # a table up to this size is read once and kept: 67 MB


class Part(NamedTuple):
    features: Table  # of the good rows
    good: np.ndarray | None  # which rows those are; None if all
    cells: list[Any] | None  # every column of every row, in the first file's order
    numbers: list[Any]  # the features of every row, column by column, where cells are text


class Dataset:
    def __init__(self, options: Namespace, names: list[str] | None = None, count: int = 0) -> None:
        """`names` and `count` describe the features of a model that the columns must match."""
        self._options = options
        self.files = [open_file(Path(path), options) for path in options.inputs]
        first = self.files[0]
        self._chosen = [_choose(first, options.columns, names, count)]
        self.names = [first.columns[at].name for at in self._chosen[0]]
        for file in self.files[1:]:
            if not (file.has_names and first.has_names) and len(file.columns) != len(first.columns):
                raise ValueError(f"{file.path} and {first.path} differ in their number of columns")
            self._chosen.append(self._like_first(file, self._chosen[0]))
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
            column.name: column.left_out or "not asked for"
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
        if len(self.files) == 1 and isinstance(file, ArrayFile) and not self._options.skip_bad_rows:
            return InMemory(file.table(self._chosen[0]))
        if (self.n_rows or 0) * width <= IN_MEMORY_VALUES:
            gathered, n_rows = np.empty((IN_MEMORY_VALUES // width, width)), 0
            for features, *_ in self.parts():
                if n_rows + features.n_rows > len(gathered):
                    break
                gathered[n_rows:][: features.n_rows] = features.rows().to_array()
                n_rows += features.n_rows
            else:
                if n_rows == 0:
                    raise ValueError("there are no rows to cluster")
                return InMemory(Table(gathered[:n_rows], n_rows, width))
        n_good = None if self._options.skip_bad_rows else self.n_rows
        return Batches(lambda: (part.features for part in self.parts()), n_good)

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
        return isinstance(file, ArrayFile) and not self._options.skip_bad_rows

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
        values = np.column_stack(table.data) if isinstance(table.data, list) else table.data
        bad_cells = ~(np.abs(values.astype(np.float64)) <= core.VALUE_LIMIT)
        bad = np.asarray(bad_cells.any(axis=1))
        bad[list(batch.faults)] = True
        if self._options.skip_bad_rows:
            return Table(values[~bad], int((~bad).sum()), len(chosen)), ~bad
        row = int(bad.argmax())
        where = f"{file.path}, row {batch.row_numbers[row]}"
        if row in batch.faults:
            raise ValueError(f"{where} {batch.faults[row]}. {SKIP_ADVICE}")
        column = chosen[int(bad_cells[row].argmax())]
        complaint = _complaint(batch.cells[column][row], self._options.decimal_comma)
        raise ValueError(f"{where}, column {file.columns[column].name!r}: {complaint}")


def open_file(path: Path, options: Namespace) -> InputFile:
    if not path.is_file():
        raise ValueError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return ArrayFile(path)
    if suffix in (".parquet", ".pq"):
        return ParquetFile(path)
    if suffix in (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".gz"):
        from ._text import TextFile  # imports Arrow, which .npy files can do without

        return TextFile(path, options)
    raise ValueError(f"{path}: an input must end in .npy, .csv, .tsv, .txt, .gz or .parquet")


SKIP_ADVICE = "Mend it, or pass --skip-bad-rows to leave such rows without a label"


def _complaint(cell: object, decimal_comma: bool) -> str:
    text = str(cell).strip() if getattr(cell, "is_valid", True) else ""
    if text.lower() in MISSING:
        return f"the value is missing{f' ({text!r})' if text else ''}. {SKIP_ADVICE}"
    if not decimal_comma and re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", text):
        return f"{text!r} has a comma. If it is a decimal comma, pass --decimal-comma"
    if is_number_like(text) and re.search(r"\d[,.' ]\d{3}", text):
        return f"{text!r} seems to group its thousands. Save the file without such separators"
    return f"{text[:40]!r} is not a plain, finite number. {SKIP_ADVICE}"


def _choose(
    file: InputFile, asked: list[str] | None, names: list[str] | None, count: int
) -> list[int]:
    numeric = [at for at, column in enumerate(file.columns) if column.holds_numbers]
    if asked is not None:
        choices = [find_columns(file.columns, asked, file.path)]
    elif names and file.has_names:
        choices = [find_columns(file.columns, names, file.path)]
    else:
        choices = [default_choice(file.columns), numeric]
    for chosen in choices:
        if chosen and count in (0, len(chosen)):
            break
    else:
        found = listed([column.name for column in file.columns])
        if count:
            raise ValueError(
                f"the model has {count} features, but {file.path} offers {len(choices[0])}. "
                f"Choose them with --columns, from {found}"
            )
        raise ValueError(f"{file.path} has no column of numbers, only {found}. Check --separator")
    # Features of one name must meet, in whatever order --columns lists them.
    used = [file.columns[at].name for at in chosen]
    if names and sorted(used) == sorted(names):
        return find_columns(file.columns, names, file.path)
    return chosen
