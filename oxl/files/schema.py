"""Inferring a table's separator, header, text column and label column from its first rows."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, zip_longest

from oxl.errors import OxlError
from oxl.files import csv_parser, names
from oxl.files.csv_parser import NO_SEPARATOR, SEPARATORS, Record, check_limit, count_cells
from oxl.files.labels import split_label
from oxl.files.names import NUMBER, Options, format_names, normalize_name, parse_number

SAMPLE_SIZE, SEARCH_ROWS, MAX_CATEGORIES, MAX_SAMPLE_CELLS = 1000, 30, 20, 50_000
TEXT_NAMES = names.TEXT_COLUMNS | names.WEAK_TEXT_COLUMNS
LABEL_NAMES = names.LABEL_COLUMNS | names.WEAK_LABEL_COLUMNS
ID_COLUMNS = {"id", "user", "user_id", "annotator", "annotation_id", "updated_by", "project"}
BOOLEANS, SHARE_PATTERN = {"0", "1", "true", "false", "yes", "no"}, r"[01]$|0[.,]\d|[\d.,]+%"


class MissingLabelsError(OxlError):
    """No column of the table holds labels."""


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    read_rows: Callable[[], Iterator[Record]]  # yields each non-empty data row
    unit: str = "row"
    title_count: int = 0  # the rows above the table
    has_header: bool | None = True  # None if the first row could be either the header or data
    known_count: int = 0  # of the text column and the label column, how many have a known name
    class_names: Mapping[int, dict[str, str]] = field(default_factory=dict)  # by column index

    @cached_property
    def sample(self) -> list[list[str]]:
        columns = transpose(list(islice(self.read_rows(), SAMPLE_SIZE)))
        return [*columns, *[[]] * len(self.columns)][: len(self.columns)]

    def get_text(self, line: int, cells: list[str], index: int) -> str:
        text, subject = "".join(cells[index : index + 1]), f"{self.name}, {self.unit} {line}"
        check_limit(f"{subject}: the text", len(text), csv_parser.MAX_TEXT, "characters")
        return text

    def describe_layout(self) -> list[str]:
        title = f"Rows above the table, read as its title: {self.title_count}"
        return [title] * bool(self.title_count) + ["No header row"] * (not self.has_header)


def transpose(records: list[Record]) -> list[list[str]]:
    """The normalised cells of each column, without missing values."""
    records = records[: 1 + MAX_SAMPLE_CELLS // max((len(c) for _, c in records), default=1)]
    columns = zip_longest(*(map(normalize_name, cells) for _, cells in records), fillvalue="")
    return [[cell for cell in column if cell not in names.MISSING] for column in columns]


def is_categorical(cells: list[str]) -> bool:
    repeats = len(values := set(cells)) <= min(MAX_CATEGORIES, len(cells) / 2)
    return bool(values) and (values <= names.LABELS or (repeats and max(map(len, values)) <= 30))


def _is_mostly(cells: list[str], pattern: str) -> bool:
    return sum(bool(re.match(pattern, cell)) for cell in cells) > len(cells) / 2


def infer_table(name: object, unit: str, read: Callable[[], Iterator], options: Options) -> Table:
    """The header is the row with known names, or else the last row above the data."""
    if not (records := list(islice(read(), SAMPLE_SIZE))):
        return Table(str(name), [], read, unit, has_header=False)
    widths = Counter(count_cells(cells) for _, cells in records)
    width = max(widths, key=lambda count: (widths[count], count))
    rows = [list(map(normalize_name, cells)) for _, cells in records[:SEARCH_ROWS]]
    lines = [line for line, _ in records[:SEARCH_ROWS]]
    given = (TEXT_NAMES, options.text), (LABEL_NAMES | names.LABELS, options.label)
    groups = [g | {normalize_name(key)} if key.strip("0123456789") else g for g, key in given]
    known = [sum(not group.isdisjoint(row) for group in groups) for row in rows]
    is_data = _find_data_rows(rows, values := transpose(records))
    is_short = [all(cell.count("_") < 3 and len(cell) <= 40 for cell in row) for row in rows]
    is_full = [count_cells(row) >= width for row in rows]
    wide = [i for i, row in enumerate(rows) if count_cells(row) >= min(2, width)] or [0]
    if max(widths) == 1:  # in a list of texts, a header is the first line or follows a title
        known = [int(row[0] in groups[0]) for row in rows]
        wide = [i for i in wide if not i or lines[i] > lines[i - 1] + 1 or "text" in rows[i]]
    named = [i for i in wide if known[i] == 2 and not (is_data[i] and any(is_data[:i]))]
    named += [i for i in wide if i < wide[0] + 3 and known[i] and is_short[i] and not is_data[i]]
    named += [i for i in wide[:1] if not groups[0].isdisjoint(rows[i])]
    above = [i for i in wide if i < is_data.index(True)] if any(is_data) else []
    exists: bool | None = True
    if options.header is not None:
        index = lines.index(options.header) if options.header in lines else 0
        exists = None if options.header not in (0, lines[index]) else bool(options.header)
    elif named:
        index = max(named, key=lambda i: (known[i], is_full[i], "text" in rows[i]))
    elif above:
        index = max(above, key=lambda i: (is_full[i], -str(rows[i]).count("_")))
        exists = is_short[index] or any(_is_mostly(v, NUMBER) for v in values) or None
    elif is_data[index := wide[0]]:
        is_default = ",".join(rows[index]).lstrip(",") in ("0,1", "0,1,2")  # the names of pandas
        unique = names.LABELS & {v[0] for v in values if v and v[0] not in v[1:] and v[1:]}
        is_ambiguous = is_short[index] and (unique or LABEL_NAMES & {*rows[index]})
        exists = is_default or (None if is_ambiguous else False)
    else:  # no column has a type, so only single words suggest a header
        is_words = all(len(cell.split()) < 2 and len(cell) < 20 for cell in records[index][1])
        exists = (is_words or None) if width > 1 else (None if is_words else False)
    # An unnamed trailing column counts only if most rows fill it.
    width = max(count_cells(rows[index]), width if widths[width] > len(records) / 2 else 0)
    columns = [*records[index][1], *[""] * width] if exists else map(str, range(1, width + 1))
    start, layout = index + bool(exists), (unit, index, exists, known[index] if exists else 0)
    return Table(str(name), list(columns)[:width], lambda: islice(read(), start, None), *layout)


def _find_data_rows(rows: list[list[str]], columns: list[list[str]]) -> list[bool]:
    """Whether each row has a number in a numeric column, or one of a column's categories."""
    is_data = [False] * len(rows)
    for index, column in enumerate(columns if len(columns) > 1 else ()):
        categories = {c for c, n in Counter(column).items() if n > 1} | (names.LABELS - LABEL_NAMES)
        if (numeric := _is_mostly(column, NUMBER)) or is_categorical(column[1:]):
            for number, cell in enumerate("".join(row[index : index + 1]) for row in rows):
                is_value = parse_number(cell) is not None if numeric else cell in categories
                is_data[number] |= is_value or cell in names.MISSING - {""}
    return is_data


def detect_separator(lines: list[str], options: Options) -> str:
    """The separator that gives known column names or regular rows, or else `NO_SEPARATOR`."""
    if options.separator:
        return {"tab": "\t", "none": NO_SEPARATOR}.get(options.separator, options.separator)
    scores = {NO_SEPARATOR: (0, 0.0)}
    for separator in SEPARATORS:
        records = list(csv_parser.parse_records(lines, separator))
        table = infer_table("", "line", records.__iter__, options)
        if not (body := records[table.title_count :]) or len(body[0][1]) < 2:
            continue
        split, known_count = [cells for _, cells in body if len(cells) > 1], table.known_count
        regular = max(Counter(map(len, split)).values()) / len(body)
        is_punctuation = separator != "\t" and sum(c[1][:1] == " " for c in split) >= len(split) / 2
        filled = [column for column in transpose(body) if len(column) > max(1, len(body) / 2)]
        has_labels = any(_is_mostly(c, NUMBER) or {*c[1:]} <= names.LABELS for c in filled)
        is_table = known_count or (has_labels and (table.has_header or not table.title_count))
        min_regular = 0.5 if is_table else 1 if is_punctuation else 0.9
        if known_count == 2 or regular > min_regular:
            scores[separator] = known_count, regular
    return max(scores, key=scores.__getitem__)


def select_text_column(table: Table, options: Options) -> int:
    """The only column, or the one with a known name, or else the one that holds sentences."""
    if options.text:
        return find_column(table, "text", options.text, range(len(table.columns)))
    columns = dict(enumerate(table.sample))
    filled = [i for i, cells in columns.items() if cells or not any(columns.values())]
    plain = [i for i in filled if not _is_mostly(columns[i], r'\[?\s*\{\s*"|\["')]  # not JSON
    # Normalised words are joined by underscores. Scripts without spaces start at U+0E00.
    prose = [i for i in plain if _is_mostly(columns[i], r".*?[ _].+[ _]|.*[\u0e00-\ud7ff]{4}")]
    prose = [i for i in prose if not is_categorical(columns[i])] if len(columns) > 1 else plain
    named = _find_named(table, names.TEXT_COLUMNS, plain)
    weak = _find_named(table, names.WEAK_TEXT_COLUMNS, plain)
    indices = named or [i for i in weak if i in prose] or weak + prose
    return require_one(table, indices or _find_named(table, {"text"}, columns), "text")


def select_label_column(table: Table, options: Options, text_index: int) -> int:
    """The column with a known name, or else the only one whose name or values suggest labels."""
    others = [index for index in range(len(table.columns)) if index != text_index]
    if options.label:
        return find_column(table, "label", options.label, others)
    given = set(map(normalize_name, options.offensive + options.harmless))
    named, columns = _find_named(table, names.WEAK_LABEL_COLUMNS, others), table.sample
    likely, possible = [*named], []
    for index in set(others) - {*likely, *_find_named(table, ID_COLUMNS, others)}:
        labels = [label for cell in columns[index] for label in split_label(cell)]
        is_known = sum(label in names.LABELS for label in labels) > 0.95 * len(labels)
        if is_known or (is_categorical(labels) and given & {*labels}):
            likely.append(index)
        elif len({*labels}) > 1 and (is_categorical(labels) or _is_mostly(labels, SHARE_PATTERN)):
            possible.append(index)
    if not named and all({*columns[index]} <= BOOLEANS for index in likely):
        likely += possible  # a column of booleans with an unknown name could be any flag
    return require_one(table, _find_named(table, names.LABEL_COLUMNS, others) or likely, "label")


def find_column(table: Table, option: str, name: str, indices: Sequence[int]) -> int:
    """The column named `name`, or else the column with that number."""
    named = [i for i in indices if normalize_name(table.columns[i]) == normalize_name(name)]
    if not (named := named or [i for i in indices if name == str(i + 1)]):
        listed = format_names([table.columns[index] for index in indices])
        raise OxlError(f"{table.name} has no column {name!r} for --{option}, only {listed}.")
    return require_one(table, named, option)


def _find_named(table: Table, known: Container[str], indices: Iterable[int]) -> list[int]:
    """Those of `indices` with a name in `known`, which may have a suffix such as `.1`."""
    return [i for i in indices if normalize_name(table.columns[i].partition(".")[0]) in known]


def require_one(table: Table, indices: list[int], option: str) -> int:
    # A header alone gives zero predictions, but no labels.
    if (option == "label" or len(indices) != 1) and next(table.read_rows(), None) is None:
        raise OxlError(f"{table.name} has no rows.")
    if len(indices) == 1:
        return indices[0]
    listed = format_names([table.columns[index] for index in sorted(indices)] or table.columns)
    cause = "could be in any of the columns" if indices else "were not found among the columns"
    remedy = f"Give the column's name, or its number from 1, with --{option}."
    remedy += " If each line has several columns, give --separator." * (len(table.columns) == 1)
    error_class = MissingLabelsError if option == "label" and not indices else OxlError
    raise error_class(f"{table.name}: the {option}s {cause} {listed}. {remedy}")
