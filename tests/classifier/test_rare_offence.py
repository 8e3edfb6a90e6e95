import re

import numpy as np
import pandas as pd
import pytest
import toy

from oxl import metrics
from oxl.classifier import load, train
from oxl.corpora import splits
from oxl.training import calibration

FRAME = pd.DataFrame(toy.rows("toy-en"), columns=["text", "label"])
OFFENSIVE, HARMLESS = (FRAME[FRAME["label"] == label] for label in ("OFF", "NOT"))


@pytest.mark.parametrize("count", [3, 5, 10, 23])
def test_folds_share_the_rare_class_evenly(count):
    labels = (np.arange(1000) < count).astype(int)
    counts = [labels[fold].sum() for fold in calibration.split_folds(np.arange(1000), labels, 0)]
    assert max(counts) - min(counts) <= 1


@pytest.mark.parametrize("copies", [1, 5])
def test_too_few_offensive_texts_give_their_count_and_no_score(tmp_path, copies):
    train(pd.concat([HARMLESS[:300], *[OFFENSIVE[:3]] * copies]), tmp_path / "model", "svm")
    model = load(tmp_path / "model")
    assert model.metadata.held_out_f1 is None
    for text in (repr(model), (tmp_path / "model" / "README.md").read_text()):
        assert "needs 10 distinct offensive texts, and the held-out rows have 3" in text
        assert "Macro-F1 on" not in text


def test_finetune_counts_only_its_held_out_fold(tiny_encoder_path):
    model = train(
        pd.concat([HARMLESS[:80], OFFENSIVE[:20]]), None, "finetune", tiny_encoder_path, epochs=1
    )
    assert "the held-out rows have 4" in repr(model)


def test_the_score_comes_with_the_counts_of_flagged_rows():
    model = train(pd.concat([HARMLESS, OFFENSIVE[:18]]), recipe="svm")
    assert "flags 18 of the 18 offensive rows, and 0 of the 360 harmless rows" in repr(model)
    rare = model.metadata.model_copy(update={"held_out_confusion": ((360, 8), (6, 4))})
    low, high = map(float, re.findall(r"interval: (\S+) to (\S+)\)", str(rare))[0])
    assert 45 < low < 58 < 75 < high < 85


@pytest.mark.parametrize("share", [0.01, 0.02, 0.05])
@pytest.mark.parametrize("name", ["en", "de"])
def test_a_subsampled_corpus_gives_calibrated_probabilities_and_an_accurate_score(
    real_corpora, name, share
):
    corpus, counts = splits(name), [round(4000 * (1 - share)), round(4000 * share)]
    rows = corpus["train"].groupby("label")
    model = train(pd.concat(rows.get_group(c)[:n] for c, n in enumerate(counts)), recipe="svm")
    validation = corpus["validation"].groupby("label")["text"]
    probabilities = [model.probabilities(texts) for _, texts in validation]
    assert np.average([p.mean() for p in probabilities], weights=counts) == pytest.approx(
        share, rel=0.3
    )
    rates = np.array([(p >= model.threshold).mean() for p in probabilities])
    confusion = np.column_stack([1 - rates, rates]) * np.array(counts)[:, None]
    assert model.metadata.held_out_f1 == pytest.approx(metrics.macro_f1(confusion), abs=0.08)
    assert model.threshold < 0.5
