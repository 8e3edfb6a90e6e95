"""Evaluating a classifier on a labelled file."""

import logging
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from oxl import metrics
from oxl.classifier.inference import Model, open_texts, resolve_model
from oxl.classifier.labels import join_labels, map_like_training
from oxl.errors import OxlError
from oxl.files.dataset import read_table
from oxl.training.calibration import select_classes

THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
logger = logging.getLogger(__name__)


def evaluate(
    model: Model,
    source: Any,
    labels: Any = None,
    id_column: str = "",
    threshold: float | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Return the scores of `model` on `source`, as `oxl evaluate --json` prints them.

    `labels` is a second source, joined on `id_column`. `options` are those of `oxl.files.read`.
    """
    model = resolve_model(model, threshold)
    table, parsed, text_index = open_texts(model, source, options)
    unmatched_ids: dict[str, list[str]] = {}
    if labels is not None:
        table, parsed, unmatched_ids = join_labels(table, parsed, text_index, labels, id_column)
    classes, map_cells = model.classes, partial(map_like_training, model.metadata)
    data = read_table(table, parsed, text_index, map_cells, classes)
    if not data.texts:
        raise OxlError(f"{data.name} has no labelled row: {data.report(max_lines=1)}")
    logger.info(data.report(max_lines=1))
    gold, class_count = data.labels, len(classes)
    probabilities = model.class_probabilities(data.texts)

    def score_threshold(value: float) -> dict[str, Any]:
        counts = metrics.confusion(gold, select_classes(probabilities, value), class_count)
        scores = _score_classes(counts, range(1, class_count))
        return {"threshold": value, **scores, "macro_f1": metrics.macro_f1(counts)}

    confusion = metrics.confusion(gold, select_classes(probabilities, model.threshold), class_count)
    majority = np.bincount(gold).argmax()
    baseline = metrics.confusion(gold, np.full(len(gold), majority), class_count)
    areas = [roc_auc_score(gold == i, probabilities[:, i]) for i in set(gold) if np.ptp(gold)]
    return {
        "rows": len(gold),
        "threshold": model.threshold,
        "macro_f1": float(metrics.macro_f1(confusion)),
        "macro_f1_interval": metrics.bootstrap_macro_f1(confusion),
        "roc_auc": float(np.mean(areas)) if areas else None,
        "majority_baseline": {"class": classes[majority], "macro_f1": metrics.macro_f1(baseline)},
        "classes": {name: _score_classes(confusion, [index]) for index, name in enumerate(classes)},
        "confusion": confusion.tolist(),
        "thresholds": [score_threshold(value) for value in sorted({*THRESHOLDS, model.threshold})],
        "left_out": data.summary()["left_out"],
    } | unmatched_ids


def _score_classes(confusion: NDArray, indices: Any) -> dict[str, Any]:
    """The pooled scores of the classes `indices`, with 95% Wilson intervals. 0 of 0 is None."""
    correct = int(confusion[indices][:, indices].sum())
    scores: dict[str, Any] = {"rows": int(confusion[indices].sum())}
    scores["predicted"] = int(confusion[:, indices].sum())
    for name, total in ("precision", scores["predicted"]), ("recall", scores["rows"]):
        interval = [*binomtest(correct, total).proportion_ci(0.95, "wilson")] if total else None
        scores |= {name: correct / total if total else None, f"{name}_interval": interval}
    return scores


def _format_score(scores: dict[str, Any], name: str) -> str:
    interval = " to ".join(f"{100 * limit:.1f}" for limit in scores.get(f"{name}_interval") or ())
    text = "undefined" if scores[name] is None else f"{100 * scores[name]:.1f}"
    return f"{text} ({interval})" if interval else text


def _format_table(rows: dict[str, dict], count_name: str, score_names: list[str]) -> str:
    cells = [[r[count_name], *(_format_score(r, n) for n in score_names)] for r in rows.values()]
    return pd.DataFrame(cells, list(rows), [count_name, *score_names]).to_string()


def format_evaluation(result: dict[str, Any]) -> str:
    """Return the report that `oxl evaluate` prints for a result of `evaluate`."""
    names, baseline = list(result["classes"]), result["majority_baseline"]
    thresholds = {f"{row['threshold']:.6g}": row for row in result["thresholds"]}
    return f"""{result["rows"]:,} rows at the threshold {result["threshold"]:.6g}. \
Scores are percentages, with 95% intervals.

Macro-F1: {_format_score(result, "macro_f1")}
Majority baseline, always {baseline["class"]!r}: {_format_score(baseline, "macro_f1")}
ROC AUC: {_format_score(result, "roc_auc")}

{_format_table(result["classes"], "rows", ["precision", "recall"])}

Confusion matrix, with a row for each label and a column for each prediction:
{pd.DataFrame(result["confusion"], names, names).to_string()}

Thresholds:
{_format_table(thresholds, "predicted", ["precision", "recall", "macro_f1"])}"""
