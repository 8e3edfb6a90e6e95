"""One model fine-tuned outside any study, to predict with or to save."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oxl import encoders, paths
from oxl.errors import OxlError
from oxl.training.estimator import Examples, FitParams
from oxl.training.finetune import FinetuneEstimator
from oxl.training.settings import FinetuneSettings


@dataclass(frozen=True, repr=False)
class Model:
    estimator: FinetuneEstimator
    validation_f1: list[float]
    """Each epoch's score, if there was a validation split."""

    def predict(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a row of class probabilities for each text."""
        if isinstance(texts, str):
            raise OxlError("predict takes a list of texts. Put a single text in square brackets.")
        return self.estimator.predict_proba(self.estimator.transform(texts))

    def save(self, folder: Path | str) -> None:
        """Write a new directory for `AutoModelForSequenceClassification` and `AutoTokenizer`."""
        max_tokens = self.estimator.settings.max_tokens
        with paths.create_directory_atomically(Path(folder)) as directory:
            self.estimator.encoder.save(self.estimator.to_transformers(), directory, max_tokens)


def finetune(
    corpus: Mapping[str, Any], encoder: str = "mbert", seed: int = 0, **settings: Any
) -> Model:
    """Fine-tune by the paper's protocol on `corpus["train"]`, which has `text` and `label`.

    The best epoch on `corpus["validation"]` is kept or, with no such split, the last.
    """
    estimator = FinetuneEstimator.from_settings(
        FinetuneSettings.parse_options(settings, "setting"), encoders.normalize_name(str(encoder))
    )
    train = _read_split(estimator, corpus, "train")
    validation = _read_split(estimator, corpus, "validation") if "validation" in corpus else None
    classes = np.unique(train.labels).tolist()
    if len(classes) < 2 or classes != list(range(len(classes))):
        raise OxlError(f"Training needs two or more classes numbered from 0, not {classes[:9]}.")
    if validation and (unknown := np.setdiff1d(validation.labels, classes).tolist()):
        raise OxlError(f"Validation labels {unknown[:9]} are not in the training labels {classes}.")
    estimator.fit(train.inputs, train.labels, FitParams(len(classes), seed, validation=validation))
    return Model(estimator, estimator.history.scores)


def _read_split(estimator: FinetuneEstimator, corpus: Mapping[str, Any], split: str) -> Examples:
    try:
        texts, labels = list(corpus[split]["text"]), np.array(list(corpus[split]["label"]))
    except (KeyError, ValueError):
        raise OxlError(f"The corpus needs a '{split}' split with 'text' and 'label'.") from None
    all_strings = all(isinstance(text, str) for text in texts)
    if not (all_strings and len(texts) == len(labels) and labels.dtype.kind in "iub"):
        raise OxlError(f"Each row of '{split}' needs a string as text and an integer as label.")
    return Examples(estimator.transform(texts), labels.astype(np.int64))
