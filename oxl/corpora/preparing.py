"""Cleaning a corpus's rows, and dividing them into the splits that the experiments use."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oxl import paths
from oxl.corpora.catalogue import COMMON_TOTAL, COMMON_TRAIN, TASKS, Corpus, corpus
from oxl.corpora.reading import read_corpus_file
from oxl.corpora.sampling import shuffle_stratified
from oxl.errors import OxlError
from oxl.files.dataset import compute_duplicate_keys

if TYPE_CHECKING:
    from datasets import DatasetDict

Splits = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class PreparedCorpus:
    """A corpus's rows as released and as used, and the number that each rule excluded."""

    released: Splits
    splits: Splits
    left_out: dict[str, int]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the rows in use, so line ends and separators do not change it."""
        return paths.compute_digest(
            {
                name: rows[["id", "text", "label"]].to_dict("list")
                for name, rows in self.splits.items()
            }
        )

    def relabel_for_task(self, task: str) -> "PreparedCorpus":
        """The same rows with a task's labels. `kind` keeps the four classes."""
        classes = np.array(TASKS[task])
        rows = {
            name: frame.assign(kind=frame["label"], label=classes[frame["label"]])
            for name, frame in self.splits.items()
        }
        return PreparedCorpus(self.released, rows, self.left_out)


def load(name: str) -> "DatasetDict":
    """A corpus with the columns `id`, `text` and `label`, in which 1 is offensive."""
    from datasets import Dataset, DatasetDict

    return DatasetDict(
        {split: Dataset.from_dict(rows.to_dict("list")) for split, rows in splits(name).items()}
    )


def splits(name: str) -> Splits:
    """Return the same splits as `load`, as data frames."""
    return {split: rows.copy() for split, rows in prepare_corpus(name).splits.items()}


def get_fingerprint(name: str) -> str:
    """Return the corpus's hash for run keys. A pinned fingerprint needs no file on disk."""
    entry = corpus(name)
    return entry.fingerprint or (
        prepare_corpus(entry.base).fingerprint if entry.present else "unknown"
    )


def prepare_corpus(name: str) -> PreparedCorpus:
    """Read and clean a corpus, and check it against the catalogue."""
    entry = corpus(name)
    if not entry.present:
        raise OxlError(entry.format_fetch_instructions())
    files = [entry.get_path(file) for file in entry.files]
    stats = tuple((path, path.stat().st_mtime_ns, path.stat().st_size) for path in files)
    prepared = _prepare_cached(corpus(entry.base).model_dump_json(), stats)
    if entry.fingerprint not in (None, prepared.fingerprint):
        remedy = f"run `oxl data fetch {entry.base}`" if entry.downloadable else "get them again"
        raise OxlError(
            f"The files in {files[0].parent} do not contain the rows that the catalogue lists for "
            f"'{entry.base}'. Move them to another directory and {remedy}."
        )
    return prepared.relabel_for_task(entry.task) if entry.task else prepared


@lru_cache(maxsize=32)
def _prepare_cached(entry_json: str, files_stats: object) -> PreparedCorpus:
    entry = Corpus.model_validate_json(entry_json)
    parts: dict[str, list[pd.DataFrame]] = {}
    for file in entry.files:
        parts.setdefault(file.split, []).append(read_corpus_file(entry, entry.get_path(file)))
    released = {name: pd.concat(frames, ignore_index=True) for name, frames in parts.items()}
    rows = {
        name: frame[frame["merged"] == 0].drop(columns="merged") for name, frame in released.items()
    }
    left_out = {"merged": _count_rows(released) - _count_rows(rows), "recurring": 0, "cut": 0}
    if "pool" in rows:
        pool = rows["pool"]
        rows = _split_pool(pool, entry)
        left_out["cut"] = len(pool) - _count_rows(rows)
    if entry.trainable:
        held_out = pd.concat([rows[name] for name in entry.used_splits[1:]])["text"]
        train_keys = compute_duplicate_keys(rows["train"]["text"])
        unique = rows["train"][~train_keys.isin(compute_duplicate_keys(held_out))]
        max_rows = None if entry.kinds else COMMON_TRAIN
        kept = unique.iloc[np.sort(shuffle_stratified(unique["label"], seed=0)[:max_rows])]
        left_out["recurring"] = len(rows["train"]) - len(unique)
        left_out["cut"] += len(unique) - len(kept)
        rows["train"] = kept
        for name, frame in rows.items():
            if frame["label"].nunique() < len(set(entry.classes.values())):
                raise OxlError(
                    f"The {name} split of '{entry.id}' has {len(frame)} rows and lacks a class. "
                    "Each split needs examples of every class."
                )
    used = {name: frame.reset_index(drop=True) for name, frame in rows.items()}
    return PreparedCorpus(released, used, left_out)


def _count_rows(rows: Splits) -> int:
    return sum(map(len, rows.values()))


def _split_pool(pool: pd.DataFrame, entry: Corpus) -> Splits:
    """Hold out a stratified tenth per split. For the first paper, truncate the pool before."""
    order = shuffle_stratified(pool["label"], seed=0)[: None if entry.kinds else COMMON_TOTAL]
    names = entry.used_splits
    parts = np.split(order, round(len(order) / 10) * np.arange(1, len(names)))
    return {name: pool.iloc[np.sort(rows)] for name, rows in zip(names, parts[::-1], strict=True)}
