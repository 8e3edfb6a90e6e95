"""The book: executing its chapters, rendering the site, and copies to edit or teach from."""

from oxl.book.advising import advise
from oxl.book.building import build
from oxl.book.copies import init

__all__ = ["advise", "build", "init"]
