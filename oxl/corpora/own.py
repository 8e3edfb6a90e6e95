"""A user's file as a corpus, so that any chapter can take it as a target."""

import csv
import logging
import re
from pathlib import Path
from typing import Any

from oxl import paths
from oxl.corpora.catalogue import get_user_corpus_directory
from oxl.files import read


def is_file(name: str) -> bool:
    """Whether `name` is a path or a Hub data set. No corpus id has these characters."""
    return bool(re.search(r"[./\\:]", name))


def add(source: Any, language: str = "", **options: Any) -> str:
    """Copy a source's usable rows to the cache, and return their id as a corpus.

    `language` is its name in tables, by default the file's. `options` are `oxl.files.read`'s.
    """
    data = read(source, **options)
    data.check_trainable()
    logging.getLogger(__name__).info(data.report(max_lines=1))
    name = " ".join(re.findall(r"[^\W_]+", language or Path(data.name).stem))[:40] or "Your file"
    slug = "_".join(re.findall(r"[a-z0-9]+", name.lower()))
    corpus_id = f"file-{slug}_{paths.compute_digest([name, data.fingerprint])[:8]}"
    if not (path := get_user_corpus_directory(corpus_id) / f"{name}.tsv").exists():
        with paths.write_atomically(path) as temporary_path:
            data.rows.to_csv(temporary_path, sep="\t", index=False, quoting=csv.QUOTE_NONNUMERIC)
    return corpus_id
