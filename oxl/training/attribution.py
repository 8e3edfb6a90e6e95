"""Attention weights and leave-one-out word importance."""

from collections.abc import Sequence

import numpy as np
import regex
import torch

from oxl.training.neural import NeuralEstimator
from oxl.training.sequence_classifier import SequenceClassifier

Attribution = tuple[int, str, int, int, float]
"""The text's index, the measure's name, the start and end of a character span, and the value."""


@torch.no_grad()
def compute_attention(estimator: NeuralEstimator, texts: Sequence[str]) -> list[Attribution]:
    """For each token and layer, the maximum over heads of the mean attention that it receives."""
    encoder, max_tokens = estimator.encoder, estimator.settings.max_tokens
    model = encoder.load_model(attn_implementation="eager").eval()  # SDPA returns no weights
    if isinstance(estimator.module, SequenceClassifier):
        estimator.module.copy_encoder_weights(model)
    rows: list[Attribution] = []
    for index, text in enumerate(texts):
        encoded = encoder.tokenizer(
            text, truncation=True, max_length=max_tokens, return_offsets_mapping=True
        )
        layers = model(torch.tensor([encoded.input_ids]), output_attentions=True).attentions
        for layer, weights_by_head in enumerate(layers, start=1):
            received = weights_by_head[0].mean(dim=1).amax(dim=0).tolist()
            spans = zip(encoded.offset_mapping, received, strict=True)
            # The special tokens span no characters.
            rows += [(index, f"layer-{layer}", a, b, value) for (a, b), value in spans if b]
    return rows


def compute_word_importance(estimator: NeuralEstimator, texts: Sequence[str]) -> list[Attribution]:
    """Each text's probability of offence, and its decrease when each word is deleted."""
    deletions = [
        (index, span)
        for index, text in enumerate(texts)
        for span in [(0, 0), *(word.span() for word in regex.finditer(r"\S+", text))]
    ]
    variants = [texts[index][:start] + texts[index][end:] for index, (start, end) in deletions]
    offence = 1 - estimator.predict_proba(estimator.transform(variants))[:, 0].astype(np.float64)
    rows, baseline = [], 0.0
    for (index, (start, end)), value in zip(deletions, offence.tolist(), strict=True):
        if end:
            rows.append((index, "importance", start, end, baseline - value))
        else:
            baseline = value
            rows.append((index, "probability", 0, 0, baseline))
    return rows
