"""Writing the one real row that stands for each cluster."""

from dataclasses import replace
from functools import reduce

import numpy as np

from .._labelling.labeller import NearestMembers
from .._model import Model
from .._runtime import core
from .._storage import replacing
from ._dataset import Dataset, Part, as_matrix
from ._formulas import FormulaGuard
from ._output import common_schema, needs_cells, open_output


def write_representatives(
    model: Model, dataset: Dataset, output: str, guard: FormulaGuard, pool: core.ThreadPool
) -> None:
    """In the order of the clusters: whole rows in a table, or their features in a .npy file."""
    labeller, with_cells = model.partition().labeller, needs_cells(output)
    found = (
        labeller.nearest_members(model.rows(replace(part.features, first_row=0)), pool)
        for part in dataset.parts()
    )
    indices = reduce(NearestMembers.joined, found).indices
    ids, features, cells, start = [], [], [], 0
    for part in dataset.parts(with_cells):
        ids.append(np.flatnonzero((start <= indices) & (indices < start + part.features.n_rows)))
        rows, start = indices[ids[-1]] - start, start + part.features.n_rows
        features.append(as_matrix(part.features)[rows])
        rows = rows if part.good is None else np.flatnonzero(part.good)[rows]
        cells.append([column.take(rows) for column in part.cells or ()])
    order = np.argsort(labels := np.concatenate(ids))
    matrix = np.concatenate(features)[order]
    if not with_cells:
        with replacing(output) as path, open(path, "wb") as file:
            np.save(file, matrix)
        return
    import pyarrow as pa

    tables = [pa.table(each, names=list(map(str, range(len(each))))) for each in cells]
    schema = common_schema([each.schema for each in tables])
    table = pa.concat_tables(each.cast(schema) for each in tables).take(order)
    with open_output(output, dataset, guard) as write:
        write(Part(part.features, None, table.columns, list(matrix.T)), labels[order])
