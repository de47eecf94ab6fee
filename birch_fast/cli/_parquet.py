"""Parquet files, alone or as the parts of a folder."""

import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .._input import Table
from .._input.vectors import from_arrow
from ._columns import Column, judge_text
from ._files import SAMPLE_ROWS, Batch, InputFile, batch_rows
from ._numbers import to_numbers


class ParquetFile(InputFile):
    def __init__(self, path: Path, keys: dict[str, Any] | None = None) -> None:
        """`keys` are the values that the names of the folders above give to every row."""
        self.path = path
        with self._open() as file:
            self.n_rows, schema = file.metadata.num_rows, file.schema_arrow
            self._keys = {
                name: key for name, key in (keys or {}).items() if name not in schema.names
            }
            sample = next(file.iter_batches(SAMPLE_ROWS), None) if self.n_rows else None
        self.metadata = schema.metadata
        self.schema = pa.schema(  # Arrow can neither filter nor take from a string_view
            f.with_type(pa.string()) if f.type == pa.string_view() else f for f in schema
        )
        if len(set(schema.names)) < len(schema):
            raise ValueError(f"{path} has two columns of one name")
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self.columns = [
            Column(name, False, "the pandas index")
            if name in index
            else _judge(name, self._column(sample, name))
            for name in ([] if sample is None else [*schema.names, *self._keys])
        ]

    @contextmanager
    def _open(self) -> Iterator[Any]:
        # A file of our own opening, since Arrow would take a path for a URL. The buffer keeps
        # it from reading a whole row group at once.
        with _reading(self.path), pa.OSFile(str(self.path.absolute())) as file:
            yield pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False)

    def _column(self, batch: Any, name: str) -> Any:
        if name in self._keys:
            return pa.repeat(self._keys[name], len(batch))
        return batch.column(name).cast(self.schema.field(name).type)

    def batches(self, chosen: list[int], with_cells: bool) -> Generator[Batch, None, None]:
        names = {
            at: self.columns[at].name for at in (range(len(self.columns)) if with_cells else chosen)
        }
        wanted = None if with_cells else [name for name in names.values() if name not in self._keys]
        start, step = 1, batch_rows(sum(column.width for column in self.columns))
        with self._open() as file:
            for batch in file.iter_batches(step, columns=wanted):
                cells = {at: self._column(batch, name) for at, name in names.items()}
                parts = [self._features(cells[at], self.columns[at], start) for at in chosen]
                width = sum(part.shape[1] for part in parts)
                data = parts[0] if len(parts) == 1 else [row for part in parts for row in part.T]
                yield Batch(
                    Table(data, len(batch), width), cells, range(start, start + len(batch)), {}
                )
                start += len(batch)

    def _features(self, cells: Any, column: Column, first_row: int) -> np.ndarray:
        name = f"{self.path}: the column {column.name!r}"
        if column.width > 1:
            return from_arrow(cells, name, column.width, first_row)
        if pa.types.is_nested(cells.type):
            raise ValueError(f"{name} holds neither numbers nor vectors of one length")
        return to_numbers(cells)[:, None]


def parts_of(folder: Path) -> list[ParquetFile]:
    """Those that hold rows, in the order in which pandas reads them."""
    import pyarrow.dataset as ds
    from pyarrow.fs import LocalFileSystem

    with _reading(folder):
        found = ds.dataset(
            str(folder.absolute()), filesystem=LocalFileSystem(), partitioning="hive"
        )
        codes = {  # Arrow reads zip=02134 as the number 2134
            unquote(name) for path in found.files for name in re.findall(r"([^/]+)=0[0-9]+/", path)
        }
        if codes:
            fields = found.partitioning.schema
            schema = pa.schema(f.with_type(pa.string()) if f.name in codes else f for f in fields)
            found = ds.dataset(
                str(folder.absolute()), filesystem=LocalFileSystem(),
                partitioning=ds.partitioning(schema, flavor="hive"),
            )  # fmt: skip
    parts = []
    for fragment in found.get_fragments():
        given = ds.get_partition_keys(fragment.partition_expression)
        keys = {name: pa.scalar(key, found.schema.field(name).type) for name, key in given.items()}
        parts.append(ParquetFile(Path(fragment.path), keys))
    return [part for part in parts if part.n_rows]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from error


def _is_numeric(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _judge(name: str, values: Any) -> Column:
    """By the rules for text, so that a table has the same features however it was saved."""
    if isinstance(values.type, pa.FixedShapeTensorType):
        values = values.storage
    kind, present = values.type, values.drop_null()
    if hasattr(kind, "value_field") and _is_numeric(kind.value_type) and len(present):
        lengths = np.asarray(pc.list_value_length(present))
        if (width := int(np.median(lengths))) > 1 and np.mean(lengths == width) >= 0.9:
            return Column(name, True, width=width)
    if _is_numeric(kind) or pa.types.is_decimal(kind):
        cells = present if pa.types.is_integer(kind) else present.cast(pa.float64())
        column = judge_text(name, [str(cell) for cell in cells.to_pylist()], name)
        return Column(name, True) if column.left_out in ("text", "empty") else column
    if kind not in (pa.string(), pa.large_string(), pa.string_view()):
        return Column(name, False, f"of type {kind}")
    looks_numeric = judge_text(name, present.to_pylist(), name).holds_numbers
    return Column(name, False, "numbers stored as text" if looks_numeric else "text")
