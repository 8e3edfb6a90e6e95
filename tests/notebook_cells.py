"""Executing a chapter, so that a test can read its variables or its output."""

import ast
import html
from functools import cache
from types import ModuleType

import nbformat
from conftest import ROOT

from oxl.book import executing

DEFINITIONS = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef


def list_code_cells(name):
    cells = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4).cells
    return [cell.source for cell in cells if cell.cell_type == "code"]


def execute_cells(name, /, **overrides):
    """Return the variables of the notebook `name`. `overrides` replace those that it assigns."""
    namespace = {}
    for source in list_code_cells(name):
        exec(source, namespace)
        namespace |= overrides
    return namespace


@cache
def load_definitions(name):
    """Return the imports, functions, classes and constants of a notebook, without its analysis."""
    module = ModuleType(name)
    for node in ast.parse("\n".join(list_code_cells(name))).body:
        is_constant = isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).isupper()
        if is_constant or isinstance(node, DEFINITIONS):
            exec(ast.unparse(node), vars(module))
    return module


def render_chapter(name, **parameters):
    """Return the HTML output of the notebook `name` under papermill. Output on stderr fails."""
    path = ROOT / "notebooks" / f"{name}.ipynb"
    notebook = executing.execute_notebook(executing.load_notebook(path), parameters, path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert not [output for output in outputs if output.get("name") == "stderr"]
    return html.unescape("".join(o.get("data", {}).get("text/html", "") for o in outputs))
