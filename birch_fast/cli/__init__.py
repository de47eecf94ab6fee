"""The birch-fast command."""

import os
import sys
import warnings
from collections.abc import Sequence

from ._arguments import parse_arguments

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status. Any failure is one line on standard error."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("warning", str(message))
            arguments = parse_arguments(argv)
            from ._commands import COMMANDS

            COMMANDS[arguments.command](arguments)
    except KeyboardInterrupt:
        _tell("error", "interrupted")
        return 130
    except BrokenPipeError:  # whoever read the report has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        _tell("error", _describe(error))
        return 1
    return 0


def _describe(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        extra = "plot" if error.name == "matplotlib" else "cli"
        return f"this needs {error.name}: install birch-fast with its [{extra}] extra"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def _tell(kind: str, message: str) -> None:
    line = "".join(letter if letter.isprintable() else " " for letter in message)
    print(f"birch-fast: {kind}: {line}", file=sys.stderr)
