"""What users pass as rows and weights, checked for shape and type and handed over in place.

The values themselves are checked by the compiled reader, as it reads them.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._runtime import core
from .table import Floats, Matrix, Table, masked_message
from .vectors import vectors_in


def read_table(X: Matrix, sample_weight: ArrayLike | None = None, one_row: bool = False) -> Table:
    """With `one_row`, a flat array counts as a single row."""
    if isinstance(X, Table):
        return X
    if type(X) is np.ndarray:
        table = _read_array(X, one_row)
    elif hasattr(type(X), "tocsr"):
        table = _read_sparse(X.reshape(1, -1) if one_row and X.ndim == 1 else X)
    elif hasattr(type(X), "get_columns"):
        table = _read_frame([(column.name, column) for column in X.get_columns()], X.shape)
    elif hasattr(type(X), "column_names"):  # Arrow
        table = _read_frame(list(zip(X.column_names, X.columns, strict=True)), X.shape)
    elif hasattr(X, "iloc") and X.ndim == 2:
        if hasattr(X, "__dask_graph__"):
            raise TypeError("X is a Dask DataFrame: use birch_fast.dask.Birch, or compute it first")
        table = _read_pandas(X)
    elif (vectors := vectors_in(X, "X")) is not None:
        table = replace(_read_array(vectors, False), is_vectors=True)
    elif _can_only_be_sliced(X):
        if np.isnan(X.shape).any():
            raise ValueError(
                "the shape of X is unknown: use birch_fast.dask.Birch, or call "
                "X.compute_chunk_sizes() first"
            )
        _check_shape(X.shape)
        table = Table(X, X.shape[0], X.shape[1], is_float32=X.dtype == np.float32, is_sliced=True)
    else:
        table = _read_array(X, one_row)
    if sample_weight is not None:
        table.weights = read_weights(sample_weight, table.n_rows)
    return table


def read_weights(weights: ArrayLike, n_rows: int, name: str = "sample_weight") -> Floats:
    if isinstance(weights, np.ndarray) and np.any(getattr(weights, "mask", False)):
        raise ValueError(f"{name} contains a masked value")
    values = as_numbers(np.asarray(weights), name)
    if values.shape not in ((), (n_rows,)):
        raise ValueError(f"{name} has shape {values.shape}, but there are {n_rows} rows")
    values = np.require(np.broadcast_to(values, n_rows), np.float64, ["C", "A"])
    if n_rows and not (values.min() >= 0 and values.max() <= core.WEIGHT_LIMIT):
        row = np.argmin((values >= 0) & (values <= core.WEIGHT_LIMIT))
        raise ValueError(
            f"{name} is {values[row]} at row {row}; a weight cannot be negative, NaN or above "
            f"{core.WEIGHT_LIMIT:g}"
        )
    return values


def as_numbers(array: NDArray[Any], name: str, column: object = None) -> NDArray[Any]:
    """The array itself if it holds numbers. Text is refused, even where it spells a number."""
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    if array.dtype.kind not in "OUST":
        where = "" if column is None else f" in column {column!r}"
        raise TypeError(f"{name} must hold numbers, not {array.dtype}{where}")
    if array.dtype.kind == "O" and not set(map(type, array.flat)) & {str, bytes, np.str_}:
        try:
            return array.astype(np.float64)
        except (TypeError, ValueError, OverflowError):
            pass
    raise _first_bad_cell(array, name, column)


def _first_bad_cell(array: NDArray[Any], name: str, column: object) -> Exception:
    def describe(index: tuple[int, ...], value: object) -> str:
        cell = [*index] if column is None else [*index, column]
        where = ", ".join(
            f"{axis} {at!r}" for axis, at in zip(("row", "column"), cell, strict=False)
        )
        return f"{name} contains {value!r}" + (f" at {where}" if where else "")

    # One word among numbers turns a whole list into text, so look for the word first.
    first_text = ""
    for index, value in np.ndenumerate(array):
        text = isinstance(value, str | bytes)
        if text:
            value = value.item() if isinstance(value, np.generic) else value
            first_text = first_text or describe(index, value)
        try:
            float(value)
        except (TypeError, ValueError, OverflowError) as error:
            if text:
                return ValueError(f"{describe(index, value)}, which is text, not a number")
            return TypeError(f"{describe(index, value)}: {error}")
    return ValueError(f"{first_text or f'{name} has dtype {array.dtype}'}, which is text")


def _can_only_be_sliced(X: Matrix) -> bool:
    """As an HDF5 or Zarr array, which converting would load whole."""
    is_numeric = isinstance(dtype := getattr(X, "dtype", None), np.dtype) and dtype.kind in "fiub"
    is_in_memory = hasattr(X, "__array_interface__") or hasattr(X, "__dlpack__")
    return (
        is_numeric
        and not is_in_memory
        and hasattr(X, "__getitem__")
        and len(getattr(X, "shape", ())) == 2
    )


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must have two dimensions, rows and features, but its shape is {shape}. Reshape "
            "your data: X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row"
        )
    if shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[1] > core.MAX_FEATURES:
        raise ValueError(f"X has {shape[1]} features; the limit is {int(core.MAX_FEATURES)}")


def _read_array(X: Matrix, one_row: bool) -> Table:
    mask = getattr(X, "mask", False) if isinstance(X, np.ndarray) else False
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"X is not a table whose rows have one length: {error}") from error
    if one_row and array.ndim == 1:
        array = array[None]
    _check_shape(array.shape)
    if mask is not False and np.any(mask):
        row, column = np.argwhere(np.atleast_2d(mask))[0]
        raise ValueError(masked_message(row, column))
    array = as_numbers(array, "X")
    return Table(array, len(array), array.shape[1], is_float32=array.dtype == np.float32)


def _read_frame(columns: list[tuple[Any, Any]], shape: tuple[int, int]) -> Table:
    """Column by column, since a frame of several blocks would be copied to make one array."""
    _check_shape(shape)
    for name, values in columns:
        if (vectors := vectors_in(values, f"the column {name!r}")) is None:
            continue
        if len(columns) > 1:
            raise ValueError(
                f"X has vectors in the column {name!r}, beside other columns. Pass that one alone"
            )
        return replace(_read_array(vectors, False), is_vectors=True)
    arrays = [as_numbers(_as_array(values), "X", name) for name, values in columns]
    for (name, _), array in zip(columns, arrays, strict=True):
        if array.ndim != 1:
            raise ValueError(f"X has several values to a cell in column {name!r}")
    return Table(
        arrays,
        *shape,
        labels=[name for name, _ in columns],
        is_float32=all(array.dtype == np.float32 for array in arrays),
    )


def _as_array(column: Any) -> NDArray[Any]:
    """pandas' own missing value is no number to NumPy."""
    if hasattr(getattr(column, "type", None), "index_type"):  # Arrow would lose its nulls
        column = column.cast(column.type.value_type)
    is_nullable = hasattr(column, "iloc") and not isinstance(column.dtype, np.dtype)
    if is_nullable and column.dtype.kind in "fiub" and column.hasnans:
        return column.to_numpy(np.float64, na_value=np.nan)
    return np.asarray(column)


def _read_pandas(X: Matrix) -> Table:
    """As one array where that is a view, since pandas is slow to hand out many columns."""
    _check_shape(X.shape)
    head = X.iloc[:1]
    values = head.to_numpy()
    is_one_block = X.shape[1] > 1 and np.may_share_memory(values, head.iloc[:, 0].to_numpy())
    if is_one_block and values.dtype.kind in "fiub":
        return replace(_read_array(X.to_numpy(), False), labels=list(X.columns))
    return _read_frame(list(X.items()), X.shape)


def _read_sparse(X: Matrix) -> Table:
    _check_shape(X.shape)
    X = X.tocsr()
    n_rows, n_features = X.shape
    values = as_numbers(X.data, "X")
    indices, starts = (
        np.require(part, np.int32 if part.dtype == np.int32 else np.int64, "A")
        for part in (X.indices, X.indptr)
    )
    # SciPy does not vouch for these, and the reader indexes memory by them.
    if (
        starts.shape != (n_rows + 1,)
        or starts[0] != 0
        or np.any(starts[1:] < starts[:-1])
        or starts[-1] > min(len(values), len(indices))
    ):
        raise ValueError("X is a corrupt sparse matrix: its indptr does not fit its values")
    used = indices[: starts[-1]]
    if len(used) and not (used.min() >= 0 and used.max() < n_features):
        raise ValueError("X is a corrupt sparse matrix: a column index is out of range")
    if X.dtype == bool and not X.has_canonical_format:  # the reader would add True to True
        X = X.copy()
        X.sum_duplicates()
        return _read_sparse(X)
    data = values[: len(used)], used, starts
    return Table(data, n_rows, n_features, is_float32=values.dtype == np.float32)
