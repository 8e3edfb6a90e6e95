import json

import pandas as pd
import pytest
import toy

from oxl import OxlError
from oxl.files import read

ROWS = toy.rows("toy-en")[:30]
EXPECTED = [(text, int(label == "OFF")) for text, label in ROWS]


def read_pairs(path, **options):
    data = read(path, **options)
    return list(zip(data.texts, data.labels.tolist(), strict=True)), data.left_out


def create_annotation(choice, was_cancelled=False):
    result = {"from_name": "verdict", "type": "choices", "value": {"choices": [choice]}}
    return {"was_cancelled": was_cancelled, "result": [result]}


LAYOUTS = {
    "doccano": lambda text, labels: {"text": text, "label": labels, "Comments": []},
    "doccano with data": lambda text, labels: {"data": text, "label": labels},
    "old doccano": lambda text, labels: {
        "text": text,
        "meta": {},
        "annotations": [{"label": label, "user": 1} for label in labels],
    },
    "Label Studio": lambda text, labels: {
        "data": {"text": text},
        "annotations": [*map(create_annotation, labels), create_annotation("OFF", True)],
    },
    "minimal Label Studio": lambda text, labels: (
        {"text": text, "annotator": 1, "lead_time": 2.5}
        | ({"verdict": labels[0]} if labels else {})
    ),
}


@pytest.mark.parametrize("suffix", ["json", "jsonl", "txt"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_annotation_exports_are_read_without_options(tmp_path, layout, suffix):
    labelled = [*((text, [label]) for text, label in ROWS), ("Not read yet", [])]
    tasks = [{"id": n} | LAYOUTS[layout](*row) for n, row in enumerate(labelled)]
    content = json.dumps(tasks, indent=1) if suffix == "json" else "\n".join(map(json.dumps, tasks))
    (path := tmp_path / f"export.{suffix}").write_text(content)
    assert read_pairs(path) == (EXPECTED, {31: "no label"})


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table", "values"])
def test_every_pandas_orient_is_read(tmp_path, orient):
    pd.DataFrame(ROWS, columns=["text", "label"]).to_json(tmp_path / "c.json", orient=orient)
    assert read_pairs(tmp_path / "c.json") == (EXPECTED, {})


def test_the_majority_of_annotators_decides_and_a_tie_is_left_out(tmp_path):
    votes = {"a": ["OFF", "NOT", "OFF"], "b": ["OFF", "NOT"], "c": ["NOT", "OFF", "NOT"]}
    tasks = [LAYOUTS["Label Studio"](*row) for row in votes.items()]
    (tmp_path / "c.json").write_text(json.dumps(tasks))
    pairs, left_out = read_pairs(tmp_path / "c.json")
    assert pairs == [("a", 1), ("c", 0)]
    assert "tied" in left_out[2]


def test_doccano_label_ids_are_not_guessed(tmp_path):
    tasks = [LAYOUTS["old doccano"](text, [2 - label]) for text, label in EXPECTED]
    (path := tmp_path / "c.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    with pytest.raises(OxlError, match="class of '2' is unknown"):
        read(path)
    assert read_pairs(path, harmless=2) == (EXPECTED, {})
