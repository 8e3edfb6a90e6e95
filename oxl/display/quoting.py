"""Corpus texts on a page: read when the page is built, masked, and folded behind a warning."""

from collections.abc import Callable

import regex

from oxl.analysis.results import get_language_name
from oxl.corpora import corpus, splits
from oxl.display.page import Html, say, show_command, show_folded

CONTENT_WARNING = "**Content warning:** real examples, some of them abusive. Open to read."
_PERSONAL_DATA = regex.compile(
    r"""
    (?:https?://|www\.)\S+                                  # a link
    | (?<!\S)\S+@\S+\.\w+                                   # an e-mail address
    | (?<=[@＠]|\bu(?:ser)?/)(?!(?-i:USER)\b)[\w-]+(?:\.[\w-]+)*  # @name or u/name
    | \+?\(?\d(?:[\s()./\p{Pd}]{0,3}\d){6,}                 # a phone number: 7 digits or more
    """,
    regex.VERBOSE | regex.IGNORECASE,
)


def mask_personal_data(text: str) -> str:
    """Mask user names, e-mail addresses, phone numbers and links. The length stays the same."""
    return str(_PERSONAL_DATA.sub(lambda match: "•" * len(match[0]), text))


def quote_examples(name: str, render: Callable[[list[str]], Html]) -> Html:
    """Pass the masked test texts of corpus `name` to `render`, and fold its output."""
    return quote_if_allowed(
        name,
        lambda: show_folded(
            CONTENT_WARNING,
            render([mask_personal_data(text) for text in splits(name)["test"]["text"]]),
        ),
    )


def quote_if_allowed(name: str, quote: Callable[[], Html]) -> Html:
    """Return `quote()` if corpus `name` is public and on disk, and a notice otherwise."""
    entry, language = corpus(name), get_language_name(name)
    if not entry.downloadable:
        return say(f"The {language} corpus is not public, so none of its texts is quoted.")
    if not entry.present:
        return say(
            f"The {language} examples are read from the corpus when the page is built, and it was "
            "not on disk. Fetch it, then build the book again:"
        ) + show_command(f"oxl data fetch {name}")
    return quote()
