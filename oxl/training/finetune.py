"""The `finetune` recipe: the last layer's `[CLS]` state into a linear layer, all of it trained."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import torch
from torch import nn

from oxl.errors import OxlError
from oxl.training import dropout, hardware, kernels
from oxl.training.checkpoints import Weights
from oxl.training.cuda_graph import ENGINE_BATCH_SIZE, ENGINE_MAX_TOKENS
from oxl.training.embedding import SubsetEmbedding
from oxl.training.estimator import Inputs
from oxl.training.export import FinetunedModel, export_to_transformers
from oxl.training.neural import NeuralEstimator
from oxl.training.packing import PackedEncoder
from oxl.training.pretrained import PretrainedEncoder
from oxl.training.sequence_classifier import PaddedEncoder, SequenceClassifier
from oxl.training.settings import FinetuneSettings, SetfitSettings

CPU_TOKENS = 3072
"""The micro-batch size. It bounds memory and does not change the expected gradient."""
GPU_TOKENS = 16384
ENGINES, DEFAULT_ENGINE = ("stock", "cuda-graph"), "cuda-graph"
BERT_BASE = {
    "model_type": "bert",
    "num_hidden_layers": 12,
    "hidden_size": 768,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "hidden_act": "gelu",
    "is_decoder": False,
}


class FinetuneEstimator(NeuralEstimator):
    """`mixed_precision` and `text_by_text` override the defaults for `device`."""

    def __init__(
        self,
        encoder: PretrainedEncoder,
        settings: FinetuneSettings,
        device: torch.device,
        mixed_precision: bool | None = None,
        text_by_text: bool | None = None,
    ) -> None:
        super().__init__(encoder, settings, device)
        self.mean = isinstance(settings, SetfitSettings)
        if (self.mean or settings.frozen) and not encoder.family:
            raise OxlError("'setfit' and 'frozen' need a BERT, DistilBERT or XLM-R encoder.")
        if settings.frozen > (layers := encoder.config.num_hidden_layers):
            raise OxlError(f"The encoder has {layers} layers. Set 'frozen' to that or less.")
        self.on_cpu = device.type == "cpu"
        self.text_by_text = self.on_cpu if text_by_text is None else text_by_text
        if mixed_precision is None:
            mixed_precision = hardware.uses_mixed_precision(device)
        self.mixed_precision = mixed_precision and not settings.float32
        self.engine = self._select_engine()

    def _select_engine(self) -> str:
        """Return the engine that `OXL_ENGINE` names, or `stock` where that one does not apply."""
        requested, settings = os.environ.get("OXL_ENGINE") or DEFAULT_ENGINE, self.settings
        if requested not in ENGINES:
            raise OxlError(f"OXL_ENGINE is '{requested}'. Expected one of: {', '.join(ENGINES)}.")
        applies = (
            self.device.type == "cuda"
            and self.mixed_precision
            and BERT_BASE.items() <= self.encoder.config.to_dict().items()
            and not (self.mean or settings.frozen)
            and settings.batch_size <= ENGINE_BATCH_SIZE
            and settings.max_tokens <= ENGINE_MAX_TOKENS
            and find_spec("triton") is not None
        )
        return requested if applies else "stock"

    def transform(self, texts: Sequence[str]) -> Inputs:
        return self.encoder.tokenize(texts, self.settings.max_tokens)

    def build_module(
        self, n_classes: int, inputs: Inputs, weights: Weights | None
    ) -> SequenceClassifier:
        hardware.release_memory()
        config = self.encoder.config
        head = nn.Linear(config.hidden_size, n_classes)
        nn.init.normal_(head.weight, std=getattr(config, "initializer_range", 0.02))
        nn.init.zeros_(head.bias)

        model = self.encoder.load_model(**self._get_dropout_rates())
        body: PackedEncoder | PaddedEncoder = PaddedEncoder(model, self.encoder)
        if self.encoder.family:
            body = PackedEncoder(model, self.text_by_text, self.mean)
        if weights:
            nn.ModuleDict({"model": model, "head": head}).load_state_dict(weights, assign=True)
        if self.encoder.family:
            model.set_input_embeddings(SubsetEmbedding(model.get_input_embeddings(), inputs))
            dropout.replace_dropout(model)
        if self.settings.frozen and self.encoder.family:
            layers = model.get_submodule(self.encoder.family.layers)
            for frozen_module in (model.embeddings, *layers[: self.settings.frozen]):
                frozen_module.requires_grad_(False)

        classifier = SequenceClassifier(body, head, self.mixed_precision).to(self.device)
        if self.engine == "cuda-graph":
            from oxl.training.cuda_graph.engine import GraphClassifier

            return GraphClassifier(classifier)
        classifier.max_tokens_per_pass = CPU_TOKENS if self.on_cpu else GPU_TOKENS
        if self.on_cpu and not self.mixed_precision:
            kernels.replace_linear_layers(model)
        return classifier.train()

    def to_transformers(self) -> Any:
        sample = self.transform(["A first text.", "And then a second, longer one."])
        return export_to_transformers(self.module, self.encoder, sample)

    def export_model(self) -> FinetunedModel:
        return FinetunedModel(self.to_transformers(), self.encoder, self.settings.max_tokens)

    def get_provenance(self) -> dict[str, Any]:
        precision = hardware.PRECISIONS[self.mixed_precision]
        return super().get_provenance() | {"precision": precision, "engine": self.engine}

    def _get_dropout_rates(self) -> dict[str, float]:
        if self.settings.dropout is None:
            return {}
        names = (name for name in self.encoder.config.to_dict() if "dropout" in name)
        return dict.fromkeys(names, self.settings.dropout)
