"""Every parameter of a clustering, checked once for every interface."""

import re
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from functools import partial
from numbers import Integral, Real
from operator import attrgetter, is_
from typing import Any

import numpy as np

from ._feature import DISTANCES, MEASURES
from ._simd import core
from ._threads import Progress

LINKAGES = ("ward", "single", "complete", "average")
ORDERS = ("auto", "given", "representative", "canonical")

# These shape the tree, so they cannot change once it holds rows.
TREE_PARAMETERS = (
    "threshold", "branching_factor", "leaf_capacity", "page_size", "max_subclusters",
    "memory_limit", "distance", "absorption", "merge_refinement", "split_factor", "order",
    "normalize", "feature_scale", "outliers", "max_diameter", "rms_diameter",
)  # fmt: skip


@dataclass(frozen=True)
class Parameters:
    """See `Birch` for their meaning. `checked` gives each its plain Python type."""

    n_clusters: Any = 3
    threshold: Any = "auto"
    branching_factor: int = 50
    leaf_capacity: int | None = None
    page_size: Any = None
    max_subclusters: Any = "auto"
    memory_limit: Any = None
    distance: str = "euclidean"
    absorption: str = "auto"
    merge_refinement: bool = False
    split_factor: float | None = None
    order: str = "auto"
    normalize: bool = False
    feature_scale: Any = None
    linkage: str = "ward"
    max_diameter: float | None = None
    rms_diameter: float | None = None
    refine: Any = "auto"
    outliers: bool | float = False
    outlier_factor: float = 2.0
    compute_labels: bool = True
    n_jobs: int | None = None
    progress: Progress = False

    @classmethod
    def checked(cls, **given: Any) -> "Parameters":
        for name in given.keys() - _CHECKS.keys():
            raise TypeError(f"unknown parameter {name!r}; the parameters are {', '.join(_CHECKS)}")
        parameters = cls(**{name: _CHECKS[name](name, value) for name, value in given.items()})
        parameters._refuse_contradictions()
        return parameters

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(migrated(state))

    def as_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def are_those_of(self, estimator: object, names: tuple[str, ...]) -> bool:
        """Whether it holds these very objects, which then need no second check."""
        values_of = attrgetter(*names)
        return all(map(is_, values_of(self), values_of(estimator)))

    def for_tree(self) -> "Parameters":
        kept = {name: getattr(self, name) for name in (*TREE_PARAMETERS, "n_jobs")}
        return Parameters(n_clusters=None, **kept)

    def with_scale(self, divisors: Any) -> "Parameters":
        return replace(self, feature_scale=_scale("feature_scale", divisors))

    def for_columns(self, labels: list[Any] | None) -> "Parameters":
        """With any named divisors in the order of these columns."""
        named = self.feature_scale
        if not isinstance(named, dict) or labels is None:
            return self
        names = [str(label) for label in labels]
        if set(names) <= named.keys():
            return replace(self, feature_scale={name: named[name] for name in names})
        if list(named) == [str(at) for at in range(len(named))]:  # a Series without names
            return self
        absent = next(name for name in names if name not in named)
        raise ValueError(f"feature_scale has no divisor for the column {absent!r}")

    def require_streamable(self, stream: str) -> None:
        if self.order == "canonical":
            raise ValueError(f"order='canonical' contradicts {stream}: it needs all rows at once")

    def require_same_tree(self, changed: "Parameters") -> None:
        for name in TREE_PARAMETERS:
            old, new = getattr(self, name), getattr(changed, name)
            if old != new:
                raise ValueError(
                    f"{name} changed from {old!r} to {new!r}, but the tree was built with the old "
                    "value. Set it back, or start again with fit"
                )

    @property
    def has_foreign_clusterer(self) -> bool:
        return hasattr(self.n_clusters, "fit_predict")

    @property
    def has_global_step(self) -> bool:
        return self.n_clusters is not None or self.diameter is not None

    @property
    def diameter(self) -> float | None:
        """Either of the two."""
        return self.max_diameter or self.rms_diameter

    @property
    def outlier_share(self) -> float:
        return 0.0 if isinstance(self.outliers, bool) else self.outliers

    @property
    def is_kmeans_like(self) -> bool:
        """Whether the clusters are meant to be the cells around their centres."""
        return self.linkage == "ward" and isinstance(self.n_clusters, int | str)

    @property
    def labels_by_centers(self) -> bool:
        if self.diameter is not None:
            return self.max_diameter is not None
        return self.is_kmeans_like if self.refine == "auto" else self.refine > 0

    @property
    def criterion(self) -> str:
        if self.absorption != "auto":
            return self.absorption
        return "variance" if self.threshold == "auto" else "radius"

    @property
    def diameter_option(self) -> str | None:
        """The option, if any, that needs weights to be counts."""
        if self.rms_diameter is not None:
            return "rms_diameter"
        for name in ("absorption", "distance"):
            if getattr(self, name) in ("diameter", "intracluster"):
                return f"{name}={getattr(self, name)!r}"
        return None

    def _refuse_contradictions(self) -> None:
        def refuse(first: str, second: str, reason: str) -> None:
            values = (f"{name}={getattr(self, name)!r}" for name in (first, second))
            raise ValueError(f"{' contradicts '.join(values)}: {reason}")

        if self.split_factor is not None:
            reason = "a budget merges subclusters, which would take leaves past the split factor"
            if self.threshold == "auto":
                refuse("split_factor", "threshold", f"{reason}. Give the threshold as a number")
            if isinstance(self.max_subclusters, int):
                refuse("split_factor", "max_subclusters", reason)
            if self.memory_limit is not None:
                refuse("split_factor", "memory_limit", reason)
        if self.page_size is not None:
            for name in ("branching_factor", "leaf_capacity"):
                if getattr(self, name) != getattr(Parameters, name):
                    refuse("page_size", name, "the page size sets both node capacities")
        for name in ("max_diameter", "rms_diameter"):
            if getattr(self, name) is not None and self.n_clusters is not None:
                refuse(name, "n_clusters", "both say where to cut. Pass n_clusters=None")
        if self.max_diameter is not None and self.rms_diameter is not None:
            refuse("max_diameter", "rms_diameter", "both say where to cut")
        if self.linkage != "ward" and self.has_foreign_clusterer:
            refuse("linkage", "n_clusters", "a clusterer takes the place of the linkage")
        if self.threshold == "auto" and self.max_subclusters is None and not self.memory_limit:
            refuse("threshold", "max_subclusters", "an automatic threshold needs a budget")
        counts = self.n_clusters, self.max_subclusters
        if all(isinstance(count, int) for count in counts) and counts[0] > counts[1]:
            refuse("n_clusters", "max_subclusters", "every cluster needs a subcluster")


def migrated(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 0.1.0 had no rms_diameter, and gave its meaning to max_diameter."""
    if "rms_diameter" in saved:
        return saved
    return saved | {"max_diameter": None, "rms_diameter": saved["max_diameter"]}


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


def _length(name: str, value: Any, words: Collection[str | None] = (), zero: bool = False) -> Any:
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


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _complain(name, value, "True or False", False)
    return bool(value)


def _share(name: str, value: Any) -> bool | float:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if not (isinstance(value, Real) and 0 < value <= 0.5):
        wanted = "True, False, or a share above 0 and up to 0.5"
        raise _complain(name, value, wanted, isinstance(value, Real))
    return float(value)


def _size(name: str, value: Any) -> int | None:
    if isinstance(value, str):
        match = re.fullmatch(r"\s*(\d{1,18}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", value.lower())
        if not match:
            raise _complain(name, value, 'a number of bytes, or a size like "256MB"', True)
        power = " kmgt".index(match[2] or " ")
        value = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    return whole_number(name, value, 1, 2**60, [None])


def _scale(name: str, value: Any) -> Any:
    if _is_one_of(value, ("standard", None)):
        return value
    if hasattr(value, "keys"):  # a dict or a pandas Series
        labels = [str(label) for label in value.keys()]  # noqa: SIM118
        if len(set(labels)) < len(labels):
            raise ValueError(f"{name} names a column twice")
        divisors = list(value.values()) if isinstance(value, dict) else np.asarray(value)
        return dict(zip(labels, _scale(name, divisors), strict=True))
    divisors = np.asarray(value)
    numeric = divisors.dtype.kind in "fiu"
    if not (numeric and divisors.ndim <= 1 and np.all((divisors > 0) & np.isfinite(divisors))):
        wanted = "positive divisors, one for each feature or one for all, or 'standard', or None"
        raise _complain(name, value, wanted, numeric or isinstance(value, str))
    return divisors.astype(np.float64).tolist()


def _clusters(name: str, value: Any) -> Any:
    if hasattr(value, "fit_predict") and not isinstance(value, type):
        return value
    try:
        return whole_number(name, value, 1, core.MAX_SUBCLUSTERS // 10, ["auto", None])
    except TypeError as error:
        raise TypeError(f"{error}; an object with fit_predict also serves") from None


def _jobs(name: str, value: Any) -> int | None:
    count = whole_number(name, value, -(2**20), 2**20, [None])
    if count == 0:
        raise _complain(name, value, "a number of threads, -1 for all, or None", True)
    return count


_CAPACITY = int(core.MAX_NODE_CAPACITY)
_CHECKS: dict[str, Any] = {
    "n_clusters": _clusters,
    "threshold": partial(_length, words=["auto"], zero=True),
    "branching_factor": partial(whole_number, low=2, high=_CAPACITY),
    "leaf_capacity": partial(whole_number, low=2, high=_CAPACITY, words=[None]),
    "page_size": _size,
    "max_subclusters": partial(
        whole_number, low=1, high=int(core.MAX_SUBCLUSTERS), words=["auto", None]
    ),
    "memory_limit": _size,
    "distance": partial(_word, words=DISTANCES),
    "absorption": partial(_word, words=["auto", *MEASURES]),
    "merge_refinement": _flag,
    "split_factor": partial(_length, words=[None]),
    "order": partial(_word, words=ORDERS),
    "normalize": _flag,
    "feature_scale": _scale,
    "linkage": partial(_word, words=LINKAGES),
    "max_diameter": partial(_length, words=[None]),
    "rms_diameter": partial(_length, words=[None]),
    "refine": partial(whole_number, low=0, high=10000, words=["auto"]),
    "outliers": _share,
    "outlier_factor": _length,
    "compute_labels": _flag,
    "n_jobs": _jobs,
    "progress": lambda name, value: value if callable(value) else _flag(name, value),
}
