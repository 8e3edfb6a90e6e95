import numpy as np
import pytest
import toy
from datasets import DatasetDict
from hypothesis import given
from hypothesis import strategies as st

from oxl import OxlError
from oxl.corpora import corpus, load, load_catalogue, splits
from oxl.corpora.preparing import compute_duplicate_keys, get_fingerprint, prepare_corpus
from oxl.corpora.sampling import N_FOLDS, select_fold_rows, shuffle_stratified

THREE = "[{}]".format(
    ", ".join(f'{{ name = "{s}.tsv", split = "{s}" }}' for s in ("train", "validation", "test"))
)
LABELS = st.lists(st.integers(0, 2), min_size=1, max_size=200)


@given(LABELS, st.integers(0, 99))
def test_every_prefix_of_the_order_keeps_the_balance(labels, seed):
    labels = np.array(labels)
    order = shuffle_stratified(labels, seed)
    assert sorted(order) == list(range(len(labels)))
    for label in set(labels):
        expected = np.arange(1, len(labels) + 1) * np.mean(labels == label)
        assert np.abs(np.cumsum(labels[order] == label) - expected).max() <= 1.5


@given(LABELS)
def test_the_folds_hold_each_row_once(labels):
    held_out = np.concatenate([select_fold_rows(labels, fold) for fold in range(N_FOLDS)])
    assert sorted(held_out) == list(range(len(labels)))


def test_a_corpus_is_a_dataset_dict():
    loaded = load("toy-de")
    assert isinstance(loaded, DatasetDict)
    assert loaded.num_rows == {"train": 432, "validation": 54, "test": 54}
    assert all(row["label"] == 1 for row in loaded["train"] if "Müll" in row["text"])


def test_training_loses_what_recurs_and_is_cut_in_balance(write_catalogue):
    directory = write_catalogue(toy.entry("big", files=THREE)) / "big"
    header, test = ("text", "label"), [("Held out", "OFF"), ("Held out", "OFF"), ("Also", "NOT")]
    train = [(f"text {i}", "OFF" if i % 4 == 0 else "NOT") for i in range(8000)]
    toy.write_table(directory / "train.tsv", [header, ("held  OUT", "OFF"), ("a", "NOT"), *train])
    toy.write_table(directory / "validation.tsv", [header, ("a", "NOT"), ("b", "OFF")])
    toy.write_table(directory / "test.tsv", [header, *test])
    prepared = prepare_corpus("big")
    assert prepared.left_out == {"merged": 0, "recurring": 2, "cut": 8000 - 6349}
    assert prepared.splits["train"]["label"].sum() == round(6349 / 4)
    assert prepared.splits["test"]["text"].tolist() == [text for text, _ in test]


def write_frenk(directory, n_rows):
    """Files in FRENK's format, whose binary column calls violence acceptable."""
    kinds = ["Acceptable speech"] * 5 + list(corpus("sl").labels)[1:]
    rows = []
    for i in range(n_rows):
        kind = kinds[i % 10]
        binary = "Offensive" if "offensive" in kind else "Acceptable"
        rows.append((i, f'{kind}: "besedilo"\nštevilka {i}', kind, binary, "No target", "lgbt"))
    for part, name in enumerate(["train", "dev", "test"]):
        toy.write_table(directory / "frenk_sl" / f"{name}.tsv", rows[part::3])


def test_slovenian_is_resized_and_split_as_in_the_paper(write_catalogue):
    write_frenk(write_catalogue(), 10_000)
    slovenian = splits("sl")
    assert {name: len(rows) for name, rows in slovenian.items()} == {
        "train": corpus("sl").train_rows,
        "validation": 784,
        "test": 784,
    }
    assert sum(map(len, slovenian.values())) == 7839
    assert len({text for rows in slovenian.values() for text in rows["text"]}) == 7839
    for rows in slovenian.values():
        assert rows["label"].mean() == pytest.approx(0.5, abs=0.002)
        assert (rows["label"] == ~rows["text"].str.startswith("Acceptable")).all()


def test_a_missing_corpus_says_how_to_get_it():
    with pytest.raises(OxlError, match=r"hdl\.handle\.net.*train\.tsv, dev\.tsv, test\.tsv"):
        load("sl")
    with pytest.raises(OxlError, match="oxl data fetch hr"):
        load("hr")


def test_a_corpus_is_known_by_its_rows_not_its_bytes(write_catalogue):
    path = write_catalogue(toy.entry("mine")) / "mine" / "all.tsv"
    table = [("text", "label"), *toy.rows("toy-en")]
    toy.write_table(path, table)
    pinned = get_fingerprint("mine")
    toy.write_table(path, table, lineterminator="\r\n", delimiter=";")
    assert get_fingerprint("mine") == pinned
    toy.write_table(path, table[:-1])
    assert get_fingerprint("mine") != pinned
    write_catalogue(toy.entry("mine", more=f'fingerprint = "{pinned}"'))
    with pytest.raises(OxlError, match="do not contain the rows that the catalogue lists"):
        load("mine")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (toy.entry("de"), "'de' is the book's own"),
        (toy.entry("mine", more="lable = 'x'"), "Unknown field 'lable'"),
        (toy.entry("mine", files='[{name="a", split="pool", url="u"}]'), "needs a sha256"),
        ("[mine", "must name a TOML file"),
    ],
)
def test_a_faulty_catalogue_is_refused(write_catalogue, entries, message):
    write_catalogue(entries)
    with pytest.raises(OxlError, match=message):
        load_catalogue()


@pytest.mark.parametrize(
    ("name", "test", "offensive"),
    [("en", 860, 240), ("de", 784, 273), ("ar", 784, 160), ("hr", 784, 175)],
)
def test_the_real_splits(real_corpora, name, test, offensive):
    rows = splits(name)
    assert (len(rows["test"]), rows["test"]["label"].sum()) == (test, offensive)
    assert len(rows["train"]) == corpus(name).train_rows <= 6349
    assert (
        not compute_duplicate_keys(rows["train"]["text"])
        .isin(compute_duplicate_keys(rows["test"]["text"]))
        .any()
    )
    assert not any(split["text"].str.contains("\t").any() for split in rows.values())


def test_every_real_corpus_matches_the_catalogue(real_corpora):
    pinned = [entry for entry in load_catalogue().values() if entry.fingerprint]
    assert [prepare_corpus(entry.id).fingerprint for entry in pinned] == [
        e.fingerprint for e in pinned
    ]
