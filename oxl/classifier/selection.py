"""Selecting the rows of a table that are most worth labelling."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from oxl.classifier.inference import Model, TableScorer, resolve_model
from oxl.classifier.model import Classifier, load
from oxl.classifier.pool import compute_text_digest, sample_pool
from oxl.errors import OxlError
from oxl.files import names, schema
from oxl.files.dataset import normalize_text
from oxl.files.spreadsheets import unescape_formula
from oxl.training.selection import select_rows

logger = logging.getLogger(__name__)


def select(model: Model, pool: Any, n: int, **options: Any) -> pd.DataFrame:
    """Return `n` rows of `pool` with an empty label column, indexed by their line or row number.

    No text is selected twice, or if it has a label in `pool` or in the model's training data.
    `options` are those of `oxl.files.read`.
    """
    if n < 1:
        raise OxlError(f"The number of rows to select, n, must be at least 1, not {n}.")
    classifier = model if isinstance(model, Classifier) else load(model, verify=False)
    scorer = TableScorer(classifier, pool, options)
    table, text_index, metadata = scorer.table, scorer.text_index, classifier.metadata
    columns, label_index = list(table.columns), len(table.columns)
    if options.get("label") or names.LABEL_COLUMNS & set(map(names.normalize_name, columns)):
        label_index = schema.select_label_column(table, names.Options(**options), text_index)
    else:
        columns.append("label")
    if not table.has_header:
        columns[text_index], columns[label_index] = "text", "label"

    texts, labelled = [], set(metadata.labelled_digests)
    lines: dict[str, int] = {}
    for line, cells in table.read_rows():
        if text := unescape_formula(normalize_text(table.get_text(line, cells, text_index))):
            texts.append(text)
            lines.setdefault(digest := compute_text_digest(text), line)
            if names.normalize_name(table.get_text(line, cells, label_index)) not in names.MISSING:
                labelled.add(digest)
    sample = sample_pool(texts)
    digests, texts = list(sample), list(sample.values())
    candidates = np.flatnonzero([digest not in labelled for digest in digests])
    if not len(candidates):
        raise OxlError(f"{table.name} has no text without a label. Give a pool of new texts.")
    if len(candidates) < n:
        logger.info("Selecting all the %d distinct texts without a label", len(candidates))
    try:
        margins = np.asarray_chkfinite(classifier.compute_margins(texts))
    except Exception:
        resolve_model(model)  # reports a corrupt model; with cached states no encoder is loaded
        raise
    rows = select_rows(texts, margins, candidates, min(n, len(candidates)), metadata.seed)
    selected: dict[int, list[str]] = {lines[digests[row]]: [] for row in rows}
    for line, cells in table.read_rows():
        if line in selected:
            selected[line] = [*cells, *[""] * len(columns)][: len(columns)]
            selected[line][label_index] = ""
    return pd.DataFrame(selected.values(), pd.Index(selected, name=table.unit), columns)
