"""The base class of the estimators that use an encoder."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import torch
from numpy.typing import NDArray
from tqdm import tqdm

from oxl.training import hardware, loop
from oxl.training.checkpoints import Weights, write_tensors
from oxl.training.estimator import Examples, FitParams, History, Inputs
from oxl.training.pretrained import PretrainedEncoder


class NeuralEstimator(ABC):
    """Trains the torch module that `build_module` returns. After `fit`, that is `module`."""

    def __init__(self, encoder: PretrainedEncoder, settings: Any, device: torch.device) -> None:
        encoder.check_length(settings.max_tokens)
        self.encoder, self.settings, self.device = encoder, settings, device

    @classmethod
    def from_settings(cls, settings: Any, encoder: str, language_code: str = "") -> Self:
        return cls(PretrainedEncoder(encoder), settings, hardware.get_default_device())

    @abstractmethod
    def transform(self, texts: Sequence[str]) -> Inputs: ...

    @abstractmethod
    def build_module(self, n_classes: int, inputs: Inputs, weights: Weights | None) -> Any:
        """Return a `ClassifierModule` to train on `inputs`. It takes ownership of `weights`."""

    def fit(self, inputs: Inputs, labels: NDArray, params: FitParams) -> Self:
        loop.seed_torch(self.device, params.seed)
        self.module = self.build_module(params.n_classes, inputs, params.initial_weights)
        self.history = self._train_module(Examples(inputs, labels), params)
        return self

    def _train_module(self, train: Examples, params: FitParams) -> History:
        label, step_count = params.progress_label, self.settings.count_steps(len(train.labels))
        with tqdm(
            desc=label, total=step_count, unit="step", delay=15, leave=False, file=sys.__stderr__
        ) as bar:
            return loop.fit(
                self.module,
                train,
                self.settings,
                params.seed,
                params.validation,
                params.tracked_inputs,
                params.checkpoint_path,
                on_step=lambda step: bar.update(step - bar.n),
            )

    def predict_proba(self, inputs: Inputs) -> NDArray:
        return loop.predict(self.module, inputs)

    def save_weights(self, path: Path) -> None:
        write_tensors(path, {"weights": self.module.export_weights()}, {})

    def get_provenance(self) -> dict[str, Any]:
        return {name: version(name) for name in ("torch", "transformers")} | {
            "device": hardware.get_device_name(self.device),
            "precision": hardware.get_precision(self.device),
            "threads": torch.get_num_threads(),
            "revision": self.encoder.revision,
        }
