"""An embedding table in which only the rows that the training texts use are updated."""

import numpy as np
import torch
from torch import Tensor, nn

from oxl.training.estimator import Inputs


class SubsetEmbedding(nn.Module):
    """Equivalent to the full table under AdamW.

    Rows with no gradient only decay, all by one factor. That factor is the parameter `decay`,
    whose gradient is also zero, so AdamW updates it as it would those rows.
    """

    initial: Tensor
    slots: Tensor

    def __init__(self, table: nn.Embedding, inputs: Inputs) -> None:
        super().__init__()
        used = np.zeros(table.num_embeddings, dtype=bool)
        for ids in inputs:
            used[ids] = True
        if table.padding_idx is not None:
            used[table.padding_idx] = False  # nn.Embedding gives this row no gradient
        # Slot 0 is a placeholder for the unused rows. `forward` discards its value.
        slots = torch.from_numpy(used.cumsum() * used)
        self.register_buffer("initial", table.weight.detach(), persistent=False)
        self.register_buffer("slots", slots, persistent=False)
        self.rows = nn.Parameter(self.initial[[0, *np.flatnonzero(used).tolist()]])
        self.decay = nn.Parameter(torch.ones(1, 1))

    def forward(self, ids: Tensor) -> Tensor:
        slots = self.slots[ids]
        trained_rows = nn.functional.embedding(slots, self.rows)
        return torch.where(slots[..., None] > 0, trained_rows, self.initial[ids] * self.decay)

    @torch.no_grad()
    def to_dense(self) -> Tensor:
        table = self.initial * self.decay
        table[self.slots > 0] = self.rows[1:]
        return table
