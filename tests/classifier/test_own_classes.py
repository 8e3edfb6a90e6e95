import csv
import io

import numpy as np
import pandas as pd
import pytest
import toy
from scipy import special
from sklearn import metrics as reference

from oxl import OxlError
from oxl.classifier import evaluate, load, predict, select, train
from oxl.classifier.labels import read_own_classes
from oxl.files.dataset import open_source
from oxl.training import calibration

FRAME = pd.DataFrame(toy.rows("toy-en"), columns=["text", "label"])
IS_SILLY = FRAME["text"].str.contains("silly")
FRAME["label"] = np.select([FRAME["label"] == "NOT", IS_SILLY], ["Neither", "=Silly"], "Rude")
TRAIN, TEST = FRAME[:300], FRAME[300:400]


@pytest.mark.parametrize("recipe", [None, "svm", "probe", "finetune"])
def test_every_recipe_keeps_the_classes_in_a_saved_model(tiny_encoder_path, tmp_path, recipe):
    options = {} if recipe == "svm" else {"encoder": tiny_encoder_path, "epochs": 1}
    model = train(TRAIN, tmp_path / "model", recipe, classes=True, **options)
    probabilities = load(tmp_path / "model").class_probabilities(TEST["text"])
    assert model.classes == ("Neither", "Rude", "=Silly")
    assert np.array_equal(probabilities, model.class_probabilities(TEST["text"]))
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert np.shape(model.metadata.held_out_confusion) == (3, 3)
    if recipe in (None, "svm"):
        assert predict(model, TEST)["prediction"].tolist() == TEST["label"].tolist()


def test_the_commands_follow_the_classes(run_cli, tmp_path):
    TRAIN.to_csv(path := tmp_path / "train.csv", index=False)
    run_cli("train", path, "--classes", "--recipe=svm", "--out", tmp_path / "model")
    rows = list(csv.DictReader(io.StringIO(run_cli("predict", tmp_path / "model", path).stdout)))
    assert {row["prediction"] for row in rows} == {"Neither", "Rude", "'=Silly"}
    for row in rows:
        assert float(row["probability"]) == pytest.approx(
            1 - float(row["probability_Neither"]), abs=1e-5
        )


def test_evaluate_follows_the_classes():
    model = train(TRAIN, recipe="svm", classes=True)
    test = TEST.assign(label=[*TEST["label"][:70], *["RUDE"] * 30])
    gold = test["label"].replace("RUDE", "Rude")
    result, predictions = evaluate(model, test), predict(model, test)["prediction"]
    expected = reference.confusion_matrix(gold, predictions, labels=model.classes)
    assert result["confusion"] == expected.tolist()
    assert result["macro_f1"] == pytest.approx(
        reference.f1_score(gold, predictions, average="macro")
    )
    with pytest.raises(OxlError, match=r"labels 'spam'\. Expected '.*neither"):
        evaluate(model, TEST.assign(label="spam"))


def test_select_finds_the_texts_between_two_offensive_classes():
    model = train(TRAIN, recipe="svm", classes=True)
    texts = [f"Look, your plan is {word} today." for word in ("silly", "silly rubbish", "rubbish")]
    assert model.probabilities(texts).min() > 0.8
    assert model.compute_margins(texts).argmin() == 1
    assert select(model, FRAME[400:].drop(columns="label"), 5)["label"].tolist() == [""] * 5


def test_a_padded_text_keeps_its_class():
    model = train(TRAIN, recipe="svm", classes=True)
    padding = " ".join(TRAIN["text"][TRAIN["label"] == "Neither"])
    texts = [f"{padding} {TEST['text'][TEST['label'] == name].iloc[0]}" for name in model.classes]
    assert model.predict(texts).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["hate", "hate", "none", "profane"], {}, ("none", "hate", "profane")),
        (["CAG", "NAG", "nag", "NAG", "OAG"], {}, ("NAG", "CAG", "OAG")),
        ([1, 1, 0, 2], {"harmless": 2}, ("2", "1", "0")),
        ([["a", "b", "a"], ["b"], ["a"], ["b", "c"], []], {}, ("a", "b")),
    ],
)
def test_the_harmless_class_is_first(labels, options, expected):
    frame = pd.DataFrame({"text": TRAIN["text"][: len(labels)], "label": labels})
    assert read_own_classes(*open_source(frame, options)).classes == expected


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (np.arange(300), {}, "needs 2 to 20 labels"),
        ("Rude", {}, "needs 2 to 20 labels"),
        (TRAIN["label"], {"harmless": "fine"}, "--harmless may name one"),
        (TRAIN["label"], {"offensive": "Rude"}, "Omit --offensive"),
        (TRAIN["label"], {"min_recall": 0.5}, "take no --classes"),
    ],
)
def test_invalid_classes_are_rejected(labels, options, message):
    with pytest.raises(OxlError, match=message):
        train(TRAIN.assign(label=labels), recipe="svm", classes=True, **options)


@pytest.mark.parametrize("recipe", ["svm", "stack"])
def test_a_class_with_one_row_gives_finite_probabilities(tiny_encoder_path, recipe):
    options = {} if recipe == "svm" else {"encoder": tiny_encoder_path, "epochs": 1}
    frame = TRAIN.assign(label=["spam", *TRAIN["label"][1:]])
    model = train(frame, recipe=recipe, classes=True, **options)
    assert 0 < model.class_probabilities(TEST["text"])[:, 3].mean() < 0.05
    assert "10 distinct spam texts" in repr(model)


def test_calibration_finds_the_true_class_probabilities():
    random = np.random.default_rng(0)
    signal = random.normal(size=(10_000, 2))
    truth = special.softmax(np.pad(1.5 * signal + [-1, -2], [(0, 0), (1, 0)]), axis=1)
    labels = random.multinomial(1, truth).argmax(axis=1)
    scores = np.stack([7 * signal + [3, -4], random.normal(size=signal.shape)], axis=-1)
    logits = calibration.fit_calibration(scores, labels).compute_class_logits(scores)
    assert np.abs(calibration.compute_class_probabilities(logits) - truth).mean() < 0.01
