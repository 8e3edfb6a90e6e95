import json
import shutil
import subprocess
from pathlib import Path

import nbformat
import papermill
import pytest
import torch
from conftest import ROOT
from torch.nn.functional import cross_entropy

from oxl import OxlError, encoders
from oxl.lab import checks, workspace

LANGUAGES = {"source": "toy-en", "target": "toy-de"}
FAST = {"seeds": [0], "settings": {"min_steps": 20, "layer": 1}}


def execute_notebook(path, parameters=None):
    """Return the outputs as one JSON string."""
    notebook = papermill.execute_notebook(
        path, None, parameters, cwd=path.parent, progress_bar=False
    )
    return json.dumps([cell.get("outputs") for cell in notebook.cells])


def read_parameters(directory):
    namespace = {}
    exec(nbformat.read(directory / workspace.NOTEBOOK, 4).cells[1].source, {}, namespace)
    return namespace


@pytest.fixture
def prepared_notebook(tiny_encoder_path, tmp_path, monkeypatch):
    """The lab in a prepared copy, which alone has the corpora and an encoder named `minilm`."""
    with monkeypatch.context() as online:
        online.setitem(encoders.KNOWN, "minilm", encoders.EncoderSpec(tiny_encoder_path))
        directory = workspace.prepare_offline(tmp_path / "lab", LANGUAGES | FAST)
    monkeypatch.setenv("OXL_DATA", str(tmp_path / "missing"))
    return directory / workspace.NOTEBOOK


@pytest.mark.slow
def test_a_prepared_lab_runs_offline_with_and_without_its_solutions(prepared_notebook):
    unsolved = execute_notebook(prepared_notebook)
    assert unsolved.count("Not answered yet") == 6
    assert "<svg" in unsolved
    shutil.copy(ROOT / workspace.NOTEBOOK, prepared_notebook)
    solved = execute_notebook(prepared_notebook, LANGUAGES | FAST)
    assert solved.count("<strong>Correct.") == 6
    assert '"stderr"' not in solved


@pytest.mark.slow
def test_a_lab_copy_from_an_earlier_release_still_runs(prepared_notebook):
    shutil.copy(Path(__file__).with_name("lab-0.1.0.ipynb"), prepared_notebook)
    outputs = execute_notebook(prepared_notebook, LANGUAGES | FAST)
    assert outputs.count("<strong>Correct.") == 4
    assert "<svg" in outputs
    assert "<table" in outputs


@pytest.mark.slow
def test_prepare_takes_parameters_and_the_copy_can_be_moved(
    tiny_encoder_path, run_cli, tmp_path, monkeypatch
):
    parameters = {
        "source": "toy-hr",
        "target": "toy-en",
        "encoder": tiny_encoder_path,
        "seeds": "[4]",
    }
    parameters["settings"] = "{min_steps: 20}"
    options = [word for pair in parameters.items() for word in ("-p", *pair)]
    assert "needs --prepare" in run_cli("lab", tmp_path / "lab", *options, fails=True).stderr
    run_cli("lab", tmp_path / "lab", "--prepare", *options)
    directory = (tmp_path / "lab").rename(tmp_path / "moved")
    assert read_parameters(directory)["encoder"].startswith("../encoders/")
    monkeypatch.setenv("OXL_DATA", str(tmp_path / "missing"))
    outputs = execute_notebook(directory / workspace.NOTEBOOK)
    assert "Croatian (toy-hr)" in outputs
    assert "1 seed" in outputs


def test_preparing_again_changes_only_the_given_parameters(tiny_encoder_path, tmp_path):
    directory = workspace.prepare_offline(
        tmp_path / "lab", LANGUAGES | {"encoder": tiny_encoder_path}
    )
    before = read_parameters(directory)
    notebook = nbformat.read(directory / workspace.NOTEBOOK, 4)
    notebook.cells[1].source = f"# Čaša's copy\n{notebook.cells[1].source}"
    notebook.cells.append(nbformat.v4.new_code_cell("my_work = 1"))
    nbformat.write(notebook, directory / workspace.NOTEBOOK)

    workspace.prepare_offline(directory, {"target": "toy-hr"})
    assert read_parameters(directory) == before | {"target": "toy-hr"}
    cells = nbformat.read(directory / workspace.NOTEBOOK, 4).cells
    assert cells[1].source == notebook.cells[1].source.replace("toy-de", "toy-hr")
    assert cells[2:] == notebook.cells[2:]
    assert (directory / "corpora" / "toy-hr" / "all.tsv").exists()
    assert len(list((directory / "encoders").iterdir())) == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"recipe": "finetune"}, "Unknown parameter 'recipe'"),
        ({"target": "xx"}, "Unknown corpus 'xx'"),
        ({"target": "en"}, "must differ"),
        ({"settings": "{epoch: 2}"}, "epoch"),
    ],
)
def test_a_bad_parameter_is_refused_before_the_copy_is_created(tmp_path, parameters, message):
    with pytest.raises(OxlError, match=message):
        workspace.prepare_offline(tmp_path / "lab", parameters)
    assert not (tmp_path / "lab").exists()


def test_a_file_is_refused_as_the_target(toy_catalogue, tmp_path):
    path = shutil.copy(toy_catalogue.parent / "toy-de" / "all.tsv", tmp_path)
    with pytest.raises(OxlError, match="not files"):
        workspace.prepare_offline(tmp_path / "lab", {"source": "toy-en", "target": path})


def test_opening_the_lab_keeps_a_students_work(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(subprocess, "call", calls.append)
    workspace.launch_jupyterlab(tmp_path / "lab")
    path = tmp_path / "lab" / workspace.NOTEBOOK
    assert nbformat.read(path, 4).metadata.kernelspec.name == "python3"
    path.write_text("my work")
    workspace.launch_jupyterlab(tmp_path / "lab")
    assert path.read_text() == "my work"
    assert [command[-1] for command in calls] == [str(path)] * 2


@pytest.mark.parametrize(
    ("check", "incorrect_function"),
    [
        (checks.macro_f1, lambda gold, predicted: (gold == predicted).mean()),
        (checks.macro_f1, lambda gold, predicted: 1 / 0),
        (checks.macro_f1, lambda gold, predicted: "0.8"),
        (
            checks.tokens_a_word,
            lambda texts, tokenize: sum(len(tokenize(t)) / len(t.split()) for t in texts) / 2,
        ),
        (checks.labels_needed, lambda curve, level: next(n for n in curve if curve[n] > level)),
        (checks.worst_errors, lambda scores, gold, count: abs(scores - gold).argsort()[:count]),
    ],
)
def test_a_check_rejects_a_common_mistake(check, incorrect_function):
    assert "Not yet" in check(incorrect_function).html


@pytest.mark.parametrize(
    ("operations", "expected"),
    [
        ("backward step zero_grad", "Correct"),
        ("zero_grad backward step", "Correct"),
        ("backward step", "<code>zero_grad"),
        ("backward zero_grad step", "<code>backward"),
        ("step zero_grad", "<code>backward"),
    ],
)
def test_the_step_check_names_the_missing_operation(operations, expected):
    def train_step(model, optimizer, vectors, labels):
        loss = cross_entropy(model(vectors), labels)
        for name in operations.split():
            getattr(loss if name == "backward" else optimizer, name)()
        return loss

    assert expected in checks.train_step(train_step).html


@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        (None, "Correct"),
        ("swapped stages", "batches 1 to 3"),
        ("new model", "the model that you were given"),
        ("shared optimizer", "one new optimizer for each stage"),
    ],
)
def test_the_schedule_check_names_the_mistake(mistake, expected):
    def train_two_stages(model, source, target, create_optimizer, train_step):
        optimizer = None
        for batches in (target, source) if mistake == "swapped stages" else (source, target):
            model = torch.nn.Linear(1, 2) if mistake == "new model" else model
            if mistake != "shared optimizer" or optimizer is None:
                optimizer = create_optimizer(model)
            for batch in batches:
                train_step(model, optimizer, *batch)
        return model

    assert expected in checks.train_two_stages(train_two_stages).html
