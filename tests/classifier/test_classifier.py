import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from oxl import OxlError, metrics, paths
from oxl.classifier import load, predict, sources, train, write_csv
from oxl.corpora import splits
from oxl.experiments import Run, obtain
from oxl.experiments.executor import JobExecutor
from oxl.files import read
from oxl.training import calibration
from oxl.training.stacking import Member
from oxl.training.svm import CharacterSvm

FRAME = pd.DataFrame(toy.rows("toy-de"), columns=["text", "label"])
UNSEEN = [*FRAME["text"][-40:], "Čaša možda Müll", "", "x " * 2000]
FORMAT_1_DIRECTORY = Path(__file__).parent / "format-1"


@pytest.fixture
def svm():
    return train(FRAME[:100], recipe="svm")


@pytest.mark.parametrize("recipe", ["svm", "probe", "stack", "finetune"])
def test_a_saved_model_gives_the_same_probabilities_without_the_original_encoder(
    tiny_encoder_path, tmp_path, recipe
):
    copy = shutil.copytree(tiny_encoder_path, tmp_path / "encoder")
    options = {} if recipe == "svm" else {"encoder": copy, "epochs": 1}
    model = train(FRAME[:200], tmp_path / "model", recipe, **options)
    shutil.rmtree(copy)
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    assert np.array_equal(load(moved).probabilities(UNSEEN), model.probabilities(UNSEEN))
    assert {file.suffix for file in moved.rglob("*.*")} <= {".json", ".safetensors", ".md"}
    assert f"`{recipe}`" in (moved / "README.md").read_text()
    if recipe in ("svm", "stack"):
        assert (model.predict(UNSEEN[:40]) == (FRAME["label"][-40:] == "OFF")).all()


@pytest.mark.parametrize(("version", "recipe"), [(1, "stack"), (1, "finetune"), (2, "stack")])
def test_models_in_earlier_formats_give_the_recorded_probabilities(tmp_path, version, recipe):
    """Format 2 changed only the manifest, so its model reuses the weights of format 1."""
    directory = shutil.copytree(FORMAT_1_DIRECTORY / recipe, tmp_path / "model")
    if version == 2:
        shutil.copy(Path(__file__).parent / f"format-2-{recipe}.json", directory / "oxl-model.json")
    expected = json.loads((FORMAT_1_DIRECTORY / "expected.json").read_bytes())[recipe]
    actual = load(directory).probabilities(list(expected))
    assert actual == pytest.approx(list(expected.values()), abs=1e-3)


def test_the_default_starts_from_the_sources_on_disk_that_do_not_overlap_the_file(
    tiny_encoder_path, monkeypatch, caplog
):
    assert not train(FRAME[:60], encoder=tiny_encoder_path).metadata.sources
    assert "oxl data fetch en de ar hr" in caplog.text
    monkeypatch.setattr(sources, "LANGUAGES", ("toy-en", "toy-de", "hr"))
    default, alone = (
        train(FRAME[:60], recipe=r, encoder=tiny_encoder_path) for r in (None, "stack")
    )
    assert (list(default.metadata.sources), alone.metadata.sources) == (["toy-en"], {})
    assert "after the corpora toy-en" in repr(default)
    assert not np.allclose(
        *(model.members[0].decision_function(UNSEEN) for model in (default, alone))
    )


def test_a_short_text_does_not_count_as_overlap(monkeypatch):
    long = "a sentence that only one person wrote"
    monkeypatch.setattr(sources, "load_texts", lambda split: ["LOL", long])
    for text, expected in (("lol", ["toy-en"]), (long, [])):
        data = read(FRAME[:60].assign(text=[text] * 5 + list(FRAME["text"][5:60])))
        assert sources.exclude_overlapping_corpora(["toy-en"], data) == expected


def test_a_head_is_trained_once_and_stays_out_of_the_store(tiny_encoder_path, monkeypatch):
    first = sources.load_head_weights(tiny_encoder_path, ["toy-en"])
    monkeypatch.delattr(JobExecutor, "_fit")
    assert all(
        first[name].equal(cached)
        for name, cached in sources.load_head_weights(tiny_encoder_path, ["toy-en"]).items()
    )
    assert not list(paths.get_user_store_directory().rglob("*.parquet"))


def test_a_stack_in_the_book_is_what_train_makes(tiny_encoder_path):
    (result,) = obtain([Run(recipe="stack", encoder=tiny_encoder_path, target="toy-en")])
    rows = splits("toy-en")
    model = train(rows["train"], recipe="stack", encoder=tiny_encoder_path)
    assert result.provenance["threshold"] == model.threshold
    shifted = special.logit(model.probabilities(rows["test"]["text"])) - special.logit(
        model.threshold
    )
    assert result.probabilities()[:, 1] == pytest.approx(special.expit(shifted), abs=1e-3)


def test_duplicates_do_not_inflate_the_held_out_score():
    noise = FRAME[:80].assign(label=np.random.default_rng(0).integers(2, size=80))
    assert train(pd.concat([noise] * 5), recipe="svm").metadata.held_out_f1 < 0.62


@pytest.mark.parametrize("offensive", [1, 2, 49])
def test_fifty_rows_with_both_classes_are_enough(offensive):
    model = train(FRAME[:50].assign(label=np.arange(50) < offensive), recipe="svm")
    assert model.probabilities(UNSEEN).mean() == pytest.approx(offensive / 50, abs=0.1)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 1)), min_size=1), st.integers(0, 9))
def test_folds_hold_each_row_once_and_each_group_whole(rows, seed):
    groups, labels = np.array(rows).T
    folds = calibration.split_folds(groups, labels, seed)
    assert sorted(np.concatenate(folds)) == list(range(len(rows)))
    assert sum(len(set(groups[fold])) for fold in folds) == len(set(groups))


def test_calibration_finds_the_true_probabilities_and_a_better_threshold():
    random = np.random.default_rng(0)
    signal = random.normal(size=20_000)
    truth = special.expit(1.5 * signal - 2.5)
    labels = (random.random(len(truth)) < truth).astype(int)
    scores = np.column_stack([7 * signal + 3, -signal])
    fitted = calibration.fit_calibration(scores, labels)
    assert np.abs(fitted.predict_proba(scores) - truth).mean() < 0.01
    assert fitted.weights[1] == 0
    f1 = [
        metrics.macro_f1(metrics.confusion(labels, truth > t, 2)) for t in (fitted.threshold, 0.5)
    ]
    assert f1[0] > f1[1] + 0.02


def test_the_exported_svm_matches_its_estimator():
    data, rows = read(FRAME[:120]), np.arange(100)
    member = Member.from_recipe("svm", data)
    estimator = member.fit(rows, seed=0)
    margins = estimator.export_model().decision_function(data.texts)
    assert margins == pytest.approx(estimator.decision_function(member.examples.inputs))
    probabilities = estimator.predict_proba(member.examples.inputs)
    assert special.expit(margins) == pytest.approx(probabilities[:, 1])


@pytest.mark.parametrize(("label", "expected"), [(0, -1), (1, 1)])
def test_an_svm_fitted_on_one_class_has_a_finite_margin(label, expected):
    data = read(FRAME[:60])
    rows = np.flatnonzero(data.labels == label)
    assert set(Member.from_recipe("svm", data).score_rows(rows, np.arange(60), 0)) == {expected}


def test_predict_keeps_every_row_and_writes_no_formula(svm, run_cli, tmp_path):
    svm.save(tmp_path / "model")
    header = ["=id", "Tweet", "score", "prediction"]
    rows = [["007", "=1+1 ist Müll", "-0.5", "x"], ["2", "", "+3", ""], ["3", "@du\nNA", "-", "1"]]
    toy.write_table(tmp_path / "new.csv", [header, *rows, ["4"]], delimiter=";")
    printed = run_cli("predict", tmp_path / "model", tmp_path / "new.csv").stdout
    first, *actual = csv.reader(io.StringIO(printed))
    assert first == ["'=id", "Tweet", "score", "earlier_prediction", "probability", "prediction"]
    assert [row[:4] for row in actual] == [
        ["007", "'=1+1 ist Müll", "-0.5", "x"],
        ["2", "", "+3", ""],
        ["3", "'@du\nNA", "'-", "1"],
        ["4", "", "", ""],
    ]
    expected = svm.probabilities([row[1] for row in rows] + [""])
    assert [float(row[4]) for row in actual] == pytest.approx(expected, abs=1e-6)
    assert [int(row[5]) for row in actual] == (expected >= svm.threshold).tolist()


def test_predict_streams_in_order(svm, monkeypatch, tmp_path):
    monkeypatch.setattr("oxl.classifier.inference.CHUNK_SIZE", 7)
    chunk_sizes, original = [], CharacterSvm.decision_function
    monkeypatch.setattr(
        CharacterSvm,
        "decision_function",
        lambda self, texts: chunk_sizes.append(len(texts)) or original(self, texts),
    )
    (tmp_path / "new.txt").write_text("\n".join(["text", *FRAME["text"][:30]]), encoding="utf-8")
    actual = predict(svm, tmp_path / "new.txt")
    assert chunk_sizes == [7, 7, 7, 7, 2]
    assert actual["text"].tolist() == FRAME["text"][:30].tolist()
    assert actual["probability"].tolist() == svm.probabilities(actual["text"]).tolist()


@pytest.mark.parametrize(
    "lines",
    [
        ["Das ist doof", "Na, das hilft", "Ja, gut so, danke", '"Nett" ist anders', "Ach, ja"],
        ["Na, das hilft", "Ja, gut so"],
        ["Müll", "ein Kommentar; noch einer", "es kostet 8,00 Euro", "text"],
        ["Sehr nett", "Kommentar", "Das hilft"],
        ["Sehr nett", "Note, 1", "Platz, 2", "Folge, 3"],
    ],
)
def test_a_file_of_one_text_a_line_keeps_each_line_whole(svm, tmp_path, lines):
    (tmp_path / "new.txt").write_text("\n".join(lines), encoding="utf-8")
    assert predict(svm, tmp_path / "new.txt").iloc[:, 0].tolist() == lines


def test_lines_that_could_be_columns_are_rejected(svm, tmp_path):
    (tmp_path / "new.txt").write_text("Na ja,das hilft\nJa gut,so ist es")
    with pytest.raises(OxlError, match=r"--header 0.*--separator none"):
        predict(svm, tmp_path / "new.txt")
    assert len(predict(svm, tmp_path / "new.txt", header=0, separator="none")) == 2


def test_predict_scores_the_column_that_the_model_was_trained_on(tmp_path, caplog):
    frame = FRAME[:100].rename(columns={"text": "Antwort"}).assign(text="Der Artikel von heute")
    train(frame, tmp_path / "model", "svm", text="antwort")
    frame.to_csv(path := tmp_path / "new.csv", index=False)
    expected = (frame["label"] == "OFF").tolist()
    assert predict(tmp_path / "model", path)["prediction"].tolist() == expected
    assert predict(tmp_path / "model", path, text="text")["probability"].nunique() == 1
    assert predict(tmp_path / "model", FRAME[:100])["prediction"].tolist() == expected
    assert "has no column 'Antwort'" in caplog.text


def test_train_logs_the_columns_and_the_mapping_before_training(monkeypatch, caplog):
    monkeypatch.setattr("oxl.classifier.pipeline.build_members", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(FRAME[:60].assign(label=[0] * 15 + [1] * 45), recipe="svm")
    printed = caplog.text
    assert "column 'text', labels in 'label'" in printed
    assert "'1' is offensive: 45 rows\n  '0' is harmless: 15 rows" in printed


def test_a_data_frame_keeps_its_index_and_types(svm):
    frame = pd.DataFrame({"comment": ["ist Müll", None], "n": [1.5, None]}, index=["a", "b"])
    actual = predict(svm, frame)
    pd.testing.assert_frame_equal(actual[["comment", "n"]], frame)
    assert actual["prediction"].tolist() == svm.predict(["ist Müll", ""]).tolist()


def test_a_malformed_row_late_in_a_file_writes_nothing(svm, tmp_path):
    (tmp_path / "new.csv").write_text("id,text\n" + "1,fine\n" * 3000 + "2,one,too many\n")
    with pytest.raises(OxlError, match="line 3002 has 3 columns"):
        write_csv(svm, tmp_path / "new.csv", out := io.StringIO())
    assert not out.getvalue()


def test_a_model_is_written_atomically_and_overwrites_nothing(svm, tmp_path, monkeypatch, run_cli):
    (out := tmp_path / "out").mkdir()
    (out / "thesis.txt").write_text("mine")
    FRAME.to_csv(tmp_path / "c.csv")
    assert "already exists" in run_cli("train", tmp_path / "c.csv", "--out", out, fails=True).stderr
    monkeypatch.setattr("oxl.classifier.serialization.format_model_card", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        svm.save(out / "model")
    assert [file.name for file in out.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("oxl-model.json", '{"format": 99}', "Upgrade oxl"),
        ("oxl-model.json", "[", "corrupt"),
        ("member-0/heads.safetensors", "", "corrupt"),
        ("member-1/ngrams.json", '["ab"]', "corrupt"),
    ],
)
def test_a_corrupt_or_newer_model_is_rejected(tmp_path, file, content, message):
    (shutil.copytree(FORMAT_1_DIRECTORY / "stack", tmp_path / "model") / file).write_text(content)
    with pytest.raises(OxlError, match=message):
        load(tmp_path / "model")


def test_a_model_cannot_name_code_to_load(tmp_path):
    path = (
        shutil.copytree(FORMAT_1_DIRECTORY / "stack", tmp_path / "model") / "member-0/config.json"
    )
    named = {"attn_implementation": "some/kernel", "auto_map": {"AutoModel": "own.Model"}}
    path.write_text(json.dumps(json.loads(path.read_text()) | named))
    path.with_name("own.py").write_text("raise SystemExit('the model ran code')")
    model = load(tmp_path / "model").members[0].states.model
    assert model.config._attn_implementation == "sdpa"


def test_pickled_weights_are_not_loaded(tmp_path):
    import safetensors.torch
    import torch

    weights = (
        shutil.copytree(FORMAT_1_DIRECTORY / "stack", tmp_path / "model")
        / "member-0/model.safetensors"
    )
    torch.save(safetensors.torch.load_file(weights), weights.with_name("pytorch_model.bin"))
    weights.unlink()
    with pytest.raises(OxlError, match="corrupt"):
        load(tmp_path / "model")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "forest"}, "Bad option 'recipe'"),
        ({"recipe": "svm", "epochs": 2}, "no epochs"),
        ({"epochs": 0}, "Bad option 'epochs'"),
        ({"column": "x"}, "Unknown option 'column'"),
        ({"encoder": "no/such"}, "cannot be loaded"),
    ],
)
def test_a_bad_option_leaves_no_directory(tmp_path, options, message):
    with pytest.raises(OxlError, match=message):
        train(FRAME, tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


def test_the_svm_recipe_trains_and_predicts_without_torch(tmp_path, monkeypatch, run_cli):
    (tmp_path / "torch.py").write_text("raise SystemExit('the svm recipe imported torch')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    FRAME[:60].to_csv(path := tmp_path / "c.csv", index=False)
    process = run_cli("train", path, "--recipe", "svm", "--out", tmp_path / "model")
    assert "60 usable rows" in process.stderr
    assert len(run_cli("predict", tmp_path / "model", path).stdout.splitlines()) == 61
