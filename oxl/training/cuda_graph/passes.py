"""The forward and backward passes of a BERT classifier on a packed batch, without autograd."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
import triton
from torch import Tensor
from torch.nn.functional import gelu, linear

from oxl.training.cuda_graph import attention, kernels
from oxl.training.cuda_graph.parameters import ParameterGroup, Views


@dataclass
class EncoderPass:
    """One batch. Matrix products run in the cast dtype; residuals and LayerNorm in float32.

    `offsets` has each text's start, then the token count. `seeds` has one dropout seed for the
    embeddings and three for each layer. Only a `training` pass keeps its activations.
    """

    model: Any
    views: dict[str, Views]
    token_ids: Tensor
    positions: Tensor
    offsets: Tensor
    cls_indices: Tensor
    seeds: Tensor
    training: bool
    activations: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.config = config = self.model.config
        self.width, self.head_count = config.hidden_size, config.num_attention_heads
        self.block = triton.next_power_of_2(self.width)
        self.hidden_rate = float(config.hidden_dropout_prob * self.training)
        self.attention_rate = float(config.attention_probs_dropout_prob * self.training)

    def run_forward(self) -> Tensor:
        """Return each text's last `[CLS]` state."""
        embedded = self.model.embeddings.word_embeddings(self.token_ids)
        embedded += self.views["position"].value.index_select(0, self.positions)
        embedded += self.views["token_type"].value[0]
        hidden, cast = self._normalize("embedding", embedded, embedded, 0)
        for index in range(self.config.num_hidden_layers):
            qkv, context = self._project(f"{index}.qkv", cast), torch.empty_like(cast)
            logsumexp = hidden.new_empty(len(hidden), self.head_count)
            grid = len(self.offsets) - 1, self.head_count, attention.BLOCK_COUNT
            attention.attention_forward[grid](
                qkv, context, logsumexp, self.offsets, self.seeds, 3 * index + 1,
                self.head_count, self.attention_rate, num_stages=1,
            )  # fmt: skip
            self._save(f"{index}.attention", (qkv, context, logsumexp))
            if index == self.config.num_hidden_layers - 1:  # only [CLS] reaches the head
                context, hidden = (x.index_select(0, self.cls_indices) for x in (context, hidden))
            branch = self._project(f"{index}.out", context)
            hidden, cast = self._normalize(f"{index}.out", branch, hidden, 3 * index + 2)
            expanded = self._project(f"{index}.up", cast)
            self._save(f"{index}.gelu", expanded)
            branch = self._project(f"{index}.down", gelu(expanded))
            hidden, cast = self._normalize(f"{index}.down", branch, hidden, 3 * index + 3)
        return hidden

    def run_backward(self, grad: Tensor, groups: list[ParameterGroup]) -> Iterator[ParameterGroup]:
        """Backpropagate from the `[CLS]` states. Yield each group once its gradient is complete."""
        layer_count = self.config.num_hidden_layers
        grad_cast = torch.zeros_like(grad, dtype=groups[0].cast.dtype)
        for index in reversed(range(layer_count)):
            grad, branch = self._backpropagate_norm(f"{index}.down", grad, grad_cast, 3 * index + 3)
            branch = self._backpropagate_projection(f"{index}.down", branch)
            kernels.gelu_backward[len(branch) // 16, branch.shape[1] // 128](
                branch, self.activations.pop(f"{index}.gelu"), self.views[f"{index}.up.bias"].grad,
                branch.shape[1], 16, 128,
            )  # fmt: skip
            branch = self._backpropagate_projection(f"{index}.up", branch)
            grad, branch = self._backpropagate_norm(f"{index}.out", grad, branch, 3 * index + 2)
            branch = self._backpropagate_projection(f"{index}.out", branch)
            qkv, context, logsumexp = self.activations.pop(f"{index}.attention")
            if index == layer_count - 1:
                grad, branch = (
                    x.new_zeros(context.shape).index_add_(0, self.cls_indices, x)
                    for x in (grad, branch)
                )
            grad_qkv = torch.empty_like(qkv)
            grid = len(self.offsets) - 1, self.head_count, 2 * attention.BLOCK_COUNT
            attention.attention_backward[grid](
                qkv, context, logsumexp, branch, grad_qkv, self.views[f"{index}.qkv.bias"].grad,
                self.offsets, self.seeds, 3 * index + 1, self.head_count, self.attention_rate,
                num_stages=1,
            )  # fmt: skip
            grad_cast = self._backpropagate_projection(f"{index}.qkv", grad_qkv)
            yield groups[index]
        grad, _ = self._backpropagate_norm("embedding", grad, grad_cast, 0)
        slots = self.model.embeddings.word_embeddings.slots.index_select(0, self.token_ids)
        self.views["word"].grad.index_add_(0, slots, grad)
        self.views["position"].grad.index_add_(0, self.positions, grad)
        yield from groups[layer_count:]

    def _save(self, name: str, value: Any) -> None:
        if self.training:
            self.activations[name] = value

    def _project(self, name: str, inputs: Tensor) -> Tensor:
        self._save(name, inputs)
        return linear(inputs, self.views[name].cast, self.views[f"{name}.bias"].cast)

    def _backpropagate_projection(self, name: str, grad: Tensor) -> Tensor:
        torch.mm(grad.T, self.activations.pop(name), out=self.views[name].grad)
        return grad @ self.views[name].cast

    def _normalize(
        self, name: str, branch: Tensor, residual: Tensor, seed_index: int
    ) -> tuple[Tensor, Tensor]:
        gain, bias = self.views[f"{name}.norm"], self.views[f"{name}.norm.bias"]
        output, normalized = torch.empty_like(residual), torch.empty_like(residual)
        cast = torch.empty_like(residual, dtype=gain.cast.dtype)
        inverse_std = residual.new_empty(len(residual))
        kernels.layer_norm_forward[len(residual),](
            branch, residual, gain.value, bias.value, output, cast, normalized, inverse_std,
            self.seeds, seed_index, self.width, self.block, self.config.layer_norm_eps,
            self.hidden_rate, name == "embedding",
        )  # fmt: skip
        self._save(f"{name}.norm", (normalized, inverse_std))
        return output, cast

    def _backpropagate_norm(
        self, name: str, grad: Tensor, grad_cast: Tensor, seed_index: int
    ) -> tuple[Tensor, Tensor]:
        """Return the residual's and the branch's gradients. Token type 0 acts as a bias."""
        gain, bias = self.views[f"{name}.norm"], self.views[f"{name}.norm.bias"]
        branch_bias = self.views["token_type" if name == "embedding" else f"{name}.bias"]
        grad_residual, grad_branch = torch.empty_like(grad), torch.empty_like(grad_cast)
        kernels.layer_norm_backward[len(grad) // 8,](
            grad, grad_cast, *self.activations.pop(f"{name}.norm"), gain.value, grad_residual,
            grad_branch, gain.grad, bias.grad, branch_bias.grad, self.seeds, seed_index,
            self.width, self.block, 8, self.hidden_rate, name == "embedding", num_warps=8,
        )  # fmt: skip
        return grad_residual, grad_branch
