"""The pieces of a page. Whatever text goes in stays text: only emphasis and code are markup."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape

from markdown_it import MarkdownIt

_MARKDOWN = MarkdownIt("zero").enable(["emphasis", "backticks", "escape"])


@dataclass(frozen=True, repr=False)
class Html:
    """Something that a notebook shows when it is a cell's last value."""

    html: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return "<HTML>"

    def __add__(self, other: "Html") -> "Html":
        return Html(self.html + other.html)


def render_inline(text: str | Html) -> str:
    return text.html if isinstance(text, Html) else str(_MARKDOWN.renderInline(text))


def say(*paragraphs: str) -> Html:
    return Html(
        "".join(f'<p class="oxl-text">{render_inline(text)}</p>' for text in paragraphs if text)
    )


def show_bullets(items: Iterable[str]) -> Html:
    return Html(
        f'<ul class="oxl-text">{"".join(f"<li>{render_inline(i)}</li>" for i in items)}</ul>'
    )


def show_folded(title: str, content: Html) -> Html:
    summary = f"<summary>{render_inline(title)}</summary>"
    return Html(f'<details class="oxl-fold">{summary}{content.html}</details>')


def show_quote(text: str) -> Html:
    """Somebody's words, letter for letter and in their own direction."""
    return Html(f'<span dir="auto" class="oxl-quote">{escape(text)}</span>')


def show_command(line: str) -> Html:
    return Html(f'<pre class="oxl-command">{escape(line)}</pre>')


def _prose_cell(column: str, content: str) -> str:
    return f'<td data-column="{escape(column)}">{content}</td>'


def _number_cell(column: str, content: str) -> str:
    """Where room is short, a bracket moves under its number. Nothing else breaks."""
    return f"<td>{content.replace(' ', '&nbsp;').replace('&nbsp;(', ' (')}</td>"


def render_table(
    rows: Sequence[Mapping[str, str | Html]], caption: str, prose: bool = False
) -> Html:
    """A table whose first column names its rows.

    With `prose`, cells wrap and align left, and on a phone each row stacks.
    """
    columns = list(dict.fromkeys(column for row in rows for column in row))
    head = "".join(f'<th scope="col">{render_inline(column)}</th>' for column in columns)
    body = ""
    for row in rows:
        first, *rest = (render_inline(row.get(column, "–")) for column in columns)
        cells = "".join(map(_prose_cell if prose else _number_cell, columns[1:], rest))
        body += f'<tr><th scope="row">{first}</th>{cells}</tr>'
    return Html(
        f'<figure class="oxl-table{" oxl-prose" * prose}"><figcaption>{render_inline(caption)}'
        f'</figcaption><div class="oxl-scroll" tabindex="0"><table><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table></div></figure>"
    )


def render_figure(panels: Mapping[str, str], caption: str, legend: str = "") -> Html:
    """Panels of SVG, keyed by their alt text, side by side where there is room."""
    cells = "".join(
        f'<div role="img" aria-label="{escape(alt)}">{svg}</div>' for alt, svg in panels.items()
    )
    grid = "display:grid;gap:.75em;grid-template-columns:repeat(auto-fit,minmax(270px,1fr))"
    return Html(
        f'<figure class="oxl-figure" style="max-width:52em">{legend}<div style="{grid}">{cells}'
        f"</div><figcaption>{render_inline(caption)}</figcaption></figure>"
    )
