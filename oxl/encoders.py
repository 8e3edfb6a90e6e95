"""Encoders by name: the short names, Hub names and directories. Nothing here loads a model."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from oxl import paths

MODEL_FILES = {".json", ".safetensors", ".bin", ".txt", ".model"}


@dataclass(frozen=True)
class EncoderSpec:
    """An encoder with a short name, and its approximate shape for cost estimates.

    `revision` is the Hub commit that is loaded, or None for the default branch. It is not part of
    a run's key. `probe_layer` is set once validation data has chosen it.
    """

    hub_name: str
    layers: int = 12
    width: int = 768
    vocabulary: int = 50_000
    probe_layer: int | None = None
    revision: str | None = None


KNOWN = {
    "mbert": EncoderSpec(
        "google-bert/bert-base-multilingual-cased",
        vocabulary=119_547,
        revision="3f076fdb1ab68d5b2880cb87a0886f315b8146f8",
    ),
    "csebert": EncoderSpec("EMBEDDIA/crosloengual-bert"),
    "xlmr": EncoderSpec(
        "FacebookAI/xlm-roberta-base",
        vocabulary=250_002,
        revision="e73636d4f797dec63c3081bb6ed5c7b0bb3f2089",
    ),
    "minilm": EncoderSpec(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        width=384,
        vocabulary=250_037,
        probe_layer=8,
        revision="e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ),
    "mpnet": EncoderSpec(
        "sentence-transformers/paraphrase-multilingual-mpnet-base-v2",
        vocabulary=250_002,
        revision="4328cf26390c98c5e3c738b4460a05b95f4911f5",
    ),
    "xlmr-large": EncoderSpec(
        "FacebookAI/xlm-roberta-large",
        24,
        1024,
        250_002,
        revision="c23d21b0620b635a76227c604d44e43a9f0ee389",
    ),
    "bert-en": EncoderSpec(
        "google-bert/bert-base-cased", revision="cd5ef92a9fb2f889e972770a36d4ed042daf221e"
    ),
    "bert-de": EncoderSpec(
        "google-bert/bert-base-german-cased", revision="0b061b4f7ce140d10dce6b6bd8a77da8ec80931b"
    ),
}


def normalize_name(name: str) -> str:
    """Return the encoder's short name, else its absolute path, else its Hub name."""
    if name in KNOWN or not name:
        return name
    if (directory := Path(name).expanduser()).is_dir():
        return str(directory.resolve())
    for short_name, spec in KNOWN.items():
        if name in (spec.hub_name, spec.hub_name.split("/")[1]):
            return short_name
    return name


def get_model_path(encoder: str) -> str:
    """Return the Hub name or path that transformers loads for a normalized name."""
    return KNOWN[encoder].hub_name if encoder in KNOWN else encoder


def get_pinned_revision(encoder: str) -> str | None:
    """The Hub commit to load for `encoder`, by its short or its Hub name. None if it has no pin."""
    spec = KNOWN.get(normalize_name(encoder))
    return spec.revision if spec else None


def get_identity(encoder: str) -> str:
    """Return the encoder's id in results. For a directory, its name and a hash of its files."""
    directory = Path(encoder)
    if not (directory.is_absolute() and directory.is_dir()):
        return encoder
    files = sorted(file for file in directory.iterdir() if file.suffix in MODEL_FILES)
    hashes = [_hash_file(file, file.stat().st_mtime_ns, file.stat().st_size) for file in files]
    return f"{directory.name}@{paths.compute_digest(hashes)[:12]}"


@cache
def _hash_file(path: Path, modified: int, size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
