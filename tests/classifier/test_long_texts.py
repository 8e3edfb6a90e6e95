from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from long_texts.measure import measure_rates
from scipy import special

from oxl.classifier import load, train, windows
from oxl.corpora import splits
from oxl.training import calibration
from oxl.training.svm import CharacterSvm

FRAME = pd.DataFrame(toy.rows("toy-en"), columns=["text", "label"])
HARMLESS = FRAME["text"][FRAME["label"] == "NOT"].tolist()
INSULT = "Look, that answer is silly."
FORMAT_1_DIRECTORY = Path(__file__).parent / "format-1"


def score_whole(model, texts):
    return model.calibration.predict_proba(model.compute_scores(texts))


@given(st.lists(st.text("abč中", min_size=1, max_size=12), min_size=1, max_size=80))
def test_every_short_phrase_is_inside_a_window(words):
    parts = windows.split_windows(" \n".join(words))
    assert max(map(len, parts)) <= windows.WINDOW_LENGTH
    for start in range(len(words)):
        assert any(" ".join(words[start : start + 4]) in part for part in parts)


def test_a_text_without_spaces_is_split():
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 500)))
    parts = windows.split_windows(text)
    assert set("".join(parts)) == {*text, " "}
    assert max(map(len, parts)) <= windows.WINDOW_LENGTH


@pytest.mark.parametrize("index", [0, 100, 200])
def test_an_insult_is_flagged_at_any_position(index):
    model, padding = train(FRAME[:300], recipe="svm"), HARMLESS[:200]
    texts = [" ".join([*padding[:index], INSULT, *padding[index:]]), " ".join(padding)]
    assert score_whole(model, texts)[0] < model.threshold
    assert model.predict(texts).tolist() == [1, 0]


@pytest.mark.parametrize("recipe", ["svm", "probe", "stack", "finetune"])
def test_every_recipe_reads_past_its_token_limit(tiny_encoder_path, recipe, monkeypatch):
    options = {} if recipe == "svm" else {"encoder": tiny_encoder_path, "epochs": 1}
    model = train(FRAME[:100], recipe=recipe, **options)
    assert model.probabilities(HARMLESS[:20]) == pytest.approx(score_whole(model, HARMLESS[:20]))
    texts = [f"{' '.join(HARMLESS[:100])} {INSULT}", f"{'!?' * 150} {INSULT}"]
    for member_type in map(type, model.members):
        monkeypatch.setattr(
            member_type,
            "decision_function",
            lambda self, parts: np.array(
                [p.endswith("silly.") and not self.is_truncated(p) for p in parts]
            ),
        )
    model = replace(
        model, calibration=calibration.Calibration(weights=[20] * len(model.members), bias=-5)
    )
    assert model.predict([*texts, " ".join(HARMLESS[:100])]).tolist() == [1, 1, 0]


def test_a_format_1_model_counts_every_window():
    model, text = load(FORMAT_1_DIRECTORY / "stack"), " ".join(HARMLESS[:100])
    parts = windows.split_windows(text)
    logits = special.logit(score_whole(model, parts + windows.split_sentences(text)))
    logit = max(logits.max() - 0.85 * np.log(len(parts)), logits[: len(parts)].mean())
    assert model.probabilities([text]) == pytest.approx([special.expit(logit)], rel=1e-2)


@pytest.fixture
def keyword_model(monkeypatch):
    """Log-odds of 5 for 'idiot', 2 for 'silly', 0.2 for 'meh', -0.5 for 'hm', and otherwise -3."""
    model = train(FRAME[:100], recipe="svm")
    logits = {"idiot": 5, "silly": 2, "meh": 0.2, "hm": -0.5, "": -3}
    monkeypatch.setattr(
        CharacterSvm,
        "decision_function",
        lambda _, parts: np.array([next(logits[k] for k in logits if k in p) for p in parts]),
    )
    fitted = calibration.Calibration(weights=[1], bias=0, tail_scale=1, floor_logit=-1)
    return replace(model, calibration=fitted)


def pad_text(text, word, word_count):
    return " ".join([text, *(f"{word}{index}" for index in range(word_count))])


def test_neutral_padding_of_any_length_gives_the_same_probability(keyword_model):
    texts = [pad_text("silly", "ok", count) for count in (200, 1000, 20_000)]
    assert keyword_model.probabilities(texts) == pytest.approx([special.expit(2 - np.log(2.5))] * 3)


def test_the_probability_does_not_jump_at_the_limit_of_short_texts(keyword_model):
    short, long = keyword_model.probabilities([pad_text("silly", "ok", n) for n in (81, 82)])
    assert len(pad_text("silly", "ok", 81)) == windows.MAX_SHORT_LENGTH
    assert short == pytest.approx(special.expit(2))
    assert short - 0.01 < long < short


def test_no_padding_hides_a_clear_insult(keyword_model):
    texts = [pad_text(word, "hm", count) for word in ("idiot", "silly") for count in (1000, 20_000)]
    assert keyword_model.predict(texts).tolist() == [1, 1, 0, 0]
    assert keyword_model.predict(["idiot" + " hm, so it is." * 20_000]) == 1


def test_mild_offence_throughout_a_long_text_is_flagged(keyword_model):
    assert keyword_model.probabilities([pad_text("", "meh", 1000)]) == pytest.approx(
        special.expit(0.2)
    )


def test_the_characters_scored_grow_linearly_in_bounded_chunks(monkeypatch):
    model, chunks = train(FRAME[:100], recipe="svm"), []
    monkeypatch.setattr(
        CharacterSvm,
        "decision_function",
        lambda _, parts: chunks.append(parts) or np.zeros(len(parts)),
    )
    model.probabilities([text := " ".join(map(str, range(100_000)))])
    assert len(text) < sum(len(part) for chunk in chunks for part in chunk) < 3 * len(text)
    assert max(map(len, chunks)) == 2048


@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize(("separation", "share"), [(0.5, 0.3), (2, 0.2), (2, 0.02)])
def test_the_penalty_keeps_the_false_positive_rate(has_labels, separation, share):
    random = np.random.default_rng(0)
    labels = (random.random(20_000) < share).astype(int)
    scores = (random.normal(size=20_000) + separation * labels)[:, None]
    fitted = calibration.fit_calibration(scores, labels)
    fitted = fitted if has_labels else fitted.fit_tail(scores)
    threshold = special.logit(fitted.threshold)
    single_rate = (fitted.compute_logits(scores[labels == 0]) >= threshold).mean()
    for count in (10, 100):
        texts = fitted.compute_logits(random.normal(size=(2000 * count, 1))).reshape(-1, count)
        logits = np.array([row.max() - fitted.compute_penalty(row) for row in texts])
        assert (logits >= threshold).mean() <= single_rate + 0.03
    clear_logit = fitted.compute_logits(np.array([[6.0]]))
    assert clear_logit - fitted.compute_penalty(np.full(10**6, threshold)) > threshold


def test_joined_german_texts_keep_the_false_positive_rate(real_corpora):
    rates = measure_rates(train(splits("de")["train"], recipe="svm"), "de")
    harmless = rates.loc["corpus", "harmless"]
    assert max(harmless[200], harmless[1000]) <= harmless["alone"] + 7  # two standard errors
    assert rates.loc["neutral", "harmless"][1000] == 0 < rates.loc["neutral", "clear"][1000]
