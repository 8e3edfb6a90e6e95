"""Each test gets the toy corpora and its own empty stores and cache."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import mock_hub
import pytest
import toy
from hypothesis import settings

from oxl import paths
from oxl.experiments import Store
from oxl.experiments.hasoc import RESAMPLED

REAL_DATA = os.environ.get("OXL_DATA")
# The toy models gain nothing from threads, which are slow when the machine is busy.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Triton reads these at import. Without a GPU, its interpreter runs the engine's kernels.
os.environ.setdefault("TRITON_INTERPRET", "0" if shutil.which("nvidia-smi") else "1")
os.environ.setdefault("TRITON_F32_DEFAULT", "ieee")
ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests of the built site go first and to one process, which builds it once.

    They and the tests on the real corpora get the `slow` marker.
    """
    items.sort(key=lambda item: "site" not in item.fixturenames)
    for item in items:
        if {"site", "browser"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("site"))
        if {"site", "browser", "real_corpora"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def toy_catalogue(tmp_path_factory):
    return toy.write_corpora(tmp_path_factory.mktemp("corpora"))


@pytest.fixture(scope="session")
def tiny_encoder_path(tmp_path_factory):
    """The directory of a tiny random encoder."""
    return toy.write_encoder(tmp_path_factory.mktemp("encoders") / "tiny")


@pytest.fixture(autouse=True)
def isolate_environment(monkeypatch, tmp_path, toy_catalogue):
    monkeypatch.setenv("OXL_DATA", str(toy_catalogue.parent))
    monkeypatch.setenv("OXL_CATALOGUE", str(toy_catalogue))
    for variable in ("OXL_STORE", "OXL_BOOK_STORE", "OXL_CACHE"):
        monkeypatch.setenv(variable, str(tmp_path / variable.lower()))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture
def write_catalogue(monkeypatch, tmp_path):
    """Writes a TOML catalogue, and returns the empty directory for its corpora."""

    def write(entries=""):
        (tmp_path / "catalogue.toml").write_text(entries, encoding="utf-8")
        monkeypatch.setenv("OXL_CATALOGUE", str(tmp_path / "catalogue.toml"))
        monkeypatch.setenv("OXL_DATA", str(tmp_path / "data"))
        return paths.get_data_directory()

    return write


@pytest.fixture
def committed_store(monkeypatch):
    """The book's own store in place of an empty one."""
    monkeypatch.delenv("OXL_BOOK_STORE")


@pytest.fixture
def probe_store(committed_store, monkeypatch, tmp_path):
    """The book's own store without its fine-tunings, so that a test can add exactly its own."""
    directory = tmp_path / "probe_store"
    shutil.copytree(Store().book, directory, ignore=shutil.ignore_patterns("*finetune*"))
    monkeypatch.setenv("OXL_BOOK_STORE", str(directory))


@pytest.fixture
def add_fake_runs(committed_store):
    """Stores the committed probe's predictions as if they were those of some fine-tunings."""

    def add_runs(runs):
        store = Store()
        for run in runs:
            overrides = {} if run.fold is None else RESAMPLED
            key = run.but(recipe="probe", settings=overrides, source_seed=None).key
            store.add(replace(store.results([key])[key], key=run.key, run=run.identity))

    return add_runs


@pytest.fixture
def real_corpora(monkeypatch):
    """The real corpora, and the Hub for their encoder."""
    if not REAL_DATA:
        pytest.skip("OXL_DATA is not set")
    monkeypatch.setenv("OXL_DATA", str(Path(REAL_DATA).resolve()))
    monkeypatch.delenv("HF_HUB_OFFLINE")


@pytest.fixture
def hub(tiny_encoder_path, monkeypatch, tmp_path):
    """A mock Hub that serves `tiny`, and an empty Hub cache. Only subprocesses use them."""
    with mock_hub.serve_encoder(tiny_encoder_path) as server:
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.delenv("HF_TOKEN", raising=False)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "huggingface"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "huggingface" / "hub"))
        yield server


@pytest.fixture
def run_cli():
    """Runs the command line, and checks that it ends as expected with no traceback."""

    def run_command(*arguments, fails=False, module="oxl"):
        command = [sys.executable, "-m", module, *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
        assert bool(process.returncode) == fails, process.stderr
        assert module != "oxl" or "Traceback" not in process.stderr
        return process

    return run_command


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The whole book, built strictly from its store with no corpus, model or torch."""
    directory = tmp_path_factory.mktemp("site")
    (directory / "torch.py").write_text("raise SystemExit('reading results imported torch')")
    environment = {name: v for name, v in os.environ.items() if not name.startswith("OXL_")}
    environment |= {f"OXL_{name}": str(directory / name) for name in ("DATA", "STORE", "CACHE")}
    environment |= {"PYTHONPATH": str(directory), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-m", "oxl", "build", "--strict", "--out", str(directory / "html")]
    process = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=environment)
    assert process.returncode == 0, process.stderr
    assert not (directory / "STORE").exists(), "the committed store lacks something"
    return directory / "html"


@pytest.fixture
def short_book(tmp_path, monkeypatch, run_cli):
    """A copy from `oxl init`, cut down to two chapters, as the working directory."""
    run_cli("init", tmp_path / "copy")
    monkeypatch.chdir(tmp_path / "copy")
    toc = "format: jb-book\nroot: notebooks/data\nchapters:\n  - file: notebooks/transfer\n"
    (tmp_path / "copy" / "_toc.yml").write_text(toc)
    return tmp_path / "copy"
