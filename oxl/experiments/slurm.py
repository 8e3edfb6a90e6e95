"""Jobs as a Slurm array, through submitit. Every node must see the corpora, cache and store."""

import logging
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from oxl import paths
from oxl.errors import OxlError
from oxl.experiments import worker
from oxl.experiments.jobs import Job
from oxl.experiments.schedule import get_core_count
from oxl.experiments.store import Store

try:
    import submitit
    from submitit.slurm.slurm import SlurmInfoWatcher
except ImportError:
    raise OxlError('--slurm needs submitit. Install it: pip install ".[slurm]"') from None

logger = logging.getLogger(__name__)

TIME_LIMIT_MINUTES = 240
"""An array element's time limit. One that reaches it is requeued, and resumes."""
MAX_TIMEOUTS = 1000
# https://slurm.schedmd.com/job_state_codes.html
REQUEUEABLE_STATES = {"NODE_FAIL", "PREEMPTED"}
"""Terminal unless Slurm requeues the job, which depends on the cluster's configuration."""
TERMINAL_STATES = REQUEUEABLE_STATES | {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "OUT_OF_MEMORY",
    "TIMEOUT",
}


class JobStateWatcher(SlurmInfoWatcher):
    """Polls sacct until a job is in one of `TERMINAL_STATES`.

    submitit's watcher stops polling a suspended, held or configuring job and reports it as done.
    It never reports a job as done that pre-emption has cancelled.
    """

    def is_done(self, job_id: str, mode: str = "standard") -> bool:
        # sacct appends the user id to a cancellation: "CANCELLED by 1000".
        return self.get_state(job_id, mode).split()[0] in TERMINAL_STATES

    def read_info(self, string: bytes | str) -> dict[str, dict[str, str]]:
        """Parse sacct's output, which can still show the previous attempt of a requeued job."""
        records = super().read_info(string)
        job_ids = {job_id for job_id in records if records[job_id]["State"] in REQUEUEABLE_STATES}
        for job_id in _filter_queued(job_ids) if job_ids else ():
            records[job_id] = records[job_id] | {"State": "REQUEUED"}
        return records


def _filter_queued(job_ids: set[str]) -> set[str]:
    """The `job_ids` that squeue lists. If squeue fails, all of them, so the next poll retries."""
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
    process = subprocess.run(command, capture_output=True, text=True)
    return job_ids if process.returncode else job_ids & set(process.stdout.split())


class _TrainingTask(submitit.helpers.Checkpointable):
    """On pre-emption submitit requeues the same call, which resumes from its checkpoints."""

    def __call__(self, job: Job, store: Store) -> str:
        """Train, and return the message of any `OxlError`."""
        try:
            worker.train_job(job, store, get_core_count())
        except OxlError as error:
            return str(error)
        return ""


@dataclass(frozen=True)
class ArrayElement:
    """One element of the job array, with the interface of a future."""

    submitted: Any

    def done(self) -> bool:
        return bool(self.submitted.done())

    def result(self) -> None:
        try:
            message = self.submitted.result()
        except RuntimeError:
            message = f"It ended as {self.submitted.state}: see {self.submitted.paths.stderr}."
        if message:
            raise OxlError(
                f"The Slurm job {self.submitted.job_id} failed, and the others continue. {message}"
            )


class SlurmCluster:
    """`options` go to sbatch as they are. At most `max_parallel` elements run together."""

    def __init__(self, options: Mapping[str, str], max_parallel: int | None = None) -> None:
        if submitit.SlurmExecutor.affinity() < 0:
            raise OxlError("Slurm's commands are not on the PATH. Leave out --slurm to train here.")
        directory = paths.get_cache_directory() / "slurm"
        self.executor = submitit.SlurmExecutor(directory, max_num_timeout=MAX_TIMEOUTS)
        self.executor.update_parameters(
            job_name="oxl",
            time=TIME_LIMIT_MINUTES,
            array_parallelism=max_parallel or 256,
            # `worker.run_preflight` has cached the encoders, and a node may have no network.
            setup=["export HF_HUB_OFFLINE=1"],
            additional_parameters={"requeue": True}
            | {name.lstrip("-").replace("-", "_"): value for name, value in options.items()},
        )

    def submit(self, jobs: list[Job], store: Store) -> list[ArrayElement]:
        try:
            submitted = self.executor.map_array(_TrainingTask(), jobs, [store] * len(jobs))
        except RuntimeError as error:
            raise OxlError(
                f"sbatch refused the jobs. Check the --sbatch options. {error}"
            ) from None
        watcher = JobStateWatcher()
        for submitted_job in submitted:
            submitted_job.watcher = watcher
            watcher.register_job(submitted_job.job_id)
        array_id = submitted[0].job_id.partition("_")[0]
        message = "Submitted as Slurm job %s, with logs in %s. It runs until done or `scancel %s`."
        logger.info(message, array_id, self.executor.folder, array_id)
        return [ArrayElement(job) for job in submitted]
