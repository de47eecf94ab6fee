"""Names, numbers and counts as the pictures write them."""

from typing import Any

from .._summary import printable

AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # a $ stays a $


def as_label(name: str, most_letters: int) -> str:
    """Control characters are escaped, as SVG cannot hold them. A long name keeps both its ends."""
    text, half = printable(name), most_letters // 2
    return text if len(text) <= most_letters else f"{text[:half]}…{text[1 - half :]}"


def as_number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e10 else f"{value:.3g}"


def sized(name: object, size: float) -> str:
    return f"{name} ({as_number(size)})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some_of(shown: int, count: int, noun: str) -> str:
    return f"{shown:,} of " * (shown < count) + counted(count, noun)
