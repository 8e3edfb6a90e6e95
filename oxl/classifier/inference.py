"""Applying a classifier to a table, a chunk at a time."""

import csv
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd

from oxl.classifier.model import CHUNK_SIZE, Classifier, load
from oxl.errors import OxlError
from oxl.files import Options, readers, schema
from oxl.files.csv_parser import count_cells
from oxl.files.names import normalize_name
from oxl.files.spreadsheets import escape_formula
from oxl.training.calibration import select_classes

CHUNK_CHARACTERS = 2_000_000
Model = Classifier | Path | str
logger = logging.getLogger(__name__)


def resolve_model(model: Model, threshold: float | None = None) -> Classifier:
    model = model if isinstance(model, Classifier) else load(model)
    return model if threshold is None else model.with_threshold(threshold)


def open_texts(model: Classifier, source: Any, options: dict) -> tuple[schema.Table, Options, int]:
    """Open `source`, and select its text column: by default the one that `model` was trained on."""
    parsed, training_column = Options.parse_options(options, "option"), model.metadata.text_column
    preferred = parsed.model_copy(update={"text": parsed.text or training_column or ""})
    table = readers.open_table(source, preferred)
    if table.has_header and normalize_name(preferred.text) in map(normalize_name, table.columns):
        parsed = preferred
    elif training_column and not parsed.text:
        logger.info("The file has no column %r, on which the model was trained", training_column)
    return table, parsed, schema.select_text_column(table, parsed)


class TableScorer:
    """It validates every row on construction, so that no error interrupts the output."""

    def __init__(self, model: Classifier, source: Any, options: dict) -> None:
        self.table, _, self.text_index = open_texts(model, source, options)
        self.model, self.width = model, len(self.table.columns)
        self.added_columns = list(self.score_texts([]))
        notes = [f"Texts in the column {self.table.columns[self.text_index]!r}"]
        if empty_count := self._validate_rows():
            notes.append(f"Rows with no text, scored as an empty one: {empty_count:,}")
        logger.info("\n".join([*notes, *self.table.describe_layout()]))

    def _validate_rows(self) -> int:
        """Reject a malformed row, and return the number of rows with no text."""
        table, empty_count = self.table, 0
        for line, cells in table.read_rows():
            if count_cells(cells) > self.width:
                raise OxlError(
                    f"{table.name}, {table.unit} {line} has {count_cells(cells)} columns, not "
                    f"{self.width}. Quote a text that contains the separator. If each line is one "
                    "text, give --separator none."
                )
            empty_count += not table.get_text(line, cells, self.text_index).strip()
        return empty_count

    def score_texts(self, texts: list[str]) -> dict[str, Any]:
        """The columns that are added to the output."""
        probabilities, classes = self.model.class_probabilities(texts), self.model.classes
        predictions = select_classes(probabilities, self.model.threshold)
        columns = {"probability": probabilities[:, 1:].sum(axis=1), "prediction": predictions}
        if self.model.metadata.own_classes:
            columns["prediction"] = [classes[index] for index in predictions]
            columns |= {f"probability_{c}": probabilities[:, i] for i, c in enumerate(classes)}
        return columns

    def score_rows(self) -> Iterator[list]:
        """Each row's cells, followed by its values of `added_columns`."""
        for chunk in self._read_chunks():
            columns = self.score_texts([cells[self.text_index] for cells in chunk]).values()
            yield from ([*cells, *values] for cells, *values in zip(chunk, *columns, strict=True))

    def _read_chunks(self) -> Iterator[list[list[str]]]:
        chunk, characters = [], 0
        for _, cells in self.table.read_rows():
            chunk.append([*cells, *[""] * (self.width - len(cells))][: self.width])
            characters += sum(map(len, cells))
            if len(chunk) == CHUNK_SIZE or characters > CHUNK_CHARACTERS:
                yield chunk
                chunk, characters = [], 0
        yield chunk


def _rename_conflicts(names: list[Any], added_columns: list[str]) -> list[Any]:
    """`names`, with the prefix `earlier_` on any that is in `added_columns`."""

    def add_prefix(name: str) -> str:
        return add_prefix(f"earlier_{name}") if name in names else name

    return [add_prefix(name) if name in added_columns else name for name in names]


def predict(
    model: Model, source: Any, threshold: float | None = None, **options: Any
) -> pd.DataFrame:
    """The source's rows with `probability` and `prediction` added.

    The text column defaults to the one that the model was trained on, if the source has it. A data
    frame keeps its index and its types. `options` are those of `oxl.files.read`.
    """
    scorer = TableScorer(resolve_model(model, threshold), source, options)
    if not isinstance(source, pd.DataFrame):
        names = _rename_conflicts(scorer.table.columns, scorer.added_columns)
        return pd.DataFrame(scorer.score_rows(), columns=names + scorer.added_columns)
    columns = scorer.score_texts(list(map(readers.format_cell, source.iloc[:, scorer.text_index])))
    names = _rename_conflicts(list(source.columns), scorer.added_columns)
    return source.set_axis(names, axis=1).assign(**columns)


def write_csv(
    model: Model, source: Any, out: IO[str], threshold: float | None = None, **options: Any
) -> None:
    """Stream what `predict` gives to an open file, as CSV in which no cell is a formula."""
    scorer = TableScorer(resolve_model(model, threshold), source, options)
    writer = csv.writer(out, lineterminator="\n")
    names = _rename_conflicts(scorer.table.columns, scorer.added_columns)
    writer.writerow(map(escape_formula, names + scorer.added_columns))
    for row in scorer.score_rows():
        writer.writerow(f"{x:.6f}" if isinstance(x, float) else escape_formula(str(x)) for x in row)
