import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxl import OxlError
from oxl.experiments import Result, Store, shards
from oxl.experiments.store import decode_probabilities, encode_probabilities

GOLD = pd.DataFrame({"id": ["a", "b"], "label": [0, 2], "text": ["secret", "words"]})
PROBABILITIES = np.array([[0.7, 0.2, 0.1], [0, 0, 1]])
RESULT = Result(
    key="k",
    run={"recipe": "probe", "encoder": "a/b.c"},
    n_train=5,
    n_classes=3,
    epoch=2,
    validation_f1=0.5,
    seconds=1.5,
    provenance={"device": "CPU"},
    predictions=[{"name": "test", "split": "s", "values": encode_probabilities(PROBABILITIES)}],
)


@given(st.integers(2, 9), st.integers(0, 999))
def test_probabilities_keep_16_bits_for_any_number_of_classes(n_classes, seed):
    probabilities = np.random.default_rng(seed).dirichlet([0.3] * n_classes, 20)
    decoded = decode_probabilities(encode_probabilities(probabilities), n_classes)
    assert np.abs(decoded - probabilities).max() <= n_classes * 2**-17
    assert decoded.min() >= 0


def test_a_result_and_its_labels_round_trip_without_the_texts():
    Store().add(RESULT)
    Store().add_gold("s", GOLD)
    assert Store().results() == {"k": RESULT}
    assert Store().results(["other"]) == {}
    assert Store().gold("s").to_dict("list") == {"id": ["a", "b"], "label": [0, 2]}
    with pytest.raises(OxlError, match="no 'hatecheck' probabilities"):
        RESULT.probabilities("hatecheck")


def test_publishing_adds_shards_and_rewrites_none(tmp_path):
    store = Store()
    store.add_gold("s", GOLD)
    store.add(RESULT)
    store.load_table("t", 1, lambda: GOLD[["label"]])
    assert store.publish(["k"]) == 1
    before = {path: path.read_bytes() for path in store.book.rglob("*.parquet")}
    store.add(replace(RESULT, key="l"))
    assert store.publish(["k", "l"]) == 1
    assert all(path.read_bytes() == content for path, content in before.items())
    reader = Store(own=tmp_path / "empty")
    assert reader.results(["k"]) == {"k": RESULT}
    assert (
        len(reader.results()) == len(reader.gold("s")) == len(reader.load_table("t", 1, None)) == 2
    )


def test_a_table_is_computed_once_for_its_inputs():
    assert Store().load_table("t", 1, lambda: pd.DataFrame({"n": [1]}))["n"][0] == 1
    assert Store().load_table("t", 1, lambda: pd.DataFrame({"n": [2]}))["n"][0] == 1
    assert Store().load_table("t", 2, lambda: pd.DataFrame({"n": [2]}))["n"][0] == 2


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_corrupt_shard_is_named(tmp_path_factory, fraction, truncated):
    store = Store(tmp_path_factory.mktemp("store"))
    store.add(RESULT)
    (path,) = store.own.rglob("*.parquet")
    content = bytearray(path.read_bytes())
    position = int(fraction * len(content))
    content[position] ^= 1
    path.write_bytes(content[:position] if truncated else content)
    with pytest.raises(OxlError, match=f"{path.name} is corrupt"):
        store.results(["k"])


def test_a_newer_format_is_rejected(monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(shards, "FORMAT", shards.FORMAT + 1)
        Store().add(RESULT)
    with pytest.raises(OxlError, match="Upgrade oxl"):
        Store().results()


def test_two_processes_that_write_at_once_lose_nothing():
    script = (
        "import sys\nfrom oxl.experiments import Result, Store\n"
        "for i in range(100):\n"
        "    for key in (f'{sys.argv[1]}{i}', f'both{i}'):\n"
        "        Store().add(Result(key, {}, i, 2, 0, 0.0, 0.0, {}, []))\n"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, name]) for name in "ab"]
    while any(writer.poll() is None for writer in writers):
        Store().results()  # a reader never meets a half-written file
    assert [writer.returncode for writer in writers] == [0, 0]
    assert len(Store().results()) == 300
