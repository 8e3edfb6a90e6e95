"""The data and the models that the lab's notebook uses."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from oxl import encoders, paths
from oxl.analysis import Cell, Grid
from oxl.analysis.vectors import encode_texts
from oxl.corpora import download, splits
from oxl.display import quoting
from oxl.display.page import Html, render_table, show_quote
from oxl.errors import OxlError
from oxl.experiments import Store, Study
from oxl.experiments.plans import ALONE
from oxl.notebook import Parameters

CORPORA_DIRECTORY, ENCODERS_DIRECTORY = "corpora", "encoders"
"""The directories that `oxl lab --prepare` adds to a copy."""


def create_study(parameters: Parameters) -> Study:
    """Return the lab's experiment, which has one source and one target."""
    source, target = parameters.source, parameters.target
    if source == target:
        raise OxlError(f"The lab's 'source' and 'target' must differ, but both are '{source}'.")
    values = parameters.model_dump(include={"encoder", "seeds", "settings"})
    return Study.parse_options(values | {"languages": (source, target), "targets": (target,)})


def list_corpora(study: Study) -> list[str]:
    """Return the id of each corpus that the runs of `study` read."""
    return list(dict.fromkeys(name for run in study.grid(["100%"]) for name in run.corpora))


class Lab:
    """Downloads the corpora and the encoder, unless the notebook is in a prepared copy.

    It has a separate store, so that its runs are trained and not read from the book's store.
    """

    def __init__(self, parameters: Parameters) -> None:
        self.source, self.target = parameters.source, parameters.target
        self.study, root = create_study(parameters), Path.cwd().parent
        if (root / CORPORA_DIRECTORY).is_dir():
            os.environ["OXL_DATA"] = str(root / CORPORA_DIRECTORY)
        encoder_path = root / ENCODERS_DIRECTORY / parameters.encoder
        if parameters.encoder in encoders.KNOWN and encoder_path.is_dir():
            self.study = self.study.but(encoder=str(encoder_path))
        for name in list_corpora(self.study):
            download.fetch_corpus(name)
        self.store = Store(paths.get_cache_directory() / "lab", paths.get_cache_directory() / "lab")

    @cached_property
    def _tokenizer(self) -> Any:
        from oxl.training.pretrained import PretrainedEncoder

        return PretrainedEncoder(self.study.encoder).tokenizer

    def tokenize(self, text: str) -> list[str]:
        """Return the encoder's tokens for `text`."""
        return list(self._tokenizer.tokenize(text))

    def texts(self, name: str) -> list[str]:
        """Return the test texts of the corpus `name`."""
        return splits(name)["test"]["text"].tolist()

    def encode_split(self, name: str, split: str) -> tuple[NDArray, NDArray]:
        """Return the frozen encoder's vector for each text of a split, and the labels."""
        rows = splits(name)[split]
        vectors = encode_texts(rows["text"].tolist(), self.study.encoder, self.study.settings)
        return vectors, rows["label"].to_numpy(copy=True)

    def train(self, sizes: Iterable[str | int]) -> Grid:
        """Train models for each of `sizes`, with and without intermediate training."""
        size_names = Study.parse_options({"sizes": list(sizes)}).sizes
        return Grid(self.study, size_names, [ALONE, self.source], self.store)

    def read(self, cell: Cell, rows: Iterable[int] | None) -> Html:
        """Show the target's test texts at the indices `rows`, folded behind a content warning."""
        indices = [] if rows is None else list(rows)
        probabilities = cell.probabilities().mean(axis=0)[:, 1]

        def render_rows(texts: list[str]) -> Html:
            records: list[dict[str, str | Html]] = [
                {
                    "Label": "offensive" if cell.gold[index] else "harmless",
                    "Probability of offence": f"{probabilities[index]:.2f}",
                    "Text": show_quote(texts[index]),
                }
                for index in indices
            ]
            return render_table(records, "User names and links are masked.", prose=True)

        if not indices:
            return Html("No rows were chosen yet.")
        return quoting.quote_examples(self.target, render_rows)
