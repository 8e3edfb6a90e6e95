"""A corpus file as a table of ids, texts and class numbers. A malformed row is an error."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from oxl.corpora.catalogue import Corpus
from oxl.errors import OxlError
from oxl.files.csv_parser import MAX_TEXT, SEPARATORS, check_limit, parse_records, read_lines
from oxl.files.names import fold_case


def read_corpus_file(corpus: Corpus, path: Path) -> pd.DataFrame:
    """Read one file into `id`, `text`, `label`, `merged` and the corpus's extra columns.

    `merged` counts the other rows that an unbalanced quote has merged into a text.
    """
    check_limit(path, path.stat().st_size)
    separator, header, records = _open_records(corpus, path)
    indices, width = [header.index(fold_case(n)) for n in corpus.required_columns], len(header)
    classes = {fold_case(name): number for name, number in corpus.classes.items()}
    expected = ["0", "1"] if corpus.flags else list(corpus.classes)
    allowed, label_count = set(map(fold_case, expected)), len(corpus.label_columns)
    # A label inside a text, delimited as it would be in a row of its own.
    before, after = (re.escape(separator if indices[1] != i else "\n") for i in (0, width - 1))
    merged_row = re.compile(f"(?i){before}(?:{'|'.join(map(re.escape, corpus.classes))}){after}")
    rows: list[tuple] = []
    for line, cells in records:
        if line in corpus.skip_lines.get(path.name, ()):
            continue
        if len(cells) <= max(indices) or "".join(cells[width:]).strip():
            raise OxlError(
                f"{path}, line {line}: expected {width} columns and found {len(cells)}. "
                "Correct the line, or check the corpus's 'quoting'."
            )
        text, *others = (cells[index] for index in indices)
        labels, others = list(map(fold_case, others[:label_count])), others[label_count:]
        check_limit(f"{path}, line {line}: the text", len(text), MAX_TEXT, "characters")
        if unknown := [cells[indices[n]] for n, x in enumerate(labels, 1) if x not in allowed]:
            remedy = f", or add it to the corpus's '{'kinds' if corpus.kinds else 'labels'}'"
            raise OxlError(
                f"{path}, line {line}: the label {unknown[0][:40]!r} is none of "
                f"{', '.join(expected)}. Correct the line{remedy * (not corpus.flags)}."
            )
        flagged = (n for n, label in zip(classes.values(), labels, strict=False) if label == "1")
        class_number = next(flagged, 0) if corpus.flags else classes[labels[0]]
        merged = len(merged_row.findall(text)) if "\n" in text and not corpus.flags else 0
        if merged and not corpus.drop_merged:
            raise OxlError(
                f"{path}, line {line}: a stray quote merges the next rows into this text. "
                "Remove it, or set the corpus's 'quoting' to \"none\"."
            )
        row_id = others.pop(0) if corpus.id_column else f"{path.stem}:{len(rows) + 1}"
        rows.append((row_id, text, class_number, merged, *others))
    if not rows:
        raise OxlError(f"{path} has no rows.")
    return pd.DataFrame(rows, columns=["id", "text", "label", "merged", *corpus.extra_columns])


def _open_records(corpus: Corpus, path: Path) -> tuple[str, list[str], Iterator[tuple]]:
    """The separator, the column names and the data rows."""
    quoting = csv.QUOTE_NONE if corpus.quoting == "none" else csv.QUOTE_MINIMAL
    required = [fold_case(name) for name in corpus.required_columns]
    given = [fold_case(name) for name in corpus.columns or ()]
    for separator in dict.fromkeys([corpus.separator, *SEPARATORS]):
        # Fingerprints depend on the non-strict reading of malformed quotes.
        records = parse_records(read_lines(path), separator, quoting=quoting, strict=False)
        for line, cells in islice(records, 20):
            header = [fold_case(cell) for cell in cells]
            if set(required) <= set(header):
                if duplicates := [name for name in required if header.count(name) > 1]:
                    raise OxlError(f"{path} has two columns named '{duplicates[0]}'. Rename one.")
                return separator, header, records
            # In a file without a header, a title is a row with one filled cell.
            if given and sum(map(bool, header)) > 1:
                if len(header) >= len(given):
                    return separator, given, chain([(line, cells)], records)
                break
    expected = f"{'rows' if given else 'a header'} with the columns {', '.join(given or required)}"
    raise OxlError(f"{path} does not look like the corpus '{corpus.id}': expected {expected}.")
