"""Time whole commands, with their start-up, beside the scripts in `book/baselines`."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import psutil

from oxl import encoders, paths
from oxl.benchmark.workloads import build_rows
from oxl.errors import OxlError
from oxl.experiments.costs import ENCODER

ROW_COUNTS = {"predict": 5000, "scale": 100_000, "round": 10_000, "finetune": 1000}
LABEL_COUNT, SELECTED_COUNT = 200, 50


def benchmark_command(name: str, encoder: str, corpus: str, row_count: int | None) -> pd.DataFrame:
    """Return the seconds and the peak memory of each process that the benchmark `name` times."""
    if name not in ROW_COUNTS:
        raise OxlError(f"Unknown command '{name}'. Expected one of: {', '.join(ROW_COUNTS)}.")
    kind, default_encoder = ("comments", "mbert") if name == "finetune" else ("tweets", ENCODER)
    encoder = encoders.normalize_name(encoder or default_encoder)
    rows, timings = build_rows(kind, corpus, row_count or ROW_COUNTS[name]), []
    script = paths.get_source_directory() / "book" / "baselines" / f"{name}.py"
    baseline, oxl = (script, encoders.get_model_path(encoder)), ("-m", "oxl")
    with TemporaryDirectory() as directory:
        file, model, output = (Path(directory, n) for n in ("rows.csv", "model", "stdout"))
        train = (*oxl, "train", file, "--encoder", encoder, "--out")

        def time_process(label: str, table: pd.DataFrame, *arguments: object) -> None:
            table.to_csv(file, index=False)
            timings.append((label, len(table), *_run_python(arguments, output)))

        def keep_labels(count: int) -> pd.DataFrame:
            return rows.assign(label=rows["label"].astype("Int64")[:count])

        if name == "finetune":
            time_process("oxl train", rows, *train, model, "--recipe", name, "--epochs", 1)
            time_process("Trainer", rows, *baseline, file, f"{model}-2")
        elif name == "round":
            time_process("oxl train, first", pool := keep_labels(LABEL_COUNT), *train, model)
            time_process("oxl select", pool, *oxl, "select", model, file, "-n", SELECTED_COUNT)
            pool = keep_labels(LABEL_COUNT + SELECTED_COUNT)
            time_process("oxl train", pool, *train, f"{model}-2")
        else:
            time_process("oxl train", rows[:LABEL_COUNT], *train, model)
            for table in (rows[:1], rows):
                time_process("oxl predict", table, *oxl, "predict", model, file)
            if name == "predict":
                _run_python((*baseline, file), output)
                size = int(output.read_text())
                for table in (rows[:1], rows):
                    time_process(f"pipeline, batch size {size}", table, *baseline, file, size)
    return pd.DataFrame(timings, columns=["process", "rows", "seconds", "memory_gb"])


def _run_python(arguments: tuple[object, ...], output_path: Path) -> tuple[float, float]:
    """Return the process's seconds, and its peak resident memory in GB."""
    command, start_time, peak = [sys.executable, *map(str, arguments)], time.perf_counter(), 0
    with output_path.open("wb") as output, psutil.Popen(command, stdout=output) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    if process.returncode:
        raise OxlError(f"`{' '.join(command)}` exited with status {process.returncode}.")
    return time.perf_counter() - start_time, peak / 1e9
