"""The `probe` recipe: a small attention-pooling head on a frozen encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from oxl.training import quantization
from oxl.training.checkpoints import Weights
from oxl.training.estimator import Inputs, compute_log_odds
from oxl.training.hardware import get_default_device
from oxl.training.loop import ClassifierModule, map_batches
from oxl.training.neural import NeuralEstimator
from oxl.training.pretrained import PretrainedEncoder, SavedEncoder
from oxl.training.settings import ProbeSettings
from oxl.training.states import TokenStates

SCALER_SAMPLE_SIZE = 512


def _compute_scale_and_shift(inputs: Inputs) -> tuple[Tensor, Tensor]:
    sample = inputs[:: -(-len(inputs) // SCALER_SAMPLE_SIZE)]
    deviation, mean = torch.std_mean(torch.from_numpy(np.concatenate(sample)).float(), dim=0)
    scale = 1 / deviation.clamp(min=1e-3)
    return scale, -mean * scale


def standardize_states(inputs: Inputs, reference: Inputs) -> Inputs:
    """Apply to `inputs` the scaling that gives `reference` zero mean and unit variance."""
    scale, shift = _compute_scale_and_shift(reference)
    return [(torch.from_numpy(text) * scale + shift).half().numpy() for text in inputs]


class ProbeHead(ClassifierModule):
    """Attention pooling with learned queries, followed by a linear layer.

    Both steps are linear in the states, so each token is first projected to an attention logit
    and the class logits for each query. That takes a single matrix product.
    """

    scale: Tensor
    shift: Tensor

    def __init__(self, width: int, n_classes: int, settings: ProbeSettings) -> None:
        super().__init__()
        self.n_classes, self.dropout, self.pooling = n_classes, settings.dropout, settings.pooling
        outputs = settings.queries * (1 + n_classes)
        self.weight = nn.Parameter(torch.randn(outputs, width) * 0.3 / width**0.5)
        self.bias = nn.Parameter(torch.zeros(n_classes))
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("shift", torch.zeros(width))

    def fit_scaler(self, inputs: Inputs) -> None:
        """Scale each feature to zero mean and unit variance on a sample of `inputs`."""
        pooled_states = [text[:1] for text in inputs] if self.pooling == "first" else inputs
        self.scale, self.shift = _compute_scale_and_shift(pooled_states)

    def forward(self, tokens: Tensor, lengths: list[int]) -> Tensor:
        # Dropping a column of the weights drops that feature from the whole batch.
        feature_mask = nn.functional.dropout(
            torch.ones_like(self.scale), self.dropout, self.training
        )
        weight = self.weight * feature_mask
        outputs = torch.addmm(weight @ self.shift[:, None], weight * self.scale, tokens.float().T)

        token_mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
        indices = torch.from_numpy(np.flatnonzero(token_mask)).to(tokens.device)
        padded = outputs.new_full((len(outputs), token_mask.size), -1e6).index_copy_(
            1, indices, outputs
        )
        by_query = padded.view(-1, 1 + self.n_classes, *token_mask.shape)
        attention_logits, class_logits = by_query.split([1, self.n_classes], dim=1)
        if self.pooling == "mean":
            attention_logits = torch.from_numpy(token_mask).to(tokens.device).float().log()
        elif self.pooling != "attention":
            pooled = class_logits.amax(dim=-1) if self.pooling == "max" else class_logits[..., 0]
            return pooled.sum(0).T + self.bias
        return (attention_logits.softmax(dim=-1) * class_logits).sum((0, 3)).T + self.bias


def _compute_logits(heads: Sequence[Any], inputs: Inputs) -> NDArray:
    """Return each text's class logits, as a mean over `heads`."""

    def score_batch(batch: Inputs) -> Tensor:
        tokens, lengths = torch.from_numpy(np.concatenate(batch)).float(), list(map(len, batch))
        return torch.stack([head(tokens, lengths) for head in heads]).mean(0)

    for head in heads:
        head.eval()
    return map_batches(score_batch, inputs, np.empty((len(inputs), heads[0].n_classes)))


class ProbeEstimator(NeuralEstimator):
    """The encoder runs on `device`. The head is too small to gain from a GPU or a second core."""

    def __init__(self, encoder: PretrainedEncoder, settings: Any, device: torch.device) -> None:
        super().__init__(encoder, settings, device)
        self.states = TokenStates(encoder, settings, device)

    def transform(self, texts: Sequence[str]) -> Inputs:
        return self.states.load_or_encode(texts)

    def build_module(self, n_classes: int, inputs: Inputs, weights: Weights | None) -> ProbeHead:
        head = ProbeHead(self.encoder.config.hidden_size, n_classes, self.settings)
        if weights:
            head.load_weights(weights)
        elif inputs:
            head.fit_scaler(inputs)
        return head

    def decision_function(self, inputs: Inputs) -> NDArray:
        return compute_log_odds(_compute_logits([self.module], inputs))

    def export_ensemble(self, fitted_copies: Sequence[Self]) -> "ProbeEnsemble":
        heads = [estimator.module for estimator in fitted_copies]
        int8 = self.encoder.name in quantization.VALIDATED_ENCODERS
        return ProbeEnsemble(self.states, heads, int8)


@dataclass(frozen=True)
class ProbeEnsemble:
    """A `FittedModel` that averages the log-odds of one head per fold."""

    states: TokenStates
    heads: Sequence[Any]
    int8: bool = False
    """Whether `decision_function` quantizes the encoder on a device that supports it."""

    def decision_function(self, texts: Sequence[str]) -> NDArray:
        logits, ids = np.empty((len(texts), self.heads[0].n_classes)), self.states.tokenize(texts)
        use_int8 = self.int8 and quantization.is_enabled(self.states.device)
        encode = self.states.encode_int8_batches if use_int8 else self.states.encode_batches
        for rows, states in encode(ids):
            logits[rows] = _compute_logits(self.heads, [tensor.numpy() for tensor in states])
        return compute_log_odds(logits)

    def score_with_cache(self, texts: Sequence[str]) -> NDArray:
        """Like `decision_function`, for a split whose states other runs reuse."""
        return compute_log_odds(_compute_logits(self.heads, self.states.load_or_encode(texts)))

    def is_truncated(self, text: str) -> bool:
        return self.states.encoder.is_truncated(text, self.states.settings.max_tokens)

    def save(self, directory: Path) -> dict[str, Any]:
        """The encoder is saved too, so that the model needs no network and cannot change."""
        states = self.states
        states.encoder.save(states.model, directory, states.settings.max_tokens)
        save_file(nn.ModuleList(self.heads).state_dict(), directory / "heads.safetensors")
        settings = states.settings.model_dump() | {"layer": states.layer}
        entry = {"kind": "probe", "settings": settings, "int8": self.int8}
        return entry | {"encoder_id": states.encoder_id}

    @classmethod
    def load(cls, directory: Path, entry: dict[str, Any]) -> Self:
        settings, device = ProbeSettings(**entry["settings"]), get_default_device()
        probe = ProbeEstimator(SavedEncoder(directory), settings, device)
        if "encoder_id" in entry:
            probe.states.encoder_id = entry["encoder_id"]
        weights = load_file(directory / "heads.safetensors")
        biases = [tensor for name, tensor in weights.items() if name.endswith(".bias")]
        heads = nn.ModuleList(probe.build_module(len(bias), [], None) for bias in biases)
        heads.load_state_dict(weights)
        return cls(probe.states, list(heads), entry.get("int8", False))
