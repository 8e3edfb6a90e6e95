import csv
import io

import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

from oxl import OxlError
from oxl.corpora import Corpus, reading

ENTRY = {"id": "x", "language": "X", "folder": "x", "labels": {"NOT": 0, "OFF": 1}}
ENTRY["files"] = [{"name": "x.tsv", "split": "pool"}]
TABLE = [("text", "label"), ("null", "NOT"), ("NA", "OFF"), ('Čaša; "možda",\nMüll', "OFF")]


def read(tmp_path, content, encoding="utf-8", **entry):
    path = tmp_path / "x.tsv"
    path.write_bytes(content.encode(encoding))
    return reading.read_corpus_file(Corpus(**ENTRY | entry), path)


def written(table, separator="\t"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(table)
    return text.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content",
    [
        written(TABLE),
        written(TABLE, ";"),
        written(TABLE, ",").replace("\n", "\r\n"),
        "My comments\n\n" + written(TABLE) + "\t\n\n",
        written([(" Text", "LABEL"), *((text, label.lower()) for text, label in TABLE[1:])]),
        written([row[::-1] for row in TABLE]),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content, encoding):
    rows = read(tmp_path, content, encoding)
    assert rows["text"].tolist() == [text for text, _ in TABLE[1:]]
    assert rows["label"].tolist() == [0, 1, 1]
    assert rows["id"].tolist() == ["x:1", "x:2", "x:3"]


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\0")), min_size=1))
def test_any_texts_come_back_whole(tmp_path_factory, texts):
    content = written([("text", "label"), *((text, "OFF") for text in texts)])
    assert read(tmp_path_factory.getbasetemp(), content)["text"].tolist() == texts


def test_without_quoting_a_quote_is_text(tmp_path):
    content = 'text\tlabel\n"one\tNOT\ntwo\tOFF\nthree"\tOFF\n'
    assert len(read(tmp_path, content, quoting="none")) == 3
    assert read(tmp_path, content, drop_merged=True)["merged"].tolist() == [2]
    with pytest.raises(OxlError, match="line 2: a stray quote"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text\tlabel\nfine\tNOT\nno label here\n", "line 3: expected 2 columns and found 1"),
        ("text\tlabel\nfine\tNOT\tmore\n", "line 2: expected 2 columns and found 3"),
        ("text\tlabel\nfine\tMAYBE\n", "line 2: the label 'MAYBE'"),
        ("tweet\tclass\nfine\tNOT\n", "a header with the columns text, label"),
        ("text\tlabel\tText\na\tNOT\tb\n", "two columns named 'text'"),
        ("text\tlabel\n", "no rows"),
        ("", "does not look like"),
    ],
)
def test_a_fault_is_named(tmp_path, content, message):
    with pytest.raises(OxlError, match=message):
        read(tmp_path, content)


def test_a_legacy_encoding_is_not_guessed(tmp_path):
    with pytest.raises(OxlError, match="Save it as UTF-8"):
        read(tmp_path, written([("text", "label"), *toy.rows("toy-hr")]), "cp1250")


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (path := tmp_path / "x.tsv").open("wb") as sparse_file:
        sparse_file.truncate(500_000_001)
    with pytest.raises(OxlError, match="over the limit"):
        reading.read_corpus_file(Corpus(**ENTRY), path)
