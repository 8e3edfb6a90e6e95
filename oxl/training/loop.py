"""The training loop, shared by every neural recipe."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from oxl import metrics
from oxl.training.checkpoints import Weights, read_tensors, write_tensors
from oxl.training.estimator import Examples, History, Inputs
from oxl.training.settings import Settings

CHECKPOINT_SECONDS = 150.0
PREDICTION_TOKENS = 2048
GPU_PREDICTION_TOKENS = 16384
ATTENTION_PARITY = 384
"""The length at which a text's attention weights take as much memory as its other activations."""


class ClassifierModule(nn.Module):
    """`forward` takes a batch's concatenated tokens and the length of each text."""

    n_classes: int
    max_tokens_per_pass: float = math.inf
    """A larger batch is split into micro-batches, whose gradients accumulate."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def pack_batch(self, texts: Inputs) -> tuple[Tensor, list[int]]:
        return torch.from_numpy(np.concatenate(texts)).to(self.device), list(map(len, texts))

    def compute_logits(self, texts: Inputs) -> Tensor:
        return self(*self.pack_batch(texts))

    def has_weight_decay(self, name: str, parameter: Tensor) -> bool:
        """Biases and layer norms have no weight decay."""
        return parameter.ndim > 1

    def get_weights(self) -> Weights:
        return self.state_dict()

    def load_weights(self, weights: Weights) -> None:
        self.load_state_dict(weights)

    def export_weights(self) -> Weights:
        """Return the weights that initialize a later training stage."""
        return self.get_weights()

    def create_trainer(self, train: Examples, settings: Settings, seed: int) -> "Trainer":
        return Trainer(self, train, settings, seed)


def fit(
    module: ClassifierModule,
    train: Examples,
    settings: Settings,
    seed: int,
    validation: Examples | None = None,
    tracked_inputs: Inputs | None = None,
    checkpoint: Path | None = None,
    on_step: Callable[[int], object] = lambda step: None,
) -> History:
    """Train `module` in place, and keep its best epoch on `validation`, or else its last.

    Batches and dropout depend only on `seed` and the step, so resuming from `checkpoint` gives
    the same result as an uninterrupted run.
    """
    trainer = module.create_trainer(train, settings, seed)
    history, best_weights = History(), Weights()
    if checkpoint and checkpoint.exists():
        history, best_weights = trainer.load_checkpoint(checkpoint)
    checkpoint_time = time.monotonic()
    start_time = checkpoint_time - history.seconds

    for step, rows in enumerate(trainer.generate_batches()):
        if step < history.step:
            continue
        trainer.update(step, rows)
        history.step = step + 1

        epoch, remainder = divmod(history.step, trainer.step_count // settings.epochs)
        if remainder == 0:
            if tracked_inputs is not None:
                history.tracked_probabilities.append(predict(module, tracked_inputs))
            if validation is None:
                history.best_epoch = epoch
            else:
                probabilities = predict(module, validation.inputs)
                history.scores.append(metrics.score(probabilities, validation.labels))
                if history.scores[-1] > max(history.scores[:-1], default=-1):
                    history.best_epoch = epoch
                    best_weights.clear()  # frees the previous copy first
                    best_weights.update(clone_weights(module))

        history.seconds = time.monotonic() - start_time
        if checkpoint and time.monotonic() - checkpoint_time >= CHECKPOINT_SECONDS:
            trainer.save_checkpoint(checkpoint, history, best_weights)
            checkpoint_time = time.monotonic()
        on_step(history.step)

    if best_weights:
        module.load_weights(best_weights)
    return history


class Trainer:
    """AdamW with linear warm-up and decay, on shuffled batches."""

    def __init__(
        self, module: ClassifierModule, train: Examples, settings: Settings, seed: int
    ) -> None:
        self.module, self.train, self.settings, self.seed = module, train, settings, seed
        self.step_count = settings.count_steps(len(train.labels))
        self.labels = torch.tensor(train.labels, device=module.device)
        counts = self.labels.bincount(minlength=module.n_classes).clamp(min=1)
        self.class_weights = counts.float() ** -settings.class_weight
        groups: dict[float, list[Tensor]] = {}
        for name, parameter in module.named_parameters():
            decay = settings.weight_decay if module.has_weight_decay(name, parameter) else 0.0
            groups.setdefault(decay, []).append(parameter)
        self.optimizer = torch.optim.AdamW(
            [{"params": group, "weight_decay": decay} for decay, group in groups.items()],
            fused=True,
        )

    def generate_batches(self) -> Iterator[NDArray]:
        """Yield the row indices of every batch, in order.

        With `resample`, each pass samples rows with replacement and oversamples the rare classes.
        """
        n_train, size = len(self.labels), self.settings.batch_size
        random = np.random.RandomState([self.seed, n_train])
        weights = np.bincount(self.train.labels)[self.train.labels] ** -self.settings.resample
        for _ in range(self.step_count // -(-n_train // size) if n_train else 0):
            if self.settings.resample:
                order = random.choice(n_train, n_train, p=weights / weights.sum())
            else:
                order = random.permutation(n_train)
            yield from (order[start : start + size] for start in range(0, n_train, size))

    def get_learning_rate(self, step: int) -> float:
        total, warmup = self.step_count, math.ceil(self.settings.warmup * self.step_count)
        factor = step / warmup if step < warmup else (total - step) / (total - warmup)
        return self.settings.learning_rate * factor

    def update(self, step: int, rows: NDArray) -> None:
        if not self.module.training:
            self.module.train()
        seed_torch(self.module.device, self.seed, step + 1)
        for group in self.optimizer.param_groups:
            group["lr"] = self.get_learning_rate(step)
        self.backward(rows)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def backward(self, rows: NDArray) -> None:
        """Accumulate the gradient of the batch's mean loss."""
        texts, labels = [self.train.inputs[row] for row in rows], self.labels[rows]
        total_weight = self.class_weights[labels].sum()
        sizes = [len(text) + len(text) ** 2 // ATTENTION_PARITY for text in texts]
        for micro_batch in _split_micro_batches(sizes, self.module.max_tokens_per_pass):
            logits = self.module.compute_logits(texts[micro_batch])
            loss = cross_entropy(logits, labels[micro_batch], self.class_weights, reduction="sum")
            (loss / total_weight).backward()

    def save_checkpoint(self, path: Path, history: History, best_weights: Weights) -> None:
        metadata = dict(vars(history))
        tracked = enumerate(metadata.pop("tracked_probabilities"))
        groups = {"weights": self.module.get_weights(), "best": best_weights}
        groups["watched"] = {str(i): torch.from_numpy(array) for i, array in tracked}
        groups |= {str(i): state for i, state in self.optimizer.state_dict()["state"].items()}
        write_tensors(path, groups, metadata)

    def load_checkpoint(self, path: Path) -> tuple[History, Weights]:
        """Restore the module and the optimizer, and return the history and the best weights."""
        groups, metadata = read_tensors(path)
        self.module.load_weights(groups.pop("weights"))
        tracked, best_weights = groups.pop("watched", {}), groups.pop("best", {})
        metadata["tracked_probabilities"] = [tracked[str(i)].numpy() for i in range(len(tracked))]
        state = {int(i): moments for i, moments in groups.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        return History(**metadata), best_weights


def _split_micro_batches(sizes: list[int], max_size: float) -> list[slice]:
    """Return slices that each have a total size of at most `max_size`, or else a single text."""
    if sum(sizes) > max_size:
        max_size *= 0.75  # the accumulated gradients also need memory
    starts, total = [0], 0
    for index, size in enumerate(sizes):
        if total and total + size > max_size:
            starts.append(index)
            total = 0
        total += size
    return [slice(start, end) for start, end in pairwise([*starts, len(sizes)])]


def seed_torch(device: torch.device, seed: int, step: int = 0) -> None:
    """Seed torch with a 32-bit hash of `seed` and `step`: the CPU generator reads no more."""
    step_seed = (seed * 2_654_435_761 + step) % 2**32
    torch.default_generator.manual_seed(step_seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(step_seed)


def clone_weights(module: ClassifierModule) -> Weights:
    return {name: tensor.clone() for name, tensor in module.get_weights().items()}


def batch_by_length(inputs: Inputs, max_tokens: int = PREDICTION_TOKENS) -> Iterator[list[int]]:
    """Yield row indices in batches of similar length, each at most `max_tokens` when padded."""
    order = sorted(range(len(inputs)), key=lambda row: -len(inputs[row]))
    start = 0
    while start < len(order):
        size = max(1, max_tokens // len(inputs[order[start]]))
        yield order[start : start + size]
        start += size


@torch.no_grad()
def map_batches(
    function: Callable[[Inputs], Tensor],
    inputs: Inputs,
    out: NDArray,
    max_tokens: int = PREDICTION_TOKENS,
) -> NDArray:
    """Apply `function` to batches of `inputs`, and return `out` with a row for each input."""
    for rows in batch_by_length(inputs, max_tokens):
        out[rows] = function([inputs[row] for row in rows]).cpu()
    return out


def predict(module: ClassifierModule, inputs: Inputs) -> NDArray[np.float32]:
    """Return each text's class probabilities."""
    module.eval()
    out = np.empty((len(inputs), module.n_classes), dtype=np.float32)
    max_tokens = GPU_PREDICTION_TOKENS if module.device.type == "cuda" else PREDICTION_TOKENS
    return map_batches(lambda b: module.compute_logits(b).softmax(-1), inputs, out, max_tokens)
