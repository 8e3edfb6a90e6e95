"""Rendering executed chapters with Jupyter Book, with the files that the site offers."""

import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path

import nbformat
import vl_convert
import yaml
from filelock import FileLock
from nbformat import NotebookNode

from oxl import paths
from oxl.analysis import scores
from oxl.book import copies, pages
from oxl.book.contents import get_tags, list_pages, number_chapters, read_configuration
from oxl.errors import OxlError
from oxl.experiments import Store

DRAW_LIVE_CHARTS = """
for (const container of document.querySelectorAll(".oxl-live:not(.vega-embed)")) {
  const spec = JSON.parse(container.querySelector("script").textContent);
  vegaEmbed(container, spec, { renderer: "svg", actions: false });
  // Vega measures on the window's resize event, which can precede the final layout.
  new ResizeObserver(() => dispatchEvent(new Event("resize"))).observe(container);
}
"""
RUN_JUPYTER_BOOK = """
import sys
from filelock import FileLock
from jupyter_book.cli.main import main
with FileLock(sys.argv.pop(1)):
    main()
"""


def render_site(
    root: Path, executed: Mapping[Path, NotebookNode], stage: Path, strict: bool, is_clean: bool
) -> Path:
    """Render the site under `stage`, and return its directory.

    A page's results are in its executed notebook, so Sphinx has to read only the files that differ
    from the last time. It warns only of those, so a strict build is always a clean build. So is the
    build after an interrupted one, whose files may be truncated.
    """
    complete, lock = stage / ".complete", stage.with_suffix(".lock")
    with FileLock(lock):  # waits for the Sphinx process of a build that was killed
        if is_clean or strict or not complete.exists():
            shutil.rmtree(stage, ignore_errors=True)
        complete.unlink(missing_ok=True)
    for file, content in _list_sources(root, executed):
        if not (stage / file).exists() or (stage / file).read_bytes() != content:
            (stage / file).parent.mkdir(parents=True, exist_ok=True)
            (stage / file).write_bytes(content)

    command = [sys.executable, "-c", RUN_JUPYTER_BOOK, str(lock), "build"]
    options = ["--quiet", *(["--warningiserror", "--keep-going", "--nitpick"] if strict else [])]
    site = stage / "_build" / "html"
    with subprocess.Popen(
        [*command, str(stage), *options],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"NO_COLOR": "1"},
    ) as sphinx:
        _add_files(root, stage / "offered")
        _, stderr = sphinx.communicate()
    missing_pages = [
        str(f) for f in list_pages(root) if not (site / f.with_suffix(".html")).exists()
    ]
    if sphinx.returncode or missing_pages:
        report = stderr.partition("\nTraceback")[0].strip() or stderr[-2000:]
        detail = f" It made no page for {', '.join(missing_pages)}." if missing_pages else ""
        raise OxlError(f"Jupyter Book failed.{detail}\n{report}")
    if stderr:
        logging.getLogger(__name__).warning("%s", stderr.rstrip())
    shutil.copytree(
        stage / "offered", site / "_static", dirs_exist_ok=True, ignore=copies.NOT_SOURCES
    )
    for file, notebook in executed.items():  # a page's order of cells is not one that runs
        nbformat.write(copies.clear_outputs(notebook), site / "_sources" / file)
    complete.touch()
    return site


def _list_sources(
    root: Path, executed: Mapping[Path, NotebookNode]
) -> Iterator[tuple[Path, bytes]]:
    """Every file that Jupyter Book reads."""
    yield Path("_config.yml"), yaml.safe_dump(build_configuration(root)).encode()
    yield Path("_toc.yml"), (root / "_toc.yml").read_bytes()
    listed = list_pages(root)
    for path in (root / "book").rglob("*"):
        file = path.relative_to(root)
        if path.is_file() and file.parts[1] != "results" and file not in listed:
            yield file, path.read_bytes()

    numbers = number_chapters(root)
    created = {
        f: pages.create_page(nb, f, numbers.get(f.with_suffix(""))) for f, nb in executed.items()
    }
    labels = {
        key: label for _, page_labels in created.values() for key, label in page_labels.items()
    }
    for file in listed:
        if file not in created:
            text = (root / file).read_text(encoding="utf-8-sig")
            yield file, pages.number_links(text, file, labels).encode()
            continue
        notebook, _ = created[file]
        for cell in (cell for cell in notebook.cells if cell.cell_type == "markdown"):
            cell.source = pages.number_links(cell.source, file, labels)
            if "build-times" in get_tags(cell):
                cell.source += f"\n\n{pages.format_build_times(executed)}"
        yield file, nbformat.writes(notebook).encode()


def build_configuration(root: Path) -> dict:
    """`_config.yml` and, once that has the repository's address, the buttons that need one."""
    config = read_configuration(root / "_config.yml")
    config["repository"] = {"branch": "main"} | (config.get("repository") or {})
    if not (address := config["repository"].pop("url", None)):
        return config
    config["repository"]["url"] = address = str(address).rstrip("/").removesuffix(".git")
    if not re.fullmatch(r"https://github\.com/[\w.-]+/[\w.-]+", address):
        raise OxlError(
            "Colab opens notebooks from GitHub alone. In _config.yml, write the repository's "
            f"'url' as https://github.com/OWNER/NAME or leave it empty, not {address!r}."
        )
    config["launch_buttons"] = {
        "colab_url": "https://colab.research.google.com",
        "binderhub_url": "https://mybinder.org",
        "notebook_interface": "jupyterlab",
    } | config.get("launch_buttons", {})
    install = f"On Colab, first run <code>%pip install git+{escape(address)}</code> in a new cell."
    config["html"] = {"use_repository_button": True, "extra_footer": install} | config.get(
        "html", {}
    )
    return config


def _add_files(root: Path, directory: Path) -> None:
    """The charts' script, every result as CSV, and the students' copy."""
    directory.mkdir(exist_ok=True)
    if not (directory / "vega.js").exists():
        bundle = vl_convert.javascript_bundle(DRAW_LIVE_CHARTS)
        # In a function, its names cannot clash with the theme's.
        (directory / "vega.js").write_bytes(f"(() => {{\n{bundle}\n}})();".encode())
    stamp, version = directory / ".store", Store().get_version()
    if not stamp.exists() or stamp.read_text() != version:
        (directory / "results.csv").write_bytes(scores.to_csv(scores.scores()).encode())
        stamp.write_text(version)
    with paths.create_temporary_directory(paths.get_cache_directory()) as temporary:
        copies.copy_sources(root, temporary / "oxl-student", student=True)
        shutil.make_archive(str(directory / "oxl-student"), "zip", temporary)
