"""The process count, duration and disk usage of a list of jobs on this machine."""

from dataclasses import dataclass
from functools import cache, cached_property

import loky
import psutil

from oxl.experiments.data import count_rows, list_splits, list_validation_splits
from oxl.experiments.jobs import Job, is_intermediate
from oxl.experiments.run import FEW_SHOT, Run, resolve_size
from oxl.experiments.worker import PreflightReport
from oxl.training.cost_estimate import CostEstimate, format_duration

STARTUP_SECONDS = 8
PROBE_PROCESS_BYTES = 10**9
GPU_PROCESS_BYTES = 6 * 10**9
MAX_PROCESSES_PER_GPU = 8
SVM_TEXTS_PER_SECOND = 5000


def get_core_count() -> int:
    return int(loky.cpu_count(only_physical_cores=True))


def _estimate_run_seconds(job: Job, cost: CostEstimate) -> dict[str, float]:
    """The intermediate model's time is added to the first run that needs it."""
    get_size, seconds = cache(count_rows), {}

    def count_train_rows(*names: str) -> int:
        return sum(get_size((name, "train")) for name in names)

    def estimate_fit(run: Run, n_train: int, *validated_on: str) -> float:
        if not (settings := run.neural_settings):
            return n_train / SVM_TEXTS_PER_SECOND if run.settings else 0
        validation_passes = 1 + settings.epochs * (n_train > FEW_SHOT)
        predicted = validation_passes * sum(map(get_size, list_validation_splits(validated_on)))
        training = settings.count_steps(n_train) * cost.step_seconds
        return training + predicted * cost.prediction_seconds

    for run in job.runs:
        n_train = resolve_size(run.size, count_train_rows(run.target))
        n_train += count_train_rows(*run.sources) if run.joint else 0
        n_test = sum(get_size(split) for split in list_splits(run) if split[1] == "test")
        if run.keeps_epochs and run.neural_settings:
            n_test += run.neural_settings.epochs * get_size((run.target, "test"))
        seconds[run.key] = n_test * cost.prediction_seconds + estimate_fit(run, n_train, run.target)
    if (first := job.transfer) and not is_intermediate(job.runs[0]):
        seconds[first.key] += estimate_fit(first, count_train_rows(*first.sources), *first.sources)
    return seconds


@dataclass
class Schedule:
    jobs: list[Job]
    preflight: PreflightReport
    requested_processes: int | None = None

    @cached_property
    def run_seconds(self) -> dict[str, float]:
        by_job = (_estimate_run_seconds(job, self.preflight.costs[job.key]) for job in self.jobs)
        return {key: seconds for by_run in by_job for key, seconds in by_run.items()}

    def get_job_seconds(self, job: Job) -> float:
        return sum(self.run_seconds[run.key] for run in job.runs)

    @cached_property
    def process_count(self) -> int:
        if self.requested_processes:
            return min(self.requested_processes, len(self.jobs))
        startup_limit = int(sum(self.run_seconds.values()) / STARTUP_SECONDS)
        memory = psutil.virtual_memory().available
        if not self.trains_encoder:
            memory_limit = memory // PROBE_PROCESS_BYTES
        elif gpus := self.preflight.gpu_bytes:
            per_gpu = max(1, min(MAX_PROCESSES_PER_GPU, min(gpus) // GPU_PROCESS_BYTES))
            memory_limit = min(per_gpu * len(gpus), memory // (GPU_PROCESS_BYTES // 2))
        else:
            memory_limit = 1  # one process saturates every core, with the least memory
        return max(1, min(get_core_count(), len(self.jobs), startup_limit, memory_limit))

    @property
    def trains_encoder(self) -> bool:
        return any(job.recipe.trains_encoder for job in self.jobs)

    @property
    def gpu_indices(self) -> list[int | None]:
        """Each process's GPU, if it needs one."""
        gpu_count = len(self.preflight.gpu_bytes) * self.trains_encoder
        return [index % gpu_count if gpu_count else None for index in range(self.process_count)]

    def _sum_over_unencoded(self, cost_field: str) -> float:
        return sum(
            count_rows(split) * getattr(self.preflight.costs[job.key], cost_field)
            for job, split in self.preflight.unencoded
        )

    @property
    def seconds(self) -> float:
        jobs = [self.get_job_seconds(job) for job in self.jobs]
        speedup: float = min(self.process_count, get_core_count())
        if self.trains_encoder:
            concurrency = max(cost.concurrency for cost in self.preflight.costs.values())
            speedup = min(speedup, concurrency * max(1, len(self.preflight.gpu_bytes)))
        training = max(*jobs, sum(jobs) / speedup)
        return STARTUP_SECONDS + self._sum_over_unencoded("encoding_seconds") + training

    @property
    def cache_bytes(self) -> float:
        costs = self.preflight.costs
        runs = ((job, run) for job in self.jobs for run in job.runs)
        weights = sum(costs[job.key].model_bytes for job, run in runs if run.keeps_weights)
        checkpoints = self.process_count * max(cost.job_bytes for cost in costs.values())
        return self._sum_over_unencoded("state_bytes") + weights + checkpoints

    def format_job(self, job: Job) -> str:
        runs = f"{len(job.runs)} run" + "s" * (len(job.runs) > 1)
        return f"{job}: {runs}, about {format_duration(self.get_job_seconds(job))}"

    def __str__(self) -> str:
        processes = f"{self.process_count} process" + "es" * (self.process_count > 1)
        return (
            f"on {self.preflight.device} in {processes}: about {format_duration(self.seconds)}, "
            f"and {self.cache_bytes / 1e9:.1f} GB of cache"
        )
