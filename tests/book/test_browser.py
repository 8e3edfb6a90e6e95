"""The built site in Chromium, from disk and with the network off."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import psutil
import pytest
from conftest import ROOT
from playwright.sync_api import expect, sync_playwright

from oxl import book
from oxl.book.contents import list_pages

PAGES = [str(file.with_suffix(".html")) for file in list_pages(ROOT)]
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
FIND_EMPTY_CHARTS = """() => [...document.querySelectorAll("figure.oxl-figure:not(.oxl-explained)")]
  .filter(figure => figure.checkVisibility())
  .filter(figure => {
    const charts = [...figure.querySelectorAll("svg")];
    return !charts.length || charts.some(chart =>
      chart.getBoundingClientRect().width < 200 || !chart.querySelector("path, circle"));
  }).map(figure => figure.id)"""
FIND_LOW_CONTRAST = """() => {
  const channels = colour => colour.match(/[\\d.]+/g).map(Number);
  const getLightness = colour =>
    channels(colour).slice(0, 3).reduce((sum, channel) => sum + channel / 765, 0);
  const getBackground = node => {
    const colour = getComputedStyle(node).backgroundColor;
    return channels(colour)[3] < 1 ? getBackground(node.parentElement) : colour;
  };
  return [...document.querySelectorAll(".text_html :is(p, td, code, figcaption)")]
    .filter(node => 0.35 > Math.abs(
      getLightness(getComputedStyle(node).color) - getLightness(getBackground(node))))
    .slice(0, 1).map(node => `low contrast: ${node.textContent}`);
}"""
MEASURE_OVERFLOW = (
    "() => document.documentElement.scrollWidth - document.documentElement.clientWidth"
)


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, BROWSERS)), None)
    if not executable:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        arguments = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=executable, args=arguments)


@pytest.fixture
def open_tab(browser):
    """Opens a tab, which must end with no console error and no request to any host."""
    errors, contexts = [], []

    def create_page(width=1280, scheme="light"):
        size = {"width": width, "height": 800}
        contexts.append(browser.new_context(viewport=size, color_scheme=scheme, offline=True))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append((page.url, str(error))))
        page.on("console", lambda m: m.type == "error" and errors.append((page.url, m.text)))
        page.on("request", lambda r: urlsplit(r.url).netloc and errors.append((page.url, r.url)))
        return page

    yield create_page
    for context in contexts:
        context.close()
    assert errors == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [375, 1280])
def test_every_page_fits_and_draws_its_charts(site, open_tab, width, scheme):
    page, errors, chart_count = open_tab(width, scheme), [], 0
    for name in PAGES:
        page.goto((site / name).as_uri())
        if "explorer" in name:
            page.wait_for_selector(".oxl-live svg")
        assert page.evaluate("document.documentElement.dataset.theme") == scheme
        errors += [
            (name, error)
            for error in page.evaluate(FIND_EMPTY_CHARTS) + page.evaluate(FIND_LOW_CONTRAST)
        ]
        errors += [(name, "horizontal overflow")] * (page.evaluate(MEASURE_OVERFLOW) > 0)
        chart_count += page.locator("figure.oxl-figure svg").count()
    assert errors == []
    assert chart_count > 50


def test_no_link_is_broken(site, open_tab):
    page, read_text, broken_links = open_tab(), cache(lambda path: path.read_text()), set()
    for name in PAGES:
        page.goto((site / name).as_uri())
        for link in map(urlsplit, page.evaluate("[...document.links].map(link => link.href)")):
            path, anchor = Path(unquote(link.path)), link.fragment
            if link.scheme == "file" and not (
                path.is_file() and (not anchor or f'id="{anchor}"' in read_text(path))
            ):
                broken_links.add((name, path.name, anchor))
    assert broken_links == set()


def test_the_menu_opens_on_a_phone(site, open_tab):
    page = open_tab(375)
    page.goto((site / "index.html").as_uri())
    page.wait_for_url("**/introduction.html")
    buttons = page.locator(".primary-toggle:visible")
    expect(buttons).to_have_count(1)
    buttons.click()
    page.get_by_role("link", name=re.compile(r"\d\. Data hunger")).locator("visible=true").click()
    expect(page.locator("article h1")).to_contain_text("Data hunger")


def test_search_finds_a_chapter(site, open_tab):
    page = open_tab()
    page.goto((site / "notebooks" / "data.html").as_uri())
    page.locator("button.search-button__button:visible").first.click()
    page.keyboard.type("Venn")
    page.keyboard.press("Enter")
    expect(page.locator("#search-results")).to_contain_text("Misclassification")


def test_a_solution_unfolds(site, open_tab):
    page = open_tab(375)
    page.goto((site / "notebooks" / "hunger.html").as_uri())
    solution = page.locator(".tag_solution").first
    expect(solution.locator(".cell_output")).to_be_hidden()
    solution.locator("summary").click()
    expect(solution.locator(".cell_output")).to_be_visible()


def test_real_examples_stay_folded_until_opened(
    real_corpora, committed_store, short_book, open_tab
):
    (short_book / "_toc.yml").write_text("format: jb-book\nroot: notebooks/confidence\n")
    page = open_tab(375)
    page.goto((book.build().parent / "notebooks" / "confidence.html").as_uri())
    expect(page.locator(".oxl-quote:visible")).to_have_count(0)
    page.get_by_text("Content warning").click()
    expect(page.locator(".oxl-quote:visible")).to_have_count(6)
    assert page.evaluate(MEASURE_OVERFLOW) == 0


def get_explorer_view(page):
    """Return the menus' values and each line's y coordinates, once Vega has rendered them."""
    page.wait_for_selector(".oxl-live svg")
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    menus = page.locator(".oxl-live select").evaluate_all("all => all.map(m => [m.name, m.value])")
    paths = page.locator(".oxl-live .mark-line path").all()
    lines = [tuple(re.findall(r",([\d.]+)", path.get_attribute("d"))) for path in paths]
    return dict(menus), sorted(lines)


def test_the_explorer_follows_its_menus(site, open_tab):
    page = open_tab(375)
    query = "?recipe=probe&encoder=minilm&language=English&source=Croatian"
    page.goto((site / "notebooks" / "explorer.html").as_uri() + query)
    for name, value in {"language": "German", "encoder": "xlmr", "source": "Arabic"}.items():
        _, previous_lines = get_explorer_view(page)
        page.select_option(f"select[name={name}]", value)
        _, lines = get_explorer_view(page)
        assert len(lines) == 2
        assert lines != previous_lines
    expect(page.locator(".oxl-live svg")).to_contain_text("Arabic: 5 seeds")
    page.select_option("select[name=recipe]", "finetune")
    expect(page.locator(".oxl-live svg")).to_contain_text("not run")
    expect(page.locator(".oxl-live .mark-line path")).to_have_count(0)


def test_the_explorer_fits_a_window_that_grows(site, open_tab):
    page = open_tab(375)
    page.goto((site / "notebooks" / "explorer.html").as_uri())
    page.wait_for_selector(".oxl-live svg")
    page.set_viewport_size({"width": 1280, "height": 800})
    page.wait_for_function("""() => {
      const container = document.querySelector(".oxl-live");
      const width = container.querySelector("svg").getBoundingClientRect().width;
      return width > 400 && width < 900 && Math.abs(width - container.clientWidth) < 10;
    }""")


def test_back_reload_and_a_shared_link_restore_the_explorer(site, open_tab):
    page = open_tab()
    page.goto((site / "notebooks" / "explorer.html").as_uri())
    views = [get_explorer_view(page)]
    for name, value in [("recipe", "probe"), ("encoder", "xlmr"), ("source", "Target only")]:
        page.select_option(f"select[name={name}]", value)
        views.append(get_explorer_view(page))
    assert len({tuple(lines) for _, lines in views}) == 4

    shared_page = open_tab()
    shared_page.goto(page.url)
    assert get_explorer_view(shared_page) == views[-1]
    page.reload()
    assert get_explorer_view(page) == views[-1]
    page.goto((site / "notebooks" / "status.html").as_uri())
    for expected in reversed(views):
        page.go_back()
        assert get_explorer_view(page) == expected
    page.go_forward()
    assert get_explorer_view(page) == views[1]


def test_the_explorer_ignores_an_unknown_value_in_the_url(site, open_tab):
    page, url = open_tab(), (site / "notebooks" / "explorer.html").as_uri()
    page.goto(url)
    default_view = get_explorer_view(page)
    page.goto(f"{url}?language=<b>Latin</b>&recipe=&color=red")
    assert get_explorer_view(page) == default_view


@pytest.fixture
def site_url(site):
    """The site over HTTP. From disk, Chromium displays a notebook and does not download it."""
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def jupyterlab(committed_store, tmp_path):
    """`jupyter lab` of this environment, serving an empty directory. Yields the server's record."""
    (tmp_path / "Downloads").mkdir()
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR")
    environment = os.environ | dict.fromkeys(names, str(tmp_path / "jupyter"))
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
    command += ["--ip=127.0.0.1", "--port=0", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    options = {"cwd": tmp_path / "Downloads", "env": environment, "stdin": subprocess.DEVNULL}
    with psutil.Popen(command, **options) as server:
        try:
            deadline = time.monotonic() + 60
            while not list(tmp_path.glob("jupyter/jpserver-*-open.html")):
                assert time.monotonic() < deadline, "JupyterLab did not start in 60 seconds."
                time.sleep(0.1)
            yield json.loads(next(tmp_path.glob("jupyter/jpserver-*.json")).read_text())
        finally:
            for process in [*server.children(recursive=True), server]:
                process.kill()


@pytest.mark.parametrize(
    ("name", "final_output"), [("scratch", "p:has(strong)"), ("explorer", ".vega-embed canvas")]
)
def test_a_downloaded_notebook_runs_in_jupyterlab(
    site_url, browser, jupyterlab, name, final_output
):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{site_url}/notebooks/{name}.html")
        page.get_by_role("button", name="Download this page").click()
        with page.expect_download() as download:
            page.get_by_role("link", name=".ipynb").click()
        download.value.save_as(Path(jupyterlab["root_dir"]) / f"{name}.ipynb")

        page.goto(f"{jupyterlab['url']}lab/tree/{name}.ipynb?token={jupyterlab['token']}")
        expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle", timeout=120_000)
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator('.lm-Menu [data-command="runmenu:run-all"]').click()
        # An error stops the execution, so the last cell has an output only if no cell failed.
        output = page.locator(".jp-CodeCell.jp-mod-active .jp-OutputArea")
        expect(output.locator(final_output).first).to_be_attached(timeout=120_000)
