"""The data, store and cache directories, and atomic writes."""

import hashlib
import json
import os
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs
import psutil

from oxl.errors import OxlError

PARTIAL_PREFIX = "oxl-partial-"
MAX_PARTIAL_AGE = 7 * 24 * 3600
"""In seconds."""


def _resolve_directory(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().resolve()


def get_source_directory() -> Path:
    """The book's sources: inside an installed wheel, or else the checkout."""
    package = Path(__file__).parent
    return package / "_sources" if (package / "_sources").is_dir() else package.parent


def get_data_directory() -> Path:
    return _resolve_directory("OXL_DATA", platformdirs.user_data_path("oxl") / "corpora")


def get_user_store_directory() -> Path:
    """The results that the user has trained."""
    return _resolve_directory("OXL_STORE", platformdirs.user_data_path("oxl") / "results")


def get_book_store_directory() -> Path:
    """The results that come with the book."""
    return _resolve_directory("OXL_BOOK_STORE", get_source_directory() / "book" / "results")


def get_cache_directory() -> Path:
    """Encoder states, checkpoints and staged builds. Deleting it costs only time."""
    return _resolve_directory("OXL_CACHE", platformdirs.user_cache_path("oxl"))


def compute_digest(value: Any) -> str:
    """Return a short, machine-independent hash of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def _get_partial_prefix() -> str:
    return f"{PARTIAL_PREFIX}{compute_digest(socket.gethostname())[:6]}-"


def remove_abandoned_directories(parent: Path) -> None:
    """Delete the temporary directories in `parent` whose process was killed.

    A process on another host cannot be checked, so its directory is kept for `MAX_PARTIAL_AGE`.
    """
    for directory in parent.glob(f"{PARTIAL_PREFIX}*"):
        if not (match := re.fullmatch(rf"({PARTIAL_PREFIX}\w{{6}}-)(\d+)-\w+", directory.name)):
            continue
        with suppress(OSError):  # another process may delete it first
            is_dead = match[1] == _get_partial_prefix() and not psutil.pid_exists(int(match[2]))
            if is_dead or time.time() - directory.stat().st_mtime > MAX_PARTIAL_AGE:
                shutil.rmtree(directory)


@contextmanager
def create_temporary_directory(parent: Path) -> Iterator[Path]:
    """Yield a visible temporary directory. After SIGKILL, the next call on `parent` deletes it."""
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned_directories(parent)
    prefix = f"{_get_partial_prefix()}{os.getpid()}-"
    with tempfile.TemporaryDirectory(dir=parent, prefix=prefix) as directory:
        yield Path(directory)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only if the block finishes."""
    # A directory also contains the temporary files of libraries such as safetensors.
    with create_temporary_directory(path.parent) as directory:
        yield (temporary_path := directory / "partial")
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)


def check_output_directory(path: Path) -> None:
    """Raise an `OxlError` unless `path` is an empty directory or can be created."""
    path = path.expanduser().resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise OxlError(f"{path} already exists. Give a new or empty directory.")
    ancestor = next(parent for parent in path.parents if parent.exists())
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise OxlError(f"{ancestor} is not a writable directory. Give another output path.")


@contextmanager
def create_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary directory that becomes `path` only if the block finishes."""
    check_output_directory(path := path.expanduser().resolve())
    with create_temporary_directory(path.parent) as directory:
        (temporary_path := directory / "partial").mkdir()
        yield temporary_path
        check_output_directory(path)
        if path.exists():
            path.rmdir()
        temporary_path.rename(path)
