"""The gain in ROC AUC and the collapsed runs, which accompany each gain in macro-F1."""

from collections.abc import Iterable

import pandas as pd

from oxl.analysis import Cell
from oxl.analysis.comparisons import apply_holm
from oxl.analysis.uncertainty import Estimate
from oxl.display.formatting import describe_runs, format_difference
from oxl.display.page import Html
from oxl.display.tables import show_table

COLLAPSE_NOTE = "A collapsed run predicts one class for every text. The means include these runs."


def format_collapsed(cells: Iterable[Cell]) -> str:
    """Such as '1 of 5'. A cell that appears several times counts once."""
    distinct = {cell.results[0].key: cell for cell in cells}.values()
    return f"{sum(c.collapsed for c in distinct)} of {sum(len(c.results) for c in distinct)}"


def describe_ranking(gains: pd.DataFrame) -> str:
    """Return a clause on the mean ROC AUC gain and the collapsed runs in `compute_gains` rows."""
    collapsed = "no run collapses"
    if any(cell.collapsed for cell in (*gains["before"], *gains["cell"])):
        before, after = format_collapsed(gains["before"]), format_collapsed(gains["cell"])
        collapsed = f"{before} runs collapse without transfer ({after} with it)"
    roc_auc_gain = format_difference(Estimate.mean(gains["roc_auc_gain"]))
    return f"ROC AUC changes by {roc_auc_gain}, and {collapsed}"


def describe_pooled_gain(gains: pd.DataFrame) -> str:
    """Return two sentences on the mean of some rows of `compute_gains`."""
    f1_gain = format_difference(Estimate.mean(gains["gain"]))
    return f"Macro-F1 changes by **{f1_gain}**. {describe_ranking(gains)}."


def show_gains(gains: pd.DataFrame, rows: str, columns: str, caption: str) -> Html:
    """Tabulate the rows of `compute_gains` in macro-F1, then in ROC AUC with the collapsed runs.

    Several gains with the same values of `rows` and `columns` are pooled.
    """
    f1_table, roc_auc_table = (
        apply_holm(gains.groupby([rows, columns])[name].agg(Estimate.mean)).unstack()
        for name in ("gain", "roc_auc_gain")
    )
    collapsed = gains.groupby(columns)[["before", "cell"]].agg(format_collapsed)
    collapsed.columns = ["Collapsed, target only", "Collapsed, with transfer"]
    roc_auc_table = pd.concat([roc_auc_table, collapsed.T]).rename_axis(rows)
    return show_table(f1_table, f"{caption} {describe_runs(gains)}") + show_table(
        roc_auc_table, f"The same gains in ROC AUC. {COLLAPSE_NOTE}"
    )
