"""Which corpora are on disk, and downloads of those whose terms allow it."""

import pandas as pd
import pooch

from oxl import paths
from oxl.corpora.catalogue import Corpus, corpus, load_catalogue
from oxl.corpora.preparing import prepare_corpus
from oxl.errors import OxlError


def format_inventory() -> str:
    """A line for each corpus, then what to do about those that `fetch_corpus` cannot supply."""
    rows, notes = [], []
    for entry in load_catalogue().values():
        status, note = _get_status(entry)
        rows.append((entry.id, entry.language, status, entry.title, entry.terms))
        notes.append(note)
    table = pd.DataFrame(rows, columns=["corpus", "language", "status", "title", "terms"])
    return "\n\n".join(
        [
            f"Corpora in {paths.get_data_directory()}",
            table.to_string(index=False),
            *filter(None, notes),
        ]
    )


def _get_status(entry: Corpus) -> tuple[str, str]:
    if not entry.present:
        return (
            ("missing: fetch", "")
            if entry.downloadable
            else ("missing", entry.format_fetch_instructions())
        )
    try:
        prepare_corpus(entry.id)
    except OxlError as error:
        return "faulty", str(error)
    return "present", ""


def fetch_corpus(name: str) -> int:
    """Download the files of a corpus that are not on disk, and return how many there were.

    A file appears only once its SHA-256 matches, and an existing one is never replaced.
    """
    entry = corpus(name)
    missing_files = [file for file in entry.files if not entry.get_path(file).is_file()]
    if missing_files and not entry.downloadable:
        raise OxlError(entry.format_fetch_instructions())
    pooch.get_logger().setLevel("WARNING")
    for file in missing_files:
        path = entry.get_path(file)
        try:
            pooch.retrieve(file.url, f"sha256:{file.sha256}", path.name, path.parent)
        except (OSError, ValueError) as error:
            reason = "did not finish" if isinstance(error, OSError) else "has the wrong SHA-256"
            raise OxlError(
                f"The download of {file.url} {reason}, so nothing was kept. Run "
                f"`oxl data fetch {name}` again, or save the file as {path}. ({error})"
            ) from None
    prepare_corpus(name)
    return len(missing_files)
