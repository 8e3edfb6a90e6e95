"""Executing a chapter with papermill."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import papermill
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME
from nbformat import NotebookNode

from oxl.book.contents import get_tags
from oxl.errors import OxlError
from oxl.kernelspec import NativeKernelManager
from oxl.notebook import Parameters, get_assigned_names, reject_unknown_parameters

KERNEL_ARGUMENTS = [
    # Training writes progress to the file descriptor, which then reaches only the terminal.
    "--IPKernelApp.capture_fd_output=False",
    "--IPKernelApp.log_level=ERROR",
    "--HistoryManager.hist_file=:memory:",
]
SINGLE_THREAD = "--IPKernelApp.exec_lines=import os; os.environ.setdefault('OMP_NUM_THREADS', '1')"
"""Without this argument, the BLAS threads of parallel kernels compete for the same cores."""


def load_notebook(path: Path) -> NotebookNode:
    try:
        return papermill.iorw.load_notebook_node(str(path))
    except ValueError as error:
        raise OxlError(f"{path} is not a notebook: {error}") from None


def _list_parameter_names(notebook: NotebookNode) -> list[str]:
    cells = (cell for cell in notebook.cells if "parameters" in get_tags(cell))
    return [name for cell in cells for name in get_assigned_names(cell.source)]


def validate_parameters(
    parameters: Mapping[str, Any], notebooks: list[NotebookNode]
) -> dict[str, Any]:
    """Validate `parameters` and convert its types, so that an error comes before any training."""
    known = dict.fromkeys(
        name for notebook in notebooks for name in _list_parameter_names(notebook)
    )
    reject_unknown_parameters(list(parameters), list(known))
    standard = {
        name: value for name, value in parameters.items() if name in Parameters.model_fields
    }
    return dict(parameters) | Parameters.parse_options(standard).model_dump(
        mode="json", include=set(standard)
    )


def execute_notebook(
    notebook: NotebookNode, parameters: Mapping[str, Any], file: Path, is_parallel: bool = False
) -> NotebookNode:
    injected = {
        name: parameters[name] for name in _list_parameter_names(notebook) if name in parameters
    }
    logging.getLogger("papermill").setLevel(logging.ERROR)
    try:
        return papermill.execute_notebook(
            notebook,
            None,
            injected,
            kernel_name=NATIVE_KERNEL_NAME,
            kernel_manager_class=NativeKernelManager,
            progress_bar=False,
            extra_arguments=KERNEL_ARGUMENTS + [SINGLE_THREAD] * is_parallel,
            shutdown_kernel="immediate",
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == "OxlError":
            raise OxlError(error.evalue) from None
        raise OxlError(
            f"{file} failed with {error.ename}: {error.evalue}\nin this cell:\n{error.source}"
        ) from None
