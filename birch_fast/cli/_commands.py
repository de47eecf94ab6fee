"""cluster, predict, info and demo."""

import sys
import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._cluster import cluster
from .._clustering import Clustering, model_of
from .._input import Floats, InMemory
from .._model import Model, fit
from .._parameters import Parameters
from .._runtime import core, phase, thread_pool
from .._storage import replacing
from ._arguments import parameters_from
from ._dataset import Dataset, as_matrix
from ._formulas import FormulaGuard
from ._output import check_outputs, label_column, needs_cells, open_output
from ._report import describe_model, print_report
from ._representatives import write_representatives
from ._watching import watching

PLOTTED_VALUES = 2**20
MOST_KEPT_LABELS = 2**22  # from the fit's last scan, which spares a scan: 34 MB


def run_cluster(arguments: Namespace) -> None:
    start = time.perf_counter()
    earlier, names = _read_start(arguments.init_file) if arguments.init_file else ({}, None)
    parameters = parameters_from(arguments, earlier, progress=sys.stderr.isatty())
    check_outputs(
        [*arguments.inputs, *filter(None, [arguments.init_file])],
        [arguments.output, arguments.model, arguments.plot, arguments.representatives],
    )
    figure = _new_figure(arguments.plot) if arguments.plot else None
    sample: list[Floats] | None = None if figure is None else []
    with watching(_files_in(arguments.inputs)) as require_unchanged:
        dataset = _open_dataset(arguments, parameters.missing, names)
        with dataset.naming_bad_cells():
            source = dataset.rows_to_fit()
            is_small = isinstance(source, InMemory) and source.header().n_rows <= MOST_KEPT_LABELS
            keeps_labels = is_small and not parameters.outliers
            model = fit(source, replace(parameters, compute_labels=keeps_labels), True)
        has_names = dataset.files[0].has_names and not dataset.is_vectors
        model.feature_names = dataset.names if has_names else None
        report = _label(model, dataset, arguments, parameters, sample, require_unchanged)
    if arguments.model:
        model.parameters = replace(parameters, progress=False, n_jobs=None)
        Clustering(model).save(arguments.model)
    if figure is not None and sample is not None:
        from .. import plot

        plot.clusters(Clustering(model), np.concatenate(sample), ax=figure.add_subplot())
        with replacing(arguments.plot) as path:
            figure.savefig(path, format=Path(arguments.plot).suffix[1:].lower(), dpi=130)
    print_report(report | {"seconds": time.perf_counter() - start}, arguments.json)


def run_predict(arguments: Namespace) -> None:
    start = time.perf_counter()
    check_outputs(
        [arguments.model, *arguments.inputs], [arguments.output, arguments.representatives]
    )
    model = model_of(Clustering.load(arguments.model))
    settings = Parameters.checked(n_jobs=arguments.n_jobs, progress=sys.stderr.isatty())
    model.take_labels()  # any that were saved are those of other rows
    with watching(_files_in(arguments.inputs)) as require_unchanged:
        dataset = _open_dataset(
            arguments, model.parameters.missing, model.feature_names, model.summary.n_features
        )
        report = _label(model, dataset, arguments, settings, None, require_unchanged)
    print_report(report | {"seconds": time.perf_counter() - start}, arguments.json)


def run_info(arguments: Namespace) -> None:
    model = Clustering.load(arguments.model)
    defaults = Parameters().as_dict()
    names = model.feature_names or [f"column{at + 1}" for at in range(model.n_features)]
    report = {
        "rows": round(model.tree.weights.sum() + model.tree.outlier_weight),
        "parameters": {
            name: getattr(value, "name", value)
            for name, value in model_of(model).parameters.as_dict().items()
            if name != "init" and value != defaults[name]
        },
    }
    print_report(report | describe_model(model, names), arguments.json)


def run_demo(arguments: Namespace) -> None:
    generator = np.random.default_rng(0)
    centers = np.array([(x, y) for x in (0.0, 10.0, 20.0, 30.0) for y in (0.0, 10.0)])
    X = centers[generator.integers(len(centers), size=10**6)] + generator.normal(size=(10**6, 2))
    start = time.perf_counter()
    model = cluster(X, "auto")
    report = {"rows": len(X), "seconds": time.perf_counter() - start}
    if not arguments.json:
        print("A million rows from eight Gaussians on a grid, clustered with -k auto.\n")
    print_report(report | describe_model(model, ["x", "y"]), arguments.json)


def _read_start(path: str) -> tuple[dict[str, Any], list[str] | None]:
    """The centres to start from with how their rows were prepared, and the features' names."""
    if path.lower().endswith(".npy"):
        return {"init": np.load(path)}, None
    model = Clustering.load(path)
    prepared = model_of(model).parameters.as_dict(("feature_scale", "normalize", "missing"))
    return prepared | {"init": model.centers[model.summary()["cluster"]]}, model.feature_names


def _files_in(inputs: list[str]) -> list[str]:
    return [*inputs, *(str(part) for path in inputs for part in Path(path).rglob("*.parquet"))]


def _open_dataset(
    arguments: Namespace, missing: str, names: list[str] | None, count: int = 0
) -> Dataset:
    with_cells = needs_cells(arguments.output) | needs_cells(arguments.representatives)
    dataset = Dataset(arguments, missing, names, count)
    if with_cells:
        dataset.cell_orders()  # refuses files that cannot share a table, before any work
    return dataset


def _new_figure(path: str) -> Any:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 6), layout="constrained")
    if Path(path).suffix.lower() not in (".png", ".jpg", ".jpeg", ".pdf", ".svg"):
        raise ValueError(f"{path}: a plot must end in .png, .jpg, .pdf or .svg")
    return figure


def _label(
    model: Model,
    dataset: Dataset,
    arguments: Namespace,
    settings: Parameters,
    sample: list[Floats] | None,
    require_unchanged: Callable[[], None],
) -> dict[str, Any]:
    """Label and write every row, and report what the clusters hold of these rows."""
    partition, generator = model.partition(), np.random.default_rng(0)
    share = PLOTTED_VALUES / max(model.summary.n_features, 40) / max(partition.weights.sum(), 1)
    output, guard = arguments.output, FormulaGuard(not arguments.raw_text)
    known, total, n_rows, n_bad = model.take_labels(), None, 0, 0
    with (
        dataset.naming_bad_cells(),
        thread_pool(settings.n_jobs) as pool,
        phase(pool, settings.progress, "labelling", dataset.n_rows),
        open_output(output, dataset, guard) as write,
    ):
        for part in dataset.parts(needs_cells(output)):
            if known is None:
                labels = np.empty(part.features.n_rows, np.intp)
                rows = model.rows(replace(part.features, first_row=0))
                totals = partition.labeller.scan(core.Detail.SIZES, labels, rows, pool)
                total = totals if total is None else total.joined(totals)
            else:
                labels = known[n_rows:][: part.features.n_rows]
            n_rows += len(labels)
            n_bad += 0 if part.good is None else len(part.good) - len(labels)
            write(part, labels)
            if sample is not None and len(labels):
                picked = np.flatnonzero(generator.random(len(labels)) < share)
                sample.append(as_matrix(part.features)[picked])
        if total is None and known is None:
            raise ValueError("there are no rows to label")
        if arguments.representatives:
            write_representatives(model, dataset, arguments.representatives, guard, pool)
        require_unchanged()
    found = partition if total is None else total.about(partition.centers)
    report = describe_model(Clustering(model), dataset.names, found.weights, found.radii)
    report["inertia"] = partition.inertia if total is None else total.inertia
    return {
        "left_out": dataset.left_out,
        "title_rows": sum(file.n_titles for file in dataset.files),
        "blank_rows": sum(file.n_blank for file in dataset.files),
        "rows": n_rows + n_bad,
        "bad_rows": n_bad,
        "outliers": n_rows - round(found.weights.sum()),
        "guarded_cells": guard.count,
        **({"label_column": label_column(dataset)} if needs_cells(output) else {}),
        **report,
    }


COMMANDS = {"cluster": run_cluster, "predict": run_predict, "info": run_info, "demo": run_demo}
