"""The corpus metadata, which is available without the corpus files."""

import os
import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from oxl import paths
from oxl.errors import FrozenConfig, OxlError

COMMON_TOTAL = 7839
"""The size to which Pelicon et al. reduce each corpus before they split it."""
COMMON_TRAIN = 6349
"""The size of the training sets that they released, English apart."""

BOOK_CATALOGUE = Path(__file__).with_name("catalogue.toml")
REPLACEABLE = {"da", "hatecheck-hi"}
"""The built-in corpora that a user's catalogue may override. None is used as a source."""

KINDS = ("NONE", "HATE", "OFFN", "PRFN")
"""HASOC's classes: harmless, hate speech, offensive and profane."""
OUTSIDE = -1
"""The label of a row that a task predicts, but neither trains on nor scores."""
TASKS = {"a": (0, 1, 1, 1), "b": (0, 1, 2, 3), "b3": (OUTSIDE, 0, 1, 2)}
"""Each of HASOC's tasks, with the class that it gives each of `KINDS`."""


class File(FrozenConfig):
    """One file of a corpus. Without a `url` the user must supply it."""

    name: str
    split: Literal["train", "validation", "test", "pool"]
    url: str | None = None
    sha256: str | None = None

    @model_validator(mode="after")
    def _require_checksum(self) -> Self:
        if self.url and not self.sha256:
            raise ValueError("a file with a url needs a sha256")
        return self


class Corpus(FrozenConfig):
    """A catalogue entry. The manual's page on corpora describes each field."""

    id: str
    language: str
    code: str = ""
    title: str = ""
    source: str = ""
    terms: str = "not stated"
    citation: str = ""
    domain: str = ""
    definition: str = ""
    registration: bool = False

    folder: str
    files: tuple[File, ...] = Field(min_length=1)
    separator: str = Field("\t", min_length=1, max_length=1)
    quoting: Literal["standard", "none"] = "standard"
    columns: tuple[str, ...] | None = None
    text: str = "text"
    label: str = "label"
    labels: dict[str, NonNegativeInt] = Field(default_factory=dict)
    kinds: dict[str, Literal["NONE", "HATE", "OFFN", "PRFN"]] = Field(default_factory=dict)
    flags: bool = False
    id_column: str | None = None
    extra_columns: tuple[str, ...] = ()
    drop_merged: bool = False
    skip_lines: dict[str, tuple[int, ...]] = Field(default_factory=dict)

    fingerprint: str | None = None
    train_rows: int = COMMON_TRAIN
    hatecheck: str | None = None
    task: str | None = None
    """Set in what `corpus` gives for a name such as `hasoc-de-a`."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if not re.fullmatch(r"[a-z][a-z0-9_-]*", self.id) or self.id == "none":
            raise ValueError("An id is a lower-case word such as 'sl', other than 'none'.")
        if not self.task and self.id.rpartition("-")[2] in TASKS:
            raise ValueError(f"An id cannot end in the name of a task: {', '.join(TASKS)}.")
        if self.flags and not self.kinds:
            raise ValueError("'flags' needs 'kinds', which names the columns.")
        if self.kinds and self.labels:
            raise ValueError("Give 'labels' or 'kinds', not both.")
        class_ids = set(self.labels.values())
        if not self.kinds and (len(class_ids) < 2 or class_ids != set(range(len(class_ids)))):
            raise ValueError("'labels' must number two or more classes from 0, with no gap.")
        if "pool" in self.given_splits and len(self.given_splits) > 1:
            raise ValueError("Either every file's split is 'pool', or none is.")
        if self.columns and not set(self.required_columns) <= set(self.columns):
            raise ValueError(f"'columns' must include {', '.join(self.required_columns)}.")
        return self

    @property
    def required_columns(self) -> list[str]:
        ids = [self.id_column] if self.id_column else []
        return [self.text, *self.label_columns, *ids, *self.extra_columns]

    @property
    def label_columns(self) -> list[str]:
        return list(self.classes) if self.flags else [self.label]

    @property
    def classes(self) -> dict[str, int]:
        """The number that each of the files' labels is read as."""
        return self.labels or {label: KINDS.index(kind) for label, kind in self.kinds.items()}

    @property
    def n_classes(self) -> int:
        return 1 + max(TASKS[self.task or "b"] if self.kinds else self.labels.values())

    @property
    def base(self) -> str:
        """The catalogue's entry that holds its rows."""
        return self.id.removesuffix(f"-{self.task}") if self.task else self.id

    @property
    def given_splits(self) -> set[str]:
        return {file.split for file in self.files}

    @property
    def trainable(self) -> bool:
        """Whether it has the splits that a source or a target needs."""
        is_complete = self.given_splits in ({"pool"}, set(self.used_splits))
        return is_complete and bool(self.kinds or "validation" in self.used_splits)

    @property
    def used_splits(self) -> tuple[str, ...]:
        """A corpus with `kinds` is cross-validated, so it has no validation split."""
        lacks_validation = self.kinds or self.given_splits == {"train", "test"}
        return ("train", "test") if lacks_validation else ("train", "validation", "test")

    @property
    def downloadable(self) -> bool:
        return all(file.url for file in self.files)

    @property
    def present(self) -> bool:
        return all(self.get_path(file).is_file() for file in self.files)

    def get_path(self, file: File) -> Path:
        return paths.get_data_directory() / self.folder / file.name

    def format_fetch_instructions(self) -> str:
        """What to do when the corpus is not on disk."""
        directory = paths.get_data_directory() / self.folder
        if self.downloadable:
            remedy = f"Run `oxl data fetch {self.base}`"
        else:
            names = ", ".join(file.name for file in self.files)
            origin = f" from {self.source}" if self.source else ""
            get = "Register and get" if self.registration else "Get"
            remedy = f"oxl may not download it. {get} it{origin} and put {names} there"
        return (
            f"The corpus '{self.base}' ({self.title or self.language}) is not in {directory}. "
            f"{remedy}, or set OXL_DATA to the directory that holds your corpora."
        )


@cache
def _read_catalogue(path: Path, modified: int) -> dict[str, Corpus]:
    entries = {}
    for name, entry in tomllib.loads(path.read_text(encoding="utf-8-sig")).items():
        if not isinstance(entry, dict):
            raise OxlError(f"{path}: '{name}' must be in a table such as [my-corpus].")
        try:
            entries[name] = Corpus.parse_options({**entry, "id": name}, "field")
        except OxlError as error:
            raise OxlError(f"{path}, corpus '{name}': {error}") from None
    return entries


def load_catalogue() -> dict[str, Corpus]:
    """The book's corpora, then those in the file that `OXL_CATALOGUE` names."""
    entries = _read_catalogue(BOOK_CATALOGUE, 0)
    if not (name := os.environ.get("OXL_CATALOGUE")):
        return entries
    try:
        path = Path(name).expanduser()
        user_entries = _read_catalogue(path, path.stat().st_mtime_ns)
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise OxlError(f"OXL_CATALOGUE must name a TOML file in UTF-8: {name}: {error}") from None
    if reserved := sorted(user_entries.keys() & entries.keys() - REPLACEABLE):
        raise OxlError(f"{name}: the id '{reserved[0]}' is the book's own. Choose another.")
    return entries | user_entries


def get_user_corpus_directory(name: str) -> Path:
    """Where the rows of a user's file are kept, so that every process finds them by their id."""
    return paths.get_cache_directory() / "corpora" / name


def find_user_corpus(name: str) -> Corpus | None:
    """The entry for a user's file that has been added under this id, if there is one."""
    path = re.fullmatch(r"file-[a-z0-9_]+", name) and next(
        get_user_corpus_directory(name).glob("*.tsv"), None
    )
    if not path:
        return None
    return Corpus(
        id=name,
        language=path.stem,
        title="Your file",
        folder=str(path.parent),
        files=(File(name=path.name, split="pool"),),
        labels={"0": 0, "1": 1},
        id_column="line",
        drop_merged=True,
    )


def corpus(name: str) -> Corpus:
    """The catalogue's entry for `name`, which may end in one of `TASKS`, as `hasoc-de-a` does."""
    entries, (base, _, task) = load_catalogue(), name.rpartition("-")
    if name not in entries and task in TASKS and base in entries and entries[base].kinds:
        return entries[base].model_copy(update={"id": name, "task": task})
    if name not in entries and (user_entry := find_user_corpus(name)):
        return user_entry
    if name not in entries:
        raise OxlError(f"Unknown corpus '{name}'. The catalogue has: {', '.join(entries)}.")
    return entries[name]
