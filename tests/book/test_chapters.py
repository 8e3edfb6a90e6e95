"""The form of every notebook, and the chapters on transfer with other parameters."""

import html
import json
import re

import nbformat
import pytest
import toy
from conftest import ROOT
from notebook_cells import render_chapter

from oxl import OxlError, book
from oxl.analysis.results import compute_gains, load_results
from oxl.book.contents import list_pages
from oxl.display.formatting import format_difference
from oxl.experiments import Store, Study

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
WITHOUT_EXERCISES = {"introduction", "explorer", "teaching", "precision_recall", "tuning", "status"}
HIDDEN_TAGS = {"hide-input", "hide-cell", "remove-input", "remove-cell"}
HUNGER = ROOT / "notebooks" / "hunger.ipynb"


def get_output(notebook, tag):
    (cell,) = (cell for cell in notebook.cells if tag in cell.metadata.get("tags", ()))
    return html.unescape("".join(output.data["text/html"] for output in cell.outputs))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_a_clean_chapter(path):
    notebook = nbformat.read(path, 4)
    tags = [tag for cell in notebook.cells for tag in cell.metadata.get("tags", ())]
    assert tags.count("parameters") == 1
    assert tags.count("answer") == (path.stem != "lab")
    assert tags.count("solution") >= 2 * (path.stem not in WITHOUT_EXERCISES)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    assert path.relative_to(ROOT) in list_pages(ROOT)


def test_at_most_a_quarter_of_the_visible_code_cells_are_short():
    line_counts = [
        len(cell.source.splitlines())
        for path in NOTEBOOKS
        for cell in nbformat.read(path, 4).cells
        if cell.cell_type == "code"
        and not {*HIDDEN_TAGS, "parameters"} & set(cell.metadata.get("tags", ()))
    ]
    assert sum(count <= 2 for count in line_counts) <= len(line_counts) / 4


@pytest.mark.slow
def test_papermill_trains_only_a_new_seed_and_the_page_follows(
    tiny_encoder_path, run_cli, tmp_path
):
    parameters = {"encoder": tiny_encoder_path, "languages": "[toy-en, toy-de, toy-hr]"}
    parameters |= {"targets": "[toy-de]", "sizes": "[16, 10%, 100%]", "settings": "{min_steps: 20}"}

    def run_papermill(seeds):
        pairs = (parameters | {"seeds": seeds}).items()
        options = [word for pair in pairs for word in ("-p", *pair)]
        stderr = run_cli(HUNGER, tmp_path / "out.ipynb", *options, module="papermill").stderr
        return stderr, nbformat.read(tmp_path / "out.ipynb", 4)

    _, before = run_papermill("[0]")
    stderr, after = run_papermill("[0,1]")
    assert re.search(r"Training 16 missing runs of 33 on .* about \d+ ", stderr)
    assert "16/16" in stderr
    assert "test sample only" in get_output(before, "answer")
    assert "2 seeds." in get_output(after, "answer")
    paths = [re.findall(r'<path d=\\"M[^"]+', json.dumps(page)) for page in (before, after)]
    assert paths[0] != paths[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("seed", "1", "Unknown parameter 'seed'"), ("seeds", "many", "Bad parameter 'seeds'")],
)
def test_a_bad_parameter_is_refused_by_name(run_cli, tmp_path, name, value, message):
    process = run_cli(HUNGER, tmp_path / "out", "-p", name, value, module="papermill", fails=True)
    assert message in process.stderr
    with pytest.raises(OxlError, match=message):
        book.build(parameters={name: value}, out=tmp_path / "site")
    assert Store().list_trained_keys() == set()


@pytest.mark.slow
def test_each_fine_tuned_gain_comes_with_roc_auc_and_collapsed_runs(site, committed_store):
    study = Study(recipe="finetune", encoder="mbert")
    gains = compute_gains(load_results([study], ["10%"], ["none", "LOO"], train=False))
    assert sum(cell.collapsed for cell in gains["before"]) > 0
    for name in ("introduction", "hunger"):
        page = html.unescape((site / "notebooks" / f"{name}.html").read_text()).replace("\xa0", " ")
        for row in gains.itertuples():
            assert format_difference(row.gain) in page
            assert format_difference(row.roc_auc_gain) in page
            assert f"<td>{row.before.collapsed} of {row.seed_count}</td>" in page


@pytest.mark.slow
def test_a_chapter_with_no_runs_stops_and_gives_the_command(committed_store):
    parameters = {"recipe": "finetune", "encoder": "csebert", "compare_with": ["bert-en"]}
    page = render_chapter("encoders", **parameters, targets=["hr"])
    assert "oxl run transfer -p recipe finetune -p encoder csebert" in page
    assert "<table" not in page
    assert Store().list_trained_keys() == set()


@pytest.mark.slow
def test_a_chapter_shows_the_stored_encoders_and_names_the_missing_one(committed_store):
    page = render_chapter("encoders", compare_with=["csebert", "minilm"], targets=["hr"])
    assert "-p encoder csebert" in page
    assert "Each model minus <code>probe on mbert" in page


@pytest.mark.slow
def test_the_chapters_take_other_encoders_and_corpora(tiny_encoder_path, tmp_path):
    parameters = {
        "encoder": tiny_encoder_path,
        "compare_with": [toy.write_encoder(tmp_path / "crosloengual", "xlm-roberta")],
        "languages": ["toy-en", "toy-hr"],
        "targets": ["toy-hr"],
        "seeds": [0],
        "sizes": [16],
        "settings": {"min_steps": 20},
        "train_missing": True,
    }
    for name in ("encoders", "monolingual", "precision_recall"):
        assert "crosloengual@" in render_chapter(name, **parameters)
    for name in ("introduction", "transfer"):
        assert "test sample only" in render_chapter(name, **parameters)
