"""Executing the chapter "Your language" on a file, and writing it as a single page."""

import json
import logging
import re
from itertools import takewhile
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from nbformat import NotebookNode

from oxl import files, paths
from oxl.book import executing, pages
from oxl.book.contents import get_tags
from oxl.book.copies import GLOSSARY_TERM
from oxl.classifier.pool import describe_rows, read_partly_labelled
from oxl.errors import OxlError
from oxl.experiments.costs import ENCODER
from oxl.files import readers

CHAPTER = Path("notebooks/advice.ipynb")
GENERATOR_TAG = '<meta name="generator" content="oxl advise">'
CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_BOOK_LINK = re.compile(r"\[([^\]]+)\]\((?!https:)[^)]+\)")

logger = logging.getLogger(__name__)


def advise(source: Any, out: Path | str, encoder: str = ENCODER, **options: Any) -> Path:
    """Write advice for a file, a data frame or a data set to `out/index.html`, and return its path.

    The page is self-contained. `options` are those of `oxl.files.read`.
    """
    page = Path(out).expanduser().resolve() / "index.html"
    if not (page.is_file() and GENERATOR_TAG.encode() in page.read_bytes()[:500]):
        if page.exists():
            raise OxlError(f"{page} exists, and is not advice. Choose another output directory.")
        paths.check_output_directory(page)
    data = read_partly_labelled(source, **options)
    logger.info(describe_rows(data))
    reading = files.Options.parse_options(options).model_dump(mode="json", exclude_defaults=True)
    notebook = executing.load_notebook(paths.get_source_directory() / CHAPTER)
    notebook.cells = [
        cell for cell in notebook.cells if not {"book-only", "solution"} & set(get_tags(cell))
    ]
    if data.is_trainable:
        logger.info("Cross-validating on %d rows", len(data.rows))
    else:
        notebook.cells = [*takewhile(lambda c: "needs-labels" not in get_tags(c), notebook.cells)]
    with paths.create_temporary_directory(paths.get_cache_directory()) as temporary:
        if not isinstance(source, str | Path):
            source = _write_json_lines(
                readers.open_table(source, files.Options()), temporary / "rows.jsonl"
            )
        is_on_hub = str(source).startswith(readers.HUB_PREFIX)
        file = str(source if is_on_hub else Path(source).expanduser().absolute())
        parameters = {"file": file, "cheap_encoder": str(encoder), "reading": reading}
        executed = executing.execute_notebook(
            notebook, executing.validate_parameters(parameters, [notebook]), CHAPTER
        )
    with paths.write_atomically(page) as partial:
        partial.write_text(render_single_page(executed), encoding="utf-8")
    return page


def _write_json_lines(table: readers.Table, path: Path) -> Path:
    """Write `table` for the notebook to read. A row's line number equals its row number."""
    rows = {}
    for number, cells in table.read_rows():
        for index, class_names in table.class_names.items():
            cells[index] = class_names.get(cells[index], cells[index])
        rows[number] = dict(zip(table.columns, cells, strict=True))
    lines = (json.dumps(rows.get(number, {})) for number in range(1, max(rows) + 1))
    path.write_text("\n".join(lines), encoding="ascii")
    return path


def render_single_page(notebook: NotebookNode) -> str:
    """Return a chapter's prose and outputs as HTML, without code, scripts or links."""
    markdown, parts = MarkdownIt("commonmark", {"html": False}), []
    for cell in pages.create_page(notebook, CHAPTER, None)[0].cells:
        if cell.cell_type == "markdown":
            text = GLOSSARY_TERM.sub(r"*\1*", _BOOK_LINK.sub(r"\1", cell.source))
            parts.append(markdown.render(text))
        elif outputs := [o["data"].get("text/html", "") for o in cell.outputs if "data" in o]:
            css_class = "cell tag_answer" if "answer" in get_tags(cell) else "cell"
            parts.append(
                f'<div class="{css_class}"><div class="cell_output">{"".join(outputs)}</div></div>'
            )
    static = paths.get_source_directory() / "book" / "_static"
    style = "".join((static / name).read_text("utf-8") for name in ("page.css", "oxl.css"))
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">{GENERATOR_TAG}\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}">\n'
        f"<title>Your language</title><style>{style}</style></head>\n"
        f'<body><main class="bd-content bd-article">{"".join(parts)}</main></body></html>\n'
    )
