"""The results as Markdown tables and a chart."""

import json
import platform
import re
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from workloads import CORES, settings

from birch_fast._runtime import level

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
PACKAGES = ["birch-fast", "numpy", "scikit-learn", "scipy", "betula-cluster", "betulars",
            "fastcluster", "superkmeans", "faiss-cpu", "pyarrow", "river"]  # fmt: skip
RESULTS = PAGE.parents[1] / ".benchmarks" / "page.json"
# The page takes the tables whose titles name a peer or a public suite, and the one on Dask.
PUBLISHED = re.compile(
    r"betula|scikit-learn|SciPy|KMeans|faiss|IsolationForest|pairwise_|linkage|peer"
    r"|ROC AUC|suite of shapes|digits|Dask"
)


class Target(NamedTuple):
    floor: float
    goal: float | None = None
    at_most: bool = False

    def verdict(self, value):
        sign = -1 if self.at_most else 1
        if sign * value < sign * self.floor:
            return "**misses the floor**"
        if self.goal is None:
            return "met"
        return "goal met" if sign * value >= sign * self.goal else "floor met"

    def __str__(self):
        limits = " / ".join(f"{limit:g}" for limit in (self.floor, self.goal) if limit is not None)
        return f"≤ {limits}" if self.at_most else limits


class Row(NamedTuple):
    table: str
    columns: dict
    value: float | None = None
    target: Target | None = None
    speed_up: float | None = None


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def ratios(work, values, worst):
    """The columns for several named ratios, and the one that the verdict rests on."""
    columns = {name: f"{value:.2f}×" for name, value in values.items()}
    return {"Work": work, **columns}, worst(values.values())


def tables(rows):
    lines = []
    for title in dict.fromkeys(row.table for row in rows):
        cells = [
            row.columns
            | (
                {"Floor / goal": row.target, "Verdict": row.target.verdict(row.value)}
                if row.target
                else {}
            )
            for row in rows
            if row.table == title
        ]
        headings = list(dict.fromkeys(name for each in cells for name in each))
        body = [[str(each.get(name, "")) for name in headings] for each in cells]
        widths = [max(map(len, column)) for column in zip(headings, *body, strict=True)]
        lines += [f"### {title}", ""]
        for line in (headings, ["-" * width for width in widths], *body):
            lines.append("| " + " | ".join(map(str.ljust, line, widths)) + " |")
        lines.append("")
    return "\n".join(lines)


def machine():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{model[1] if model else platform.processor()}, {CORES} cores, SIMD level {level}; "
        f"{platform.system()}, Python {platform.python_version()}; seed {settings['seed']}.\n"
        + ", ".join(f"{name} {version(name)}" for name in PACKAGES)
        + "."
    )


def merge(rows_by_test):
    """Add a run to the saved ones, in place of its tests' earlier rows. Returns all, in file order."""
    saved = json.loads(RESULTS.read_text("utf-8")) if RESULTS.exists() else {}
    for test, rows in rows_by_test.items():
        saved[test] = [row._replace(value=None, target=None) for row in rows]
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps(saved, default=str), "utf-8")
    return [Row(*row) for test in sorted(saved, key=file_number) for row in saved[test]]


def file_number(test):
    match = re.search(r"test_(\d+)_\w+\.py", test)
    return int(match[1]) if match else 0


def write_page(rows_by_test):
    rows = [row for row in merge(rows_by_test) if PUBLISHED.search(row.table)]
    timed = [row for row in rows if row.speed_up]
    losses = [
        f"- {row.table}: {row.columns['Work']}. The peer is {1 / row.speed_up:.2f}× as fast."
        for row in timed
        if row.speed_up < 1
    ]
    parts = [PAGE.read_text("utf-8").partition("## Results\n")[0] + "## Results", machine()]
    if timed:
        draw(timed).savefig(PAGE.with_name("speed.png"), dpi=100)
        parts += ["![Speed-ups over the peers](speed.png)", "### Where a peer is faster"]
        parts.append("\n".join(losses) or "In none of the rows below.")
    PAGE.write_text("\n\n".join([*parts, tables(rows)]), "utf-8")


def draw(rows):
    from matplotlib.figure import Figure

    groups = {}
    for row in rows:
        groups.setdefault(row.table.replace("`", ""), []).append(row.speed_up)
    means = [geometric_mean(group) for group in groups.values()]
    figure = Figure(figsize=(10, 0.3 * len(groups) + 1), layout="constrained")
    ax = figure.subplots()
    ax.barh(range(len(groups)), [mean - 1 for mean in means], left=1, color="#8fb8de")
    for place, group in enumerate(groups.values()):
        ax.plot(group, [place] * len(group), ".", color="black", markersize=4)
    names = [f"{title}:  {mean:.1f}×" for title, mean in zip(groups, means, strict=True)]
    ax.set_yticks(range(len(groups)), names, size=9)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.xaxis.set_minor_formatter("")
    ax.set_xlabel("times faster (bar: geometric mean; dot: one row)")
    ax.invert_yaxis()
    return figure
