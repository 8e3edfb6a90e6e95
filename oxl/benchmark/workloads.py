"""The texts that are timed, which are made from one corpus."""

import numpy as np
import pandas as pd

from oxl.corpora import splits
from oxl.errors import OxlError
from oxl.experiments.run import resolve_trainable_corpus

TEXTS = {"tweets": (6, 1000), "comments": (3, 500), "long": (2, 250)}
"""Each kind of text, and its default number of timed batches on a CPU and on a GPU."""
MEDIAN_WORDS, LOG_SIGMA, LONG_WORDS = 28, 1.0, 300


def build_rows(kind: str, corpus: str, row_count: int | None = None) -> pd.DataFrame:
    """`tweets` is the training set as it is. The others slice its concatenated text to new lengths.

    The lengths of `comments` are log-normal, as on a forum, and `long` texts all fill the limit.
    With `row_count`, the rows are shuffled, and a repeated text ends in its repetition's number.
    """
    if kind not in TEXTS:
        raise OxlError(f"Unknown texts '{kind}'. The kinds are: {', '.join(TEXTS)}.")
    train = splits(resolve_trainable_corpus(corpus))["train"]
    texts, random = train["text"].tolist(), np.random.RandomState(0)
    if kind != "tweets":
        words = " ".join(texts).split()
        lengths = random.lognormal(np.log(MEDIAN_WORDS), LOG_SIGMA, len(texts)).astype(int) + 1
        lengths = lengths.clip(LONG_WORDS if kind == "long" else 1, LONG_WORDS)
        starts = random.randint(max(1, len(words) - LONG_WORDS), size=len(texts))
        texts = [" ".join(words[i : i + n]) for i, n in zip(starts, lengths, strict=True)]
    rows = pd.DataFrame({"text": texts, "label": (train["label"] > 0).to_numpy(int)})
    if row_count:
        rows = rows.iloc[np.resize(random.permutation(len(rows)), row_count)].reset_index(drop=True)
        rows["text"] += [f" {n}" if n else "" for n in rows.index // len(texts)]
    return rows
