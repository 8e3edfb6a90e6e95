"""A fine-tuned classifier as a standard transformers model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from oxl.errors import OxlError
from oxl.training import hardware, kernels, loop
from oxl.training.estimator import Inputs, compute_log_odds
from oxl.training.pretrained import PretrainedEncoder, SavedEncoder
from oxl.training.sequence_classifier import SequenceClassifier

LINEAR_RANGE_SCALE = 2.0**-10
CPU_BATCH_TOKENS = 512
"""A larger batch multiplies no faster on a CPU, and has more padding."""


@torch.no_grad()
def export_to_transformers(
    classifier: SequenceClassifier, encoder: PretrainedEncoder, sample: Inputs
) -> Any:
    """Return an `AutoModelForSequenceClassification` that is checked to give the same logits.

    The paper's head is one linear layer, while most transformers heads are two with an activation
    between. For ReLU and GELU, f(z) - f(-z) is exactly z, and for tanh it is 2z where z is
    small. So the first layer gives each logit twice, small and with both signs, and the second
    subtracts the pair and scales it back.
    """
    model = encoder.load_classifier(classifier.n_classes).eval()
    classifier.copy_encoder_weights(model.base_model)
    body = {m for name, m in model.base_model.named_modules() if not name.startswith("pooler")}
    layers = [m for m in model.modules() if isinstance(m, nn.Linear) and m not in body]

    expected = classifier.eval().compute_logits(sample).cpu()
    batch = encoder.pad([torch.from_numpy(ids) for ids in sample])
    tolerance = 0.1 if classifier.mixed_precision else 1e-3
    for slope in (1, 2):
        _write_head(layers, classifier.head, slope)
        if (model(**batch).logits - expected).abs().max() <= tolerance * expected.abs().max():
            return model
    raise OxlError(
        f"The head of a '{encoder.config.model_type}' model cannot hold a linear layer on "
        "[CLS], so this model cannot be saved. Use one of the BERT, DistilBERT or XLM-R families."
    )


def _write_head(layers: list[nn.Linear], head: nn.Linear, slope: int) -> None:
    first, last, n_classes = layers[0], layers[-1], head.out_features
    for layer in layers:
        for parameter in layer.parameters():
            parameter.zero_()
    if first is last:
        last.weight.copy_(head.weight)
    else:
        signs = torch.cat([torch.eye(n_classes), -torch.eye(n_classes)])
        first.weight[: 2 * n_classes] = signs @ head.weight.cpu() * LINEAR_RANGE_SCALE
        last.weight[:, : 2 * n_classes] = signs.T / (slope * LINEAR_RANGE_SCALE)
    if last.bias is not None:
        last.bias.copy_(head.bias)


class FinetunedModel:
    """A `FittedModel` that is already a transformers model, so saving it changes no score."""

    def __init__(self, model: Any, encoder: PretrainedEncoder, max_tokens: int) -> None:
        self.encoder, self.max_tokens = encoder, max_tokens
        self.model = model.to(hardware.get_default_device()).eval()
        kernels.replace_linear_layers(self.model)

    def decision_function(self, texts: Sequence[str]) -> NDArray:
        def score_batch(batch: Inputs) -> torch.Tensor:
            tensors = [torch.from_numpy(ids).to(self.model.device) for ids in batch]
            return self.model(**self.encoder.pad(tensors)).logits

        inputs = self.encoder.tokenize(texts, self.max_tokens)
        on_cpu = self.model.device.type == "cpu"
        max_tokens = CPU_BATCH_TOKENS if on_cpu else loop.GPU_PREDICTION_TOKENS
        logits = np.empty((len(texts), self.model.config.num_labels))
        return compute_log_odds(loop.map_batches(score_batch, inputs, logits, max_tokens))

    def is_truncated(self, text: str) -> bool:
        return self.encoder.is_truncated(text, self.max_tokens)

    def save(self, directory: Path) -> dict[str, Any]:
        self.encoder.save(self.model, directory, self.max_tokens)
        return {"kind": "finetune", "max_tokens": self.max_tokens}

    @classmethod
    def load(cls, directory: Path, entry: dict[str, Any]) -> Self:
        encoder = SavedEncoder(directory)
        return cls(
            encoder.load_classifier(encoder.config.num_labels), encoder, int(entry["max_tokens"])
        )
