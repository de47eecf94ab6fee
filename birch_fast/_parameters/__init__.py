"""The one table of parameters. The checks, the command's flags and the tree's subset follow it."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from itertools import compress
from operator import attrgetter, is_not
from typing import Any

from .._feature import DISTANCES, MEASURES
from .._runtime import Progress, core
from . import checks
from .checks import flag, length, one_of, size, whole_number
from .contradictions import refuse_contradictions

__all__ = ["FLAG_HELP", "NAMES", "TREE_PARAMETERS", "Parameters", "migrated", "whole_number"]

_optional_length = partial(length, words=[None])
_capacity = partial(whole_number, low=2, high=int(core.MAX_NODE_CAPACITY))
_budget = partial(whole_number, low=1, high=int(core.MAX_SUBCLUSTERS), words=["auto", None])


def _parameter(default: Any, check: checks.Check, flag_help: str = "", tree: bool = False) -> Any:
    """With `flag_help`, the command has a flag for it. With `tree`, it shapes the tree."""
    return field(default=default, metadata={"check": check, "help": flag_help, "tree": tree})


_of_tree = partial(_parameter, tree=True)


@dataclass(frozen=True)
class Parameters:
    """See `Birch` for their meaning. `checked` gives each its plain Python type."""

    n_clusters: Any = _parameter(3, checks.clusters)
    threshold: Any = _of_tree(
        "auto", partial(length, words=["auto"], zero=True), "auto, or a length in the data's units"
    )
    branching_factor: int = _of_tree(50, _capacity, "entries in a node")
    leaf_capacity: int | None = _of_tree(
        None, partial(_capacity, words=[None]), "entries in a leaf"
    )
    page_size: Any = _of_tree(None, size, "bytes in a node, which sets both of those")
    max_subclusters: Any = _of_tree("auto", _budget, "the budget in subclusters")
    memory_limit: Any = _of_tree(None, size, "a budget for the tree, like 256MB")
    distance: str = _of_tree("euclidean", one_of(*DISTANCES), ", ".join(DISTANCES))
    absorption: str = _of_tree("auto", one_of("auto", *MEASURES), "radius, diameter or a distance")
    merge_refinement: bool = _of_tree(False, flag, "after each split, merge the two closest nodes")
    split_factor: float | None = _of_tree(
        None, _optional_length, "the most that a leaf's sum of squared deviations may be"
    )
    order: str = _of_tree(
        "auto", one_of("auto", "given", "representative", "canonical"), "the order of reading rows"
    )
    normalize: bool = _of_tree(False, flag, "scale each row to unit length")
    feature_scale: Any = _of_tree(None, checks.scale, "divisors for the columns, like 1,1000")
    missing: str = _of_tree("error", one_of("error", "skip", "mean"), "error, skip or mean")
    half_life: float | None = _of_tree(
        None, _optional_length, "rows after which a row's weight has halved"
    )
    init: Any = _parameter(
        None, checks.centers, "a saved model or a .npy file of centres to start from"
    )
    shape: str = _parameter(
        "auto", one_of("auto", "round", "elliptical", "any"), "round, elliptical or any"
    )
    min_cluster_size: float | None = _parameter(
        None, _optional_length, "the fewest rows in a cluster"
    )
    linkage: str = _parameter(
        "ward", one_of("ward", "single", "complete", "average"), "ward, single, complete or average"
    )
    max_diameter: float | None = _of_tree(
        None,
        _optional_length,
        "the farthest apart that two rows of a cluster may be, instead of -k",
    )
    rms_diameter: float | None = _of_tree(
        None, _optional_length, "the root mean square distance within a cluster, instead of -k"
    )
    refine: Any = _parameter(
        "auto",
        partial(whole_number, low=0, high=10000, words=["auto"]),
        "scans that give rows to the nearest centre",
    )
    outliers: bool | float = _of_tree(
        False, checks.share, "label far rows -1, or this share of them"
    )
    outlier_factor: float = _parameter(
        2.0, length, "how many cluster radii from its centre a row may lie"
    )
    compute_labels: bool = _parameter(True, flag)
    n_jobs: int | None = _parameter(None, checks.jobs, "threads")
    progress: Progress = _parameter(False, checks.progress)

    @classmethod
    def checked(cls, **given: Any) -> "Parameters":
        for name in given.keys() - _CHECKS.keys():
            raise TypeError(f"unknown parameter {name!r}; the parameters are {', '.join(NAMES)}")
        parameters = cls(**{name: _CHECKS[name](name, value) for name, value in given.items()})
        refuse_contradictions(parameters)
        return parameters

    def __getstate__(self) -> dict[str, Any]:
        return self.as_dict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(migrated(state))

    def as_dict(self, names: tuple[str, ...] | None = None) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names or NAMES}

    def are_those_of(self, estimator: object, names: tuple[str, ...]) -> bool:
        """Whether it holds these very objects, which then need no second check."""
        values_of = attrgetter(*names)
        own, given = values_of(self), values_of(estimator)
        for at in compress(range(len(own)), map(is_not, own, given)):
            a, b = own[at], given[at]
            if not (type(a) is float and type(b) is int and a == b):  # as the check converts it
                return False
        return True

    def for_tree(self) -> "Parameters":
        return Parameters(n_clusters=None, n_jobs=self.n_jobs, **self.as_dict(TREE_PARAMETERS))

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

    def require_same_tree(self, changed: "Parameters", but: tuple[str, ...] = ()) -> None:
        for name in TREE_PARAMETERS:
            old, new = getattr(self, name), getattr(changed, name)
            if old != new and name not in but:
                raise ValueError(
                    f"{name} changed from {old!r} to {new!r}, but the tree was built with the old "
                    "value. Set it back, or start again with fit"
                )

    def give_same_clusters(self, other: "Parameters") -> bool:
        return other is self or all(
            getattr(self, name) == getattr(other, name) for name in _DECISIVE
        )

    @cached_property
    def count(self) -> int | None:
        """The number of clusters, where it is given."""
        return self.n_clusters if isinstance(self.n_clusters, int) else None

    @property
    def has_foreign_clusterer(self) -> bool:
        return hasattr(self.n_clusters, "fit_predict")

    @property
    def diameter(self) -> float | None:
        """Either of the two."""
        return self.max_diameter or self.rms_diameter

    @property
    def outlier_share(self) -> float:
        return 0.0 if isinstance(self.outliers, bool) else self.outliers

    @cached_property
    def form(self) -> str:
        """What `shape` comes to."""
        if self.shape != "auto":
            return self.shape
        # A linkage or scans that move centres, if asked for, are of round clusters.
        is_free = self.linkage == "ward" and self.refine in ("auto", 0)
        return "any" if self.n_clusters == "auto" and is_free else "round"

    @cached_property
    def is_k_means(self) -> bool:
        """Whether the clusters are meant to be the cells around their centres."""
        is_counted = isinstance(self.n_clusters, int | str)
        return is_counted and self.linkage == "ward" and self.form == "round"

    @cached_property
    def labels_by_centers(self) -> bool:
        if self.form != "round":
            return False
        if self.diameter is not None:
            return self.max_diameter is not None
        return self.is_k_means if self.refine == "auto" else self.refine > 0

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


_TABLE = {each.name: each.metadata for each in fields(Parameters)}
_CHECKS = {name: row["check"] for name, row in _TABLE.items()}
NAMES = tuple(_TABLE)
TREE_PARAMETERS = tuple(name for name, row in _TABLE.items() if row["tree"])
_DECISIVE = [name for name in NAMES if name not in ("init", "compute_labels", "n_jobs", "progress")]
FLAG_HELP = {name: row["help"] for name, row in _TABLE.items() if row["help"]}


def migrated(saved: dict[str, Any]) -> dict[str, Any]:
    """In version 0.1.0, max_diameter was the paper's diameter, and every cluster was round."""
    if "rms_diameter" in saved:
        return saved
    shape = {"shape": "round"} if saved.get("n_clusters") == "auto" else {}
    return saved | shape | {"max_diameter": None, "rms_diameter": saved["max_diameter"]}
