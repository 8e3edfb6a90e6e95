"""A frozen encoder's token states, computed once for each split and cached."""

import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from filelock import FileLock
from torch import Tensor
from tqdm import tqdm

from oxl import encoders, paths
from oxl.errors import OxlError
from oxl.training import checkpoints, hardware, kernels, quantization
from oxl.training.estimator import Inputs
from oxl.training.loop import batch_by_length
from oxl.training.pretrained import PretrainedEncoder
from oxl.training.settings import ProbeSettings

INT8_BATCH_TOKENS = 1024


class TokenStates:
    """One layer of one encoder, in float16. Processes share a cache file's memory."""

    def __init__(
        self, encoder: PretrainedEncoder, settings: ProbeSettings, device: torch.device
    ) -> None:
        layers = encoder.config.num_hidden_layers
        self.encoder, self.settings, self.device = encoder, settings, device
        self.layer = settings.resolve_layer(layers)
        if self.layer > layers:
            raise OxlError(
                f"The encoder '{encoder.name}' has {layers} layers. "
                f"Set 'layer' to that or less, not {self.layer}."
            )

    def tokenize(self, texts: Sequence[str]) -> Inputs:
        return self.encoder.tokenize(texts, self.settings.max_tokens)

    @cached_property
    def encoder_id(self) -> list[str]:
        """The identity and the revision. A saved copy of an encoder has those of the original."""
        return [encoders.get_identity(self.encoder.name), self.encoder.revision]

    def get_cache_path(self, texts: Sequence[str]) -> Path:
        model = [*self.encoder_id, self.device.type]
        model += ["bfloat16"] * hardware.uses_mixed_precision(self.device)
        name = paths.compute_digest([model, self.layer, self.settings.max_tokens, list(texts)])
        return paths.get_cache_directory() / "states" / f"{name}.safetensors"

    def load_or_encode(self, texts: Sequence[str]) -> Inputs:
        path = self.get_cache_path(texts)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                checkpoints.write_tensors(path, {"texts": self._encode_texts(texts)}, {})
        stored = checkpoints.read_tensors(path)[0]["texts"]
        return np.split(stored["states"].numpy(), stored["ends"].numpy()[:-1])

    def load_model(self) -> Any:
        """Return a new copy of the encoder, truncated after `layer`."""
        model = self.encoder.load_model().to(self.device).eval()
        if self.encoder.family:
            del model.get_submodule(self.encoder.family.layers)[self.layer :]
            model.config.num_hidden_layers = self.layer
        return model

    @cached_property
    def model(self) -> Any:
        model = self.load_model()
        if not hardware.uses_mixed_precision(self.device):
            kernels.replace_linear_layers(model)
        return model

    @cached_property
    def _int8_encoder(self) -> Any:
        from oxl.training.packing import PackedEncoder  # its imports take seconds

        # Rounding to int8 would amplify the rounding errors that depend on a batch's padding.
        encoder = PackedEncoder(self.load_model(), text_by_text=True)
        quantization.quantize_linear_layers(encoder)
        return encoder

    @torch.no_grad()
    def encode_int8_batches(self, ids: Inputs) -> Iterator[tuple[list[int], Sequence[Tensor]]]:
        """Like `encode_batches`, with approximate states that must not enter the cache."""
        for rows in batch_by_length(ids, INT8_BATCH_TOKENS):
            tokens = torch.from_numpy(np.concatenate([ids[row] for row in rows]))
            yield rows, self._int8_encoder.encode_tokens(tokens, [len(ids[row]) for row in rows])

    @torch.no_grad()
    def encode_batches(self, ids: Inputs) -> Iterator[tuple[list[int], list[Tensor]]]:
        """Yield the row indices and the states of each batch, without caching."""
        mixed_precision = hardware.uses_mixed_precision(self.device)
        for rows in batch_by_length(ids):
            batch = self.encoder.pad([torch.from_numpy(ids[row]).to(self.device) for row in rows])
            with torch.autocast(self.device.type, torch.bfloat16, mixed_precision):
                hidden = self.model(**batch, output_hidden_states=True).hidden_states[self.layer]
            padded = hidden.half().cpu()
            yield rows, [padded[index, : len(ids[row])] for index, row in enumerate(rows)]

    def _encode_texts(self, texts: Sequence[str]) -> checkpoints.Weights:
        ids = self.tokenize(texts)
        lengths = [len(text) for text in ids]
        shape = sum(lengths), self.encoder.config.hidden_size
        if (byte_count := 2 * shape[0] * shape[1]) > psutil.virtual_memory().total:
            raise OxlError(
                f"The token states of {len(texts):,} texts take {byte_count / 1e9:.0f} GB, "
                "which is more than this machine's memory. Use fewer texts, or the recipe 'svm'."
            )
        states = torch.empty(shape, dtype=torch.float16)
        views = states.split(lengths)
        with tqdm(
            desc="Encoding", total=len(ids), unit="text", delay=60, leave=False, file=sys.__stderr__
        ) as bar:
            for rows, batch_states in self.encode_batches(ids):
                for row, text_states in zip(rows, batch_states, strict=True):
                    views[row].copy_(text_states)
                bar.update(len(rows))
        return {"states": states, "ends": torch.tensor(lengths).cumsum(0)}
