"""The estimated time and disk space of training."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CostEstimate:
    """Prediction, encoding and states are per text. `job_bytes` is a job's peak cache usage."""

    step_seconds: float = 0
    prediction_seconds: float = 0
    encoding_seconds: float = 0
    state_bytes: int = 0
    job_bytes: int = 0
    model_bytes: int = 0
    concurrency: float = 1
    """The speed-up from several fine-tunings on one device. At 1, one of them saturates it."""


def format_duration(seconds: float) -> str:
    """Round `seconds` to whole days, hours or minutes, or to tens of seconds."""
    units = ((3 * 86400, 86400, "days"), (7200, 3600, "hours"), (90, 60, "minutes"))
    for minimum, unit_seconds, unit in units:
        if seconds >= minimum:
            return f"{seconds / unit_seconds:.0f} {unit}"
    return f"{max(10, round(seconds, -1)):.0f} seconds"
