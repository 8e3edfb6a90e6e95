"""Where a book's sources are, and what its table of contents lists."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from nbformat import NotebookNode

from oxl import paths
from oxl.errors import OxlError

CONFIGURATION = ("_config.yml", "_toc.yml")


def find_sources() -> Path:
    """Return the working directory if it holds a book, or else the sources installed with oxl."""
    working_directory = Path.cwd()
    is_book = all(
        (working_directory / name).exists() for name in (*CONFIGURATION, "book", "notebooks")
    )
    return working_directory if is_book else paths.get_source_directory()


def read_configuration(path: Path) -> dict[str, Any]:
    """Read `_config.yml` or `_toc.yml`."""
    try:
        configuration = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise OxlError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(configuration, dict):
        raise OxlError(f"{path} must hold a mapping of names to values.")
    return configuration


def list_pages(root: Path) -> list[Path]:
    """Return the file of each entry of the table of contents."""
    files = []
    for entry in _iterate_entries(read_configuration(root / "_toc.yml")):
        candidates = (Path(entry).with_suffix(suffix) for suffix in (".ipynb", ".md"))
        path = next((file for file in candidates if (root / file).exists()), None)
        if path is None:
            raise OxlError(f"_toc.yml lists '{entry}', but {root} has no such notebook or page.")
        files.append(path)
    return files


def number_chapters(root: Path) -> dict[Path, int]:
    """Return the number of each chapter in a numbered part, by its path with no suffix."""
    parts = read_configuration(root / "_toc.yml").get("parts", ())
    chapters = [chapter for part in parts if part.get("numbered") for chapter in part["chapters"]]
    return {
        Path(entry).with_suffix(""): number
        for number, chapter in enumerate(chapters, start=1)
        for entry in _iterate_entries(chapter)
    }


def _iterate_entries(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        yield from (node[key] for key in ("root", "file") if key in node)
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _iterate_entries(child)


def find_chapter(name: str, files: list[Path]) -> Path:
    """Return the chapter called `name`, or else the only one whose name contains `name`."""
    stem = Path(name).stem
    matches = [f for f in files if f.stem == stem] or [f for f in files if stem in f.stem]
    if len(matches) != 1:
        raise OxlError(f"'{name}' is not one of the chapters: {', '.join(f.stem for f in files)}.")
    return matches[0]


def get_tags(cell: NotebookNode) -> list[str]:
    return list(cell.metadata.get("tags", ()))
