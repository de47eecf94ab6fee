"""Which columns of a table are measurements, judged from its first rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from .._summary import free_name
from ._numbers import MINUS, MISSING

# A number as anyone might write it. Such a cell makes its column one of numbers, so that a form
# which cannot be read stops the run instead of hiding the column.
_DIGITS = r"(\d+|\d{1,3}([,.'\u2019\s]\d{2,3})*[,.'\u2019\s]\d{3})([.,]\d*)?|[.,]\d+"
NUMBER_LIKE = re.compile(
    rf"[-+\u2212(<>]?[$€£¥]?\s?[-\u2212]?({_DIGITS})([eE][-+\u2212]?\d+)?\s?[%$€£)-]?"
    r"|[-+]?inf(inity)?",
    re.IGNORECASE,
)
WHOLE_NUMBER = re.compile(r"-?[0-9]{1,30}([.,]0)?")
INDEX_NAME = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # as pandas and R write it
ROW_NUMBER_NAME = re.compile(
    r"(?i:|#|no\.?|nr|id|idx|index|row|row[ _]?(id|no|num|number)|.*[ _]id|unnamed: \d+)"
    r"|.*[a-z]I[dD]"
)


@dataclass(frozen=True)
class Column:
    name: str
    holds_numbers: bool
    left_out: str | None = None  # why it is not used unless asked for
    width: int = 1  # above 1 where each cell is a vector

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}[{at}]" for at in range(self.width)] if self.width > 1 else [self.name]


def is_number_like(cell: str) -> bool:
    return NUMBER_LIKE.fullmatch(cell.strip()) is not None


def is_mostly_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if cell.strip().lower() not in MISSING]
    half = max((len(present) + 1) // 2, 1)
    return len(list(islice(filter(is_number_like, present), half))) == half


def judge_text(name: str, cells: Sequence[str], heading: str | None) -> Column:
    """`heading` is what stood in the header, or None without one."""
    if not is_mostly_numbers(cells):
        return Column(name, False, "text" if any(map(str.strip, cells)) else "empty")
    present = [
        cell.strip().replace(MINUS, "-") for cell in cells if cell.strip().lower() not in MISSING
    ]
    whole = list(filter(WHOLE_NUMBER.fullmatch, present))
    if len(whole) < 0.9 * len(present):
        return Column(name, True)
    if any(re.fullmatch(r"0[0-9]+", cell) for cell in whole):
        return Column(name, False, "codes with leading zeros")
    if all(len(cell) > 15 for cell in whole):  # more digits than a float64 keeps
        return Column(name, False, "long codes")
    return judge_numbers(name, np.array([cell.replace(",", ".") for cell in whole], float), heading)


def judge_numbers(name: str, values: np.ndarray, heading: str | None) -> Column:
    values = np.asarray(values, np.float64)
    if not (len(values) and np.isfinite(values).all() and np.all(values == np.round(values))):
        return Column(name, True)
    if heading is not None and re.fullmatch(r"cluster(_\d+)?", heading):
        return Column(name, True, "labels from an earlier run")
    if heading is not None and INDEX_NAME.fullmatch(heading.strip()) and _restarts(values):
        return Column(name, True, "numbers the rows")
    if len(values) > 2 and len(np.unique(values)) >= 0.9 * len(values):
        named_so = heading is not None and ROW_NUMBER_NAME.fullmatch(heading.strip())
        counts_up = np.mean(np.abs(np.diff(np.sort(values))) == 1) >= 0.9
        in_order = np.all(np.diff(values) > 0)
        if named_so or (counts_up and (len(values) >= 10 or (in_order and values[0] in (0, 1)))):
            return Column(name, True, "numbers the rows")
    return Column(name, True)


def _restarts(values: np.ndarray) -> bool:
    """Whether it mostly rises, as the index of several joined tables does."""
    return len(values) > 2 and bool(np.mean(np.diff(values) > 0) >= 0.7)


def choose_columns(
    columns: Sequence[Column], asked: list[str] | None, names: list[str] | None, count: int,
    path: object,
) -> list[int]:  # fmt: skip
    """`names` and `count` describe the features of a model that the columns must match.

    Without a model, `count` is 0.
    """
    fitted = _columns_behind(names or [], columns)
    if asked is not None:
        candidates = [_find_in_fitted_order(columns, asked, fitted, path)]
    elif fitted:
        candidates = [find_columns(columns, fitted, path)]
    else:
        candidates = _default_choices(columns, path)
    widths = [sum(columns[at].width for at in chosen) for chosen in candidates]
    for chosen, width in zip(candidates, widths, strict=True):
        if chosen and (not count or width == count):
            return chosen
    if count:
        raise ValueError(
            f"the model has {count} features, but {path} offers {widths[0]}. "
            f"Choose them with --columns, from {listed([column.name for column in columns])}"
        )
    found = "; ".join(f"{listed([column.name])}: {column.left_out}" for column in columns[:12])
    raise ValueError(
        f"{path} has no column of numbers to cluster ({found}). Check --separator, or --columns"
    )


def _columns_behind(features: Sequence[str], columns: Sequence[Column]) -> list[str]:
    """Each name once, since the features v[0] and v[1] both come from the column v."""
    source = {feature: column.name for column in columns for feature in column.feature_names}
    return list(dict.fromkeys(source.get(feature, feature) for feature in features))


def _find_in_fitted_order(
    columns: Sequence[Column], asked: list[str], fitted: list[str], path: object
) -> list[int]:
    """Features of one name must meet, in whatever order --columns lists them."""
    chosen = find_columns(columns, asked, path)
    is_same = sorted(columns[at].name for at in chosen) == sorted(fitted)
    return find_columns(columns, fitted, path) if is_same else chosen


def _default_choices(columns: Sequence[Column], path: object) -> list[list[int]]:
    """The measurements, and then every column of numbers, in case the measurements do not fit."""
    usual = [at for at, column in enumerate(columns) if column.left_out is None]
    vectors = [at for at in usual if columns[at].width > 1]
    if len(vectors) > 1:
        found = listed([columns[at].name for at in vectors])
        raise ValueError(f"{path} has vectors in {found}. Choose among them with --columns")
    if not usual and len(columns) > 1:  # an id is not clustered for want of anything else
        return [[]]
    return [vectors or usual, [at for at, column in enumerate(columns) if column.holds_numbers]]


def find_columns(columns: Sequence[Column], wanted: Sequence[str], path: object) -> list[int]:
    """By exact name, or else without regard to letter case and outer spaces."""
    names = [column.name for column in columns]
    loose = [name.strip().casefold() for name in names]
    exact, found = {name: index for index, name in enumerate(names)}, []
    for name in wanted:
        if name in exact:
            found.append(exact[name])
        elif loose.count(name.strip().casefold()) == 1:
            found.append(loose.index(name.strip().casefold()))
        else:
            raise ValueError(f"{path} has no column {name!r}; it has {listed(names)}")
    if len(set(found)) < len(found):
        raise ValueError(f"a column is named twice in {listed(wanted)}")
    return found


def unique_names(headings: Sequence[str]) -> list[str]:
    """Blank headings are named by position, and repeated ones numbered."""
    names: dict[str, None] = {}
    for position, heading in enumerate(headings, 1):
        names[free_name(heading.strip() or f"column{position}", names)] = None
    return list(names)


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = [name if name.isidentifier() else repr(name) for name in names[:most]]
    return ", ".join(shown) + (f" and {len(names) - most} more" if len(names) > most else "")
