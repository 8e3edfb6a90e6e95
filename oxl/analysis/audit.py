"""Counts that need the corpora's texts. They are stored, so reading them needs no corpus."""

import re

import pandas as pd

from oxl.corpora.preparing import compute_duplicate_keys, get_fingerprint, prepare_corpus
from oxl.experiments import Store


def load_row_counts(name: str) -> pd.Series:
    """Return a corpus's row counts as released and as used, and those that each rule removed."""
    table = Store().load_table(f"sizes-{name}", get_fingerprint(name), lambda: _count_rows(name))
    return table.iloc[0]


def _count_rows(name: str) -> pd.DataFrame:
    prepared = prepare_corpus(name)
    counts: dict[str, float] = {
        "released": sum(map(len, prepared.released.values())),
        "median_words": prepared.splits["train"]["text"].str.count(r"\S+").median(),
        **prepared.left_out,
    }
    for split, rows in prepared.splits.items():
        counts |= {split: len(rows), f"{split}_offensive": (rows["label"] > 0).sum()}
    return pd.DataFrame([counts]).round().astype(int)


_AUDITED_CORPORA = ("en", "de", "ar", "hr", "olid", "germeval2018", "offenseval2020-ar")


def load_release_counts() -> pd.Series:
    """Return counts that compare the released splits with their official source files."""
    inputs = list(map(get_fingerprint, _AUDITED_CORPORA))
    return Store().load_table("findings", inputs, _compare_releases).iloc[0]


def _strip_non_word_characters(rows: pd.DataFrame) -> pd.Series:
    return rows["text"].map(lambda text: re.sub(r"\W", "", text))


def _compare_releases() -> pd.DataFrame:
    released = {name: prepare_corpus(name).released for name in _AUDITED_CORPORA}
    all_rows = {name: pd.concat(splits.values()) for name, splits in released.items()}
    english = pd.concat([released["en"]["train"], released["en"]["validation"]])
    croatian = released["hr"]["train"]
    positives = croatian[croatian["label"] == 1]
    counts = {
        "english_train": len(released["en"]["train"]),
        "english_rows": len(english),
        "olid_rows": len(all_rows["olid"]),
        "arabic_rows": len(all_rows["ar"]),
        "arabic_official": len(all_rows["offenseval2020-ar"]),
        "arabic_long_rows": (all_rows["ar"]["merged"] > 0).sum(),
        "arabic_swallowed": all_rows["ar"]["merged"].sum(),
        "german_rows": len(all_rows["de"]),
        "croatian_positives": len(positives),
        "croatian_hate": (positives["rule"] == "3").sum(),
        "croatian_abuse": (positives["rule"] == "8").sum(),
        "croatian_negatives": len(croatian) - len(positives),
        "croatian_spam": (croatian["rule"] == "1").sum(),
    }
    for split, rows in released["germeval2018"].items():
        counts[f"german_in_2018_{split}"] = (
            _strip_non_word_characters(all_rows["de"]).isin(_strip_non_word_characters(rows)).sum()
        )
    for name in _AUDITED_CORPORA[:4]:
        train, test = (released[name][split]["text"] for split in ("train", "test"))
        counts[f"{name}_test_verbatim"] = test.isin(train).sum()
        counts[f"{name}_test_alike"] = (
            compute_duplicate_keys(test).isin(compute_duplicate_keys(train)).sum()
        )
    return pd.DataFrame([counts])
