"""A BERT classifier's parameters in flat buffers, which one kernel launch updates."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Views(NamedTuple):
    value: Tensor
    cast: Tensor
    grad: Tensor


class ParameterGroup:
    """Each entry of `members` becomes one tensor: its parameters, concatenated by rows.

    The parameters become views of `values`, so the stock `state_dict` stays valid.
    """

    def __init__(
        self, members: dict[str, list[Tensor]], cast_dtype: torch.dtype, accumulates: bool
    ) -> None:
        self.accumulates = accumulates
        self.parameters = [parameter for member in members.values() for parameter in member]
        self.values = torch.cat([parameter.detach().flatten() for parameter in self.parameters])
        self.cast = self.values.to(cast_dtype)
        self.grads = torch.zeros_like(self.values if accumulates else self.cast)
        for parameter, view in self.split_buffer(self.values):
            parameter.data = view
        sizes = [sum(parameter.numel() for parameter in member) for member in members.values()]
        chunks = (buffer.split(sizes) for buffer in (self.values, self.cast, self.grads))
        self.views = {
            name: Views(*(view.view(-1, *member[0].shape[1:]) for view in views))
            for (name, member), *views in zip(members.items(), *chunks, strict=True)
        }

    def split_buffer(self, buffer: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each parameter with its view of a buffer that is laid out like `values`."""
        chunks = buffer.split([parameter.numel() for parameter in self.parameters])
        for parameter, chunk in zip(self.parameters, chunks, strict=True):
            yield parameter, chunk.view_as(parameter)


def group_parameters(model: Any, head: nn.Linear, dtype: torch.dtype) -> list[ParameterGroup]:
    """Return a group for each layer's matrices, then one for vectors and one for other matrices.

    Parameters of an odd size come last in their group, which keeps every view aligned.
    """
    embeddings, groups = model.embeddings, []
    modules: dict[str, list[Any]] = {"embedding.norm": [embeddings.LayerNorm]}
    for index, layer in enumerate(model.encoder.layer):
        attention = layer.attention.self
        projections = {
            f"{index}.qkv": [attention.query, attention.key, attention.value],
            f"{index}.out": [layer.attention.output.dense],
            f"{index}.up": [layer.intermediate.dense],
            f"{index}.down": [layer.output.dense],
        }
        matrices = {name: [m.weight for m in members] for name, members in projections.items()}
        groups.append(ParameterGroup(matrices, dtype, accumulates=False))
        modules |= projections
        modules[f"{index}.out.norm"] = [layer.attention.output.LayerNorm]
        modules[f"{index}.down.norm"] = [layer.output.LayerNorm]
    vectors = {name: [members[0].weight] for name, members in modules.items() if ".norm" in name}
    vectors |= {f"{name}.bias": [m.bias for m in members] for name, members in modules.items()}
    others = {
        "word": [embeddings.word_embeddings.rows],
        "position": [embeddings.position_embeddings.weight],
        "token_type": [embeddings.token_type_embeddings.weight],
        "head": [head.weight],
        "word.decay": [embeddings.word_embeddings.decay],
    }
    return [
        *groups,
        ParameterGroup(vectors | {"head.bias": [head.bias]}, dtype, accumulates=True),
        ParameterGroup(others, torch.float32, accumulates=True),
    ]
