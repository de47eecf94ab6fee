"""What the estimators share: scikit-learn's base classes, and its record of the features."""

from typing import Any

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from ._input import Matrix, Table, read_table


class BirchBase(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, BaseEstimator):
    def _features_of(self, X: Matrix, table: Table) -> dict[str, Any]:
        """`n_features_in_` and any `feature_names_in_`, to adopt once the fit has succeeded."""
        if table.is_vectors or table.is_sliced:
            return {"n_features_in_": table.n_features}
        stand_in = object.__new__(type(self))
        validate_data(stand_in, X, skip_check_array=True)
        if hasattr(type(X), "column_names"):  # only some versions know an Arrow table's names
            stand_in.feature_names_in_ = np.array(X.column_names, object)
        return stand_in.__dict__

    def _adopt_features(self, features: dict[str, Any]) -> None:
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(features)

    def _read_like_fitted(self, X: Matrix, sample_weight: Any = None) -> Table:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        table = read_table(X, sample_weight)
        # scikit-learn's check takes longer than a small batch does, so call it only where it
        # may have something to say.
        named = hasattr(X, "columns") or hasattr(self, "feature_names_in_")
        if table.is_vectors or table.is_sliced:
            X = np.empty((1, table.n_features))
        if named or table.n_features != self.n_features_in_:
            validate_data(self, X, skip_check_array=True, reset=False)
            table.require_names(list(getattr(self, "feature_names_in_", ())))
        return table

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
