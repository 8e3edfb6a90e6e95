import ast
import html
import re

import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from oxl import OxlError, book, paths
from oxl.analysis.uncertainty import Estimate, bootstrap_roc_auc
from oxl.book import advising, executing
from oxl.classifier import sources
from oxl.display.page import Html
from oxl.experiments import Study, obtain
from oxl.files import Options, read, readers
from oxl.notebook import Parameters
from oxl.training.stacking import Member

SCRIPT = "<script>alert(1)</script> *ist Müll* ist Müll @anna u/anna"
CHAPTER = executing.load_notebook(paths.get_source_directory() / advising.CHAPTER)
CODE_CELLS = [cell for cell in CHAPTER.cells if cell.cell_type == "code"]


def make_comments(row_count):
    """The last row is offensive, but labelled as harmless."""
    return pd.DataFrame(
        [*toy.rows("toy-de")[: row_count - 1], (SCRIPT, "NOT")], columns=["text", "label"]
    )


def load_cell(marker, **variables):
    """Execute the chapter's cell that contains `marker`, and return its namespace."""
    namespace = {"np": np, "pd": pd, "Estimate": Estimate, "bootstrap_roc_auc": bootstrap_roc_auc}
    (source,) = (cell.source for cell in CODE_CELLS if marker in cell.source)
    exec(source, namespace := namespace | variables)
    return namespace


extrapolate_gain = load_cell("def extrapolate_gain")["extrapolate_gain"]


@pytest.fixture
def run_chapter(tiny_encoder_path, tmp_path, monkeypatch):
    """Executes the chapter in this process, so that patches apply. Returns variables and HTML."""

    def execute_cells(comments, stop_tag=None):
        comments.to_csv(tmp_path / "comments.csv", index=False)
        namespace, outputs = {}, []
        monkeypatch.setattr("IPython.display.display", outputs.append)
        for cell in CODE_CELLS:
            if stop_tag in cell.metadata.get("tags", ()):
                break
            module = ast.parse(cell.source)
            last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
            exec(ast.unparse(module), namespace)
            namespace["MAX_SEED_COUNT"] = 1
            outputs.append(last and eval(ast.unparse(last), namespace))
            if "parameters" in cell.metadata.get("tags", ()):
                namespace["file"] = str(tmp_path / "comments.csv")
                namespace["cheap_encoder"] = tiny_encoder_path
        return namespace, [output.html for output in outputs if isinstance(output, Html)]

    return execute_cells


@pytest.mark.slow
def test_advise_writes_one_page_in_which_texts_stay_text(tiny_encoder_path, run_cli, tmp_path):
    file = tmp_path / 'my "<b>" file.csv'
    make_comments(60).replace({"OFF": "grim", "NOT": "fin"}).to_csv(file, index=False)
    options = ["--out", tmp_path / "out", "--encoder", tiny_encoder_path]
    assert "--offensive" in run_cli("advise", file, *options, fails=True).stderr
    assert not (tmp_path / "out").exists()
    stderr = run_cli("advise", file, *options, "--offensive", "grim").stderr
    assert stderr.index("'grim' is offensive") < stderr.index("Cross-validating")
    (page,) = (tmp_path / "out").iterdir()
    text = page.read_text(encoding="utf-8")
    assert html.escape(SCRIPT.replace("anna", "••••")) in text
    assert not re.search(r"<script|<b>|<link|<a |src=", text)
    assert all(part in text for part in ("<svg", "oxl train", "--offensive=grim", "Not measured"))
    for absent in ("Exercises", "{term}", "build_members", str(tmp_path.parents[0])):
        assert absent not in text


@pytest.mark.slow
def test_advise_on_a_file_with_no_labels_gives_the_commands_and_no_score(tmp_path):
    text = book.advise(make_comments(20)[["text"]], tmp_path).read_text(encoding="utf-8")
    assert all(part in text for part in ("--zero-shot", "oxl select", "oxl data fetch en"))
    assert "macro-F1" not in text


@pytest.mark.parametrize("label_count", [0, 1, 10])
def test_with_few_labels_the_chapter_lists_unlabelled_rows_and_stops(
    run_chapter, monkeypatch, label_count
):
    monkeypatch.setattr(sources, "LANGUAGES", ("toy-en",))
    comments = make_comments(label_count + 6)
    comments.loc[label_count:, "label"] = None
    chapter, (page,) = run_chapter(comments, stop_tag="needs-labels")
    assert chapter["has_few_labels"]
    assert page.count("oxl-quote") == 6
    assert html.escape(SCRIPT.replace("anna", "••••")) in page
    assert ("--zero-shot" in page) == (label_count == 0)


def test_a_data_frame_reaches_the_notebook_with_its_rows_and_their_numbers(tmp_path):
    frame = make_comments(60)
    frame.iloc[3], frame.iloc[5, 0] = None, None
    saved = read(
        advising._write_json_lines(readers.open_table(frame, Options()), tmp_path / "rows.jsonl")
    )
    assert saved.rows.equals(read(frame).rows)
    assert saved.left_out == {6: "no text"}


def test_advise_does_not_overwrite_another_page(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(OxlError, match="is not advice"):
        book.advise(make_comments(60), tmp_path)


def test_the_chapter_measures_transfer_and_finds_a_wrong_label(run_chapter, monkeypatch):
    monkeypatch.setattr(sources, "LANGUAGES", ("toy-en", "toy-de"))
    chapter, outputs = run_chapter(make_comments(80))
    assert chapter["used_sources"] == ["toy-en"]
    assert "some of these texts: German" in "".join(outputs)
    assert chapter["suspects"].index[0] == 79
    assert "extrapolation" in outputs[-1]

    gains, rows = chapter["gains"], chapter["rows"]
    assert list(gains.index) == [16, 32, 64]
    folds = [fold for _, fold in rows.groupby("fold/0")]
    for size, gain in gains.iterrows():
        before, after = (
            np.mean([roc_auc_score(fold["label"], fold[f"{system}/{size}/0"]) for fold in folds])
            for system in ("alone", "transfer")
        )
        assert gain["ROC AUC gain"].difference.value == pytest.approx(after - before, abs=0.03)
        collapsed_count = sum((fold[f"alone/{size}/0"] > 0).nunique() == 1 for fold in folds)
        assert gain["Collapsed, target only"] == f"{collapsed_count} of 5"
    assert list(chapter["f1"]["recipe-default"].index) == [16, 32, 64]
    assert chapter["zero_shot"].index[-1] == "`oxl train --zero-shot`"
    (table,) = (output for output in outputs if "ROC AUC gain" in output)
    assert all("test sample only" in output for output in (table, outputs[-1]))

    monkeypatch.delattr(Member, "score_rows")
    assert run_chapter(make_comments(80))[0]["rows"].equals(rows)


def test_a_shifted_threshold_collapses_a_run_and_keeps_its_roc_auc():
    labels, folds = np.arange(100) % 2, np.arange(100) // 20
    rows = pd.DataFrame({"fold/0": folds, "alone/16/0": labels - 0.5 - 9 * (folds < 2)})
    chapter = load_cell("def estimate_roc_auc", rows=rows, labels=labels)
    assert chapter["estimate_roc_auc"](["alone/16/0"]).value == 1
    assert chapter["format_collapsed_count"](["alone/16/0"]) == "2 of 5"


def test_with_a_rare_class_the_answer_has_its_count_and_no_score(run_chapter):
    comments = pd.DataFrame(toy.rows("toy-en"), columns=["text", "label"]).groupby("label")
    _, outputs = run_chapter(
        pd.concat([comments.get_group("NOT")[:98], comments.get_group("OFF")[:2]])
    )
    assert "Too few offensive texts for a held-out estimate: 2," in outputs[-1]
    assert "macro-F1" not in outputs[-1]


@given(st.floats(0.05, 0.6), st.floats(0.5, 1))
def test_the_extrapolation_continues_a_power_law(error, error_ratio):
    scores = 1 - error * error_ratio ** np.arange(5)
    gain = extrapolate_gain([Estimate(score, np.full(9, score)) for score in scores[:4]])
    assert [gain.value, *gain.interval] == pytest.approx([scores[4] - scores[3]] * 3, abs=1e-9)


def test_an_irregular_curve_widens_the_extrapolation():
    gain = extrapolate_gain(
        [Estimate(score, np.full(90, score)) for score in (0.6, 0.7, 0.69, 0.75)]
    )
    assert gain.interval[0] < 0 < gain.value < gain.interval[1]


def test_a_file_is_a_target_like_any_corpus(tiny_encoder_path, tmp_path):
    make_comments(200).to_excel(tmp_path / "Mine.xlsx", index=False)
    options = {
        "encoder": tiny_encoder_path,
        "languages": "[toy-en, toy-hr]",
        "seeds": [0],
        "sizes": [16, 256],
    }
    study = Parameters.parse_options(options | {"targets": f"[{tmp_path}/Mine.xlsx]"})
    (target,) = study.targets
    assert (study.languages, study.sizes) == (("toy-en", "toy-hr", target), ("16",))
    assert Study.parse_options(options | {"targets": [target]}).runs() == study.runs()
    (result,) = obtain(study.cell(target, "LOO", "100%"))
    assert (result.n_train, len(result.probabilities())) == (160, 20)
