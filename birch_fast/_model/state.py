"""A fitted model as a header and plain arrays, and back."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from .._feature import CFArray
from .._labelling import Dendrogram, Mixture, NearestTarget, Partition, Rule, Scorer
from .._parameters import Parameters, migrated
from .._storage import ArrayReader, State
from .._tree import Summary
from .model import Model
from .phases import distance_limits
from .stream import Drift


@dataclass(frozen=True)
class UnsavedClusterer:
    """Stands in a loaded model for the foreign clusterer whose result it holds."""

    name: str

    def fit_predict(self, X: object) -> NoReturn:
        raise ValueError(
            f"this model's global step was a {self.name}, which is not saved with it. "
            "Set n_clusters again, or pass it to recluster"
        )


def state_of(model: Model) -> State:
    header, arrays = model.summary.state()
    parameters = model.parameters.as_dict()
    parameters["progress"] = parameters["progress"] is True
    if model.parameters.has_foreign_clusterer:
        clusterer = parameters["n_clusters"]
        name = (
            clusterer.name if isinstance(clusterer, UnsavedClusterer) else type(clusterer).__name__
        )
        parameters["n_clusters"] = {"foreign": name}
    header.update(
        parameters=parameters, feature_names=model.feature_names, pending=model.is_pending
    )
    optional: dict[str, Any] = {"labels": model.known_labels(), "init": parameters.pop("init")}
    header["drift"] = model.drift if model.has_seen_every_row else None
    if model.latest is not None:
        header["rule"], more = _partition_arrays(model.latest, model)
        optional |= more
    arrays.update(
        {name: np.asarray(value) for name, value in optional.items() if value is not None}
    )
    return State(header, arrays)


def _partition_arrays(partition: Partition, model: Model) -> tuple[str, dict[str, Any]]:
    """Also the name of its rule."""
    names = "centers", "weights", "radii", "inertia", "recent"
    arrays = {f"cluster_{name}": getattr(partition, name) for name in names}
    if not model.is_pending:
        arrays["cluster_subcluster_labels"] = model.subcluster_labels(partition)
        if partition.dendrogram is not None:
            arrays["cluster_linkage"], arrays["cluster_linkage_leaves"] = partition.dendrogram
    if (scorer := partition.outliers.scorer) is not None:
        arrays |= {f"score_{name}": value for name, value in scorer._asdict().items()}
        arrays["score_cutoff"] = partition.outliers.min_score
    if partition.labels_by_centers:
        return "centers", arrays
    rule_arrays = partition.rule.__getstate__()
    kind = "mixture" if isinstance(partition.rule, Mixture) else "targets"
    return kind, arrays | {f"rule_{name}": value for name, value in rule_arrays.items()}


def model_from_state(state: State, check: bool, foreign: object = None) -> Model:
    """`check` is for files. The kernels index memory by these arrays, so nothing is trusted."""
    summary = Summary.from_state(state, check)
    given, names = migrated(dict(state.header["parameters"])), state.header["feature_names"]
    if isinstance(given["n_clusters"], dict):
        given["n_clusters"] = foreign or UnsavedClusterer(str(given["n_clusters"]["foreign"]))
    if not len(summary):
        raise ValueError("the tree is empty")
    if names is not None and [type(name) for name in names] != [str] * summary.n_features:
        raise ValueError("the feature names do not fit the tree")
    given["init"] = state.arrays.get("init")
    parameters, reader = Parameters.checked(**given), ArrayReader(state.arrays, summary.n_features)
    if "previous_targets" in state.arrays:
        return Model(summary, parameters, names, _read_earlier_ids(reader), is_pending=True)
    if "cluster_centers" not in state.arrays:
        return Model(summary, parameters, names)
    is_pending = bool(state.header.get("pending"))
    partition = _read_partition(reader, summary, parameters, state.header.get("rule"), is_pending)
    if check:
        _require_usable(partition.rule)
    labels = (
        reader.indices("labels", None, len(partition.centers))
        if "labels" in reader.arrays
        else None
    )
    model = Model(summary, parameters, names, partition, labels, is_pending)
    if "drift" in state.header:
        drift = state.header["drift"]
        model.drift = None if drift is None else Drift._make(map(float, drift))
    return model


def _require_usable(rule: Rule) -> None:
    """Arrays that are each in range may still make a rule that can label no row."""
    if isinstance(rule, NearestTarget) and not len(rule.targets):
        raise ValueError("there is nothing to label rows by")
    if isinstance(rule, Mixture):
        if not rule.shares.any():
            raise ValueError("the mixture has no weight")
        with np.errstate(all="ignore"):  # factored as correlations, as labelling does
            scales = np.sqrt(np.einsum("kii->ki", rule.covariances))[:, None, :]
            factors = np.linalg.cholesky(rule.covariances / scales / scales.transpose(0, 2, 1))
        if not np.isfinite(factors).all():
            raise ValueError("a covariance is not positive definite")


def _read_partition(
    reader: ArrayReader,
    summary: Summary,
    parameters: Parameters,
    kind: str | None,
    is_pending: bool,
) -> Partition:
    centers = reader.centers("cluster_centers")
    count, labels, dendrogram = len(centers), np.empty(0, np.intp), None
    if not is_pending:
        labels = reader.indices("cluster_subcluster_labels", len(summary), count)
    if "cluster_linkage" in reader.arrays:
        linkage = reader.floats("cluster_linkage", (None, 4))
        leaves = reader.indices("cluster_linkage_leaves", len(summary), len(linkage) + 1)
        dendrogram = Dendrogram(linkage, leaves)
    rule: Rule = NearestTarget(centers)
    if kind == "targets":
        targets = reader.centers("rule_targets")
        reaches = (
            reader.floats("rule_reaches", (len(targets),))
            if "rule_reaches" in reader.arrays
            else None
        )
        rule = NearestTarget(
            targets, reader.indices("rule_target_labels", len(targets), count), reaches
        )
    elif kind == "mixture":
        d = summary.n_features
        rule = Mixture(
            centers, reader.floats("rule_covariances", (count, d, d), low=-np.finfo(float).max),
            reader.floats("rule_shares", (count,)),
            float(reader.floats("rule_limit", (), high=np.inf)),
        )  # fmt: skip
    elif kind is None and not (count and _labelled_by_centers_in_format_1(parameters)):
        rule = NearestTarget(summary.snapshot().subclusters.centers, labels)
    outliers = distance_limits(parameters)
    if "score_cutoff" in reader.arrays:
        points = reader.centers("score_centers")
        shares, softening = (
            reader.floats(f"score_{name}", (len(points),)) for name in ("shares", "softening")
        )
        cutoff = float(reader.floats("score_cutoff", (), low=-np.inf))
        power = float(reader.floats("score_power", (), 1, 2))
        outliers = outliers._replace(
            scorer=Scorer(points, shares, softening, power), min_score=cutoff
        )
    weights, radii = (reader.floats(f"cluster_{name}", (count,)) for name in ("weights", "radii"))
    inertia = float(reader.floats("cluster_inertia", ()))
    recent = (
        reader.floats("cluster_recent", (count,)) if "cluster_recent" in reader.arrays else None
    )
    return Partition(centers, weights, radii, inertia, rule, labels, dendrogram, outliers, recent)


def _labelled_by_centers_in_format_1(parameters: Parameters) -> bool:
    return replace(parameters, rms_diameter=None).labels_by_centers


def _read_earlier_ids(reader: ArrayReader) -> Partition:
    """While its global step was pending, format 1 kept only the rule of the last one."""
    targets = reader.centers("previous_targets")
    ids = np.arange(len(targets))
    if "previous_ids" in reader.arrays:
        ids = reader.indices("previous_ids", len(targets), len(targets))
    points = CFArray(targets, np.ones(len(ids)), np.zeros(len(ids)))
    clusters = points.pooled(ids, int(ids.max(initial=-1)) + 1)
    return Partition.of(clusters, NearestTarget(targets, ids), ids[:0])
