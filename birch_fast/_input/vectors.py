"""A column that holds a vector in each row, as a matrix."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def vectors_in(column: Any, name: str) -> NDArray[Any] | None:
    """The matrix in an Arrow, Polars or pandas column; None if it holds no vectors."""
    if hasattr(column, "iloc"):
        if hasattr(column.dtype, "pyarrow_dtype"):
            return vectors_in(column.array.__arrow_array__(), name)
        cells: Any = column.dropna() if column.dtype == object else ()
        is_vectors = len(cells) and isinstance(cells.iloc[0], list | tuple | np.ndarray)
        return _stacked(column, len(cells.iloc[0]), name) if is_vectors else None
    if hasattr(getattr(column, "dtype", None), "inner"):
        return _from_polars(column, name)
    kind = getattr(column, "type", None)
    if hasattr(getattr(kind, "storage_type", kind), "value_field"):
        return from_arrow(column, name)
    return None


def from_arrow(
    column: Any, name: str, width: int | None = None, first_row: int = 0
) -> NDArray[Any]:
    """A view where the values lie in one piece. A null vector becomes missing values."""
    import pyarrow.compute as pc

    if hasattr(column.type, "storage_type"):
        column = column.cast(column.type.storage_type)
    width = width or getattr(column.type, "list_size", None)
    is_null = np.asarray(pc.is_null(column))
    lengths = np.asarray(pc.fill_null(pc.list_value_length(column), 0))
    width = _one_width(lengths, is_null, name, width, first_row)
    return _with_null_rows(np.asarray(pc.list_flatten(column)), is_null, width)


def _from_polars(column: Any, name: str) -> NDArray[Any]:
    is_null = column.is_null().to_numpy()
    if hasattr(column.dtype, "size"):
        return _with_null_rows(column.drop_nulls().to_numpy(), is_null, column.dtype.size)
    width = _one_width(column.list.len().fill_null(0).to_numpy(), is_null, name)
    return _with_null_rows(column.drop_nulls().list.to_array(width).to_numpy(), is_null, width)


def _stacked(column: Any, width: int, name: str) -> NDArray[Any]:
    is_null = column.isna().to_numpy()
    lengths = np.full(len(column), width)
    lengths[~is_null] = list(map(np.size, column[~is_null]))
    _one_width(lengths, is_null, name)
    return _with_null_rows(np.concatenate(column[~is_null].to_numpy()), is_null, width)


def _one_width(
    lengths: NDArray[Any], is_null: NDArray[np.bool_], name: str, width: int | None = None,
    first_row: int = 0,
) -> int:  # fmt: skip
    if width is None:
        width = int(lengths[is_null.argmin()]) if len(lengths) else 0
    if np.any(uneven := (lengths != width) & ~is_null):
        raise ValueError(
            f"{name} has a vector of {lengths[uneven.argmax()]} values at row "
            f"{first_row + uneven.argmax()}, where the others have {width}"
        )
    return width


def _with_null_rows(values: NDArray[Any], is_null: NDArray[np.bool_], width: int) -> NDArray[Any]:
    present = values.reshape(len(is_null) - int(is_null.sum()), width)
    if not is_null.any():
        return present
    matrix = np.full((len(is_null), width), np.nan, np.result_type(values.dtype, np.float32))
    matrix[~is_null] = present
    return matrix
