"""The whole store as one table, with a row for each run."""

import json

import pandas as pd

from oxl import metrics
from oxl.analysis.grid import Cell
from oxl.corpora.catalogue import TASKS
from oxl.experiments import Result, Store
from oxl.files.spreadsheets import escape_formula

COLUMNS = (
    *("study", "recipe", "encoder", "sources", "target", "n_train", "seed", "macro_f1"),
    *("macro_precision", "macro_recall", "validation_f1", "collapsed", "size", "source_seed"),
    *("fold", "joint", "epoch", "seconds", "device", "settings", "key"),
)


def scores(store: Store | None = None) -> pd.DataFrame:
    """Every stored run that has test scores, which are derived here from its probabilities."""
    store = store or Store()
    rows = [_create_row(result, store) for result in store.results().values() if result.predictions]
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"source_seed": "Int64", "fold": "Int64"})
    return table.sort_values([*COLUMNS[:7], "key"], ignore_index=True)


def _create_row(result: Result, store: Store) -> dict[str, object]:
    cell, run = Cell([result], store), result.run
    scored = (metrics.macro_f1, metrics.macro_precision, metrics.macro_recall)
    return (
        vars(result)
        | run
        | {metric.__name__: cell.scores(metric)[0] for metric in scored}
        | {
            "study": "hasoc" if any(map(_is_hasoc_task, run["corpora"])) else "transfer",
            "joint": run.get("joint", False),
            "sources": "+".join(run["sources"]),
            "collapsed": bool(cell.collapsed),
            "device": result.provenance["device"],
            "settings": json.dumps(run.get("settings", {}), sort_keys=True),
        }
    )


def _is_hasoc_task(name: str) -> bool:
    """It goes by the name, since the catalogue may no longer list a stored run's corpora."""
    return name.rpartition("-")[2] in TASKS


def to_csv(table: pd.DataFrame) -> str:
    """CSV in which no text can run as a formula in a spreadsheet."""
    return table.map(lambda cell: escape_formula(cell) if isinstance(cell, str) else cell).to_csv(
        index=False
    )


def summarize_runs(table: pd.DataFrame) -> pd.DataFrame:
    """How many runs there are for each recipe and encoder, and what they took."""
    return table.groupby(["study", "recipe", "encoder"], as_index=False).agg(
        targets=("target", lambda targets: " ".join(sorted(set(targets)))),
        runs=("key", "size"),
        seeds=("seed", "nunique"),
        collapsed=("collapsed", "sum"),
        minutes=("seconds", lambda seconds: round(seconds.sum() / 60, 1)),
    )
