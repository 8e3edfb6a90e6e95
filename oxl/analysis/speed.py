"""The measurements of `oxl bench` that come with the book, and estimates made from them."""

from collections.abc import Sequence

import pandas as pd

from oxl import paths
from oxl.corpora import corpus
from oxl.errors import OxlError
from oxl.experiments import Run
from oxl.experiments.jobs import group_runs, is_intermediate
from oxl.experiments.run import resolve_size


def load_measurements(path: str = "") -> pd.DataFrame:
    """Read the output of `oxl bench --out` from `path`, or else the book's own."""
    try:
        table = pd.read_csv(path or paths.get_source_directory() / "book" / "bench.csv")
        return table.astype({"contender": str, "training": float, "prediction": float})
    except (OSError, ValueError, KeyError) as error:
        raise OxlError(f"'measurements' must be a file from `oxl bench --out`: {error}") from None


def estimate_training_seconds(runs: Sequence[Run]) -> float:
    """The time to fine-tune `runs` at the speed measured for `mbert` on tweets."""
    measured = load_measurements().set_index(["encoder", "texts", "contender"])
    speeds = measured.to_dict("index")["mbert", "tweets", "oxl"]
    example_count = 0
    for job in group_runs(run for run in runs if run.neural_settings):
        sizes = [resolve_size(run.size, corpus(run.target).train_rows) for run in job.runs]
        if job.transfer and not is_intermediate(job.runs[0]):
            sizes += [corpus(source).train_rows for source in job.transfer.sources]
        sizes += [corpus(s).train_rows for run in job.runs if run.joint for s in run.sources]
        assert job.runs[0].neural_settings
        example_count += sum(sizes) * job.runs[0].neural_settings.epochs
    prediction_count = sum(2 * corpus(run.target).train_rows // 8 for run in runs)
    return float(example_count / speeds["training"] + prediction_count / speeds["prediction"])
