"""The results store: the user's directory, layered over the one that comes with the book."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from oxl import paths
from oxl.errors import OxlError
from oxl.experiments import shards

QUANTIZATION_STEPS = 2**16 - 1
SCHEMA = pa.schema(
    {
        "key": pa.string(),
        "run": pa.string(),
        "n_train": pa.int32(),
        "n_classes": pa.int16(),
        "epoch": pa.int16(),
        "validation_f1": pa.float64(),
        "seconds": pa.float64(),
        "provenance": pa.string(),
        "predictions": pa.list_(
            pa.struct({"name": pa.string(), "split": pa.string(), "values": pa.binary()})
        ),
    }
)
_JSON_COLUMNS = ("run", "provenance")
_PACK_PREFIX = "pack-"


def encode_probabilities(probabilities: NDArray) -> bytes:
    """Every class's probability but the first, as a 16-bit fraction."""
    return np.rint(probabilities[:, 1:].astype(float) * QUANTIZATION_STEPS).astype("<u2").tobytes()


def decode_probabilities(values: bytes, n_classes: int) -> NDArray[np.float64]:
    other_classes = np.frombuffer(values, "<u2").reshape(-1, n_classes - 1) / QUANTIZATION_STEPS
    return np.column_stack([(1 - other_classes.sum(axis=1)).clip(min=0), other_classes])


@dataclass(frozen=True)
class Result:
    """The stored outcome of a run. `run` is its identity, and `epoch` the one that was tested."""

    key: str
    run: dict[str, Any]
    n_train: int
    n_classes: int
    epoch: int
    validation_f1: float
    seconds: float
    provenance: dict[str, Any]
    predictions: list[dict[str, Any]]

    def probabilities(self, name: str = "test") -> NDArray[np.float64]:
        """A row for each example of `test`, `validation`, `hatecheck`, `fold` or `epoch-N`."""
        return decode_probabilities(self._get_prediction(name)["values"], self.n_classes)

    def split(self, name: str = "test") -> str:
        """The name under which `Store.gold` has those examples' ids and labels."""
        return str(self._get_prediction(name)["split"])

    def _get_prediction(self, name: str) -> dict[str, Any]:
        by_name = {prediction["name"]: prediction for prediction in self.predictions}
        if name not in by_name:
            raise OxlError(f"This run kept no '{name}' probabilities, only {list(by_name)}.")
        return by_name[name]


class Store:
    """Reads both layers, the book's first, and writes to the user's alone."""

    def __init__(self, own: Path | None = None, book: Path | None = None) -> None:
        self.own = own or paths.get_user_store_directory()
        self.book = book or paths.get_book_store_directory()
        self._gold: dict[str, pd.DataFrame] = {}

    def results(self, keys: Collection[str] | None = None) -> dict[str, Result]:
        """The stored results by key: all of them, or those among `keys`."""
        requested = None if keys is None else set(keys)
        results: dict[str, Result] = {}
        for path in self._list_shards("runs"):
            name = shards.get_shard_name(path)
            if requested is None or name in requested or name.startswith(_PACK_PREFIX):
                stat = path.stat()
                read_runs = _read_pack if name.startswith(_PACK_PREFIX) else _read_runs
                for result in read_runs(path, stat.st_mtime_ns, stat.st_size):
                    if requested is None or result.key in requested:
                        results.setdefault(result.key, result)
        return results

    def get_version(self) -> str:
        """A hash that changes whenever the stored runs do."""
        return paths.compute_digest([path.name for path in self._list_shards("runs")])

    def list_trained_keys(self) -> set[str]:
        """The keys of the runs that `add` has written. It opens no file."""
        return {shards.get_shard_name(path) for path in (self.own / "runs").glob("*.parquet")}

    def add(self, result: Result) -> None:
        shards.write_shard(self.own / "runs", result.key, _results_to_table([result]))

    def gold(self, split: str) -> pd.DataFrame:
        """A split's `id` and `label`, in the order of its probabilities."""
        if split not in self._gold:
            path = next(self._list_shards("splits", split), None)
            if path is None:
                raise OxlError(
                    f"The store has results but no gold labels for '{split}'. Restore "
                    f"splits/{split}.*.parquet in {self.own} or {self.book}."
                )
            self._gold[split] = shards.read_shard(path).to_pandas()
        return self._gold[split]

    def add_gold(self, split: str, rows: pd.DataFrame) -> None:
        if not any((self.own / "splits").glob(f"{split}.*.parquet")):
            shards.write_shard(self.own / "splits", split, _frame_to_table(rows[["id", "label"]]))

    def has_table(self, name: str, inputs: Any) -> bool:
        return any(self._list_shards("tables", f"{name}-{paths.compute_digest(inputs)}"))

    def load_table(
        self, name: str, inputs: Any, compute: Callable[[], pd.DataFrame]
    ) -> pd.DataFrame:
        """Numbers that need texts or a model: read if stored for these inputs, else computed."""
        name = f"{name}-{paths.compute_digest(inputs)}"
        path = next(self._list_shards("tables", name), None)
        path = path or shards.write_shard(self.own / "tables", name, _frame_to_table(compute()))
        return shards.read_shard(path).to_pandas()

    def publish(self, keys: Collection[str]) -> int:
        """Copy these runs, the splits and the tables from the user's layer to the book's.

        Only what the book lacks is added, in new shards. Returns the number of runs.
        """
        book = Store(self.book, self.book)
        unpublished = self.results(set(keys) - set(book.results()))
        groups: dict[str, list[Result]] = {}
        for _, result in sorted(unpublished.items()):
            name = f"{_PACK_PREFIX}{result.run['recipe']}-{result.run['encoder']}"
            groups.setdefault(re.sub(r"\W+", "-", name).strip("-"), []).append(result)
            for prediction in result.predictions:
                book.add_gold(prediction["split"], self.gold(prediction["split"]))
        for path in (self.own / "tables").glob("*.parquet"):
            if not any(book._list_shards("tables", name := shards.get_shard_name(path))):
                shards.write_shard(self.book / "tables", name, shards.read_shard(path))
        for name, results in groups.items():
            shards.write_shard(self.book / "runs", name, _results_to_table(results))
        return len(unpublished)

    def _list_shards(self, kind: str, name: str | None = None) -> Iterator[Path]:
        for layer in dict.fromkeys([self.book, self.own]):
            yield from sorted((layer / kind).glob(f"{name}.*.parquet" if name else "[!.]*.parquet"))


def _read_runs(path: Path, *cache_key: int) -> list[Result]:
    return [
        Result(**row | {column: json.loads(row[column]) for column in _JSON_COLUMNS})
        for row in shards.read_shard(path).to_pylist()
    ]


_read_pack = lru_cache(maxsize=64)(_read_runs)
"""A chapter asks for many small grids, and a pack holds thousands of runs."""


def _frame_to_table(frame: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(frame, preserve_index=False)


def _results_to_table(results: list[Result]) -> pa.Table:
    rows = [
        vars(result) | {column: json.dumps(getattr(result, column)) for column in _JSON_COLUMNS}
        for result in results
    ]
    return pa.Table.from_pylist(rows, SCHEMA)
