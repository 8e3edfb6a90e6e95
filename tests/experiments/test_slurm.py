"""The Slurm executor against mock commands. test_runner.py has the test on a real cluster."""

import os
import subprocess
import sys

import pytest
from submitit.core.core import Job

from oxl import OxlError
from oxl.experiments import Run, Store
from oxl.experiments.jobs import group_runs
from oxl.experiments.slurm import SlurmCluster

# Every state and flag in https://slurm.schedmd.com/job_state_codes.html.
ENDED_STATES = [
    "BOOT_FAIL",
    "CANCELLED",
    "CANCELLED by 1000",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
]
ACTIVE_STATES = [
    "PENDING",
    "RUNNING",
    "SUSPENDED",
    "COMPLETING",
    "CONFIGURING",
    "EXPEDITING",
    "LAUNCH_FAILED",
    "POWER_UP_NODE",
    "RECONFIG_FAIL",
    "REQUEUED",
    "REQUEUE_FED",
    "REQUEUE_HOLD",
    "RESIZING",
    "RESV_DEL_HOLD",
    "REVOKED",
    "SIGNALING",
    "SPECIAL_EXIT",
    "STAGE_OUT",
    "STOPPED",
    "UPDATE_DB",
]


@pytest.fixture
def mock_command(tmp_path, monkeypatch):
    """Puts a shell script on the PATH under a Slurm command's name."""
    directory = tmp_path / "bin"
    directory.mkdir()
    monkeypatch.setenv("PATH", str(directory), prepend=os.pathsep)

    def write_script(name, script):
        (directory / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (directory / name).chmod(0o755)

    write_script("sbatch", "echo Submitted batch job 7")
    write_script("srun", 'exec "${@:6}"')  # skips --unbuffered --output FILE --error FILE
    write_script("squeue", "echo 7_1")
    write_script("sacct", "echo 'JobID|State|NodeList'")
    return write_script


@pytest.fixture
def element(mock_command, monkeypatch):
    """Element 7_0 of an array of two, which writes no result."""
    monkeypatch.setattr(Job, "_results_timeout_s", 0)
    jobs = group_runs([Run(recipe="majority", target=target) for target in ("toy-en", "toy-de")])
    return SlurmCluster({}).submit(jobs, Store())[0]


@pytest.fixture
def poll_state(mock_command, element):
    """Makes sacct report a state for both elements, and returns `element.done()` after a poll."""

    def poll(state):
        mock_command("sacct", f"printf '%s\\n' 'JobID|State|NodeList' '7_[0-1]|{state}|node1'")
        element.submitted.watcher.update()
        return element.done()

    return poll


@pytest.mark.parametrize("state", ENDED_STATES)
def test_a_job_that_ends_without_a_result_is_reported_with_its_state(element, poll_state, state):
    assert poll_state(state)
    with pytest.raises(OxlError, match=f"job 7_0 failed.*ended as {state}: see .*7_0_0_log.err"):
        element.result()


@pytest.mark.parametrize("state", ACTIVE_STATES)
def test_an_active_job_is_polled_until_it_ends(poll_state, state):
    assert not poll_state(state)
    assert poll_state("FAILED")


def test_a_job_that_sacct_does_not_list_yet_is_not_done(element):
    assert not element.done()


@pytest.mark.parametrize("state", ["PREEMPTED", "NODE_FAIL"])
@pytest.mark.parametrize("squeue_script", ["echo 7_0; echo 7_1", "exit 1"])
def test_a_job_that_may_be_requeued_is_done_once_it_has_left_the_queue(
    mock_command, poll_state, state, squeue_script
):
    mock_command("squeue", squeue_script)
    assert not poll_state(state)
    mock_command("squeue", "echo 7_1")
    assert poll_state(state)


@pytest.mark.slow
def test_a_node_trains_from_the_cache_with_no_request_to_the_hub(mock_command, hub, tmp_path):
    """The stack has two encoders, so both must be downloaded before the job is submitted."""
    mock_command(
        "sbatch",
        f"""
export SLURM_JOB_ID=7 SLURM_NTASKS=1 SLURM_PROCID=0 HF_ENDPOINT={hub.url}/from-node
bash "$1" >{tmp_path}/node.log 2>&1 &
echo Submitted batch job 7""",
    )
    script = """
from oxl.experiments import Run, obtain
settings = {"more": ["example/unpinned"], "min_steps": 10, "epochs": 1}
obtain([Run(recipe="stack", encoder="bert-en", target="toy-en", settings=settings)], slurm={})
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
    assert len(Store().list_trained_keys()) == 1
    assert "Job completed successfully" in (tmp_path / "node.log").read_text()
    assert sum(path.endswith("model.safetensors") for path in set(hub.request_paths)) >= 2
    assert [path for path in hub.request_paths if path.startswith("/from-node")] == []
