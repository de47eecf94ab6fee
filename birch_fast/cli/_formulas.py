"""Keeping a spreadsheet from running a cell of text as a formula."""

from dataclasses import dataclass
from typing import Any

import numpy as np

FORMULA = r"^([\t\r]|\s*[-+=@])"
HARMLESS = r"^\s*[-+]([$€£]?[\d.,']+([eE][-+]?\d+)?\s?[%€]?|(?i:inf|infinity|nan)|-?)\s*$"
MAY_START_ONE = np.isin(np.arange(256), list(b"\t\r\n -+=@"))


@dataclass
class FormulaGuard:
    """Puts an apostrophe before each such cell, and counts them. Numbers stay as they are."""

    is_on: bool
    count: int = 0

    def table(self, table: Any) -> Any:
        import pyarrow as pa

        if not self.is_on:
            return table
        columns = [self._column(column.combine_chunks()) for column in table.columns]
        return pa.table(columns, names=table.column_names)

    def _column(self, cells: Any) -> Any:
        import pyarrow as pa
        import pyarrow.compute as pc

        if pa.types.is_primitive(cells.type) or pa.types.is_nested(cells.type):
            return cells
        cells = cells.cast(pa.string())
        _, offsets, data = cells.buffers()
        if data is None or not data.size:
            return cells
        starts = np.frombuffer(offsets, np.int32)[cells.offset :][: len(cells)]
        suspects = cells.filter(
            MAY_START_ONE[np.frombuffer(data, np.uint8).take(starts, mode="clip")]
        )
        try:
            suspects.cast(pa.float64())  # far quicker than the patterns, on a column of numbers
        except pa.ArrowInvalid:
            runs = pc.and_not(
                pc.match_substring_regex(cells, FORMULA), pc.match_substring_regex(cells, HARMLESS)
            )
            self.count += runs.true_count
            return pc.if_else(runs, pc.binary_join_element_wise("'", cells, ""), cells)
        return cells
