import csv
import io
import itertools
import json
import re
import unicodedata

import pandas as pd
import pytest
import toy
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from oxl import OxlError, paths
from oxl.files import read
from oxl.files.dataset import normalize_text
from oxl.files.spreadsheets import escape_formula

AWKWARD = [("null", "NOT"), ("NA", "OFF"), ('Say "no", then; go', "OFF"), ("007", "NOT")]
ROWS = toy.rows("toy-hr")[:20] + AWKWARD
EXPECTED = [(text, int(label == "OFF")) for text, label in ROWS]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])
reusing_the_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def written(rows=ROWS, header=("text", "label"), **options):
    out = io.StringIO()
    csv.writer(out, **options).writerows([header, *rows] if header else rows)
    return out.getvalue()


def relabelled(harmless, offensive):
    return [(text, offensive if label else harmless) for text, label in EXPECTED]


def pairs(data):
    return list(zip(data.texts, data.labels.tolist(), strict=True))


@pytest.fixture
def of(tmp_path):
    def reading(content, name="comments.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(tmp_path / name, **options)

    return reading


SAVED = {
    "commas": written(),
    "semicolons": written(delimiter=";"),
    "tabs": written(delimiter="\t"),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "old Mac line ends": written(lineterminator="\r"),
    "byte-order mark": written().encode("utf-8-sig"),
    "UTF-16": written(delimiter="\t").encode("utf-16"),
    "decomposed accents": unicodedata.normalize("NFD", written()),
    "a title": "Comments\n\nExported, by me\n" + written(),
    "a padded title": "sep=;\nText;;\n;;\n" + written(delimiter=";").replace("\r\n", ";\n"),
    "empty rows": written().replace("\r\n", "\n\n,\n"),
    "no header": written(header=None, delimiter="\t"),
    "shouting": written(header=(" TWEET", "Subtask_A ")),
    "other names": written(header=("Beitrag", "Urteil")),
    "label first": written([row[::-1] for row in ROWS], ("task_1", "comment")),
    "numbers": written(relabelled(0, 1)),
    "decimals": written(relabelled("0,0", "1,0"), delimiter=";"),
    "booleans": written(relabelled("false", "TRUE")),
    "a label as the header": written(relabelled(0, 1), ("text", "hate")),
    "a label in use as the header": written(relabelled("none", "hate"), ("tweet", "hate")),
    "questions as the header": written(relabelled(0, 1), ("What did they write?", "Is it rude?")),
    "pandas' default header": written(relabelled(0, 1), (0, 1)),
    "pandas' default header and index": pd.DataFrame(EXPECTED).to_csv(),
    "a title above other names": "Exported, by me\n" + written(header=("Beitrag", "Urteil")),
    "spaces after commas": "text, label\n"
    + "".join(f'"{text.replace(chr(34), chr(34) * 2)}", "{label}"\n' for text, label in ROWS),
    "GermEval's labels": written(relabelled("other", "Offense")),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_is_saved(of, way):
    data = of(SAVED[way])
    assert (pairs(data), data.left_out) == (EXPECTED, {})


def test_every_format_gives_the_same_rows(of, tmp_path):
    import datasets

    with pd.ExcelWriter(tmp_path / "c.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About", index=False)
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Our comments"
    FRAME.to_parquet(tmp_path / "c.parquet")
    FRAME.to_json(tmp_path / "c.jsonl", orient="records", lines=True)
    FRAME.to_json(tmp_path / "c.json", orient="records", indent=1)
    (tmp_path / "hub").mkdir()
    FRAME.to_parquet(tmp_path / "hub" / "train.parquet")
    sources = [tmp_path / f"c.{suffix}" for suffix in ("xlsx", "parquet", "jsonl", "json")]
    for source in [*sources, FRAME, datasets.Dataset.from_pandas(FRAME), f"hf:{tmp_path}/hub"]:
        assert pairs(read(source)) == EXPECTED, source
    with pytest.raises(OxlError, match="has the splits 'train'"):
        read(f"hf:{tmp_path}/hub@test")


def test_numbered_classes_go_by_their_names(tmp_path):
    import datasets

    data = datasets.Dataset.from_dict({"text": ["silly", "kind"], "label": [0, 1]})
    data = data.cast_column("label", datasets.ClassLabel(names=["offensive", "non-offensive"]))
    data.to_parquet(tmp_path / "c.parquet")
    assert pairs(read(data)) == pairs(read(tmp_path / "c.parquet")) == [("silly", 1), ("kind", 0)]


TEXTS = st.text('a01 č",;|\t\n', min_size=1, max_size=12).filter(str.strip)
BARE = st.text('ab "', min_size=1, max_size=8).map(str.strip).filter(bool)


@settings(reusing_the_folder, max_examples=300)
@given(
    st.lists(st.tuples(TEXTS, st.sampled_from("01")), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
)
def test_valid_csv_round_trips(of, rows, separator, quoting, label_first):
    step = -1 if label_first else 1
    table = [row[::step] for row in rows]
    data = of(written(table, ("text", "label")[::step], delimiter=separator, quoting=quoting))
    assert pairs(data) == [(normalize_text(text), int(label)) for text, label in rows]


@reusing_the_folder
@given(st.lists(BARE, min_size=1), st.sampled_from(",;\t"))
def test_stray_quotes_in_invalid_csv_lose_no_row(of, texts, separator):
    texts = [*texts, "b", 'a "b']
    lines = [f"{n}{separator}{text}{separator}{n % 2}" for n, text in enumerate(texts)]
    data = of("\n".join([separator.join(["id", "text", "label"]), *lines]))
    assume(not is_valid_csv(lines, separator))
    assert data.labels.tolist() == [n % 2 for n in range(len(texts))]


def is_valid_csv(lines, separator):
    """By the grammar of RFC 4180."""
    cell = f'("([^"]|"")*"|[^"{separator}\\n]*)'
    return re.fullmatch(f"{cell}([{separator}\\n]{cell})*", "\n".join(lines))


def test_lines_of_a_quoted_text_that_resemble_rows_stay_in_the_text(of):
    content = 'text,label\n"It cost 3,0\nand broke",1\nA fine day,0\n'
    data = of(content)
    assert pairs(data) == [("It cost 3,0\nand broke", 1), ("A fine day", 0)]
    assert "Multi-line texts: 1, first at line 2" in data.report()
    assert of(content, quoting="none").texts == ['"It cost 3', 'and broke"', "A fine day"]


def test_one_invalid_row_does_not_change_the_quoted_rows(of):
    rows = [("Yes, it is", "NOT"), ("Two\nlines", "OFF"), ('He said "no"', "NOT")]
    data = of(written(rows) + '"Unclosed,OFF\n' + written(rows, header=None))
    texts = [text for text, _ in rows]
    assert data.texts == [*texts, '"Unclosed', *texts]


def test_quotes_in_an_unquoted_file_are_text(of):
    texts = ['"It opens', "plain", 'it closes"', '"All of it"', 'a "part" of it']
    assert of("".join(f"{text}\tOTHER\n" for text in texts), text=1).texts == texts


def test_a_comment_that_looks_like_a_header_or_like_rows_is_a_comment(of):
    rows = [*relabelled("fin", "grim"), ("Post", "fin"), ("a, b\nc, d\ne, f\ng", "grim")]
    data = of(written(rows, ("Beitrag", "Urteil")), offensive="grim")
    assert data.texts == [text for text, _ in rows]


def test_every_row_is_accounted_for(of, run_cli, tmp_path):
    odd = ",OFF\nunlabelled,\nslip,OF\ntoo,many,NOT\nshort\nNULL,OFF\n\ufefftext,label\n"
    data = of(written(lineterminator="\n") + odd, offensive="OFF", harmless="NOT")
    command = ["data", "check", tmp_path / "comments.csv", "--offensive=off", "--harmless=not"]
    assert data.left_out == {
        26: "no text",
        27: "no label",
        28: "the label 'OF' is in neither class",
        29: "expected 2 columns and found 3",
        30: "expected 2 columns and found 1",
        32: "the header again",
    }
    summary = json.loads(run_cli(*command, "--json").stdout)
    assert (summary["rows"], summary["offensive"]) == (25, sum(label for _, label in EXPECTED) + 1)
    assert (summary["duplicates"], summary["conflicts"], len(summary["left_out"])) == (
        1,
        [[22, 31]],
        6,
    )
    assert "line 28: the label 'OF'" in run_cli(*command).stdout


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (
            written([(*r, "hi") for r in ROWS], ("text", "label", "tweet")),
            "'text', 'tweet'.*--text",
            {"text": "TEXT"},
        ),
        (
            written([(*r, 0) for r in ROWS], ("text", "label", "task_1")),
            "'label', 'task_1'.*--label",
            {"label": 2},
        ),
        (written(relabelled(1, 2)), "column 'label'.*class of '2'.*--offensive", {"offensive": 2}),
        (written(relabelled("fin", "grim")), "'fin', 'grim'.*--offensive", {"harmless": "FIN"}),
        (
            written([(t, n, 1 - n) for t, n in EXPECTED], ("Tweet", "Slur", "Toxic")),
            "'Slur', 'Toxic'.*--label",
            {"label": "slur"},
        ),
        (
            written([("Ja", "toxic"), *relabelled("ok", "toxic")], header=None),
            "line 1 .* header or data.*--header 1",
            {"header": 1},
        ),
        (
            written([(t, "ab"[n], n > 0) for t, n in EXPECTED], ("text", "verdict", "verified")),
            "'verdict', 'verified'.*--label",
            {"label": "verdict", "offensive": "b"},
        ),
        (written(relabelled("no", "yes"), ("Beitrag", "OFF")), "header or data", {"header": 1}),
        (written(relabelled("0,25", "0,5"), delimiter=";"), "--cutoff 0.5", {"cutoff": 0.5}),
        (written(relabelled("10%", "75%")), "--cutoff 0.5", {"cutoff": 0.5}),
        (written(relabelled(-1, 1)), "--harmless=-1", {"harmless": -1}),
        (written(relabelled("[]", "['toxic']")), r"--harmless='\[]'", {"harmless": "[]"}),
        (written().encode("cp1250"), "--encoding", {"encoding": "windows-1250"}),
        (written().encode("utf-16-le"), "--encoding", {"encoding": "utf-16le"}),
    ],
    ids=itertools.count(),
)
def test_what_is_ambiguous_is_named_with_the_option_that_settles_it(of, content, message, options):
    with pytest.raises(OxlError, match=message):
        of(content)
    assert pairs(of(content, **options)) == EXPECTED


def test_a_rare_label_is_refused_by_name(of):
    content = written([*[("fine", 0)] * 300, ("rude", 1), ("very rude", 4)])
    with pytest.raises(OxlError, match=r"class of '4' is unknown \(line 303"):
        of(content)
    assert of(content, harmless=0).labels.sum() == of(content, cutoff=1).labels.sum() == 2


@pytest.mark.parametrize("options", [{}, {"offensive": 1}, {"harmless": 0}, {"cutoff": 0.5}])
def test_minus_one_beside_both_classes_is_unlabelled(of, options):
    data = of(written([("not read yet", "-1.0"), *relabelled(0, 1)]), **options)
    assert (pairs(data), data.left_out) == (EXPECTED, {2: "no label"})


def test_minus_one_on_a_negative_scale_is_a_value(of):
    data = of(written([("a", -2), ("b", -1), ("c", 1)]), cutoff=0)
    assert data.labels.tolist() == [0, 0, 1]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig", "cp949", "mac_roman", "utf_32"])
def test_python_codec_names_are_accepted(of, encoding):
    assert of("text,label\nStraße,0\n".encode(encoding), encoding=encoding).texts == ["Straße"]


@pytest.mark.parametrize("encoding", ["klingon", "base64"])
def test_other_codec_names_are_refused(of, encoding):
    with pytest.raises(OxlError, match="Unknown encoding"):
        of(written(), encoding=encoding)


def test_two_sheets_of_comments_are_ambiguous(tmp_path):
    with pd.ExcelWriter(tmp_path / "c.xlsx") as book:
        FRAME[:3].to_excel(book, sheet_name="Pilot", index=False)
        FRAME.to_excel(book, sheet_name="Main", index=False)
    with pytest.raises(OxlError, match=r"'Pilot', 'Main'.*--sheet"):
        read(tmp_path / "c.xlsx")
    assert pairs(read(tmp_path / "c.xlsx", sheet="main")) == EXPECTED


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl", "json", "xls"])
@reusing_the_folder
@given(content=st.binary(max_size=40) | st.text('[]{}":,1\n\ta', max_size=20))
def test_rubbish_gets_a_message(of, suffix, content):
    with pytest.raises(OxlError):
        of(content, f"c.{suffix}").check_trainable()


def test_the_limits_are_refused(of, monkeypatch):
    with pytest.raises(OxlError, match="line 2: the text is over the limit of 1,000,000"):
        of(f"text,label\n{'a' * 1_000_001},1")
    with pytest.raises(OxlError, match="50 rows and both classes"):
        of(written()).check_trainable()
    with pytest.raises(OxlError, match="limit of 2,000 columns"):
        of(written([[1] * 2001], ["text", "label", *range(1999)]))
    monkeypatch.setattr("oxl.files.dataset.MAX_ROWS", 10)
    with pytest.raises(OxlError, match="limit of 10 rows"):
        of(written())


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from("=+-@"), st.text())
def test_numbers_stay_numbers_and_nothing_else_starts_a_formula(number, mark, rest):
    assert escape_formula(str(number)) == str(number)
    assert escape_formula(f"{mark}A1{rest}").startswith("'")


@pytest.mark.parametrize(
    ("name", "rows", "offensive"),
    [
        ("germeval2018/germeval2018.training.txt", 5009, 1688),
        ("offenseval2020_ar/offenseval-ar-training-v1.tsv", 7000, 1410),
        ("offenseval2020_da/offenseval-da-training-v1.tsv", 2960, 384),
        ("olid/olid-training-v1.0.tsv", 13240, 4400),
        ("pelicon2021_splits/croatian/cro_train.tsv", 6349, 1389),
    ],
)
def test_shared_tasks_read_with_no_option(real_corpora, name, rows, offensive):
    summary = read(paths.get_data_directory() / name).summary()
    assert (summary["rows"], summary["offensive"]) == (rows, offensive)
