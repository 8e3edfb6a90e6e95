"""Missing words, as Pelicon et al. define them, for WordPiece and SentencePiece."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
import pandas as pd
import regex

from oxl import encoders
from oxl.analysis.grid import Cell
from oxl.analysis.uncertainty import Estimate
from oxl.corpora.preparing import get_fingerprint, splits
from oxl.experiments import Store

UNKNOWN = "[UNK]"
MIN_TEXT_COUNT = 30
"""A group with fewer test texts than this is not scored."""


def split_words(text: str) -> list[str]:
    """Return sequences of letters and marks. Numbers, punctuation and emoji are not words."""
    return list(regex.findall(r"\p{L}[\p{L}\p{M}]*", text))


def is_missing(word: str, pieces: Sequence[str], training_words: Collection[str]) -> bool:
    """Whether `word` is split into single letters, or is in neither vocabulary nor training set."""
    stripped = [text for piece in pieces if (text := piece.removeprefix("##").lstrip("▁Ġ"))]
    if UNKNOWN in stripped or not stripped:
        return True
    if len(stripped) == 1:
        return False
    return all(len(piece) == 1 for piece in stripped) or word not in training_words


def count_words(
    texts: Sequence[str], training_texts: Sequence[str], tokenize: Callable[[str], list[str]]
) -> pd.DataFrame:
    """For each text: its `words`, the `tokens` that they take, and the share that is `missing`."""
    training_words = {word for text in training_texts for word in split_words(text)}
    words_by_text = [split_words(text) for text in texts]
    pieces = {word: tokenize(word) for word in {word for words in words_by_text for word in words}}
    rows = [
        (
            len(words),
            sum(len(pieces[word]) for word in words),
            sum(is_missing(word, pieces[word], training_words) for word in words)
            / max(1, len(words)),
        )
        for words in words_by_text
    ]
    return pd.DataFrame(rows, columns=["words", "tokens", "missing"])


def load_word_tokenizer(encoder: str) -> Callable[[str], list[str]]:
    from oxl.training.pretrained import PretrainedEncoder

    tokenizer = PretrainedEncoder(encoder).tokenizer

    def tokenize(word: str) -> list[str]:
        ids = tokenizer(word, add_special_tokens=False).input_ids
        pieces = zip(ids, tokenizer.convert_ids_to_tokens(ids), strict=True)
        return [UNKNOWN if index == tokenizer.unk_token_id else piece for index, piece in pieces]

    return tokenize


def load_word_counts(encoder: str, corpus: str) -> pd.DataFrame:
    """`count_words` for a corpus's test set. Once stored, it needs no corpus or tokenizer."""

    def count_test_words() -> pd.DataFrame:
        rows, tokenize = splits(corpus), load_word_tokenizer(encoder)
        return count_words(rows["test"]["text"].tolist(), rows["train"]["text"].tolist(), tokenize)

    inputs = [encoders.get_identity(encoder), get_fingerprint(corpus)]
    return Store().load_table(f"coverage-{corpus}", inputs, count_test_words)


def score_subset(cell: Cell, is_selected: pd.Series, part: int = 0) -> Estimate | None:
    """Return macro-F1 on the selected test texts, or `None` if they are too few or lack a class."""
    rows = np.flatnonzero(is_selected)
    if len(rows) < MIN_TEXT_COUNT or len(set(cell.gold[rows])) < cell.results[0].n_classes:
        return None
    return cell.f1_of(cell.predicted, rows, part)


def estimate_missing_word_effect(cell: Cell, missing: pd.Series) -> Estimate | None:
    """Macro-F1 on texts with an above-median `missing` share, minus that on the other texts."""
    is_above_median = missing > missing.median()
    high, low = (
        score_subset(cell, is_above_median, part=1),
        score_subset(cell, ~is_above_median, part=2),
    )
    return high - low if high and low else None
