"""Sweeps as users start them: in worker processes, through the function and the command."""

import errno
import io
import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from conftest import ROOT

from oxl import OxlError, paths
from oxl.analysis import Cell
from oxl.experiments import Run, Store, executor, obtain, worker
from oxl.experiments.jobs import group_runs
from oxl.experiments.plans import plan
from oxl.experiments.pool import create_pool
from oxl.experiments.schedule import Schedule
from oxl.training import profiling
from oxl.training.cost_estimate import CostEstimate
from oxl.training.settings import FinetuneSettings


@pytest.fixture
def sweep_parameters(tiny_encoder_path):
    """The parameters of a sweep of 26 runs."""
    return {
        "encoder": tiny_encoder_path,
        "languages": ["toy-en", "toy-de"],
        "seeds": [0, 1],
        "sizes": [16, "100%"],
        "settings": {"min_steps": 300},
    }


def format_options(parameters):
    texts = {name: v if isinstance(v, str) else json.dumps(v) for name, v in parameters.items()}
    return [word for pair in texts.items() for word in ("-p", *pair)]


def build_sweep_command(parameters, *options):
    return [sys.executable, "-m", "oxl", "run", "transfer", *format_options(parameters), *options]


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def load_predictions(store):
    return {key: result.predictions for key, result in store.results().items()}


def train_in_process(parameters, tmp_path):
    store = Store(tmp_path / "reference")
    for job in group_runs(plan("transfer", parameters)):
        executor.execute_job(job, store)
    return load_predictions(store)


def test_a_sweep_killed_by_sigkill_resumes_and_loses_nothing(sweep_parameters, run_cli, tmp_path):
    arguments = ["run", "transfer", *format_options(sweep_parameters)]
    sweep = subprocess.Popen([sys.executable, "-m", "oxl", *arguments, "--jobs", "1"])
    wait_until(lambda: len(Store().list_trained_keys()) >= 7)
    workers = psutil.Process(sweep.pid).children()
    sweep.kill()
    sweep.wait()
    wait_until(lambda: all(not w.is_running() or w.status() == "zombie" for w in workers), 20)
    finished = {path: path.read_bytes() for path in (Store().own / "runs").glob("*.parquet")}
    assert 7 <= len(finished) < 26

    stderr = run_cli(*arguments, "--jobs", "2").stderr
    assert f"Training {26 - len(finished)} missing runs of 26 on " in stderr
    assert all(path.read_bytes() == content for path, content in finished.items())
    assert load_predictions(Store()) == train_in_process(sweep_parameters, tmp_path)
    assert run_cli(*arguments).stderr == ""

    table = pd.read_csv(io.StringIO(run_cli("results", "--csv").stdout), keep_default_na=False)
    columns = ["study", "recipe", "encoder", "sources", "target", "n_train", "seed", "macro_f1"]
    assert list(table.columns[:8]) == columns
    assert len(table) == 26
    assert set(table["sources"]) == {"", "toy-en", "toy-de"}
    assert set(table["n_train"]) == {0, 16, 432}
    assert table.query("n_train == 432 and recipe == 'probe'")["macro_f1"].between(0.5, 1).all()


def test_two_sweeps_share_one_store_and_train_each_run_once(sweep_parameters):
    command = build_sweep_command(sweep_parameters, "--jobs", "1")
    sweeps = [subprocess.Popen(command) for _ in range(2)]
    assert [sweep.wait() for sweep in sweeps] == [0, 0]
    assert len(Store().results()) == len(list((Store().own / "runs").iterdir())) == 26


def test_a_missing_corpus_is_rejected_before_any_training(sweep_parameters, run_cli):
    arguments = format_options(sweep_parameters | {"languages": "[toy-en, sl, hr]"})
    stderr = run_cli("run", "transfer", *arguments, fails=True).stderr
    assert "hdl.handle.net" in stderr
    assert "oxl data fetch hr" in stderr
    assert Store().list_trained_keys() == set()


def test_a_missing_encoder_says_how_to_get_it(sweep_parameters):
    with pytest.raises(OxlError, match=r"download EMBEDDIA/crosloengual-bert from huggingface\.co"):
        obtain(plan("transfer", sweep_parameters | {"encoder": "csebert"}))
    assert Store().list_trained_keys() == set()


def test_a_dry_run_of_the_paper_lists_jobs_missing_inputs_and_cost(run_cli):
    lines = run_cli("run", "paper", "--dry-run").stdout.splitlines()
    assert sum(line.startswith("finetune ") for line in lines) == 2 * (5 + 5) * 5
    missing = " ".join(line for line in lines if line.startswith("Missing"))
    assert all(name in missing for name in ("'sl'", "'de'", "'csebert'", "'hatecheck-ar'"))
    assert f"Training {2 * 5 * 6 * 16 * 5 + 5} missing runs" in lines[-1]
    assert "GB of cache" in lines[-1]
    assert Store().list_trained_keys() == set()


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (MemoryError(), "ran out of memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "ran out of memory"),
        (OSError(errno.ENOSPC, "No space left on device"), "No space left.*OXL_CACHE"),
    ],
)
def test_a_resource_error_is_reported_and_loses_no_run(
    sweep_parameters, monkeypatch, error, message
):
    _, job = group_runs(
        plan(
            "transfer",
            sweep_parameters | {"targets": ["toy-de"], "regimes": ["none"], "seeds": [0]},
        )
    )
    execute_run = executor.JobExecutor.execute_run

    def fail_second(self, run):
        if run is job.runs[1]:
            raise error
        return execute_run(self, run)

    monkeypatch.setattr(executor.JobExecutor, "execute_run", fail_second)
    with pytest.raises(OxlError, match=message):
        worker.train_job(job, Store(), thread_count=1)
    assert Store().list_trained_keys() == {job.runs[0].key}


def test_a_worker_that_the_system_kills_is_reported():
    with pytest.raises(OxlError, match="out of memory"), create_pool() as workers:
        workers.submit(os._exit, 9).result()


def test_too_small_a_disk_is_rejected_before_any_training(sweep_parameters, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(OxlError, match="GB free"):
        obtain(plan("transfer", sweep_parameters))


def test_each_gpu_gets_several_processes(monkeypatch):
    monkeypatch.setattr("oxl.experiments.schedule.get_core_count", lambda: 16)
    memory = psutil.virtual_memory()._replace(available=10**12)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    jobs = group_runs(plan("paper", {"sizes": ["10%"], "seeds": [0]}))
    costs = {job.key: CostEstimate(step_seconds=0.03) for job in jobs}
    assert (
        Schedule(jobs, worker.PreflightReport("GPU", [24 * 10**9] * 2, costs=costs)).gpu_indices
        == [0, 1] * 4
    )
    assert Schedule(jobs, worker.PreflightReport("CPU", [], costs=costs)).gpu_indices == [None]


@pytest.mark.parametrize(("concurrency", "gpu_count"), [(1, 1), (1, 2), (2.5, 1)])
def test_the_time_estimate_is_bounded_by_gpu_throughput(monkeypatch, concurrency, gpu_count):
    monkeypatch.setattr("oxl.experiments.schedule.get_core_count", lambda: 16)
    jobs = group_runs(plan("paper", {"sizes": ["10%"], "seeds": [0]}))
    costs = {job.key: CostEstimate(step_seconds=1, concurrency=concurrency) for job in jobs}
    preflight = worker.PreflightReport("GPU", [80 * 10**9] * gpu_count, costs=costs)
    serial, parallel = (Schedule(jobs, preflight, count).seconds for count in (1, 8))
    assert serial / parallel == pytest.approx(concurrency * gpu_count, rel=0.01)


def test_the_engine_estimate_is_near_the_stored_gpu_measurement(monkeypatch):
    timings = pd.read_csv(ROOT / "book" / "bench-gpu.csv").set_index(["texts", "contender"])
    measured, gpu = timings.loc["tweets", "oxl"], torch.device("cuda")
    monkeypatch.setattr(profiling, "_measure_best_flops", lambda *_: measured["best_gflops"] * 1e9)
    cost = profiling.estimate_cost(FinetuneSettings(), 12, 768, 0, gpu, "cuda-graph")
    assert cost.step_seconds == pytest.approx(16 / measured["training"], rel=0.3)


def test_missing_slurm_commands_are_reported(sweep_parameters, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(OxlError, match="not on the PATH"):
        obtain(plan("transfer", sweep_parameters), slurm={})


@pytest.mark.skipif(not os.environ.get("OXL_TEST_SLURM"), reason="OXL_TEST_SLURM is not set")
def test_a_slurm_array_survives_pre_emption(sweep_parameters, tmp_path):
    sweep_parameters |= {"settings": {"min_steps": 1500}}
    command = build_sweep_command(sweep_parameters, "--slurm")
    sweep = subprocess.Popen([*command, "--jobs", "1", "--sbatch", "cpus-per-task", "1"])
    wait_until(lambda: len(Store().list_trained_keys()) >= 4)
    logs = paths.get_cache_directory() / "slurm"
    running = max(logs.glob("*_log.out"), key=lambda path: path.stat().st_mtime)
    element = running.name.removesuffix("_0_log.out")
    # This is the signal that Slurm sends first. scancel keeps retrying once the job has left.
    signal_process = subprocess.Popen(["scancel", "--signal=USR2", element])
    wait_until(lambda: "Requeued job" in running.read_text())
    signal_process.kill()
    # Slurm holds a requeued job back for two minutes.
    wait_until(
        lambda: not subprocess.run(["scontrol", "update", f"job={element}", "start=now"]).returncode
    )
    assert sweep.wait(timeout=600) == 0
    assert running.read_text().count("Starting with") == 2
    assert load_predictions(Store()) == train_in_process(sweep_parameters, tmp_path)


def test_minilm_on_the_real_corpora_gives_the_committed_result(
    real_corpora, committed_store, tmp_path
):
    run = Run(recipe="probe", encoder="minilm", target="hr")
    empty = Store(book=tmp_path / "nothing")
    (stored,), (fresh,) = obtain([run]), obtain([run], empty)
    assert fresh.provenance["revision"] == stored.provenance["revision"]
    assert np.mean(Cell([fresh], empty).predicted == Cell([stored], Store()).predicted) > 0.98
