import csv
import io

import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from oxl import OxlError
from oxl.classifier import load, pipeline, select, sources, train
from oxl.corpora import splits
from oxl.experiments import Run, Store
from oxl.experiments.costs import Curves
from oxl.experiments.data import select_training_rows
from oxl.experiments.executor import JobExecutor, execute_job
from oxl.experiments.jobs import group_runs
from oxl.files.spreadsheets import escape_formula, unescape_formula
from oxl.training.adaptation import Adapter
from oxl.training.probe import ProbeEstimator
from oxl.training.selection import select_rows
from oxl.training.settings import AdaptSettings
from oxl.training.states import TokenStates

FRAME = pd.DataFrame(toy.rows("toy-de"), columns=["text", "label"])
POOL, TEST = FRAME[:300], FRAME[300:]


@pytest.fixture
def train_default(tiny_encoder_path, monkeypatch):
    monkeypatch.setattr(sources, "LANGUAGES", ("toy-en",))
    return lambda source, **options: train(source, encoder=tiny_encoder_path, **options)


def mask_labels(label_count):
    return POOL.assign(label=POOL["label"].where(POOL.index < label_count))


def compute_accuracy(model):
    return (model.predict(TEST["text"]) == (TEST["label"] == "OFF")).mean()


def test_zero_shot_adapts_to_the_texts_and_reads_no_label(train_default, tmp_path):
    model = train_default(POOL[["text"]], out=tmp_path / "model", zero_shot=True)
    assert "0 labelled rows (0 offensive) and 300 unlabelled texts, after the" in repr(model)
    assert "No held-out score" in (tmp_path / "model" / "README.md").read_text()
    expected = model.probabilities(TEST["text"])
    for other in (load(tmp_path / "model"), train_default(POOL[::-1], zero_shot=True)):
        assert np.array_equal(other.probabilities(TEST["text"]), expected)
    other_pool = train_default(POOL[:20], zero_shot=True)
    assert not np.allclose(other_pool.probabilities(TEST["text"]), expected)


@pytest.mark.parametrize("frame", [POOL[["text"]], mask_labels(0)])
def test_a_file_with_no_label_is_rejected_with_the_zero_shot_option(frame):
    with pytest.raises(OxlError, match="--zero-shot"):
        train(frame)


@pytest.mark.parametrize("options", [{"zero_shot": True}, {}])
def test_few_labels_with_no_source_give_the_fetch_command(options):
    with pytest.raises(OxlError, match="oxl data fetch en de ar hr"):
        train(POOL[:10], **options)


def test_a_named_recipe_rejects_zero_shot_and_few_labels():
    with pytest.raises(OxlError, match="take no --recipe"):
        train(POOL, recipe="svm", zero_shot=True)
    with pytest.raises(OxlError, match="50 rows and both classes"):
        train(POOL[:10], recipe="svm")


@pytest.mark.parametrize("label", ["OFF", "NOT"])
@pytest.mark.parametrize("count", [1, 60])
def test_labels_of_one_class_keep_the_prevalence(train_default, label, count):
    rows = POOL[POOL["label"] == label][:count]
    assert train_default(rows).metadata.held_out_f1 is None
    before, after = train_default(POOL, zero_shot=True), train_default(rows, pool=POOL)
    assert "Macro-F1" not in repr(after)
    assert after.metadata.unlabelled == 300 - count
    means = [model.probabilities(POOL["text"]).mean() for model in (before, after)]
    assert means[1] == pytest.approx(means[0], abs=0.06)


def test_labels_improve_the_model_and_give_a_held_out_score(train_default, caplog):
    before, after = train_default(POOL, zero_shot=True), train_default(mask_labels(150))
    assert compute_accuracy(after) > max(0.95, compute_accuracy(before))
    assert (after.metadata.recipe, after.metadata.unlabelled) == ("adapt", 150)
    assert after.metadata.held_out_f1 > 0.9
    assert "Rows left out: 0\nUnlabelled rows: 150" in caplog.text
    assert "is left out" not in caplog.text


def test_duplicates_with_random_labels_do_not_inflate_the_held_out_score(train_default):
    noise = POOL[:80].assign(label=np.random.default_rng(0).integers(2, size=80))
    assert train_default(pd.concat([noise] * 5)).metadata.held_out_f1 < 0.62


def test_the_default_is_the_stack_from_the_minimum_size(train_default, monkeypatch, caplog):
    monkeypatch.setattr(pipeline, "MIN_STACK_SIZE", 60)
    assert train_default(mask_labels(59)).metadata.recipe == "adapt"
    assert train_default(mask_labels(60)).metadata.recipe == "stack"
    assert "does not use the unlabelled rows" in caplog.text


def test_a_pool_over_the_limit_is_sampled_and_keeps_every_label(train_default, monkeypatch, caplog):
    monkeypatch.setattr("oxl.classifier.pool.MAX_POOL_SIZE", 20)
    metadata = train_default(mask_labels(100)).metadata
    assert "a random sample of 20 of 300" in caplog.text
    assert metadata.held_out == 100
    assert 0 < metadata.unlabelled <= 20


def test_the_exported_stack_matches_the_adapter(tiny_encoder_path):
    probe = ProbeEstimator.from_settings(AdaptSettings(), tiny_encoder_path)
    weights, texts = sources.load_head_weights(tiny_encoder_path, ["toy-en"]), list(POOL["text"])
    adapter = Adapter(probe, weights, texts, probe.transform(texts), len(texts))
    update = adapter.fit_weights(np.arange(40), (POOL["label"][:40] == "OFF").to_numpy(int))
    stack = adapter.export_stack(update)
    actual = stack.calibration.predict_proba(stack.compute_scores(texts))
    assert actual == pytest.approx(adapter.predict_proba(update)[0], abs=1e-3)


@pytest.mark.parametrize("size", [0, 32])
def test_a_run_in_the_book_is_what_train_makes(train_default, tiny_encoder_path, size):
    run = Run(
        recipe="adapt", encoder=tiny_encoder_path, sources=["toy-en"], target="toy-de", size=size
    )
    execute_job(*group_runs([run]), Store())
    rows, indices = splits("toy-de"), select_training_rows(run)
    frame = rows["train"].assign(label=rows["train"]["label"].iloc[indices])
    model = train_default(frame, zero_shot=not size)
    margins = model.compute_margins(list(rows["test"]["text"]))
    actual = Store().results()[run.key].probabilities()[:, 1]
    assert actual == pytest.approx(special.expit(margins), abs=2e-3)


def test_a_selecting_run_reads_only_as_many_labels_as_its_size(tiny_encoder_path, monkeypatch):
    counts, fit_weights = [], Adapter.fit_weights
    monkeypatch.setattr(
        Adapter, "fit_weights", lambda *args: counts.append(len(set(args[1]))) or fit_weights(*args)
    )
    fields = {"sources": ["toy-en"], "target": "toy-de", "settings": {"round_size": 16}}
    run = Run(recipe="adapt", encoder=tiny_encoder_path, size=40, **fields)
    JobExecutor(*group_runs([run]), Store()).fit_run(run)
    assert counts == [0, 16, 32, 40]


def test_the_book_has_every_run_of_the_curves(committed_store):
    assert {run.key for run in Curves().runs()} <= Store().results().keys()


def test_rounds_of_select_and_train_encode_the_pool_once(train_default, tmp_path, monkeypatch):
    pool, gold = POOL[["text"]], POOL.set_index("text")["label"]
    train_default(pool, out=tmp_path / "0", zero_shot=True)
    monkeypatch.delattr(TokenStates, "_encode_texts")
    labelled = pd.DataFrame()
    for round_index in range(3):
        rows = select(tmp_path / str(round_index), pool, 30)
        labelled = pd.concat([labelled, rows.assign(label=gold[rows["text"]].to_numpy())])
        model = train_default(labelled, out=tmp_path / str(round_index + 1), pool=pool)
    assert labelled["text"].nunique() == 90
    assert compute_accuracy(model) > 0.9


def test_train_reads_back_the_output_of_select(train_default, run_cli, tmp_path):
    train(TEST, tmp_path / "model", "svm")
    pool = pd.DataFrame({"id": range(40), "comment": "@anna " + POOL["text"][:40]})
    pd.concat([pool, pool.assign(comment=pool["comment"].str.upper())]).to_csv(
        path := tmp_path / "pool.csv", index=False
    )
    header, *rows = csv.reader(
        io.StringIO(run_cli("select", tmp_path / "model", path, "-n", 12).stdout)
    )
    assert header == ["id", "comment", "label"]
    assert len({row[0] for row in rows}) == len(rows) == 12
    assert all(row[1:] == ["'" + pool["comment"][int(row[0])], ""] for row in rows)
    labelled = [[*row[:2], POOL["label"][int(row[0])]] for row in rows[:10]]
    toy.write_table(tmp_path / "batch.csv", [header, *labelled, *rows[10:]], delimiter=",")
    metadata = train_default(tmp_path / "batch.csv", pool=path).metadata
    assert (metadata.rows, metadata.unlabelled) == (10, 30)


def test_select_reports_a_corrupt_encoder(train_default, tmp_path):
    train_default(POOL[:5], out=tmp_path / "model")
    (tmp_path / "model" / "member-0" / "model.safetensors").write_text("")
    with pytest.raises(OxlError, match="corrupt"):
        select(tmp_path / "model", TEST[["text"]], 5)


def test_select_skips_labelled_and_empty_texts(tmp_path):
    model = train(TEST, recipe="svm")
    new = mask_labels(295).fillna("-1")
    rows = select(model, pd.concat([new, TEST[["text"]], pd.DataFrame({"text": [" "]})]), 20)
    assert sorted(rows["text"]) == sorted(POOL["text"][295:])
    assert list(rows["label"]) == [""] * 5
    with pytest.raises(OxlError, match="no text without a label"):
        select(model, POOL, 5)
    with pytest.raises(OxlError, match="at least 1"):
        select(model, new, 0)
    (tmp_path / "pool.txt").write_text("\n".join(POOL["text"][:9]), encoding="utf-8")
    assert list(select(model, tmp_path / "pool.txt", 2)) == ["text", "label"]


@given(st.integers(1, 140), st.integers(0, 150), st.integers(0, 9))
def test_selected_rows_are_distinct_candidates_near_the_threshold(count, extra_count, seed):
    candidates = np.arange(10, 10 + count + extra_count)
    rows = select_rows(list(POOL["text"]), np.arange(300.0), candidates, count, seed)
    assert len(set(rows)) == len(rows) == count
    assert set(rows) <= set(candidates[: 8 * count])


def test_selection_covers_each_cluster_of_near_duplicates():
    texts = [f"{word} {word} {index}" for word in ("apple", "mango", "kiwis") for index in range(6)]
    assert sorted(select_rows(texts, np.zeros(18), np.arange(18), 3, 0) // 6) == [0, 1, 2]


@given(st.text("=@+-1a \t", max_size=5))
def test_unescape_formula_reverts_escape_formula(text):
    assert unescape_formula(escape_formula(text)) == text
