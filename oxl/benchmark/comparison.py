"""Time each contender in turn, and report the speeds as ratios."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
from tqdm import tqdm

from oxl import encoders
from oxl.benchmark.workloads import build_rows
from oxl.experiments.pool import create_pool

ENCODERS = ("mbert", "minilm")
CONTENDERS = {
    "padded": "Trainer, padded to 256",
    "trainer": "Trainer, padded to the longest",
    "grouped": "Trainer, batches grouped by length",
    "oxl-default": "oxl, torch's default kernel",
    "oxl": "oxl",
}
SKIPPED = {("long", "padded"), ("long", "grouped"), ("long", "oxl-default")}
SKIPPED |= {("comments", "oxl-default")}
"""On long texts the three Trainers are the same. The kernels are compared on tweets alone."""
DRIFT = 1.15
"""A ratio is unreliable if the machine's FLOP/s differed by more between its two timings."""
DRIFT_NOTE = f"A ? marks a ratio whose timings differ in machine speed by {DRIFT - 1:.0%} or more."


def run_benchmark(
    names: Iterable[str], texts: Iterable[str], batches: int | None, corpus: str
) -> pd.DataFrame:
    """A row for each encoder, kind of text and contender. Speeds are texts per second."""
    workloads = {kind: build_rows(kind, corpus) for kind in texts}
    trials = [
        (contender, name, kind, rows, batches)
        for name in dict.fromkeys(map(encoders.normalize_name, names))
        for kind, rows in workloads.items()
        for contender in CONTENDERS
        if (kind, contender) not in SKIPPED
    ]
    timings = []
    for trial in tqdm(trials, desc="Timing", unit="trial"):
        with create_pool() as process:
            timings.append(process.submit(_time_in_worker, *trial).result())
    return pd.DataFrame(filter(None, timings))


def _time_in_worker(*trial: Any) -> dict[str, Any] | None:
    from oxl.benchmark.finetuning import time_contender

    return time_contender(*trial)


def format_report(timings: pd.DataFrame) -> str:
    """The measurements as a table for a terminal, with oxl's speed over each contender's."""
    table = timings[["encoder", "texts"]].assign(contender=timings["contender"].map(CONTENDERS))
    oxl_rows = timings.groupby(["encoder", "texts"]).transform("last")
    has_drift = ~(oxl_rows["default_gflops"] / timings["default_gflops"]).between(1 / DRIFT, DRIFT)
    for task in ("training", "prediction"):
        ratios = (oxl_rows[task] / timings[task]).map("{:.1f}×".format)
        table[f"{task}/s"] = timings[task].round(2)
        table[f"oxl {task}"] = ratios.mask(has_drift, ratios + "?")
    table["GFLOP/s"], table["GB"] = timings["gflops"].round(), timings["memory_gb"].round(1)
    first = timings.iloc[0]
    return (
        f"{first['device']}, {first['threads']} threads; {first['versions']}\n"
        f"Matrix multiplication: {timings['best_gflops'].max():.0f} GFLOP/s at best, and "
        f"{timings['default_gflops'].max():.0f} with torch's default kernel\n\n"
        f"{table.to_string(index=False)}\n\n{DRIFT_NOTE}"
    )
