"""Cells as numbers, in whichever notation their column is written."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._input import Floats

MISSING = {"", "-", "--", "?", ".", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "missing"}
NEUTRAL_GROUPING = " '\u2019\u00a0\u202f"  # marks that no one takes for a decimal one
MINUS = "\u2212"  # as typeset text and some locales write it
PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class Notation(NamedTuple):
    decimal: str
    grouping: str  # each mark that may part the thousands

    @property
    def pattern(self) -> str:
        grouped, point = rf"[1-9]\d{{0,2}}([{self.grouping}]\d{{3}})+", f"[{self.decimal}]"
        sign = f"[-+{MINUS}]?"
        return rf"^{sign}((\d+|{grouped})({point}\d*)?|{point}\d+)([eE]{sign}\d+)?$"


POINT, GROUPED_POINT = Notation(".", NEUTRAL_GROUPING), Notation(".", NEUTRAL_GROUPING + ",")
COMMA, GROUPED_COMMA = Notation(",", NEUTRAL_GROUPING), Notation(",", NEUTRAL_GROUPING + ".")


def find_notations(
    columns: Sequence[Sequence[str]], decimal_comma: bool | None, separator: str
) -> list[Notation]:
    """Where no cell of a column tells, one like 1,238 stays unread instead of being guessed at."""
    if decimal_comma is not None:
        return [GROUPED_COMMA if decimal_comma else GROUPED_POINT] * len(columns)
    told = list(map(_told_by, columns))
    untold = COMMA if GROUPED_COMMA in told else POINT
    may_be_dotted = separator != "," and not {POINT, GROUPED_POINT} & set(told)
    return [
        notation or (COMMA if may_be_dotted and _seems_dotted(cells) else untold)
        for notation, cells in zip(told, columns, strict=True)
    ]


def _seems_dotted(cells: Sequence[str]) -> bool:
    """Whether 1.450 may be thousands: it stands among bare hundreds, and not one code like 999."""
    dotted = [float(cell) for cell in cells if re.fullmatch(r" *[1-9]\d*\.\d{3} *", cell)]
    hundreds = {int(cell) for cell in cells if re.fullmatch(r" *[1-9]\d\d *", cell)}
    return bool(dotted) and sum(value > 10 * min(dotted) for value in hundreds) > 1


def _told_by(cells: Sequence[str]) -> Notation | None:
    """A lone odd cell among many is a slip, and decides nothing."""
    marked = [cell.strip() for cell in cells if "," in cell or "." in cell]
    point, comma = re.compile(GROUPED_POINT.pattern).match, re.compile(GROUPED_COMMA.pattern).match
    only_point = any(point(cell) and not comma(cell) for cell in marked)
    only_comma = sum(not point(cell) for cell in filter(comma, marked))
    if only_point and only_comma:
        return POINT
    if only_comma and only_comma >= sum("," not in cell for cell in marked) / 10:
        return GROUPED_COMMA
    return GROUPED_POINT if only_point else None


def to_numbers(cells: Any, notation: Notation = POINT) -> Floats:
    """An Arrow array as float64, with NaN for each cell that is not a number. Times are seconds."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"))
    if pa.types.is_temporal(cells.type):
        ticks = cells.view(pa.int32() if cells.type.bit_width == 32 else pa.int64())
        return to_numbers(ticks) / PER_SECOND[cells.type.unit]
    try:
        plain = cells
        if notation.decimal == ",":
            plain = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        numbers = plain.cast(pa.float64(), safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        cells = pc.utf8_trim_whitespace(cells.cast(pa.string()))
        cells = pc.if_else(pc.match_substring_regex(cells, notation.pattern), cells, None)
        cells = pc.replace_substring_regex(cells, f"[{notation.grouping}]", "")
        cells = pc.replace_substring(cells, MINUS, "-")
        numbers = pc.replace_substring(cells, ",", ".").cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def holds_words(cells: Any) -> np.ndarray | bool:
    """Which cells are text other than a usual way to write a missing value."""
    if isinstance(cells, np.ndarray):
        return False
    import pyarrow as pa
    import pyarrow.compute as pc

    if cells.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return False
    words = pc.utf8_lower(pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null("")))
    return ~np.asarray(pc.is_in(words, pa.array(sorted(MISSING))))
