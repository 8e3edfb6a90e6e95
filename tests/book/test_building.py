import io
import re
import subprocess
import sys
import zipfile

import nbformat
import pandas as pd
import pytest
from conftest import ROOT

from oxl import OxlError, book
from oxl.book import copies, pages
from oxl.book.contents import list_pages


def read_page(site, name):
    return (site / "notebooks" / f"{name}.html").read_text().partition("<body")[2]


def test_the_book_builds_from_its_store_alone(site, committed_store, run_cli):
    """The fixture has built it with no corpus, model or torch, and so has run every solution."""
    table = pd.read_csv(io.StringIO(run_cli("results", "--csv").stdout), keep_default_na=False)
    assert table.equals(pd.read_csv(site / "_static" / "results.csv", keep_default_na=False))
    assert {"transfer", "hasoc"} == set(table["study"])
    probe_runs = table.query(
        "study == 'transfer' and encoder == 'minilm' and recipe == 'probe' and sources == ''"
    )
    for score in probe_runs[probe_runs["size"] == "100%"].groupby("target")["macro_f1"].mean():
        assert f"{100 * score:.1f}&nbsp;±" in read_page(site, "monolingual")
    hunger = read_page(site, "hunger")
    assert hunger.index("tag_answer") < hunger.index("tag_parameters")
    for file in list_pages(ROOT):
        page = site / file.with_suffix(".html")
        assert page.stat().st_size < 2e6
        assert "To train th" not in page.read_text(), f"{file} lacks runs"
        assert "colab.research" not in page.read_text()


def test_a_link_has_its_figures_number(site):
    (label,) = re.findall(
        r'id="figure-curves".*?oxl-number">(Figure \d+\.\d+)', read_page(site, "hunger"), re.S
    )
    assert f'#figure-curves">the learning curves ({label})' in read_page(site, "introduction")


def test_the_students_copies_have_no_solutions(site):
    with zipfile.ZipFile(site / "_static" / "oxl-student.zip") as archive:
        names = archive.namelist()
        lab, hunger = (archive.read(f"oxl-student/notebooks/{n}.ipynb") for n in ("lab", "hunger"))
    assert not any(name.endswith(("teaching.ipynb", ".parquet")) for name in names)
    assert hunger.count(b"# Your code here") == 2
    downloaded = (site / "_sources" / "notebooks" / "lab.ipynb").read_text()
    for copy in (lab.decode(), downloaded, read_page(site, "lab")):
        assert copy.count("# your code here") == 6
        assert "abs(probabilities" not in copy


def test_a_copy_follows_a_parameter_and_a_repository(
    short_book, committed_store, tiny_encoder_path, capfd
):
    site = book.build().parent
    before = read_page(site, "data")
    parameters = {"encoder": tiny_encoder_path, "languages": "[toy-de, toy-hr]", "seeds": "[3]"}
    book.build(["transfer"], parameters)
    stderr = capfd.readouterr().err
    assert "Training 10 missing runs of 10 on " in stderr
    assert "10/10" in stderr
    assert "Croatian (toy-hr)" in read_page(site, "transfer")
    assert read_page(site, "data") == before
    assert "toy-hr" in (site / "_static" / "results.csv").read_text()
    assert "toy-hr" in (site / "_sources" / "notebooks" / "transfer.ipynb").read_text()

    config = (short_book / "_config.yml").read_text()
    (short_book / "_config.yml").write_text(config.replace('""', "https://github.com/a/b.git", 1))
    book.build(["data"])
    page = read_page(site, "transfer")
    assert "colab.research.google.com/github/a/b/blob/main/notebooks/transfer.ipynb" in page
    assert "mybinder.org/v2/gh/a/b/main?urlpath=lab/tree/notebooks/transfer.ipynb" in page
    assert "%pip install git+https://github.com/a/b" in page


def test_init_never_overwrites_a_file(tmp_path, run_cli):
    (tmp_path / "existing").mkdir()
    (tmp_path / "existing" / "_toc.yml").write_text("existing")
    assert "already exists" in run_cli("init", tmp_path / "existing", fails=True).stderr
    assert [path.read_text() for path in (tmp_path / "existing").iterdir()] == ["existing"]


def test_a_copy_for_jupyterlab_has_no_glossary_roles():
    cell = nbformat.v4.new_markdown_cell("A {term}`run <Run>`, {term}`ROC AUC` and `code`.")
    copy = copies.remove_solutions(nbformat.v4.new_notebook(cells=[cell]))
    assert copy.cells[0].source == "A *run*, *ROC AUC* and `code`."


def test_text_stays_text_in_a_live_chart():
    markup = "</script><script>alert(1)</script>"
    output = nbformat.v4.new_output("display_data", {pages.VEGA_LITE: {"description": markup}})
    cells = [nbformat.v4.new_markdown_cell("# Title"), nbformat.v4.new_code_cell(outputs=[output])]
    page, _ = pages.create_page(nbformat.v4.new_notebook(cells=cells), ROOT / "chart.ipynb", 1)
    assert "<script>alert" not in page.cells[1].outputs[0].data["text/html"]


def test_an_error_inside_a_chapter_reaches_the_user(committed_store, run_cli, tmp_path):
    stderr = run_cli(
        "build", "-p", "languages", "[en, sl]", "--out", tmp_path / "site", fails=True
    ).stderr
    assert "frenk_sl" in stderr


def test_an_unknown_chapter_and_a_non_empty_directory_are_refused(tmp_path):
    with pytest.raises(OxlError, match="not one of the chapters"):
        book.build(["thirst"], out=tmp_path / "site")
    (tmp_path / "index.html").write_text("existing")
    with pytest.raises(OxlError, match="is not a built site"):
        book.build(out=tmp_path)
    assert (tmp_path / "index.html").read_text() == "existing"


def test_a_warning_fails_a_strict_build(short_book):
    (short_book / "_toc.yml").write_text("format: jb-book\nroot: book/page\n")
    (short_book / "book" / "page.md").write_text("# Page\n\n[A broken link](nowhere.md)\n")
    with pytest.raises(OxlError, match=r"nowhere\.md"):
        book.build(strict=True)


def test_training_needs_none_of_the_books_tools():
    script = "import sys, oxl.experiments.worker, oxl.experiments.executor; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"oxl.analysis", "oxl.display", "altair", "papermill", "sphinx"} & set(loaded)
