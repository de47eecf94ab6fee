"""Writing labels, alone or beside the input's rows."""

import gzip
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from .._input import Indices
from .._storage import check_writable, replacing
from .._summary import free_name
from ._dataset import Dataset, Part
from ._formulas import FormulaGuard

Write = Callable[[Part, Indices], Any]

TEXT_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")


def check_outputs(inputs: list[str], outputs: list[str | None]) -> None:
    """Before any work, make sure that each output can be written and destroys nothing."""
    taken = list(inputs)
    for output in filter(None, outputs):
        check_writable(output)
        for other in taken:
            if Path(other).resolve() in Path(output).resolve().parents:
                raise ValueError(f"{output} lies in {other}, and would become a part of the input")
            both_exist = os.path.exists(output) and os.path.exists(other)
            if os.path.realpath(output) == os.path.realpath(other) or (
                both_exist and os.path.samefile(output, other)
            ):
                role = "an input" if other in inputs else "another output"
                raise ValueError(f"{output} is also {role}, and would be overwritten")
        taken.append(output)


def needs_cells(output: str | None) -> bool:
    if output is None or output.lower().endswith(".npy"):
        return False
    if output.lower().endswith((".parquet", *TEXT_SUFFIXES)):
        return True
    raise ValueError(f"{output}: the output must end in .npy, .csv, .tsv, .csv.gz or .parquet")


def label_column(dataset: Dataset) -> str:
    return free_name("cluster", [column.name for column in dataset.files[0].columns])


@contextmanager
def open_output(output: str | None, dataset: Dataset, guard: FormulaGuard) -> Iterator[Write]:
    if output is None:
        yield lambda *_: None
        return
    with replacing(output) as path:
        if not needs_cells(output):
            writer = _label_vector(path)
        elif output.lower().endswith(".parquet"):
            writer = _parquet(path, dataset)
        else:
            writer = _text(path, dataset, output.lower(), guard)
        with writer as write, _in_background(write, path) as hand_over:
            yield hand_over


@contextmanager
def _in_background(write: Write, path: Path) -> Iterator[Write]:
    """Write each batch while the next is labelled, and keep the disk busy for a short last sync."""
    with open(path, "rb+") as file, ThreadPoolExecutor(2) as threads:
        writing = syncing = threads.submit(lambda: None)

        def hand_over(part: Part, labels: Indices) -> None:
            nonlocal writing, syncing
            writing.result()
            writing = threads.submit(write, part, labels)
            if syncing.done():
                syncing.result()
                syncing = threads.submit(_sync_and_forget, file.fileno())

        yield hand_over
        writing.result()
        syncing.result()


def _sync_and_forget(descriptor: int) -> None:
    """The pages that are on disk can hold the next batches, and so spare the input's."""
    os.fsync(descriptor)
    with suppress(AttributeError, OSError):  # only some systems take advice
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def _for_every_row(part: Part, labels: Indices) -> Indices:
    if part.good is None:
        return labels
    every = np.full(len(part.good), -1)
    every[part.good] = labels
    return every


@contextmanager
def _label_vector(path: Path) -> Iterator[Write]:
    """NumPy pads the header so that the length can be filled in afterwards."""
    header = {"descr": "<i8", "fortran_order": False, "shape": (0,)}
    with open(path, "wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()

        def write(part: Part, labels: Indices) -> None:
            file.write(np.asarray(_for_every_row(part, labels), "<i8").data)

        yield write
        header["shape"] = ((file.tell() - start) // 8,)
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header)


def _labelled_table(part: Part, labels: Indices, dataset: Dataset) -> Any:
    import pyarrow as pa

    assert part.cells is not None
    column = pa.array(_for_every_row(part, labels), mask=None if part.good is None else ~part.good)
    names = [column.name for column in dataset.files[0].columns]
    return pa.table([*part.cells, column], names=[*names, label_column(dataset)])


def _metadata(dataset: Dataset) -> dict[bytes, bytes]:
    """That of the first file, by which pandas restores its index and its types."""
    metadata = dataset.files[0].metadata or {}
    if b"pandas" not in metadata:
        return {}  # another writer's may list the columns, and would not know the new one
    pandas = json.loads(metadata[b"pandas"])
    # A folder's key has the type that its name reads as, whatever it had before it was split off.
    own = dataset.files[0].schema.names
    pandas["columns"] = [each for each in pandas["columns"] if each.get("field_name") in own]
    pandas["column_indexes"] = []  # the names are now strings, whatever they were
    return {b"pandas": json.dumps(pandas).encode()}


def common_schema(schemas: list[Any]) -> Any:
    """The first one's columns, in types that hold every value. Arrow's safe cast rounds floats."""
    import pyarrow as pa

    texts = (pa.string(), pa.large_string())
    text_types = {
        field.name: field.type for each in schemas for field in each if field.type in texts
    }
    widened = [
        pa.schema(
            [
                field.with_type(text_types.get(field.name, field.type))
                for field in each
                if field.name in schemas[0].names
            ]
        )
        for each in schemas
    ]
    try:
        return pa.unify_schemas(widened, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"the input files give one column different types: {error}") from error


@contextmanager
def _parquet(path: Path, dataset: Dataset) -> Iterator[Write]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    writer = None

    def write(part: Part, labels: Indices) -> None:
        nonlocal writer
        table = _labelled_table(part, labels, dataset)
        for name, values in zip(dataset.names, part.numbers, strict=False):
            at = table.schema.get_field_index(name)
            if at >= 0 and pa.types.is_string(table.field(at).type):  # numbers from a text file
                table = table.set_column(at, name, pa.array(values, from_pandas=True))
        repetitive = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
        if writer is None:
            schema = common_schema([table.schema, *(each.schema for each in dataset.files)])
            schema = schema.with_metadata(_metadata(dataset))
            writer = pq.ParquetWriter(file, schema, use_dictionary=repetitive)
        try:
            table = table.cast(writer.schema)
        except pa.ArrowException as error:
            raise ValueError(f"the input files give one column different types: {error}") from error
        writer.write_table(table)

    with open(path, "wb") as file:
        try:
            yield write
        finally:
            if writer is not None:
                writer.close()


@contextmanager
def _text(path: Path, dataset: Dataset, name: str, guard: FormulaGuard) -> Iterator[Write]:
    import pyarrow as pa
    from pyarrow import csv

    separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","

    def encode(table: Any) -> Any:
        table = guard.table(table)
        # Arrow quotes either every string or none, so try none first.
        for style in ("none", "needed"):
            buffer = pa.BufferOutputStream()
            options = csv.WriteOptions(
                include_header=False, batch_size=8192, delimiter=separator, quoting_style=style
            )
            try:
                csv.write_csv(table, buffer, options)
                break
            except pa.ArrowException as error:
                if style == "needed":
                    message = f"a column cannot be written as text ({error}). Write a .parquet file"
                    raise ValueError(message) from error
        return buffer.getvalue()

    names = [*(column.name for column in dataset.files[0].columns), label_column(dataset)]
    with (  # without a name, gzip would record that of the temporary file
        open(path, "wb") as raw,
        gzip.GzipFile("", "wb", 1, raw, mtime=0) if name.endswith(".gz") else raw as file,
    ):
        file.write(encode(pa.table([[name] for name in names], names=names)))
        yield lambda part, labels: file.write(encode(_labelled_table(part, labels, dataset)))
