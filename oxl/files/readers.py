"""Opening any source as a table of strings whose rows can be iterated repeatedly."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from oxl.errors import OxlError
from oxl.files import csv_parser
from oxl.files.csv_parser import MAX_BYTES, Record, check_limit, parse_records, read_lines
from oxl.files.names import Options, fold_case, format_names, normalize_name
from oxl.files.schema import SAMPLE_SIZE, TEXT_NAMES, Table, detect_separator, infer_table

HUB_PREFIX, BATCH_SIZE = "hf:", 1024


def open_table(source: Any, options: Options) -> Table:
    """Open a path, a data frame, a `Dataset`, or a Hub data set such as `hf:owner/name`."""
    if (table := _open_source(source, options)).has_header is None:
        line, cells = next(table.read_rows())
        remedy = " If each line is one text, also give --separator none." * (table.unit == "line")
        raise OxlError(
            f"{table.name}: {table.unit} {line} ({format_names(cells)}) could be the header or data"
            f". Give --header {line} if it is the header, or --header 0 if there is none.{remedy}"
        )
    check_limit(table.name, len(table.columns), csv_parser.MAX_COLUMNS, "columns")
    return table


def _open_source(source: Any, options: Options) -> Table:
    if isinstance(source, pd.DataFrame):
        columns, rows = list(map(str, source.columns)), source.itertuples
        return Table("The data frame", columns, lambda: _to_records(rows(index=False, name=None)))
    if hasattr(source, "features"):
        return _open_dataset("The data set", source)
    if not isinstance(source, str | Path):
        raise OxlError(f"Expected a file, a data frame or a Dataset, not {type(source).__name__}.")
    if str(source).startswith(HUB_PREFIX):
        return _open_hub_dataset(str(source))
    if not (path := Path(source).expanduser()).is_file():
        raise OxlError(f"There is no file {path}. A data set on the Hub is written hf:owner/name.")
    if (suffix := path.suffix.lower()) in (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".gz"):
        raise OxlError(f"{path}: oxl does not read {suffix} files. Save it as .xlsx or as CSV.")
    readers = {".xlsx": _open_workbook, ".xlsm": _open_workbook, ".parquet": _open_parquet}
    readers |= {".pq": _open_parquet} | dict.fromkeys([".json", ".jsonl", ".ndjson"], _open_json)
    return readers.get(suffix, _open_csv)(path, options)


def format_cell(value: Any) -> str:
    """`value` as in a text file. A lone surrogate, as in a truncated tweet, is replaced."""
    if pd.api.types.is_list_like(value):
        value = value if isinstance(value, dict) else list(value)
        value = json.dumps(value, ensure_ascii=False, default=str)
    return "" if pd.isna(value) else str(value).encode(errors="replace").decode()


def _to_records(rows: Iterable[Any], keys: list | None = None) -> Iterator[Record]:
    """The non-empty rows, numbered from 1. With `keys`, each row is a mapping."""
    for number, row in enumerate(rows, start=1):
        cells = list(map(format_cell, row if keys is None else map(row.get, keys)))
        if any(map(str.strip, cells)):
            yield number, cells


def _index_classes(columns: Iterable[list[str] | None]) -> dict[int, dict[str, str]]:
    return {i: {str(n): name for n, name in enumerate(c or ())} for i, c in enumerate(columns)}


@contextmanager
def _translate_errors(name: object, kind: str) -> Iterator[None]:
    try:
        yield
    except (OxlError, MemoryError):
        raise
    except Exception as error:  # each library has its own exception types
        reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise OxlError(f"{name} cannot be read as {kind}: {reason[:300]}") from None


def _open_csv(path: Path, options: Options) -> Table:
    read = partial(read_lines, path, options.encoding)
    sample = list(islice(read(), SAMPLE_SIZE))
    if re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', "".join(sample[:5])) and not options.separator:
        return _open_json(path, options)
    separator = detect_separator(sample, options)
    is_plain_text = separator == csv_parser.NO_SEPARATOR and path.suffix.lower() != ".csv"
    # A space before an opening quote, as in: 1, "a text"
    spaced_quote = re.compile(f'(?:[^"]|"[^"]*")*[{separator}] "[^"]+"([{separator}]|$)')
    dialect: dict[str, Any] = {"skipinitialspace": any(spaced_quote.match(s[:999]) for s in sample)}
    if is_plain_text or options.quoting:
        dialect["quoting"] = csv.QUOTE_MINIMAL if options.quoting == "standard" else csv.QUOTE_NONE
    else:
        width = len(infer_table("", "", partial(parse_records, sample, separator), options).columns)
        dialect["quoting"] = csv_parser.detect_quoting(read(), separator, width, **dialect)
    table = infer_table(path, "line", lambda: parse_records(read(), separator, **dialect), options)
    return replace(table, has_header=bool(table.has_header)) if is_plain_text else table


def _open_workbook(path: Path, options: Options) -> Table:
    import openpyxl.utils.escape

    def read_sheet(sheet: Any) -> Iterator[Record]:
        with _translate_errors(path, "an Excel workbook"):
            sheet.reset_dimensions()  # some programs write wrong ones, which hide rows
            for number, cells in _to_records(sheet.iter_rows(values_only=True)):
                yield number, [format_cell(openpyxl.utils.escape.unescape(cell)) for cell in cells]

    with _translate_errors(path, "an Excel workbook"), zipfile.ZipFile(path) as archive:
        check_limit(f"{path}, unpacked,", sum(part.file_size for part in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # about unsupported styles
            content = io.BytesIO(path.read_bytes())  # so that no file handle stays open
            workbook: Any = openpyxl.load_workbook(content, read_only=True, data_only=True)
    sheets = {s.title: infer_table(path, "row", partial(read_sheet, s), options) for s in workbook}
    sheets = {title: table for title, table in sheets.items() if table.columns} or sheets
    most_known = max(table.known_count for table in sheets.values())
    titles = [title for title, table in sheets.items() if table.known_count == most_known]
    if options.sheet:
        titles = [title for title in sheets if fold_case(title) == fold_case(options.sheet)]
    if len(titles) != 1:
        raise OxlError(f"{path} has the sheets {format_names(titles or [*sheets])}. Give --sheet.")
    return sheets[titles[0]]


def _open_json(path: Path, options: Options) -> Table:
    """JSON Lines, which is streamed, or one JSON document, which is held in memory."""

    def read_objects() -> Iterator[dict]:
        for number, item in enumerate(read_lines(path, options.encoding) if is_lines else rows, 1):
            with _translate_errors(f"{path}, {unit} {number}", "JSON"):
                yield _flatten_row(json.loads(item.strip() or "{}") if is_lines else item)

    start = list(islice(filter(str.strip, read_lines(path, options.encoding, MAX_BYTES)), 2))
    is_lines = len(start) != 1 and all(re.match(r"\s*\{.*\}\s*$", line) for line in start[:1])
    unit = "line" if is_lines else "row"
    if not is_lines:
        check_limit(path, path.stat().st_size)
        with _translate_errors(path, "JSON"):
            rows = _extract_rows(json.loads("".join(read_lines(path, options.encoding, MAX_BYTES))))
    keys = list(dict.fromkeys(key for row in read_objects() for key in row))
    return Table(str(path), [*map(str, keys)], lambda: _to_records(read_objects(), keys), unit)


def _extract_rows(document: Any) -> list[Any]:
    """The rows of a JSON document in any `orient` of `DataFrame.to_json`."""
    if isinstance(document, list):
        return [dict(enumerate(row, 1)) if isinstance(row, list) else row for row in document]
    if not isinstance(document, dict) or not document:
        return [document]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
    values = list(document.values())
    if all(isinstance(value, dict) for value in values):
        keys = list(dict.fromkeys(key for value in values for key in value))
        if not TEXT_NAMES.isdisjoint(map(normalize_name, keys)) or len(keys) < len(values) > 20:
            return values  # orient="index"
        return [{name: column.get(key) for name, column in document.items()} for key in keys]
    lists = [value for value in values if isinstance(value, list)]
    tables = [value for value in lists if value and all(isinstance(row, dict) for row in value)]
    if len(lists) == len(values) and not tables:
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    is_row = "annotations" in document or not TEXT_NAMES.isdisjoint(document.keys() - {"data"})
    return tables[0] if len(tables) == 1 and not is_row else [document]


def _flatten_row(row: Any) -> dict[Any, Any]:
    """`row` with an annotation tool's nested labels as lists."""
    if not isinstance(row, dict):
        raise TypeError('expected an object such as {"text": "..."}')
    annotations = row.get("annotations", row.get("completions"))
    if isinstance(row.get("data"), dict):  # a task in Label Studio's full export
        flat = (row if annotations is None else {"id": row.get("id")}) | row["data"]
        for annotation in annotations or ():
            for result in () if annotation.get("was_cancelled") else annotation["result"]:
                if choices := result.get("value", {}).get("choices"):
                    flat.setdefault(f"annotations.{result['from_name']}", []).extend(choices)
        return flat
    if isinstance(annotations, list):  # doccano's old export
        row["annotations"] = [a.get("label") if isinstance(a, dict) else a for a in annotations]
    # Label Studio's minimal export nests a label with several choices.
    return {key: v.get("choices", v) if isinstance(v, dict) else v for key, v in row.items()}


def _open_parquet(path: Path, options: Options) -> Table:
    from pyarrow import parquet

    def read_values() -> Iterator[tuple]:
        with _translate_errors(path, "Parquet"), parquet.ParquetFile(path, pre_buffer=False) as f:
            for batch in f.iter_batches(BATCH_SIZE):
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    with _translate_errors(path, "Parquet"):
        schema = parquet.read_schema(path)
        metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        features = map(metadata.get("info", {}).get("features", {}).get, schema.names)
    classes = _index_classes(f.get("names") if isinstance(f, dict) else None for f in features)
    return Table(str(path), schema.names, lambda: _to_records(read_values()), class_names=classes)


def _open_hub_dataset(name: str) -> Table:
    """`name` is `hf:owner/name`, optionally followed by `:subset` and `@split`."""
    import datasets

    address, _, split = name.removeprefix(HUB_PREFIX).removeprefix("//datasets/").partition("@")
    repository, _, subset = address.partition(":")
    with _translate_errors(name, "a data set"):
        splits = datasets.load_dataset(repository, subset or None)
    if (split := split or (next(iter(splits)) if len(splits) == 1 else "train")) not in splits:
        raise OxlError(f"{name} has the splits {format_names(list(splits))}. Name one after an @.")
    return _open_dataset(name, splits[split])


def _open_dataset(name: str, dataset: Any) -> Table:
    rows, columns = dataset.with_format(None), list(dataset.features)
    classes = _index_classes(getattr(kind, "names", None) for kind in dataset.features.values())
    return Table(name, columns, lambda: _to_records(rows, columns), class_names=classes)
