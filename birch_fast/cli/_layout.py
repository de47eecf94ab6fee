"""Where the table lies in a text file: its separator, its header, and any titles above."""

import csv
import gzip
import io
import re
import zlib
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import IO

from ._columns import Column, is_mostly_numbers, is_number_like, judge_text, unique_names
from ._numbers import MISSING, Notation, find_notations

SAMPLE_CHARACTERS = 2**21  # also the longest row
SAMPLE_CELLS = 40000
MAX_COLUMNS = 20000

Cells = list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    n_skipped: int  # rows before the data, the header included
    n_titles: int  # of those, the ones that are neither blank nor the header
    has_header: bool
    columns: list[Column]
    notations: list[Notation]


def find_layout(path: Path, options: Namespace) -> Layout:
    text = _read_start(path, options.encoding)
    separator = {"tab": "\t", "\\t": "\t"}.get(options.separator, options.separator)
    if separator is not None and len(separator) != 1:
        raise ValueError(f"--separator must be one character or 'tab', not {separator!r}")
    if (options.skip_rows or 0) < 0:
        raise ValueError("--skip-rows cannot be negative")
    separator = separator or _find_separator(text, options)
    places, rows = _sample(text, separator, options.skip_rows or 0, SAMPLE_CELLS)
    if not rows:
        raise ValueError(f"{path} has no rows")
    width = _usual_width(rows)
    n_comments = _count_comments(rows, width, separator)
    places, rows = places[n_comments:], rows[n_comments:]
    if rows[0][0] == "#" and len(rows[0]) > width:  # the header that NumPy's savetxt writes
        del rows[0][0]
    if options.header is not False and _names_all_but_the_row_names(rows, width):
        rows[0].insert(0, "")
    if width > MAX_COLUMNS:
        raise ValueError(f"{path} has {width} columns; the limit is {MAX_COLUMNS}. Use a .npy file")
    rows = [row + [""] * (width - len(row)) for row in rows]
    body = rows[len(rows) // 2 :]
    numeric = [at for at in range(width) if is_mostly_numbers([row[at] for row in body])]
    first = 0 if options.skip_rows is not None else _first_full_row(rows, numeric or [width - 1])
    # Of two rows of words, the first is a title if a blank row parts them.
    while options.skip_rows is None and _both_are_words(rows[first : first + 2], numeric):
        if places[first + 1] == places[first] + 1:
            if options.skip_bad_rows:
                break
            raise ValueError(
                f"{path}: rows {places[first] + 1} and {places[first] + 2} both hold words where "
                f"numbers belong. Pass --skip-rows {places[first] + 1} if the first is a title, or "
                "--skip-bad-rows if the second holds units"
            )
        first += 1
    has_header = options.header
    if has_header is None:
        has_header = _is_header(rows[first:], numeric)
        if has_header is None or (first and not has_header):
            last, hint = ",".join(rows[-1]), ""
            if separator == "," and re.fullmatch(r"-?\d+,\d+", last):
                hint = f"If {last} is one number, pass --decimal-comma. "
            raise ValueError(
                f"{path}: cannot tell whether row {places[0 if has_header is False else first] + 1}"
                f" holds names, a title or data. {hint}Pass --header or --no-header, and "
                "--skip-rows N for any titles above"
            )
    elif not has_header:
        first = 0
    headings = rows[first] if has_header else [""] * width
    headings[0] = headings[0].removeprefix("# ")
    while len(headings) > width and not headings[-1].strip():
        headings.pop()
    data = rows[first + has_header :]
    if not data:
        raise ValueError(f"{path} has a header but no rows")
    cells = [[row[at] for row in data if at < len(row)] for at in range(len(headings))]
    columns = [
        judge_text(name, cells[at], headings[at] if has_header else None)
        for at, name in enumerate(unique_names(headings))
    ]
    notations = find_notations(
        [
            each if column.left_out is None else []
            for each, column in zip(cells, columns, strict=True)
        ],
        options.decimal_comma,
        separator,
    )
    n_skipped = places[first] + has_header
    return Layout(separator, n_skipped, n_comments + first, has_header, columns, notations)


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding, newline="") as file:
            yield file
    except UnicodeError as error:
        raise wrong_encoding(path, encoding) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from error


def _read_start(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        text = file.read(SAMPLE_CHARACTERS)
    if "\0" in text:
        raise wrong_encoding(path, encoding)
    if len(text) == SAMPLE_CHARACTERS:
        text = text[: max(text.rfind("\n"), text.rfind("\r")) + 1]
        if not text:
            raise ValueError(f"{path} has a row of more than {SAMPLE_CHARACTERS} characters")
    return text.removeprefix("\ufeff")


def wrong_encoding(path: Path, encoding: str) -> ValueError:
    return ValueError(
        f"{path} is not {encoding} text. Pass --encoding cp1252 or utf-16, or save it as UTF-8"
    )


def _sample(text: str, separator: str, skip: int, n_cells: int) -> tuple[list[int], list[Cells]]:
    """The first rows that are not blank, and where they stand."""
    csv.field_size_limit(SAMPLE_CHARACTERS)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    places, rows = [], []
    for place, row in islice(enumerate(reader), skip, None):
        if any(map(str.strip, row)):
            places.append(place)
            rows.append(row)
            n_cells -= len(row)
        if n_cells < 0 and len(rows) >= 100:
            break
    return places, rows


def _usual_width(rows: list[Cells]) -> int:
    return max(Counter(map(len, rows)).items(), key=lambda item: item[::-1])[0]


def _find_separator(text: str, options: Namespace) -> str:
    """The one that leaves the most cells reading as numbers."""

    def merit(separator: str) -> tuple[bool, float, bool, int]:
        rows = _sample(text, separator, options.skip_rows or 0, 0)[1] or [[""]]
        body = rows[len(rows) // 2 :]
        width = _usual_width(body)
        cells = [cell for row in body for cell in row[:50]]
        return (
            sum(len(row) == width for row in body) >= 0.7 * len(body),
            round(sum(map(is_number_like, cells)) / len(cells), 2),
            not (options.decimal_comma and separator == ","),
            width,
        )

    merits = {separator: merit(separator) for separator in ",;\t|"}
    best = max(merits, key=merits.__getitem__)
    spaced, is_lone = merit(" "), merits[best][-1] == 1
    if spaced[0] and spaced[:2] > merits[best][:2] and (is_lone or spaced[1] == 1):
        return " "
    # 883 113 is two numbers, unless other rows, like 12 045 or 950, show that it is one.
    if is_lone and spaced[0] and spaced[1] == 1 and spaced[-1] > 1:
        rows = _sample(text, " ", options.skip_rows or 0, SAMPLE_CELLS)[1][1:]
        cells = [cell for row in rows for cell in row]
        if len(cells) == spaced[-1] * len(rows) and not any(re.match(r"0\d", c) for c in cells):
            return " "
    return best


def _count_comments(rows: list[Cells], width: int, separator: str) -> int:
    """The first lines that start with #, but for a last one that can be the header."""
    for count, row in enumerate(rows[:-1]):
        if not (re.match(r"#($|[ #])", row[0]) or (row[0].startswith("#") and len(row) < width)):
            return count
        fits = len(row) - (separator == " " and row[0] == "#") == width
        below = rows[count + 1]
        if fits and any(map(is_number_like, below)) and not re.match(r"#($|[ #])", below[0]):
            return count
    return len(rows) - 1


def _names_all_but_the_row_names(rows: list[Cells], width: int) -> bool:
    """R's write.table gives the first column no heading."""
    if len(rows) < 2 or len(rows[0]) != width - 1 or any(map(is_number_like, rows[0])):
        return False
    row_names = [row[0] for row in rows[1:]]
    return (
        any(map(is_number_like, rows[1][1:]))
        and any(row[-1].strip() for row in rows[1:])
        and len(set(row_names)) == len(row_names)
        and judge_text("", row_names, "").left_out is not None
    )


def _first_full_row(rows: list[Cells], numeric: list[int]) -> int:
    """Titles do not reach across the table. A header may leave its first cell blank."""
    needed = [at for at in numeric if at] or [min(1, len(rows[-1]) - 1)]
    for index, row in enumerate(rows):
        filled = sum(bool(row[at].strip()) for at in needed)
        if filled == len(needed) or (filled > 2 and 2 * filled > len(needed)):
            return index
    return 0


def _both_are_words(rows: list[Cells], numeric: list[int]) -> bool:
    cells = [row[at].strip().lower() for row in rows for at in numeric]
    return (
        len(rows) == 2 and bool(cells) and not any(c in MISSING or is_number_like(c) for c in cells)
    )


def _is_header(rows: list[Cells], numeric: list[int]) -> bool | None:
    """Whether the first row holds names. None where it could be either."""
    cells = [rows[0][at].strip() for at in numeric if rows[0][at].strip()]
    n_numbers = sum(map(is_number_like, cells))
    if cells and all(cell.lower() in MISSING for cell in cells):
        return None
    if n_numbers == 0:
        return True
    if n_numbers < len(cells):
        return None
    # pandas numbers unnamed columns from 0, and leaves the heading of its index blank.
    after_index = not rows[0][0].strip() and all(row[0].strip() for row in rows[1:])
    names = [cell.strip() for cell in rows[0][after_index:]]
    all_fractions = all(not row[at].strip().isdecimal() for row in rows[1:] for at in numeric)
    if names == list(map(str, range(len(names)))) and len(rows) > 1:
        if after_index or (all_fractions and len(names) > 2):
            return True
        if all_fractions:
            return None
    if after_index and len(rows) > 2 and all(cell.isdecimal() for cell in cells):
        return None
    # Names like 0, 1, 2 or 2020, 2025 or 10, 20, 30, over rows that are not of that kind.
    steps = [_step_of([row[at] for at in numeric]) for row in rows[:3]]
    if steps[0] and len(set(steps)) > 1:
        fractions = any(not row[at].strip().isdecimal() for row in rows[1:9] for at in numeric)
        if len(cells) > 2 or (steps[0] == 1 and fractions) or 1900 <= int(cells[0]) <= 2100:
            return None
    return False


def _step_of(cells: Cells) -> int:
    """The step by which whole numbers rise evenly, or 0."""
    if not all(cell.isascii() and cell.strip().isdecimal() and len(cell) < 20 for cell in cells):
        return 0
    steps = {int(later) - int(earlier) for earlier, later in pairwise(cells)}
    return max(steps.pop(), 0) if len(steps) == 1 else 0
