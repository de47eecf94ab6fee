"""Delimited text as Arrow tables of strings, a block of whole rows at a time.

Arrow is given only its own buffers. Its threads cannot free a Python object once the interpreter
has begun to exit, and would abort the process.
"""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from ._layout import SAMPLE_CHARACTERS

END_MARK = "\0"  # a last row, which an open quote would take in


class TextBlock(NamedTuple):
    table: Any  # in a lone column, a blank row is null and a quoted empty cell is ""
    first_row: int
    overlong: list[int]  # rows with too many cells, whose last cell holds the rest


class UnclosedQuote(Exception):
    """Its argument is the row."""


def read_blocks(file: IO[str], separator: str, n_skipped: int, width: int) -> Iterator[TextBlock]:
    if file.read(1) != "\ufeff":
        file.seek(0)
    for _ in islice(_rows_of(iter(file.readline, ""), separator), n_skipped):
        pass
    next_row, carried = n_skipped + 1, ""
    while added := file.read(SAMPLE_CHARACTERS) + file.readline(SAMPLE_CHARACTERS):
        text = carried + added + ("" if added[-1] in "\r\n" else "\n")
        table, overlong = _parse(text + separator.join([END_MARK] * width) + "\n", separator, width)
        n_rows = len(table) - 1
        if table.column(0)[n_rows].as_py() == END_MARK:
            yield TextBlock(table.slice(0, n_rows), next_row, overlong)
            next_row, carried = next_row + n_rows, ""
            continue
        # A quoted cell runs on into the next block, so its row is read again with that.
        last_row = _last_row(text, separator)
        if len(last_row) > SAMPLE_CHARACTERS:
            raise UnclosedQuote(next_row + n_rows)
        yield TextBlock(table.slice(0, n_rows), next_row, [at for at in overlong if at < n_rows])
        next_row, carried = next_row + n_rows, last_row
    if carried:
        raise UnclosedQuote(next_row)


def _rows_of(lines: Any, separator: str) -> Any:
    csv.field_size_limit(8 * SAMPLE_CHARACTERS)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _lines_of(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def _last_row(text: str, separator: str) -> str:
    lines = _lines_of(text)
    reader = _rows_of(lines, separator)
    ends = [0, *(reader.line_num for _ in reader)]
    return "".join(lines[ends[-2] :])


def _parse(text: str, separator: str, width: int) -> tuple[Any, list[int]]:
    names, data = [str(at) for at in range(width)], text.encode()
    buffer = pa.BufferOutputStream()
    buffer.write(_single_spaced(data) if separator == " " and b'"' not in data else data)
    try:
        if f'{separator} "' in text:  # Arrow takes a quote after a space for text
            raise pa.ArrowInvalid
        return arrow_csv.read_csv(
            pa.BufferReader(buffer.getvalue()),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=width == 1,
                quoted_strings_can_be_null=False,
            ),
        ), []
    except pa.ArrowInvalid:  # that, or some row has another width
        rows = list(_rows_of(_lines_of(text), separator))
    overlong = [at for at, row in enumerate(rows) if any(map(str.strip, row[width:]))]
    for at in overlong:
        rows[at][width - 1] = separator.join(rows[at][width - 1 :])
    padding = [None if width == 1 else ""] * width
    columns = zip(*((row + padding)[:width] for row in rows), strict=True)
    return pa.table([pa.array(cells, pa.string()) for cells in columns], names), overlong


def _single_spaced(data: bytes) -> Any:
    """Aligned text without the spaces that pad its cells."""
    codes = np.frombuffer(data, np.uint8)
    for shift in (1, -1):  # after a space or a line end; then before a line end
        beside = np.roll(codes, shift)
        codes = codes[(codes != 32) | ((beside != 32) & (beside != 10) & (beside != 13))]
    return codes
