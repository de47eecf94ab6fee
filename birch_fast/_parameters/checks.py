"""The check of each kind of parameter. It returns the value as a plain Python type."""

import re
from collections.abc import Callable, Collection
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._runtime import core

Check = Callable[[str, Any], Any]


def _complain(name: str, value: object, wanted: str, right_type: bool) -> Exception:
    return (ValueError if right_type else TypeError)(f"{name} must be {wanted}, not {value!r}")


def _is_one_of(value: object, words: Collection[str | None]) -> bool:
    return (value is None or isinstance(value, str)) and value in words


def _or_words(words: Collection[str | None]) -> str:
    return "".join(f", or {word!r}" for word in words)


def whole_number(
    name: str, value: Any, low: int, high: int, words: Collection[str | None] = ()
) -> Any:
    if _is_one_of(value, words):
        return value
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_whole and low <= value <= high):
        wanted = f"an integer from {low} to {high}{_or_words(words)}"
        raise _complain(name, value, wanted, is_whole or isinstance(value, str))
    return int(value)


def length(name: str, value: Any, words: Collection[str | None] = (), zero: bool = False) -> Any:
    if _is_one_of(value, words):
        return value
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_real and (0 < value < 1e150 or (zero and value == 0))):
        wanted = f"a finite number {'of 0 or more' if zero else 'above 0'}{_or_words(words)}"
        raise _complain(name, value, wanted, is_real or isinstance(value, str))
    return float(value)


def _word(name: str, value: Any, words: Collection[str]) -> str:
    if _is_one_of(value, words):
        return str(value)
    wanted = f"one of {', '.join(map(repr, words))}"
    if callable(value):
        wanted += " (a subcluster keeps no rows for a function to measure)"
    raise _complain(name, value, wanted, isinstance(value, str))


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _complain(name, value, "True or False", False)
    return bool(value)


def share(name: str, value: Any) -> bool | float:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if not (isinstance(value, Real) and 0 < float(value) <= 0.5):
        wanted = "True, False, or a share above 0 and up to 0.5"
        raise _complain(name, value, wanted, isinstance(value, Real))
    return float(value)


def size(name: str, value: Any) -> int | None:
    if isinstance(value, str):
        match = re.fullmatch(r"\s*(\d{1,18}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", value.lower())
        if not match:
            raise _complain(name, value, 'a number of bytes, or a size like "256MB"', True)
        power = " kmgt".index(match[2] or " ")
        value = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    return whole_number(name, value, 1, 2**60, [None])


def scale(name: str, value: Any) -> Any:
    if _is_one_of(value, ("standard", None)):
        return value
    if hasattr(value, "keys"):  # a dict or a pandas Series
        labels = [str(label) for label in value.keys()]  # noqa: SIM118
        if len(set(labels)) < len(labels):
            raise ValueError(f"{name} names a column twice")
        divisors = list(value.values()) if isinstance(value, dict) else np.asarray(value)
        return dict(zip(labels, scale(name, divisors), strict=True))
    divisors = np.asarray(value)
    numeric = divisors.dtype.kind in "fiu"
    if not (numeric and divisors.ndim <= 1 and np.all((divisors > 0) & np.isfinite(divisors))):
        wanted = "positive divisors, one for each feature or one for all, or 'standard', or None"
        raise _complain(name, value, wanted, numeric or isinstance(value, str))
    return divisors.astype(np.float64).tolist()


def centers(name: str, value: Any) -> Any:
    if value is None:
        return None
    array = np.asarray(value)
    if array.dtype.kind not in "fiu" or array.ndim != 2 or not array.size:
        raise ValueError(f"{name} must be a matrix of numbers, with a row for each centre")
    is_retired = np.isnan(array).all(axis=1)  # as `cluster_centers_` shows an unused id
    if is_retired.all() or not np.all(np.abs(array[~is_retired]) <= core.VALUE_LIMIT):
        raise ValueError(f"{name} must hold finite numbers")
    return value if hasattr(value, "columns") else array.astype(np.float64)  # a frame has names


def clusters(name: str, value: Any) -> Any:
    if hasattr(value, "fit_predict") and not isinstance(value, type):
        return value
    try:
        return whole_number(name, value, 1, core.MAX_SUBCLUSTERS // 10, ["auto", None])
    except TypeError as error:
        raise TypeError(f"{error}; an object with fit_predict also serves") from None


def jobs(name: str, value: Any) -> int | None:
    count = whole_number(name, value, -(2**20), 2**20, [None])
    if count == 0:
        raise _complain(name, value, "a number of threads, -1 for all, or None", True)
    return count


def one_of(*words: str) -> Check:
    return partial(_word, words=words)


def progress(name: str, value: Any) -> Any:
    return value if callable(value) else flag(name, value)
