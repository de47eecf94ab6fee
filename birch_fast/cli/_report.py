"""What the command prints."""

import json
from typing import Any

import numpy as np

from .._clustering import Clustering, model_of
from .._input import Floats
from .._summary import ClusterSummary
from ._columns import listed

MOST_SHARES_SHOWN = 4
LOPSIDED = 20  # times the middle column's share: units, more than the data, may then be deciding
WIDER = 4  # times the middle column's variance within the clusters, if it is in other units


def describe_model(
    model: Clustering, names: list[str], sizes: Floats | None = None, radii: Floats | None = None
) -> dict[str, Any]:
    """The sizes and radii are the model's own, unless those of other rows are given."""
    summary = ClusterSummary(
        names, model.centers, model.feature_scale,
        model.cluster_weights if sizes is None else sizes,
        model.cluster_radii if radii is None else radii,
    )  # fmt: skip
    return {
        "columns": names,
        "subclusters": len(model.tree),
        "threshold": model.threshold,
        "absorption": model.absorption,
        "feature_scale": model_of(model).summary.parameters.feature_scale,
        "n_clusters": model.n_clusters,
        "inertia": model.inertia,
        "feature_shares": summary.feature_shares,
        "lopsided": _is_lopsided(model, list(summary.feature_shares.values())),
        "clusters": summary,
    }


def _is_lopsided(model: Clustering, shares: list[float]) -> bool:
    """Whether a column decides by its large numbers, and not since it parts the clusters."""
    state = model_of(model)
    if state.summary.parameters.feature_scale or shares[0] <= max(
        LOPSIDED * shares[len(shares) // 2], 0.2
    ):
        return False
    partition, subclusters = state.partition(), state.summary.snapshot().subclusters
    labels = state.subcluster_labels(partition)
    offsets = subclusters.centers[labels >= 0] - partition.centers[labels[labels >= 0]]
    within = np.sort(subclusters.weights[labels >= 0] @ offsets**2)
    return bool(within[-1] > WIDER * within[(len(within) - 1) // 2])


def _as_records(summary: ClusterSummary) -> list[dict[str, Any]]:
    rows = zip(*(column.tolist() for column in summary.values()), strict=True)
    return [
        {"cluster": number, "rows": size, "share": share, "radius": radius, "center": center}
        for number, size, share, radius, *center in rows
    ]


def print_report(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(report | {"clusters": _as_records(report["clusters"])}, indent=2))
        return
    _print_deciding_columns(report)
    print(f"Columns      {listed(report['columns'])}")
    reasons: dict[str, list[str]] = {}
    for name, reason in report.get("left_out", {}).items():
        reasons.setdefault(reason, []).append(name)
    for reason, names in reasons.items():
        print(f"Left out     {listed(names)}: {reason}")
    if report.get("title_rows"):
        print(f"Skipped      {report['title_rows']} title row(s) above the header")
    if report.get("blank_rows"):
        print(f"Skipped      {report['blank_rows']:,} blank row(s)")
    kinds = {"bad_rows": "skipped for missing or bad cells", "outliers": "outliers"}
    odd = [f", {report[key]:,} {words}" for key, words in kinds.items() if report.get(key)]
    print(f"Rows         {report['rows']:,}{''.join(odd)}")
    scaled = ", on scaled columns" if report["feature_scale"] else ""
    print(f"Clusters     {report['n_clusters']:,} from {report['subclusters']:,} subclusters")
    print(f"Inertia      {report['inertia']:.6g}{scaled}")
    if "seconds" in report:
        print(f"Time         {report['seconds']:.2f} s")
    for name, value in report.get("parameters", {}).items():
        print(f"Parameter    {name} = {value}")
    if report.get("label_column", "cluster") != "cluster":
        print(f"Labels       in the column {report['label_column']}, since cluster is taken")
    if report.get("guarded_cells"):
        print(
            f"Guarded      {report['guarded_cells']:,} cell(s) with an apostrophe, so that no "
            "spreadsheet runs them (--raw-text leaves them)"
        )
    print(f"\n{report['clusters']}")


def _print_deciding_columns(report: dict[str, Any]) -> None:
    shares = list(report["feature_shares"].items())
    if len(shares) < 2 or not shares[0][1]:
        return
    leading = (f"{listed([name])} {share:.0%}" for name, share in shares[:MOST_SHARES_SHOWN])
    print(f"Decided by   {', '.join(leading)}")
    if report["lopsided"]:
        print(
            "             Columns of large numbers outweigh the rest. --standardize weighs all "
            "alike, and --columns leaves some out"
        )
