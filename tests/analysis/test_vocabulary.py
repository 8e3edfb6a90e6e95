import pytest
import toy

from oxl.analysis.vocabulary import count_words, is_missing, load_word_counts, split_words

TRAINING = ["like flowers"]


@pytest.mark.parametrize(
    ("like", "flowers", "share"),
    [
        ("li ##ke", "flower ##s", 0),
        ("l ##i ##k ##e", "flower ##s", 1 / 3),
        ("▁li ke", "▁flower s", 0),
        ("▁ l i k e", "▁flower s", 1 / 3),
    ],
)
def test_the_papers_example(like, flowers, share):
    pieces = {"I": ["I"], "like": like.split(), "flowers": flowers.split()}
    counts = count_words(["I like flowers", "123 !"], TRAINING, pieces.get)
    assert counts["missing"].tolist() == pytest.approx([share, 0])
    assert counts["words"].tolist() == [3, 0]


@pytest.mark.parametrize(
    ("word", "pieces", "missing"),
    [
        ("bagpipe", ["bag", "##pipe"], True),
        ("bagpipe", ["▁", "bagpipe"], False),
        ("a", ["▁", "a"], False),
        ("like", ["[UNK]"], True),
    ],
)
def test_cases_that_the_paper_does_not_define(word, pieces, missing):
    assert is_missing(word, pieces, {"like"}) == missing


def test_a_word_keeps_its_marks():
    assert split_words("@USER Čaša, 42 مَرْحَبًا!") == ["USER", "Čaša", "مَرْحَبًا"]


def test_word_counts_with_a_real_tokenizer(tiny_encoder_path, write_catalogue):
    rows = [(f"{text} zzz", label) for text, label in toy.rows("toy-en")]
    toy.write_table(
        write_catalogue(toy.entry("odd")) / "odd" / "all.tsv", [("text", "label"), *rows]
    )
    counts = load_word_counts(tiny_encoder_path, "odd")
    assert (counts["missing"] * counts["words"]).tolist() == pytest.approx([1] * 54)
    assert (counts["tokens"] == counts["words"]).all()
