"""The source corpora of the default classifier, and the cached probe heads trained on them."""

import logging
from collections.abc import Iterable
from typing import Any

import pandas as pd

from oxl import paths
from oxl.corpora import corpus
from oxl.errors import OxlError
from oxl.experiments import Run, Store, Study
from oxl.experiments.data import load_texts
from oxl.experiments.executor import JobExecutor
from oxl.experiments.jobs import Job
from oxl.files import Labelled
from oxl.files.dataset import MIN_ROWS, compute_duplicate_keys

LANGUAGES = Study().languages
MAX_OVERLAP = 0.01
"""A source that contains more than this fraction of a file's texts would leak their labels."""
MIN_OVERLAP_LENGTH = 20
"""Shorter texts, such as 'lol', occur in any corpus and do not count as overlap."""
logger = logging.getLogger(__name__)


def list_available_corpora() -> list[str]:
    return [name for name in LANGUAGES if corpus(name).present]


def format_fetch_command() -> str:
    return f"oxl data fetch {' '.join(LANGUAGES)}"


def exclude_overlapping_corpora(names: Iterable[str], data: Labelled) -> list[str]:
    """The overlap is measured on the labelled texts, and separately on the unlabelled ones."""
    keys = compute_duplicate_keys(pd.Series([*data.texts, *data.unlabelled.values()], dtype=object))
    is_long = keys.str.len() >= MIN_OVERLAP_LENGTH

    def compute_overlap(name: str) -> float:
        texts = load_texts((name, "train")) + load_texts((name, "validation"))
        is_shared = is_long & keys.isin(compute_duplicate_keys(pd.Series(texts, dtype=object)))
        return float(is_shared.groupby(keys.index < len(data.rows)).mean().max())

    return [name for name in names if compute_overlap(name) <= MAX_OVERLAP]


def select_corpora(data: Labelled) -> list[str]:
    """Return the sources for `data`. With none, `data` must be trainable alone."""
    available = list_available_corpora()
    if corpora := exclude_overlapping_corpora(available, data):
        return corpora
    cause = (
        "Every source corpus on disk overlaps these texts"
        if available
        else "No source corpus is on disk"
    )
    message = f"{cause}. With few labels, run `{format_fetch_command()}` first."
    if not data.is_trainable:
        raise OxlError(
            f"{message} With no source, {data.name} needs {MIN_ROWS} labels and both classes."
        )
    logger.info(message)
    return []


def load_head_weights(encoder: str, sources: Iterable[str], **settings: Any) -> dict[str, Any]:
    """Return the probe's intermediate model for `sources`. It is trained once, and cached."""
    names = tuple(sorted(sources))
    fields = {"recipe": "probe", "encoder": encoder, "settings": settings, "validation_only": True}
    runs = tuple(Run.parse_options(fields | {"target": name}) for name in names)
    path = paths.get_cache_directory() / "heads" / paths.compute_digest([run.key for run in runs])
    if not path.exists():
        logger.info("Training a probe on %s. It will be cached.", ", ".join(names))
    return JobExecutor(Job("head", runs), Store()).load_intermediate_weights(names, 0, path)


def format_attribution(name: str) -> str:
    entry = corpus(name)
    return f"{entry.language}: {entry.title} ({entry.citation}). Terms: {entry.terms}."
