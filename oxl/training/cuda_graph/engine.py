"""The engine behind the training loop's `Learner` and `Trainer` interfaces."""

from functools import cache

import numpy as np
import torch
import triton
from numpy.typing import NDArray
from torch import Tensor

from oxl.training.checkpoints import Weights
from oxl.training.cuda_graph import ENGINE_BATCH_SIZE, ENGINE_MAX_TOKENS, kernels
from oxl.training.cuda_graph.parameters import ParameterGroup, group_parameters
from oxl.training.cuda_graph.passes import EncoderPass
from oxl.training.loop import Examples, Trainer
from oxl.training.sequence_classifier import SequenceClassifier
from oxl.training.settings import Settings

BUCKETS = np.r_[64:1536:64, 1536 : ENGINE_BATCH_SIZE * ENGINE_MAX_TOKENS + 1 : 256]
"""The token counts that a batch is padded to. Each has its own graph."""
SEED_COUNT = 64
MOMENTS = ("exp_avg", "exp_avg_sq")


def index_tokens(lengths: NDArray) -> tuple[NDArray, NDArray]:
    """Return each token's position in its text, and each text's start with the token count last."""
    offsets = np.append(0, lengths.cumsum())
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths), offsets


class GraphClassifier(SequenceClassifier):
    """Takes over the parameters of a stock `Classifier` that is already on its device."""

    def __init__(self, stock: SequenceClassifier) -> None:
        super().__init__(stock.body, stock.head, stock.mixed_precision)
        dtype = torch.bfloat16 if self.mixed_precision else torch.float32
        self.groups = group_parameters(self.body.model, self.head, dtype)
        self.views = {name: view for group in self.groups for name, view in group.views.items()}

    @torch.no_grad()
    def embed(self, tokens: Tensor, lengths: list[int]) -> Tensor:
        positions, offsets = (
            torch.from_numpy(array.astype(np.int32)).to(self.device)
            for array in index_tokens(np.array(lengths))
        )
        batch = tokens, positions, offsets, offsets[:-1]
        return EncoderPass(self.body.model, self.views, *batch, offsets, False).run_forward()

    def load_weights(self, weights: Weights) -> None:
        super().load_weights(weights)
        for group in self.groups:
            group.cast.copy_(group.values)

    def create_trainer(self, train: Examples, settings: Settings, seed: int) -> Trainer:
        return GraphTrainer(self, train, settings, seed)


@cache
def get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class GraphTrainer(Trainer):
    """Writes each step's inputs into one static buffer, and replays the graph for its bucket.

    The stock optimizer holds views of the moments, so both engines read each other's checkpoints.
    """

    def __init__(
        self, learner: GraphClassifier, train: Examples, settings: Settings, seed: int
    ) -> None:
        super().__init__(learner, train, settings, seed)
        self.classifier, self.loss_weights = learner, self.class_weights.cpu().numpy()
        # Schedule, dropout seeds, [CLS] indices, targets and offsets, each aligned to 16 bytes.
        size = ENGINE_BATCH_SIZE
        self.header_sizes = [4, SEED_COUNT, size, size * learner.n_classes, size + 4]
        capacity = sum(self.header_sizes) + 2 * int(BUCKETS[-1])
        self.record = torch.zeros(capacity, dtype=torch.int32, device=learner.device)
        self.moments: dict[ParameterGroup, list[Tensor]] = {}
        self.graphs: dict[int, torch.cuda.CUDAGraph] = {}

    def update(self, step: int, rows: NDArray) -> None:
        record, bucket = self._encode_step(step, rows)
        self.record[: len(record)].copy_(torch.from_numpy(record), non_blocking=True)
        is_first = not self.moments
        if is_first:
            self._bind_optimizer_state(step)
        if not self.record.is_cuda:  # Triton's interpreter
            self._run_step(bucket)
        elif bucket in self.graphs:
            self.graphs[bucket].replay()
        else:
            stream, current = get_capture_stream(self.record.device), torch.cuda.current_stream()
            stream.wait_stream(current)
            with torch.cuda.stream(stream):
                if is_first:  # kernel compilation and cuBLAS set-up cannot be captured
                    self._run_step(bucket)
                else:
                    self._capture_graph(bucket).replay()
            current.wait_stream(stream)

    def _encode_step(self, step: int, rows: NDArray) -> tuple[NDArray, int]:
        """Serialize a step's inputs. The tokens that fill the bucket form one text with no loss."""
        texts, labels = [self.train.inputs[row] for row in rows], self.train.labels[rows]
        token_positions, text_offsets = index_tokens(np.array([len(text) for text in texts]))
        token_count = len(token_positions)
        bucket = int(BUCKETS[BUCKETS.searchsorted(token_count)])
        ends = np.cumsum([*self.header_sizes, bucket, bucket])
        record = np.zeros(ends[-1], np.int32)
        schedule, seeds, cls_indices, targets, offsets, ids, positions = np.split(record, ends[:-1])
        rate = self.get_learning_rate(step)
        schedule.view(np.float32)[:3] = (
            rate * self.settings.weight_decay,
            rate / (1 - 0.9 ** (step + 1)),
            (1 - 0.999 ** (step + 1)) ** -0.5,
        )
        seeds[:] = np.random.default_rng([self.seed, step]).integers(-(2**31), 2**31, SEED_COUNT)
        cls_indices[: len(rows)] = text_offsets[:-1]
        one_hot = targets.view(np.float32).reshape(ENGINE_BATCH_SIZE, -1)
        weights = self.loss_weights[labels]
        one_hot[np.arange(len(rows)), labels] = weights / weights.sum()
        offsets[:], offsets[: len(text_offsets)] = bucket, text_offsets
        ids[:token_count], positions[:token_count] = np.concatenate(texts), token_positions
        return record, bucket

    def _bind_optimizer_state(self, step: int) -> None:
        """Move the optimizer's state, which a checkpoint may have set, into flat buffers."""
        parameters = list(self.classifier.parameters())
        self.step_counts = self.record.new_full([len(parameters)], step, dtype=torch.float32)
        for parameter, step_count in zip(parameters, self.step_counts, strict=True):
            self.optimizer.state[parameter]["step"] = step_count
        for group in self.classifier.groups:
            self.moments[group] = [torch.zeros_like(group.values) for _ in MOMENTS]
            for name, buffer in zip(MOMENTS, self.moments[group], strict=True):
                for member, view in group.split_buffer(buffer):
                    state = self.optimizer.state[member]
                    state[name] = view.copy_(state[name]) if name in state else view

    def _capture_graph(self, bucket: int) -> torch.cuda.CUDAGraph:
        """No tensor outlives a step, so all the graphs share one memory pool."""
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(next((other.pool() for other in self.graphs.values()), None))
        self._run_step(bucket)
        graph.capture_end()
        self.graphs[bucket] = graph
        return graph

    @torch.no_grad()
    def _run_step(self, bucket: int) -> None:
        sizes, classifier = [*self.header_sizes, bucket, bucket], self.classifier
        fields = self.record[: sum(sizes)].split(sizes)
        schedule, seeds, cls_indices, targets, offsets, token_ids, positions = fields
        batch = token_ids, positions, offsets[: ENGINE_BATCH_SIZE + 2], cls_indices
        encoder = EncoderPass(classifier.body.model, classifier.views, *batch, seeds, True)
        states = encoder.run_forward()
        targets = targets.view(torch.float32).view(ENGINE_BATCH_SIZE, -1)
        grad = classifier.head(states).softmax(-1) * targets.sum(1, keepdim=True) - targets
        torch.mm(grad.T, states, out=classifier.views["head"].grad)
        torch.sum(grad, 0, out=classifier.views["head.bias"].grad)
        for group in encoder.run_backward(grad @ classifier.head.weight, classifier.groups):
            size, decays = len(group.values), classifier.has_weight_decay("", group.parameters[0])
            kernels.apply_adamw[triton.cdiv(size, 1024),](
                group.values, group.cast, group.grads, *self.moments[group],
                schedule.view(torch.float32), size, 1024, decays, group.accumulates,
            )  # fmt: skip
        self.step_counts += 1
