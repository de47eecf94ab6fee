"""What happens to every row before the tree or a labelling rule sees it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime import core
from .table import Floats, Table, in_c_layout, read_only

MISSING = {"error": core.Missing.REFUSE, "skip": core.Missing.SKIP, "mean": core.Missing.FILL}


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """The compiled reader applies it to a few rows at a time, so no table is ever copied."""

    n_features: int
    divisors: Floats | None = None
    normalize: bool = False
    canonical: bool = False  # rows to fit are read in an order that only their contents decide
    divisor_names: list[str] | None = None
    missing: core.Missing = core.Missing.REFUSE
    means: Floats | None = None  # that stand in for missing values, once they are measured

    @classmethod
    def create(
        cls, n_features: int, scale: Any, normalize: bool, order: str, missing: str
    ) -> "Preprocessor":
        if scale == "standard":
            raise ValueError(
                "feature_scale='standard' needs a scan of all the rows, which partial_fit and "
                "CFTree.insert cannot make. Pass the standard deviations, or use fit or fit_batches"
            )
        divisors, names = None, list(scale) if isinstance(scale, dict) else None
        if scale is not None:
            divisors = np.array(list(scale.values()) if names else scale, np.float64)
            if divisors.shape not in ((), (n_features,)):
                raise ValueError(
                    f"feature_scale has {divisors.size} divisors for {n_features} features"
                )
            divisors = np.resize(divisors, n_features)
        return cls(n_features, divisors, normalize, order == "canonical", names, MISSING[missing])

    @property
    def changes_rows(self) -> bool:
        return self.divisors is not None or self.normalize or self.missing != core.Missing.REFUSE

    @property
    def needs_means(self) -> bool:
        return self.missing == core.Missing.FILL and self.means is None

    def rows(self, table: Table) -> core.Rows:
        self.require_width(table.n_features, "X")
        if self.divisor_names and table.labels:
            names = list(map(str, table.labels))
            if names != self.divisor_names and set(names) == set(self.divisor_names):
                raise ValueError(
                    f"X has the columns {names}, but feature_scale {self.divisor_names}"
                )
        divisors = None if self.divisors is None else in_c_layout(self.divisors)
        means = None if self.means is None else in_c_layout(self.means)
        missing = core.Missing.REFUSE if self.needs_means else self.missing
        return table.rows(divisors, self.normalize, missing, means)

    def rows_to_fit(self, table: Table, pool: core.ThreadPool) -> core.Rows:
        rows = self.rows(table)
        if self.canonical:
            rows.use_canonical_order(pool)
        return rows

    def scaled(self, centers: Table) -> Floats:
        """Centres in the input's units, as the tree keeps them."""
        self.require_width(centers.n_features, "centers")
        return centers.rows(self.divisors).to_array()

    def unscaled(self, centers: Floats) -> Floats:
        return read_only(centers if self.divisors is None else centers * self.divisors)

    @property
    def scale(self) -> Floats:
        return self.unscaled(np.ones(self.n_features))

    def require_width(self, n_features: int, name: str) -> None:
        if n_features != self.n_features:
            raise ValueError(
                f"{name} has {n_features} features, but {self.n_features} are expected"
            )
