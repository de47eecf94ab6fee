"""The results as Markdown tables and a chart."""

import platform
import re
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from workloads import CORES, settings

from birch_fast._runtime import level

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
PACKAGES = ["birch-fast", "numpy", "scikit-learn", "scipy", "betula-cluster", "betulars",
            "fastcluster", "superkmeans", "faiss-cpu", "pyarrow"]  # fmt: skip
CHARTED = ["Defaults against betula-cluster", "Public data against betula-cluster",
           "The drop-in against scikit-learn"]  # fmt: skip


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


def write_page(rows):
    method = PAGE.read_text("utf-8").partition("## Results\n")[0]
    chart = "![Speed-ups over the peers](speed.png)"
    PAGE.write_text(f"{method}## Results\n\n{machine()}\n\n{chart}\n\n{tables(rows)}", "utf-8")
    draw(rows).savefig(PAGE.with_name("speed.png"), dpi=100)


def draw(rows):
    from matplotlib.figure import Figure

    groups = {title: [row for row in rows if row.table == title] for title in CHARTED}
    groups = {title: group for title, group in groups.items() if group}
    heights = [len(group) + 2 for group in groups.values()]
    figure = Figure(figsize=(8, 0.26 * sum(heights) + 0.5), layout="constrained")
    axes = figure.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0]
    for ax, (title, group) in zip(axes, groups.items(), strict=True):
        places = range(len(group))
        ax.barh(places, [row.value for row in group], color="#8fb8de")
        for name, colour in (("floor", "#c0392b"), ("goal", "black")):
            limits = [getattr(row.target, name) for row in group]
            ax.plot(limits, places, "|", color=colour, markersize=11, markeredgewidth=2, label=name)
        ax.set_yticks(
            places, [f"{row.columns['Work']}:  {row.value:.1f}×" for row in group], size=8
        )
        ax.set_title(title, size=10)
        ax.invert_yaxis()
    axes[-1].legend(loc="lower right", fontsize=8)
    axes[-1].set_xlabel("times faster")
    return figure
