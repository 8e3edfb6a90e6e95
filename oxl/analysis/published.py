"""Figures that others have published, each with the place where it was seen."""

import pandas as pd

from oxl import paths


def load_published(topic: str) -> pd.DataFrame:
    """The rows of `book/published.csv` on one topic. Scores and differences are in points."""
    table = pd.read_csv(
        paths.get_source_directory() / "book" / "published.csv", keep_default_na=False
    )
    return table[table["topic"] == topic]
