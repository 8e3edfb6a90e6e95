"""Loading a pre-trained encoder and its tokenizer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from oxl import encoders
from oxl.errors import OxlError


@dataclass(frozen=True)
class Family:
    """The submodule paths that the optimized code needs, for one architecture."""

    layers: str = "encoder.layer"
    query: str = "attention.self.query"
    tail: str = "attention.output"
    """The first submodule of a layer after which tokens are independent."""
    offsets_positions: bool = False
    """Whether positions start after the padding token's id, and skip that token."""


FAMILIES = {
    "bert": Family(),
    "distilbert": Family("transformer.layer", "attention.q_lin", "sa_layer_norm"),
    "roberta": Family(offsets_positions=True),
    "xlm-roberta": Family(offsets_positions=True),
}


class PretrainedEncoder:
    """An encoder on the Hub or in a directory. Each component is loaded on first use."""

    def __init__(self, encoder: str) -> None:
        self.name = encoder

    @cached_property
    def config(self) -> Any:
        return self._load(transformers.AutoConfig)

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = self._load(transformers.AutoTokenizer)
        # With no tokenizer files, loading succeeds and every word maps to the unknown token.
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise OxlError(f"The encoder '{self.name}' has no vocabulary. Save its tokenizer too.")
        return tokenizer

    @cached_property
    def revision(self) -> str:
        """The Hub commit in use. Empty for a directory, whose identity hashes its files."""
        if Path(self.name).is_absolute():
            return ""
        with self._translate_errors():
            config = transformers.utils.cached_file(
                encoders.get_model_path(self.name),
                "config.json",
                revision=encoders.get_pinned_revision(self.name),
            )
        return Path(str(config)).parent.name

    def load_model(self, **options: Any) -> Any:
        """A new copy of the encoder, with no task head."""
        return self._load(transformers.AutoModel, dtype=torch.float32, **options)

    def load_classifier(self, n_classes: int) -> Any:
        """A new copy of the encoder under transformers' own head."""
        auto_class = transformers.AutoModelForSequenceClassification
        options = {"num_labels": n_classes, "ignore_mismatched_sizes": True}
        return self._load(auto_class, dtype=torch.float32, **options)

    def preload(self) -> None:
        """Load every component once, so that downloads and errors precede training."""
        self.tokenize(["text"], 4)
        self.load_model()

    @property
    def family(self) -> Family | None:
        return FAMILIES.get(self.config.model_type)

    def check_length(self, max_tokens: int) -> None:
        limit = getattr(self.config, "max_position_embeddings", np.inf)
        if self.family and self.family.offsets_positions:
            limit -= self.config.pad_token_id + 1
        if max_tokens > limit:
            raise OxlError(
                f"The encoder '{self.name}' reads at most {limit} tokens. "
                f"Set 'max_tokens' to that or less, not {max_tokens}."
            )

    def tokenize(self, texts: Sequence[str], max_tokens: int) -> list[NDArray[np.int64]]:
        """Return token ids. Chunking bounds the memory of the tokenizer's `Encoding` objects."""
        texts, options = list(texts), {"truncation": True, "max_length": max_tokens}
        return [
            np.array(ids, dtype=np.int64)
            for start in range(0, len(texts), 128)
            for ids in self.tokenizer(texts[start : start + 128], **options).input_ids
        ]

    def is_truncated(self, text: str, max_tokens: int) -> bool:
        return len(self.tokenize([text], max_tokens + 1)[0]) > max_tokens

    def pad(self, texts: Sequence[torch.Tensor]) -> dict[str, torch.Tensor]:
        """Return the padded batch that a transformers model takes."""
        pad = torch.nn.utils.rnn.pad_sequence
        return {
            "input_ids": pad(list(texts), True, self.tokenizer.pad_token_id or 0),
            "attention_mask": pad([torch.ones_like(text) for text in texts], True),
        }

    def save(self, model: Any, directory: Path, max_tokens: int) -> None:
        """Write a model that was made from this encoder, and its tokenizer."""
        model.save_pretrained(directory)
        self.tokenizer.model_max_length = max_tokens
        self.tokenizer.save_pretrained(directory)

    def _load(self, auto_class: Any, **options: Any) -> Any:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with self._translate_errors():
            return auto_class.from_pretrained(
                encoders.get_model_path(self.name),
                revision=encoders.get_pinned_revision(self.name),
                trust_remote_code=False,
                **options,
            )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # the Hub, the file formats and the models each have their own
            raise OxlError(
                f"The encoder '{self.name}' cannot be loaded. Check the name and the network, or "
                f"download {encoders.get_model_path(self.name)} from huggingface.co on another "
                "machine and pass its directory as the encoder. The short names are "
                f"{', '.join(encoders.KNOWN)}. ({str(error).strip().splitlines()[0]})"
            ) from None


class SavedEncoder(PretrainedEncoder):
    """An encoder inside a saved model. Its weights must be complete, and in safetensors."""

    def __init__(self, directory: Path) -> None:
        super().__init__(str(directory))

    def _load(self, auto_class: Any, **options: Any) -> Any:
        if "dtype" not in options:
            return super()._load(auto_class, **options)
        # A configuration could name an attention kernel on the Hub, which is code.
        options |= {"use_safetensors": True, "attn_implementation": None}
        options |= {"output_loading_info": True}
        model, loading_info = super()._load(auto_class, **options)
        if loading_info["missing_keys"] or loading_info["mismatched_keys"]:
            raise ValueError("the encoder lacks some of its weights")
        return model

    def _translate_errors(self) -> Any:
        return nullcontext()  # the caller reports a corrupt model
