"""Converting an executed notebook to a page: answer first, numbered figures, interactive charts."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from copy import deepcopy
from html import escape
from pathlib import Path

from nbformat import NotebookNode

from oxl.book.contents import get_tags
from oxl.display.plots import VEGA_LITE

_FIGURE = re.compile(r'<figure class="oxl-(figure|table)(.*?)<figcaption>', re.DOTALL)
_LINK = re.compile(r"\[([^\]]+)\]\((?:([\w./-]+)\.ipynb)?#((?:figure|table)-[\w-]+)\)")

Labels = dict[tuple[str, str], str]
"""For a notebook's name and a tag such as `figure-curves`, a label such as 'Figure 7.2'."""


def create_page(
    notebook: NotebookNode, file: Path, number: int | None
) -> tuple[NotebookNode, Labels]:
    """Return the notebook as the page of chapter `number`, and the labels of its figures."""
    notebook = deepcopy(notebook)
    notebook.metadata.pop("papermill", None)
    title, *body = notebook.cells
    answers = [cell for cell in body if "answer" in get_tags(cell)]  # they execute last
    notebook.cells = [title, *answers, *(cell for cell in body if cell not in answers)]
    counts: Counter[str] = Counter()
    labels: Labels = {}

    def add_number(match: re.Match[str]) -> str:
        kind = match[1]
        counts[kind] += 1
        label = f"{kind.title()} {f'{number}.' if number else ''}{counts[kind]}"
        name = next((tag for tag in unused_tags if tag.startswith(f"{kind}-")), None)
        if name:
            unused_tags.remove(name)
            labels[file.stem, name] = label
        return (
            f'<figure id="{escape(name or f"{kind}-{counts[kind]}")}" class="oxl-{kind}{match[2]}'
            f'<figcaption><span class="oxl-number">{label}.</span> '
        )

    for cell in notebook.cells:
        unused_tags = get_tags(cell)
        labels |= {(file.stem, tag): "" for tag in unused_tags}  # a figure that was not run
        for data in (output["data"] for output in cell.get("outputs", ()) if "data" in output):
            if VEGA_LITE in data:
                data["text/html"] = _render_live_chart(data.pop(VEGA_LITE), file)
            if "text/html" in data:
                data["text/html"] = _FIGURE.sub(add_number, data["text/html"])
    return notebook, labels


def _render_live_chart(spec: Mapping, file: Path) -> str:
    """Return a chart that fills the page's width, and keeps its menus' state in the URL."""
    autosize = {"type": "fit-x", "contains": "padding", "resize": True}
    resized = {**spec, "width": "container", "autosize": autosize}
    serialized = json.dumps(resized, separators=(",", ":")).replace("<", r"\u003c")
    static = "../" * (len(file.parts) - 1) + "_static"
    return (
        f'<figure class="oxl-figure"><div class="oxl-live"><script type="application/json">'
        f"{serialized}</script><noscript>This chart needs JavaScript.</noscript></div><figcaption>"
        f"{escape(spec.get('description', ''))}</figcaption></figure>"
        f'<script src="{static}/url-state.js"></script><script src="{static}/vega.js"></script>'
    )


def number_links(markdown: str, file: Path, labels: Labels) -> str:
    """Append the figure's or the table's number to the text of each link to a tagged cell."""

    def render_link(match: re.Match[str]) -> str:
        text, notebook, tag = match.groups()
        label = labels.get((Path(notebook or file).stem, tag))
        if label is None:
            return match[0]  # Sphinx warns of the broken link
        url = f"{notebook}.html" if notebook else ""
        if not label:
            return f'<a href="{url}#">{text}</a>'
        return f'<a href="{url}#{tag}">{text} ({label})</a>'

    return _LINK.sub(render_link, markdown)


def format_build_times(executed: Mapping[Path, NotebookNode]) -> str:
    """Return a Markdown table of each chapter's execution time."""
    rows = [
        f"| `{file.stem}` | {seconds:.0f} |"
        for file, notebook in executed.items()
        if (seconds := notebook.metadata.get("papermill", {}).get("duration"))
    ]
    return "\n".join(["| Notebook | Seconds |", "| --- | ---: |", *rows])
