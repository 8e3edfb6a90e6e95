import json

import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn import metrics as reference

from oxl import OxlError
from oxl.classifier import evaluate, load, predict, train
from oxl.training.calibration import select_constrained_threshold

FRAME = pd.DataFrame(toy.rows("toy-en"), columns=["text", "label"])
# One label in five is inverted, so that no score is perfect.
GOLD = ((FRAME["label"] == "OFF") ^ (np.random.default_rng(0).random(len(FRAME)) < 0.2)).astype(int)
NOISY = FRAME.assign(label=GOLD)
TRAIN, TEST = NOISY[:300], NOISY[300:400]


@pytest.fixture
def model(tmp_path):
    return train(TRAIN, tmp_path / "model", "svm")


@pytest.mark.parametrize("threshold", [None, 0.2])
def test_the_scores_equal_those_of_scikit_learn(model, threshold):
    result, gold = evaluate(model, TEST, threshold=threshold), TEST["label"]
    probabilities = model.probabilities(TEST["text"])
    predictions = probabilities >= (threshold or model.threshold)
    expected_scores = reference.precision_recall_fscore_support(gold, predictions, average=None)
    precision, recall, f1, counts = expected_scores
    assert result["macro_f1"] == pytest.approx(f1.mean())
    assert result["macro_f1_interval"][0] < f1.mean() < result["macro_f1_interval"][1]
    assert result["roc_auc"] == pytest.approx(reference.roc_auc_score(gold, probabilities))
    assert result["confusion"] == reference.confusion_matrix(gold, predictions).tolist()
    for index, scores in enumerate(result["classes"].values()):
        expected = precision[index], recall[index], counts[index]
        assert (scores["precision"], scores["recall"], scores["rows"]) == pytest.approx(expected)
        assert scores["recall_interval"][0] < recall[index] <= scores["recall_interval"][1]
    baseline = reference.f1_score(gold, np.full(len(gold), counts.argmax()), average="macro")
    assert result["majority_baseline"]["macro_f1"] == pytest.approx(baseline)
    for row in result["thresholds"]:
        flagged = probabilities >= row["threshold"]
        assert row["predicted"] == flagged.sum()
        assert row["recall"] == pytest.approx(reference.recall_score(gold, flagged))
        assert row["precision"] == (pytest.approx(gold[flagged].mean()) if flagged.any() else None)


def test_a_file_with_one_class_gives_valid_json_and_a_report(model, run_cli, tmp_path):
    TEST.assign(label=0).to_csv(path := tmp_path / "test.csv", index=False)
    printed = run_cli("evaluate", tmp_path / "model", path, "--json").stdout
    result = json.loads(printed, parse_constant=pytest.fail)
    assert result == evaluate(model, path)
    assert result["roc_auc"] is result["classes"]["offensive"]["recall"] is None
    report = run_cli("evaluate", tmp_path / "model", path).stdout
    assert f"Macro-F1: {100 * result['macro_f1']:.1f} (" in report
    assert "ROC AUC: undefined" in report


def test_a_file_without_labels_is_rejected(model):
    with pytest.raises(OxlError, match="no labelled row"):
        evaluate(model, TEST.assign(label=None))


def test_the_label_mapping_of_the_training_file_is_the_default(model):
    inverted = train(TRAIN.assign(label=1 - TRAIN["label"]), recipe="svm", offensive=0)
    expected = evaluate(model, TEST)["confusion"]
    assert evaluate(inverted, TEST.assign(label=1 - TEST["label"]))["confusion"] == expected
    assert evaluate(inverted, TEST, offensive=1)["confusion"] == expected


@pytest.mark.parametrize("header", [False, True])
def test_labels_are_joined_by_id_and_unmatched_ids_are_reported(model, tmp_path, caplog, header):
    rows = TEST.assign(id=[f"c{index}" for index in TEST.index])
    rows[["text", "id"]][:-1].to_csv(tmp_path / "texts.tsv", sep="\t", index=False)
    labels = rows[["id", "label"]][2:].replace({"label": {0: "NOT", 1: "OFF"}})
    labels[::-1].to_csv(tmp_path / "labels.csv", header=header, index=False)
    result = evaluate(model, tmp_path / "texts.tsv", tmp_path / "labels.csv")
    assert result["confusion"] == evaluate(model, TEST[2:-1])["confusion"]
    assert (result["ids_without_label"], result["ids_without_text"]) == (["c300", "c301"], ["c399"])
    assert "Ids without label: 2 'c300', 'c301'" in caplog.text


@pytest.mark.parametrize(
    ("labels", "id_column", "message"),
    [
        ({"id": [1, 1], "label": [0, 1]}, "number", "the id '1' has two different labels"),
        ({"id": [8, 9], "label": [0, 1]}, "number", "No id in the column"),
        ({"id": [1, 2], "label": [0, 1]}, "", "ids were not found.*--id"),
        ({"id": [1, 2], "label": [0, 1]}, "text", "ids cannot be the texts"),
    ],
)
def test_an_invalid_join_is_rejected(model, labels, id_column, message):
    texts = pd.DataFrame({"number": [1, 2], "text": ["a kind word", "a silly word"]})
    with pytest.raises(OxlError, match=message):
        evaluate(model, texts, pd.DataFrame(labels), id_column)


def test_a_threshold_changes_only_the_predictions(model, run_cli, tmp_path):
    default, lowered = predict(model, TEST), predict(model, TEST, threshold=0.15)
    assert lowered["probability"].equals(default["probability"])
    assert lowered["prediction"].tolist() == (default["probability"] >= 0.15).tolist()
    assert lowered["prediction"].sum() > default["prediction"].sum()
    TEST.to_csv(path := tmp_path / "test.csv", index=False)
    run_cli("predict", tmp_path / "model", path, "--threshold", 0.15, "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["prediction"].tolist() == [*lowered["prediction"]]


@pytest.mark.parametrize("threshold", [-0.1, 50, float("nan")])
def test_a_threshold_out_of_range_is_rejected(model, threshold):
    with pytest.raises(OxlError, match="Bad option 'threshold'"):
        predict(model, TEST, threshold=threshold)


@given(
    st.lists(st.tuples(st.integers(1, 19), st.integers(0, 1)), min_size=1, max_size=60),
    st.sampled_from([None, 0.3, 0.6]),
    st.sampled_from([0.3, 0.6]),
)
def test_a_constrained_threshold_meets_its_minimums_or_is_rejected(rows, min_precision, min_recall):
    steps, labels = np.array(rows).T
    try:
        threshold = select_constrained_threshold(steps / 20, labels, min_precision, min_recall)
    except OxlError as error:
        assert "is not reachable" in str(error)
    else:
        flagged = steps / 20 >= threshold
        assert labels[flagged].mean() >= (min_precision or 0)
        assert flagged[labels == 1].mean() >= min_recall


def test_a_constrained_threshold_holds_on_most_new_samples():
    random, rates = np.random.default_rng(0), []
    samples = special.expit(2 * random.normal(size=(201, 1000)) - 1)
    population = np.sort(samples.ravel())
    for probabilities in samples:
        labels = (random.random(1000) < probabilities).astype(int)
        strict = select_constrained_threshold(probabilities, labels, 0.8, None)
        lenient = select_constrained_threshold(probabilities, labels, None, 0.8)
        recall = population[population >= lenient].sum() / population.sum()
        rates.append((population[population >= strict].mean(), recall))
    assert (np.mean(np.array(rates) >= 0.8, axis=0) > 0.75).all()
    assert (np.mean(rates, axis=0) < 0.84).all()


def test_train_saves_and_reports_a_constrained_threshold(model, run_cli, tmp_path):
    TRAIN.to_csv(path := tmp_path / "train.csv", index=False)
    run_cli("train", path, "--recipe=svm", "--min-recall=0.9", "--out", tmp_path / "lenient")
    lenient = load(tmp_path / "lenient")
    _, (missed, found) = lenient.metadata.held_out_confusion
    assert lenient.threshold < model.threshold
    assert 0.9 <= found / (missed + found) < 0.96
    (_, false), (_, true) = train(
        TRAIN, recipe="svm", min_precision=0.6
    ).metadata.held_out_confusion
    assert true / (true + false) >= 0.6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_precision": 0.99}, r"--min-precision 0.99 is not reachable.*at most 0\.\d+"),
        ({"min_recall": 90}, "Bad option 'min_recall'"),
    ],
)
def test_an_unreachable_minimum_writes_no_model(tmp_path, options, message):
    with pytest.raises(OxlError, match=message):
        train(TRAIN, tmp_path / "model", "svm", **options)
    assert not (tmp_path / "model").exists()
