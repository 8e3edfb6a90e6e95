"""Linear layers in 8-bit integers, for prediction on an x86 CPU.

Each token has its own scale and integer sums are exact, so no token affects another's output.
torch's own dynamic quantization is deprecated, and has one scale for the whole batch.
"""

from __future__ import annotations  # the manual imports this module with a mock of torch

import os

import numpy as np
import torch
from torch import Tensor, nn

VALIDATED_ENCODERS = ("minilm",)
"""The encoders for which int8 changes the mean validation macro-F1 by under 0.3 points."""
MAX_WEIGHT, MAX_INPUT, ZERO_POINT = 63, 127, 128
"""Weights have 7 bits, because AVX2 adds each pair of products in a saturating int16."""


def is_enabled(device: torch.device) -> bool:
    """Whether `device` has oneDNN's int8 kernels, and `OXL_PRECISION` names no other type."""
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        and not os.environ.get("OXL_PRECISION")
    )


def _compute_row_scales(matrix: Tensor, max_integer: int) -> Tensor:
    magnitudes = torch.maximum(matrix.amax(-1, keepdim=True), -matrix.amin(-1, keepdim=True))
    return magnitudes.clamp_(min=1e-12).div_(max_integer)


class Int8Linear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        scales = _compute_row_scales(weight := layer.weight.detach(), MAX_WEIGHT)
        packed = torch.ops.onednn.qlinear_prepack((weight / scales).round().to(torch.int8), None)
        self.quantized_weight = packed, scales[:, 0], torch.zeros(len(scales), dtype=torch.int64)
        self.bias = layer.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        scales = _compute_row_scales(inputs, MAX_INPUT)
        # The cast truncates, so adding 0.5 rounds. NumPy's cast is four times as fast as torch's.
        shifted = (inputs * scales.reciprocal()).add_(ZERO_POINT + 0.5)
        integers = torch.from_numpy(shifted.numpy().astype(np.uint8))
        outputs = torch.ops.onednn.qlinear_pointwise(
            *(integers, 1.0, ZERO_POINT, *self.quantized_weight),
            *(None, 1.0, 0, torch.float32, "none", [], ""),  # no bias, rescaling or activation
        )
        return torch.addcmul(self.bias, outputs, scales, out=outputs)


def quantize_linear_layers(model: nn.Module) -> None:
    """Replace each linear layer of `model` with an `Int8Linear`, in place."""
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.Linear):
            model.set_submodule(name, Int8Linear(layer))
