"""The `majority` recipe: it always predicts the most frequent training label."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oxl.training.estimator import FitParams, History, Inputs


class MajorityEstimator:
    @classmethod
    def from_settings(cls, settings: None, encoder: str, language_code: str) -> Self:
        return cls()

    def transform(self, texts: Sequence[str]) -> Inputs:
        return texts

    def fit(self, inputs: Inputs, labels: NDArray, params: FitParams) -> Self:
        self.history = History()
        self._one_hot = np.eye(params.n_classes)[np.bincount(labels).argmax()]
        return self

    def predict_proba(self, inputs: Inputs) -> NDArray:
        return np.tile(self._one_hot, (len(inputs), 1))

    def get_provenance(self) -> dict[str, Any]:
        return {}
