"""A transformers encoder run with no padding, through the library's extension points.

A batch goes in as one long sequence whose positions restart at each text. Every layer but
attention treats tokens one by one, so only attention has to know where the texts end.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from oxl.training import dropout as fast_dropout
from oxl.training.pretrained import FAMILIES

ATTENTION = "oxl_packed"


@dataclass
class Packing:
    """The offsets of a batch's texts in the packed sequence."""

    lengths: list[int]
    device: torch.device
    text_by_text: bool

    def _to_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *self.lengths[:-1]])

    @cached_property
    def cls_indices(self) -> Tensor:
        """The index of each text's first token, `[CLS]`."""
        return self._to_device(self._starts)

    @cached_property
    def text_starts(self) -> Tensor:
        """For each token, the index of its text's first token."""
        return self._to_device(np.repeat(self._starts, self.lengths))

    @cached_property
    def padding_indices(self) -> tuple[Tensor, ...]:
        """For a padded batch: each position's token index, the mask, and its nonzero indices."""
        offsets = np.arange(max(self.lengths))
        is_real = offsets < np.array(self.lengths)[:, None]
        tokens = (self._starts[:, None] + offsets * is_real).ravel()
        return tuple(map(self._to_device, (tokens, is_real, np.flatnonzero(is_real))))


def attend_packed(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    packing: Packing,
    scaling: float,
    dropout: float = 0.0,
    **_: Any,
) -> tuple[Tensor, None]:
    """Attention within each text. The inputs are (1, heads, tokens, size)."""
    projections = [tensor.squeeze(0).transpose(0, 1) for tensor in (query, key, value)]
    attend = _attend_per_text if packing.text_by_text else _attend_padded
    return attend(projections, packing, scaling, dropout).unsqueeze(0), None


def _attend_padded(
    projections: list[Tensor], packing: Packing, scale: float, rate: float
) -> Tensor:
    """One call for the batch, padded for this step alone. It suits a GPU."""
    tokens, is_real, real_indices = packing.padding_indices
    query, key, value = (
        tensor.index_select(0, tokens).unflatten(0, is_real.shape).transpose(1, 2)
        for tensor in projections
    )
    attended = scaled_dot_product_attention(
        query, key, value, is_real[:, None, None], rate, scale=scale
    )
    return attended.transpose(1, 2).flatten(0, 1).index_select(0, real_indices)


@torch.autocast("cpu", enabled=False)
def _attend_per_text(
    projections: list[Tensor], packing: Packing, scale: float, rate: float
) -> Tensor:
    """No padding at all, and matrices that fit a CPU's cache.

    It stays in float32: products this small take longer to set up in bfloat16 than they save.
    """
    heads, lengths = projections[0].shape[1], packing.lengths
    by_head = (tensor.float().transpose(0, 1) for tensor in projections)
    texts = zip(*(tensor.split(lengths, dim=1) for tensor in by_head), strict=True)
    attended = []
    if rate:
        sizes = [heads * length**2 for length in lengths]
        masks = fast_dropout.sample_mask(sum(sizes), rate).split(sizes)
        for (query, key, value), mask in zip(texts, masks, strict=True):
            weights = torch.baddbmm(mask[:1], query, key.mT, beta=0, alpha=scale).softmax(-1)
            attended.append(torch.bmm(weights * mask.view_as(weights), value).transpose(0, 1))
    else:
        for query, key, value in texts:
            output = scaled_dot_product_attention(query[None], key[None], value[None], scale=scale)
            attended.append(output[0].transpose(0, 1))
    return torch.cat(attended)


transformers.AttentionInterface.register(ATTENTION, attend_packed)


class PackedEncoder(nn.Module):
    """Returns each text's last `[CLS]` state, and in the last layer computes nothing else.

    With `mean`, it returns the mean of the text's last states instead.
    """

    def __init__(self, model: Any, text_by_text: bool, mean: bool = False) -> None:
        super().__init__()
        self.model, self.text_by_text, self.mean = model, text_by_text, mean
        self.family = FAMILIES[model.config.model_type]
        model.set_attn_implementation(ATTENTION)
        model.pooler = None

    def forward(self, ids: Tensor, lengths: list[int]) -> Tensor:
        if self.mean:
            return torch.stack([text.mean(0) for text in self.encode_tokens(ids, lengths)])
        packing = Packing(lengths, ids.device, self.text_by_text)
        last = self.model.get_submodule(self.family.layers)[-1]
        query, tail = map(last.get_submodule, (self.family.query, self.family.tail))

        def select_cls(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            return tuple(tensor.index_select(1, packing.cls_indices) for tensor in inputs)

        def scatter_cls(_: nn.Module, inputs: object, output: Tensor) -> Tensor:
            zeros = output.new_zeros(1, len(ids), output.shape[2])
            return zeros.index_copy(1, packing.cls_indices, output)

        with (
            query.register_forward_pre_hook(select_cls),
            query.register_forward_hook(scatter_cls),
            tail.register_forward_pre_hook(select_cls),
        ):
            return self._compute_states(ids, packing)

    def encode_tokens(self, ids: Tensor, lengths: list[int]) -> Sequence[Tensor]:
        """Return the last layer's token states of each text."""
        packing = Packing(lengths, ids.device, self.text_by_text)
        return self._compute_states(ids, packing).split(lengths)

    def _compute_states(self, ids: Tensor, packing: Packing) -> Tensor:
        positions = self._compute_positions(ids, packing)
        output = self.model(input_ids=ids[None], position_ids=positions[None], packing=packing)
        return output.last_hidden_state.squeeze(0)

    def _compute_positions(self, ids: Tensor, packing: Packing) -> Tensor:
        if not self.family.offsets_positions:
            return torch.arange(len(ids), device=ids.device) - packing.text_starts
        padding = self.model.config.pad_token_id
        is_real = (ids != padding).long()
        real_counts = is_real.cumsum(0)
        return (real_counts - (real_counts - is_real)[packing.text_starts]) * is_real + padding
