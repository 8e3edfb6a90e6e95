import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import toy
from conftest import ROOT

from oxl import book, paths
from oxl.book.building import publish_site
from oxl.classifier import load, train

FRAME = pd.DataFrame(toy.rows("toy-en")[:200], columns=["text", "label"])
KILL_AT_RENAME = """
import os, pathlib, signal, sys
from oxl.cli import main
pathlib.Path.rename = pathlib.Path.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
main()
"""


def run_killed(arguments):
    command = [sys.executable, "-c", KILL_AT_RENAME, *map(str, arguments)]
    assert subprocess.run(command, cwd=ROOT, capture_output=True).returncode == -signal.SIGKILL


def run_with_file_size_limit(arguments):
    """A write past the limit fails as one to a full disk does."""
    process = subprocess.run(
        [sys.executable, "-B", "-m", "oxl", *map(str, arguments)],
        cwd=ROOT,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
    )
    assert (process.returncode, "Traceback" in process.stderr) == (1, False)
    assert "File too large" in process.stderr


@pytest.mark.slow
@pytest.mark.parametrize("interrupt", [run_killed, run_with_file_size_limit])
@pytest.mark.parametrize("command", ["train", "predict"])
def test_an_interrupted_command_leaves_no_output_and_works_again(
    run_cli, tmp_path, command, interrupt
):
    FRAME.to_csv(file := tmp_path / "c.csv", index=False)
    out = tmp_path / "outputs" / "out"
    arguments = ["train", file, "--recipe", "svm", "--out", out]
    if command == "predict":
        train(FRAME, tmp_path / "model", "svm")
        arguments = ["predict", tmp_path / "model", file, "--out", out]
    interrupt(arguments)
    assert all(path.name.startswith("oxl-partial-") for path in out.parent.iterdir())
    run_cli(*arguments)
    assert list(out.parent.iterdir()) == [out]
    assert (load(out).metadata.rows if command == "train" else len(pd.read_csv(out))) == 200


def test_only_abandoned_directories_are_removed(tmp_path):
    names = ["oxl-partial-notes", "oxl-partial-000000-1-recent", "oxl-partial-000000-1-old"]
    for name in names:
        (tmp_path / name).mkdir()
    for name in names[::2]:
        os.utime(tmp_path / name, (0, 0))
    with paths.create_temporary_directory(tmp_path) as live:
        paths.remove_abandoned_directories(tmp_path)
        assert {path.name for path in tmp_path.iterdir()} == {live.name, *names[:2]}


@pytest.mark.parametrize("move_count", range(3))
def test_a_partly_published_site_has_no_front_page(tmp_path, monkeypatch, move_count):
    site, out = tmp_path / "site", tmp_path / "out"
    for directory, names in ((site, [".buildinfo", "index.html", "z.html"]), (out, ["CNAME"])):
        directory.mkdir()
        for name in names:
            (directory / name).write_text("old")
    publish_site(site, out)
    (site / "z.html").write_text("new")
    moves, replace = iter(range(move_count)), Path.replace
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Path, "replace", lambda *arguments: (next(moves), replace(*arguments)))
        publish_site(site, out)
    assert not (out / "index.html").exists()
    publish_site(site, out)
    assert {path.name for path in out.iterdir()} == {".buildinfo", "index.html", "z.html", "CNAME"}
    assert (out / "z.html").read_text() == "new"


@pytest.mark.slow
def test_a_build_after_an_interrupted_one_rewrites_truncated_files(short_book, committed_store):
    (short_book / "_toc.yml").write_text("format: jb-book\nroot: notebooks/data\n")
    script = book.build().parent / "_static" / "vega.js"
    content = script.read_bytes()
    (stage,) = (paths.get_cache_directory() / "builds").glob("*/source")
    (stage / ".complete").unlink()
    (stage / "offered" / "vega.js").write_bytes(content[:100])
    book.build(["data"])
    assert script.read_bytes() == content
