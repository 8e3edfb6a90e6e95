"""Sentence vectors from a frozen encoder."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oxl import encoders
from oxl.experiments import Store
from oxl.training.registry import build_settings
from oxl.training.settings import ProbeSettings


def _parse_settings(encoder: str, changes: Mapping[str, Any]) -> ProbeSettings:
    settings = build_settings("probe", encoder, dict(changes))
    assert isinstance(settings, ProbeSettings)
    return settings


def encode_texts(texts: Sequence[str], encoder: str, changes: Mapping[str, Any]) -> NDArray:
    """Return the mean of each text's token states, for a probe with `changes` to its settings."""
    from oxl.training import hardware
    from oxl.training.pretrained import PretrainedEncoder
    from oxl.training.states import TokenStates

    settings = _parse_settings(encoder, changes)
    states = TokenStates(PretrainedEncoder(encoder), settings, hardware.get_default_device())
    return np.stack(
        [tokens.mean(axis=0, dtype=np.float32) for tokens in states.load_or_encode(texts)]
    )


def load_vectors(texts: list[str], encoder: str) -> NDArray:
    """Return `encode_texts` with the default settings. Once stored, this needs no encoder."""
    stored = Store().load_table(
        "vectors",
        [encoders.get_identity(encoder), _parse_settings(encoder, {}).layer, texts],
        lambda: pd.DataFrame({"vector": list(encode_texts(texts, encoder, {}))}),
    )
    return np.stack(stored["vector"].tolist())
