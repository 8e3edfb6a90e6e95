import numpy as np
import pytest
import toy
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from oxl import OxlError
from oxl.training import svm
from oxl.training.estimator import FitParams
from oxl.training.normalization import normalize_texts, split_tokens
from oxl.training.settings import SvmSettings
from oxl.training.svm import SvmEstimator

TEXTS, LABELS = zip(*toy.rows("toy-de")[:120], strict=True)
GOLD = (np.array(LABELS) == "OFF").astype(int)
ROWS = np.arange(25)


def fit_and_predict(texts, settings, labels, n_classes=2):
    estimator = SvmEstimator(settings, "de")
    inputs = estimator.transform(texts)
    return estimator.fit(ROWS, labels, FitParams(n_classes)).predict_proba(inputs)


def test_it_is_scikit_learns_pipeline_fitted_on_the_training_rows():
    actual = fit_and_predict(TEXTS, SvmSettings(), GOLD[ROWS])
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    svm = LinearSVC(class_weight="balanced", random_state=0)
    svm.fit(vectorizer.fit_transform(TEXTS[:25]), GOLD[ROWS])
    margins = svm.decision_function(vectorizer.transform(TEXTS))
    assert np.log(actual[:, 1] / actual[:, 0]) == pytest.approx(margins, abs=1e-3)


@pytest.mark.parametrize("features", [{"words": 3}, {"characters": 4}, {"bpe": 60}])
def test_nothing_is_learned_from_other_rows(features):
    settings = SvmSettings(**{"characters": 0} | features)
    other_texts = [*TEXTS[:40], *["ein ganz anderer Text, ist ist ist Müll"] * 500]
    first, second = (
        fit_and_predict(texts, settings, GOLD[ROWS])[:40] for texts in (TEXTS, other_texts)
    )
    assert np.array_equal(first, second)
    assert np.ptp(first[:, 1]) > 0.2


def test_a_class_with_no_example_gets_no_probability():
    probabilities = fit_and_predict(TEXTS, SvmSettings(), 2 * GOLD[ROWS], 3)
    assert not probabilities[:, 1].any()
    assert np.array_equal(probabilities[ROWS].argmax(axis=1), 2 * GOLD[ROWS])
    assert fit_and_predict(TEXTS, SvmSettings(), np.ones(25, int), 2)[:, 1].all()


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "This isn’t the cake and not a pie", "isn't cake not pie"),
        ("de", "Das ist kein Kuchen und nicht süß", "kein kuchen nicht süß"),
        ("hi", "यह किताब नहीं है", "किताब नहीं"),
    ],
)
def test_stop_words_are_removed_except_negations(language, text, expected):
    assert normalize_texts([text], SvmSettings(stop_words=True), language) == [expected]


def test_stems_lemmas_and_letter_case():
    assert normalize_texts(["Mice were running"], SvmSettings(stem=True), "en") == ["mice were run"]
    assert normalize_texts(["Die Häuser"], SvmSettings(lemmatise=True), "de") == ["der haus"]
    assert normalize_texts(["Čaša"], SvmSettings(lowercase=False), "hr") == ["Čaša"]
    assert split_tokens("लड़कियों, 👍🏽") == ["लड़कियों", ",", "👍🏽"]


@pytest.mark.parametrize("step", ["stop_words", "stem", "lemmatise"])
def test_a_language_that_a_library_lacks_is_rejected(step):
    with pytest.raises(OxlError, match=f"'{step}' does not cover"):
        normalize_texts(["text"], SvmSettings(**{step: True}), "xx")


@given(st.lists(st.text("ab \t\n\x00\xa0\u2003č😀"), min_size=1))
@example(["", " "])
def test_counting_by_word_equals_counting_by_text(texts):
    vectorizer = svm._build_character_vectorizer(SvmSettings()).fit([*texts, "ab"])
    counts = svm._count_by_word(vectorizer.transform, texts)
    assert np.array_equal(counts.toarray(), vectorizer.transform(texts).toarray())
