"""Copies of the book's sources: complete, for students, and as single notebooks to download."""

import re
import shutil
import tempfile
from copy import deepcopy
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from oxl import paths
from oxl.book.contents import CONFIGURATION, get_tags

NOT_SOURCES = shutil.ignore_patterns(
    "results", "published.csv", "bench*.csv", "costs.csv", "engines.csv", ".*", "__pycache__"
)
"""The results, which are read from the package, hidden files and bytecode."""
TEACHERS_PAGE = "teaching.ipynb"
_SOLUTION = re.compile(r"^( *)### BEGIN SOLUTION\n.*?### END SOLUTION$", re.MULTILINE | re.DOTALL)
GLOSSARY_TERM = re.compile(r"\{term\}`([^`<]+?)(?: <[^`]+>)?`")


def init(folder: Path | str, student: bool = False) -> Path:
    """Copy the book's sources into a new or empty `folder`, and return its path.

    `build` uses the copy when it is the working directory. With `student`, the notebooks lose their
    solutions and the teacher's page, and the copy is for JupyterLab and not for building.
    """
    return copy_sources(paths.get_source_directory(), Path(folder).resolve(), student)


def copy_sources(root: Path, directory: Path, student: bool) -> Path:
    paths.check_output_directory(directory)
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        staging = Path(temporary) / "book"
        for name in ("book", "notebooks"):
            shutil.copytree(root / name, staging / name, ignore=NOT_SOURCES)
        if student:
            (staging / "notebooks" / TEACHERS_PAGE).unlink(missing_ok=True)
            for path in staging.rglob("*.ipynb"):
                nbformat.write(remove_solutions(nbformat.read(path, 4)), path)
        else:
            for name in CONFIGURATION:
                shutil.copyfile(root / name, staging / name)
        shutil.copytree(staging, directory, dirs_exist_ok=True)
    return directory


def is_lab(notebook: NotebookNode) -> bool:
    """Whether students execute `notebook`. A build then shows it with no solutions or outputs."""
    return bool(notebook.metadata.get("oxl", {}).get("lab"))


def remove_solutions(notebook: NotebookNode) -> NotebookNode:
    """Remove the marked lines of each cell tagged `solution` or, with no marks, all its lines."""
    notebook = clear_outputs(notebook)
    for cell in notebook.cells:
        if "solution" in get_tags(cell):
            stub, stub_count = _SOLUTION.subn(r"\1...  # your code here", cell.source)
            cell.source = stub if stub_count else "# Your code here"
            cell.metadata = NotebookNode()
    return notebook


def clear_outputs(notebook: NotebookNode) -> NotebookNode:
    """Return a copy for JupyterLab, with no outputs. It keeps papermill's injected parameters."""
    notebook = deepcopy(notebook)
    notebook.metadata.pop("papermill", None)
    for cell in notebook.cells:
        for key in ("papermill", "execution"):
            cell.metadata.pop(key, None)
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
        else:  # JupyterLab would display the Sphinx role as text
            cell.source = GLOSSARY_TERM.sub(r"*\1*", cell.source)
    return notebook
