"""Estimate a recipe's cost on this machine, from sub-second timings."""

from functools import cache

import numpy as np
import torch

from oxl.training import hardware, kernels, loop
from oxl.training.cost_estimate import CostEstimate
from oxl.training.estimator import Examples
from oxl.training.probe import ProbeHead
from oxl.training.settings import ProbeSettings, SetfitSettings, Settings, StackSettings

TYPICAL_TOKEN_COUNT = 42
EFFICIENCY = 0.65
"""The fraction of the matrix-multiplication rate that a full encoder pass reaches."""
CUDA_GRAPH_EFFICIENCY = 4.0
"""That fraction for `cuda-graph` on an H100. It exceeds 1 because the rate is for float32."""
MIN_GPU_STEP_SECONDS = 0.03
"""Assumed: at batch size 16, a GPU step of the `stock` engine is bound by kernel launches."""
STOCK_GPU_CONCURRENCY = 2.5
"""The approximate throughput of eight `stock` jobs on one H200, relative to one job."""


def estimate_cost(
    settings: Settings,
    layers: int,
    width: int,
    vocabulary_size: int,
    device: torch.device,
    engine: str = "stock",
) -> CostEstimate:
    """Estimate from the encoder's shape alone, so that its weights are not needed."""
    layer_flops = 2 * 12 * width**2 * TYPICAL_TOKEN_COUNT
    efficiency = EFFICIENCY if engine == "stock" else CUDA_GRAPH_EFFICIENCY
    layer_seconds = layer_flops / (efficiency * _measure_best_flops(width, device))
    if isinstance(settings, ProbeSettings):
        step, prediction = _time_head(width, settings.batch_size, settings.queries)
        if isinstance(settings, StackSettings):
            step *= 4 * (1 + len(settings.more))  # each text trains the heads of four folds
        encoding = settings.resolve_layer(layers) * layer_seconds
        return CostEstimate(step, prediction, encoding, 2 * width * TYPICAL_TOKEN_COUNT)
    step = 3 * layers * layer_seconds * settings.batch_size
    if isinstance(settings, SetfitSettings):
        step *= 4 * settings.pairs  # two kinds of pair, of two texts each
    trained_bytes = 4 * width * (12 * width * layers + 20_000)
    model_bytes = trained_bytes + 4 * width * vocabulary_size
    is_launch_bound = device.type == "cuda" and engine == "stock"
    return CostEstimate(
        max(step, MIN_GPU_STEP_SECONDS * is_launch_bound),
        prediction_seconds=layers * layer_seconds,
        # The intermediate model, and two checkpoints while one replaces the other. A checkpoint
        # has the weights, the best weights and two moments.
        job_bytes=model_bytes + 8 * trained_bytes,
        model_bytes=model_bytes,
        concurrency=STOCK_GPU_CONCURRENCY if is_launch_bound else 1,
    )


@cache
def _measure_best_flops(width: int, device: torch.device) -> float:
    return max(kernels.measure_flops(width, 4 * width, device).values())


def time_head_step(head: loop.ClassifierModule, train: Examples, settings: Settings) -> float:
    """Return the seconds per training step of a probe's head, on one thread."""
    with hardware.use_single_thread():
        seconds = min(loop.fit(head, train, settings, 0).seconds for _ in range(2))
    return seconds / settings.count_steps(len(train.labels))


@cache
def _time_head(width: int, batch_size: int, queries: int) -> tuple[float, float]:
    """Return the seconds per step and per prediction."""
    settings = ProbeSettings(batch_size=batch_size, queries=queries, epochs=1, min_steps=40)
    lengths = np.random.default_rng(0).integers(4, 2 * TYPICAL_TOKEN_COUNT, 256)
    inputs = [np.ones((length, width), np.float16) for length in lengths]
    head = ProbeHead(width, 2, settings)
    step = time_head_step(head, Examples(inputs, lengths % 2), settings)
    with hardware.use_single_thread():
        return step, hardware.measure_seconds(loop.predict, head, inputs) / len(inputs)
