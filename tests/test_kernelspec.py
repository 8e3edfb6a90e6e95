"""Notebooks execute in the interpreter that runs oxl, whatever kernelspecs are installed."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import Request, urlopen

import nbformat
import psutil
import pytest
from jupyter_client.kernelspec import KernelSpecManager

from oxl.book import executing


@pytest.fixture(autouse=True)
def foreign_kernelspec(tmp_path, monkeypatch):
    """A `python3` kernelspec that is first on the Jupyter path, and whose kernel cannot start."""
    argv = [str(tmp_path / "other-environment" / "python"), "{connection_file}"]
    directory = tmp_path / "jupyter" / "kernels" / "python3"
    directory.mkdir(parents=True)
    specification = {"argv": argv, "display_name": "Other", "language": "python"}
    (directory / "kernel.json").write_text(json.dumps(specification))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    assert KernelSpecManager().get_kernel_spec("python3").argv == argv


@pytest.mark.parametrize("kernel_name", ["python3", "not-installed"])
def test_a_chapter_executes_in_this_interpreter(kernel_name, tmp_path):
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell("import sys; print(sys.executable)")],
        metadata={"kernelspec": {"name": kernel_name, "display_name": "", "language": "python"}},
    )
    nbformat.write(notebook, tmp_path / "chapter.ipynb")
    executed = executing.execute_notebook(
        executing.load_notebook(tmp_path / "chapter.ipynb"), {}, Path("chapter")
    )
    assert executed.cells[0].outputs[0].text.strip() == sys.executable


def request_kernelspecs(runtime_directory, timeout=60):
    """Wait for the Jupyter server that uses `runtime_directory`, and return its kernelspecs."""
    deadline = time.monotonic() + timeout
    while not list(runtime_directory.glob("jpserver-*-open.html")):
        assert time.monotonic() < deadline, f"JupyterLab did not start in {timeout} seconds."
        time.sleep(0.1)
    (server_file,) = runtime_directory.glob("jpserver-*.json")
    server = json.loads(server_file.read_text())
    headers = {"Authorization": f"token {server['token']}"}
    with urlopen(Request(f"{server['url']}api/kernelspecs", headers=headers), timeout=timeout) as r:
        return json.load(r)["kernelspecs"]


@pytest.mark.slow
def test_the_lab_offers_only_this_interpreter(tmp_path):
    options = {"allow_root": True, "open_browser": False, "ip": "127.0.0.1", "port": 0}
    (tmp_path / "jupyter_server_config.json").write_text(json.dumps({"ServerApp": options}))
    environment = os.environ | {
        "JUPYTER_CONFIG_DIR": str(tmp_path),
        "JUPYTER_RUNTIME_DIR": str(tmp_path / "runtime"),
    }
    command = [sys.executable, "-m", "oxl", "lab", str(tmp_path / "lab")]
    with psutil.Popen(command, env=environment, stdin=subprocess.DEVNULL) as lab:
        try:
            kernelspecs = request_kernelspecs(tmp_path / "runtime")
        finally:
            for process in [*lab.children(recursive=True), lab]:
                process.kill()
    interpreters = {name: entry["spec"]["argv"][0] for name, entry in kernelspecs.items()}
    assert interpreters == {"python3": sys.executable}
