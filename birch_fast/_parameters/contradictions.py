"""Parameters that cannot be had together."""

from typing import Any


def refuse_contradictions(given: Any) -> None:
    """`given` is a `Parameters` whose values have each been checked."""

    def refuse(first: str, second: str, reason: str) -> None:
        values = (f"{name}={getattr(given, name)!r}" for name in (first, second))
        raise ValueError(f"{' contradicts '.join(values)}: {reason}")

    def refuse_any(first: str, others: list[str], reason: str) -> None:
        for name in others:
            if getattr(given, name) != getattr(type(given), name):
                refuse(first, name, reason)

    if given.split_factor is not None:
        reason = "a budget merges subclusters, which would take leaves past the split factor"
        if given.threshold == "auto":
            refuse("split_factor", "threshold", f"{reason}. Give the threshold as a number")
        if isinstance(given.max_subclusters, int):
            refuse("split_factor", "max_subclusters", reason)
        refuse_any("split_factor", ["memory_limit"], reason)
    if given.page_size is not None:
        reason = "the page size sets both node capacities"
        refuse_any("page_size", ["branching_factor", "leaf_capacity"], reason)
    for name in ("max_diameter", "rms_diameter"):
        if getattr(given, name) is not None and given.n_clusters is not None:
            refuse(name, "n_clusters", "both say where to cut. Pass n_clusters=None")
    if given.max_diameter is not None:
        refuse_any("max_diameter", ["rms_diameter"], "both say where to cut")
    if given.shape != "auto" and not isinstance(given.n_clusters, int | str):
        name = next(
            (name for name in ("max_diameter", "rms_diameter") if getattr(given, name)),
            "n_clusters",
        )
        if given.shape != "round" or given.has_foreign_clusterer:
            refuse("shape", name, 'a shape needs a number of clusters, or "auto"')
    if given.shape in ("any", "elliptical"):
        refuse_any("shape", ["linkage"], "this shape has a global step of its own")
    if given.shape == "any" and given.refine not in ("auto", 0):
        refuse("shape", "refine", "scans that move centres make clusters round")
    if given.min_cluster_size is not None and given.n_clusters != "auto" and given.shape != "any":
        refuse("min_cluster_size", "n_clusters", 'it needs n_clusters="auto" or shape="any"')
    if given.half_life is not None:
        reason = "a diameter counts rows, which cannot fade"
        refuse_any("half_life", ["max_diameter", "rms_diameter"], reason)
        if given.diameter_option:
            refuse("half_life", given.diameter_option.partition("=")[0], reason)
        if given.order in ("canonical", "representative"):
            refuse("half_life", "order", "rows age in the order given")
    if given.init is not None and given.n_clusters not in ("auto", len(given.init)):
        raise ValueError(
            f"init, with {len(given.init)} centres, contradicts n_clusters={given.n_clusters!r}"
        )
    if given.has_foreign_clusterer:
        refuse_any("n_clusters", ["linkage"], "a clusterer takes the place of the global step")
    if given.threshold == "auto" and given.max_subclusters is None and not given.memory_limit:
        refuse("threshold", "max_subclusters", "an automatic threshold needs a budget")
    if isinstance(given.max_subclusters, int) and (given.count or 0) > given.max_subclusters:
        refuse("n_clusters", "max_subclusters", "every cluster needs a subcluster")
