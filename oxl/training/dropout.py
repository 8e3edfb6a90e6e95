"""Dropout whose masks come from 16-bit random integers, four per 64-bit draw.

On a CPU, torch draws a number for each element, which is a large fraction of a training step. The
rate here is the nearest multiple of 1/65,536, and the scale matches it, so the mean is unchanged.
"""

import numpy as np
import torch
from torch import Tensor, nn


def sample_mask(size: int, rate: float) -> Tensor:
    """Return zeros with probability `rate`, and otherwise the scale. Seeded by torch."""
    threshold = min(round(rate * 2**16), 2**16 - 1)
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    is_kept = generator.random_raw(-(-size // 4)).view(np.uint16)[:size] >= threshold
    return torch.from_numpy(is_kept.view(np.uint8)).float().mul_(2**16 / (2**16 - threshold))


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        return input * sample_mask(input.numel(), self.p).view(input.shape).to(input.dtype)


def replace_dropout(model: nn.Module) -> None:
    """Replace each `nn.Dropout` of `model` with `Dropout`, in place."""
    for name, module in list(model.named_modules()):
        if type(module) is nn.Dropout:
            model.set_submodule(name, Dropout(module.p))
