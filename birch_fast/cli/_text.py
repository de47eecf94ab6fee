"""CSV and its kin, read by Arrow as text so that no cell is changed on its way to the output."""

from argparse import Namespace
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from .._input import Floats, Table
from ._blocks import UnclosedQuote, read_blocks
from ._columns import is_number_like
from ._files import Batch, InputFile
from ._layout import find_layout, open_text
from ._numbers import MISSING, to_numbers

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
        layout = self._layout
        with open_text(self.path, self._options.encoding) as file:
            try:
                for block in read_blocks(
                    file, layout.separator, layout.n_skipped, len(self.columns)
                ):
                    yield block.table, block.first_row, dict.fromkeys(block.overlong, OVERLONG)
            except UnclosedQuote as error:
                raise self._unclosed_quote(error.args[0]) from None

    def _unclosed_quote(self, row: int) -> ValueError:
        return ValueError(
            f"{self.path}, row {row} has a quote that is not closed, and takes in the rows below"
        )

    def _batch(
        self, table: Any, first_row: int, faults: dict[int, str], chosen: list[int]
    ) -> Batch:
        cells = [column.combine_chunks() for column in table.columns]
        for column in cells:
            self._check_quotes(column, first_row)
        values = [to_numbers(cells[at], self._layout.notations[at]) for at in chosen]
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
        separator = self._layout.separator
        numeric = [at for at, each in enumerate(self.columns) if each.holds_numbers]
        for row in np.flatnonzero(np.asarray(pc.match_substring(column, "\n"))):
            for line in column[row].as_py().split("\n")[1:]:
                cells = line.split() if separator == " " else line.split(separator)
                if len(cells) == len(self.columns) and all(
                    is_number_like(cells[at]) or cells[at].strip().lower() in MISSING
                    for at in numeric
                ):
                    raise self._unclosed_quote(first_row + int(row))
