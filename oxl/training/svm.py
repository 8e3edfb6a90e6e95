"""The `svm` recipe: a linear SVM on the tf-idf of word n-grams, character n-grams and BPE."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from scipy import sparse, special
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.svm import LinearSVC
from tokenizers import Tokenizer, models, trainers

from oxl.errors import OxlError
from oxl.training.estimator import FitParams, History, Inputs, compute_log_odds
from oxl.training.normalization import normalize_texts, split_tokens
from oxl.training.settings import SvmSettings


def _build_character_vectorizer(settings: SvmSettings, **options: Any) -> CountVectorizer:
    lengths = min(2, settings.characters), settings.characters
    return CountVectorizer(analyzer="char_wb", ngram_range=lengths, lowercase=False, **options)


def _count_by_word(count_ngrams: Callable[[NDArray], Any], texts: Sequence[str]) -> Any:
    """Equal to `count_ngrams(texts)` for n-grams within words. It reads each distinct word once."""
    words = CountVectorizer(analyzer=lambda text: text.split() or [""])
    return words.fit_transform(texts) @ count_ngrams(words.get_feature_names_out())


class NgramFeatures:
    """The n-gram counts of `texts`. Counting learns nothing, so all folds share them."""

    def __init__(self, texts: Sequence[str], settings: SvmSettings, language_code: str) -> None:
        self.settings, self.counts = settings, []
        texts = normalize_texts(texts, settings, language_code)
        if not any(map(str.strip, texts)):
            raise OxlError("The SVM has no features: every text is empty or has only stop words.")
        word_options = {"lowercase": False, "tokenizer": split_tokens, "token_pattern": None}
        if settings.words:
            vectorizer = CountVectorizer(ngram_range=(1, settings.words), **word_options)
            self.counts.append(vectorizer.fit_transform(texts))
        if settings.characters:
            self.character_vectorizer = _build_character_vectorizer(settings)
            self.counts.append(_count_by_word(self.character_vectorizer.fit_transform, texts))
        if settings.bpe:
            vectorizer = CountVectorizer(**word_options)
            self.word_counts = vectorizer.fit_transform(texts)
            self.words = vectorizer.get_feature_names_out()

    def _count_subwords(self, rows: NDArray) -> Any:
        """Train BPE on `rows`, and return every text's subword counts."""
        frequencies = np.asarray(self.word_counts[rows].sum(axis=0)).ravel()
        tokenizer = Tokenizer(models.BPE())
        trainer = trainers.BpeTrainer(vocab_size=self.settings.bpe, show_progress=False)
        tokenizer.train_from_iterator([self.words.repeat(frequencies).tolist()], trainer)
        word_ids = [[token.id for token in tokenizer.model.tokenize(word)] for word in self.words]
        offsets, ids = np.cumsum([0, *map(len, word_ids)]), np.concatenate(word_ids).astype(int)
        shape = len(word_ids), tokenizer.get_vocab_size()
        return self.word_counts @ sparse.csr_matrix((np.ones(len(ids)), ids, offsets), shape)

    def fit_blocks(self, rows: NDArray) -> list[tuple[Any, NDArray, Any]]:
        """For each kind of feature: its counts, the columns that `rows` use, and their tf-idf."""
        blocks = []
        for counts in [*self.counts, *([self._count_subwords(rows)] if self.settings.bpe else [])]:
            columns = np.flatnonzero((train := counts[rows]).getnnz(axis=0))
            tfidf = TfidfTransformer(sublinear_tf=True).fit(train[:, columns])
            blocks.append((counts, columns, tfidf))
        return blocks


class SvmEstimator:
    """Inputs are indices into all the transformed texts, whose n-gram counts the fits share."""

    def __init__(self, settings: SvmSettings, language_code: str) -> None:
        self.settings = settings
        self._texts: list[str] = []
        count_ngrams = partial(NgramFeatures, settings=settings, language_code=language_code)
        self._count_ngrams = lru_cache(1)(count_ngrams)

    @classmethod
    def from_settings(cls, settings: SvmSettings, encoder: str, language_code: str) -> Self:
        return cls(settings, language_code)

    def transform(self, texts: Sequence[str]) -> Inputs:
        self._texts.extend(texts)
        return range(len(self._texts) - len(texts), len(self._texts))

    def fit(self, inputs: Inputs, labels: NDArray, params: FitParams) -> Self:
        start_time, self._fit_arguments = time.monotonic(), (inputs, labels, params)
        self._features = self._count_ngrams(tuple(self._texts))
        self._blocks = self._features.fit_blocks(np.array(inputs))
        self._classes, sizes = np.unique(labels, return_counts=True)
        weights = (sizes.mean() / sizes) ** self.settings.class_weight
        class_weight = dict(zip(self._classes, weights, strict=True))
        self._svm = LinearSVC(C=self.settings.c, class_weight=class_weight, random_state=0)
        if len(self._classes) > 1:
            self._svm.fit(self._compute_tfidf(inputs), labels)
        self.history = History(seconds=time.monotonic() - start_time)
        return self

    def _compute_tfidf(self, inputs: Inputs) -> Any:
        """Each kind of feature has unit length."""
        blocks = [
            tfidf.transform(counts[np.array(inputs)][:, columns].sorted_indices())
            for counts, columns, tfidf in self._blocks
        ]
        return sparse.hstack(blocks, format="csr")

    def _compute_margins(self, inputs: Inputs) -> NDArray:
        """Texts that were transformed after `fit` cost a second fit, which gives the same model."""
        if self._blocks[0][0].shape[0] < len(self._texts):
            self.fit(*self._fit_arguments)
        classes, n_classes = self._classes, self._fit_arguments[2].n_classes
        margins = np.full((len(inputs), n_classes), -np.inf)
        margins[:, classes] = 0
        if len(classes) > 1:
            decisions = self._svm.decision_function(self._compute_tfidf(inputs))
            # With two classes there is one margin, that of the second.
            margins[:, classes[len(classes) == 2 :]] = decisions.reshape(len(margins), -1)
        return margins

    def predict_proba(self, inputs: Inputs) -> NDArray:
        """Return the softmax of the margins, which is not calibrated."""
        return np.asarray(special.softmax(self._compute_margins(inputs), axis=1))

    def decision_function(self, inputs: Inputs) -> NDArray:
        """Return the margins against class 0. A class without training rows has a margin of -1."""
        return compute_log_odds(np.nan_to_num(self._compute_margins(inputs), neginf=-1))

    def export_model(self) -> "CharacterSvm":
        """It supports only character n-grams."""
        if len(self._classes) < 2:
            raise OxlError("A stack needs examples of both classes. Use a larger size.")
        ((_, columns, tfidf),) = self._blocks
        ngrams = self._features.character_vectorizer.get_feature_names_out()[columns].tolist()
        parameters = np.vstack([self._svm.coef_.T, self._svm.intercept_])
        parameters = compute_log_odds(parameters) if len(self._classes) > 2 else parameters[:, 0]
        weights, bias = parameters[:-1], parameters[-1].tolist()
        return CharacterSvm(self.settings, ngrams, tfidf.idf_, weights, bias)

    def get_provenance(self) -> dict[str, Any]:
        return {"scikit-learn": version("scikit-learn")}


@dataclass(frozen=True)
class CharacterSvm:
    """The `FittedModel` of an SVM on character n-grams."""

    settings: SvmSettings
    ngrams: list[str]
    idf: NDArray
    weights: NDArray
    bias: float | list[float]

    @cached_property
    def _vectorizer(self) -> CountVectorizer:
        return _build_character_vectorizer(self.settings, vocabulary=self.ngrams)

    def decision_function(self, texts: Sequence[str]) -> NDArray:
        tfidf = TfidfTransformer(sublinear_tf=True)
        tfidf.idf_ = self.idf
        counts = _count_by_word(
            self._vectorizer.transform, normalize_texts(texts, self.settings, "")
        )
        return np.asarray(tfidf.transform(counts) @ self.weights + self.bias)

    def is_truncated(self, text: str) -> bool:
        return False

    def save(self, directory: Path) -> dict[str, Any]:
        (directory / "ngrams.json").write_text(json.dumps(self.ngrams), encoding="ascii")
        arrays = {"idf": self.idf, "weights": np.ascontiguousarray(self.weights)}
        save_file(arrays, directory / "svm.safetensors")
        return {"kind": "svm", "settings": self.settings.model_dump(), "bias": self.bias}

    @classmethod
    def load(cls, directory: Path, entry: dict[str, Any]) -> Self:
        ngrams = json.loads((directory / "ngrams.json").read_bytes())
        arrays, settings = (
            load_file(directory / "svm.safetensors"),
            SvmSettings(**entry["settings"]),
        )
        return cls(settings, ngrams, arrays["idf"], arrays["weights"], entry["bias"])
