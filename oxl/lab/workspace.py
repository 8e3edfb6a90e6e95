"""The students' copy on disk: creating it, preparing it for offline use, and opening it."""

import ast
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from oxl import book, encoders, paths
from oxl.book import executing
from oxl.book.contents import get_tags
from oxl.corpora import corpus, download
from oxl.errors import OxlError
from oxl.lab.session import CORPORA_DIRECTORY, ENCODERS_DIRECTORY, create_study, list_corpora
from oxl.notebook import Parameters

NOTEBOOK = Path("notebooks/lab.ipynb")


def _ensure_copy(directory: Path) -> Path:
    """An existing copy holds a student's work, so it is not replaced."""
    is_present = (directory / NOTEBOOK).exists()
    return directory.resolve() if is_present else book.init(directory, student=True)


def prepare_offline(directory: Path, parameters: Mapping[str, Any]) -> Path:
    """Put the lab's corpora and encoder into the copy, and `parameters` into its notebook.

    A parameter that is not in `parameters` keeps its value in the copy's notebook.
    """
    path = directory / NOTEBOOK
    notebook = executing.load_notebook(
        path if path.exists() else paths.get_source_directory() / NOTEBOOK
    )
    values, changes = (
        _read_parameters(notebook),
        executing.validate_parameters(parameters, [notebook]),
    )
    if (saved_encoder := path.parent / str(values.get("encoder"))).is_dir():
        values["encoder"] = str(saved_encoder)
    study = create_study(Parameters.parse_options(values | changes))
    names = list_corpora(study.but(targets=()))  # students may swap the source and the target
    files = [corpus(name).get_path(file) for name in names for file in corpus(name).files]
    if not all(file.is_relative_to(paths.get_data_directory()) for file in files):
        raise OxlError(
            "The lab's 'source' and 'target' must be corpora in "
            f"{paths.get_data_directory()}, not files. "
            "To use a file, list it in the catalogue that OXL_CATALOGUE names."
        )

    directory = _ensure_copy(directory)
    for name in names:
        download.fetch_corpus(name)
    for file in files:
        destination = directory / CORPORA_DIRECTORY / file.relative_to(paths.get_data_directory())
        with paths.write_atomically(destination) as temporary_path:
            shutil.copyfile(file, temporary_path)
    encoder_path = _save_encoder(study.encoder, directory / ENCODERS_DIRECTORY)
    if study.encoder not in encoders.KNOWN:  # `Lab` finds an encoder with a short name itself
        changes["encoder"] = f"../{ENCODERS_DIRECTORY}/{encoder_path.name}"
    if changes:
        _write_parameters(path, changes)
    return directory


def _save_encoder(encoder: str, directory: Path) -> Path:
    from oxl.training.pretrained import PretrainedEncoder

    if Path(encoder).parent == directory:
        return Path(encoder)
    if not (path := directory / encoders.get_identity(encoder).replace("/", "--")).exists():
        pretrained = PretrainedEncoder(encoder)
        with paths.create_directory_atomically(path) as temporary_path:
            pretrained.tokenizer.save_pretrained(temporary_path)
            pretrained.load_model().save_pretrained(temporary_path)
    return path


def _find_assignments(notebook: NotebookNode) -> list[tuple[NotebookNode, str, ast.expr]]:
    """Return the cell, the name and the expression of each parameter."""
    return [
        (cell, ast.unparse(node.targets[0]), node.value)
        for cell in notebook.cells
        if "parameters" in get_tags(cell)
        for node in ast.parse(cell.source).body
        if isinstance(node, ast.Assign)
    ]


def _read_parameters(notebook: NotebookNode) -> dict[str, Any]:
    try:
        return {name: ast.literal_eval(node) for _, name, node in _find_assignments(notebook)}
    except (SyntaxError, ValueError):
        raise OxlError(
            f"The parameters cell of {NOTEBOOK} in this copy must assign literal values, such as "
            "seeds = [0, 1]. Edit the cell, or prepare a new directory."
        ) from None


def _write_parameters(path: Path, values: Mapping[str, Any]) -> None:
    """Replace the values in the parameters cell, and keep its comments and all other cells."""
    notebook = nbformat.read(path, 4)
    for cell, name, node in reversed(_find_assignments(notebook)):
        if name in values:
            lines = cell.source.encode().splitlines(keepends=True)  # `ast` counts UTF-8 bytes
            before = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
            old_value = ast.get_source_segment(cell.source, node) or ""
            after = cell.source[len(before.decode()) + len(old_value) :]
            cell.source = f"{before.decode()}{values[name]!r}{after}"
    with paths.write_atomically(path) as temporary_path:
        nbformat.write(notebook, temporary_path)


def launch_jupyterlab(directory: Path) -> int:
    """Run JupyterLab with this interpreter as the kernel, and return its exit status."""
    directory = _ensure_copy(directory)
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        "--ServerApp.kernel_spec_manager_class=oxl.kernelspec.NativeKernelSpecManager",
        f"--notebook-dir={directory}",
        str(directory / NOTEBOOK),
    ]
    return subprocess.call(command)
