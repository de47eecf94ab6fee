"""The model file: a NumPy .npz archive of plain arrays, a JSON header and a checksum."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._input import in_c_layout
from ._runtime import core

FORMAT_VERSION = 2
HEADER = "birch_fast"  # the archive's first member, so that even a cut-off file shows its origin

FilePath = str | os.PathLike[str]
Model = TypeVar("Model")


class State(NamedTuple):
    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


class ArrayReader(NamedTuple):
    """Hands out saved arrays once their shape, type and range are checked."""

    arrays: dict[str, NDArray[Any]]
    n_features: int

    def floats(
        self,
        name: str,
        shape: tuple[int | None, ...],
        low: float = 0,
        high: float = sys.float_info.max,
    ) -> NDArray[Any]:
        return self._within(name, np.float64, shape, low, high)

    def centers(self, name: str) -> NDArray[Any]:
        limit = 2 * core.VALUE_LIMIT
        return self._within(name, np.float64, (None, self.n_features), -limit, limit)

    def indices(self, name: str, length: int | None, count: int) -> NDArray[Any]:
        return self._within(name, np.intp, (length,), -1, count - 1)

    def _within(
        self, name: str, dtype: type, shape: tuple[int | None, ...], low: float, high: float
    ) -> NDArray[Any]:
        """None in `shape` allows any length."""
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if not fits or array.dtype != dtype:
            raise ValueError(f"{name} has the wrong shape or type")
        if array.size and not (array.min() >= low and array.max() <= high):
            raise ValueError(f"{name} holds a value out of range")
        return in_c_layout(array)


def check_writable(path: FilePath) -> Path:
    """The file that writing to `path` would replace, past any links."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    if not os.access(target.parent, os.W_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise PermissionError(f"cannot write {path}: permission denied")
    return target


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A temporary file that takes the place of `path` only once it is whole and on disk."""
    target = check_writable(path)
    temporary = target.with_name(f".{os.urandom(6).hex()}.{target.name[-100:]}")
    mode = target.stat().st_mode & 0o777 if target.exists() else None
    temporary.touch(0o666 if mode is None else 0o600, exist_ok=False)
    try:
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        if mode is not None:
            temporary.chmod(mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def checksum(arrays: dict[str, NDArray[Any]]) -> NDArray[np.uint8]:
    import hashlib  # slow to import

    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {list(array.shape)}\n".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)


def save_state(path: FilePath, kind: str, state: State) -> None:
    header = json.dumps({"format": FORMAT_VERSION, "kind": kind, **state.header})
    arrays: dict[str, Any] = {HEADER: np.frombuffer(header.encode(), np.uint8), **state.arrays}
    with replacing(path) as temporary, open(temporary, "wb") as file:
        np.savez(file, **arrays, checksum=checksum(arrays))


def load_state(path: FilePath, kinds: tuple[str, ...], build: Callable[[State], Model]) -> Model:
    """Read a file of one of these kinds, and build its model."""
    arrays = _read_archive(path)
    with _blaming(f"{path} is altered or damaged"):
        header = json.loads(arrays[HEADER].tobytes())
        version, kind = int(header["format"]), str(header["kind"])
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} is in format {version}, from a newer birch_fast; this one reads up to format "
            f"{FORMAT_VERSION}. Upgrade birch-fast"
        )
    if not np.array_equal(arrays.pop("checksum", ()), checksum(arrays)):
        raise ValueError(f"{path} is altered or damaged: its checksum does not match")
    if kind not in kinds:
        raise ValueError(f"{path} holds a {kind}, not a {' or '.join(kinds)}")
    with _blaming(f"{path} is altered or damaged"):
        return build(State(header, arrays))


def _read_archive(path: FilePath) -> dict[str, NDArray[Any]]:
    import zipfile  # slow to import

    signature = f"{HEADER}.npy".encode()
    with open(path, "rb") as file:
        start = file.read(30 + len(signature))  # a zip member's name follows 30 bytes of header
        if not (b"PK\x03\x04".startswith(start[:4]) and signature.startswith(start[30:])):
            raise ValueError(f"{path} is not a birch_fast model: it is a foreign file")
        with _blaming(f"{path} is truncated, or damaged at its end"):
            archive = zipfile.ZipFile(file)
        with _blaming(f"{path} is altered or damaged"):
            # Compressed members could swell without bound, and save writes none.
            if any(member.compress_type for member in archive.infolist()):
                raise ValueError("it has been compressed")
            # Reading a member whole tests its CRC before its header is believed.
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(io.BytesIO(archive.read(name)))
                for name in archive.namelist()
            }


@contextmanager
def _blaming(verdict: str) -> Iterator[None]:
    """Damage can surface as nearly any exception, in zipfile, NumPy or json."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{verdict} ({type(error).__name__}: {error})") from error
