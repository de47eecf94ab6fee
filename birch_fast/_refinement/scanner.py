"""The rows of a fit, as Phase 4 sees them."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from .._input import Indices, Preprocessor, Source
from .._labelling import Partition, Totals
from .._parameters import Parameters
from .._runtime import core, phase

T = TypeVar("T")


class Scanner:
    """`labels` are those of the latest scan, where they are kept."""

    def __init__(
        self, source: Source, preprocessor: Preprocessor, parameters: Parameters,
        pool: core.ThreadPool, will_label: bool,
    ) -> None:  # fmt: skip
        self._source, self._preprocessor, self._progress = source, preprocessor, parameters.progress
        self.pool = pool
        self.resident = source.resident(preprocessor, pool)
        self.is_sparse = preprocessor.rows(source.header()).sparse or source.is_sparse
        self.will_label = will_label or parameters.compute_labels  # now, or after the fit
        self.will_refine = (  # by moving the centres at least once
            parameters.half_life is None
            and parameters.refine != 1
            and (parameters.compute_labels or self.resident is not None)
        )
        self.labels: Indices | None = None
        if parameters.compute_labels and source.is_local and source.n_rows:
            self.labels = np.empty(source.n_rows, np.intp)

    def scan(self, partition: Partition, detail: core.Detail) -> Totals:
        return self.fold(partial(partition.labeller.scan, detail, self.labels), Totals.joined)

    def fold(
        self, visit: Callable[[core.Rows, core.ThreadPool], T], join: Callable[[T, T], T]
    ) -> T:
        with phase(self.pool, self._progress, "labelling", self._source.n_rows):
            return self._source.fold(self._preprocessor, visit, join, self.pool)
