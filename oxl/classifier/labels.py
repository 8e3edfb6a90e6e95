"""Labels beyond `oxl.files.read`: a file's own classes, a model's mapping, or a second file."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import multimode
from typing import Any

from oxl.classifier.metadata import ModelMetadata
from oxl.errors import OxlError
from oxl.files import Labelled, Options, readers, schema
from oxl.files.dataset import read_table
from oxl.files.labels import map_labels, split_label
from oxl.files.names import HARMLESS, MISSING, format_names, normalize_name
from oxl.files.schema import MAX_CATEGORIES, Table

logger = logging.getLogger(__name__)


def _get_majority(cell: str) -> str:
    """The most frequent label in `cell`, or "" if it has none or the votes are tied."""
    winners = multimode(label for label in split_label(cell) if label not in MISSING)
    return winners[0] if len(winners) == 1 else ""


def _map_known(indices: dict[str, int], subject: str, cells: dict, _: Options) -> dict:
    keys = {x: key if (key := normalize_name(x)) in indices else _get_majority(x) for x in cells}
    if unknown := sorted({*keys.values()} - {"", *indices}):
        listed = format_names(list(indices))
        raise OxlError(f"{subject} has the labels {format_names(unknown)}. Expected {listed}.")
    return {cell: indices.get(key, "no label with a majority") for cell, key in keys.items()}


def map_like_training(metadata: ModelMetadata, subject: str, cells: dict, options: Options) -> dict:
    """`map_labels`, with the training file's mapping if it covers `cells` and no option is set."""
    known = metadata.labels | {name: name for name in metadata.own_classes}
    indices = {normalize_name(label): metadata.classes.index(known[label]) for label in known}
    has_option = options.offensive or options.harmless or options.cutoff is not None
    is_covered = not has_option and {*map(normalize_name, cells)} <= MISSING | indices.keys()
    map_cells = partial(_map_known, indices) if is_covered or metadata.own_classes else map_labels
    return map_cells(subject, cells, options)


def read_own_classes(table: Table, options: Options, text_index: int) -> Labelled:
    """Like `read_table`, with the table's own classes. The harmless one is first."""
    read = partial(read_table, table, options, text_index)
    cells = Counter(read(lambda _, cells, __: dict.fromkeys(cells, "")).layout["counts"])
    names = [x for x, _ in Counter(map(_get_majority, cells.elements())).most_common() if x]
    harmless = set(map(normalize_name, options.harmless))
    is_valid = 2 <= len(names) <= MAX_CATEGORIES and len(harmless) < 2 and harmless <= {*names}
    if not is_valid or options.offensive or options.cutoff is not None:
        raise OxlError(
            f"{table.name} has the labels {format_names(names)}. --classes needs 2 to "
            f"{MAX_CATEGORIES} labels. --harmless may name one. Omit --offensive and --cutoff."
        )
    names.sort(key=lambda name: name not in (harmless or HARMLESS))
    spellings = {normalize_name(cell): cell for cell in reversed(cells)}
    classes = tuple(spellings.get(name, name) for name in names)
    logger.info("The class %r counts as harmless. --harmless selects another.", classes[0])
    return read(partial(_map_known, {name: index for index, name in enumerate(names)}), classes)


def _select_id_column(table: Table, name: str) -> int:
    """Without a header, the ids are in the first column."""
    names = dict(enumerate(map(normalize_name, table.columns)))
    if name := name or ("1" if not table.has_header else "id" * ("id" in names.values())):
        return schema.find_column(table, "id", name, list(names))
    return schema.require_one(table, [i for i in names if "id" in names[i].split("_")], "id")


def join_labels(
    table: Table, options: Options, text_index: int, source: Any, id_column: str
) -> tuple[Table, Options, dict[str, list[str]]]:
    """Return `table` with labels in place of its ids, options that read it, and unmatched ids."""
    if (id_index := _select_id_column(table, id_column)) == text_index:
        raise OxlError(f"{table.name}: the ids cannot be the texts. Give their column with --id.")
    gold = readers.open_table(source, Options(label=options.label))
    named = gold.columns if gold.has_header else []
    key_index = _select_id_column(gold, id_column if id_column in named else "")
    is_pair = len(gold.columns) == 2 and not options.label
    label_index = 1 - key_index if is_pair else schema.select_label_column(gold, options, key_index)
    labels: dict[str, str] = {}
    for line, cells in gold.read_rows():
        key, label = (gold.get_text(line, cells, i).strip() for i in (key_index, label_index))
        label = gold.class_names.get(label_index, {}).get(label, label)
        if key and labels.setdefault(key, label) != label:
            raise OxlError(f"{gold.name}: the id {key[:40]!r} has two different labels.")
    ids = {line: table.get_text(line, cells, id_index).strip() for line, cells in table.read_rows()}
    unmatched = {
        "ids_without_label": [key for key in ids.values() if key not in labels],
        "ids_without_text": sorted(labels.keys() - ids.values()),
    }
    for name, keys in unmatched.items():
        logger.info(f"{name.replace('_', ' ').capitalize()}: {len(keys):,} {format_names(keys, 5)}")
    if labels.keys().isdisjoint(ids.values()):
        raise OxlError(f"No id in the column {table.columns[id_index]!r} is in {gold.name}.")

    def replace_id(cells: list[str], value: str) -> list[str]:
        return [*cells[:id_index], value, *cells[id_index + 1 :]]

    def read_rows() -> Iterator:
        return ((n, replace_id(cells, labels.get(ids[n], ""))) for n, cells in table.read_rows())

    joined = replace(table, columns=replace_id(table.columns, gold.name), read_rows=read_rows)
    return joined, options.model_copy(update={"label": gold.name}), unmatched
