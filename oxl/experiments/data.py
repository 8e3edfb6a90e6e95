"""The examples that a run reads."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oxl.corpora import corpus
from oxl.corpora.preparing import compute_duplicate_keys, get_fingerprint, prepare_corpus
from oxl.corpora.sampling import select_fold_rows, shuffle_stratified
from oxl.errors import OxlError
from oxl.experiments.run import Run, resolve_size

SplitId = tuple[str, str]
"""A corpus and one of its splits."""


def list_splits(run: Run) -> list[SplitId]:
    """Return the splits that `run` reads."""
    split_ids = [(name, "train") for name in (*run.sources, run.target)]
    split_ids += list_validation_splits([*run.sources * run.has_intermediate_stage, run.target])
    if not run.validation_only:
        split_ids += [(name, "test") for name in filter(None, [run.target, run.hatecheck])]
    return split_ids


def list_validation_splits(names: Iterable[str]) -> list[SplitId]:
    return [(name, "validation") for name in names if "validation" in corpus(name).used_splits]


def load_labels(split: SplitId) -> NDArray:
    return prepare_corpus(split[0]).splits[split[1]]["label"].to_numpy()


def load_texts(split: SplitId) -> list[str]:
    return prepare_corpus(split[0]).splits[split[1]]["text"].tolist()


def select_labelled_rows(name: str) -> NDArray:
    """The training rows that belong to a corpus's task."""
    return np.flatnonzero(load_labels((name, "train")) >= 0)


def select_held_out_rows(name: str, fold: int) -> NDArray:
    """A fold of the training set. All the tasks of one corpus have the same folds."""
    rows = prepare_corpus(name).splits["train"]
    return select_fold_rows(rows.get("kind", rows["label"]), fold)


def _load_normalized_texts(split: SplitId) -> pd.Series:
    return _normalize_split(split, get_fingerprint(split[0]))


@lru_cache(maxsize=16)
def _normalize_split(split: SplitId, corpus_fingerprint: str) -> pd.Series:
    return compute_duplicate_keys(pd.Series(load_texts(split), dtype=object))


def find_duplicates(split: SplitId, other_splits: Iterable[SplitId]) -> NDArray[np.bool_]:
    """For each text of a split, whether `other_splits` contain it."""
    other_texts = pd.concat(map(_load_normalized_texts, other_splits))
    return _load_normalized_texts(split).isin(other_texts).to_numpy()


def select_source_rows(source: str, target: str) -> NDArray:
    """The rows of `source` for joint training: those that occur in no split of `target`."""
    rows = select_labelled_rows(source)
    target_splits = [(target, split_name) for split_name in corpus(target).used_splits]
    return rows[~find_duplicates((source, "train"), target_splits)[rows]]


def select_training_set(run: Run) -> dict[SplitId, NDArray]:
    """The rows of each split that the run's last stage trains on."""
    rows = {(s, "train"): select_source_rows(s, run.target) for s in run.sources if run.joint}
    return {(run.target, "train"): select_training_rows(run), **rows}


def select_training_rows(run: Run) -> NDArray:
    """The target's rows that a run trains on. For one seed, the subsets are nested.

    Duplicates of the held-out fold's texts are excluded too.
    """
    labels, rows = load_labels((run.target, "train")), select_labelled_rows(run.target)
    if run.fold is not None:
        texts = _load_normalized_texts((run.target, "train"))
        rows = rows[~texts.isin(texts[select_held_out_rows(run.target, run.fold)]).to_numpy()[rows]]
    n_train = resolve_size(run.size, len(rows))
    if n_train > len(rows):
        raise OxlError(
            f"The size {n_train} is more than the {len(rows)} training examples of "
            f"'{run.target}'. Remove it from 'sizes'."
        )
    return np.sort(rows[shuffle_stratified(labels[rows], run.seed)[:n_train]])


def count_rows(split: SplitId) -> int:
    """A split's number of rows or, where the corpus is not on disk, an estimate."""
    entry = corpus(split[0])
    if entry.present:
        return len(load_labels(split))
    return entry.train_rows if split[1] == "train" else entry.train_rows // 8
