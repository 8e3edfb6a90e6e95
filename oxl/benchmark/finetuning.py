"""Time one fine-tuning implementation. Each runs in its own process, to isolate peak memory."""

import os
import tempfile
from typing import Any

import numpy as np
import pandas as pd
import psutil
import torch
import transformers
from numpy.typing import NDArray
from transformers.trainer_pt_utils import get_length_grouped_indices

from oxl import encoders, process
from oxl.benchmark.workloads import TEXTS
from oxl.training import hardware, kernels, loop
from oxl.training.finetune import FinetuneEstimator
from oxl.training.hardware import measure_seconds, read_clock
from oxl.training.pretrained import PretrainedEncoder
from oxl.training.settings import FinetuneSettings

SETTINGS = FinetuneSettings()
BATCH_SIZE = SETTINGS.batch_size
PADDED_BATCHES = 2
"""Every padded batch is the same work, so on a CPU the slowest contender gets the first few."""
GPU_TRAINER_BATCHES = 50
"""oxl gets more, because its CUDA-graph engine captures a graph for each token-count bucket."""
PROFILE_CATEGORIES = {
    "products": ("linear_pointwise", "addmm", "::mm", "_Linear"),
    "attention": ("bmm", "softmax", "scaled_dot_product"),
    "optimiser": ("adamw", "Optimizer"),
    "copies": ("copy_", "::cat", "fill_"),
}
"""For each part of a step, the substrings that match its profiler events."""


def time_contender(
    contender: str, name: str, kind: str, rows: pd.DataFrame, batch_count: int | None
) -> dict[str, Any] | None:
    """One row of measurements. The first batch, which is the longest, only warms up."""
    encoder, device = PretrainedEncoder(name), hardware.get_default_device()
    on_gpu = device.type == "cuda"
    if on_gpu and contender == "oxl-default":
        return None  # only a CPU has a choice of kernel
    batch_count = batch_count or TEXTS[kind][on_gpu]
    if on_gpu and contender != "oxl":
        batch_count = min(batch_count, GPU_TRAINER_BATCHES)
    elif contender == "padded":
        batch_count = min(batch_count, PADDED_BATCHES)
    ids = encoder.tokenize(list(rows["text"]), SETTINGS.max_tokens)
    examples = loop.Examples(ids, rows["label"].to_numpy())
    lengths = np.array([len(text) for text in ids])
    batches = _sample_batches(lengths, batch_count, grouped=contender == "grouped")
    width = encoder.config.hidden_size
    ffn_size = getattr(encoder.config, "intermediate_size", 4 * width)
    weights = encoder.config.num_hidden_layers * width * (4 * width + 2 * ffn_size)
    before = _measure_flops(width, ffn_size, device)

    timed = lengths[batches[1:]]
    if contender.startswith("oxl"):
        process.tune_memory_management()
        if contender == "oxl-default":
            kernels.KERNELS.pop("onednn", None)
        row, computed = _time_oxl(encoder, examples, batches, device), timed.mean()
    else:
        row = _time_transformers(encoder, examples, batches, device, padded=contender == "padded")
        computed = SETTINGS.max_tokens if contender == "padded" else timed.max(axis=1).mean()
    after = _measure_flops(width, ffn_size, device)
    rates = {kernel: (before[kernel] + after[kernel]) / 2 for kernel in after}
    return {
        "encoder": encoders.get_identity(name),
        "texts": kind,
        "contender": contender,
        "batches": len(timed),
        "tokens": timed.mean(),
        "tokens_computed": computed,
        "training": timed.size / row["training"],
        "prediction": timed.size / row["prediction"],
        "gflops": 6 * weights * timed.sum() / row["training"] / 1e9,
        "best_gflops": max(rates.values()) / 1e9,
        "default_gflops": rates["default"] / 1e9,
        "memory_gb": _get_peak_memory() / 1e9,
        **{category: row.get(category) for category in PROFILE_CATEGORIES},
        "device": hardware.get_device_name(device),
        "threads": torch.get_num_threads(),
        "versions": f"torch {torch.__version__}, transformers {transformers.__version__}",
    }


def _sample_batches(lengths: NDArray, count: int, grouped: bool) -> NDArray:
    """Random batches, or else an even spread of those that the Trainer's grouping makes."""
    order = np.resize(np.random.RandomState(0).permutation(len(lengths)), count * BATCH_SIZE)
    if grouped:
        generator = torch.Generator().manual_seed(0)
        indices = get_length_grouped_indices(lengths.tolist(), BATCH_SIZE, generator=generator)
        all_batches = np.resize(indices, (len(indices) // BATCH_SIZE, BATCH_SIZE))
        all_batches = all_batches[np.argsort(lengths[all_batches].max(axis=1))]
        order = all_batches[((np.arange(count) + 0.5) / count * len(all_batches)).astype(int)]
    batches = order.reshape(-1, BATCH_SIZE)
    return np.vstack([batches[lengths[batches].sum(axis=1).argmax()], batches])


def _measure_flops(width: int, ffn_size: int, device: torch.device) -> dict[str, float]:
    shapes = [kernels.measure_flops(width, outputs, device) for outputs in (width, ffn_size)]
    return {name: max(rates[name] for rates in shapes) for name in shapes[0]}


def _get_peak_memory() -> int:
    if psutil.WINDOWS:
        return int(psutil.Process().memory_info().peak_wset)  # type: ignore[attr-defined]
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024)


def _time_oxl(
    encoder: PretrainedEncoder, examples: loop.Examples, batches: NDArray, device: torch.device
) -> dict[str, float]:
    """Built for the whole training set, so that as many embedding rows train as in a real run."""
    module = FinetuneEstimator(encoder, SETTINGS, device).build_module(2, examples.inputs, None)
    trainer = module.create_trainer(examples, SETTINGS, seed=0)

    def train_batches(step_batches: NDArray) -> None:
        for step, rows in enumerate(step_batches, start=1):
            trainer.update(step, rows)

    train_batches(batches[:1])
    row = {"training": measure_seconds(train_batches, batches[1:])}
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the profiler logs each start and stop
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        train_batches(batches[1:2])
    event_times = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
    for category, patterns in PROFILE_CATEGORIES.items():
        matching = [name for name in event_times if any(pattern in name for pattern in patterns)]
        row[category] = sum(event_times[name] for name in matching) / sum(event_times.values())
    inputs = examples.take(batches[1:].ravel()).inputs
    loop.predict(module, inputs[:BATCH_SIZE])
    return row | {"prediction": measure_seconds(loop.predict, module, inputs)}


def _time_transformers(
    encoder: PretrainedEncoder,
    examples: loop.Examples,
    batches: NDArray,
    device: torch.device,
    padded: bool,
) -> dict[str, float]:
    """The stock Trainer with the paper's settings, its fused AdamW and no logging.

    On a GPU only a second pass is timed, because the first use of each batch shape is slow.
    """
    pass_count = 2 if device.type == "cuda" else 1
    rows = [
        {"input_ids": examples.inputs[row].tolist(), "labels": int(examples.labels[row])}
        for row in batches.ravel()
    ]
    step_ends = []

    class StepTimer(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            step_ends.append(read_clock())

    padding: Any = {"padding": "max_length", "max_length": SETTINGS.max_tokens} if padded else {}
    with tempfile.TemporaryDirectory() as directory:
        arguments = transformers.TrainingArguments(
            directory,
            num_train_epochs=pass_count,
            train_sampling_strategy="sequential",
            per_device_train_batch_size=BATCH_SIZE,
            per_device_eval_batch_size=BATCH_SIZE,
            learning_rate=SETTINGS.learning_rate,
            weight_decay=SETTINGS.weight_decay,
            max_grad_norm=0,
            bf16=hardware.uses_mixed_precision(device),
            use_cpu=device.type == "cpu",
            dataloader_pin_memory=device.type == "cuda",
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(
            encoder.load_classifier(2),
            arguments,
            transformers.DataCollatorWithPadding(encoder.tokenizer, **padding),
            train_dataset=rows,
            callbacks=[StepTimer()],
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
        for _ in range(pass_count):
            prediction = measure_seconds(trainer.predict, rows[BATCH_SIZE:])
    return {"training": step_ends[-1] - step_ends[-len(batches)], "prediction": prediction}
