"""The corpora: their catalogue, and how they are fetched, read and prepared."""

from oxl.corpora.catalogue import Corpus, corpus, load_catalogue
from oxl.corpora.preparing import load, splits

__all__ = ["Corpus", "corpus", "load", "load_catalogue", "splits"]
