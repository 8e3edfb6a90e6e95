"""A pool: the distinct texts of a file, whose cached states `train` and `select` share."""

import hashlib
import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from oxl.classifier import sources
from oxl.classifier.labels import read_own_classes
from oxl.errors import OxlError
from oxl.files import Labelled
from oxl.files.dataset import compute_duplicate_key, open_source, read_table
from oxl.files.labels import map_labels
from oxl.files.names import MISSING, fold_case
from oxl.files.schema import MissingLabelsError
from oxl.files.spreadsheets import unescape_formula
from oxl.training.estimator import Inputs
from oxl.training.registry import build_settings
from oxl.training.settings import ProbeSettings

MAX_POOL_SIZE = 20_000
logger = logging.getLogger(__name__)


def compute_text_digest(text: str) -> str:
    """Return a hash that duplicates of `text` share."""
    return hashlib.blake2b(compute_duplicate_key(text).encode(), digest_size=8).hexdigest()


def sample_pool(texts: Iterable[str]) -> dict[str, str]:
    """Return up to `MAX_POOL_SIZE` distinct texts by digest, whatever the order of `texts`."""
    pool = dict(sorted((compute_text_digest(text), text) for text in texts))
    if len(pool) > MAX_POOL_SIZE:
        logger.info(f"Using a random sample of {MAX_POOL_SIZE:,} of {len(pool):,} distinct texts")
    return dict(list(pool.items())[:MAX_POOL_SIZE])


def read_partly_labelled(
    source: Any, use_labels: bool = True, classes: bool = False, **options: Any
) -> Labelled:
    """Read `source`, and revert the escapes of `oxl select`. Unlabelled rows are not left out."""
    opened, map_cells = open_source(source, options), map_labels if use_labels else None
    try:
        data = read_own_classes(*opened) if classes else read_table(*opened, map_cells)
    except MissingLabelsError:
        data = read_table(*opened, None)
    if not (data.texts or data.unlabelled):
        raise OxlError(f"{data.name} has no usable row. {data.report(max_lines=1)}")
    counts = data.layout["counts"].items()
    counts = {x: n for x, n in counts if x in data.layout["labels"] or fold_case(x) not in MISSING}
    return replace(
        data,
        layout=data.layout | {"counts": counts},
        rows=data.rows.assign(text=data.rows["text"].map(unescape_formula)),
        unlabelled={line: unescape_formula(text) for line, text in data.unlabelled.items()},
        left_out={n: reason for n, reason in data.left_out.items() if n not in data.unlabelled},
    )


def describe_rows(data: Labelled) -> str:
    """Return the columns and the labels of `data`, and the rows that are left out."""
    return f"{data.report(max_lines=1)}\nUnlabelled rows: {len(data.unlabelled):,}"


def build_adapter(
    data: Labelled,
    pool_texts: list[str],
    corpora: list[str],
    encoder: str,
    overrides: dict,
    labelled_states: Inputs = (),
) -> tuple[Any, NDArray]:
    """Return an `Adapter` for the pool and `data`, and its index for each labelled row.

    The pool is encoded apart from the other texts, so new labels do not change its cache key.
    With `labelled_states`, the labelled texts are not encoded again.
    """
    from oxl.training.adaptation import Adapter  # imports torch
    from oxl.training.probe import ProbeEstimator

    settings: Any = build_settings("adapt", encoder, overrides)
    weights = sources.load_head_weights(encoder, corpora, **settings.probe_settings)
    probe = ProbeEstimator.from_settings(ProbeSettings(**settings.probe_settings), encoder)
    pool, digests = sample_pool(pool_texts), list(map(compute_text_digest, data.texts))
    others = sample_pool(data.unlabelled.values()) if len(pool) < MAX_POOL_SIZE else {}
    others |= dict(zip(digests, data.texts, strict=True))
    states = dict(zip(digests, labelled_states, strict=False))
    for part in (pool, others):
        if missing := {digest: text for digest, text in part.items() if digest not in states}:
            states.update(zip(missing, probe.transform([*missing.values()]), strict=True))
    texts = pool | {digest: text for digest, text in others.items() if digest not in pool}
    rows = pd.Index([*texts]).get_indexer(pd.Index(digests))
    sample_size = len(texts) - (len(set(rows)) if len(set(data.labels)) == 1 else 0)
    adapter = Adapter(probe, weights, [*texts.values()], [*map(states.get, texts)], sample_size)
    return adapter, rows
