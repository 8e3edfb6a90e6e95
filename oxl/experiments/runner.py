"""Results for a list of runs: read where the store has them, and trained where it does not."""

import logging
import shutil
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from functools import partial
from typing import Any

from tqdm import tqdm

from oxl import paths
from oxl.corpora import corpus
from oxl.corpora.preparing import prepare_corpus
from oxl.errors import OxlError
from oxl.experiments import worker
from oxl.experiments.data import count_rows, select_training_rows
from oxl.experiments.jobs import group_runs
from oxl.experiments.pool import create_pool
from oxl.experiments.run import Run
from oxl.experiments.schedule import Schedule, get_core_count
from oxl.experiments.store import Result, Store

logger = logging.getLogger(__name__)
_create_progress_bar = partial(tqdm, smoothing=0, file=sys.__stderr__)


def obtain(
    runs: Iterable[Run],
    store: Store | None = None,
    jobs: int | None = None,
    slurm: Mapping[str, str] | None = None,
) -> list[Result]:
    """A result for each run, in order. Missing runs are trained first, in `jobs` processes.

    With `slurm`, a mapping of sbatch options that may be empty, a cluster trains them instead.
    """
    runs, store = list(runs), store or Store()
    results = store.results([run.key for run in runs])
    if missing := _list_missing(runs, results):
        _raise_errors(missing, _check_corpora(missing))
        cluster = None
        if slurm is not None:
            from oxl.experiments.slurm import SlurmCluster  # needs the extra `slurm`

            cluster = SlurmCluster(slurm, jobs)
        with create_pool() as pool:
            schedule = _build_schedule(pool, missing, jobs)
            _raise_errors(missing, schedule.preflight.errors)
            if cluster:
                logger.info("%s on Slurm. It would be %s.", _format_count(missing, runs), schedule)
                _wait_for_jobs(cluster.submit(schedule.jobs, store), schedule, store)
            else:
                _raise_errors(missing, _check_disk_space(schedule))
                logger.info("%s %s.", _format_count(missing, runs), schedule)
                _train_locally(schedule, pool, store)
        results |= store.results([run.key for run in missing])
    return [results[run.key] for run in runs]


def format_dry_run(runs: list[Run], jobs: int | None = None) -> str:
    """Describe what `obtain` would do: the jobs, their missing inputs, time and disk space."""
    missing = _list_missing(runs, Store().results([run.key for run in runs]))
    if not missing:
        return "Every run is in the store: there is nothing to train."
    with create_pool() as pool:
        schedule = _build_schedule(pool, missing, jobs, load_weights=False)
    errors = _check_corpora(missing) + schedule.preflight.errors + _check_disk_space(schedule)
    lines = [schedule.format_job(job) for job in schedule.jobs]
    lines += [f"Missing: {error}" for error in dict.fromkeys(errors)]
    return "\n".join([*lines, f"Dry run. {_format_count(missing, runs)} {schedule}."])


def explain_predictions(run: Run, texts: list[str]) -> list[tuple]:
    """Attention and word importance from a run's model, trained first if the cache lacks it."""
    with create_pool() as pool:
        if not run.weights_path.exists():
            _raise_errors([run], _check_corpora([run]))
            schedule = _build_schedule(pool, [run], 1)
            _raise_errors([run], schedule.preflight.errors)
            logger.info("Training 1 model for its weights %s.", schedule)
        return pool.submit(worker.explain_predictions, run, texts).result()


def _list_missing(runs: list[Run], stored: dict[str, Result]) -> list[Run]:
    return list({run.key: run for run in runs if run.key not in stored}.values())


def _format_count(missing: list[Run], runs: list[Run]) -> str:
    total = len({run.key for run in runs})
    return f"Training {len(missing)} missing run{'s' * (len(missing) > 1)} of {total}"


def _check_corpora(runs: list[Run]) -> list[str]:
    """Return a message per absent corpus. An invalid corpus or an oversized `size` raises."""
    errors = []
    for name in dict.fromkeys(name for run in runs for name in run.corpora):
        if corpus(name).present:
            prepare_corpus(name)
        else:
            errors.append(corpus(name).format_fetch_instructions())
    for run in {(run.target, run.size, run.fold): run for run in runs}.values():
        if corpus(run.target).present:
            select_training_rows(run)
    return errors


def _check_disk_space(schedule: Schedule) -> list[str]:
    (cache := paths.get_cache_directory()).mkdir(parents=True, exist_ok=True)
    checkpoints = [path for job in schedule.jobs for path in job.directory.glob("*")]
    free = shutil.disk_usage(cache).free + sum(path.stat().st_size for path in checkpoints)
    message = (
        f"The cache needs about {schedule.cache_bytes / 1e9:.1f} GB, and {cache} has "
        f"{free / 1e9:.1f} GB free. Free disk space, or set OXL_CACHE to another directory."
    )
    return [message] if schedule.cache_bytes > free else []


def _raise_errors(missing: list[Run], errors: list[str]) -> None:
    if errors:
        heading = f"The store lacks {len(missing)} of the runs, and they cannot be trained yet."
        raise OxlError("\n".join([heading, *dict.fromkeys(errors)]))


def _build_schedule(
    pool: Executor, runs: list[Run], processes: int | None, load_weights: bool = True
) -> Schedule:
    jobs = group_runs(runs)
    return Schedule(jobs, pool.submit(worker.run_preflight, jobs, load_weights).result(), processes)


def _train_locally(schedule: Schedule, pool: Executor, store: Store) -> None:
    """Encode with every core, then divide the cores among the jobs."""
    if unencoded := schedule.preflight.unencoded:
        total = sum(count_rows(split) for _, split in unencoded)
        with _create_progress_bar(desc="Encoding", total=total, unit="text") as bar:
            for job, split in unencoded:
                pool.submit(worker.encode_split, job.runs[0], split, get_core_count()).result()
                bar.update(count_rows(split))
    with ExitStack() as stack:
        jobs = schedule.jobs
        if schedule.process_count > 1:
            pool.shutdown()
            pool = stack.enter_context(create_pool(schedule.gpu_indices))
            jobs = sorted(jobs, key=schedule.get_job_seconds, reverse=True)
        thread_count = max(1, get_core_count() // schedule.process_count)
        futures = [pool.submit(worker.train_job, job, store, thread_count) for job in jobs]
        _wait_for_jobs(futures, schedule, store)


def _wait_for_jobs(pending: Sequence[Any], schedule: Schedule, store: Store) -> None:
    """Show the progress until every future is done or one has failed."""
    with _create_progress_bar(desc="Training", total=len(schedule.run_seconds), unit="run") as bar:
        while pending:
            time.sleep(0.25 if bar.format_dict["elapsed"] < 10 else 2)
            finished = [future for future in pending if future.done()]
            for future in finished:
                future.result()
            pending = [future for future in pending if future not in finished]
            bar.update(len(store.list_trained_keys() & schedule.run_seconds.keys()) - bar.n)
