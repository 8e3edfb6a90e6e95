"""The store's files: Parquet, versioned, written once, and named after their contents."""

import hashlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from oxl import paths
from oxl.errors import OxlError

FORMAT = 1
_VERSION_KEY = b"oxl_format"


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def write_shard(directory: Path, name: str, table: pa.Table) -> Path:
    """Write `<name>.<checksum>.parquet`. Writers need no lock, as none replaces another's data."""
    buffer = pa.BufferOutputStream()
    table = table.replace_schema_metadata({_VERSION_KEY: str(FORMAT)})
    pq.write_table(table, buffer, compression="zstd", compression_level=9, write_statistics=False)
    content = buffer.getvalue().to_pybytes()
    path = directory / f"{name}.{_compute_checksum(content)}.parquet"
    with paths.write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
    return path


def get_shard_name(path: Path) -> str:
    return path.name.partition(".")[0]


def read_shard(path: Path) -> pa.Table:
    content = path.read_bytes()
    if path.name != f"{get_shard_name(path)}.{_compute_checksum(content)}.parquet":
        raise OxlError(
            f"The shard {path} is corrupt: its contents do not match the checksum in its name. "
            "Restore it from git or a backup, or delete it to have its results computed again."
        )
    table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
    version = int((table.schema.metadata or {}).get(_VERSION_KEY, 0))
    if version != FORMAT:
        raise OxlError(
            f"The shard {path} has format {version}, and this oxl reads format {FORMAT}. "
            "Upgrade oxl."
        )
    return table
