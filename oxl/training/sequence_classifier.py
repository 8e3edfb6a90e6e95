"""An encoder with a linear classification head: the module that `finetune` trains."""

from typing import Any

import torch
from torch import Tensor, nn

from oxl.training import hardware
from oxl.training.checkpoints import Weights
from oxl.training.embedding import SubsetEmbedding
from oxl.training.loop import ClassifierModule
from oxl.training.packing import PackedEncoder
from oxl.training.pretrained import PretrainedEncoder


class PaddedEncoder(nn.Module):
    """Returns each text's last-layer `[CLS]` state, from any transformers encoder."""

    def __init__(self, model: Any, encoder: PretrainedEncoder) -> None:
        super().__init__()
        self.model, self.pad = model, encoder.pad

    def forward(self, ids: Tensor, lengths: list[int]) -> Tensor:
        return self.model(**self.pad(ids.split(lengths))).last_hidden_state[:, 0]


class SequenceClassifier(ClassifierModule):
    def __init__(
        self, body: PackedEncoder | PaddedEncoder, head: nn.Linear, mixed_precision: bool
    ) -> None:
        super().__init__()
        self.body, self.head, self.mixed_precision = body, head, mixed_precision
        self.n_classes = head.out_features

    def forward(self, tokens: Tensor, lengths: list[int]) -> Tensor:
        return self.head(self.embed(tokens, lengths))

    def embed(self, tokens: Tensor, lengths: list[int]) -> Tensor:
        with torch.autocast(tokens.device.type, torch.bfloat16, self.mixed_precision):
            return self.body(tokens, lengths).float()

    def export_weights(self) -> Weights:
        """Return the encoder's weights under `model.`, and the head's under `head.`."""
        hardware.release_memory()
        weights = self.body.state_dict() | self.head.state_dict(prefix="head.")
        for name, module in self.body.named_modules():
            if isinstance(module, SubsetEmbedding):
                del weights[f"{name}.rows"], weights[f"{name}.decay"]
                weights[f"{name}.weight"] = module.to_dense()
        return weights

    def copy_encoder_weights(self, model: nn.Module) -> None:
        """Load this module's encoder weights into the transformers encoder `model`."""
        weights = {name.removeprefix("model."): w for name, w in self.export_weights().items()}
        model.load_state_dict(weights, strict=False)
