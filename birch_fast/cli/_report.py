"""What the command prints."""

import json
from typing import Any

from .._clustering import Clustering, model_of
from ._columns import listed

MOST_CLUSTERS_SHOWN = 30
MOST_FEATURES_SHOWN = 6


def describe_model(model: Clustering) -> dict[str, Any]:
    clusters = zip(model.cluster_weights, model.cluster_radii, model.centers, strict=True)
    return {
        "subclusters": len(model.tree),
        "threshold": model.threshold,
        "absorption": model.absorption,
        "feature_scale": model_of(model).summary.parameters.feature_scale,
        "n_clusters": model.n_clusters,
        "inertia": model.inertia,
        "clusters": [
            {"cluster": number, "rows": _count(rows), "radius": radius, "center": center.tolist()}
            for number, (rows, radius, center) in enumerate(clusters)
        ],
    }


def _count(weight: float) -> float:
    return int(weight) if float(weight).is_integer() else float(weight)


def print_report(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(report, indent=2))
        return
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
    odd = [f", {report[key]:,} {key.replace('_', ' ')}" for key in ("bad_rows", "outliers")
           if report.get(key)]  # fmt: skip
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
    print()
    _print_clusters(report["clusters"], report["columns"])


def _print_clusters(clusters: list[dict[str, Any]], names: list[str]) -> None:
    shown = [name if name.isprintable() else repr(name) for name in names[:MOST_FEATURES_SHOWN]]
    table = [["cluster", "rows", "radius", *shown]] + [
        [
            str(cluster["cluster"]),
            f"{cluster['rows']:,}",
            f"{cluster['radius']:.4g}",
            *(f"{value:.6g}" for value in cluster["center"][: len(shown)]),
        ]
        for cluster in clusters[:MOST_CLUSTERS_SHOWN]
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))
    if len(clusters) > MOST_CLUSTERS_SHOWN or len(names) > len(shown):
        print("... --json gives every cluster and column")
