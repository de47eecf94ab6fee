"""Rows that a fit can scan again and again: in memory, or in batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import Any, TypeVar

from .._runtime import core
from .._tuning import LOADED_BYTES
from .containers import read_table
from .preprocessor import Preprocessor
from .table import Matrix, Table

MakeBatches = Callable[[], Iterable[Matrix]]
T = TypeVar("T")
Visit = Callable[[core.Rows, core.ThreadPool], T]


class Source(ABC):
    """A new source implements `header` and `batches`, or else `fold` and `insert_into`."""

    name = "batches"  # for messages
    n_rows: int | None = None  # known after the first scan, at the latest
    is_sparse = False  # where the header does not show it
    is_local = True  # its labels can go into one array

    @abstractmethod
    def header(self) -> Table:
        """Some table with the width, column names and kind of the rows."""

    def batches(self, preprocessor: Preprocessor, pool: core.ThreadPool) -> Iterator[core.Rows]:
        """One scan. Each batch knows the number of its first row."""
        raise TypeError(f"{self.name} cannot be read in order")

    def resident(self, preprocessor: Preprocessor, pool: core.ThreadPool) -> core.Rows | None:
        """All the rows at once, where they can be read in any order."""
        return None

    def fold(
        self, preprocessor: Preprocessor, visit: Visit[T], join: Callable[[T, T], T],
        pool: core.ThreadPool,
    ) -> T:  # fmt: skip
        """Visit every batch, and join the results in a fixed order."""
        return reduce(join, (visit(rows, pool) for rows in self.batches(preprocessor, pool)))

    def insert_into(self, summary: Any, pool: core.ThreadPool) -> Any:
        """Phase 1. Returns the summary of the rows, given an empty one."""
        in_stream = self.resident(summary.preprocessor, pool) is None
        for rows in self.batches(summary.preprocessor, pool):
            summary.insert(rows, pool, in_stream)
        return summary


class InMemory(Source):
    def __init__(self, table: Table) -> None:
        table.require_rows()
        self.n_rows, self._table = table.n_rows, table
        self._prepared: tuple[Preprocessor, core.Rows] | None = None

    def header(self) -> Table:
        return self._table

    def batches(self, preprocessor: Preprocessor, pool: core.ThreadPool) -> Iterator[core.Rows]:
        yield self.resident(preprocessor, pool)

    def resident(self, preprocessor: Preprocessor, pool: core.ThreadPool) -> core.Rows:
        """The same on every scan, so that the values are checked and ordered only once."""
        if self._prepared is None or self._prepared[0] is not preprocessor:
            self._prepared = preprocessor, preprocessor.rows_to_fit(self._table, pool)
        return self._prepared[1]


class Batches(Source):
    def __init__(self, make_batches: MakeBatches, n_rows: int | None = None) -> None:
        if not callable(make_batches):
            raise TypeError(
                "make_batches must be a callable that returns a fresh iterator over the batches, "
                f"since the rows are scanned more than once; got {type(make_batches).__name__}"
            )
        self.n_rows, self._make_batches = n_rows, make_batches
        self._first: Table | None = None
        self._begun: Iterator[Table] | None = None  # the scan that gave the first table

    def header(self) -> Table:
        if self._first is None:
            tables = self._tables()
            self._first = next(tables)
            self._begun = chain([self._first], tables)
        return self._first

    def batches(self, preprocessor: Preprocessor, pool: core.ThreadPool) -> Iterator[core.Rows]:
        tables, self._begun = self._begun or self._tables(), None
        return map(preprocessor.rows, tables)

    def _tables(self) -> Iterator[Table]:
        n_rows, first = 0, None
        for batch in self._make_batches():
            table = read_table(batch)
            width, names = first = first or (table.n_features, table.names)
            if table.n_features != width or (names and table.names and table.names != names):
                raise ValueError(
                    f"the batch at row {n_rows} differs from the first in its features"
                )
            table = replace(table, first_row=n_rows)
            n_rows += table.n_rows
            if self.n_rows is not None and n_rows > self.n_rows:
                break
            if table.n_rows:
                yield table
        if self.n_rows not in (None, n_rows):
            raise ValueError(
                f"make_batches gave {self.n_rows} rows on one scan and "
                f"{n_rows if n_rows < self.n_rows else 'more'} on the next; "
                "it must return a fresh iterator over the same rows each time"
            )
        if n_rows == 0:
            raise ValueError("there are no rows to cluster")
        self.n_rows = n_rows


def source_of(table: Table) -> Source:
    if table.is_sliced and table.nbytes > LOADED_BYTES:
        table.require_rows()
        return Batches(table.blocks, table.n_rows)
    return InMemory(table.loaded() if table.is_sliced else table)
