"""The faster of torch's two float32 matrix multiplications on this processor.

The default library is tuned to some processors and runs at half speed on others, where oneDNN
does not. Both compute the same product, up to rounding.
"""

from __future__ import annotations  # the manual imports this module with a mock of torch

import json
import os
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor, nn

from oxl import paths
from oxl.training import hardware

LinearKernel = Callable[[Tensor, Tensor, "Tensor | None"], Tensor]

# oneDNN and torch each cache kernels for the last 1,024 shapes. With no padding nearly every batch
# has a new shape, so that would grow to a gigabyte and save nothing. They read these at first use.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")

MIN_WIDTH = 128
"""Narrower layers spend their time outside the product."""
MIN_SPEEDUP = 1.1
"""How much faster oneDNN must be before it replaces the default."""


def _onednn_linear(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")


KERNELS: dict[str, LinearKernel] = {"default": nn.functional.linear}
if torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
    KERNELS["onednn"] = _onednn_linear


def measure_flops(inputs: int, outputs: int, device: torch.device) -> dict[str, float]:
    """Return each kernel's best FLOP/s on a layer of this shape."""
    left, right = (torch.ones(rows, inputs, device=device) for rows in (768, outputs))
    best_seconds = dict.fromkeys(KERNELS if device.type == "cpu" else ["default"], float("inf"))
    for _ in range(8):
        for name in best_seconds:
            seconds = hardware.measure_seconds(KERNELS[name], left, right, None)
            best_seconds[name] = min(best_seconds[name], seconds)
    return {name: 2 * left.numel() * outputs / seconds for name, seconds in best_seconds.items()}


@cache
def select_kernel(inputs: int, outputs: int) -> str:
    """Return the faster kernel's name. It is cached on disk, so that all runs round alike."""
    if "onednn" not in KERNELS:
        return "default"
    instruction_set = torch.backends.cpu.get_cpu_capability()
    machine = [hardware.get_processor_name(), instruction_set, torch.__version__]
    file_name = f"{paths.compute_digest(machine)}-{inputs}x{outputs}.json"
    path = paths.get_cache_directory() / "kernels" / file_name
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            flops = measure_flops(inputs, outputs, torch.device("cpu"))
            choice = "onednn" if flops["onednn"] > MIN_SPEEDUP * flops["default"] else "default"
            with paths.write_atomically(path) as temporary_path:
                temporary_path.write_text(json.dumps(choice))
        return str(json.loads(path.read_text()))


class _Linear(torch.autograd.Function):
    """A linear layer whose three products, one forward and two backward, all use oneDNN."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        return _onednn_linear(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        inputs, weight = context.saved_tensors
        gradient = gradients[0].flatten(0, -2)
        return (
            _onednn_linear(gradient, weight.T, None).view_as(inputs),
            _onednn_linear(gradient.T, inputs.flatten(0, -2).T, None),
            gradient.sum(0) if context.needs_input_grad[2] else None,
        )


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return _Linear.apply(input, self.weight, self.bias)


def replace_linear_layers(model: nn.Module) -> None:
    """Switch each wide CPU linear layer of `model` to the faster kernel, in place."""
    for layer in model.modules():
        if (
            type(layer) is nn.Linear
            and layer.weight.is_cpu
            and min(layer.weight.shape) >= MIN_WIDTH
            and select_kernel(layer.in_features, layer.out_features) == "onednn"
        ):
            layer.__class__ = _OneDnnLinear
