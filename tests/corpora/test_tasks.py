import pytest
import toy

from oxl import OxlError
from oxl.corpora import corpus, splits
from oxl.corpora.download import fetch_corpus
from oxl.corpora.preparing import prepare_corpus

FLAGS = ["toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate"]


def test_each_task_relabels_the_same_rows():
    a, b, b3 = (splits(f"toy-task-{task}")["train"] for task in ("a", "b", "b3"))
    assert a["text"].equals(b3["text"])
    pairs = set(zip(b["label"], a["label"], b3["label"], strict=True))
    assert pairs == {(0, 0, -1), (1, 1, 0), (2, 1, 1), (3, 1, 2)}
    assert [corpus(f"toy-task-{task}").n_classes for task in ("a", "b", "b3")] == [2, 4, 3]


def test_the_first_flag_in_the_catalogue_gives_the_label(write_catalogue):
    marks = {"000000": 0, "100000": 2, "101000": 3, "101010": 2, "111111": 1}
    rows = [(n, f'text {n}, "a",1,\nb', *flags) for n, flags in enumerate([*marks] * 20)]
    path = write_catalogue() / "jigsaw2018" / "train.csv"
    toy.write_table(path, [("id", "comment_text", *FLAGS), *rows], delimiter=",")
    path.write_text(path.read_text().replace(",1,1,1,1,1,1", ",1.0" * 6))
    assert prepare_corpus("jigsaw").released["pool"]["label"].tolist() == [*marks.values()] * 20
    assert {name: len(rows) for name, rows in splits("jigsaw-a").items()} == {
        "train": 90,
        "test": 10,
    }

    toy.write_table(path, [("id", "comment_text", *FLAGS), (1, "a", *["-1"] * 6)], delimiter=",")
    with pytest.raises(OxlError, match="line 2: the label '-1' is none of 0, 1"):
        prepare_corpus("jigsaw")


def test_founta_is_read_whole(write_catalogue):
    labels = ["normal", "spam", "hateful", "abusive"] * 2500
    path = write_catalogue() / "founta2018" / corpus("founta").files[0].name
    toy.write_table(path, [(f"tweet {n}", label, 4) for n, label in enumerate(labels)])
    assert splits("founta-b")["train"]["label"].value_counts().to_dict() == {
        0: 4500,
        1: 2250,
        2: 2250,
    }


@pytest.mark.parametrize("name", ["hasoc-hi", "trac-en", "jigsaw", "founta"])
def test_a_corpus_that_asks_for_registration_is_not_downloaded(name):
    with pytest.raises(OxlError, match="Register and get it"):
        fetch_corpus(name)


@pytest.mark.parametrize(
    ("name", "released"),
    [
        ("hasoc-en", {"train": [3591, 1143, 451, 667], "test": [865, 124, 71, 93]}),
        ("hasoc-de", {"train": [3412, 111, 210, 86], "test": [714, 41, 77, 18]}),
        ("hasoc-hi", {"train": [2196, 556, 676, 1237], "test": [713, 190, 197, 218]}),
        ("davidson", {"pool": [4163, 1430, 19190]}),
    ],
)
def test_the_real_corpora_have_their_published_counts(real_corpora, name, released):
    actual = {
        split: rows["label"].value_counts().sort_index().tolist()
        for split, rows in prepare_corpus(name).released.items()
    }
    assert actual == released
