"""From what users pass to the rows that the compiled core reads."""

from .containers import as_numbers, read_table, read_weights
from .preprocessor import Preprocessor
from .sources import Batches, InMemory, MakeBatches, Source, source_of
from .table import Floats, Indices, Matrix, Table, in_c_layout, read_only, rows_of

__all__ = [
    "Batches", "Floats", "InMemory", "Indices", "MakeBatches", "Matrix", "Preprocessor", "Source",
    "Table", "as_numbers", "in_c_layout", "read_only", "read_table", "read_weights", "rows_of",
    "source_of",
]  # fmt: skip
