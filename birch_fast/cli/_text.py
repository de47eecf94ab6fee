"""CSV and its kin, read by Arrow as text so that no cell is changed on its way to the output."""

import csv
from argparse import Namespace
from collections import deque
from collections.abc import Generator, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from .._input import Floats, Table
from ._columns import is_number_like
from ._files import Batch, InputFile, reading, to_numbers
from ._layout import SAMPLE_CHARACTERS, find_layout, wrong_encoding

OVERLONG = "has more cells than the table has columns"


def _ends_in_total(columns: list[Floats], totals: Floats) -> bool:
    """Whether the last row is the sum of the others: exactly, or rounded and out of their range."""
    last = np.array([values[-1] for values in columns])
    with np.errstate(all="ignore"):
        largest = np.array([np.fmax.reduce(np.abs(values[:-1]), initial=0) for values in columns])
        error = np.abs(totals - 2 * last)
    exact = last.any() and np.all(error <= 1e-6 * np.abs(last))
    rounded = np.all(error <= 0.01 * (np.abs(last) + largest)) and np.any(
        np.abs(last) > 2 * largest
    )
    return bool(exact or rounded)


class TextFile(InputFile):
    def __init__(self, path: Path, options: Namespace) -> None:
        self.path, self._options = path, options
        self._layout = layout = find_layout(path, options)
        self.columns, self.has_names, self.n_titles = (
            layout.columns,
            layout.has_header,
            layout.n_titles,
        )

    def batches(self, chosen: list[int], with_cells: bool) -> Generator[Batch, None, None]:
        """Each batch waits for the next, since only the very last row can be a total."""
        totals, n_rows, latest = np.zeros(len(chosen)), 0, None
        self.n_blank = 0
        for block in self._blocks():
            batch = self._batch(*block, chosen)
            if batch.features.n_rows:
                if latest is not None:
                    yield latest
                latest, n_rows = batch, n_rows + batch.features.n_rows
                with np.errstate(all="ignore"):
                    totals += [np.nansum(values) for values in batch.features.data]
        if latest is not None:
            if (
                n_rows > 4
                and len(self.columns) > 1
                and _ends_in_total(latest.features.data, totals)
            ):
                latest.faults[latest.features.n_rows - 1] = "is the total of the rows above"
            yield latest

    def _blocks(self) -> Iterator[tuple[Any, int, dict[int, str]]]:
        """Tables of text, each with the number of its first row and its faulty rows."""
        names = [str(at) for at in range(len(self.columns))]
        uneven: deque[Any] = deque()  # rows of another width, which Arrow leaves out
        next_row = self._layout.n_skipped + 1
        compression = "gzip" if self.path.suffix.lower() == ".gz" else None
        with (
            reading(self.path),
            pa.input_stream(pa.OSFile(str(self.path.absolute())), compression) as file,
        ):
            try:
                reader = arrow_csv.open_csv(
                    file,
                    arrow_csv.ReadOptions(
                        use_threads=False,  # or it cannot number the rows
                        block_size=SAMPLE_CHARACTERS,
                        skip_rows_after_names=self._layout.n_skipped,
                        column_names=names,
                        encoding=self._options.encoding,
                    ),
                    arrow_csv.ParseOptions(
                        delimiter=self._layout.separator,
                        newlines_in_values=True,
                        ignore_empty_lines=False,
                        invalid_row_handler=lambda row: uneven.append(row) or "skip",  # type: ignore[func-returns-value]
                    ),
                    arrow_csv.ConvertOptions(
                        column_types=dict.fromkeys(names, pa.binary()),
                        # In a lone column, only its quotes tell a missing value from a blank row.
                        null_values=[""],
                        strings_can_be_null=len(names) == 1,
                        quoted_strings_can_be_null=False,
                    ),
                )
                for block in chain(reader, [pa.RecordBatch.from_pylist([], reader.schema)]):
                    table, faults = self._with_uneven_rows(self._as_text(block), next_row, uneven)
                    yield table, next_row, faults
                    next_row += len(table)
            except UnicodeError as error:
                raise wrong_encoding(self.path, self._options.encoding) from error
            except pa.ArrowInvalid as error:
                if "straddl" not in str(error):
                    raise
                raise ValueError(
                    f"{self.path} has a quote that is never closed, or a row of more than "
                    f"{SAMPLE_CHARACTERS} bytes, after row {next_row - 1}"
                ) from error

    def _as_text(self, block: Any) -> Any:
        try:
            return pa.table(
                [cells.cast(pa.string()) for cells in block.columns], block.column_names
            )
        except pa.ArrowInvalid as error:
            raise wrong_encoding(self.path, self._options.encoding) from error

    def _with_uneven_rows(
        self, table: Any, first_row: int, uneven: deque[Any]
    ) -> tuple[Any, dict[int, str]]:
        """Put such rows back in their places: short ones padded, long ones with the rest joined."""
        width, separator = table.num_columns, self._layout.separator
        places: list[int] = []
        rows: list[list[str]] = []
        faults = {}
        while uneven and uneven[0].number <= first_row + len(table) + len(rows):
            row = uneven.popleft()
            cells = next(csv.reader([row.text], delimiter=separator, skipinitialspace=True), [])
            places.append(row.number - first_row)
            if any(map(str.strip, cells[width:])):
                faults[places[-1]] = OVERLONG
                cells[width - 1] = separator.join(cells[width - 1 :])
            rows.append((cells + [""] * width)[:width])
        if not rows:
            return table, faults
        added = pa.table([list(cells) for cells in zip(*rows, strict=True)], table.column_names)
        is_added = np.zeros(len(table) + len(rows), bool)
        is_added[places] = True
        order = np.argsort(np.argsort(is_added, kind="stable"))
        return pa.concat_tables([table, added]).take(order), faults

    def _batch(
        self, table: Any, first_row: int, faults: dict[int, str], chosen: list[int]
    ) -> Batch:
        cells = [column.combine_chunks() for column in table.columns]
        for column in cells:
            self._check_quotes(column, first_row)
        values = [to_numbers(cells[at], self._options.decimal_comma) for at in chosen]
        numbers: range | np.ndarray = range(first_row, first_row + len(table))
        blank = np.isnan(values[0])
        for column in cells:
            if not blank.any():
                break
            is_empty = pc.equal(pc.utf8_trim_whitespace(column), "")
            blank &= np.asarray(column.is_null() if len(cells) == 1 else is_empty)
        if blank.any():
            self.n_blank += int(blank.sum())
            kept = np.flatnonzero(~blank)
            cells, values = [column.take(kept) for column in cells], [each[kept] for each in values]
            faults = {int(np.searchsorted(kept, row)): fault for row, fault in faults.items()}
            numbers = first_row + kept
        return Batch(
            Table(values, len(numbers), len(chosen)), dict(enumerate(cells)), numbers, faults
        )

    def _check_quotes(self, column: Any, first_row: int) -> None:
        """A stray quote takes the rows after it into one cell, and no parser objects."""
        data = column.buffers()[2]
        if data is None or b"\n" not in data.to_pybytes():
            return
        numeric = [at for at, each in enumerate(self.columns) if each.holds_numbers]
        for row in np.flatnonzero(np.asarray(pc.match_substring(column, "\n"))):
            cells = column[row].as_py().split("\n")[1].split(self._layout.separator)
            if len(cells) == len(self.columns) and all(is_number_like(cells[at]) for at in numeric):
                raise ValueError(
                    f"{self.path}, row {first_row + row} has a quote that is not closed, and takes "
                    "in the rows below"
                )
