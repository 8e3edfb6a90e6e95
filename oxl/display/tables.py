"""The tables that several chapters share."""

import math
from typing import Any

import numpy as np
import pandas as pd

from oxl.analysis import Cell, Grid
from oxl.analysis.comparisons import Comparison, Verdict
from oxl.analysis.results import get_regime_name, tabulate_grid
from oxl.analysis.uncertainty import Estimate
from oxl.display.formatting import (
    describe_runs,
    describe_size,
    format_difference,
    format_estimate,
    format_mean,
)
from oxl.display.page import Html, render_table, say
from oxl.experiments.plans import ALONE
from oxl.experiments.run import NONE

GAINS_NOTE = (
    "Differences are in points, with 95% intervals. Bold ones are clear after Holm's correction."
)
COLLAPSED_NOTE = " † At least one run predicts a single class; it stays in the mean."


def show_table(frame: pd.DataFrame, caption: str, best: bool = False, prose: bool = False) -> Html:
    """Return a numbered table. The index names the rows, and `best` marks each column's highest.

    A `Cell` is written as its mean macro-F1 ± the standard deviation over seeds, an `Estimate` as
    a score with its interval, and a `Comparison` as a difference that is bold if it is clear. A
    float gets one decimal. With `prose`, text wraps, and each row stacks on a phone.
    """
    if frame.empty:
        return say("**Not run:** the store has no runs for this table.")
    if isinstance(frame.index, pd.CategoricalIndex):
        frame = frame.sort_index()
    if isinstance(frame.columns, pd.CategoricalIndex):
        frame = frame.sort_index(axis=1)
    values, texts = frame.astype(object).to_numpy().ravel(), frame.astype(object).map(format_entry)
    if any(isinstance(value, Cell) and len(value.results) > 1 for value in values):
        caption += " Scores are the mean ± the standard deviation over seeds."
    if any(isinstance(value, Cell) and "†" in str(format_entry(value)) for value in values):
        caption += COLLAPSED_NOTE
    if any(isinstance(value, Comparison) for value in values):
        caption += f" {GAINS_NOTE}"
    if best:
        numbers = frame.astype(object).map(_get_number).astype(float)
        texts = texts.mask(numbers == numbers.max(), texts.map("**{}**".format))
        caption += " The highest value of each column is bold."
    heading = _join_labels(tuple(frame.index.names)).capitalize()
    rows = [
        {heading: _join_labels(index)} | dict(zip(map(_join_labels, frame), row, strict=True))
        for index, row in zip(frame.index, texts.to_numpy(), strict=True)
    ]
    return render_table(rows, caption, prose)


def format_entry(value: Any) -> str | Html:
    match value:
        case Cell():
            is_flagged = value.collapsed and value.results[0].run["recipe"] != "majority"
            return format_mean(value.scores()) + "†" * bool(is_flagged)
        case Comparison():
            text = format_difference(value.difference)
            return text if value.verdict is Verdict.UNCLEAR else f"**{text}**"
        case Estimate():
            return format_estimate(value)
        case str() | Html():
            return value
        case _ if pd.isna(value):
            return "–"
        case int() | np.integer():
            return f"{value:,}"
        case _:
            return f"{value:z,.1f}".replace("-", "−")


def _get_number(value: Any) -> float:
    if isinstance(value, Cell | Estimate):
        return value.value if isinstance(value, Estimate) else value.scores().mean()
    return value if isinstance(value, int | float) else math.nan


def _join_labels(labels: object) -> str:
    parts = labels if isinstance(labels, tuple) else (labels,)
    return ", ".join(str(part) for part in parts if part not in (None, ""))


def by_regime(grid: Grid, size: str) -> Html:
    """Each regime's macro-F1 on each target of `grid` at one size, above the majority baseline."""
    results = tabulate_grid(grid)
    results = results[results["size"] == str(size)]
    cells = results.pivot(index="source", columns="language", values="cell").sort_index()
    cells.index = cells.index.astype(str)
    majorities = list(map(grid.get_majority_cell, grid.study.target_languages))
    cells.loc["Majority class"] = pd.Series(majorities, cells.columns)
    if str(size) == NONE:
        cells = cells.rename(index={get_regime_name(ALONE): "Random head"})
    caption = f"Test macro-F1 with {describe_size(str(size))}. {describe_runs(results)}"
    return show_table(cells, caption, best=True)
