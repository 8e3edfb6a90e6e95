"""The streaming CSV parser, shared by the corpora and by users' files."""

import csv
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from charset_normalizer.utils import identify_sig_or_bom

from oxl.errors import OxlError

SEPARATORS = "\t;|,"
NO_SEPARATOR = "\ud800"  # for a single-column file: decoded text contains no surrogate
MAX_TEXT, MAX_LINE, MAX_ROWS, MAX_COLUMNS = 1_000_000, 4_000_000, 500_000, 2000
MAX_BYTES = 500_000_000  # for a file that is held in memory; a workbook counts unpacked
Record = tuple[int, list[str]]  # a row's first line number, and its cells


def check_limit(subject: object, count: int, limit: int = MAX_BYTES, unit: str = "bytes") -> None:
    if count > limit:
        raise OxlError(f"{subject} is over the limit of {limit:,} {unit}. Use a part of it.")


def read_lines(path: Path, encoding: str = "", max_length: int = MAX_LINE) -> Iterator[str]:
    """Decode `path` by its byte-order mark, or else as `encoding`, or else as UTF-8."""
    with path.open("rb") as binary:
        codec = identify_sig_or_bom(binary.read(4))[0] or encoding or "UTF-8"
    try:
        with path.open(encoding=codec) as file:
            for number, line in enumerate(iter(lambda: file.readline(max_length + 1), ""), 1):
                check_limit(f"{path}, line {number}", len(line), max_length, "characters")
                if number == 1 and line.count("\0") > 1:
                    raise UnicodeError
                yield line.removeprefix("\ufeff") if number == 1 else line
    except LookupError:
        raise OxlError(f"Unknown encoding {codec!r}. Use a name such as windows-1252.") from None
    except UnicodeError:
        raise OxlError(
            f"{path} is not {codec} text. Save it as UTF-8. For a file of your own, you can "
            "instead give --encoding, such as windows-1252 (western Europe) or utf-16le."
        ) from None


def count_cells(cells: list[str]) -> int:
    """The width of a row without its trailing empty cells."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1].strip()), 0)


def parse_records(lines: Iterable[str], separator: str, **dialect: Any) -> Iterator[Record]:
    """The non-empty rows. `dialect` holds the formatting parameters of `csv.reader`."""
    return ((n, cells) for n, cells, _ in _parse(lines, separator, dialect) if count_cells(cells))


def detect_quoting(lines: Iterable[str], separator: str, width: int, **dialect: Any) -> int:
    """`QUOTE_MINIMAL` for valid CSV. An invalid file gets `QUOTE_NONE` if that fits as well."""
    counts: Counter[str] = Counter()
    for _, cells, source in islice(_parse(lines, separator, dialect), MAX_ROWS):
        is_valid = all('"' not in cell or cell.replace('"', '""') in source for cell in cells)
        counts["invalid"] += not is_valid
        counts["quoted"] += is_valid and '"' in source and "\n" not in source[:-1]
        counts["misfits"] += not count_cells(cells) <= width <= len(cells)
        literal = [line.split(separator) for line in source.split("\n") if line] or [cells]
        counts["misfits"] -= sum(not count_cells(row) <= width <= len(row) for row in literal)
    is_literal = counts["invalid"] >= max(1, counts["quoted"]) and counts["misfits"] >= 0
    return csv.QUOTE_NONE if is_literal else csv.QUOTE_MINIMAL


def _parse(lines: Iterable[str], separator: str, dialect: dict) -> Iterator[tuple[int, list, str]]:
    """Each row's line, cells and source. An invalid row is one line, with quotes as text."""
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    remaining, number, dialect = iter(lines), 1, {"strict": True} | dialect
    consumed: list[str] = []
    replayed: deque[str] = deque()

    def feed_lines(is_single_line: bool) -> Iterator[str]:
        while line := replayed.popleft() if replayed else next(remaining, ""):
            consumed.append(line)
            yield line
            if is_single_line:
                return

    while True:
        # Only the last replayed line may start a multi-line row, so parsing stays linear.
        reader = csv.reader(feed_lines(len(replayed) > 1), delimiter=separator, **dialect)
        try:
            if (cells := next(reader, None)) is None:
                return
            yield number, cells, "".join(consumed)
            number += len(consumed)
        except csv.Error:
            yield number, consumed[0].removesuffix("\n").split(separator), ""
            replayed.extend(consumed[1:])
            number += 1
        consumed.clear()
