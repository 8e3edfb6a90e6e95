"""Building the site: papermill executes the chapters, then Jupyter Book renders them."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import nbformat
from filelock import FileLock
from nbformat import NotebookNode

from oxl import paths
from oxl.book import executing, rendering
from oxl.book.contents import find_chapter, find_sources, list_pages
from oxl.book.copies import is_lab, remove_solutions
from oxl.errors import OxlError
from oxl.experiments.schedule import get_core_count

MAX_KERNELS = 4
logger = logging.getLogger(__name__)


def build(
    chapters: Sequence[str] = (),
    parameters: Mapping[str, Any] | None = None,
    out: Path | str = "_build/html",
    strict: bool = False,
) -> Path:
    """Execute `chapters`, or else all, and write the site to `out`. Returns its front page.

    Other chapters stay as they were in the last build to `out`, or run with their defaults if
    there was none. With `strict`, a warning fails the build.
    """
    root, out = find_sources(), Path(out).resolve()
    notebooks = {
        f: executing.load_notebook(root / f) for f in list_pages(root) if f.suffix == ".ipynb"
    }
    selected = [find_chapter(name, list(notebooks)) for name in chapters] or list(notebooks)
    executable = [file for file, notebook in notebooks.items() if not is_lab(notebook)]
    values = executing.validate_parameters(
        parameters or {}, [notebooks[f] for f in executable if f in selected]
    )
    paths.remove_abandoned_directories(out)
    if out.exists() and any(out.iterdir()) and not (out / ".buildinfo").exists():
        raise OxlError(f"{out} is not empty and is not a built site. Name another directory.")
    stage = paths.get_cache_directory() / "builds" / paths.compute_digest([str(root), str(out)])
    is_parallel = not values  # with parameters, a chapter may train on every core

    def execute_chapter(file: Path) -> NotebookNode:
        cached = stage / "executed" / file
        if file in selected or not cached.exists():
            logger.info("Executing %s", file.stem)
            notebook = executing.execute_notebook(
                notebooks[file], values if file in selected else {}, file, is_parallel
            )
            with paths.write_atomically(cached) as partial:
                nbformat.write(notebook, partial)
        return nbformat.read(cached, 4)

    with FileLock(stage.with_suffix(".lock")):
        with ThreadPoolExecutor(min(get_core_count(), MAX_KERNELS)) as pool:
            outputs = (pool.map if is_parallel else map)(execute_chapter, executable)
            executed = dict(zip(executable, outputs, strict=True))
        pages = {
            file: executed.get(file) or remove_solutions(notebooks[file]) for file in notebooks
        }
        logger.info("Rendering the site")
        site = rendering.render_site(root, pages, stage / "source", strict, is_clean=not chapters)
        publish_site(site, out)
    return out / "index.html"


def publish_site(site: Path, out: Path) -> None:
    """Copy `site` over `out`, whose other files stay. `out` has a front page only when complete."""
    with paths.create_temporary_directory(out) as directory:
        try:
            copy = shutil.copytree(site, directory / "partial")
        except shutil.Error as error:  # it lists every file that failed
            raise OSError(f"{out} cannot be written: {error.args[0][0][2]}") from None
        (out / "index.html").unlink(missing_ok=True)
        files = [path.relative_to(copy) for path in copy.rglob("*") if path.is_file()]
        # `.buildinfo` comes first, as it marks `out` as a site that a later build may overwrite.
        order = {Path(".buildinfo"): -1, Path("index.html"): 1}
        for file in sorted(files, key=lambda file: order.get(file, 0)):
            (out / file).parent.mkdir(parents=True, exist_ok=True)
            (copy / file).replace(out / file)
